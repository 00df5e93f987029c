//! What Kyverno refuses in a rule's context and in its validation.

use super::{conditions, operators};
use crate::checks::Context;
use crate::checks::validity::{at_most_one, exactly_one, head, is_blank, is_given, refuse, require};
use crate::lang::pattern::{Anchor, Key};
use crate::model::kyverno::{Check, ContextEntry, Foreach, Rule, Validate};
use crate::model::pod_security::Level;
use crate::yaml::{Node, Value};

pub fn context_entry(context: &mut Context, entry: &ContextEntry) {
    const RESERVED: [&str; 6] =
        ["request", "images", "element", "elementIndex", "serviceAccountName", "serviceAccountNamespace"];
    exactly_one(context, &entry.node, &ContextEntry::SOURCES);
    if let Some(name) =
        entry.name.known().filter(|name| name.split('.').next().is_some_and(|root| RESERVED.contains(&root)))
    {
        refuse(context, name.span, "this name is one of Kyverno's own variables");
    }
    require(context, &entry.node, &["name"]);
    require(context, entry.node.get("imageRegistry"), &["reference"]);
    require(context, entry.node.get("configMap"), &["name", "namespace"]);
    at_most_one(context, entry.node.get("apiCall"), &["urlPath", "service"]);
    let variable = entry.node.get("variable");
    if variable.get("value").is_absent() || variable.get("default").is_present() {
        require(context, variable, &["jmesPath"]);
    }
}

pub fn foreach_entry<T>(context: &mut Context, entry: &Foreach<T>) {
    entry.context.iter().for_each(|it| exactly_one(context, &it.node, &ContextEntry::SOURCES));
    operators(context, &entry.preconditions);
}

pub fn check(context: &mut Context, rule: &Rule, validate: &Validate) {
    if !validate.node.get("foreach").is_list() || is_given(validate.node.get("foreach")) {
        exactly_one(context, &validate.node, &Check::KEYS);
    }
    for check in rule.checks().into_iter().skip(1) {
        if let Check::Deny(denied) = check {
            operators(context, denied);
        }
    }
    match &validate.check {
        Check::AnyPattern(patterns) if !patterns.is_list() => {
            _ = refuse(context, head(patterns), "`anyPattern` must be a list")
        }
        Check::Pattern(pattern) | Check::AnyPattern(pattern) => {
            anchors(context, pattern);
            pattern.items().iter().chain([pattern]).for_each(|it| label_values(context, it));
        }
        Check::Deny(denied) => conditions(context, denied),
        Check::Foreach(entries) => {
            for entry in entries.iter() {
                require(context, &entry.node, &["list"]);
                foreach_entry(context, entry);
                exactly_one(context, &entry.node, &Check::KEYS[..4]);
            }
        }
        Check::PodSecurity(settings) => {
            for waiver in settings.exclusions.iter() {
                pod_security_waiver(context, waiver);
                let is_restricted_only = matches!(
                    waiver.get("controlName").as_str(),
                    Some("Volume Types" | "Privilege Escalation" | "Running as Non-root" | "Running as Non-root user")
                );
                if is_restricted_only && settings.level.known().is_some_and(|level| level.value == Level::Baseline) {
                    refuse(context, waiver.get("controlName").span, "the baseline level has no such control");
                }
            }
        }
        Check::Cel(cel, program) => {
            if !rule.context.is_empty() {
                refuse(context, rule.node.key_span("context"), "a `cel` rule can't have a context")
                    .help("use `cel.variables`");
            }
            if cel.get("paramKind").is_present() || cel.get("paramRef").is_present() {
                require(context, cel, &["paramKind", "paramRef"]);
            }
            require(context, cel.get("paramKind"), &["apiVersion", "kind"]);
            cel.get("auditAnnotations").items().iter().for_each(|it| require(context, it, &["key", "valueExpression"]));
            exactly_one(context, cel.get("paramRef"), &["name", "selector"]);
            require(context, cel.get("paramRef"), &["parameterNotFoundAction"]);
            program.validations.iter().for_each(|it| require(context, &it.node, &["expression"]));
        }
        Check::Other | Check::Unread => {}
    }
    if !rule.cel_preconditions.is_empty() && validate.node.get("cel").is_absent() {
        refuse(context, rule.node.key_span("celPreconditions"), "`celPreconditions` need a `validate.cel`");
    }
}

fn anchors(context: &mut Context, pattern: &Node) {
    pattern.walk(&mut |node| {
        for entry in node.entries() {
            match Key::parse(&entry.key).anchor {
                Some(Anchor::Add) => _ = refuse(context, entry.key.span, "`+(…)` is only for mutations"),
                Some(Anchor::Existence) if !entry.value.is_unknown() && entry.value.items().is_empty() => {
                    refuse(context, entry.key.span, "`^(…)` needs a list with an item");
                }
                _ => {}
            }
        }
    });
}

/// Booleans are left to `type-mismatch`, which says why they are there.
fn label_values(context: &mut Context, pattern: &Node) {
    let maps = ["metadata", "spec.template.metadata"]
        .into_iter()
        .flat_map(|path| ["labels", "annotations"].map(|key| pattern.at(path).get(key)));
    for entry in maps
        .flat_map(Node::entries)
        .filter(|entry| matches!(entry.value.value, Value::Int(_) | Value::Float(_) | Value::Null))
    {
        refuse(context, entry.key.span.to(entry.value.span), "labels and annotations are matched only with strings")
            .help("put the value in quotes");
    }
}

pub fn pod_security_waiver(context: &mut Context, waiver: &Node) {
    match waiver.get("controlName").as_str() {
        Some(
            control @ ("Capabilities"
            | "Privileged Containers"
            | "Host Ports"
            | "/proc Mount Type"
            | "Privilege Escalation"),
        ) if is_blank(waiver.get("images")) => {
            refuse(
                context,
                waiver.get("controlName").span,
                format!("`{control}` is a control on containers, so it needs `images`"),
            );
        }
        Some(control @ ("Host Namespaces" | "HostPath Volumes" | "Sysctls" | "Volume Types"))
            if is_given(waiver.get("images")) =>
        {
            refuse(
                context,
                waiver.key_span("images"),
                format!("`{control}` is a control on the Pod, so it takes no `images`"),
            );
        }
        _ => {}
    }
    if is_given(waiver.get("restrictedField")) || is_given(waiver.get("values")) {
        require(context, waiver, &["restrictedField", "values"]);
    }
}
