//! Reads the manifests that policies are evaluated on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Refusal;
use crate::analysis::{Error, Options, RenderOptions};
use crate::eval::LoadError;
use crate::model::Header;
use crate::model::kustomization::Kustomization;
use crate::project::{Manifest, Overlays, Site, parallel_map};
use crate::source::words::hidden_cause;
use crate::source::{EntryKind, Files, Location, ReadError, RenderJob, SourceFile, Span, is_test_material};
use crate::yaml::{self, Node, Stream};

#[derive(Clone, Debug)]
pub struct Resource {
    pub file: Arc<SourceFile>,
    pub root: Node,
}

impl Resource {
    /// In a folder, files that hold no Kubernetes object are passed over, and so are patches and the inputs of tests.
    /// With `--render`, what its kustomizations print takes the place of their files.
    pub fn read_all(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<Vec<Resource>, Refusal> {
        let (mut listed, mut jobs) = (Vec::<(PathBuf, bool)>::new(), Vec::new());
        for path in paths {
            match files.kind(path) {
                None => return Err(Error::Read { path: path.clone(), error: ReadError::Missing }.into()),
                Some(EntryKind::File) => listed.push((path.clone(), true)),
                Some(EntryKind::Folder) => {
                    let (plain, built) = sources(files, path, options.render.as_ref());
                    listed.extend(plain.into_iter().map(|file| (file, false)));
                    jobs.extend(built);
                }
            }
        }
        listed.sort();
        listed.dedup_by(|one, other| one.0 == other.0);
        let read = |(path, is_named): &(PathBuf, bool)| match files.read(path) {
            Ok(file) => Resource::read(&file, *is_named).map_err(Refusal::from),
            Err(ReadError::NotRegular | ReadError::Missing) if !is_named => Ok(Vec::new()),
            Err(error) => Err(Error::Read { path: path.clone(), error }.into()),
        };
        let build = |folder: &PathBuf| {
            let documents = files.render(&RenderJob::Kustomize { folder: folder.clone() }).map_err(Error::Render)?;
            let text = documents.into_iter().map(|it| it.text).collect::<Vec<_>>().join("\n---\n");
            Ok(Resource::read(&Arc::new(SourceFile::new(folder.join("<rendered>"), text)), false)?)
        };
        let all = parallel_map(&listed, read).into_iter().chain(parallel_map(&jobs, build));
        Ok(all.collect::<Result<Vec<_>, Refusal>>()?.concat())
    }

    /// If `is_named`, every document of the file must be an object.
    pub fn read(file: &Arc<SourceFile>, is_named: bool) -> Result<Vec<Resource>, LoadError> {
        Resource::read_with(file, is_named, |text| yaml::parse(text, &|root| !root.is_absent()))
    }

    /// As a test tool does, for which `${NAME}` is plain text.
    pub fn read_literally(file: &Arc<SourceFile>, is_named: bool) -> Result<Vec<Resource>, LoadError> {
        Resource::read_with(file, is_named, yaml::parse_literally)
    }

    fn read_with(
        file: &Arc<SourceFile>,
        is_named: bool,
        parse: fn(&str) -> Stream,
    ) -> Result<Vec<Resource>, LoadError> {
        let refuse =
            |span, message: String| Err(LoadError { location: Location { file: file.clone(), span }, message });
        if !is_named && !["apiVersion", "apiversion", "ApiVersion"].iter().any(|key| file.text().contains(key)) {
            return Ok(Vec::new());
        } else if let Some(span) = file.malformed_at() {
            return refuse(span, "this is not UTF-8, or UTF-16 with a byte order mark".to_owned());
        }
        let stream = parse(file.text());
        if let Some(problem) = stream.problems.first() {
            let cause = hidden_cause(file.text()).map(|cause| format!(" ({cause})")).unwrap_or_default();
            return refuse(problem.span, format!("this manifest can't be read: {}{cause}", problem.message));
        }
        let mut pending: Vec<Node> = stream.trees.into_iter().rev().map(|tree| tree.root).collect();
        let mut resources = Vec::new();
        while let Some(root) = pending.pop() {
            let header = Header::read(&root);
            let missing = ["apiVersion", "kind"].into_iter().find(|key| root.get(key).as_str().is_none());
            match (header.kind.strip_suffix("List").filter(|_| root.entry("items").is_some()), missing) {
                _ if root.is_absent() || is_tooling(&header, file.path()) => {}
                (Some(kind), _) => {
                    pending.extend(root.get("items").items().iter().rev().map(|item| match item.entry("kind") {
                        // The API server leaves the type out of the items of a typed list.
                        None if !kind.is_empty() => {
                            item.with("kind", kind).with("apiVersion", root.get("apiVersion").clone())
                        }
                        _ => item.clone(),
                    }))
                }
                (_, None) => resources.push(Resource { file: file.clone(), root }),
                _ if root.is_list() && root.items().iter().all(|item| item.entry("kind").is_some()) => {
                    pending.extend(root.items().iter().rev().cloned())
                }
                (_, Some(key)) if is_named || root.entry("metadata").is_some() => {
                    let place = root.headline(root.span).unwrap_or(root.span);
                    return refuse(
                        place,
                        format!("this document has no readable `{key}`, so it is no Kubernetes object"),
                    );
                }
                _ => {}
            }
        }
        Ok(resources)
    }

    /// Where to point for a node of it, or else for the resource as a whole.
    pub fn locate(&self, node: Span) -> Location {
        let place = |span: Span| self.root.headline(span).filter(|_| span != Span::EMPTY);
        let whole = || place(self.root.at("metadata.name").span).or_else(|| place(self.root.span));
        let span = place(node).filter(|_| node != self.root.span).or_else(whole).unwrap_or(self.root.span);
        Location { file: self.file.clone(), span }
    }
}

/// The files of a folder that are read as they are, and the kustomizations that are built.
fn sources(files: &dyn Files, folder: &Path, render: Option<&RenderOptions>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let mut plain = files.list(folder);
    plain.retain(|file| !file.ends_with("lint.toml") && !is_test_material(file, folder));
    let kustomizations = plain.iter().filter(|file| file.file_name().is_some_and(Kustomization::is_file_name));
    let manifests: Vec<_> = kustomizations.filter_map(|file| Manifest::sniff(files.read(file).ok()?)).collect();
    let overlays = Overlays::new(Site::new(folder, files), &manifests);
    plain.retain(|file| !(overlays.is_partial(file) || render.is_some() && overlays.is_built(file)));
    let Some(render) = render else { return (plain, Vec::new()) };
    let chosen: Vec<PathBuf> = render.overlays.iter().filter(|it| it.starts_with(folder)).cloned().collect();
    (plain, if chosen.is_empty() { overlays.tops().map(Path::to_owned).collect() } else { chosen })
}

/// Documents that look like objects, but are never sent to a cluster.
fn is_tooling(header: &Header, path: &Path) -> bool {
    matches!(
        header.group.as_str(),
        "kustomize.config.k8s.io" | "cli.kyverno.io" | "chainsaw.kyverno.io" | "test.gatekeeper.sh"
    ) || path.ends_with("Chart.yaml")
}
