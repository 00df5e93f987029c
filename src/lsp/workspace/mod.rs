//! Everything that the editor has open, kept checked.

mod discovery;
mod ledger;
mod project;
mod violations;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use discovery::{Discovery, UsableConfigs, is_config};
use jiff::civil::Date;
use ledger::Ledger;
use project::Project;
use violations::Violations;

use super::CheckFile;
use super::buffers::Buffers;
use crate::analysis::Options;
use crate::checks::{self, Settings};
use crate::model::Document;
use crate::project::{Manifest, View};
use crate::source::{EntryKind, Finding, SourceFile, is_manifest_path};

/// How many files are checked before the server looks for messages again.
const FILES_PER_STEP: usize = 128;

pub struct Workspace {
    pub buffers: Buffers,
    options: Options,
    check_file: CheckFile,
    folders: BTreeSet<PathBuf>,
    /// By root.
    projects: BTreeMap<PathBuf, Project>,
    usable_configs: UsableConfigs,
    /// Open manifests that their project ignores or excludes.
    left_out: HashSet<PathBuf>,
    ledger: Ledger,
    pub violations: Violations,
    edited: BTreeSet<PathBuf>,
    must_read_disk: bool,
    /// The client has shown that it reports changes on disk.
    is_watched: bool,
}

/// One file with its project, for a request to ask about.
pub struct Subject<'a> {
    pub view: &'a View<'a>,
    pub documents: &'a [Arc<Document>],
    pub settings: &'a Settings,
}

impl Workspace {
    pub fn new(buffers: Buffers, options: Options, check_file: CheckFile) -> Workspace {
        Workspace {
            buffers,
            options,
            check_file,
            folders: BTreeSet::new(),
            projects: BTreeMap::new(),
            usable_configs: UsableConfigs::new(),
            left_out: HashSet::new(),
            ledger: Ledger::default(),
            violations: Violations::default(),
            edited: BTreeSet::new(),
            must_read_disk: false,
            is_watched: false,
        }
    }

    pub fn change_folders(&mut self, added: Vec<PathBuf>, removed: &[PathBuf]) {
        self.folders.retain(|folder| !removed.contains(folder));
        self.folders.extend(added);
        self.ledger.mark_all_changed();
        self.read_disk_again();
    }

    pub fn set_today(&mut self, today: Date) {
        self.must_read_disk |= std::mem::replace(&mut self.options.today, today) != today;
    }

    pub fn read_disk_again(&mut self) {
        self.must_read_disk = true;
    }

    pub fn edited(&mut self, path: PathBuf) {
        self.edited.insert(path);
    }

    pub fn opened_or_closed(&mut self, path: PathBuf) {
        self.must_read_disk |= !self.is_watched || !self.is_in_folder(&path);
        self.edited(path);
    }

    pub fn changed_on_disk(&mut self, path: PathBuf) {
        self.is_watched = true;
        if path.parent().is_some_and(|folder| folder.iter().any(|name| name == ".git")) {
            return;
        }
        self.must_read_disk |= is_config(&path, &self.options)
            || path.ends_with(".gitignore")
            || self.ledger.in_file(&path).next().is_some()
            || self.projects.values().any(|project| project.has_files_at(&path))
            || match self.buffers.files().kind(&path) {
                Some(EntryKind::Folder) => true,
                // Most JSON and YAML that tools write has nothing to do with admission.
                Some(EntryKind::File) if is_manifest_path(&path) => {
                    self.buffers.files().read(&path).map_or(true, |file| self.manifest_of(&file).is_some())
                }
                _ => path.ends_with(".git"),
            };
    }

    /// Does the most urgent work, and returns the files whose findings may have changed. `None` if all is done.
    pub fn step(&mut self) -> Option<BTreeSet<PathBuf>> {
        if !self.edited.is_empty() {
            self.check_edited();
        } else if take(&mut self.must_read_disk) {
            self.read_disk();
        } else if let Some(project) = self.projects.values_mut().find(|project| !project.stale.is_empty()) {
            let open = self.buffers.open_files().map(|file| file.path()).filter(|path| project.stale.contains(*path));
            let mut paths: Vec<PathBuf> = open.map(Path::to_owned).collect();
            if paths.is_empty() {
                paths.extend(project.stale.iter().take(FILES_PER_STEP).cloned());
            }
            project.check(self.buffers.files(), &paths, self.check_file, &mut self.ledger);
        } else {
            let changed = self.violations.step(&self.buffers, self.projects.values(), &self.ledger);
            return (!changed.is_empty()).then_some(changed);
        }
        Some(self.ledger.take_changed())
    }

