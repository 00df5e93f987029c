//! Gitea and Forgejo. Gitea's API has a call to delete a review but none for one of its comments, so each comment
//! is a review of its own.

use std::cell::Cell;
use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;
use url::Url;

use super::drafts::is_marked;
use super::http::{Client, below, repository_url};
use super::{Comment, CommentKind, Diff, Draft, Error, Forge, PullRequest, Target};

const PAGE: (&str, usize) = ("limit", 50);

pub(super) struct Gitea {
    client: Client,
    user: Url,
    repository: Url,
    number: u64,
    /// The account's owner has begun a review, which posting another would submit.
    has_foreign_draft: Cell<bool>,
}

#[derive(Deserialize)]
struct Pull {
    head: Commit,
    base: Commit,
    merge_base: String,
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Deserialize, PartialEq)]
struct User {
    /// Negative for the account of Gitea Actions.
    id: i64,
}

#[derive(Deserialize)]
struct Review {
    id: u64,
    user: Option<User>,
    state: String,
    comments_count: u64,
}

#[derive(Deserialize)]
struct Posted {
    id: u64,
    body: String,
    user: Option<User>,
    #[serde(default)]
    path: String,
    #[serde(default)]
    position: u64,
}

impl Gitea {
    pub fn new(target: &Target) -> Result<Gitea, Error> {
        Ok(Gitea {
            client: Client::new(target, "authorization", "token ")?,
            user: below(&target.api, &[&"user"]),
            repository: repository_url(target)?,
            number: target.number,
            has_foreign_draft: Cell::new(false),
        })
    }

    fn reviews(&self) -> Url {
        below(&self.repository, &[&"pulls", &self.number, &"reviews"])
    }

    fn conversation(&self) -> Url {
        below(&self.repository, &[&"issues", &self.number, &"comments"])
    }

    fn general_comment(&self, id: u64) -> Url {
        below(&self.repository, &[&"issues", &"comments", &id])
    }

    /// Each review that the account may read, with its comments, the oldest first.
    fn reviews_with_comments(&self, user: &User) -> Result<Vec<(Review, Vec<Posted>)>, Error> {
        let is_readable = |review: &Review| review.state != "PENDING" || review.user.as_ref() == Some(user);
        let with_comments = |review: Review| {
            let mut comments: Vec<Posted> = self.client.get(&below(&self.reviews(), &[&review.id, &"comments"]))?;
            comments.sort_by_key(|comment| comment.id);
            Ok((review, comments))
        };
        let reviews: Vec<Review> = self.client.list(&self.reviews(), PAGE)?;
        reviews
            .into_iter()
            .filter(|review| review.comments_count > 0 && is_readable(review))
            .map(with_comments)
            .collect()
    }
}

impl Forge for Gitea {
    fn pull_request(&self) -> Result<PullRequest, Error> {
        let pull: Pull = self.client.get(&below(&self.repository, &[&"pulls", &self.number]))?;
        Ok(PullRequest { head: pull.head.sha, bases: vec![pull.base.sha, pull.merge_base] })
    }

    fn diff(&self) -> Result<Diff, Error> {
        Ok(Diff::parse(&self.client.text(&below(&self.repository, &[&"pulls", &format!("{}.diff", self.number)]))?))
    }

    fn own_comments(&self) -> Result<Vec<Comment>, Error> {
        let user: User = self.client.get(&self.user)?;
        let is_own = |posted: &Posted| posted.user.as_ref() == Some(&user);
        let is_ours = |posted: &Posted| is_own(posted) && is_marked(&posted.body);
        // This list comes whole: it has no pages.
        let general = self.client.get::<Vec<Posted>>(&self.conversation())?.into_iter().filter(is_own);
        let mut own: Vec<Comment> = general
            .map(|it| Comment { id: it.id, body: it.body, kind: CommentKind::General, has_reply: false })
            .collect();
        let reviews = self.reviews_with_comments(&user)?;
        // A thread is all the comments on one line, whichever reviews they belong to.
        let others = reviews.iter().flat_map(|(_, comments)| comments).filter(|posted| !is_ours(posted));
        let discussed: HashSet<(&str, u64)> = others.map(|posted| (posted.path.as_str(), posted.position)).collect();
        for (review, comments) in &reviews {
            let (is_pending, is_shared) = (review.state == "PENDING", !comments.iter().all(is_ours));
            self.has_foreign_draft.set(self.has_foreign_draft.get() || is_pending && is_shared);
            let kind = if is_pending { CommentKind::Unsubmitted } else { CommentKind::Inline };
            for posted in comments.iter().filter(|posted| is_ours(posted) && review.user.as_ref() == Some(&user)) {
                let has_reply =
                    is_shared || !is_pending && discussed.contains(&(posted.path.as_str(), posted.position));
                own.push(Comment { id: review.id, body: posted.body.clone(), kind, has_reply });
            }
        }
        Ok(own)
    }

    fn suggestion_fence(&self, _: usize) -> Option<String> {
        None
    }

    fn post_inline(&self, head: &str, drafts: &[&Draft]) -> Result<(), Error> {
        if self.has_foreign_draft.get() {
            return Err(Error::Rejected("the account has a review of its own in progress".into()));
        }
        let comment =
            |draft: &&Draft| json!({"path": draft.path, "body": draft.body, "new_position": draft.lines.end()});
        let comments: Vec<Value> = drafts.iter().map(comment).collect();
        self.client.create(&self.reviews(), &json!({"commit_id": head, "event": "COMMENT", "comments": comments}))
    }

    fn post_general(&self, body: &str) -> Result<(), Error> {
        self.client.create(&self.conversation(), &json!({"body": body}))
    }

    fn edit_general(&self, id: u64, body: &str) -> Result<(), Error> {
        self.client.update(&Method::PATCH, &self.general_comment(id), &json!({"body": body}))
    }

    fn delete(&self, comment: &Comment) -> Result<(), Error> {
        self.client.delete(&match comment.kind {
            CommentKind::General => self.general_comment(comment.id),
            CommentKind::Inline | CommentKind::Unsubmitted => below(&self.reviews(), &[&comment.id]),
        })
    }
}
