//! Our reading of Kyverno policies beside the real Kyverno CLI. No policy here makes it call out.

mod common;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;

use admitlint::kube::{Kind, Operation};
use admitlint::model::Object;
use admitlint::project::Manifest;
use admitlint::scope::{Attribute, Bag, Request};
use admitlint::source::SourceFile;
use common::{Run, Sandbox};
use fastrand::Rng;
use serde_json::{Value, json};

fn apply(policies: &[Value], resources: &[Value]) -> Run {
    let sandbox = Sandbox::with(&[]);

    for (folder, documents) in [("policies", policies), ("resources", resources)] {
        documents
            .iter()
            .enumerate()
            .for_each(|(index, it)| sandbox.write(format!("{folder}/{index}.yaml"), it.to_string()));
    }
    let arguments = ["apply", "policies", "--resource", "resources", "--policy-report", "--output-format", "json"];
    Run::of(Command::new("kyverno").args(arguments).current_dir(sandbox.path()), b"")
}

/// Each policy with each resource that fails it.
fn failures(run: &Run) -> BTreeSet<(String, String)> {
    let report: Value = serde_json::from_str(&run.stdout[run.stdout.find('{').expect(&run.stdout)..]).unwrap();
    let failed = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|result| result["result"] != "pass" && result["result"] != "skip");
    failed
        .map(|it| (it["policy"].as_str().unwrap().to_owned(), it["resources"][0]["name"].as_str().unwrap().to_owned()))
        .collect()
}

fn policy(name: &str, rule: Value) -> Value {
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": {"background": false, "rules": [rule]}})
}

fn random_filter(random: &mut Rng) -> Value {
    let mut resources = json!({"kinds": [random.choice(["Pod", "Pod", "v1/Pod", "Config*", "apps/v1/Deployment", "apps/Deployment", "pod"])]});
    let optional = [
        ("namespaces", json!([random.choice(["shop", "s*", "?ther"])])),
        ("names", json!([random.choice(["*-0", "pod-*"])])),
        ("selector", json!({"matchLabels": {"tier": random.choice(["web", "w*"])}})),
        ("operations", json!([random.choice(["CREATE", "UPDATE"])])),
    ];
    optional.into_iter().filter(|_| random.usize(..5) == 0).for_each(|(key, value)| resources[key] = value);
    json!({"resources": resources})
}

#[test]
#[ignore = "needs kyverno"]
fn a_rule_and_its_copies_match_the_requests_that_their_scopes_contain() {
    let mut random = Rng::with_seed(1);
    let (mut resources, mut requests) = (Vec::new(), Vec::new());
    for (index, kind) in
        ["Pod", "ConfigMap", "Deployment"].into_iter().flat_map(|kind| (0..4).map(move |index| (index, kind)))
    {
        let (name, namespace) = (format!("{}-{index}", kind.to_lowercase()), ["shop", "other"][index % 2]);
        let tier = ["web", "db"][index / 2];
        let pod = json!({"containers": [{"name": "a", "image": "a"}]});
        let mut resource = json!({"apiVersion": if kind == "Deployment" { "apps/v1" } else { "v1" }, "kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": {"tier": tier}}});
        match kind {
            "Pod" => resource["spec"] = pod,
            "Deployment" => resource["spec"] = json!({"template": {"spec": pod}}),
            _ => {}
        }
        resources.push(resource);
        let request =
            Request::new(Kind::built_in(kind).unwrap(), Operation::Create, namespace).with(Attribute::Name, &name);
        requests.push(request.with_entries(Bag::Labels, Some(vec![("tier".into(), tier.into())])));
    }
    let (mut policies, mut expected) = (Vec::new(), BTreeSet::new());
    for index in 0..150 {
        let filters = [random_filter(&mut random), random_filter(&mut random)];
        let mut rule = json!({"name": "r", "match": {random.choice(["any", "any", "all"]).unwrap(): filters}, "validate": {"deny": {}}});
        if random.bool() {
            rule["exclude"] = json!({"all": [{"resources": {"namespaces": ["shop"]}}, random_filter(&mut random)]});
        }
        let document = policy(&format!("p{index}"), rule);
        let manifest = Manifest::sniff(Arc::new(SourceFile::new("a.json", document.to_string()))).unwrap();
        let Object::KyvernoPolicy(read) = &manifest.parsed().documents[0].object else { panic!("{document}") };
        let scope = read.selected_by(&read.rules[0]);
        expected.extend(
            requests
                .iter()
                .filter(|it| scope.contains(it).is_yes())
                .map(|it| (format!("p{index}"), it.get(Attribute::Name).to_owned())),
        );
        policies.push(document);
    }
    let found = failures(&apply(&policies, &resources));
    let differing: Vec<_> = found
        .symmetric_difference(&expected)
        .map(|(name, on)| {
            format!(
                "{on} {}: {}",
                found.contains(&(name.clone(), on.clone())),
                policies[name[1..].parse::<usize>().unwrap()]["spec"]
            )
        })
        .collect();
    assert!(expected.len() > 200 && differing.is_empty(), "{} expected\n{}", expected.len(), differing.join("\n"));
}

#[test]
#[ignore = "needs kyverno"]
fn what_we_call_refused_is_what_kyverno_refuses() {
    let fixture = std::fs::read_to_string(common::repository_path("fixtures/refusals/kyverno.yaml")).unwrap();
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, image: a}]}\n";
    assert!(fixture.matches("# expect: ").count() > 20);
    for document in fixture.split("---\n") {
        let sandbox = Sandbox::with(&[("policy.yaml", document), ("pod.yaml", pod)]);
        let run = Run::of(
            Command::new("kyverno")
                .args(["apply", "policy.yaml", "--resource", "pod.yaml"])
                .current_dir(sandbox.path()),
            b"",
        );
        let is_refused = run.stdout.contains("Policies Skipped")
            || run.stdout.contains("Applying 0 policy")
            || run.stderr.contains("Error");
        assert_eq!(is_refused, document.contains("# expect: "), "{document}\n{}{}", run.stdout, run.stderr);
    }
}
