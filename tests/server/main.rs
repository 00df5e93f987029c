//! `admitlint server`, as an editor drives it.

mod actions;
mod agreement;
mod client;
#[path = "../common/mod.rs"]
mod common;
mod diagnostics;
mod language;
mod neovim;
mod resilience;
mod violations;

use client::Client;
use common::Sandbox;
use serde_json::{Value, json};

const POLICY: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-host-network
spec:
  rules:
  - name: host-network
    match:
      any:
      - resources:
          kinds: [Pod]
          namespaces: [shop, team-*]
    validate:
      failureAction: Enforce
      pattern:
        spec:
          =(hostNetwork): false
";

const EXCEPTION: &str = "\
apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: exporter
  namespace: shop
spec:
  exceptions:
  - policyName: no-host-network
    ruleNames: [host-network]
  match:
    any:
    - resources:
        kinds: [Pod]
        names: [exporter-*]
";

const UNKNOWN_RULE: &str = "exception-unknown-rule";
const NO_EXPIRY: &str = "missing-exception-expiry";

fn renamed_rule() -> String {
    POLICY.replace("name: host-network", "name: host-networks")
}

fn project() -> Sandbox {
    Sandbox::with(&[("lint.toml", ""), ("policy.yaml", POLICY), ("exception.yaml", EXCEPTION)])
}

fn start_with(sandbox: &Sandbox, parameters: Value) -> Client {
    Client::spawn(&mut common::admitlint(sandbox.path()), sandbox.path()).initialize(parameters)
}

fn start(sandbox: &Sandbox) -> Client {
    start_with(sandbox, json!({}))
}

/// In UTF-16.
fn position(text: &str, offset: usize) -> Value {
    let line = text[..offset].rsplit('\n').next().unwrap();
    json!({"line": text[..offset].matches('\n').count(), "character": line.encode_utf16().count()})
}

fn offset(text: &str, position: &Value) -> usize {
    let mut boundaries = (0..=text.len()).filter(|&at| text.is_char_boundary(at));
    boundaries.find(|&at| self::position(text, at) == *position).unwrap()
}

fn span(text: &str, range: &Value) -> std::ops::Range<usize> {
    offset(text, &range["start"])..offset(text, &range["end"])
}

fn apply(text: &str, edits: &[Value]) -> String {
    let mut edits: Vec<_> =
        edits.iter().map(|it| (span(text, &it["range"]), it["newText"].as_str().unwrap())).collect();
    edits.sort_by_key(|(span, _)| span.start);
    let mut edited = text.to_owned();
    edits.into_iter().rev().for_each(|(span, new)| edited.replace_range(span, new));
    edited
}
