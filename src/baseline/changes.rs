use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// The files that differ between a base revision and the work tree.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Every file that was added, edited or removed. A renamed file is here under both names.
    pub paths: BTreeSet<PathBuf>,
    /// The new path of each renamed file, by its old path.
    pub renames: HashMap<PathBuf, PathBuf>,
}

impl Changes {
    /// Where a file of the base is now.
    pub fn new_path<'a>(&'a self, old: &'a Path) -> &'a Path {
        self.renames.get(old).map_or(old, PathBuf::as_path)
    }
}
