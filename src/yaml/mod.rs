//! Text to a tree in which every node has a span and may be unknown, typed the way Kubernetes reads YAML.

mod action;
mod build;
mod data;
mod documents;
pub mod edit;
mod node;
mod offsets;
mod scalar;
mod template;
mod write;

pub use action::has_unknowns;
pub use build::MAX_DEPTH;
pub use documents::{Problem, ProblemKind, Stream, Tree, parse, parse_data, parse_embedded, parse_literally};
pub use node::{Entry, Node, Style, Value};
pub use offsets::OffsetMap;
pub use write::to_yaml;

#[cfg(test)]
mod tests;
