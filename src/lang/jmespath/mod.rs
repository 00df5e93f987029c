//! JMESPath as Kyverno embeds it in strings.

mod arithmetic;
mod community;
mod eval;
mod functions;
mod query;
mod strings;
mod template;
mod time;
mod value;

pub use eval::{Dialect, Interpreter};
pub use jpx_core::ast::{Ast, Comparator};
pub use query::Query;
pub use strings::clean_path;
pub use template::{Piece, has_word, is_dynamic, mentions, pieces};
pub use value::{all, equal, to_text, weigh, whole, with_floats};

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

/// The expressions between `{{` and `}}` in a string. Of nested ones, only the innermost are complete.
pub fn variables(text: &str) -> Vec<Span> {
    let (bytes, mut found, mut from) = (text.as_bytes(), Vec::new(), 0);
    while let Some(open) =
        memchr::memchr_iter(b'{', &bytes[from..]).map(|at| from + at).find(|at| bytes.get(at + 1) == Some(&b'{'))
    {
        let start = open + 2 + usize::from(bytes.get(open + 2) == Some(&b'-'));
        // An expression may hold one level of braces, as a multi-select does.
        let (mut at, mut in_braces) = (start, false);
        let end = loop {
            match (&bytes[at..], in_braces) {
                ([b'}', b'}', ..], false) => break Some(at),
                ([b'{', ..], false) | ([b'}', ..], true) => in_braces = !in_braces,
                ([] | [b'{' | b'}', ..], _) => break None,
                _ => {}
            }
            at += 1;
        };
        from = end.map_or(open + 1, |end| end + 2);
        found.extend(end.filter(|_| !text[..open].ends_with('\\')).map(|end| Span::new(start, end)));
    }
    found
}

/// Whether Kyverno's parser may accept what [`parse`] does not: it lets commas be missing or left over.
pub fn may_be_tolerated(text: &str) -> bool {
    let compact: String = text.split_whitespace().collect();
    compact.contains('{')
        || compact.contains(",)")
        || compact.contains("$(")
        || text.contains("let")
        || text.contains('\\')
}

/// Whether an expression holds for a value.
pub fn holds(text: &str, value: &serde_json::Value) -> Result<bool, String> {
    use jpx_core::ValueExt;
    let result = jpx_core::compile(text).and_then(|expression| expression.search(value));
    result.map(|found| found.is_truthy()).map_err(|error| error.reason.to_string())
}

/// The names in `a.b.c`, if the expression is nothing more than that.
pub fn field_path(ast: &Ast) -> Option<Vec<&str>> {
    match ast {
        Ast::Field { name, .. } => Some(vec![name]),
        Ast::Subexpr { lhs, rhs, .. } => Some([field_path(lhs)?, field_path(rhs)?].concat()),
        _ => None,
    }
}

/// Whether the result is that of `length()`.
pub fn is_length(ast: &Ast) -> bool {
    match ast {
        Ast::Subexpr { rhs, .. } => is_length(rhs),
        _ => matches!(ast, Ast::Function { name, .. } if name == "length"),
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
