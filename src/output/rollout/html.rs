//! One page with no scripts, which asks for no other file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::sections::{self, Section, Tone, place_name};
use crate::output::Style;
use crate::output::junit::escaped;
use crate::promote::{Rollout, RuleReport, Tally};
use crate::source::words::count;

/// Further namespaces share one column.
const MAX_COLUMNS: usize = 60;

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Partial => "partial",
        Tone::Bad => "bad",
        Tone::Plain => "plain",
    }
}

/// What a sentence has in backticks becomes code.
fn sentence(text: &str) -> String {
    let pieces: Vec<String> = text.split('`').map(escaped).collect();
    if pieces.len().is_multiple_of(2) {
        return escaped(text);
    }
    let marked = |(index, piece): (usize, String)| if index % 2 == 1 { format!("<code>{piece}</code>") } else { piece };
    pieces.into_iter().enumerate().map(marked).collect()
}

pub(super) fn write(out: &mut dyn Write, rollout: &Rollout, style: Style) -> io::Result<()> {
    let title = if rollout.rules.is_some() { "From Audit to Enforce" } else { "Policy exceptions" };
    writeln!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<link rel=\"icon\" href=\"data:,\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n</head>\n<body>\n<h1>{title}</h1>\n<p class=\"muted\">As of {}</p>",
        include_str!("page.css"),
        rollout.today
    )?;
    if let Some(rules) = &rollout.rules {
        heat_map(out, rules)?;
        table(out, &sections::verdicts(rules, style))?;
        table(out, &sections::triage(rules))?;
    }
    timeline(out, rollout)?;
    table(out, &sections::register(rollout, style))?;
    sections::shares(&rollout.register.shares).iter().try_for_each(|section| table(out, section))?;
    writeln!(out, "</body>\n</html>")
}

fn table(out: &mut dyn Write, Section { title, summary, columns, rows }: &Section) -> io::Result<()> {
    writeln!(out, "<h2>{title}</h2>\n<p class=\"muted\">{summary}</p>")?;
    if rows.is_empty() {
        return Ok(());
    }
    let details = rows.iter().any(|row| !row.details.is_empty()).then_some("Details");
    let heads: String =
        columns.iter().copied().chain(details).map(|it| format!("<th scope=\"col\">{it}</th>")).collect();
    writeln!(
        out,
        "<div class=\"scroll\" tabindex=\"0\"><table class=\"list\">\n<thead><tr>{heads}</tr></thead>\n<tbody>"
    )?;
    for row in rows {
        let cells: String = row.cells.iter().map(|cell| format!("<td>{}</td>", escaped(cell))).collect();
        let items: String = row.details.iter().map(|it| format!("<li>{}</li>", sentence(it))).collect();
        let last = details.map(|_| format!("<td><ul>{items}</ul></td>")).unwrap_or_default();
        writeln!(out, "<tr class=\"{}\">{cells}{last}</tr>", class(row.tone))?;
    }
    writeln!(out, "</tbody></table></div>")
}

fn heat_cell<'t>(place: &str, tallies: impl Iterator<Item = &'t Tally>) -> String {
    let (failing, targets) =
        tallies.fold((0, 0), |(failing, targets), it| (failing + it.failing(), targets + it.targets()));
    let (class, text) = match (failing * 3).div_ceil(targets.max(1)) {
        _ if targets == 0 => return "<td></td>".to_owned(),
        0 => ("h0".to_owned(), "✓".to_owned()),
        third => (format!("h{third}"), failing.to_string()),
    };
    format!("<td class=\"{class}\" title=\"{}: {failing} of {targets} fail\">{text}</td>", escaped(place))
}

