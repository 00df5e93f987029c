//! Rewrites in force on a real API server, with the requests that a dry run of a CREATE can't show.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::common::Sandbox;

fn rewrites() -> String {
    let run = Sandbox::with(&[("policies.yaml", include_str!("policies.yaml"))]).run(&[
        "convert",
        "--to",
        "vap",
        "policies.yaml",
    ]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.stdout
}

fn pod(namespace: &str, name: &str, image: &str) -> String {
    let spec = json!({"containers": [{"name": "app", "image": image}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
        .to_string()
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl"]
fn a_vap_decides_every_sort_of_request_as_kyverno_would() {
    let cluster = Cluster::start();
    let kubectl = |line: &str, input: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>(), input);
    let is_denied = |line: &str, input: &str| {
        let run = kubectl(&format!("{line} --dry-run=server"), input);
        assert!(run.code == 0 || run.stderr.contains("ValidatingAdmissionPolicy"), "{line}: {}", run.stderr);
        run.code != 0
    };
    let mut setup: Vec<String> = ["shop", "lab", "prod"].map(|name| format!("create namespace {name}")).to_vec();
    setup.push("label namespace prod env=prod".into());
    for place in ["kept -n prod", "loose -n prod", "kept -n shop"] {
        setup.push(format!("create configmap {place}"));
        setup.extend(place.starts_with("kept").then(|| format!("label configmap {place} keep=true")));
    }
    setup.iter().for_each(|line| assert_eq!(kubectl(line, "").code, 0, "{line}"));
    for (name, image) in [("old", "a:latest"), ("clean", "a:1")] {
        assert_eq!(kubectl("create -f -", &pod("shop", name, image)).code, 0);
    }
    assert_eq!(kubectl("apply -f -", &rewrites()).stderr, "");
    cluster.wait_until(|| {
        is_denied("create -f -", &pod("shop", "new", "a:latest")) && is_denied("delete configmap kept -n prod", "")
    });

    assert!(
        kubectl("create -f - --dry-run=server", &pod("shop", "new", "a:latest"))
            .stderr
            .contains("app has no pinned image")
    );
    let debug = |image: &str| json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": image}]}});
    let attach = |image| format!("patch pod clean -n shop --subresource=ephemeralcontainers --patch {}", debug(image));
    for (line, input, expected) in [
        ("create -f -", pod("shop", "new", "a:1"), false),
        ("create -f -", pod("lab", "overridden", "a:latest"), false),
        ("create -f -", pod("kube-system", "filtered", "a:latest"), false),
        ("create -f -", pod("shop", "vendor-agent", "a:latest"), false),
        // The exception does not name the autogen rule.
        ("create deployment vendor-agent -n shop --image=a:latest", String::new(), true),
        ("create cronjob nightly -n shop --image=a:latest --schedule=@daily", String::new(), true),
        ("label pod old -n shop existing=violation", String::new(), false),
        ("set image pod/clean app=a:latest -n shop", String::new(), true),
        (&attach("a:latest"), String::new(), true),
        (&attach("a:1"), String::new(), false),
        ("delete pod old -n shop", String::new(), false),
        ("delete configmap loose -n prod", String::new(), false),
        ("delete configmap kept -n shop", String::new(), false),
        ("label configmap kept -n prod more=labels", String::new(), false),
    ] {
        assert_eq!(is_denied(line, &input), expected, "{line} {input}");
    }
}

#[test]
#[ignore = "needs kube-apiserver, kube-controller-manager, etcd and kubectl"]
fn an_old_server_accepts_the_rewrites_without_a_warning_about_types() {
    let mut cluster = Cluster::with_flags("--emulated-version=1.31");
    cluster.start_controller("validatingadmissionpolicy-status-controller");
    assert_eq!(cluster.kubectl(&["apply", "-f", "-"], &rewrites()).stderr, "");
    let statuses = || -> Vec<Value> {
        let policies = cluster.kubectl(&["get", "validatingadmissionpolicies", "-o", "json"], "").json();
        policies["items"].as_array().unwrap().iter().map(|policy| policy["status"].clone()).collect()
    };
    cluster.wait_until(|| statuses().iter().all(|status| status["observedGeneration"] == 1));
    let warnings: Vec<Value> =
        statuses().iter().map(|status| status["typeChecking"]["expressionWarnings"].clone()).collect();
    assert!(warnings.len() >= 5 && warnings.iter().all(Value::is_null), "{warnings:#?}");
}
