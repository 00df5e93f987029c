//! `match` and `exclude`.

use super::KindSelector;
use crate::lang::Glob;
use crate::model::field::{Field, List, Names, Pair, literal};
use crate::model::selector::{Labelled, Selector};
use crate::scope::{Attribute, Bag, Scope};
use crate::source::{Span, Spanned, Text};
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub struct Match {
    pub node: Node,
    pub key_span: Span,
    pub form: Form,
    pub filters: List<Filter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Any,
    All,
    /// The legacy spelling: one filter, written directly. Also a `match` or `exclude` that is missing.
    Direct,
}

/// Where a match stands, which decides how some of its fields are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Policy,
    Exception,
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub node: Node,
    pub kinds: List<Spanned<KindSelector>>,
    /// `names`, and the legacy `name`.
    pub names: Names,
    pub namespaces: Names,
    pub annotations: List<Pair>,
    pub selector: Selector,
    pub namespace_selector: Selector,
    pub operations: Names,
    pub subjects: List<Requester>,
    pub roles: Names,
    pub cluster_roles: Names,
}

#[derive(Clone, Debug)]
pub struct Requester {
    pub node: Node,
    pub kind: Field<Text>,
    pub name: Field<Text>,
    pub namespace: Field<Text>,
}

impl Match {
    pub fn read(parent: &Node, key: &str) -> Match {
        let node = parent.get(key);
        let listed = [(Form::Any, "any"), (Form::All, "all")].map(|(form, key)| (form, node.get(key)));
        // A list that is written wins over one that a template might add.
        let written = listed.iter().find(|(_, list)| !list.items().is_empty());
        let possible = listed.iter().find(|(_, list)| list.is_unknown() && !node.get("resources").is_present());
        let (form, filters) = match written.or(possible) {
            Some(&(form, list)) => (form, List::maps(list, Filter::read)),
            None => {
                let items = node.is_map().then(|| Filter::read(node)).into_iter().collect();
                (Form::Direct, List { items, complete: node.is_map() || node.is_absent(), span: node.span })
            }
        };
        Match { node: node.clone(), key_span: parent.key_span(key), form, filters }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Spanned<KindSelector>> + Clone {
        self.filters.iter().flat_map(|filter| filter.kinds.iter())
    }

    pub fn scope(&self, side: Side) -> Scope {
        self.scope_with(|filter| filter.scope(side))
    }

    pub(super) fn scope_with(&self, lower: impl Fn(&Filter) -> Scope) -> Scope {
        if self.form == Form::All { self.filters.all(lower) } else { self.filters.any(lower) }
    }
}

impl Filter {
    fn read(node: &Node) -> Filter {
        let resources = node.get("resources");
        let mut names = Names::names(resources.get("names"));
        match Field::name(resources.get("name")) {
            Field::Known(name) if !name.is_empty() => names.items.push(name),
            Field::Unknown => names.complete = false,
            _ => {}
        }
        let kind = |node: &Node| Some(Spanned { value: KindSelector::parse(&literal(node)?), span: node.span });
        let requester = |node: &Node| Requester {
            node: node.clone(),
            kind: Field::name(node.get("kind")),
            name: Field::name(node.get("name")),
            namespace: Field::name(node.get("namespace")),
        };
        Filter {
            node: node.clone(),
            kinds: List::read(resources.get("kinds"), kind),
            names,
            namespaces: Names::names(resources.get("namespaces")),
            annotations: List::pairs(resources.get("annotations")),
            selector: Selector::read(resources.get("selector")),
            namespace_selector: Selector::read(resources.get("namespaceSelector")),
            operations: Names::names(resources.get("operations")),
            subjects: List::maps(node.get("subjects"), requester),
            roles: Names::names(node.get("roles")),
            cluster_roles: Names::names(node.get("clusterRoles")),
        }
    }

    /// Certainly says nothing about who asks.
    pub fn is_for_anyone(&self) -> bool {
        self.subjects.is_unset() && self.roles.is_unset() && self.cluster_roles.is_unset()
    }

    /// Certainly has no test of names, labels or annotations.
    pub fn is_for_any_object(&self) -> bool {
        self.names.is_unset() && self.annotations.is_unset() && self.selector.is_unset()
    }

    /// Certainly has no test of the namespace.
    pub fn is_for_anywhere(&self) -> bool {
        self.namespaces.is_unset() && self.namespace_selector.is_unset()
    }

    /// Certainly has no test at all. Such a filter neither matches nor excludes.
    pub fn is_blank(&self) -> bool {
        let has_selector = self.selector.node.is_present() || self.namespace_selector.node.is_present();
        let has_no_lists = self.kinds.is_unset() && self.operations.is_unset();
        has_no_lists && !has_selector && self.is_for_anyone() && self.is_for_any_object() && self.is_for_anywhere()
    }

    pub fn scope(&self, side: Side) -> Scope {
        self.scope_for(self.kinds.any_if_set(|kind| kind.scope()), side)
    }

    /// The scope with `kinds` in place of the filter's own.
    pub(super) fn scope_for(&self, kinds: Scope, side: Side) -> Scope {
        if self.is_blank() {
            return Scope::Nothing;
        }
        let has_key = |bag, key: &str| Scope::has(bag, Glob::exact(key), Glob::any());
        Scope::all([
            kinds,
            self.namespaces.any_if_set(|namespace| Scope::fits(Attribute::Namespace, namespace)),
            self.names.any_if_set(|name| Scope::fits(Attribute::Name, name)),
            self.annotations.all(|pair| {
                pair.value
                    .scope(Scope::Unknown, |value| Scope::has(Bag::Annotations, Glob::new(&pair.key), Glob::new(value)))
            }),
            self.selector.scope(Labelled::Object, Glob::new),
            self.namespace_selector_scope(side),
            match side {
                Side::Policy => self.operations.any_if_set(|operation| Scope::equals(Attribute::Operation, operation)),
                Side::Exception => Scope::Everything,
            },
            self.subjects.any_if_set(Requester::scope),
            self.roles.any_if_set(|role| has_key(Bag::Roles, role)),
            self.cluster_roles.any_if_set(|role| has_key(Bag::ClusterRoles, role)),
        ])
    }

    fn namespace_selector_scope(&self, side: Side) -> Scope {
        let selector = &self.namespace_selector;
        if selector.node.is_absent() {
            return Scope::Everything;
        }
        let for_namespace =
            if selector.node.is_unknown() { Scope::Unknown } else { Scope::when(side == Side::Exception) };
        let cluster_scoped = Scope::namespace_objects().choose(for_namespace, selector.on_no_labels());
        Scope::namespaced().choose(selector.scope(Labelled::Namespace, Glob::new), cluster_scoped)
    }
}

impl Requester {
    fn scope(&self) -> Scope {
        match (self.kind.as_str(), self.name.as_str(), self.namespace.as_str()) {
            (Some("User"), Some(name), _) => Scope::fits(Attribute::User, name),
            (Some("Group"), Some(name), _) => Scope::has(Bag::Groups, Glob::new(name), Glob::any()),
            (Some("ServiceAccount"), Some(name), Some(namespace)) => {
                Scope::fits(Attribute::User, &format!("system:serviceaccount:{namespace}:{name}"))
            }
            _ => Scope::Unknown,
        }
    }
}
