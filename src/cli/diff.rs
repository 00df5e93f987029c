use std::io::{self, Write};
use std::path::PathBuf;

use super::Verdict;
use super::failure::Failure;
use super::gate::{self, Since};
use super::reports::{ReportArguments, ReportFormat};
use super::session::{Input, Session};
use crate::apply::Resource;
use crate::diff;
use crate::host::Disk;
use crate::output::{DiffFormat, Style, write_changes};

const EXAMPLES: &str = "\
Examples:
  admitlint diff main                         What this branch and the uncommitted changes do
  admitlint diff HEAD policies/ -r manifests/ Also name the workloads whose decision changes
  admitlint diff origin/main --fail-on-weakening --format markdown";

/// Show what a change newly admits and denies
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArguments {
    /// The git revision whose merge base the working tree is compared with
    #[arg(value_name = "BASE")]
    base: String,
    /// Report only on the policies in these files and folders
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// A file or folder of manifests, or `-` for standard input (repeatable)
    #[arg(long, short, visible_alias = "resource", value_name = "PATH")]
    resources: Vec<PathBuf>,
    /// Exit with 1 if anything is newly admitted, or if that can't be told for a rule that blocks
    #[arg(long)]
    fail_on_weakening: bool,
    #[command(flatten)]
    reports: ReportArguments<DiffFormat>,
    /// Exit with 0 when neither revision has a policy
    #[arg(long)]
    allow_empty: bool,
}

impl ReportFormat for DiffFormat {
    type Results = diff::Diff;

    fn write(self, out: &mut dyn Write, diff: &diff::Diff, style: Style) -> io::Result<()> {
        write_changes(out, self, diff, style)
    }
}

pub fn run(session: &Session, arguments: &DiffArguments) -> Result<Verdict, Failure> {
    let paths = session.all_absolute(&arguments.paths);
    let repository = gate::repository_of(&paths)?;
    let since = Since::open(&repository, &repository.merge_base(&arguments.base)?)?;
    let mut input = Input::new();
    let named = input.paths(session, &arguments.resources, None)?;
    let resources = Resource::read_all(&input.files, &named, &session.options)?;
    let diff = diff::compare((since.base(), &Disk), &paths, &resources, &session.options)?;
    if diff.policies == 0 && diff.changes.is_empty() && !arguments.allow_empty {
        return Err(Failure::empty("nothing to compare: neither revision has an admission policy here"));
    }
    arguments.reports.print(session, &diff)?;
    arguments.reports.write_files(session, &diff)?;
    Ok(if arguments.fail_on_weakening && diff.weakens() { Verdict::Findings } else { Verdict::Clean })
}
