//! A revision written out to a temporary folder, for programs that read the disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use crate::host::Disk;
use crate::source::{Files, RenderJob, Rendered, normalize};

pub(super) struct Export {
    /// That of the work tree. Paths are given and returned as they are there.
    root: PathBuf,
    copy: PathBuf,
    _folder: TempDir,
}

impl Export {
    pub fn new(root: &Path) -> io::Result<Export> {
        let folder = tempfile::tempdir()?;
        Ok(Export { root: root.to_owned(), copy: folder.path().canonicalize()?, _folder: folder })
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or(path.to_owned(), |within| self.copy.join(within))
    }

    /// Where to create a path. A commit can name one that leads out of the folder, with `..` or through a link.
    fn make_room(&self, path: &Path) -> io::Result<PathBuf> {
        let copy = normalize(&self.copy_of(path));
        let is_inside = copy.starts_with(&self.copy) && !copy.ancestors().any(Path::is_symlink);
        let folder = copy.parent().filter(|_| is_inside).ok_or(io::ErrorKind::InvalidFilename)?;
        fs::create_dir_all(folder)?;
        Ok(copy)
    }

    pub fn add_file(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        fs::write(self.make_room(path)?, content)
    }

    pub fn add_link(&self, path: &Path, target: &Path) -> io::Result<()> {
        self.link(path, &self.copy_of(target))
    }

    /// Stands the work tree's own file or folder in for one that the commit does not hold.
    pub fn borrow(&self, path: &Path) -> io::Result<()> {
        if self.copy_of(path).exists() { Ok(()) } else { self.link(path, path) }
    }

    fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        #[cfg(unix)]
        return std::os::unix::fs::symlink(target, self.make_room(path)?);
        #[cfg(not(unix))]
        return fs::copy(target, self.make_room(path)?).map(drop);
    }

    pub fn render(&self, job: &RenderJob) -> Result<Vec<Rendered>, String> {
        let mut job = job.clone();
        match &mut job {
            RenderJob::Kustomize { folder } => *folder = self.copy_of(folder),
            RenderJob::Helm { chart, values, .. } => {
                // Fetched dependencies are rarely committed. Without one, helm says what is missing.
                let fetched = fs::read_dir(chart.join("charts")).into_iter().flatten().flatten().map(|it| it.path());
                fetched.filter(|it| it.extension().is_some_and(|it| it == "tgz")).for_each(|it| _ = self.borrow(&it));
                *chart = self.copy_of(chart);
                *values = values.iter().map(|file| self.copy_of(file)).filter(|file| file.exists()).collect();
            }
        }
        let mut documents = Disk.render(&job)?;
        for Rendered { origin, .. } in &mut documents {
            *origin = origin.strip_prefix(&self.copy).map_or(origin.clone(), |within| self.root.join(within));
        }
        Ok(documents)
    }
}
