//! What the API server, Kyverno or Gatekeeper would refuse, and what they are about to.

mod admission;
pub mod deprecated;
mod gatekeeper;
mod kyverno;
pub mod schema;
pub mod syntax;

use super::Context;
use crate::kube::names::{is_dns_subdomain, is_label_value, is_qualified_name};
use crate::lang::Glob;
use crate::model::Object;
use crate::model::field::Pair;
use crate::model::kyverno::is_chosen;
use crate::model::selector::{Selector, SelectorOperator};
use crate::source::words::{and_list, closest, code, or_list};
use crate::source::{Finding, Severity, Span};
use crate::yaml::Node;

/// Reports something that is refused. `fault` completes "this is refused: …".
fn refuse<'c>(context: &'c mut Context, span: Span, fault: impl std::fmt::Display) -> &'c mut Finding {
    context.report_as("refused-policy", span, format!("this is refused: {fault}"))
}

/// Where to point for a map that lacks something: at its first key.
fn head(map: &Node) -> Span {
    map.entries().first().map_or(map.span, |entry| entry.key.span)
}

/// Missing, or an empty string or list, which Go does not tell from missing.
fn is_blank(node: &Node) -> bool {
    node.is_absent() || node.as_str() == Some("") || node.is_list() && node.is_complete() && node.items().is_empty()
}

fn is_given(node: &Node) -> bool {
    node.is_present() && !is_blank(node)
}

fn require(context: &mut Context, map: &Node, keys: &[&str]) {
    for key in keys.iter().filter(|key| map.is_map() && is_blank(map.get(key))) {
        refuse(context, map.entry(key).map_or(head(map), |entry| entry.key.span), format!("`{key}` must be set"));
    }
}

fn at_most_one(context: &mut Context, map: &Node, keys: &[&str]) {
    let given: Vec<&&str> = keys.iter().filter(|key| is_given(map.get(key)) && is_chosen(map, key)).collect();
    if let [_, second, ..] = given[..] {
        refuse(context, map.key_span(second), format!("{} can't be used together", and_list(given.iter().map(code))));
    }
}

fn exactly_one(context: &mut Context, map: &Node, keys: &[&str]) {
    at_most_one(context, map, keys);
    at_least_one(context, map, keys);
}

fn at_least_one(context: &mut Context, map: &Node, keys: &[&str]) {
    let is_unset = |key: &&str| {
        is_blank(map.get(key)) || map.get(key).is_map() && map.get(key).entries().is_empty() && !is_chosen(map, key)
    };
    if map.is_map() && keys.iter().all(is_unset) {
        refuse(context, head(map), format!("it needs one of {}", or_list(keys.iter().map(code))));
    }
}

/// Reports a string that is none of the words allowed.
fn one_of(context: &mut Context, node: &Node, allowed: &[&str]) {
    let Some(word) = node.as_str().filter(|word| !allowed.contains(word) && !word.contains("{{")) else { return };
    let meant = closest(word, allowed.iter().copied());
    let fix = meant.and_then(|meant| context.respelling(node.span, meant));
    context
        .report_as("invalid-value", node.span, format!("`{word}` is not allowed here"))
        .help(format!("use {}", or_list(allowed.iter().filter(|it| !it.is_empty()).map(code))))
        .suggest(meant)
        .fix(fix);
}

/// Reports a string that fails a test. `what` completes "it must be …".
fn must_be(context: &mut Context, node: &Node, test: impl Fn(&str) -> bool, what: &str) {
    if node.as_str().is_some_and(|text| !text.is_empty() && !text.contains("{{") && !test(text)) {
        refuse(context, node.span, format!("it must be {what}"));
    }
}

/// Reports the second of two items that are equal, or have an equal field.
fn no_repeats(context: &mut Context, list: &Node, key: Option<&str>) {
    let mut seen = std::collections::HashMap::new();
    for node in list.items().iter().map(|item| key.map_or(item.certain(), |key| item.certain().get(key))) {
        if let Some((text, first)) = node.as_str().and_then(|text| Some((text, seen.insert(text, node.span)?))) {
            let first = context.document.locate(first);
            refuse(context, node.span, format!("`{text}` is there twice")).related(first, "first here");
        }
    }
}

