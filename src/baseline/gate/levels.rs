//! Compares the levels that two versions of `lint.toml` give to rules, in `rules` and in `overrides`.

use std::collections::HashMap;
use std::ops::Range;

use crate::checks::{RULES, Rule};
use crate::config::{Config, Level, Levels};
use crate::source::Severity;
use crate::source::words::{and_list, code};

/// One line of a table of levels.
struct Setting<'a> {
    /// The paths of its override.
    paths: Option<&'a [String]>,
    name: &'a str,
    level: Level,
    range: Range<usize>,
}

impl<'a> Setting<'a> {
    fn all(config: &'a Config) -> Vec<Setting<'a>> {
        let overrides = config.overrides.iter().map(|entry| (Some(&entry.paths.written[..]), &entry.rules));
        let tables = [(None, &config.rules)].into_iter().chain(overrides);
        let settings = tables.flat_map(|(paths, table)| {
            table.iter().map(move |(name, &level)| Setting { paths, name: name.get_ref(), level, range: name.span() })
        });
        settings.collect()
    }

    fn key(&self) -> (Option<&'a [String]>, &'a str) {
        (self.paths, self.name)
    }

    fn subject(&self) -> String {
        let paths = self.paths.map(|paths| format!(" for {}", and_list(paths.iter().map(code))));
        format!("`{}`{}", self.name, paths.unwrap_or_default())
    }
}

/// Every level that a rule, or a rule of a group, may have in some file.
fn possible_levels(name: &str, config: &Config) -> Vec<Level> {
    let members = RULES.iter().filter(|rule| rule.id == name || rule.group == name);
    let mut members: Vec<(&str, &str, Vec<Severity>)> =
        members.map(|it| (it.id, it.group, vec![it.severity])).collect();
    if members.is_empty() {
        members.push((name, Rule::group_of(name), vec![Severity::Advice, Severity::Error]));
    }
    let mut levels = Vec::new();
    for (id, group, defaults) in members {
        let level_in = |table: &Levels| table.get(id).or(table.get(group)).copied();
        levels.extend(config.overrides.iter().filter_map(|entry| level_in(&entry.rules)));
        match level_in(&config.rules) {
            Some(level) => levels.push(level),
            None => levels.extend(defaults.into_iter().map(Level::On)),
        }
    }
    levels
}

/// Each change that may lower a level, and where it is in the new file.
pub(super) fn lowered(before: &Config, after: &Config) -> Vec<(Option<Range<usize>>, String)> {
    let (old, new) = (Setting::all(before), Setting::all(after));
    let old_levels: HashMap<_, Level> = old.iter().map(|it| (it.key(), it.level)).collect();
    let new_levels: HashMap<_, Level> = new.iter().map(|it| (it.key(), it.level)).collect();
    let mut found = Vec::new();
    for setting in &new {
        let earlier = old_levels.get(&setting.key()).copied();
        let is_lower =
            earlier.or_else(|| possible_levels(setting.name, before).into_iter().max()) > Some(setting.level);
        // Of several overrides for the same paths, only the last counts.
        if is_lower && new_levels.get(&setting.key()) == Some(&setting.level) {
            found.push((Some(setting.range.clone()), format!("lowers {} to `{}`", setting.subject(), setting.level)));
        }
    }
    for setting in old.iter().filter(|it| !new_levels.contains_key(&it.key())) {
        if possible_levels(setting.name, after).into_iter().any(|level| level < setting.level) {
            found.push((None, format!("no longer sets {} to `{}`", setting.subject(), setting.level)));
        }
    }
    let old_order = old.iter().map(Setting::key).filter(|key| new_levels.contains_key(key));
    if !old_order.eq(new.iter().map(Setting::key).filter(|key| old_levels.contains_key(key))) {
        found.push((None, "reorders `overrides`, of which the last that fits wins".into()));
    }
    found
}
