//! Workflow commands that GitHub Actions shows as annotations.

use std::io::{self, Write};

use super::{Style, description, printable, totals, worst_first, write_concise};
use crate::analysis::Report;
use crate::baseline::GATE_LOOSENED;
use crate::source::words::count;
use crate::source::{Finding, Severity};

/// A step shows this many annotations of each level, and drops the rest without a word.
const MAX_PER_LEVEL: usize = 10;

pub fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    let mut left_out: Vec<&Finding> = Vec::new();
    for level in worst_first(&report.findings).chunk_by_mut(|one, other| one.severity == other.severity) {
        level.sort_by_key(|finding| finding.rule != GATE_LOOSENED);
        let (shown, rest) = level.split_at(level.len().min(MAX_PER_LEVEL));
        shown.iter().try_for_each(|finding| write_annotation(out, finding, style))?;
        left_out.extend(rest);
    }
    if !left_out.is_empty() {
        let (all, rest) = (totals(report), count(left_out.len(), "finding"));
        writeln!(out, "Found {all}. A step shows {MAX_PER_LEVEL} annotations of each level, which left out {rest}:")?;
    }
    left_out.iter().try_for_each(|finding| write_concise(out, finding, style))
}

fn write_annotation(out: &mut dyn Write, finding: &Finding, style: Style) -> io::Result<()> {
    let level = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Advice => "notice",
    };
    let (start, end) = (finding.location.start(), finding.location.end());
    let file = property(&style.path(finding.location.path()));
    write!(out, "::{level} file={file},line={},endLine={}", start.line, end.line)?;
    // The runner discards columns on an annotation of several lines.
    if start.line == end.line {
        write!(out, ",col={},endColumn={}", start.column, end.column)?;
    }
    writeln!(out, ",title={}::{}", property(&finding.rule), data(&description(finding, style).join("\n")))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&printable(text)).replace(':', "%3A").replace(',', "%2C")
}
