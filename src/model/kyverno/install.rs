//! What a Kyverno install lets through before any policy is asked.

use super::KindSelector;
use crate::kube::names::NODES_GROUP;
use crate::lang::Glob;
use crate::model::field::Field;
use crate::model::selector::Selector;
use crate::scope::{Attribute, Bag, Scope};
use crate::yaml::{self, Node};

/// Besides Kyverno's own.
pub const DEFAULT_SKIPPED_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

const DEFAULT_SKIPPED_KINDS: [&str; 8] = [
    "Event",
    "Node",
    "APIService",
    "TokenReview",
    "SubjectAccessReview",
    "SelfSubjectAccessReview",
    "Binding",
    "ReplicaSet",
];

#[derive(Clone, Debug)]
pub struct Install {
    pub skipped: Scope,
}

impl Install {
    /// The Helm chart's defaults, for an install in this namespace.
    pub fn default_in(namespace: &str) -> Install {
        let namespaces = DEFAULT_SKIPPED_NAMESPACES.into_iter().chain([namespace]);
        let skipped = (namespaces.map(|name| Scope::equals(Attribute::Namespace, name)))
            .chain(DEFAULT_SKIPPED_KINDS.map(|kind| Scope::equals(Attribute::Kind, kind)))
            .chain([Scope::has(Bag::Groups, Glob::exact(NODES_GROUP), Glob::any())]);
        Install { skipped: Scope::any(skipped) }
    }

    /// Reads the `data` of Kyverno's ConfigMap.
    pub fn read(data: &Node) -> Install {
        let setting =
            |key, lower: &dyn Fn(&str) -> Scope| Field::name(data.get(key)).scope(Scope::Nothing, |text| lower(text));
        let listed = |text: &str, lower: fn(Glob) -> Scope| {
            let (kept, skipped): (Vec<&str>, Vec<&str>) =
                text.split(',').map(str::trim).partition(|name| name.starts_with('!'));
            let any = |names: Vec<&str>| {
                Scope::any(names.into_iter().map(|name| lower(Glob::new(name.trim_start_matches('!')))))
            };
            any(skipped).subtract(any(kept))
        };
        let skipped = Scope::any([
            setting("resourceFilters", &|filters| Scope::any(filters.split('[').filter_map(resource_filter))),
            setting("webhooks", &|webhooks| !webhook_scope(webhooks)),
            setting("excludeGroups", &|groups| listed(groups, |group| Scope::has(Bag::Groups, group, Glob::any()))),
            setting("excludeUsernames", &|users| listed(users, |user| Scope::is(Attribute::User, user))),
        ]);
        Install { skipped }
    }
}

/// `Kind,namespace,name]`, where the later parts may be left out.
fn resource_filter(text: &str) -> Option<Scope> {
    let mut parts = text.split_once(']')?.0.split(',').map(str::trim);
    let kind = KindSelector::parse(parts.next()?).scope();
    let mut next = |attribute| Scope::fits(attribute, parts.next().unwrap_or_default());
    Some(Scope::all([kind, next(Attribute::Namespace), next(Attribute::Name)]))
}

/// The setting is JSON: one object, or in older versions a list of one.
fn webhook_scope(json: &str) -> Scope {
    let stream = yaml::parse(json, &|_| true);
    let Some(root) = stream.trees.first().map(|tree| &tree.root) else { return Scope::Unknown };
    Selector::read(root.items().first().unwrap_or(root).get("namespaceSelector")).namespace_scope()
}
