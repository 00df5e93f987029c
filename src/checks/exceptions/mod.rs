//! Exceptions that exempt too much, or for too long.

pub(super) mod breadth;
mod dates;
pub(super) mod effect;
pub(super) mod expiry;
mod need;
mod notes;
pub(super) mod reason;

pub use expiry::{End, day_meant, end_of, expiry_date, expiry_edit, expiry_key};
pub use notes::{is_owner_key, owner_of};
pub use reason::reason_of;
