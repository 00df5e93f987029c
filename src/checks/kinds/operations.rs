//! Operations that a resource never receives.

use super::built_in;
use crate::checks::Context;
use crate::kube::{Kind, Operation};
use crate::model::Object;
use crate::model::field::Names;
use crate::model::kyverno::KindSelector;
use crate::model::resources::split_resource;
use crate::source::words::or_list;
use crate::source::{Severity, Spanned};

/// What a built-in resource or subresource receives.
fn received<'k>(kind: &'k Kind, subresource: &str) -> Option<&'k [Operation]> {
    match subresource {
        "" => Some(&kind.operations),
        _ => kind.subresources.iter().find(|it| it.name == subresource).map(|it| &it.operations[..]),
    }
}

fn check_operations(
    context: &mut Context,
    operations: &Names,
    what: &Spanned<impl std::fmt::Display>,
    received: Option<&[Operation]>,
) {
    let Some(received) = received.filter(|_| !operations.is_empty()) else { return };
    if operations.has(|it| Operation::parse(it).is_none_or(|operation| received.contains(&operation))).is_no() {
        let sent = if received.is_empty() {
            "only for reading, which admission never sees".to_owned()
        } else {
            format!("as {}", or_list(received))
        };
        let place = context.document.locate(what.span);
        context
            .report(operations.span, format!("requests for `{}` come {sent}, so none of them matches", what.value))
            .related(place, "this resource");
    }
}

/// No webhook is asked about webhook configurations, so that none can lock them.
fn exempt_from_webhooks(context: &mut Context) {
    let is_exempt =
        |plural: &str| matches!(plural, "validatingwebhookconfigurations" | "mutatingwebhookconfigurations");
    let rules = context.match_resources().into_iter().flat_map(|resources| resources.rules.iter());
    for resource in rules.flat_map(|rule| rule.resources.iter()).filter(|it| is_exempt(it)) {
        context
            .report(resource.span, format!("the API server calls no webhook for `{}`", resource.value))
            .severity(Severity::Warning);
    }
}

pub fn operation_never_sent(context: &mut Context) {
    if matches!(context.document.object, Object::Webhooks(_)) {
        exempt_from_webhooks(context);
    }
    for rule in context.match_resources().into_iter().flat_map(|resources| resources.rules.iter()) {
        for resource in rule.resources.iter() {
            let (plural, subresource) = split_resource(resource);
            let kind =
                built_in().iter().find(|kind| kind.plural == plural && rule.groups.texts().eq([kind.group.as_str()]));
            // Beside its parent, a subresource that is never matched is a gap at most.
            let is_alone = rule.resources.find(plural).is_none() || subresource.is_empty();
            check_operations(
                context,
                &rule.operations,
                resource,
                kind.filter(|_| is_alone).and_then(|kind| received(kind, subresource)),
            );
        }
    }
    for filter in context.kyverno_rules().iter().flat_map(|rule| rule.matches.filters.iter()) {
        let is_plain = |selector: &KindSelector| selector.subresource.as_str().is_empty();
        // A custom kind may share a built-in one's name, but it is never connected to.
        let connects_to_objects = filter.operations.texts().eq(["CONNECT"])
            && filter.kinds.has(|it| !is_plain(it) || Kind::built_in(it.kind.as_str()).is_none()).is_no();
        for selector in filter.kinds.iter().filter(|it| connects_to_objects || !is_plain(it)) {
            let received =
                Kind::built_in(selector.kind.as_str()).and_then(|kind| received(kind, selector.subresource.as_str()));
            check_operations(
                context,
                &filter.operations,
                &Spanned { value: &selector.text, span: selector.span },
                received,
            );
        }
    }
}
