mod payload;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::Verdict;
use super::failure::Failure;
use super::reports::{ReportArguments, ReportFormat};
use super::session::{Input, Session};
use super::streams::note;
use crate::apply::{Evaluation, PolicySet, Resource, RuleResult, Submission};
use crate::checks::assign_fingerprints;
use crate::eval::{Outcome, Requester};
use crate::kube::Operation;
use crate::output::{self, Format, Style};
use crate::scope::USUAL_USER;
use crate::source::Severity;
use crate::source::words::count;

const EXAMPLES: &str = "\
Examples:
  admitlint apply policies/ --resources manifests/
  helm template . | admitlint apply policies/ --resources -
  admitlint apply policies/ --resources new.yaml --old old.yaml --user jane --group developers
  admitlint apply policies/ --resources manifests/ --format policy-report
  tofu show -json plan.bin | admitlint apply policies/ --warn policies/drift.yaml --payload -";

/// Evaluate policies on manifests, as a cluster would, or on a plan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ApplyArguments {
    /// Files and folders with policies, their bindings and their exceptions
    #[arg(value_name = "POLICY", required_unless_present = "warn")]
    policies: Vec<PathBuf>,
    /// A file or folder of manifests, or `-` for standard input (repeatable)
    #[arg(long, short, visible_alias = "resource", value_name = "PATH", required_unless_present = "payload")]
    resources: Vec<PathBuf>,
    /// Objects that the cluster already holds, such as Namespaces and ConfigMaps. They are not evaluated
    #[arg(long, value_name = "PATH", help_heading = "The request")]
    context: Vec<PathBuf>,
    /// [default: UPDATE for a resource with an old object, else CREATE]
    #[arg(long, value_name = "OPERATION", value_parser = operation, help_heading = "The request")]
    operation: Option<Operation>,
    /// The resources as they were before, found by kind, namespace and name
    #[arg(long, visible_alias = "old-object", value_name = "PATH", help_heading = "The request")]
    old: Vec<PathBuf>,
    /// The requester
    #[arg(long, value_name = "NAME", default_value = USUAL_USER, help_heading = "The request")]
    user: String,
    /// A group of the requester, besides system:authenticated (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "The request")]
    group: Vec<String>,
    #[command(flatten)]
    reports: ReportArguments<ApplyFormat>,
    /// Exit with 1 on findings of this severity or above. Audit failures are warnings
    #[arg(long, value_enum, value_name = "SEVERITY", ignore_case = true, default_value_t = Severity::Error)]
    fail_on: Severity,
    /// Don't fail when a blocking rule needs a cluster, a registry or a mutation
    #[arg(long)]
    allow_unevaluated: bool,
    /// Exit with 0 when no rule meets any resource
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    payload: payload::PayloadArguments,
}

fn operation(text: &str) -> Result<Operation, &'static str> {
    Operation::parse(&text.to_uppercase()).ok_or("expected CREATE, UPDATE, DELETE or CONNECT")
}

#[derive(Clone, Copy)]
enum ApplyFormat {
    Findings(Format),
    PolicyReport,
}

impl ValueEnum for ApplyFormat {
    fn value_variants<'a>() -> &'a [ApplyFormat] {
        static ALL: LazyLock<Vec<ApplyFormat>> = LazyLock::new(|| {
            Format::value_variants()
                .iter()
                .copied()
                .map(ApplyFormat::Findings)
                .chain([ApplyFormat::PolicyReport])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            ApplyFormat::Findings(format) => format.to_possible_value(),
            ApplyFormat::PolicyReport => {
                Some(PossibleValue::new("policy-report").help("A PolicyReport with every result, as JSON"))
            }
        }
    }
}

impl ReportFormat for ApplyFormat {
    type Results = Evaluation;

    fn is_read_by_forge(self) -> bool {
        matches!(self, ApplyFormat::Findings(format) if format.is_read_by_forge())
    }

    fn write(self, out: &mut dyn Write, evaluation: &Evaluation, style: Style) -> io::Result<()> {
        match self {
            ApplyFormat::Findings(format) => output::write(out, format, &evaluation.report, style),
            ApplyFormat::PolicyReport => output::write_policy_report(out, evaluation),
        }
    }
}

pub fn run(session: &Session, arguments: &ApplyArguments) -> Result<Verdict, Failure> {
    let evaluation = match &arguments.payload.payload {
        Some(path) => payload::evaluate(session, arguments, path)?,
        None => on_resources(session, arguments)?,
    };
    if evaluation.results.is_empty() && !arguments.allow_empty {
        return Err(Failure::empty(format!(
            "nothing was evaluated: no rule applies to any of the {}",
            count(evaluation.report.documents, "resource")
        )));
    }
    arguments.reports.print(session, &evaluation)?;
    arguments.reports.write_files(session, &evaluation)?;
    let totals = [
        (Outcome::Pass, "passed"),
        (Outcome::Fail, "failed"),
        (Outcome::Error, "ended in an error"),
        (Outcome::Skip, "skipped"),
        (Outcome::NotEvaluated, "not evaluated"),
    ];
    let totals = totals.map(|(outcome, word)| format!("{} {word}", evaluation.count(outcome)));
    note(&format!("Results: {}.", totals.join(", ")));
    let is_held_up = |result: &RuleResult| result.blocking && result.outcome == Outcome::NotEvaluated;
    if !arguments.allow_unevaluated && evaluation.results.iter().any(is_held_up) {
        note(
            "A blocking rule that was not evaluated fails the run. Give what it needs with --context, or pass --allow-unevaluated.",
        );
    }
    let fails = evaluation.report.findings.iter().any(|finding| finding.severity >= arguments.fail_on);
    // The process is about to end, and freeing each result first would only delay that.
    std::mem::forget(evaluation);
    Ok(if fails { Verdict::Findings } else { Verdict::Clean })
}

fn on_resources(session: &Session, arguments: &ApplyArguments) -> Result<Evaluation, Failure> {
    let mut input = Input::new();
    let named = [&arguments.policies, &arguments.resources, &arguments.context, &arguments.old];
    let [policies, resources, context, old] = named.map(|paths| input.paths(session, paths, None));
    let read = |paths: Result<Vec<PathBuf>, Failure>| {
        Ok::<_, Failure>(Resource::read_all(&input.files, &paths?, &session.options)?)
    };
    let (resources, mut context, old) = (read(resources)?, read(context)?, read(old)?);
    let mut set = PolicySet::load(&input.files, &policies?, &session.options)?;
    context.extend_from_slice(&resources);
    let mut denials = set.add_namespaces(&context);
    let cluster = set.cluster(&context);
    let requester = Requester::authenticated(&arguments.user, &arguments.group).with_roles_in(&cluster);
    let submission = Submission::new(arguments.operation, requester, &old);
    if !arguments.old.is_empty() && !resources.iter().any(|resource| submission.has_old(resource)) {
        return Err(Failure::new("no object of --old has the kind, namespace and name of a resource"));
    }
    let policies = set.policies(&cluster)?;
    let parts = submission
        .judge(&resources, (&policies, &cluster), |judged| Evaluation::of(judged, arguments.allow_unevaluated));
    let mut evaluation =
        Evaluation::join(parts, resources.iter().map(|resource| resource.file.path()), &set.settings.root);
    for denial in &mut denials {
        let file = denial.location.file.clone();
        assign_fingerprints(std::slice::from_mut(denial), file.path(), &set.settings.root);
    }
    evaluation.report.findings.extend(denials);
    std::mem::forget(policies);
    std::mem::forget((resources, context, cluster));
    Ok(evaluation)
}
