//! Names for findings that stay the same while lines move and releases pass. Baselines store them, so the recipe
//! must not change.

use std::collections::HashMap;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::model::Document;
use crate::source::{Finding, slash_path};

/// Ties a finding to its document, and to the keys and names that lead to it there.
pub fn identify(finding: &mut Finding, document: &Document) {
    let id = document.id();
    let within = match finding.identity.is_empty() {
        true => document.root().trail(finding.location.span).join("/"),
        false => std::mem::take(&mut finding.identity),
    };
    finding.identity = format!("{id}\n{within}");
    finding.subject = Some((id, document.root().span));
}

/// Completes the identities of one file's findings, numbering those that are alike, and hashes them.
pub fn assign(findings: &mut [Finding], path: &Path, root: &Path) {
    let mut seen: HashMap<String, usize> = HashMap::new();
    let path = slash_path(path, root);
    for finding in findings {
        let identity = format!("{}\n{}", finding.rule, finding.identity);
        let repeats = seen.entry(identity.clone()).or_default();
        finding.identity = format!("{identity}\n{repeats}");
        *repeats += 1;
        finding.fingerprint = digest([&*path, &finding.identity]);
    }
}

/// A hash of some lines, as 32 hexadecimal digits.
pub fn digest<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let hash = Sha256::digest(lines.into_iter().collect::<Vec<_>>().join("\n"));
    format!("{:032x}", hash.first_chunk().copied().map_or(0, u128::from_be_bytes))
}
