//! The part of the search that makes several changes at once.

use super::super::case::{Case, Change, Which, changed, merged};
use super::super::clues::{OBJECT, PLAIN};
use super::super::slots::Slot;
use super::Search;
use crate::eval::Outcome;
use crate::kube::Operation;

/// Tries for a rule that has not passed or not failed yet, for each field that it reads.
const TRIES_PER_FIELD: usize = 40;
const MAX_TRIES: usize = 600;
const MAX_GATHERED: usize = 5;
const LEAST_WANDERING: usize = 40;

impl Search<'_, '_> {
    pub(super) fn seek_missing_outcomes(&mut self, starts: &[(usize, Case)]) {
        for (reader, start) in starts {
            let slots = self.slots(start.target);
            let is_read = |slot: &&Slot| slot.origins.iter().any(|(it, _)| it == reader) && !slot.is_placement();
            let read: Vec<&Slot> = slots.iter().filter(is_read).collect();
            let family = self.bench.targets[start.target].family;
            let is_reached = |search: &Search, outcome| search.reached.contains(&(*reader, family, outcome));
            if !is_reached(self, Outcome::Pass) {
                self.repair(start);
            }
            self.gather(start, &read);
            let leaves = read.iter().filter(|slot| slot.is_leaf).count();
            for round in 0..(leaves * TRIES_PER_FIELD).min(MAX_TRIES) {
                if is_reached(self, Outcome::Pass) && is_reached(self, Outcome::Fail) {
                    break;
                }
                let case = self.filled(start, &read, round);
                self.run(&case);
                self.work();
            }
        }
    }

    /// Grows each list to an item for every value that the policy names, as a rule may ask for all of them.
    fn gather(&mut self, start: &Case, slots: &[&Slot]) {
        for slot in slots.iter().filter(|slot| slot.is_leaf) {
            for depth in 0..slot.lists() {
                let mut case = start.clone();
                for (index, change) in slot.changes[..slot.essential]
                    .iter()
                    .filter(|it| matches!(it, Change::Set(_)))
                    .take(MAX_GATHERED)
                    .enumerate()
                {
                    let which = if index == 0 { Which::First } else { Which::Copy { depth, in_front: false } };
                    case = case.with(changed(&case.draft, &slot.path, change, which));
                    self.run(&case);
                }
            }
        }
    }

    /// Sets most fields at once: first to the values that the policy names, then to plain ones, then at random.
    fn filled(&mut self, start: &Case, slots: &[&Slot], round: usize) -> Case {
        let mut case = start.clone();
        let share = if round < 2 { 1.0 } else { [0.95, 0.8, 0.5][round % 3] };
        for slot in slots {
            let is_plain = |change: &&Change| matches!(change, Change::Set(value) if value.as_str() == Some(PLAIN));
            let change = match round {
                _ if !slot.is_leaf && (round < 2 || self.random.u8(..8) > 0) || self.random.f64() > share => None,
                1 => slot.changes.iter().find(is_plain).or(slot.changes.first()),
                _ if round == 0 || self.random.bool() => slot.changes.first(),
                _ => self.random.choice(&slot.changes[..slot.essential]),
            };
            case.draft = change.map_or(case.draft.clone(), |it| changed(&case.draft, &slot.path, it, Which::First));
        }
        if self.bench.clues.reads_old_object && round % 2 == 1 {
            let old = self.mutated(&case);
            return case.updating(old.draft.get(OBJECT));
        }
        case
    }

    pub(super) fn wander(&mut self) {
        let targets: std::collections::BTreeSet<usize> = self.pool.iter().map(|case| case.target).collect();
        let slots = targets.into_iter().map(|target| self.slots(target).len()).max().unwrap_or_default();
        for _ in 0..LEAST_WANDERING + 3 * slots {
            let Some(mut case) = self.random.choice(&self.pool).cloned() else { return };
            if self.random.u8(..3) == 0 {
                case = case.moved(self.random.usize(..self.bench.targets.len()), &self.bench.targets);
            }
            for _ in 0..self.random.usize(1..4) {
                case = self.mutated(&case);
            }
            let other = self.random.choice(&self.pool).map(|it| it.moved(case.target, &self.bench.targets));
            case = match (self.random.u8(..10), other) {
                (0, Some(other)) => case.updating(other.draft.get(OBJECT)),
                (1, Some(other)) => case.with(merged(&other.draft, &case.draft)),
                (2, _) if let Some((_, place)) = self.random.choice(&self.places) => {
                    case.with(merged(&case.draft, &place.draft))
                }
                (3, _) => self.mutated(&case).updating(case.draft.get(OBJECT)),
                (4..8, _) if self.bench.targets[case.target].operations.contains(&Operation::Create) => {
                    Case { operation: Operation::Create, ..case }
                }
                _ => case,
            };
            self.run(&case);
            self.work();
        }
    }

    fn mutated(&mut self, case: &Case) -> Case {
        let slots = self.slots(case.target);
        let mut slot = self.random.choice(&slots[..]);
        if slot.is_some_and(|slot| slot.is_placement() || !slot.is_leaf) {
            slot = self.random.choice(&slots[..]);
        }
        let Some((slot, change)) = slot.and_then(|slot| Some((slot, self.random.choice(&slot.changes)?))) else {
            return case.clone();
        };
        let which = match self.random.u8(..4) {
            0 => Which::Copy { depth: self.random.usize(..slot.lists().max(1)), in_front: self.random.bool() },
            1 => Which::Last,
            _ => Which::First,
        };
        case.with(changed(&case.draft, &slot.path, change, which))
    }
}
