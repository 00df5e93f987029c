//! Kyverno's conditions, which dispatch on the type of their key and are false where the value has another.

use super::{Class, Read, Shape, literals, pattern};
use crate::checks::Context;
use crate::lang::Glob;
use crate::lang::jmespath::sole_variable;
use crate::lang::pattern::{Term, term};
use crate::model::kyverno::{Condition, Operator};
use crate::source::{Edit, Fix, Safety, Severity};
use crate::yaml::{self, Value};

/// Checks the values against the field that the key gives, if the key only selects it.
pub fn check_values(context: &mut Context, condition: &Condition, field: Option<&Read>) {
    let Some(field) = field.filter(|_| condition.key.as_str().is_some_and(|key| !key.contains('('))) else { return };
    let is_ordered = condition.operator.known().is_some_and(|it| matches!(it.value, Operator::Ordered(_)));
    let has_unit = field.found.as_ref().is_some_and(Shape::is_quantity)
        && (literals::is_in_bytes(&field.name) || field.name == "cpu" && condition.value.as_int() != Some(0));
    if is_ordered && has_unit && Class::of(&condition.value) == Some(Class::Number) {
        let (span, written) = (condition.value.span, context.file().slice(condition.value.span));
        let message = "against a bare number, Kyverno reads `500m` as minutes and can't order `1Gi` at all";
        context
            .report_as("type-mismatch", span, message)
            .severity(Severity::Warning)
            .help("put the value in quotes, to compare quantities")
            .fix(Fix::of(Safety::Unsafe, "add quotes", [Some(Edit::replace(span, format!("\"{written}\"")))]));
    }
    let is_number = field.found.as_ref().and_then(Shape::class) == Some(Class::Number);
    // Without a default, the key itself has the choices.
    let has_default = condition.key.as_str().is_some_and(|key| key.contains("||"));
    let choices = field.found.as_ref().filter(|_| has_default).map(Shape::choices).unwrap_or_default();
    for (span, text) in
        condition.values().filter_map(|it| Some((it.span, it.as_str().filter(|text| !text.contains("{{"))?)))
    {
        let (message, help) = match () {
            _ if field.name == "registry" && field.parent.declares("referenceWithTag") && text.contains('/') => {
                ("`registry` is only the host, so it never has a `/`", "compare `reference` with a glob")
            }
            _ if field.name == "tag" && field.parent.declares("referenceWithTag") && text.contains(':') => {
                ("`tag` is only what follows the `:`", "leave out the `:` and what stands before it")
            }
            _ if text.contains(" | ") && !text.replace(" | ", "").contains([' ', '(', '[']) => {
                ("only a pattern has `|`, and here this is one value", "write a list, with `AnyIn` or `AnyNotIn`")
            }
            _ if literals::is_anchored_regex(text) => (
                "a condition's value is a glob, so this regular expression is taken letter by letter",
                "use `*` and `?`, or `regex_match` in the key",
            ),
            _ if condition.value.is_list() && is_number && matches!(term(text), Term::Within(..)) => {
                ("inside a list, a range is plain text", "write it as the whole value, without the list")
            }
            _ if let Some(meant) = choices.iter().find(|it| **it != text && it.eq_ignore_ascii_case(text)) => {
                pattern::report_unknown_choice(context, span, text, &[meant]);
                continue;
            }
            _ if literals::is_millibytes(&field.name, text) => literals::MILLIBYTES,
            _ => continue,
        };
        context.report_as("type-mismatch", span, message).severity(Severity::Warning).help(help);
    }
}

/// Whether a key ends in `|| ""` or `|| false`, which give null, and the value meant would fail `Equals` as null does.
pub fn is_unmet_by_default(condition: &Condition) -> bool {
    let default = condition.key.as_str().and_then(sole_variable).and_then(|key| Some(key.rsplit_once("||")?.1.trim()));
    let differs = match (default, &condition.value.value) {
        (Some("\"\""), Value::Str(text)) => !text.contains("{{") && !Glob::new(text).matches(""),
        (Some("false"), Value::Bool(value)) => *value,
        _ => false,
    };
    differs && condition.operator.known().is_some_and(|it| it.value == Operator::Equals)
}

pub fn check_types(context: &mut Context, condition: &Condition, key: &Shape) {
    let (node, value) = (&condition.key, &condition.value);
    let is_path = |text: &&str| ["request.", "element.", "images."].iter().any(|root| text.starts_with(root));
    let plain = node.as_str().filter(|text| !text.contains("{{"));
    let in_single_braces = plain.and_then(|text| text.trim_start_matches('$').strip_prefix('{')?.strip_suffix('}'));
    if let Some(path) = in_single_braces.map(str::trim).or(plain).filter(is_path) {
        context
            .report_as(
                "invalid-expression",
                node.span,
                "without double braces this key is plain text, so the condition is the same for every request",
            )
            .fix(Fix::of(
                Safety::Unsafe,
                "add the braces",
                [yaml::edit::replace_text(node, &format!("{{{{ {path} }}}}"))],
            ));
        return;
    }
    if !matches!(condition.operator.known().map(|it| it.value), Some(Operator::Equals | Operator::NotEquals))
        || value.as_str().is_some_and(|it| it.is_empty() || it.contains("{{"))
    {
        return;
    }
    let (Some(key_class), Some(value_class)) = (key.class(), Class::of(value)) else { return };
    let written = context.file().slice(value.span);
    let (help, spelt) = match (key_class, &value.value) {
        (Class::String, Value::Bool(_)) => ("put the value in quotes", Some(format!("\"{written}\""))),
        (Class::Bool, Value::Str(text)) => {
            ("write the value without quotes", text.parse::<bool>().ok().map(|it| it.to_string()))
        }
        (Class::List, Value::Str(_) | Value::Int(_) | Value::Bool(_)) => ("use `AnyIn` or `AllIn` with a list", None),
        (Class::String | Class::Number | Class::Bool, Value::List(_)) => ("use `AnyIn` or `AnyNotIn`", None),
        (Class::String, Value::Str(text)) => {
            return pattern::report_unknown_choice(context, value.span, text, &key.choices());
        }
        _ => return,
    };
    context
        .report_as(
            "type-mismatch",
            value.span,
            format!("the key is {key_class} and the value {value_class}, which Kyverno never finds equal"),
        )
        .help(help)
        .fix(Fix::of(Safety::Unsafe, help, [spelt.map(|it| Edit::replace(value.span, it))]));
}
