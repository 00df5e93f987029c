//! Compares two versions of `lint.toml`. A change that is not known to be stricter is pointed out.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use toml::de::DeTable;
use toml::{Table, Value};

use super::{Loosening, levels};
use crate::analysis::ConfigChoice;
use crate::baseline::{Base, Run};
use crate::config::{Config, FILE_NAME};
use crate::source::{Files, Location, Severity, SourceFile, Span};

/// The keys that [`understood_changes`] and [`levels::lowered`] judge.
const UNDERSTOOD: [&str; 12] = [
    "exclude",
    "fail-on",
    "system-namespaces",
    "rules",
    "overrides",
    "exceptions.max-days",
    "exceptions.expiring-soon-days",
    "exceptions.max-exempt-percent",
    "promote.min-days",
    "promote.max-failures",
    "promote.blocking-warnings",
    "promote.expected",
];

pub(super) fn loosened(base: Base, run: &mut Run) -> Vec<Loosening> {
    match &run.options.config {
        ConfigChoice::Defaults => Vec::new(),
        ConfigChoice::File(file) => compare(file.path(), base.files.read(file.path()).ok(), Some(file.clone())),
        ConfigChoice::Nearest => {
            let above: HashSet<&Path> = run.paths.iter().flat_map(|path| path.ancestors()).collect();
            let applies = |path: &Path| run.takes_in(path) || path.parent().is_some_and(|it| above.contains(it));
            let mut found = Vec::new();
            for path in base.changes.paths.iter().filter(|path| path.ends_with(FILE_NAME) && applies(path)) {
                let origin = base.changes.renames.iter().find(|(_, new)| *new == path).map(|(old, _)| &**old);
                // Settings that went away together with their folder leave nothing less checked.
                if path.parent().is_some_and(|folder| run.files.kind(folder).is_some()) {
                    let moved = |old: &Path| Some(Arc::new(SourceFile::new(path, base.files.read(old).ok()?.text())));
                    let is_whole_move = |old: &&Path| old.parent().is_some_and(|it| run.files.kind(it).is_none());
                    let before = origin.filter(is_whole_move).map_or_else(|| nearest(base.files, path), moved);
                    found.extend(compare(path, before, nearest(run.files, path)));
                }
            }
            found
        }
    }
}

/// The `lint.toml` that holds in the folder of this one, whether or not this one exists.
fn nearest(files: &dyn Files, path: &Path) -> Option<Arc<SourceFile>> {
    path.ancestors().skip(1).find_map(|folder| files.read(&folder.join(FILE_NAME)).ok())
}

struct Version {
    config: Config,
    table: Table,
}

impl Version {
    fn read(file: Option<&Arc<SourceFile>>) -> Option<Version> {
        let Some(file) = file else { return Some(Version { config: Config::default(), table: Table::new() }) };
        Some(Version { config: Config::parse(file.clone()).ok()?, table: toml::from_str(file.text()).ok()? })
    }
}

fn compare(path: &Path, before: Option<Arc<SourceFile>>, after: Option<Arc<SourceFile>>) -> Vec<Loosening> {
    let shown = after.clone().filter(|file| file.path() == path).unwrap_or_else(|| Arc::new(SourceFile::new(path, "")));
    let loosening = |(range, effect): (Option<Range<usize>>, String)| {
        let span =
            range.filter(|it| it.end <= shown.text().len()).map_or(Span::EMPTY, |it| Span::new(it.start, it.end));
        Loosening { location: Location { file: shown.clone(), span }, effect }
    };
    let (Some(mut old), Some(new)) = (Version::read(before.as_ref()), Version::read(after.as_ref())) else {
        return vec![loosening((None, "replaces settings that can't be read, so the two were not compared".into()))];
    };
    if before.as_ref().map(|file| file.path()) != after.as_ref().map(|file| file.path()) {
        // From another folder the same patterns name other files.
        old.config.exclude = Default::default();
    }
    let mut by_key = understood_changes(&old.config, &new.config);
    let other = changed_keys("", &old.table, &new.table).into_iter().filter(|key| !UNDERSTOOD.contains(&key.as_str()));
    by_key.extend(other.map(|key| (key.clone(), format!("changes `{key}`, which may check less"))));
    let written = DeTable::parse(shown.text()).ok();
    let locate =
        |(key, effect): (String, String)| (written.as_ref().and_then(|it| range_of(it.get_ref(), &key)), effect);
    by_key.into_iter().map(locate).chain(levels::lowered(&old.config, &new.config)).map(loosening).collect()
}

