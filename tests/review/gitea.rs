//! `review` on a real Gitea, which runs offline on loopback.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::{Run, Sandbox, admitlint};
use crate::repository::{Repository, exception, isolated, policy};

const PULL: &str = "repos/author/policies/pulls/1";
const CONVERSATION: &str = "repos/author/policies/issues/1/comments";

struct Gitea {
    process: Child,
    address: String,
    home: Sandbox,
}

fn gitea_command(home: &Sandbox, arguments: &str) -> Command {
    let mut command = Command::new("gitea");
    isolated(&mut command).env("HOME", home.path()).env("GITEA_WORK_DIR", home.path()).env("USER", "gitea");
    command.current_dir(home.path()).args(arguments.split(' '));
    command
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let mut attempts = 0..600;
    while !condition() {
        assert!(attempts.next().is_some(), "gave up waiting until {what}");
        sleep(Duration::from_millis(100));
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().new_agent()
}

impl Gitea {
    fn start() -> Gitea {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {}
ROOT_URL = http://{address}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[api]
; So that a few reviews already fill several pages.
MAX_RESPONSE_ITEMS = 2
",
            address.port()
        );
        let home = Sandbox::with(&[("custom/conf/app.ini", &settings)]);
        let process = gitea_command(&home, "web").stdout(Stdio::null()).spawn().unwrap();
        let gitea = Gitea { process, address: address.to_string(), home };
        wait_until("Gitea answers", || agent().get(gitea.url("version")).call().is_ok());
        gitea
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/api/v1/{path}", self.address)
    }

    fn administer(&self, arguments: &str) -> String {
        let run = Run::of(&mut gitea_command(&self.home, &format!("admin user {arguments}")), b"");
        assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
        run.stdout.lines().last().unwrap_or_default().to_owned()
    }

    fn add_user(&self, name: &str) {
        self.administer(&format!(
            "create --username {name} --email {name}@example.com --random-password --must-change-password=false"
        ));
    }

    fn token(&self, user: &str, scopes: &str) -> String {
        self.administer(&format!(
            "generate-access-token --raw --username {user} --token-name {scopes} --scopes {scopes}"
        ))
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_reader(agent().get(self.url(path)).call().unwrap().into_body().into_reader()).unwrap()
    }

    fn post(&self, token: &str, path: &str, body: Value) {
        let request = agent().post(self.url(path)).header("authorization", format!("token {token}"));
        request.content_type("application/json").send(body.to_string()).unwrap();
    }

    /// Every inline comment, as `author path:line`.
    fn inline(&self) -> Vec<String> {
        let items = |path: String| self.get(&path).as_array().unwrap().clone();
        let pages = (1..).map(|page| items(format!("{PULL}/reviews?page={page}"))).take_while(|page| !page.is_empty());
        let comments = pages.flatten().flat_map(|review| items(format!("{PULL}/reviews/{}/comments", review["id"])));
        let place = |it: Value| format!("{} {}:{}", it["user"]["login"], it["path"], it["position"]).replace('"', "");
        let mut places: Vec<String> = comments.map(place).collect();
        places.sort();
        places
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
#[ignore = "needs gitea"]
fn a_pull_request_is_reviewed_mended_and_reviewed_again() {
    let gitea = Gitea::start();
    ["author", "bot"].into_iter().for_each(|name| gitea.add_user(name));
    let (author, bot) = (gitea.token("author", "all"), gitea.token("bot", "read:user,write:issue,write:repository"));
    gitea.post(&author, "user/repos", json!({"name": "policies", "default_branch": "main"}));

    let old = policy("old", "*").replace("Audit", "Enforce");
    let repository = Repository::with(&[("a.yaml", &old), ("e.yaml", &exception("old", "2027-06-01"))]);
    let remote = format!("http://author:{author}@{}/author/policies.git", gitea.address);
    repository.git(&["push", &remote, "main"]);
    repository.write("a.yaml", format!("{old}---\n{}", policy("a", "*")));
    ["b", "c é", "d"].iter().for_each(|name| repository.write(format!("{name}.yaml"), policy(&name[..1], "*")));
    repository.commit();
    repository.git(&["push", &remote, "change"]);
    wait_until("the branch is known", || {
        agent().get(gitea.url("repos/author/policies/branches/change")).call().is_ok()
    });
    gitea.post(&author, "repos/author/policies/pulls", json!({"title": "Add", "head": "change", "base": "main"}));
    let push = || {
        repository.commit();
        repository.git(&["push", &remote, "change"]);
        let head = repository.git(&["rev-parse", "HEAD"]);
        wait_until("the pull request has the push", || {
            repository.git(&["ls-remote", &remote, "refs/pull/1/head"]).contains(&head)
        });
    };
    let review = |token: &str| {
        let mut command = admitlint(repository.path());
        isolated(&mut command).args(["review", "--select=wildcard-kind,exception-unknown-rule"]).envs([
            ("GITEA_ACTIONS", "true"),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_API_URL", &gitea.url("")),
            ("GITHUB_REPOSITORY", "author/policies"),
            ("GITHUB_REF", "refs/pull/1/head"),
            ("GITHUB_TOKEN", token),
        ]);
        let run = Run::of(&mut command, b"");
        assert_ne!(run.code, 2, "{}", run.stderr);
        run
    };

    let read_only = review(&gitea.token("bot", "read:user,read:issue,read:repository"));
    assert!(read_only.stdout.contains("::warning file=b.yaml,line=12") && gitea.inline().is_empty());

    // What a request that failed halfway leaves behind.
    let unsubmitted = json!({"path": "b.yaml", "new_position": 1, "body": "<!-- admitlint:review:0 -->\n\nleft over"});
    gitea.post(&bot, &format!("{PULL}/reviews"), json!({"body": "pending", "comments": [unsubmitted]}));
    assert_eq!(review(&bot).code, 1);
    let all = ["bot a.yaml:32", "bot b.yaml:12", "bot c é.yaml:12", "bot d.yaml:12"];
    let first = gitea.get(CONVERSATION);
    assert_eq!(gitea.inline(), all);
    assert!(first[0]["body"].as_str().unwrap().contains("4 warnings"));
    assert!(review(&bot).stderr.contains("Posted 0 inline comments and removed 0."));
    assert_eq!((gitea.inline(), gitea.get(CONVERSATION)), (all.map(String::from).to_vec(), first.clone()));

    let reply = json!({"path": "b.yaml", "new_position": 12, "body": "Why?"});
    gitea.post(&author, &format!("{PULL}/reviews"), json!({"event": "COMMENT", "comments": [reply]}));
    gitea.post(&author, CONVERSATION, json!({"body": first[0]["body"]}));
    repository.write("a.yaml", policy("old", "ConfigMap").replace("owner-label", "has-owner"));
    ["b", "c é"].iter().for_each(|name| repository.write(format!("{name}.yaml"), policy(&name[..1], "ConfigMap")));
    repository.write("d.yaml", format!("# moved\n{}", policy("d", "*")));
    push();
    assert_eq!(review(&bot).code, 1);
    assert_eq!(gitea.inline(), ["author b.yaml:12", "bot b.yaml:12", "bot d.yaml:12"]);
    let second = gitea.get(CONVERSATION);
    let summary = second[0]["body"].as_str().unwrap().split("## admitlint").last().unwrap();
    assert!(
        summary.contains("`e.yaml:12`") && summary.contains("`d.yaml:13`") && !summary.contains("b.yaml"),
        "{summary}"
    );
    assert_eq!((&second[0]["id"], &second[1]["body"], &second[2]), (&first[0]["id"], &first[0]["body"], &Value::Null));

    repository.git(&["rm", "d.yaml", "e.yaml"]);
    push();
    assert_eq!(review(&bot).code, 0);
    assert_eq!(gitea.inline(), ["author b.yaml:12", "bot b.yaml:12"]);
    assert!(gitea.get(CONVERSATION)[0]["body"].as_str().unwrap().contains("no findings"));

    repository.git(&["checkout", "main", "--", "."]);
    repository.git(&["rm", "b.yaml", "c é.yaml"]);
    repository.write("e.yaml", exception("old", "2027-06-01").replace("[backup]", "[backup, shop]"));
    push();
    assert_eq!(review(&bot).code, 0);
    let summary = gitea.get(CONVERSATION)[0]["body"].as_str().unwrap().to_owned();
    let top = summary.split("## admitlint").next().unwrap();
    assert!(
        top.contains("## This change admits more\n\n### Newly admitted") && top.contains("  namespace: shop"),
        "{summary}"
    );
    assert!(top.contains("The exception is widened: it now also applies where the namespace is `shop`."), "{summary}");
}
