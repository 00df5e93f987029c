//! From Audit to Enforce: what reports say of each rule, whether it is ready, and the exceptions on the way.

mod candidates;
mod drafts;
mod edits;
mod evidence;
mod register;
mod reports;
mod triage;
mod verdict;
mod workloads;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

pub use candidates::Mode;
use candidates::{Candidate, Switch, candidates};
pub use drafts::{Drafts, Terms};
pub use edits::{Extent, Promotion};
pub use evidence::{Evidence, Tally};
use jiff::civil::Date;
pub use register::{Entry, Register, Share};
pub use reports::Reports;
use triage::Owners;
pub use triage::{Counted, Triage};
use verdict::{Bearing, Trial};
pub use verdict::{Readiness, Verdict};
use workloads::Subject;

use crate::analysis::{self, Options};
use crate::apply::{PolicySet, Refusal};
use crate::checks::exceptions::{End, owner_of};
use crate::lang::Glob;
use crate::model::Object;
use crate::project::parallel_map;
use crate::scope::Scope;
use crate::source::{Files, Finding};

/// The policies of a run, with what it takes to read them again after an edit.
pub struct Inputs<'a> {
    pub files: &'a dyn Files,
    pub paths: &'a [PathBuf],
    pub options: &'a Options,
    pub set: &'a PolicySet,
}

impl Inputs<'_> {
    /// Before Kyverno 1.13 only a whole policy has an action.
    fn has_no_rule_actions(&self) -> bool {
        self.set.settings.config.targets.kyverno.is_some_and(|version| version.minor < 13)
    }
}

pub struct RuleReport {
    pub triage: Triage,
    /// `None` for a rule that only the reports know.
    pub verdict: Option<Verdict>,
}

/// What is shown.
pub struct Rollout {
    pub today: Date,
    /// Most failures first. `None` where only the register was asked for.
    pub rules: Option<Vec<RuleReport>>,
    pub register: Register,
    /// The exceptions that end by this day are due.
    pub due_by: Date,
}

impl Rollout {
    /// An expiry that can't be read may have passed, so it is due too.
    pub fn is_due(&self, entry: &Entry) -> bool {
        entry.end <= End::On(self.due_by) || entry.end == End::Unreadable
    }
}

pub struct Assessment<'a> {
    inputs: &'a Inputs<'a>,
    evidence: &'a Evidence,
    candidates: Vec<Candidate<'a>>,
    /// One for each candidate.
    judged: Vec<Judged<'a>>,
    owners: Owners<'a>,
}

struct Judged<'a> {
    triage: Triage,
    verdict: Verdict,
    /// The workloads that fail unexpectedly and have no exception yet, each with any owner that its result names.
    unexcused: Vec<(&'a Subject, &'a str)>,
}

/// Which rules to act on, and where. An empty list restricts nothing.
pub struct Choice<'c> {
    pub rules: &'c [String],
    pub namespaces: &'c [String],
}

impl Choice<'_> {
    fn takes(&self, candidate: &Candidate) -> bool {
        self.rules.is_empty() || self.rules.iter().any(|name| candidate.answers_to(name))
    }

    fn takes_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|it| Glob::new(it).matches(namespace))
    }
}

