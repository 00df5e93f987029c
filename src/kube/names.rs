//! Names that Kubernetes and common add-ons give a meaning, and the syntax of names.

/// The label that the API server puts on every Namespace, with its name as the value.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub const KUBE_SYSTEM: &str = "kube-system";
/// The group of the kubelets.
pub const NODES_GROUP: &str = "system:nodes";

/// Namespaces of software that nodes or admission itself depend on: networking, storage, devices, virtual machines
/// and policy engines. They count as system namespaces only in a repository that declares them.
#[rustfmt::skip]
const INFRASTRUCTURE_NAMESPACES: [&str; 29] = [
    "calico-apiserver", "calico-system", "cilium", "cilium-system", "kube-flannel", "kube-ovn", "kube-router",
    "metallb-system", "multus", "ovn-kubernetes", "tigera-operator", "istio-system", "istio-cni", "linkerd-cni",
    "longhorn-system", "openebs", "rook-ceph", "local-path-storage", "vmware-system-csi",
    "gpu-operator", "gpu-operator-resources", "nvidia-gpu-operator", "nvidia-device-plugin", "node-feature-discovery",
    "kubevirt", "cdi", "karpenter", "kyverno", "gatekeeper-system",
];

/// The kinds whose names may be anything that fits in one part of a URL's path.
#[rustfmt::skip]
pub const FREELY_NAMED_KINDS: [&str; 7] =
    ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "CertificateSigningRequest", "PodDisruptionBudget", "Event"];

pub fn is_infrastructure_namespace(name: &str) -> bool {
    INFRASTRUCTURE_NAMESPACES.contains(&name)
}

fn is_edged_by_alphanumerics(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric)
}

fn is_dns_piece(text: &str) -> bool {
    is_edged_by_alphanumerics(text) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The syntax of a namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_piece(text)
}

/// The syntax of most objects' names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_piece)
}

pub fn is_label_value(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.is_empty() || text.len() <= 63 && is_edged_by_alphanumerics(text) && text.bytes().all(is_allowed)
}

/// The syntax of a label's key.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub const NO_USER: &str = "no user has this name: it is a group's, or a ServiceAccount's with a part missing";
pub const ACCOUNT_FORM: &str = "a ServiceAccount is `system:serviceaccount:NAMESPACE:NAME`";

/// Whether a name is that of a built-in group, or starts like a ServiceAccount's but lacks a part.
pub fn is_no_user(name: &str) -> bool {
    match name.split(':').collect::<Vec<_>>()[..] {
        _ if name.contains(['*', '?', '{']) => false,
        ["system", "serviceaccount", _, account] => account.is_empty(),
        ["system", "serviceaccount" | "serviceaccounts", ..] | ["system", "masters" | "nodes" | "authenticated"] => {
            true
        }
        _ => false,
    }
}
