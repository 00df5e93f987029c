//! Checks that one good item of a list satisfies, whatever the others hold.

use crate::checks::Context;
use crate::checks::paths::Class;
use crate::lang::cel::{Expr, ExprKind, Literal};
use crate::source::{Severity, Span};
use crate::yaml::Entry;

/// Each read that is tried costs a pass over the document.
const MAX_TRIED: usize = 32;

/// A list of which only `[0]` is read.
pub(super) fn only_first(context: &mut Context) {
    let (file, text) = (context.file(), context.file().slice(context.document.root().span));
    if !text.contains("[0]") {
        return;
    }
    // An object has one controller, which is its first owner as a rule.
    let lists = context.reads.iter().filter(|read| {
        read.name != "ownerReferences"
            && read
                .found
                .as_ref()
                .is_some_and(|it| it.class() == Some(Class::List) && it.item().class() == Some(Class::Map))
    });
    let is_first = |end: usize| file.text().get(end..).is_some_and(|after| after.starts_with("[0]"));
    let goes_through_lists = ["size(", "length(", ".all(", ".exists(", "[]", "[_]"].iter().any(|it| text.contains(it));
    let is_seen_to = |name: &str| goes_through_lists && context.reads.iter().filter(|it| it.name == name).count() > 1;
    let in_message = |span: Span| {
        let has_it = |entry: &Entry| entry.key.starts_with("message") && entry.value.span.contains(span);
        context.document.root().any(&mut |node| node.entries().iter().any(has_it))
    };
    let first_only = lists.map(|read| (read.span(file), read.name.clone())).filter(|(span, _)| is_first(span.end()));
    let found = first_only.take(MAX_TRIED).find(|(span, name)| !is_seen_to(name) && !in_message(*span));
    if let Some((span, name)) = found {
        context
            .report(span, format!("this looks only at the first of the `{name}`"))
            .advice_if(name != "containers")
            .help("go through all of them");
    }
}

pub(super) fn one_is_enough(context: &mut Context) {
    for expression in context.validations() {
        let Some(tree) = expression.tree() else { continue };
        let (test, message, help) = match (lone_exists(tree), negated_all(tree)) {
            (Some(test), _) => (test, "with `exists`, one good item lets all the others through", "use `all`"),
            (_, Some(test)) => (test, "with `!` and `all`, one good item lets all the others through", "use `exists`"),
            _ => continue,
        };
        let span = context.span_in(&expression.node, test.span);
        context.report(span, message).severity(Severity::Advice).help(help);
    }
}

fn lone_exists(tree: &Expr) -> Option<&Expr> {
    let (list, [_, test]) = tree.as_method("exists")? else { return None };
    let names = |tree: &Expr, name: &str| {
        tree.any(&mut |it| matches!(&it.kind, ExprKind::Select { field, .. } if field.value == name))
    };
    let is_one_by_name = names(test, "name") || test.any(&mut |it| it.kind == ExprKind::Literal(Literal::Null));
    let is_safeguard = names(test, "image") || names(test, "securityContext") || test.any(&mut counts_signatures);
    ((names(list, "containers") && is_safeguard || names(test, "host")) && !is_one_by_name).then_some(test)
}

pub fn counts_signatures(part: &Expr) -> bool {
    matches!(&part.kind, ExprKind::Call { function, .. } if function.starts_with("verify") && function.ends_with("Signatures"))
}

fn negated_all(tree: &Expr) -> Option<&Expr> {
    match &tree.kind {
        ExprKind::Or(parts) | ExprKind::And(parts) => parts.iter().find_map(negated_all),
        ExprKind::Not(inner) => inner.as_method("all")?.1.last(),
        _ => None,
    }
}
