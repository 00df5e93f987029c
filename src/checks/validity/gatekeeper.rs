//! What Gatekeeper refuses in templates and constraints, beyond their schemas.

use super::{at_least_one, must_be, one_of, refuse, require, selector};
use crate::checks::Context;
use crate::lang::rego::{self, Module};
use crate::model::gatekeeper::{Constraint, ConstraintTemplate};
use crate::source::Severity;
use crate::yaml::Node;

const ENFORCEMENT_POINTS: [&str; 5] =
    ["validation.gatekeeper.sh", "audit.gatekeeper.sh", "gator.gatekeeper.sh", "vap.k8s.io", "*"];

fn short_name(context: &mut Context) {
    if let Some(name) = context.document.meta.name.known().filter(|name| name.len() > 63) {
        refuse(context, name.span, "Gatekeeper's names have at most 63 characters");
    }
}

pub fn template(context: &mut Context, template: &ConstraintTemplate) {
    short_name(context);
    let named = context.document.meta.name.known().zip(template.kind.as_str());
    if let Some((name, kind)) = named.filter(|(name, kind)| name.value != kind.to_lowercase()) {
        refuse(context, name.span, "a template's name must be its kind in lower case")
            .suggest(Some(kind.to_lowercase()));
    }
    require(context, &template.spec, &["crd", "targets"]);
    let targets = template.spec.get("targets");
    for target in targets.items() {
        one_of(context, target.get("target"), &["admission.k8s.gatekeeper.sh"]);
        at_least_one(context, target, &["rego", "code"]);
    }
    if let ([_, second, ..], true) = (targets.items(), targets.is_complete()) {
        refuse(context, super::head(second), "a template has one target");
    }
    if !template.is_legacy {
        structural(context, template.spec.at("crd.spec.validation.openAPIV3Schema"));
    }
    let Some(rego) = &template.rego else { return };
    if let Some(Ok(module)) = rego.outline() {
        outside_references(context, &rego.module, module);
    }
    for library in rego.libraries.items() {
        let Some(Ok(module)) = library.as_str().map(rego::parse) else { continue };
        outside_references(context, library, &module);
        if let Some(package) = module.package.filter(|it| it.value != "lib") {
            let span = context.span_in(library, package.span);
            refuse(context, span, "a library's package must start with `lib`");
        }
    }
}

/// The schema of a CRD has to give the type of every value.
fn structural(context: &mut Context, schema: &Node) {
    let is_open = schema.entries().iter().any(|entry| entry.key.starts_with("x-kubernetes-"));
    if !is_open {
        require(context, schema, &["type"]);
    }
    if schema.get("type").as_str() == Some("array") {
        require(context, schema, &["items"]);
    }
    let inner = schema.get("properties").children().chain([schema.get("items")]);
    inner.filter(|it| it.is_map()).for_each(|it| structural(context, it));
}

fn outside_references(context: &mut Context, source: &Node, module: &Module) {
    for reference in module.imports.iter().chain(&module.references) {
        let [root, part, ..] = &reference.steps[..] else { continue };
        if root.as_deref() == Some("data") && part.as_deref().is_some_and(|it| !matches!(it, "lib" | "inventory")) {
            let span = context.span_in(source, part.span);
            refuse(context, span, "a template can read only `data.lib` and `data.inventory`");
        }
    }
    for import in module.imports.iter().filter(|it| it.steps[0].as_deref() == Some("rego")) {
        let span = context.span_in(source, import.span);
        context
            .report_as("refused-policy", span, "Gatekeeper refuses this import, at least up to 3.21")
            .severity(Severity::Warning)
            .help("remove it, and put the Rego under `code` with `engine: Rego` and `source.version: v1`");
    }
}

pub fn constraint(context: &mut Context, constraint: &Constraint) {
    short_name(context);
    if constraint.action.as_str() == Some("scoped") {
        require(context, &constraint.spec, &["scopedEnforcementActions"]);
        for entry in constraint.spec.get("scopedEnforcementActions").items() {
            require(context, entry, &["action", "enforcementPoints"]);
            let points = entry.get("enforcementPoints").items();
            points.iter().for_each(|point| one_of(context, point.get("name"), &ENFORCEMENT_POINTS));
        }
    }
    let matching = constraint.spec.get("match");
    let namespaces = ["namespaces", "excludedNamespaces"].into_iter().flat_map(|key| matching.get(key).items());
    for name in namespaces.chain([matching.get("name")]) {
        let has_plain_middle = |text: &str| !text.trim_matches('*').contains(['*', '?', '.']);
        must_be(context, name, has_plain_middle, "a name without dots, with `*` only at its start or end");
    }
    must_be(context, matching.get("name"), |name| !name.contains(char::is_uppercase), "in lower case");
    selector(context, &constraint.namespace_selector, false);
    selector(context, &constraint.label_selector, false);
}
