//! Patterns that Kyverno reads otherwise than they look.

use super::bounds::{Bound, always_any, never_all};
use crate::checks::{Context, paths};
use crate::kube::Quantity;
use crate::lang::Glob;
use crate::lang::pattern::{self, Anchor, Key, Term};
use crate::model::kyverno::{Check, Condition, Operator, Rule};
use crate::scope::{Attribute, Scope};
use crate::source::{Edit, Fix, Safety, Severity};
use crate::yaml::{Entry, Node, Value, edit};

pub fn misleading_pattern(context: &mut Context) {
    paths::check(context);
    for rule in context.kyverno_rules() {
        rule.patterns().into_iter().for_each(|pattern| walk(context, pattern, None));
        for check in rule.checks() {
            match check {
                Check::Pattern(pattern) => only_conditions(context, pattern),
                Check::AnyPattern(patterns) => alternatives(context, rule, patterns),
                Check::Deny(conditions) => conditions.iter().for_each(|it| on_all_items(context, it)),
                _ => {}
            }
        }
    }
}

/// A denial that needs every item of a list to be at fault.
fn on_all_items(context: &mut Context, condition: &Condition) {
    let is_list = |key: &str| ["[]", "[*]", "IPs", "Modes", "Ranges"].iter().any(|sign| key.contains(sign));
    let (message, help) = match condition.operator.known().map(|it| it.value) {
        _ if !condition.key.as_str().is_some_and(is_list) || condition.value.items().is_empty() => return,
        Some(Operator::AllNotIn) => (
            "this denies only when no item is on the list, so one allowed item lets all others through",
            "for a list of what is allowed, use `AnyNotIn`",
        ),
        Some(Operator::AllIn) => (
            "this denies only when every item is on the list, so one harmless item lets all others through",
            "for a list of what is forbidden, use `AnyIn`",
        ),
        _ => return,
    };
    context.report(condition.node.get("operator").span, message).severity(Severity::Advice).help(help);
}

fn walk(context: &mut Context, node: &Node, parent: Option<Key>) {
    if let ([_, second, ..], false) = (
        node.items(),
        parent.is_some_and(|key| key.anchor == Some(Anchor::Existence))
            || node.items().first().is_some_and(|it| it.is_list() || it.conditional),
    ) {
        let help =
            if second.is_map() { "merge the items into one" } else { "write alternatives as one string: `a | b`" };
        context
            .report(
                second.span,
                "Kyverno tests every item against the first entry of a list, and passes over the others",
            )
            .help(help);
    }
    node.items().iter().for_each(|item| walk(context, item, None));
    for entry in node.entries() {
        let key = Key::parse(&entry.key);
        if Glob::has_wildcard(key.name) && !key.name.contains("{{") && parent.is_some_and(|it| !is_metadata_map(it)) {
            context
                .report(
                    entry.key.span,
                    "a key is a glob only under `labels` and `annotations`, and here it is plain text",
                )
                .severity(Severity::Warning)
                .help("go through the keys with `keys()` in a `deny` condition");
        }
        match key.anchor {
            Some(Anchor::Negation) => negation(context, entry, parent),
            _ => {
                value(context, entry, key, parent);
                walk(context, &entry.value, Some(key));
            }
        }
    }
}

fn is_metadata_map(key: Key) -> bool {
    matches!(key.name, "labels" | "annotations")
}

fn negation(context: &mut Context, entry: &Entry, parent: Option<Key>) {
    if parent.is_some_and(is_metadata_map) && matches!(entry.value.value, Value::Null | Value::Int(_) | Value::Bool(_))
    {
        let span = entry.value.span;
        let edit = (!context.file().slice(span).is_empty()).then(|| Edit::replace(span, "\"null\""));
        context
            .report(
                entry.key.span,
                "Kyverno drops a label or annotation whose pattern is no string, so this forbids nothing",
            )
            .severity(Severity::Warning)
            .help("write `\"null\"`, in quotes")
            .fix(Fix::of(Safety::Unsafe, "write `\"null\"`", [edit]));
        return;
    }
    let is_customary = matches!(entry.value.as_str(), Some("null" | "nil" | "" | "*" | "?*" | "*?"))
        || matches!(entry.value.value, Value::Null | Value::Unknown);
    // An empty value is often only there because the key needs one.
    let is_placeholder = entry.value.as_int() == Some(0);
    if !is_customary {
        context
            .report(
                entry.key.span.to(entry.value.span),
                "`X(…)` forbids the field whatever its value is: the value written here is never read",
            )
            .severity(Severity::Warning)
            .advice_if(is_placeholder)
            .help("to forbid one value, write `=(field): \"!value\"`");
    }
}

