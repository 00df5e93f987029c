use admitlint::kube::as_admitted;
use admitlint::yaml::Node;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::common::repository_path;
use crate::{documents, empty_cluster};

/// Takes out what the server makes up, and what its admission plugins add.
fn comparable(mut object: Value) -> Value {
    let mut remove = |pointer: &str, keys: &[&str]| {
        if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove("", &["status"]);
    remove("/metadata", &["uid", "creationTimestamp", "generation", "finalizers"]);
    remove("/spec", &["tolerations", "priority", "preemptionPolicy", "clusterIP", "clusterIPs", "ipFamilies"]);
    remove("/spec", &["healthCheckNodePort"]);
    (0..8).for_each(|index| remove(&format!("/spec/ports/{index}"), &["nodePort"]));
    for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
        remove(labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
    }
    for (kind, parent, key) in [("Job", "spec", "selector"), ("DaemonSet", "metadata", "annotations")] {
        if object["kind"] == kind {
            object[parent][key].take();
        }
    }
    object
}

#[test]
#[ignore = "needs kube-apiserver"]
fn objects_are_defaulted_as_in_a_dry_run() {
    let (server, cluster) = (Cluster::start(), empty_cluster());
    let text = std::fs::read_to_string(repository_path("tests/workloads/manifests.yaml")).unwrap();
    let run = server.kubectl(&["create", "--dry-run=server", "--validate=false", "-o=json", "-f=-"], &text);
    assert_eq!(run.code, 0, "{}", run.stderr);
    let stored: Vec<Value> = serde_json::Deserializer::from_str(&run.stdout).into_iter().map(Result::unwrap).collect();
    let written = documents(&text);
    assert_eq!(written.len(), stored.len());
    for (document, stored) in written.iter().zip(stored) {
        let kind = cluster.kind_of(document.root());
        assert_eq!(as_admitted(&Node::from(&stored), &kind).to_json(), stored);
        assert_eq!(comparable(as_admitted(document.root(), &kind).to_json()), comparable(stored));
    }
}
