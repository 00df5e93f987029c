//! The assertion trees of kyverno-json, against the Terraform plan format where they read a plan.

use super::jmespath::{Dialect, Typer};
use super::{Class, Embedded, Place, Shape, step};
use crate::checks::Context;
use crate::kube::Schema;
use crate::source::Text;
use crate::yaml::{Entry, Node, Style, Value};

const PLAN_KEYS: [&str; 3] = ["resource_changes", "planned_values", "resource_drift"];

/// Whether some key or string names a part that only a plan has.
pub fn reads_plan(spec: &Node) -> bool {
    let names_plan = |text: &str| PLAN_KEYS.iter().any(|key| text.contains(key));
    spec.any(&mut |node| node.entries().iter().map(|entry| entry.key.as_str()).chain(node.as_str()).any(names_plan))
}

pub fn check_policy(context: &mut Context) {
    for rule in context.document.root().at("spec.rules").items() {
        let payload = if reads_plan(rule) { Shape::of(Schema::context("Plan")) } else { Shape::default() };
        for (part, quantifier) in
            ["match", "exclude", "assert"].into_iter().flat_map(|part| [(part, "any"), (part, "all")])
        {
            for entry in rule.get(part).get(quantifier).items() {
                check(context, if part == "assert" { entry.get("check") } else { entry }, &payload);
            }
        }
    }
}

fn check<'a>(context: &mut Context<'a>, tree: &Node, current: &Shape<'a>) {
    tree.items().iter().for_each(|item| check(context, item, &current.item()));
    for entry in tree.entries() {
        let shape = descend(context, entry, current);
        let is_expression = entry.value.as_str().is_some_and(|text| text.starts_with('('));
        match (Class::of(&entry.value), shape.class()) {
            (Some(written), Some(expected)) if written != expected && !is_expression => {
                context.report_as(
                    "type-mismatch",
                    entry.value.span,
                    format!("this is {written}, but the value is {expected}, so the assertion never holds"),
                );
            }
            _ => check(context, &entry.value, &shape),
        }
    }
}

/// Takes the step that a key stands for: `name`, `(expression)`, with `~.` before it or `->binding` after it.
fn descend<'a>(context: &mut Context<'a>, entry: &Entry, current: &Shape<'a>) -> Shape<'a> {
    let key = entry.key.as_str();
    let each = key.strip_prefix('~').and_then(|rest| rest.split_once('.')).map(|(_, rest)| rest);
    let rest = each.unwrap_or(key);
    let body = rest
        .rsplit_once("->")
        .filter(|(_, name)| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_'))
        .map_or(rest, |(body, _)| body);
    let shape = match body.strip_prefix('(').and_then(|inside| inside.strip_suffix(')')) {
        Some(text) => {
            let style = match context.file().slice(entry.key.span).chars().next() {
                Some('"') => Style::DoubleQuoted,
                Some('\'') => Style::SingleQuoted,
                _ => Style::Plain,
            };
            let node = Node { style, ..Node::new(Value::Str(Text::from(key)), entry.key.span) };
            let typer =
                Typer { embedded: Embedded::new(&node, key.len() - rest.len() + 1), text, dialect: Dialect::Community };
            typer.parse(context).map(|ast| typer.shape(context, &ast, current)).unwrap_or_default()
        }
        None if body.is_empty() => current.clone(),
        None => step(context, current, body.trim_matches('\\'), Place { string: None, span: entry.key.span }).0,
    };
    if each.is_some() { shape.member() } else { shape }
}
