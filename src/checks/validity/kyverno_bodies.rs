//! What Kyverno refuses in a rule's context and in what the rule does.

use super::kyverno::{condition_keys, conditions};
use super::{at_most_one, exactly_one, head, is_blank, is_given, one_of, refuse, require};
use crate::checks::Context;
use crate::kube::{ApiVersion, Kind};
use crate::lang::PATCH_OPERATIONS;
use crate::lang::pattern::{Anchor, Key};
use crate::model::kyverno::{Action, Body, Check, ContextEntry, Operator, Patch, Policy, Rule, Validate};
use crate::model::pod_security::Level;
use crate::yaml::{self, Node, Value};

pub fn check(context: &mut Context, policy: &Policy, rule: &Rule) {
    rule.context.iter().for_each(|entry| context_entry(context, entry));
    rule.conditions().into_iter().for_each(|it| condition_keys(context, it));
    match &rule.body {
        Body::Validate(it) => validate(context, rule, it),
        Body::Mutate(mutate) => {
            at_most_one(context, &mutate.node, &Patch::KEYS);
            patch(context, &mutate.patch);
        }
        Body::Generate(node) => generate(context, node),
        Body::VerifyImages(entries) => {
            for entry in entries.iter() {
                let is_audit = entry.action.clone().or(policy.enforcement.action.clone()).or_default(Action::Audit)
                    == Some(Action::Audit);
                let digest = entry.node.get("mutateDigest");
                if is_audit
                    && (digest.is_absent() || digest.as_bool() == Some(true))
                    && entries.iter().all(|it| it.action.known().is_none_or(|it| it.value == Action::Audit))
                {
                    refuse(
                        context,
                        head(&entry.node),
                        "under Audit `mutateDigest` must be false, and it is true by default",
                    );
                }
                if is_blank(entry.node.get("image")) {
                    require(context, &entry.node, &["imageReferences"]);
                }
                entry.node.get("attestors").items().iter().for_each(|it| attestors(context, it));
            }
        }
        Body::Unread => {}
    }
}

fn context_entry(context: &mut Context, entry: &ContextEntry) {
    const RESERVED: [&str; 6] =
        ["request", "images", "element", "elementIndex", "serviceAccountName", "serviceAccountNamespace"];
    exactly_one(context, &entry.node, &ContextEntry::SOURCES);
    if let Some(name) =
        entry.name.known().filter(|name| name.split('.').next().is_some_and(|root| RESERVED.contains(&root)))
    {
        refuse(context, name.span, "this name is one of Kyverno's own variables");
    }
    require(context, entry.node.get("configMap"), &["name", "namespace"]);
    at_most_one(context, entry.node.get("apiCall"), &["urlPath", "service"]);
    let variable = entry.node.get("variable");
    if variable.get("value").is_absent() || variable.get("default").is_present() {
        require(context, variable, &["jmesPath"]);
    }
}

fn validate(context: &mut Context, rule: &Rule, validate: &Validate) {
    exactly_one(context, &validate.node, &Check::KEYS);
    match &validate.check {
        Check::AnyPattern(patterns) if !patterns.is_list() => {
            _ = refuse(context, head(patterns), "`anyPattern` must be a list")
        }
        Check::Pattern(pattern) | Check::AnyPattern(pattern) => {
            anchors(context, pattern);
            pattern.items().iter().chain([pattern]).for_each(|it| label_values(context, it));
        }
        Check::Deny(denied) => conditions(context, denied, &Operator::NAMES),
        Check::Foreach(entries) => {
            for entry in entries.iter() {
                require(context, &entry.node, &["list"]);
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

fn patch(context: &mut Context, body: &Patch) {
    match body {
        Patch::Foreach(entries) => {
            for entry in entries.iter() {
                exactly_one(context, &entry.node, &Patch::KEYS);
                patch(context, &entry.body);
            }
        }
        // Kyverno puts stand-ins for its variables before it parses the patch.
        Patch::Json(text) if text.as_str().is_some_and(|text| !text.contains("{{")) => {
            let stream = yaml::parse_embedded(text, context.file().text());
            if let Some(problem) = stream.problems.first() {
                refuse(context, problem.span, format!("the patch does not parse: {}", problem.message));
            }
            for operation in stream.trees.iter().flat_map(|tree| tree.root.items()) {
                one_of(context, operation.get("op"), &PATCH_OPERATIONS);
                require(context, operation, &["op", "path"]);
                if operation.get("path").as_str().is_some_and(|path| !path.is_empty() && !path.starts_with('/')) {
                    refuse(context, operation.get("path").span, "a path starts with `/`");
                }
                if matches!(operation.get("op").as_str(), Some("add" | "replace"))
                    && operation.entry("value").is_none()
                    && operation.is_complete()
                {
                    require(context, operation, &["value"]);
                }
            }
        }
        _ => {}
    }
}

fn generate(context: &mut Context, node: &Node) {
    at_most_one(context, node, &["data", "clone", "cloneList", "foreach"]);
    if !is_blank(node.get("cloneList")) || !is_blank(node.get("foreach")) {
        return;
    }
    require(context, node, &["apiVersion", "kind", "name"]);
    let api_version = ApiVersion::parse(node.get("apiVersion").as_str().unwrap_or("?/?"));
    match node.get("kind").as_str().and_then(Kind::built_in).filter(|kind| kind.group == api_version.group) {
        Some(kind) if kind.namespaced => require(context, node, &["namespace"]),
        Some(_) if is_given(node.get("namespace")) => {
            _ = refuse(context, node.key_span("namespace"), "this kind is cluster-scoped")
        }
        _ => {}
    }
}

fn attestors(context: &mut Context, set: &Node) {
    require(context, set, &["entries"]);
    let entries = set.get("entries");
    if set.get("count").as_int().is_some_and(|count| entries.is_complete() && count > entries.items().len() as i64) {
        refuse(context, set.get("count").span, "there are not that many entries");
    }
    entries
        .items()
        .iter()
        .for_each(|entry| exactly_one(context, entry, &["keys", "certificates", "keyless", "attestor"]));
}
