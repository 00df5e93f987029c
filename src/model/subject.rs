//! The parts of a request that both matching and expressions can read.

use super::selector::Labelled;
use crate::lang::Glob;
use crate::scope::{Attribute, Bag, Scope};
use crate::source::Text;

#[derive(Clone)]
pub enum Subject {
    Attribute(Attribute),
    Bag(Bag),
    /// The value of one key.
    Entry(Bag, Text),
}

impl Subject {
    /// What a path in CEL reads. Kyverno's `request.object` is CEL's `object`.
    pub fn of(path: &[&str]) -> Option<Subject> {
        let attribute = match path {
            ["request", rest @ ..] if rest.first() == Some(&"object") => return Subject::of(rest),
            ["request", "namespace"] | ["object" | "oldObject", "metadata", "namespace"] => Attribute::Namespace,
            ["namespaceObject", "metadata", "name"] => Attribute::Namespace,
            ["request", "name"] | ["object", "metadata", "name"] => Attribute::Name,
            ["request", "kind", "kind"] | ["object", "kind"] => Attribute::Kind,
            ["request", "resource", "resource"] => Attribute::Resource,
            ["request", "resource", "group"] => Attribute::Group,
            ["request", "subResource"] => Attribute::Subresource,
            ["request", "operation"] => Attribute::Operation,
            ["request", "userInfo", "username"] => Attribute::User,
            ["request", "userInfo", "groups"] => return Some(Subject::Bag(Bag::Groups)),
            ["object", "metadata", "labels"] => return Some(Subject::Bag(Bag::Labels)),
            ["object", "metadata", "annotations"] => return Some(Subject::Bag(Bag::Annotations)),
            ["namespaceObject", "metadata", "labels"] => return Some(Subject::Bag(Bag::NamespaceLabels)),
            [bag @ .., key] if bag.len() == 3 => return Subject::of(bag)?.member(key),
            _ => return None,
        };
        Some(Subject::Attribute(attribute))
    }

    pub fn member(&self, key: &str) -> Option<Subject> {
        match self {
            Subject::Bag(bag) => Some(Subject::Entry(*bag, key.into())),
            _ => None,
        }
    }

    /// Whether it says where the object is or who asks, as opposed to what the object is.
    pub fn is_placement(&self) -> bool {
        match self {
            Subject::Attribute(attribute) => matches!(attribute, Attribute::Namespace | Attribute::User),
            Subject::Bag(bag) | Subject::Entry(bag, _) => !matches!(bag, Bag::Labels | Bag::Annotations),
        }
    }

    pub fn exists(&self) -> Scope {
        match self {
            Subject::Attribute(attribute) => !Scope::equals(*attribute, ""),
            Subject::Bag(Bag::NamespaceLabels) => Scope::Everything,
            Subject::Bag(bag) => Scope::has(*bag, Glob::any(), Glob::any()),
            Subject::Entry(bag, key) => has(*bag, key, Glob::any()),
        }
    }

    /// The requests in which this is a string that fits one of the globs. `default` stands in for a missing one.
    pub fn fits(&self, globs: &[Glob], default: Option<&str>) -> Option<Scope> {
        let each = globs.iter().cloned();
        let present = match self {
            Subject::Attribute(attribute) => Scope::any(each.map(|glob| Scope::is(*attribute, glob))),
            Subject::Entry(bag, key) => Scope::any(each.map(|glob| has(*bag, key, glob))),
            Subject::Bag(_) => return None,
        };
        let default_fits = default.is_some_and(|default| globs.iter().any(|glob| glob.matches(default)));
        Some(if default_fits { present.union(!self.exists()) } else { present })
    }
}

fn has(bag: Bag, key: &str, value: Glob) -> Scope {
    match bag {
        Bag::NamespaceLabels => Labelled::Namespace.has(Glob::exact(key), value),
        _ => Scope::has(bag, Glob::exact(key), value),
    }
}
