//! The rules, grouped by subject. Each is a pure function from a document and its project to findings.

mod apiserver;
mod availability;
mod context;
pub mod exceptions;
mod fingerprint;
mod references;
mod registry;
mod run;
mod settings;
mod simplify;
mod suppressions;

use context::Context;
pub use registry::{Group, RULES, Rule};
pub use run::{FileReport, check_file, unreadable_file};
pub use settings::{Selection, Settings};
