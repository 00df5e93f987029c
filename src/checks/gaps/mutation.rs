//! Mutations and deletions that do more than they were meant to.

use crate::checks::Context;
use crate::checks::logic::patterns::has_demand;
use crate::checks::paths::{Class, Matched};
use crate::kube::{Kind, Operation, kinds_that_fix};
use crate::lang::cel::ExprKind;
use crate::lang::jmespath;
use crate::lang::pattern::Key;
use crate::model::Object;
use crate::model::cel_policy::Flavor;
use crate::model::kyverno::{Foreach, Form, Patch, Rule};
use crate::scope::{Attribute, Scope};
use crate::source::{Edit, Fix, Safety, Severity, Span};
use crate::yaml::{self, Node};

fn on_update(scope: Scope) -> Scope {
    scope.intersect(Scope::operations(&[Operation::Update])).intersect(Scope::equals(Attribute::Subresource, ""))
}

/// Reports the first field of `spec` that a matched kind does not let an update change.
fn check_immutable<'f>(
    context: &mut Context,
    mut fields: impl Iterator<Item = (&'f str, Span)>,
    (matched, matching): (Scope, Span),
) {
    let is_updated = |name: &&str| {
        Kind::built_in(name).is_some_and(|kind| matched.may_concern(kind))
            && on_update(matched.clone()).intersect(Scope::equals(Attribute::Kind, name)).is_empty().is_no()
    };
    let fixed = |(field, span)| Some((field, span, kinds_that_fix(field).find(is_updated)?));
    let Some((field, span, kind)) = fields.find_map(fixed) else { return };
    let matching = context.document.locate(matching);
    context
        .report(span, format!("`{field}` can't change in a {kind}, so this fails every update of those that were there before the policy"))
        .severity(Severity::Advice)
        .related(matching, "this takes in UPDATE")
        .help("match only CREATE");
}

pub fn risky_mutation(context: &mut Context) {
    crate::checks::paths::check(context);
    for rule in context.kyverno_rules() {
        let Some(mutate) = rule.mutate().filter(|mutate| mutate.targets.is_unset()) else { continue };
        let matched = || rule.selected().intersect(rule.preconditions_scope());
        match &mutate.patch {
            Patch::StrategicMerge(patch) => {
                wildcard_names(context, patch);
                let keys = patch
                    .get("spec")
                    .entries()
                    .iter()
                    .filter(|entry| has_demand(&entry.value))
                    .map(|entry| (Key::parse(&entry.key), entry.key.span));
                let changed = keys.filter(|(key, _)| !key.is_condition()).map(|(key, span)| (key.name, span));
                let listed = rule.matches.filters.iter().find_map(|filter| filter.operations.find("UPDATE"));
                check_immutable(context, changed, (matched(), listed.map_or(rule.matches.key_span, |it| it.span)));
            }
            Patch::Foreach(entries) => entries.iter().for_each(|entry| foreign_index(context, entry)),
            Patch::Json(text) if rule.preconditions.node.is_absent() => json_patch(context, rule, text),
            _ => {}
        }
    }
    let Some(policy) = context.cel_policy() else { return };
    for expression in policy.effects.iter().map(|effect| effect.expression()) {
        let fields = expression.tree().and_then(|tree| {
            tree.find_map(&mut |part| match &part.kind {
                ExprKind::Struct { name, fields } if name == "Object.spec" => Some(fields),
                _ => None,
            })
        });
        let changed = fields
            .into_iter()
            .flatten()
            .map(|(field, _)| (field.as_str(), context.span_in(&expression.node, field.span)));
        let changed: Vec<_> = changed.collect();
        check_immutable(context, changed.into_iter(), (policy.scope(), policy.constraints.rules.span));
    }
}

