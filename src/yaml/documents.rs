//! Splits a file into documents, so that a fault in one leaves the others readable.

use std::borrow::Cow;

use super::action::{self, Role};
use super::build::Builder;
use super::template::{self, Branches, Mask};
use super::{Entry, Node, OffsetMap, Value};
use crate::source::{Span, Spanned};

/// One document.
#[derive(Clone, Debug)]
pub struct Tree {
    pub root: Node,
    /// Anchored nodes and aliases: an edit there would change more than one place.
    pub shared: Vec<Span>,
    /// Tags that YAML does not define, which Kubernetes drops.
    pub tags: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    Syntax,
    /// The input is past a stated limit.
    Limit,
    /// The template may print valid YAML, but can't be read without running it.
    Template,
}

/// Why a document could not be read.
#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: ProblemKind,
    pub span: Span,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Stream {
    pub trees: Vec<Tree>,
    pub problems: Vec<Problem>,
    /// The template actions and placeholders, in order.
    pub actions: Vec<Span>,
    /// Whether it is a Go or Jinja template, as opposed to YAML that at most has placeholders.
    pub is_template: bool,
}

/// Reads YAML or JSON. Documents that `keep` turns down are dropped as they are read, to save memory.
pub fn parse(text: &str, keep: &dyn Fn(&Node) -> bool) -> Stream {
    let text = without_json_tabs(text);
    if !action::is_template(&text) {
        let plain = read(&text, false, Branches::All, keep);
        let Some(span) = plain.problems.first().map(|problem| problem.span) else { return plain };
        let line = line_at(&text, span);
        if action::has_bracketed_action(line) {
            let (kind, message) = (ProblemKind::Template, "the file has `[[ ]]` for its braces".into());
            return Stream { problems: vec![Problem { kind, span, message }], is_template: true, ..Stream::default() };
        } else if !has_foreign_braces(line) {
            return plain;
        }
    }
    let all = read(&text, true, Branches::All, keep);
    let has_alternatives = |tree: &Tree| tree.root.entry("kind").is_some_and(|kind| kind.value.conditional);
    if all.problems.is_empty() && !all.trees.iter().any(has_alternatives) {
        return all;
    }
    let first = read(&text, true, Branches::First, keep);
    if first.problems.len() <= all.problems.len() { first } else { all }
}

/// Reads JSON or YAML 1.2 that is only data: nothing in it is a template's action or a placeholder.
pub fn parse_data(text: &str) -> Stream {
    read_unmasked(text, true)
}

/// Reads a file as Kubernetes' tools do, with nothing taken for a template's action or a placeholder.
pub fn parse_literally(text: &str) -> Stream {
    read_unmasked(text, false)
}

fn read_unmasked(text: &str, has_strict_booleans: bool) -> Stream {
    let (text, mask, mut stream) = (without_json_tabs(text), Mask::default(), Stream::default());
    let mut builder = Builder::new(&text, &mask);
    builder.has_strict_booleans = has_strict_booleans;
    for part in parts(&text) {
        let parsed = builder.parse(part, &mut |tree| stream.trees.push(tree));
        stream.problems.extend(parsed.err());
    }
    stream
}

/// JSON may be indented with tabs, which no JSON string can hold.
fn without_json_tabs(text: &str) -> Cow<'_, str> {
    let is_tabbed_json = text.trim_start().starts_with(['{', '[']) && text.contains('\t');
    if is_tabbed_json { Cow::Owned(text.replace('\t', " ")) } else { Cow::Borrowed(text) }
}

/// Reads the documents that a string holds, with the spans that they have in the file.
pub fn parse_embedded(string: &Node, file_text: &str) -> Stream {
    let mut stream = parse(string.as_str().unwrap_or_default(), &|_| true);
    let offsets = OffsetMap::of_scalar(string, file_text);
    for tree in &mut stream.trees {
        tree.root = relocated(&tree.root, &offsets);
        tree.tags.iter_mut().for_each(|tag| *tag = offsets.span(*tag));
        // Edits are worked out for YAML, not for YAML inside a string.
        tree.shared = vec![string.span];
    }
    stream.problems.iter_mut().for_each(|problem| problem.span = offsets.span(problem.span));
    stream
}

fn relocated(node: &Node, offsets: &OffsetMap) -> Node {
    let entry = |entry: &Entry| Entry {
        key: Spanned { value: entry.key.value.clone(), span: offsets.span(entry.key.span) },
        value: relocated(&entry.value, offsets),
    };
    let value = match &node.value {
        Value::List(items) => Value::List(items.iter().map(|item| relocated(item, offsets)).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
        scalar => scalar.clone(),
    };
    Node { span: offsets.span(node.span), ..node.with_value(value) }
}

fn line_at(text: &str, span: Span) -> &str {
    let start = text.get(..span.start()).and_then(|before| before.rfind('\n')).map_or(0, |at| at + 1);
    text[start..].lines().next().unwrap_or_default()
}

/// Whether a line has unquoted braces that are not Kyverno's, as Ansible writes them.
fn has_foreign_braces(line: &str) -> bool {
    line.split_once("{{")
        .is_some_and(|(before, after)| !before.contains(['"', '\'']) && !action::is_kyverno_expression(after))
}

fn read(text: &str, is_template: bool, branches: Branches, keep: &dyn Fn(&Node) -> bool) -> Stream {
    let actions = action::scan(text, is_template);
    let (masked, mask) = if actions.is_empty() {
        (Cow::Borrowed(text), Mask::default())
    } else {
        let (masked, mask) = template::mask(text, &actions, branches);
        (Cow::Owned(masked), mask)
    };
    let mut stream = Stream {
        is_template: actions.iter().any(|action| action.role != Role::Placeholder),
        actions: actions.iter().map(|action| action.span).collect(),
        ..Stream::default()
    };
    let mut builder = Builder::new(&masked, &mask);
    for part in parts(&masked) {
        let mut emit = |tree: Tree| stream.trees.extend(keep(&tree.root).then_some(tree));
        if let Err(mut problem) = builder.parse(part, &mut emit) {
            if stream.is_template && problem.kind == ProblemKind::Syntax {
                problem.kind = ProblemKind::Template;
            }
            stream.problems.push(problem);
        }
    }
    stream
}

/// The text between `---` lines, which is how kubectl splits a file before it parses.
fn parts(text: &str) -> Vec<Span> {
    let mut parts = Vec::new();
    let mut start = 0;
    for at in memchr::memmem::find_iter(text.as_bytes(), "---") {
        let (before, after) = (text[..at].trim_end_matches('\u{feff}'), &text[at + 3..]);
        if at < start || !(before.is_empty() || before.ends_with(['\n', '\r'])) {
            continue;
        }
        let line_rest = &after[..after.find(['\n', '\r']).unwrap_or(after.len())];
        let is_bare = line_rest.trim().is_empty() || line_rest.trim_start().starts_with('#');
        let is_marker = is_bare || line_rest.starts_with([' ', '\t']);
        if is_marker {
            let part = &text[start.min(before.len())..before.len()];
            // A directive is no document of its own, and only says what is assumed anyway.
            let directive = part.trim_end().rsplit(['\n', '\r']).next().filter(|line| line.starts_with("%YAML"));
            let end = directive.map_or(before.len(), |line| start + part.trim_end().len() - line.len());
            parts.push(Span::new(start, end));
            start =
                if is_bare { text.len() - after[line_rest.len()..].trim_start_matches(['\r', '\n']).len() } else { at };
        }
    }
    parts.push(Span::new(start, text.len()));
    parts
}
