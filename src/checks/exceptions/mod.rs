//! Exceptions that exempt too much, or for too long.

pub(super) mod breadth;
mod dates;
pub(super) mod effect;
pub(super) mod expiry;

pub use expiry::{End, day_meant, end_of, expiry_date, expiry_edit, expiry_key, is_owner_key, owner_of, reason_of};
