//! Findings as Markdown, for job summaries and for comments on a pull request.

pub(super) mod escape;
mod suggestion;

use std::io::{self, Write};

use escape::{block, code, prose};
pub use suggestion::Suggestion;

use super::{Style, totals, worst_first};
use crate::analysis::Report;
use crate::baseline::GATE_LOOSENED;
use crate::source::words::count;
use crate::source::{Finding, Location, Safety};

/// A step summary on GitHub holds 1 MiB.
pub(super) const MAX_JOB_SUMMARY_BYTES: usize = 1_000_000;
const MAX_RELATED: usize = 5;

pub(super) fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    out.write_all(summary(report, &|_| false, MAX_JOB_SUMMARY_BYTES, style).as_bytes())
}

/// A whole report, cut to a size. A finding that has a comment of its own gets a single line.
pub fn summary(report: &Report, has_comment: &dyn Fn(&Finding) -> bool, max_bytes: usize, style: Style) -> String {
    const CLOSING_BYTES: usize = 300;
    let (gate, others): (Vec<_>, Vec<_>) =
        worst_first(&report.findings).into_iter().partition(|finding| finding.rule == GATE_LOOSENED);
    let (commented, uncommented): (Vec<_>, Vec<_>) = others.into_iter().partition(|finding| has_comment(finding));
    let sections = [
        ("This change loosens the gate that checks it", gate),
        ("Findings", uncommented),
        ("Findings with a comment in the diff", commented),
    ];
    let mut text = format!("## admitlint: {}\n", totals(report));
    let mut shown = 0;
    'sections: for (title, findings) in sections {
        for (index, finding) in findings.into_iter().enumerate() {
            let heading = if index == 0 { format!("\n### {title}\n\n") } else { String::new() };
            let item = item(finding, !has_comment(finding), style);
            if text.len() + heading.len() + item.len() + CLOSING_BYTES > max_bytes {
                break 'sections;
            }
            text.extend([heading, item]);
            shown += 1;
        }
    }
    if shown < report.findings.len() {
        let left_out = count(report.findings.len() - shown, "more finding");
        text += &format!("\n{left_out} did not fit within the size limit. The `human` and `json` formats hold all.\n");
    }
    text + &format!("\nChecked {} in {}.\n", count(report.documents, "document"), count(report.files, "file"))
}

fn item(finding: &Finding, with_details: bool, style: Style) -> String {
    let (place, message) = (place(&finding.location, style), prose(&finding.message));
    let details = if with_details { details(finding, style) } else { Vec::new() };
    let details: String = details.iter().map(|detail| format!("  - {}\n", detail.replace('\n', "\n  "))).collect();
    format!("- {} in {place}: {message}\n{details}", title(finding))
}

fn title(finding: &Finding) -> String {
    format!("**{}** {}", finding.severity, code(&finding.rule))
}

fn place(location: &Location, style: Style) -> String {
    code(&style.line(location))
}

/// Items of a list, without their bullets.
fn details(finding: &Finding, style: Style) -> Vec<String> {
    let label = finding.label.iter().map(|label| format!("Here: {}", prose(label)));
    let related = finding.related.iter().take(MAX_RELATED);
    let related = related.map(|it| format!("See {}: {}", place(&it.location, style), prose(&it.message)));
    let help = finding.help.iter().map(|help| match help.split_once('\n') {
        Some((first, rest)) => format!("Help: {}\n{}", prose(first), block(rest)),
        None => format!("Help: {}", prose(help)),
    });
    label.chain(related).chain(help).collect()
}

/// One finding as a comment on its line.
pub fn comment(finding: &Finding, style: Style) -> String {
    let fix = finding.fix.iter().map(|fix| {
        let effect = match fix.safety {
            Safety::Safe => "Every verdict stays the same (`admitlint check --fix`).",
            Safety::Unsafe => "**This changes what is admitted** (`admitlint check --fix --unsafe-fixes`).",
        };
        format!("Fix: {}. {effect}", prose(&fix.title))
    });
    let details: String = details(finding, style).into_iter().chain(fix).map(|it| format!("- {it}\n")).collect();
    format!("{}: {}\n\n{details}", title(finding), prose(&finding.message))
}
