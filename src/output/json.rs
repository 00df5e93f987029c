use std::io::{self, Write};

use serde::Serialize;

use super::Style;
use crate::analysis::Report;
use crate::source::{Finding, Location, Position, Safety, Severity};

#[derive(Serialize)]
struct JsonReport<'a> {
    version: u32,
    findings: Vec<JsonFinding<'a>>,
    summary: Summary,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    rule: &'a str,
    severity: Severity,
    message: &'a str,
    help: &'a str,
    fingerprint: &'a str,
    #[serde(flatten)]
    place: Place,
    related: Vec<JsonRelated<'a>>,
    object: Option<&'a str>,
    fix: Option<JsonFix<'a>>,
}

#[derive(Serialize)]
struct Place {
    path: String,
    start: Position,
    end: Position,
}

#[derive(Serialize)]
struct JsonRelated<'a> {
    message: &'a str,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct JsonFix<'a> {
    title: &'a str,
    safety: Safety,
}

#[derive(Serialize)]
struct Summary {
    files: usize,
    documents: usize,
    errors: usize,
    warnings: usize,
    advice: usize,
    unchecked_templates: usize,
}

fn json_finding<'a>(finding: &'a Finding, style: Style) -> JsonFinding<'a> {
    let place =
        |location: &Location| Place { path: style.path(location.path()), start: location.start(), end: location.end() };
    JsonFinding {
        rule: &finding.rule,
        severity: finding.severity,
        message: &finding.message,
        help: finding.help.as_deref().unwrap_or_default(),
        fingerprint: &finding.fingerprint,
        place: place(&finding.location),
        related: finding
            .related
            .iter()
            .map(|it| JsonRelated { message: &it.message, place: place(&it.location) })
            .collect(),
        object: finding.subject.as_ref().map(|(id, _)| id.as_str()),
        fix: finding.fix.as_ref().map(|fix| JsonFix { title: &fix.title, safety: fix.safety }),
    }
}

pub fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    let summary = Summary {
        files: report.files,
        documents: report.documents,
        errors: report.count(Severity::Error),
        warnings: report.count(Severity::Warning),
        advice: report.count(Severity::Advice),
        unchecked_templates: report.unchecked_templates,
    };
    let findings = report.findings.iter().map(|finding| json_finding(finding, style)).collect();
    write_value(out, &JsonReport { version: 1, findings, summary })
}

pub(super) fn write_value(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    // A CI runner obeys `##[command]` anywhere in a line. In JSON that can only stand in a string.
    let text = if text.contains("##[") { text.replace("##[", "##\\u005b") } else { text };
    writeln!(out, "{text}")
}