fn wildcard_names(context: &mut Context, patch: &Node) {
    patch.walk(&mut |node| {
        for entry in node
            .items()
            .iter()
            .filter_map(|item| item.entry("name"))
            .filter(|entry| matches!(entry.value.as_str(), Some("*" | "?*")))
        {
            context
                .report(
                    entry.key.span.to(entry.value.span),
                    "without an anchor this adds an item with that very name, and changes none of the others",
                )
                .suggest(Some("(name)"))
                .fix(Fix::of(Safety::Unsafe, "write `(name)`", [Some(Edit::replace(entry.key.span, "\"(name)\""))]));
        }
    });
}

/// A patch that uses an element's index in another list than the one that it goes through.
fn foreign_index(context: &mut Context, entry: &Foreach<Patch>) {
    let (Patch::Json(patch), Some(Ok(list))) = (&entry.body, entry.list.as_str().map(jmespath::parse)) else { return };
    let path = jmespath::field_path(jmespath::without_default(&list).0).unwrap_or_default();
    let (["request", "object", .., own], Some(text)) = (&path[..], patch.as_str()) else { return };
    let indexed = jmespath::variables(text).into_iter().filter(|span| text[span.range()].trim() == "elementIndex");
    let mut lists = indexed.filter_map(|span| {
        // An `add` at an index inserts an item, and needs none to be there.
        let is_insertion = !text[span.end()..].starts_with("}}/") && text.contains("add");
        let before = text[..span.start()].strip_suffix("/{{").filter(|_| !is_insertion)?;
        Some(Span::new(before.rfind('/')? + 1, before.len()))
    });
    if let Some(other) = lists.find(|span| !text[span.range()].contains(['}', ' ']) && text[span.range()] != **own) {
        let (span, list) = (context.span_in(patch, other), context.document.locate(entry.list.span));
        context
            .report(span, format!("the index is a place in `{own}`, so this patches an unrelated item or fails"))
            .severity(Severity::Warning)
            .related(list, "the list that it goes through")
            .suggest(Some(own));
    }
}

fn json_patch(context: &mut Context, rule: &Rule, text: &Node) {
    let object = Matched::by_kyverno(context, &rule.matches).shape();
    for tree in yaml::parse_embedded(text, context.file().text()).trees {
        for operation in tree.root.items().iter().filter(|operation| operation.get("op").as_str() == Some("add")) {
            let (node, path) = (operation.get("path"), operation.get("path").as_str().unwrap_or_default());
            let target = path.split('/').skip(1).fold(object.clone(), |shape, key| {
                if key.parse::<usize>().is_ok() { shape.item() } else { shape.field(key) }
            });
            if path.ends_with("/-") && on_update(rule.selected()).is_empty().is_no() {
                context
                    .report(node.span, "this appends again on every update")
                    .severity(Severity::Warning)
                    .help("match only CREATE, or test for the item in `preconditions`");
            } else if operation.get("value").is_list() && target.class() == Some(Class::List) {
                context
                    .report(node.span, "`add` on a list replaces the items that it has")
                    .severity(Severity::Advice)
                    .help("end the path with `/-` to append");
            }
        }
    }
}

pub fn deletes_everything(context: &mut Context) {
    let span = match &context.document.object {
        Object::CelPolicy(policy) if policy.flavor == Flavor::Deleting && policy.conditions.is_unset() => {
            let resources = &policy.constraints;
            let is_narrowed =
                resources.filters() != Scope::Everything || !resources.rules.iter().all(|rule| rule.names.is_unset());
            (!is_narrowed && !resources.rules.is_empty()).then_some(resources.rules.span)
        }
        Object::CleanupPolicy(policy) if policy.conditions.node.is_absent() && policy.excludes.node.is_absent() => {
            let mut filters = policy.matches.filters.iter().filter(|_| policy.matches.form != Form::All);
            filters
                .find(|filter| filter.is_for_any_object() && filter.is_for_anywhere())
                .map(|filter| filter.kinds.span)
        }
        _ => None,
    };
    if let Some(span) = span {
        context
            .report(span, "with no conditions or selectors, this deletes every such object each time it runs")
            .help("add `conditions`");
    }
}
