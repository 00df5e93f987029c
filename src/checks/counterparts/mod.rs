//! References that lead somewhere, but to something that does not fit.

mod parameters;
mod service;

use super::{Context, paths};
use crate::kube::ApiVersion;
use crate::model::Object;
use crate::model::gatekeeper::{ConstraintTemplate, Synced};

pub fn mismatched_reference(context: &mut Context) {
    paths::check(context);
    match &context.document.object {
        _ if context.document.partial => {}
        Object::Binding(binding) => parameters::check(context, binding),
        Object::Webhooks(configuration) => {
            configuration.webhooks.iter().for_each(|webhook| service::check(context, webhook))
        }
        Object::ConstraintTemplate(template) => inventory(context, template),
        _ => {}
    }
}

/// The kinds that a template looks up in `data.inventory`, against those that Gatekeeper is told to copy there.
fn inventory(context: &mut Context, template: &ConstraintTemplate) {
    let Some(rego) = &template.rego else { return };
    let (node, Some(Ok(module))) = (&rego.module, rego.outline()) else { return };
    if !node.as_str().is_some_and(|text| text.contains("data.inventory")) {
        return;
    }
    let configs: Vec<_> = context
        .project
        .installs()
        .filter_map(|it| if let Object::GatekeeperConfig(config) = &it.object { Some((it, config)) } else { None })
        .collect();
    for reference in &module.references {
        let names: Vec<Option<&str>> = reference.steps.iter().map(|step| step.as_deref()).collect();
        let ([Some("data"), Some("inventory"), Some("cluster"), api_version, Some(kind), ..]
        | [Some("data"), Some("inventory"), Some("namespace"), _, api_version, Some(kind), ..]) = names[..]
        else {
            continue;
        };
        let version = api_version.map(|it| ApiVersion::parse(it).version);
        let fits = |it: &Synced| {
            it.kind.as_str().is_none_or(|it| it == kind)
                && it.version.as_str().zip(version).is_none_or(|(one, other)| one == other)
        };
        let is_unsynced = configs.iter().all(|(_, config)| config.synced.has(fits).is_no());
        let kind = api_version.map_or(kind.to_owned(), |api_version| format!("{kind} in `{api_version}`"));
        if let Some((document, config)) = configs.first().filter(|_| is_unsynced) {
            let span = context.span_in(node, reference.span);
            let synced = if config.synced.span.is_empty() { document.name_span() } else { config.synced.span };
            context
                .report(span, format!("Gatekeeper is not told to sync {kind}, so this look-up never finds anything"))
                .related(document.locate(synced), "what it syncs")
                .help(format!("add {kind} to `spec.sync.syncOnly`"));
            return;
        }
    }
}
