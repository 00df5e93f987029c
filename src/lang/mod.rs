//! The languages that policies embed.

pub mod cel;
mod glob;
pub mod jmespath;
mod meter;
mod order;
pub mod pattern;
mod pattern_reference;
pub mod rego;

pub use glob::Glob;
pub use meter::{Fault, MAX_STEPS, Meter, regex};
pub use order::Order;
pub use pattern_reference::{resolve_references, unresolved_references};

use crate::source::Span;

/// What the `op` of a JSON patch can be.
pub const PATCH_OPERATIONS: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

/// The longest expression that is parsed, in bytes. CEL's own limit is the same number of characters.
pub const MAX_EXPRESSION_BYTES: usize = 100_000;

/// Why an expression does not parse. The span is one of the expression's own text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
    /// The expression may be sound, but is past a limit on length or depth.
    pub is_limit: bool,
}

impl SyntaxError {
    fn new(span: Span, message: impl Into<String>) -> SyntaxError {
        SyntaxError { span, message: message.into(), is_limit: false }
    }

    fn limit(span: Span, message: String) -> SyntaxError {
        SyntaxError { span, message, is_limit: true }
    }

    fn check_length(text: &str) -> Result<(), SyntaxError> {
        if text.len() <= MAX_EXPRESSION_BYTES {
            return Ok(());
        }
        Err(SyntaxError::limit(
            Span::EMPTY,
            format!("the expression is past the limit of {MAX_EXPRESSION_BYTES} bytes"),
        ))
    }
}
