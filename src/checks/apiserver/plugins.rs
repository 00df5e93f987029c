//! Admission plugins that are configured but not enabled, or the reverse.

use std::path::Path;

use crate::checks::Context;
use crate::model::apiserver::AdmissionConfiguration;
use crate::model::control_plane::ApiServer;
use crate::model::{Document, Family, Object};
use crate::source::Severity;
use crate::source::words::closest;

/// The plugins that take settings, with whether each is on by default and whether it can start without any.
const PLUGINS: [(&str, bool, bool); 10] = [
    ("PodSecurity", true, true),
    ("ResourceQuota", true, true),
    ("ValidatingAdmissionWebhook", true, true),
    ("MutatingAdmissionWebhook", true, true),
    ("ValidatingAdmissionPolicy", true, true),
    ("MutatingAdmissionPolicy", true, true),
    ("ImagePolicyWebhook", false, false),
    ("EventRateLimit", false, false),
    ("PodNodeSelector", false, true),
    ("PodTolerationRestriction", false, true),
];
/// The plugins that take no settings. Only a name near one of these is a fault, since distributions add their own.
#[rustfmt::skip]
const PLAIN_PLUGINS: [&str; 26] = [
    "AlwaysAdmit", "AlwaysDeny", "AlwaysPullImages", "CertificateApproval", "CertificateSigning",
    "CertificateSubjectRestriction", "ClusterTrustBundleAttest", "DefaultIngressClass", "DefaultStorageClass",
    "DefaultTolerationSeconds", "DenyServiceExternalIPs", "ExtendedResourceToleration",
    "LimitPodHardAntiAffinityTopology", "LimitRanger", "NamespaceAutoProvision", "NamespaceExists",
    "NamespaceLifecycle", "NodeRestriction", "OwnerReferencesPermissionEnforcement", "PersistentVolumeClaimResize",
    "PodTopologyLabels", "Priority", "RuntimeClass", "ServiceAccount", "StorageObjectInUseProtection",
    "TaintNodesByCondition",
];
const CONFIG_FLAG: &str = "admission-control-config-file";

pub fn ineffective_plugin(context: &mut Context) {
    match &context.document.object {
        Object::AdmissionConfiguration(configuration) => entries(context, configuration),
        Object::ApiServer(server) if server.flags.complete => flags(context, server),
        _ => {}
    }
}

fn entries(context: &mut Context, configuration: &AdmissionConfiguration) {
    for plugin in configuration.plugins.iter() {
        let Some(name) = plugin.name.known() else { continue };
        let kubeconfig = plugin.configuration.get("kubeConfigFile");
        let is_relative = |path: &str| path.starts_with(|first: char| first.is_alphanumeric() || first == '.');
        if name.ends_with("AdmissionWebhook") && kubeconfig.as_str().is_some_and(is_relative) {
            context.report(kubeconfig.span, "this path must be absolute, so the API server fails to start");
        }
        let by_settings =
            (plugin.configuration.get("kind").as_str() == Some("PodSecurityConfiguration")).then_some("PodSecurity");
        let meant = by_settings
            .or_else(|| closest(name, PLUGINS.map(|(name, ..)| name)))
            .filter(|_| PLUGINS.iter().all(|(known, ..)| *known != name.value));
        if let Some(meant) = meant {
            let fix = configuration.plugin(meant).is_none().then(|| context.respelling(name.span, meant)).flatten();
            context
                .report(name.span, format!("there is no plugin `{}`, so these settings are passed over", name.value))
                .suggest(Some(meant))
                .fix(fix);
        } else if let Some(first) =
            configuration.plugin(name).filter(|first| !std::ptr::eq(*first, plugin) && !first.node.conditional)
        {
            let first = context.document.locate(first.node.key_span("name"));
            context
                .report(name.span, "only the first entry for a plugin counts, so this one is passed over")
                .related(first, "this one counts")
                .help("merge the two");
        }
    }
}

/// The configuration that a flag names: by its file's name, or else one in the same file.
fn configuration_of<'a>(context: &Context<'a>, path: &str) -> Option<(&'a Document, &'a AdmissionConfiguration)> {
    let by_name = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        context.project.nearest_definitions(context.document, &Family::AdmissionConfiguration, name).first().copied()
    };
    let document = by_name(Path::new(path))
        .or_else(|| by_name(context.file().path()).filter(|it| it.file.path() == context.file().path()))?;
    if let Object::AdmissionConfiguration(configuration) = &document.object {
        Some((document, configuration))
    } else {
        None
    }
}

fn flags(context: &mut Context, server: &ApiServer) {
    let listed = |flag, plugin: &str| server.values(flag).find(|value| value.split(',').any(|it| it.trim() == plugin));
    let path = server.values(CONFIG_FLAG).last();
    let found = path.and_then(|path| configuration_of(context, path));
    if let Some(path) =
        path.filter(|path| server.mounts.has(|mount| Path::new(path.as_str()).starts_with(mount.as_str())).is_no())
    {
        context
            .report(path.span, "this file is not mounted into the API server's container, so it fails to start")
            .help("mount its folder");
    }
    for flag in
        ["enable-admission-plugins", "disable-admission-plugins"].into_iter().flat_map(|flag| server.values(flag))
    {
        let known = || PLUGINS.iter().map(|(name, ..)| *name).chain(PLAIN_PLUGINS);
        for name in flag.split(',').map(str::trim).filter(|name| known().all(|it| it != *name)) {
            if let Some(meant) = closest(name, known()) {
                context
                    .report(flag.span, format!("there is no plugin `{name}`, so the API server fails to start"))
                    .suggest(Some(meant));
            }
        }
    }
    for flag in server.values("disable-admission-plugins") {
        if let Some(name) = flag
            .split(',')
            .map(str::trim)
            .find(|name| !name.is_empty() && listed("enable-admission-plugins", name).is_some())
        {
            context.report(flag.span, format!("{name} is both enabled and disabled, so the API server fails to start"));
        }
    }
    for (name, is_on_by_default, needs_nothing) in PLUGINS {
        let enabled = listed("enable-admission-plugins", name);
        let entry =
            found.and_then(|(document, configuration)| Some(document.locate(configuration.plugin(name)?.name.span()?)));
        let disabled = listed("disable-admission-plugins", name);
        match (enabled, entry) {
            (None, Some(entry)) if disabled.is_some() || !is_on_by_default => {
                let flag = disabled.or(server.values("enable-admission-plugins").last()).or(path);
                context
                    .report(
                        flag.map(|it| it.span).unwrap_or_default(),
                        format!("{name} is configured but not enabled, so it does nothing"),
                    )
                    .severity(Severity::Warning)
                    .related(entry, "configured here")
                    .help(format!("add {name} to `--enable-admission-plugins`"));
            }
            (Some(flag), None)
                if !needs_nothing && (path.is_none() || found.is_some_and(|(_, it)| it.plugins.complete)) =>
            {
                context
                    .report(
                        flag.span,
                        format!("{name} is enabled but not configured, so the API server fails to start"),
                    )
                    .help(format!("add an entry for it to the file that `--{CONFIG_FLAG}` names"));
            }
            _ => {}
        }
    }
}
