//! A seeded search for requests that tell the branches of policies apart.
//!
//! It starts inside each scope. From there, and from the first request that each rule passes and fails, it changes one
//! field at a time, and tries the other kinds, operations and places. Then it makes several changes at random to
//! requests that ended in a new way.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use fastrand::Rng;

use super::bench::{Bench, Trial};
use super::case::{Case, Change, Which, changed, digest, merged};
use super::clues::OBJECT;
use super::seeds::{self, Seed};
use super::shrink::shrunk;
use super::slots::{Slot, slots};
use crate::eval::Outcome;
use crate::scope::Scope;
use crate::source::{Span, hash};

mod chance;

const MAX_REQUESTS: usize = 20_000;
const MAX_REPAIRS: usize = 40;

/// How a reader ended, and where in its policy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Ending {
    reader: usize,
    outcome: Outcome,
    cause: Span,
}

/// A case to explore, along what some readers read.
struct Job {
    case: Case,
    readers: Vec<usize>,
    /// The reader that it is the first failure of.
    failed: Option<usize>,
}

pub struct Search<'s, 'a> {
    bench: &'s mut Bench<'a>,
    visit: &'s mut dyn FnMut(&Case, &Trial<'a>, &Bench<'a>),
    random: Rng,
    slots: Vec<Option<Rc<[Slot]>>>,
    /// By the digests of cases and of requests.
    endings: HashMap<u64, Rc<[Ending]>>,
    requests: usize,
    /// The outcomes met so far, by reader and family.
    reached: HashSet<(usize, usize, Outcome)>,
    features: HashSet<u64>,
    /// The cases that had a new feature.
    pool: Vec<Case>,
    jobs: VecDeque<Job>,
    /// Drafts for the corners of scopes, each with the reader that it is for.
    places: Vec<(usize, Seed)>,
}

pub fn search<'a>(bench: &mut Bench<'a>, visit: &mut dyn FnMut(&Case, &Trial<'a>, &Bench<'a>)) {
    let mut search = Search {
        slots: vec![None; bench.targets.len()],
        bench,
        visit,
        random: Rng::with_seed(1),
        endings: HashMap::new(),
        requests: 0,
        reached: HashSet::new(),
        features: HashSet::new(),
        pool: Vec::new(),
        jobs: VecDeque::new(),
        places: Vec::new(),
    };
    let starts = search.starts();
    search.work();
    search.seek_missing_outcomes(&starts);
    for start in &starts {
        search.repair(&start.1);
    }
    search.wander();
}

impl Search<'_, '_> {
    fn slots(&mut self, target: usize) -> Rc<[Slot]> {
        let Bench { clues, targets, sides, .. } = &*self.bench;
        let made = || sides.last().map(|side| slots(clues, &targets[target], side.given)).unwrap_or_default().into();
        self.slots[target].get_or_insert_with(made).clone()
    }

    fn run(&mut self, case: &Case) -> Rc<[Ending]> {
        let drafted = hash((case.target, case.operation.name(), digest(&case.draft)));
        if let Some(known) = self.endings.get(&drafted) {
            return known.clone();
        } else if self.requests >= MAX_REQUESTS || !self.bench.targets[case.target].operations.contains(&case.operation)
        {
            return Rc::default();
        }
        let request = self.bench.request(case);
        let sent = request.digest();
        let endings = self.endings.get(&sent).cloned().or_else(|| {
            let trial = self.bench.send(request)?;
            self.requests += 1;
            (self.visit)(case, &trial, self.bench);
            Some(self.learn(case, &trial))
        });
        let endings = endings.unwrap_or_default();
        self.endings.extend([drafted, sent].map(|digest| (digest, endings.clone())));
        endings
    }

