//! The editor's side of the protocol, for the tests and the benchmark.
#![allow(dead_code, reason = "the benchmark uses only some of this")]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use url::Url;

pub struct Client {
    input: Box<dyn Write>,
    output: Box<dyn BufRead>,
    pub process: Option<Child>,
    pub root: PathBuf,
    last_number: i64,
    /// The latest for each file, by its path from the root.
    pub diagnostics: BTreeMap<String, Vec<Value>>,
    /// What else the server has sent of its own accord.
    pub messages: Vec<Value>,
}

impl Client {
    pub fn over(input: impl Write + 'static, output: impl Read + 'static, root: &Path) -> Client {
        Client {
            input: Box::new(input),
            output: Box::new(BufReader::new(output)),
            process: None,
            root: root.to_owned(),
            last_number: 0,
            diagnostics: BTreeMap::new(),
            messages: Vec::new(),
        }
    }

    pub fn spawn(command: &mut Command, root: &Path) -> Client {
        command.args(["server", "--stdio"]).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Client::over(process.stdin.take().unwrap(), process.stdout.take().unwrap(), root);
        client.process = Some(process);
        client
    }

    /// Shakes hands, with the root as the workspace unless the parameters name folders.
    pub fn initialize(mut self, mut parameters: Value) -> Client {
        if parameters.get("workspaceFolders").is_none() {
            parameters["rootUri"] = self.uri("");
        }
        self.request("initialize", parameters);
        self.notify("initialized", json!({}));
        self.settle();
        self
    }

    pub fn uri(&self, path: &str) -> Value {
        Url::from_file_path(self.root.join(path)).unwrap().as_str().into()
    }

    pub fn path_of(&self, uri: &Value) -> String {
        admitlint::source::slash_path(&file_of(uri), &self.root)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.input.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, body: &str) {
        self.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    pub fn receive(&mut self) -> Value {
        let mut headers = String::new();
        while !headers.ends_with("\r\n\r\n") {
            assert_ne!(self.output.read_line(&mut headers).unwrap(), 0, "the server ended");
        }
        let mut body = vec![0; headers.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
        self.output.read_exact(&mut body).unwrap();
        let message: Value = serde_json::from_slice(&body).unwrap();
        if let Some(diagnostics) = message["params"]["diagnostics"].as_array() {
            self.diagnostics.insert(self.path_of(&message["params"]["uri"]), diagnostics.clone());
        } else if message["method"].is_string() {
            self.messages.push(message.clone());
        }
        message
    }

    pub fn notify(&mut self, method: &str, parameters: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": parameters}).to_string());
    }

    fn next_number(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    /// The whole response.
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.next_number();
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": parameters}).to_string());
        std::iter::repeat_with(|| self.receive()).find(|it| it["id"] == id && it["method"].is_null()).unwrap()
    }

    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        let mut response = self.call(method, parameters);
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    /// Waits for every diagnostic that is due, which the server sends before it answers any request.
    pub fn settle(&mut self) {
        self.call("$/ping", Value::Null);
    }

    pub fn open(&mut self, path: &str, text: &str) {
        let document =
            json!({"uri": self.uri(path), "languageId": "yaml", "version": self.next_number(), "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": document}));
    }

    /// Returns the new version.
    pub fn change(&mut self, path: &str, changes: Value) -> i64 {
        let version = self.next_number();
        let document = json!({"uri": self.uri(path), "version": version});
        self.notify("textDocument/didChange", json!({"textDocument": document, "contentChanges": changes}));
        version
    }

    pub fn replace(&mut self, path: &str, text: &str) -> i64 {
        self.change(path, json!([{"text": text}]))
    }

    /// Sends `didSave` or `didClose`.
    pub fn tell(&mut self, event: &str, path: &str) {
        self.notify(&format!("textDocument/{event}"), json!({"textDocument": {"uri": self.uri(path)}}));
    }

    pub fn changed_on_disk(&mut self, path: &str) {
        self.notify("workspace/didChangeWatchedFiles", json!({"changes": [{"uri": self.uri(path), "type": 2}]}));
    }

    /// The current diagnostic of one rule in a file.
    pub fn finding(&mut self, path: &str, rule: &str) -> Option<Value> {
        self.settle();
        self.diagnostics.get(path)?.iter().find(|diagnostic| diagnostic["code"] == rule).cloned()
    }

    pub fn has(&mut self, path: &str, rule: &str) -> bool {
        self.finding(path, rule).is_some()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The end of its input ends the server.
        self.input = Box::new(std::io::sink());
        self.output = Box::new(std::io::empty());
        self.process.take().map(|mut process| process.wait());
    }
}

pub fn file_of(uri: &Value) -> PathBuf {
    Url::parse(uri.as_str().unwrap()).unwrap().to_file_path().unwrap()
}
