//! Matches findings with the entries of a baseline. Entries name their files from an `anchor` folder.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Baseline, Entry, Run, STALE_ENTRY, digest};
use crate::analysis::Error;
use crate::checks::{Rule, Selection};
use crate::config::Level;
use crate::source::{Finding, Location, normalize, slash_path};

impl Entry {
    pub fn all(findings: &[Finding], anchor: &Path) -> Vec<Entry> {
        let mut contents = Contents::default();
        let entry = |finding: &Finding| Entry {
            path: slash_path(finding.location.path(), anchor),
            object: finding.subject.as_ref().map(|(id, _)| id.clone()),
            rule: finding.rule.to_string(),
            fingerprint: finding.fingerprint.clone(),
            severity: finding.severity,
            content: contents.of(finding),
        };
        findings.iter().map(entry).collect()
    }

    pub(super) fn file(&self, anchor: &Path) -> PathBuf {
        normalize(&anchor.join(&self.path))
    }
}

/// The hashes of files that can't be read. Each is worked out once, however many faults the file has.
#[derive(Default)]
pub(super) struct Contents(HashMap<PathBuf, String>);

impl Contents {
    /// `None` unless the finding says that its file can't be read.
    pub fn of(&mut self, finding: &Finding) -> Option<String> {
        let file = Rule::reports_unread_input(&finding.rule).then_some(&finding.location.file)?;
        Some(self.0.entry(file.path().to_owned()).or_insert_with(|| digest(file.text().lines())).clone())
    }
}

/// The entries of a baseline by file and fingerprint.
struct Index<'a>(HashMap<PathBuf, HashMap<&'a str, &'a Entry>>);

impl<'a> Index<'a> {
    fn of(baseline: &'a Baseline, anchor: &Path) -> Index<'a> {
        let mut files: HashMap<PathBuf, HashMap<&str, &Entry>> = HashMap::new();
        for (entry, _) in baseline.entries() {
            files.entry(entry.file(anchor)).or_default().insert(&entry.fingerprint, entry);
        }
        Index(files)
    }

    fn entry_for(&self, finding: &Finding) -> Option<&'a Entry> {
        let path = finding.location.path();
        let entries = self.0.get(path)?;
        // A new lint.toml moves the project's root, and outside a repository so does naming other paths.
        let from_root = |root: &Path| entries.get(&*digest([slash_path(path, root).as_str(), &finding.identity]));
        entries.get(&*finding.fingerprint).or_else(|| path.ancestors().skip(1).find_map(from_root)).copied()
    }
}

impl Baseline {
    /// Removes the findings that it accepts, and says how many those were.
    pub fn hide(&self, findings: &mut Vec<Finding>, anchor: &Path) -> usize {
        let (index, before, mut contents) = (Index::of(self, anchor), findings.len(), Contents::default());
        findings.retain(|finding| {
            !index
                .entry_for(finding)
                .is_some_and(|it| finding.severity <= it.severity && it.content == contents.of(finding))
        });
        before - findings.len()
    }

    /// A finding for each entry that the run looked for and did not find.
    pub fn stale(&self, findings: &[Finding], anchor: &Path, run: &mut Run) -> Result<Vec<Finding>, Error> {
        let Level::On(severity) = run.level(STALE_ENTRY, self.file().path())? else { return Ok(Vec::new()) };
        let mut stale = Vec::new();
        for (entry, location) in self.unmatched(findings, anchor, run)?.stale {
            let message = format!("`{}` no longer reports this in `{}`", entry.rule, entry.path);
            let about = format!("{}\n{}", entry.path, entry.fingerprint);
            let mut finding = run.finding(STALE_ENTRY, location, message, &about);
            finding.severity(severity).help("remove the entry, or run again with --write-baseline");
            stale.push(finding);
        }
        Ok(stale)
    }

    /// The entries that a partial run says nothing about, which a new baseline keeps.
    pub fn unjudged(&self, findings: &[Finding], anchor: &Path, run: &mut Run) -> Result<Vec<Entry>, Error> {
        Ok(self.unmatched(findings, anchor, run)?.unjudged)
    }

    fn unmatched(&self, findings: &[Finding], anchor: &Path, run: &mut Run) -> Result<Unmatched<'_>, Error> {
        let index = Index::of(self, anchor);
        let key = |entry: &Entry| (entry.file(anchor), entry.fingerprint.clone());
        let mut seen: HashSet<_> = findings.iter().filter_map(|finding| index.entry_for(finding)).map(key).collect();
        let unread = findings.iter().filter(|finding| Rule::reports_unread_input(&finding.rule));
        let unread: HashSet<&Path> = unread.map(|finding| finding.location.path()).collect();
        let mut unmatched = Unmatched::default();
        for (entry, location) in self.entries().filter(|(entry, _)| seen.insert(key(entry))) {
            let path = entry.file(anchor);
            if run.takes_in(&path) && !unread.contains(&*path) && was_selected(&entry.rule, &path, run)? {
                unmatched.stale.push((entry, location));
            } else {
                unmatched.unjudged.push(entry.clone());
            }
        }
        Ok(unmatched)
    }
}

#[derive(Default)]
struct Unmatched<'a> {
    stale: Vec<(&'a Entry, Location)>,
    unjudged: Vec<Entry>,
}

fn was_selected(rule: &str, path: &Path, run: &mut Run) -> Result<bool, Error> {
    let Selection { select, ignore } = &run.options.selection;
    Ok(select.is_empty() && ignore.is_empty() || run.level(rule, path)? != Level::Off)
}
