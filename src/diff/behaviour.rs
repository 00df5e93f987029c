//! Puts together what a group's settings say and what requests show.

use std::collections::{BTreeSet, HashSet};

use super::pairing::{Group, is_same_dialect};
use super::rules::{Logic, Rule};
use super::snapshot::{Project, Snapshot, Unit, id_of};
use super::{Change, Effect, Topic, exceptions, settings};
use crate::apply::{Resource, Submission};
use crate::eval::{Cluster, LoadError, Policies, Semantics};
use crate::model::{Document, Object};
use crate::source::Span;
use crate::source::words::{and_list, code, count};
use crate::witness::{self, Class, Comparison, Decision, Judgement, Side, Witness};

/// For each group and effect.
const MAX_WITNESSES: usize = 3;

pub struct Bench<'s> {
    after: &'s Snapshot,
    resources: &'s [Resource],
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

fn effect(before: Decision, after: Decision) -> Effect {
    Effect::of(after < before, before.max(after) == Decision::Denied)
}

/// Whether both sides are known to object to the same requests, the engines' accidents apart.
fn is_agreement(comparison: &Comparison) -> bool {
    comparison.real_differences().next().is_none() && comparison.unknown == 0 && comparison.objected_before > 0
}

impl<'s> Bench<'s> {
    pub fn new(after: &'s Snapshot, resources: &'s [Resource]) -> Bench<'s> {
        Bench { after, resources }
    }

    /// What the engines skip is taken from the newer revision for both, since a change of it is reported by itself.
    fn stages<'u>(&self, sides: [&[&'u Unit<'u>]; 2]) -> Option<[Stage<'u>; 2]> {
        let latest = *sides[1].first().or(sides[0].first())?;
        let Project { settings, skipped, .. } = latest.project;
        let is_one_dialect = sides.concat().iter().all(|unit| unit.main.header.group == latest.main.header.group);
        Some(sides.map(|units| {
            let mut cluster = Cluster::new(Semantics::Cluster, settings.config.targets, settings.now());
            cluster.skipped_by_kyverno = if is_one_dialect { latest.skipped_by_kyverno() } else { skipped[0].clone() };
            cluster.skipped_by_gatekeeper = skipped[1].clone();
            let project = units.first().map_or(latest.project, |unit| unit.project);
            let crds = project.documents.iter().filter(|it| matches!(it.object, Object::Crd(_))).map(|it| it.root());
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

    pub fn changes(&self, group: &Group) -> Vec<Change> {
        let Some(subject) = group.sides[1].first().or(group.sides[0].first()).map(|unit| unit.main) else {
            return Vec::new();
        };
        let review = exceptions::review(group);
        let mut changes = review.changes;
        changes.extend(group.pairs.iter().flat_map(|[old, new]| settings::changes(old, new)));
        let objects = group
            .sides
            .each_ref()
            .map(|units| units.iter().fold(0u64, |sum, it| sum.wrapping_add(it.objects_digest())));
        let has_new_objects = objects[0] != objects[1] && !group.pairs.is_empty();
        changes.extend(lost_objects(group));
        let rewritten: Vec<&[Rule; 2]> = group.pairs.iter().filter(|[old, new]| old.digest != new.digest).collect();
        let is_same =
            rewritten.is_empty() && review.rewritten.is_empty() && group.removed.is_empty() && group.added.is_empty();
        if changes.is_empty() && is_same && !has_new_objects {
            return changes;
        }
        let Some(stages) = self.stages([&group.sides[0], &group.sides[1]]) else { return changes };
        let comparison = witness::compare_sides(stages.each_ref().map(Stage::side), &[]);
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
        let is_sound = |change: &Change| {
            !self
                .after
                .faults
                .iter()
                .any(|fault| fault.location.path() == change.location.path() && change.effect == Effect::Neutral)
        };
        changes.retain(is_sound);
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
                Judgement::of(&policies.evaluate(&submission.admission(&resource.root, cluster), cluster)).decision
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
fn is_named_in(crd: &crate::yaml::Node, units: &[&Unit]) -> bool {
    let names = ["spec.names.kind", "spec.names.plural"].into_iter().filter_map(|path| crd.at(path).as_str());
    let texts = units.iter().flat_map(|unit| unit.documents()).map(|it| it.file.slice(it.root().span));
    texts.into_iter().any(|text| names.clone().any(|name| text.contains(name)))
}

/// What a comparison allows to be said where it shows no difference.
struct Evidence<'c> {
    comparison: Option<&'c Comparison>,
    /// Why it may have missed one.
    doubt: Option<String>,
}

impl<'c> Evidence<'c> {
    fn of(comparison: &'c Result<Comparison, LoadError>) -> Evidence<'c> {
        let doubt = match comparison {
            Ok(comparison) => comparison.unknown_reason.as_ref().map(|reason| format!("it needs {reason}")),
            Err(error) => Some(error.message.clone()),
        };
        Evidence { comparison: comparison.as_ref().ok(), doubt }
    }

    fn requests(&self) -> String {
        count(self.comparison.map_or(0, |it| it.requests), "generated request")
    }

    fn is_untested(&self, old: &Rule, new: &Rule) -> bool {
        let is_listed = |(rules, rule): (&Vec<(_, _)>, &Rule)| {
            rules.iter().any(|(policy, name): &(crate::source::Text, crate::source::Text)| {
                policy == rule.document.written_name() && (name.is_empty() || *name == rule.name)
            })
        };
        self.comparison.is_none_or(|it| it.never_objected.iter().zip([old, new]).any(is_listed))
    }

    /// Nothing, if requests show what the change does and leave no doubt.
    fn on(
        &self,
        what: String,
        place: (&Document, Span),
        (blocks, doubt): (bool, Option<String>),
        is_shown: bool,
    ) -> Option<Change> {
        let (effect, message) = match doubt {
            Some(doubt) => (Effect::unknown(blocks), format!("{what}, and the effect can't be told: {doubt}.")),
            None if is_shown => return None,
            None => (Effect::Neutral, format!("{what}. None of {} ends differently.", self.requests())),
        };
        Some(Change::new(effect, Topic::Logic, place, message))
    }
}

/// Reports the rules that only one side has, and tells whether they are a move between engines that changes nothing.
fn moves(group: &Group, subject: &Document, evidence: &Evidence, changes: &mut Vec<Change>) -> bool {
    let is_evaluated = |rule: &&Rule| !matches!(rule.logic, Logic::Opaque(_));
    let [removed, added] =
        [&group.removed, &group.added].map(|rules| Vec::from_iter(rules.iter().filter(is_evaluated)));
    let is_replaced = !removed.is_empty() && !added.is_empty();
    for (rules, is_removed) in [(&group.removed, true), (&group.added, false)] {
        let unreplaced = rules.iter().filter(|rule| !is_replaced || !is_evaluated(rule));
        changes.extend(unreplaced.map(|rule| settings::presence(rule, is_removed)));
    }
    if !is_replaced {
        return false;
    }
    let is_between_engines = !removed.iter().any(|old| added.iter().any(|new| is_same_dialect(old, new)));
    let names = |rules: &[&Rule]| {
        let name = |rule: &&Rule| match is_between_engines || rule.name.is_empty() {
            true => code(rule.document.id()),
            false => code(&rule.name),
        };
        and_list(rules.iter().map(name).collect::<BTreeSet<_>>())
    };
    let what = match is_between_engines {
        true => format!("Rules move between engines, from {} to {}", names(&removed), names(&added)),
        false => format!("{} gives way to {}", names(&removed), names(&added)),
    };
    let differs = evidence.comparison.is_some_and(|it| it.real_differences().next().is_some());
    let is_untested = evidence.comparison.is_some_and(|it| it.objected_before == 0);
    let doubt = evidence
        .doubt
        .clone()
        .or_else(|| (is_untested && !differs).then(|| "no generated request fails the old rules".to_owned()));
    let (effect, message) = match &doubt {
        Some(doubt) => (
            Effect::unknown(removed.iter().any(|it| it.blocks())),
            format!("{what}, and the effect can't be told: {doubt}."),
        ),
        None if differs => (Effect::Neutral, format!("{what}, and some requests end differently.")),
        None => {
            let has_accidents = evidence.comparison.is_some_and(|it| !it.differences.is_empty());
            let but = if has_accidents { ", but for Kyverno's coercions and swallowed errors" } else { "" };
            (Effect::Neutral, format!("{what}. None of {} ends differently{but}.", evidence.requests()))
        }
    };
    changes.push(Change::new(
        effect,
        Topic::Moved,
        (added.first().map_or(subject, |rule| rule.document), Span::EMPTY),
        message,
    ));
    let open = |rules: &[&Rule]| rules.iter().filter(|it| it.blocks()).all(|it| it.fails_closed == Some(false));
    if !open(&removed) && open(&added) && added.iter().any(|rule| rule.blocks()) {
        let message =
            "The new rules have the `failurePolicy` `Ignore`, so they admit a request that they fail to judge.";
        changes.push(Change::new(Effect::Admits, Topic::FailurePolicy, (subject, Span::EMPTY), message.to_owned()));
    }
    is_between_engines && !differs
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

/// A few requests for each effect, the plainest first.
fn witnesses(subject: &Document, comparison: &Comparison, is_move: bool) -> Vec<Change> {
    let of = |witness: &Witness| effect(witness.before.decision, witness.after.decision);
    // A stricter rule lets more updates by as existing violations, which is no weakening.
    let is_by_effect = |witness: &Witness| {
        let mut others = comparison.differences.iter().filter(|it| !it.is_existing_violation).map(|it| &it.witness);
        others.any(|other| {
            other.before.decision.cmp(&other.after.decision) != witness.before.decision.cmp(&witness.after.decision)
                || of(other) == of(witness)
        })
    };
    let mut differences: Vec<_> = comparison
        .differences
        .iter()
        .filter(|it| !is_move && !(it.is_existing_violation && is_by_effect(&it.witness)))
        .collect();
    differences.sort_by_cached_key(|it| {
        (of(&it.witness), it.class, it.witness.request.operation, it.witness.request.to_yaml().len())
    });
    let mut changes = Vec::new();
    for alike in differences.chunk_by(|one, other| of(&one.witness) == of(&other.witness)) {
        let mut seen = HashSet::new();
        let plain =
            alike.iter().filter(|it| it.class == Class::Real || it.class == alike[0].class).map(|it| &it.witness);
        for witness in plain.filter(|it| seen.insert((it.request.headline(), it.request.to_yaml()))).take(MAX_WITNESSES)
        {
            let Witness { request, before, after } = witness;
            let message = format!(
                "This {} was {} and is now {}.",
                request.headline().replacen(", by", " by", 1).replacen(", which", " that", 1),
                before.decision,
                after.decision
            );
            changes.push(Change {
                witness: Some(witness.clone()),
                ..Change::new(of(witness), Topic::Request, (subject, Span::EMPTY), message)
            });
        }
    }
    changes
}
