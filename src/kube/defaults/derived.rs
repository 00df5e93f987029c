//! The defaults that depend on other fields.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::kube::{Image, Quantity};
use crate::yaml::{Entry, Node, Value};

/// Finishes a struct whose fields have their fixed defaults.
pub(super) type Derive = fn(Node) -> Node;

/// By a place that has the type.
pub(super) const DERIVED: &[(&str, Derive)] = &[
    ("Pod", pod),
    ("Pod.spec", pod_spec),
    ("Pod.spec.containers", container),
    ("Pod.spec.ephemeralContainers", container),
    ("Pod.spec.volumes", volume),
    ("Deployment.spec.strategy", |strategy| rolling(strategy, "25%".into(), "25%".into())),
    ("DaemonSet.spec.updateStrategy", |strategy| rolling(strategy, 0.into(), 1.into())),
    ("StatefulSet.spec.updateStrategy", stateful_strategy),
    ("ReplicationController", replication_controller),
    ("Job", job),
    ("Service.spec", service_spec),
    ("Service.spec.ports", |port| copy(port, "port", &["targetPort"])),
    ("Secret", secret),
    ("Namespace", namespace),
    ("NetworkPolicy.spec", network_policy_spec),
    ("RoleBinding.subjects", subject),
];

/// Sets a field that is certainly missing.
fn fill(node: Node, keys: &[&str], value: impl Into<Node>) -> Node {
    let value = value.into();
    let is_missing = node.under(keys).is_absent();
    if is_missing && !value.is_absent() { node.with_at(keys, value) } else { node }
}

/// The copy keeps its span, so that a violation points at where the value was written.
fn copy(node: Node, from: &str, to: &[&str]) -> Node {
    let value = node.at(from).clone();
    fill(node, to, value)
}

/// A default that follows from another field, and so is unknown if that is.
fn from<T: Into<Node>>(source: &Node, derive: impl FnOnce(&Node) -> Option<T>) -> Node {
    if source.is_unknown() { Value::Unknown.into() } else { derive(source).map_or(Node::NULL, Into::into) }
}

fn when(source: &Node, word: &str, value: impl Into<Node>) -> Node {
    from(source, |source| (source.as_str() == Some(word)).then_some(value))
}

fn change_items(node: Node, key: &str, change: impl Fn(Node) -> Node) -> Node {
    match node.get(key) {
        list if list.is_list() => node.with(key, list.map_children(|item| change(item.clone()))),
        _ => node,
    }
}

fn pod_spec(spec: Node) -> Node {
    let spec = copy(spec, "serviceAccount", &["serviceAccountName"]);
    match spec.get("serviceAccountName") {
        name if name.is_absent() => spec,
        name => spec.with("serviceAccount", name.clone()),
    }
}

fn container(container: Node) -> Node {
    let policy = from(container.get("image"), |image| {
        let image = image.as_str().and_then(Image::parse);
        let is_latest = image.is_some_and(|it| it.tag.map_or(it.digest.is_none(), |tag| tag == "latest"));
        Some(if is_latest { "Always" } else { "IfNotPresent" })
    });
    fill(container, &["imagePullPolicy"], policy)
}

fn volume(volume: Node) -> Node {
    let has_source = volume.entries().iter().any(|entry| entry.key.value != "name");
    if has_source { volume } else { fill(volume, &["emptyDir"], Value::Map([].into())) }
}

/// What a Pod gets and a template does not.
fn pod(pod: Node) -> Node {
    if !pod.get("spec").is_map() {
        return pod;
    }
    let mut spec = fill(pod.get("spec").clone(), &["enableServiceLinks"], true);
    let host_network = spec.get("hostNetwork").clone();
    let host_port = |port: Node| {
        let number = from(&host_network, |_| Some(port.get("containerPort").clone()));
        fill(port, &["hostPort"], number)
    };
    for key in ["containers", "initContainers", "ephemeralContainers"] {
        spec = change_items(spec, key, |container| {
            let container = app_armor(requests_from_limits(container), pod.at("metadata.annotations"));
            if host_network.is_absent() { container } else { change_items(container, "ports", host_port) }
        });
    }
    pod.with("spec", pod_requests(spec))
}

