//! Compares a rewrite with its original, and says what that showed.

use std::path::Path;
use std::sync::Arc;

use super::{Rewriter, remainder};
use crate::analysis::{self, ConfigChoice, Options};
use crate::apply::{PolicySet, Refusal, Resource, empty_cluster, loading_options, stops_loading};
use crate::config::{Targets, Version};
use crate::eval::{Cluster, LoadError};
use crate::model::{Document, Object};
use crate::project::{Engine, Manifest};
use crate::source::{MemoryFiles, SourceFile};
use crate::witness::{self, Class, Comparison};
use crate::yaml::Node;

/// The oldest Kubernetes whose CEL libraries a rewrite keeps to, unless a later one is named.
const OLDEST_KUBERNETES: Version = Version { minor: 30 };
pub const SIDES: [&str; 2] = ["original", "rewrite"];

pub struct Verified {
    pub requests: usize,
    /// Each with its witness.
    pub accidents: Vec<(String, Option<String>)>,
}

impl Rewriter<'_> {
    /// `rules` are the indices of those that `text` replaces. The error is the reason to decline, with a witness.
    pub(super) fn verify(&self, rules: &[usize], text: &str) -> Result<Verified, (String, Option<String>)> {
        let (document, unloadable) = (self.job.document, |error: LoadError| (error.message, None));
        let file = Arc::new(SourceFile::new("/rewrite/policy.yaml", text));
        self.refusal(&file)
            .map_or(Ok(()), |refusal| Err((format!("its rewrite would be refused: {refusal}"), None)))?;
        let written = Manifest::sniff(file);
        let after: Vec<&Document> = written.iter().flat_map(|it| &it.parsed().documents).map(Arc::as_ref).collect();
        let part = remainder::with_rules(document, |index| rules.contains(&index)).filter(|_| !rules.is_empty());
        let mut before = self.job.companions();
        before.push(part.as_ref().map_or(document, |(part, _)| part));
        let given: Vec<Node> = self.resources.iter().map(|resource| resource.root.clone()).collect();
        let comparison = witness::compare(&before, &after, &self.cluster(), &given).map_err(unloadable)?;
        if let Some(witness) = comparison.real_differences().next() {
            return Err(("its rewrite decides a request differently".to_owned(), Some(witness.describe(SIDES))));
        } else if let Some(needs) = comparison.unknown_reason.as_ref().filter(|_| comparison.unknown > 0) {
            return Err((format!("comparing its rewrite with it needs {needs}"), None));
        }
        Ok(Verified { requests: comparison.requests, accidents: accidents(&comparison) })
    }

    /// What the API server or Kyverno would say against the text.
    fn refusal(&self, file: &Arc<SourceFile>) -> Option<String> {
        let mut files = MemoryFiles::default();
        files.insert(file.clone());
        let Targets { kyverno, kubernetes } = self.settings.config.targets;
        let targets = Targets { kyverno, kubernetes: kubernetes.or(Some(OLDEST_KUBERNETES)) };
        let options =
            loading_options(&Options { config: ConfigChoice::Defaults, targets, ..Options::on(self.settings.today) });
        let report = analysis::check(&files, &[Path::to_owned(file.path())], &options).ok()?;
        report.findings.into_iter().find(stops_loading).map(|finding| finding.message)
    }

    fn cluster(&self) -> Cluster {
        let (project, config) = (self.job.project, &self.settings.config);
        let mut cluster = empty_cluster(self.settings);
        cluster.skipped_by_kyverno = project.skipped_by(Engine::Kyverno, config);
        cluster.skipped_by_gatekeeper = project.skipped_by(Engine::Gatekeeper, config);
        if let Object::KyvernoPolicy(policy) = &self.job.document.object {
            let kinds = policy.rules.iter().flat_map(|rule| rule.matches.kinds());
            kinds.flat_map(|selector| project.crds(selector.kind.as_str())).for_each(|crd| cluster.add(crd.root()));
        }
        if let Object::CelPolicy(policy) = &self.job.document.object {
            let plurals = policy.constraints.rules.iter().flat_map(|rule| rule.resources.texts());
            plurals.flat_map(|plural| project.crds(plural)).for_each(|crd| cluster.add(crd.root()));
        }
        if let Object::Constraint(constraint) = &self.job.document.object {
            let kinds = constraint.kinds.iter().flat_map(|entry| entry.kinds.texts());
            kinds.flat_map(|kind| project.crds(kind)).for_each(|crd| cluster.add(crd.root()));
        }
        self.resources.iter().for_each(|resource| cluster.add(&resource.root));
        cluster
    }
}

fn accidents(comparison: &Comparison) -> Vec<(String, Option<String>)> {
    let first = |class| comparison.differences.iter().find(|it| it.class == class).map(|it| &it.witness);
    let named = [
        (
            comparison.error.as_ref(),
            "the original ends in an error on some requests, and the rewrite treats those as its engine does",
        ),
        (
            first(Class::SwallowedError),
            "Kyverno passes over an element of `foreach` whose check ends in an error, and the rewrite objects to it",
        ),
        (
            first(Class::Coercion),
            "Kyverno reads some strings of a resource as globs or as quantities, and the rewrite takes them as they are",
        ),
    ];
    named.into_iter().filter_map(|(witness, note)| Some((note.to_owned(), Some(witness?.describe(SIDES))))).collect()
}

/// Compares policies with somebody's rewrite of them.
pub fn compare_with(original: &PolicySet, rewrite: &PolicySet, resources: &[Resource]) -> Result<Comparison, Refusal> {
    let clusters = [original, rewrite].map(|set| set.cluster(resources));
    let documents = [original, rewrite].map(|set| set.documents.iter().map(Arc::as_ref).collect::<Vec<_>>());
    let given: Vec<Node> = resources.iter().map(|resource| resource.root.clone()).collect();
    Ok(witness::compare_sides(
        [0, 1].map(|side| witness::Side { documents: &documents[side], cluster: &clusters[side] }),
        &given,
    )?)
}
