//! Gives rendered documents the places that their parts have in the source.

use std::sync::Arc;

use super::{Manifest, Parsed};
use crate::model::Document;
use crate::source::{SourceFile, Span, Spanned};
use crate::yaml::{Entry, Node, Problem, Style, Tree, Value};

/// What a source file amounts to once it is rendered. Its suppression comments still count.
pub fn parsed(source: &Arc<SourceFile>, written: &Parsed, renderings: &[Arc<Manifest>]) -> Parsed {
    let start = source.line_span(0);
    let placed = |rendered: &Arc<Document>| {
        let original = original(written, rendered).map(Document::root);
        let root = relocated(
            rendered.root(),
            original,
            original.and_then(|it| it.entries().first()).map_or(start, |it| it.key.span),
        );
        // The source may not hold what a fix would edit.
        let tree = Tree { root, shared: vec![Span::new(0, source.text().len())], tags: Vec::new() };
        Document::read(source, tree, rendered.header.clone(), rendered.partial).map(Arc::new)
    };
    let all = || renderings.iter().map(|rendering| rendering.parsed());
    Parsed {
        documents: all().flat_map(|it| &it.documents).filter_map(placed).collect(),
        problems: all().flat_map(|it| &it.problems).map(|problem| Problem { span: start, ..problem.clone() }).collect(),
        is_rendered: true,
        ..written.clone()
    }
}

fn original<'a>(written: &'a Parsed, rendered: &Document) -> Option<&'a Document> {
    let of_kind =
        || written.documents.iter().filter(|it| it.header.kind == rendered.header.kind || it.header.kind.is_empty());
    let name = rendered.written_name();
    let by_pattern =
        || of_kind().filter(|it| it.name_pattern().matches(name)).max_by_key(|it| it.name_pattern().as_str().len());
    let only = || of_kind().next().filter(|_| of_kind().count() == 1);
    of_kind().find(|it| it.written_name() == name).or_else(by_pattern).or_else(only).map(Arc::as_ref)
}

/// What has no counterpart gets the place of the nearest key above it that has one.
fn relocated(node: &Node, original: Option<&Node>, fallback: Span) -> Node {
    let value = match &node.value {
        Value::Map(entries) => {
            let entry = |entry: &Entry| {
                let written = original.and_then(|it| it.entry(&entry.key));
                let span = written.map_or(fallback, |it| it.key.span);
                Entry {
                    key: Spanned { value: entry.key.value.clone(), span },
                    value: relocated(&entry.value, written.map(|it| &it.value), span),
                }
            };
            Value::Map(entries.iter().map(entry).collect())
        }
        Value::List(items) => {
            let written = original.map_or(&[][..], Node::items);
            let item = |(index, item): (usize, &Node)| {
                let same = label(item).and_then(|wanted| written.iter().find(|it| label(it) == Some(wanted)));
                let in_place = || {
                    written
                        .get(index)
                        .filter(|_| written.len() == items.len())
                        .or(written.first().filter(|it| written.len() == 1 && it.conditional))
                };
                let written = same.or_else(in_place);
                relocated(item, written, written.and_then(|it| it.entries().first()).map_or(fallback, |it| it.key.span))
            };
            Value::List(items.iter().enumerate().map(item).collect())
        }
        scalar => scalar.clone(),
    };
    let span = original.map(|it| it.span).filter(|span| !span.is_empty()).unwrap_or(fallback);
    Node { span, style: original.map_or(Style::Plain, |it| it.style), ..node.with_value(value) }
}

fn label(item: &Node) -> Option<&str> {
    item.as_str().or(item.get("name").as_str())
}
