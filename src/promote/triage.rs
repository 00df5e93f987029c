//! A rule's failures, boiled down to where they are, whose they are and what they say.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::evidence::{Observed, Results, Standing, Tally};
use super::reports::Outcome;
use super::workloads::Subject;
use crate::source::Text;
use crate::source::words::rule_name;

/// A rule fails nearly everything from this share of at least so many workloads.
const SUSPECT_PERCENT: usize = 90;
const SUSPECT_WORKLOADS: usize = 5;
const SAMPLES: usize = 3;

/// The owners that Namespaces name.
pub(super) type Owners<'a> = HashMap<&'a str, String>;

#[derive(Debug, Serialize)]
pub struct Counted {
    pub name: Text,
    pub workloads: usize,
}

#[derive(Debug, Serialize)]
pub struct Failing {
    #[serde(flatten)]
    pub workload: Subject,
    pub outcome: Outcome,
}

/// What the reports say of one rule.
#[derive(Debug, Serialize)]
pub struct Triage {
    pub policy: String,
    pub rule: String,
    pub results: Results,
    pub workloads: Tally,
    pub observed: Option<Observed>,
    /// Cluster-scoped objects are under the empty name.
    pub namespaces: BTreeMap<Text, Tally>,
    /// Of the failing workloads, most first.
    pub owners: Vec<Counted>,
    pub messages: Vec<Counted>,
    pub failing: Vec<Failing>,
    pub fails_nearly_everything: bool,
}

pub(super) fn by_namespace<'s, 'r>(
    standings: &'s [Standing<'r>],
) -> impl Iterator<Item = (&'r Text, &'s [Standing<'r>])> {
    let runs = standings.chunk_by(|one, other| one.workload.namespace == other.workload.namespace);
    runs.map(|run| (&run[0].workload.namespace, run))
}

fn most_first<'t>(texts: impl Iterator<Item = &'t str>, most: usize) -> Vec<Counted> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    texts.filter(|text| !text.is_empty()).for_each(|text| *counts.entry(text).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by_key(|&(text, workloads)| (Reverse(workloads), text));
    counts.into_iter().take(most).map(|(name, workloads)| Counted { name: name.into(), workloads }).collect()
}

impl Triage {
    pub(super) fn of(
        (policy, rule): (&str, &str),
        results: Results,
        standings: &[Standing],
        owners: &Owners,
    ) -> Triage {
        let failing = || standings.iter().filter(|it| it.outcome >= Outcome::Error);
        let owned = failing().map(|it| match it.owner {
            "" => owners.get(it.workload.namespace.as_str()).map_or("", String::as_str),
            own => own,
        });
        let workloads = Tally::of(standings);
        let judged = workloads.pass + workloads.failing();
        Triage {
            policy: policy.to_owned(),
            rule: rule.to_owned(),
            observed: Observed::of(standings),
            namespaces: by_namespace(standings).map(|(name, run)| (name.clone(), Tally::of(run))).collect(),
            owners: most_first(owned, usize::MAX),
            // A message can quote the object.
            messages: most_first(failing().filter(|it| it.workload.kind != "Secret").map(|it| it.note), SAMPLES),
            failing: failing().map(|it| Failing { workload: it.workload.clone(), outcome: it.outcome }).collect(),
            fails_nearly_everything: judged >= SUSPECT_WORKLOADS
                && workloads.failing() * 100 >= judged * SUSPECT_PERCENT,
            results,
            workloads,
        }
    }

    /// `POLICY/RULE`.
    pub fn name(&self) -> String {
        rule_name(&self.policy, &self.rule)
    }
}
