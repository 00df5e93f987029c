//! The policies of one revision, each with the documents that bear on it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::identity::{digest, of_data, templating};
use crate::analysis::{self, ConfigChoice, Error, Options, Roots, Workspace};
use crate::apply::{Resource, loading_options, param_kinds, params_among, skipped, stops_loading};
use crate::baseline::{Base, Changes};
use crate::checks::Settings;
use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::lang::Glob;
use crate::model::kyverno::AUTOGEN_ANNOTATION;
use crate::model::{Document, Family, Object};
use crate::project::{Manifest, shared_depth};
use crate::scope::Scope;
use crate::source::{
    EntryKind, Files, Finding, ReadError, RenderJob, Rendered, SourceFile, Text, hash, is_named_by, is_test_material,
};
use crate::yaml::{Node, Problem};

pub struct Snapshot {
    pub projects: Vec<Project>,
    /// Why changed files do not load.
    pub faults: Vec<Finding>,
    paths: Vec<PathBuf>,
}

pub struct Project {
    pub settings: Arc<Settings>,
    pub manifests: Vec<Arc<Manifest>>,
    /// Patches are among them.
    pub documents: Vec<Arc<Document>>,
    /// The ConfigMaps, params and Namespaces that policies may look up.
    pub objects: Vec<Resource>,
    /// What Kyverno and Gatekeeper let through unseen.
    pub skipped: [Scope; 2],
}

/// A policy, or an exception or a binding whose policy is not in the project.
pub struct Unit<'s> {
    pub main: &'s Document,
    /// Its bindings, exceptions and template.
    pub members: Vec<&'s Document>,
    pub objects: Vec<&'s Resource>,
    pub project: &'s Project,
    pub digest: u64,
}

/// The base revision, with what is unchanged read from the work tree, which is much faster.
struct Shortcut<'a> {
    base: Base<'a>,
    head: &'a dyn Files,
}

impl Files for Shortcut<'_> {
    fn work_tree(&self) -> Option<&dyn Files> {
        self.base.files.work_tree()
    }

    fn kind(&self, path: &Path) -> Option<EntryKind> {
        self.base.files.kind(path)
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        self.base.files.list(folder)
    }

    fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError> {
        let is_unchanged =
            !path.ancestors().any(|it| self.base.changes.paths.contains(it)) && self.base.files.is_plain_file(path);
        is_unchanged.then(|| self.head.read(path).ok()).flatten().map_or_else(|| self.base.files.read(path), Ok)
    }

    fn render(&self, job: &RenderJob) -> Result<Vec<Rendered>, String> {
        self.base.files.render(job)
    }
}

impl Snapshot {
    pub fn both(
        (base, head): (Base, &dyn Files),
        paths: &[PathBuf],
        options: &Options,
    ) -> Result<[Snapshot; 2], Error> {
        let (options, earlier) = (loading_options(options), Shortcut { base, head });
        if let Some(path) = paths.iter().find(|path| head.kind(path).or(earlier.kind(path)).is_none()) {
            return Err(Error::Read { path: path.clone(), error: ReadError::Missing });
        }
        let mut finder = Roots::new(head, &options);
        let roots: BTreeSet<PathBuf> =
            paths.iter().map(|path| finder.root_of(path).map_or(path.clone(), |it| it.to_path_buf())).collect();
        let load = |files: &dyn Files, options: &Options| {
            analysis::load(
                files,
                &Vec::from_iter(roots.iter().filter(|root| files.kind(root).is_some()).cloned()),
                options,
            )
        };
        let (now, then) = rayon::join(|| load(head, &options), || load(&earlier, &options));
        let (now, mut then) = match then {
            // The change may be the one that mends the settings.
            Err(Error::Config(_)) => {
                (now?, load(&earlier, &Options { config: ConfigChoice::Defaults, ..options.clone() })?)
            }
            then => (now?, then?),
        };
        if options.render.is_none() {
            let parsed: HashMap<&Path, &Arc<Manifest>> =
                now.iter().flat_map(|it| &it.manifests).map(|it| (it.path(), it)).collect();
            for manifest in then.iter_mut().flat_map(|workspace| &mut workspace.manifests) {
                let same = parsed.get(manifest.path()).filter(|it| it.source.text() == manifest.source.text());
                same.into_iter().for_each(|same| *manifest = Arc::clone(same));
            }
        }
        Ok([Snapshot::of(then, &earlier, paths, base.changes)?, Snapshot::of(now, head, paths, base.changes)?])
    }

