//! Reads git revisions.

use std::path::Path;

/// The root of the work tree that holds a path, spelled as the path spells it.
pub fn work_tree_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}
