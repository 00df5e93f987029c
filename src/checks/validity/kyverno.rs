//! What Kyverno's own validation refuses in policies and exceptions. Rule bodies are in `kyverno_bodies`.

use super::{at_most_one, exactly_one, head, is_given, kyverno_bodies, no_repeats, one_of, refuse, require, selector};
use crate::checks::Context;
use crate::kube::{Kind, Operation};
use crate::lang::{Glob, jmespath};
use crate::model::kyverno::{
    AUTOGEN_ANNOTATION, Body, Conditions, Enforcement, Exception, Filter, Form, Match, Operator, Policy, Rule,
};
use crate::source::Span;
use crate::source::words::closest;
use crate::yaml::Node;

const NO_BACKGROUND: &str = "set `spec.background: false`: a background scan has no requester";

pub fn policy(context: &mut Context, policy: &Policy) {
    let (meta, spec) = (&context.document.meta, &policy.spec);
    if let Some(name) = meta.name.known().filter(|name| name.len() > 63) {
        refuse(context, name.span, "a policy's name has at most 63 characters");
    }
    if let Some(all) = meta.annotations.value(AUTOGEN_ANNOTATION).known().filter(|value| value.value == "all") {
        refuse(context, all.span, "`all` is no longer a value of this annotation").help("remove the annotation");
    }
    no_repeats(context, spec.get("rules"), Some("name"));
    if let Some(admission) = policy.admission.known().filter(|admission| !admission.value) {
        if policy.background.or_default(true) == Some(false) {
            refuse(context, admission.span, "with `admission` and `background` both off the policy never runs");
        } else if policy.rules.iter().any(|rule| !matches!(rule.body, Body::Validate(_) | Body::Unread)) {
            refuse(context, admission.span, "only a policy of validate rules may turn `admission` off");
        }
    }
    for (old, new) in [("failurePolicy", "failurePolicy"), ("webhookTimeoutSeconds", "timeoutSeconds")] {
        if spec.get(old).is_present() && spec.get("webhookConfiguration").get(new).is_present() {
            refuse(context, spec.key_span(old), format!("`webhookConfiguration.{new}` is set too"));
        }
    }
    if spec.get("generateExistingOnPolicyUpdate").is_present() {
        refuse(context, spec.key_span("generateExistingOnPolicyUpdate"), "this field is gone")
            .help("use the rule's `generate.generateExisting`");
    }
    if policy.namespaced.is_yes() && !policy.enforcement.overrides.is_empty() {
        refuse(context, spec.key_span("validationFailureActionOverrides"), "a namespaced Policy can't have overrides");
    }
    overrides(context, &policy.enforcement);
    policy.rules.iter().for_each(|it| rule(context, policy, it));
}

fn overrides(context: &mut Context, enforcement: &Enforcement) {
    for (index, entry) in enforcement.overrides.iter().enumerate().take(64) {
        require(context, &entry.node, &["action"]);
        let opposed = enforcement.overrides[..index].iter().filter(|it| {
            it.action.known().zip(entry.action.known()).is_some_and(|(one, other)| one.value != other.value)
        });
        let earlier: Vec<&str> = opposed.flat_map(|it| it.namespaces.texts()).collect();
        if let Some(name) = entry
            .namespaces
            .iter()
            .find(|name| earlier.iter().any(|it| Glob::new(it).matches(name) || Glob::new(name).matches(it)))
        {
            refuse(context, name.span, "an override above gives this namespace the other action");
        }
    }
}

