//! `lint.toml` and the target versions.

mod error;
mod paths;
mod promote;
mod schema;

mod values;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::ConfigError;
pub use paths::PathPatterns;
pub use promote::{ExpectedFailure, PromoteSettings};
pub use schema::json_schema;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
pub use values::{Level, Version};

use crate::source::{Severity, SourceFile, normalize};

pub const FILE_NAME: &str = "lint.toml";

/// Levels by the name of a rule or a group.
pub type Levels = BTreeMap<Spanned<String>, Level>;

/// The settings of admitlint.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// `None` for the default settings.
    #[serde(skip)]
    pub file: Option<Arc<SourceFile>>,
    /// Files that are never read, as in a .gitignore.
    pub exclude: PathPatterns,
    /// Files and folders with CRDs that are not among the project's own files.
    #[schemars(with = "Vec<String>")]
    pub crds: Vec<Spanned<PathBuf>>,
    /// The lowest severity that makes a run exit with 1.
    #[serde(deserialize_with = "values::severity")]
    #[schemars(schema_with = "schema::severity")]
    pub fail_on: Option<Severity>,
    /// Namespaces that workload policies must leave alone, besides kube-system.
    pub system_namespaces: Vec<String>,
    /// A level for a rule or a group. A rule's own level wins over its group's.
    #[schemars(with = "BTreeMap<String, Level>")]
    pub rules: Levels,
    /// Levels for some paths. Of several that fit, the last wins.
    pub overrides: Vec<Override>,
    pub exceptions: ExceptionSettings,
    pub promote: PromoteSettings,
    pub kyverno: EngineSettings,
    pub gatekeeper: EngineSettings,
    pub targets: Targets,
    pub render: RenderSettings,
    pub custom_rules: Vec<CustomRule>,
}

/// A team's own rule.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomRule {
    #[schemars(with = "String")]
    pub id: Spanned<String>,
    pub kinds: Vec<String>,
    /// JMESPath that must hold for each document of those kinds.
    #[schemars(with = "String")]
    pub assert: Spanned<String>,
    pub message: String,
    pub help: Option<String>,
    #[serde(default, deserialize_with = "values::severity")]
    #[schemars(schema_with = "schema::severity")]
    pub severity: Option<Severity>,
}

/// What `--render` builds. Nothing here makes a run render.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RenderSettings {
    pub overlays: Vec<PathBuf>,
    pub charts: Vec<ChartRelease>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartRelease {
    pub path: PathBuf,
    #[serde(default)]
    pub values: Vec<PathBuf>,
    pub namespace: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub paths: PathPatterns,
    #[schemars(with = "BTreeMap<String, Level>")]
    pub rules: Levels,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ExceptionSettings {
    /// An annotation or label that holds the expiry, besides those that are recognised by their name.
    pub expiry_key: Option<String>,
    /// The same for the reason.
    pub reason_key: Option<String>,
    /// The same for the owner. It is also looked for on Namespaces and in reports.
    pub owner_key: Option<String>,
    /// When `exception-expiring-soon` starts.
    pub expiring_soon_days: u16,
    /// When `exception-expiry-too-far` starts.
    pub max_days: u16,
    /// The share of a rule's resources that its exceptions may exempt.
    #[schemars(range(max = 100))]
    #[serde(deserialize_with = "values::percent")]
    pub max_exempt_percent: u8,
}

impl Default for ExceptionSettings {
    fn default() -> ExceptionSettings {
        ExceptionSettings {
            expiry_key: None,
            reason_key: None,
            owner_key: None,
            expiring_soon_days: 14,
            max_days: 366,
            max_exempt_percent: 50,
        }
    }
}

/// How a policy engine is installed, for repositories that do not hold its configuration.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct EngineSettings {
    pub namespace: Option<String>,
    /// Replaces the namespaces that a default install skips.
    pub skipped_namespaces: Option<Vec<String>>,
}

/// The releases that the policies are for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Targets {
    pub kyverno: Option<Version>,
    pub kubernetes: Option<Version>,
}

impl Targets {
    /// The minor version of Kyverno whose behaviour is followed.
    pub fn kyverno_minor(self) -> u32 {
        self.kyverno.map_or(17, |version| version.minor)
    }

    /// The minor version of Kubernetes whose behaviour is followed.
    pub fn kubernetes_minor(self) -> u32 {
        self.kubernetes.map_or(34, |version| version.minor)
    }
}

impl Config {
    pub fn parse(file: Arc<SourceFile>) -> Result<Config, ConfigError> {
        if let Some(span) = file.malformed_at() {
            return Err(ConfigError::new(&file, span.range(), "this is not UTF-8: save the file as UTF-8"));
        }
        match toml::from_str::<Config>(file.text()) {
            Ok(config) => Ok(Config { file: Some(file), ..config }),
            Err(error) => Err(ConfigError::from_toml(&file, &error)),
        }
    }

    /// A fault in the settings, at its place if they come from a file.
    pub fn error(&self, range: Range<usize>, message: impl Into<String>) -> ConfigError {
        match &self.file {
            Some(file) => ConfigError::new(file, range, message),
            None => ConfigError { location: None, message: message.into(), help: None },
        }
    }

    /// A path that the settings name, from their own folder.
    pub fn resolve(&self, written: &Path, root: &Path) -> PathBuf {
        normalize(&self.file.as_ref().and_then(|file| file.path().parent()).unwrap_or(root).join(written))
    }

    /// The path that patterns are matched against: from the configuration's folder, or else from the project's root.
    pub fn relative<'a>(&self, path: &'a Path, root: &Path) -> &'a Path {
        let folder = self.file.as_ref().and_then(|file| file.path().parent()).filter(|folder| path.starts_with(folder));
        path.strip_prefix(folder.unwrap_or(root)).unwrap_or(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, ConfigError> {
        Config::parse(Arc::new(SourceFile::new("/lint.toml", text)))
    }

    #[test]
    fn a_misspelt_key_gets_its_place_and_a_suggestion() {
        let error = parse("[exceptions]\nmax_days = 3\n").unwrap_err();
        assert_eq!(
            (error.location.unwrap().start().line, error.help.as_deref()),
            (2, Some("did you mean `max-days`?"))
        );
    }

    #[test]
    fn levels_and_versions_are_read_as_people_type_them() {
        let config = parse("fail-on = 'Error'\n[rules]\na = 'WARN'\n[targets]\nkyverno = 'v1.17.1'\n").unwrap();
        assert_eq!(config.fail_on, Some(Severity::Error));
        assert_eq!(config.rules.values().collect::<Vec<_>>(), [&Level::On(Severity::Warning)]);
        assert_eq!(config.targets.kyverno, Some(Version { minor: 17 }));
    }

    #[test]
    fn a_version_written_as_a_number_is_ambiguous() {
        assert!(parse("[targets]\nkubernetes = 1.30\n").unwrap_err().message.contains("in quotes"));
    }

    #[test]
    fn patterns_follow_gitignore() {
        let exclude = parse("exclude = ['vendor', './docs/**', '*.gen.yaml', '!keep.gen.yaml']").unwrap().exclude;
        let excluded = ["a/vendor/b.yaml", "docs/a/b.yaml", "a/b.gen.yaml", "a/docs/b.yaml", "keep.gen.yaml"];
        assert_eq!(excluded.map(|path| exclude.matches(Path::new(path))), [true, true, true, false, false]);
    }
}
