//! The configuration of the API server's own admission plugins.

pub mod image_policy;
pub mod plugins;
pub mod pod_security;
