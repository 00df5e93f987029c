use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{RenderJob, Rendered, SourceFile};

/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("no such file")]
    Missing,
    #[error("it is not a regular file")]
    NotRegular,
    #[error("it is larger than the file size limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("{0}")]
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
}

/// How the core reads: from a disk, a git revision or an editor's buffers. Paths are absolute and normalized.
pub trait Files: Sync {
    /// Whether a file is certainly reached without a link, so that its content changes only if it does itself.
    fn is_plain_file(&self, _: &Path) -> bool {
        false
    }

    /// Today's files, if these are an earlier revision's.
    fn work_tree(&self) -> Option<&dyn Files> {
        None
    }

    fn kind(&self, path: &Path) -> Option<EntryKind>;

    /// The files below a folder for which [`is_manifest_path`] holds, and any folder that could not be listed.
    fn list(&self, folder: &Path) -> Vec<PathBuf>;

    /// The same, with the files that git ignores.
    fn list_with_ignored(&self, folder: &Path) -> Vec<PathBuf> {
        self.list(folder)
    }

    fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError>;

    /// Builds a chart or a kustomization from these files. The error is the tool's own message.
    fn render(&self, _job: &RenderJob) -> Result<Vec<Rendered>, String> {
        Err("these files can't be rendered".to_owned())
    }
}

/// Whether a file found in a folder is read, judging by its name. A `lint.toml` is, since it starts a project.
pub fn is_manifest_path(path: &Path) -> bool {
    const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
    const TEMPLATE_EXTENSIONS: [&str; 4] = ["gotmpl", "tmpl", "tpl", "j2"];
    let has = |path: &Path, extensions: &[&str]| {
        path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    has(path, &EXTENSIONS)
        || has(path, &TEMPLATE_EXTENSIONS) && path.file_stem().is_some_and(|stem| has(Path::new(stem), &EXTENSIONS))
        || path.file_name().is_some_and(|name| name == "Kustomization" || name == "lint.toml")
}

/// Whether a folder between `base` and a file has a name that by convention holds what is never deployed.
///
/// `test` and `examples` are not among them: the one often names an environment, and the other is often applied.
pub fn is_test_material(file: &Path, base: &Path) -> bool {
    #[rustfmt::skip]
    const FOLDERS: [&str; 13] = [
        ".chainsaw-test", ".kyverno-test", "chainsaw", "kuttl", "testdata", "_testdata", "test-data", "test-resources",
        "testcases", "test-cases", "test_cases", "samples", "tutorials",
    ];
    file.strip_prefix(base).is_ok_and(|within| within.iter().any(|part| FOLDERS.iter().any(|folder| part == *folder)))
}

/// Whether a file lies under one of some paths. Test material does only if a path names it.
pub fn is_named_by(file: &Path, paths: &[PathBuf]) -> bool {
    paths.iter().any(|path| file.starts_with(path) && !is_test_material(file, path))
}

/// Resolves `.` and `..` without asking the file system.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// A path as reports spell it: relative to `base` where it lies below it, with forward slashes.
pub fn slash_path(path: &Path, base: &Path) -> String {
    let relative = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
    if cfg!(windows) { relative.replace('\\', "/") } else { relative.into_owned() }
}

/// Files held in memory, over an optional layer of other files that they hide.
#[derive(Clone, Default)]
pub struct MemoryFiles<'a> {
    files: BTreeMap<PathBuf, Arc<SourceFile>>,
    below: Option<&'a dyn Files>,
}

impl<'a> MemoryFiles<'a> {
    pub fn over(below: &'a dyn Files) -> MemoryFiles<'a> {
        MemoryFiles { files: BTreeMap::new(), below: Some(below) }
    }

    pub fn insert(&mut self, file: impl Into<Arc<SourceFile>>) {
        let file = file.into();
        self.files.insert(file.path().to_owned(), file);
    }

    pub fn remove(&mut self, path: &Path) {
        self.files.remove(path);
    }

    /// The file at this path, if it is one of those held in memory.
    pub fn held(&self, path: &Path) -> Option<&Arc<SourceFile>> {
        self.files.get(path)
    }

    fn paths_below<'s>(&'s self, folder: &'s Path) -> impl Iterator<Item = &'s PathBuf> {
        self.files.range(folder.to_owned()..).map(|(path, _)| path).take_while(move |path| path.starts_with(folder))
    }
}

impl Files for MemoryFiles<'_> {
    fn kind(&self, path: &Path) -> Option<EntryKind> {
        match self.paths_below(path).next() {
            Some(found) if found == path => Some(EntryKind::File),
            Some(_) => Some(EntryKind::Folder),
            None => self.below?.kind(path),
        }
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let mut paths = self.below.map(|below| below.list(folder)).unwrap_or_default();
        // A file that the layer below holds but does not list is ignored there, and stays so.
        let is_new = |path: &Path| self.below.is_none_or(|below| below.kind(path).is_none());
        paths.extend(self.paths_below(folder).filter(|path| is_manifest_path(path) && is_new(path)).cloned());
        paths
    }

    fn list_with_ignored(&self, folder: &Path) -> Vec<PathBuf> {
        self.below.map_or_else(|| self.list(folder), |below| below.list_with_ignored(folder))
    }

    fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError> {
        match self.files.get(path) {
            Some(file) => Ok(file.clone()),
            None => self.below.ok_or(ReadError::Missing)?.read(path),
        }
    }

    fn render(&self, job: &RenderJob) -> Result<Vec<Rendered>, String> {
        self.below.ok_or("files in memory can't be rendered")?.render(job)
    }
}