    fn learn(&mut self, case: &Case, trial: &Trial) -> Rc<[Ending]> {
        let family = self.bench.targets[case.target].family;
        let (mut endings, mut is_new) = (Vec::new(), false);
        let mut job = Job { case: case.clone(), readers: Vec::new(), failed: None };
        for (side, verdict) in
            trial.verdicts.iter().enumerate().flat_map(|(side, all)| all.iter().map(move |it| (side, it)))
        {
            let Some(reader) = self.bench.reader_of(side, verdict) else { continue };
            let (outcome, cause) = (verdict.finish.outcome, verdict.finish.cause.as_ref());
            let ending = Ending { reader, outcome, cause: cause.map_or(Span::EMPTY, |cause| cause.span) };
            let manner = (verdict.blocking, verdict.exceptions.len(), verdict.finish.has_swallowed_error);
            is_new |= self.features.insert(hash((ending, family, manner, case.operation.name())));
            if matches!(outcome, Outcome::Pass | Outcome::Fail) && self.reached.insert((reader, family, outcome)) {
                job.readers.push(reader);
                job.failed = job.failed.or((outcome == Outcome::Fail).then_some(reader));
            }
            endings.push(ending);
        }
        self.pool.extend(is_new.then(|| case.clone()));
        self.jobs.extend((!job.readers.is_empty()).then_some(job));
        endings.into()
    }

    /// One case inside each policy's scope for each family, with its reader.
    fn starts(&mut self) -> Vec<(usize, Case)> {
        let (mut starts, mut is_placed): (Vec<(usize, Case)>, _) = (Vec::new(), HashSet::new());
        let mut families = HashSet::new();
        for (index, target) in self.bench.targets.iter().enumerate() {
            let is_namespace = target.kind.is_namespace();
            for (at, reader) in self.bench.clues.readers.iter().enumerate() {
                if families.contains(&(at, target.family)) || !reader.scope.may_concern(&target.kind) {
                    continue;
                }
                let scope = target.narrow(&reader.scope).intersect(Scope::operations(&target.operations));
                let parts: Vec<Scope> =
                    reader.parts.iter().map(|part| scope.clone().intersect(target.narrow(part))).collect();
                let Some(seed) =
                    parts.last().into_iter().chain([&scope]).find_map(|it| seeds::inside(it, is_namespace))
                else {
                    continue;
                };
                families.insert((at, target.family));
                if reader.policy.is_some() {
                    starts.push((at, Case { target: index, operation: seed.operation, draft: seed.draft.clone() }));
                }
                let others = parts.iter().filter(|part| **part != scope).chain([&scope]);
                let places = [seed].into_iter().chain(others.flat_map(|part| seeds::variants(part, is_namespace)));
                let is_new =
                    |seed: &Seed| is_placed.insert((digest(&seed.draft), reader.policy.map_or(at, |_| usize::MAX)));
                self.places.extend(places.filter(is_new).map(|seed| (at, seed)));
            }
        }
        for (reader, case) in &starts {
            self.jobs.push_back(Job { case: case.clone(), readers: vec![*reader], failed: None });
            self.pool.push(case.clone());
            if let Some(pod) = self.bench.targets[case.target].pod.filter(|_| self.bench.clues.has_pod_security) {
                self.run(&case.with(seeds::restricted(&case.draft, pod)));
            }
        }
        starts
    }

    fn work(&mut self) {
        while let Some(Job { mut case, readers, failed }) = self.jobs.pop_front() {
            // With one cause left, each change shows what it does by itself.
            if let Some(reader) = failed {
                let is_failure = |it: &Ending| it.reader == reader && it.outcome == Outcome::Fail;
                case = shrunk(&case, &mut |smaller| self.run(smaller).iter().any(is_failure));
            }
            self.run(&case);
            self.sweep(&case, |(reader, _)| readers.contains(reader));
            self.spread(&case, failed.is_some());
        }
    }

    /// Makes each essential change to the slots with such an origin, and for some, to a second item of their list.
    fn sweep(&mut self, case: &Case, is_wanted: impl Fn(&(usize, Span)) -> bool) {
        for slot in self.slots(case.target).iter().filter(|slot| slot.origins.iter().any(&is_wanted)) {
            let before = self.run(case);
            let mut is_shown = false;
            for change in &slot.changes[..slot.essential] {
                let after = self.run(&case.with(changed(&case.draft, &slot.path, change, Which::First)));
                if after == before || std::mem::replace(&mut is_shown, true) {
                    continue;
                }
                for (depth, in_front) in (0..slot.lists()).flat_map(|depth| [(depth, false), (depth, true)]) {
                    self.run(&case.with(changed(&case.draft, &slot.path, change, Which::Copy { depth, in_front })));
                }
            }
            if self.bench.clues.reads_old_object && slot.path[0].key() == Some(OBJECT) {
                for change in slot.changes.iter().take(2).chain([&Change::Remove]) {
                    let other = changed(&case.draft, &slot.path, change, Which::First);
                    self.run(&case.updating(other.get(OBJECT)));
                    self.run(&case.with(other).updating(case.draft.get(OBJECT)));
                }
            }
        }
    }

