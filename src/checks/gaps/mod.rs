//! Ways around a policy that its author would not want.

pub mod autogen;
pub mod coverage;
pub mod hosts;
pub mod images;
pub mod items;
pub mod mutation;
pub mod plans;
mod prefixes;
pub mod requesters;
pub mod requests;
