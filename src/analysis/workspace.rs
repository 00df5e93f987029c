use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Options, Roots};
use crate::checks::{self, FileReport, Settings};
use crate::config;
use crate::model::Document;
use crate::project::{self, Catalog, Manifest, Site, View, parallel_map};
use crate::source::{EntryKind, Files, Finding, ReadError, Text, is_manifest_path};

/// The part of one project that a run was asked about.
pub struct Workspace {
    pub settings: Arc<Settings>,
    /// Every manifest that was found under the paths, including those that are only context.
    pub manifests: Vec<Arc<Manifest>>,
    pub unreadable: Vec<(PathBuf, ReadError)>,
    /// Whether the paths take in the whole project.
    pub is_whole: bool,
    pub(super) paths: Vec<PathBuf>,
    /// All of the project, where rendering had to read it.
    pub(super) rendered_project: Option<Vec<Arc<Manifest>>>,
}

pub struct Isolated {
    pub findings: Vec<Finding>,
    /// As the kustomizations among the manifests leave them.
    pub documents: Vec<Arc<Document>>,
}

/// Reads files, and keeps those that have to do with admission or could not be read.
fn scan(
    files: &dyn Files,
    paths: &[PathBuf],
    custom_kinds: &[Text],
) -> Vec<Result<Arc<Manifest>, (PathBuf, ReadError)>> {
    let read = |path: &PathBuf| {
        files
            .read(path)
            .map(|file| Manifest::sniff_for(file, custom_kinds))
            .map_err(|error| (path.clone(), error))
            .transpose()
    };
    parallel_map(paths, read).into_iter().flatten().collect()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// Sorts the files under some paths into their projects.
pub fn load(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<Vec<Workspace>, Error> {
    let mut named = Vec::new();
    for (path, kind) in paths.iter().zip(parallel_map(paths, |path| files.kind(path))) {
        let kind = kind.ok_or_else(|| Error::Read { path: path.clone(), error: ReadError::Missing })?;
        named.push((path, kind, if kind == EntryKind::Folder { path } else { folder_of(path) }));
    }
    let mut roots = Roots::new(files, options);
    roots.look_ahead(named.iter().map(|(.., folder)| *folder).collect());
    // Paths that lie in no project form one together.
    let loose: Vec<&Path> =
        named.iter().map(|(.., folder)| *folder).filter(|folder| roots.root_of(folder).is_none()).collect();
    let loose_root =
        loose.first().and_then(|first| first.ancestors().find(|above| loose.iter().all(|it| it.starts_with(above))));

    let mut workspaces: BTreeMap<Arc<Path>, Workspace> = BTreeMap::new();
    let mut workspace_of = |folder: &Path| -> Result<(Arc<Path>, Arc<Settings>), Error> {
        let found = roots.root_of(folder);
        let root = found.clone().unwrap_or_else(|| loose_root.unwrap_or(folder).into());
        let workspace = match workspaces.entry(root.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Workspace {
                settings: roots.settings(&root)?,
                manifests: Vec::new(),
                unreadable: Vec::new(),
                is_whole: found.is_none() || paths.iter().any(|path| root.starts_with(path)),
                paths: paths.to_vec(),
                rendered_project: None,
            }),
        };
        Ok((root, workspace.settings.clone()))
    };

    let (mut listed, mut custom_kinds) = (Vec::new(), Vec::new());
    for (path, kind, folder) in named {
        let (_, settings) = workspace_of(folder)?;
        custom_kinds.extend(settings.custom_kinds());
        let found = if kind == EntryKind::Folder { files.list(path) } else { vec![path.clone()] };
        listed.extend(found.into_iter().filter(|file| !settings.is_excluded(file)));
    }
    listed.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    listed.dedup_by(|one, other| one.as_os_str() == other.as_os_str());

    // A nested `lint.toml` that can't be used may be another tool's, and is a fault only if a policy lies below it.
    for nested in listed.extract_if(.., |file| file.ends_with(config::FILE_NAME)) {
        custom_kinds.extend(workspace_of(folder_of(&nested)).iter().flat_map(|(_, settings)| settings.custom_kinds()));
    }
    custom_kinds.sort();
    custom_kinds.dedup();

    let mut sorted = Vec::new();
    for scanned in scan(files, &listed, &custom_kinds) {
        let path = scanned.as_ref().map_or_else(|(path, _)| path.as_path(), |manifest| manifest.path());
        let (root, settings) = workspace_of(folder_of(path))?;
        if !settings.is_excluded(path) {
            sorted.push((root, scanned));
        }
    }
    for (root, scanned) in sorted {
        let Some(workspace) = workspaces.get_mut(&root) else { continue };
        match scanned {
            Ok(manifest) => workspace.manifests.push(manifest),
            // A socket, a pipe or a dangling link in a folder holds no policy.
            Err((path, ReadError::NotRegular | ReadError::Missing)) if !paths.contains(&path) => {}
            Err((path, error @ ReadError::NotRegular)) => return Err(Error::Read { path, error }),
            Err(failure) => workspace.unreadable.push(failure),
        }
    }
    if let Some(render) = &options.render {
        workspaces.values_mut().try_for_each(|workspace| workspace.render(files, render))?;
    }
    Ok(workspaces.into_values().collect())
}

impl Workspace {
    pub fn check(&self, files: &dyn Files) -> Vec<FileReport> {
        let settings = &*self.settings;
        let is_checked = |file: &Path| {
            let is_under = |path: &PathBuf| file == path || file.starts_with(path) && is_manifest_path(file);
            self.paths.iter().any(is_under) && !settings.is_excluded(file)
        };
        let read_project = || self.read_project(files);
        let catalog = match self.rendered_project.as_ref().or(self.is_whole.then_some(&self.manifests)) {
            Some(manifests) => Catalog::Read(manifests.clone()),
            None => Catalog::Unread(&read_project),
        };
        let targets: Vec<Arc<Manifest>> =
            self.manifests.iter().filter(|manifest| manifest.is_checkable()).cloned().collect();
        let site = Site { is_checked: &is_checked, ..settings.site(files) };
        let answers = project::settle(site, &targets, catalog, |view, manifest, documents| {
            checks::check_file(view, manifest, documents, settings)
        });
        let unreadable = self.unreadable.iter().map(|(path, error)| checks::unreadable_file(path, error, settings));
        answers.into_iter().map(|answer| answer.value).chain(unreadable).collect()
    }

    /// Does some work on each manifest with a policy, in its whole project. See [`project::settle_then`].
    pub fn work_on<T: Send>(
        &self,
        files: &dyn Files,
        probe: impl for<'p> Fn(&'p View<'p>, &Manifest, &'p [Arc<Document>]) + Sync,
        work: impl for<'p> Fn(&'p View<'p>, &'p Manifest, &'p [Arc<Document>]) -> T + Sync,
    ) -> Vec<T> {
        let targets: Vec<Arc<Manifest>> = self.manifests.iter().filter(|it| it.holds_policy()).cloned().collect();
        let all = self
            .rendered_project
            .clone()
            .unwrap_or_else(|| if self.is_whole { self.manifests.clone() } else { self.read_project(files) });
        let site = self.settings.site(files);
        project::settle_then(site, &targets, Catalog::Read(all), probe, work)
    }

    /// Checks the manifests as if their project held nothing else.
    pub fn on_its_own(&self, files: &dyn Files) -> Isolated {
        self.partly_on_its_own(files, &|_| true)
    }

    /// The same, with findings for only some of the files.
    pub fn partly_on_its_own(&self, files: &dyn Files, is_wanted: &(dyn Fn(&Path) -> bool + Sync)) -> Isolated {
        let site = self.settings.site(files);
        let answers = project::settle(site, &self.manifests, Catalog::Read(Vec::new()), |view, manifest, documents| {
            let report =
                is_wanted(manifest.path()).then(|| checks::check_file(view, manifest, documents, &self.settings));
            (report.map(|report| report.findings).unwrap_or_default(), documents.to_vec())
        });
        let (findings, documents): (Vec<_>, Vec<_>) = answers.into_iter().map(|answer| answer.value).unzip();
        Isolated { findings: findings.concat(), documents: documents.concat() }
    }

    pub(super) fn is_under_paths(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| path.starts_with(named))
    }

    /// Every manifest of the project, less those of the projects nested in it.
    pub(super) fn read_project(&self, files: &dyn Files) -> Vec<Arc<Manifest>> {
        let mut listed = files.list(&self.settings.root);
        listed.retain(|file| !self.settings.is_excluded(file));
        let options = Options::on(self.settings.today);
        let mut roots = Roots::new(files, &options);
        let mut manifests: Vec<Arc<Manifest>> = scan(files, &listed, &[]).into_iter().flatten().collect();
        roots.look_ahead(manifests.iter().map(|it| folder_of(it.path())).collect());
        manifests.retain(|it| roots.root_of(folder_of(it.path())).as_deref() == Some(&self.settings.root));
        manifests
    }
}
