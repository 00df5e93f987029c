//! Findings with their source, for a terminal.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::ops::Range;

use codespan_reporting::diagnostic::{self, Diagnostic, Label};
use codespan_reporting::files::{self, Files};
use codespan_reporting::term::termcolor::{Ansi, NoColor};
use codespan_reporting::term::{self, Config, WriteStyle};

use super::{Style, printable, redacted, totals};
use crate::analysis::Report;
use crate::baseline::GATE_LOOSENED;
use crate::project::parallel_map;
use crate::source::words::count;
use crate::source::{Finding, Location, Position, Safety, Severity, SourceFile};

/// A longer line, such as a whole file of JSON, is named but not shown.
const MAX_LINE_BYTES: usize = 600;
/// Of one rendered finding.
const USUAL_BYTES: usize = 1000;

/// The files that some diagnostics quote.
struct Sources<'a> {
    style: Style<'a>,
    files: Vec<(&'a SourceFile, String, Cow<'a, str>)>,
    ids: HashMap<*const SourceFile, usize>,
}

impl<'a> Sources<'a> {
    fn new(style: Style<'a>) -> Sources<'a> {
        Sources { style, files: Vec::new(), ids: HashMap::new() }
    }

    fn add(
        &mut self,
        diagnostic: &mut Diagnostic<usize>,
        location: &'a Location,
        label_style: diagnostic::LabelStyle,
        message: &str,
    ) {
        let file = &*location.file;
        let name = || printable(&self.style.path(file.path())).into_owned();
        let lines = file
            .line_span(file.line_index(location.span.start()))
            .to(file.line_span(file.line_index(location.span.end())));
        if file.text().is_empty() || file.slice(lines).lines().any(|line| line.len() > MAX_LINE_BYTES) {
            let Position { line, column } = location.start();
            return diagnostic
                .notes
                .push(format!("at {}:{line}:{column} {}", name(), printable(message)).trim_end().to_owned());
        }
        let id = *self.ids.entry(file).or_insert_with(|| {
            self.files.push((file, name(), redacted(file.text())));
            self.files.len() - 1
        });
        diagnostic.labels.push(Label::new(label_style, id, location.span.range()).with_message(printable(message)));
    }

    fn emit(&self, out: &mut Vec<u8>, diagnostic: &Diagnostic<usize>) -> io::Result<()> {
        let out: &mut dyn WriteStyle = if self.style.color { &mut Ansi::new(out) } else { &mut NoColor::new(out) };
        term::emit_to_write_style(out, &Config::default(), self, diagnostic).map_err(io::Error::other)
    }

    fn get(&self, id: usize) -> Result<&(&'a SourceFile, String, Cow<'a, str>), files::Error> {
        self.files.get(id).ok_or(files::Error::FileMissing)
    }
}

impl<'s> Files<'s> for Sources<'_> {
    type FileId = usize;
    type Name = &'s str;
    type Source = &'s str;

