//! A binding and the parameters that it names.

use crate::checks::{Context, paths};
use crate::kube::Kind;
use crate::model::cel_policy::Binding;
use crate::model::field::literal;
use crate::model::{Document, Family, Object};
use crate::source::words::closest;
use crate::source::{Span, Text};
use crate::yaml::{Node, OffsetMap};
use std::collections::HashSet;

pub(super) fn check(context: &mut Context, binding: &Binding) {
    let family = Family::CelPolicy(binding.policy_kind().into());
    let [policy] = context.project.nearest_definitions(
        context.document,
        &family,
        binding.policy_name.as_str().unwrap_or_default(),
    )[..] else {
        return;
    };
    let (wanted, given) = (policy.root().at("spec.paramKind"), binding.spec.get("paramRef"));
    let declared = || policy.locate(policy.root().get("spec").key_span("paramKind"));
    let reads_params = |node: &Node| {
        node.as_str()
            .is_some_and(|text| text.contains("params.") && !text.contains("params =") && !text.contains("params !"))
    };
    if wanted.is_present()
        && given.is_absent()
        && policy.root().at("spec.validations").any(&mut |node| reads_params(node))
    {
        context
            .report(binding.spec.key_span("policyName"), "the policy reads parameters, but this binding gives it none")
            .related(declared(), "declared here")
            .help("add a `paramRef`");
    }
    let Some(kind) = wanted.get("kind").as_str().filter(|_| given.is_map()) else { return };
    let Some(name) = given.get("name").as_str().filter(|_| kind == "ConfigMap") else { return };
    let family = Family::Resource(kind.into());
    let found = context.project.definitions(&family, name);
    if let [only] = found[..]
        && only.meta.namespace.as_str() == given.get("namespace").as_str()
    {
        missing_keys(context, policy, only, given.get("name").span);
    } else if let [only] = found[..]
        && let Some(namespace) = only.meta.namespace.as_str().filter(|_| literal(given.get("namespace")).is_some())
        && !context.project.may_be_defined(&family, name)
    {
        context
            .report(given.get("namespace").span, format!("this repository has `{name}` only in `{namespace}`"))
            .related(only.locate(only.name_span()), "the parameters")
            .suggest(Some(namespace));
    }
    if let ([only], true) =
        (&found[..], given.get("namespace").is_absent() && Kind::built_in(kind).is_some_and(|it| it.namespaced))
    {
        if let Some(namespace) = only.meta.namespace.as_str() {
            context
                .report(binding.spec.key_span("paramRef"), format!("without a `namespace`, `{name}` is looked for in the namespace of each request, but it is in `{namespace}`"))
                .related(only.locate(only.name_span()), "the parameters")
                .help(format!("add `namespace: {namespace}`"));
        }
    } else if found.is_empty() && !context.project.may_be_defined(&family, name) {
        let all = context.project.definitions_near(&family, name);
        if let Some(meant) = closest(name, all.iter().map(|(name, _)| *name)) {
            let outcome = if given.get("parameterNotFoundAction").as_str() == Some("Allow") {
                "admitted unchecked"
            } else {
                "denied"
            };
            context
                .report(
                    given.get("name").span,
                    format!("this repository has no {kind} `{name}`, and without it every request is {outcome}"),
                )
                .suggest(Some(meant));
        }
    }
}

/// Keys that a policy reads and its ConfigMap lacks. With a test they may be optional, unless none of them is there.
fn missing_keys(context: &mut Context, policy: &Document, config_map: &Document, span: Span) {
    let (Object::CelPolicy(read), data) = (&policy.object, config_map.root().get("data")) else { return };
    let named = read.conditions.iter().chain(read.program.variables.iter()).map(|it| &it.expression);
    let expressions: Vec<_> = named.chain(read.program.validations.iter().map(|it| &it.expression)).collect();
    let tested: HashSet<Text> = expressions.iter().filter_map(|it| it.tree()).flat_map(paths::tested_fields).collect();
    let mut reads = Vec::new();
    for (expression, tree) in expressions.iter().filter_map(|it| Some((it, it.tree()?))) {
        tree.walk(&mut |part| {
            if let Some(["params", "data", key]) = part.path().as_deref() {
                reads.push((*key, expression, part.span));
            }
        });
    }
    let is_lacking = |key: &str| data.is_map() && !config_map.partial && data.get(key).is_absent();
    let untested = reads.iter().find(|(key, ..)| is_lacking(key) && !tested.contains(*key));
    let unused = reads.first().filter(|_| reads.iter().all(|(key, ..)| is_lacking(key)));
    let Some((key, expression, place)) = untested.or(unused) else { return };
    let place = policy.locate(OffsetMap::of_scalar(&expression.node, policy.file.text()).span(*place));
    let outcome =
        if untested.is_some() { "so the policy ends in an error" } else { "nor any other that the policy reads" };
    context
        .report(span, format!("this ConfigMap has no key `{key}`, {outcome}"))
        .advice_if(untested.is_none())
        .related(place, "read here")
        .related(config_map.locate(config_map.root().key_span("data")), "its keys")
        .suggest(closest(key, data.entries().iter().map(|entry| entry.key.as_str())));
}
