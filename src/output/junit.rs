//! JUnit XML: a suite for each file, and a case for each finding.

use std::io::{self, Write};

use super::{Style, description, printable};
use crate::analysis::Report;
use crate::source::{Finding, Severity};

pub fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    if report.findings.is_empty() {
        // Some readers take a report without a single case for a broken one.
        let counts = r#"name="admitlint" tests="1" failures="0" errors="0""#;
        writeln!(out, "<testsuites {counts}>\n  <testsuite {counts}>")?;
        return writeln!(
            out,
            "    <testcase name=\"no findings\" classname=\"admitlint\"/>\n  </testsuite>\n</testsuites>"
        );
    }
    writeln!(out, r#"<testsuites name="admitlint" {}>"#, counts(&report.findings))?;
    for findings in report.findings.chunk_by(|one, other| one.location.path() == other.location.path()) {
        let path = escaped(&style.path(findings[0].location.path()));
        writeln!(out, r#"  <testsuite name="{path}" {} skipped="{}">"#, counts(findings), advice(findings))?;
        findings.iter().try_for_each(|finding| write_case(out, finding, &path, style))?;
        writeln!(out, "  </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn advice(findings: &[Finding]) -> usize {
    findings.iter().filter(|finding| finding.severity == Severity::Advice).count()
}

fn counts(findings: &[Finding]) -> String {
    format!(r#"tests="{}" failures="{}" errors="0""#, findings.len(), findings.len() - advice(findings))
}

fn write_case(out: &mut dyn Write, finding: &Finding, path: &str, style: Style) -> io::Result<()> {
    let name = escaped(&format!("{} at {}", finding.rule, style.place(&finding.location)));
    let line = finding.location.start().line;
    writeln!(out, r#"    <testcase name="{name}" classname="{path}" file="{path}" line="{line}">"#)?;
    let message = escaped(&finding.message);
    let text = escaped_description(finding, style);
    match finding.severity {
        Severity::Advice => writeln!(out, r#"      <skipped message="{message}">{text}</skipped>"#)?,
        severity => writeln!(out, r#"      <failure type="{severity}" message="{message}">{text}</failure>"#)?,
    }
    writeln!(out, "    </testcase>")
}

pub(super) fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    // XML has no way to write these two.
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub(super) fn escaped_description(finding: &Finding, style: Style) -> String {
    description(finding, style).iter().map(|line| escaped(line)).collect::<Vec<_>>().join("&#10;")
}