    fn of(
        workspaces: Vec<Workspace>,
        files: &dyn Files,
        paths: &[PathBuf],
        changes: &Changes,
    ) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot { projects: Vec::new(), faults: Vec::new(), paths: paths.to_vec() };
        for mut workspace in workspaces {
            let root = workspace.settings.root.clone();
            let is_deployed = |file: &Path| !is_test_material(file, &root) || snapshot.is_wanted(file);
            workspace.manifests.retain(|manifest| is_deployed(manifest.path()));
            let is_hidden_change = |path: &Path| changes.paths.contains(path) && snapshot.is_wanted(path);
            if let Some((path, error)) = workspace.unreadable.iter().find(|(path, _)| is_hidden_change(path)).cloned() {
                return Err(Error::Read { path, error });
            }
            let alone = workspace.partly_on_its_own(files, &|path| changes.paths.contains(path));
            snapshot.faults.extend(alone.findings.into_iter().filter(stops_loading));
            let whole: Vec<Arc<Document>> = alone.documents.iter().filter(|it| !it.partial).cloned().collect();
            let is_object = |it: &&Arc<Document>| matches!(it.header.kind.as_str(), "ConfigMap" | "Namespace");
            let mut objects: Vec<Resource> = whole
                .iter()
                .filter(is_object)
                .map(|it| Resource { file: it.file.clone(), root: it.root().clone() })
                .collect();
            let takes_others = |it: &&Arc<Document>| param_kinds(it).any(|kind| kind != "ConfigMap");
            let params =
                params_among(files, &[root.to_path_buf()], &Vec::from_iter(whole.iter().filter(takes_others).cloned()));
            objects.extend(params.into_iter().filter(|it| it.root.get("kind").as_str() != Some("ConfigMap")));
            let Workspace { settings, manifests, .. } = workspace;
            snapshot.projects.push(Project {
                skipped: skipped(&settings, &whole),
                settings,
                manifests,
                documents: alone.documents,
                objects,
            });
        }
        Ok(snapshot)
    }

    pub fn is_wanted(&self, file: &Path) -> bool {
        is_named_by(file, &self.paths)
    }

    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.projects.iter().flat_map(|project| &project.documents).map(Arc::as_ref)
    }

    pub fn wanted_policies(&self) -> usize {
        self.documents().filter(|it| it.is_policy() && self.is_wanted(it.file.path())).count()
    }

    /// The changed files of policy with a part that can't be parsed.
    pub fn unparsed<'s>(&'s self, changes: &'s Changes) -> impl Iterator<Item = (&'s Manifest, &'s Problem)> {
        let all = self.projects.iter().flat_map(|it| &it.manifests);
        let changed = all.filter(|it| it.holds_policy() && changes.paths.contains(it.path()));
        changed.filter_map(|manifest| Some((&**manifest, manifest.parsed().problems.first()?)))
    }

    /// Less those in a file that one of the revisions can't parse, which would else seem added or removed.
    pub fn units<'s>(&'s self, revisions: [&Snapshot; 2], changes: &Changes) -> Vec<Unit<'s>> {
        let unparsed: BTreeSet<&Path> = revisions
            .into_iter()
            .flat_map(|it| it.unparsed(changes))
            .map(|(it, _)| changes.new_path(it.path()))
            .collect();
        let is_parsed = |unit: &Unit| !unparsed.contains(changes.new_path(unit.main.file.path()));
        self.projects.iter().flat_map(Project::units).filter(is_parsed).collect()
    }
}

/// Of several that are alike, those that lie closest to a document.
fn nearest<'p, T>(mut found: Vec<T>, to: &Document, path: impl Fn(&T) -> &'p Path) -> Vec<T> {
    let depth = |it: &T| shared_depth(path(it), to.file.path());
    let deepest = found.iter().map(depth).max();
    found.retain(|it| Some(depth(it)) == deepest);
    found
}

