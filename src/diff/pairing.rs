//! Finds out what each changed policy and rule has become.

use std::collections::HashMap;
use std::path::Path;

use super::behaviour::Comparer;
use super::rules::{Logic, Rule};
use super::snapshot::Unit;
use crate::baseline::Changes;
use crate::project::shared_depth;

/// How many pairs of a removed and an added policy with nothing else in common are tried for the same behaviour.
const MAX_TRIALS: usize = 25;
/// Of the folders that two files share, when that breaks a tie.
const MAX_DEPTH: usize = 256;

/// Policies of both revisions that are compared with each other.
#[derive(Default)]
pub struct Group<'s> {
    pub sides: [Vec<&'s Unit<'s>>; 2],
    pub pairs: Vec<[Rule<'s>; 2]>,
    pub removed: Vec<Rule<'s>>,
    pub added: Vec<Rule<'s>>,
}

/// Takes the pairs that are alike out of two lists.
pub fn pair_off<T>(old: &mut Vec<T>, new: &mut Vec<T>, is_alike: impl Fn(&T, &T) -> bool) -> Vec<[T; 2]> {
    let mut pairs = Vec::new();
    for one in std::mem::take(old) {
        match new.iter().position(|other| is_alike(&one, other)) {
            Some(index) => pairs.push([one, new.remove(index)]),
            None => old.push(one),
        }
    }
    pairs
}

impl<'s> Group<'s> {
    fn of(old: Option<&'s Unit<'s>>, new: Option<&'s Unit<'s>>) -> Group<'s> {
        let [removed, added] = [old, new].map(|unit| unit.map(Unit::rules).unwrap_or_default());
        let mut group = Group { sides: [old, new].map(Vec::from_iter), pairs: Vec::new(), removed, added };
        group.pair(|one, other| one.name == other.name);
        group.pair(|one, other| one.digest == other.digest);
        group
    }

    pub fn units(&self) -> impl Iterator<Item = &'s Unit<'s>> {
        self.sides.concat().into_iter()
    }

    fn pair(&mut self, is_alike: impl Fn(&Rule, &Rule) -> bool) {
        let is_pair = |one: &Rule, other: &Rule| is_same_dialect(one, other) && is_alike(one, other);
        self.pairs.extend(pair_off(&mut self.removed, &mut self.added, is_pair));
    }

    fn absorb(&mut self, Group { sides: [old, new], pairs, removed, added }: Group<'s>) {
        self.sides[0].extend(old);
        self.sides[1].extend(new);
        self.pairs.extend(pairs);
        self.removed.extend(removed);
        self.added.extend(added);
    }
}

pub fn is_same_dialect(one: &Rule, other: &Rule) -> bool {
    let (one, other) = (&one.document.header, &other.document.header);
    one.group == other.group && (one.group != "admissionregistration.k8s.io" || one.kind == other.kind)
}

