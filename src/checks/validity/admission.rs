//! What the API server refuses in admission policies, bindings and webhook configurations, beyond their schemas.

use super::{at_most_one, exactly_one, is_blank, is_given, must_be, no_repeats, one_of, refuse, require, selector};
use crate::checks::Context;
use crate::kube::names::{is_dns_label, is_dns_subdomain, is_qualified_name};
use crate::lang::cel::{self, ExprKind};
use crate::model::cel_policy::{Binding, CelPolicy, Flavor};
use crate::model::field::Names;
use crate::model::resources::{MatchResources, ResourceRule, split_resource};
use crate::model::selector::Selector;
use crate::model::webhook::WebhookConfiguration;
use crate::yaml::Node;

const REINVOCATION: [&str; 2] = ["Never", "IfNeeded"];

fn wildcard_alone(context: &mut Context, names: &Names) {
    if let Some(all) = names.find("*").filter(|_| names.len() > 1) {
        refuse(context, all.span, "`*` must be the only entry");
    }
}

fn rule(context: &mut Context, rule: &ResourceRule) {
    require(context, &rule.node, &["apiGroups", "apiVersions", "operations", "resources"]);
    [&rule.groups, &rule.versions, &rule.operations].into_iter().for_each(|names| wildcard_alone(context, names));
    one_of(context, rule.node.get("scope"), &["Cluster", "Namespaced", "*"]);
    for empty in rule.versions.iter().chain(rule.resources.iter()).filter(|it| it.is_empty()) {
        refuse(context, empty.span, "it must not be empty");
    }
    no_repeats(context, rule.node.get("resourceNames"), None);
    for name in rule.node.get("resourceNames").items() {
        must_be(
            context,
            name,
            |name| !name.contains(['/', '%']) && name != "." && name != "..",
            "a name without `/` or `%`",
        );
    }
    // The server compares each entry with the wildcards before it, and a lone `*` with the last plain resource.
    for (index, resource) in rule.resources.iter().enumerate() {
        let (name, subresource) = split_resource(resource);
        let covers = |earlier: &str| {
            resource.contains('/') && (earlier == format!("{name}/*") || earlier == format!("*/{subresource}"))
        };
        if rule.resources.texts().take(index).any(covers) || resource.value == "*/*" && rule.resources.len() > 1 {
            refuse(context, resource.span, "it overlaps another entry");
        }
    }
    let last_plain = rule.resources.iter().rfind(|it| !it.contains('/') && !it.is_empty()).filter(|it| it.value != "*");
    if let Some(plain) = last_plain.filter(|_| rule.resources.find("*").is_some()) {
        refuse(context, plain.span, "`*` already covers it");
    }
}

fn match_resources(context: &mut Context, resources: &MatchResources) {
    resources.rules.iter().chain(resources.excluded.iter()).for_each(|it| rule(context, it));
    one_of(context, resources.node.get("matchPolicy"), &["Exact", "Equivalent"]);
    selector(context, &resources.namespace_selector, false);
    selector(context, &resources.object_selector, false);
}

pub fn match_conditions(context: &mut Context, list: &Node) {
    if list.is_complete() && list.items().len() > 64 {
        refuse(context, list.items()[64].span, "there may be at most 64 match conditions");
    }
    no_repeats(context, list, Some("name"));
    for condition in list.items() {
        require(context, condition, &["name", "expression"]);
        must_be(context, condition.get("name"), is_qualified_name, "a name of letters, digits, `-`, `_` and `.`");
    }
}