fn value(context: &mut Context, entry: &Entry, key: Key, parent: Option<Key>) {
    let (node, Some(text)) = (&entry.value, entry.value.as_str().filter(|text| !text.contains("{{"))) else { return };
    if text == "*" && key.anchor.is_none() && parent.is_some_and(is_metadata_map) {
        context
            .report(node.span, "`*` also accepts an empty value")
            .severity(Severity::Advice)
            .help("write `?*` to ask for at least one character")
            .fix(Fix::of(Safety::Unsafe, "write `?*`", [edit::replace_text(node, "?*")]));
    }
    if !text.contains(['|', '&', '<', '>', '^']) {
        return;
    }
    let alternatives = pattern::alternatives(text);
    if let Some((message, help)) = misreading(&alternatives) {
        context.report(node.span, message).help(help);
        return;
    }
    let negated: Vec<&str> = alternatives
        .iter()
        .filter_map(|terms| if let [Term::IsNot(it)] = terms[..] { Some(it) } else { None })
        .collect();
    let are_disjoint = |globs: &[&str]| {
        let fits = |glob: &&str| Scope::fits(Attribute::User, glob);
        globs.len() > 1
            && globs.iter().all(|it| !it.starts_with(|first: char| first.is_ascii_digit()))
            && Scope::all(globs.iter().map(fits)).is_certainly_empty()
    };
    let required: Vec<&str> =
        alternatives[0].iter().filter_map(|term| if let Term::Is(it) = term { Some(*it) } else { None }).collect();
    let (message, swapped) = if are_disjoint(&negated) {
        (
            "every value differs from one of these, so this always passes",
            (negated.len() == alternatives.len()).then(|| text.replace('|', "&")),
        )
    } else if alternatives.len() == 1
        && are_disjoint(&required)
        && required.iter().all(|it| !it.is_empty() && !Glob::has_wildcard(it))
    {
        ("no value equals all of these, so this never passes", Some(text.replace('&', "|")))
    } else {
        return;
    };
    let fix = swapped
        .as_ref()
        .and_then(|it| Fix::of(Safety::Unsafe, format!("write `{it}`"), [edit::replace_text(node, it)]));
    context.report(node.span, message).suggest(swapped).fix(fix);
}

/// The bound of `>5` or `<=1Gi`. One in `m`, which may mean minutes, is left alone.
fn bound(term: &Term) -> Option<Bound> {
    let Term::Ordered(order, limit) = term else { return None };
    Some(Bound::new(*order, Quantity::parse(limit).filter(|_| !limit.ends_with('m'))?.as_float()))
}

fn misreading(alternatives: &[Vec<Term>]) -> Option<(&'static str, &'static str)> {
    let lone = || alternatives.iter().filter_map(|terms| if let [only] = &terms[..] { Some(only) } else { None });
    let has = |test: fn(&Term) -> bool| alternatives.iter().flatten().any(test);
    if has(|term| matches!(term, Term::Is(it) | Term::IsNot(it) if paths::is_anchored_regex(it))) {
        Some((
            "a pattern is a glob, so this regular expression is taken letter by letter",
            "use `regex_match` in a `deny` condition",
        ))
    } else if has(
        |term| matches!(term, Term::Ordered(_, it) if it.ends_with(['B', 'b', 'K']) && it.contains(|digit: char| digit.is_ascii_digit())),
    ) {
        Some(("this limit is no quantity, so nothing is within it", "the units are such as `M`, `Mi`, `G` and `Gi`"))
    } else if alternatives.iter().all(|terms| never_all(&terms.iter().filter_map(bound).collect::<Vec<_>>())) {
        Some(("no number is within these limits, so this never passes", "join them with `|`, or swap the limits"))
    } else if always_any(&lone().filter_map(bound).collect::<Vec<_>>()) {
        Some(("every number is within one of these limits, so this always passes", "join them with `&`"))
    } else {
        (alternatives.len() > 1 && lone().any(|term| *term == Term::Is("*")))
            .then_some(("`*` fits every value, so the other alternatives make no difference", "remove it"))
    }
}

