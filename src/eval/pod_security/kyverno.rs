//! Kyverno's `validate.podSecurity`.

use crate::eval::{Admission, Finish, Outcome};
use crate::kube::Operation;
use crate::kube::pod_security::{CONTAINER_LISTS, Control, Demand, Inspection, Level, Violation, pod_of};
use crate::lang::{Fault, Glob};
use crate::model::kyverno::PodSecurity;
use crate::yaml::Node;

/// `waivers` are the `podSecurity` entries of the exceptions that matched. If they excuse the Pod, it is a skip.
pub fn kyverno_rule(settings: &PodSecurity, waivers: &[Node], admission: &Admission) -> Finish {
    if admission.operation == Operation::Delete {
        return Finish::new(Outcome::Skip, "Pod Security is not checked on deletion");
    }
    let Some(pod) = pod_of(&admission.object, &admission.kind.name) else {
        return Fault::error(format!("a {} has no Pod to check", admission.kind.name)).into();
    };
    let (Some(level), true) = (
        settings.level.or_default(Level::Restricted),
        settings.node.is_fully_known() && !settings.version.is_unknown() && waivers.iter().all(Node::is_fully_known),
    ) else {
        return Fault::templated().into();
    };
    let written = settings.version.as_str().filter(|it| !it.is_empty()).unwrap_or("latest");
    let Some(standard) = settings.standard() else {
        return Fault::error(format!("`{written}` is no version of the Pod Security Standards")).into();
    };
    let (mut violations, mut is_unsure, mut is_waived) = (Vec::new(), false, false);
    for (control, version) in standard.in_kyverno() {
        let mut found = inspect(pod, control, version);
        settings.exclusions.iter().for_each(|exclusion| exclude(&mut found, exclusion, pod, version));
        is_waived |= !found.violations.is_empty();
        waivers.iter().for_each(|waiver| exclude(&mut found, waiver, pod, version));
        is_unsure |= found.is_unsure;
        violations.append(&mut found.violations);
    }
    match super::finish(&violations, is_unsure, level, written) {
        finish if finish.outcome == Outcome::Pass && is_waived => Finish::new(Outcome::Skip, "an exception waives it"),
        finish => finish,
    }
}

fn inspect<'a>(pod: &'a Node, control: &'static Control, version: u32) -> Inspection<'a> {
    let mut found = Inspection::new(pod);
    found.apply(control, version);
    if control.hides_missing_values() && found.violations.iter().any(|it| !it.values.is_empty()) {
        found.violations.retain(|it| !it.values.is_empty());
    }
    found
}

/// Kyverno inspects a cut-down Pod, and for each violation there that the exclusion fits, strikes one of the real
/// Pod's with the same field.
fn exclude(found: &mut Inspection, exclusion: &Node, pod: &Node, version: u32) {
    let is_named = |it: &&Control| exclusion.get("controlName").as_str().is_some_and(|name| it.is_excluded_by(name));
    let Some(control) = found.violations.first().map(|it| it.control).filter(is_named) else { return };
    let globs = |key| exclusion.get(key).items().iter().filter_map(Node::as_str).map(Glob::new).collect::<Vec<_>>();
    let (images, values) = (globs("images"), globs("values"));
    let fits = |globs: &[Glob], text: &str| globs.iter().any(|glob| glob.matches(text));
    let cut_down = if images.is_empty() {
        let stand_in = Node::list([Node::map([("name", "fake".into())])]);
        let spec = pod.get("spec").without("initContainers").without("ephemeralContainers");
        pod.with("spec", spec.with("containers", stand_in))
    } else {
        let count = found.violations.len();
        found.violations.retain(|it| !it.container.is_some_and(|it| it.node.get("image").is_unknown()));
        found.is_unsure |= found.violations.len() < count;
        let chosen = |list| {
            let containers = pod.get("spec").get(list).items().iter();
            (
                list,
                Node::list(
                    containers.filter(|it| fits(&images, it.get("image").as_str().unwrap_or_default())).cloned(),
                ),
            )
        };
        Node::map([("spec", Node::map(CONTAINER_LISTS.map(chosen)))])
    };
    let wanted = exclusion.get("restrictedField").as_str().unwrap_or_default();
    let name = |it: &Violation| it.container.and_then(|it| it.node.get("name").as_str()).map(str::to_owned);
    let mut keys: Vec<_> = found.violations.iter().map(|it| (field(it), name(it))).collect();
    for excused in inspect(&cut_down, control, version).violations {
        let (excused_field, excused_name) = (field(&excused), name(&excused));
        let has_values = values.is_empty() || bad_values(&excused).all(|value| fits(&values, value));
        let is_same =
            |(field, name): &(String, _)| *field == excused_field && (images.is_empty() || *name == excused_name);
        if (wanted.is_empty() || wanted == excused_field)
            && has_values
            && let Some(place) = keys.iter().position(is_same)
        {
            keys.swap_remove(place);
            found.violations.swap_remove(place);
        }
    }
}

/// Every run of digits is a `*`, also in the key of an annotation.
fn field(violation: &Violation) -> String {
    let (mut spelt, mut after_digit) = (String::new(), false);
    for character in violation.field().chars() {
        match character.is_ascii_digit() {
            true if after_digit => {}
            true => spelt.push('*'),
            false => spelt.push(character),
        }
        after_digit = character.is_ascii_digit();
    }
    let lacks_source = matches!(violation.restriction.demand, Demand::SourceAmong(_)) && violation.key.is_none();
    if lacks_source { spelt + ".unknown" } else { spelt }
}

fn bad_values<'a>(violation: &'a Violation) -> impl Iterator<Item = &'a str> {
    let is_nil = violation.control.reports_nil()
        && violation.values.is_empty()
        && violation.container.is_some_and(|it| it.node.get("securityContext").is_present());
    violation.values.iter().map(|value| value.as_str()).filter(|value| !value.is_empty()).chain(is_nil.then_some("nil"))
}
