//! `promote` and `exceptions`.

mod changes;
#[path = "../common/mod.rs"]
mod common;
mod reading;
mod register;
mod verdicts;

use common::{Run, Sandbox, repository_path};
use serde_json::{Value, json};

/// Noon on 2026-12-20.
const DAY_ZERO: i64 = 1_797_768_000;
const FILES: [&str; 3] = ["p.yaml", "--reports", "r.json"];

fn rule(name: &str, action: &str) -> String {
    format!(
        "  - name: {name}
    match: {{any: [{{resources: {{kinds: [Pod]}}}}]}}
    exclude: {{any: [{{resources: {{namespaces: [kube-system, kyverno, cilium]}}}}]}}
    validate:
{action}      pattern: {{spec: {{=(hostNetwork): false}}}}
"
    )
}

const AUDIT: &str = "      failureAction: Audit # for now\n";

fn policy(spec: &str, rules: &[String]) -> String {
    format!(
        "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: p}}\nspec:\n{spec}  rules:\n{}",
        rules.concat()
    )
}

fn audited() -> String {
    policy("", &[rule("r", AUDIT)])
}

/// A report on one object, from `RULE RESULT KIND NAMESPACE NAME DAY`.
fn report(line: &str) -> Value {
    let [rule, result, kind, namespace, name, day] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let timestamp = json!({"seconds": DAY_ZERO + day.parse::<i64>().unwrap() * 86_400});
    json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": name, "namespace": namespace},
        "results": [{"policy": "p", "rule": rule, "result": result, "message": "no", "timestamp": timestamp}],
        "scope": {"kind": kind, "name": name, "namespace": namespace, "uid": format!("{kind}/{namespace}/{name}")}})
}

fn list(lines: &[&str]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": lines.iter().map(|it| report(it)).collect::<Vec<_>>()})
        .to_string()
}

/// A week of passes in `dev`.
const WEEK: [&str; 2] = ["r pass Pod dev a 0", "r pass Pod dev b 7"];

fn project(policy: &str, lines: &[&str]) -> Sandbox {
    Sandbox::with(&[("p.yaml", policy), ("r.json", &list(lines))])
}

fn promote(project: &Sandbox, more: &[&str]) -> Run {
    project.run(&[&["promote"], &FILES[..], more].concat())
}

/// The rule with the most failures.
fn first_rule(project: &Sandbox, more: &[&str]) -> Value {
    promote(project, &[&["--format", "json"], more].concat()).json()["rules"][0].clone()
}

#[test]
fn the_guide_runs_as_it_is_written() {
    let guide = std::fs::read_to_string(repository_path("docs/promote.md")).unwrap();
    let project = Sandbox::copy_of("fixtures/rollout");
    let blocks = guide.split("```console\n").skip(1).map(|block| block.split("```").next().unwrap());
    let steps: Vec<&str> = blocks.flat_map(|block| block.split("$ admitlint ").skip(1)).collect();
    for step in &steps {
        let (command, shown) = step.split_once('\n').unwrap();
        let (command, code) = command.split_once("  # exits with ").unwrap_or((command, "0"));
        let pieces = command.split('\'').enumerate();
        let words = pieces.flat_map(|(at, it)| if at % 2 == 1 { vec![it] } else { it.split_whitespace().collect() });
        let run = project.run(&words.collect::<Vec<_>>());
        let printed = run.stderr + &run.stdout;
        assert_eq!(run.code.to_string(), code, "{command}\n{printed}");
        assert!(shown.split("…\n").all(|part| printed.contains(part)), "{command}\n{printed}");
    }
    let policy = project.read("policies/no-host-network.yaml");
    assert!(steps.len() > 9 && policy.contains("failureAction: Enforce # until") && !policy.contains("Overrides"));
}
