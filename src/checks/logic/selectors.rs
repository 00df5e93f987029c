//! Selectors and lists of namespaces that have no say over what is matched.

use crate::checks::Context;
use crate::checks::paths::Matched;
use crate::kube::names::{KUBE_SYSTEM, NAMESPACE_NAME_LABEL};
use crate::kube::{Kind, Table};
use crate::model::gatekeeper::Constraint;
use crate::model::kyverno::Rule;
use crate::model::resources::{MatchResources, split_resource};
use crate::model::selector::{Requirement, Selector};
use crate::model::{Family, Object};
use crate::scope::{Attribute, Scope, Test};
use crate::source::Span;

/// What the policy of a binding matches.
fn bound_resources<'a>(context: &Context<'a>) -> Option<&'a MatchResources> {
    let Object::Binding(binding) = &context.document.object else { return None };
    let family = Family::CelPolicy(binding.policy_kind().into());
    match &context.project.nearest_definitions(context.document, &family, binding.policy_name.as_str()?).first()?.object
    {
        Object::CelPolicy(policy) => Some(&policy.constraints),
        _ => None,
    }
}

pub fn ineffective_selector(context: &mut Context) {
    if let Object::Constraint(constraint) = &context.document.object {
        in_constraint(context, constraint);
    }
    for resources in context.match_resources() {
        let MatchResources { node, namespace_selector, object_selector, .. } = resources;
        let matched = Matched::by_resources(
            context,
            bound_resources(context).filter(|_| resources.rules.is_unset()).unwrap_or(resources),
        );
        let has_namespaces = matched.kinds.iter().any(|kind| kind.is_namespace());
        let is_opt_in = |selector: &Selector| selector.on_no_labels() == Scope::Nothing;
        if is_opt_in(namespace_selector) && matched.is_cluster_scoped() && !has_namespaces {
            context
                .report(
                    node.key_span("namespaceSelector"),
                    "these kinds are cluster-scoped, so this selector lets all of them through",
                )
                .help("use `objectSelector` for their own labels");
        }
        name_label(context, namespace_selector);
        let names_namespace = object_selector.labels.value(NAMESPACE_NAME_LABEL).known().is_some()
            || object_selector.requirements.iter().any(|it| it.key.as_str() == Some(NAMESPACE_NAME_LABEL));
        if names_namespace && !matched.kinds.is_empty() && !has_namespaces {
            context.report(node.key_span("objectSelector"), format!("only a Namespace has the label `{NAMESPACE_NAME_LABEL}`, and this selector reads the labels of the object itself")).help("use `namespaceSelector`");
        }
        let mut listed = resources.rules.iter().flat_map(|rule| rule.resources.texts()).peekable();
        if is_opt_in(object_selector)
            && listed.peek().is_some()
            && listed.all(|it| matches!(split_resource(it).1, "exec" | "attach" | "portforward" | "proxy" | "scale"))
        {
            context.report(node.key_span("objectSelector"), "the object of these requests is not the Pod or workload and has no labels, so this selector never matches");
        }
        if let Some(exact) = resources.exact.known().filter(|exact| exact.value) {
            exact_versions(context, resources, exact.span);
        }
    }
    for filter in context.kyverno_rules().iter().flat_map(Rule::filters) {
        let is_outside_namespaces =
            |kind: &str| Kind::built_in(kind).is_some_and(|it| !it.namespaced && !it.is_namespace());
        if filter.kinds.complete
            && !filter.kinds.is_empty()
            && filter.kinds.iter().all(|kind| is_outside_namespaces(kind.kind.as_str()))
            && !filter.namespaces.is_empty()
            && filter.namespaces.holds("*").is_no()
        {
            context.report(
                filter.namespaces.span,
                "these kinds are cluster-scoped, so they are in none of these namespaces",
            );
        }
        if !filter.namespace_selector.is_unset()
            && filter.namespace_selector.node.is_map()
            && !filter.kinds.is_empty()
            && filter.kinds.iter().all(|kind| kind.text == "Namespace")
        {
            context
                .report(
                    filter.node.get("resources").key_span("namespaceSelector"),
                    "in Kyverno a `namespaceSelector` is never true for a Namespace",
                )
                .help("use `selector`");
        }
    }
}

fn exact_versions(context: &mut Context, resources: &MatchResources, span: Span) {
    let is_stable = |kind: &&Kind| !kind.version.contains(['a', 'b']);
    let scope = resources.rules.any(|rule| resources.rule_scope(rule));
    let is_matched = |kind: &Kind| {
        scope
            .clone()
            .intersect(Scope::equals(Attribute::Version, &kind.version))
            .replace(&|test| match test {
                Test::Is(Attribute::Version, glob) => Some(Scope::when(glob.matches(&kind.version))),
                _ => None,
            })
            .may_concern(kind)
    };
    let mut stable = Table::kubernetes().kinds().iter().filter(is_stable);
    if let Some(kind) = stable.find(|kind| {
        scope.may_concern(kind)
            && !is_matched(kind)
            && resources.rules.iter().any(|rule| rule.resources.find(&kind.plural).is_some())
    }) {
        context
            .report(
                span,
                format!(
                    "{} are also served as `{}`, and with `Exact` those requests pass unchecked",
                    kind.plural, kind.version
                ),
            )
            .help("use `Equivalent`");
    }
}

/// A selector that lists namespaces under a label that is not the one with their name.
fn name_label(context: &mut Context, selector: &Selector) {
    let listing = |keys: &[&str]| {
        let lists = |it: &&Requirement| {
            it.key.as_str().is_some_and(|key| keys.contains(&key)) && it.values.find(KUBE_SYSTEM).is_some()
        };
        selector.requirements.iter().find(lists).and_then(|it| it.key.known())
    };
    let lookalikes = ["name", "namespace", "metadata.name", "kubernetes.io/name", "kubernetes.io/namespace"];
    let Some(key) = listing(&lookalikes).filter(|_| listing(&[NAMESPACE_NAME_LABEL]).is_none()) else { return };
    let declared = context.project.definitions(&Family::Namespace, KUBE_SYSTEM);
    if declared.iter().all(|namespace| namespace.meta.labels.value(key).is_absent()) {
        let fix = context.respelling(key.span, NAMESPACE_NAME_LABEL);
        context
            .report(
                key.span,
                format!(
                    "kube-system has no label `{}` unless somebody adds it, so listing it here does nothing",
                    key.value
                ),
            )
            .suggest(Some(NAMESPACE_NAME_LABEL))
            .fix(fix);
    }
}

fn in_constraint(context: &mut Context, constraint: &Constraint) {
    let key = match () {
        _ if !constraint.namespaces.is_empty() => "namespaces",
        _ if constraint.namespace_selector.on_no_labels() == Scope::Nothing => "namespaceSelector",
        _ => return,
    };
    let matched = Matched::by_constraint(context, constraint);
    if matched.is_cluster_scoped() && !matched.kinds.iter().any(|kind| kind.is_namespace()) {
        context
            .report(
                constraint.spec.get("match").key_span(key),
                "these kinds are cluster-scoped, so this lets all of them through",
            )
            .help("use `labelSelector` for their own labels");
    }
}
