//! What Gatekeeper refuses in templates and constraints, beyond their schemas.

use super::{at_least_one, must_be, one_of, refuse, require, selector};
use crate::checks::Context;
use crate::model::gatekeeper::{Constraint, ConstraintTemplate};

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
    let Some(rego) = &template.rego else { return };
    let Some(Ok(module)) = rego.outline() else { return };
    for reference in module.imports.iter().chain(&module.references) {
        if let [root, part, ..] = &reference.steps[..]
            && root.as_deref() == Some("data")
            && part.as_deref().is_some_and(|it| !matches!(it, "lib" | "inventory"))
        {
            let span = context.span_in(&rego.module, part.span);
            refuse(context, span, "a template can read only `data.lib` and `data.inventory`");
        }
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
        let has_plain_middle = |text: &str| !text.trim_matches('*').contains(['*', '?']);
        must_be(context, name, has_plain_middle, "a name, with `*` only at its start or end");
    }
    selector(context, &constraint.namespace_selector, false);
    selector(context, &constraint.label_selector, false);
}
