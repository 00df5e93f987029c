use std::fmt;
use std::str::FromStr;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use crate::source::Severity;

/// Ordered from the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Level {
    Off,
    On(Severity),
}

impl TryFrom<String> for Level {
    type Error = String;

    fn try_from(word: String) -> Result<Level, String> {
        match word.trim().to_lowercase().as_str() {
            "off" => Ok(Level::Off),
            "advice" => Ok(Level::On(Severity::Advice)),
            "warning" | "warn" => Ok(Level::On(Severity::Warning)),
            "error" => Ok(Level::On(Severity::Error)),
            _ => Err(format!("unknown level `{word}`: expected `error`, `warning`, `advice` or `off`")),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Level::Off => formatter.write_str("off"),
            Level::On(severity) => severity.fmt(formatter),
        }
    }
}

pub(super) fn severity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Severity>, D::Error> {
    match Level::deserialize(deserializer)? {
        Level::On(severity) => Ok(Some(severity)),
        Level::Off => Err(D::Error::custom("expected `error`, `warning` or `advice`")),
    }
}

/// A release of Kyverno or Kubernetes, both of which are at major version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Version, String> {
        let minor =
            text.trim().trim_start_matches(['v', 'V']).strip_prefix("1.").and_then(|rest| rest.split('.').next());
        match minor.map(str::parse) {
            Some(Ok(minor)) => Ok(Version { minor }),
            _ => Err(format!("`{text}` is not a version such as 1.17")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "1.{}", self.minor)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Version, D::Error> {
        struct Quoted;
        impl Visitor<'_> for Quoted {
            type Value = Version;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a version in quotes, since as numbers 1.30 and 1.3 are the same")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Version, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Quoted)
    }
}

pub fn percent<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    let share = u8::deserialize(deserializer).ok().filter(|share| *share <= 100);
    share.ok_or_else(|| serde::de::Error::custom("expected a whole number from 0 to 100"))
}
