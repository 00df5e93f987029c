//! The triage, the verdicts and the register of exceptions.

mod html;
mod sections;

use std::io::{self, Write};

use sections::{Row, Section, Tone, sections};
use serde::Serialize;

use super::json::write_value;
use super::markdown::escape::prose;
use super::{Style, printable};
use crate::checks::exceptions::End;
use crate::promote::{Entry, Rollout, RuleReport, Share, Triage, Verdict};
use crate::source::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RolloutFormat {
    /// Tables for a terminal
    #[value(alias = "table")]
    Human,
    /// One object, for scripts
    Json,
    /// Tables for a CI job or a ticket
    Markdown,
    /// One page that needs no other file
    Html,
}

pub fn write_rollout(out: &mut dyn Write, format: RolloutFormat, rollout: &Rollout, style: Style) -> io::Result<()> {
    let each = |out: &mut dyn Write, write: fn(&mut dyn Write, &Section, Style) -> io::Result<()>| {
        sections(rollout, style).iter().enumerate().try_for_each(|(index, section)| {
            out.write_all(if index > 0 { b"\n" } else { b"" })?;
            write(out, section, style)
        })
    };
    match format {
        RolloutFormat::Human => each(out, write_text),
        RolloutFormat::Markdown => each(out, write_markdown),
        RolloutFormat::Json => write_json(out, rollout, style),
        RolloutFormat::Html => html::write(out, rollout, style),
    }
}

fn write_text(out: &mut dyn Write, section: &Section, style: Style) -> io::Result<()> {
    let paint =
        |code: &str, text: &str| if style.color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() };
    writeln!(out, "{}: {}", paint("1", section.title), section.summary)?;
    let head = Row {
        cells: section.columns.iter().map(|it| it.to_uppercase()).collect(),
        details: Vec::new(),
        tone: Tone::Plain,
    };
    let rows = || [&head].into_iter().filter(|_| !section.rows.is_empty()).chain(&section.rows);
    let width =
        |column: usize| rows().map(|row| printable(&row.cells[column]).chars().count()).max().unwrap_or_default();
    let widths: Vec<usize> = (0..section.columns.len()).map(width).collect();
    for row in rows() {
        let cells = row
            .cells
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}", printable(cell), width = (*width).min(100)));
        let line = cells.collect::<Vec<_>>().join("  ");
        let code = match row.tone {
            Tone::Good => "32",
            Tone::Partial => "33",
            Tone::Bad => "31",
            Tone::Plain => "0",
        };
        // A line that starts with `::` is a command to GitHub's runner.
        let lead = if line.trim_start().starts_with("::") { "\\" } else { "" };
        writeln!(out, "  {lead}{}", paint(code, line.trim_end()))?;
        row.details.iter().try_for_each(|detail| writeln!(out, "    - {}", printable(detail)))?;
    }
    Ok(())
}

fn write_markdown(out: &mut dyn Write, section: &Section, _: Style) -> io::Result<()> {
    writeln!(out, "### {}\n\n{}", section.title, section.summary)?;
    if section.rows.is_empty() {
        return Ok(());
    }
    // A bar ends a cell even inside code, and a backslash before it would undo the one that is added.
    let cell = |text: &String| prose(text).replace("\\|", "\\ |").replace('|', "\\|");
    writeln!(out, "\n| {} | Details |\n{}|", section.columns.join(" | "), "|---".repeat(section.columns.len() + 1))?;
    section.rows.iter().try_for_each(|row| {
        let [cells, details] = [&row.cells, &row.details].map(|texts| texts.iter().map(cell).collect::<Vec<_>>());
        writeln!(out, "| {} | {} |", cells.join(" | "), details.join("<br>"))
    })
}

#[derive(Serialize)]
struct Placed<T> {
    #[serde(flatten)]
    item: T,
    path: String,
    line: usize,
}

#[derive(Serialize)]
struct JsonRule<'a> {
    #[serde(flatten)]
    verdict: Option<Placed<&'a Verdict>>,
    #[serde(flatten)]
    triage: &'a Triage,
}

#[derive(Serialize)]
struct JsonException<'a> {
    #[serde(flatten)]
    entry: Placed<&'a Entry>,
    /// A date, `unreadable` or null.
    expires: Option<String>,
    due: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    version: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<Vec<JsonRule<'a>>>,
    exceptions: Vec<JsonException<'a>>,
    shares: &'a [Share],
}

fn write_json<'a>(out: &mut dyn Write, rollout: &'a Rollout, style: Style) -> io::Result<()> {
    fn placed<T>(item: T, location: &Location, style: Style) -> Placed<T> {
        Placed { item, path: style.path(location.path()), line: location.start().line }
    }
    let rule = |RuleReport { triage, verdict }: &'a RuleReport| JsonRule {
        verdict: verdict.as_ref().map(|it| placed(it, &it.location, style)),
        triage,
    };
    let exception = |entry: &'a Entry| JsonException {
        entry: placed(entry, &entry.location, style),
        expires: (entry.end != End::Never).then(|| sections::expiry(entry)),
        due: rollout.is_due(entry),
    };
    let rules = rollout.rules.as_ref().map(|rules| rules.iter().map(rule).collect());
    let exceptions = rollout.register.entries.iter().map(exception).collect();
    write_value(out, &Json { version: 1, rules, exceptions, shares: &rollout.register.shares })
}
