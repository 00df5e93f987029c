//! What the API server accepts in a field, beyond its type.

use std::net::IpAddr;

use super::clues::PLAIN;
use crate::kube::Image;
use crate::kube::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};
use crate::kube::pod_security::CONTAINER_LISTS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Free,
    /// Any text but the empty one.
    Word,
    Image,
    DnsLabel,
    Subdomain,
    Host,
    LabelValue,
    QualifiedName,
    AbsolutePath,
    Address,
    Cidr,
    Timestamp,
    Port,
    /// A verb, a resource or an API group.
    Rbac,
    User,
    /// A value of a ConfigMap that a policy looks up.
    Setting,
}

pub fn holds_labels(key: &str) -> bool {
    matches!(key, "labels" | "matchLabels" | "nodeSelector" | "selector")
}

impl Format {
    /// By its key, the key of its map, and the kind if that is built in.
    pub fn of(kind: Option<&str>, owner: &str, key: &str) -> Format {
        let is_container = CONTAINER_LISTS.contains(&owner);
        match (owner, key, kind) {
            ("userInfo", ..) => Format::User,
            ("labels" | "matchLabels", ..) => Format::LabelValue,
            ("annotations" | "data" | "stringData", ..) => Format::Free,
            ("metadata", "namespace", _) | ("metadata", "name", Some("Namespace" | "Service")) => Format::DnsLabel,
            ("metadata", "name", Some(kind)) if kind.contains("Role") => Format::Word,
            ("metadata", "name" | "generateName", _) => Format::Subdomain,
            ("metadata", "creationTimestamp" | "deletionTimestamp", _) => Format::Timestamp,
            (_, "image", _) if is_container || kind.is_none() => Format::Image,
            (_, "host" | "hosts" | "dnsNames", None) | ("rules", "host", _) | ("tls", "hosts", _) => Format::Host,
            (_, "verbs" | "resources" | "apiGroups", _) => Format::Rbac,
            (.., None) => Format::Free,
            _ if holds_labels(owner) => Format::LabelValue,
            (_, "name", _) if is_container || matches!(owner, "volumes" | "volumeMounts" | "ports") => Format::DnsLabel,
            ("tolerations" | "taints" | "matchExpressions", "key", _) | (_, "topologyKey", _) => Format::QualifiedName,
            ("tolerations" | "taints", "value", _) | ("matchExpressions", "values", _) => Format::LabelValue,
            (_, "mountPath", _) | ("hostPath" | "paths" | "nfs", "path", _) => Format::AbsolutePath,
            (_, "externalIPs" | "ip" | "loadBalancerIP" | "nameservers", _) => Format::Address,
            (_, "cidr" | "except" | "loadBalancerSourceRanges", _) => Format::Cidr,
            (_, "port" | "containerPort" | "targetPort" | "number", _) => Format::Port,
            (_, "externalName" | "nodeName" | "secretName", _) => Format::Subdomain,
            _ if key.ends_with("ClassName") || key == "serviceAccountName" => Format::Subdomain,
            _ if key.ends_with("Time") => Format::Timestamp,
            _ => Format::Free,
        }
    }

    pub fn allows(self, text: &str) -> bool {
        match self {
            Format::Free | Format::Rbac | Format::Setting => true,
            Format::Word => !text.is_empty() && !text.contains(['/', '%', '*', '?']),
            Format::User => !text.is_empty() && !text.contains(['*', '?']),
            Format::Image => Image::parse(text).is_some(),
            Format::DnsLabel => is_dns_label(text),
            Format::Port => is_dns_label(text) && text.len() <= 15 && text.contains(char::is_alphabetic),
            Format::Subdomain => is_dns_subdomain(text),
            Format::Host => {
                is_dns_subdomain(text.strip_prefix("*.").unwrap_or(text)) && text.parse::<IpAddr>().is_err()
            }
            Format::LabelValue => is_label_value(text),
            Format::QualifiedName => is_qualified_name(text),
            Format::AbsolutePath => text.starts_with('/') && !text.contains(".."),
            Format::Address => text.parse::<IpAddr>().is_ok(),
            Format::Cidr => {
                text.split_once('/').is_some_and(|(ip, bits)| Format::Address.allows(ip) && bits.parse::<u8>().is_ok())
            }
            Format::Timestamp => text.parse::<jiff::Timestamp>().is_ok(),
        }
    }

    /// Whether Kyverno may take the text for a glob where its writer meant none.
    pub fn is_odd(self, text: &str) -> bool {
        let meant = match self {
            Format::Rbac if text == "*" => "",
            Format::Host => text.strip_prefix("*.").unwrap_or(text),
            _ => text,
        };
        meant.contains(['*', '?'])
    }

    /// Values to try whatever a policy says. The first is the plain one.
    pub fn usual(self) -> &'static [&'static str] {
        match self {
            Format::Image => &[
                "nginx:1.27",
                "nginx",
                "nginx:latest",
                "registry.example.com:5000/team/app",
                "example.com/app@sha256:0000000000000000000000000000000000000000000000000000000000000000",
                "example.com/app:1.0@sha256:0000000000000000000000000000000000000000000000000000000000000000",
            ],
            Format::Host => &["example.com", "*.example.com", PLAIN],
            Format::AbsolutePath => &["/example", "/"],
            Format::Address => &["192.0.2.1"],
            Format::Cidr => &["192.0.2.0/24", "0.0.0.0/0"],
            Format::Timestamp => &["2020-01-01T00:00:00Z"],
            Format::Rbac => &[PLAIN, "*", ""],
            Format::User => &[PLAIN, "system:serviceaccount:default:example"],
            Format::Setting => &[PLAIN, r#"["example"]"#, r#"["other", "default"]"#, "other", "2"],
            _ => &[PLAIN, "other", ""],
        }
    }

    /// Texts that have a piece at their start, at their end and in their middle.
    pub fn around(self, piece: &str) -> Vec<String> {
        let edges: &[(&str, &str)] = match self {
            Format::Image => &[
                ("", "/app:1.0"),
                ("app:", ""),
                ("", "app:1.0"),
                ("app", ""),
                ("app", "1.0"),
                ("x", "/app"),
                ("example.com/", ""),
            ],
            Format::AbsolutePath => &[("", "/x"), ("", "x"), ("/", ""), ("/x", "")],
            Format::User => {
                &[("", "x"), ("system:serviceaccount:default:", ""), ("system:serviceaccount:", ":example")]
            }
            _ => &[("", "x"), ("x", ""), (PLAIN, "other"), ("1", "")],
        };
        [("", "")].iter().chain(edges).map(|(before, after)| format!("{before}{piece}{after}")).collect()
    }
}
