//! What a change to policies newly admits and denies.
//!
//! Policies that differ between two revisions are paired. What their scopes and settings say is worked out exactly,
//! and their logic is compared on generated requests.

mod behaviour;
mod deployment;
mod evidence;
mod exceptions;
mod identity;
mod pairing;
mod reach;
mod rules;
mod settings;
mod snapshot;

use std::collections::HashSet;
use std::path::PathBuf;

use snapshot::Snapshot;

use crate::analysis::{Error, Options};
use crate::apply::Resource;
use crate::baseline::Base;
use crate::model::Document;
use crate::project::parallel_map;
use crate::source::{Files, Location, Span};
use crate::witness::Witness;

/// How many policies get an example of a change that needs none to be told, such as being added.
const MAX_ILLUSTRATED: usize = 10;

/// In the order in which a reviewer should see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Admits,
    /// It can't be told, for a rule that blocks.
    MayAdmit,
    Denies,
    /// Only warnings and reports change.
    Reports,
    /// It can't be told, for something that does not block.
    Unknown,
    /// No request is known to end differently.
    Neutral,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Added,
    Removed,
    /// Between engines, or between rules and policies of one engine.
    Moved,
    Action,
    FailurePolicy,
    Level,
    Scope,
    Exception,
    Logic,
    /// A generated request whose decision changes.
    Request,
    /// One of the user's manifests whose decision changes.
    Workload,
    /// A file that can't be read, or that only rendering would explain.
    File,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub effect: Effect,
    pub topic: Topic,
    /// The policy or other document that it is about, as `Kind/name`.
    pub subject: String,
    /// In the base revision for what was removed.
    pub location: Location,
    pub message: String,
    pub witness: Option<Witness>,
}

#[derive(Clone, Debug, Default)]
pub struct Diff {
    /// Weakenings come first, and what is about one subject stays together.
    pub changes: Vec<Change>,
    /// How many policies and exceptions lie under the paths, in the revision that has more.
    pub policies: usize,
}

impl Effect {
    /// For a change that lets more through or less, in a rule that blocks or only reports.
    fn of(is_weaker: bool, blocks: bool) -> Effect {
        match (blocks, is_weaker) {
            (true, true) => Effect::Admits,
            (true, false) => Effect::Denies,
            (false, _) => Effect::Reports,
        }
    }

    fn unknown(blocks: bool) -> Effect {
        if blocks { Effect::MayAdmit } else { Effect::Unknown }
    }

    pub fn is_weakening(self) -> bool {
        matches!(self, Effect::Admits | Effect::MayAdmit)
    }
}

impl Change {
    fn new(effect: Effect, topic: Topic, (document, span): (&Document, Span), message: String) -> Change {
        let span = if span.is_empty() { document.name_span() } else { span };
        Change { effect, topic, subject: document.id(), location: document.locate(span), message, witness: None }
    }
}

impl Diff {
    pub fn weakens(&self) -> bool {
        self.changes.iter().any(|change| change.effect.is_weakening())
    }
}

/// Compares the projects that hold the paths, and reports on the policies that have a part under them.
pub fn compare(
    (base, head): (Base, &dyn Files),
    paths: &[PathBuf],
    resources: &[Resource],
    options: &Options,
) -> Result<Diff, Error> {
    let [before, after] = Snapshot::both((base, head), paths, options)?;
    let mut changes = deployment::changes([&before, &after], (base, head), options);
    let units = [&before, &after].map(|snapshot| snapshot.units([&before, &after], base.changes));
    let comparer = behaviour::Comparer { resources };
    let mut groups = pairing::groups(&units, base.changes, &comparer);
    groups.retain(|group| group.units().any(|unit| unit.documents().any(|it| after.is_wanted(it.file.path()))));
    let numbered = Vec::from_iter(groups.iter().enumerate());
    let found = parallel_map(&numbered, |(index, group)| comparer.changes(group, *index < MAX_ILLUSTRATED)).concat();
    // No request ever meets a policy that does not load.
    let refused: HashSet<PathBuf> =
        changes.iter().filter(|it| it.topic == Topic::File).map(|it| it.location.path().to_owned()).collect();
    changes.extend(found.into_iter().filter(|it| it.topic != Topic::Request || !refused.contains(it.location.path())));
    let order = |it: &Change| (it.effect, it.subject.clone(), it.topic);
    changes.sort_by_cached_key(order);
    changes.dedup_by(|one, other| {
        (order(one), &one.message, one.location.path()) == (order(other), &other.message, other.location.path())
            && one.witness.is_none()
    });
    Ok(Diff { changes, policies: before.wanted_policies().max(after.wanted_policies()) })
}
