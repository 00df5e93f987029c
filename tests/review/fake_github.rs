//! GitHub's API as a workflow's token sees it, with the documented limits and errors.

use serde_json::{Value, json};

use crate::fake::{BOT, Comment, Reply, Request, State, TOKEN};

const MAX_BODY_CHARACTERS: usize = 65_536;
const NOT_ALLOWED: &str = "Resource not accessible by integration";

pub fn variables(origin: &str) -> Vec<(&'static str, String)> {
    vec![
        ("GITHUB_ACTIONS", "true".into()),
        ("GITHUB_API_URL", format!("{origin}/api/v3")),
        ("GITHUB_REPOSITORY", "team/policies".into()),
        ("GITHUB_REF", "refs/pull/7/merge".into()),
        ("GITHUB_TOKEN", TOKEN.into()),
    ]
}

pub fn route(state: &mut State, request: &Request) -> Reply {
    if request.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return Reply::error(401, "Bad credentials");
    }
    if request.url.path() == "/api/v3/user" || !request.headers.contains_key("user-agent") {
        return Reply::error(403, NOT_ALLOWED);
    }
    if request.url.path() == "/api/graphql" {
        return Reply::new(200, json!({"data": {"viewer": {"login": "policy-app[bot]"}}}));
    }
    if request.method != "GET" && state.is_read_only {
        return Reply::error(403, NOT_ALLOWED);
    }
    if is_too_long(&request.body) {
        return Reply::error(422, "Body is too long (maximum is 65536 characters)");
    }
    let path = request.url.path().strip_prefix("/api/v3/repos/team/policies/").unwrap_or_default();
    let body = request.body["body"].as_str();
    let is_inline = |id: &str| state.comments.iter().any(|it| it.id.to_string() == id && it.place.is_some());
    match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
        ("GET", ["pulls", "7"]) => {
            // GitHub does not update this when the target branch moves on.
            Reply::new(200, json!({"head": {"sha": state.commit("change")}, "base": {"sha": state.merge_base()}}))
        }
        ("GET", ["pulls", "7", "files"]) => {
            let files = state.patches().into_iter().map(|(path, patch)| json!({"filename": path, "patch": patch}));
            state.page(request, 30, files.take(3000).collect())
        }
        ("GET", [kind, "7", "comments"]) => {
            let listed = state.comments.iter().filter(|comment| comment.place.is_some() == (*kind == "pulls"));
            state.page(request, 30, listed.map(listing).collect())
        }
        ("POST", ["pulls", "7", "reviews"]) => review(state, &request.body),
        ("POST", ["issues", "7", "comments"]) => Reply::new(
            201,
            json!({"id": state.add(Comment { author: BOT, body: body.unwrap().into(), ..Comment::default() })}),
        ),
        ("PATCH" | "DELETE", [kind, "comments", id]) if is_inline(id) == (*kind == "pulls") => state.change(id, body),
        _ => Reply::error(404, "Not Found"),
    }
}

fn is_too_long(comment: &Value) -> bool {
    comment["body"].as_str().is_some_and(|body| body.chars().count() > MAX_BODY_CHARACTERS)
}

fn listing(comment: &Comment) -> Value {
    let login = if comment.author == BOT { "policy-app[bot]" } else { "policy-app" };
    json!({"id": comment.id, "body": comment.body, "user": {"login": login}, "in_reply_to_id": comment.reply_to})
}

fn review(state: &mut State, review: &Value) -> Reply {
    if review["event"] != "COMMENT" || !review["body"].is_string() || review["commit_id"] != state.commit("change") {
        return Reply::error(422, "Validation Failed");
    }
    let comment = |posted: &Value| {
        let (path, last) = (posted["path"].as_str()?, posted["line"].as_u64()? as usize);
        let start = posted["start_line"].as_u64().map(|line| line as usize);
        let (lines, first) = (state.lines(path), start.unwrap_or(last));
        let is_valid = lines.get(&first)?.0 == lines.get(&last)?.0 && start < Some(last) && !is_too_long(posted);
        let (body, place) = (posted["body"].as_str()?.to_owned(), Some((path.to_owned(), first, last)));
        (is_valid && posted["side"] == "RIGHT").then(|| Comment { author: BOT, body, place, ..Comment::default() })
    };
    match review["comments"].as_array().unwrap().iter().map(comment).collect::<Option<Vec<_>>>() {
        Some(comments) => Reply::new(200, json!({"id": comments.into_iter().map(|it| state.add(it)).max()})),
        None => Reply::error(422, "Line could not be resolved"),
    }
}
