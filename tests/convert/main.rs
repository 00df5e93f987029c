//! `admitlint convert`.

mod apiserver;
#[path = "../common/cluster.rs"]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod generated;
mod kyverno;
mod other_dialects;
mod pod_security;
mod psa;
