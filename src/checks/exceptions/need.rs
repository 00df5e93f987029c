//! What an exception itself shows of the need behind it.

use crate::checks::Context;
use crate::lang::Glob;
use crate::model::Object;
use crate::project::is_system_namespace;
use crate::scope::{Attribute, Scope, Test};
use crate::source::Span;
use crate::yaml::Node;

/// Capabilities that reach no further than the container and its network.
#[rustfmt::skip]
const MODEST_CAPABILITIES: [&str; 7] =
    ["NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE", "NET_BROADCAST", "IPC_LOCK", "SYS_NICE", "SYS_RESOURCE"];

/// Folders that belong to the node, its runtime or its users, wherever in a path they stand.
#[rustfmt::skip]
const NODE_FOLDERS: [&str; 23] = [
    "..", "root", "home", "dev", "proc", "sys", "boot", "usr", "bin", "sbin", "modules", "log", "spool", "ssh", "systemd",
    "kubernetes", "kubelet", "etcd", "cni", "docker", "containerd", "crio", "rancher",
];

/// Whether it reads as what some software needs for good.
pub(super) fn is_lasting(context: &Context) -> bool {
    let is_pinned = |control: &Node| ["values", "images"].iter().any(|key| !control.get(key).items().is_empty());
    let waives_in_part = match &context.document.object {
        Object::Exception(it) => !it.pod_security.is_empty() && it.pod_security.iter().all(is_pinned),
        Object::CelException(it) => it.waives_in_part.is_yes(),
        _ => false,
    };
    waives_in_part || is_for_system_namespaces(context)
}

/// Whether a reason would only repeat it: it lists some software's own ports and folders, or spares system namespaces.
pub(super) fn is_evident(context: &Context) -> bool {
    let is_narrow = |control: &Node| {
        let values = control.get("values").items();
        !values.is_empty() && values.iter().all(|value| is_modest(control, value))
    };
    let controls = controls(context);
    !controls.is_empty() && controls.iter().all(is_narrow) || is_for_system_namespaces(context)
}

/// The first thing that it allows with which a Pod can take over its node.
pub(super) fn power_over_node(context: &Context) -> Option<Span> {
    controls(context).iter().find_map(|control| {
        let name = control.get("controlName");
        let is_power = |value: &&Node| matches!(value.as_str(), Some("/" | "ALL" | "SYS_ADMIN" | "SYS_MODULE"));
        let value = control.get("values").items().iter().find(is_power);
        value.or((name.as_str() == Some("Privileged Containers")).then_some(name)).map(|node| node.span)
    })
}

fn controls<'a>(context: &Context<'a>) -> &'a [Node] {
    match &context.document.object {
        Object::Exception(exception) if exception.pod_security.complete => &exception.pod_security,
        _ => &[],
    }
}

fn is_modest(control: &Node, value: &Node) -> bool {
    match (control.get("controlName").as_str(), value.as_str()) {
        (_, Some(text)) if Glob::has_wildcard(text) => false,
        (Some("Host Ports"), _) => true,
        (Some("Capabilities"), Some(name)) => MODEST_CAPABILITIES.contains(&name),
        (Some("HostPath Volumes"), Some(path)) => {
            let folders: Vec<&str> = path.split('/').filter(|folder| !matches!(*folder, "" | ".")).collect();
            folders.len() >= 3 && !path.ends_with(".sock") && !folders.iter().any(|it| NODE_FOLDERS.contains(it))
        }
        _ => false,
    }
}

/// Those must never be blocked.
fn is_for_system_namespaces(context: &Context) -> bool {
    let scope = match &context.document.object {
        Object::Exception(exception) => exception.scope.clone(),
        Object::CelException(exception) => exception.conditions.conditions_scope(),
        _ => return false,
    };
    let system = Scope::any(scope.tests().into_iter().filter_map(|test| match test {
        Test::Is(Attribute::Namespace, name) if is_system_namespace(name.as_str(), &context.settings.config) => {
            Some(Scope::Test(test.clone()))
        }
        _ => None,
    }));
    system != Scope::Nothing && system.covers(&scope).is_yes()
}
