use super::field::{Field, List, Names, Pair};
use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::lang::Glob;
use crate::scope::{Attribute, Bag, Scope};
use crate::source::Text;
use crate::yaml::Node;

/// A Kubernetes label selector.
#[derive(Clone, Debug)]
pub struct Selector {
    pub node: Node,
    pub labels: List<Pair>,
    pub requirements: List<Requirement>,
}

#[derive(Clone, Debug)]
pub struct Requirement {
    pub node: Node,
    pub key: Field<Text>,
    pub operator: Field<SelectorOperator>,
    pub values: Names,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectorOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Whose labels a selector reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Labelled {
    Object,
    /// The Namespace that the object is in.
    Namespace,
    /// The object, which is a Namespace.
    NamespaceObject,
}

impl Labelled {
    pub fn has(self, key: Glob, value: Glob) -> Scope {
        let bag = if self == Labelled::Namespace { Bag::NamespaceLabels } else { Bag::Labels };
        match key.as_str() {
            NAMESPACE_NAME_LABEL if self != Labelled::Object => Scope::is(Attribute::Namespace, value),
            // Any object may carry this label, but only a Namespace gets it by itself.
            NAMESPACE_NAME_LABEL => Scope::namespace_objects()
                .choose(Scope::is(Attribute::Namespace, value.clone()), Scope::has(bag, key, value)),
            _ => Scope::has(bag, key, value),
        }
    }
}

impl Selector {
    pub fn read(node: &Node) -> Selector {
        let requirement = |node: &Node| Requirement {
            node: node.clone(),
            key: Field::name(node.get("key")),
            operator: Field::word(node.get("operator"), |word| match word {
                "In" => Some(SelectorOperator::In),
                "NotIn" => Some(SelectorOperator::NotIn),
                "Exists" => Some(SelectorOperator::Exists),
                "DoesNotExist" => Some(SelectorOperator::DoesNotExist),
                _ => None,
            }),
            values: Names::names(node.get("values")),
        };
        let labels = List::pairs(node.get("matchLabels"));
        Selector { node: node.clone(), labels, requirements: List::maps(node.get("matchExpressions"), requirement) }
    }

    /// Certainly selects everything.
    pub fn is_unset(&self) -> bool {
        self.labels.is_unset() && self.requirements.is_unset()
    }

    /// `glob` says how `matchLabels` is read: only Kyverno allows wildcards there.
    pub fn scope(&self, of: Labelled, glob: fn(&str) -> Glob) -> Scope {
        self.lower(|key, value| of.has(key, value), glob)
    }

    /// Whether an object without any labels is selected.
    pub fn on_no_labels(&self) -> Scope {
        self.lower(|_, _| Scope::Nothing, Glob::exact)
    }

    /// How the API server and Gatekeeper apply a namespace selector: other cluster-scoped objects always pass.
    pub fn namespace_scope(&self) -> Scope {
        let cluster_scoped =
            Scope::namespace_objects().choose(self.scope(Labelled::NamespaceObject, Glob::exact), Scope::Everything);
        if self.is_unset() {
            return Scope::Everything;
        }
        Scope::namespaced().choose(self.scope(Labelled::Namespace, Glob::exact), cluster_scoped)
    }

    fn lower(&self, has: impl Fn(Glob, Glob) -> Scope, glob: fn(&str) -> Glob) -> Scope {
        let labels =
            self.labels.all(|pair| pair.value.scope(Scope::Unknown, |value| has(glob(&pair.key), glob(value))));
        labels.intersect(self.requirements.all(|requirement| {
            let (Some(key), Some(operator)) = (requirement.key.known(), requirement.operator.known()) else {
                return Scope::Unknown;
            };
            let exists = || has(Glob::exact(key), Glob::any());
            let is_in = || match requirement.values.any(|value| has(Glob::exact(key), Glob::exact(value))) {
                known if requirement.values.complete => known,
                partly_known => exists().intersect(partly_known),
            };
            match operator.value {
                SelectorOperator::In => is_in(),
                SelectorOperator::NotIn => !is_in(),
                SelectorOperator::Exists => exists(),
                SelectorOperator::DoesNotExist => !exists(),
            }
        }))
    }
}
