use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

use super::Verdict;
use super::failure::Failure;
use super::gate::{self, GateArguments, Judgement, Since};
use super::reports::{self, ReportArguments};
use super::session::Session;
use super::streams::{note, print};
use crate::analysis::{self, Report};
use crate::baseline::{Changes, Run};
use crate::diff;
use crate::forge::{self, Diff, Environment, Forge, Label, LineMap, Overrides, Review, Tally, Token};
use crate::host::Disk;
use crate::host::git::{Commit, Repository, Revision};
use crate::output::{Format, Style, changes_as_markdown};
use crate::source::words::count;
use crate::source::{Files, SourceFile};

/// The part of the summary that `diff` may take.
const MAX_DIFF_BYTES: usize = 25_000;

const EXAMPLES: &str = "\
Examples:
  admitlint review                         In a job for a pull request, with a token in ADMITLINT_TOKEN
  admitlint review --dry-run --since origin/main
  admitlint review --forge gitea --api-url https://git.example.com/api/v1 --repository team/policies --pull-request 7";

/// Comment on a pull request's new findings, on GitHub, GitLab, Gitea or Forgejo
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReviewArguments {
    /// Files and folders
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Print what would be posted, and post nothing
    #[arg(long, conflicts_with = "format")]
    dry_run: bool,
    /// Keep this job's comments apart from those of other jobs on the same pull request
    #[arg(long, value_name = "NAME", default_value = "review")]
    label: Label,
    /// Also exit with 1 if anything is newly admitted, or if that can't be told for a rule that blocks
    #[arg(long)]
    fail_on_weakening: bool,
    #[command(flatten)]
    reports: ReportArguments,
    #[command(flatten)]
    gate: GateArguments,
    #[command(flatten)]
    overrides: Overrides,
}

impl From<forge::Error> for Failure {
    fn from(error: forge::Error) -> Failure {
        Failure::new(format!("can't review the pull request: {error}"))
    }
}

/// The pull request, with the token that it was read with.
struct Connection {
    forge: Box<dyn Forge>,
    token: Token,
    pull: forge::PullRequest,
}

pub fn run(session: &Session, arguments: &ReviewArguments) -> Result<Verdict, Failure> {
    let environment = Environment(&|name| std::env::var(name).ok());
    let paths = session.all_absolute(&arguments.paths);
    let repository = gate::repository_of(&paths)?;
    let connection = environment.target(&arguments.overrides).map_err(Failure::new)?.map(|target| {
        let forge = forge::connect(&target)?;
        Ok::<_, forge::Error>(Connection { pull: forge.pull_request()?, forge, token: target.token })
    });
    let connection = connection.transpose()?;
    let base = base(&repository, arguments.gate.since.as_deref(), connection.as_ref(), &environment)?;

    let options = arguments.gate.options(session);
    let report = analysis::check(&Disk, &paths, &options)?;
    arguments.gate.refuse_empty(&report)?;
    let since = Since::open(&repository, &base)?;
    let mut judgement = arguments.gate.judge(session, report, Some(&since), &mut Run::new(&Disk, &paths, &options))?;
    let diff = diff::compare((since.base(), &Disk), &paths, &[], &session.options)?;
    if arguments.fail_on_weakening && diff.weakens() {
        note("This change admits more, or may do so. `admitlint diff` shows what.");
        judgement.verdict = Verdict::Findings;
    }
    let style = Style { base: repository.root(), color: false };
    let mut behaviour =
        if diff.changes.is_empty() { String::new() } else { changes_as_markdown(&diff, MAX_DIFF_BYTES, style) + "\n" };
    if let Some(Connection { token, .. }) = &connection {
        token.hide_in(&mut judgement.report.findings);
        behaviour = token.hide(&behaviour);
    }
    // The findings are out before the forge has a chance to fail.
    if !arguments.dry_run {
        arguments.reports.print(session, &judgement.report)?;
    }
    arguments.reports.write_files(session, &judgement.report)?;

    let mut review = Review::new(&judgement.report, &behaviour, repository.root(), &arguments.label);
    if let Some(connection) = &connection {
        draft_inline(&mut review, &judgement, connection, &repository)?;
    }
    if arguments.dry_run {
        let own_comments = connection.as_ref().map(|it| it.forge.own_comments()).transpose()?;
        print(|out| forge::plan(&review, own_comments.unwrap_or_default()).describe(out))?;
        return Ok(judgement.verdict);
    }
    let obstacle = match connection.map(|it| forge::publish(&*it.forge, &review, &it.pull.head)) {
        Some(Ok(Tally { posted, deleted, wrote_summary })) => {
            let summary = if wrote_summary { ", and wrote the summary" } else { "" };
            note(&format!("Posted {} and removed {deleted}{summary}.", count(posted, "inline comment")));
            return Ok(judgement.verdict);
        }
        Some(Err(forge::Error::Denied(reason))) => format!("the token may not comment ({reason})"),
        Some(Err(error)) => return Err(error.into()),
        None => "found no forge with a token, such as ADMITLINT_TOKEN".to_owned(),
    };
    note(&format!("The findings are in this job's output only: {obstacle}."));
    annotate(session, (&behaviour, &judgement.report), arguments.reports.format, &environment)?;
    Ok(judgement.verdict)
}

