use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{ConfigChoice, Error, Options, crds};
use crate::checks::{Evidence, Settings};
use crate::config::{self, Config};
use crate::project::parallel_map;
use crate::source::{EntryKind, Files, ReadError};

/// Finds the project that a folder belongs to, and that project's settings.
pub struct Roots<'a> {
    files: &'a dyn Files,
    options: &'a Options,
    /// By the bytes of a folder's path, which hash faster than its components.
    known: HashMap<OsString, Option<Root>>,
    settings: HashMap<PathBuf, Arc<Settings>>,
}

type Root = (Mark, Arc<Path>);

/// What makes a folder the root of a project.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Configured,
    Repository,
}

impl Mark {
    fn of(files: &dyn Files, folder: &Path) -> Option<Mark> {
        if files.kind(&folder.join(config::FILE_NAME)) == Some(EntryKind::File) {
            return Some(Mark::Configured);
        }
        files.kind(&folder.join(".git")).map(|_| Mark::Repository)
    }
}

impl<'a> Roots<'a> {
    pub fn new(files: &'a dyn Files, options: &'a Options) -> Roots<'a> {
        Roots { files, options, known: HashMap::new(), settings: HashMap::new() }
    }

    /// The nearest folder with a `lint.toml`, or else the root of the git repository.
    pub fn root_of(&mut self, folder: &Path) -> Option<Arc<Path>> {
        self.find(folder).map(|(_, root)| root)
    }

    /// Looks into many folders at once, to spare [`Roots::root_of`] from asking the disk about each in turn.
    pub fn look_ahead(&mut self, mut folders: Vec<&Path>) {
        let files = self.files;
        folders.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
        self.known.reserve(folders.len());
        for (folder, mark) in folders.iter().zip(parallel_map(&folders, |folder| Mark::of(files, folder))) {
            self.note(folder, mark);
        }
    }

    fn find(&mut self, folder: &Path) -> Option<Root> {
        match self.known.get(folder.as_os_str()) {
            Some(found) => found.clone(),
            None => self.note(folder, Mark::of(self.files, folder)),
        }
    }

    fn note(&mut self, folder: &Path, mark: Option<Mark>) -> Option<Root> {
        let above = folder.parent().filter(|_| mark != Some(Mark::Configured)).and_then(|it| self.find(it));
        let found = match (mark, above) {
            (_, above @ Some((Mark::Configured, _))) | (None, above) => above,
            (Some(mark), _) => Some((mark, folder.into())),
        };
        self.known.insert(folder.into(), found.clone());
        found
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
        let crds = crds::read(self.files, &config, root)?;
        let settings = Settings::new(root.to_owned(), config, self.options.selection.clone(), self.options.today)?;
        let evidence = self.options.resources.clone().map(Evidence::new);
        let settings = Arc::new(Settings { clock: self.options.clock, evidence, crds, ..settings });
        self.settings.insert(root.to_owned(), settings.clone());
        Ok(settings)
    }
}
