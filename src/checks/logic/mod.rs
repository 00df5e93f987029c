//! Rules that can never match, never fail or never pass.

mod bounds;
pub mod conditions;
pub mod matching;
pub mod names;
pub mod patterns;
pub mod rego;
pub mod rules;
pub mod selectors;
