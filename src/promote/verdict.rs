//! Whether a rule is ready for Enforce, where, and why.

use std::collections::BTreeSet;

use serde::Serialize;

use super::candidates::{Candidate, Mode, Switch};
use super::edits::{Extent, blocks_in};
use super::evidence::{Observed, Standing};
use super::reports::Outcome;
use super::triage::{Triage, by_namespace};
use crate::checks::Rule;
use crate::config::{Config, ExpectedFailure};
use crate::lang::Glob;
use crate::model::Document;
use crate::scope::Scope;
use crate::source::words::{and_list, code, count};
use crate::source::{Finding, Location, Severity, Span, Text};

/// In the order that they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Readiness {
    Ready,
    ReadyInNamespaces,
    Blocked,
    NoEvidence,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    #[serde(skip)]
    pub location: Location,
    pub mode: Mode,
    #[serde(rename = "verdict")]
    pub readiness: Readiness,
    /// Of those in the reports, the namespaces where an Audit rule is ready, and those where it is enforced already.
    pub ready_in: BTreeSet<Text>,
    pub enforced_in: BTreeSet<Text>,
    pub reasons: Vec<String>,
    /// Where the evidence suffices and where it does not, enforced or not.
    #[serde(skip)]
    clean_in: BTreeSet<Text>,
    #[serde(skip)]
    unready_in: BTreeSet<Text>,
}

impl Verdict {
    /// Whether each glob fits a namespace where it is ready, and none where it is not.
    pub fn is_ready_in(&self, globs: &[String]) -> bool {
        let fits = |glob: &String, names: &BTreeSet<Text>| names.iter().any(|name| Glob::new(glob).matches(name));
        !globs.is_empty() && globs.iter().all(|glob| fits(glob, &self.clean_in) && !fits(glob, &self.unready_in))
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        match self.readiness {
            _ if self.mode == Mode::Enforce => None,
            Readiness::Ready => Some(Extent::Everywhere),
            Readiness::ReadyInNamespaces => Some(Extent::Namespaces(self.ready_in.clone())),
            _ => None,
        }
    }
}

/// What a standing means for a promotion.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bearing {
    /// The rule did not apply, or Enforce would not reach there.
    None,
    Supports,
    Expected,
    Blocks,
}

/// A candidate as it would be under Enforce.
pub(super) struct Trial<'t> {
    pub enforced: &'t Scope,
    /// What its engine never sees at admission, though it may scan it.
    pub skipped: &'t Scope,
    pub findings: Vec<&'t Finding>,
    pub expected: Vec<&'t ExpectedFailure>,
}

/// A finding lists no more rules than this beside its own.
const MAX_RELATED: usize = 9;

/// The group whose errors make an engine refuse a whole policy.
pub(super) const VALIDITY: &str = "validity";

pub(super) fn holds(document: &Document, span: Span, place: &Location) -> bool {
    place.path() == document.file.path() && span.contains(place.span)
}

/// Whether a finding would matter once a candidate is enforced.
pub(super) fn matters(finding: &Finding, candidate: &Candidate, config: &Config) -> bool {
    let is_listed = |name: &str| config.promote.blocking_warnings.iter().any(|it| it.get_ref() == name);
    let is_grave = finding.severity == Severity::Error
        || finding.severity == Severity::Warning
            && (is_listed(&finding.rule) || is_listed(Rule::group_of(&finding.rule)));
    let is_in = |document: &Document| holds(document, document.root().span, &finding.location);
    let is_its_own = match candidate.switch {
        Switch::Rule(policy, rule) if Rule::group_of(&finding.rule) != VALIDITY => {
            let places = || finding.related.iter().map(|it| &it.location).chain([&finding.location]);
            places().any(|place| holds(candidate.policy, rule.node.span, place))
                || finding.related.len() >= MAX_RELATED
                || !policy.rules.iter().any(|it| it.node.span.contains(finding.location.span))
        }
        _ => true,
    };
    is_grave && (is_in(candidate.policy) || is_in(candidate.holder)) && is_its_own
}

