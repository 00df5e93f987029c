//! What Kyverno refuses in the `{{ }}` and `$(…)` of a policy.

use std::cell::LazyCell;

use memchr::memmem;

use super::NO_BACKGROUND;
use crate::checks::Context;
use crate::checks::validity::refuse;
use crate::lang::jmespath::{self, has_word, mentions};
use crate::lang::unresolved_references;
use crate::model::kyverno::{Body, Policy, Rule};
use crate::source::{Severity, Span};
use crate::yaml::Node;

const REQUESTER: [&str; 5] =
    ["request.userInfo", "request.roles", "request.clusterRoles", "serviceAccountName", "serviceAccountNamespace"];

/// Kyverno accepts any expression that has one of these somewhere in its text.
const KNOWN_WORDS: [&str; 7] = ["request", "element", "image", "serviceAccountName", "target.", "@", "("];

/// Each expression in the strings and keys below a node, with the place of that string.
fn expressions(tree: &Node) -> Vec<(Span, &str)> {
    let mut found = Vec::new();
    tree.walk(&mut |node| {
        let keys = node.entries().iter().map(|entry| (entry.key.span, entry.key.as_str()));
        for (place, text) in keys.chain(node.as_str().map(|text| (node.span, text))).filter(|(_, it)| it.contains("{{"))
        {
            found.extend(jmespath::variables(text).into_iter().map(|span| (place, text[span.range()].trim())));
        }
    });
    found
}

/// Other tools' placeholders look like variables too, and are gone before Kyverno sees them.
pub fn forbid(context: &mut Context, rule: &Rule, tree: &Node, place: &str) {
    let names = || rule.context.iter().filter_map(|entry| entry.name.as_str());
    let is_kyvernos = |text: &str| text.contains("request.") || names().any(|name| text.starts_with(name));
    for (span, _) in expressions(tree).into_iter().filter(|(_, text)| is_kyvernos(text)) {
        refuse(context, span, format!("{place} can't have variables")).help("choose objects in `preconditions`");
    }
}

pub fn check(context: &mut Context, policy: &Policy) {
    let mutates_existing = policy.rules.iter().any(|rule| rule.mutate().is_some_and(|it| !it.targets.is_unset()));
    let has_no_requester = policy.background.is_default(true).is_yes() && policy.rules.complete && !mutates_existing;
    // `kubectl apply` keeps a copy of the whole policy in an annotation, which Kyverno passes over.
    let annotations = context.document.meta.node.get("annotations").entries().iter();
    let text = context.file().slice(context.document.root().span);
    let has = |sign: &str| memmem::find(text.as_bytes(), sign.as_bytes()).is_some();
    let (has_variables, has_references) = (has("{{"), has("$("));
    if has_variables && has_no_requester {
        let notes = annotations.filter(|it| !it.key.starts_with("kubectl.")).flat_map(|it| expressions(&it.value));
        requester(context, &notes.collect::<Vec<_>>());
    }
    for rule in policy.rules.iter() {
        let found = if has_variables { expressions(&rule.node) } else { Vec::new() };
        if has_no_requester {
            requester(context, &found);
        }
        if !matches!(rule.body, Body::VerifyImages(_))
            && (has_variables || has_references)
            && rule.node.is_fully_known()
        {
            unknown_starts(context, rule, &found);
            if has_references {
                references(context, rule);
            }
        }
    }
}

fn requester(context: &mut Context, expressions: &[(Span, &str)]) {
    if let Some((span, _)) =
        expressions.iter().find(|(_, text)| REQUESTER.iter().any(|name| text.contains(name) && mentions(text, name)))
    {
        refuse(context, *span, "this reads the requester while `background` is on, as it is by default")
            .help(NO_BACKGROUND);
    }
}

/// Kyverno judges an expression by its text, and so refuses some that would work.
fn unknown_starts(context: &mut Context, rule: &Rule, expressions: &[(Span, &str)]) {
    let lists = ["validate.foreach", "mutate.foreach", "mutate.targets", "generate.foreach"];
    let holders = lists.iter().flat_map(|path| rule.node.at(path).items()).chain([&rule.node]);
    let seen: Vec<&str> = holders.flat_map(context_names).collect();
    let is_known = |text: &str| {
        let unquoted = || text.replace('"', "");
        KNOWN_WORDS.iter().any(|word| text.contains(word)) || seen.iter().any(|name| unquoted().starts_with(name))
    };
    let defined = LazyCell::new(|| {
        let mut names = Vec::new();
        rule.node.walk(&mut |node| names.extend(context_names(node)));
        names
    });
    for (span, text) in expressions {
        if !is_known(text) && defined.iter().any(|name| has_word(text, name)) {
            refuse(context, *span, format!("Kyverno knows no variable `{text}`"))
                .help("start the expression with a name from the context of the rule, or of an outermost `foreach`");
        }
    }
}

fn context_names(holder: &Node) -> impl Iterator<Item = &str> {
    holder.get("context").items().iter().filter_map(|entry| entry.get("name").as_str())
}

fn references(context: &mut Context, rule: &Rule) {
    for (node, reference) in unresolved_references(&rule.node) {
        // One word, outside a sentence or a command, may be among a kustomization's `vars`.
        let may_be_filled_in = !reference.contains('/') && node.as_str().is_some_and(|text| !text.contains(' '));
        refuse(context, node.span, format!("`$({reference})` refers to another value of the rule, and there is none"))
            .severity(if may_be_filled_in { Severity::Warning } else { Severity::Error })
            .help("to keep it as text, write `\\$(`");
    }
}
