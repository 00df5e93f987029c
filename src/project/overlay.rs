//! Follows kustomizations from a file upwards, to find out which of its fields are decided elsewhere.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Manifest, Site, Topic, patch};
use crate::lang::Glob;
use crate::model::kustomization::{Change, Kustomization, PatchSource};
use crate::model::{Document, Header, Object};
use crate::source::{SourceFile, normalize};
use crate::yaml::{self, Tree};

pub struct Overlays<'a> {
    site: Site<'a>,
    layers: Vec<Layer<'a>>,
    /// The layers that name a file or a folder as a resource.
    users: HashMap<PathBuf, Vec<usize>>,
    /// The layers that take in everything below a folder.
    sweepers: HashMap<PathBuf, Vec<usize>>,
    by_folder: HashMap<&'a Path, usize>,
    /// Files that are no whole objects, each with the patches that name it.
    partial_files: HashMap<PathBuf, Vec<&'a PatchSource>>,
    partial_patterns: Vec<Glob>,
    files_read: Mutex<BTreeSet<PathBuf>>,
}

struct Layer<'a> {
    document: &'a Document,
    kustomization: &'a Kustomization,
    /// What its paths are relative to.
    folder: PathBuf,
    changes: OnceLock<Vec<Change>>,
}

impl Layer<'_> {
    fn is_buildable(&self) -> bool {
        self.kustomization.source_path.is_none() && matches!(self.document.header.kind.as_str(), "Kustomization" | "")
    }

    fn resolve(&self, path: &str) -> PathBuf {
        normalize(&self.folder.join(path))
    }
}

