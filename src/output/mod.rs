//! Results as text and as data.

mod diff;
mod human;
mod json;
mod safe_text;

use std::io::{self, Write};
use std::path::Path;

pub use diff::write_diff;
pub use human::write_error;
pub use safe_text::{printable, redacted};

use crate::analysis::Report;
use crate::source::{Position, slash_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Source snippets, and a summary by rule
    Human,
    /// One line per finding
    Concise,
    Json,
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
}

pub fn write(out: &mut dyn Write, format: Format, report: &Report, style: Style) -> io::Result<()> {
    match format {
        Format::Human => human::write(out, report, style),
        Format::Concise => write_concise(out, report, style),
        Format::Json => json::write(out, report, style),
    }
}

fn write_concise(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    for finding in &report.findings {
        let (path, Position { line, column }) = (style.path(finding.location.path()), finding.location.start());
        // A line that starts with `::` is a command to GitHub's runner.
        let lead = if path.trim_start().starts_with(':') { "./" } else { "" };
        let line = format!("{lead}{path}:{line}:{column}: {}[{}]: {}", finding.severity, finding.rule, finding.message);
        writeln!(out, "{}", printable(&line))?;
    }
    Ok(())
}
