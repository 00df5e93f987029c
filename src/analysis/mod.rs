//! From paths to findings: finds each path's project, loads it and runs the rules.

mod crds;
mod render;
mod roots;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
pub use render::RenderOptions;
pub use roots::Roots;
pub use workspace::{Workspace, load};

use crate::checks::{FileReport, Manifests, Selection};
use crate::config::{ConfigError, Targets};
use crate::source::{Files, Finding, ReadError, Severity, SourceFile};
use crate::yaml::ProblemKind;

#[derive(Clone, Debug, Default)]
pub enum ConfigChoice {
    /// Each project's own `lint.toml`.
    #[default]
    Nearest,
    Defaults,
    File(Arc<SourceFile>),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub config: ConfigChoice,
    pub selection: Selection,
    /// Versions that win over those in `lint.toml`.
    pub targets: Targets,
    pub today: Date,
    /// When the run began, unless `--today` fixes the day.
    pub clock: Option<Timestamp>,
    /// Set by `--render`.
    pub render: Option<RenderOptions>,
    /// Set by `--resources`.
    pub resources: Option<Manifests>,
}

impl Options {
    pub fn on(today: Date) -> Options {
        Options {
            config: ConfigChoice::Nearest,
            selection: Selection::default(),
            targets: Targets::default(),
            today,
            clock: None,
            render: None,
            resources: None,
        }
    }
}

/// Why a run could not be done.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("can't read {}: {error}", path.display())]
    Read { path: PathBuf, error: ReadError },
    #[error("{0}")]
    Render(String),
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// In the order of [`Finding::order`].
    pub findings: Vec<Finding>,
    /// The files that hold a policy.
    pub files: usize,
    pub documents: usize,
    /// Files with a part that is too templated to read.
    pub unchecked_templates: usize,
    /// The strictest `fail-on` of the projects that were checked.
    pub fail_on: Option<Severity>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether the paths held nothing to check.
    pub fn is_vacuous(&self) -> bool {
        self.files == 0
    }

    fn add(&mut self, file: FileReport) {
        self.files += usize::from(file.documents > 0 || file.unreadable.is_some() || !file.findings.is_empty());
        self.documents += file.documents;
        self.unchecked_templates += usize::from(file.unreadable == Some(ProblemKind::Template));
        self.findings.extend(file.findings);
    }

    pub fn of(workspaces: &[Workspace], files: &dyn Files) -> Report {
        let mut report = Report::default();
        let mut reports: Vec<FileReport> = workspaces.iter().flat_map(|workspace| workspace.check(files)).collect();
        reports.sort_by(|one, other| {
            one.findings.first().map(Finding::order).cmp(&other.findings.first().map(Finding::order))
        });
        report.findings.reserve(reports.iter().map(|file| file.findings.len()).sum());
        reports.into_iter().for_each(|file| report.add(file));
        report.fail_on = workspaces.iter().map(|it| it.settings.config.fail_on.unwrap_or(Severity::Warning)).min();
        report
    }
}

/// Checks files and folders. The paths are absolute and normalized.
pub fn check(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<Report, Error> {
    Ok(Report::of(&load(files, paths, options)?, files))
}