impl<'a> Overlays<'a> {
    pub fn new(site: Site<'a>, manifests: &'a [Arc<Manifest>]) -> Overlays<'a> {
        let mut overlays = Overlays {
            site,
            layers: Vec::new(),
            users: HashMap::new(),
            sweepers: HashMap::new(),
            by_folder: HashMap::new(),
            partial_files: HashMap::new(),
            partial_patterns: Vec::new(),
            files_read: Mutex::default(),
        };
        let documents = manifests.iter().filter(|it| it.has(Topic::Overlay)).flat_map(|it| &it.parsed().documents);
        for document in documents {
            if let (Object::Kustomization(kustomization), Some(folder)) =
                (&document.object, document.file.path().parent())
            {
                overlays.add(document, kustomization, folder);
            }
        }
        overlays
    }

    fn add(&mut self, document: &'a Document, kustomization: &'a Kustomization, folder: &'a Path) {
        let index = self.layers.len();
        let swept = kustomization
            .source_path
            .as_ref()
            .map(|path| normalize(&self.site.root.join(path.trim_start_matches('/'))));
        match &swept {
            Some(swept) => self.sweepers.entry(swept.clone()).or_default().push(index),
            None if kustomization.assertions.is_empty() => drop(self.by_folder.insert(folder, index)),
            None => {}
        }
        let layer =
            Layer { document, kustomization, folder: swept.unwrap_or(folder.to_owned()), changes: OnceLock::new() };
        for path in kustomization.resources.iter().chain(&kustomization.components) {
            self.users.entry(layer.resolve(path)).or_default().push(index);
        }
        for (patch, path) in kustomization.patches.iter().filter_map(|patch| Some((patch, patch.file.as_ref()?))) {
            self.partial_files.entry(layer.resolve(path)).or_default().push(patch);
        }
        for path in &kustomization.assertions {
            match Glob::has_wildcard(path) {
                true => self.partial_patterns.push(Glob::new(&layer.resolve(path).to_string_lossy())),
                false => drop(self.partial_files.entry(layer.resolve(path)).or_default()),
            }
        }
        self.layers.push(layer);
    }

    pub fn into_files_read(self) -> Vec<PathBuf> {
        self.files_read.into_inner().unwrap_or_default().into_iter().collect()
    }

    /// Whether a file is a patch, or what a test compares with.
    pub fn is_partial(&self, path: &Path) -> bool {
        self.partial_files.contains_key(path) && !self.users.contains_key(path)
            || self.partial_patterns.iter().any(|pattern| pattern.matches(&path.to_string_lossy()))
    }

    /// Whether Kustomize reads the file when it builds one of the kustomizations.
    pub fn is_built(&self, path: &Path) -> bool {
        self.layers_above(path).into_iter().any(|index| self.layers[index].is_buildable())
    }

    /// The folders of the kustomizations that no other one builds on.
    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        let tops = self.layers.iter().filter(|layer| layer.is_buildable() && !self.is_built(&layer.folder));
        tops.map(|layer| layer.folder.as_path())
    }

    /// A manifest's documents: partial if it is a patch, and else without what the layers above it change.
    pub fn documents_of(&self, manifest: &Manifest) -> Vec<Arc<Document>> {
        let (path, documents) = (manifest.path(), &manifest.parsed().documents);
        if self.layers.is_empty() || manifest.parsed().is_rendered {
            return documents.clone();
        }
        if let Some(source) =
            self.partial_files.get(path).and_then(|it| it.first()).filter(|_| manifest.has(Topic::JsonPatch))
        {
            return fragments(
                &manifest.source,
                yaml::parse(manifest.source.text(), &yaml::Node::is_list).trees,
                source,
            );
        }
        let is_partial = self.is_partial(path);
        let layers = self.layers_above(path);
        let overlaid = |document: &Arc<Document>| match &document.object {
            Object::Kustomization(kustomization) => {
                kustomization.patches.iter().flat_map(|patch| inline_fragments(document, patch)).collect()
            }
            _ if is_partial => {
                document.with_root(patch::opened(document.root()), true).map(Arc::new).into_iter().collect()
            }
            _ => vec![self.changed(document, &layers)],
        };
        documents.iter().flat_map(overlaid).collect()
    }

    fn changed(&self, document: &Arc<Document>, layers: &[usize]) -> Arc<Document> {
        let changes = layers.iter().flat_map(|&layer| self.changes_of(&self.layers[layer]));
        let fitting = changes.filter(|change| change.target.fits(&document.header.kind, document.meta.name.as_str()));
        let root = fitting.fold(None, |changed: Option<yaml::Node>, change| {
            patch::apply(changed.as_ref().unwrap_or(document.root()), &change.path, &change.effect).or(changed)
        });
        root.and_then(|root| document.with_root(root, document.partial)).map_or_else(|| document.clone(), Arc::new)
    }

    /// Every layer that a file passes through, with the components of each.
    fn layers_above(&self, file: &Path) -> Vec<usize> {
        let users_of = |path: &Path| -> Vec<usize> {
            let sweepers =
                path.ancestors().filter(|_| !self.sweepers.is_empty()).filter_map(|it| self.sweepers.get(it));
            self.users.get(path).into_iter().chain(sweepers).flatten().copied().collect()
        };
        let mut found = BTreeSet::new();
        let mut pending = users_of(file);
        while let Some(index) = pending.pop() {
            if found.insert(index) && self.layers[index].kustomization.source_path.is_none() {
                pending.extend(users_of(&self.layers[index].folder));
            }
        }
        pending.extend(&found);
        while let Some(layer) = pending.pop().map(|index| &self.layers[index]) {
            let components =
                layer.kustomization.components.iter().filter_map(|it| self.by_folder.get(layer.resolve(it).as_path()));
            pending.extend(components.filter(|&&component| found.insert(component)));
        }
        found.into_iter().collect()
    }

    fn changes_of<'s>(&'s self, layer: &'s Layer) -> &'s [Change] {
        layer.changes.get_or_init(|| {
            let mut changes = self.own_changes(layer, layer.kustomization, &layer.document.file);
            for (file, trees) in
                layer.kustomization.transformer_files.iter().filter_map(|path| self.read(&layer.resolve(path)))
            {
                for tree in trees {
                    changes.extend(self.own_changes(layer, &Kustomization::read_transformer(&tree.root), &file));
                }
            }
            changes
        })
    }

    fn own_changes(&self, layer: &Layer, kustomization: &Kustomization, file: &SourceFile) -> Vec<Change> {
        let mut changes = kustomization.changes.clone();
        for source in &kustomization.patches {
            let trees = match (&source.inline, &source.file) {
                (Some(inline), _) if inline.is_unknown() => vec![unknown_patch()],
                (Some(inline), _) if inline.as_str().is_none() => {
                    vec![Tree { root: inline.clone(), ..unknown_patch() }]
                }
                (Some(inline), _) => yaml::parse_embedded(inline, file.text()).trees,
                (None, Some(path)) => {
                    self.read(&layer.resolve(path)).map_or_else(|| vec![unknown_patch()], |(_, trees)| trees)
                }
                (None, None) => Vec::new(),
            };
            // A patch that can't be read could change anything in its target, but without one it may well be meant
            // for some other kind of object.
            let readable = trees.iter().filter(|tree| source.target.is_given || tree.root.is_map());
            changes.extend(readable.flat_map(|tree| patch::changes(&tree.root, &source.target)));
        }
        changes
    }

    fn read(&self, path: &Path) -> Option<(Arc<SourceFile>, Vec<Tree>)> {
        self.files_read.lock().ok()?.insert(path.to_owned());
        let file = self.site.read(path)?;
        let stream = yaml::parse(file.text(), &|root| !root.is_absent());
        stream.problems.is_empty().then_some((file, stream.trees))
    }
}