/// `with_globs` is for Kyverno, which does not check a selector that has wildcards.
fn selector(context: &mut Context, selector: &Selector, with_globs: bool) {
    let is_glob = |pair: &Pair| Glob::has_wildcard(&pair.key) || pair.value.as_str().is_some_and(Glob::has_wildcard);
    if with_globs && selector.labels.iter().any(is_glob) {
        return;
    }
    let keys = selector
        .labels
        .iter()
        .map(|pair| &pair.key)
        .chain(selector.requirements.iter().filter_map(|it| it.key.known()));
    for key in keys.filter(|key| !is_qualified_name(key)) {
        refuse(context, key.span, format!("`{}` is not a label key", key.value));
    }
    let values = selector
        .labels
        .iter()
        .filter_map(|pair| pair.value.known())
        .chain(selector.requirements.iter().flat_map(|it| it.values.iter()));
    for value in values.filter(|value| !is_label_value(value)) {
        let help = Glob::has_wildcard(value).then(|| "a selector has no wildcards: list each value".to_owned());
        refuse(context, value.span, format!("`{}` is not a label value", value.value)).help = help;
    }
    for requirement in selector.requirements.iter() {
        one_of(context, requirement.node.get("operator"), &["In", "NotIn", "Exists", "DoesNotExist"]);
        match requirement.operator.known().map(|operator| operator.value) {
            Some(SelectorOperator::In | SelectorOperator::NotIn) => require(context, &requirement.node, &["values"]),
            Some(_) if !requirement.values.is_empty() => {
                _ = refuse(context, requirement.values.span, "this operator takes no values")
            }
            _ => {}
        }
    }
}

/// Reports every unknown field, invalid value and other refusal of a document at once.
pub fn check(context: &mut Context) {
    let root = context.document.root();
    // SOPS encrypts values, and ytt fills them in from comments.
    if !context.begins("validity") || root.entry("sops").is_some() || context.file().slice(root.span).contains("#@ ") {
        return;
    }
    let first = context.findings.len();
    schema::check(context);
    let mut found = context.findings.split_off(first);
    refusals(context);
    // Where the schema has found a fault, a rule beyond it only says the same again.
    let mut beyond = context.findings.split_off(first);
    beyond.retain(|finding| !found.iter().any(|earlier| earlier.location.span == finding.location.span));
    found.append(&mut beyond);
    // Chainsaw fills in `($name)` before it applies a file.
    let is_binding = |span: Span| context.file().slice(span).trim_start_matches(['"', '\'']).starts_with("($");
    found.retain(|it| !is_binding(it.location.span));
    // These are the rules of `v1`, which such a document has yet to move to. `unknown-type` tells it so.
    if matches!(context.document.object, Object::Webhooks(_)) && context.document.header.version == "v1beta1" {
        found.iter_mut().filter(|it| it.rule == "refused-policy").for_each(|it| it.severity = Severity::Advice);
    }
    context.findings.append(&mut found);
}

fn refusals(context: &mut Context) {
    let document = context.document;
    match &document.object {
        Object::KyvernoPolicy(policy) => kyverno::policy(context, policy),
        Object::Exception(exception) => kyverno::exception(context, exception),
        Object::CelPolicy(policy) => admission::policy(context, policy),
        Object::CelException(exception) => {
            require(context, &exception.spec, &["policyRefs"]);
            exception.spec.get("policyRefs").items().iter().for_each(|it| require(context, it, &["name", "kind"]));
        }
        Object::Binding(binding) => admission::binding(context, binding),
        Object::Webhooks(configuration) => admission::webhooks(context, configuration),
        Object::ConstraintTemplate(template) => gatekeeper::template(context, template),
        Object::Constraint(constraint) => gatekeeper::constraint(context, constraint),
        Object::CleanupPolicy(_) => {}
        _ => return,
    }
    if let Some(name) = document.meta.name.known().filter(|name| !is_dns_subdomain(name)) {
        refuse(context, name.span, "a name has only lower-case letters, digits, `-` and `.`");
    }
    if !document.partial && document.meta.name.is_absent() && document.meta.node.get("generateName").is_absent() {
        refuse(context, document.root().key_span("kind"), "it has no `metadata.name`");
    }
}
