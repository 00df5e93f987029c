use std::mem::ManuallyDrop;
use std::path::PathBuf;

use super::Verdict;
use super::failure::Failure;
use super::gate::{self, GateArguments, Since};
use super::reports::{ReportArguments, store};
use super::session::{Input, Session};
use super::streams::{note, print};
use crate::analysis::{self, Options, Report};
use crate::apply::Resource;
use crate::baseline::Run;
use crate::checks::Manifests;
use crate::fix::{self, Change};
use crate::output;
use crate::source::Safety;
use crate::source::words::count;

const EXAMPLES: &str = "\
Examples:
  admitlint check policies/ exceptions/backup.yaml
  admitlint check --select exceptions --fail-on error
  admitlint check --since origin/main --output sarif=admitlint.sarif
  admitlint check --baseline admitlint-baseline.toml --write-baseline
  admitlint check policies/ --resources manifests/
  admitlint check --diff --unsafe-fixes
  kubectl get clusterpolicies -o yaml | admitlint check -";

/// Lint policies, exceptions, webhooks and API server configuration
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CheckArguments {
    /// Files and folders, or `-` for standard input [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Check standard input as if it were this file
    #[arg(long, value_name = "PATH")]
    stdin_filename: Option<PathBuf>,
    /// Manifests to hold the policies and exceptions against, which turns on the `evidence` rules (repeatable)
    #[arg(long, short, visible_alias = "resource", value_name = "PATH")]
    resources: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportArguments,
    #[command(flatten)]
    gate: GateArguments,
    /// Write this run's findings to the baseline, which accepts them
    #[arg(long, help_heading = "New findings only", requires = "baseline", conflicts_with = "since")]
    write_baseline: bool,
    /// Apply the fixes that leave every verdict unchanged
    #[arg(long, help_heading = "Fixes")]
    fix: bool,
    /// With --fix or --diff, include the fixes that change what is admitted
    #[arg(long, help_heading = "Fixes")]
    unsafe_fixes: bool,
    /// Print the fixes as a diff and change nothing; exit with 1 if there are any
    #[arg(long, help_heading = "Fixes", conflicts_with_all = ["format", "output", "since", "baseline"])]
    diff: bool,
}

pub fn run(session: &Session, arguments: &CheckArguments) -> Result<Verdict, Failure> {
    let mut input = Input::new();
    let options = Options { resources: manifests(session, arguments, &mut input)?, ..arguments.gate.options(session) };
    let mut paths = input.paths(session, &arguments.paths, arguments.stdin_filename.as_deref())?;
    if paths.is_empty() {
        paths.push(session.folder.clone());
    }
    if input.reads_stdin && arguments.fix && !arguments.diff {
        return Err(Failure::new("--fix can't change standard input").help("name the file, or use --diff"));
    }
    let base = arguments.gate.since.as_deref().map(|revision| {
        let repository = gate::repository_of(&paths)?;
        Ok::<_, Failure>((repository.merge_base(revision)?, repository))
    });
    // A base that is missing ends the run before any file is fixed.
    let base = base.transpose()?;
    let (report, changes) = if arguments.fix || arguments.diff {
        let most = if arguments.unsafe_fixes { Safety::Unsafe } else { Safety::Safe };
        let outcome = fix::fix(&input.files, &paths, &options, most)?;
        (outcome.report, outcome.changes)
    } else {
        // The process is about to end, and freeing each tree and finding first would only delay that.
        let workspaces = analysis::load(&input.files, &paths, &options)?.leak();
        (Report::of(workspaces, &input.files), Vec::new())
    };
    arguments.gate.refuse_empty(&report)?;
    if arguments.diff {
        print(|out| changes.iter().try_for_each(|change| output::write_diff(out, change, session.style())))?;
        note(&format!("{} would change {}.", fix_count(&changes), count(changes.len(), "file")));
        return Ok(if changes.is_empty() { Verdict::Clean } else { Verdict::Findings });
    }
    store(session, &changes)?;
    if !changes.is_empty() {
        note(&format!("Applied {} to {}.", fix_count(&changes), count(changes.len(), "file")));
    }
    let mut run = Run::new(&input.files, &paths, &options);
    if arguments.write_baseline {
        arguments.gate.write_baseline(session, &report, &mut run)?;
    }
    let since = base.map(|(commit, repository)| Since::open(&repository, &commit)).transpose()?;
    let judgement = arguments.gate.judge(session, report, since.as_ref(), &mut run)?;
    arguments.reports.print(session, &judgement.report)?;
    arguments.reports.write_files(session, &judgement.report)?;
    Ok(ManuallyDrop::new(judgement).verdict)
}

fn manifests(session: &Session, arguments: &CheckArguments, input: &mut Input) -> Result<Option<Manifests>, Failure> {
    let paths = input.paths(session, &arguments.resources, None)?;
    if paths.is_empty() {
        return Ok(None);
    }
    match Resource::read_all(&input.files, &paths, &session.options)? {
        none if none.is_empty() && arguments.gate.allow_empty => Ok(None),
        none if none.is_empty() => Err(Failure::empty("--resources holds no manifest")),
        all => Ok(Some(all.into_iter().map(|it| (it.locate(it.root.span), it.root)).collect())),
    }
}

fn fix_count(changes: &[Change]) -> String {
    count(changes.iter().map(|change| change.fixes).sum(), "fix")
}
