//! One project in memory, which knows what each change makes it check again.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::ledger::Ledger;
use crate::apply::PolicySet;
use crate::checks::Settings;
use crate::lsp::{CheckFile, contain};
use crate::model::Document;
use crate::project::{self, Answer, Catalog, Demand, Demands, Manifest, Site, Topic, View};
use crate::source::{Files, Finding, Location, Severity, SourceFile, Span};

pub struct Project {
    pub settings: Arc<Settings>,
    manifests: BTreeMap<PathBuf, Arc<Manifest>>,
    /// Files of the project that have stopped naming a policy type, as a half-typed one does for a moment.
    lapsed: HashSet<PathBuf>,
    /// What the findings of each file rest on, unless it is stale.
    demands: HashMap<PathBuf, BTreeSet<Demand>>,
    /// The files that were read by name, as they were then.
    named_files: HashMap<PathBuf, Option<Arc<SourceFile>>>,
    /// The files whose findings may be out of date.
    pub stale: BTreeSet<PathBuf>,
    /// Gathered when an open manifest needs them, and dropped at any change.
    policies: OnceLock<Arc<PolicySet>>,
}

fn is_same(one: Option<&Arc<SourceFile>>, other: Option<&Arc<SourceFile>>) -> bool {
    let [one, other] = [one, other].map(|file| file.map(|it| (it.text(), it.malformed_at())));
    one == other
}

fn crd_texts(settings: &Settings) -> impl Iterator<Item = &str> {
    settings.crds.iter().map(|manifest| manifest.source.text())
}

impl Project {
    pub fn new(settings: Arc<Settings>) -> Project {
        Project {
            settings,
            manifests: BTreeMap::new(),
            lapsed: HashSet::new(),
            demands: HashMap::new(),
            named_files: HashMap::new(),
            stale: BTreeSet::new(),
            policies: OnceLock::new(),
        }
    }

    pub fn manifest(&self, path: &Path) -> Option<&Arc<Manifest>> {
        self.manifests.get(path)
    }

    pub fn owns(&self, path: &Path) -> bool {
        self.manifests.contains_key(path) || self.lapsed.contains(path)
    }

    pub fn is_checked(&self, path: &Path) -> bool {
        self.manifest(path).is_some_and(|manifest| manifest.is_checkable())
    }

    /// Whether a file that matters to the project is at or below a path.
    pub fn has_files_at(&self, path: &Path) -> bool {
        let next = self.manifests.range(path.to_owned()..).next().map(|(file, _)| file);
        next.into_iter().chain(self.named_files.keys()).any(|file| file.starts_with(path))
    }

    /// Takes in a fresh reading of the whole project, and keeps what is known of the files that are the same.
    pub fn update(&mut self, files: &dyn Files, settings: Arc<Settings>, manifests: Vec<Arc<Manifest>>) {
        let has_same_settings = settings.today == self.settings.today
            && is_same(settings.config.file.as_ref(), self.settings.config.file.as_ref())
            && crd_texts(&settings).eq(crd_texts(&self.settings));
        self.settings = settings;
        self.policies.take();
        if !has_same_settings || self.named_files.keys().any(|path| self.is_named_file_changed(files, path)) {
            self.invalidate();
        }
        let found: HashSet<&Path> = manifests.iter().map(|manifest| manifest.path()).collect();
        let gone: Vec<PathBuf> =
            self.manifests.keys().filter(|path| !found.contains(path.as_path())).cloned().collect();
        gone.iter().for_each(|path| self.replace(path, None));
        manifests.iter().for_each(|manifest| self.replace(manifest.path(), Some(manifest.clone())));
        // A file that is gone may be another project's to report on now.
        self.stale.retain(|path| found.contains(path.as_path()));
        self.lapsed.clear();
    }

    pub fn is_named_file_changed(&self, files: &dyn Files, path: &Path) -> bool {
        self.named_files.get(path).is_some_and(|then| !is_same(then.as_ref(), files.read(path).ok().as_ref()))
    }

    /// Makes every file stale.
    pub fn invalidate(&mut self) {
        self.stale.extend(self.demands.drain().map(|(path, _)| path));
        self.named_files.clear();
    }

