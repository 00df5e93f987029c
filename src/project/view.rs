use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Demand, Manifest, Project, Topic, shared_depth};
use crate::config::Config;
use crate::kube::names::{KUBE_SYSTEM, is_infrastructure_namespace};
use crate::kube::{Kind, Table};
use crate::lang::Glob;
use crate::model::{Document, Family, Object};
use crate::source::{SourceFile, Text, normalize};

/// What an answer depends on, besides the file that it is about.
#[derive(Clone, Debug, Default)]
pub struct Demands {
    pub topics: BTreeSet<Demand>,
    /// Files that were looked for by name, whether or not they were there.
    pub files: BTreeSet<PathBuf>,
}

/// A project, as seen while one file is checked.
pub struct View<'a> {
    pub(super) project: &'a Project<'a>,
    pub(super) demands: RefCell<Demands>,
}

/// Whether a name is kube-system, that of well-known infrastructure, or one that lint.toml lists.
pub fn is_system_namespace(name: &str, config: &Config) -> bool {
    let is_listed = || config.system_namespaces.iter().any(|it| Glob::new(it).matches(name));
    name == KUBE_SYSTEM || is_infrastructure_namespace(name) || is_listed()
}

impl<'a> View<'a> {
    pub(super) fn new(project: &'a Project<'a>) -> View<'a> {
        View { project, demands: RefCell::default() }
    }

    pub fn demand(&self, demand: Demand) {
        self.demands.borrow_mut().topics.insert(demand);
    }

    pub fn root(&self) -> &'a Path {
        self.project.site.root
    }

    /// Every document that certainly has this name. A repository often holds one policy once per environment.
    pub fn definitions(&self, family: &Family, name: &str) -> Vec<&'a Document> {
        self.demand(Demand::Named(Topic::defining(family), name.into()));
        self.project.definitions.exactly(family, name).collect()
    }

    /// The definitions that lie nearest to a document, which are the ones that it most likely means.
    pub fn nearest_definitions(&self, from: &Document, family: &Family, name: &str) -> Vec<&'a Document> {
        let mut found = self.definitions(family, name);
        if found.len() > 1 {
            let depth = |document: &Document| shared_depth(document.file.path(), from.file.path());
            let deepest = found.iter().map(|document| depth(document)).max();
            found.retain(|document| Some(depth(document)) == deepest);
        }
        found
    }

    /// Every known name of a family with a document that has it, in order.
    pub fn all_definitions(&self, family: &Family) -> Vec<(&'a str, &'a Document)> {
        self.demand(Demand::All(Topic::defining(family)));
        let names = self.project.definitions.exact.get(family).into_iter().flatten();
        names.filter_map(|(name, documents)| Some((name.as_str(), &**documents.first()?))).collect()
    }

    /// The documents of a family whose names a template or a kustomization decides.
    pub fn unnamed_definitions(&self, family: &Family) -> Vec<&'a Document> {
        self.demand(Demand::All(Topic::defining(family)));
        let patterns = self.project.definitions.patterns.iter();
        patterns.filter(|(symbol, _)| symbol.family == *family).map(|(_, document)| &**document).collect()
    }

    /// The definitions that a misspelt name may mean. In a large family, those are its neighbours in the alphabet.
    pub fn definitions_near(&self, family: &Family, name: &str) -> Vec<(&'a str, &'a Document)> {
        const REACH: usize = 100;
        self.demand(Demand::All(Topic::defining(family)));
        let Some(names) = self.project.definitions.exact.get(family) else { return Vec::new() };
        let near = names.range(..Text::from(name)).rev().take(REACH).chain(names.range(Text::from(name)..).take(REACH));
        near.filter_map(|(name, documents)| Some((name.as_str(), &**documents.first()?))).collect()
    }

    /// kube-system, the namespaces and patterns that lint.toml lists, and the declared namespaces of infrastructure.
    pub fn system_namespaces(&self, config: &Config) -> &'a BTreeSet<Text> {
        self.demand(Demand::All(Topic::Namespace));
        self.project.system_namespaces.get_or_init(|| {
            let declared = self.all_definitions(&Family::Namespace).into_iter().map(|(name, _)| name);
            let listed = config.system_namespaces.iter().map(String::as_str);
            declared
                .filter(|name| is_system_namespace(name, config))
                .chain(listed)
                .chain([KUBE_SYSTEM])
                .map(Text::from)
                .collect()
        })
    }

    /// Whether a template, a kustomization or an unreadable file may define this name.
    pub fn may_be_defined(&self, family: &Family, name: &str) -> bool {
        self.has_unreadable(Topic::defining(family), name)
            || !self.project.definitions.possibly(family, name).is_empty()
    }

    /// The documents that certainly refer to this name.
    pub fn references(&self, family: &Family, name: &str) -> Vec<&'a Document> {
        self.demand(Demand::Named(Topic::referring_to(family), name.into()));
        self.project.references.exactly(family, name).collect()
    }

    /// The documents whose references are not known, and may be to this name.
    pub fn possible_references(&self, family: &Family, name: &str) -> Vec<&'a Document> {
        self.demand(Demand::Named(Topic::referring_to(family), name.into()));
        self.project.references.possibly(family, name)
    }

    /// Whether a template, a kustomization or an unreadable file may refer to this name.
    pub fn may_be_referred_to(&self, family: &Family, name: &str) -> bool {
        self.has_unreadable(Topic::referring_to(family), name) || !self.possible_references(family, name).is_empty()
    }

    fn has_unreadable(&self, topic: Topic, name: &str) -> bool {
        self.demand(Demand::All(topic));
        let named = Demand::Named(topic, name.into());
        self.project.unreadable.iter().any(|manifest| manifest.meets(&named))
    }

    /// The CRDs whose kind or plural starts like this word.
    pub fn crds(&self, word: &str) -> Vec<&'a Document> {
        let lowercase = word.to_lowercase();
        let stem = lowercase.trim_end_matches(['s', 'e', 'i', 'y']);
        // With an irregular plural, a CRD has the kind only as it is written.
        let demands = [stem, word].map(|text| Demand::Named(Topic::Crd, text.into()));
        let is_wanted = |it: &&Arc<Manifest>| demands.iter().any(|demand| it.meets(demand));
        let named: Vec<&Arc<Manifest>> = self.project.site.crds.iter().filter(is_wanted).collect();
        self.demands.borrow_mut().topics.extend(demands);
        let is_alike = |document: &&Document| matches!(&document.object, Object::Crd(crd) if crd.starts_with(stem));
        let documents = self.project.crds.iter().chain(named.into_iter().flat_map(|it| &it.parsed().documents));
        documents.map(Arc::as_ref).filter(is_alike).collect()
    }

    /// The kinds of those CRDs, each with its table.
    pub fn custom_kinds(&self, word: &str) -> Vec<(&'a Table, &'a Kind)> {
        let crds = self.crds(word).into_iter().filter_map(|document| match &document.object {
            Object::Crd(crd) => Some(crd.table()),
            _ => None,
        });
        crds.flat_map(|table| table.kinds().iter().map(move |kind| (table, kind))).collect()
    }

    /// The ConfigMaps of Kyverno installs and the Configs and expansions of Gatekeeper's.
    pub fn installs(&self) -> impl Iterator<Item = &'a Document> + use<'a> {
        self.demand(Demand::All(Topic::Install));
        self.project.installs.iter().map(Arc::as_ref)
    }

    /// The file of the repository that a path in an API server's configuration stands for.
    ///
    /// An absolute path is one on a control-plane node, so the longest end of it that exists beside `from` counts.
    pub fn node_file(&self, from: &Document, path: &str) -> Option<Arc<SourceFile>> {
        let folder = from.file.path().parent()?;
        let ends: Vec<&str> = match path.starts_with('/') {
            true => path.match_indices('/').map(|(at, _)| &path[at + 1..]).collect(),
            false => vec![path],
        };
        ends.into_iter().map(|end| normalize(&folder.join(end))).filter(|found| found != from.file.path()).find_map(
            |found| {
                let file = self.project.site.read(&found);
                self.demands.borrow_mut().files.insert(found);
                file
            },
        )
    }

    /// Whether findings in this file are reported in their own right.
    pub fn is_checked(&self, path: &Path) -> bool {
        (self.project.site.is_checked)(path)
    }
}
