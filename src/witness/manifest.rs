//! From a draft to a manifest that the API server would hand to admission.

use std::sync::LazyLock;

use super::case::merged;
use super::clues::PLAIN;
use super::format::Format;
use super::targets::Target;
use super::values::plain;
use crate::eval::Cluster;
use crate::kube::names::{is_dns_label, is_dns_subdomain};
use crate::kube::pod_security::CONTAINER_LISTS;
use crate::kube::{Kind, Schema, Type, as_admitted};
use crate::source::Text;
use crate::yaml::{Entry, Node, Value, parse_data};

/// What validation demands and schemas do not say. Each map under one of the keys `in`, or for `Kind.key` under that
/// key of a kind, gets what it lacks of `add`, `if` it has these values and `unless` it has one of those keys.
const DEMANDS: &str = "
- {in: [Pod, Service, Ingress, PersistentVolumeClaim, PersistentVolume, NetworkPolicy, template, jobTemplate], add: {spec: {}}}
- {in: [Deployment, DaemonSet, StatefulSet, ReplicaSet, ReplicationController, Job, CronJob], add: {spec: {}}}
- {in: [HorizontalPodAutoscaler, PodDisruptionBudget], add: {spec: {}}}
- {in: [ReplicaSet.spec, ReplicationController.spec], add: {template: {}}}
- {in: [CronJob.spec], add: {schedule: '0 0 * * *'}}
- {in: [containers], add: {name: app, image: 'nginx:1.27'}}
- {in: [initContainers], add: {name: init, image: 'nginx:1.27'}}
- {in: [ephemeralContainers], add: {name: debug, image: 'nginx:1.27'}}
- {in: [seccompProfile, appArmorProfile], add: {type: RuntimeDefault}}
- {in: [seccompProfile, appArmorProfile], if: {type: Localhost}, add: {localhostProfile: example}}
- {in: [livenessProbe, readinessProbe, startupProbe], unless: [exec, httpGet, tcpSocket, grpc], add: {tcpSocket: {}}}
- {in: [postStart, preStop], unless: [exec, httpGet, tcpSocket, sleep], add: {exec: {}}}
- {in: [exec], add: {command: [example]}}
- {in: [secret], add: {secretName: example}}
- {in: [configMap, configMapRef, secretRef, configMapKeyRef, secretKeyRef], add: {name: example}}
- {in: [envFrom], unless: [secretRef], add: {configMapRef: {}}}
- {in: [valueFrom], unless: [secretKeyRef, fieldRef, resourceFieldRef], add: {configMapKeyRef: {}}}
- {in: [tolerations], unless: [key], add: {operator: Exists}}
- {in: [Service.spec], if: {type: ExternalName}, add: {externalName: example.com}}
- {in: [Service.spec], unless: [externalName], add: {ports: [{}]}}
- {in: [Ingress.spec], unless: [defaultBackend], add: {rules: [{}]}}
- {in: [backend, defaultBackend], unless: [resource], add: {service: {}}}
- {in: [Ingress.service], add: {port: {number: 80}}}
- {in: [PersistentVolumeClaim.spec], add: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- {in: [PersistentVolume.spec], add: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}}}
- {in: [Role.rules, ClusterRole.rules], unless: [nonResourceURLs], add: {apiGroups: [example], resources: [example]}}
- {in: [RoleBinding.roleRef, ClusterRoleBinding.roleRef], add: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole}}
- {in: [subjects], add: {kind: User}}
- {in: [ClusterRoleBinding.subjects], if: {kind: ServiceAccount}, add: {namespace: default}}
- {in: [StorageClass], add: {provisioner: example.com/example}}
";

fn demands() -> &'static [Node] {
    static PARSED: LazyLock<Node> =
        LazyLock::new(|| parse_data(DEMANDS).trees.first().map_or(Node::NULL, |tree| tree.root.without_spans()));
    PARSED.items()
}

pub fn header(kind: &Kind) -> Node {
    let slash = if kind.group.is_empty() { "" } else { "/" };
    Node::map([
        ("apiVersion", format!("{}{slash}{}", kind.group, kind.version).into()),
        ("kind", kind.name.clone().into()),
    ])
}

pub fn manifest(draft: &Node, target: &Target) -> Node {
    let kind = target.is_built_in.then_some(target.sent.name.as_str());
    let named = header(&target.sent).with("metadata", Node::map([("name", PLAIN.into())]));
    let mut object = completed(&merged(&named, draft), target.schema, (kind, &target.sent.name));
    let metadata = object.get("metadata");
    let name = metadata.get("name").as_str().unwrap_or_default();
    let is_named_well = match Format::of(kind, "metadata", "name") {
        Format::DnsLabel => is_dns_label(name),
        format => is_dns_subdomain(name) || format.allows(name),
    };
    let mut metadata = if is_named_well { metadata.clone() } else { metadata.with("name", PLAIN) };
    if !target.kind.namespaced {
        metadata = metadata.without("namespace");
    }
    if target.sent.name != target.kind.name {
        metadata = metadata.without("labels").without("annotations");
    }
    object = object.with("metadata", metadata);
    match target.pod {
        Some(keys) => with_sound_pod(&object, keys, &target.kind.name),
        None => object,
    }
}

/// An object that a policy looks up, as the API server would have stored it. One without a namespace is in each.
pub fn stored(draft: &Node, cluster: &Cluster) -> Node {
    let kind = cluster.kind_of(draft);
    let Some(schema) = cluster.schema_of(&kind) else { return draft.clone() };
    let object = as_admitted(
        &completed(draft, schema, (Kind::built_in(&kind.name).map(|it| it.name.as_str()), &kind.name)),
        &kind,
    );
    match draft.at("metadata.namespace").is_present() {
        true => object,
        false => object.with("metadata", object.get("metadata").without("namespace")),
    }
}

