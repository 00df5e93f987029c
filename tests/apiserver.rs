//! Our verdicts beside those of the real API server, on seeded inputs.

#[path = "common/cluster.rs"]
mod cluster;
mod common;

use std::collections::BTreeSet;
use std::sync::Arc;

use admitlint::kube::{Kind, Operation};
use admitlint::model::Object;
use admitlint::project::Manifest;
use admitlint::scope::{Bag, Request};
use admitlint::source::SourceFile;
use cluster::Cluster;
use fastrand::Rng;
use serde_json::{Value, json};

const GROUP: &str = "admissionregistration.k8s.io/v1";

fn seed() -> u64 {
    std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap())
}

fn valid_documents() -> [Value; 4] {
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments", "deployments/scale"], "scope": "Namespaced"});
    let selector = json!({"matchLabels": {"tier": "web"}, "matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["ops"]}]});
    let conditions = json!([{"name": "not-a-node", "expression": "request.userInfo.username != 'node'"}]);
    let matching = json!({"resourceRules": [rule], "excludeResourceRules": [{"apiGroups": ["apps"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"], "resourceNames": ["old"]}],
        "namespaceSelector": selector, "matchPolicy": "Equivalent"});
    let webhook = |client: Value| {
        json!({"name": "check.guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 5, "failurePolicy": "Fail", "matchPolicy": "Exact",
            "clientConfig": client, "rules": [rule], "objectSelector": selector, "matchConditions": conditions})
    };
    let mut mutating = webhook(json!({"url": "https://guard.example.invalid/check"}));
    mutating["reinvocationPolicy"] = "IfNeeded".into();
    [
        json!({"kind": "ValidatingAdmissionPolicy", "spec": {"failurePolicy": "Fail", "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConstraints": matching, "matchConditions": conditions, "variables": [{"name": "most", "expression": "int(params.data.most)"}],
            "validations": [{"expression": "object.spec.replicas <= variables.most", "message": "Too many.", "reason": "Invalid", "messageExpression": "'over ' + string(variables.most)"}],
            "auditAnnotations": [{"key": "replicas", "valueExpression": "string(object.spec.replicas)"}]}}),
        json!({"kind": "ValidatingAdmissionPolicyBinding", "spec": {"policyName": "replicas", "validationActions": ["Deny", "Audit"], "matchResources": matching,
            "paramRef": {"name": "limits", "namespace": "policies", "parameterNotFoundAction": "Deny"}}}),
        json!({"kind": "ValidatingWebhookConfiguration", "webhooks": [webhook(json!({"service": {"name": "guard", "namespace": "guard", "path": "/check", "port": 443}}))]}),
        json!({"kind": "MutatingWebhookConfiguration", "webhooks": [mutating]}),
    ]
}

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, inner)| pointers(inner, format!("{at}/{key}"), found)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| pointers(item, format!("{at}/{index}"), found))
        }
        _ => {}
    }
    found.extend((at.len() > "/kind".len()).then_some(at));
}

