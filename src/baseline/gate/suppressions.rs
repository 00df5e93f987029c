//! Suppression comments that a change adds, or moves to cover something else.

use std::collections::HashMap;
use std::path::Path;

use super::Loosening;
use crate::analysis::Error;
use crate::baseline::{Base, Run};
use crate::project::SUPPRESSION_MARKER;
use crate::source::{Files, Location, Text, is_manifest_path};

/// What a suppression hides, in terms that survive moved lines and a move to another file.
#[derive(PartialEq, Eq, Hash)]
struct Hidden {
    rule: Text,
    document: Option<String>,
    first_line: String,
}

fn suppressions(files: &dyn Files, path: &Path, run: &mut Run) -> Vec<(Hidden, Location)> {
    let marked = files.read(path).ok().filter(|file| file.text().contains(SUPPRESSION_MARKER));
    let Some(manifest) = marked.and_then(|file| run.manifest(file)) else { return Vec::new() };
    let (file, parsed) = (&manifest.source, manifest.parsed());
    let mut found = Vec::new();
    for suppression in &parsed.suppressions {
        let start = suppression.covers.start();
        let document = parsed.documents.get(parsed.documents.partition_point(|it| it.root().span.end() < start));
        let line = file.line(file.line_index(start));
        let first_line = line.split(" #").next().unwrap_or(line).trim();
        for rule in &suppression.rules {
            let document = document.map(|document| document.id());
            let hidden = Hidden { rule: rule.value.clone(), document, first_line: first_line.to_owned() };
            found.push((hidden, Location { file: file.clone(), span: rule.span }));
        }
    }
    found
}

pub(super) fn added(base: Base, run: &mut Run) -> Result<Vec<Loosening>, Error> {
    let is_checked = |path: &Path| run.names(path) || is_manifest_path(path) && run.takes_in(path);
    let mut changed: Vec<_> = base.changes.paths.iter().filter(|path| is_checked(path)).cloned().collect();
    let origins = base.possible_origins(run);
    let mut spare: HashMap<Hidden, usize> = HashMap::new();
    for (hidden, _) in changed.iter().chain(&origins).flat_map(|path| suppressions(base.files, path, run)) {
        *spare.entry(hidden).or_default() += 1;
    }
    // What stays in the files outside the run has not moved into it.
    changed.splice(..0, origins);
    let mut added = Vec::new();
    let written: Vec<_> = changed.iter().flat_map(|path| suppressions(run.files, path, run)).collect();
    for (hidden, location) in written {
        let path = location.path();
        match spare.get_mut(&hidden) {
            Some(left @ 1..) => *left -= 1,
            _ if !run.takes_in(path) || run.settings(path)?.is_excluded(path) => {}
            _ => added.push(Loosening { location, effect: format!("suppresses `{}` here", hidden.rule) }),
        }
    }
    Ok(added)
}