fn is_blank(node: &Node) -> bool {
    node.is_absent() || node.as_str() == Some("") || node.is_list() && node.items().is_empty()
}

/// Adds what is required. `key` is the one that leads to the node.
fn completed(node: &Node, schema: Schema, (kind, key): (Option<&str>, &str)) -> Node {
    match schema.kind() {
        Type::List(item) if node.is_list() => {
            let items = node.map_children(|it| completed(it, item, (kind, key)));
            if kind.is_some() { with_unique_names(&items, key) } else { items }
        }
        Type::Object if node.is_map() => {
            let mut node = kind.map_or(node.clone(), |kind| with_demands(node, schema, (kind, key)));
            for field in schema.required_fields().filter(|it| !it.defaulted || matches!(it.schema.kind(), Type::Object))
            {
                let is_needless = matches!(field.name, "selector" | "serviceName") && kind.is_some();
                if is_blank(node.get(field.name)) && !is_needless {
                    node = node.with(field.name, plain(field.schema, Format::of(kind, key, field.name)));
                }
            }
            let child = |Entry { key, value }: &Entry| Entry {
                key: key.clone(),
                value: match value.is_map() || value.is_list() {
                    true => schema.child(key).map_or(value.clone(), |child| completed(value, child, (kind, key))),
                    false => value.clone(),
                },
            };
            Value::Map(node.entries().iter().map(child).collect()).into()
        }
        _ => node.clone(),
    }
}

fn with_demands(node: &Node, schema: Schema, (kind, key): (&str, &str)) -> Node {
    let is_here = |place: &Node| {
        let place = place.as_str().unwrap_or_default();
        place.ends_with(key) && (place == key || place.split_once('.') == Some((kind, key)))
    };
    let mut node = node.clone();
    for demand in demands().iter().filter(|demand| demand.entries()[0].value.items().iter().any(is_here)) {
        let applies = demand.get("if").entries().iter().all(|it| node.get(&it.key).as_str() == it.value.as_str())
            && demand.get("unless").items().iter().filter_map(Node::as_str).all(|key| is_blank(node.get(key)));
        for Entry { key, value } in
            demand.get("add").entries().iter().filter(|it| applies && schema.field(&it.key).is_some())
        {
            let written = node.get(key);
            node = node.with(
                key,
                if is_blank(written) {
                    value.clone()
                } else if written.is_map() {
                    merged(value, written)
                } else {
                    continue;
                },
            );
        }
    }
    if key == "volumes" {
        // A volume has one source.
        let sources: Vec<Text> =
            node.entries().iter().map(|it| it.key.value.clone()).filter(|it| it != "name").collect();
        node = sources.iter().rev().skip(1).fold(node, |node, source| node.without(source));
    }
    node
}

fn with_unique_names(list: &Node, key: &str) -> Node {
    let field = match key {
        "volumeMounts" => "mountPath",
        "volumes" | "sysctls" => "name",
        _ if CONTAINER_LISTS.contains(&key) => "name",
        _ => return list.clone(),
    };
    let text = |item: &Node| item.get(field).as_str().map(Text::from);
    Node::list(list.items().iter().enumerate().map(|(index, item)| match text(item) {
        Some(name) if list.items()[..index].iter().any(|earlier| text(earlier).as_ref() == Some(&name)) => {
            item.with(field, format!("{name}-{}", index + 1))
        }
        _ => item.clone(),
    }))
}

/// Gives mounts their volumes, and a controller the selector and the restart policy that fit its template.
fn with_sound_pod(object: &Node, keys: &[&str], kind: &str) -> Node {
    let mut pod = object.under(keys).clone();
    let spec = pod.get("spec");
    let mut volumes = spec.get("volumes").items().to_vec();
    let containers = CONTAINER_LISTS.iter().flat_map(|list| spec.get(list).items());
    for name in containers.flat_map(|container| container.get("volumeMounts").items()).map(|mount| mount.get("name")) {
        if !volumes.iter().any(|volume| volume.get("name").as_str() == name.as_str()) {
            volumes.push(Node::map([("name", name.clone()), ("emptyDir", Node::map::<Text>([]))]));
        }
    }
    if !volumes.is_empty() {
        pod = pod.with_at(&["spec", "volumes"], Node::list(volumes));
    }
    let restart = pod.at("spec.restartPolicy").as_str();
    match kind {
        "Pod" => return pod,
        "Job" | "CronJob" if restart == Some("OnFailure") => return object.with_at(keys, pod),
        "Job" | "CronJob" => return object.with_at(keys, pod.with_at(&["spec", "restartPolicy"], "Never".into())),
        _ if restart.is_some() => pod = pod.with_at(&["spec", "restartPolicy"], "Always".into()),
        _ => {}
    }
    let is_flat = kind == "ReplicationController";
    let selector: &[&str] = if is_flat { &["spec", "selector"] } else { &["spec", "selector", "matchLabels"] };
    let (chosen, labels) = (object.under(selector), pod.at("metadata.labels"));
    let chosen = match labels.entries().first() {
        _ if !chosen.entries().is_empty() => chosen.clone(),
        Some(first) => Node::map([(first.key.value.clone(), first.value.clone())]),
        None => Node::map([(PLAIN, PLAIN.into())]),
    };
    let labelled = Node::map([("metadata", pod.get("metadata").with("labels", merged(labels, &chosen)))]);
    object.with_at(selector, chosen).with_at(keys, merged(&labelled, &pod.without("metadata")))
}
