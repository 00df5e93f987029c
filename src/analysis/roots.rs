use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{ConfigChoice, Error, Options};
use crate::checks::{Evidence, Settings};
use crate::config::{self, Config};
use crate::project::parallel_map;
use crate::source::{EntryKind, Files, ReadError};

/// Finds the project that a folder belongs to, and that project's settings.
pub struct Roots<'a> {
    files: &'a dyn Files,
    options: &'a Options,
    configured: Nearest,
    repositories: Nearest,
    settings: HashMap<PathBuf, Arc<Settings>>,
}

/// By the bytes of a folder's path, which hash faster than its components.
type Nearest = HashMap<OsString, Option<Arc<Path>>>;

/// The nearest folder, from this one upwards, that is marked.
fn nearest(known: &mut Nearest, folder: &Path, is_marked: &dyn Fn(&Path) -> bool) -> Option<Arc<Path>> {
    if let Some(found) = known.get(folder.as_os_str()) {
        return found.clone();
    }
    let found = if is_marked(folder) {
        Some(folder.into())
    } else {
        folder.parent().and_then(|it| nearest(known, it, is_marked))
    };
    known.insert(folder.into(), found.clone());
    found
}

fn is_configured(files: &dyn Files, folder: &Path) -> bool {
    files.kind(&folder.join(config::FILE_NAME)) == Some(EntryKind::File)
}

fn is_repository(files: &dyn Files, folder: &Path) -> bool {
    files.kind(&folder.join(".git")).is_some()
}

impl<'a> Roots<'a> {
    pub fn new(files: &'a dyn Files, options: &'a Options) -> Roots<'a> {
        Roots { files, options, configured: HashMap::new(), repositories: HashMap::new(), settings: HashMap::new() }
    }

    /// The nearest folder with a `lint.toml`, or else the root of the git repository.
    pub fn root_of(&mut self, folder: &Path) -> Option<Arc<Path>> {
        let files = self.files;
        nearest(&mut self.configured, folder, &|it| is_configured(files, it))
            .or_else(|| nearest(&mut self.repositories, folder, &|it| is_repository(files, it)))
    }

    /// Looks into many folders at once, to spare [`Roots::root_of`] from asking the disk about each in turn.
    pub fn look_ahead(&mut self, mut folders: Vec<&Path>) {
        let files = self.files;
        folders.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
        let marks = parallel_map(&folders, |folder| (is_configured(files, folder), is_repository(files, folder)));
        for (folder, marks) in folders.into_iter().zip(marks) {
            let is_own = |it: &Path| it.as_os_str() == folder.as_os_str();
            nearest(&mut self.configured, folder, &|it| if is_own(it) { marks.0 } else { is_configured(files, it) });
            nearest(&mut self.repositories, folder, &|it| if is_own(it) { marks.1 } else { is_repository(files, it) });
        }
    }

    pub fn settings(&mut self, root: &Path) -> Result<Arc<Settings>, Error> {
        if let Some(settings) = self.settings.get(root) {
            return Ok(settings.clone());
        }
        let path = root.join(config::FILE_NAME);
        let mut config = match &self.options.config {
            ConfigChoice::Defaults => Config::default(),
            ConfigChoice::File(file) => Config::parse(file.clone())?,
            ConfigChoice::Nearest => match self.files.read(&path) {
                Ok(file) => Config::parse(file)?,
                Err(ReadError::Missing) => Config::default(),
                Err(error) => return Err(Error::Read { path, error }),
            },
        };
        config.targets.kyverno = self.options.targets.kyverno.or(config.targets.kyverno);
        config.targets.kubernetes = self.options.targets.kubernetes.or(config.targets.kubernetes);
        let settings = Settings::new(root.to_owned(), config, self.options.selection.clone(), self.options.today)?;
        let evidence = self.options.resources.clone().map(Evidence::new);
        let settings = Arc::new(Settings { clock: self.options.clock, evidence, ..settings });
        self.settings.insert(root.to_owned(), settings.clone());
        Ok(settings)
    }
}
