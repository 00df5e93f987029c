//! Compares the findings of the work tree with those of a base revision.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::accept::Contents;
use super::{Changes, Run};
use crate::analysis::{self, Error};
use crate::config;
use crate::source::{
    EntryKind, Files, Finding, ReadError, RenderJob, Rendered, Severity, SourceFile, is_manifest_path,
};

const EXPIRED: &str = "expired-exception";

/// The revision that a change started from.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub files: &'a dyn Files,
    pub changes: &'a Changes,
}

#[derive(Debug, Default)]
pub struct Compared {
    /// What the change brings.
    pub new: Vec<Finding>,
    /// Expired exceptions that the change leaves as they were, as advice.
    pub standing: Vec<Finding>,
    /// How many other findings were there before.
    pub old: usize,
}

/// The files of the base with the work tree's `lint.toml` files, so that a changed setting makes no old finding new.
struct WithHeadSettings<'a> {
    base: Base<'a>,
    head: &'a dyn Files,
}

impl Files for WithHeadSettings<'_> {
    fn work_tree(&self) -> Option<&dyn Files> {
        self.base.files.work_tree()
    }

    fn kind(&self, path: &Path) -> Option<EntryKind> {
        match path.ends_with(config::FILE_NAME) {
            true => self.head.kind(self.settings_path(path)),
            false => self.base.files.kind(path),
        }
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        self.base.files.list(folder)
    }

    fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError> {
        match path.ends_with(config::FILE_NAME) {
            true => Ok(Arc::new(SourceFile::new(path, self.head.read(self.settings_path(path))?.text()))),
            false => self.base.files.read(path),
        }
    }

    fn render(&self, job: &RenderJob) -> Result<Vec<Rendered>, String> {
        self.base.files.render(job)
    }
}

impl WithHeadSettings<'_> {
    /// A project that was moved as a whole keeps its settings.
    fn settings_path<'p>(&'p self, path: &'p Path) -> &'p Path {
        Some(self.base.changes.new_path(path)).filter(|new| new.ends_with(config::FILE_NAME)).unwrap_or(path)
    }
}

impl Base<'_> {
    /// What the same run would have found at the base.
    pub fn findings(self, run: &mut Run) -> Result<Vec<Finding>, Error> {
        let files = WithHeadSettings { base: self, head: run.files };
        let mut paths = run.paths.to_vec();
        paths.extend(self.possible_origins(run));
        paths.retain(|path| files.kind(path).is_some());
        Ok(analysis::check(&files, &paths, run.options)?.findings)
    }

    /// Changed files outside the run's paths, from which a document may have moved into them.
    pub(super) fn possible_origins(self, run: &mut Run) -> Vec<PathBuf> {
        let roots: HashSet<Arc<Path>> = run.paths.iter().map(|path| run.root_of(path)).collect();
        let mut is_origin = |path: &Path| {
            is_manifest_path(path)
                && !run.takes_in(path)
                && (run.takes_in(self.changes.new_path(path)) || roots.contains(&run.root_of(path)))
        };
        self.changes.paths.iter().filter(|path| is_origin(path)).cloned().collect()
    }

    pub fn compare(self, before: &[Finding], after: Vec<Finding>, run: &mut Run) -> Compared {
        let mut pairs = Pairs { earlier: vec![None; after.len()], unpaired: before.iter().collect(), after: &after };
        let moved = |old: &'_ Finding| self.changes.new_path(old.location.path()).to_owned();
        let stays = |new: &'_ Finding| new.location.path().to_owned();
        // Findings that are alike are told apart by the text of their line, as far as that goes.
        pairs.pair(|old| (moved(old), likeness(old), line(old)), |new| (stays(new), likeness(new), line(new)));
        pairs.pair(|old| (moved(old), likeness(old)), |new| (stays(new), likeness(new)));
        let mut documents = Documents::default();
        pairs.unpaired.retain(|old| old.subject.as_ref().is_some_and(|(id, _)| !documents.has(moved(old), id, run)));
        pairs.pair(likeness, likeness);

        let (mut old_contents, mut new_contents) = (Contents::default(), Contents::default());
        let mut is_worse = |old: &Finding, new: &Finding| {
            let is_touched = || !subject_text(old).lines().eq(subject_text(new).lines());
            // An unreadable file can hide any new fault, so whoever edits it has to mend it.
            new.severity > old.severity
                || new.rule == EXPIRED && is_touched()
                || old_contents.of(old) != new_contents.of(new)
        };
        let mut compared = Compared::default();
        for (earlier, mut finding) in pairs.earlier.into_iter().zip(after) {
            match earlier.filter(|old| !is_worse(old, &finding)) {
                None => compared.new.push(finding),
                Some(_) if finding.rule == EXPIRED => {
                    finding
                        .severity(Severity::Advice)
                        .label("this change does not touch it, so it does not fail the run");
                    compared.standing.push(finding);
                }
                Some(_) => compared.old += 1,
            }
        }
        compared
    }
}

fn subject_text(finding: &Finding) -> &str {
    let file = &finding.location.file;
    finding.subject.as_ref().map_or(file.text(), |(_, span)| file.slice(*span))
}

/// The identity without the number that tells alike findings apart, which shifts when one is added.
fn likeness(finding: &Finding) -> &str {
    finding.identity.rsplit_once('\n').map_or(&finding.identity, |(likeness, _)| likeness)
}

fn line(finding: &Finding) -> &str {
    const COMPARED_BYTES: usize = 200;
    let file = &finding.location.file;
    let line = file.line(file.line_index(finding.location.span.start())).trim();
    &line[..line.floor_char_boundary(COMPARED_BYTES)]
}

/// Gives each finding of the work tree at most one finding of the base.
struct Pairs<'old, 'new> {
    after: &'new [Finding],
    earlier: Vec<Option<&'old Finding>>,
    unpaired: Vec<&'old Finding>,
}

impl<'old: 'new, 'new> Pairs<'old, 'new> {
    fn pair<K: Eq + Hash>(&mut self, old_key: impl Fn(&'new Finding) -> K, new_key: impl Fn(&'new Finding) -> K) {
        let mut waiting: HashMap<K, Vec<usize>> = HashMap::new();
        for (index, new) in self.after.iter().enumerate().rev().filter(|(index, _)| self.earlier[*index].is_none()) {
            waiting.entry(new_key(new)).or_default().push(index);
        }
        self.unpaired.retain(|old| {
            let index = waiting.get_mut(&old_key(old)).and_then(Vec::pop);
            index.inspect(|&index| self.earlier[index] = Some(old)).is_none()
        });
    }
}

/// Which documents the files of the work tree hold.
#[derive(Default)]
struct Documents {
    ids: HashMap<PathBuf, HashSet<String>>,
}

impl Documents {
    fn has(&mut self, path: PathBuf, id: &str, run: &mut Run) -> bool {
        let read = |path: &PathBuf| {
            let manifest = run.files.read(path).ok().and_then(|file| run.manifest(file));
            manifest.iter().flat_map(|it| &it.parsed().documents).map(|document| document.id()).collect()
        };
        self.ids.entry(path).or_insert_with_key(read).contains(id)
    }
}
