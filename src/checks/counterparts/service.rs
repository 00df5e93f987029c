//! A webhook and its Service.

use crate::checks::Context;
use crate::model::webhook::Webhook;
use crate::model::{Document, Family};
use crate::source::words::closest;

/// A Service that the repository lacks, while the webhook's own file has one of a like name.
fn neighbouring_service(context: &mut Context, webhook: &Webhook, name: &str) {
    let (family, file) = (Family::Resource("Service".into()), context.file());
    if !file.text().contains("kind: Service") || context.project.may_be_defined(&family, name) {
        return;
    }
    let is_alike = |other: &str| other.starts_with(name) || name.starts_with(other) || closest(name, [other]).is_some();
    let mut near = context.project.definitions_near(&family, name).into_iter();
    if let Some((meant, service)) = near.find(|(other, it)| it.file.path() == file.path() && is_alike(other)) {
        context
            .report(webhook.service_name.span().unwrap_or_default(), format!("this repository has no Service `{name}`"))
            .related(service.locate(service.name_span()), "the one beside it")
            .suggest(Some(meant));
    }
}

pub(super) fn check(context: &mut Context, webhook: &Webhook) {
    let (Some(name), Some(namespace)) = (webhook.service_name.as_str(), webhook.service_namespace.known()) else {
        return;
    };
    let family = Family::Resource("Service".into());
    let services = context.project.definitions(&family, name);
    let Some(first) = services.first() else { return neighbouring_service(context, webhook, name) };
    if context.project.may_be_defined(&family, name) {
        return;
    }
    let fitting: Vec<_> = services
        .iter()
        .filter(|service| service.meta.namespace.as_str().is_none_or(|it| it == namespace.value))
        .collect();
    let port = webhook.node.at("clientConfig.service.port");
    let number = if port.is_absent() { Some(443) } else { port.as_int() };
    let lacks_port = |service: &&&Document| {
        let ports = service.root().at("spec.ports");
        ports.is_list()
            && ports.is_complete()
            && ports
                .items()
                .iter()
                .all(|it| it.get("port").as_int().zip(number).is_some_and(|(one, other)| one != other))
    };
    if fitting.is_empty() {
        context
            .report(
                namespace.span,
                format!("the Service `{name}` is not in `{}`, so every call to this webhook fails", namespace.value),
            )
            .related(first.locate(first.meta.namespace.span().unwrap_or_default()), "it is here")
            .suggest(first.meta.namespace.as_str());
    } else if fitting.iter().all(lacks_port) {
        let span = if port.is_absent() { webhook.service_name.span().unwrap_or_default() } else { port.span };
        context
            .report(
                span,
                format!(
                    "the Service `{name}` has no port {}, so every call to this webhook fails",
                    number.unwrap_or_default()
                ),
            )
            .related(fitting[0].locate(fitting[0].root().get("spec").key_span("ports")), "its ports");
    }
}