fn requests_from_limits(owner: Node) -> Node {
    let (limits, requests) = (owner.at("resources.limits"), owner.at("resources.requests"));
    if limits.is_absent() || requests.is_unknown() {
        return owner;
    }
    let missing = limits.entries().iter().filter(|limit| requests.get(&limit.key).is_absent());
    let entries = requests.entries().iter().chain(missing).cloned().collect();
    let open = requests.open || limits.open || limits.is_unknown();
    owner.with_at(&["resources", "requests"], Node { open, ..requests.with_value(Value::Map(entries)) })
}

/// A Pod with limits of its own requests what its containers need at their peak, or else those limits.
fn pod_requests(mut spec: Node) -> Node {
    if !spec.at("resources.limits").is_present() {
        return spec;
    }
    for resource in ["cpu", "memory"] {
        let (mut running, mut peak, mut first, mut is_known) = (0i128, 0, None, true);
        for key in ["initContainers", "containers"] {
            is_known &= spec.get(key).is_complete();
            for container in spec.get(key).items() {
                let request = container.at("resources.requests").get(resource);
                is_known &= !request.is_unknown();
                let Some(amount) = request.as_str().and_then(Quantity::parse) else { continue };
                first.get_or_insert(amount);
                peak = peak.max(running.saturating_add(amount.nanos()));
                if key == "containers" || container.get("restartPolicy").as_str() == Some("Always") {
                    running = running.saturating_add(amount.nanos());
                }
            }
        }
        let total = first.map_or(Node::NULL, |first| first.with_nanos(peak).to_string().into());
        spec = fill(spec, &["resources", "requests", resource], if is_known { total } else { Value::Unknown.into() });
    }
    requests_from_limits(spec)
}

/// The older annotation is copied to the field.
fn app_armor(container: Node, annotations: &Node) -> Node {
    let is_its_own = |entry: &&Entry| {
        let name = entry.key.strip_prefix("container.apparmor.security.beta.kubernetes.io/");
        name.is_some() && name == container.get("name").as_str()
    };
    let Some(Entry { value, .. }) = annotations.entries().iter().rfind(is_its_own) else { return container };
    let profile = from(value.certain(), |_| {
        let typed = |name: &str| Node::map([("type", value.with_value(Value::Str(name.into())))]);
        match value.as_str()? {
            "unconfined" => Some(typed("Unconfined")),
            "runtime/default" => Some(typed("RuntimeDefault")),
            other => Some(typed("Localhost").with("localhostProfile", other.strip_prefix("localhost/")?)),
        }
    });
    fill(container, &["securityContext", "appArmorProfile"], profile)
}

fn rolling(strategy: Node, surge: Node, unavailable: Node) -> Node {
    let [surge, unavailable] = [surge, unavailable].map(|value| when(strategy.get("type"), "RollingUpdate", value));
    fill(fill(strategy, &["rollingUpdate", "maxSurge"], surge), &["rollingUpdate", "maxUnavailable"], unavailable)
}

fn stateful_strategy(strategy: Node) -> Node {
    if !strategy.get("type").is_absent() {
        return strategy;
    }
    fill(strategy.with("type", "RollingUpdate"), &["rollingUpdate", "partition"], 0)
}

const TEMPLATE_LABELS: &str = "spec.template.metadata.labels";

fn replication_controller(controller: Node) -> Node {
    copy(copy(controller, TEMPLATE_LABELS, &["spec", "selector"]), TEMPLATE_LABELS, &["metadata", "labels"])
}

