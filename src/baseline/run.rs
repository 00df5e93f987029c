use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::digest;
use crate::analysis::{Error, Options, Roots};
use crate::checks::{Rule, Settings};
use crate::config::Level;
use crate::project::Manifest;
use crate::source::{EntryKind, Files, Finding, Location, Severity, SourceFile, slash_path};

/// What a run was asked to check, and with which settings.
pub struct Run<'a> {
    pub files: &'a dyn Files,
    pub paths: &'a [PathBuf],
    pub options: &'a Options,
    roots: Roots<'a>,
    named: HashSet<&'a Path>,
}

impl<'a> Run<'a> {
    pub fn new(files: &'a dyn Files, paths: &'a [PathBuf], options: &'a Options) -> Run<'a> {
        let named = paths.iter().map(PathBuf::as_path).collect();
        Run { files, paths, options, roots: Roots::new(files, options), named }
    }

    /// Whether a path is one of those asked for, or lies below one.
    pub(super) fn takes_in(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.named.contains(above))
    }

    pub(super) fn names(&self, path: &Path) -> bool {
        self.named.contains(path)
    }

    pub(super) fn root_of(&mut self, path: &Path) -> Arc<Path> {
        let is_folder = self.files.kind(path) == Some(EntryKind::Folder);
        let folder = path.parent().filter(|_| !is_folder).unwrap_or(path);
        self.roots.root_of(folder).unwrap_or_else(|| folder.into())
    }

    pub(super) fn settings(&mut self, path: &Path) -> Result<Arc<Settings>, Error> {
        let root = self.root_of(path);
        self.roots.settings(&root)
    }

    /// `None` if neither a built-in rule nor one of the team's own has anything to do with the file.
    pub(super) fn manifest(&mut self, file: Arc<SourceFile>) -> Option<Arc<Manifest>> {
        let kinds = self.settings(file.path()).map(|settings| settings.custom_kinds()).unwrap_or_default();
        Manifest::sniff_for(file, &kinds)
    }

    /// The level of a built-in rule in a file.
    pub(super) fn level(&mut self, id: &str, path: &Path) -> Result<Level, Error> {
        let Some(rule) = Rule::named(id) else { return Ok(Level::Off) };
        Ok(self.settings(path)?.level(rule, path).unwrap_or(Level::On(rule.severity)))
    }

    /// A finding that is about the gate, not about a document. `about` tells it from the others in its file.
    pub(super) fn finding(&mut self, rule: &'static str, location: Location, message: String, about: &str) -> Finding {
        let path = slash_path(location.path(), &self.root_of(location.path()));
        let identity = format!("{rule}\n{about}\n0");
        let fingerprint = digest([path.as_str(), &identity]);
        Finding { identity, fingerprint, ..Finding::new(rule, Severity::Advice, location, message) }
    }
}
