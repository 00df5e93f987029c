//! The Pod Security Standards, as namespace labels, the admission plugin and Kyverno name them.

use std::fmt;

use super::Meta;
use super::field::Field;

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
pub const MODES: [&str; 3] = ["enforce", "audit", "warn"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

impl Level {
    pub const NAMES: [&str; 3] = ["privileged", "baseline", "restricted"];

    pub fn parse(word: &str) -> Option<Level> {
        [Level::Privileged, Level::Baseline, Level::Restricted]
            .into_iter()
            .find(|level| Level::NAMES[*level as usize] == word)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(Level::NAMES[*self as usize])
    }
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
