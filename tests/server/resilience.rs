//! What must not end the server, and what must.

use std::io::{BufReader, pipe};
use std::sync::{Arc, Mutex};

use admitlint::analysis::Options;
use admitlint::checks::check_file;
use admitlint::lsp::{CheckFile, Environment, serve};
use jiff::civil::{Date, date};

use super::*;

/// Runs the server on a thread, which is how it can be given other rules and another clock.
fn start_in_process(sandbox: &Sandbox, check_file: CheckFile, today: Arc<Mutex<Date>>) -> Client {
    let ((requests, input), (output, answers)) = (pipe().unwrap(), pipe().unwrap());
    let options = Options::on(*today.lock().unwrap());
    let environment = Environment { options, clock: Box::new(move || *today.lock().unwrap()), cache: None, check_file };
    std::thread::spawn(move || serve(BufReader::new(requests), answers, environment));
    Client::over(input, output, sandbox.path()).initialize(json!({}))
}

#[test]
fn a_panic_in_a_rule_costs_only_that_file_its_findings() {
    let faulty: CheckFile = |view, manifest, documents, settings| {
        assert!(!manifest.source.text().contains("# trap"), "a faulty rule");
        check_file(view, manifest, documents, settings)
    };
    let sandbox = project();
    // Enough files to be checked on other threads.
    (0..9).for_each(|number| sandbox.write(format!("{number}.yaml"), EXCEPTION));
    sandbox.write("exception.yaml", format!("{EXCEPTION}# trap"));
    let mut client = start_in_process(&sandbox, faulty, Arc::new(date(2027, 1, 5).into()));
    let failure = client.finding("exception.yaml", "internal-error").unwrap();
    assert!(failure["message"].as_str().unwrap().ends_with("a faulty rule") && client.has("8.yaml", NO_EXPIRY));
    client.open("exception.yaml", EXCEPTION);
    assert!(client.has("exception.yaml", NO_EXPIRY) && !client.has("exception.yaml", "internal-error"));
}

fn expiring(day: &str) -> String {
    EXCEPTION.replace("metadata:", &format!("metadata:\n  annotations: {{expires: {day}}}"))
}

#[test]
fn an_exception_expires_while_the_server_runs() {
    let sandbox = Sandbox::with(&[("exception.yaml", &expiring("2027-01-05"))]);
    let today = Arc::new(Mutex::new(date(2027, 1, 5)));
    let mut client = start_in_process(&sandbox, check_file, today.clone());
    assert!(!client.has("exception.yaml", "expired-exception"));
    *today.lock().unwrap() = date(2027, 1, 6);
    assert!(client.has("exception.yaml", "expired-exception"));
}

#[test]
fn today_stops_the_clock() {
    let sandbox = Sandbox::with(&[("exception.yaml", &expiring("2001-01-02"))]);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_admitlint"));
    let mut client = Client::spawn(command.arg("--today=2001-01-01"), sandbox.path()).initialize(json!({}));
    assert!(client.has("exception.yaml", "exception-expiring-soon"));
}

#[test]
fn malformed_messages_are_answered_and_passed_over() {
    let sandbox = project();
    let mut client = start(&sandbox);
    for (body, code) in [("{", -32700), ("", -32700), (&"[".repeat(100_000), -32700), ("[]", -32600), ("{}", -32600)] {
        client.send(body);
        let answer = client.receive();
        assert_eq!((answer.get("id"), &answer["error"]["code"]), (Some(&Value::Null), &json!(code)));
    }
    client.write(b"\xff\xfe stray\r\n\r\nContent-Length: many\r\n\r\n{}Content-Length: 2\r\n\r\n\xff\xfe");
    assert_eq!(client.call("textDocument/hover", json!({"position": 1}))["error"]["code"], -32602);
    assert_eq!(client.call("no/such", Value::Null)["error"]["code"], -32601);
    client.notify("textDocument/didOpen", json!({"textDocument": 1}));
    client.replace("never-opened.yaml", POLICY);
    client.open("policy.yaml", POLICY);
    let backwards = json!({"start": {"line": 999, "character": 999}, "end": {"line": 0, "character": 0}});
    client.change("policy.yaml", json!([{"range": backwards, "text": "#"}]));
    client.replace("policy.yaml", &renamed_rule());
    assert!(client.has("exception.yaml", UNKNOWN_RULE));
    assert_eq!(client.messages.iter().filter(|it| it["method"] == "window/logMessage").count(), 1);
}

#[test]
fn no_request_fails_anywhere_in_a_half_typed_file() {
    let sandbox = project();
    let mut client = start(&sandbox);
    let whole = format!("{}---\n{POLICY}", EXCEPTION.replace("exporter", "é😀"));
    let mut random = fastrand::Rng::with_seed(5);
    client.open("exception.yaml", "");
    for _ in 0..100 {
        let text = &whole[..whole.floor_char_boundary(random.usize(..whole.len()))];
        client.replace("exception.yaml", text);
        let at = json!({"line": random.usize(..=text.lines().count()), "character": random.usize(..30)});
        let request = json!({
            "textDocument": {"uri": client.uri("exception.yaml")}, "position": at, "range": {"start": at, "end": at},
            "context": {"diagnostics": [], "includeDeclaration": true, "triggerKind": 1},
        });
        for method in ["hover", "completion", "definition", "references", "codeAction"] {
            let answer = client.call(&format!("textDocument/{method}"), request.clone());
            assert!(answer["error"].is_null(), "{answer} at {at} of:\n{text}");
        }
    }
    assert_eq!(client.messages, [] as [Value; 0]);
}

#[test]
fn the_exit_code_says_whether_a_shutdown_came_first() {
    let sandbox = Sandbox::with(&[]);
    for (shuts_down, code) in [(true, 0), (false, 1)] {
        let mut client = Client::spawn(&mut common::admitlint(sandbox.path()), sandbox.path());
        assert_eq!(client.call("shutdown", Value::Null)["error"]["code"], -32002);
        client = client.initialize(json!({}));
        if shuts_down {
            client.request("shutdown", Value::Null);
        }
        client.notify("exit", Value::Null);
        assert_eq!(client.process.take().unwrap().wait().unwrap().code(), Some(code));
    }
}
