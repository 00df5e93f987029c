//! Tells old findings from new ones, by a baseline file or by an earlier revision.

mod accept;
mod changes;
mod file;
mod gate;
mod run;
mod since;

pub use crate::checks::digest;
pub use changes::Changes;
pub use file::{Baseline, Entry};
pub use gate::{grown_baseline, loosened};
pub use run::Run;
pub use since::{Base, Compared};

pub const GATE_LOOSENED: &str = "gate-loosened";
const STALE_ENTRY: &str = "stale-baseline-entry";
