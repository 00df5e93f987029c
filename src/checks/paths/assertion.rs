//! The assertion trees of kyverno-json, against the Terraform plan format where they read a plan.

use super::jmespath::{Dialect, Typer};
use super::{Class, Embedded, Place, Shape, key_as_string, step};
use crate::checks::Context;
use crate::kube::Schema;
use crate::model::json_policy::{Assertions, JsonPolicy, Step, reads_plan};
use crate::source::Severity;
use crate::yaml::{Entry, Node};

pub fn check_policy(context: &mut Context, policy: &JsonPolicy) {
    for rule in policy.rules.iter() {
        let plan = Shape::of(Schema::context("Plan"));
        let mut keys =
            rule.parts().flat_map(Assertions::iter).flat_map(|it| it.tree.entries()).map(|it| it.key.as_str());
        let is_plan = reads_plan(&rule.node) || keys.all(|key| key.starts_with("terraform_") && plan.declares(key));
        let payload = if is_plan { plan } else { Shape::default() };
        rule.parts().flat_map(Assertions::iter).for_each(|assertion| check(context, &assertion.tree, &payload));
    }
}

fn check<'a>(context: &mut Context<'a>, tree: &Node, current: &Shape<'a>) {
    tree.items().iter().for_each(|item| check(context, item, &current.item()));
    for entry in tree.entries() {
        let shape = descend(context, entry, current);
        // A key that is an expression, or that goes through members, takes a value of any type.
        let is_projection = |inner: &Entry| {
            let step = Step::parse(&inner.key);
            step.is_expression || step.each.is_some() || step.body == "@"
        };
        let is_expression = entry.value.as_str().is_some_and(|text| text.starts_with('('))
            || entry.value.entries().iter().any(is_projection);
        match (Class::of(&entry.value), shape.class()) {
            (Some(written), Some(expected)) if written != expected && !is_expression => {
                context.report_as(
                    "type-mismatch",
                    entry.value.span,
                    format!("this is {written}, but the value is {expected}, so the assertion never holds"),
                );
            }
            (_, class @ (Some(Class::String) | None))
                if !is_expression
                    && entry.value.as_str().is_some_and(|it| it.contains('*') && (class.is_some() || is_glob(it))) =>
            {
                context
                    .report_as(
                        "type-mismatch",
                        entry.value.span,
                        "values are compared letter by letter, so this looks for the `*` itself",
                    )
                    .severity(Severity::Warning)
                    .advice_if(class.is_none())
                    .help("use `starts_with` or `wildcard` in the key");
            }
            _ if entry.value.as_str().is_some_and(is_comparison) => {
                context
                    .report_as(
                        "type-mismatch",
                        entry.value.span,
                        "values are only tested for equality, so this is plain text",
                    )
                    .severity(Severity::Warning)
                    .help("compare in the key, as in ``(size >= `7`): true``");
            }
            _ => check(context, &entry.value, &shape),
        }
    }
}

fn is_comparison(text: &str) -> bool {
    text.strip_prefix(['<', '>']).is_some_and(|rest| rest.trim_start_matches('=').parse::<f64>().is_ok())
}

/// A provider's own values have a `*` too: alone, in an action such as `s3:*`, in a path, and before a domain.
fn is_glob(text: &str) -> bool {
    text.len() > 1 && !text.contains([':', '/', ' ']) && !text.starts_with("*.")
}

/// Takes the step that a key stands for.
fn descend<'a>(context: &mut Context<'a>, entry: &Entry, current: &Shape<'a>) -> Shape<'a> {
    let key = entry.key.as_str();
    let Step { each, body, span, is_expression, .. } = Step::parse(key);
    let shape = match is_expression {
        true => {
            let node = key_as_string(context, entry);
            let typer = Typer { embedded: Embedded::new(&node, span.start()), text: body, dialect: Dialect::Community };
            typer.parse(context).map(|ast| typer.shape(context, &ast, current)).unwrap_or_default()
        }
        false => step(context, current, body, Place { string: None, span: entry.key.span }).0,
    };
    if each.is_some() { shape.member() } else { shape }
}