/// Keys that became looser, each with the effect.
fn understood_changes(before: &Config, after: &Config) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut add = |key: &str, effect: String| found.push((key.to_owned(), effect));
    let (old, new) = (&before.exclude.written, &after.exclude.written);
    missing(new, old).filter(|it| !it.starts_with('!')).for_each(|it| add("exclude", format!("excludes `{it}`")));
    for pattern in missing(old, new).filter(|it| it.starts_with('!')) {
        add("exclude", format!("removes `{pattern}` from `exclude`"));
    }
    if new.iter().any(|it| it.starts_with('!')) && !shared(old, new).eq(shared(new, old)) {
        add("exclude", "reorders `exclude`, of which the last that fits wins".into());
    }
    for namespace in missing(&before.system_namespaces, &after.system_namespaces) {
        add("system-namespaces", format!("removes `{namespace}` from `system-namespaces`"));
    }
    let [old, new] = [before, after].map(|config| config.fail_on.unwrap_or(Severity::Warning));
    if new > old {
        add("fail-on", format!("raises `fail-on` from `{old}` to `{new}`"));
    }
    for ((key, is_ceiling, old), (.., new)) in limits(before).into_iter().zip(limits(after)) {
        if new != old && (new > old) == is_ceiling {
            add(key, format!("{} `{key}` from {old} to {new}", if is_ceiling { "raises" } else { "lowers" }));
        }
    }
    let (old, new) = (&before.promote, &after.promote);
    for name in old.blocking_warnings.iter().filter(|name| !new.blocking_warnings.contains(name)) {
        add("promote.blocking-warnings", format!("removes `{}` from `promote.blocking-warnings`", name.get_ref()));
    }
    for failure in new.expected.iter().filter(|it| !old.expected.iter().any(|known| known.is_about_the_same(it))) {
        add(
            "promote.expected",
            format!("expects failures of `{}`, which then don't hold up its promotion", failure.rule),
        );
    }
    found
}

/// Each number's key, whether a higher one is looser, and its value.
fn limits(Config { exceptions, promote, .. }: &Config) -> [(&'static str, bool, u16); 5] {
    [
        ("exceptions.max-days", true, exceptions.max_days),
        ("exceptions.expiring-soon-days", false, exceptions.expiring_soon_days),
        ("exceptions.max-exempt-percent", true, exceptions.max_exempt_percent.into()),
        ("promote.min-days", false, promote.min_days),
        ("promote.max-failures", true, promote.max_failures),
    ]
}

/// The items of one list that the other lacks.
fn missing<'a>(one: &'a [String], other: &'a [String]) -> impl Iterator<Item = &'a String> {
    let other: HashSet<&String> = other.iter().collect();
    one.iter().filter(move |item| !other.contains(item))
}

/// The items of one list that the other has too.
fn shared<'a>(one: &'a [String], other: &'a [String]) -> impl Iterator<Item = &'a String> {
    let other: HashSet<&String> = other.iter().collect();
    one.iter().filter(move |item| other.contains(item))
}

/// The dotted keys whose values differ.
fn changed_keys(prefix: &str, before: &Table, after: &Table) -> Vec<String> {
    let (mut changed, empty) = (Vec::new(), Table::new());
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let key = format!("{prefix}{name}");
        match [before, after].map(|table| table.get(name).map_or(Some(&empty), Value::as_table)) {
            [Some(old), Some(new)] if !UNDERSTOOD.contains(&key.as_str()) => {
                changed.extend(changed_keys(&format!("{key}."), old, new));
            }
            _ if before.get(name) != after.get(name) => changed.push(key),
            _ => {}
        }
    }
    changed
}

/// Where a dotted key is written, or else the table that would hold it.
fn range_of(table: &DeTable, key: &str) -> Option<Range<usize>> {
    let (first, rest) = key.split_once('.').unwrap_or((key, ""));
    let (name, value) = table.iter().find(|(name, _)| name.get_ref() == first)?;
    value.get_ref().as_table().and_then(|inner| range_of(inner, rest)).or(Some(name.span()))
}
