use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;
use url::Url;

use super::drafts::MAX_INLINE;
use super::http::{Client, below, repository_url};
use super::{Comment, CommentKind, Diff, Draft, Error, Forge, PullRequest, Target};

const PAGE: (&str, usize) = ("per_page", 100);
/// A review needs a body, and it stays after its comments are removed.
const REVIEW_BODY: &str = "From admitlint. Its summary comment says what is still open.";

pub(super) struct GitHub {
    client: Client,
    api: Url,
    repository: Url,
    pull: Url,
    conversation: Url,
    is_own_ci: bool,
}

#[derive(Deserialize)]
struct Pull {
    head: Commit,
    base: Commit,
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
    /// Missing for a large diff.
    patch: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Posted {
    id: u64,
    body: Option<String>,
    /// Missing for a deleted account.
    user: Option<User>,
    in_reply_to_id: Option<u64>,
}

impl GitHub {
    pub fn new(target: &Target) -> Result<GitHub, Error> {
        let repository = repository_url(target)?;
        Ok(GitHub {
            client: Client::new(target, "authorization", "Bearer ")?,
            api: target.api.clone(),
            pull: below(&repository, &[&"pulls", &target.number]),
            conversation: below(&repository, &[&"issues", &target.number, &"comments"]),
            repository,
            is_own_ci: target.is_own_ci,
        })
    }

    /// The token of an app, such as a workflow's, may not ask for `/user`. GraphQL tells its name.
    fn login(&self) -> Result<String, Error> {
        let denied = match self.client.get::<User>(&below(&self.api, &[&"user"])) {
            Err(denied @ Error::Denied(_)) => denied,
            result => return result.map(|user| user.login),
        };
        let mut graphql = self.api.clone();
        graphql.set_path(&format!("{}/graphql", self.api.path().trim_end_matches('/').trim_end_matches("/v3")));
        let answer = match self.client.query(&graphql, &json!({"query": "{ viewer { login } }"})) {
            Err(Error::Denied(_)) => Value::Null,
            result => result?,
        };
        let name = answer["data"]["viewer"]["login"].as_str().or(self.is_own_ci.then_some("github-actions"));
        name.map(|name| format!("{}[bot]", name.trim_end_matches("[bot]"))).ok_or(denied)
    }

    fn comment_url(&self, kind: CommentKind, id: u64) -> Url {
        below(&self.repository, &[if kind == CommentKind::General { &"issues" } else { &"pulls" }, &"comments", &id])
    }
}

impl Forge for GitHub {
    fn pull_request(&self) -> Result<PullRequest, Error> {
        let Pull { head, base } = self.client.get(&self.pull)?;
        Ok(PullRequest { head: head.sha, bases: vec![base.sha] })
    }

    fn diff(&self) -> Result<Diff, Error> {
        let mut diff = Diff::default();
        for File { filename, previous_filename, patch } in self.client.list(&below(&self.pull, &[&"files"]), PAGE)? {
            diff.add(previous_filename.as_ref().unwrap_or(&filename), &filename, &patch.unwrap_or_default());
        }
        Ok(diff)
    }

    fn own_comments(&self) -> Result<Vec<Comment>, Error> {
        let login = self.login()?;
        let general: Vec<Posted> = self.client.list(&self.conversation, PAGE)?;
        let inline: Vec<Posted> = self.client.list(&below(&self.pull, &[&"comments"]), PAGE)?;
        let answered: HashSet<u64> = inline.iter().filter_map(|posted| posted.in_reply_to_id).collect();
        let general = general.into_iter().map(|posted| (posted, CommentKind::General));
        let all = general.chain(inline.into_iter().map(|posted| (posted, CommentKind::Inline)));
        let own =
            all.filter(|(it, _)| it.in_reply_to_id.is_none() && it.user.as_ref().is_some_and(|it| it.login == login));
        let comment = |(Posted { id, body, .. }, kind)| {
            let has_reply = kind == CommentKind::Inline && answered.contains(&id);
            Comment { id, body: body.unwrap_or_default(), kind, has_reply }
        };
        Ok(own.map(comment).collect())
    }

    fn batch_size(&self) -> usize {
        MAX_INLINE
    }

    fn suggestion_fence(&self, _: usize) -> Option<String> {
        Some("```suggestion".into())
    }

    fn post_inline(&self, head: &str, drafts: &[&Draft]) -> Result<(), Error> {
        let comment = |Draft { path, lines, body, .. }: &Draft| {
            let mut comment = json!({"path": path, "body": body, "line": lines.end(), "side": "RIGHT"});
            if lines.start() < lines.end() {
                (comment["start_line"], comment["start_side"]) = (json!(lines.start()), json!("RIGHT"));
            }
            comment
        };
        let comments: Vec<Value> = drafts.iter().copied().map(comment).collect();
        let review = json!({"commit_id": head, "event": "COMMENT", "body": REVIEW_BODY, "comments": comments});
        self.client.create(&below(&self.pull, &[&"reviews"]), &review)
    }

    fn post_general(&self, body: &str) -> Result<(), Error> {
        self.client.create(&self.conversation, &json!({"body": body}))
    }

    fn edit_general(&self, id: u64, body: &str) -> Result<(), Error> {
        self.client.update(&Method::PATCH, &self.comment_url(CommentKind::General, id), &json!({"body": body}))
    }

    fn delete(&self, comment: &Comment) -> Result<(), Error> {
        self.client.delete(&self.comment_url(comment.kind, comment.id))
    }
}
