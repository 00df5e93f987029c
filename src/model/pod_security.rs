//! The Pod Security Standards, as namespace labels, the admission plugin and Kyverno name them.

use super::Meta;
use super::field::Field;
pub use crate::kube::pod_security::Level;

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
pub const MODES: [&str; 3] = ["enforce", "audit", "warn"];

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
