//! The parameters that a template's Rego takes for the allowed starts of an image's name.

use crate::lang::rego::syntax::{Statement, Term, TermKind, Tree};
use crate::source::Text;

/// Those whose test a `violation` negates: in place, through a function, or over a list of results.
pub(super) fn allowed_prefixes(tree: &Tree) -> Vec<Text> {
    let mut found = Vec::new();
    for body in tree.bodies_of("violation") {
        for statement in body {
            let Statement::Not(term @ Term { kind: TermKind::Call(name, arguments), .. }) = statement else { continue };
            let results = match arguments.first().map(|it| &it.resolved(body).kind) {
                Some(TermKind::Comprehension { body, .. }) if name == "any" => Some(&body[..]),
                _ => None,
            };
            found.extend(prefix_parameter(term, body));
            for inner in tree.bodies_of(name).chain(results) {
                found.extend(inner.iter().filter_map(|it| prefix_parameter(it.holding()?, inner)));
            }
        }
    }
    found.sort();
    found.dedup();
    found
}

fn prefix_parameter(term: &Term, body: &[Statement]) -> Option<Text> {
    match &term.kind {
        TermKind::Operator("=" | ":=", sides) => prefix_parameter(&sides[1], body),
        TermKind::Call(name, arguments) if matches!(name.as_str(), "startswith" | "strings.any_prefix_match") => {
            let [subject, prefix] = &arguments[..] else { return None };
            let prefix = prefix.resolved(body);
            prefix
                .iterated()
                .unwrap_or(prefix)
                .parameter()
                .filter(|_| subject.dotted().is_some_and(|it| it.ends_with("image")))
        }
        _ => None,
    }
}
