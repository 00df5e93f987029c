//! An object as validating admission sees it: decoded into Go's types, defaulted and encoded again.
//!
//! What admission plugins add is left out, and so is what the server invents, such as a UID or a cluster IP.

mod derived;
mod layout;
mod settings;
#[cfg(test)]
mod tests;

use super::{Kind, Schema, Table};
use crate::yaml::Node;

/// The longest `generateName` that is kept whole, and a stand-in for the random characters after it.
const MAX_NAME_BASE: usize = 58;
const NAME_SUFFIX: &str = "x7k2q";

/// Nodes that stay keep their spans, and added ones have none. Of a custom resource only the metadata changes.
pub fn as_admitted(object: &Node, kind: &Kind) -> Node {
    // The object of a subresource, such as a Scale, is not of its parent's kind.
    if !object.is_map() || object.get("kind").as_str().is_some_and(|name| name != kind.name) {
        return object.clone();
    }
    let object = with_identity(object, kind);
    let table = Table::kubernetes();
    match table.find(&kind.group, &kind.version, &kind.name) {
        Some(known) => layout::round_trip(&object, table.schema(known)),
        None if object.get("metadata").is_map() => {
            object.with("metadata", layout::round_trip(object.get("metadata"), Schema::metadata()))
        }
        None => object,
    }
}

fn with_identity(object: &Node, kind: &Kind) -> Node {
    let mut metadata = object.get("metadata").clone();
    if !metadata.is_map() && !metadata.is_absent() {
        return object.clone();
    }
    let is_blank = |node: &Node| node.is_absent() || node.as_str() == Some("");
    let base = metadata.get("generateName");
    if is_blank(metadata.get("name")) && !is_blank(base) {
        let name = |base: &str| format!("{}{NAME_SUFFIX}", &base[..base.floor_char_boundary(MAX_NAME_BASE)]);
        metadata = metadata.with("name", base.as_str().map_or_else(|| base.clone(), |base| name(base).into()));
    }
    if !kind.namespaced {
        metadata = metadata.without("namespace");
    } else if is_blank(metadata.get("namespace")) {
        metadata = metadata.with("namespace", "default");
    }
    object.with("metadata", metadata)
}