/// Leaves out the policies that are the same in both revisions.
pub fn groups<'s>([before, after]: &'s [Vec<Unit<'s>>; 2], changes: &Changes, comparer: &Comparer) -> Vec<Group<'s>> {
    let mut by_id: HashMap<String, [Vec<&Unit>; 2]> = HashMap::new();
    for (side, unit) in before.iter().map(|it| (0, it)).chain(after.iter().map(|it| (1, it))) {
        by_id.entry(unit.main.id()).or_default()[side].push(unit);
    }
    let mut namesakes = Vec::from_iter(by_id);
    namesakes.sort_by(|one, other| one.0.cmp(&other.0));
    let moved = |path: &Path| changes.new_path(path).to_owned();
    let stays = |one: &&Unit, other: &&Unit| moved(one.main.file.path()) == other.main.file.path();
    let mut groups = Vec::new();
    for (_, [mut old, mut new]) in namesakes {
        pair_off(&mut old, &mut new, |one, other| one.digest == other.digest && stays(one, other));
        let mut pairs = pair_off(&mut old, &mut new, stays);
        pair_off(&mut old, &mut new, |one, other| one.digest == other.digest);
        pairs.extend(pair_off(&mut old, &mut new, |_, _| true));
        groups.extend(pairs.into_iter().map(|[old, new]| Group::of(Some(old), Some(new))));
        groups.extend(old.into_iter().map(|unit| Group::of(Some(unit), None)));
        groups.extend(new.into_iter().map(|unit| Group::of(None, Some(unit))));
    }

    let is_copy = |one: &Rule, other: &Rule| one.digest == other.digest && one.matching == other.matching;
    let is_renamed =
        |one: &Rule, other: &Rule| is_same_dialect(one, other) && one.level.is_none() && is_copy(one, other);
    join(&mut groups, |one, other| related(one, other, |old, new| usize::from(is_renamed(old, new))));
    groups.iter_mut().for_each(|group| group.pair(|one, other| one.level.is_none() && is_copy(one, other)));
    // A rewrite is named after its original, which may become several policies. The longest name is the likeliest.
    let shared_name = |old: &Rule, new: &Rule| {
        let (name, newer) = (old.document.written_name(), new.document.written_name());
        let qualified = old.document.meta.namespace.as_str().map(|namespace| format!("{namespace}-{name}"));
        let leads = |name: &&str| newer.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        let shared = qualified.as_deref().into_iter().chain([name]).find(leads).filter(|_| !is_same_dialect(old, new));
        // Of the copies for several environments, it is the nearest.
        let nearness = || shared_depth(&moved(old.document.file.path()), new.document.file.path()).min(MAX_DEPTH - 1);
        shared.map_or(0, |name| name.len() * MAX_DEPTH + nearness())
    };
    join(&mut groups, |one, other| related(one, other, shared_name));
    let shares_file = |old: &Rule, new: &Rule| moved(old.document.file.path()) == new.document.file.path();
    let shares_name = |old: &Rule, new: &Rule| !old.name.is_empty() && old.name == new.name;
    let is_successor = |old: &Rule, new: &Rule| {
        shares_file(old, new) && (shares_name(old, new) || old.scope == new.scope || old.digest == new.digest)
    };
    join(&mut groups, |one, other| {
        related(one, other, |old, new| usize::from(old.level.is_none() && is_successor(old, new)))
    });
    let mut trials = 0..MAX_TRIALS;
    join(&mut groups, |one, other| {
        let is_whole = one.sides[1].is_empty() && other.sides[0].is_empty();
        let is_comparable = |old: &Rule, new: &Rule| {
            let is_evaluated = |rule: &Rule| !matches!(rule.logic, Logic::Opaque(_));
            is_evaluated(old) && is_evaluated(new) && old.scope.clone().intersect(new.scope.clone()).example().is_some()
        };
        let is_worth_trying =
            is_whole && !trials.is_empty() && related(one, other, |old, new| usize::from(is_comparable(old, new))) > 0;
        usize::from(is_worth_trying && trials.next().is_some() && comparer.agree([&one.sides[0], &other.sides[1]]))
    });
    // Orphaned exceptions have no rules.
    join(&mut groups, |one, other| match (&one.sides, &other.sides) {
        ([old, none], [nothing, new])
            if none.is_empty() && nothing.is_empty() && one.removed.is_empty() && other.added.is_empty() =>
        {
            usize::from(
                old.iter()
                    .zip(new)
                    .any(|(old, new)| old.main.root().get("spec").is_same_as(new.main.root().get("spec"))),
            )
        }
        _ => 0,
    });
    for group in &mut groups {
        group.pair(|one, other| one.name == other.name);
        group.pair(|one, other| one.digest == other.digest);
        if group.removed.len() == 1 && group.added.len() == 1 {
            group.pair(|one, other| one.level.is_none() && one.matching == other.matching);
        }
    }
    groups
}

fn related(one: &Group, other: &Group, score: impl Fn(&Rule, &Rule) -> usize) -> usize {
    one.removed.iter().flat_map(|old| other.added.iter().map(|new| score(old, new))).max().unwrap_or_default()
}

/// Joins each group that gained something to the one that most likely lost it, if any has a score.
fn join<'s>(groups: &mut Vec<Group<'s>>, mut score: impl FnMut(&Group<'s>, &Group<'s>) -> usize) {
    for index in 0..groups.len() {
        let others = (0..groups.len()).filter(|other| *other != index && !groups[*other].sides[0].is_empty());
        let scores = others
            .filter(|_| !groups[index].sides[1].is_empty())
            .map(|other| (score(&groups[other], &groups[index]), other));
        if let Some((1.., loser)) = scores.max_by_key(|(score, other)| (*score, groups[*other].sides[1].is_empty())) {
            let gainer = std::mem::take(&mut groups[index]);
            groups[loser].absorb(gainer);
        }
    }
    groups.retain(|group| group.units().next().is_some());
}
