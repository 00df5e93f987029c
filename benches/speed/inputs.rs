//! Generated input of any size.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

pub const POLICY: &str = include_str!("../../fixtures/example/policies/no-host-network.yaml");
const AUDIT_POLICY: &str = include_str!("../../fixtures/rollout/policies/no-host-network.yaml");
const EXCEPTION: &str = include_str!("../../fixtures/example/exceptions/monitoring.yaml");
const RESULTS_PER_REPORT: usize = 20;

pub fn write(path: PathBuf, text: impl AsRef<[u8]>) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn yaml(value: &Value) -> String {
    admitlint::yaml::to_yaml(&value.into())
}

pub fn pod(folder: &Path) -> PathBuf {
    let spec = json!({"containers": [{"name": "web", "image": "nginx:1.27"}]});
    write(
        folder.join("pod.yaml"),
        yaml(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec})),
    )
}

/// Pods and Deployments with one to three containers. One in four is not hardened.
fn workload(index: usize) -> String {
    let name = format!("app-{index}");
    let container = |number| {
        let mut container = json!({"name": format!("c{number}"), "image": format!("registry.example.com/{name}:1.{number}"),
            "ports": [{"containerPort": 8080 + number}], "resources": {"limits": {"memory": "128Mi"}}});
        if index % 4 != 3 {
            container["securityContext"] = json!({"allowPrivilegeEscalation": false, "runAsNonRoot": true,
                "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
        }
        container
    };
    let pod = json!({"containers": (0..=index % 3).map(container).collect::<Vec<_>>()});
    let metadata = json!({"name": name, "namespace": format!("team-{}", index % 20)});
    yaml(&match index % 5 {
        0 => json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}),
        _ => json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": 2,
            "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}}}),
    })
}

pub fn workloads(folder: &Path, count: usize) -> PathBuf {
    write(folder.join(format!("workloads-{count}.yaml")), (0..count).map(workload).collect::<Vec<_>>().join("---\n"))
}

/// For each team a policy, an exception and so many manifests.
pub fn monorepo(folder: &Path, teams: usize, manifests: usize) -> PathBuf {
    let root = folder.join(format!("monorepo-{teams}-{manifests}"));
    write(root.join("lint.toml"), "");
    for team in 0..teams {
        let named = |text: &str| {
            text.replace("no-host-network", &format!("policy-{team}")).replace("monitoring", &format!("team-{team}"))
        };
        write(root.join(format!("policies/{}/{team}.yaml", team / 50)), named(POLICY));
        write(root.join(format!("teams/{team}/exception.yaml")), named(EXCEPTION));
        for app in 0..manifests {
            write(root.join(format!("teams/{team}/app-{app}.yaml")), workload(app));
        }
    }
    root
}

/// Suites that each expect one Pod to pass.
pub fn suites(folder: &Path, count: usize) -> PathBuf {
    let root = folder.join(format!("suites-{count}"));
    for suite in (0..count).map(|index| root.join(index.to_string())) {
        pod(&suite);
        write(suite.join("policy.yaml"), POLICY);
        let result = json!({"policy": "no-host-network", "rule": "host-network", "kind": "Pod", "resources": ["web"], "result": "pass"});
        let test = json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "suite"},
            "policies": ["policy.yaml"], "resources": ["pod.yaml"], "results": [result]});
        write(suite.join("kyverno-test.yaml"), yaml(&test));
    }
    root
}

/// One change in fifty is a deletion.
pub fn plan(folder: &Path, changes: usize) -> PathBuf {
    let change = |index: usize| {
        let values = json!({"input": {"owner": format!("team-{}", index % 20), "tier": "gold"}});
        let change = match index % 50 {
            1 => json!({"actions": ["delete"], "before": values, "after": null, "after_unknown": {}}),
            _ => json!({"actions": ["create"], "before": null, "after": values, "after_unknown": {"id": true}}),
        };
        json!({"address": format!("terraform_data.r{index}"), "mode": "managed", "type": "terraform_data",
            "name": format!("r{index}"), "change": change})
    };
    let plan = json!({"format_version": "1.2", "terraform_version": "1.11.5",
        "resource_changes": (0..changes).map(change).collect::<Vec<_>>()});
    write(folder.join(format!("plan-{changes}.json")), plan.to_string())
}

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
        "results": (0..RESULTS_PER_REPORT).map(result).collect::<Vec<_>>(),
        "scope": {"apiVersion": api_version, "kind": kind, "name": format!("app-{app}{suffix}"), "namespace": namespace, "uid": uid}})
}

/// The policies that [`reports`] are about.
pub fn audited_policies(folder: &Path) -> PathBuf {
    let named = |index| AUDIT_POLICY.replace("no-host-network", &format!("policy-{index}"));
    write(folder.join("audited.yaml"), (0..RESULTS_PER_REPORT).map(named).collect::<Vec<_>>().join("---\n"))
}

/// As JSON and as YAML.
pub fn reports(folder: &Path, results: usize) -> [PathBuf; 2] {
    let items: Vec<Value> = (0..results / RESULTS_PER_REPORT).map(report).collect();
    let list = json!({"apiVersion": "v1", "items": items, "kind": "List"});
    [("json", format!("{list:#}")), ("yaml", yaml(&list))]
        .map(|(extension, text)| write(folder.join(format!("reports-{results}.{extension}")), text))
}

/// The policies under a folder of the library, without the test suites in its hidden folders.
pub fn policy_files(folder: &Path) -> Vec<PathBuf> {
    let is_policy = |path: &PathBuf| {
        fs::read_to_string(path).is_ok_and(|text| text.contains("kyverno.io/v") && text.contains("\nspec:"))
    };
    let mut files: Vec<PathBuf> =
        ignore::Walk::new(folder).flatten().map(ignore::DirEntry::into_path).filter(is_policy).collect();
    files.sort();
    files
}

/// Makes a folder a repository with one commit, and then changes a text in one of its files.
pub fn commit_and_change(root: &Path, file: &str, (old, new): (&str, &str)) {
    let author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"];
    for step in [&["init", "--quiet"][..], &["add", "."], &["commit", "--quiet", "--message=base"]] {
        assert!(Command::new("git").current_dir(root).args(author).args(step).status().unwrap().success());
    }
    let text = fs::read_to_string(root.join(file)).unwrap();
    assert!(text.contains(old), "{file} has no {old}");
    write(root.join(file), text.replacen(old, new, 1));
}
