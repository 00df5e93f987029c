//! Tests of a host's domain that admit look-alikes.

use super::images::{admitting_expressions, is_open_host, tests_that_admit};
use crate::checks::Context;
use crate::lang::cel::{Expr, ExprKind};
use crate::lang::pattern::{self, Key, Term};
use crate::model::expression::Expression;
use crate::source::Span;

pub fn loose_host_match(context: &mut Context) {
    let mut found: Vec<(Span, &str)> = Vec::new();
    for tree in context.kyverno_rules().iter().flat_map(|rule| rule.patterns()) {
        tree.walk(&mut |node| {
            let is_host = |key: Key| is_host_field(key.name) && !key.is_condition();
            let values = node.entries().iter().filter(|it| is_host(Key::parse(&it.key))).map(|it| &it.value);
            for value in values.flat_map(|it| it.items().iter().chain([it])) {
                let terms = pattern::alternatives(value.as_str().unwrap_or_default()).into_iter().flatten();
                let ends =
                    terms.filter_map(|term| if let Term::Is(glob) = term { glob.strip_prefix('*') } else { None });
                found.extend(ends.map(|end| (value.span, end)));
            }
        });
    }
    for expression in admitting_expressions(context) {
        for part in tests_that_admit(expression) {
            open_ended(context, expression, part);
            let Some((target, [end])) = part.as_method("endsWith") else { continue };
            let text = end.as_string().filter(|_| target.any(&mut names_host));
            found.extend(text.map(|text| (context.span_in(&expression.node, end.span), text)));
        }
    }
    for (span, domain) in found {
        if is_open_host(domain) && domain.starts_with(char::is_alphanumeric) {
            context
                .report(span, format!("this also admits `not{domain}`, which anyone can own"))
                .help(format!("test for the end `.{domain}`"));
        }
    }
}

/// A regular expression for a host that ends in a domain, but is not tied to the end of the name.
fn open_ended(context: &mut Context, expression: &Expression, test: &Expr) {
    let Some((target, [argument])) = test.as_method("matches") else { return };
    let ends_in_domain = |regex: &str| {
        let before = regex.trim_end_matches(|it: char| it.is_ascii_lowercase());
        before.len() < regex.len() && (before.ends_with("[.]") || before.ends_with("\\."))
    };
    let tests_end = expression.node.as_str().is_some_and(|text| text.contains("endsWith"));
    if argument.as_string().is_some_and(ends_in_domain) && target.any(&mut names_host) && !tests_end {
        let span = context.span_in(&expression.node, argument.span);
        context.report(span, "this also admits a longer name, in a domain that anyone can own").help("end it with `$`");
    }
}

fn is_host_field(name: &str) -> bool {
    matches!(name, "host" | "hosts" | "hostnames" | "dnsNames" | "externalName")
}

fn names_host(part: &Expr) -> bool {
    match &part.kind {
        ExprKind::Select { field, .. } => is_host_field(field),
        _ => part.as_ident().is_some_and(is_host_field),
    }
}
