//! What the fake forges share: a server on loopback, the comments of one pull request, and faults to inject.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};
use url::Url;

use crate::repository::git;

pub const TOKEN: &str = "tok3n-of-the-test";
pub const BOT: u64 = 1;
pub const SOMEBODY: u64 = 2;

pub struct Request {
    pub method: String,
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Reply {
        Reply { status, headers: Vec::new(), body }
    }

    pub fn error(status: u16, message: &str) -> Reply {
        Reply::new(status, json!({"message": message}))
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Reply {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// Replaces the reply to the next request with this method and this end of its path.
pub struct Fault {
    pub method: &'static str,
    pub path: &'static str,
    /// Whether the request is carried out all the same.
    pub takes_effect: bool,
    pub reply: Reply,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comment {
    pub id: u64,
    pub author: u64,
    pub body: String,
    /// The path and the first and last line of an inline comment.
    pub place: Option<(String, usize, usize)>,
    pub reply_to: Option<u64>,
}

#[derive(Default)]
pub struct State {
    repository: PathBuf,
    pub comments: Vec<Comment>,
    last_id: u64,
    pub faults: Vec<Fault>,
    pub is_read_only: bool,
    /// A file on which no line takes a comment, whatever its diff shows.
    pub refused_file: Option<&'static str>,
    /// Where the `Link` header points, if not to this server.
    pub link_origin: Option<String>,
    /// Each request as `METHOD path`.
    pub log: Vec<String>,
}

impl State {
    pub fn add(&mut self, comment: Comment) -> u64 {
        self.last_id += 1;
        self.comments.push(Comment { id: self.last_id, ..comment });
        self.last_id
    }

    pub fn commit(&self, branch: &str) -> String {
        git(&self.repository, &["rev-parse", branch])
    }

    pub fn merge_base(&self) -> String {
        git(&self.repository, &["merge-base", "main", "change"])
    }

    /// Each changed file with its hunks.
    pub fn patches(&self) -> Vec<(String, String)> {
        let diff = git(&self.repository, &["diff", "--no-renames", "--diff-filter=d", "main...change"]);
        let patch = |file: &str| {
            let (path, hunks) = file.split_once("\n+++ b/")?.1.split_once('\n')?;
            Some((path.to_owned(), hunks.to_owned()))
        };
        diff.split("\ndiff --git").filter_map(patch).collect()
    }

    /// For each line that a file's diff shows at the head: its hunk, and its old number unless it is added.
    pub fn lines(&self, path: &str) -> BTreeMap<usize, (usize, Option<usize>)> {
        let patch = self.patches().into_iter().find(|(file, _)| file == path && Some(path) != self.refused_file);
        let (mut lines, mut hunk, mut old, mut new) = (BTreeMap::new(), 0, 0, 0);
        for line in patch.iter().flat_map(|(_, hunks)| hunks.lines()) {
            let number = |sign| line.split(sign).nth(1).unwrap().split([',', ' ']).next().unwrap().parse().unwrap();
            match line.chars().next() {
                Some('@') => (hunk, old, new) = (hunk + 1, number('-'), number('+')),
                Some('-') => old += 1,
                Some(sign @ ('+' | ' ')) => {
                    lines.insert(new, (hunk, (sign == ' ').then_some(old)));
                    (old, new) = (old + usize::from(sign == ' '), new + 1);
                }
                _ => {}
            }
        }
        lines
    }

    pub fn page(&self, request: &Request, default_size: usize, items: Vec<Value>) -> Reply {
        let number = |name| request.url.query_pairs().find(|(key, _)| key == name).map(|(_, it)| it.parse().unwrap());
        let (size, page): (usize, usize) =
            (number("per_page").unwrap_or(default_size).min(100), number("page").unwrap_or(1));
        let reply = Reply::new(200, items.iter().skip((page - 1) * size).take(size).cloned().collect());
        let origin = self.link_origin.clone().unwrap_or(request.url.origin().ascii_serialization());
        let link = format!("<{origin}{}?per_page={size}&page={}>; rel=\"next\"", request.url.path(), page + 1);
        if items.len() > page * size { reply.header("link", link) } else { reply }
    }

    /// Edits or deletes a comment. Like a maintainer's, the token may do that to anybody's.
    pub fn change(&mut self, id: &str, body: Option<&str>) -> Reply {
        let Some(index) = self.comments.iter().position(|it| it.id.to_string() == id) else {
            return Reply::error(404, "Not Found");
        };
        match body {
            Some(body) => self.comments[index].body = body.to_owned(),
            None => drop(self.comments.remove(index)),
        }
        Reply::new(if body.is_some() { 200 } else { 204 }, json!({}))
    }
}

pub struct Fake {
    pub origin: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Fake {
    /// Serves the pull request from `change` to `main`.
    pub fn start(repository: &Path, route: fn(&mut State, &Request) -> Reply) -> Fake {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State { repository: repository.to_owned(), ..State::default() }));
        let fake =
            Fake { origin: format!("http://{}", server.server_addr()), server: server.clone(), state: state.clone() };
        let origin = fake.origin.clone();
        thread::spawn(move || {
            for mut incoming in server.incoming_requests() {
                let headers = incoming.headers().iter();
                let request = Request {
                    method: incoming.method().to_string(),
                    url: format!("{origin}{}", incoming.url()).parse().unwrap(),
                    headers: headers.map(|it| (it.field.to_string().to_lowercase(), it.value.to_string())).collect(),
                    body: serde_json::from_reader(incoming.as_reader()).unwrap_or_default(),
                };
                let reply = answer(&mut state.lock().unwrap(), &request, route);
                let mut response = Response::from_string(reply.body.to_string()).with_status_code(reply.status);
                reply
                    .headers
                    .into_iter()
                    .for_each(|(name, it)| response.add_header(Header::from_bytes(name, it).unwrap()));
                incoming.respond(response).unwrap();
            }
        });
        fake
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn answer(state: &mut State, request: &Request, route: fn(&mut State, &Request) -> Reply) -> Reply {
    state.log.push(format!("{} {}", request.method, request.url.path()));
    let fits = |fault: &Fault| fault.method == request.method && request.url.path().ends_with(fault.path);
    let Some(fault) = state.faults.iter().position(fits).map(|index| state.faults.remove(index)) else {
        return route(state, request);
    };
    if fault.takes_effect {
        route(state, request);
    }
    fault.reply
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
