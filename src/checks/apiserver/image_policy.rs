use std::sync::Arc;

use crate::checks::Context;
use crate::model::Object;
use crate::model::apiserver::{ImagePolicy, Kubeconfig};
use crate::source::words::closest;
use crate::source::{Edit, Finding, Fix, Location, Safety, Severity, SourceFile, Span};
use crate::yaml::{self, Node};

/// The plugin's settings, wherever a document keeps them.
struct Settings {
    policy: ImagePolicy,
    file: Arc<SourceFile>,
    /// Where to point for settings that are missing.
    anchor: Span,
    /// The `path` that names the file, if that file is not checked in its own right.
    named_at: Option<Span>,
}

fn first_document(file: &SourceFile) -> Option<Node> {
    yaml::parse(file.text(), &Node::is_map).trees.into_iter().next().map(|tree| tree.root)
}

fn settings(context: &Context) -> Option<Settings> {
    let document = context.document;
    let own = |policy, anchor| Some(Settings { policy, file: document.file.clone(), anchor, named_at: None });
    let plugin = match &document.object {
        Object::ImagePolicy(policy) => return own((**policy).clone(), document.name_span()),
        Object::AdmissionConfiguration(configuration) => configuration.plugin("ImagePolicyWebhook")?,
        _ => return None,
    };
    let Some(path) = plugin.path.known().filter(|_| plugin.configuration.is_absent()) else {
        let first_key =
            plugin.configuration.entries().first().map_or(plugin.node.key_span("name"), |entry| entry.key.span);
        return own(ImagePolicy::read(&plugin.configuration), first_key).filter(|_| !plugin.path.is_unknown());
    };
    let file = context.project.node_file(document, path)?;
    let root = first_document(&file)?;
    let is_checked = context.project.is_checked(file.path()) && ImagePolicy::is_bare_file(&root);
    let anchor = root.entries().first().map_or(root.span, |entry| entry.key.span);
    (!is_checked).then(|| Settings { policy: ImagePolicy::read(&root), file, anchor, named_at: Some(path.span) })
}

impl Settings {
    fn report<'c>(&self, context: &'c mut Context, span: Span, message: impl Into<String>) -> &'c mut Finding {
        match self.named_at {
            Some(path) => context.report(path, message).related(Location { file: self.file.clone(), span }, "set here"),
            None => context.report(span, message),
        }
    }

    fn kubeconfig(&self, context: &Context) -> Option<(Span, Arc<SourceFile>, Kubeconfig)> {
        let path = self.policy.kubeconfig.known()?;
        let file = context.project.node_file(context.document, path)?;
        let root = first_document(&file).filter(|root| root.entry("clusters").is_some())?;
        Some((path.span, file, Kubeconfig::read(&root)))
    }
}

pub fn default_allow(context: &mut Context) {
    let Some(settings) = settings(context) else { return };
    if let Some(allow) = settings.policy.default_allow.known().filter(|allow| allow.value) {
        let edit = settings.named_at.is_none().then(|| Edit::replace(allow.span, "false"));
        settings
            .report(
                context,
                allow.span,
                "with `defaultAllow: true`, every image is admitted whenever the backend fails or can't be reached",
            )
            .help("set `defaultAllow: false`")
            .fix(Fix::of(Safety::Unsafe, "set `defaultAllow: false`", [edit]));
    }
}

pub fn invalid_setting(context: &mut Context) {
    const FATAL: &str = "so the API server fails to start";
    let Some(settings) = settings(context) else { return };
    let policy = &settings.policy;
    if policy.kubeconfig.is_absent() || policy.kubeconfig.as_str() == Some("") {
        let missing = if policy.node.is_absent() { "settings under `imagePolicy`" } else { "`kubeConfigFile`" };
        settings
            .report(context, settings.anchor, format!("ImagePolicyWebhook has no {missing}, {FATAL} with it enabled"))
            .help("set `imagePolicy.kubeConfigFile`");
    }
    let ranges = [
        (&policy.allow_ttl, "allowTTL", 1800, "seconds"),
        (&policy.deny_ttl, "denyTTL", 1800, "seconds"),
        (&policy.retry_backoff, "retryBackoff", 300_000, "milliseconds"),
    ];
    for (node, key, most, unit) in ranges {
        if node.is_present() && !node.as_int().is_some_and(|value| (-1..=most).contains(&value)) {
            settings
                .report(context, node.span, format!("`{key}` must be a whole number of {unit} up to {most}, {FATAL}"))
                .help(format!("use 1 to {most}, 0 for the default, or -1 for none"));
        }
    }
    const KEYS: [&str; 5] = ["kubeConfigFile", "allowTTL", "denyTTL", "retryBackoff", "defaultAllow"];
    for key in policy.node.entries().iter().map(|entry| &entry.key) {
        if !KEYS.iter().any(|known| key.eq_ignore_ascii_case(known)) {
            let meant = closest(key, KEYS).or(KEYS.into_iter().find(|known| key.starts_with(known)));
            settings
                .report(context, key.span, format!("ImagePolicyWebhook has no setting `{}`, and ignores it", key.value))
                .severity(Severity::Warning)
                .suggest(meant);
        }
    }
    let allow = policy.node.get("defaultAllow");
    if allow.as_str().is_some_and(|text| text.parse::<bool>().is_ok()) {
        settings
            .report(context, allow.span, format!("`defaultAllow` must be a boolean, {FATAL}"))
            .help("remove the quotes");
    }
    let Some((span, file, kubeconfig)) = settings.kubeconfig(context) else { return };
    let lack = match kubeconfig.current_context.as_str() {
        name if name.map_or(kubeconfig.current_context.is_absent(), str::is_empty) => "`current-context`",
        Some(_) if kubeconfig.defines_context.is_no() => "context of the name in `current-context`",
        _ if kubeconfig.server.is_absent() => "`server`",
        _ => return,
    };
    settings
        .report(context, span, format!("this kubeconfig has no {lack}, {FATAL}"))
        .related(Location { file, span: Span::EMPTY }, "the kubeconfig")
        .help("give it a cluster with a server and a context that names it, and select that with `current-context`");
}

pub fn insecure_backend(context: &mut Context) {
    let Some(settings) = settings(context) else { return };
    let Some((span, file, Kubeconfig { server, .. })) = settings.kubeconfig(context) else { return };
    if let Some(server) = server.known().filter(|server| server.to_lowercase().starts_with("http://")) {
        settings
            .report(
                context,
                span,
                "the image policy backend is not reached over https, so anyone on the path can answer for it",
            )
            .related(Location { file, span: server.span }, "plain http")
            .help("use an `https://` server with a `certificate-authority`");
    }
}
