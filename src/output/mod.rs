//! Results as text and as data.

mod changes;
mod diff;
mod github;
mod gitlab;
mod human;
mod json;
mod junit;
pub mod markdown;
mod policy_report;
mod rollout;
mod safe_text;
mod sarif;
mod suites;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

pub use changes::{DiffFormat, changes_as_markdown, write_changes};
pub use diff::write_diff;
pub use human::{write_error, write_findings};
pub use policy_report::write_policy_report;
pub use rollout::{RolloutFormat, write_rollout};
pub use safe_text::{printable, redacted};
pub use suites::{TestFormat, write_tests};

use crate::analysis::Report;
use crate::baseline::digest;
use crate::source::words::{and_list, count};
use crate::source::{Finding, Location, Position, Severity, slash_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Source snippets, and a summary by rule
    Human,
    /// One line per finding
    Concise,
    /// One object, for scripts
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
    /// A GitLab Code Quality report
    Gitlab,
    /// JUnit XML, with a suite for each file
    Junit,
    /// A summary for a CI job or a comment
    Markdown,
}

impl Format {
    /// Whether its reader is a forge, which looks for paths from the root of the repository.
    pub fn is_read_by_forge(self) -> bool {
        matches!(self, Format::Sarif | Format::Github | Format::Gitlab)
    }
}

/// How results are shown.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    /// Paths are written relative to this folder.
    pub base: &'a Path,
    pub color: bool,
}

impl Style<'_> {
    pub fn path(&self, path: &Path) -> String {
        let up = self.base.ancestors().position(|folder| path.starts_with(folder) && folder.parent().is_some());
        match up.and_then(|up| Some((up, self.base.ancestors().nth(up)?))) {
            Some((up, folder)) => "../".repeat(up) + &slash_path(path, folder),
            None => slash_path(path, self.base),
        }
    }

    /// `path:line:column`.
    fn place(&self, location: &Location) -> String {
        let Position { line, column } = location.start();
        format!("{}:{line}:{column}", self.path(location.path()))
    }

    /// `path:line`.
    fn line(&self, location: &Location) -> String {
        format!("{}:{}", self.path(location.path()), location.start().line)
    }

    /// A fingerprint that is unique even in a report on several projects.
    pub fn fingerprint(&self, finding: &Finding) -> String {
        digest([self.path(finding.location.path()).as_str(), &finding.identity])
    }
}

pub fn write(out: &mut dyn Write, format: Format, report: &Report, style: Style) -> io::Result<()> {
    match format {
        Format::Human => human::write(out, report, style),
        Format::Concise => report.findings.iter().try_for_each(|finding| write_concise(out, finding, style)),
        Format::Json => json::write(out, report, style),
        Format::Sarif => sarif::write(out, report, style),
        Format::Github => github::write(out, report, style),
        Format::Gitlab => gitlab::write(out, report, style),
        Format::Junit => junit::write(out, report, style),
        Format::Markdown => markdown::write(out, report, style),
    }
}

fn write_concise(out: &mut dyn Write, finding: &Finding, style: Style) -> io::Result<()> {
    let place = style.place(&finding.location);
    // A line that starts with `::` is a command to GitHub's runner.
    let lead = if place.trim_start().starts_with(':') { "./" } else { "" };
    let line = format!("{lead}{place}: {}[{}]: {}", finding.severity, finding.rule, finding.message);
    writeln!(out, "{}", printable(&line))
}

/// The order for a reader that shows only so many findings.
pub fn worst_first<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<&'a Finding> {
    let mut findings: Vec<&Finding> = findings.into_iter().collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

/// "2 errors and 1 advice", or "no findings".
fn totals(report: &Report) -> String {
    let phrase = |severity| match report.count(severity) {
        0 => None,
        total if severity == Severity::Advice => Some(format!("{total} advice")),
        total => Some(count(total, &severity.to_string())),
    };
    if report.findings.is_empty() {
        return "no findings".to_owned();
    }
    and_list([Severity::Error, Severity::Warning, Severity::Advice].into_iter().filter_map(phrase))
}

/// A finding's message, related places and help as printable lines, for formats with one field of text.
fn description(finding: &Finding, style: Style) -> Vec<String> {
    let related = finding.related.iter().map(|it| format!("see {}: {}", style.place(&it.location), it.message));
    let lines = [finding.message.clone()].into_iter().chain(finding.label.clone()).chain(related);
    lines.map(|line| printable(&line).into_owned()).chain(human::help_notes(finding.help.as_deref())).collect()
}
