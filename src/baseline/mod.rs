//! Tells old findings from new ones, by a baseline file or by an earlier revision.

mod accept;
mod changes;
mod file;
mod gate;
mod run;
mod since;

pub use changes::Changes;
pub use file::{Baseline, Entry};
pub use gate::{grown_baseline, loosened};
pub use run::Run;
use sha2::{Digest, Sha256};
pub use since::{Base, Compared};

pub const GATE_LOOSENED: &str = "gate-loosened";
const STALE_ENTRY: &str = "stale-baseline-entry";

/// A short hash of some lines of text. That of a path within a project and an identity is a finding's fingerprint.
pub fn digest<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let hash = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
    format!("{:032x}", hash.first_chunk().copied().map_or(0, u128::from_be_bytes))
}
