//! What Kyverno refuses in a rule that generates objects.

use super::own_namespace_only;
use crate::checks::Context;
use crate::checks::validity::{at_most_one, is_blank, is_given, refuse, require};
use crate::kube::{ApiVersion, Kind};
use crate::lang::Glob;
use crate::lang::pattern::Key;
use crate::model::kyverno::{Form, Policy, Rule};
use crate::yaml::Node;

pub fn check(context: &mut Context, policy: &Policy, rule: &Rule, node: &Node) {
    at_most_one(context, node, &["data", "clone", "cloneList", "foreach"]);
    match is_blank(node.get("foreach")) {
        true => target(context, policy, node),
        false => node.get("foreach").items().iter().for_each(|entry| target(context, policy, entry)),
    }
    let kind = node.get("kind");
    if rule.matches.form == Form::Direct && rule.matches.kinds().any(|it| kind.as_str() == Some(&it.text)) {
        refuse(context, kind.span, "a rule can't generate a kind that `match.resources` names")
            .help("put the filter under `match.any`");
    }
    node.at("cloneList.selector").walk(&mut |part| {
        if part.as_str().is_some_and(Glob::has_wildcard) {
            refuse(context, part.span, "this selector can't have wildcards");
        }
    });
    node.get("data").walk(&mut |part| {
        for entry in part.entries().iter().filter(|entry| Key::parse(&entry.key).anchor.is_some()) {
            refuse(context, entry.key.span, "`data` can't have anchors");
        }
    });
}

fn target(context: &mut Context, policy: &Policy, node: &Node) {
    [node, node.get("clone"), node.get("cloneList")].into_iter().for_each(|it| own_namespace_only(context, policy, it));
    if !is_blank(node.get("cloneList")) {
        return;
    }
    require(context, node, &["apiVersion", "kind", "name"]);
    let api_version = ApiVersion::parse(node.get("apiVersion").as_str().unwrap_or("?/?"));
    match node.get("kind").as_str().and_then(Kind::built_in).filter(|kind| kind.group == api_version.group) {
        Some(kind) if kind.namespaced => require(context, node, &["namespace"]),
        Some(_) if is_given(node.get("namespace")) => {
            _ = refuse(context, node.key_span("namespace"), "this kind is cluster-scoped")
        }
        Some(_) if policy.namespaced.is_yes() => {
            _ = refuse(context, node.get("kind").span, "a namespaced Policy can't generate a cluster-scoped kind")
        }
        _ => {}
    }
}
