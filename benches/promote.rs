//! `promote` on 200,000 results, beside jq grouping them by rule.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{admitlint, median, megabytes};
use serde_json::{Value, json};

const POLICY: &str = include_str!("../fixtures/rollout/policies/no-host-network.yaml");
const RULES: usize = 20;
const GROUPING: &str = "[.items[].results[]] | group_by([.policy, .rule]) \
    | map({policy: .[0].policy, rule: .[0].rule, fail: map(select(.result == \"fail\")) | length})";

/// One report for each object, as Kyverno writes them: a Deployment, its ReplicaSet and two Pods.
fn report(index: usize) -> Value {
    let (app, namespace) = (index / 4, format!("team-{}", index / 4 % 100));
    let (api_version, kind, suffix) = match index % 4 {
        0 => ("apps/v1", "Deployment", ""),
        1 => ("apps/v1", "ReplicaSet", "-6d88f6dcdd"),
        2 => ("v1", "Pod", "-6d88f6dcdd-k6bc5"),
        _ => ("v1", "Pod", "-6d88f6dcdd-x7k2p"),
    };
    let (rule, uid) = (if kind == "Pod" { "host-network" } else { "autogen-host-network" }, format!("{index:036}"));
    let result = |policy: usize| {
        let (word, message) = match (app * 7 + policy) % (11 + policy) {
            0 => {
                ("fail", format!("validation error: Host networking is not allowed. rule {rule} failed at path /spec/"))
            }
            _ => ("pass", format!("validation rule '{rule}' passed.")),
        };
        json!({"category": "Pod Security", "message": message, "policy": format!("policy-{policy}"),
            "properties": {"process": "background scan"}, "result": word, "rule": rule, "scored": true,
            "severity": "medium", "source": "kyverno", "timestamp": {"nanos": 0, "seconds": 1_798_000_000 + index * 100}})
    };
    json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": uid, "namespace": namespace},
        "results": (0..RULES).map(result).collect::<Vec<_>>(),
        "scope": {"apiVersion": api_version, "kind": kind, "name": format!("app-{app}{suffix}"), "namespace": namespace, "uid": uid}})
}

fn measure(what: &str, command: &mut Command) {
    println!("{what:<42} {:>9.1?} {:>5.0} MB", median(command, 5), megabytes(command));
}

fn promote(policies: &Path, reports: &Path) -> Command {
    let mut command = admitlint();
    command.arg("promote").arg(policies).arg("--reports").arg(reports);
    command
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let [policies, as_json, as_yaml] =
        ["policies.yaml", "reports.json", "reports.yaml"].map(|it| scratch.path().join(it));
    let named = |index| POLICY.replace("no-host-network", &format!("policy-{index}"));
    fs::write(&policies, (0..RULES).map(named).collect::<Vec<_>>().join("---\n")).unwrap();
    for results in [20_000, 200_000] {
        let list =
            json!({"apiVersion": "v1", "items": (0..results / RULES).map(report).collect::<Vec<_>>(), "kind": "List"});
        fs::write(&as_json, serde_json::to_string_pretty(&list).unwrap()).unwrap();
        fs::write(&as_yaml, admitlint::yaml::to_yaml(&(&list).into())).unwrap();
        measure(&format!("promote, {results} results in JSON"), &mut promote(&policies, &as_json));
        measure(&format!("promote, {results} results in YAML"), &mut promote(&policies, &as_yaml));
        measure(&format!("jq, {results} results in JSON"), Command::new("jq").arg(GROUPING).arg(&as_json));
    }
}
