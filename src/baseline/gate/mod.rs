//! Finds what a change does to the gate that checks it.

mod levels;
mod settings;
mod suppressions;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Base, Baseline, Entry, GATE_LOOSENED, Run};
use crate::analysis::Error;
use crate::config::Level;
use crate::source::words::{and_list, code, count};
use crate::source::{Finding, Location, Severity, Span, is_manifest_path};

struct Loosening {
    location: Location,
    /// Completes "this change …".
    effect: String,
}

/// Loosened settings, new suppressions, and policies that git now ignores.
pub fn loosened(base: Base, run: &mut Run) -> Result<Vec<Finding>, Error> {
    let mut found = settings::loosened(base, run);
    found.extend(suppressions::added(base, run)?);
    found.extend(ignored_policies(base, run)?);
    findings(found, base, run)
}

/// One finding for all the entries that a baseline has gained.
pub fn grown_baseline(baseline: &Baseline, anchor: &Path, base: Base, run: &mut Run) -> Result<Vec<Finding>, Error> {
    let earlier = base.files.read(baseline.file().path()).ok().and_then(|file| Baseline::parse(file).ok());
    let mut accepted: HashMap<(PathBuf, &str), &Entry> = HashMap::new();
    // A renamed file gives its entries new fingerprints.
    let mut renamed: HashMap<(PathBuf, &Option<String>, &str, Severity), usize> = HashMap::new();
    for (entry, _) in earlier.iter().flat_map(Baseline::entries) {
        let path = entry.file(anchor);
        if let Some(new) = base.changes.renames.get(&path) {
            *renamed.entry((new.clone(), &entry.object, &entry.rule, entry.severity)).or_default() += 1;
        }
        accepted.insert((path, &entry.fingerprint), entry);
    }
    let mut added = Vec::new();
    for (entry, location) in baseline.entries() {
        let old = accepted.get(&(entry.file(anchor), entry.fingerprint.as_str()));
        match renamed.get_mut(&(entry.file(anchor), &entry.object, &entry.rule, entry.severity)) {
            Some(left @ 1..) => *left -= 1,
            _ if old.is_some_and(|old| entry.severity <= old.severity && entry.content == old.content) => {}
            _ => added.push((entry, location)),
        }
    }
    let Some((_, location)) = added.first() else { return Ok(Vec::new()) };
    let rules = added.iter().map(|(entry, _)| code(&entry.rule)).collect::<BTreeSet<_>>();
    let effect = format!("adds {} to the baseline, of {}", count(added.len(), "finding"), and_list(rules));
    findings(vec![Loosening { location: location.clone(), effect }], base, run)
}

/// A file that git ignores is not checked, even though it is committed.
fn ignored_policies(base: Base, run: &mut Run) -> Result<Vec<Loosening>, Error> {
    let mut suspects: Vec<PathBuf> = base.changes.paths.iter().filter(|path| run.takes_in(path)).cloned().collect();
    if base.changes.paths.iter().any(|path| path.ends_with(".gitignore")) {
        suspects.extend(run.paths.iter().flat_map(|path| base.files.list(path)));
    }
    suspects.retain(|path| is_manifest_path(path) && !run.names(path));
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let mut listed: HashSet<PathBuf> = run.paths.iter().flat_map(|path| run.files.list(path)).collect();
    let mut found = Vec::new();
    for path in suspects.into_iter().filter(|path| listed.insert(path.clone())) {
        let policy = run.files.read(&path).ok().and_then(|file| run.manifest(file)).filter(|it| it.holds_policy());
        if let Some(policy) = policy
            && !run.settings(&path)?.is_excluded(&path)
        {
            let location = Location { file: policy.source.clone(), span: Span::EMPTY };
            found.push(Loosening { location, effect: "leaves this file unchecked: a `.gitignore` names it".into() });
        }
    }
    Ok(found)
}

fn findings(found: Vec<Loosening>, base: Base, run: &mut Run) -> Result<Vec<Finding>, Error> {
    let mut earlier = Run::new(base.files, run.paths, run.options);
    let mut seen: HashMap<(PathBuf, String), usize> = HashMap::new();
    let mut findings = Vec::new();
    for Loosening { location, effect } in found {
        // The stricter of the two levels holds, or the change could switch off this very rule.
        let before = earlier.level(GATE_LOOSENED, location.path()).unwrap_or(Level::Off);
        let Level::On(severity) = run.level(GATE_LOOSENED, location.path())?.max(before) else { continue };
        let repeats = seen.entry((location.path().to_owned(), effect.clone())).or_default();
        *repeats += 1;
        let about = format!("{effect}\n{repeats}");
        let mut finding = run.finding(GATE_LOOSENED, location, format!("this change {effect}"), &about);
        finding.severity(severity).help("have whoever owns the policies agree to this, or take it back");
        findings.push(finding);
    }
    Ok(findings)
}