impl Trial<'_> {
    pub fn bearing(&self, standing: &Standing) -> Bearing {
        let workload = standing.workload;
        let is_reached =
            |request| !self.enforced.contains(&request).is_no() && !self.skipped.contains(&request).is_yes();
        let is_expected = |it: &&ExpectedFailure| {
            let parts = [(&it.namespace, &workload.namespace), (&it.kind, &workload.kind), (&it.name, &workload.name)];
            parts.iter().all(|(glob, text)| glob.as_ref().is_none_or(|glob| Glob::new(glob).matches(text)))
        };
        match standing.outcome {
            Outcome::Skip => Bearing::None,
            _ if self.is_effective() && !is_reached(standing.object.request()) => Bearing::None,
            Outcome::Pass | Outcome::Exempt => Bearing::Supports,
            Outcome::Fail if self.expected.iter().any(is_expected) => Bearing::Expected,
            Outcome::Fail | Outcome::Error => Bearing::Blocks,
        }
    }

    fn is_effective(&self) -> bool {
        !matches!(self.enforced, Scope::Nothing | Scope::Unknown)
    }

    /// What stands in the way in every namespace.
    fn obstacles(&self, triage: &Triage, has_failures: bool, config: &Config) -> Vec<String> {
        let lint = self.findings.iter().map(|it| format!("`{}` under Enforce: {}", it.rule, it.message));
        let mut obstacles: Vec<String> = lint.collect();
        obstacles.dedup();
        let (exempt, targets) = (triage.workloads.exempt, triage.workloads.targets());
        let most = usize::from(config.exceptions.max_exempt_percent);
        if exempt * 100 > targets * most {
            obstacles.push(format!(
                "exceptions exempt {exempt} of its {}, which is more than {most}%",
                count(targets, "target")
            ));
        }
        if triage.fails_nearly_everything && has_failures {
            obstacles.push("it fails nearly everything, so it is probably miswritten".to_owned());
        }
        if !self.is_effective() {
            let why = "Enforce could not be made to take effect: admission is off, or a template or a patch decides";
            obstacles.push(why.to_owned());
        }
        obstacles
    }

    pub fn judge(&self, candidate: &Candidate, standings: &[Standing], triage: &Triage, config: &Config) -> Verdict {
        let needed = i32::from(config.promote.min_days);
        let is_long_enough = |observed: Option<Observed>| observed.map_or(0, |it| it.days) >= needed;
        let (mut counted, mut blocking, mut unreached) = (Vec::new(), Vec::new(), Vec::new());
        let (mut clean_in, mut unready_in, mut expected) = (BTreeSet::new(), BTreeSet::new(), 0);
        for (namespace, run) in by_namespace(standings) {
            let (counted_before, blocking_before) = (counted.len(), blocking.len());
            for standing in run {
                let bearing = self.bearing(standing);
                counted.extend((bearing != Bearing::None).then_some(standing));
                blocking.extend((bearing == Bearing::Blocks).then_some(standing));
                unreached.extend((bearing == Bearing::None && standing.outcome >= Outcome::Error).then_some(standing));
                expected += usize::from(bearing == Bearing::Expected);
            }
            let here = &counted[counted_before..];
            if !namespace.is_empty() && !here.is_empty() {
                let is_clean = blocking.len() == blocking_before && is_long_enough(Observed::of(here.iter().copied()));
                if is_clean { &mut clean_in } else { &mut unready_in }.insert(namespace.clone());
            }
        }
        let is_audited = |name: &&Text| candidate.mode != Mode::Enforce && !name.is_empty();
        let is_enforced = |name: &&Text| blocks_in(&candidate.enforced, name).is_yes();
        let enforced_in = triage.namespaces.keys().filter(is_audited).filter(is_enforced).cloned().collect();
        let is_open = |name: &&Text| !is_enforced(name) && blocks_in(self.enforced, name).is_yes();
        let mut ready_in: BTreeSet<Text> = clean_in.iter().filter(is_audited).filter(is_open).cloned().collect();
        let observed = Observed::of(counted.iter().copied());
        let has_errors = blocking.iter().any(|it| it.outcome == Outcome::Error);
        let has_failures = has_errors || blocking.len() > usize::from(config.promote.max_failures);
        let mut reasons = self.obstacles(triage, has_failures, config);
        if !reasons.is_empty() {
            clean_in.clear();
        }
        let readiness = match () {
            _ if counted.is_empty() => Readiness::NoEvidence,
            _ if !reasons.is_empty() || has_failures && ready_in.is_empty() => Readiness::Blocked,
            _ if has_failures => Readiness::ReadyInNamespaces,
            _ if !is_long_enough(observed) => Readiness::NoEvidence,
            _ => Readiness::Ready,
        };
        if readiness > Readiness::ReadyInNamespaces {
            ready_in.clear();
        }
        let shortfall = format!("{} needed", count(needed.unsigned_abs() as usize, "day"));
        let days = |it: Observed| count(it.days.unsigned_abs() as usize, "day");
        let basis = match observed {
            _ if standings.is_empty() => Some("the reports have no result for it, so it may never have run".to_owned()),
            _ if counted.is_empty() => Some("it was only skipped, or met nothing that Enforce would reach".to_owned()),
            None if needed > 0 => {
                Some(format!("its results have no timestamps, with {shortfall} by `promote.min-days`"))
            }
            Some(it) if it.days < needed => Some(format!("its results span {}, with {shortfall}", days(it))),
            _ if readiness != Readiness::Ready => None,
            _ => {
                let span = observed.map(|it| format!(" over {}, up to {}", days(it), it.last)).unwrap_or_default();
                Some(format!("{} judged{span}", count(counted.len(), "workload")))
            }
        };
        reasons.splice(0..0, failure_reasons(candidate, &blocking).into_iter().chain(basis));
        if expected > 0 {
            reasons.push(format!("lint.toml expects {}, which Enforce will turn down", count(expected, "failure")));
        }
        if !unreached.is_empty() {
            let (total, place) = (count(unreached.len(), "failure"), places(&unreached));
            reasons.push(format!(
                "Enforce would not reach {total} in {place}, which the engine skips or an override audits"
            ));
        }
        Verdict {
            location: candidate.location(),
            mode: candidate.mode,
            readiness,
            ready_in,
            enforced_in,
            reasons,
            clean_in,
            unready_in,
        }
    }
}

fn places(standings: &[&Standing]) -> String {
    let mut names: Vec<&str> = standings.iter().map(|it| it.workload.namespace.as_str()).collect();
    names.dedup();
    and_list(names.into_iter().map(|name| if name.is_empty() { "the cluster scope".to_owned() } else { code(name) }))
}

fn failure_reasons(candidate: &Candidate, blocking: &[&Standing]) -> Vec<String> {
    let (errors, failures): (Vec<&Standing>, Vec<&Standing>) =
        blocking.iter().partition(|it| it.outcome == Outcome::Error);
    let listed = [(&failures, "unexpected failure"), (&errors, "error")].into_iter().filter(|(all, _)| !all.is_empty());
    let mut reasons: Vec<String> =
        listed.map(|(all, noun)| format!("{} in {}", count(all.len(), noun), places(all))).collect();
    let exemptions = candidate.exemptions();
    let is_covered = |standing: &&&Standing| {
        let request = standing.object.request();
        exemptions.iter().any(|it| it.covers(standing, &request))
    };
    let covered = blocking.iter().filter(|_| !exemptions.is_empty()).filter(is_covered).count();
    if covered > 0 {
        reasons.push(format!("exceptions here cover {covered} of those, but no report shows that they took effect"));
    }
    reasons
}
