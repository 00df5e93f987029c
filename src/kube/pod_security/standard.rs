//! Levels at versions, and how they compare. A later version adds controls but also allows more values, so neither of
//! two versions need imply the other.

use std::fmt;
use std::sync::LazyLock;

use super::{CONTROLS, Control, Demand, LATEST, Level, Restriction};

/// A level at a minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standard {
    pub level: Level,
    pub version: u32,
}

/// The minor versions in which something changed, in order.
pub static EDITIONS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut versions = Vec::new();
    for control in CONTROLS {
        let spares = [control.spares_windows, control.spares_user_namespaces];
        versions.extend(spares.into_iter().flatten().chain([control.since]));
        for restriction in control.restrictions {
            versions.push(restriction.versions.start);
            if let Demand::Among(choices) = restriction.demand {
                versions.extend(choices.versions());
            }
        }
    }
    versions.sort_unstable();
    versions.dedup();
    versions
});

impl Standard {
    /// The first version of each edition that it stands for, on this server and on any later one.
    pub fn editions(self, server: u32) -> impl Iterator<Item = Standard> {
        let first = EDITIONS.iter().copied().rfind(|it| *it <= self.version.min(server)).unwrap_or_default();
        let versions = EDITIONS.iter().copied().filter(move |it| (first..=self.version).contains(it));
        versions.map(move |version| Standard { version, ..self })
    }

    /// Whether it denies every Pod that a control denies at a version.
    pub fn implies(self, control: &Control, version: u32) -> bool {
        let spares_no_more = |since: Option<u32>| since.is_none_or(|since| since > self.version || since <= version);
        let is_as_strict = |restriction: &Restriction| {
            let allows_no_more = match restriction.demand {
                Demand::Among(choices) => choices.at(self.version).count() <= choices.at(version).count(),
                _ => true,
            };
            !restriction.versions.contains(&version) || restriction.versions.contains(&self.version) && allows_no_more
        };
        control.level <= self.level
            && control.since <= self.version
            && [control.spares_windows, control.spares_user_namespaces].into_iter().all(spares_no_more)
            && control.restrictions.iter().all(is_as_strict)
    }

    /// Whether a label with it denies every Pod that one with the other does, on this server.
    pub fn is_as_strict_as(self, other: Standard, server: u32) -> bool {
        let (own, version) = (Standard { version: self.version.min(server), ..self }, other.version.min(server));
        other.level.controls(version).all(|control| own.implies(control, version))
    }

    /// As a label spells it.
    pub fn version_text(self) -> String {
        if self.version == LATEST { "latest".to_owned() } else { format!("v1.{}", self.version) }
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.level, self.version_text())
    }
}