    /// Sends a case as each kind and with each operation, and if it fails, also in each place.
    fn spread(&mut self, case: &Case, fails: bool) {
        let mut cases = Vec::new();
        for (index, target) in self.bench.targets.iter().enumerate() {
            let moved = case.moved(index, &self.bench.targets);
            if fails || index == case.target {
                cases.extend(target.operations.iter().map(|&operation| Case { operation, ..moved.clone() }));
            }
            cases.push(moved);
        }
        let others = self.pool.iter().filter(|other| other.target == case.target).take(4);
        for other in others {
            cases.extend([case.updating(other.draft.get(OBJECT)), other.updating(case.draft.get(OBJECT))]);
        }
        cases.iter().for_each(|case| drop(self.run(case)));
        if !fails {
            return;
        }
        let readers = &self.bench.clues.readers;
        let is_waiver: Vec<bool> = readers.iter().map(|reader| reader.policy.is_none()).collect();
        self.sweep(case, |(reader, span)| is_waiver[*reader] && *span == Span::EMPTY);
        let mut swept = HashSet::new();
        for index in 0..self.places.len() {
            let (reader, placed) = (self.places[index].0, case.with(merged(&case.draft, &self.places[index].1.draft)));
            self.run(&placed);
            self.run(&Case { operation: self.places[index].1.operation, ..placed.clone() });
            if !is_waiver[reader]
                || placed.draft.is_same_as(&case.draft) && self.bench.clues.readers[reader].scope == Scope::Everything
            {
                continue;
            }
            // An exception names some rules and kinds, and may have conditions.
            for target in 0..self.bench.targets.len() {
                self.run(&placed.moved(target, &self.bench.targets));
            }
            if swept.insert(reader) {
                self.sweep(&placed, |origin| origin.0 == reader);
            }
        }
    }

    /// Mends one objection after another. Only on a request that all other rules pass does one rule decide.
    fn repair(&mut self, start: &Case) {
        let objections =
            |endings: &[Ending]| endings.iter().filter(|it| it.outcome >= Outcome::Error).copied().collect::<Vec<_>>();
        let (mut case, mut met) = (start.clone(), HashSet::new());
        for _ in 0..MAX_REPAIRS {
            let now = objections(&self.run(&case));
            let Some(first) = now.first() else { break };
            met.insert(now.clone());
            let slots = self.slots(case.target);
            let is_cause = |&(reader, span): &(usize, Span)| reader == first.reader && span.overlaps(first.cause);
            let has_cause = slots.iter().any(|slot| slot.origins.iter().any(is_cause));
            let is_suspect =
                |origin: &(usize, Span)| if has_cause { is_cause(origin) } else { origin.0 == first.reader };
            let suspects = slots.iter().filter(|slot| slot.origins.iter().any(is_suspect) && !slot.is_placement());
            let mut best: Option<(usize, Case)> = None;
            for (slot, change) in
                suspects.flat_map(|slot| slot.changes[..slot.essential].iter().map(move |it| (slot, it)))
            {
                let next = case.with(changed(&case.draft, &slot.path, change, Which::First));
                let left = objections(&self.run(&next));
                if !met.contains(&left) && best.as_ref().is_none_or(|(fewest, _)| left.len() < *fewest) {
                    let is_better = left.len() < now.len();
                    best = Some((left.len(), next));
                    if is_better {
                        break;
                    }
                }
            }
            let Some((_, next)) = best else { break };
            case = next;
        }
        if !met.is_empty() && self.features.insert(digest(&case.draft)) {
            self.work();
            self.sweep(&case, |(_, span)| *span != Span::EMPTY);
        }
    }
}

impl Slot {
    fn lists(&self) -> usize {
        self.path.iter().filter(|step| step.key().is_none()).count()
    }

    /// Whether only matching reads it.
    fn is_placement(&self) -> bool {
        self.origins.iter().all(|(_, span)| *span == Span::EMPTY)
            && self.path.iter().all(|step| step.key() != Some("spec"))
    }
}
