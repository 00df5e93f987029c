//! `apply --payload`: the plan gate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ApplyArguments;
use crate::analysis;
use crate::apply::{Evaluation, PolicySet, Refusal};
use crate::cli::failure::Failure;
use crate::cli::session::{Input, Session};
use crate::cli::streams::note;
use crate::eval::Outcome;
use crate::eval::payload::{Gate, Payload};
use crate::model::json_policy::reads_plan;
use crate::model::{Document, Object};
use crate::source::Files;
use crate::source::words::{and_list, code};

#[derive(clap::Args)]
#[command(next_help_heading = "Plans and other payloads")]
pub struct PayloadArguments {
    /// A JSON or YAML file, such as a Terraform or OpenTofu plan, or `-` for standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["resources", "context", "operation", "old", "user", "group"])]
    pub payload: Option<PathBuf>,
    /// Policies whose violations are warnings (repeatable)
    #[arg(long, value_name = "POLICY", requires = "payload", conflicts_with = "resources")]
    warn: Vec<PathBuf>,
    /// A JMESPath expression that picks what to judge. Each item of a list is judged by itself
    #[arg(long, value_name = "EXPRESSION", requires = "payload", conflicts_with = "resources")]
    pre_process: Option<String>,
}

pub fn evaluate(session: &Session, arguments: &ApplyArguments, named: &Path) -> Result<Evaluation, Failure> {
    let mut input = Input::new();
    let blocking = input.paths(session, &arguments.policies, None)?;
    let warning = input.paths(session, &arguments.payload.warn, None)?;
    let path = input.paths(session, &[named.to_owned()], None)?.pop().unwrap_or_default();
    let set = PolicySet::load(&input.files, &[&blocking[..], &warning].concat(), &session.options)?;
    let (documents, cluster) = (set.documents.iter().map(Arc::as_ref).collect::<Vec<_>>(), set.cluster(&[]));
    let gate = Gate::load(&documents).map_err(Refusal::from)?;
    check_use(&gate, &documents)?;
    if gate.policies().next().is_none() && !arguments.allow_empty {
        let failure = Failure::new("nothing was evaluated: found no policy for payloads, or all are excluded");
        return Err(failure.help("use kyverno-json policies, or a ValidatingPolicy with `spec.evaluation.mode: JSON`"));
    }

    let file = input.files.read(&path).map_err(|error| analysis::Error::Read { path: path.clone(), error })?;
    let payload = Payload::read(&file, arguments.payload.pre_process.as_deref(), cluster.now)
        .map_err(|problem| Failure::new(format!("the payload `{}` {problem}", named.display())))?;
    match (payload.summary, gate.plan_reader()) {
        (Some(summary), _) => note(&format!("Plan: {summary}.")),
        (None, Some(policy)) => {
            let message = format!("`{}` reads a plan, and the payload is not one", policy.written_name());
            return Err(
                Failure::new(message).help("make one with `tofu show -json PLAN` or `terraform show -json PLAN`")
            );
        }
        (None, None) => {}
    }

    let mut rulings = gate.evaluate(&payload, &cluster);
    for ruling in &mut rulings {
        // Of a folder and something in it, the nearer decides.
        let nearness = |paths: &[PathBuf]| {
            let file = ruling.verdict.policy.file.path();
            paths.iter().filter(|path| file.starts_with(path)).map(|path| path.components().count()).max()
        };
        ruling.verdict.blocking &= nearness(&blocking) > nearness(&warning);
    }
    if !arguments.allow_empty && rulings.iter().all(|ruling| ruling.verdict.finish.outcome == Outcome::Skip) {
        let failure = Failure::new("nothing was evaluated: no rule applies to the payload");
        return Err(failure.help("pick what the rules match with --pre-process, or pass --allow-empty"));
    }
    Ok(Evaluation::of_payload(&payload, rulings, arguments.allow_unevaluated, &set.settings.root))
}

/// Says which policies are for admission, and so are left out.
fn check_use(gate: &Gate, documents: &[&Document]) -> Result<(), Failure> {
    let is_left_out = |document: &&&Document| {
        matches!(document.object, Object::CelPolicy(_) | Object::KyvernoPolicy(_) | Object::Constraint(_))
            && !gate.policies().any(|policy| std::ptr::eq(policy, **document))
    };
    let left_out: Vec<&Document> = documents.iter().filter(is_left_out).copied().collect();
    if let Some(policy) = left_out.iter().find(|it| reads_plan(it.root().get("spec"))) {
        let message = format!("`{}` reads a plan, but is a policy for admission requests", policy.written_name());
        return Err(Failure::new(message).help("use a ValidatingPolicy with `spec.evaluation.mode: JSON`"));
    }
    if !left_out.is_empty() {
        let names = and_list(left_out.iter().map(|policy| code(policy.written_name())));
        note(&format!("Left out as policies for admission requests: {names}."));
    }
    Ok(())
}
