//! The Common Expression Language, parsed with the full span of every node and with macros left as calls.

mod ast;
mod lexer;
mod parser;

pub use ast::{BinaryOperator, Expr, ExprKind, Literal, string_literal};
pub use parser::{MAX_DEPTH, parse};
