//! Defaulting and Pod Security, beside the API server and the Kyverno CLI.

#[path = "../common/cluster.rs"]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod defaults;
mod pod_security;

use std::sync::Arc;

use admitlint::config::Targets;
use admitlint::eval::{Cluster, Semantics};
use admitlint::model::{Document, Header};
use admitlint::source::SourceFile;
use admitlint::yaml::{self, Node};

fn documents(text: &str) -> Vec<Document> {
    let file = Arc::new(SourceFile::new("input.yaml", text));
    let read = |tree: yaml::Tree| Document::read(&file, tree.clone(), Header::read(&tree.root), false).unwrap();
    yaml::parse(text, &Node::is_map).trees.into_iter().map(read).collect()
}

fn empty_cluster() -> Cluster {
    Cluster::new(Semantics::Cluster, Targets::default(), jiff::Timestamp::UNIX_EPOCH)
}
