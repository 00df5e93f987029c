//! The Pod Security Standards.

mod controls;
mod inspection;
mod kyverno;
mod standard;
#[cfg(test)]
mod tests;

use std::fmt;

pub use controls::{CONTROLS, Choices, Control, Demand, Place, Restriction};
pub use inspection::{CONTAINER_LISTS, Container, Inspection, Violation};
pub use standard::{EDITIONS, Standard};

use super::pod_template_path;
use crate::yaml::Node;

/// The minor version that `latest` stands for, before it is capped at that of a server.
pub const LATEST: u32 = u32::MAX - 1;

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

    /// The controls that the admission plugin applies at a minor version.
    pub fn controls(self, version: u32) -> impl Iterator<Item = &'static Control> {
        let in_force = move || CONTROLS.iter().filter(move |it| it.level <= self && it.since <= version);
        in_force().filter(move |control| !in_force().any(|other| other.replaces == Some(control.id)))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(Level::NAMES[*self as usize])
    }
}

/// The minor version of `v1.30`, or [`LATEST`].
pub fn parse_version(text: &str) -> Option<u32> {
    let is_plain = |minor: &&str| *minor == "0" || minor.starts_with(|it| matches!(it, '1'..='9'));
    match text {
        "latest" => Some(LATEST),
        _ => Some(text.strip_prefix("v1.").filter(is_plain)?.parse::<u32>().ok()?.min(LATEST)),
    }
}

/// The map with the `metadata` and `spec` of a Pod, or of the Pods that a controller makes.
pub fn pod_of<'a>(object: &'a Node, kind: &str) -> Option<&'a Node> {
    let keys = if kind == "Pod" { &[] } else { pod_template_path(kind)? };
    Some(object.under(keys))
}

/// What the admission plugin finds in a Pod.
pub fn inspect(pod: &Node, level: Level, version: u32) -> Inspection<'_> {
    let mut inspection = Inspection::new(pod);
    level.controls(version).for_each(|control| inspection.apply(control, version));
    inspection
}
