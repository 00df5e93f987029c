use crate::checks::Context;
use crate::kube::Table;
use crate::lang::Glob;
use crate::model::field::Names;
use crate::model::gatekeeper::Constraint;
use crate::model::kyverno::{Body, Check, Form, Match, Policy, Rule, Side};
use crate::model::resources::MatchResources;
use crate::model::selector::Labelled;
use crate::model::{Family, Object};
use crate::scope::{Attribute, Scope, Test};
use crate::source::{Edit, Fix, Safety, Severity, Span};
use crate::yaml::Node;

fn is_empty(scope: &Scope) -> bool {
    scope.is_certainly_empty()
}

pub fn never_matches(context: &mut Context) {
    // A misspelt name or kind explains an empty scope better.
    if context.findings.iter().any(|it| it.severity == Severity::Error && it.rule != "expired-exception") {
        return;
    }
    let document = context.document;
    match &document.object {
        Object::KyvernoPolicy(policy) => policy.rules.iter().for_each(|it| rule(context, policy, it)),
        Object::Exception(exception) if exception.matches.node.is_map() && is_empty(&exception.scope) => {
            all_for_any(context, &exception.matches, "this exception matches no request, so it exempts nothing");
        }
        Object::CelException(exception) if is_empty(&exception.conditions.conditions_scope()) => {
            context
                .report(
                    exception.conditions.span,
                    "these conditions must all hold, which they never do, so the exception exempts nothing",
                )
                .help("join alternatives with `||` in one condition");
        }
        Object::CelPolicy(policy) if policy.runs_at_admission().is_yes() => {
            let kyverno = context.settings.config.targets.kyverno.map(|version| version.minor);
            // The copies for controllers have other kinds, which a condition may ask for.
            let on_kind = |test: &Test| {
                (matches!(test, Test::Is(Attribute::Kind | Attribute::Resource | Attribute::Group, _))
                    && !policy.has_autogen(kyverno).is_no())
                .then_some(Scope::Unknown)
            };
            resources(
                context,
                &policy.constraints,
                policy.conditions.conditions_scope().replace(&on_kind),
                policy.conditions.span,
            );
        }
        Object::Webhooks(configuration) => {
            for webhook in configuration.webhooks.iter() {
                resources(context, &webhook.resources, webhook.conditions.conditions_scope(), webhook.conditions.span);
            }
        }
        Object::Binding(binding) => {
            let policies = context.project.definitions(
                &Family::CelPolicy(binding.policy_kind().into()),
                binding.policy_name.as_str().unwrap_or_default(),
            );
            let matched = || {
                policies.iter().filter_map(|it| {
                    if let Object::CelPolicy(policy) = &it.object { Some(policy.constraints.scope()) } else { None }
                })
            };
            if binding.resources.node.is_map()
                && matched().any(|scope| !is_empty(&scope))
                && matched().all(|scope| is_empty(&scope.intersect(binding.resources.narrowing())))
            {
                let span = binding
                    .resources
                    .rules
                    .first()
                    .map_or(binding.spec.key_span("matchResources"), |rule| rule.node.span);
                context
                    .report(span, "a binding can only narrow its policy, and this one leaves nothing of it")
                    .related(
                        policies[0].locate(policies[0].root().get("spec").key_span("matchConstraints")),
                        "what the policy matches",
                    );
            }
        }
        Object::Constraint(constraint) if is_empty(&constraint.scope()) && !names_subresource(constraint) => {
            let span = constraint.resource_scope.span().unwrap_or(constraint.spec.key_span("match"));
            context.report(span, "no request meets all of this `match`, so the constraint enforces nothing");
        }
        _ => {}
    }
}

/// Gatekeeper matches a subresource by the kind that it carries, such as `PodExecOptions`. Scopes have its parent's.
fn names_subresource(constraint: &Constraint) -> bool {
    let mut carried = Table::kubernetes().kinds().iter().flat_map(|kind| {
        kind.subresources.iter().map(|subresource| &subresource.kind).filter(|carried| **carried != kind.name)
    });
    carried.any(|name| constraint.kinds.iter().any(|entry| entry.kinds.find(name).is_some()))
}

/// Reports an empty match. Filters under `all` that each match something were likely meant as alternatives.
fn all_for_any(context: &mut Context, matching: &Match, message: &str) {
    let key = matching.node.key_span("all");
    let is_slip = matching.form == Form::All && matching.filters.len() > 1;
    let edit = is_slip.then(|| Edit::replace(key, context.file().slice(key).replace("all", "any")));
    let finding = context.report(if is_slip { key } else { matching.key_span }, message);
    if is_slip {
        finding.help("under `all` every entry must hold at once: write `any` for alternatives").fix(Fix::of(
            Safety::Unsafe,
            "replace `all` with `any`",
            [edit],
        ));
    }
}