fn rule(context: &mut Context, policy: &Policy, rule: &Rule) {
    if let Some(name) = rule.name.known().filter(|name| name.len() > 63) {
        refuse(context, name.span, "a rule's name has at most 63 characters");
    }
    exactly_one(context, &rule.node, &Rule::BODIES);
    let in_background = policy.background.is_default(true).is_yes();
    for matching in [&rule.matches, &rule.excludes] {
        self::matching(context, matching, in_background);
        matching.node.walk(&mut |node| {
            // Other tools' placeholders look alike, and are gone before Kyverno sees them.
            if node.as_str().is_some_and(|text| text.contains("{{") && text.contains("request.")) {
                refuse(context, node.span, "`match` and `exclude` can't have variables").help("use `preconditions`");
            }
        });
    }
    for filter in rule.matches.filters.iter() {
        if filter.kinds.is_unset() {
            refuse(context, head(&filter.node), "each filter of a `match` needs `kinds`");
        }
        if policy.namespaced.is_yes() {
            namespaced_filter(context, filter);
        }
        if let Some(all) = filter.kinds.iter().find(|kind| kind.text == "*") {
            wildcard(context, rule, filter, all.span, in_background);
        }
    }
    if rule.matches.form == Form::Any && rule.excludes.form == Form::Any {
        let same = |filter: &&Filter| rule.matches.filters.iter().any(|it| it.node.is_same_as(&filter.node));
        if let Some(filter) = rule.excludes.filters.iter().find(same) {
            refuse(context, filter.node.span, "this excludes exactly what the rule matches")
                .help("to narrow it, put the other tests in the same `resources`");
        }
    }
    let mutates_existing = policy.rules.iter().any(|rule| rule.mutate().is_some_and(|it| !it.targets.is_unset()));
    if in_background && policy.rules.complete && !mutates_existing {
        requester_variables(context, &rule.node);
    }
    conditions(context, &rule.preconditions, &Operator::NAMES);
    if let Some(validate) = rule.validate() {
        overrides(context, &validate.enforcement);
    }
    kyverno_bodies::check(context, policy, rule);
}

fn namespaced_filter(context: &mut Context, filter: &Filter) {
    if !filter.namespaces.is_empty() {
        refuse(context, filter.namespaces.span, "a namespaced Policy can't name namespaces");
    }
    for kind in filter.kinds.iter().filter(|it| Kind::built_in(&it.text).is_some_and(|kind| !kind.namespaced)) {
        refuse(context, kind.span, "a namespaced Policy can't match a cluster-scoped kind");
    }
}

fn wildcard(context: &mut Context, rule: &Rule, filter: &Filter, span: Span, in_background: bool) {
    let is_beyond_metadata = |pattern: &&Node| pattern.entries().iter().any(|entry| entry.key.value != "metadata");
    let has_foreach = rule.validate().is_some_and(|it| is_given(it.node.get("foreach")));
    if in_background {
        refuse(context, span, "a policy on every kind can't run in the background")
            .help("name the kinds, or set `spec.background: false`");
    } else if filter.kinds.len() > 1 {
        refuse(context, span, "`*` must be the only kind");
    } else if has_foreach || matches!(rule.body, Body::Generate(_) | Body::VerifyImages(_)) {
        refuse(context, span, "a rule on every kind can't use `foreach`, `generate` or `verifyImages`");
    } else if let Some(pattern) = rule
        .patterns()
        .into_iter()
        .chain([rule.node.at("mutate.patchStrategicMerge")])
        .find(|it| is_beyond_metadata(it) && it.entry("metadata").is_none())
    {
        refuse(context, head(pattern), "a rule on every kind can only look at `metadata`");
    }
}

fn requester_variables(context: &mut Context, rule: &Node) {
    const REQUESTER: [&str; 5] =
        ["request.userInfo", "request.roles", "request.clusterRoles", "serviceAccountName", "serviceAccountNamespace"];
    let mut first = None;
    rule.walk(&mut |node| {
        let text = node.as_str().unwrap_or_default();
        let reads = |span: Span| {
            REQUESTER.iter().filter(|name| text[span.range()].contains(*name)).any(|name| {
                text[span.range()].match_indices(name).any(|(at, _)| !text[..span.start() + at].ends_with('.'))
            })
        };
        if first.is_none() && text.contains("{{") && jmespath::variables(text).into_iter().any(reads) {
            first = Some(node.span);
        }
    });
    if let Some(span) = first {
        refuse(context, span, "this reads the requester while `background` is on, as it is by default")
            .help(NO_BACKGROUND);
    }
}

