//! Containers that a check leaves out.

use super::items;
use crate::checks::Context;
use crate::checks::paths;
use crate::lang::pattern::Key;
use crate::model::cel_policy::Flavor;
use crate::model::expression::Named;
use crate::model::kyverno::Check;
use crate::model::{Object, Symbol};
use crate::source::words::{and_list, code};
use crate::source::{Edit, Fix, Safety, Severity, Span};

/// The policies of a larger file, such as a dump of a cluster, are not taken to belong together.
pub(super) const MAX_RELATED_BYTES: usize = 64 * 1024;

/// Where the document first reads a field of this name.
pub(super) fn first_read(context: &Context, name: &str) -> Option<Span> {
    context.reads.iter().find(|read| read.name == name && read.found.is_some()).map(|read| read.span(context.file()))
}

pub(super) fn validates(context: &Context) -> bool {
    match &context.document.object {
        Object::KyvernoPolicy(policy) => policy.rules.iter().all(|rule| rule.validate().is_some()),
        Object::CelPolicy(policy) => matches!(policy.flavor, Flavor::Validating | Flavor::ValidatingAdmission),
        object => matches!(object, Object::ConstraintTemplate(_)),
    }
}

pub fn unchecked_containers(context: &mut Context) {
    paths::check(context);
    let verifies = context
        .cel_policy()
        .is_some_and(|policy| policy.flavor == Flavor::ImageValidating && policy.spec.get("images").is_absent());
    if !verifies && !validates(context) {
        return;
    }
    items::only_first(context);
    items::one_is_enough(context);
    let Some(containers) = first_read(context, "containers") else { return };
    let (spec, file) = (context.document.root().get("spec"), context.file());
    // The other lists may have policies of their own in the same file.
    let written = if file.text().len() <= MAX_RELATED_BYTES { file.text() } else { file.slice(spec.span) };
    let is_for_all = match context.cel_policy() {
        Some(policy) => {
            let picks_objects =
                |it: &Named| it.expression.node.as_str().is_some_and(|text| text.contains("object.metadata"));
            policy.constraints.object_selector.is_unset() && !policy.conditions.iter().any(picks_objects)
        }
        None => context.kyverno_rules().iter().all(|rule| rule.matches.filters.iter().all(|it| it.is_for_any_object())),
    };
    let is_about_security = first_read(context, "securityContext").is_some();
    let missing: Vec<&str> =
        ["initContainers", "ephemeralContainers"].into_iter().filter(|list| !written.contains(list)).collect();
    if !missing.is_empty()
        && !has_twin_for_init_containers(context)
        && (is_about_security || verifies || first_read(context, "image").is_some())
        && spec.is_fully_known()
    {
        context
            .report(
                containers,
                format!(
                    "this checks `containers` but not {}, which run with the same powers",
                    and_list(missing.iter().map(code))
                ),
            )
            .severity(if is_about_security && is_for_all && missing.len() == 2 {
                Severity::Warning
            } else {
                Severity::Advice
            })
            .help("check each list of containers");
    }
    for pattern in context
        .kyverno_rules()
        .iter()
        .filter(|rule| {
            rule.preconditions.node.is_absent() && !rule.checks().iter().any(|it| matches!(it, Check::AnyPattern(_)))
        })
        .flat_map(|rule| rule.patterns())
    {
        pattern.walk(&mut |node| {
            let lists = node.entries().iter().filter(|entry| {
                matches!(entry.key.as_str(), "initContainers" | "ephemeralContainers")
                    && node.entries().iter().any(|it| Key::parse(&it.key).name == "containers")
            });
            for entry in lists {
                let optional = format!("=({})", entry.key.value);
                let fix = Fix::of(
                    Safety::Unsafe,
                    format!("write `{optional}`"),
                    [Some(Edit::replace(entry.key.span, crate::yaml::edit::quoted(&optional, true)))],
                );
                context
                    .report(
                        entry.key.span,
                        format!("without an anchor this fails every Pod that has no `{}`", entry.key.value),
                    )
                    .suggest(Some(optional))
                    .fix(fix);
            }
        });
    }
}

/// Whether the repository splits the check by list, as in `x-containers` and `x-initcontainers`.
fn has_twin_for_init_containers(context: &Context) -> bool {
    let Some(Symbol { family, name, .. }) = context.document.definition() else { return false };
    let twins = ["initcontainers", "init-containers"].map(|list| name.as_str().replace("containers", list));
    twins.iter().any(|twin| twin != name.as_str() && !context.project.definitions(&family, twin).is_empty())
}