fn rule(context: &mut Context, policy: &Policy, rule: &Rule) {
    let (matched, excluded) = (rule.matches.scope(Side::Policy), rule.excludes.scope(Side::Policy));
    let has_exclude =
        !rule.excludes.filters.is_empty() && !rule.excludes.filters.iter().all(|filter| filter.is_blank());
    let selected = || matched.clone().subtract(excluded.clone());
    if is_empty(&matched) {
        all_for_any(context, &rule.matches, "no request meets this `match`, so the rule never runs");
    } else if has_exclude && is_empty(&selected()) {
        let place = context.document.locate(rule.matches.key_span);
        let last = rule.excludes.filters.last().map_or(rule.excludes.key_span, |filter| filter.node.span);
        context
            .report(last, "this excludes everything that the rule matches, so it never runs")
            .related(place, "what it matches");
    } else if has_exclude && is_empty(&excluded) {
        all_for_any(context, &rule.excludes, "no request meets this `exclude`, so it excludes nothing");
    } else if !rule.preconditions.node.is_absent()
        && is_empty(&rule.selected().intersect(rule.preconditions_scope()))
        && is_empty(&policy.selected_by(rule).intersect(rule.preconditions_scope()))
    {
        context.report(
            rule.node.key_span("preconditions"),
            "no request that the rule matches meets these preconditions, so it never runs",
        );
    } else if is_only_on_delete(rule) {
        let operations = rule.matches.filters.first().map_or(rule.matches.key_span, |it| it.operations.span);
        let operations = context.document.locate(operations);
        context
            .report(rule.matches.key_span, "a pattern gives no result on DELETE, which is all that this rule matches")
            .related(operations, "its operations")
            .help("use `deny`");
    }
    if let Body::VerifyImages(entries) = &rule.body {
        entries.iter().for_each(|entry| skipped_images(context, &entry.node));
    }
}

fn skipped_images(context: &mut Context, entry: &Node) {
    let [wanted, skipped] = ["imageReferences", "skipImageReferences"].map(|key| Names::names(entry.get(key)));
    let images = |globs: &Names| globs.any(|glob| Scope::fits(Attribute::User, glob));
    if !wanted.is_empty() && !skipped.is_empty() && images(&skipped).covers(&images(&wanted)).is_yes() {
        let place = context.document.locate(wanted.span);
        context
            .report(skipped.span, "this skips every image that the entry names, so none is verified")
            .related(place, "what it names");
    }
}

fn is_only_on_delete(rule: &Rule) -> bool {
    let is_pattern = rule
        .validate()
        .is_some_and(|it| matches!(it.check, Check::Pattern(_) | Check::AnyPattern(_) | Check::PodSecurity(_)));
    let filters = &rule.matches.filters;
    is_pattern
        && filters.complete
        && !filters.is_empty()
        && filters.iter().all(|it| it.operations.complete && it.operations.texts().eq(["DELETE"]))
}

fn resources(context: &mut Context, resources: &MatchResources, conditions: Scope, conditions_span: Span) {
    let by_rules = || resources.rules.any(|rule| resources.rule_scope(rule));
    let is_plain = resources.filters() == Scope::Everything
        && conditions == Scope::Everything
        && resources.rules.iter().all(|rule| rule.scope.is_absent());
    if is_plain || resources.rules.is_unset() || !is_empty(&resources.scope().intersect(conditions)) {
        let selector = &resources.namespace_selector;
        if selector.requirements.len() + selector.labels.len() > 1
            && is_empty(&selector.scope(Labelled::Namespace, Glob::exact))
        {
            context
                .report(selector.node.span, "all parts of a selector must hold at once, and no namespace meets these")
                .help("list alternatives as the values of one `In`");
        }
        return;
    }
    let mut parts = Vec::new();
    let (span, message) = if is_empty(&by_rules()) {
        parts.extend(resources.rules.iter().filter_map(|rule| rule.scope.span()).take(8));
        (resources.rules.span, "no request meets these rules")
    } else if is_empty(&by_rules().subtract(resources.excluded.any(|rule| resources.rule_scope(rule)))) {
        (resources.excluded.span, "this excludes everything that is matched")
    } else if !is_empty(&resources.scope()) {
        (conditions_span, "no matched request meets all these conditions")
    } else {
        let selector =
            [&resources.namespace_selector, &resources.object_selector].into_iter().find(|it| !it.is_unset());
        parts.extend(selector.iter().flat_map(|it| it.requirements.iter()).skip(1).take(8).map(|it| it.node.span));
        (
            selector.map_or(resources.node.span, |it| it.node.span),
            "all parts of the selectors must hold at once, and nothing meets them",
        )
    };
    let document = context.document;
    let finding = context.report(span, format!("{message}, so nothing is checked"));
    parts.into_iter().for_each(|part| _ = finding.related(document.locate(part), "this must hold too"));
}
