//! From Kyverno rules to the Pod Security labels of namespaces.

mod behaviour;
mod edits;
mod hardening;
mod namespaces;
mod plan;
mod report;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use behaviour::Behaviour;
pub use edits::{LabelEdits, label_edits};
use namespaces::Namespaces;

use super::{Rewrite, remainder};
use crate::analysis::{self, Options};
use crate::apply::{Resource, empty_cluster, stops_loading, workspaces};
use crate::checks::{self, Settings};
use crate::convert::psa::{Reach, judges_only_pods};
use crate::convert::{Decline, Dialect, Job, Translated};
use crate::eval::Cluster;
use crate::model::{Document, Object};
use crate::project::{Manifest, View};
use crate::scope::Scope;
use crate::source::{Files, Finding, Severity, Span, is_named_by};

#[derive(Debug, Default)]
pub struct Labelling {
    /// One for each namespace that gets labels, and then one for each policy.
    pub rewrites: Vec<Rewrite>,
    /// Paragraphs on what can be deleted, what the labels deny besides, and what is lost.
    pub summary: Vec<String>,
    /// Whether a level covers some rule, but no namespace is known.
    pub lacks_namespaces: bool,
}

/// A policy, with what is known of each of its rules before any namespace is looked at.
struct Studied {
    document: Arc<Document>,
    rules: Vec<Rule>,
}

struct Rule {
    name: String,
    span: Span,
    study: Translated<Study>,
}

struct Study {
    /// The policy with this rule alone.
    alone: Document,
    reach: Reach,
    behaviour: Behaviour,
}

/// `wanted` names the namespaces to label. Without any, those that the project declares or the rules name are.
pub fn convert(
    files: &dyn Files,
    paths: &[PathBuf],
    options: &Options,
    (wanted, resources): (&[String], &[Resource]),
) -> Result<Labelling, analysis::Error> {
    let (mut policies, mut namespaces, mut first_cluster) = (Vec::new(), Namespaces::default(), None);
    let mut refused = Vec::new();
    for workspace in workspaces(files, paths, options)? {
        let (settings, declared) = (&*workspace.settings, OnceLock::new());
        let mut cluster = empty_cluster(settings);
        resources.iter().for_each(|resource| cluster.add(&resource.root));
        let studied = workspace.work_on(
            files,
            |project, manifest, documents| {
                checks::check_file(project, manifest, documents, settings);
                Namespaces::demand(project);
                for document in documents {
                    let Object::KyvernoPolicy(policy) = &document.object else { continue };
                    policy.rules.iter().for_each(|rule| drop(job(document, project, settings).reach(policy, rule)));
                }
            },
            |project, manifest, documents| {
                declared.get_or_init(|| Namespaces::of(project, &|file| is_named_by(file, paths)));
                in_file(project, (manifest, documents), settings, (&cluster, resources))
            },
        );
        for (studied, remarks) in studied {
            policies.extend(studied);
            refused.extend((!remarks.is_empty()).then(|| Rewrite { declined: 1, remarks, ..Rewrite::default() }));
        }
        namespaces.join(declared.into_inner().unwrap_or_default());
        first_cluster.get_or_insert(cluster);
    }
    let Some(cluster) = first_cluster else { return Ok(Labelling::default()) };
    resources.iter().for_each(|resource| namespaces.declare(&resource.root));
    let unnamed = std::mem::take(&mut namespaces.unnamed);
    let plan = plan::plan(&policies, namespaces, wanted, cluster.kubernetes());
    let mut labelling = report::report(&policies, &plan, &cluster, &unnamed);
    labelling.rewrites.extend(refused);
    Ok(labelling)
}

fn job<'a>(document: &'a Document, project: &'a View<'a>, settings: &'a Settings) -> Job<'a> {
    // Like a ValidatingAdmissionPolicy, labels work inside the API server.
    Job { document, project, config: &settings.config, dialect: Dialect::Vap }
}

/// The policies that load, and why the others don't.
fn in_file<'a>(
    project: &'a View<'a>,
    (manifest, documents): (&'a Manifest, &'a [Arc<Document>]),
    settings: &'a Settings,
    (cluster, resources): (&Cluster, &[Resource]),
) -> (Vec<Studied>, Vec<Finding>) {
    let mut refusals = checks::check_file(project, manifest, documents, settings).findings;
    refusals.retain(stops_loading);
    let loads = |document: &Document| !refusals.iter().any(|it| document.root().span.contains(it.location.span));
    let sound = documents.iter().filter(|document| !document.partial && loads(document));
    let studied = sound.filter_map(|document| study(project, document, settings, (cluster, resources))).collect();
    refusals.iter_mut().for_each(|refusal| refusal.severity = Severity::Error);
    (studied, refusals)
}

fn study<'a>(
    project: &'a View<'a>,
    document: &'a Arc<Document>,
    settings: &'a Settings,
    (cluster, resources): (&Cluster, &[Resource]),
) -> Option<Studied> {
    let Object::KyvernoPolicy(policy) = &document.object else { return None };
    let study = |index: usize| {
        let rule = &policy.rules[index];
        let mut reach = job(document, project, settings).reach(policy, rule)?;
        if !judges_only_pods(rule) {
            return Err(Decline::new("it is about more than Pods and their controllers").at(rule.matches.key_span));
        }
        let (alone, _) = remainder::with_rules(document, |it| it == index)
            .ok_or_else(|| Decline::new("it can't be run on its own"))?;
        let behaviour = Behaviour::of(&alone, &reach, cluster, resources)?;
        if let Some(part) = behaviour.excuses_by {
            reach.exemptions.push((reach.applies.clone().intersect(Scope::Content), Decline::new(part)));
            reach.applies = reach.applies.intersect(Scope::Content);
        }
        Ok(Study { alone, reach, behaviour })
    };
    let rules = policy.rules.iter().enumerate().map(|(index, rule)| Rule {
        name: rule.name.as_str().unwrap_or_default().to_owned(),
        span: rule.node.get("name").span,
        study: study(index),
    });
    Some(Studied { document: document.clone(), rules: rules.collect() })
}
