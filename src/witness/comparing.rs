//! Tallies what two sides make of the requests, and keeps the smallest example of each way in which they differ.

use std::collections::{BTreeMap, BTreeSet};

use super::bench::{Bench, Trial};
use super::case::Case;
use super::clues::OBJECT;
use super::report::{Class, Comparison, Decision, Difference, Judgement, Request, Witness};
use super::search::search;
use super::shrink::{has_odd, relatives, shrunk, weight, without_odd};
use crate::eval::{Admission, Outcome, Verdict};
use crate::kube::{Operation, as_admitted};
use crate::source::Text;
use crate::yaml::Node;

/// How many cases with an odd string are kept for each sort, since one of them may differ without it too.
const MAX_ODD_CASES: usize = 12;

/// A way of differing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Sort {
    is_swallowed: bool,
    is_existing_violation: bool,
    decisions: (Decision, Decision),
    /// The policy and the rule of the stricter side.
    objector: (Text, Text),
}

impl Sort {
    fn of(verdicts: &[Vec<Verdict>]) -> Option<Sort> {
        let [before, after] = verdicts else { return None };
        let (old, new) = (Decision::decided_by(before), Decision::decided_by(after));
        if old.0 == new.0 || old.0 == Decision::Unknown || new.0 == Decision::Unknown {
            return None;
        }
        let objector = if old.0 > new.0 { old.1 } else { new.1 }?;
        let rule = objector.rule.trim_start_matches("autogen-cronjob-").trim_start_matches("autogen-");
        Some(Sort {
            is_swallowed: new.0 > old.0 && before.iter().any(|verdict| verdict.finish.has_swallowed_error),
            is_existing_violation: (if old.0 > new.0 { after } else { before })
                .iter()
                .any(Verdict::is_existing_violation),
            decisions: (old.0, new.0),
            objector: (objector.policy.written_name().into(), rule.into()),
        })
    }

    fn class(&self, draft: &Node) -> Class {
        match self.is_swallowed {
            true => Class::SwallowedError,
            false if has_odd(draft) => Class::Coercion,
            false => Class::Real,
        }
    }
}

fn errors<'v, 'a>(trial: &'v Trial<'a>) -> impl Iterator<Item = &'v Verdict<'a>> {
    trial.verdicts.iter().take(1).flatten().filter(|verdict| verdict.finish.outcome == Outcome::Error)
}

impl Comparison {
    fn count(&mut self, verdicts: &[Vec<Verdict>]) {
        let [before, after] = verdicts else { return };
        let sides = [Decision::decided_by(before), Decision::decided_by(after)];
        self.requests += 1;
        self.objected_before += usize::from(sides[0].0.objects());
        self.objected_after += usize::from(sides[1].0.objects());
        if let Some((_, verdict)) = sides.into_iter().find(|(decision, _)| *decision == Decision::Unknown) {
            self.unknown += 1;
            self.unknown_reason = self.unknown_reason.take().or_else(|| Some(verdict?.finish.message.clone()));
        }
    }
}

pub fn compare(mut bench: Bench, given: &[Node]) -> Comparison {
    let mut comparison = Comparison::default();
    // By whether they have an odd string.
    let mut cases: BTreeMap<(Sort, bool), Vec<Case>> = BTreeMap::new();
    let (mut erring, mut failing): (Option<Case>, BTreeSet<usize>) = Default::default();
    search(&mut bench, &mut |case, trial, bench| {
        comparison.count(&trial.verdicts);
        for (side, verdicts) in trial.verdicts.iter().enumerate() {
            let objections = verdicts.iter().filter(|verdict| verdict.finish.outcome >= Outcome::Error);
            failing.extend(objections.filter_map(|verdict| bench.reader_of(side, verdict)));
        }
        let is_lighter = |other: &Case| weight(case, &bench.targets) < weight(other, &bench.targets);
        if errors(trial).next().is_some() && erring.as_ref().is_none_or(is_lighter) {
            erring = Some(case.clone());
        }
        let Some(sort) = Sort::of(&trial.verdicts) else { return };
        let is_odd = has_odd(&case.draft);
        let kept = cases.entry((sort, is_odd)).or_default();
        let place = kept.iter().position(is_lighter).unwrap_or(kept.len());
        kept.insert(place, case.clone());
        kept.truncate(if is_odd { MAX_ODD_CASES } else { 1 });
    });

    let mut found: BTreeMap<(Class, Sort), Witness> = BTreeMap::new();
    for ((sort, _), kept) in cases {
        let plain = kept.iter().map(|case| case.with(without_odd(&case.draft))).find(|it| bench.differs(it, &sort));
        for case in plain.iter().chain(kept.first().filter(|_| plain.is_none())) {
            bench.add_smallest(case, &sort, &mut found);
        }
    }
    for object in given {
        let Some(trial) = bench.send_given(object) else { continue };
        comparison.count(&trial.verdicts);
        if let Some(sort) =
            Sort::of(&trial.verdicts).filter(|sort| !found.contains_key(&(sort.class(&Node::NULL), sort.clone())))
        {
            bench.add_given(trial, &sort, &mut found);
        }
    }
    let difference =
        |((class, Sort { is_existing_violation, .. }), witness)| Difference { class, is_existing_violation, witness };
    comparison.differences = found.into_iter().map(difference).collect();
    let unfailing = bench.clues.readers.iter().enumerate().filter(|(index, _)| !failing.contains(index));
    for (_, reader) in unfailing {
        let names = reader.policy.map(|policy| (policy.written_name().into(), reader.rule.clone().unwrap_or_default()));
        comparison.never_objected[reader.side].extend(names);
    }
    comparison.error = erring.and_then(|case| {
        let trial = bench.smallest(&case, |trial| errors(trial).next().is_some())?.1;
        let before = Judgement::of(&errors(&trial).cloned().collect::<Vec<_>>());
        Some(Witness { before, ..witness(trial)? })
    });
    comparison
}

