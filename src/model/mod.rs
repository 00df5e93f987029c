//! A typed AST for each dialect, each of which lowers its matching to a scope.

pub mod apiserver;
pub mod cel_policy;
pub mod control_plane;
pub mod crd;
mod document;
pub mod expansion;
pub mod expression;
pub mod field;
pub mod gatekeeper;
pub mod json_policy;
pub mod kustomization;
pub mod kyverno;
pub mod pod_security;
pub mod resources;
pub mod selector;
mod subject;
mod symbol;
pub mod webhook;

pub use document::{Document, Header, Meta, Object};
pub use symbol::{Family, Symbol};
