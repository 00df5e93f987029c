//! Exceptions that exempt too much, or for too long.

pub(super) mod breadth;
mod dates;
pub(super) mod effect;
pub(super) mod expiry;

pub use expiry::{expiry_date, expiry_edit};
