//! Puts together what a group's settings say and what requests show.

use std::collections::{BTreeSet, HashSet};

use super::evidence::{Evidence, effect, moves, witnesses};
use super::identity::templating;
use super::pairing::Group;
use super::rules::{Logic, Rule};
use super::snapshot::{Project, Unit, id_of};
use super::{Change, Effect, Topic, exceptions, settings};
use crate::apply::{Resource, Submission, empty_cluster};
use crate::eval::{Cluster, LoadError, Policies};
use crate::model::{Document, Object};
use crate::source::Span;
use crate::witness::{self, Comparison, Decision, Side};
use crate::yaml::Node;

pub struct Comparer<'s> {
    pub resources: &'s [Resource],
}

/// One side of a group, ready to be evaluated.
struct Stage<'s> {
    documents: Vec<&'s Document>,
    cluster: Cluster,
}

impl Stage<'_> {
    fn side(&self) -> Side<'_, '_> {
        Side { documents: &self.documents, cluster: &self.cluster }
    }
}

/// Whether both sides are known to object to the same requests, the engines' accidents apart.
fn is_agreement(comparison: &Comparison) -> bool {
    comparison.real_differences().next().is_none() && comparison.unknown == 0 && comparison.objected_before > 0
}

impl Comparer<'_> {
    /// What the engines skip is taken from the newer revision for both, since a change of it is reported by itself.
    fn stages<'u>(&self, sides: [&[&'u Unit<'u>]; 2]) -> Option<[Stage<'u>; 2]> {
        let latest = *sides[1].first().or(sides[0].first())?;
        let Project { settings, skipped, .. } = latest.project;
        let is_one_dialect = sides.concat().iter().all(|unit| unit.main.header.group == latest.main.header.group);
        Some(sides.map(|units| {
            let mut cluster = empty_cluster(settings);
            cluster.skipped_by_kyverno = if is_one_dialect { latest.skipped_by_kyverno() } else { skipped[0].clone() };
            cluster.skipped_by_gatekeeper = skipped[1].clone();
            let project = units.first().map_or(latest.project, |unit| unit.project);
            let crds = project.documents.iter().filter(|it| matches!(it.object, Object::Crd(_)));
            let crds = crds.chain(settings.named_crds()).map(|it| it.root());
            let namespaces = project
                .objects
                .iter()
                .filter(|it| it.root.get("kind").as_str() == Some("Namespace") && !self.resources.is_empty());
            let objects = self
                .resources
                .iter()
                .chain(namespaces)
                .chain(units.iter().flat_map(|unit| unit.objects.iter().copied()));
            let objects = objects.map(|it| &it.root).filter(|root| root.get("kind").as_str() != Some("Secret"));
            crds.filter(|crd| is_named_in(crd, &sides.concat())).chain(objects).for_each(|object| cluster.add(object));
            let mut seen = HashSet::new();
            let documents =
                units.iter().flat_map(|unit| unit.documents()).filter(|it| seen.insert(std::ptr::from_ref(*it)));
            Stage { documents: documents.collect(), cluster }
        }))
    }

    pub fn agree<'u>(&self, sides: [&[&'u Unit<'u>]; 2]) -> bool {
        let compared = self.stages(sides).map(|[old, new]| witness::compare_sides([old.side(), new.side()], &[]));
        compared.is_some_and(|result| result.is_ok_and(|comparison| is_agreement(&comparison)))
    }

    pub fn changes(&self, group: &Group, wants_example: bool) -> Vec<Change> {
        let Some(subject) = group.sides[1].first().or(group.sides[0].first()).map(|unit| unit.main) else {
            return Vec::new();
        };
        let review = exceptions::review(group);
        let mut changes = review.changes;
        changes.extend(settings::of_all(&group.pairs));
        let objects = group
            .sides
            .each_ref()
            .map(|units| units.iter().fold(0u64, |sum, it| sum.wrapping_add(it.objects_digest())));
        let has_new_objects = objects[0] != objects[1] && !group.pairs.is_empty();
        changes.extend(lost_objects(group).into_iter().chain(changed_templating(group, subject)));
        let rewritten: Vec<&[Rule; 2]> = group.pairs.iter().filter(|[old, new]| old.digest != new.digest).collect();
        let is_rescoped = changes.is_empty() && group.pairs.iter().any(|[old, new]| old.matching != new.matching);
        let is_replaced = !group.removed.is_empty() && !group.added.is_empty();
        let needs_requests =
            !rewritten.is_empty() || !review.rewritten.is_empty() || is_replaced || has_new_objects || is_rescoped;
        if !needs_requests && changes.is_empty() && group.removed.is_empty() && group.added.is_empty() {
            return changes;
        }
        let Some(stages) = self.stages([&group.sides[0], &group.sides[1]]) else { return changes };
        let comparison = match needs_requests || wants_example {
            true => witness::compare_sides(stages.each_ref().map(Stage::side), &[]),
            false => Ok(Comparison::default()),
        };
        let evidence = Evidence::of(&comparison);
        changes.extend(self.workloads(subject, &stages).unwrap_or_default());
        let is_move = moves(group, subject, &evidence, &mut changes);
        if let Ok(comparison) = &comparison {
            changes.extend(witnesses(subject, comparison, is_move));
        }
        let is_shown = changes.iter().any(|change| matches!(change.topic, Topic::Request | Topic::Level));
        for [old, new] in rewritten {
            let doubt = match new.logic {
                Logic::Opaque(reason) => Some(reason.to_owned()),
                Logic::Rego if !is_shown => {
                    evidence.doubt.clone().or(Some("generated requests may miss a branch of its Rego".to_owned()))
                }
                _ if !is_shown && evidence.is_untested(old, new) => {
                    evidence.doubt.clone().or(Some("no generated request fails it".to_owned()))
                }
                _ => evidence.doubt.clone(),
            };
            let what = format!("{} has changed logic", new.title());
            changes.extend(evidence.on(what, new.place(), (old.blocks(), doubt), is_shown));
        }
        for (exception, blocks) in review.rewritten {
            let what = "The exception has changed conditions".to_owned();
            changes.extend(evidence.on(what, (exception, Span::EMPTY), (blocks, evidence.doubt.clone()), is_shown));
        }
        if has_new_objects && !is_move {
            let blocks = group.pairs.iter().any(|[old, _]| old.blocks());
            let what = "An object that the policy may read has changed".to_owned();
            let is_doubted = evidence.doubt.is_some();
            changes.extend(evidence.on(
                what,
                (subject, Span::EMPTY),
                (blocks, evidence.doubt.clone()),
                is_shown || !is_doubted,
            ));
        }
        changes
    }

    fn workloads(&self, subject: &Document, stages: &[Stage; 2]) -> Result<Vec<Change>, LoadError> {
        if self.resources.is_empty() {
            return Ok(Vec::new());
        }
        let [old, new] =
            stages.each_ref().map(|it| Policies::load(&it.documents, &it.cluster).map(Policies::without_mutations));
        let (sides, submission) = ([(old?, &stages[0].cluster), (new?, &stages[1].cluster)], Submission::default());
        let changed = |resource: &Resource| {
            let [before, after] = sides.each_ref().map(|(policies, cluster)| {
                Decision::of(&policies.evaluate(&submission.admission(&resource.root, cluster), cluster))
            });
            let effect = match (before, after) {
                _ if before == after => return None,
                (Decision::Unknown, _) | (_, Decision::Unknown) => Effect::unknown(before == Decision::Denied),
                _ => effect(before, after),
            };
            let message = format!("`{}` was {before} and is now {after}.", id_of(&resource.root));
            Some(Change {
                location: resource.locate(Span::EMPTY),
                ..Change::new(effect, Topic::Workload, (subject, Span::EMPTY), message)
            })
        };
        Ok(self.resources.iter().filter_map(changed).collect())
    }
}

