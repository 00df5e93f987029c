//! One admission request, with its objects.

use super::Cluster;
use crate::kube::{Kind, Operation};
use crate::scope::{Attribute, Bag, Entries, Request, Scope, Truth};
use crate::source::Text;
use crate::yaml::{Entry, Node, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requester {
    pub user: Text,
    pub groups: Vec<Text>,
    /// Each as `namespace:name`.
    pub roles: Vec<Text>,
    pub cluster_roles: Vec<Text>,
}

impl Requester {
    /// With the groups that authentication gives it.
    pub fn authenticated(user: &str, groups: &[String]) -> Requester {
        let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let of_account = account
            .map(|(namespace, _)| ["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")]);
        let implied = of_account.into_iter().flatten().chain(["system:authenticated".to_owned()]);
        let groups = groups.iter().cloned().chain(implied.filter(|group| !groups.contains(group)));
        Requester { user: user.into(), groups: groups.map(Text::from).collect(), ..Requester::default() }
    }

    /// With the roles that the cluster's bindings give it.
    pub fn with_roles_in(mut self, cluster: &Cluster) -> Requester {
        for binding in cluster.all("RoleBinding").iter().chain(cluster.all("ClusterRoleBinding")) {
            let text = |node: &Node, path| Text::from(node.at(path).as_str().unwrap_or_default());
            let is_me = |subject: &Node| match text(subject, "kind").as_str() {
                "Group" => self.groups.contains(&text(subject, "name")),
                "User" => self.user == text(subject, "name"),
                _ => {
                    self.user
                        == format!("system:serviceaccount:{}:{}", text(subject, "namespace"), text(subject, "name"))
                }
            };
            match text(binding, "roleRef.kind").as_str() {
                _ if !binding.get("subjects").items().iter().any(is_me) => {}
                "Role" => self
                    .roles
                    .push(format!("{}:{}", text(binding, "metadata.namespace"), text(binding, "roleRef.name")).into()),
                _ => self.cluster_roles.push(text(binding, "roleRef.name")),
            }
        }
        self
    }
}

#[derive(Clone, Debug)]
pub struct Admission {
    /// For a subresource, the kind of its parent.
    pub kind: Kind,
    pub subresource: Text,
    pub operation: Operation,
    /// Empty for a cluster-scoped object, except that a Namespace is in itself.
    pub namespace: Text,
    pub name: Text,
    /// Null on DELETE.
    pub object: Node,
    /// Null on CREATE and CONNECT. It has spans only on DELETE.
    pub old_object: Node,
    pub requester: Requester,
    /// Values that a test gives to Kyverno's variables, by their dotted names.
    pub variables: Vec<(Text, Node)>,
    matching: Request,
}

/// Whether a request is in a scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership {
    Inside,
    Outside,
    /// With what it would take to tell.
    Unsure(String),
}

impl Admission {
    /// A request about an object, which on DELETE is the old one. `old` counts only on UPDATE.
    pub fn new(
        cluster: &Cluster,
        (kind, subresource): (Kind, &str),
        operation: Operation,
        (subject, old): (Node, Option<&Node>),
        requester: Requester,
    ) -> Admission {
        let subject = if subject.any(&mut |node| as_whole(node).is_some()) { as_sent(&subject) } else { subject };
        let text = |path| subject.at(path).as_str().filter(|text| !text.is_empty()).map(Text::from);
        let name = text("metadata.name").or(text("metadata.generateName")).unwrap_or_default();
        let namespace = match kind.namespaced {
            true => text("metadata.namespace").unwrap_or("default".into()),
            false if kind.is_namespace() => name.clone(),
            false => Text::default(),
        };
        let namespace_labels = match kind.namespaced {
            true if !cluster.knows_namespace(&namespace) => None,
            true => entries(cluster.namespace(&namespace).at("metadata.labels")),
            false => Some(Vec::new()),
        };
        let keys = |keys: &[Text]| Some(keys.iter().map(|key| (key.clone(), Text::default())).collect());
        let matching = Request::new(&kind, operation, &namespace)
            .with(Attribute::Name, &name)
            .with(Attribute::Subresource, subresource)
            .with(Attribute::User, &requester.user)
            .with_entries(Bag::Labels, entries(subject.at("metadata.labels")))
            .with_entries(Bag::Annotations, entries(subject.at("metadata.annotations")))
            .with_entries(Bag::NamespaceLabels, namespace_labels)
            .with_entries(Bag::Groups, keys(&requester.groups))
            .with_entries(Bag::Roles, keys(&requester.roles))
            .with_entries(Bag::ClusterRoles, keys(&requester.cluster_roles));
        let (object, old_object) = match operation {
            Operation::Create | Operation::Connect => (subject, Node::NULL),
            Operation::Update => (subject.clone(), old.unwrap_or(&subject).without_spans()),
            Operation::Delete => (Node::NULL, subject),
        };
        let (subresource, variables) = (subresource.into(), Vec::new());
        Admission { kind, subresource, operation, namespace, name, object, old_object, requester, variables, matching }
    }

