//! YAML that parses, but not as it looks.

use std::collections::HashMap;

use crate::checks::Context;
use crate::source::{Edit, Fix, Safety, Span};
use crate::yaml::{Node, Style, edit};

pub fn duplicate_key(context: &mut Context) {
    let document = context.document;
    document.root().walk(&mut |node| {
        let entries = node.entries();
        let has_repeat = entries.len() > 16
            || entries
                .iter()
                .enumerate()
                .any(|(index, entry)| entries[..index].iter().any(|it| it.key.value == entry.key.value));
        if !has_repeat {
            return;
        }
        let mut seen = HashMap::new();
        for entry in entries.iter().filter(|entry| !entry.value.conditional) {
            // What a template prints between two keys may start another item of a list.
            let is_parted = |first: &Span| node.open && document.file.slice(first.to(entry.key.span)).contains("{{");
            if let Some(first) = seen.insert(entry.key.as_str(), entry.key.span).filter(|first| !is_parted(first)) {
                context
                    .report(
                        entry.key.span,
                        format!(
                            "`{}` is set twice in this map: strict clients refuse that, and others drop the first",
                            entry.key.value
                        ),
                    )
                    .related(document.locate(first), "this one is lost")
                    .help("merge the two");
            }
        }
    });
}

pub fn stray_tag(context: &mut Context) {
    let (document, file) = (context.document, context.file());
    for &tag in &document.tree.tags {
        let rest = file.slice(Span::new(tag.start(), file.line_span(file.line_index(tag.start())).end())).trim_end();
        let is_whole_value = |node: &Node| {
            node.span.end() == tag.start() + rest.len() && node.style == Style::Plain && node.span.start() > tag.start()
        };
        let can_quote = !rest.contains(" #")
            && (rest.len() == tag.range().len() || document.root().any(&mut |node| is_whole_value(node)));
        let edit = can_quote
            .then(|| Edit::replace(Span::new(tag.start(), tag.start() + rest.len()), edit::quoted(rest, true)));
        context
            .report(
                tag,
                format!(
                    "YAML reads `{}` as a tag and drops it, so the value is not what it looks like",
                    file.slice(tag)
                ),
            )
            .help("put the whole value in quotes")
            .fix(Fix::of(Safety::Unsafe, "add quotes", [edit]));
    }
}
