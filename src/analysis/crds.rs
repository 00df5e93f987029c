//! Reads the CRDs that `lint.toml` names.

use std::path::Path;
use std::sync::Arc;

use crate::config::{Config, ConfigError};
use crate::project::{Manifest, Topic, parallel_map};
use crate::source::{EntryKind, Files};

/// They are often downloaded and never committed, so a revision that lacks them is given those of the work tree.
pub(super) fn read(files: &dyn Files, config: &Config, root: &Path) -> Result<Vec<Arc<Manifest>>, ConfigError> {
    let mut found = Vec::new();
    for written in &config.crds {
        let path = config.resolve(written.get_ref(), root);
        match (read_below(files, &path), files.work_tree()) {
            (Ok(manifests), _) => found.extend(manifests),
            (Err(_), Some(work_tree)) => found.extend(read_below(work_tree, &path).unwrap_or_default()),
            (Err(problem), None) => return Err(config.error(written.span(), problem)),
        }
    }
    Ok(found)
}

fn read_below(files: &dyn Files, path: &Path) -> Result<Vec<Arc<Manifest>>, String> {
    let mut paths =
        if files.kind(path) == Some(EntryKind::Folder) { files.list_with_ignored(path) } else { vec![path.to_owned()] };
    paths.sort();
    let sniff = |path: &Path| match files.read(path) {
        Ok(file) => Ok(Manifest::sniff(file).filter(|manifest| manifest.has(Topic::Crd))),
        Err(error) => Err(format!("can't read {}: {error}", path.display())),
    };
    let read: Result<Vec<_>, _> =
        parallel_map(&paths, |path| sniff(path)).into_iter().filter_map(Result::transpose).collect();
    Some(read?).filter(|it| !it.is_empty()).ok_or_else(|| "there is no CustomResourceDefinition here".to_owned())
}
