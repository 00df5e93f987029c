//! What became of each expected result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::Document;
use crate::source::words::{on_one_line, rule_name};
use crate::source::{Finding, Location, Related, Severity, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    /// It is about something that is not evaluated, so it neither passed nor failed.
    Unsupported,
}

/// One expected result: of one rule on one resource, or of one of gator's cases.
#[derive(Clone, Debug)]
pub struct Case {
    /// For gator, the name of the test.
    pub policy: Text,
    pub rule: Text,
    /// For gator, the name of the case.
    pub resource: String,
    pub status: Status,
    /// Why it did not pass, or what is worth knowing of a pass.
    pub message: String,
    pub location: Location,
    pub related: Vec<Related>,
}

/// A rule that a suite loads.
#[derive(Clone, Debug)]
pub struct Tested {
    pub policy: Text,
    pub rule: Text,
    pub location: Location,
    /// Whether a test expects it to fail, and it does.
    pub is_made_to_fail: bool,
}

#[derive(Debug)]
pub struct Suite {
    pub path: PathBuf,
    pub cases: Vec<Case>,
    /// Why it, or a part of it, could not be run.
    pub faults: Vec<Finding>,
    pub(super) rules: Vec<Tested>,
}

#[derive(Debug)]
pub struct Report {
    pub suites: Vec<Suite>,
}

impl Case {
    pub(super) fn passed((policy, rule): (&str, &str), resource: impl Into<String>, location: Location) -> Case {
        let (policy, rule, resource) = (policy.into(), rule.into(), resource.into());
        Case { policy, rule, resource, status: Status::Passed, message: String::new(), location, related: Vec::new() }
    }

    pub(super) fn ending(self, status: Status, message: impl AsRef<str>) -> Case {
        Case { status, message: on_one_line(message.as_ref()), ..self }
    }

    pub fn name(&self) -> String {
        let rule = rule_name(&self.policy, &self.rule);
        if self.resource.is_empty() { rule } else { format!("{rule} on {}", self.resource) }
    }

    pub fn finding(&self) -> Finding {
        let message = format!("{}: {}", self.resource, self.message);
        let finding =
            Finding::new(rule_name(&self.policy, &self.rule), Severity::Error, self.location.clone(), message);
        Finding { related: self.related.clone(), ..finding }
    }
}

impl Tested {
    pub(super) fn new(document: &Document, rule: &str, is_made_to_fail: bool) -> Tested {
        let names = document.root().at("spec.rules").items().iter().map(|it| it.get("name"));
        let span =
            names.into_iter().find(|name| name.as_str() == Some(rule)).map_or(document.name_span(), |it| it.span);
        let (policy, location) = (document.written_name().into(), document.locate(span));
        Tested { policy, rule: rule.into(), location, is_made_to_fail }
    }

    pub fn name(&self) -> String {
        rule_name(&self.policy, &self.rule)
    }
}

impl Suite {
    pub(super) fn new(path: &Path) -> Suite {
        Suite { path: path.to_owned(), cases: Vec::new(), faults: Vec::new(), rules: Vec::new() }
    }

    pub fn count(&self, status: Status) -> usize {
        self.cases.iter().filter(|case| case.status == status).count()
    }
}

impl Report {
    pub fn count(&self, status: Status) -> usize {
        self.suites.iter().map(|suite| suite.count(status)).sum()
    }

    pub fn broken_suites(&self) -> usize {
        self.suites.iter().filter(|suite| !suite.faults.is_empty()).count()
    }

    /// The rules that no test of any suite makes fail.
    pub fn never_failing(&self) -> Vec<&Tested> {
        let mut by_place = BTreeMap::new();
        for rule in self.suites.iter().flat_map(|suite| &suite.rules) {
            let known = by_place.entry((rule.location.path(), rule.location.span, &rule.rule)).or_insert(rule);
            *known = if rule.is_made_to_fail { rule } else { known };
        }
        by_place.into_values().filter(|rule| !rule.is_made_to_fail).collect()
    }
}
