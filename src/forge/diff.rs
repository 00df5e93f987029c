//! Which lines of a pull request can take a comment.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use similar::{Algorithm, DiffOp};

/// A pull request's diff as its forge shows it, by the new path of each file.
#[derive(Debug, Default)]
pub struct Diff(HashMap<String, FileDiff>);

#[derive(Debug)]
pub(super) struct FileDiff {
    pub old_path: String,
    /// By their number at the head.
    lines: BTreeMap<usize, Line>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line {
    hunk: usize,
    /// `None` for an added line.
    pub old_number: Option<usize>,
}

impl Diff {
    pub(super) fn add(&mut self, old_path: &str, new_path: &str, hunks: &str) {
        let (mut lines, mut hunk, mut old, mut new) = (BTreeMap::new(), 0, 0usize, 0usize);
        for line in hunks.split('\n') {
            let (has_old, has_new) = (line.starts_with([' ', '-']), line.starts_with([' ', '+']));
            if let Some(starts) = hunk_starts(line) {
                (hunk, (old, new)) = (hunk + 1, starts);
            } else if hunk > 0 && has_new {
                lines.insert(new, Line { hunk, old_number: has_old.then_some(old) });
            }
            (old, new) = (old.saturating_add(has_old.into()), new.saturating_add(has_new.into()));
        }
        self.0.insert(new_path.to_owned(), FileDiff { old_path: old_path.to_owned(), lines });
    }

    /// Reads what `git diff` prints.
    pub(super) fn parse(text: &str) -> Diff {
        let mut diff = Diff::default();
        for file in text.split("\ndiff --git ") {
            let path = |lead: &str| file.lines().find_map(|line| line.strip_prefix(lead)).and_then(header_path);
            if let Some(new) = path("+++ ") {
                diff.add(path("--- ").as_ref().unwrap_or(&new), &new, file);
            }
        }
        diff
    }

    pub(super) fn file(&self, path: &str) -> Option<&FileDiff> {
        self.0.get(path)
    }
}

impl FileDiff {
    /// The last of some lines, if one hunk shows them all.
    pub fn showing(&self, lines: &RangeInclusive<usize>) -> Option<Line> {
        let (first, last) = (self.lines.get(lines.start())?, self.lines.get(lines.end())?);
        (first.hunk == last.hunk).then_some(*last)
    }
}

/// The first old and new line of `@@ -1,2 +3,4 @@`.
fn hunk_starts(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    start(old).zip(start(new))
}

/// The path in `b/path`, which git puts in quotes if it is unusual. `None` for `/dev/null`.
fn header_path(text: &str) -> Option<String> {
    let text = text.trim_end_matches('\t');
    let path = text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map_or_else(|| text.to_owned(), unquoted);
    path.strip_prefix("a/").or(path.strip_prefix("b/")).map(str::to_owned)
}

fn unquoted(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.bytes());
    while let Some(byte) = rest.next() {
        bytes.extend(match (byte == b'\\').then(|| rest.next()).flatten() {
            Some(first @ b'0'..=b'3') => Some(rest.by_ref().take(2).fold(first & 3, |sum, digit| sum << 3 | digit & 7)),
            Some(b't') => Some(b'\t'),
            Some(b'n') => Some(b'\n'),
            escaped => escaped.or(Some(byte)),
        });
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// From the lines of a checked file to those of the pull request's head. They differ when CI checks out a merge.
#[derive(Debug, Default)]
pub struct LineMap(Vec<Option<usize>>);

impl LineMap {
    pub fn between(checked: &str, head: &str) -> LineMap {
        let (checked, head): (Vec<&str>, Vec<&str>) = (checked.lines().collect(), head.lines().collect());
        let mut map = vec![None; checked.len()];
        for operation in similar::capture_diff_slices(Algorithm::Myers, &checked, &head) {
            if let DiffOp::Equal { old_index, new_index, len } = operation {
                map.iter_mut().skip(old_index).take(len).zip(new_index + 1..).for_each(|(it, line)| *it = Some(line));
            }
        }
        LineMap(map)
    }

    /// `None` unless the head has the same lines, with nothing between them.
    pub(super) fn at_head(&self, lines: &RangeInclusive<usize>) -> Option<RangeInclusive<usize>> {
        let mapped = self.0.get(lines.start().checked_sub(1)?..*lines.end())?;
        let first = (*mapped.first()?)?;
        mapped.iter().zip(first..).all(|(it, line)| *it == Some(line)).then(|| first..=first + mapped.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_knows_its_hunk_and_its_old_number() {
        let diff = Diff::parse(concat!(
            "diff --git a/gone b/gone\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n",
            "diff --git a/o \"b/\\303\\251 \\\"\"\n--- a/o\n+++ \"b/\\303\\251 \\\"\"\t\n",
            "@@ -1,2 +1,3 @@\n a\n----\n+++ b/x\n+c\n\\ No newline at end of file\n@@ -9 +10 @@ key\n d\n",
        ));
        let file = diff.file("é \"").unwrap();
        let old_number = |lines| file.showing(&lines).map(|line| line.old_number);
        assert_eq!(
            [1..=1, 1..=3, 4..=4, 3..=10, 10..=10].map(old_number),
            [Some(Some(1)), Some(None), None, None, Some(Some(9))]
        );
        assert_eq!((file.old_path.as_str(), diff.0.len()), ("o", 1));
    }

    #[test]
    fn lines_that_a_merge_moved_are_found_at_the_head() {
        let map = LineMap::between("merged\r\na\r\nb\r\nc\r\n", "a\nb\nextra\nc\n");
        assert_eq!(
            [1..=1, 2..=3, 3..=4, 4..=4, 5..=5].map(|it| map.at_head(&it)),
            [None, Some(1..=2), None, Some(4..=4), None]
        );
    }
}