    /// The object that the request is about: the new one, or on DELETE the old one.
    pub fn subject(&self) -> &Node {
        if self.operation == Operation::Delete { &self.old_object } else { &self.object }
    }

    /// What matching sees of it.
    pub fn matching(&self) -> &Request {
        &self.matching
    }

    /// A namespace that was not given counts as having no labels, but is not taken to be outside for that reason.
    pub fn membership(&self, scope: &Scope) -> Membership {
        self.membership_as(&self.matching, scope)
    }

    /// As the API server and Gatekeeper match: it is enough that the old object has the right labels.
    pub fn membership_of_either(&self, scope: &Scope) -> Membership {
        match self.membership(scope) {
            Membership::Outside if self.operation == Operation::Update => {
                let labels = entries(self.old_object.at("metadata.labels"));
                self.membership_as(&self.matching.clone().with_entries(Bag::Labels, labels), scope)
            }
            membership => membership,
        }
    }

    fn membership_as(&self, request: &Request, scope: &Scope) -> Membership {
        let unlabelled = || scope.contains(&request.clone().with_keys(Bag::NamespaceLabels, &[]));
        match scope.contains(request) {
            Truth::Yes => Membership::Inside,
            Truth::No => Membership::Outside,
            Truth::Unknown => match request.entries(Bag::NamespaceLabels).is_none().then(unlabelled) {
                Some(Truth::Yes) => Membership::Inside,
                Some(Truth::No) => Membership::Unsure(format!("the labels of the Namespace `{}`", self.namespace)),
                _ => Membership::Unsure("a value that a template or a patch decides".to_owned()),
            },
        }
    }

    /// The `request` of an AdmissionReview, without its objects. As in JSON, an empty field is left out.
    pub fn review(&self) -> Node {
        let Kind { group, version, name: parent, plural, subresources, .. } = &self.kind;
        let sent = subresources.iter().find(|it| it.name == self.subresource).map_or(parent, |it| &it.kind);
        let typed = |key, name: &Text| {
            Node::map([
                ("group", group.clone().into()),
                ("version", version.clone().into()),
                (key, name.clone().into()),
            ])
        };
        let (kind, resource) = (typed("kind", sent), typed("resource", plural));
        let filled = |fields: Vec<(&str, Node)>| {
            let is_empty = |value: &Node| value.as_str() == Some("") || value.is_list() && value.items().is_empty();
            Node::map(fields.into_iter().filter(|(_, value)| !is_empty(value)))
        };
        let user = filled(vec![
            ("username", self.requester.user.clone().into()),
            ("groups", Node::list(self.requester.groups.iter().cloned())),
        ]);
        filled(vec![
            ("uid", "00000000-0000-0000-0000-000000000000".into()),
            ("kind", kind.clone()),
            ("resource", resource.clone()),
            ("subResource", self.subresource.clone().into()),
            ("requestKind", kind),
            ("requestResource", resource),
            ("requestSubResource", self.subresource.clone().into()),
            ("name", self.subject().at("metadata.name").as_str().unwrap_or_default().into()),
            ("namespace", self.namespace.clone().into()),
            ("operation", self.operation.name().into()),
            ("userInfo", user),
            ("dryRun", false.into()),
            ("options", Node::NULL),
        ])
    }
}

fn as_whole(node: &Node) -> Option<i64> {
    match node.value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => Some(number as i64),
        _ => None,
    }
}

/// On its way to the server as JSON, `1.0` loses its point.
fn as_sent(node: &Node) -> Node {
    as_whole(node).map_or_else(|| node.map_children(as_sent), |whole| node.with_value(Value::Int(whole)))
}

/// `None` if a template decides some of them.
pub(super) fn entries(map: &Node) -> Option<Entries> {
    let pair = |entry: &Entry| (entry.key.value.clone(), entry.value.as_str().unwrap_or_default().into());
    map.is_fully_known().then(|| map.entries().iter().map(pair).collect())
}