fn matching(context: &mut Context, matching: &Match, in_background: bool) {
    at_most_one(context, &matching.node, &["any", "all"]);
    if matching.form != Form::Direct
        && matching.node.get("resources").entries().iter().any(|entry| is_given(&entry.value))
    {
        refuse(context, matching.node.key_span("resources"), "`resources` can't stand beside `any` or `all`");
    }
    for filter in matching.filters.iter() {
        let resources = filter.node.get("resources");
        at_most_one(context, resources, &["name", "names"]);
        selector(context, &filter.selector, true);
        if filter.selector.node.is_map() && filter.selector.is_unset() {
            refuse(context, resources.key_span("selector"), "a selector must not be empty");
        }
        for subject in filter.subjects.iter() {
            one_of(context, subject.node.get("kind"), &["User", "Group", "ServiceAccount"]);
            if subject.kind.as_str() == Some("ServiceAccount") {
                require(context, &subject.node, &["namespace"]);
            }
        }
        for role in filter.roles.iter().filter(|role| role.split(':').count() != 2) {
            refuse(context, role.span, "a role is written `namespace:name`");
        }
        if let Some(key) = ["subjects", "roles", "clusterRoles"]
            .into_iter()
            .find(|key| in_background && is_given(filter.node.get(key)))
        {
            refuse(
                context,
                filter.node.key_span(key),
                format!("`{key}` can't be used while `background` is on, as it is by default"),
            )
            .help(NO_BACKGROUND);
        }
    }
}

pub(super) fn conditions(context: &mut Context, conditions: &Conditions, operators: &[&str]) {
    for condition in conditions.iter() {
        for key in ["key", "operator", "value"].into_iter().filter(|key| condition.node.get(key).is_absent()) {
            refuse(context, head(&condition.node), format!("a condition needs a `{key}` that is not null"));
        }
        one_of(context, condition.node.get("operator"), operators);
        if condition.key.as_str().and_then(jmespath::sole_variable) == Some("request.operation") {
            let values = if condition.value.is_list() {
                condition.value.items()
            } else {
                std::slice::from_ref(&condition.value)
            };
            values.iter().for_each(|value| one_of(context, value, &Operation::ALL.map(Operation::name)));
        }
    }
}

/// The schema leaves the keys of conditions open, and Kyverno passes over those that it does not know.
pub(super) fn condition_keys(context: &mut Context, conditions: &Conditions) {
    for entry in conditions.node.entries().iter().filter(|entry| !matches!(entry.key.as_str(), "any" | "all")) {
        let meant = ["any", "all"]
            .into_iter()
            .find(|it| entry.key.to_lowercase().starts_with(it))
            .or(closest(&entry.key, ["any", "all"]));
        let fix = meant
            .filter(|meant| conditions.node.entry(meant).is_none())
            .and_then(|meant| context.respelling(entry.key.span, meant));
        context
            .report_as(
                "unknown-field",
                entry.key.span,
                format!("Kyverno passes over `{}`, and without conditions this always holds", entry.key.value),
            )
            .help("list the conditions under `any` or `all`")
            .suggest(meant)
            .fix(fix);
    }
}

pub fn exception(context: &mut Context, exception: &Exception) {
    let in_background =
        exception.spec.get("background").is_absent() || exception.spec.get("background").as_bool() == Some(true);
    matching(context, &exception.matches, in_background);
    exception.entries.iter().for_each(|entry| require(context, &entry.node, &["policyName"]));
    exception.pod_security.iter().for_each(|waiver| kyverno_bodies::pod_security_waiver(context, waiver));
}
