//! From policy files to rewrites that have been compared with their originals.

mod policy;
pub mod psa;
mod remainder;
mod verification;

use std::path::PathBuf;
use std::sync::Arc;

pub use verification::{SIDES, compare_with};

use crate::analysis::{self, Options};
use crate::apply::{Resource, stops_loading, workspaces};
use crate::checks::{self, Settings};
use crate::convert::{Dialect, Job};
use crate::model::Document;
use crate::project::{Manifest, View};
use crate::source::{Files, Finding, Severity};

/// What became of one policy.
#[derive(Debug, Default)]
pub struct Rewrite {
    pub name: String,
    /// The new documents, and then what is left of the policy. Empty if nothing was converted.
    pub yaml: String,
    /// How many of its rules were carried over, and how many were not.
    pub converted: usize,
    pub declined: usize,
    /// On how many requests the two were compared.
    pub requests: usize,
    /// An error for each rule that was declined, and advice for what a reviewer should know.
    pub remarks: Vec<Finding>,
}

/// What a policy's rewrite may look at.
#[derive(Clone, Copy)]
pub struct Rewriter<'a> {
    pub job: Job<'a>,
    pub settings: &'a Settings,
    /// Compared on, besides the generated requests. They are in the cluster too.
    pub resources: &'a [Resource],
}

/// The rewrite of one policy that loads.
pub fn of_document<'a>(
    project: &'a View<'a>,
    document: &'a Document,
    settings: &'a Settings,
    dialect: Dialect,
) -> Rewrite {
    let job = Job { document, project, config: &settings.config, dialect };
    Rewriter { job, settings, resources: &[] }.rewrite(job.parts())
}

/// Exceptions, CRDs and Kyverno's settings come from anywhere in a policy's project.
pub fn convert(
    files: &dyn Files,
    paths: &[PathBuf],
    options: &Options,
    dialect: Dialect,
    resources: &[Resource],
) -> Result<Vec<Rewrite>, analysis::Error> {
    let mut rewrites = Vec::new();
    for workspace in workspaces(files, paths, options)? {
        let settings = &*workspace.settings;
        rewrites.extend(workspace.work_on(
            files,
            |project, manifest, documents| {
                checks::check_file(project, manifest, documents, settings);
                documents
                    .iter()
                    .for_each(|document| drop(Job { document, project, config: &settings.config, dialect }.parts()));
            },
            |project, manifest, documents| in_file(project, (manifest, documents), (settings, dialect, resources)),
        ));
    }
    Ok(rewrites.into_iter().flatten().collect())
}

fn in_file<'a>(
    project: &'a View<'a>,
    (manifest, documents): (&'a Manifest, &'a [Arc<Document>]),
    (settings, dialect, resources): (&'a Settings, Dialect, &'a [Resource]),
) -> Vec<Rewrite> {
    let mut refusals: Vec<Finding> =
        checks::check_file(project, manifest, documents, settings).findings.into_iter().filter(stops_loading).collect();
    let mut rewrites = Vec::new();
    for patched in documents.iter().filter(|document| !document.partial) {
        let as_written = manifest.parsed().documents.iter().find(|it| it.root().span == patched.root().span);
        let document = as_written.unwrap_or(patched);
        let own: Vec<Finding> = refusals.extract_if(.., |it| document.root().span.contains(it.location.span)).collect();
        let job = Job { document, project, config: &settings.config, dialect };
        match job.parts() {
            parts if parts.is_empty() => {}
            parts if own.is_empty() => {
                let rewrite = rewrites.push_mut(Rewriter { job, settings, resources }.rewrite(parts));
                if rewrite.converted > 0 && !patched.root().get("spec").is_fully_known() {
                    let message =
                        "a kustomization patches this policy, and its patch will not apply to the rewrite".to_owned();
                    let remark =
                        Finding::new("note", Severity::Warning, document.locate(document.name_span()), message);
                    rewrite.remarks.push_mut(remark).help(
                        "convert each overlay's policy as it is deployed: `kustomize build DIR | admitlint convert -`",
                    );
                }
            }
            parts => rewrites.push(Rewrite { declined: parts.len(), remarks: own, ..Rewrite::default() }),
        }
    }
    // What can't be read may hold a policy.
    refusals.iter_mut().for_each(|refusal| refusal.severity = Severity::Error);
    rewrites.extend((!refusals.is_empty()).then(|| Rewrite { declined: 1, remarks: refusals, ..Rewrite::default() }));
    rewrites
}
