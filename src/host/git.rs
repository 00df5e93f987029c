//! Reads git revisions, through the user's own `git`.

mod export;
mod objects;
mod revision;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use revision::Revision;

use crate::baseline::Changes;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("{} is not in a git repository", .0.display())]
    NoRepository(PathBuf),
    #[error("can't run git: {0}")]
    Start(#[from] io::Error),
    #[error("git failed: {0}")]
    Failed(String),
    #[error("`{0}` is not a revision")]
    NotARevision(String),
    #[error("this {} has no commit `{revision}`", if *is_shallow { "shallow clone" } else { "repository" })]
    Unknown { revision: String, is_shallow: bool },
    #[error("`{revision}` and HEAD have no common commit{}", if *is_shallow { " in this shallow clone" } else { "" })]
    Unrelated { revision: String, is_shallow: bool },
}

impl GitError {
    /// What to fetch.
    pub fn help(&self) -> Option<String> {
        const IN_CI: &str = "in CI, set `fetch-depth: 0` on actions/checkout, or `GIT_DEPTH: 0` on GitLab";
        let (revision, is_shallow) = match self {
            GitError::Unknown { revision, is_shallow } => (revision, *is_shallow),
            GitError::Unrelated { is_shallow: true, .. } => {
                return Some(format!("run `git fetch --unshallow origin`\n{IN_CI}"));
            }
            _ => return None,
        };
        let name = revision.split(['~', '^']).next().unwrap_or(revision);
        let is_hash = name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let wanted = match name.strip_prefix("origin/") {
            Some(branch) => format!(" {branch}:refs/remotes/{name}"),
            None if name == "HEAD" || is_hash && name.len() < 40 => String::new(),
            None if is_hash => format!(" {name}"),
            None => format!(" {name}:{name}"),
        };
        let depth = if is_shallow { " --unshallow" } else { "" };
        Some(format!("run `git fetch{depth} origin{wanted}`\n{IN_CI}"))
    }
}

/// The root of the work tree that holds a path, spelled as the path spells it.
pub fn work_tree_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The full name of a commit that the repository holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit(String);

pub struct Repository {
    root: PathBuf,
}

impl Repository {
    pub fn holding(path: &Path) -> Result<Repository, GitError> {
        let root = work_tree_of(path).ok_or_else(|| GitError::NoRepository(path.to_owned()))?;
        Ok(Repository { root: root.to_owned() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.root).args(arguments).env("GIT_OPTIONAL_LOCKS", "0").stdin(Stdio::null());
        command
    }

    /// What a command prints, or `None` if it exits with 1, which is how git says no.
    fn ask(&self, arguments: &[&str]) -> Result<Option<Vec<u8>>, GitError> {
        let output = self.git(arguments).output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(GitError::Failed(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        }
    }

    fn ask_commit(&self, arguments: &[&str]) -> Result<Option<Commit>, GitError> {
        Ok(self.ask(arguments)?.map(|name| Commit(String::from_utf8_lossy(&name).trim().to_owned())))
    }

    /// The output of a command that separates its fields with NUL.
    fn fields(&self, arguments: &[&str]) -> Result<Vec<Vec<u8>>, GitError> {
        let output = self.ask(arguments)?.ok_or_else(|| GitError::Failed(format!("`{}`", arguments.join(" "))))?;
        Ok(output.split(|byte| *byte == 0).filter(|field| !field.is_empty()).map(<[u8]>::to_vec).collect())
    }

    fn is_shallow(&self) -> Result<bool, GitError> {
        Ok(self.ask(&["rev-parse", "--is-shallow-repository"])?.is_some_and(|answer| answer.starts_with(b"true")))
    }

    pub fn find(&self, revision: &str) -> Result<Option<Commit>, GitError> {
        if revision.is_empty() || revision.starts_with(['-', '^']) || revision.contains("..") {
            return Err(GitError::NotARevision(revision.to_owned()));
        }
        self.ask_commit(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")])
    }

    pub fn commit(&self, revision: &str) -> Result<Commit, GitError> {
        match self.find(revision)? {
            Some(commit) => Ok(commit),
            None => Err(GitError::Unknown { revision: revision.to_owned(), is_shallow: self.is_shallow()? }),
        }
    }

    /// Whether a commit is HEAD or part of its history.
    pub fn has_checked_out(&self, commit: &Commit) -> Result<bool, GitError> {
        Ok(self.ask(&["merge-base", "--is-ancestor", &commit.0, "HEAD"])?.is_some())
    }

    /// The commit at which the work tree's history left that of a revision. A merge in progress counts as made.
    pub fn merge_base(&self, revision: &str) -> Result<Commit, GitError> {
        let (base, merged) = (self.commit(revision)?, self.find("MERGE_HEAD")?);
        let mut arguments = vec!["merge-base", &base.0, "HEAD"];
        arguments.extend(merged.as_ref().map(|commit| commit.0.as_str()));
        match self.ask_commit(&arguments)? {
            Some(commit) => Ok(commit),
            None => Err(GitError::Unrelated { revision: revision.to_owned(), is_shallow: self.is_shallow()? }),
        }
    }

    /// How the work tree differs from a commit, counting files that are not yet added.
    pub fn changes_since(&self, commit: &Commit) -> Result<Changes, GitError> {
        let diff = ["diff", "--name-status", "-z", "--find-renames", "--no-ext-diff", "--no-textconv", &commit.0, "--"];
        let mut fields = self.fields(&diff)?.into_iter();
        let mut changes = Changes::default();
        while let (Some(status), Some(path)) = (fields.next(), fields.next()) {
            let path = self.absolute(&path);
            if let Some(new) = status.starts_with(b"R").then(|| fields.next()).flatten() {
                changes.paths.insert(self.absolute(&new));
                changes.renames.insert(path.clone(), self.absolute(&new));
            }
            changes.paths.insert(path);
        }
        let untracked = self.fields(&["ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"])?;
        changes.paths.extend(untracked.iter().map(|path| self.absolute(path)));
        Ok(changes)
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        #[cfg(unix)]
        return self.root.join(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path));
        #[cfg(not(unix))]
        return self.root.join(OsStr::new(&*String::from_utf8_lossy(path))).components().collect();
    }
}
