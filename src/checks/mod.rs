//! The rules, grouped by subject. Each is a pure function from a document and its project to findings.

mod apiserver;
mod availability;
mod context;
mod counterparts;
mod custom;
mod evidence;
pub mod exceptions;
mod fingerprint;
mod gaps;
mod kinds;
mod logic;
pub mod paths;
mod references;
mod registry;
mod run;
mod settings;
mod simplify;
mod suppressions;
mod validity;

use context::Context;
pub use evidence::{Evidence, Manifests};
pub use fingerprint::{assign as assign_fingerprints, digest};
pub use registry::{Group, RULES, Rule};
pub use run::{FileReport, check_file, is_off_limits, unreadable_file};
pub use settings::{Selection, Settings};
