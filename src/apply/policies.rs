//! Loads the policies under some paths, and refuses those that a cluster would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Resource;
use crate::analysis::{self, Options, Workspace};
use crate::checks::{Rule, Selection, Settings};
use crate::eval::{Cluster, LoadError, Policies, Semantics};
use crate::model::{Document, Header, Object};
use crate::project::Engine;
use crate::scope::Scope;
use crate::source::{Files, Finding, Severity, is_named_by, is_test_material};
use crate::yaml::Tree;

/// The rules and groups of `check` that tell whether a policy loads.
const LOADING: [&str; 3] = ["validity", "invalid-expression", "unchecked-template"];

/// Options that run only the rules which say whether a policy loads.
pub fn loading_options(options: &Options) -> Options {
    Options {
        selection: Selection { select: LOADING.map(str::to_owned).to_vec(), ignore: Vec::new() },
        ..options.clone()
    }
}

/// The projects that hold some paths, each with only the manifests that those name.
pub fn workspaces(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<Vec<Workspace>, analysis::Error> {
    let mut workspaces = analysis::load(files, paths, &loading_options(options))?;
    for workspace in &mut workspaces {
        if let Some((path, error)) = workspace.unreadable.iter().find(|(path, _)| is_named_by(path, paths)).cloned() {
            return Err(analysis::Error::Read { path, error });
        }
        workspace.manifests.retain(|manifest| is_named_by(manifest.path(), paths));
    }
    Ok(workspaces)
}

/// A cluster of the target versions that holds no object yet.
pub fn empty_cluster(settings: &Settings) -> Cluster {
    Cluster::new(Semantics::Cluster, settings.config.targets, settings.now())
}

pub fn stops_loading(finding: &Finding) -> bool {
    let group = Rule::group_of(&finding.rule);
    let is_about_loading = LOADING.contains(&&*finding.rule) || LOADING.contains(&group) || group == "input";
    is_about_loading && (finding.severity == Severity::Error || finding.rule == "unchecked-template")
}

pub fn skipped(settings: &Settings, documents: &[Arc<Document>]) -> [Scope; 2] {
    [Engine::Kyverno, Engine::Gatekeeper]
        .map(|engine| engine.skips(&settings.config, documents.iter().map(Arc::as_ref)))
}

/// Why nothing can be evaluated.
#[derive(Debug)]
pub enum Refusal {
    Run(analysis::Error),
    Unloadable(LoadError),
    /// What `check` says of the policies that do not load.
    Invalid(Vec<Finding>),
}

impl From<analysis::Error> for Refusal {
    fn from(error: analysis::Error) -> Refusal {
        Refusal::Run(error)
    }
}

impl From<LoadError> for Refusal {
    fn from(error: LoadError) -> Refusal {
        Refusal::Unloadable(error)
    }
}

#[derive(Clone)]
pub struct PolicySet {
    /// Those of the first project.
    pub settings: Arc<Settings>,
    /// The policies, and the objects that lie among them.
    pub documents: Vec<Arc<Document>>,
    params: Vec<Resource>,
    /// What Kyverno and Gatekeeper let through unseen.
    skipped: [Scope; 2],
}

impl PolicySet {
    /// A kustomization counts only if it lies under the paths. The inputs of tests count only if they are named.
    pub fn load(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<PolicySet, Refusal> {
        PolicySet::load_unless(files, paths, options, stops_loading)
    }

    /// For a job that evaluates nothing, and so needs only that every document can be read.
    pub fn read(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<PolicySet, Refusal> {
        PolicySet::load_unless(files, paths, options, |finding| Rule::group_of(&finding.rule) == "input")
    }

    fn load_unless(
        files: &dyn Files,
        paths: &[PathBuf],
        options: &Options,
        is_fatal: fn(&Finding) -> bool,
    ) -> Result<PolicySet, Refusal> {
        let (mut documents, mut refused, mut first) = (Vec::new(), Vec::new(), None);
        for workspace in workspaces(files, paths, options)? {
            let alone = workspace.on_its_own(files);
            refused.extend(alone.findings.into_iter().filter(is_fatal));
            documents.extend(alone.documents.into_iter().filter(|document| !document.partial));
            let skipped = skipped(&workspace.settings, &documents);
            first.get_or_insert((workspace.settings, skipped));
        }
        let Some((settings, skipped)) = first.filter(|_| refused.is_empty()) else {
            return Err(Refusal::Invalid(refused));
        };
        let params = params_among(files, paths, &documents);
        Ok(PolicySet { settings, documents, params, skipped })
    }

    /// Those of some checked documents that load, for an editor. `findings` gives the findings in a file.
    pub fn of_sound<'f, F: Iterator<Item = &'f Finding>>(
        settings: Arc<Settings>,
        mut documents: Vec<Arc<Document>>,
        findings: impl Fn(&Path) -> F,
    ) -> PolicySet {
        documents.retain(|document| {
            let is_its_fault = |it: &Finding| stops_loading(it) && document.root().span.contains(it.location.span);
            let path = document.file.path();
            !document.partial && !is_test_material(path, &settings.root) && !findings(path).any(is_its_fault)
        });
        PolicySet { skipped: skipped(&settings, &documents), settings, documents, params: Vec::new() }
    }

    /// Takes in the Namespaces among some manifests, whose labels are policy too. It gives the denial of each whose
    /// labels the API server would refuse.
    pub fn add_namespaces(&mut self, resources: &[Resource]) -> Vec<Finding> {
        let (mut denials, empty) = (Vec::new(), empty_cluster(&self.settings));
        let namespaces = resources.iter().filter(|resource| resource.root.get("kind").as_str() == Some("Namespace"));
        self.documents.extend(namespaces.filter_map(|Resource { file, root }| {
            let tree = Tree { root: root.clone(), shared: Vec::new(), tags: Vec::new() };
            let document = Document::read(file, tree, Header::read(root), false)?;
            let Some(LoadError { location, message }) = Policies::load(&[&document], &empty).err() else {
                return Some(Arc::new(document));
            };
            denials.push(Finding::new(
                "invalid-pod-security",
                Severity::Error,
                location,
                format!("{} is denied: {message}", document.id()),
            ));
            None
        }));
        denials
    }

    /// A cluster that holds these manifests, and the objects among the policies.
    pub fn cluster(&self, resources: &[Resource]) -> Cluster {
        let mut cluster = empty_cluster(&self.settings);
        [cluster.skipped_by_kyverno, cluster.skipped_by_gatekeeper] = self.skipped.clone();
        let context = self.documents.iter().filter(|document| {
            matches!(
                document.object,
                Object::Resource | Object::Namespace(_) | Object::Crd(_) | Object::KyvernoInstall(_)
            )
        });
        context.chain(self.settings.named_crds()).for_each(|document| cluster.add(document.root()));
        self.params.iter().chain(resources).for_each(|resource| cluster.add(&resource.root));
        cluster
    }

    pub fn policies(&self, cluster: &Cluster) -> Result<Policies<'_>, LoadError> {
        Policies::load(&self.documents.iter().map(Arc::as_ref).collect::<Vec<_>>(), cluster)
    }
}

/// The objects of the kinds that policies take as params, which need not lie in a file with a policy.
pub fn params_among(files: &dyn Files, paths: &[PathBuf], documents: &[Arc<Document>]) -> Vec<Resource> {
    let kinds: Vec<&str> = documents.iter().flat_map(|document| param_kinds(document)).collect();
    let listed = paths.iter().filter(|_| !kinds.is_empty()).flat_map(|path| {
        files.list(path).into_iter().chain([path.clone()]).filter(|file| !is_test_material(file, path))
    });
    let holding = listed
        .filter_map(|path| files.read(&path).ok())
        .filter(|file| kinds.iter().any(|kind| file.text().contains(kind)));
    let objects = holding.flat_map(|file| Resource::read(&file, false).unwrap_or_default());
    objects.filter(|object| object.root.get("kind").as_str().is_some_and(|kind| kinds.contains(&kind))).collect()
}

pub fn param_kinds(document: &Document) -> impl Iterator<Item = &str> {
    let in_rules = document.root().at("spec.rules").items().iter().map(|rule| rule.at("validate.cel"));
    in_rules.chain([document.root().get("spec")]).filter_map(|holder| holder.at("paramKind.kind").as_str())
}
