use std::path::PathBuf;

/// A chart or a kustomization to build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RenderJob {
    Helm {
        chart: PathBuf,
        values: Vec<PathBuf>,
        namespace: Option<String>,
        /// The `--api-versions` that the chart may test for.
        api_versions: Vec<String>,
        kubernetes_version: Option<String>,
    },
    Kustomize {
        folder: PathBuf,
    },
}

/// One document that a job printed.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The file that it came from, or else the chart's or kustomization's own file.
    pub origin: PathBuf,
    pub text: String,
}
