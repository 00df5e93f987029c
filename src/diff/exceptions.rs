//! Exceptions that are added, removed, widened, narrowed or extended.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::identity::digest;
use super::pairing::{Group, pair_off};
use super::reach::{Gain, gain};
use super::rules::Rule;
use super::snapshot::Unit;
use super::{Change, Effect, Topic};
use crate::checks::exceptions::expiry_date;
use crate::kube::Kind;
use crate::model::kyverno::{Side, copy_names};
use crate::model::{Document, Object};
use crate::scope::Scope;
use crate::source::words::{and_list, code};
use crate::source::{Span, hash};

/// An exception, as it bears on the policies of one group.
struct Waiver<'s> {
    document: &'s Document,
    /// With its conditions, as far as a scope can say them.
    scope: Scope,
    /// What it waives, by the names in the newer revision.
    waived: BTreeSet<String>,
    blocks: bool,
    expiry: Option<Date>,
    /// Of its conditions and of what it waives in part.
    digest: u64,
    /// Its policies are not in the project.
    is_foreign: bool,
}

/// The changes, and the exceptions whose changed conditions only requests can judge.
#[derive(Default)]
pub struct Review<'s> {
    pub changes: Vec<Change>,
    pub rewritten: Vec<(&'s Document, bool)>,
}

fn waiver<'s>(document: &'s Document, unit: &Unit, group: &Group) -> Option<Waiver<'s>> {
    let (spec, is_foreign) = (document.root().get("spec"), std::ptr::eq(document, unit.main));
    // Rules that were added or removed are reported as such.
    let rules = group
        .pairs
        .iter()
        .filter_map(|pair| Some((pair.iter().find(|it| std::ptr::eq(it.document, unit.main))?, &pair[1])));
    let (mut waived, mut blocks) = (BTreeSet::new(), is_foreign);
    let mut waive = |rule: &Rule, name: String| {
        blocks |= rule.blocks();
        waived.insert(name);
    };
    let (scope, conditions): (Scope, &[&str]) = match &document.object {
        Object::Exception(exception) => {
            let entries = exception
                .entries
                .iter()
                .filter(|it| it.policy_name().is_none_or(|(_, name)| name == unit.main.written_name()));
            for (rule, newer) in rules {
                let names = |rule: &Rule| [rule.name.clone()].into_iter().chain(copy_names(&rule.name));
                let has_copies = rule.scope.tests().len() > 1
                    && Kind::built_in("Pod").is_some_and(|pod| rule.scope.may_concern(pod));
                for (name, shown) in names(rule).zip(names(newer)).take(if has_copies { 3 } else { 1 }) {
                    if entries.clone().any(|entry| !entry.names_rule(&name).is_no()) {
                        waive(rule, code(shown));
                    }
                }
            }
            let named = exception.entries.iter().filter(|_| is_foreign).flat_map(|entry| {
                entry.rules.texts().map(|rule| code(format!("{}/{rule}", entry.policy.as_str().unwrap_or("…"))))
            });
            waived.extend(named);
            let is_open = !exception.entries.complete || exception.entries.iter().any(|entry| !entry.rules.complete);
            waived.extend((is_foreign && is_open).then(|| "rules that a template names".to_owned()));
            (exception.matches.scope(Side::Exception), &["conditions", "podSecurity"])
        }
        Object::CelException(exception) => {
            rules.for_each(|(rule, newer)| waive(rule, code(newer.document.written_name())));
            waived.extend(exception.policies.iter().filter(|_| is_foreign).filter_map(|it| it.name.as_str()).map(code));
            let scope = exception.conditions.conditions_scope();
            let is_exact = scope.assuming(true) == scope;
            (
                scope.assuming(true),
                if is_exact { &["images", "allowedValues"] } else { &["images", "allowedValues", "matchConditions"] },
            )
        }
        _ => return None,
    };
    let templated = (!spec.is_fully_known()).then(|| digest(spec, document));
    Some(Waiver {
        expiry: expiry_date(document, &unit.project.settings.config.exceptions).map(|(_, date)| date),
        digest: hash((templated, conditions.iter().map(|key| digest(spec.get(key), document)).collect::<Vec<_>>())),
        document,
        scope,
        waived,
        blocks,
        is_foreign,
    })
}