/// Reading a CRD takes a while, and a project may have hundreds.
fn is_named_in(crd: &Node, units: &[&Unit]) -> bool {
    let names = ["spec.names.kind", "spec.names.plural"].into_iter().filter_map(|path| crd.at(path).as_str());
    let texts = units.iter().flat_map(|unit| unit.documents()).map(|it| it.file.slice(it.root().span));
    texts.into_iter().any(|text| names.clone().any(|name| text.contains(name)))
}

/// What a policy reads in place of an object that is gone is not known.
fn lost_objects(group: &Group) -> Vec<Change> {
    let [old, new] = group.sides.each_ref().map(|units| {
        let looked_up =
            units.iter().flat_map(|it| &it.objects).filter(|it| it.root.get("kind").as_str() != Some("Namespace"));
        looked_up.map(|object| id_of(&object.root)).collect::<BTreeSet<_>>()
    });
    let is_still_named =
        |rule: &Rule, id: &str| rule.document.file.text().contains(id.rsplit('/').next().unwrap_or(id));
    let lost = |id: &String| {
        let [rule, newer] = group.pairs.iter().find(|[_, new]| is_still_named(new, id))?;
        let message = format!("`{id}`, which the policy may read, is no longer in the project.");
        Some(Change::new(Effect::unknown(rule.blocks()), Topic::Logic, (newer.document, Span::EMPTY), message))
    };
    old.difference(&new).filter_map(lost).collect()
}

fn changed_templating(group: &Group, subject: &Document) -> Option<Change> {
    let [old, new] = group
        .sides
        .each_ref()
        .map(|units| units.iter().flat_map(|unit| unit.documents()).filter_map(templating).collect::<BTreeSet<u64>>());
    let message = "What a template decides has changed, and the effect can't be told without `--render`.";
    (old != new && !group.pairs.is_empty()).then(|| {
        let effect = Effect::unknown(group.pairs.iter().any(|[old, _]| old.blocks()));
        Change::new(effect, Topic::File, (subject, Span::EMPTY), message.to_owned())
    })
}
