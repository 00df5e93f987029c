//! `admitlint convert`.

#[path = "../common/cluster.rs"]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod pod_security;
mod psa;
