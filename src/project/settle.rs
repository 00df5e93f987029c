//! Answers a question about some files, and reads the rest of their project only as far as the answer needs.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Demand, Demands, Manifest, Project, Topic, View};
use crate::model::Document;
use crate::model::kustomization::Kustomization;
use crate::source::{Files, SourceFile};

/// Where a project lies.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub root: &'a Path,
    pub files: &'a dyn Files,
    /// Whether the run reports on a file.
    pub is_checked: &'a (dyn Fn(&Path) -> bool + Sync),
}

impl Site<'_> {
    /// Reads a file that another one names. Nothing outside the project can be named.
    pub(super) fn read(&self, path: &Path) -> Option<Arc<SourceFile>> {
        path.starts_with(self.root).then(|| self.files.read(path).ok()).flatten()
    }

    fn has_kustomization_above(&self, file: &Path) -> bool {
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root));
        folders.any(|folder| Kustomization::FILE_NAMES.iter().any(|name| self.files.kind(&folder.join(name)).is_some()))
    }
}

/// The manifests of a project. Those that are asked about may be among them.
pub enum Catalog<'a> {
    Read(Vec<Arc<Manifest>>),
    /// Finding them takes a walk through the whole project.
    Unread(&'a dyn Fn() -> Vec<Arc<Manifest>>),
}

pub struct Answer<T> {
    pub value: T,
    pub demands: Demands,
}

/// Maps in parallel, unless there is too little to be worth starting threads.
pub fn parallel_map<'a, T: Sync, U: Send>(items: &'a [T], map: impl Fn(&'a T) -> U + Send + Sync) -> Vec<U> {
    if items.len() < 8 { items.iter().map(map).collect() } else { items.par_iter().map(map).collect() }
}

/// Asks about each target, loads the files that the answers turned out to depend on, and asks again.
pub fn settle<T: Send>(
    site: Site,
    targets: &[Arc<Manifest>],
    catalog: Catalog,
    ask: impl for<'p> Fn(&'p View<'p>, &Manifest, &'p [Arc<Document>]) -> T + Sync,
) -> Vec<Answer<T>> {
    let mut loader =
        Loader { loaded: targets.to_vec(), catalog, targets: targets.iter().map(|it| it.path()).collect() };
    match loader.catalog {
        Catalog::Read(_) => loader.load([Topic::Overlay, Topic::Namespace, Topic::Install].map(Demand::All).into()),
        _ if targets.iter().any(|it| site.has_kustomization_above(it.path())) => {
            loader.load([Demand::All(Topic::Overlay)].into())
        }
        _ => false,
    };
    let indexes: Vec<usize> = (0..targets.len()).collect();
    loop {
        let project = Project::new(site, &loader.loaded);
        let mut answers = parallel_map(&indexes, |&index| {
            let view = View::new(&project);
            let value = ask(&view, &targets[index], &project.documents[index]);
            Answer { value, demands: view.demands.take() }
        });
        if let Some(first) = answers.first_mut() {
            first.demands.files.extend(project.named_files.iter().cloned());
        }
        drop(project);
        let demands: BTreeSet<Demand> = answers.iter().flat_map(|answer| &answer.demands.topics).cloned().collect();
        if demands.is_empty() || !loader.load(demands) {
            return answers;
        }
    }
}

struct Loader<'a> {
    loaded: Vec<Arc<Manifest>>,
    catalog: Catalog<'a>,
    targets: HashSet<&'a Path>,
}

impl Loader<'_> {
    /// Past this many names, searching each file for each of them costs more than parsing the files.
    const MAX_NAMES: usize = 32;

    /// Whether there was anything more to load.
    fn load(&mut self, mut demands: BTreeSet<Demand>) -> bool {
        if let Catalog::Unread(read) = self.catalog {
            self.catalog = Catalog::Read(read());
        }
        let Catalog::Read(waiting) = &mut self.catalog else { return false };
        if demands.len() > Self::MAX_NAMES {
            demands =
                demands.into_iter().map(|(Demand::All(topic) | Demand::Named(topic, _))| Demand::All(topic)).collect();
        }
        // Whatever is loaded may be patched.
        demands.insert(Demand::All(Topic::Overlay));
        let before = self.loaded.len();
        let wanted = waiting.extract_if(.., |manifest| demands.iter().any(|demand| manifest.meets(demand)));
        self.loaded.extend(wanted.filter(|manifest| !self.targets.contains(manifest.path())));
        self.loaded.len() > before
    }
}
