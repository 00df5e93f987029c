//! The machine: its disk, its clock and its programs.

mod disk;
pub mod git;
mod render;

pub use disk::{Disk, ReplaceError, read_limited, replace};

/// Today in UTC, so that a laptop and CI agree.
pub fn today() -> jiff::civil::Date {
    jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date()
}
