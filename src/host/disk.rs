use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use ignore::{WalkBuilder, WalkState};

use crate::source::{EntryKind, Files, MAX_FILE_BYTES, ReadError, RenderJob, Rendered, SourceFile, is_manifest_path};

pub struct Disk;

fn read_error(error: io::Error) -> ReadError {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ReadError::Missing,
        _ => ReadError::Other(error.to_string()),
    }
}

/// Reads to the end, but not past the file size limit.
pub fn read_limited(reader: impl Read, expected_bytes: u64) -> Result<Vec<u8>, ReadError> {
    if expected_bytes > MAX_FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    let mut bytes = Vec::with_capacity(expected_bytes as usize + 1);
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(read_error)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(ReadError::TooLarge) } else { Ok(bytes) }
}

impl Files for Disk {
    fn kind(&self, path: &Path) -> Option<EntryKind> {
        fs::metadata(path).ok().map(|metadata| if metadata.is_dir() { EntryKind::Folder } else { EntryKind::File })
    }

    /// Only `.gitignore` files count, not one machine's own excludes, so that a laptop and CI list the same files.
    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let in_repository = folder.ancestors().any(|above| above.join(".git").exists());
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).git_ignore(true).parents(in_repository).require_git(in_repository);
        manifests(walk)
    }

    fn list_with_ignored(&self, folder: &Path) -> Vec<PathBuf> {
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false);
        manifests(walk)
    }

    fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError> {
        // Opening a named pipe would wait for a writer, so the type is asked first.
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied && path.is_symlink() => {
                return Err(ReadError::Missing);
            }
            result => result.map_err(read_error)?,
        };
        if !metadata.is_file() {
            let unlistable = metadata.is_dir().then(|| fs::read_dir(path).err()).flatten();
            return Err(unlistable.map_or(ReadError::NotRegular, read_error));
        }
        let bytes = read_limited(File::open(path).map_err(read_error)?, metadata.len())?;
        Ok(Arc::new(SourceFile::decode(path, &bytes)))
    }

    fn render(&self, job: &RenderJob) -> Result<Vec<Rendered>, String> {
        super::render::render(job)
    }
}

fn manifests(mut walk: WalkBuilder) -> Vec<PathBuf> {
    let (sender, found) = mpsc::channel();
    walk.filter_entry(|entry| entry.file_name() != ".git").build_parallel().run(|| {
        Box::new(|entry| {
            let path = match entry {
                Ok(entry) if entry.file_type().is_some_and(|it| it.is_dir()) || !is_manifest_path(entry.path()) => None,
                Ok(entry) => Some(entry.into_path()),
                Err(error) => failed_path(&error),
            };
            if path.is_some_and(|path| sender.send(path).is_err()) { WalkState::Quit } else { WalkState::Continue }
        })
    });
    drop(sender);
    found.into_iter().collect()
}

/// The folder that a walk could not list.
fn failed_path(error: &ignore::Error) -> Option<PathBuf> {
    match error {
        ignore::Error::WithPath { path, err } if err.is_io() => Some(path.clone()),
        ignore::Error::WithDepth { err, .. } => failed_path(err),
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReplaceError {
    #[error("it changed after it was read")]
    Changed,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Replaces a file in one step, unless it no longer holds what was read. A link stays a link.
pub fn replace(before: &SourceFile, after: &SourceFile) -> Result<(), ReplaceError> {
    let path = fs::canonicalize(before.path())?;
    let metadata = fs::metadata(&path)?;
    let mut temporary =
        tempfile::Builder::new().prefix(".admitlint-").suffix(".tmp").tempfile_in(path.parent().unwrap_or(&path))?;
    temporary.write_all(&after.encode())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and for anyone else it is already theirs or can't be helped.
        let _ = fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    temporary.as_file().set_permissions(metadata.permissions())?;
    temporary.as_file().sync_all()?;
    if fs::read(&path)? != before.encode() {
        return Err(ReplaceError::Changed);
    }
    temporary.persist(&path).map_err(io::Error::from)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_changed_since_it_was_read_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.yaml");
        fs::write(&path, "read").unwrap();
        let before = Disk.read(&path).unwrap();
        fs::write(&path, "edited").unwrap();
        assert!(matches!(replace(&before, &before.with_text("fixed".into())), Err(ReplaceError::Changed)));
        assert_eq!(
            (fs::read_to_string(&path).unwrap().as_str(), fs::read_dir(&folder).unwrap().count()),
            ("edited", 1)
        );
    }
}
