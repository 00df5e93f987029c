//! The results of PolicyReports, as small records that share their texts.

mod fields;
mod syntax;

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Index;

use serde::Serialize;

use super::workloads::Subject;
use crate::apply::Judged;
use crate::eval;
use crate::source::Text;

/// Gives each distinct value a number.
pub(super) struct Interner<T> {
    ids: HashMap<T, usize>,
    pub values: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Interner<T> {
        Interner { ids: HashMap::new(), values: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn id(&mut self, value: &T) -> usize {
        self.ids.get(value).copied().unwrap_or_else(|| {
            self.ids.insert(value.clone(), self.values.len());
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

impl<T> Index<usize> for Interner<T> {
    type Output = T;

    fn index(&self, id: usize) -> &T {
        &self.values[id]
    }
}

/// What gave a result, as the report names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub source: Text,
    pub policy: Text,
    pub rule: Text,
    pub binding: Text,
}

/// A result as the report words it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Word {
    Pass,
    Fail,
    Warn,
    Error,
    Skip,
    #[default]
    Unstated,
}

/// What a result means under Enforce, the worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Skip,
    Pass,
    Exempt,
    Error,
    Fail,
}

/// One item of `results`.
#[derive(Default)]
struct Entry {
    origin: Origin,
    word: Word,
    message: Text,
    /// Names, separated by commas.
    exceptions: Text,
    owner: Text,
    is_unevaluated: bool,
    seconds: Option<i64>,
    /// Each with its UID.
    subjects: Vec<(Subject, Text)>,
}

impl Entry {
    /// With the message of a failure, or the names of the exceptions that apply.
    fn outcome(&self) -> (Outcome, Text) {
        let tells_of_exception =
            || ["policy exception", "an exception applies"].iter().any(|it| self.message.contains(it));
        match self.word {
            Word::Fail | Word::Warn => (Outcome::Fail, self.message.clone()),
            Word::Unstated => (Outcome::Error, "the report states no result".into()),
            _ if self.word == Word::Error || self.is_unevaluated => (Outcome::Error, self.message.clone()),
            _ if !self.exceptions.is_empty() => (Outcome::Exempt, self.exceptions.clone()),
            Word::Skip if tells_of_exception() => (Outcome::Exempt, Text::default()),
            Word::Skip => (Outcome::Skip, Text::default()),
            _ => (Outcome::Pass, Text::default()),
        }
    }
}

/// One result on one object.
pub(super) struct Record {
    pub origin: usize,
    pub subject: usize,
    pub snapshot: usize,
    pub note: usize,
    pub owner: usize,
    pub seconds: Option<i64>,
    pub outcome: Outcome,
    /// Of a result on several objects, only the first record has it.
    pub word: Option<Word>,
}

#[derive(Default)]
pub struct Reports {
    pub(super) origins: Interner<Origin>,
    pub(super) subjects: Interner<Subject>,
    pub(super) texts: Interner<Text>,
    /// By origin.
    pub(super) records: Vec<Vec<Record>>,
    /// For each snapshot, an earlier one of the same cluster, or else itself.
    links: Vec<usize>,
    /// The snapshot that each UID was first seen in.
    uids: HashMap<Text, usize>,
    pub reports: usize,
    pub results: usize,
}

impl Reports {
    /// Adds the verdicts on a manifest as if a cluster had reported them.
    pub fn add_judged(&mut self, Judged { admission, verdicts, .. }: Judged) {
        if self.links.is_empty() {
            self.begin_snapshot();
        }
        let (kind, name) = (&admission.kind, admission.name.clone());
        let namespace = if kind.namespaced { admission.namespace.clone() } else { Text::default() };
        let subject = Subject { namespace, kind: kind.name.clone(), name, group: kind.group.clone() };
        for verdict in verdicts {
            let names: Vec<&str> = verdict.exceptions.iter().map(|it| it.written_name()).collect();
            let word = match verdict.finish.outcome {
                eval::Outcome::Pass => Word::Pass,
                eval::Outcome::Fail => Word::Fail,
                eval::Outcome::Skip => Word::Skip,
                eval::Outcome::Error | eval::Outcome::NotEvaluated => Word::Error,
            };
            self.add(&Entry {
                origin: Origin {
                    policy: verdict.policy.written_name().into(),
                    rule: verdict.rule,
                    ..Origin::default()
                },
                word,
                message: verdict.finish.message.into(),
                exceptions: names.join(",").into(),
                subjects: vec![(subject.clone(), Text::default())],
                ..Entry::default()
            });
        }
    }

    fn begin_snapshot(&mut self) {
        self.links.push(self.links.len());
    }

    /// The first snapshot of a snapshot's cluster. Snapshots that share a UID are of one cluster.
    pub(super) fn cluster_of(&self, mut snapshot: usize) -> usize {
        while let Some(&earlier) = self.links.get(snapshot).filter(|earlier| **earlier != snapshot) {
            snapshot = earlier;
        }
        snapshot
    }

    fn add(&mut self, entry: &Entry) {
        let (snapshot, origin) = (self.links.len() - 1, self.origins.id(&entry.origin));
        self.records.resize_with(self.origins.values.len(), Vec::new);
        self.results += 1;
        let (outcome, note) = entry.outcome();
        let (note, owner) = (self.texts.id(&note), self.texts.id(&entry.owner));
        for (index, (subject, uid)) in entry.subjects.iter().enumerate() {
            match self.uids.get(uid) {
                Some(&seen) => {
                    let (one, other) = (self.cluster_of(seen), self.cluster_of(snapshot));
                    self.links[one.max(other)] = one.min(other);
                }
                None if uid.is_empty() => {}
                None => drop(self.uids.insert(uid.clone(), snapshot)),
            }
            let (subject, word) = (self.subjects.id(subject), (index == 0).then_some(entry.word));
            let seconds = entry.seconds;
            self.records[origin].push(Record { origin, subject, snapshot, note, owner, seconds, outcome, word });
        }
    }
}