/// The folders of the kustomizations to build so that each wanted policy is seen as it is deployed: those that no
/// other one builds on. A wanted kustomization counts as its own top unless another wanted one builds on it.
pub fn top_kustomizations(
    site: Site,
    manifests: &[Arc<Manifest>],
    is_wanted: &dyn Fn(&Path) -> bool,
) -> BTreeSet<PathBuf> {
    let overlays = Overlays::new(site, manifests);
    let is_buildable = |layer: &&Layer| layer.is_buildable();
    let users = |layer: &Layer| {
        overlays
            .users
            .get(&layer.folder)
            .into_iter()
            .flatten()
            .map(|&index| &overlays.layers[index])
            .collect::<Vec<_>>()
    };
    let mut tops = BTreeSet::new();
    for policy in manifests.iter().filter(|manifest| manifest.holds_policy()) {
        let mut above: Vec<&Layer> = overlays
            .layers_above(policy.path())
            .into_iter()
            .map(|index| &overlays.layers[index])
            .filter(is_buildable)
            .collect();
        let has_wanted_layer = above.iter().any(|layer| is_wanted(&layer.folder));
        let counts =
            |layer: &&Layer| if has_wanted_layer { is_wanted(&layer.folder) } else { is_wanted(policy.path()) };
        above.retain(|layer| counts(layer) && !users(layer).iter().any(|user| is_buildable(user) && counts(user)));
        tops.extend(above.into_iter().map(|layer| layer.folder.clone()));
    }
    tops
}

/// Stands for a patch whose content is not known: it replaces everything that decides a verdict.
fn unknown_patch() -> Tree {
    let text =
        "[{op: replace, path: /spec}, {op: replace, path: /webhooks}, {op: replace, path: /metadata/annotations}]";
    let empty =
        || Tree { root: yaml::Node::new(yaml::Value::Null, Default::default()), shared: Vec::new(), tags: Vec::new() };
    yaml::parse(text, &|_| true).trees.pop().unwrap_or_else(empty)
}

/// The content of a patch that is written inside a kustomization, as partial documents.
fn inline_fragments(kustomization: &Document, source: &PatchSource) -> Vec<Arc<Document>> {
    let Some(inline) = &source.inline else { return Vec::new() };
    fragments(&kustomization.file, yaml::parse_embedded(inline, kustomization.file.text()).trees, source)
}

fn fragments(file: &Arc<SourceFile>, trees: Vec<Tree>, source: &PatchSource) -> Vec<Arc<Document>> {
    let mut documents = Vec::new();
    for tree in trees {
        let parts = match tree.root.is_list() {
            true => patch::json_fragments(&tree.root, &source.target),
            false => vec![(Header::read(&tree.root), patch::opened(&tree.root))],
        };
        let read = parts
            .into_iter()
            .filter_map(|(header, root)| Document::read(file, Tree { root, ..tree.clone() }, header, true));
        documents.extend(read.filter(Document::is_policy).map(Arc::new));
    }
    documents
}
