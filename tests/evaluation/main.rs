//! The verdicts of the policies that are written in CEL or Rego.

mod apiserver;
mod cel;
#[path = "../common/cluster.rs"]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod gatekeeper;
mod policies;
mod witness;

use std::sync::Arc;

use admitlint::config::Targets;
use admitlint::eval::{Admission, Cluster, Outcome, Policies, Requester, Semantics};
use admitlint::kube::Operation;
use admitlint::model::{Document, Header};
use admitlint::source::SourceFile;
use admitlint::yaml::{self, Node};

fn documents(text: &str) -> Vec<Document> {
    let file = Arc::new(SourceFile::new("policy.yaml", text));
    let read = |tree: yaml::Tree| Document::read(&file, tree.clone(), Header::read(&tree.root), false);
    yaml::parse(text, &|_| true).trees.into_iter().filter_map(read).collect()
}

fn node(text: &str) -> Node {
    yaml::parse(text, &|_| true).trees.remove(0).root
}

fn cluster_of(semantics: Semantics, objects: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(semantics, Targets::default(), "2027-01-05T00:00:00Z".parse().unwrap());
    objects.iter().for_each(|object| cluster.add(&node(object)));
    cluster
}

fn creation(object: Node, cluster: &Cluster) -> Admission {
    let requester = Requester {
        user: "admin".into(),
        groups: vec!["system:masters".into(), "system:authenticated".into()],
        ..Requester::default()
    };
    Admission::new(cluster, (cluster.kind_of(&object), ""), Operation::Create, (object, None), requester)
}

#[derive(Debug)]
struct Seen {
    outcome: Outcome,
    denies: bool,
    message: String,
    /// The text of the resource that it points at.
    at: String,
}

fn verdicts(policies: &str, resource: &str, cluster: &Cluster) -> Vec<Seen> {
    let documents = documents(policies);
    let policies = Policies::load(&documents.iter().collect::<Vec<_>>(), cluster).unwrap();
    let verdicts = policies.evaluate(&creation(node(resource), cluster), cluster).into_iter();
    verdicts
        .map(|it| Seen {
            outcome: it.finish.outcome,
            denies: it.denies(),
            at: resource[it.finish.at.range()].into(),
            message: it.finish.message,
        })
        .collect()
}

fn outcomes(policies: &str, resource: &str, cluster: &Cluster) -> Vec<Outcome> {
    verdicts(policies, resource, cluster).iter().map(|verdict| verdict.outcome).collect()
}
