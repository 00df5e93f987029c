use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::export::Export;
use super::objects::Objects;
use super::{Commit, GitError, Repository};
use crate::baseline::Changes;
use crate::host::Disk;
use crate::source::{
    EntryKind, Files, MAX_FILE_BYTES, ReadError, RenderJob, Rendered, SourceFile, is_manifest_path, normalize,
};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
const MAX_LINK_BYTES: u64 = 4096;

/// The files of a commit, at the paths that they would have in the work tree.
///
/// What a commit can't hold is read from the disk: `.git`, files outside the work tree, and unchanged submodules.
pub struct Revision {
    root: PathBuf,
    /// The object of each file and link.
    blobs: BTreeMap<PathBuf, String>,
    links: HashMap<PathBuf, PathBuf>,
    submodules: Vec<PathBuf>,
    objects: Mutex<Objects>,
    /// Made when something is first rendered.
    export: OnceLock<io::Result<Export>>,
}

impl Revision {
    pub fn open(repository: &Repository, commit: &Commit, changes: &Changes) -> Result<Revision, GitError> {
        let mut objects = Objects::open(repository)?;
        let (mut blobs, mut links, mut submodules) = (BTreeMap::new(), HashMap::new(), Vec::new());
        for entry in repository.fields(&["ls-tree", "-r", "-z", "--full-tree", &commit.0])? {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
            let (header, path) = (String::from_utf8_lossy(&entry[..tab]), repository.absolute(&entry[tab + 1..]));
            let id = header.rsplit(' ').next().unwrap_or_default();
            if header.starts_with("160000") {
                submodules.extend(Some(path).filter(|path| !changes.paths.contains(path)));
                continue;
            }
            if header.starts_with("120000") {
                let target = objects.read(id, MAX_LINK_BYTES)?.unwrap_or_default();
                links.insert(path.clone(), normalize(&path.with_file_name(&*String::from_utf8_lossy(&target))));
            }
            blobs.insert(path, id.to_owned());
        }
        Ok(Revision {
            root: repository.root.clone(),
            blobs,
            links,
            submodules,
            objects: Mutex::new(objects),
            export: OnceLock::new(),
        })
    }

    fn content(&self, id: &str) -> io::Result<Option<Vec<u8>>> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner).read(id, MAX_FILE_BYTES)
    }

    fn export(&self) -> io::Result<Export> {
        let export = Export::new(&self.root)?;
        for (path, id) in &self.blobs {
            match self.links.get(path) {
                Some(target) => export.add_link(path, target)?,
                None => export.add_file(path, &self.content(id)?.unwrap_or_default())?,
            }
        }
        self.submodules.iter().try_for_each(|submodule| export.borrow(submodule))?;
        Ok(export)
    }

    /// A path with its links followed, or `None` if they form a loop.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let Some((link, target)) = path.ancestors().find_map(|above| self.links.get_key_value(above)) else {
                return Some(path);
            };
            path = target.iter().chain(path.strip_prefix(link).ok()?).collect();
        }
        None
    }

    fn is_on_disk(&self, path: &Path) -> bool {
        !path.starts_with(&self.root) || path.ends_with(".git") || self.submodules.iter().any(|it| path.starts_with(it))
    }

    fn paths_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.blobs.range(folder.to_owned()..).map(|(path, _)| path).take_while(move |path| path.starts_with(folder))
    }

    fn submodules_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.submodules.iter().filter(move |submodule| submodule.starts_with(folder))
    }
}

impl Files for Revision {
    fn work_tree(&self) -> Option<&dyn Files> {
        Some(&Disk)
    }

    fn is_plain_file(&self, path: &Path) -> bool {
        self.blobs.contains_key(path) && !self.links.contains_key(path)
    }

    fn kind(&self, path: &Path) -> Option<EntryKind> {
        let path = self.resolve(path)?;
        if self.is_on_disk(&path) {
            return Disk.kind(&path);
        }
        let first = self.paths_below(&path).chain(self.submodules_below(&path)).next();
        first.map(|first| if *first == path { EntryKind::File } else { EntryKind::Folder })
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let Some(real) = self.resolve(folder) else { return Vec::new() };
        let found = if self.is_on_disk(&real) {
            Disk.list(&real)
        } else {
            let committed = self.paths_below(&real).filter(|path| is_manifest_path(path)).cloned();
            committed.chain(self.submodules_below(&real).flat_map(|submodule| Disk.list(submodule))).collect()
        };
        found.iter().filter_map(|path| Some(folder.iter().chain(path.strip_prefix(&real).ok()?).collect())).collect()
    }

    fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError> {
        let real = self.resolve(path).ok_or(ReadError::Missing)?;
        if self.is_on_disk(&real) {
            return Ok(Arc::new(SourceFile::new(path, Disk.read(&real)?.text())));
        }
        let id = self.blobs.get(&real).ok_or(ReadError::Missing)?;
        let read = self.content(id);
        let bytes = read.map_err(|error| ReadError::Other(error.to_string()))?.ok_or(ReadError::TooLarge)?;
        Ok(Arc::new(SourceFile::decode(path, &bytes)))
    }

    /// What does not build at a revision has no findings there, so that a change can add it or mend it.
    fn render(&self, job: &RenderJob) -> Result<Vec<Rendered>, String> {
        let export = self.export.get_or_init(|| self.export()).as_ref();
        let export = export.map_err(|error| format!("can't write out the base revision to render it: {error}"))?;
        Ok(export.render(job).unwrap_or_default())
    }
}
