//! One document, read into the type that its API group and kind name.

use std::sync::Arc;

use super::apiserver::{AdmissionConfiguration, ImagePolicy, PodSecurityConfiguration};
use super::cel_policy::{Binding, CelException, CelPolicy, Flavor};
use super::control_plane::ApiServer;
use super::crd::Crd;
use super::expansion::Expansion;
use super::field::{Field, List, Pair};
use super::gatekeeper::{Constraint, ConstraintTemplate, GatekeeperConfig};
use super::json_policy::JsonPolicy;
use super::kustomization::Kustomization;
use super::kyverno::{CleanupPolicy, Exception, Install, Policy};
use super::pod_security::{LABEL_PREFIX, Namespace, label_meant};
use super::webhook::WebhookConfiguration;
use crate::kube::{ApiVersion, Table, pod_template_path};
use crate::scope::Truth;
use crate::source::words::closest;
use crate::source::{Location, SourceFile, Span, Text};
use crate::yaml::{Entry, Node, Tree};

#[derive(Debug)]
pub struct Document {
    pub file: Arc<SourceFile>,
    pub tree: Tree,
    pub header: Header,
    pub meta: Meta,
    pub object: Object,
    /// A patch or a test's assertion. What it leaves out is unknown, and nothing refers to it.
    pub partial: bool,
}

#[derive(Debug)]
pub enum Object {
    KyvernoPolicy(Box<Policy>),
    CleanupPolicy(Box<CleanupPolicy>),
    Exception(Box<Exception>),
    CelPolicy(Box<CelPolicy>),
    CelException(Box<CelException>),
    Binding(Box<Binding>),
    Webhooks(WebhookConfiguration),
    ConstraintTemplate(Box<ConstraintTemplate>),
    Constraint(Box<Constraint>),
    GatekeeperConfig(GatekeeperConfig),
    Expansion(Box<Expansion>),
    KyvernoInstall(Install),
    Namespace(Namespace),
    AdmissionConfiguration(AdmissionConfiguration),
    ImagePolicy(Box<ImagePolicy>),
    PodSecurityConfiguration(Box<PodSecurityConfiguration>),
    Kustomization(Box<Kustomization>),
    /// A ValidatingPolicy of kyverno-json.
    JsonPolicy(JsonPolicy),
    ApiServer(Box<ApiServer>),
    Crd(Crd),
    /// An ordinary resource that policies refer to, or that a rule looks at.
    Resource,
    /// Its `apiVersion` or `kind` is nearly that of a policy.
    Misnamed,
}

/// `apiVersion` and `kind`. Each part is empty where it is missing or unknown.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub group: Text,
    pub version: Text,
    pub kind: Text,
}

#[derive(Clone, Debug)]
pub struct Meta {
    pub node: Node,
    pub name: Field<Text>,
    pub namespace: Field<Text>,
    pub labels: List<Pair>,
    pub annotations: List<Pair>,
}

impl Header {
    pub fn read(root: &Node) -> Header {
        // Templates often choose between versions, and the first is as good as any.
        let written = |key| root.entries().iter().find(|entry| entry.key.value == key).and_then(|it| it.value.as_str());
        let kind = written("kind").unwrap_or_default();
        let ApiVersion { group, version } = match written("apiVersion") {
            Some(text) => ApiVersion::parse(text),
            None if root.get("apiVersion").is_unknown() => {
                ApiVersion { group: Header::only_group_of(kind).unwrap_or_default(), version: "" }
            }
            None => ApiVersion::parse(""),
        };
        Header { group: group.into(), version: version.into(), kind: kind.into() }
    }

    /// The `apiVersion` and `kind` of the policy type that a document of no known type was meant to have.
    pub fn meant(&self, root: &Node) -> Option<(String, &'static str)> {
        let any_case = |key: &str| {
            root.entries().iter().find(|it| it.key.eq_ignore_ascii_case(key)).and_then(|it| it.value.as_str())
        };
        let (group, kind) =
            (ApiVersion::parse(any_case("apiVersion").unwrap_or_default()).group.to_lowercase(), any_case("kind")?);
        let has_policy_body = ["spec.rules", "spec.matchConstraints", "spec.policyName", "webhooks"]
            .iter()
            .any(|path| root.at(path).is_present());
        let is_near = |meant| closest(&group, [meant]).is_some();
        let is_foreign = !Header::is_policy_group(&group)
            && (group.contains('.') && !Header::only_group_of(kind).is_some_and(is_near)
                || !has_policy_body
                || Header::only_group_of(kind).is_none());
        if is_foreign || root.get("apiVersion").is_unknown() || root.get("metadata").is_absent() {
            return None;
        }
        let all = || {
            [Table::kubernetes(), Table::kyverno()[1].1]
                .into_iter()
                .flat_map(Table::kinds)
                .filter(|it| Header::is_policy_group(&it.group))
        };
        let in_group = || all().filter(|it| it.group == group);
        let is_exact = self.group == group && self.kind == kind;
        let name = match in_group().find(|it| it.name == kind) {
            Some(_) if is_exact => return None,
            Some(found) => found.name.as_str(),
            None => closest(kind, in_group().map(|it| it.name.as_str())).unwrap_or(kind),
        };
        let found = in_group().chain(all()).find(|it| it.name == name)?;
        Some((found.api_version(), &found.name))
    }

