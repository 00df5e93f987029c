//! Tells old findings from new ones, by a baseline file or by an earlier revision.

use sha2::{Digest, Sha256};

pub const GATE_LOOSENED: &str = "gate-loosened";

/// A short hash of some lines of text.
pub fn digest<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let hash = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
    hash.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
