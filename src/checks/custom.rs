//! The rules that a team defines in `lint.toml`.

use std::ops::Range;

use super::{Context, RULES, Settings};
use crate::config::CustomRule;
use crate::kube::names::is_dns_label;
use crate::lang::jmespath;
use crate::model::Document;
use crate::source::Severity;
use crate::yaml::Node;

/// The place in `lint.toml` and the message, if the rule can't be used.
pub fn validate(rule: &CustomRule, earlier: &[CustomRule]) -> Result<(), (Range<usize>, String)> {
    let id = rule.id.get_ref();
    let is_taken = id == "custom"
        || RULES.iter().any(|it| it.id == id || it.group == id)
        || earlier.iter().any(|it| it.id == rule.id);
    match jmespath::parse(rule.assert.get_ref()) {
        _ if is_taken => Err((rule.id.span(), format!("there already is a rule or group `{id}`"))),
        _ if !is_dns_label(id) => Err((rule.id.span(), "an id has only lower-case letters, digits and `-`".into())),
        _ if rule.kinds.is_empty() => Err((rule.id.span(), "this rule lists no `kinds`".into())),
        Err(error) => Err((rule.assert.span(), format!("this JMESPath does not parse: {}", error.message))),
        Ok(_) => Ok(()),
    }
}

fn rules_for<'s>(settings: &'s Settings, document: &'s Document) -> impl Iterator<Item = &'s CustomRule> {
    settings.config.custom_rules.iter().filter(|rule| rule.kinds.iter().any(|kind| *kind == document.header.kind))
}

pub fn applies(settings: &Settings, document: &Document) -> bool {
    rules_for(settings, document).next().is_some()
}

/// Whether everything that an expression can reach by name is known.
fn is_known_to(node: &Node, expression: &str) -> bool {
    let is_named = |key: &str| expression.contains(key) || expression.contains(".*");
    let named = node.entries().iter().filter(|entry| is_named(&entry.key)).map(|entry| &entry.value);
    !node.open
        && !node.conditional
        && !node.is_unknown()
        && named.chain(node.items()).all(|child| is_known_to(child, expression))
}

pub fn check(context: &mut Context) {
    let document = context.document;
    for rule in rules_for(context.settings, document).filter(|rule| is_known_to(document.root(), rule.assert.get_ref()))
    {
        let message = match jmespath::holds(rule.assert.get_ref(), &document.root().to_json()) {
            Ok(true) => continue,
            Ok(false) => rule.message.clone(),
            // An assertion that can't be evaluated is no pass.
            Err(error) => format!("{} (the assertion could not be evaluated: {error})", rule.message),
        };
        let finding = context
            .report(document.name_span(), message)
            .severity(rule.severity.unwrap_or(Severity::Warning))
            .identified_by("");
        (finding.rule, finding.help) = (rule.id.get_ref().clone().into(), rule.help.clone());
    }
}
