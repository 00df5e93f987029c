//! Finds the projects that the editor's folders and open files belong to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::analysis::{self, ConfigChoice, Error, Options, Roots};
use crate::config::{self, ConfigError};
use crate::lsp::buffers::Buffers;
use crate::project::Manifest;
use crate::source::{Files, Finding, Location, MemoryFiles, Severity, SourceFile, Span, Text, is_manifest_path};

/// The last text of each configuration file that could be used.
pub type UsableConfigs = HashMap<PathBuf, Arc<SourceFile>>;

pub struct Discovery {
    pub projects: BTreeMap<PathBuf, analysis::Workspace>,
    /// By configuration file.
    pub faults: BTreeMap<PathBuf, Finding>,
}

/// The file as a manifest, if `check` would pick it up from a folder.
pub fn manifest_of(file: &Arc<SourceFile>, custom_kinds: &[Text]) -> Option<Arc<Manifest>> {
    is_manifest_path(file.path()).then(|| Manifest::sniff_for(file.clone(), custom_kinds)).flatten()
}

pub fn is_config(path: &Path, options: &Options) -> bool {
    path.ends_with(config::FILE_NAME) || matches!(&options.config, ConfigChoice::File(file) if file.path() == path)
}

pub fn discover(
    buffers: &Buffers,
    folders: &BTreeSet<PathBuf>,
    options: &Options,
    usable: &UsableConfigs,
) -> Discovery {
    let mut loader = Loader { files: MemoryFiles::over(buffers.files()), options, usable, faults: BTreeMap::new() };
    let mut projects = BTreeMap::new();
    for paths in runs(buffers, folders, options) {
        let loaded = loader.attempt(|files, options| analysis::load(files, &paths, options));
        projects.extend(loaded.into_iter().flatten().map(|project| (project.settings.root.clone(), project)));
    }
    // A configuration that is being written may have no policy below it yet.
    let open_configs = buffers.open_files().map(|file| file.path()).filter(|path| is_config(path, options));
    for folder in open_configs.filter_map(Path::parent) {
        loader.attempt(|files, options| Roots::new(files, options).settings(folder));
    }
    Discovery { projects, faults: loader.faults }
}

/// The paths of each run of `check` that the editor stands for, outer ones first.
fn runs(buffers: &Buffers, folders: &BTreeSet<PathBuf>, options: &Options) -> Vec<Vec<PathBuf>> {
    let mut roots = Roots::new(buffers.files(), options);
    let mut whole = BTreeSet::new();
    for folder in folders {
        match roots.root_of(folder) {
            Some(root) => whole.insert(root.to_path_buf()),
            None if whole.iter().any(|outer| folder.starts_with(outer)) => continue,
            None => whole.insert(folder.clone()),
        };
    }
    // The folder of a file in no project may be a home folder, so only its open files are read.
    let mut loose: BTreeMap<&Path, Vec<PathBuf>> = BTreeMap::new();
    let is_outside = |file: &&Arc<SourceFile>| !folders.iter().any(|folder| file.path().starts_with(folder));
    for file in buffers.open_files().filter(is_outside).filter(|file| manifest_of(file, &[]).is_some()) {
        let Some(folder) = file.path().parent() else { continue };
        match roots.root_of(folder) {
            Some(root) => drop(whole.insert(root.to_path_buf())),
            None => loose.entry(folder).or_default().push(file.path().to_owned()),
        }
    }
    whole.into_iter().map(|root| vec![root]).chain(loose.into_values()).collect()
}

struct Loader<'a> {
    /// With stand-ins for the configuration files that can't be used.
    files: MemoryFiles<'a>,
    options: &'a Options,
    usable: &'a UsableConfigs,
    faults: BTreeMap<PathBuf, Finding>,
}

impl Loader<'_> {
    /// Notes each broken configuration and goes on with its last usable text, or else with the defaults.
    fn attempt<T>(&mut self, load: impl Fn(&dyn Files, &Options) -> Result<T, Error>) -> Option<T> {
        loop {
            let fault = match self.current_options().and_then(|options| load(&self.files, &options)) {
                Ok(loaded) => return Some(loaded),
                Err(error) => config_fault(error, self.options)?,
            };
            let path = fault.location.path().to_owned();
            if self.faults.contains_key(&path) {
                return None;
            }
            self.files.insert(self.usable.get(&path).cloned().unwrap_or_else(|| SourceFile::new(&path, "").into()));
            self.faults.insert(path, fault);
        }
    }

    /// The file that `--config` names may have changed since the start.
    fn current_options(&self) -> Result<Options, Error> {
        let mut options = self.options.clone();
        if let ConfigChoice::File(file) = &mut options.config {
            *file = self.files.read(file.path()).map_err(|error| Error::Read { path: file.path().into(), error })?;
        }
        Ok(options)
    }
}

/// `None` for an error that is not about a configuration file, such as a folder that is gone.
fn config_fault(error: Error, options: &Options) -> Option<Finding> {
    let (location, message, help) = match error {
        Error::Config(ConfigError { location, message, help }) => (location?, message, help),
        Error::Read { path, error } if is_config(&path, options) => {
            let location = Location { file: SourceFile::new(path, "").into(), span: Span::EMPTY };
            (location, format!("this file can't be read: {error}"), None)
        }
        _ => return None,
    };
    Some(Finding { help, ..Finding::new("invalid-configuration", Severity::Error, location, message) })
}
