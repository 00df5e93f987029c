use std::path::{Path, PathBuf};

use super::Verdict;
use super::dumps::{policy_paths, read_reports};
use super::failure::Failure;
use super::reports::{ReportArguments, store, write_file};
use super::rollout::{day, soon};
use super::session::{Input, Session};
use super::streams::{note, print};
use crate::analysis;
use crate::apply::PolicySet;
use crate::output::{self, RolloutFormat};
use crate::promote::{Assessment, Choice, Evidence, Extent, Inputs, Readiness, Register, Rollout, Terms};
use crate::source::words::{and_list, closest, count};
use crate::source::{MemoryFiles, Severity, SourceFile};

const EXAMPLES: &str = "\
Examples:
  kubectl get policyreports,clusterpolicyreports -A -o json > reports/$(date +%F).json
  admitlint promote policies/ --reports reports/
  admitlint promote policies/ --reports reports/ --only no-host-network --namespace dev --write
  admitlint promote policies/ --reports reports/ --draft-exceptions exceptions/new.yaml --reason 'Until the move'
  admitlint promote policies/ --reports reports/ --require no-host-network/host-network
  admitlint promote policies/ --reports reports/ --format html > rollout.html";

/// Show from PolicyReports which rules can move from Audit to Enforce, and move them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct PromoteArguments {
    /// Files and folders with policies, their bindings, exceptions and Namespaces [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A snapshot of a cluster's reports, a folder of them, or `-` for standard input (repeatable)
    #[arg(long, value_name = "PATH", required = true)]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    output: ReportArguments<RolloutFormat>,
    /// Exit with 1 unless this rule, or each rule of this policy, is ready (repeatable)
    #[arg(long, value_name = "POLICY/RULE")]
    require: Vec<String>,
    /// Exit with 0 when there are no rules or no reports
    #[arg(long)]
    allow_empty: bool,
    /// Enforce each rule where it is ready
    #[arg(long, help_heading = "Changes")]
    write: bool,
    /// Print what --write would change, and change nothing
    #[arg(long, help_heading = "Changes", conflicts_with_all = ["write", "format", "draft_exceptions"])]
    diff: bool,
    /// Promote, or draft exceptions for, only this policy or rule (repeatable)
    #[arg(long, value_name = "POLICY/RULE", help_heading = "Changes")]
    only: Vec<String>,
    /// Promote, draft or require only in this namespace, which may be a glob (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Changes")]
    namespace: Vec<String>,
    /// Write exceptions for the remaining failures to a new file [default: standard output]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-", requires = "reason", help_heading = "Exceptions")]
    draft_exceptions: Option<PathBuf>,
    /// Why the exceptions are needed
    #[arg(long, value_name = "TEXT", requires = "draft_exceptions", help_heading = "Exceptions")]
    reason: Option<String>,
    /// Their expiry, as a date or a time from today
    #[arg(long, value_name = "WHEN", default_value = "30d", help_heading = "Exceptions")]
    expires: String,
    /// Their owner [default: that of each workload]
    #[arg(long, value_name = "NAME", requires = "draft_exceptions", help_heading = "Exceptions")]
    owner: Option<String>,
    /// Where Kyverno looks for exceptions [default: where all the others are, or else with each workload]
    #[arg(long, value_name = "NAME", requires = "draft_exceptions", help_heading = "Exceptions")]
    exception_namespace: Option<String>,
}

pub fn run(session: &Session, arguments: &PromoteArguments) -> Result<Verdict, Failure> {
    let mut input = Input::new();
    let paths = policy_paths(session, &arguments.paths, &arguments.reports, &mut input)?;
    if input.reads_stdin && arguments.write {
        return Err(Failure::new("--write can't change standard input").help("name the file, or use --diff"));
    }
    let set = PolicySet::read(&input.files, &paths, &session.options)?;
    let evidence = Evidence::new(read_reports(session, &arguments.reports, &mut input, &set.settings.config)?);
    let inputs = Inputs { files: &input.files, paths: &paths, options: &session.options, set: &set };
    let assessment = Assessment::new(&inputs, &evidence)?;
    refuse_pointless(arguments, &assessment, &evidence)?;
    let choice = Choice { rules: &arguments.only, namespaces: &arguments.namespace };
    let mut is_undone = false;
    if let Some(path) = &arguments.draft_exceptions {
        is_undone |= draft(arguments, path, (&inputs, &assessment), &choice)?;
    }
    if arguments.write || arguments.diff {
        is_undone |= promote(session, arguments.write, &assessment, &choice)?;
    }
    let required = arguments.require.iter().flat_map(|pattern| assessment.named(pattern));
    let unready = required.filter(|(_, it)| it.readiness != Readiness::Ready && !it.is_ready_in(&arguments.namespace));
    let unready: Vec<String> =
        unready.map(|(name, it)| format!("Not ready: {name}: {}.", it.reasons.join("; "))).collect();
    let (register, rules) = (Register::of(&set, Some(&evidence)), Some(assessment.into_rules()));
    let rollout = Rollout { today: set.settings.today, due_by: soon(&set.settings), rules, register };
    let is_output_taken = arguments.diff || arguments.draft_exceptions.as_deref() == Some(Path::new("-"));
    // The tables would show a person the state before the change, and bury the notes on it.
    let has_changed = arguments.write || arguments.draft_exceptions.is_some();
    if !(is_output_taken || has_changed && arguments.output.format == RolloutFormat::Human) {
        arguments.output.print(session, &rollout)?;
    }
    arguments.output.write_files(session, &rollout)?;
    unready.iter().for_each(|line| note(line));
    Ok(if is_undone || !unready.is_empty() { Verdict::Findings } else { Verdict::Clean })
}

