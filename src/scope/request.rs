use super::{Test, Truth};
use crate::kube::{Kind, Operation};
use crate::source::Text;

/// The requester where none is named.
pub const USUAL_USER: &str = "someone";

/// A part of a request that is one string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    Group,
    Version,
    /// For a subresource, the kind of its parent.
    Kind,
    /// The plural.
    Resource,
    Subresource,
    Operation,
    /// Empty for a cluster-scoped object, except that a Namespace is in itself.
    Namespace,
    Name,
    User,
}

/// A part of a request that is a set of keys with values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bag {
    Labels,
    Annotations,
    /// The labels of a namespaced object's Namespace, apart from the one that holds its name.
    NamespaceLabels,
    Groups,
    Roles,
    ClusterRoles,
}

impl Bag {
    pub const ALL: [Bag; 6] =
        [Bag::Labels, Bag::Annotations, Bag::NamespaceLabels, Bag::Groups, Bag::Roles, Bag::ClusterRoles];

    /// Whose it is, and what one of its entries is called.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Bag::Labels => ("the object", "label"),
            Bag::Annotations => ("the object", "annotation"),
            Bag::NamespaceLabels => ("the namespace", "label"),
            Bag::Groups => ("the user", "group"),
            Bag::Roles => ("the user", "Role"),
            Bag::ClusterRoles => ("the user", "ClusterRole"),
        }
    }
}

pub type Entries = Vec<(Text, Text)>;

/// What matching can see of an admission request.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    attributes: [Text; 9],
    /// `None` where the entries are not known.
    bags: [Option<Entries>; 6],
    pub namespaced: bool,
}

impl Request {
    pub(super) fn blank() -> Request {
        Request { attributes: Default::default(), bags: Bag::ALL.map(|_| Some(Vec::new())), namespaced: false }
    }

    /// A request for an object without labels, by a user without groups. A cluster-scoped kind ignores `namespace`.
    pub fn new(kind: &Kind, operation: Operation, namespace: &str) -> Request {
        let name = if kind.is_namespace() { namespace } else { "example" };
        let namespace = if kind.namespaced || kind.is_namespace() { namespace } else { "" };
        Request { namespaced: kind.namespaced, ..Request::blank() }
            .with(Attribute::Group, &kind.group)
            .with(Attribute::Version, &kind.version)
            .with(Attribute::Kind, &kind.name)
            .with(Attribute::Resource, &kind.plural)
            .with(Attribute::Operation, operation.name())
            .with(Attribute::Namespace, namespace)
            .with(Attribute::Name, name)
            .with(Attribute::User, USUAL_USER)
    }

    pub fn with(mut self, attribute: Attribute, value: &str) -> Request {
        self.set(attribute, value.into());
        self
    }

    pub(super) fn set(&mut self, attribute: Attribute, value: Text) {
        self.attributes[attribute as usize] = value;
    }

    pub fn with_entries(mut self, bag: Bag, entries: Option<Entries>) -> Request {
        self.bags[bag as usize] = entries;
        self
    }

    pub fn with_keys(self, bag: Bag, keys: &[&str]) -> Request {
        self.with_entries(bag, Some(keys.iter().map(|&key| (key.into(), Text::default())).collect()))
    }

    pub fn get(&self, attribute: Attribute) -> &str {
        &self.attributes[attribute as usize]
    }

    pub fn entries(&self, bag: Bag) -> Option<&Entries> {
        self.bags[bag as usize].as_ref()
    }

    pub(super) fn passes(&self, test: &Test) -> Truth {
        match test {
            Test::Is(attribute, glob) => glob.matches(self.get(*attribute)).into(),
            Test::Has(bag, key, value) => (self.entries(*bag))
                .map(|entries| entries.iter().any(|entry| key.matches(&entry.0) && value.matches(&entry.1)))
                .into(),
            Test::Namespaced => self.namespaced.into(),
        }
    }
}
