//! Puts a comparison on generated requests into words, and claims no more than it shows.

use std::collections::{BTreeSet, HashSet};

use super::pairing::{Group, is_same_dialect};
use super::rules::{Logic, Rule};
use super::{Change, Effect, Topic, settings};
use crate::eval::LoadError;
use crate::model::Document;
use crate::source::words::{and_list, code, count};
use crate::source::{Span, Text};
use crate::witness::{Class, Comparison, Decision, Witness};

/// For each group and effect.
const MAX_WITNESSES: usize = 3;

pub fn effect(before: Decision, after: Decision) -> Effect {
    Effect::of(after < before, before.max(after) == Decision::Denied)
}

/// What a comparison allows to be said where it shows no difference.
pub struct Evidence<'c> {
    comparison: Option<&'c Comparison>,
    /// Why it may have missed one.
    pub doubt: Option<String>,
}

impl<'c> Evidence<'c> {
    pub fn of(comparison: &'c Result<Comparison, LoadError>) -> Evidence<'c> {
        let doubt = match comparison {
            Ok(comparison) => comparison.unknown_reason.as_ref().map(|reason| format!("it needs {reason}")),
            Err(error) => Some(error.message.clone()),
        };
        Evidence { comparison: comparison.as_ref().ok(), doubt }
    }

    fn requests(&self) -> String {
        count(self.comparison.map_or(0, |it| it.requests), "generated request")
    }

    pub fn is_untested(&self, old: &Rule, new: &Rule) -> bool {
        let is_listed = |(rules, rule): (&Vec<(Text, Text)>, &Rule)| {
            rules
                .iter()
                .any(|(policy, name)| policy == rule.document.written_name() && (name.is_empty() || *name == rule.name))
        };
        self.comparison.is_none_or(|it| it.never_objected.iter().zip([old, new]).any(is_listed))
    }

    /// Nothing, if requests show what the change does and leave no doubt.
    pub fn on(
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
pub fn moves(group: &Group, subject: &Document, evidence: &Evidence, changes: &mut Vec<Change>) -> bool {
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

/// A few requests for each effect, the plainest first.
pub fn witnesses(subject: &Document, comparison: &Comparison, is_move: bool) -> Vec<Change> {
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
        .filter(|it| !(is_move || it.is_existing_violation && is_by_effect(&it.witness)))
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
