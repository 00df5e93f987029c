use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;
use url::Url;

use super::http::{Client, below};
use super::{Comment, CommentKind, Diff, Draft, Error, Forge, PullRequest, Target};

const PAGE: (&str, usize) = ("per_page", 100);
/// How far above its comment a suggestion may reach.
const MAX_LINES_ABOVE: usize = 100;

pub(super) struct GitLab {
    client: Client,
    user: Url,
    request: Url,
    version: OnceCell<Version>,
}

#[derive(Deserialize)]
struct Version {
    head_commit_sha: String,
    base_commit_sha: String,
    start_commit_sha: String,
}

#[derive(Deserialize)]
struct File {
    old_path: String,
    new_path: String,
    diff: Option<String>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    body: String,
    author: User,
    #[serde(rename = "type")]
    kind: Option<String>,
    /// GitLab's own remarks, such as "changed this line in version 2".
    #[serde(default)]
    system: bool,
}

impl GitLab {
    pub fn new(target: &Target) -> Result<GitLab, Error> {
        Ok(GitLab {
            client: Client::new(target, "private-token", "")?,
            user: below(&target.api, &[&"user"]),
            request: below(&target.api, &[&"projects", &target.repository, &"merge_requests", &target.number]),
            version: OnceCell::new(),
        })
    }

    /// The newest version of the diff, read once so that a push during the run does not move any comment.
    fn version(&self) -> Result<&Version, Error> {
        if let Some(version) = self.version.get() {
            return Ok(version);
        }
        let versions: Vec<Version> = self.client.get(&below(&self.request, &[&"versions"]))?;
        let newest = versions.into_iter().next().ok_or(Error::Failed("the merge request has no diff yet".into()))?;
        Ok(self.version.get_or_init(|| newest))
    }
}

impl Forge for GitLab {
    fn pull_request(&self) -> Result<PullRequest, Error> {
        let version = self.version()?;
        Ok(PullRequest { head: version.head_commit_sha.clone(), bases: vec![version.base_commit_sha.clone()] })
    }

    fn diff(&self) -> Result<Diff, Error> {
        let mut diff = Diff::default();
        for file in self.client.list::<File>(&below(&self.request, &[&"diffs"]), PAGE)? {
            diff.add(&file.old_path, &file.new_path, &file.diff.unwrap_or_default());
        }
        Ok(diff)
    }

    fn own_comments(&self) -> Result<Vec<Comment>, Error> {
        let user: User = self.client.get(&self.user)?;
        let own = |discussion: Discussion| {
            let mut notes = discussion.notes.into_iter().filter(|note| !note.system);
            let first = notes.next().filter(|note| note.author.id == user.id)?;
            let kind =
                if first.kind.as_deref() == Some("DiffNote") { CommentKind::Inline } else { CommentKind::General };
            Some(Comment { id: first.id, body: first.body, kind, has_reply: notes.next().is_some() })
        };
        Ok(self.client.list(&below(&self.request, &[&"discussions"]), PAGE)?.into_iter().filter_map(own).collect())
    }

    fn suggestion_fence(&self, lines: usize) -> Option<String> {
        lines.checked_sub(1).filter(|above| *above <= MAX_LINES_ABOVE).map(|above| format!("```suggestion:-{above}+0"))
    }

    fn post_inline(&self, head: &str, drafts: &[&Draft]) -> Result<(), Error> {
        let version = self.version()?;
        drafts.iter().try_for_each(|draft| {
            let mut position = json!({
                "position_type": "text",
                "base_sha": version.base_commit_sha,
                "start_sha": version.start_commit_sha,
                "head_sha": head,
                "old_path": draft.old_path,
                "new_path": draft.path,
                "new_line": draft.lines.end(),
            });
            if let Some(line) = draft.old_line {
                position["old_line"] = json!(line);
            }
            let discussion = json!({"body": draft.body, "position": position});
            self.client.create(&below(&self.request, &[&"discussions"]), &discussion)
        })
    }

    fn post_general(&self, body: &str) -> Result<(), Error> {
        self.client.create(&below(&self.request, &[&"notes"]), &json!({"body": body}))
    }

    fn edit_general(&self, id: u64, body: &str) -> Result<(), Error> {
        self.client.update(&Method::PUT, &below(&self.request, &[&"notes", &id]), &json!({"body": body}))
    }

    fn delete(&self, comment: &Comment) -> Result<(), Error> {
        self.client.delete(&below(&self.request, &[&"notes", &comment.id]))
    }
}
