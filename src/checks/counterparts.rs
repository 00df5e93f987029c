//! References that lead somewhere, but to something that does not fit.

use std::collections::HashSet;

use super::{Context, paths};
use crate::kube::{ApiVersion, Kind};
use crate::model::cel_policy::Binding;
use crate::model::field::literal;
use crate::model::gatekeeper::{ConstraintTemplate, Synced};
use crate::model::webhook::Webhook;
use crate::model::{Document, Family, Object};
use crate::source::words::closest;
use crate::source::{Span, Text};
use crate::yaml::{Node, OffsetMap};

pub fn mismatched_reference(context: &mut Context) {
    paths::check(context);
    match &context.document.object {
        _ if context.document.partial => {}
        Object::Binding(binding) => parameters(context, binding),
        Object::Webhooks(configuration) => configuration.webhooks.iter().for_each(|webhook| service(context, webhook)),
        Object::ConstraintTemplate(template) => inventory(context, template),
        _ => {}
    }
}

fn parameters(context: &mut Context, binding: &Binding) {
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

/// A Service that the repository lacks, while the webhook's own file has one of a like name.
fn neighbouring_service(context: &mut Context, webhook: &Webhook, name: &str) {
    let (family, file) = (Family::Resource("Service".into()), context.file());
    if !file.text().contains("kind: Service") || context.project.may_be_defined(&family, name) {
        return;
    }
    let is_alike = |other: &str| other.starts_with(name) || name.starts_with(other) || closest(name, [other]).is_some();
    let mut near = context.project.definitions_near(&family, name).into_iter();
    if let Some((meant, service)) = near.find(|(other, it)| it.file.path() == file.path() && is_alike(other)) {
        context
            .report(webhook.service_name.span().unwrap_or_default(), format!("this repository has no Service `{name}`"))
            .related(service.locate(service.name_span()), "the one beside it")
            .suggest(Some(meant));
    }
}

fn service(context: &mut Context, webhook: &Webhook) {
    let (Some(name), Some(namespace)) = (webhook.service_name.as_str(), webhook.service_namespace.known()) else {
        return;
    };
    let family = Family::Resource("Service".into());
    let services = context.project.definitions(&family, name);
    let Some(first) = services.first() else { return neighbouring_service(context, webhook, name) };
    if context.project.may_be_defined(&family, name) {
        return;
    }
    let fitting: Vec<_> = services
        .iter()
        .filter(|service| service.meta.namespace.as_str().is_none_or(|it| it == namespace.value))
        .collect();
    let port = webhook.node.at("clientConfig.service.port");
    let number = if port.is_absent() { Some(443) } else { port.as_int() };
    let lacks_port = |service: &&&Document| {
        let ports = service.root().at("spec.ports");
        ports.is_list()
            && ports.is_complete()
            && ports
                .items()
                .iter()
                .all(|it| it.get("port").as_int().zip(number).is_some_and(|(one, other)| one != other))
    };
    if fitting.is_empty() {
        context
            .report(
                namespace.span,
                format!("the Service `{name}` is not in `{}`, so every call to this webhook fails", namespace.value),
            )
            .related(first.locate(first.meta.namespace.span().unwrap_or_default()), "it is here")
            .suggest(first.meta.namespace.as_str());
    } else if fitting.iter().all(lacks_port) {
        let span = if port.is_absent() { webhook.service_name.span().unwrap_or_default() } else { port.span };
        context
            .report(
                span,
                format!(
                    "the Service `{name}` has no port {}, so every call to this webhook fails",
                    number.unwrap_or_default()
                ),
            )
            .related(fitting[0].locate(fitting[0].root().get("spec").key_span("ports")), "its ports");
    }
}

/// The kinds that a template looks up in `data.inventory`, against those that Gatekeeper is told to copy there.
fn inventory(context: &mut Context, template: &ConstraintTemplate) {
    let Some(rego) = &template.rego else { return };
    let (node, Some(Ok(module))) = (&rego.module, rego.outline()) else { return };
    if !node.as_str().is_some_and(|text| text.contains("data.inventory")) {
        return;
    }
    let configs: Vec<_> = context
        .project
        .installs()
        .filter_map(|it| if let Object::GatekeeperConfig(config) = &it.object { Some((it, config)) } else { None })
        .collect();
    for reference in &module.references {
        let names: Vec<Option<&str>> = reference.steps.iter().map(|step| step.as_deref()).collect();
        let ([Some("data"), Some("inventory"), Some("cluster"), api_version, Some(kind), ..]
        | [Some("data"), Some("inventory"), Some("namespace"), _, api_version, Some(kind), ..]) = names[..]
        else {
            continue;
        };
        let version = api_version.map(|it| ApiVersion::parse(it).version);
        let fits = |it: &Synced| {
            it.kind.as_str().is_none_or(|it| it == kind)
                && it.version.as_str().zip(version).is_none_or(|(one, other)| one == other)
        };
        let is_unsynced = configs.iter().all(|(_, config)| config.synced.has(fits).is_no());
        let kind = api_version.map_or(kind.to_owned(), |api_version| format!("{kind} in `{api_version}`"));
        if let Some((document, config)) = configs.first().filter(|_| is_unsynced) {
            let span = context.span_in(node, reference.span);
            let synced = if config.synced.span.is_empty() { document.name_span() } else { config.synced.span };
            context
                .report(span, format!("Gatekeeper is not told to sync {kind}, so this look-up never finds anything"))
                .related(document.locate(synced), "what it syncs")
                .help(format!("add {kind} to `spec.sync.syncOnly`"));
            return;
        }
    }
}
