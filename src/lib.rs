//! A linter and static analyzer for Kubernetes admission policy.
//!
//! [`analysis::check`] is the way in. `docs/architecture.md` says what each module may use.
#![deny(clippy::unwrap_used, clippy::expect_used)]

pub mod analysis;
pub mod apply;
pub mod baseline;
pub mod checks;
pub mod cli;
pub mod config;
pub mod convert;
pub mod diff;
pub mod eval;
pub mod fix;
pub mod forge;
pub mod host;
pub mod kube;
pub mod lang;
pub mod lsp;
pub mod model;
pub mod output;
pub mod project;
pub mod promote;
pub mod rewrite;
pub mod scope;
pub mod source;
pub mod suite;
pub mod witness;
pub mod yaml;
