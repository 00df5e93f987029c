//! Rules that can never match, never fail or never pass.

pub mod conditions;
pub mod matching;
pub mod patterns;
pub mod rules;
