//! Decides which findings count, and whether they fail the run. `check` and `review` share this.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Verdict;
use super::failure::Failure;
use super::reports::write_file;
use super::session::Session;
use super::streams::note;
use crate::analysis::{self, Options, Report};
use crate::baseline::{self, Base, Baseline, Changes, Compared, Entry, Run};
use crate::checks::Selection;
use crate::host::Disk;
use crate::host::git::{self, Commit, GitError, Repository, Revision};
use crate::source::words::count;
use crate::source::{Files, Finding, ReadError, Severity, SourceFile};

#[derive(clap::Args)]
pub struct GateArguments {
    /// Run only these rules or groups
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    select: Vec<String>,
    /// Leave out these rules or groups
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Exit with 1 on findings of this severity or above [default: warning]
    #[arg(long, value_enum, value_name = "SEVERITY", ignore_case = true)]
    fail_on: Option<Severity>,
    /// Exit with 0 when there is nothing to check
    #[arg(long)]
    pub allow_empty: bool,
    /// Report only what is new since the merge base with this git revision
    #[arg(long, value_name = "BASE", help_heading = "New findings only")]
    pub since: Option<String>,
    /// Hide the findings that this file lists
    #[arg(long, value_name = "FILE", help_heading = "New findings only")]
    baseline: Option<PathBuf>,
}

impl From<GitError> for Failure {
    fn from(error: GitError) -> Failure {
        error.help().into_iter().fold(Failure::new(error.to_string()), Failure::help)
    }
}

/// The repository that holds all the paths.
pub fn repository_of(paths: &[PathBuf]) -> Result<Repository, Failure> {
    let repository = Repository::holding(paths.first().map_or(Path::new(""), PathBuf::as_path))?;
    match paths.iter().find(|path| !path.starts_with(repository.root())) {
        Some(path) => Err(Failure::new(format!("{} is not in the same git repository", path.display()))),
        None => Ok(repository),
    }
}

/// The revision to compare with.
pub struct Since {
    revision: Revision,
    changes: Changes,
}

impl Since {
    pub fn open(repository: &Repository, commit: &Commit) -> Result<Since, Failure> {
        let changes = repository.changes_since(commit)?;
        Ok(Since { revision: Revision::open(repository, commit, &changes)?, changes })
    }

    pub fn base(&self) -> Base<'_> {
        Base { files: &self.revision, changes: &self.changes }
    }
}

/// A report cut down to what is to be shown.
pub struct Judgement {
    pub report: Report,
    pub verdict: Verdict,
    /// Old expired exceptions, by path and fingerprint.
    standing: HashSet<(PathBuf, String)>,
}

fn key(finding: &Finding) -> (PathBuf, String) {
    (finding.location.path().to_owned(), finding.fingerprint.clone())
}

impl Judgement {
    /// The findings that the change is to answer for.
    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        self.report.findings.iter().filter(|finding| !self.standing.contains(&key(finding)))
    }
}

impl GateArguments {
    pub fn options(&self, session: &Session) -> Options {
        let selection = Selection { select: self.select.clone(), ignore: self.ignore.clone() };
        Options { selection, ..session.options.clone() }
    }

    pub fn refuse_empty(&self, report: &Report) -> Result<(), Failure> {
        if report.is_vacuous() && !self.allow_empty {
            return Err(Failure::empty("nothing to check: found no admission policy, or all of it is excluded"));
        }
        Ok(())
    }

    /// Makes the baseline accept what this run found, and keeps its entries about anything else.
    pub fn write_baseline(&self, session: &Session, report: &Report, run: &mut Run) -> Result<(), Failure> {
        let Some(path) = self.baseline.as_ref().map(|path| session.absolute(path)) else { return Ok(()) };
        let anchor = anchor(&path, run.paths);
        let mut entries = Entry::all(&report.findings, anchor);
        let earlier = read_baseline(&path)?;
        if let Some(earlier) = &earlier {
            entries.extend(earlier.unjudged(&report.findings, anchor, run)?);
        }
        let (total, text) = (count(entries.len(), "finding"), Baseline::text(entries));
        let file = match earlier.as_ref().map(Baseline::file) {
            Some(earlier) => earlier.with_text(text.replace('\n', earlier.line_break())),
            None => SourceFile::new(&path, text),
        };
        write_file(&path, &file.encode())?;
        note(&format!("Wrote {total} to {}.", session.style().path(&path)));
        Ok(())
    }

    fn baseline(&self, session: &Session) -> Result<Option<Baseline>, Failure> {
        let Some(path) = &self.baseline else { return Ok(None) };
        let missing =
            || Failure::new(format!("there is no baseline {}", path.display())).help("--write-baseline creates it");
        read_baseline(&session.absolute(path))?.ok_or_else(missing).map(Some)
    }

    pub fn judge(
        &self,
        session: &Session,
        mut report: Report,
        since: Option<&Since>,
        run: &mut Run,
    ) -> Result<Judgement, Failure> {
        let baseline = self.baseline(session)?;
        let baseline = baseline.as_ref().map(|baseline| (baseline, anchor(baseline.file().path(), run.paths)));
        let with_stale = |mut findings: Vec<Finding>, run: &mut Run| {
            if let Some((baseline, anchor)) = baseline {
                findings.extend(baseline.stale(&findings, anchor, run)?);
            }
            Ok::<_, analysis::Error>(findings)
        };
        let found = with_stale(std::mem::take(&mut report.findings), run)?;
        let base = since.map(Since::base);
        let Compared { mut new, mut standing, old } = match base {
            Some(base) => base.compare(&with_stale(base.findings(run)?, run)?, found, run),
            None => Compared { new: found, ..Compared::default() },
        };
        if old > 0 {
            note(&format!("Left out {} that the base has too.", count(old, "finding")));
        }
        if let Some((baseline, anchor)) = baseline {
            let hidden = baseline.hide(&mut new, anchor) + baseline.hide(&mut standing, anchor);
            if hidden > 0 {
                note(&format!("The baseline hides {}.", count(hidden, "finding")));
            }
        }
        if let Some(base) = base {
            new.extend(baseline::loosened(base, run)?);
            if let Some((baseline, anchor)) = baseline {
                new.extend(baseline::grown_baseline(baseline, anchor, base, run)?);
            }
        }
        let threshold = self.fail_on.or(report.fail_on).unwrap_or(Severity::Warning);
        let verdict = if new.iter().any(|it| it.severity >= threshold) { Verdict::Findings } else { Verdict::Clean };
        let standing_keys = standing.iter().map(key).collect();
        report.findings = new;
        if base.is_some() || baseline.is_some() {
            report.findings.extend(standing);
            report.findings.sort_by(|one, other| one.order().cmp(&other.order()));
        }
        Ok(Judgement { report, verdict, standing: standing_keys })
    }
}

/// The folder from which a baseline names files: the root of the repository, or else the baseline's own folder.
fn anchor<'a>(baseline: &'a Path, paths: &'a [PathBuf]) -> &'a Path {
    paths.first().and_then(|path| git::work_tree_of(path)).or(baseline.parent()).unwrap_or(baseline)
}

fn read_baseline(path: &Path) -> Result<Option<Baseline>, analysis::Error> {
    match Disk.read(path) {
        Ok(file) => Ok(Some(Baseline::parse(file)?)),
        Err(ReadError::Missing) => Ok(None),
        Err(error) => Err(analysis::Error::Read { path: path.to_owned(), error }),
    }
}
