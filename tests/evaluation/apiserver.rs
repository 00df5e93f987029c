//! Our verdicts beside those of the real API server.

use std::collections::BTreeMap;
use std::path::PathBuf;

use admitlint::eval::{Outcome, Policies, Semantics};
use admitlint::kube::Kind;
use admitlint::yaml::{self, Node};
use serde_json::{Value, json};

use crate::cluster::Cluster as Server;
use crate::common::{Run, files_below};
use crate::{cel, cluster_of, creation, documents, node};

/// A policy and its binding, for the objects that are labelled with its name.
fn bound(name: &str, spec: &Value) -> [Value; 2] {
    let binding = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": {"objectSelector": {"matchLabels": {"case": name}}}});
    [("", spec.clone()), ("Binding", binding)].map(|(suffix, spec)| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("ValidatingAdmissionPolicy{suffix}"), "metadata": {"name": name}, "spec": spec})
    })
}

fn on_pods(expression: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]})
}

fn labelled(object: &Value, case: &str) -> Value {
    let mut object = object.clone();
    object["metadata"]["labels"]["case"] = case.into();
    object
}

fn create(server: &Server, objects: &[Value], options: &[&str]) -> Run {
    server.folder.write("objects.json", objects.iter().map(Value::to_string).collect::<String>());
    server.kubectl(&[&["create", "--validate=false", "-f", "objects.json"], options].concat(), "")
}

/// Creates policies, and waits until they are in force.
fn enforce(server: &Server, policies: &[Value]) -> Run {
    let run = create(server, policies, &[]);
    create(server, &bound("last", &on_pods("false")), &[]);
    let probe = [labelled(&node(cel::POD).to_json(), "last")];
    server.wait_until(|| create(server, &probe, &["--dry-run=server"]).stderr.contains("'last'"));
    run
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl"]
fn expressions_have_the_values_that_the_api_server_gives() {
    let cases = cel::cases().into_iter().filter(|(heading, _)| matches!(*heading, "true" | "error"));
    let cases: Vec<_> =
        cases.enumerate().map(|(index, (heading, text))| (format!("c{index}"), heading, text)).collect();
    let policies: Vec<Value> =
        cases.iter().flat_map(|(name, _, text)| bound(name, &on_pods(&format!("({text}) == true")))).collect();
    let server = Server::start();
    let mut differences = enforce(&server, &policies).stderr;
    let pods: Vec<Value> = cases.iter().map(|(name, ..)| labelled(&node(cel::POD).to_json(), name)).collect();
    let denials = create(&server, &pods, &["--dry-run=server"]).stderr;
    for (name, expected, text) in cases {
        let denial = denials.lines().find(|line| line.contains(&format!("'{name}'")));
        if denial.map_or("true", |line| if line.contains("resulted in error") { "error" } else { "false" }) != expected
        {
            differences += &format!("{text}: {denial:?}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

/// The plain documents of the corpus's teams that are admission policies, and those of built-in kinds near them.
fn corpus() -> (Vec<Value>, Vec<Value>) {
    let corpus = PathBuf::from(std::env::var_os("POLICY_CORPUS").expect("POLICY_CORPUS names the corpus"));
    let mut files =
        [files_below(&corpus.join("teams")), files_below(&corpus.join("kyverno-policies/pod-security"))].concat();
    files.sort();
    let (mut policies, mut resources) = (Vec::new(), BTreeMap::<String, Vec<Value>>::new());
    for text in files.iter().filter_map(|file| std::fs::read_to_string(file).ok()) {
        for root in yaml::parse(&text, &|_| true).trees.into_iter().map(|tree| tree.root).filter(Node::is_fully_known) {
            let kind = root.get("kind").as_str().unwrap_or_default();
            if kind == "ValidatingAdmissionPolicy" {
                policies.push(root.get("spec").to_json());
            } else if Kind::built_in(kind).is_some_and(|kind| !kind.group.starts_with("a") || kind.group == "apps")
                && root.get("metadata").is_map()
            {
                resources.entry(kind.into()).or_default().push(root.to_json());
            }
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let sample = |(kind, all): (String, Vec<Value>)| random.choose_multiple(all, if kind == "Pod" { 200 } else { 10 });
    let mut resources: Vec<Value> = resources.into_iter().flat_map(sample).collect();
    for (index, resource) in resources.iter_mut().enumerate() {
        let metadata = &resource["metadata"];
        resource["metadata"] =
            json!({"name": format!("r{index}"), "labels": metadata["labels"], "annotations": metadata["annotations"]});
    }
    (policies, resources)
}

#[test]
#[ignore = "needs the corpus, kube-apiserver, etcd and kubectl"]
fn corpus_admission_policies_deny_what_the_api_server_denies() {
    let ((mut specs, resources), server, cluster) = (corpus(), Server::start(), cluster_of(Semantics::Cluster, &[]));
    let admitted = create(&server, &resources, &["--dry-run=server", "-o", "json"]).stdout;
    let admitted: Vec<Value> = serde_json::Deserializer::from_str(&admitted).into_iter().map(Result::unwrap).collect();
    // The server has no CRDs, so it could find no params of other kinds.
    specs.retain(|spec| spec["paramKind"]["kind"].as_str().is_none_or(|kind| Kind::built_in(kind).is_some()));
    let policies: Vec<Value> =
        specs.iter().enumerate().flat_map(|(index, spec)| bound(&format!("p{index}"), spec)).collect();
    let created = enforce(&server, &policies).stdout;
    let (mut requests, mut expected, mut exercised) = (Vec::new(), Vec::new(), 0);
    for (index, pair) in policies
        .chunks(2)
        .enumerate()
        .filter(|(index, _)| created.contains(&format!("policy.admissionregistration.k8s.io/p{index} ")))
    {
        let (case, documents) = (format!("p{index}"), documents(&format!("{}\n---\n{}", pair[0], pair[1])));
        let (policy, mut taken) =
            (Policies::load(&documents.iter().collect::<Vec<_>>(), &cluster).unwrap(), BTreeMap::new());
        for object in &admitted {
            let verdicts = policy.evaluate(&creation(Node::from(&labelled(object, &case)), &cluster), &cluster);
            let outcome = verdicts.first().map(|verdict| verdict.finish.outcome);
            let count = taken.entry(outcome).and_modify(|count| *count += 1).or_insert(1);
            if outcome != Some(Outcome::NotEvaluated) && *count <= if outcome.is_some() { 4 } else { 1 } {
                let name = object["metadata"]["name"].as_str().unwrap();
                requests.push(labelled(&resources[name[1..].parse::<usize>().unwrap()], &case));
                expected.push((
                    format!("\"{name}\""),
                    format!("'{case}'"),
                    verdicts.iter().any(|it| it.denies()),
                    index,
                ));
            }
        }
        exercised += usize::from(taken.keys().any(Option::is_some));
    }
    let denials = create(&server, &requests, &["--dry-run=server"]).stderr;
    let denied = expected.iter().filter(|(_, _, denies, _)| *denies).count();
    println!("{} requests, {denied} denied, on {exercised} of {} policies", expected.len(), specs.len());
    expected.retain(|(name, case, denies, _)| {
        denials.lines().any(|line| line.contains(name) && line.contains(case)) != *denies
    });
    let differences: Vec<String> = expected.iter().map(|it| format!("{it:?} {}", specs[it.3])).collect();
    assert!(differences.is_empty() && denied > 100, "{}", differences.join("\n"));
}