fn witness(Trial { request, verdicts, .. }: Trial) -> Option<Witness> {
    Some(Witness { request, before: Judgement::of(verdicts.first()?), after: Judgement::of(verdicts.last()?) })
}

impl<'a> Bench<'a> {
    fn trial(&mut self, case: &Case) -> Option<Trial<'a>> {
        self.send(self.request(case))
    }

    fn differs(&mut self, case: &Case, sort: &Sort) -> bool {
        self.trial(case).is_some_and(|trial| Sort::of(&trial.verdicts).as_ref() == Some(sort))
    }

    fn smallest(&mut self, case: &Case, holds: impl Fn(&Trial) -> bool) -> Option<(Case, Trial<'a>)> {
        let relatives = relatives(case, &self.targets);
        let mut still_holds = |case: &Case| self.trial(case).is_some_and(|trial| holds(&trial));
        let start = relatives.iter().find(|relative| still_holds(relative)).unwrap_or(case);
        let small = shrunk(start, &mut still_holds);
        let trial = self.trial(&small)?;
        Some((small, trial))
    }

    fn add_smallest(&mut self, case: &Case, sort: &Sort, found: &mut BTreeMap<(Class, Sort), Witness>) {
        let smallest = self.smallest(case, |trial| Sort::of(&trial.verdicts).as_ref() == Some(sort));
        if let Some((case, witness)) = smallest.and_then(|(case, trial)| Some((case, witness(trial)?))) {
            found.entry((sort.class(&case.draft), sort.clone())).or_insert(witness);
        }
    }

    /// Creates a manifest as it is, in the cluster as it is.
    fn send_given(&self, object: &Node) -> Option<Trial<'a>> {
        let request = Request::creating(object, self.sides.last()?.given);
        let Request { kind, requester, .. } = &request;
        let (admitted, mut verdicts, mut admission) = (as_admitted(object, kind), Vec::new(), None);
        for side in &self.sides {
            let sent = Admission::new(
                side.given,
                (kind.clone(), ""),
                Operation::Create,
                (admitted.clone(), None),
                requester.clone(),
            );
            verdicts.push(side.policies.evaluate(admission.insert(sent), side.given));
        }
        Some(Trial { request, admission: admission?, verdicts })
    }

    fn add_given(&mut self, trial: Trial, sort: &Sort, found: &mut BTreeMap<(Class, Sort), Witness>) {
        let Request { kind, object, .. } = &trial.request;
        let is_secret = kind.name == "Secret";
        let target = self.targets.iter().position(|it| it.kind.name == kind.name && it.kind.group == kind.group);
        // Without its styles, none of its strings is taken for one that was planted.
        let draft = Node::map([(OBJECT, Node::from(&object.to_json()))]);
        let case = target.map(|target| Case { target, operation: Operation::Create, draft });
        if let Some(case) = case.filter(|case| !is_secret && self.differs(case, sort)) {
            return self.add_smallest(&case, sort, found);
        }
        let Some(mut witness) = witness(trial) else { return };
        if is_secret {
            // Its data may also be in an annotation or a message.
            let Request { kind, object, .. } = &mut witness.request;
            *object = super::manifest::header(kind).with("metadata", object.get("metadata").without("annotations"));
            [&mut witness.before, &mut witness.after].into_iter().for_each(|side| side.message.clear());
        }
        found.insert((sort.class(&Node::NULL), sort.clone()), witness);
    }
}