    pub fn is_policy_group(group: &str) -> bool {
        matches!(
            group,
            "kyverno.io" | "policies.kyverno.io" | "admissionregistration.k8s.io" | "templates.gatekeeper.sh"
        )
    }

    /// The group of a policy kind whose name no other well-known project uses.
    pub fn only_group_of(kind: &str) -> Option<&'static str> {
        match kind.strip_suffix("Binding").unwrap_or(kind) {
            "ValidatingAdmissionPolicy" | "MutatingAdmissionPolicy" => Some("admissionregistration.k8s.io"),
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => Some("admissionregistration.k8s.io"),
            "ClusterPolicy" | "ClusterCleanupPolicy" if !kind.ends_with("Binding") => Some("kyverno.io"),
            "ConstraintTemplate" => Some("templates.gatekeeper.sh"),
            "AdmissionConfiguration" => Some("apiserver.config.k8s.io"),
            "PodSecurityConfiguration" => Some("pod-security.admission.config.k8s.io"),
            _ => None,
        }
    }
}

impl Meta {
    fn read(node: &Node) -> Meta {
        Meta {
            node: node.clone(),
            name: Field::name(node.get("name")),
            namespace: Field::name(node.get("namespace")),
            labels: List::pairs(node.get("labels")),
            annotations: List::pairs(node.get("annotations")),
        }
    }
}

impl Object {
    fn read(file: &SourceFile, root: &Node, header: &Header, meta: &Meta) -> Option<Object> {
        let spec = root.get("spec");
        let kyverno_policy = |namespaced| Object::KyvernoPolicy(Policy::read(spec, meta, namespaced).into());
        let native = |flavor| Object::CelPolicy(CelPolicy::read(spec, flavor, false).into());
        let binding = |flavor| Object::Binding(Binding::read(spec, flavor).into());
        Some(match (header.group.as_str(), header.kind.as_str()) {
            ("kyverno.io", "ClusterPolicy") => kyverno_policy(Truth::No),
            ("kyverno.io", "Policy") => kyverno_policy(Truth::Yes),
            ("kyverno.io", "") if root.get("kind").is_unknown() && spec.entry("rules").is_some() => {
                kyverno_policy(Truth::Unknown)
            }
            ("kyverno.io", "CleanupPolicy" | "ClusterCleanupPolicy") => {
                Object::CleanupPolicy(CleanupPolicy::read(spec).into())
            }
            ("kyverno.io", "PolicyException") => Object::Exception(Exception::read(spec).into()),
            ("policies.kyverno.io", "PolicyException") => Object::CelException(CelException::read(spec).into()),
            ("", "PolicyException") if root.get("apiVersion").is_unknown() => match spec.entry("policyRefs") {
                Some(_) => Object::CelException(CelException::read(spec).into()),
                None => Object::Exception(Exception::read(spec).into()),
            },
            ("policies.kyverno.io", kind) => Object::CelPolicy(
                CelPolicy::read(spec, Flavor::of_kyverno_kind(kind)?, kind.starts_with("Namespaced")).into(),
            ),
            ("admissionregistration.k8s.io", kind) => match kind {
                "ValidatingAdmissionPolicy" => native(Flavor::ValidatingAdmission),
                "MutatingAdmissionPolicy" => native(Flavor::MutatingAdmission),
                "ValidatingAdmissionPolicyBinding" => binding(Flavor::ValidatingAdmission),
                "MutatingAdmissionPolicyBinding" => binding(Flavor::MutatingAdmission),
                "ValidatingWebhookConfiguration" => Object::Webhooks(WebhookConfiguration::read(root, false)),
                "MutatingWebhookConfiguration" => Object::Webhooks(WebhookConfiguration::read(root, true)),
                _ => return None,
            },
            ("templates.gatekeeper.sh", "ConstraintTemplate") => {
                Object::ConstraintTemplate(ConstraintTemplate::read(spec, &header.version).into())
            }
            ("constraints.gatekeeper.sh", _) => Object::Constraint(Constraint::read(spec).into()),
            ("expansion.gatekeeper.sh", "ExpansionTemplate") => Object::Expansion(Expansion::read(spec).into()),
            ("config.gatekeeper.sh", "Config") | ("syncset.gatekeeper.sh", "SyncSet") => {
                Object::GatekeeperConfig(GatekeeperConfig::read(spec))
            }
            ("apiserver.config.k8s.io" | "apiserver.k8s.io", "AdmissionConfiguration") => {
                Object::AdmissionConfiguration(AdmissionConfiguration::read(root))
            }
            ("pod-security.admission.config.k8s.io", "PodSecurityConfiguration") => {
                Object::PodSecurityConfiguration(PodSecurityConfiguration::read(root).into())
            }
            ("", "Namespace") => Object::Namespace(Namespace::read(meta)),
            ("", "ConfigMap") if root.get("data").entry("resourceFilters").is_some() => {
                Object::KyvernoInstall(Install::read(root.get("data")))
            }
            ("", "") if ImagePolicy::is_bare_file(root) => Object::ImagePolicy(ImagePolicy::read(root).into()),
            ("json.kyverno.io", "ValidatingPolicy") => Object::JsonPolicy(JsonPolicy::read(spec)),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Object::Crd(Crd::new(root)),
            ("", "Pod") | ("kubeadm.k8s.io", "ClusterConfiguration") => {
                Object::ApiServer(ApiServer::read(root)?.into())
            }
            _ => Object::Kustomization(Kustomization::read(file, root, header)?.into()),
        })
    }
}

