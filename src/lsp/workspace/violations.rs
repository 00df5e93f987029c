//! What `apply` says of the open manifests.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ledger::Ledger;
use super::project::Project;
use crate::apply::{Evaluation, PolicySet, Resource, Submission};
use crate::eval::{Outcome, Policies};
use crate::lsp::buffers::Buffers;
use crate::lsp::contain;
use crate::model::{Document, Header, Object};
use crate::source::{Files, Finding, SourceFile, is_manifest_path, is_test_material, normalize};
use crate::yaml;

#[derive(Default)]
pub struct Violations(HashMap<PathBuf, Judged>);

struct Judged {
    file: Arc<SourceFile>,
    resources: Vec<Resource>,
    /// The policies that the findings rest on.
    basis: Option<Arc<PolicySet>>,
    findings: Vec<Finding>,
}

impl Violations {
    pub fn in_file(&self, path: &Path) -> &[Finding] {
        self.0.get(path).map_or(&[], |judged| &judged.findings)
    }

    /// Forgets the files that were closed, or else judges one that is out of date. Returns those that it changed.
    pub fn step<'p>(
        &mut self,
        buffers: &Buffers,
        projects: impl Iterator<Item = &'p Project> + Clone,
        ledger: &Ledger,
    ) -> BTreeSet<PathBuf> {
        let closed: BTreeSet<PathBuf> =
            self.0.extract_if(|path, _| buffers.version(path).is_none()).map(|(path, _)| path).collect();
        if !closed.is_empty() {
            return closed;
        }
        for file in buffers.open_files().filter(|file| is_manifest_path(file.path())) {
            let path = file.path();
            let holders = projects.clone().filter(|project| path.starts_with(&project.settings.root));
            let project = holders.last().filter(|project| !project.settings.is_excluded(path));
            let is_edited = self.0.get(path).is_none_or(|judged| !Arc::ptr_eq(&judged.file, file));
            if is_edited {
                let resources = contain(|| resources_in(file)).unwrap_or_default();
                self.0.insert(
                    path.to_owned(),
                    Judged { file: file.clone(), resources, basis: None, findings: Vec::new() },
                );
            }
            let Some(judged) = self.0.get_mut(path) else { continue };
            let project = project.filter(|_| !judged.resources.is_empty());
            let basis = project.map(|project| project.policies(buffers.files(), ledger));
            if is_edited || basis.as_ref().map(Arc::as_ptr) != judged.basis.as_ref().map(Arc::as_ptr) {
                let deployed = basis.as_ref().filter(|set| is_deployed(buffers.files(), path, &set.settings.root));
                judged.findings = deployed.and_then(|set| contain(|| judge(set, judged)).ok()).unwrap_or_default();
                judged.basis = basis;
                return [path.to_owned()].into();
            }
        }
        BTreeSet::new()
    }
}

/// Policies are objects too, but `check` is what speaks about those.
fn resources_in(file: &Arc<SourceFile>) -> Vec<Resource> {
    let mut resources = Resource::read(file, false).unwrap_or_default();
    resources.retain(|resource| {
        let group = Header::read(&resource.root).group;
        !Header::is_policy_group(&group) && !group.ends_with(".gatekeeper.sh") && !group.ends_with(".kyverno.io")
    });
    resources
}

/// False for the input of a test and for a kustomization's patch.
fn is_deployed(files: &dyn Files, path: &Path, root: &Path) -> bool {
    const NAMING: [(&str, &[&str]); 4] = [
        ("kyverno-test.yaml", &["resources"]),
        (".kyverno-test/kyverno-test.yaml", &["resources"]),
        ("suite.yaml", &["tests"]),
        ("kustomization.yaml", &["patches", "patchesStrategicMerge"]),
    ];
    let is_named_by = |folder: &Path, (name, keys): (&str, &[&str])| {
        let Ok(file) = files.read(&folder.join(name)) else { return false };
        let is_mine = |text: &str| normalize(&file.path().with_file_name(text)) == path;
        let trees = yaml::parse_literally(file.text()).trees;
        trees
            .iter()
            .any(|tree| keys.iter().any(|key| tree.root.get(key).any(&mut |it| it.as_str().is_some_and(is_mine))))
    };
    let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
    !is_test_material(path, root) && !folders.any(|folder| NAMING.into_iter().any(|it| is_named_by(folder, it)))
}

fn judge(set: &PolicySet, Judged { file, resources, .. }: &Judged) -> Vec<Finding> {
    let mut set = set.clone();
    // Reading a CRD's schema is slow, and tells nothing about objects of other kinds.
    set.documents.retain(|document| match document.object {
        Object::Crd(_) => document.root().at("spec.names.kind").as_str().is_some_and(|kind| file.text().contains(kind)),
        _ => true,
    });
    set.add_namespaces(resources);
    let cluster = set.cluster(resources);
    let mut documents: Vec<&Document> = set.documents.iter().map(Arc::as_ref).collect();
    let policies = loop {
        let faulty = match Policies::load(&documents, &cluster) {
            Ok(policies) => break policies,
            Err(error) => error.location,
        };
        match documents.iter().position(|it| it.file.path() == faulty.path() && it.root().span.contains(faulty.span)) {
            Some(index) => drop(documents.remove(index)),
            None => return Vec::new(),
        }
    };
    let findings = Submission::default().judge(resources, (&policies, &cluster), |mut judged| {
        judged.verdicts.retain(|verdict| verdict.finish.outcome != Outcome::NotEvaluated);
        Evaluation::of(judged, true).report.findings
    });
    let mut findings = findings.concat();
    // A repository often holds one policy once per environment.
    findings.sort_by(|one, other| one.order().cmp(&other.order()));
    findings.dedup_by(|one, other| one.order() == other.order());
    findings
}
