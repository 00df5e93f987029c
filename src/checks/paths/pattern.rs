//! Kyverno's patterns and strategic merge patches, which mirror the object.

use super::{Class, Place, Shape, literals, step};
use crate::checks::Context;
use crate::lang::pattern::{self, Anchor, Key, Term};
use crate::lang::{Glob, Order};
use crate::source::words::{closest, code, or_list};
use crate::source::{Edit, Fix, Safety, Severity, Span};
use crate::yaml::{Entry, Node, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Validate,
    Mutate,
}

pub fn check<'a>(context: &mut Context<'a>, node: &Node, shape: &Shape<'a>, purpose: Purpose) {
    let is_variable = node.as_str().is_some_and(|text| text.contains("{{") || text.contains("$("));
    match (Class::of(node), shape.class()) {
        _ if is_variable || node.as_str() == Some("*") => {}
        (Some(Class::Map), None | Some(Class::Map)) => {
            node.entries().iter().for_each(|entry| check_entry(context, entry, shape, purpose))
        }
        (Some(Class::List), None | Some(Class::List)) => {
            let item = shape.item();
            node.items().iter().for_each(|pattern| check(context, pattern, &item, purpose));
        }
        // A scalar is tested against each item.
        (Some(Class::String | Class::Number | Class::Bool), Some(Class::List)) if purpose == Purpose::Validate => {
            check(context, node, &shape.item(), purpose)
        }
        (Some(Class::Bool), Some(Class::String)) | (Some(Class::Number), Some(Class::String))
            if node.as_bool().is_some() || purpose == Purpose::Mutate =>
        {
            let written = context.file().slice(node.span);
            let class = Class::of(node).unwrap_or(Class::Bool);
            context
                .report_as(
                    "type-mismatch",
                    node.span,
                    format!("YAML reads `{written}` as {class}, but this field is a string"),
                )
                .help("put it in quotes")
                .fix(Fix::of(Safety::Unsafe, "add quotes", [Some(Edit::replace(node.span, format!("\"{written}\"")))]));
        }
        (Some(written @ (Class::Map | Class::List)), Some(expected)) | (Some(written), Some(expected @ Class::Map)) => {
            let span = node.entries().first().map_or(node.span, |entry| entry.key.span);
            let help = if expected == Class::List { "start its content with `- `" } else { "check the indentation" };
            context
                .report_as(
                    "type-mismatch",
                    span,
                    format!("this is written as {written}, but the field is {expected}, so it never fits"),
                )
                .help(help);
        }
        (Some(Class::String), _) => check_choice(context, node, shape),
        _ => {}
    }
}

fn check_entry<'a>(context: &mut Context<'a>, entry: &Entry, parent: &Shape<'a>, purpose: Purpose) {
    let key = Key::parse(&entry.key);
    if key.name.contains("{{") || key.name.starts_with('$') {
        return check(context, &entry.value, &Shape::default(), purpose);
    }
    if let Some((sign, _)) =
        key.name.strip_suffix(')').and_then(|rest| rest.split_once('(')).filter(|(sign, _)| sign.len() <= 2)
    {
        let meant = (sign == "x" || sign == "!").then(|| format!("X{}", &key.name[sign.len()..]));
        let fix = meant.as_ref().map(|meant| Edit::replace(entry.key.span, meant));
        context
            .report_as(
                "invalid-expression",
                entry.key.span,
                format!("`{sign}(…)` is no anchor, so Kyverno looks for a field with that whole name"),
            )
            .help("the anchors are `(…)`, `=(…)`, `X(…)`, `^(…)`, `<(…)` and `+(…)`")
            .fix(Fix::of(Safety::Unsafe, "use the negation anchor", [fix]));
        return;
    }
    let (shape, may_be_absent) = match Glob::has_wildcard(key.name) {
        true => (parent.member(), false),
        false => step(context, parent, key.name, Place { string: None, span: entry.key.span }),
    };
    if purpose == Purpose::Validate {
        let terms = entry.value.as_str().map(pattern::alternatives).unwrap_or_default().concat();
        let is_milli = |term: &Term| matches!(term, Term::Ordered(_, it) | Term::Within(_, it) if literals::is_millibytes(key.name, it));
        if shape.is_quantity() && terms.iter().any(is_milli) {
            let (message, help) = literals::MILLIBYTES;
            context.report_as("misleading-pattern", entry.value.span, message).severity(Severity::Warning).help(help);
        } else if may_be_absent && key.anchor.is_none() {
            check_absence(context, entry, &terms);
        }
    }
    if key.anchor != Some(Anchor::Negation) && !matches!(entry.value.value, Value::Null) {
        check(context, &entry.value, &shape, purpose);
    }
}

/// A field that may be absent, under a test whose verdict on an absent field is easy to get wrong.
fn check_absence(context: &mut Context, entry: &Entry, terms: &[Term]) {
    let all = |test: fn(&Term) -> bool| !terms.is_empty() && terms.iter().all(test);
    let is_optional = |it: &Entry| matches!(Key::parse(&it.key).anchor, Some(Anchor::Equality | Anchor::Negation));
    let (name, inner) = (entry.key.as_str(), entry.value.items().first().unwrap_or(&entry.value));
    let children = inner.entries();
    let make_optional = || format!("if it may be left out, write `=({name})`");
    let (message, help) = match () {
        _ if all(|term| matches!(term, Term::IsNot(it) if it.starts_with(char::is_alphabetic))) => {
            (format!("an object without `{name}` fails this too"), make_optional())
        }
        _ if !children.is_empty() && inner.is_complete() && children.iter().all(is_optional) => {
            (format!("all below `{name}` is optional, but an object without `{name}` fails"), make_optional())
        }
        _ if all(|term| matches!(term, Term::Ordered(Order::Less | Order::AtMost, _))) => {
            (format!("a missing `{name}` counts as 0, and passes this"), "to require it, add `& >0`".to_owned())
        }
        _ => return,
    };
    context.report_as("misleading-pattern", entry.key.span, message).severity(Severity::Advice).help(help);
}

fn check_choice(context: &mut Context, node: &Node, shape: &Shape) {
    let choices = shape.choices();
    if choices.is_empty() {
        return;
    }
    for term in pattern::alternatives(node.as_str().unwrap_or_default()).into_iter().flatten() {
        if let Term::Is(value) | Term::IsNot(value) = term {
            report_unknown_choice(context, node.span, value, &choices);
        }
    }
}

/// Reports a value that a field can't have. Unless it is nearly right, it may come with a later release.
pub fn report_unknown_choice(context: &mut Context, span: Span, value: &str, choices: &[&str]) {
    if choices.is_empty() || value.is_empty() || choices.contains(&value) || Glob::has_wildcard(value) {
        return;
    }
    let meant = closest(value, choices.iter().copied());
    context
        .report_as("type-mismatch", span, format!("this field is never `{value}`"))
        .severity(if meant.is_some() { Severity::Error } else { Severity::Warning })
        .help(format!("it is {}", or_list(choices.iter().map(code))))
        .suggest(meant);
}