pub fn policy(context: &mut Context, policy: &CelPolicy) {
    let spec = &policy.spec;
    if policy.flavor.is_native() || policy.flavor == Flavor::Validating && policy.json_mode.is_default(false).is_yes() {
        require(context, context.document.root(), &["spec"]);
        require(context, spec, &["matchConstraints"]);
        require(context, spec.get("matchConstraints"), &["resourceRules"]);
    }
    if !policy.flavor.is_native() {
        return in_kyverno(context, policy);
    }
    match_resources(context, &policy.constraints);
    match_conditions(context, spec.get("matchConditions"));
    require(context, spec.get("paramKind"), &["apiVersion", "kind"]);
    let is_api_version = |text: &str| {
        text.rsplit_once('/').map_or(is_dns_label(text), |(group, version)| {
            (group.is_empty() || is_dns_subdomain(group)) && is_dns_label(version)
        })
    };
    must_be(context, spec.at("paramKind.apiVersion"), is_api_version, "a version, or a group and a version");
    must_be(context, spec.at("paramKind.kind"), |kind| is_dns_label(&kind.to_lowercase()), "a kind");
    for variable in policy.program.variables.iter() {
        require(context, &variable.node, &["name", "expression"]);
        let is_identifier =
            |name: &str| cel::parse(name).is_ok_and(|it| matches!(it.kind, ExprKind::Ident(found) if found == name));
        must_be(context, variable.node.get("name"), is_identifier, "a CEL identifier");
    }
    if policy.flavor == Flavor::MutatingAdmission {
        require(context, spec, &["mutations", "reinvocationPolicy"]);
        one_of(context, spec.get("failurePolicy"), &["Fail", "Ignore"]);
        one_of(context, spec.get("reinvocationPolicy"), &REINVOCATION);
        no_deletes(context, &policy.constraints);
        return spec.get("mutations").items().iter().for_each(|it| mutation(context, it));
    }
    if is_blank(spec.get("auditAnnotations")) {
        require(context, spec, &["validations"]);
    }
    for validation in policy.program.validations.iter() {
        require(context, &validation.node, &["expression"]);
        must_be(
            context,
            validation.node.get("message"),
            |text| !text.trim().is_empty() && !text.trim().contains(['\n', '\r']),
            "one line of text",
        );
        one_of(context, validation.node.get("reason"), &["Forbidden", "Invalid", "RequestEntityTooLarge"]);
    }
    no_repeats(context, spec.get("auditAnnotations"), Some("key"));
    for annotation in spec.get("auditAnnotations").items() {
        require(context, annotation, &["key", "valueExpression"]);
        must_be(
            context,
            annotation.get("key"),
            |key| is_qualified_name(key) && !key.contains('/'),
            "a name of letters, digits, `-`, `_` and `.`",
        );
    }
}

fn in_kyverno(context: &mut Context, policy: &CelPolicy) {
    for list in ["variables", "matchConditions"].map(|key| policy.spec.get(key)) {
        no_repeats(context, list, Some("name"));
        list.items().iter().for_each(|it| require(context, it, &["expression"]));
    }
    policy.program.validations.iter().for_each(|it| require(context, &it.node, &["expression"]));
    for mutation in policy.spec.get("mutations").items() {
        ["applyConfiguration", "jsonPatch"]
            .iter()
            .for_each(|body| require(context, mutation.get(body), &["expression"]));
    }
}

fn mutation(context: &mut Context, node: &Node) {
    let body = match node.get("patchType").as_str() {
        Some("ApplyConfiguration") => "applyConfiguration",
        Some("JSONPatch") => "jsonPatch",
        _ => return,
    };
    at_most_one(context, node, &["applyConfiguration", "jsonPatch"]);
    require(context, node, &[body]);
    require(context, node.get(body), &["expression"]);
}

fn no_deletes(context: &mut Context, resources: &MatchResources) {
    for delete in resources.rules.iter().filter_map(|rule| rule.operations.find("DELETE")) {
        refuse(context, delete.span, "a mutating policy can't match DELETE");
    }
}

