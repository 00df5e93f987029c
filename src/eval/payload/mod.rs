//! Policies on any JSON or YAML, and above all on a Terraform or OpenTofu plan.

mod blame;
mod document;
mod json_rule;
mod plan;
mod rule;
mod sensitive;

use std::collections::{HashMap, HashSet};

pub use document::Payload;
pub use plan::Summary;

use super::{Cluster, Finish, LoadError, Outcome, Verdict};
use crate::model::Document;
use crate::model::json_policy::reads_plan;
use crate::source::Span;
use crate::yaml::Node;
use document::Subject;
use rule::{Language, Rule};
use sensitive::Sensitive;

/// A verdict on a payload or a part of it. No sensitive value is in its text.
pub struct Ruling<'a> {
    pub verdict: Verdict<'a>,
    /// The address of a plan's resource, or what the rule's `identifier` gives.
    pub resource: Option<String>,
}

/// The kyverno-json policies of a run, and the ValidatingPolicies in JSON mode.
pub struct Gate<'a> {
    rules: Vec<Rule<'a>>,
}

impl<'a> Gate<'a> {
    pub fn load(documents: &[&'a Document]) -> Result<Gate<'a>, LoadError> {
        let loaded: Result<Vec<_>, _> = documents.iter().map(|policy| Rule::load(policy, documents)).collect();
        Ok(Gate { rules: loaded?.into_iter().flatten().collect() })
    }

    /// The policy of each rule.
    pub fn policies(&self) -> impl Iterator<Item = &'a Document> {
        self.rules.iter().map(|rule| rule.policy)
    }

    /// A policy that reads a plan. On anything else it would find nothing to object to.
    pub fn plan_reader(&self) -> Option<&'a Document> {
        self.rules.iter().find(|rule| reads_plan(rule.written)).map(|rule| rule.policy)
    }

    pub fn evaluate(&self, payload: &Payload, cluster: &Cluster) -> Vec<Ruling<'a>> {
        let mut rulings = Vec::new();
        for subject in &payload.subjects {
            let floats = subject.with_floats();
            for rule in &self.rules {
                let subject = if matches!(rule.language, Language::Cel(..)) { subject } else { &floats };
                rulings.extend(Trial { rule, subject, cluster }.rulings(payload.summary.is_some()));
            }
        }
        rulings
    }
}

/// One rule on one subject.
struct Trial<'a, 't> {
    rule: &'t Rule<'a>,
    subject: &'t Subject,
    cluster: &'t Cluster,
}

impl<'a> Trial<'a, '_> {
    fn run(&self, data: &Node) -> Vec<Finish> {
        self.rule.run(data, self.cluster)
    }

    fn rulings(&self, is_in_plan: bool) -> Vec<Ruling<'a>> {
        let Subject { data, redacted } = self.subject;
        let finishes = self.run(data);
        if finishes.is_empty() {
            return Vec::new();
        }
        let shown = redacted.as_ref().unwrap_or(data);
        let address = shown.get("address").as_str().filter(|_| is_in_plan).map(str::to_owned);
        let name = self.rule.identifier(shown, self.cluster).or(address);
        let safe = redacted.as_ref().map(|redacted| self.run(redacted));
        let (mut rulings, mut is_blamed) = (Vec::new(), HashMap::new());
        for finish in finishes {
            let blame = || is_in_plan && finish.outcome >= Outcome::Error && self.blame(&finish, &mut rulings);
            if !*is_blamed.entry(blame::key(&finish)).or_insert_with(blame) {
                let at = if finish.at == Span::EMPTY { data.span } else { finish.at };
                rulings.push(self.ruling(finish.at(at), safe.as_deref(), name.clone()));
            }
        }
        let mut seen = HashSet::new();
        rulings
            .retain(|it| seen.insert((it.verdict.finish.at, it.verdict.finish.message.clone(), it.resource.clone())));
        rulings
    }

    /// Adds a ruling for each resource that causes a failure, and tells whether those account for it.
    fn blame(&self, failure: &Finish, rulings: &mut Vec<Ruling<'a>>) -> bool {
        let found = blame::culprits(failure, &self.subject.data, self.rule.written, &|plan| self.run(plan));
        let Some(blame::Blame { section, culprits, is_complete }) = found else { return false };
        let redacted = self.subject.redacted.iter().flat_map(|plan| section.singles(plan));
        let redacted: HashMap<Span, Node> = redacted.map(|(resource, plan)| (resource.span, plan)).collect();
        let ruling = |blame::Culprit { resource, finish }| {
            let address = resource.get("address");
            let is_inside = resource.span.contains(finish.at) && resource.span != finish.at;
            let at = is_inside
                .then_some(finish.at)
                .into_iter()
                .chain([address.span, resource.span])
                .find(|it| *it != Span::EMPTY);
            let safe = self
                .subject
                .redacted
                .as_ref()
                .map(|_| redacted.get(&resource.span).map_or(Vec::new(), |it| self.run(it)));
            self.ruling(finish.at(at.unwrap_or_default()), safe.as_deref(), address.as_str().map(str::to_owned))
        };
        rulings.extend(culprits.into_iter().map(ruling));
        is_complete
    }

    /// A message could hold a sensitive value in any disguise, so it is taken from a run that saw none: `safe`.
    fn ruling(&self, mut finish: Finish, safe: Option<&[Finish]>, resource: Option<String>) -> Ruling<'a> {
        if let Some(safe) = safe {
            let twin = safe.iter().find(|it| blame::key(it) == blame::key(&finish));
            finish.message = twin.map_or_else(|| self.rule.plain_message(&finish), |it| it.message.clone());
        }
        let Rule { policy, name, blocking, .. } = self.rule;
        Ruling {
            verdict: Verdict { policy, rule: name.clone(), blocking: *blocking, finish, exceptions: Vec::new() },
            resource,
        }
    }
}