    fn check_edited(&mut self) {
        let (files, edited) = (self.buffers.files(), take(&mut self.edited));
        for path in &edited {
            let manifest = files.read(path).ok().as_ref().and_then(|file| self.manifest_of(file));
            // Only a walk can tell whether a file that has just become a manifest is ignored.
            let is_new = manifest.is_some() && self.project_of(path).is_none() && !self.left_out.contains(path);
            self.must_read_disk |= is_new || is_config(path, &self.options);
            for project in self.projects.values_mut() {
                if project.is_named_file_changed(files, path) {
                    project.invalidate();
                }
                if project.owns(path) {
                    project.replace(path, manifest.clone());
                }
            }
        }
        for project in self.projects.values_mut() {
            let own: Vec<PathBuf> = edited.iter().filter(|path| project.owns(path)).cloned().collect();
            project.check(files, &own, self.check_file, &mut self.ledger);
        }
    }

    fn read_disk(&mut self) {
        let Discovery { projects, faults } =
            discovery::discover(&self.buffers, &self.folders, &self.options, &self.usable_configs);
        let mut unread: BTreeMap<PathBuf, Vec<Finding>> =
            faults.into_iter().map(|(path, it)| (path, vec![it])).collect();
        let mut known = take(&mut self.projects);
        self.usable_configs.clear();
        for (root, found) in projects {
            let settings = found.settings;
            self.usable_configs.extend(settings.config.file.clone().map(|file| (file.path().to_owned(), file)));
            for (path, error) in found.unreadable {
                unread.insert(path.clone(), checks::unreadable_file(&path, &error, &settings).findings);
            }
            let mut project = known.remove(&root).unwrap_or_else(|| Project::new(settings.clone()));
            project.update(self.buffers.files(), settings, found.manifests);
            self.projects.insert(root, project);
        }
        self.ledger.retain(|path| self.projects.values().any(|project| project.is_checked(path)));
        unread.into_iter().for_each(|(path, findings)| self.ledger.record(&path, findings));
        let is_left_out =
            |file: &&Arc<SourceFile>| self.project_of(file.path()).is_none() && self.manifest_of(file).is_some();
        self.left_out = self.buffers.open_files().filter(is_left_out).map(|file| file.path().to_owned()).collect();
    }

    fn manifest_of(&self, file: &Arc<SourceFile>) -> Option<Arc<Manifest>> {
        let custom_kinds: Vec<_> = self.projects.values().flat_map(|project| project.settings.custom_kinds()).collect();
        discovery::manifest_of(file, &custom_kinds)
    }

    fn project_of(&self, path: &Path) -> Option<&Project> {
        self.projects.values().find(|project| project.owns(path))
    }

    fn is_in_folder(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(folder))
    }

    pub fn is_checked(&self, path: &Path) -> bool {
        self.projects.values().any(|project| project.is_checked(path))
    }

    /// Nothing for the part of a project that lies outside the editor's folders, unless the file is open.
    pub fn findings_in(&self, path: &Path) -> impl Iterator<Item = &Finding> + use<'_> {
        let is_shown =
            self.is_in_folder(path) || self.buffers.version(path).is_some() || is_config(path, &self.options);
        self.ledger.in_file(path).filter(move |_| is_shown)
    }

    pub fn manifest(&self, path: &Path) -> Option<&Arc<Manifest>> {
        self.project_of(path)?.manifest(path)
    }

    /// The findings that a file would have with another text.
    pub fn findings_for(&self, file: &Arc<SourceFile>) -> Option<Vec<Finding>> {
        let project = self.project_of(file.path())?;
        Some(project.findings(self.buffers.files(), &[self.manifest_of(file)?], self.check_file).pop()?.value)
    }

    /// `None` for a file that is no manifest of any project.
    pub fn ask<T: Send>(&self, path: &Path, question: impl Fn(&Subject) -> T + Sync) -> Option<T> {
        self.answer(self.manifest(path)?, question)
    }

    /// Asks about a file as it would be with another text.
    pub fn ask_about<T: Send>(&self, file: &Arc<SourceFile>, question: impl Fn(&Subject) -> T + Sync) -> Option<T> {
        self.answer(&self.manifest_of(file)?, question)
    }

    fn answer<T: Send>(&self, manifest: &Arc<Manifest>, question: impl Fn(&Subject) -> T + Sync) -> Option<T> {
        let (project, targets) = (self.project_of(manifest.path())?, std::slice::from_ref(manifest));
        let mut answers = project.ask(self.buffers.files(), targets, |view, _, documents| {
            question(&Subject { view, documents, settings: &project.settings })
        });
        answers.pop().map(|answer| answer.value)
    }
}
