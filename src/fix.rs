//! Applies the fixes of findings until none is left.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::analysis::{self, Error, Options, Report};
use crate::source::{Edit, Files, Finding, MemoryFiles, Safety, SourceFile, Span};
use crate::yaml;

/// One fix can uncover another, but never for long.
pub const MAX_PASSES: usize = 10;

pub struct Change {
    pub before: Arc<SourceFile>,
    pub after: Arc<SourceFile>,
    pub fixes: usize,
}

pub struct Outcome {
    pub changes: Vec<Change>,
    /// What is left once the changes are made.
    pub report: Report,
}

/// Works out the fixed files in memory. `most` is the least safe kind of fix that is applied.
pub fn fix(files: &dyn Files, paths: &[PathBuf], options: &Options, most: Safety) -> Result<Outcome, Error> {
    let mut fixed = MemoryFiles::over(files);
    let mut changes: BTreeMap<PathBuf, Change> = BTreeMap::new();
    let mut report = analysis::check(&fixed, paths, options)?;
    for _ in 0..MAX_PASSES {
        let by_file = report.findings.chunk_by(|one, other| one.location.path() == other.location.path());
        let pass: Vec<Change> = by_file.filter_map(|findings| fix_once(findings, most)).collect();
        if pass.is_empty() {
            break;
        }
        for change in pass {
            fixed.insert(change.after.clone());
            let total = changes.entry(change.after.path().to_owned()).or_insert(Change {
                before: change.before,
                after: change.after.clone(),
                fixes: 0,
            });
            (total.after, total.fixes) = (change.after, total.fixes + change.fixes);
        }
        report = analysis::check(&fixed, paths, options)?;
    }
    Ok(Outcome { changes: changes.into_values().collect(), report })
}

/// Applies those fixes of one file's findings that do not get in each other's way.
pub fn fix_once(findings: &[Finding], most: Safety) -> Option<Change> {
    let before = findings.first()?.location.file.clone();
    let mut edits: BTreeMap<Span, &Edit> = BTreeMap::new();
    let mut fixes = 0;
    for fix in findings.iter().filter_map(|finding| finding.fix.as_ref()).filter(|fix| fix.safety <= most) {
        // Edits that only touch may still depend on each other, so the later one waits for the next pass.
        let collides = |edit: &Edit| {
            let mut earlier = edits.range(..Span::at(edit.span.end() + 1));
            earlier.next_back().is_some_and(|(span, _)| span.end() >= edit.span.start())
        };
        if !fix.edits.iter().any(collides) {
            edits.extend(fix.edits.iter().map(|edit| (edit.span, edit)));
            fixes += 1;
        }
    }
    let text = (fixes > 0).then(|| Edit::apply_all(before.text(), edits.into_values()))?;
    let problems = |text: &str| yaml::parse(text, &|_| false).problems.len();
    let is_sound =
        text != before.text() && before.malformed_at().is_none() && problems(&text) <= problems(before.text());
    is_sound.then(|| Change { after: Arc::new(before.with_text(text)), before, fixes })
}
