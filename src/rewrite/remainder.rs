//! A policy without some of its rules.

use crate::model::kyverno::{AUTOGEN_ANNOTATION, Autogen};
use crate::model::{Document, Object};
use crate::source::Span;
use crate::yaml::{Node, Style, to_yaml};

fn autogen_is_on(document: &Document) -> bool {
    matches!(&document.object, Object::KyvernoPolicy(policy) if matches!(policy.autogen, Autogen::On(_)))
}

/// The policy with only the rules that `keeps` picks by their index, and whether that took an annotation.
pub fn with_rules(document: &Document, keeps: impl Fn(usize) -> bool) -> Option<(Document, bool)> {
    let rules = document.root().at("spec.rules").items().iter().enumerate().filter(|(index, _)| keeps(*index));
    let root = document.root().with_at(&["spec", "rules"], Node::list(rules.map(|(_, rule)| rule.clone())));
    let part = document.with_root(root.clone(), false)?;
    // A rule that is gone may have been what kept autogen off.
    match autogen_is_on(&part) && !autogen_is_on(document) {
        true => Some((
            document.with_root(root.with_at(&["metadata", "annotations", AUTOGEN_ANNOTATION], "none".into()), false)?,
            true,
        )),
        false => Some((part, false)),
    }
}

/// It keeps the comments and the layout, where taking out lines is all that is needed.
pub fn text(document: &Document, converted: &[usize]) -> String {
    const HEADING: &str = "# The rules that were not converted. This takes the place of the original.\n";
    let Some((rest, is_annotated)) = with_rules(document, |index| !converted.contains(&index)) else {
        return String::new();
    };
    let (file, root, rules) = (&document.file, document.root(), document.root().at("spec.rules"));
    let is_plain = rules.style == Style::Block
        && document.tree.shared.is_empty()
        && file.line_before(root.span.start()).is_empty();
    let lines = |span: Span| file.line_index(span.start())..=file.line_index(span.end().saturating_sub(1));
    let starts_line = |rule: &Node| file.line_before(rule.span.start()).trim() == "-";
    if is_annotated || !is_plain || !rules.items().iter().all(starts_line) {
        return [HEADING, &to_yaml(rest.root())].concat();
    }
    let gone: Vec<_> =
        converted.iter().filter_map(|index| rules.items().get(*index)).map(|rule| lines(rule.span)).collect();
    let kept = lines(root.span).filter(|line| !gone.iter().any(|range| range.contains(line)));
    kept.fold(HEADING.to_owned(), |text, line| text + file.line(line) + "\n")
}
