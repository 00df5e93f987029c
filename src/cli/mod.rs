//! The command line.

mod apply;
mod check;
mod convert;
mod diff;
mod dumps;
mod exceptions;
mod explain;
mod failure;
mod gate;
mod generate;
mod init;
mod promote;
mod reports;
mod review;
mod rollout;
mod server;
mod session;
mod streams;
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::Failure;
use session::Session;

const EXAMPLES: &str = "\
Examples:
  admitlint check                          Lint the current folder
  admitlint check policies/ --fix          Apply the fixes that change no verdict
  admitlint check --since main             Report only what a change brings
  admitlint apply policies/ -r manifests/  Show what a cluster would deny
  admitlint test                           Run kyverno-test.yaml and gator suites
  admitlint convert --to vap policies/     Rewrite policies, and verify the rewrite
  admitlint diff main                      Show what a change newly admits and denies
  admitlint review --dry-run               Show what would be posted on the pull request
  admitlint promote . --reports polr.yaml  Show which rules can move to Enforce
  admitlint exceptions --expiring 30d      List the exceptions, and fail if one is due
  admitlint explain wildcard-kind          Show a rule's page

Exit codes: 0 nothing to act on, 1 findings, 2 the job could not be done.";

/// Linter and static analyzer for Kubernetes admission policy
#[derive(Parser)]
#[command(name = "admitlint", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: session::CommonArguments,
}

#[derive(Subcommand)]
enum Command {
    Check(check::CheckArguments),
    Explain(explain::ExplainArguments),
    Apply(apply::ApplyArguments),
    Test(test::TestArguments),
    Convert(convert::ConvertArguments),
    Diff(diff::DiffArguments),
    Review(review::ReviewArguments),
    Promote(promote::PromoteArguments),
    Exceptions(exceptions::ExceptionsArguments),
    Server(server::ServerArguments),
    Init(init::InitArguments),
    Generate(generate::GenerateArguments),
}

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Clean,
    Findings,
}

pub fn main() -> ExitCode {
    let Arguments { command, common } = Arguments::parse();
    let result = Session::new(&common).and_then(|session| match command {
        Command::Check(arguments) => check::run(&session, &arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Apply(arguments) => apply::run(&session, &arguments),
        Command::Test(arguments) => test::run(&session, &arguments),
        Command::Convert(arguments) => convert::run(&session, &arguments),
        Command::Diff(arguments) => diff::run(&session, &arguments),
        Command::Review(arguments) => review::run(&session, &arguments),
        Command::Promote(arguments) => promote::run(&session, &arguments),
        Command::Exceptions(arguments) => exceptions::run(&session, &arguments),
        Command::Server(arguments) => server::run(&session, &arguments),
        Command::Init(arguments) => init::run(&session, &arguments),
        Command::Generate(arguments) => generate::run(&arguments),
    });
    match result {
        Ok(Verdict::Clean) => ExitCode::SUCCESS,
        Ok(Verdict::Findings) => ExitCode::from(1),
        Err(failure) => {
            Failure::print(&failure);
            ExitCode::from(2)
        }
    }
}
