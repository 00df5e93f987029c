//! Policies and webhooks that can slow down or lock up a cluster.

mod add_ons;
pub mod namespaces;
pub mod webhooks;
pub mod wildcard;

use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::kube::{Kind, Operation};
use crate::model::selector::{Requirement, Selector, SelectorOperator};
use crate::model::{Document, Family, Object};
use crate::project::View;
use crate::scope::{Attribute, Bag, Request};
use crate::source::{Edit, SourceFile, Span, Text};
use crate::yaml::Node;
use crate::yaml::edit::{self, New};

/// The labels of a namespace, if the repository declares it and all its declarations agree.
fn declared_labels(project: &View, namespace: &str) -> Option<Vec<(Text, Text)>> {
    let labels = |document: &&Document| {
        let pairs =
            document.meta.labels.iter().map(|pair| Some((pair.key.value.clone(), pair.value.known()?.value.clone())));
        pairs
            .collect::<Option<Vec<_>>>()
            .filter(|_| document.meta.labels.complete && matches!(document.object, Object::Namespace(_)))
    };
    let declared = project.definitions(&Family::Namespace, namespace);
    let mut all = declared.iter().map(labels);
    let first = all.next()??;
    all.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

/// A request in a namespace that exists, with the labels that the repository gives it.
fn request_in(project: &View, kind: &Kind, operation: Operation, namespace: &str) -> Request {
    let request = Request::new(kind, operation, namespace)
        .with_entries(Bag::NamespaceLabels, declared_labels(project, namespace));
    if kind.name != "Pod" {
        // Whoever deploys it may have any roles and groups.
        return [Bag::Groups, Bag::Roles, Bag::ClusterRoles]
            .into_iter()
            .fold(request, |it, bag| it.with_entries(bag, None));
    }
    request
        .with(Attribute::User, add_ons::DAEMON_SET_CONTROLLER)
        .with_keys(
            Bag::Groups,
            &["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
        )
        .with_keys(Bag::ClusterRoles, &["system:controller:daemon-set-controller"])
}

/// The `NotIn` that lists the namespaces which a selector keeps out.
fn excluded_by_name(selector: &Selector) -> Option<&Requirement> {
    selector.requirements.iter().find(|requirement| {
        requirement.key.as_str() == Some(NAMESPACE_NAME_LABEL)
            && requirement.operator.known().is_some_and(|operator| operator.value == SelectorOperator::NotIn)
    })
}

/// The last of the namespaces that a selector keeps out by name.
fn last_excluded(selector: &Selector) -> Option<Span> {
    Some(excluded_by_name(selector)?.values.last()?.span)
}

/// Keeps namespaces out of the `namespaceSelector` of the map at the end of a path.
fn exclude_by_selector(file: &SourceFile, parent: &Node, path: &[&str], namespaces: &[&str]) -> Option<Edit> {
    let selector = Selector::read(path.iter().fold(parent, |node, key| node.get(key)).get("namespaceSelector"));
    if let Some(requirement) = excluded_by_name(&selector) {
        let missing = namespaces.iter().filter(|name| requirement.values.find(name).is_none());
        return edit::append(file, &requirement.node, &["values"], missing.map(|name| New::text(*name)).collect());
    }
    let values = New::texts(namespaces.iter().copied());
    let requirement =
        New::map([("key", New::text(NAMESPACE_NAME_LABEL)), ("operator", New::text("NotIn")), ("values", values)]);
    edit::append(file, parent, &[path, &["namespaceSelector", "matchExpressions"]].concat(), vec![requirement])
}
