//! From results on objects to where each workload stands with a rule.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::reports::{Origin, Outcome, Record, Reports, Word};
use super::workloads::{Subject, workloads_of};

/// Results as the reports word them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Results {
    pub pass: usize,
    pub fail: usize,
    pub warn: usize,
    pub error: usize,
    pub skip: usize,
    pub unstated: usize,
}

/// Workloads by their outcome.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub pass: usize,
    pub fail: usize,
    pub error: usize,
    pub exempt: usize,
    pub skip: usize,
}

impl Tally {
    pub(super) fn of<'s>(standings: impl IntoIterator<Item = &'s Standing<'s>>) -> Tally {
        let mut tally = Tally::default();
        for standing in standings {
            *match standing.outcome {
                Outcome::Pass => &mut tally.pass,
                Outcome::Fail => &mut tally.fail,
                Outcome::Error => &mut tally.error,
                Outcome::Exempt => &mut tally.exempt,
                Outcome::Skip => &mut tally.skip,
            } += 1;
        }
        tally
    }

    pub fn failing(&self) -> usize {
        self.fail + self.error
    }

    /// Those that the rule is about.
    pub fn targets(&self) -> usize {
        self.pass + self.failing() + self.exempt
    }
}

/// The days, in UTC, of the first and the last result.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Observed {
    pub first: Date,
    pub last: Date,
    pub days: i32,
}

impl Observed {
    pub(super) fn of<'s>(standings: impl IntoIterator<Item = &'s Standing<'s>>) -> Option<Observed> {
        let ends = standings.into_iter().filter_map(|it| it.seconds.clone()).flat_map(|it| [*it.start(), *it.end()]);
        let day = |seconds: &i64| Some(TimeZone::UTC.to_datetime(Timestamp::from_second(*seconds).ok()?).date());
        let seconds = extent(ends)?;
        let (first, last) = (day(seconds.start())?, day(seconds.end())?);
        Some(Observed { first, last, days: first.until(last).ok()?.get_days() })
    }
}

fn extent(values: impl Iterator<Item = i64>) -> Option<RangeInclusive<i64>> {
    values.map(|it| it..=it).reduce(|all, one| *all.start().min(one.start())..=*all.end().max(one.end()))
}

/// One workload and one rule.
pub(super) struct Standing<'r> {
    pub workload: &'r Subject,
    /// The object with the result that decides, and the name that the rule has there.
    pub object: &'r Subject,
    pub rule: &'r str,
    pub outcome: Outcome,
    /// The message of a failure, or the names of the exceptions that apply.
    pub note: &'r str,
    pub owner: &'r str,
    seconds: Option<RangeInclusive<i64>>,
}

/// Reports, with each object put under its workload.
pub struct Evidence {
    pub reports: Reports,
    /// In order.
    workloads: Vec<Subject>,
    /// For each object, a place in `workloads`.
    places: Vec<usize>,
    /// Origins by the name of their policy, without its namespace.
    by_policy: BTreeMap<String, Vec<usize>>,
}

impl Evidence {
    pub fn new(reports: Reports) -> Evidence {
        let of_objects = workloads_of(&reports.subjects.values);
        let mut workloads = of_objects.clone();
        workloads.sort_unstable();
        workloads.dedup();
        let places = of_objects.iter().map(|it| workloads.partition_point(|other| other < it)).collect();
        let mut by_policy: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (id, origin) in reports.origins.values.iter().enumerate() {
            by_policy.entry(origin.policy.rsplit('/').next().unwrap_or_default().to_owned()).or_default().push(id);
        }
        Evidence { reports, workloads, places, by_policy }
    }

    pub(super) fn origins_of(&self, policy: &str) -> impl Iterator<Item = (usize, &Origin)> {
        self.by_policy.get(policy).into_iter().flatten().map(|&id| (id, &self.reports.origins[id]))
    }

    /// Every object with its workload.
    pub(super) fn objects(&self) -> impl Iterator<Item = (&Subject, &Subject)> {
        self.reports.subjects.values.iter().zip(self.places.iter().map(|&place| &self.workloads[place]))
    }

    /// The results of some origins, in one namespace or in all, and the standings in the order of their workloads.
    pub(super) fn standings(&self, origins: &[usize], home: Option<&str>) -> (Results, Vec<Standing<'_>>) {
        let reports = &self.reports;
        let records = origins.iter().flat_map(|&id| &reports.records[id]);
        let records = records.filter(|it| home.is_none_or(|home| reports.subjects[it.subject].namespace == home));
        let mut keyed: Vec<Keyed> =
            records.map(|it| ([self.places[it.subject], reports.cluster_of(it.snapshot), it.snapshot], it)).collect();
        keyed.sort_by_key(|(key, _)| *key);
        let mut results = Results::default();
        for word in keyed.iter().filter_map(|(_, record)| record.word) {
            *match word {
                Word::Pass => &mut results.pass,
                Word::Fail => &mut results.fail,
                Word::Warn => &mut results.warn,
                Word::Error => &mut results.error,
                Word::Skip => &mut results.skip,
                Word::Unstated => &mut results.unstated,
            } += 1;
        }
        (results, runs(&keyed, 0).filter_map(|records| self.standing(records)).collect())
    }

    /// The worst of its clusters, each by the latest snapshot that has the workload.
    fn standing(&self, records: &[Keyed]) -> Option<Standing<'_>> {
        let reports = &self.reports;
        let latest = |cluster| {
            let snapshots = runs(cluster, 2).filter_map(|snapshot| self.worst(snapshot));
            snapshots.max_by_key(|(seconds, record)| (*seconds, record.outcome)).map(|(_, record)| record)
        };
        let record = runs(records, 1).filter_map(latest).max_by_key(|record| record.outcome)?;
        Some(Standing {
            workload: &self.workloads[self.places[record.subject]],
            object: &reports.subjects[record.subject],
            rule: &reports.origins[record.origin].rule,
            outcome: record.outcome,
            note: &reports.texts[record.note],
            owner: &reports.texts[record.owner],
            seconds: extent(records.iter().filter_map(|(_, it)| it.seconds)),
        })
    }

    /// A workload's worst result in one snapshot, and the time of its last.
    fn worst<'k>(&self, records: &[Keyed<'k>]) -> Option<(Option<i64>, &'k Record)> {
        let kind = |record: &Record| self.reports.subjects[record.subject].kind.as_str();
        let all = || records.iter().map(|(_, record)| *record);
        // A Deployment speaks for its current ReplicaSet, and the others are only its history.
        let has_deployment = all().any(|it| kind(it) == "Deployment");
        let current = all().filter(|it| !has_deployment || kind(it) != "ReplicaSet");
        let worst = current.max_by_key(|it| (it.outcome, kind(it) == "Pod"))?;
        Some((all().filter_map(|it| it.seconds).max(), worst))
    }
}

/// A record with its workload, cluster and snapshot.
type Keyed<'r> = ([usize; 3], &'r Record);

fn runs<'k, 'r>(records: &'k [Keyed<'r>], level: usize) -> impl Iterator<Item = &'k [Keyed<'r>]> {
    records.chunk_by(move |one, other| one.0[level] == other.0[level])
}