/// Changes one place of a document.
fn mutate(document: &mut Value, random: &mut Rng) {
    const WORDS: [&str; 23] = [
        "",
        "*",
        "*/*",
        "a b",
        "a/b",
        "a.b",
        "Warn",
        "Ignore",
        "Exists",
        "In",
        "DELETE",
        "Cluster",
        "Some",
        "Unauthorized",
        "v2",
        "kube-*",
        "pods/*",
        "http://a",
        "https://a/?b",
        "https://a:b/",
        "/A",
        "two\nlines",
        "-",
    ];
    const EXPRESSIONS: [&str; 20] = [
        "true",
        "1",
        "'text'",
        "object.spec.paused",
        "object.spec.paused == true",
        "obj.spec == 1",
        "variables.none == 1",
        "variables.most > 1",
        "params.data.a == 'b'",
        "request.nme == 'a'",
        "request.name",
        "has(object.metadata.labels['a'])",
        "object.a.matches('(')",
        "object.a ==",
        "object.a.startWith('b')",
        "object.a.startsWith()",
        "[1].all(x, x > 0)",
        "cel.bind(a, 1, a == 1)",
        "1 == 'a'",
        "object.a in [object.b, 'c']",
    ];
    let mut all = Vec::new();
    pointers(document, String::new(), &mut all);
    let pointer = random.choice(all).unwrap();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let old = document.pointer(&pointer).unwrap().clone();
    let new = match (random.usize(..10), &old) {
        (0, _) => None,
        (1, _) => random.choice([json!(true), json!(0), json!([]), json!({}), json!("text")]),
        (2, Value::String(text)) => Some(if random.bool() { text.to_uppercase() } else { text.to_lowercase() }.into()),
        (_, Value::String(_)) if key.ends_with("xpression") => random.choice(EXPRESSIONS).map(Value::from),
        (_, Value::String(_)) => random.choice(WORDS).map(Value::from),
        (_, Value::Number(_)) => random.choice([0, 1, 30, 31, -1, 70000]).map(Value::from),
        (2..=5, Value::Array(items)) => Some(items.iter().chain(items.first()).cloned().collect()),
        (_, Value::Array(items)) if items[0].is_string() => {
            Some(items.iter().cloned().chain(random.choice(WORDS).map(Value::from)).collect())
        }
        (2..=5, Value::Object(map)) => {
            Some(map.clone().into_iter().chain([("stray".to_owned(), json!("a"))]).collect())
        }
        _ => None,
    };
    match (document.pointer_mut(parent).unwrap(), new) {
        (Value::Object(map), None) => drop(map.remove(key)),
        (Value::Array(items), None) => drop(items.remove(key.parse().unwrap())),
        (_, Some(new)) => *document.pointer_mut(&pointer).unwrap() = new,
        _ => unreachable!(),
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl"]
fn what_we_call_refused_is_what_the_api_server_refuses() {
    let (cluster, mut random) = (Cluster::start(), Rng::with_seed(seed()));
    let mut documents = Vec::new();
    for index in 0..1200 {
        let mut document = valid_documents()[index % 4].clone();
        if index >= 4 {
            mutate(&mut document, &mut random);
        }
        document["apiVersion"] = GROUP.into();
        document["metadata"] = json!({"name": format!("case-{index}")});
        cluster.folder.write(format!("cases/case-{index}.json"), document.to_string());
        documents.push(document);
    }
    let server =
        cluster.kubectl(&["create", "--dry-run=server", "--validate=strict", "--output=name", "--filename=cases"], "");
    let accepted: BTreeSet<&str> = server.stdout.lines().filter_map(|line| line.rsplit('/').next()).collect();
    let rules = "validity,invalid-expression,webhook-timeout";
    let report = cluster.folder.check(&["cases", "--kubernetes-version", "1.34", "--select", rules]).json();
    let errors: Vec<&Value> =
        report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == "error").collect();
    let mut disagreements = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        let (name, file) = (format!("case-{index}"), format!("cases/case-{index}.json"));
        match (errors.iter().find(|it| it["path"] == file), accepted.contains(&*name)) {
            (Some(error), true) => {
                let column = error["start"]["column"].as_u64().unwrap() as usize;
                disagreements.push(format!(
                    "{name} is accepted: {} at {:.60}",
                    error["message"],
                    &document.to_string()[column - 1..]
                ));
            }
            (None, false) => disagreements.push(
                server
                    .stderr
                    .lines()
                    .find(|line| line.contains(&file) || line.contains(&format!("\"{name}\"")))
                    .unwrap_or(&name)
                    .to_owned(),
            ),
            _ => {}
        }
    }
    assert!((200..1000).contains(&accepted.len()), "{} accepted\n{}", accepted.len(), server.stderr);
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

fn random_matching(random: &mut Rng) -> Value {
    let rule = |random: &mut Rng| {
        json!({"apiGroups": [random.choice(["", "*", "rbac.authorization.k8s.io"])], "apiVersions": ["*"], "operations": [random.choice(["CREATE", "*", "*", "UPDATE"])],
            "resources": [random.choice(["*", "*/*", "configmaps", "namespaces/*", "clusterroles", "*/status"])], "scope": random.choice(["*", "*", "Cluster", "Namespaced"]),
            "resourceNames": random.choice([json!([]), json!([]), json!(["example"])])})
    };
    let selector = |random: &mut Rng| {
        let key = random.choice(["tier", "kubernetes.io/metadata.name"]);
        let listed = json!([{"key": key, "operator": random.choice(["In", "NotIn"]), "values": ["web", "shop"]}]);
        let bare = json!([{"key": key, "operator": random.choice(["Exists", "DoesNotExist"])}]);
        json!({"matchExpressions": random.choice([listed, bare, json!([]), json!([])])})
    };
    let excluded = if random.usize(..4) == 0 { json!([rule(random)]) } else { json!([]) };
    json!({"resourceRules": [rule(random), rule(random)], "excludeResourceRules": excluded, "namespaceSelector": selector(random), "objectSelector": selector(random)})
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl"]
fn a_policy_matches_the_requests_that_its_scope_contains() {
    let (cluster, mut random) = (Cluster::start(), Rng::with_seed(seed()));
    let create = |flags: &[&str], items: Value| {
        cluster.kubectl(
            &[&["create", "--filename=-"], flags].concat(),
            &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        )
    };
    let namespaces = [("shop", json!({})), ("other", json!({"tier": "web"}))];
    create(&[], namespaces.iter().map(|(name, labels)| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})).collect());
    let everything =
        json!({"resourceRules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}]});
    let matchings: Vec<Value> = (0..100).map(|_| random_matching(&mut random)).chain([everything]).collect();
    let mut scopes = Vec::new();
    let mut stored = Vec::new();
    for (index, matching) in matchings.iter().enumerate() {
        let metadata = json!({"name": format!("p{index}")});
        let policy = json!({"apiVersion": GROUP, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": {"matchConstraints": matching, "validations": [{"expression": "false"}]}});
        let manifest = Manifest::sniff(Arc::new(SourceFile::new("a.json", policy.to_string()))).unwrap();
        let Object::CelPolicy(read) = &manifest.parsed().documents[0].object else { panic!("{policy}") };
        scopes.push(read.scope());
        stored.push(policy);
        stored.push(json!({"apiVersion": GROUP, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": {"policyName": metadata["name"], "validationActions": ["Warn"]}}));
    }
    assert_eq!(create(&[], stored.into()).code, 0);

    let pairs = |labels: &Value| {
        Some(
            labels
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| (key.into(), value.as_str().unwrap().into()))
                .collect(),
        )
    };
    for (kind, (namespace, namespace_labels)) in ["ConfigMap", "ClusterRole", "Namespace"]
        .into_iter()
        .flat_map(|kind| namespaces.iter().map(move |it| (kind, it)))
    {
        for labels in [json!({}), json!({"tier": "web"})] {
            let kind = Kind::built_in(kind).unwrap();
            let (name, place) = if kind.is_namespace() { ("web", "web") } else { ("example", *namespace) };
            let api_version = format!("{}/{}", kind.group, kind.version);
            let object = json!([{"apiVersion": api_version.trim_start_matches('/'), "kind": kind.name.as_str(), "metadata": {"name": name, "namespace": namespace, "labels": labels}}]);
            let warnings = || create(&["--dry-run=server"], object.clone()).stderr;
            cluster.wait_until(|| warnings().contains("'p100'"));
            let (warnings, request) = (warnings(), Request::new(kind, Operation::Create, place));
            let request = request
                .with_entries(Bag::Labels, pairs(&labels))
                .with_entries(Bag::NamespaceLabels, pairs(namespace_labels));
            for (index, scope) in scopes.iter().enumerate() {
                assert_eq!(
                    scope.contains(&request),
                    warnings.contains(&format!("'p{index}'")).into(),
                    "{} on {object}",
                    matchings[index]
                );
            }
        }
    }
}
