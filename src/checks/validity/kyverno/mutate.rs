//! What Kyverno refuses in a mutation.

use super::{own_namespace_only, validate, variables};
use crate::checks::Context;
use crate::checks::validity::{at_most_one, exactly_one, head, is_blank, is_given, one_of, refuse};
use crate::lang::PATCH_OPERATIONS;
use crate::model::kyverno::{Foreach, Mutate, Patch, Policy, Rule};
use crate::source::Span;
use crate::yaml::{self, Node};

pub fn check(context: &mut Context, policy: &Policy, rule: &Rule, mutate: &Mutate) {
    at_most_one(context, &mutate.node, &Patch::KEYS);
    let on_update = [&mutate.node, &policy.spec].map(|holder| holder.get("mutateExistingOnPolicyUpdate"));
    if on_update.iter().any(|it| it.as_bool() == Some(true)) && is_blank(mutate.node.get("targets")) {
        refuse(context, head(&mutate.node), "with `mutateExistingOnPolicyUpdate`, a mutation needs `targets`");
    }
    mutate.targets.iter().for_each(|target| own_namespace_only(context, policy, target));
    match &mutate.patch {
        Patch::Foreach(entries) => {
            entries.iter().for_each(|entry| foreach(context, entry));
            first_nested(context, entries);
        }
        Patch::Json(text) if text.as_str().is_some_and(|text| text.contains("{{")) => {
            let stream = yaml::parse_embedded(text, context.file().text());
            for operation in stream.trees.iter().flat_map(|tree| tree.root.items()) {
                variables::forbid(context, rule, operation.get("path"), "the path of a patch outside `foreach`");
            }
        }
        Patch::Json(text) => {
            for (span, fault) in json_patch(context, text) {
                refuse(context, span, fault);
            }
        }
        Patch::StrategicMerge(_) | Patch::Unread => {}
    }
}

/// Kyverno looks no further than the first entry that has a nested `foreach`.
fn first_nested(context: &mut Context, entries: &[Foreach<Patch>]) {
    let nested = entries.iter().find_map(|entry| match &entry.body {
        Patch::Foreach(inner) if !inner.is_empty() => Some((&entry.node, inner)),
        _ => None,
    });
    let Some((node, inner)) = nested else { return };
    if let Some(key) = ["context", "preconditions"].into_iter().find(|key| is_given(node.get(key))) {
        refuse(context, node.key_span(key), format!("`{key}` can't stand beside a nested `foreach`"));
    }
    first_nested(context, inner);
}

fn foreach(context: &mut Context, entry: &Foreach<Patch>) {
    exactly_one(context, &entry.node, &Patch::KEYS);
    validate::foreach_entry(context, entry);
    match &entry.body {
        Patch::Foreach(inner) => inner.iter().for_each(|entry| foreach(context, entry)),
        Patch::Json(text) => {
            for (span, fault) in json_patch(context, text) {
                context.report_as("refused-policy", span, format!("this ends in an error whenever it runs: {fault}"));
            }
        }
        Patch::StrategicMerge(_) | Patch::Unread => {}
    }
}

/// The faults of a patch. One with variables has none, since Kyverno fills them in before it parses it.
fn json_patch(context: &mut Context, text: &Node) -> Vec<(Span, String)> {
    if text.as_str().is_none_or(|text| text.contains("{{")) {
        return Vec::new();
    }
    let stream = yaml::parse_embedded(text, context.file().text());
    let unparsed = stream.problems.first().map(|it| (it.span, format!("the patch does not parse: {}", it.message)));
    let mut faults = Vec::from_iter(unparsed);
    for root in stream.trees.iter().map(|tree| &tree.root) {
        faults.extend(root.is_map().then(|| (head(root), "a patch is a list of operations".to_owned())));
        for operation in root.items().iter().filter(|it| it.is_map() && it.is_complete()) {
            let (name, path) = (operation.get("op"), operation.get("path"));
            one_of(context, name, &PATCH_OPERATIONS);
            let needs_value = matches!(name.as_str(), Some("add" | "replace")) && operation.entry("value").is_none();
            let missing = [("op", is_blank(name)), ("path", is_blank(path)), ("value", needs_value)];
            let missing = missing.into_iter().filter(|(_, is_missing)| *is_missing);
            faults.extend(missing.map(|(key, _)| (head(operation), format!("`{key}` must be set"))));
            if path.as_str().is_some_and(|path| !path.is_empty() && !path.starts_with('/')) {
                faults.push((path.span, "a path starts with `/`".to_owned()));
            }
        }
    }
    faults
}
