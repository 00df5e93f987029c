//! The current findings. Checking one file can find a fault in another, so each is kept with both.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::source::Finding;

#[derive(Default)]
pub struct Ledger {
    /// By the file that they lie in, and then by the file whose check found them.
    findings: HashMap<PathBuf, BTreeMap<PathBuf, Vec<Finding>>>,
    /// For each checked file, the files that its findings lie in.
    places: HashMap<PathBuf, BTreeSet<PathBuf>>,
    changed: BTreeSet<PathBuf>,
}

impl Ledger {
    /// Replaces what checking a file found before.
    pub fn record(&mut self, checked: &Path, findings: Vec<Finding>) {
        for place in self.places.remove(checked).unwrap_or_default() {
            let Some(by_origin) = self.findings.get_mut(&place) else { continue };
            by_origin.remove(checked);
            if by_origin.is_empty() {
                self.findings.remove(&place);
            }
            self.changed.insert(place);
        }
        self.changed.insert(checked.to_owned());
        for finding in findings {
            let place = finding.location.path().to_owned();
            self.places.entry(checked.to_owned()).or_default().insert(place.clone());
            self.changed.insert(place.clone());
            self.findings.entry(place).or_default().entry(checked.to_owned()).or_default().push(finding);
        }
    }

    /// Drops the findings of the files that are no longer checked.
    pub fn retain(&mut self, is_checked: impl Fn(&Path) -> bool) {
        let gone: Vec<PathBuf> = self.places.keys().filter(|path| !is_checked(path)).cloned().collect();
        gone.iter().for_each(|path| self.record(path, Vec::new()));
    }

    pub fn in_file(&self, path: &Path) -> impl Iterator<Item = &Finding> + use<'_> {
        self.findings.get(path).into_iter().flat_map(BTreeMap::values).flatten()
    }

    pub fn mark_all_changed(&mut self) {
        self.changed.extend(self.findings.keys().cloned());
    }

    pub fn take_changed(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.changed)
    }
}
