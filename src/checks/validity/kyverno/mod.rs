//! What Kyverno's own validation refuses in policies and exceptions.

mod generate;
mod images;
mod mutate;
mod validate;
mod variables;

use super::{admission, at_most_one, exactly_one, head, is_given, no_repeats, one_of, refuse, require, selector};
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
    admission::match_conditions(context, spec.at("webhookConfiguration.matchConditions"));
    variables::check(context, policy);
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
        variables::forbid(context, rule, &matching.node, "`match` and `exclude`");
    }
    for filter in rule.matches.filters.iter().filter(|filter| filter.kinds.is_unset()) {
        refuse(context, head(&filter.node), "each filter of a `match` needs `kinds`");
    }
    for filter in rule.filters() {
        if policy.namespaced.is_yes() {
            namespaced_filter(context, filter);
        }
        if let Some(all) = filter.kinds.iter().find(|kind| kind.text == "*") {
            wildcard(context, rule, filter, all.span, in_background);
        }
    }
    empty_set(context, rule);
    conditions(context, &rule.preconditions);
    if let Some(validate) = rule.validate() {
        overrides(context, &validate.enforcement);
    }
    rule.context.iter().for_each(|entry| validate::context_entry(context, entry));
    rule.conditions().into_iter().for_each(|it| condition_keys(context, it));
    match &rule.body {
        Body::Validate(body) => validate::check(context, rule, body),
        Body::Mutate(body) => mutate::check(context, policy, rule, body),
        Body::Generate(body) => generate::check(context, policy, rule, body),
        Body::VerifyImages(entries) => return images::check(context, policy, rule, entries),
        Body::Unread => return,
    }
    if is_given(rule.node.get("imageExtractors")) {
        refuse(context, rule.node.key_span("imageExtractors"), "`imageExtractors` are only for `verifyImages`");
    }
}

/// Kyverno compares `match` with `exclude` field by field, and passes over operations and a lone `any`.
fn empty_set(context: &mut Context, Rule { matches, excludes, .. }: &Rule) {
    let has_only = |filter: &Filter, keys: &[&str]| {
        filter.node.get("resources").entries().iter().all(|entry| keys.contains(&entry.key.as_str()))
    };
    let is_plain = matches.form == Form::Any
        || matches.filters.iter().all(|it| has_only(it, &["kinds", "operations", "namespaces", "names", "name"]));
    let is_by_operation =
        |it: &Filter| it.node.entries().len() == 1 && !it.operations.is_empty() && has_only(it, &["operations"]);
    match (matches.form, excludes.form, excludes.filters.first()) {
        (Form::Any, Form::Any, _) => {
            let same = |filter: &&Filter| matches.filters.iter().any(|it| it.node.is_same_as(&filter.node));
            if let Some(filter) = excludes.filters.iter().find(same) {
                refuse(context, filter.node.span, "this excludes exactly what the rule matches")
                    .help("to narrow it, put the other tests in the same `resources`");
            }
        }
        _ if !is_plain || !matches.node.is_fully_known() || !excludes.node.is_fully_known() => {}
        (Form::Direct, Form::Any, Some(_)) => {
            refuse(
                context,
                excludes.key_span,
                "beside a direct `match.resources`, Kyverno takes `exclude.any` to exclude everything",
            )
            .help("put the match under `any` too");
        }
        (Form::Direct | Form::Any, Form::Direct, Some(filter)) if is_by_operation(filter) => {
            refuse(
                context,
                excludes.key_span,
                "Kyverno takes a direct `exclude` of only operations to exclude everything",
            )
            .help("list the other operations in `match`");
        }
        _ => {}
    }
}

/// Reports the `namespace` of a target that a namespaced Policy can't reach.
fn own_namespace_only(context: &mut Context, policy: &Policy, target: &Node) {
    let (own, namespace) = (context.document.meta.namespace.as_str(), target.get("namespace"));
    let is_other = |text: &str| match text.contains("{{") {
        true => text.contains("request."),
        false => !text.is_empty() && own.is_some_and(|own| own != text),
    };
    if policy.namespaced.is_yes() && namespace.as_str().is_some_and(is_other) {
        refuse(context, namespace.span, "a namespaced Policy must name its own namespace here");
    }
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
            require(context, &subject.node, &["name"]);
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

/// All that is checked inside `foreach`.
fn operators(context: &mut Context, conditions: &Conditions) {
    for condition in conditions.iter() {
        require(context, &condition.node, &["operator"]);
        one_of(context, condition.node.get("operator"), &Operator::NAMES);
    }
}

fn conditions(context: &mut Context, conditions: &Conditions) {
    operators(context, conditions);
    for condition in conditions.iter() {
        for key in ["key", "value"].into_iter().filter(|key| condition.node.get(key).is_absent()) {
            refuse(context, head(&condition.node), format!("a condition needs a `{key}` that is not null"));
        }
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
fn condition_keys(context: &mut Context, conditions: &Conditions) {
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
    exception.pod_security.iter().for_each(|waiver| validate::pod_security_waiver(context, waiver));
}
