use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::{Evidence, Rule};
use crate::config::{Config, ConfigError, Level, Levels};
use crate::model::{Document, Object};
use crate::project::{Manifest, Site};
use crate::source::words::closest;
use crate::source::{Files, Text};

/// `--select` and `--ignore`: names of rules and groups.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub select: Vec<String>,
    pub ignore: Vec<String>,
}

/// Everything but the files that decides what a project's findings are.
#[derive(Debug)]
pub struct Settings {
    pub root: PathBuf,
    pub config: Config,
    pub selection: Selection,
    pub today: Date,
    pub clock: Option<Timestamp>,
    /// The manifests of `--resources`.
    pub evidence: Option<Evidence>,
    /// The files that `crds` names.
    pub crds: Vec<Arc<Manifest>>,
}

impl Settings {
    pub fn new(root: PathBuf, config: Config, selection: Selection, today: Date) -> Result<Settings, ConfigError> {
        let settings = Settings { root, config, selection, today, clock: None, evidence: None, crds: Vec::new() };
        let Settings { config, selection, .. } = &settings;
        for name in selection.select.iter().chain(&selection.ignore) {
            settings.check_name(name)?;
        }
        let levelled = config.rules.keys().chain(config.overrides.iter().flat_map(|entry| entry.rules.keys()));
        for name in levelled.chain(&config.promote.blocking_warnings) {
            settings
                .check_name(name.get_ref())
                .map_err(|error| ConfigError { help: error.help, ..config.error(name.span(), error.message) })?;
        }
        for (index, rule) in config.custom_rules.iter().enumerate() {
            super::custom::validate(rule, &config.custom_rules[..index])
                .map_err(|(span, message)| config.error(span, message))?;
        }
        Ok(settings)
    }

    /// The project among some files, all of which are reported on.
    pub fn site<'a>(&'a self, files: &'a dyn Files) -> Site<'a> {
        Site { crds: &self.crds, ..Site::new(&self.root, files) }
    }

    /// The CRDs that `crds` names.
    pub fn named_crds(&self) -> impl Iterator<Item = &Arc<Document>> {
        let documents = self.crds.iter().flat_map(|manifest| &manifest.parsed().documents);
        documents.filter(|document| matches!(document.object, Object::Crd(_)))
    }

    /// The time that policies are evaluated at: the clock's, or else the start of the day.
    pub fn now(&self) -> Timestamp {
        let read_today = self.clock.filter(|time| Offset::UTC.to_datetime(*time).date() == self.today);
        read_today.or(Offset::UTC.to_timestamp(self.today.into()).ok()).unwrap_or_default()
    }

    /// The kinds that the team's own rules look at.
    pub fn custom_kinds(&self) -> Vec<Text> {
        self.config.custom_rules.iter().flat_map(|rule| &rule.kinds).map(Text::from).collect()
    }

    /// The names of all rules and groups.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let custom = self.config.custom_rules.iter().map(|rule| rule.id.get_ref().as_str());
        Rule::names().chain(custom).chain(["custom"])
    }

    fn check_name(&self, name: &str) -> Result<(), ConfigError> {
        if self.names().any(|known| known == name) {
            return Ok(());
        }
        let help = match closest(name, self.names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`admitlint explain` lists the rules and their groups".to_owned(),
        };
        Err(ConfigError { location: None, message: format!("unknown rule or group `{name}`"), help: Some(help) })
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        !self.config.exclude.written.is_empty() && self.config.exclude.matches(self.config.relative(path, &self.root))
    }

    /// The tables of levels that apply to a file, the one that wins first.
    pub(super) fn levels_for(&self, path: &Path) -> FileLevels<'_> {
        let overrides = self.config.overrides.iter().rev();
        let fitting = overrides.filter(|entry| entry.paths.matches(self.config.relative(path, &self.root)));
        let tables = fitting.map(|entry| &entry.rules).chain([&self.config.rules]).filter(|table| !table.is_empty());
        FileLevels { tables: tables.collect(), selection: &self.selection, has_evidence: self.evidence.is_some() }
    }

    /// The level that is set for a rule in a file, if any is.
    pub fn level(&self, rule: &Rule, path: &Path) -> Option<Level> {
        self.levels_for(path).level(rule.id, rule.group)
    }
}

pub(super) struct FileLevels<'a> {
    tables: Vec<&'a Levels>,
    selection: &'a Selection,
    has_evidence: bool,
}

impl FileLevels<'_> {
    /// `None` leaves each finding the severity that its rule gives it.
    pub fn level(&self, id: &str, group: &str) -> Option<Level> {
        let Selection { select, ignore } = self.selection;
        let has = |names: &[String], name| names.iter().any(|it| it == name);
        let is_selected = select.is_empty() || has(select, id) || has(select, group) || Rule::reports_unread_input(id);
        // A rule that can't run is off, so that its suppressions and baseline entries are not taken for stale.
        let can_run = self.has_evidence || group != "evidence";
        if !can_run || !is_selected || has(ignore, id) || has(ignore, group) && !has(select, id) {
            return Some(Level::Off);
        }
        let configured = self.tables.iter().find_map(|table| table.get(id).or(table.get(group))).copied();
        configured.filter(|level| *level != Level::Off || !has(select, id))
    }
}
