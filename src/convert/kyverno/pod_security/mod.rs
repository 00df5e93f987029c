//! `validate.podSecurity`, as one validation for each control.

mod control;

use control::{Exclusion, Pod};

use super::request::pods;
use crate::convert::cel::{Cel, Holds, Loop, Op, Step, camel_case};
use crate::convert::draft::Validation;
use crate::convert::lanes::{Lane, pod_in, subject};
use crate::convert::{Decline, Translated};
use crate::kube::pod_security::{Control, Demand, Place, Restriction};
use crate::kube::{Schema, pod_template_path};
use crate::model::kyverno::PodSecurity;
use crate::yaml::Node;

/// The `podSecurity` entries of an exception.
pub struct Waiver<'a> {
    pub name: &'a str,
    pub applies: Cel,
    pub entries: &'a [Node],
}

/// Fails for a lane in which Kyverno finds no Pod.
pub fn expect_pod(lane: &Lane) -> Translated<()> {
    match (lane.kind == "Pod" || pod_template_path(&lane.kind).is_some()) && lane.schema != Schema::any() {
        true => Ok(()),
        false => Err(Decline::new("it applies the Pod Security Standards to requests that carry no Pod")),
    }
}

/// `may_exist` holds for the updates that Kyverno lets by if the old object fails any control.
pub fn validations(
    settings: &PodSecurity,
    waivers: &[Waiver],
    (lanes, may_exist): (&[Lane], Option<Cel>),
) -> Translated<Vec<Validation>> {
    let standard = settings
        .standard()
        .ok_or_else(|| Decline::new("it names no level and version of the standards").at(settings.node.span))?;
    let checks = |pod: &Pod, applies: &dyn Fn(&Waiver) -> Cel| {
        let own = settings.exclusions.iter().map(|entry| Exclusion::read(entry, true.into()));
        let waived = waivers.iter().flat_map(|it| it.entries.iter().map(|entry| Exclusion::read(entry, applies(it))));
        let exclusions: Vec<Exclusion> = own.chain(waived).collect();
        let check = |(control, version)| Ok((control, version, pod.meets(control, version, &exclusions)?));
        let all: Translated<Vec<_>> = standard.in_kyverno().map(check).collect();
        all.map(|all| all.into_iter().filter(|(.., meets)| !meets.is(true)).collect::<Vec<_>>())
    };
    let validation = |control, version, passes| {
        let message = Some(message(control, version).into());
        Validation { passes, message, fields: Vec::new() }
    };
    let Some(may_exist) = may_exist else {
        let [pod, _] = pods();
        let pod = Pod::of(&pod);
        let pod = Pod { containers: pod.containers.named("containers"), ..pod };
        let checks = checks(&pod, &|waiver| waiver.applies.named(&camel_case(waiver.name)))?;
        return Ok(checks.into_iter().map(|(control, version, meets)| validation(control, version, meets)).collect());
    };
    // Each control is written once, and run on both objects.
    let (summaries, summary) = (summaries(waivers, lanes), Cel::fresh_variable());
    let part = |key: &str| summary.field(key, Step::REQUIRED);
    let pod = Pod { spec: part("spec"), annotations: part("annotations"), containers: part("containers") };
    let checks = checks(&pod, &|waiver| part(&camel_case(waiver.name)))?;
    let verdict = |(control, _, meets): &(&Control, u32, Cel), index: i64| {
        let verdicts = summaries.looped(Loop::Map, &summary, meets).named(&camel_case(&format!("{} ok", control.id)));
        verdicts.field(index, Step::INDEX)
    };
    let existed = may_exist.and(&Cel::one_of(checks.iter().map(|check| !verdict(check, 1)))).named("violatedBefore");
    Ok(checks.iter().map(|check| validation(check.0, check.1, verdict(check, 0).or(&existed))).collect())
}

/// For the object, and on an update for the old one too, a map of what the controls read.
fn summaries(waivers: &[Waiver], lanes: &[Lane]) -> Cel {
    let [new, old] = ["object", "oldObject"].map(Cel::global);
    let is_update = Cel::path("request.operation").equals("UPDATE");
    let objects = is_update.choose(Cel::list([&new, &old]), Cel::list([&new])).named("objects");
    let summary = |template: &Cel, object: &Cel| {
        let Pod { spec, annotations, containers } = Pod::of(template);
        let annotations = annotations.or_value(Cel::leaf(Op::Map));
        let parts = [("spec", spec), ("annotations", annotations), ("containers", containers)];
        let waived = waivers.iter().map(|it| (camel_case(it.name), it.applies.substitute(&subject(), object)));
        let entries = parts.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(waived);
        Cel::new(Op::Map, entries.flat_map(|(key, value)| [key.into(), Cel::call("dyn", [value])]))
    };
    let summaries = match waivers.iter().any(|waiver| waiver.applies.contains(&subject())) {
        true => objects.each(Loop::Map, |object| {
            let only = Cel::list([pod_in(object, lanes, None)]).named("templates");
            only.each(Loop::Map, |it| summary(it, object))
                .field(0, Step { is_index: true, holds: Holds::Map, ..Step::REQUIRED })
        }),
        false => objects
            .each(Loop::Map, |object| pod_in(object, lanes, None))
            .named("templates")
            .each(Loop::Map, |it| summary(it, it)),
    };
    summaries.named("pods")
}

/// Names the control, and says what it demands.
fn message(control: &Control, version: u32) -> String {
    let in_force: Vec<&Restriction> = control.restrictions.iter().filter(|it| it.versions.contains(&version)).collect();
    let demand = |restriction: &Restriction| {
        let is_needed = in_force.iter().any(|it| it.path == restriction.path && matches!(it.demand, Demand::Set));
        let or_unset = if is_needed { "" } else { "unset or " };
        Some(match restriction.demand {
            Demand::Unset => "must not be set".to_owned(),
            Demand::Is(value) => format!("must be {or_unset}{value}"),
            Demand::NotZero => "must not be 0".to_owned(),
            Demand::Among(choices) => match listed(choices.at(version).filter(|it| !it.is_empty()), "or") {
                choices if is_needed => format!("must be {choices}"),
                choices => format!("may only be {choices}"),
            },
            Demand::Includes(word) => format!("must include {word}"),
            Demand::SourceAmong(sources) => {
                format!("may only be of the type {}", listed(sources.iter().copied(), "or"))
            }
            Demand::Set => return None,
        })
    };
    let field = |restriction: &Restriction| match restriction.place {
        Place::Annotations => format!("the annotation {}", restriction.path),
        _ => restriction.path.trim_end_matches("[*]").to_owned(),
    };
    let demands: Vec<(String, String)> = in_force.iter().filter_map(|it| Some((field(it), demand(it)?))).collect();
    let sentences = demands
        .chunk_by(|one, other| one.1 == other.1)
        .map(|alike| format!("{} {}", listed(alike.iter().map(|(field, _)| field.as_str()), "and"), alike[0].1));
    format!("Pod Security {}, {}: {}.", control.level, control.name, sentences.collect::<Vec<_>>().join("; "))
}

/// In full, however many there are.
fn listed<'w>(words: impl Iterator<Item = &'w str>, conjunction: &str) -> String {
    let words: Vec<&str> = words.collect();
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => words.concat(),
    }
}