impl Project {
    fn units(&self) -> Vec<Unit<'_>> {
        let documents: Vec<&Document> =
            self.documents.iter().map(Arc::as_ref).filter(|it| !it.partial && it.is_policy()).collect();
        let mut defined: HashMap<(Family, Text), Vec<usize>> = HashMap::new();
        for (index, symbol) in documents.iter().enumerate().filter_map(|(index, it)| Some((index, it.definition()?))) {
            defined.entry((symbol.family, symbol.name.as_str().into())).or_default().push(index);
        }
        let (mut members, mut is_member) =
            (vec![Vec::<&Document>::new(); documents.len()], vec![false; documents.len()]);
        for (index, document) in documents.iter().enumerate() {
            let references = document.references();
            let mut is_resolved = !references.is_empty();
            for symbol in references {
                // Two names that templates decide whole need not be the same.
                let named = |name: &Glob| {
                    defined
                        .get(&(symbol.family.clone(), name.as_str().into()))
                        .filter(|_| !name.fits_every_name())
                        .cloned()
                };
                let found = nearest(named(&symbol.name).unwrap_or_default(), document, |it| documents[*it].file.path());
                is_resolved &= !found.is_empty();
                for other in
                    found.into_iter().take(if symbol.family == Family::ConstraintKind { 1 } else { usize::MAX })
                {
                    let (owner, member) =
                        if symbol.family == Family::ConstraintKind { (index, other) } else { (other, index) };
                    if !members[owner].iter().any(|known| std::ptr::eq(*known, documents[member])) {
                        members[owner].push(documents[member]);
                    }
                }
            }
            is_member[index] = is_resolved && !matches!(document.object, Object::Constraint(_));
        }
        let is_main =
            |index: &usize| !is_member[*index] && !matches!(documents[*index].object, Object::ConstraintTemplate(_));
        (0..documents.len())
            .filter(is_main)
            .map(|index| self.unit(documents[index], std::mem::take(&mut members[index])))
            .collect()
    }

    fn unit<'s>(&'s self, main: &'s Document, members: Vec<&'s Document>) -> Unit<'s> {
        let mut unit = Unit { main, members, objects: Vec::new(), project: self, digest: 0 };
        let text: String = unit.documents().map(|it| it.file.slice(it.root().get("spec").span)).collect();
        let reads_namespaces = ["amespaceSelector", "namespaceObject"].iter().any(|word| text.contains(word));
        let reads_objects =
            ["configMap:", "configMap\"", "configmaps", "paramKind"].iter().any(|word| text.contains(word));
        let is_read = |object: &&Resource| {
            let (metadata, is_namespace) =
                (object.root.get("metadata"), object.root.get("kind").as_str() == Some("Namespace"));
            let mut labels = metadata.get("labels").entries().iter().filter(|it| it.key.value != NAMESPACE_NAME_LABEL);
            let mut is_selected = || labels.any(|label| text.contains(label.key.as_str()));
            match is_namespace {
                true => reads_namespaces && is_selected(),
                false => {
                    reads_objects
                        && (metadata.get("name").as_str().is_some_and(|name| text.contains(name))
                            || text.contains("paramRef") && is_selected())
                }
            }
        };
        let mut alike: HashMap<String, Vec<&Resource>> = HashMap::new();
        for object in self.objects.iter().filter(|_| reads_namespaces || reads_objects).filter(is_read) {
            alike.entry(id_of(&object.root)).or_default().push(object);
        }
        unit.objects = alike.into_values().flat_map(|all| nearest(all, main, |it| it.file.path())).collect();
        unit.objects.sort_by_cached_key(|object| id_of(&object.root));
        let own =
            unit.documents().fold(0u64, |sum, it| sum.wrapping_add(hash((it.id(), whole_digest(it), templating(it)))));
        unit.digest = hash((own, unit.objects_digest()));
        unit
    }
}

pub fn id_of(object: &Node) -> String {
    let parts = ["kind", "metadata.namespace", "metadata.name"].into_iter().filter_map(|path| object.at(path).as_str());
    parts.collect::<Vec<_>>().join("/")
}

/// Everything of a document that may bear on a decision. An exception's expiry is in its metadata.
fn whole_digest(document: &Document) -> u64 {
    match document.object {
        Object::KyvernoPolicy(_) | Object::CelPolicy(_) | Object::Constraint(_) | Object::Binding(_) => {
            let autogen = document.meta.node.get("annotations").get(AUTOGEN_ANNOTATION);
            hash([document.root().get("spec"), autogen].map(|node| digest(node, document)))
        }
        _ => digest(document.root(), document),
    }
}

impl<'s> Unit<'s> {
    pub fn documents(&self) -> impl Iterator<Item = &'s Document> {
        [self.main].into_iter().chain(self.members.clone())
    }

    pub fn objects_digest(&self) -> u64 {
        let of_object = |Resource { root, .. }: &Resource| {
            let read = root.with("metadata", root.at("metadata.labels").clone());
            hash((id_of(root), of_data(&read, "", true)))
        };
        self.objects.iter().fold(0, |sum, object| sum.wrapping_add(of_object(object)))
    }
}
