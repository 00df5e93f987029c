//! The Pod Security Standards, as namespace labels, the admission plugin and Kyverno name them.

use super::Meta;
use super::field::Field;
pub use crate::kube::pod_security::Level;

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
pub const MODES: [&str; 3] = ["enforce", "audit", "warn"];

/// The label that a key with a misspelt prefix stands for.
pub fn label_meant(key: &str) -> Option<String> {
    let (prefix, mode) = key.split_once('/').filter(|(_, mode)| MODES.contains(mode))?;
    let is_near = strsim::osa_distance(&prefix.replace("k8s", "kubernetes"), LABEL_PREFIX) <= 4;
    (is_near && !key.starts_with(LABEL_PREFIX)).then(|| format!("{LABEL_PREFIX}{mode}"))
}

#[derive(Clone, Debug)]
pub struct Namespace {
    pub enforce: Field<Level>,
}

impl Namespace {
    pub fn read(meta: &Meta) -> Namespace {
        let label = meta.node.get("labels").get("pod-security.kubernetes.io/enforce");
        Namespace { enforce: Field::word(label, Level::parse) }
    }
}
