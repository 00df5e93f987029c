//! GitLab's Code Quality report.

use std::io::{self, Write};

use serde::Serialize;

use super::{Style, json};
use crate::analysis::Report;
use crate::source::{Finding, Severity};

#[derive(Serialize)]
struct Entry<'a> {
    description: &'a str,
    check_name: &'a str,
    fingerprint: String,
    severity: &'static str,
    location: Place,
}

#[derive(Serialize)]
struct Place {
    path: String,
    lines: Lines,
}

#[derive(Serialize)]
struct Lines {
    begin: usize,
    end: usize,
}

fn entry<'a>(finding: &'a Finding, style: Style) -> Entry<'a> {
    let location = &finding.location;
    Entry {
        description: &finding.message,
        check_name: &finding.rule,
        fingerprint: style.fingerprint(finding),
        severity: match finding.severity {
            Severity::Error => "critical",
            Severity::Warning => "major",
            Severity::Advice => "info",
        },
        location: Place {
            path: style.path(location.path()),
            lines: Lines { begin: location.start().line, end: location.end().line },
        },
    }
}

pub fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    json::write_value(out, &report.findings.iter().map(|finding| entry(finding, style)).collect::<Vec<_>>())
}
