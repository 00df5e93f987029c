//! What a suite supplies in place of a cluster and a requester.

use crate::eval::{Admission, Cluster, LoadError, Requester, with_variable};
use crate::kube::Operation;
use crate::source::Text;
use crate::suite::inputs::{Inputs, requester, text};
use crate::yaml::{Entry, Node};

pub struct Values {
    global: Node,
    /// Each with its `name`, `resources` and `rules`.
    policies: Vec<Node>,
    subresources: Vec<Node>,
    pub namespaces: Vec<Node>,
    requester: Requester,
}

/// The values for one rule on one resource, besides the global ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Choice {
    /// An entry of `policies`, and those of its `resources` and its `rules`.
    places: Option<(usize, Option<usize>, Option<usize>)>,
}

impl Values {
    pub fn read(inputs: &Inputs, test: &Node) -> Result<Values, LoadError> {
        let requester = inputs.open(test.get("userinfo"), |inputs, root| {
            let root = inputs.fields(root, "apiVersion kind metadata roles[] clusterRoles[] userInfo")?;
            let names = |key| root.get(key).items().iter().map(text).collect();
            let user = requester(&inputs.fields(root.get("userInfo"), "username uid groups[] extra")?);
            Ok(Requester { roles: names("roles"), cluster_roles: names("clusterRoles"), ..user })
        })?;
        match test.get("values") {
            inline if inline.is_present() => Values::of(inputs, inline, requester),
            _ => inputs.open(test.get("variables"), |inputs, root| Values::of(inputs, root, requester)),
        }
    }

    fn of(inputs: &Inputs, root: &Node, requester: Requester) -> Result<Values, LoadError> {
        let known = "apiVersion kind metadata globalValues policies[] namespaceSelector[] namespaces[] subresources[]";
        let root = inputs.fields(root, known)?;
        let each =
            |list: &Node, known| list.items().iter().map(|it| inputs.fields(it, known)).collect::<Result<Vec<_>, _>>();
        let mut policies = each(root.get("policies"), "name resources[] rules[]")?;
        for policy in &mut policies {
            *policy = policy
                .with("resources", Node::list(each(policy.get("resources"), "name values")?))
                .with("rules", Node::list(each(policy.get("rules"), "name values foreachValues")?));
        }
        let labelled = each(root.get("namespaceSelector"), "name labels")?;
        let labelled = labelled.into_iter().map(|metadata| Node::map([("metadata", metadata)]));
        let namespaces = labelled.chain(root.get("namespaces").items().iter().cloned());
        Ok(Values {
            global: root.get("globalValues").clone(),
            policies,
            subresources: each(root.get("subresources"), "subresource parentResource")?,
            namespaces: namespaces.map(|it| it.with("apiVersion", "v1").with("kind", "Namespace")).collect(),
            requester,
        })
    }

    pub fn choose(&self, policy: &str, rule: &str, resource: &Node) -> Choice {
        let name = text(resource.at("metadata.name"));
        let place = |list: &Node, name: &str| list.items().iter().position(|it| text(it.get("name")) == name);
        let entries = self.policies.iter().enumerate().filter(|(_, it)| text(it.get("name")) == policy);
        let mut places =
            entries.map(|(index, it)| (index, place(it.get("resources"), &name), place(it.get("rules"), rule)));
        Choice { places: places.find(|(_, resource, rule)| resource.or(*rule).is_some()) }
    }

    /// The request for a policy of the CEL family, which gets no values and sees each resource as created.
    pub fn plain_request(&self, resource: &Node, cluster: &Cluster) -> Admission {
        self.admission(cluster, (resource, ""), Operation::Create, (resource.clone(), None))
    }

    /// The request for a ClusterPolicy or a Policy. Values can set its operation and fields of its objects.
    pub fn request(&self, resource: &Node, choice: Choice, cluster: &Cluster) -> Admission {
        let chosen = |key, index: Option<usize>| self.policies.get(choice.places?.0)?.get(key).items().get(index?);
        let of_resource = chosen("resources", choice.places.and_then(|it| it.1));
        let of_rule = chosen("rules", choice.places.and_then(|it| it.2)).unwrap_or(&Node::NULL).clone();
        let pair = |entry: &Entry| (entry.key.value.clone(), entry.value.without_spans());
        let given =
            self.global.entries().iter().chain(of_resource.into_iter().flat_map(|it| it.get("values").entries()));
        let mut variables: Vec<(Text, Node)> = given.map(pair).collect();
        let operation = variables.iter().rfind(|(name, _)| name == "request.operation");
        let operation = operation.and_then(|(_, value)| Operation::parse(value.as_str()?));
        let operation = operation.filter(|it| *it != Operation::Connect).unwrap_or(Operation::Create);
        let objects = Node::map([("object", resource.clone()), ("oldObject", resource.clone())]);
        let root = Node::map([("request", objects)]);
        let root = variables.iter().fold(root, |root, (name, value)| with_variable(&root, name, value));
        let [new, old] = ["request.object", "request.oldObject"].map(|path| root.at(path));
        let subject = if operation == Operation::Delete { old } else { new };
        let (parent, subresource) = self.parent_of(resource).unwrap_or_else(|| (resource.clone(), Text::default()));
        let mut admission = self.admission(cluster, (&parent, &subresource), operation, (subject.clone(), Some(old)));
        variables.extend(of_rule.get("values").entries().iter().map(pair));
        // The Kyverno CLI gives every element the first of these values.
        let for_elements = of_rule.get("foreachValues").entries().iter().map(pair);
        variables.extend(for_elements.filter_map(|(name, values)| Some((name, values.items().first()?.clone()))));
        admission.variables = variables;
        admission
    }

    /// The type of the parent and the name of the subresource, if the resource stands for one.
    fn parent_of(&self, resource: &Node) -> Option<(Node, Text)> {
        let typed = |api: &Node| {
            let version = format!("{}/{}", text(api.get("group")), text(api.get("version")));
            Node::map([("apiVersion", version.trim_start_matches('/').into()), ("kind", text(api.get("kind")).into())])
        };
        let is_meant = |sent: Node| sent.entries().iter().all(|it| it.value.is_same_as(resource.get(&it.key)));
        let entry = self.subresources.iter().find(|it| is_meant(typed(it.get("subresource"))))?;
        Some((typed(entry.get("parentResource")), text(entry.at("subresource.name")).split('/').nth(1)?.into()))
    }

    fn admission(
        &self,
        cluster: &Cluster,
        (typed, subresource): (&Node, &str),
        operation: Operation,
        objects: (Node, Option<&Node>),
    ) -> Admission {
        let mut kind = cluster.kind_of(typed);
        // The Kyverno CLI puts every resource in a namespace.
        kind.namespaced = !kind.is_namespace();
        Admission::new(cluster, (kind, subresource), operation, objects, self.requester.clone())
    }
}
