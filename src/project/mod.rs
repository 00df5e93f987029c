//! All documents of a run, with the references between them resolved.
//!
//! A rule sees the project through a [`View`], which notes what the rule asked for. [`settle`] uses those notes to
//! load only the files that matter, and an editor uses them to know what to check again.

mod fixed;
mod gates;
mod manifest;
mod overlay;
mod patch;
mod rendered;
mod settle;
mod suppression;
mod topics;
mod unwrap;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use fixed::FixedField;
pub use gates::{Engine, Gate, exemption};
pub use manifest::{Manifest, Parsed};
pub use overlay::{Overlays, top_kustomizations};
pub use settle::{Answer, Catalog, Site, parallel_map, settle, settle_then};
pub use suppression::{MARKER as SUPPRESSION_MARKER, Suppression};
pub use topics::{Demand, Topic};
pub use view::{Demands, View, is_system_namespace};

use crate::lang::Glob;
use crate::model::{Document, Family, Object, Symbol};
use crate::source::Text;

pub struct Project<'a> {
    site: Site<'a>,
    /// Manifests with a part that could not be read.
    unreadable: Vec<&'a Manifest>,
    /// The documents of each manifest, as the kustomizations above it leave them.
    documents: Vec<Vec<Arc<Document>>>,
    definitions: Index,
    references: Index,
    /// Settings of Kyverno and Gatekeeper installs.
    installs: Vec<Arc<Document>>,
    crds: Vec<Arc<Document>>,
    /// The rules that set or demand a fixed value, by folder and field.
    fixed_fields: OnceLock<fixed::FixedFields>,
    system_namespaces: OnceLock<BTreeSet<Text>>,
    /// Files whose names other files gave, and which were read for that reason.
    named_files: Vec<std::path::PathBuf>,
}

#[derive(Default)]
struct Index {
    exact: HashMap<Family, BTreeMap<Text, Vec<Arc<Document>>>>,
    /// Names that a template or a kustomization decides.
    patterns: Vec<(Symbol, Arc<Document>)>,
}

impl Index {
    fn add(&mut self, symbol: Symbol, document: &Arc<Document>) {
        let Glob::Exact(name) = symbol.name else { return self.patterns.push((symbol, document.clone())) };
        let documents = self.exact.entry(symbol.family).or_default().entry(name).or_default();
        if !documents.last().is_some_and(|last| Arc::ptr_eq(last, document)) {
            documents.push(document.clone());
        }
    }

    fn exactly(&self, family: &Family, name: &str) -> impl Iterator<Item = &Document> + use<'_> {
        self.exact.get(family).and_then(|names| names.get(name)).into_iter().flatten().map(Arc::as_ref)
    }

    fn possibly(&self, family: &Family, name: &str) -> Vec<&Document> {
        let fitting = self.patterns.iter().filter(|(symbol, _)| symbol.family == *family && symbol.name.matches(name));
        fitting.map(|(_, document)| document.as_ref()).collect()
    }
}

impl<'a> Project<'a> {
    fn new(site: Site<'a>, manifests: &'a [Arc<Manifest>]) -> Project<'a> {
        parallel_map(manifests, |manifest| _ = manifest.parsed());
        let overlays = Overlays::new(site, manifests);
        let documents = parallel_map(manifests, |manifest| overlays.documents_of(manifest));
        let (mut definitions, mut references, mut installs) = (Index::default(), Index::default(), Vec::new());
        // The order of loading must not show in any result.
        let mut whole: Vec<&Arc<Document>> = documents.iter().flatten().filter(|document| !document.partial).collect();
        whole.sort_by_key(|document| document.file.path().as_os_str());
        for document in whole {
            document.definition().into_iter().for_each(|symbol| definitions.add(symbol, document));
            document.references().into_iter().for_each(|symbol| references.add(symbol, document));
            if matches!(document.object, Object::KyvernoInstall(_) | Object::GatekeeperConfig(_) | Object::Expansion(_))
            {
                installs.push(document.clone());
            }
        }
        let crds = documents.iter().flatten().filter(|it| matches!(it.object, Object::Crd(_))).cloned().collect();
        let unreadable = manifests.iter().map(Arc::as_ref).filter(|it| !it.parsed().problems.is_empty()).collect();
        Project {
            site,
            unreadable,
            documents,
            definitions,
            references,
            crds,
            fixed_fields: OnceLock::new(),
            installs,
            system_namespaces: OnceLock::new(),
            named_files: overlays.into_files_read(),
        }
    }
}

/// How many leading folders two paths share.
pub fn shared_depth(one: &Path, other: &Path) -> usize {
    one.components().zip(other.components()).take_while(|(left, right)| left == right).count()
}
