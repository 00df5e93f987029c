use std::io::{self, Write};
use std::path::PathBuf;

use super::Verdict;
use super::failure::Failure;
use super::reports::{ReportArguments, ReportFormat};
use super::session::Session;
use super::streams::note;
use crate::host::Disk;
use crate::output::{self, Style, TestFormat};
use crate::source::words::count;
use crate::suite::{self, Report, Status};

const EXAMPLES: &str = "\
Examples:
  admitlint test
  admitlint test policies/ --allow-unsupported
  admitlint test policies/ --output junit=results.xml";

/// Run kyverno-test.yaml and gator suites
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct TestArguments {
    /// Suites, and folders that hold some
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportArguments<TestFormat>,
    /// Don't fail on expectations that can't be tested, such as those about mutation
    #[arg(long)]
    allow_unsupported: bool,
    /// Exit with 0 when there is nothing to test
    #[arg(long)]
    allow_empty: bool,
}

impl ReportFormat for TestFormat {
    type Results = Report;

    fn write(self, out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
        output::write_tests(out, self, report, style)
    }
}

pub fn run(session: &Session, arguments: &TestArguments) -> Result<Verdict, Failure> {
    let paths = session.all_absolute(&arguments.paths);
    let report = suite::run(&Disk, &paths, &session.options)?;
    if report.suites.is_empty() && !arguments.allow_empty {
        return Err(Failure::empty("nothing to test: found no kyverno-test.yaml or gator suite that expects a result"));
    }
    arguments.reports.print(session, &report)?;
    arguments.reports.write_files(session, &report)?;
    let is_held_up = report.count(Status::Unsupported) > 0 && !arguments.allow_unsupported;
    if is_held_up {
        note("An unsupported expectation fails the run, unless you pass --allow-unsupported.");
    }
    match report.broken_suites() {
        0 if is_held_up || report.count(Status::Failed) > 0 => Ok(Verdict::Findings),
        0 => Ok(Verdict::Clean),
        broken => Err(Failure::new(format!("{} could not be run", count(broken, "suite")))),
    }
}