impl<'a> Assessment<'a> {
    pub fn new(inputs: &'a Inputs<'a>, evidence: &'a Evidence) -> Result<Assessment<'a>, Refusal> {
        let (set, config) = (inputs.set, &inputs.set.settings.config);
        let all = candidates(set);
        let (files, enforced_set) = edits::trial(inputs, &all)?;
        let lint = analysis::check(&files, inputs.paths, inputs.options)?.findings;
        let by_file: HashMap<_, &[Finding]> = lint
            .chunk_by(|one, other| one.location.path() == other.location.path())
            .map(|it| (it[0].location.path(), it))
            .collect();
        let enforced: HashMap<_, _> = candidates(&enforced_set).into_iter().map(|it| (it.key(), it)).collect();
        let namespaces = set.documents.iter().filter(|it| matches!(it.object, Object::Namespace(_)));
        let owners: Owners =
            namespaces.filter_map(|it| Some((it.written_name(), owner_of(it, &config.exceptions)?))).collect();
        let skipped = set.cluster(&[]).skipped_by_kyverno;
        let judged = parallel_map(&all, |candidate| {
            let after = enforced.get(&candidate.key());
            let findings = after.into_iter().flat_map(|after| {
                let paths: BTreeSet<_> = [after.policy, after.holder].map(|it| it.file.path()).into();
                let near = paths.into_iter().flat_map(|path| by_file.get(path).copied().unwrap_or_default());
                near.filter(|finding| verdict::matters(finding, after, config))
            });
            let trial = Trial {
                enforced: after.map_or(&Scope::Nothing, |it| &it.enforced),
                skipped: if matches!(candidate.switch, Switch::Binding(..)) { &Scope::Nothing } else { &skipped },
                findings: findings.collect(),
                expected: config.promote.expected.iter().filter(|it| candidate.answers_to(&it.rule)).collect(),
            };
            let ((results, standings), exemptions) = (candidate.standings(evidence), candidate.exemptions());
            let triage = Triage::of((&candidate.policy_name, candidate.rule), results, &standings, &owners);
            let failing = standings
                .iter()
                .filter(|it| it.outcome == reports::Outcome::Fail && trial.bearing(it) == Bearing::Blocks);
            let unexcused = failing.filter(|standing| {
                let request = standing.object.request();
                !exemptions.iter().any(|it| it.covers(standing, &request))
            });
            Judged {
                verdict: trial.judge(candidate, &standings, &triage, config),
                unexcused: unexcused.map(|it| (it.workload, it.owner)).collect(),
                triage,
            }
        });
        Ok(Assessment { inputs, evidence, candidates: all, judged, owners })
    }

    fn pairs(&self) -> impl Iterator<Item = (&Candidate<'a>, &Judged<'a>)> {
        self.candidates.iter().zip(&self.judged)
    }

    /// Every rule, as `POLICY/RULE`.
    pub fn names(&self) -> Vec<String> {
        self.candidates.iter().map(Candidate::name).collect()
    }

    /// The rules that a glob for `POLICY` or `POLICY/RULE` means.
    pub fn named(&self, pattern: &str) -> Vec<(String, &Verdict)> {
        self.pairs().filter(|(it, _)| it.answers_to(pattern)).map(|(it, judged)| (it.name(), &judged.verdict)).collect()
    }

    /// The edits that enforce each rule where it is ready.
    pub fn promote(&self, choice: &Choice) -> Result<Promotion, Refusal> {
        let extent = |(candidate, Judged { verdict, .. }): (&Candidate, &Judged)| {
            let ready = verdict.extent().filter(|_| choice.takes(candidate))?;
            let chosen = verdict.ready_in.iter().filter(|name| choice.takes_namespace(name));
            match candidate.home {
                _ if choice.namespaces.is_empty() => Some(ready),
                Some(home) => choice.takes_namespace(home).then_some(ready),
                None => Some(Extent::Namespaces(chosen.cloned().collect())).filter(|it| !it.is_empty()),
            }
        };
        let namespaces = self.evidence.objects().map(|(it, _)| it.namespace.as_str()).filter(|it| !it.is_empty());
        edits::promote(
            self.inputs,
            &self.candidates,
            &self.pairs().map(extent).collect::<Vec<_>>(),
            &namespaces.collect(),
        )
    }

    /// Exceptions for the unexpected failures of Audit rules.
    pub fn draft(&self, choice: &Choice, terms: &Terms) -> Drafts {
        let (mut needs, mut declined) = (Vec::new(), Vec::new());
        for (candidate, judged) in self.pairs().filter(|(it, _)| it.mode != Mode::Enforce && choice.takes(it)) {
            if judged.triage.fails_nearly_everything && !judged.unexcused.is_empty() && choice.rules.is_empty() {
                declined.push((candidate.name(), "it fails nearly everything: mend it, or name it with --only"));
                continue;
            }
            for &(workload, own) in judged.unexcused.iter().filter(|(it, _)| choice.takes_namespace(&it.namespace)) {
                let inherited = self.owners.get(workload.namespace.as_str()).filter(|_| own.is_empty());
                needs.push(drafts::Need { candidate, workload, owner: inherited.map_or(own, String::as_str) });
            }
        }
        let mut drafts = drafts::draft(self.inputs.set, self.evidence, &needs, terms);
        drafts.declined.extend(declined);
        drafts
    }

    /// With the rules that only the reports know, most failures first.
    pub fn into_rules(self) -> Vec<RuleReport> {
        let known: HashSet<usize> = self.candidates.iter().flat_map(|it| it.origins(self.evidence)).collect();
        let mut foreign: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
        for (id, origin) in
            self.evidence.reports.origins.values.iter().enumerate().filter(|(id, _)| !known.contains(id))
        {
            let original = ["autogen-cronjob-", "autogen-"].iter().find_map(|it| origin.rule.strip_prefix(it));
            foreign.entry((&origin.policy, original.unwrap_or(&origin.rule))).or_default().push(id);
        }
        let foreign = parallel_map(&foreign.into_iter().collect::<Vec<_>>(), |(name, origins)| {
            let (results, standings) = self.evidence.standings(origins, None);
            RuleReport { triage: Triage::of(*name, results, &standings, &self.owners), verdict: None }
        });
        let own = self.judged.into_iter().map(|it| RuleReport { triage: it.triage, verdict: Some(it.verdict) });
        let mut rules: Vec<RuleReport> = own.chain(foreign).collect();
        rules.sort_by_cached_key(|it| (Reverse(it.triage.workloads.failing()), it.triage.name()));
        rules
    }
}