fn refuse_pointless(arguments: &PromoteArguments, assessment: &Assessment, evidence: &Evidence) -> Result<(), Failure> {
    let names = assessment.names();
    let lack = match (names.len(), evidence.reports.reports) {
        (0, _) => Some("the paths hold no rule that can be in Audit"),
        (_, 0) => Some("the lists of reports are empty"),
        _ => None,
    };
    if let Some(lack) = lack.filter(|_| !arguments.allow_empty) {
        return Err(Failure::empty(format!("nothing to judge: {lack}")));
    }
    let Some(unknown) = arguments.require.iter().chain(&arguments.only).find(|it| assessment.named(it).is_empty())
    else {
        return Ok(());
    };
    let known = names.iter().flat_map(|name| [name.as_str(), name.rsplit_once('/').map_or(name, |(policy, _)| policy)]);
    let help = match closest(unknown, known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("there are {}", and_list(&names)),
    };
    Err(Failure::new(format!("no rule is named `{unknown}`")).help(help))
}

/// Says whether a rule that is ready was left alone.
fn promote(session: &Session, writes: bool, assessment: &Assessment, choice: &Choice) -> Result<bool, Failure> {
    let promotion = assessment.promote(choice)?;
    match writes {
        true => store(session, &promotion.changes)?,
        false => print(|out| promotion.changes.iter().try_for_each(|it| output::write_diff(out, it, session.style())))?,
    }
    for (name, extent) in &promotion.made {
        let place =
            if let Extent::Namespaces(names) = extent { format!(" in {}", and_list(names)) } else { String::new() };
        note(&format!("{} {name}{place}.", if writes { "Enforced" } else { "Would enforce" }));
    }
    promotion.declined.iter().for_each(|(name, why)| note(&format!("Left {name} as it is: {why}.")));
    if promotion.made.is_empty() && promotion.declined.is_empty() {
        note("No rule is ready for a change.");
    }
    Ok(!promotion.declined.is_empty())
}

/// Says whether a failure got no exception.
fn draft(
    arguments: &PromoteArguments,
    path: &Path,
    (inputs, assessment): (&Inputs, &Assessment),
    choice: &Choice,
) -> Result<bool, Failure> {
    let is_printed = path == Path::new("-");
    if !is_printed && path.symlink_metadata().is_ok() {
        return Err(
            Failure::new(format!("{} exists already", path.display())).help("name a new file for the exceptions")
        );
    }
    let terms = Terms {
        reason: arguments.reason.as_deref().unwrap_or_default(),
        expires: day("--expires", &arguments.expires, inputs.options.today)?,
        owner: arguments.owner.as_deref(),
        namespace: arguments.exception_namespace.as_deref(),
    };
    let drafts = assessment.draft(choice, &terms);
    let (mut files, trial) = (MemoryFiles::over(inputs.files), inputs.set.settings.root.join("<drafts>.yaml"));
    files.insert(SourceFile::new(&trial, drafts.text.as_str()));
    let checked = analysis::check(&files, &[inputs.paths, std::slice::from_ref(&trial)].concat(), inputs.options)?;
    if let Some(fault) =
        checked.findings.iter().find(|it| it.location.path() == trial && it.severity > Severity::Advice)
    {
        return Err(Failure::new(format!("the exceptions would not pass `check`: {} ({})", fault.message, fault.rule)));
    }
    match is_printed {
        true => print(|out| out.write_all(drafts.text.as_bytes()))?,
        false if drafts.total > 0 => write_file(path, drafts.text.as_bytes())?,
        false => {}
    }
    note(&format!("Drafted {}.", count(drafts.total, "exception")));
    drafts.declined.iter().for_each(|(name, why)| note(&format!("Drafted none for {name}: {why}.")));
    Ok(!drafts.declined.is_empty())
}
