//! Gives a Pod what the restricted level misses in it. A bare Pod violates that level, and so would make it seem to
//! cover any rule at all.

use crate::kube::pod_security::CONTAINER_LISTS;
use crate::yaml::Node;

const NON_ROOT: &[&str] = &["securityContext", "runAsNonRoot"];
const SECCOMP: &[&str] = &["securityContext", "seccompProfile", "type"];
const ESCALATION: &[&str] = &["securityContext", "allowPrivilegeEscalation"];
const DROP: &[&str] = &["securityContext", "capabilities", "drop"];

fn filled(node: &Node, keys: &[&str], value: impl Into<Node>) -> Node {
    if node.under(keys).is_present() { node.clone() } else { node.with_at(keys, value.into()) }
}

pub fn with_containers(spec: &Node, change: impl Fn(&Node) -> Node) -> Node {
    let lists = CONTAINER_LISTS.into_iter().filter(|list| spec.get(list).is_list());
    lists.fold(spec.clone(), |changed, list| changed.with(list, spec.get(list).map_children(&change)))
}

fn confined(container: &Node) -> Node {
    let dropped = container.under(DROP).items().iter().filter(|it| it.as_str() != Some("ALL")).cloned();
    filled(container, ESCALATION, false).with_at(DROP, Node::list(dropped.chain(["ALL".into()])))
}

/// One spec for each way in which the level can be met. No value that is set is changed.
pub fn hardened(spec: &Node) -> [Node; 4] {
    let with_profile = |holder: &Node| filled(holder, SECCOMP, "RuntimeDefault");
    let as_user = |holder: &Node| filled(holder, NON_ROOT, true);
    let base = with_containers(spec, confined);
    [
        with_profile(&as_user(&base)),
        with_containers(&base, |container| with_profile(&as_user(container))),
        filled(&as_user(spec), &["os", "name"], "windows"),
        filled(&with_profile(&base), &["hostUsers"], false),
    ]
}

/// False for what the API server refuses, and the standards therefore pass over.
pub fn can_exist(spec: &Node) -> bool {
    let containers = CONTAINER_LISTS.into_iter().flat_map(|list| spec.get(list).items());
    let is_for_linux = |holder: &Node| {
        let keys = ["capabilities", "seccompProfile", "allowPrivilegeEscalation"];
        keys.into_iter().any(|key| holder.get("securityContext").get(key).is_present())
    };
    (spec.at("os.name").as_str() != Some("windows") || !containers.chain([spec]).any(is_for_linux))
        && spec.get("volumes").items().iter().all(|volume| volume.without("name").entries().len() <= 1)
}
