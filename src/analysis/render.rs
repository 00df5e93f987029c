//! `--render`: puts what charts and kustomizations print in place of their sources.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Workspace};
use crate::kube::Table;
use crate::project::{self, Manifest, parallel_map};
use crate::source::{Files, RenderJob, SourceFile};

/// What the command line adds to the `[render]` table of `lint.toml`.
#[derive(Clone, Debug, Default)]
pub struct RenderOptions {
    /// For every chart.
    pub values: Vec<PathBuf>,
    /// In place of those in `lint.toml`.
    pub overlays: Vec<PathBuf>,
}

/// The outermost chart that a path lies in.
fn chart_of(files: &dyn Files, path: &Path) -> Option<PathBuf> {
    let mut charts = path.ancestors().filter(|folder| files.kind(&folder.join("Chart.yaml")).is_some());
    let mut chart = charts.next()?;
    for outer in charts {
        if chart.parent() == Some(&outer.join("charts")) {
            chart = outer;
        }
    }
    Some(chart.to_owned())
}

fn is_template_of(chart: &Path, file: &Path) -> bool {
    file.strip_prefix(chart).is_ok_and(|within| within.components().any(|part| part.as_os_str() == "templates"))
}

impl Workspace {
    fn render_jobs(&self, files: &dyn Files, options: &RenderOptions, project: &[Arc<Manifest>]) -> Vec<RenderJob> {
        let (config, root) = (&self.settings.config, &self.settings.root);
        let resolve = |path: &PathBuf| config.resolve(path, root);
        let policies =
            || self.manifests.iter().filter(|manifest| manifest.holds_policy()).map(|manifest| manifest.path());

        let holding = policies().filter_map(|file| chart_of(files, file).filter(|chart| is_template_of(chart, file)));
        let named = self.paths.iter().filter(|path| files.kind(&path.join("Chart.yaml")).is_some()).cloned();
        let configured =
            config.render.charts.iter().map(|chart| resolve(&chart.path)).filter(|chart| self.is_under_paths(chart));
        let charts: BTreeSet<PathBuf> = holding
            .chain(named)
            .chain(configured)
            .filter(|chart| chart.starts_with(root) || root.starts_with(chart))
            .collect();
        let served = Table::kyverno().into_iter().flat_map(|(_, table)| table.kinds());
        let served = served.flat_map(|it| {
            [format!("{}/{}", it.group, it.version), format!("{}/{}/{}", it.group, it.version, it.name)]
        });
        let gatekeeper = ["templates.gatekeeper.sh/v1", "constraints.gatekeeper.sh/v1beta1"].map(str::to_owned);
        let api_versions: Vec<String> = served.chain(gatekeeper).collect::<BTreeSet<_>>().into_iter().collect();
        let mut jobs = Vec::new();
        for chart in charts {
            let mut releases: Vec<_> =
                config.render.charts.iter().filter(|it| resolve(&it.path) == chart).map(Some).collect();
            if releases.is_empty() {
                releases.push(None);
            }
            jobs.extend(releases.into_iter().map(|release| {
                RenderJob::Helm {
                    chart: chart.clone(),
                    values: release
                        .iter()
                        .flat_map(|it| &it.values)
                        .map(resolve)
                        .chain(options.values.iter().cloned())
                        .collect(),
                    namespace: release.and_then(|it| it.namespace.clone()),
                    api_versions: api_versions.clone(),
                    kubernetes_version: config.targets.kubernetes.map(|version| format!("{version}.0")),
                }
            }));
        }

        let mut overlays: Vec<PathBuf> = options.overlays.clone();
        if overlays.is_empty() {
            overlays.extend(config.render.overlays.iter().map(resolve));
        }
        if overlays.is_empty() {
            let site = self.settings.site(files);
            overlays.extend(project::top_kustomizations(site, project, &|path| self.is_under_paths(path)));
        }
        jobs.extend(overlays.into_iter().map(|folder| RenderJob::Kustomize { folder }));
        jobs
    }

    pub(super) fn render(&mut self, files: &dyn Files, options: &RenderOptions) -> Result<(), Error> {
        let project = if self.is_whole { self.manifests.clone() } else { self.read_project(files) };
        let jobs = self.render_jobs(files, options, &project);
        let mut renderings: BTreeMap<PathBuf, Vec<Arc<Manifest>>> = BTreeMap::new();
        let mut asked_for = BTreeSet::new();
        for (job, documents) in jobs.iter().zip(parallel_map(&jobs, |job| files.render(job))) {
            let (RenderJob::Helm { chart: folder, .. } | RenderJob::Kustomize { folder }) = job;
            if matches!(job, RenderJob::Helm { .. }) {
                // A template that prints nothing has nothing to check.
                let templates = project.iter().map(|it| it.path()).filter(|file| is_template_of(folder, file));
                templates.for_each(|file| _ = renderings.entry(file.to_owned()).or_default());
            }
            let is_asked_for = self.is_under_paths(folder) || options.overlays.contains(folder);
            for document in documents.map_err(Error::Render)? {
                if let Some(manifest) =
                    Manifest::sniff_for(Arc::new(SourceFile::new("", document.text)), &self.settings.custom_kinds())
                {
                    asked_for.extend(is_asked_for.then(|| document.origin.clone()));
                    renderings.entry(document.origin).or_default().push(manifest);
                }
            }
        }
        let mut all: BTreeMap<PathBuf, Arc<Manifest>> =
            project.into_iter().chain(self.manifests.drain(..)).map(|it| (it.path().to_owned(), it)).collect();
        for (path, rendered) in renderings.into_iter().filter(|(path, _)| !self.settings.is_excluded(path)) {
            let source = files.read(&path).map_err(|error| Error::Read { path: path.clone(), error })?;
            all.insert(path, Manifest::rendered(source, &rendered));
        }
        self.manifests = all
            .iter()
            .filter(|(path, _)| self.is_under_paths(path) || asked_for.contains(*path))
            .map(|(_, it)| it.clone())
            .collect();
        self.rendered_project = Some(all.into_values().collect());
        Ok(())
    }
}
