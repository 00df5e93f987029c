//! The results of test suites, as text, JSON and JUnit XML.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::junit::{escaped, escaped_description};
use super::{Style, printable, write_findings};
use crate::source::words::count;
use crate::source::{Finding, Location};
use crate::suite::{Case, Report, Status, Suite};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TestFormat {
    /// Failures with their source, and a summary
    Human,
    /// One object with every result, for scripts
    Json,
    /// JUnit XML, with a case for each expected result
    Junit,
}

pub fn write_tests(out: &mut dyn Write, format: TestFormat, report: &Report, style: Style) -> io::Result<()> {
    match format {
        TestFormat::Human => write_human(out, report, style),
        TestFormat::Json => super::json::write_value(out, &as_json(report, style)),
        TestFormat::Junit => write_junit(out, report, style),
    }
}

fn write_human(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    let cases = |status| report.suites.iter().flat_map(|suite| &suite.cases).filter(move |it| it.status == status);
    let faults = report.suites.iter().flat_map(|suite| suite.faults.iter().cloned());
    write_findings(out, &cases(Status::Failed).map(Case::finding).chain(faults).collect::<Vec<Finding>>(), style)?;
    let unsupported = cases(Status::Unsupported).map(|it| (&it.location, format!("{}: {}", it.name(), it.message)));
    write_list(out, "Unsupported:", unsupported.collect(), style)?;
    let never_failing = report.never_failing().into_iter().map(|rule| (&rule.location, rule.name()));
    write_list(out, "No test makes these rules fail:", never_failing.collect(), style)?;
    let [passed, failed, unsupported] =
        [Status::Passed, Status::Failed, Status::Unsupported].map(|it| report.count(it));
    let suites = count(report.suites.len(), "suite");
    writeln!(out, "Tested {suites}: {passed} passed, {failed} failed, {unsupported} unsupported.")
}

fn write_list(out: &mut dyn Write, heading: &str, rows: Vec<(&Location, String)>, style: Style) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "{heading}")?;
    for (location, text) in rows {
        writeln!(out, "- {}", printable(&format!("{}: {text}", style.place(location))))?;
    }
    writeln!(out)
}

fn as_json(report: &Report, style: Style) -> Value {
    let placed = |location: &Location, mut fields: Value| {
        fields["path"] = style.path(location.path()).into();
        (fields["start"], fields["end"]) = (json!(location.start()), json!(location.end()));
        fields
    };
    let result = |Case { policy, rule, resource, status, message, location, .. }: &Case| {
        let (policy, rule) = (policy.as_str(), rule.as_str());
        placed(
            location,
            json!({"policy": policy, "rule": rule, "resource": resource, "status": status, "message": message}),
        )
    };
    let faults = report.suites.iter().flat_map(|suite| suite.faults.iter().map(move |fault| (suite, fault)));
    let faults = faults
        .map(|(suite, it)| placed(&it.location, json!({"suite": style.path(&suite.path), "message": it.message})));
    let never_failing = report.never_failing().into_iter();
    let never_failing = never_failing.map(|it| placed(&it.location, json!({"policy": *it.policy, "rule": *it.rule})));
    json!({
        "version": 1,
        "results": report.suites.iter().flat_map(|suite| &suite.cases).map(result).collect::<Value>(),
        "errors": faults.collect::<Value>(),
        "never_failing": never_failing.collect::<Value>(),
        "summary": {
            "suites": report.suites.len(),
            "broken_suites": report.broken_suites(),
            "passed": report.count(Status::Passed),
            "failed": report.count(Status::Failed),
            "unsupported": report.count(Status::Unsupported),
        },
    })
}

fn counts(suites: &[Suite]) -> String {
    let total = |number: &dyn Fn(&Suite) -> usize| suites.iter().map(number).sum::<usize>();
    let (errors, failures) = (total(&|it| it.faults.len()), total(&|it| it.count(Status::Failed)));
    let (tests, skipped) = (total(&|it| it.cases.len()) + errors, total(&|it| it.count(Status::Unsupported)));
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}""#)
}

fn write_junit(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="admitlint" {}>"#, counts(&report.suites))?;
    for suite in &report.suites {
        let path = escaped(&style.path(&suite.path));
        writeln!(out, r#"  <testsuite name="{path}" {}>"#, counts(std::slice::from_ref(suite)))?;
        let cases = suite.cases.iter().map(|case| {
            let element = match case.status {
                Status::Passed => None,
                Status::Failed => Some("failure"),
                Status::Unsupported => Some("skipped"),
            };
            (case.name(), element, case.finding())
        });
        let faults = suite
            .faults
            .iter()
            .map(|it| (format!("{} at {}", it.rule, style.place(&it.location)), Some("error"), it.clone()));
        for (name, element, finding) in cases.chain(faults) {
            let (file, line) = (escaped(&style.path(finding.location.path())), finding.location.start().line);
            write!(out, r#"    <testcase name="{}" classname="{path}" file="{file}" line="{line}""#, escaped(&name))?;
            let Some(element) = element else {
                writeln!(out, "/>")?;
                continue;
            };
            let text = escaped_description(&finding, style);
            let message = escaped(&finding.message);
            writeln!(out, ">\n      <{element} message=\"{message}\">{text}</{element}>\n    </testcase>")?;
        }
        writeln!(out, "  </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}