pub fn review<'s>(group: &Group<'s>) -> Review<'s> {
    let [mut old, mut new] = group.sides.each_ref().map(|units| {
        let all = units.iter().flat_map(|unit| unit.documents().filter_map(|document| waiver(document, unit, group)));
        all.filter(|waiver| !waiver.waived.is_empty()).collect::<Vec<_>>()
    });
    let is_same = |one: &Waiver, other: &Waiver| {
        (&one.scope, &one.waived, one.digest) == (&other.scope, &other.waived, other.digest)
    };
    let has_same_id = |one: &Waiver, other: &Waiver| one.document.id() == other.document.id();
    let mut pairs = pair_off(&mut old, &mut new, |one, other| {
        has_same_id(one, other) && one.document.file.path() == other.document.file.path()
    });
    pairs.extend(pair_off(&mut old, &mut new, has_same_id));
    pairs.extend(pair_off(&mut old, &mut new, is_same));
    let mut review = Review::default();
    for (waiver, is_added) in new.iter().map(|it| (it, true)).chain(old.iter().map(|it| (it, false))) {
        let place = match gain(&Scope::Nothing, &waiver.scope.assuming(true), &Scope::Everything) {
            Gain::Some(place) => place,
            Gain::None | Gain::Unknown => String::new(),
        };
        let (verb, waives) =
            if is_added { ("is added", "waives") } else { ("is removed, or names no rule now", "waived") };
        let is_still_there =
            group.sides[1].iter().flat_map(|unit| unit.documents()).any(|it| it.id() == waiver.document.id());
        let verb = if is_added || is_still_there { verb } else { "is removed" };
        let until = waiver.expiry.filter(|_| is_added).map(|date| format!(", until {date}")).unwrap_or_default();
        review.say(
            waiver,
            Effect::of(is_added, waiver.blocks),
            format!("{verb}. It {waives} {}{place}{until}", and_list(&waiver.waived)),
        );
    }
    pairs.iter().for_each(|[old, new]| review.compare(old, new));
    review
}

impl<'s> Review<'s> {
    fn say(&mut self, waiver: &Waiver, effect: Effect, text: String) {
        self.changes.push(Change::new(
            effect,
            Topic::Exception,
            (waiver.document, Span::EMPTY),
            format!("The exception {text}."),
        ));
    }

    fn compare(&mut self, old: &Waiver, new: &Waiver<'s>) {
        let blocks = old.blocks || new.blocks;
        for (is_wider, from, to) in [(true, old, new), (false, new, old)] {
            let verb = if is_wider { "is widened: it now also" } else { "is narrowed: it no longer" };
            match gain(&from.scope, &to.scope, &Scope::Everything) {
                Gain::Some(place) => self.say(new, Effect::of(is_wider, blocks), format!("{verb} applies{place}")),
                Gain::Unknown if is_wider => self.say(
                    new,
                    Effect::unknown(blocks),
                    "has a changed scope that can't be worked out from these files".into(),
                ),
                _ => {}
            }
            let rules = and_list(to.waived.difference(&from.waived));
            if !rules.is_empty() {
                self.say(new, Effect::of(is_wider, blocks), format!("{verb} waives {rules}"));
            }
        }
        match (old.expiry, new.expiry) {
            (Some(from), Some(to)) if to > from => {
                self.say(new, Effect::of(true, blocks), format!("is extended from {from} to {to}"))
            }
            (Some(from), None) => {
                self.say(new, Effect::of(true, blocks), format!("no longer expires on {from}, or on any date"))
            }
            (from, Some(to)) if from != Some(to) => self.say(new, Effect::Neutral, format!("now expires on {to}")),
            _ => {}
        }
        match old.digest == new.digest {
            true => {}
            false if new.is_foreign => {
                self.say(new, Effect::MayAdmit, "has changed conditions, and its policy is not in this project".into())
            }
            false => self.rewritten.push((new.document, blocks)),
        }
    }
}