fn heat_map(out: &mut dyn Write, rules: &[RuleReport]) -> io::Result<()> {
    let mut totals: BTreeMap<&str, usize> = BTreeMap::new();
    for (name, tally) in rules.iter().flat_map(|it| &it.triage.namespaces) {
        *totals.entry(name).or_default() += tally.failing();
    }
    let mut names: Vec<&str> = totals.keys().copied().collect();
    names.sort_by_key(|name| Reverse(totals[name]));
    let others = names.split_off(names.len().min(MAX_COLUMNS));
    let rest = (!others.is_empty()).then(|| count(others.len(), "other"));
    let heads = names.iter().map(|name| place_name(name)).chain(rest.as_deref());
    let heads: String = heads.map(|name| format!("<th scope=\"col\"><span>{}</span></th>", escaped(name))).collect();
    writeln!(
        out,
        "<h2>Failing workloads by rule and namespace</h2>\n<p class=\"muted legend\"><b class=\"h0\">✓</b> none \
         <b class=\"h1\"></b> up to a third <b class=\"h2\"></b> up to two thirds <b class=\"h3\"></b> more than that \
         <b></b> no result</p>\n<div class=\"scroll fit\" tabindex=\"0\"><table class=\"heat\">\n\
         <thead><tr><th scope=\"col\">Rule</th><th scope=\"col\">Verdict</th>{heads}</tr></thead>\n<tbody>"
    )?;
    for RuleReport { triage, verdict } in rules {
        let (word, tone) = verdict.as_ref().map_or(("not given", Tone::Plain), sections::verdict_words);
        let cells = names.iter().map(|name| heat_cell(place_name(name), triage.namespaces.get(*name).into_iter()));
        let last =
            rest.iter().map(|rest| heat_cell(rest, others.iter().filter_map(|name| triage.namespaces.get(*name))));
        let (name, cells) = (escaped(&triage.name()), cells.chain(last).collect::<String>());
        writeln!(
            out,
            "<tr class=\"{}\"><th scope=\"row\" title=\"{name}\">{name}</th><td>{word}</td>{cells}</tr>",
            class(tone)
        )?;
    }
    writeln!(out, "</tbody></table></div>")
}

/// A bar for each exception, from today to its expiry.
fn timeline(out: &mut dyn Write, rollout: &Rollout) -> io::Result<()> {
    /// Bars are cut at these days from today, so that one stray date does not squeeze the rest.
    const REACH: (i32, i32) = (-90, 400);
    let entries = &rollout.register.entries;
    if entries.is_empty() {
        return Ok(());
    }
    let days = || entries.iter().filter_map(|it| it.days_left);
    let (first, last) = (days().min().unwrap_or(0).clamp(REACH.0, 0), days().max().unwrap_or(0).clamp(30, REACH.1));
    let at = |day: i32| f64::from(day.clamp(first, last) - first) * 100.0 / f64::from(last - first);
    writeln!(
        out,
        "<h2>Expiry timeline</h2>\n<p class=\"muted\">The line is today, and the right edge is {last} days on.</p>\n\
         <div class=\"scroll\" tabindex=\"0\"><table class=\"timeline\" style=\"--today:{:.1}%\"><tbody>",
        at(0)
    )?;
    for entry in entries {
        let days = |number: i32| count(number.unsigned_abs() as usize, "day");
        let (end, note, kind) = match entry.days_left {
            Some(left @ ..0) => (left, format!(", {} ago", days(left)), ""),
            Some(left) => (left, format!(", in {}", days(left)), ""),
            None => (last, String::new(), " open"),
        };
        let (start, width) = (at(end.min(0)), (at(end) - at(0)).abs());
        writeln!(
            out,
            "<tr class=\"{}\"><th scope=\"row\">{}</th><td>{}{note}</td>\
             <td class=\"track\"><div class=\"bar{kind}\" style=\"margin-left:{start:.1}%;width:{width:.1}%\"></div></td></tr>",
            class(sections::entry_tone(rollout, entry)),
            escaped(&entry.name),
            sections::expiry(entry),
        )?;
    }
    writeln!(out, "</tbody></table></div>")
}