    fn name(&'s self, id: usize) -> Result<&'s str, files::Error> {
        Ok(&self.get(id)?.1)
    }

    fn source(&'s self, id: usize) -> Result<&'s str, files::Error> {
        Ok(&self.get(id)?.2)
    }

    fn line_index(&'s self, id: usize, offset: usize) -> Result<usize, files::Error> {
        Ok(self.get(id)?.0.line_index(offset))
    }

    fn line_range(&'s self, id: usize, line: usize) -> Result<Range<usize>, files::Error> {
        let file = self.get(id)?.0;
        Ok(file.line_start(line)..file.line_start(line + 1))
    }
}

/// Each line gets the bullet, so that none starts with users' text.
pub(super) fn help_notes(help: Option<&str>) -> impl Iterator<Item = String> {
    let lines = help.into_iter().flat_map(str::lines).enumerate();
    lines.map(|(index, line)| format!("{} {}", if index == 0 { "help:" } else { "     " }, printable(line)))
}

fn render(findings: &[Finding], style: Style) -> io::Result<Vec<u8>> {
    let (mut sources, mut rendered) = (Sources::new(style), Vec::with_capacity(findings.len() * USUAL_BYTES));
    for finding in findings {
        let severity = match finding.severity {
            Severity::Error => diagnostic::Severity::Error,
            Severity::Warning => diagnostic::Severity::Warning,
            Severity::Advice => diagnostic::Severity::Help,
        };
        let mut diagnostic =
            Diagnostic::new(severity).with_code(printable(&finding.rule)).with_message(printable(&finding.message));
        sources.add(
            &mut diagnostic,
            &finding.location,
            diagnostic::LabelStyle::Primary,
            finding.label.as_deref().unwrap_or_default(),
        );
        for related in &finding.related {
            sources.add(&mut diagnostic, &related.location, diagnostic::LabelStyle::Secondary, &related.message);
        }
        diagnostic.notes.extend(help_notes(finding.help.as_deref()));
        if let Some(fix) = &finding.fix {
            let flag = if fix.safety == Safety::Safe { "--fix" } else { "--fix --unsafe-fixes" };
            diagnostic.notes.push(format!("fix: {} (`{flag}`)", printable(&fix.title)));
        }
        let start = rendered.len();
        sources.emit(&mut rendered, &diagnostic)?;
        // The renderer has no severity called advice.
        if finding.severity == Severity::Advice
            && let Some(at) = rendered[start..].windows(4).position(|word| word == b"help")
        {
            rendered.splice(start + at..start + at + 4, *b"advice");
        }
    }
    Ok(rendered)
}

pub fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    write_findings(out, &report.findings, style)?;
    write_summary(out, report)
}

pub fn write_findings(out: &mut dyn Write, findings: &[Finding], style: Style) -> io::Result<()> {
    let by_file: Vec<&[Finding]> =
        findings.chunk_by(|one, other| one.location.path().as_os_str() == other.location.path().as_os_str()).collect();
    for rendered in parallel_map(&by_file, |findings| render(findings, style)) {
        out.write_all(&rendered?)?;
    }
    Ok(())
}

fn write_summary(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let mut by_rule: BTreeMap<(&str, Severity), usize> = BTreeMap::new();
    for finding in &report.findings {
        *by_rule.entry((&finding.rule, finding.severity)).or_default() += 1;
    }
    let mut rows: Vec<_> = by_rule.into_iter().collect();
    rows.sort_by_key(|&((rule, severity), total)| std::cmp::Reverse((rule == GATE_LOOSENED, total, severity)));
    if rows.first().is_some_and(|((rule, _), _)| *rule == GATE_LOOSENED) {
        writeln!(out, "This change loosens the gate that checks it.\n")?;
    }
    for ((rule, severity), total) in &rows {
        writeln!(out, "{total:>5}  {severity:<7}  {}", printable(rule))?;
    }
    let (gap, found) = (if rows.is_empty() { "" } else { "\n" }, totals(report));
    writeln!(out, "{gap}Checked {} in {}: {found}.", count(report.documents, "document"), count(report.files, "file"))?;
    if report.unchecked_templates > 0 {
        writeln!(out, "{} could not be read without rendering.", count(report.unchecked_templates, "template"))?;
    }
    Ok(())
}

/// The one error that ends a run.
pub fn write_error(
    out: &mut dyn Write,
    message: &str,
    location: Option<&Location>,
    help: Option<&str>,
    style: Style,
) -> io::Result<()> {
    let (mut sources, mut rendered) = (Sources::new(style), Vec::new());
    let mut lines = message.lines();
    let mut diagnostic = Diagnostic::error().with_message(printable(lines.next().unwrap_or_default()));
    if let Some(location) = location {
        sources.add(&mut diagnostic, location, diagnostic::LabelStyle::Primary, "");
    }
    diagnostic.notes.extend(lines.map(|line| printable(line).into_owned()).chain(help_notes(help)));
    sources.emit(&mut rendered, &diagnostic)?;
    out.write_all(rendered.trim_ascii_end())?;
    writeln!(out)
}
