//! JMESPath as Kyverno embeds it in strings.

pub use jpx_core::ast::{Ast, Comparator};

use super::SyntaxError;
use crate::source::Span;

pub fn parse(text: &str) -> Result<Ast, SyntaxError> {
    SyntaxError::check_length(text)?;
    jpx_core::parse(text).map_err(|error| {
        let at = text.floor_char_boundary(error.offset);
        let span = Span::new(at, text.ceil_char_boundary(at + 1));
        let reason = error.reason.to_string();
        match reason.contains("maximum depth") {
            true => SyntaxError::limit(span, "the expression is past the limit on nesting".into()),
            false => SyntaxError::new(span, reason.trim_start_matches("Parse error: ")),
        }
    })
}

/// The expression in a string that is one `{{ }}` and nothing else.
pub fn sole_variable(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    (!inside.contains("{{") && !inside.contains("}}")).then(|| inside.strip_prefix('-').unwrap_or(inside).trim())
}

/// The names in `a.b.c`, if the expression is nothing more than that.
pub fn field_path(ast: &Ast) -> Option<Vec<&str>> {
    match ast {
        Ast::Field { name, .. } => Some(vec![name]),
        Ast::Subexpr { lhs, rhs, .. } => Some([field_path(lhs)?, field_path(rhs)?].concat()),
        _ => None,
    }
}

/// The left side of `path || 'literal'` with that literal, or else the whole expression.
pub fn without_default(ast: &Ast) -> (&Ast, Option<&serde_json::Value>) {
    match ast {
        Ast::Or { lhs, rhs, .. } => match &**rhs {
            Ast::Literal { value, .. } => (lhs, Some(value)),
            _ => (ast, None),
        },
        _ => (ast, None),
    }
}
