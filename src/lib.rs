//! A linter and static analyzer for Kubernetes admission policy.
//!
//! [`analysis::check`] is the way in. `docs/architecture.md` says what each module may use.

pub mod analysis;
pub mod checks;
pub mod cli;
pub mod config;
pub mod fix;
pub mod host;
pub mod kube;
pub mod lang;
pub mod model;
pub mod output;
pub mod project;
pub mod scope;
pub mod source;
pub mod yaml;
