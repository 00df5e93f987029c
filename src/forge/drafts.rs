//! What the comments on a pull request should say.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::str::FromStr;

use super::{Diff, Draft, Forge, LineMap};
use crate::analysis::Report;
use crate::output::markdown::{self, Suggestion};
use crate::output::{Style, worst_first};
use crate::source::{Finding, SourceFile};

/// More would bury a pull request, and run into the forges' limits on new content.
pub(super) const MAX_INLINE: usize = 30;
/// GitHub takes 65,536 characters, and the others more.
const MAX_SUMMARY_BYTES: usize = 60_000;
const MARKER_START: &str = "<!-- admitlint:";
pub(super) const SUMMARY_KEY: &str = "summary";

/// Keeps apart the comments of several jobs that review one pull request.
#[derive(Clone, Debug)]
pub struct Label(String);

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Label, &'static str> {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric());
        let is_valid = text.len() <= 64 && text.split(['-', '_']).all(is_word);
        is_valid
            .then(|| Label(text.to_owned()))
            .ok_or("expected up to 64 letters and digits, with single dashes between")
    }
}

impl Label {
    fn marked(&self, key: &str, body: &str) -> String {
        format!("{MARKER_START}{}:{key} -->\n\n{body}", self.0)
    }

    /// The key in a comment's marker. Only the very start counts, where no text from a policy can stand.
    pub(super) fn key_of<'a>(&self, body: &'a str) -> Option<&'a str> {
        let marker = body.lines().next()?.strip_prefix(MARKER_START)?.strip_suffix(" -->")?;
        marker.strip_prefix(&self.0)?.strip_prefix(':')
    }
}

/// Whether admitlint wrote a comment, under any label. Its account may also be a person's.
pub(super) fn is_marked(body: &str) -> bool {
    body.starts_with(MARKER_START)
}

/// The comments that a report calls for.
pub struct Review<'a> {
    report: &'a Report,
    /// What the change admits and denies, as Markdown. It may be empty.
    behaviour: &'a str,
    style: Style<'a>,
    pub(super) label: &'a Label,
    /// For each finding in the diff, the worst first.
    pub(super) drafts: Vec<Draft>,
}

impl<'a> Review<'a> {
    /// A review with a summary only. `root` is that of the repository.
    pub fn new(report: &'a Report, behaviour: &'a str, root: &'a Path, label: &'a Label) -> Review<'a> {
        Review { report, behaviour, style: Style { base: root, color: false }, label, drafts: Vec::new() }
    }

    /// Drafts a comment for each of these findings that the diff shows.
    pub fn draft_inline(
        &mut self,
        findings: impl Iterator<Item = &'a Finding>,
        forge: &dyn Forge,
        diff: &Diff,
        line_map: &dyn Fn(&SourceFile) -> LineMap,
    ) {
        let mut maps: HashMap<&Path, LineMap> = HashMap::new();
        for finding in worst_first(findings) {
            let path = self.style.path(finding.location.path());
            let Some(file) = diff.file(&path) else { continue };
            let map = maps.entry(finding.location.path()).or_insert_with(|| line_map(&finding.location.file));
            let shown = |lines| map.at_head(&lines).and_then(|lines| Some((file.showing(&lines)?, lines)));
            let start = finding.location.start().line;
            let Some(mut place) = shown(start..=start) else { continue };
            let key = self.style.fingerprint(finding);
            let mut body = markdown::comment(finding, self.style);
            // Working out a suggestion reads the whole file, so it is done only for drafts that can be posted.
            let suggestion = (self.drafts.len() < MAX_INLINE).then(|| Suggestion::of(finding)).flatten();
            if let Some(Suggestion { lines, text }) = suggestion
                && let Some(fence) = forge.suggestion_fence(lines.clone().count())
                && let Some(replaced) = shown(lines)
            {
                place = replaced;
                body += &format!("\n{fence}\n{text}```\n");
            }
            let (body, old_path) = (self.label.marked(&key, &body), file.old_path.clone());
            self.drafts.push(Draft { key, path, old_path, lines: place.1, old_line: place.0.old_number, body });
        }
    }

    /// The keys of all findings, in the diff or not.
    pub(super) fn keys(&self) -> HashSet<String> {
        self.report.findings.iter().map(|finding| self.style.fingerprint(finding)).collect()
    }

    pub(super) fn has_news(&self) -> bool {
        !self.report.findings.is_empty() || !self.behaviour.is_empty()
    }

    /// The summary, given the keys of the findings that have a comment of their own.
    pub(super) fn summary(&self, commented: &HashSet<String>) -> String {
        let has_comment = |finding: &Finding| commented.contains(&self.style.fingerprint(finding));
        let room = MAX_SUMMARY_BYTES.saturating_sub(self.behaviour.len());
        self.label.marked(
            SUMMARY_KEY,
            &(self.behaviour.to_owned() + &markdown::summary(self.report, &has_comment, room, self.style)),
        )
    }
}
