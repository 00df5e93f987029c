use std::path::PathBuf;

use super::Verdict;
use super::dumps::{policy_paths, read_reports};
use super::failure::Failure;
use super::reports::ReportArguments;
use super::rollout::{day, soon};
use super::session::{Input, Session};
use super::streams::note;
use crate::apply::{PolicySet, Resource, Submission};
use crate::output::RolloutFormat;
use crate::promote::{Evidence, Register, Reports, Rollout};
use crate::source::words::and_list;

const EXAMPLES: &str = "\
Examples:
  admitlint exceptions
  admitlint exceptions --expiring 30d --format markdown
  admitlint exceptions policies/ exceptions/ --reports reports/
  admitlint exceptions policies/ exceptions/ --resources manifests/";

/// List the exceptions, soonest expiry first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ExceptionsArguments {
    /// Files and folders with exceptions and their policies, or `-` for standard input [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Exit with 1 if an exception ends within this time, such as 30d, or by this date
    #[arg(long, value_name = "WHEN")]
    expiring: Option<String>,
    /// PolicyReports, for the share of each rule's targets that is exempt (repeatable)
    #[arg(long, value_name = "PATH")]
    reports: Vec<PathBuf>,
    /// Manifests to take that share from instead (repeatable)
    #[arg(long, short, visible_alias = "resource", value_name = "PATH", conflicts_with = "reports")]
    resources: Vec<PathBuf>,
    #[command(flatten)]
    output: ReportArguments<RolloutFormat>,
    /// Exit with 0 when the paths hold neither an exception nor a policy
    #[arg(long)]
    allow_empty: bool,
}

pub fn run(session: &Session, arguments: &ExceptionsArguments) -> Result<Verdict, Failure> {
    let today = session.options.today;
    let due_by = arguments.expiring.as_deref().map(|text| day("--expiring", text, today)).transpose()?;
    let mut input = Input::new();
    let paths = policy_paths(session, &arguments.paths, &arguments.reports, &mut input)?;
    let resources = input.paths(session, &arguments.resources, None)?;
    let load = if resources.is_empty() { PolicySet::read } else { PolicySet::load };
    let set = load(&input.files, &paths, &session.options)?;
    if !arguments.allow_empty && !set.documents.iter().any(|document| document.is_policy()) {
        let failure = Failure::new("nothing to list: the paths hold neither an exception nor a policy");
        return Err(
            failure.help("test folders are passed over unless they are named; pass --allow-empty if that is expected")
        );
    }
    let reports = match (&resources[..], &arguments.reports[..]) {
        ([], []) => None,
        ([], named) => Some(read_reports(session, named, &mut input, &set.settings.config)?),
        _ => Some(evaluated(&set, &Resource::read_all(&input.files, &resources, &session.options)?)?),
    };
    let register = Register::of(&set, reports.map(Evidence::new).as_ref());
    let rollout = Rollout { today, due_by: due_by.unwrap_or_else(|| soon(&set.settings)), rules: None, register };
    arguments.output.print(session, &rollout)?;
    arguments.output.write_files(session, &rollout)?;
    let due = and_list(rollout.register.entries.iter().filter(|it| rollout.is_due(it)).map(|it| &it.name));
    if due_by.is_none() || !rollout.register.entries.iter().any(|it| rollout.is_due(it)) {
        return Ok(Verdict::Clean);
    }
    note(&format!("Due by {}: {due}.", rollout.due_by));
    Ok(Verdict::Findings)
}

fn evaluated(set: &PolicySet, resources: &[Resource]) -> Result<Reports, Failure> {
    let (cluster, mut reports) = (set.cluster(resources), Reports::default());
    let judged = Submission::default().judge(resources, (&set.policies(&cluster)?, &cluster), |judged| judged);
    judged.into_iter().for_each(|judged| reports.add_judged(judged));
    Ok(reports)
}