    pub fn replace(&mut self, path: &Path, new: Option<Arc<Manifest>>) {
        let old = self.manifests.get(path).cloned();
        if is_same(old.as_ref().map(|it| &it.source), new.as_ref().map(|it| &it.source)) {
            return;
        }
        let versions = || old.iter().chain(&new);
        if versions().any(|manifest| manifest.has(Topic::Overlay)) {
            self.invalidate();
        }
        let is_met = |demand: &Demand| versions().any(|manifest| manifest.meets(demand));
        let dependents = self.demands.extract_if(|file, demands| file == path || demands.iter().any(is_met));
        self.stale.extend(dependents.map(|(file, _)| file).chain([path.to_owned()]));
        match new {
            Some(manifest) => drop(self.manifests.insert(path.to_owned(), manifest)),
            None => self.lapsed.extend(self.manifests.remove_entry(path).map(|(path, _)| path)),
        }
    }

    /// Asks about some files, each of which stands in for the project's own version of it.
    pub fn ask<T: Send>(
        &self,
        files: &dyn Files,
        targets: &[Arc<Manifest>],
        question: impl for<'p> Fn(&'p View<'p>, &Manifest, &'p [Arc<Document>]) -> T + Sync,
    ) -> Vec<Answer<T>> {
        let site = Site { is_checked: &|path| self.is_checked(path), ..self.settings.site(files) };
        project::settle(site, targets, Catalog::Read(self.manifests.values().cloned().collect()), question)
    }

    /// The policies that load, once no file is stale.
    pub fn policies(&self, files: &dyn Files, ledger: &Ledger) -> Arc<PolicySet> {
        let gather = || {
            let manifests: Vec<Arc<Manifest>> = self.manifests.values().cloned().collect();
            let answers = contain(|| self.ask(files, &manifests, |_, _, documents| documents.to_vec()));
            let documents = answers.into_iter().flatten().flat_map(|answer| answer.value).collect();
            Arc::new(PolicySet::of_sound(self.settings.clone(), documents, |path| ledger.in_file(path)))
        };
        self.policies.get_or_init(gather).clone()
    }

    /// Brings the findings of some files up to date.
    pub fn check(&mut self, files: &dyn Files, paths: &[PathBuf], check_file: CheckFile, ledger: &mut Ledger) {
        let mut targets = Vec::new();
        for path in paths {
            self.stale.remove(path);
            self.policies.take();
            match self.manifests.get(path).filter(|manifest| manifest.is_checkable()) {
                Some(manifest) => targets.push(manifest.clone()),
                None => ledger.record(path, Vec::new()),
            }
        }
        for (target, Answer { value, demands }) in targets.iter().zip(self.findings(files, &targets, check_file)) {
            ledger.record(target.path(), value);
            self.demands.insert(target.path().to_owned(), demands.topics);
            for path in demands.files {
                self.named_files.entry(path).or_insert_with_key(|path| files.read(path).ok());
            }
        }
    }

    /// A panic costs only the file that it happens on its findings, and is reported there.
    pub fn findings(
        &self,
        files: &dyn Files,
        targets: &[Arc<Manifest>],
        check_file: CheckFile,
    ) -> Vec<Answer<Vec<Finding>>> {
        if targets.is_empty() {
            return Vec::new();
        }
        let answers = contain(|| {
            self.ask(files, targets, |view, manifest, documents| {
                contain(|| check_file(view, manifest, documents, &self.settings).findings)
                    .unwrap_or_else(|panic| vec![failure(manifest, &panic)])
            })
        });
        answers.unwrap_or_else(|panic| match targets {
            [only] => vec![Answer { value: vec![failure(only, &panic)], demands: Demands::default() }],
            _ => targets.chunks(1).flat_map(|target| self.findings(files, target, check_file)).collect(),
        })
    }
}

fn failure(manifest: &Manifest, panic: &str) -> Finding {
    let location = Location { file: manifest.source.clone(), span: Span::EMPTY };
    let message = format!("this file was not checked, because of a bug in admitlint: {panic}");
    Finding::new("internal-error", Severity::Error, location, message)
}