/// The commit to compare with.
fn base(
    repository: &Repository,
    since: Option<&str>,
    connection: Option<&Connection>,
    environment: &Environment,
) -> Result<Commit, Failure> {
    let Some(Connection { pull, .. }) = connection else {
        let help = "run it in a job for a pull request, or pass --forge and a token, or --since";
        let revision = since.map(str::to_owned).or_else(|| environment.base());
        let revision = revision.ok_or_else(|| Failure::new("found no pull request to review").help(help))?;
        return Ok(repository.merge_base(&revision)?);
    };
    let head = repository.commit(&pull.head)?;
    if !repository.has_checked_out(&head)? {
        let failure = Failure::new(format!("the pull request is at {}, which is not checked out", pull.head));
        return Err(failure.help("check out its head or its merge commit; after a new push, the next job takes over"));
    }
    if let Some(revision) = since {
        return Ok(repository.merge_base(revision)?);
    }
    // In CI's trial merge, the first parent is the target branch as it was merged. The forge may name an older commit.
    if repository.find("HEAD^2")? == Some(head) {
        return Ok(repository.commit("HEAD^1")?);
    }
    let held = pull.bases.iter().find(|base| repository.find(base).is_ok_and(|commit| commit.is_some()));
    Ok(repository.merge_base(held.or(pull.bases.first()).map_or("", String::as_str))?)
}

fn draft_inline<'a>(
    review: &mut Review<'a>,
    judgement: &'a Judgement,
    Connection { forge, pull, .. }: &Connection,
    repository: &Repository,
) -> Result<(), Failure> {
    if judgement.new_findings().next().is_none() {
        return Ok(());
    }
    let diff = match forge.diff() {
        Err(forge::Error::Rejected(reason) | forge::Error::Denied(reason)) => {
            note(&format!("The forge shows no diff, so all findings go in the summary ({reason})."));
            Diff::default()
        }
        result => result?,
    };
    let head = Revision::open(repository, &repository.commit(&pull.head)?, &Changes::default())?;
    let line_map = |file: &SourceFile| {
        head.read(file.path()).map(|at_head| LineMap::between(file.text(), at_head.text())).unwrap_or_default()
    };
    review.draft_inline(judgement.new_findings(), &**forge, &diff, &line_map);
    Ok(())
}

/// What a job can show without a token that may write.
fn annotate(
    session: &Session,
    (behaviour, report): (&str, &Report),
    printed: Format,
    environment: &Environment,
) -> Result<(), Failure> {
    if environment.shows_annotations() && printed != Format::Github {
        let annotations = reports::render(session, Format::Github, report)?;
        match printed {
            Format::Human | Format::Concise => print(|out| out.write_all(&annotations))?,
            // The runner reads both streams, and standard output has to stay in its format.
            _ => drop(io::stderr().write_all(&annotations)),
        }
    }
    if let Some(path) = environment.job_summary() {
        let summary = [behaviour.as_bytes(), &reports::render(session, Format::Markdown, report)?].concat();
        let file = OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(&summary)).map_err(|error| reports::unwritable(&path, &error))?;
    }
    Ok(())
}
