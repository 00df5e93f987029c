//! `# admitlint: ignore[rule] reason`.

use crate::source::{SourceFile, Span, Spanned, Text};
use crate::yaml::Tree;

pub const MARKER: &str = "admitlint:";

#[derive(Clone, Debug)]
pub struct Suppression {
    /// From the `#` to the end of the line.
    pub comment: Span,
    /// Empty if the comment is not in the form that it should be.
    pub rules: Vec<Spanned<Text>>,
    pub reason: Text,
    /// Findings that start here are suppressed.
    pub covers: Span,
}

pub(super) fn read(file: &SourceFile, trees: &[Tree]) -> Vec<Suppression> {
    let mut strings = Vec::new();
    for tree in trees {
        tree.root.walk(&mut |node| strings.extend(node.as_str().map(|_| node.span)));
    }
    strings.sort();
    let is_in_string =
        |at: usize| strings[..strings.partition_point(|it| it.start() <= at)].last().is_some_and(|it| at < it.end());
    let text = file.text();
    let mut suppressions: Vec<Suppression> = Vec::new();
    for (at, _) in text.match_indices(MARKER) {
        let Some(before) = text[..at].trim_end_matches([' ', '\t']).strip_suffix('#') else { continue };
        let starts_comment = before.is_empty() || before.ends_with(|last: char| last.is_whitespace() || last == '#');
        if !starts_comment || is_in_string(at) || suppressions.last().is_some_and(|last| at < last.comment.end()) {
            continue;
        }
        let line = file.line_index(at);
        let comment = Span::new(before.len(), file.line_span(line).end());
        let (rules, reason) = directive(file, Span::new(at + MARKER.len(), comment.end())).unwrap_or_default();
        suppressions.push(Suppression { comment, rules, reason, covers: covered(file, trees, line) });
    }
    suppressions
}

fn directive(file: &SourceFile, after_marker: Span) -> Option<(Vec<Spanned<Text>>, Text)> {
    let rest = file.slice(after_marker).trim_start().strip_prefix("ignore")?.trim_start().strip_prefix('[')?;
    let (list, reason) = rest.split_once(']')?;
    let mut at = after_marker.end() - rest.len();
    let mut rules = Vec::new();
    for piece in list.split(',') {
        let start = at + piece.len() - piece.trim_start().len();
        at += piece.len() + 1;
        if !piece.trim().is_empty() {
            rules.push(Spanned { value: piece.trim().into(), span: Span::new(start, start + piece.trim().len()) });
        }
    }
    Some((rules, reason.trim_matches([' ', '\t', ':', '-']).into()))
}

fn is_content(line: &str) -> bool {
    let line = line.trim();
    !(line.is_empty()
        || line.starts_with('#')
        || line == "---"
        || line.starts_with("--- #")
        || line.starts_with("{{") && line.ends_with("}}"))
}

/// A comment covers its own line, or else the next, with all that is nested under it. Above a document it covers
/// the document.
fn covered(file: &SourceFile, trees: &[Tree], comment_line: usize) -> Span {
    let mut content = (comment_line..file.line_count()).filter(|&line| is_content(file.line(line)));
    let Some(first) = content.next() else { return Span::EMPTY };
    let document = trees.get(trees.partition_point(|tree| tree.root.span.start() < file.line_start(first)));
    if let Some(tree) = document.filter(|tree| file.line_index(tree.root.span.start()) == first) {
        return tree.root.span;
    }
    let indent = |line: usize| file.line(line).len() - file.line(line).trim_start().len();
    let is_item = |line: usize| file.line(line).trim_start().starts_with('-');
    // A list may stand at the indentation of its key.
    let is_nested = |&line: &usize| {
        indent(line) > indent(first) || indent(line) == indent(first) && is_item(line) && !is_item(first)
    };
    file.line_span(first).to(file.line_span(content.take_while(is_nested).last().unwrap_or(first)))
}
