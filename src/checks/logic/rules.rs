//! Rules and settings that cancel each other.

use crate::checks::Context;
use crate::eval::fits_pattern;
use crate::lang::pattern;
use crate::model::Object;
use crate::model::gatekeeper::Constraint;
use crate::model::kyverno::{Action, Check, Enforcement, Rule};
use crate::project::FixedField;
use crate::scope::{Attribute, Scope};
use crate::source::Severity;
use crate::yaml::Node;

pub fn shadowed_rule(context: &mut Context) {
    let Some(policy) = context.kyverno_policy() else { return };
    let Some(setting) = policy.stops_at_first_rule.known().filter(|setting| setting.value) else { return };
    // A conditional anchor can skip a rule, which lets the next one run.
    let always_answers = |rule: &&Rule| {
        let has_condition = |node: &Node| {
            node.any(&mut |it| it.entries().iter().any(|entry| pattern::Key::parse(&entry.key).is_condition()))
        };
        let answers = |check: &Check| {
            matches!(
                check,
                Check::Pattern(_) | Check::AnyPattern(_) | Check::Deny(_) | Check::Cel(..) | Check::PodSecurity(_)
            )
        };
        !rule.node.conditional && rule.validate().is_some_and(|it| answers(&it.check) && !has_condition(&it.node))
    };
    for (index, rule) in policy.rules.iter().enumerate().take(64).filter(|(_, rule)| rule.validate().is_some()) {
        let earlier = policy.rules[..index]
            .iter()
            .filter(always_answers)
            .map(|it| it.selected().intersect(it.preconditions_scope()));
        if index > 0 && Scope::any(earlier).covers(&rule.selected()).is_yes() {
            let place = context.document.locate(setting.span);
            context
                .report(
                    rule.name.span().unwrap_or(rule.matches.key_span),
                    "this rule never runs: a rule above it passes or fails first for everything that it matches",
                )
                .related(place, "this stops at the first result")
                .help("use `applyRules: All`");
        }
    }
}

fn unused_scoped_actions(context: &mut Context, constraint: &Constraint) {
    let is_other = constraint.action.is_absent() || constraint.action.as_str().is_some_and(|it| it != "scoped");
    if let Some(scoped) =
        constraint.spec.entry("scopedEnforcementActions").filter(|it| is_other && !it.value.items().is_empty())
    {
        context
            .report(scoped.key.span, "Gatekeeper reads these only under `enforcementAction: scoped`")
            .severity(Severity::Warning);
    }
}

/// Overrides for namespaces in which none of the rules that they govern matches anything.
fn unreached_overrides(context: &mut Context, enforcement: &Enforcement, rules: &[Rule]) {
    for entry in enforcement.overrides.iter().filter(|it| !it.namespaces.is_empty() && it.namespace_selector.is_unset())
    {
        let listed = entry.namespaces.any(|name| Scope::fits(Attribute::Namespace, name));
        let is_apart = |rule: &Rule| rule.selected().intersect(listed.clone()).is_certainly_empty();
        let enforces = entry.action.known().is_some_and(|it| it.value == Action::Enforce);
        if enforces
            && !rules.is_empty()
            && rules.iter().all(|rule| is_apart(rule) && rule.selected().is_empty().is_no())
        {
            let place = context.document.locate(rules[0].matches.key_span);
            context
                .report(
                    entry.namespaces.span,
                    "nothing is matched in these namespaces, so this override enforces nothing",
                )
                .severity(Severity::Warning)
                .related(place, "what is matched");
        }
    }
}

pub fn ineffective_action(context: &mut Context) {
    if let Object::Constraint(constraint) = &context.document.object {
        unused_scoped_actions(context, constraint);
    }
    let Some(policy) = context.kyverno_policy() else { return };
    if policy.rules.complete {
        unreached_overrides(context, &policy.enforcement, &policy.rules);
    }
    for (rule, validate) in policy.rules.iter().filter_map(|rule| Some((rule, rule.validate()?))) {
        unreached_overrides(context, &validate.enforcement, std::slice::from_ref(rule));
    }
    let validates: Vec<&Enforcement> =
        policy.rules.iter().filter_map(Rule::validate).map(|validate| &validate.enforcement).collect();
    let is_own = |rule: &&Enforcement| {
        rule.action.known().is_some_and(|action| action.value == Action::Audit) && rule.overrides.is_unset()
    };
    let enforcing = policy
        .enforcement
        .overrides
        .iter()
        .find(|entry| entry.action.known().is_some_and(|action| action.value == Action::Enforce));
    if let Some(entry) =
        enforcing.filter(|_| policy.rules.complete && !validates.is_empty() && validates.iter().all(is_own))
    {
        let place = context.document.locate(validates[0].action.span().unwrap_or_default());
        context
            .report(
                entry.node.span,
                "this override never enforces anything: each rule's own `failureAction: Audit` comes first",
            )
            .related(place, "this wins")
            .help("move it to the rules, as `validate.failureActionOverrides`");
    }
    let enforces = validates.iter().any(|rule| rule.enforced(&policy.enforcement) == Scope::Everything);
    if let Some(admission) = policy.admission.known().filter(|admission| !admission.value && enforces) {
        context
            .report(admission.span, "without `admission` this policy only reports, so `Enforce` blocks nothing")
            .severity(Severity::Warning);
    }
}

pub fn conflicting_rules(context: &mut Context) {
    let document = context.document;
    for rule in context.kyverno_rules().iter().filter(|rule| rule.mutate().is_some() && !document.partial) {
        for (field, value) in FixedField::of(rule) {
            let conflict = |other: &&FixedField| {
                let Some(theirs) = other.rule().filter(|_| other.document.written_name() != document.written_name())
                else {
                    return false;
                };
                let differs = if theirs.mutate().is_some() {
                    !value.is_same_as(&other.value)
                } else {
                    !fits_pattern(value, &other.value)
                };
                let is_placed_alike = other.document.meta.namespace.as_str() == document.meta.namespace.as_str();
                differs && is_placed_alike && rule.selected().intersect(theirs.selected()).is_empty().is_no()
            };
            let Some(other) = context.project.fixing(document, &field).iter().take(256).find(conflict) else {
                continue;
            };
            let (message, label) = match other.rule().and_then(Rule::mutate) {
                Some(_) => (
                    format!(
                        "another policy sets `{field}` of the same objects to another value, so one of the two has no effect"
                    ),
                    "set here too",
                ),
                None => (
                    format!(
                        "another policy does not allow this value of `{field}`, so the objects that this rule changes fail it"
                    ),
                    "what it asks for",
                ),
            };
            context.report(value.span, message).related(other.document.locate(other.value.span), label);
        }
    }
}
