//! The Common Expression Language, parsed with the full span of every node and with macros left as calls.

mod ast;
mod eval;
mod lexer;
mod library;
mod macros;
pub mod names;
mod operators;
mod parser;
mod value;

pub use ast::{BinaryOperator, Expr, ExprKind, Literal, string_literal};
pub use eval::{Dialect, Interpreter, Query, World};
pub use parser::{MAX_DEPTH, parse};
pub use value::{Evaluated, Value, all};