impl Object {
    fn other(root: &Node, header: &Header, meta: &Meta) -> Option<Object> {
        if header.meant(root).is_some() {
            return Some(Object::Misnamed);
        }
        (meta.node.is_map() && !header.kind.is_empty()).then_some(Object::Resource)
    }
}

impl Document {
    /// `None` for a document that has nothing to do with admission.
    pub fn read(file: &Arc<SourceFile>, tree: Tree, header: Header, partial: bool) -> Option<Document> {
        let meta = Meta::read(tree.root.get("metadata"));
        let object =
            Object::read(file, &tree.root, &header, &meta).or_else(|| Object::other(&tree.root, &header, &meta))?;
        Some(Document { file: file.clone(), tree, header, meta, object, partial })
    }

    /// The same document with another tree.
    pub fn with_root(&self, root: Node, partial: bool) -> Option<Document> {
        Document::read(&self.file, Tree { root, ..self.tree.clone() }, self.header.clone(), partial)
    }

    pub fn root(&self) -> &Node {
        &self.tree.root
    }

    /// The labels of a controller's Pod template.
    pub fn pod_labels(&self) -> &[Entry] {
        pod_template_path(&self.header.kind).map_or(&[], |keys| self.root().under(keys).at("metadata.labels").entries())
    }

    /// Whether it counts as something to check, as opposed to context for other documents.
    pub fn is_policy(&self) -> bool {
        match &self.object {
            Object::Namespace(_) | Object::Resource => {
                let mut pairs = self.meta.labels.iter().chain(self.meta.annotations.iter());
                pairs.any(|pair| pair.key.starts_with(LABEL_PREFIX) || label_meant(&pair.key).is_some())
                    || self.pod_labels().iter().any(|label| label.key.starts_with(LABEL_PREFIX))
            }
            Object::KyvernoInstall(_) | Object::Kustomization(_) | Object::Crd(_) => false,
            _ => true,
        }
    }

    pub fn locate(&self, span: Span) -> Location {
        Location { file: self.file.clone(), span }
    }

    /// Where to point for the document as a whole: at its name, or else at its first key.
    pub fn name_span(&self) -> Span {
        let name = self.meta.node.entry("name").map(|entry| entry.value.span).filter(|span| !span.is_empty());
        name.or(self.root().entries().first().map(|entry| entry.key.span)).unwrap_or(self.root().span)
    }

    /// The name as written, with any template actions in it.
    pub fn written_name(&self) -> &str {
        let written = || {
            self.meta.node.entry("name").map_or("", |entry| self.file.slice(entry.value.span).trim_matches(['"', '\'']))
        };
        self.meta.name.as_str().unwrap_or_else(written)
    }

    /// `Kind/name`, or `Kind/namespace/name`.
    pub fn id(&self) -> String {
        let parts = [self.header.kind.as_str(), self.meta.namespace.as_str().unwrap_or_default(), self.written_name()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
    }
}
