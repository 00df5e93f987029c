//! Turns verdicts into findings, which every format can show, and into the results of a policy report.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::Judged;
use super::secrets::Secrets;
use crate::analysis::Report;
use crate::checks::assign_fingerprints;
use crate::eval::{Outcome, Verdict};
use crate::source::words::{on_one_line, rule_name};
use crate::source::{Finding, Location, Severity, Span, Text};

/// What a policy report says of a resource.
#[derive(Debug, Default)]
pub struct Subject {
    pub api_version: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

#[derive(Debug)]
pub struct RuleResult {
    pub policy: Text,
    pub rule: Text,
    pub outcome: Outcome,
    pub blocking: bool,
    pub message: String,
    pub subject: Arc<Subject>,
}

#[derive(Debug, Default)]
pub struct Evaluation {
    pub report: Report,
    pub results: Vec<RuleResult>,
}

impl Subject {
    /// `Kind/name`, or `Kind/namespace/name`.
    pub fn id(&self) -> String {
        let parts = [&self.kind, &self.namespace, &self.name].into_iter().filter(|part| !part.is_empty());
        parts.map(Text::as_str).collect::<Vec<_>>().join("/")
    }
}

impl Evaluation {
    /// A blocking rule that could not be evaluated is an error, unless `allows_unevaluated`.
    pub fn of(Judged { resource, admission, verdicts }: Judged, allows_unevaluated: bool) -> Evaluation {
        let written = |path| Text::from(resource.root.at(path).as_str().unwrap_or_default());
        let subject = Arc::new(Subject {
            api_version: written("apiVersion"),
            kind: admission.kind.name.clone(),
            namespace: if admission.kind.namespaced { admission.namespace.clone() } else { Text::default() },
            name: Some(written("metadata.name"))
                .filter(|name| !name.is_empty())
                .unwrap_or(written("metadata.generateName")),
        });
        let (secrets, id) = (Secrets::of(&admission), subject.id());
        let mut evaluation = Evaluation::default();
        for mut verdict in verdicts {
            verdict.finish.message = secrets.mask(&verdict.finish.message, verdict.policy.file.text());
            evaluation.add(verdict, (&subject, &id, resource.root.span), |at| resource.locate(at), allows_unevaluated);
        }
        evaluation
    }

    /// Adds a result, and a finding if there is something to say. `extent` is where the subject is written.
    pub(super) fn add(
        &mut self,
        verdict: Verdict,
        (subject, id, extent): (&Arc<Subject>, &str, Span),
        locate: impl Fn(Span) -> Location,
        allows_unevaluated: bool,
    ) {
        if let Some((severity, message)) = wording(&verdict, id, allows_unevaluated) {
            let Verdict { policy, rule, finish, .. } = &verdict;
            let name = rule_name(policy.written_name(), rule);
            let mut finding = Finding::new(name, severity, locate(finish.at), message);
            finding.label = (!finish.field.is_empty()).then(|| format!("at {}", finish.field));
            let cause = finish.cause.clone().unwrap_or_else(|| policy.locate(policy.name_span()));
            finding.related(cause, if finish.outcome == Outcome::Fail { "required here" } else { "in this rule" });
            (finding.identity, finding.subject) = (id.to_owned(), Some((id.to_owned(), extent)));
            self.report.findings.push(finding);
        }
        let Verdict { policy, rule, blocking, finish, .. } = verdict;
        let (policy, subject) = (policy.written_name().into(), subject.clone());
        self.results.push(RuleResult {
            policy,
            rule,
            outcome: finish.outcome,
            blocking,
            message: finish.message,
            subject,
        });
    }

    /// Joins those of single resources. Fingerprints take paths from `root`.
    pub fn join(parts: Vec<Evaluation>, paths: impl Iterator<Item = impl AsRef<Path>>, root: &Path) -> Evaluation {
        let mut all = Evaluation::default();
        all.report.documents = parts.len();
        all.report.files = paths.map(|path| path.as_ref().as_os_str().to_owned()).collect::<HashSet<_>>().len();
        for mut part in parts {
            part.report.findings.sort_by_key(|finding| finding.location.span);
            all.report.findings.extend(part.report.findings);
            all.results.extend(part.results);
        }
        for findings in
            all.report.findings.chunk_by_mut(|one, other| Arc::ptr_eq(&one.location.file, &other.location.file))
        {
            let file = findings[0].location.file.clone();
            assign_fingerprints(findings, file.path(), root);
        }
        all
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.results.iter().filter(|result| result.outcome == outcome).count()
    }
}

fn wording(verdict: &Verdict, id: &str, allows_unevaluated: bool) -> Option<(Severity, String)> {
    let message = || {
        let words = on_one_line(&verdict.finish.message);
        if words.is_empty() { "it does not meet the rule".to_owned() } else { words }
    };
    Some(match (verdict.finish.outcome, verdict.blocking) {
        (Outcome::Pass | Outcome::Skip, _) => return None,
        (Outcome::Fail, true) => (Severity::Error, format!("{id} is denied: {}", message())),
        (Outcome::Fail, false) => (Severity::Warning, format!("{id} is admitted, but reported: {}", message())),
        (Outcome::Error, true) => {
            (Severity::Error, format!("{id} is denied, as the rule ends in an error: {}", message()))
        }
        (Outcome::Error, false) => {
            (Severity::Warning, format!("{id} is admitted, but the rule ends in an error: {}", message()))
        }
        (Outcome::NotEvaluated, blocking) => {
            let severity = if blocking && !allows_unevaluated { Severity::Error } else { Severity::Advice };
            (severity, format!("{id} was not evaluated: the rule needs {}", message()))
        }
    })
}
