//! Pod Security labels, and the plugin's cluster-wide settings.

use std::collections::HashSet;

use crate::checks::Context;
use crate::kube::ApiVersion;
use crate::kube::names::{ACCOUNT_FORM, is_dns_label, is_dns_subdomain, is_no_user};
use crate::kube::pod_security::parse_version;
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::pod_security::{LABEL_PREFIX, Level, MODES, label_meant};
use crate::model::{Header, Object};
use crate::source::Severity;
use crate::source::words::closest;
use crate::yaml::{Entry, Node};

/// The last release whose additions to the standards matter to every workload.
const OLDEST_SOUND_PIN: u32 = 22;

pub fn invalid_pod_security(context: &mut Context) {
    if let Some(settings) = PodSecurityConfiguration::of(&context.document.object) {
        for entry in settings.node.get("defaults").entries() {
            setting(context, &entry.key, &entry.value, "the API server fails to start");
        }
        for name in settings.exempt_namespaces.iter().filter(|name| !is_dns_label(name)) {
            context
                .report(name.span, "this is no namespace's name, so the API server fails to start")
                .help("list each namespace: there are no wildcards");
        }
        let runtimes = settings.exempt_runtime_classes.iter().filter(|name| !is_dns_subdomain(name));
        for name in runtimes.chain(settings.exempt_usernames.find("")) {
            context.report(name.span, "nothing can have this name, so the API server fails to start");
        }
        for names in [&settings.exempt_namespaces, &settings.exempt_usernames, &settings.exempt_runtime_classes] {
            let mut seen = HashSet::new();
            for name in names.iter().filter(|name| !seen.insert(name.as_str())) {
                context.report(name.span, "this is listed twice, so the API server fails to start");
            }
        }
        let version = settings.node.get("apiVersion");
        if let Some(group) = Header::only_group_of("PodSecurityConfiguration")
            && version
                .as_str()
                .map(ApiVersion::parse)
                .is_some_and(|it| it.group != group || !matches!(it.version, "v1" | "v1beta1" | "v1alpha1"))
            && matches!(context.document.object, Object::AdmissionConfiguration(_))
        {
            context
                .report(
                    version.span,
                    "the plugin's settings have another API version, so the API server fails to start",
                )
                .suggest(Some(format!("{group}/v1")));
        }
        if let Some(first) = settings
            .node
            .entries()
            .first()
            .filter(|_| settings.node.get("kind").is_absent() && !context.document.partial)
        {
            context
                .report(first.key.span, "these settings have no `kind`, so the API server fails to start")
                .help("add `kind: PodSecurityConfiguration`");
        }
        for name in settings.exempt_usernames.iter().filter(|name| is_no_user(name) || name.contains('*')) {
            context
                .report(name.span, "only exact user names are compared, not groups or patterns, so this exempts nobody")
                .help(ACCOUNT_FORM);
        }
    }
    let document = context.document;
    let (meta, is_namespace) = (&document.meta.node, matches!(document.object, Object::Namespace(_)));
    for (field, entry) in ["labels", "annotations"]
        .into_iter()
        .flat_map(|field| meta.get(field).entries().iter().map(move |it| (field, it)))
        .chain(document.pod_labels().iter().map(|it| ("labels", it)))
    {
        let Some(mode) = entry.key.strip_prefix(LABEL_PREFIX) else {
            if is_namespace && field == "labels" {
                misspelt_prefix(context, meta.get(field), entry);
            }
            continue;
        };
        let known =
            || MODES.into_iter().flat_map(|mode| [mode.to_owned(), format!("{mode}-version")]).collect::<Vec<_>>();
        match (known().iter().any(|it| it == mode), is_namespace && field == "labels") {
            (true, true) => {
                setting(context, mode, &entry.value, "the Namespace is refused");
                let labels = meta.get(field);
                if let Some(level) = entry
                    .key
                    .strip_suffix("-version")
                    .filter(|it| labels.is_complete() && labels.get(it).is_absent() && !context.document.partial)
                {
                    context
                        .report(
                            entry.key.span,
                            "this pins a level that the Namespace does not set, so only the cluster's default applies",
                        )
                        .severity(Severity::Advice)
                        .help(format!("add the label `{level}`"));
                }
            }
            (true, false)
                if MODES.contains(&mode) && (!is_namespace || meta.get("labels").get(&entry.key).is_absent()) =>
            {
                let place = if is_namespace { "an annotation" } else { "anything else" };
                context
                    .report(
                        entry.key.span,
                        format!(
                            "Pod Security reads this only as a label of a Namespace, so on {place} it does nothing"
                        ),
                    )
                    .severity(if is_namespace { Severity::Error } else { Severity::Warning });
            }
            (false, true) => {
                let meant = closest(mode, known().iter().map(String::as_str))
                    .or(MODES.into_iter().find(|it| mode.starts_with(it)))
                    .map(|it| format!("{LABEL_PREFIX}{it}"));
                let fix = meant
                    .as_ref()
                    .filter(|it| meta.get("labels").entry(it).is_none())
                    .and_then(|meant| context.respelling(entry.key.span, meant));
                let severity = if meant.is_some() { Severity::Error } else { Severity::Warning };
                context
                    .report(entry.key.span, "Pod Security has no such label, so this does nothing")
                    .severity(severity)
                    .suggest(meant)
                    .fix(fix);
            }
            _ => {}
        }
    }
}

fn misspelt_prefix(context: &mut Context, labels: &Node, entry: &Entry) {
    if let Some(meant) = label_meant(&entry.key).filter(|meant| labels.get(meant).is_absent()) {
        let fix = context.respelling(entry.key.span, &meant);
        context
            .report(entry.key.span, "Pod Security has no such label, so this does nothing")
            .suggest(Some(meant))
            .fix(fix);
    }
}

fn setting(context: &mut Context, key: &str, node: &Node, outcome: &str) {
    let Some(value) =
        (!node.is_unknown()).then(|| node.as_str().unwrap_or(context.file().slice(node.span))).filter(|it| {
            !it.contains("{{")
                && (!it.is_empty()
                    || node.as_str().is_some() && matches!(context.document.object, Object::Namespace(_)))
        })
    else {
        return;
    };
    let minor = value.strip_prefix("v1.").and_then(|minor| minor.parse::<u32>().ok());
    let (wanted, meant) = match (key.ends_with("-version"), minor) {
        (false, _) if Level::parse(value).is_some() || !MODES.contains(&key) => return,
        (false, _) => ("`privileged`, `baseline` or `restricted`", closest(value, Level::NAMES).map(str::to_owned)),
        (true, Some(minor)) if minor < OLDEST_SOUND_PIN && key == "enforce-version" => {
            context
                .report(node.span, "this pins the standard to a time before many of its checks")
                .severity(Severity::Warning)
                .help("pin it to the cluster's release, or use `latest`");
            return;
        }
        (true, _) if parse_version(value).is_some() => return,
        (true, _) => (
            "`latest` or a version such as `v1.34`",
            value.strip_prefix("1.").filter(|it| it.parse::<u32>().is_ok()).map(|_| format!("v{value}")),
        ),
    };
    let fix = meant.as_ref().and_then(|meant| context.respelling(node.span, meant));
    context.report(node.span, format!("this must be {wanted}, so {outcome}")).suggest(meant).fix(fix);
}