/// What a Job gets and a CronJob's template does not.
fn job(job: Node) -> Node {
    let spec = job.get("spec");
    if !spec.is_map() {
        return job;
    }
    let by_presence =
        |key, set: Node, unset: Node| from(spec.get(key), |it| Some(if it.is_absent() { unset } else { set }));
    let defaults = [
        ("completions", by_presence("parallelism", Node::NULL, 1.into())),
        ("parallelism", 1.into()),
        ("backoffLimit", by_presence("backoffLimitPerIndex", i64::from(i32::MAX).into(), 6.into())),
        ("completionMode", "NonIndexed".into()),
        ("suspend", false.into()),
        ("manualSelector", false.into()),
        ("podReplacementPolicy", by_presence("podFailurePolicy", "Failed".into(), "TerminatingOrFailed".into())),
    ];
    let mut spec = defaults.into_iter().fold(spec.clone(), |spec, (key, value)| fill(spec, &[key], value));
    if spec.get("manualSelector").as_bool() == Some(false) {
        for label in ["batch.kubernetes.io/job-name", "job-name"] {
            spec = fill(spec, &["template", "metadata", "labels", label], job.at("metadata.name").without_spans());
        }
    }
    copy(job.with("spec", spec), TEMPLATE_LABELS, &["metadata", "labels"])
}

fn service_spec(spec: Node) -> Node {
    let kind = spec.get("type");
    let unless_external = |value: Node| from(kind, |kind| (kind.as_str() != Some("ExternalName")).then_some(value));
    let external_traffic = match kind.as_str() {
        Some("ClusterIP") => from(spec.get("externalIPs"), |it| it.is_present().then_some("Cluster")),
        _ => unless_external("Cluster".into()),
    };
    let family_policy = match from(spec.get("clusterIP"), |it| Some(it.as_str() == Some("None"))).as_bool() {
        Some(true) => {
            from(spec.get("selector"), |it| Some(if it.is_absent() { "RequireDualStack" } else { "SingleStack" }))
        }
        Some(false) => "SingleStack".into(),
        None => Value::Unknown.into(),
    };
    let defaults: [(&[&str], Node); _] = [
        (&["externalTrafficPolicy"], external_traffic),
        (&["internalTrafficPolicy"], unless_external("Cluster".into())),
        (&["ipFamilyPolicy"], unless_external(family_policy)),
        (&["clusterIPs"], from(spec.get("clusterIP"), |it| it.is_present().then(|| Node::list([it.clone()])))),
        (&["allocateLoadBalancerNodePorts"], when(kind, "LoadBalancer", true)),
        (
            &["sessionAffinityConfig", "clientIP", "timeoutSeconds"],
            when(spec.get("sessionAffinity"), "ClientIP", 10800),
        ),
    ];
    let spec = defaults.into_iter().fold(spec, |spec, (keys, value)| fill(spec, keys, value));
    if spec.get("sessionAffinity").as_str() == Some("None") { spec.without("sessionAffinityConfig") } else { spec }
}

fn secret(secret: Node) -> Node {
    let (data, Some(Entry { value: plain, .. })) = (secret.get("data"), secret.entry("stringData")) else {
        return secret;
    };
    if !plain.certain().is_map() || data.is_unknown() {
        return secret.without("stringData").with("data", Value::Unknown);
    }
    let encoded = plain.map_children(|value| match value.as_str() {
        Some(text) => value.with_value(Value::Str(STANDARD.encode(text).into())),
        None => value.clone(),
    });
    let overridden: std::collections::HashSet<&str> = plain.entries().iter().map(|it| it.key.as_str()).collect();
    let kept = data.entries().iter().filter(|entry| !overridden.contains(entry.key.as_str()));
    let merged = plain.with_value(Value::Map(kept.chain(encoded.entries()).cloned().collect()));
    secret.without("stringData").with("data", Node { open: data.open || plain.open, ..merged })
}

fn namespace(namespace: Node) -> Node {
    let name = namespace.at("metadata.name");
    if name.is_absent() || namespace.at("metadata.labels").is_unknown() {
        return namespace;
    }
    namespace.with_at(&["metadata", "labels", NAMESPACE_NAME_LABEL], name.clone())
}

fn network_policy_spec(spec: Node) -> Node {
    let types =
        |egress: &Node| Some(Node::list(["Ingress"].into_iter().chain(egress.is_present().then_some("Egress"))));
    let types = from(spec.get("egress"), types);
    fill(spec, &["policyTypes"], types)
}

fn subject(subject: Node) -> Node {
    let group = |kind: &Node| matches!(kind.as_str(), Some("User" | "Group")).then_some("rbac.authorization.k8s.io");
    let group = from(subject.get("kind"), group);
    fill(subject, &["apiGroup"], group)
}