pub fn binding(context: &mut Context, binding: &Binding) {
    let spec = &binding.spec;
    require(context, context.document.root(), &["spec"]);
    require(context, spec, &["policyName"]);
    must_be(context, spec.get("policyName"), is_dns_subdomain, "the name of a policy");
    match_resources(context, &binding.resources);
    if binding.flavor == Flavor::ValidatingAdmission {
        require(context, spec, &["validationActions"]);
        no_repeats(context, spec.get("validationActions"), None);
        if let Some(warn) = binding.actions.find("Deny").and(binding.actions.find("Warn")) {
            refuse(context, warn.span, "`Deny` and `Warn` can't be used together");
        }
    } else {
        no_deletes(context, &binding.resources);
    }
    let reference = spec.get("paramRef");
    exactly_one(context, reference, &["name", "selector"]);
    one_of(context, reference.get("parameterNotFoundAction"), &["Allow", "Deny"]);
    // The alpha versions default it.
    if !context.document.header.version.contains("alpha") {
        require(context, reference, &["parameterNotFoundAction"]);
    }
    must_be(context, reference.get("name"), |name| !name.contains(['/', '%']), "a name without `/` or `%`");
    selector(context, &Selector::read(reference.get("selector")), false);
}

pub fn webhooks(context: &mut Context, configuration: &WebhookConfiguration) {
    no_repeats(context, context.document.root().get("webhooks"), Some("name"));
    for webhook in configuration.webhooks.iter() {
        let (node, client) = (&webhook.node, webhook.node.get("clientConfig"));
        require(context, node, &["name", "clientConfig"]);
        must_be(
            context,
            node.get("name"),
            |name| is_dns_subdomain(name) && name.split('.').count() >= 3,
            "a domain name of at least three parts",
        );
        one_of(context, node.get("sideEffects"), &["None", "NoneOnDryRun"]);
        one_of(context, node.get("reinvocationPolicy"), &REINVOCATION);
        require(context, node, &["admissionReviewVersions"]);
        let versions = Names::names(node.get("admissionReviewVersions"));
        no_repeats(context, node.get("admissionReviewVersions"), None);
        if let Some(empty) = versions.find("") {
            refuse(context, empty.span, "it must not be empty");
        }
        node.get("admissionReviewVersions")
            .items()
            .iter()
            .for_each(|it| must_be(context, it, is_dns_label, "a version"));
        if !versions.is_empty() && versions.has(|version| matches!(version.as_str(), "v1" | "v1beta1")).is_no() {
            refuse(context, versions.span, "it must list `v1` or `v1beta1`");
        }
        match_resources(context, &webhook.resources);
        match_conditions(context, node.get("matchConditions"));
        client_config(context, client);
    }
}

fn client_config(context: &mut Context, client: &Node) {
    exactly_one(context, client, &["url", "service"]);
    if client.get("url").as_str() == Some("") {
        require(context, client, &["url"]);
    }
    let is_plain_https = |url: &str| {
        let host = url
            .get(..8)
            .filter(|scheme| scheme.eq_ignore_ascii_case("https://"))
            .and_then(|_| url[8..].split('/').next());
        let has_bad_port = |host: &str| {
            host.rsplit_once(':').is_some_and(|(_, port)| port.starts_with(char::is_lowercase) && !port.contains(']'))
        };
        host.is_some_and(|host| !host.is_empty() && !host.contains(['@', ' ']) && !has_bad_port(host))
            && !url.trim_end_matches(['?', '#']).contains(['?', '#'])
    };
    must_be(context, client.get("url"), is_plain_https, "an https URL without credentials, a query or a fragment");
    // Any other text may be a placeholder for the tool that issues the certificate.
    must_be(context, client.get("caBundle"), |text| !text.contains("-----BEGIN"), "in base64");
    let service = client.get("service");
    if is_given(service) {
        require(context, service, &["name", "namespace"]);
    }
    if service.get("port").as_int().is_some_and(|port| !(1..=65535).contains(&port)) {
        refuse(context, service.get("port").span, "a port is from 1 to 65535");
    }
    let is_path = |path: &str| {
        path == "/"
            || path
                .strip_prefix('/')
                .is_some_and(|rest| rest.strip_suffix('/').unwrap_or(rest).split('/').all(is_dns_subdomain))
    };
    must_be(
        context,
        service.get("path"),
        is_path,
        "a path that starts with `/`, of lower-case letters, digits, `-` and `.`",
    );
}