/// Whether a pattern demands something of a value, beyond the maps on the way to it.
pub fn has_demand(node: &Node) -> bool {
    let demands = |entry: &Entry| match Key::parse(&entry.key) {
        key if key.is_condition() => false,
        Key { anchor: Some(Anchor::Negation | Anchor::Existence), .. } => true,
        _ => has_demand(&entry.value),
    };
    match &node.value {
        Value::Map(entries) => node.open || entries.is_empty() || entries.iter().any(demands),
        Value::List(items) => items.first().is_none_or(has_demand),
        _ => true,
    }
}

fn only_conditions(context: &mut Context, pattern: &Node) {
    let mut first = None;
    pattern
        .walk(&mut |node| first = first.or(node.entries().iter().find(|entry| Key::parse(&entry.key).is_condition())));
    if let Some(entry) = first.filter(|_| !has_demand(pattern)) {
        context
            .report(
                entry.key.span,
                "this pattern has only conditions, and an object that does not meet them is skipped, not failed",
            )
            .severity(Severity::Warning)
            .help("to test a field where it is set, write `=(field)`");
    }
}

/// The keys that lead to each scalar of a pattern.
fn leaves<'n>(node: &'n Node, path: &mut Vec<Key<'n>>, found: &mut Vec<(Vec<Key<'n>>, &'n Node)>) {
    node.items().iter().for_each(|item| leaves(item, path, found));
    for entry in node.entries() {
        path.push(Key::parse(&entry.key));
        if entry.value.is_map() || entry.value.is_list() {
            leaves(&entry.value, path, found)
        } else {
            found.push((path.clone(), &entry.value))
        }
        path.pop();
    }
}

fn alternatives(context: &mut Context, rule: &Rule, patterns: &Node) {
    let of_each = |pattern| {
        let mut found = Vec::new();
        leaves(pattern, &mut Vec::new(), &mut found);
        found
    };
    let all: Vec<_> = patterns.items().iter().map(of_each).collect();
    if all.len() < 2 || !patterns.is_fully_known() {
        return;
    }
    let names = |path: &[Key]| path.iter().map(|key| key.name).collect::<Vec<_>>().join(".");
    let is_prohibition = |(path, value): &(Vec<Key>, &Node)| match path.last().and_then(|key| key.anchor) {
        Some(Anchor::Negation) => true,
        Some(Anchor::Equality) => {
            value.as_bool() == Some(false) || value.as_str().is_some_and(|it| it == "false" || it.starts_with('!'))
        }
        _ => false,
    };
    let mut seen = std::collections::HashSet::new();
    if all.iter().all(|found| !found.is_empty() && found.iter().all(is_prohibition))
        && all.iter().flatten().all(|(path, _)| seen.insert(path.last().map(|key| key.name)))
    {
        context
            .report(patterns.span, "each alternative forbids something else, and one that fits is enough, so an object fails only if it does all of them")
            .severity(Severity::Warning)
            .help("put the prohibitions in one `pattern`");
    }
    let is_checked_elsewhere = |name: &str| {
        context
            .kyverno_rules()
            .iter()
            .any(|other| !std::ptr::eq(other, rule) && context.file().slice(other.node.span).contains(name))
    };
    let pod_level = all
        .iter()
        .filter(|found| !found.iter().any(|(path, _)| path.iter().any(|key| key.name == "containers")))
        .flatten();
    let is_overridable = |(path, _): &&(Vec<Key>, &Node)| {
        let field = names(path).strip_prefix("spec.securityContext.").map(str::to_owned);
        field.is_some_and(|field| {
            !is_checked_elsewhere(&field)
                && all
                    .iter()
                    .flatten()
                    .any(|(other, _)| names(other) == format!("spec.containers.securityContext.{field}"))
        })
    };
    if let Some((_, value)) = pod_level.into_iter().find(is_overridable) {
        context
            .report(value.span, "this alternative passes on the Pod's setting alone, which any container can override")
            .severity(Severity::Warning)
            .help("in the same alternative, test the containers' own setting with `=(…)`");
    }
}
