//! GitLab's API, with the documented limits and errors.

use serde_json::{Value, json};

use crate::fake::{BOT, Comment, Reply, Request, SOMEBODY, State, TOKEN};

const MAX_NOTE_CHARACTERS: usize = 1_000_000;

pub fn variables(origin: &str) -> Vec<(&'static str, String)> {
    vec![
        ("GITLAB_CI", "true".into()),
        ("CI_API_V4_URL", format!("{origin}/api/v4")),
        // In a fork's pipeline the two differ.
        ("CI_PROJECT_ID", "99".into()),
        ("CI_MERGE_REQUEST_PROJECT_ID", "42".into()),
        ("CI_MERGE_REQUEST_IID", "7".into()),
        ("GITLAB_TOKEN", TOKEN.into()),
    ]
}

pub fn route(state: &mut State, request: &Request) -> Reply {
    if request.headers.get("private-token").map(String::as_str) != Some(TOKEN) {
        return Reply::error(401, "401 Unauthorized");
    }
    if request.url.path() == "/api/v4/user" {
        return Reply::new(200, json!({"id": BOT}));
    }
    if request.method != "GET" && state.is_read_only {
        return Reply::new(403, json!({"error": "insufficient_scope"}));
    }
    let body = request.body["body"].as_str();
    if body.is_some_and(|body| body.chars().count() > MAX_NOTE_CHARACTERS) {
        return Reply::error(400, "Note is too long");
    }
    let projects = ["42", "team%2Fpolicies"].map(|project| format!("/api/v4/projects/{project}/merge_requests/7/"));
    let path = projects.iter().find_map(|prefix| request.url.path().strip_prefix(prefix)).unwrap_or_default();
    let note = Comment { author: BOT, body: body.unwrap_or_default().into(), ..Comment::default() };
    match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
        ("GET", ["versions"]) => {
            let (head, base, start) = (state.commit("change"), state.merge_base(), state.commit("main"));
            Reply::new(200, json!([{"head_commit_sha": head, "base_commit_sha": base, "start_commit_sha": start}]))
        }
        ("GET", ["diffs"]) => {
            let file = |(path, diff)| json!({"old_path": path, "new_path": path, "diff": diff});
            state.page(request, 20, state.patches().into_iter().map(file).collect())
        }
        ("GET", ["discussions"]) => {
            let firsts = state.comments.iter().filter(|comment| comment.reply_to.is_none());
            state.page(request, 20, firsts.map(|first| discussion(state, first)).collect())
        }
        ("POST", ["discussions"]) => match place(state, &request.body["position"], &note.body) {
            None => Reply::error(400, "Note {:line_code=>[\"must be a valid line code\"]}"),
            place => Reply::new(201, json!({"id": state.add(Comment { place, ..note }).to_string()})),
        },
        ("POST", ["notes"]) => Reply::new(201, json!({"id": state.add(note)})),
        ("PUT" | "DELETE", ["notes", id]) => state.change(id, body),
        _ => Reply::error(404, "404 Not found"),
    }
}

fn discussion(state: &State, first: &Comment) -> Value {
    let kind = first.place.as_ref().map(|_| "DiffNote");
    let note = |it: &Comment| json!({"id": it.id, "body": it.body, "author": {"id": it.author}, "type": kind, "system": false});
    let replies = state.comments.iter().filter(|comment| comment.reply_to == Some(first.id));
    let remark =
        json!({"id": 0, "body": "changed this line", "author": {"id": SOMEBODY}, "type": kind, "system": true});
    let notes: Vec<Value> = [first].into_iter().chain(replies).map(note).chain(kind.map(|_| remark)).collect();
    json!({"notes": notes})
}

/// An added line takes only `new_line`, and an unchanged line both numbers.
fn place(state: &State, position: &Value, body: &str) -> Option<(String, usize, usize)> {
    let (path, line) = (position["new_path"].as_str()?, position["new_line"].as_u64()? as usize);
    let is_valid = position["position_type"] == "text"
        && position["old_path"] == path
        && position["head_sha"] == state.commit("change")
        && position["base_sha"] == state.merge_base()
        && position["start_sha"] == state.commit("main")
        && position["old_line"] == json!(state.lines(path).get(&line)?.1);
    let above = body.split_once("```suggestion:-").map_or(0, |(_, it)| it.split('+').next().unwrap().parse().unwrap());
    is_valid.then(|| (path.to_owned(), line - above, line))
}
