//! Comments on pull requests, on GitHub, GitLab and Gitea.

mod diff;
mod drafts;
mod environment;
mod gitea;
mod github;
mod gitlab;
mod http;
mod reconcile;
mod throttle;
mod token;

use std::ops::RangeInclusive;

pub use diff::{Diff, LineMap};
pub use drafts::{Label, Review};
pub use environment::{Environment, ForgeKind, Overrides, Target};
pub use reconcile::{Plan, Tally, plan, publish};
pub use token::Token;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The token may not do this. Forges also answer so for what does not exist.
    #[error("{0}")]
    Denied(String),
    /// The forge did not accept the content.
    #[error("{0}")]
    Rejected(String),
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Uncertain(String),
    #[error("{0}")]
    Failed(String),
}

pub struct PullRequest {
    pub head: String,
    /// Commits of the target branch to compare with, the best first.
    pub bases: Vec<String>,
}

/// A comment by the token's own account. Those of other authors never leave a [`Forge`].
#[derive(Clone, Debug)]
pub struct Comment {
    pub id: u64,
    pub body: String,
    pub kind: CommentKind,
    pub has_reply: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommentKind {
    /// On the pull request as a whole.
    General,
    Inline,
    /// Left behind by a request that failed halfway, and visible to nobody else.
    Unsubmitted,
}

/// An inline comment that is yet to be posted.
#[derive(Clone, Debug)]
pub struct Draft {
    /// Names the finding from one run to the next.
    pub key: String,
    pub path: String,
    pub old_path: String,
    /// Lines of the head commit, all in one hunk.
    pub lines: RangeInclusive<usize>,
    /// The number that the last of the lines has at the base, unless the change adds it.
    pub old_line: Option<usize>,
    pub body: String,
}

/// One pull request on one forge.
pub trait Forge {
    fn pull_request(&self) -> Result<PullRequest, Error>;

    fn diff(&self) -> Result<Diff, Error>;

    fn own_comments(&self) -> Result<Vec<Comment>, Error>;

    /// How many drafts one call of [`Forge::post_inline`] takes. They are accepted or rejected together.
    fn batch_size(&self) -> usize {
        1
    }

    /// What opens a block that suggests text for this many lines, if the forge has such blocks.
    fn suggestion_fence(&self, lines: usize) -> Option<String>;

    fn post_inline(&self, head: &str, drafts: &[&Draft]) -> Result<(), Error>;

    fn post_general(&self, body: &str) -> Result<(), Error>;

    fn edit_general(&self, id: u64, body: &str) -> Result<(), Error>;

    fn delete(&self, comment: &Comment) -> Result<(), Error>;
}

/// Opens no connection yet.
pub fn connect(target: &Target) -> Result<Box<dyn Forge>, Error> {
    Ok(match target.kind {
        ForgeKind::Github => Box::new(github::GitHub::new(target)?),
        ForgeKind::Gitlab => Box::new(gitlab::GitLab::new(target)?),
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(target)?),
    })
}
