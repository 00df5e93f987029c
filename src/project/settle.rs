//! Answers a question about some files, and reads the rest of their project only as far as the answer needs.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::topics::Topics;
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
    /// Files from elsewhere, of which only the CRDs count.
    pub crds: &'a [Arc<Manifest>],
}

impl<'a> Site<'a> {
    pub fn new(root: &'a Path, files: &'a dyn Files) -> Site<'a> {
        Site { root, files, is_checked: &|_| true, crds: &[] }
    }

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
    if items.len() < 8 {
        return items.iter().map(map).collect();
    }
    // Items differ much in cost, and a thread that is done can't take over part of a share that has begun.
    items.par_iter().with_max_len(items.len().div_ceil(128)).map(map).collect()
}

/// Asks about each target, loads the files that the answers turned out to depend on, and asks again.
pub fn settle<T: Send>(
    site: Site,
    targets: &[Arc<Manifest>],
    catalog: Catalog,
    ask: impl for<'p> Fn(&'p View<'p>, &Manifest, &'p [Arc<Document>]) -> T + Sync,
) -> Vec<Answer<T>> {
    answer(site, targets, catalog, ask).0
}

/// For work that is too slow to repeat: `probe` only asks what `work` is going to.
pub fn settle_then<T: Send>(
    site: Site,
    targets: &[Arc<Manifest>],
    catalog: Catalog,
    probe: impl for<'p> Fn(&'p View<'p>, &Manifest, &'p [Arc<Document>]) + Sync,
    work: impl for<'p> Fn(&'p View<'p>, &'p Manifest, &'p [Arc<Document>]) -> T + Sync,
) -> Vec<T> {
    let (_, loaded) = answer(site, targets, catalog, probe);
    let project = Project::new(site, &loaded);
    let indices: Vec<usize> = (0..targets.len()).collect();
    parallel_map(&indices, |&index| work(&View::new(&project), &targets[index], &project.documents[index]))
}

/// The answers, and all manifests that were loaded for them, the targets first.
fn answer<T: Send>(
    site: Site,
    targets: &[Arc<Manifest>],
    catalog: Catalog,
    ask: impl for<'p> Fn(&'p View<'p>, &Manifest, &'p [Arc<Document>]) -> T + Sync,
) -> (Vec<Answer<T>>, Vec<Arc<Manifest>>) {
    let mut loader =
        Loader { loaded: targets.to_vec(), catalog, targets: targets.iter().map(|it| it.path().as_os_str()).collect() };
    let at_once: &[Topic] = match loader.catalog {
        Catalog::Read(_) => &[Topic::Overlay, Topic::Namespace, Topic::Install],
        _ if targets.iter().any(|it| site.has_kustomization_above(it.path())) => &[Topic::Overlay],
        _ => &[],
    };
    loader.load(at_once.iter().copied().map(Demand::All).collect());
    let mut answers: Vec<Option<Answer<T>>> = targets.iter().map(|_| None).collect();
    let mut pending: Vec<usize> = (0..targets.len()).collect();
    let mut named_files = Vec::new();
    while !pending.is_empty() {
        let project = Project::new(site, &loader.loaded);
        let fresh = parallel_map(&pending, |&index| {
            let view = View::new(&project);
            let value = ask(&view, &targets[index], &project.documents[index]);
            Answer { value, demands: view.demands.take() }
        });
        named_files = project.named_files;
        let demands = loader.open_demands(fresh.iter().flat_map(|answer| &answer.demands.topics));
        pending.iter().zip(fresh).for_each(|(&index, answer)| answers[index] = Some(answer));
        let added = loader.load(demands);
        let topics = added.iter().fold(Topics::default(), |all, manifest| all.with(manifest.topics));
        let is_outdated = |answer: &Answer<T>| {
            topics.has(Topic::Overlay) || answer.demands.topics.iter().any(|demand| topics.has(demand.topic()))
        };
        pending = (0..targets.len()).filter(|&index| answers[index].as_ref().is_some_and(is_outdated)).collect();
    }
    let mut answers: Vec<Answer<T>> = answers.into_iter().flatten().collect();
    if let Some(first) = answers.first_mut() {
        first.demands.files.extend(named_files);
    }
    (answers, loader.loaded)
}

struct Loader<'a> {
    loaded: Vec<Arc<Manifest>>,
    catalog: Catalog<'a>,
    targets: HashSet<&'a OsStr>,
}

impl Loader<'_> {
    /// Past this many names of a topic, searching each file for each of them costs more than parsing the files.
    const MAX_NAMES: usize = 32;

    /// None once every manifest is loaded.
    fn open_demands<'d>(&self, demands: impl Iterator<Item = &'d Demand>) -> BTreeSet<Demand> {
        let is_exhausted = matches!(&self.catalog, Catalog::Read(waiting) if waiting.is_empty());
        if is_exhausted { BTreeSet::new() } else { demands.cloned().collect() }
    }

    /// Gives the manifests that were not loaded before.
    fn load(&mut self, demands: BTreeSet<Demand>) -> &[Arc<Manifest>] {
        if let (Catalog::Unread(read), false) = (&self.catalog, demands.is_empty()) {
            self.catalog = Catalog::Read(read());
        }
        let Catalog::Read(waiting) = &mut self.catalog else { return &[] };
        // Whatever is loaded may be patched.
        let mut wanted = vec![Demand::All(Topic::Overlay)];
        for topic in demands.iter().map(Demand::topic).collect::<BTreeSet<_>>() {
            let of_topic: Vec<&Demand> = demands.iter().filter(|demand| demand.topic() == topic).collect();
            if of_topic.len() > Self::MAX_NAMES {
                wanted.push(Demand::All(topic))
            } else {
                wanted.extend(of_topic.into_iter().cloned())
            }
        }
        let before = self.loaded.len();
        waiting.retain(|manifest| !self.targets.contains(manifest.path().as_os_str()));
        self.loaded.extend(waiting.extract_if(.., |manifest| wanted.iter().any(|demand| manifest.meets(demand))));
        &self.loaded[before..]
    }
}
