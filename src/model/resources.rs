//! The API server's way of matching requests, which webhooks, admission policies and Kyverno's CEL types share.

use super::field::{Field, List, Names};
use super::selector::{Labelled, Selector};
use crate::lang::Glob;
use crate::scope::{Attribute, Scope};
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

impl FailurePolicy {
    pub fn read(node: &Node) -> Field<FailurePolicy> {
        Field::word(node, |word| match word {
            "Fail" => Some(FailurePolicy::Fail),
            "Ignore" => Some(FailurePolicy::Ignore),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceScope {
    Any,
    Cluster,
    Namespaced,
}

impl ResourceScope {
    pub fn read(node: &Node) -> Field<ResourceScope> {
        Field::word(node, |word| match word {
            "*" => Some(ResourceScope::Any),
            "Cluster" => Some(ResourceScope::Cluster),
            "Namespaced" => Some(ResourceScope::Namespaced),
            _ => None,
        })
    }

    pub fn scope(&self) -> Scope {
        match self {
            ResourceScope::Any => Scope::Everything,
            ResourceScope::Cluster => !Scope::namespaced(),
            ResourceScope::Namespaced => Scope::namespaced(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct MatchResources {
    pub node: Node,
    pub rules: List<ResourceRule>,
    pub excluded: List<ResourceRule>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    /// `matchPolicy: Exact`: requests for other versions of a resource are not converted and sent.
    pub exact: Field<bool>,
}

#[derive(Clone, Debug)]
pub struct ResourceRule {
    pub node: Node,
    pub groups: Names,
    pub versions: Names,
    pub resources: Names,
    pub operations: Names,
    pub names: Names,
    pub scope: Field<ResourceScope>,
}

impl MatchResources {
    /// `rules` names the key that lists the resource rules.
    pub fn read(node: &Node, rules: &str) -> MatchResources {
        MatchResources {
            node: node.clone(),
            rules: List::all_maps(node.get(rules), ResourceRule::read),
            excluded: List::maps(node.get("excludeResourceRules"), ResourceRule::read),
            namespace_selector: Selector::read(node.get("namespaceSelector")),
            object_selector: Selector::read(node.get("objectSelector")),
            exact: Field::word(node.get("matchPolicy"), |word| Some(word == "Exact")),
        }
    }

    pub fn scope(&self) -> Scope {
        self.rules.any(|rule| self.rule_scope(rule)).intersect(self.filters())
    }

    /// For a binding, which without resource rules takes whatever its policy matches.
    pub fn narrowing(&self) -> Scope {
        self.rules.any_if_set(|rule| self.rule_scope(rule)).intersect(self.filters())
    }

    /// Everything but the resource rules.
    pub fn filters(&self) -> Scope {
        let selected = self
            .namespace_selector
            .namespace_scope()
            .intersect(self.object_selector.scope(Labelled::Object, Glob::exact));
        selected.subtract(self.excluded.any(|rule| self.rule_scope(rule)))
    }

    pub fn rule_scope(&self, rule: &ResourceRule) -> Scope {
        let is_exact = self.exact.or_default(false) == Some(true);
        Scope::all([
            rule.groups.any(|group| exactly_or_all(Attribute::Group, group)),
            if is_exact {
                rule.versions.any(|version| exactly_or_all(Attribute::Version, version))
            } else {
                Scope::Everything
            },
            rule.resources.any(|resource| {
                let (resource, subresource) = split_resource(resource);
                exactly_or_all(Attribute::Resource, resource)
                    .intersect(exactly_or_all(Attribute::Subresource, subresource))
            }),
            rule.operations.any(|operation| exactly_or_all(Attribute::Operation, operation)),
            rule.names.any_if_set(|name| Scope::equals(Attribute::Name, name)),
            rule.scope.scope(Scope::Everything, ResourceScope::scope),
        ])
    }
}

impl ResourceRule {
    fn read(node: &Node) -> ResourceRule {
        ResourceRule {
            node: node.clone(),
            groups: Names::names(node.get("apiGroups")),
            versions: Names::names(node.get("apiVersions")),
            resources: Names::names(node.get("resources")),
            operations: Names::names(node.get("operations")),
            names: Names::names(node.get("resourceNames")),
            scope: ResourceScope::read(node.get("scope")),
        }
    }
}

/// `pods/exec` as the resource and the subresource, which is empty for `pods`.
pub fn split_resource(text: &str) -> (&str, &str) {
    text.split_once('/').unwrap_or((text, ""))
}

/// A lone `*` is the only wildcard.
pub fn exactly_or_all(attribute: Attribute, text: &str) -> Scope {
    if text == "*" { Scope::Everything } else { Scope::equals(attribute, text) }
}
