//! A policy in CEL, before it is given a name and written out.

use super::cel::Cel;
use super::lanes::ResourceRule;
use super::matching::Requirement;
use crate::source::Text;
use crate::yaml::Node;

#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// The rule that it comes from, or the first of them.
    pub rule: Text,
    pub shape: Shape,
    /// Those that somebody wrote. The converter's own are in the validations, as named parts.
    pub variables: Vec<(Text, Cel)>,
    pub validations: Vec<Validation>,
    /// Audit annotations, by their keys.
    pub annotations: Vec<(Text, Cel)>,
    /// What a reviewer should know.
    pub notes: Vec<String>,
}

/// Rules of one shape become one policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub resources: Vec<ResourceRule>,
    /// Entries of `matchConstraints` that somebody wrote.
    pub constraints: Option<Kept>,
    pub namespaces: Vec<Requirement>,
    pub conditions: Vec<(Text, Cel)>,
    pub bindings: Vec<Binding>,
    pub params: Option<Params>,
    pub ignores_errors: bool,
    /// For a ValidatingPolicy.
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub actions: Vec<&'static str>,
    pub namespaces: Vec<Requirement>,
}

/// A part of the original that is copied.
#[derive(Clone, Debug)]
pub struct Kept(pub Node);

impl PartialEq for Kept {
    fn eq(&self, other: &Kept) -> bool {
        self.0.is_same_as(&other.0)
    }
}

#[derive(Clone, Debug)]
pub struct Params {
    pub kind: Node,
    pub reference: Node,
}

impl PartialEq for Params {
    fn eq(&self, other: &Params) -> bool {
        self.kind.is_same_as(&other.kind) && self.reference.is_same_as(&other.reference)
    }
}

#[derive(Clone, Debug)]
pub struct Exception {
    /// The document of the exception that it replaces.
    pub source: Node,
    pub condition: Cel,
}

impl PartialEq for Exception {
    fn eq(&self, other: &Exception) -> bool {
        self.condition == other.condition && self.source.is_same_as(&other.source)
    }
}

#[derive(Clone, Debug)]
pub struct Validation {
    pub passes: Cel,
    /// A string, or the expression for one.
    pub message: Option<Cel>,
    /// Further fields, which are copied.
    pub fields: Vec<(&'static str, Node)>,
}

impl Draft {
    /// `None` if the two can't be one policy.
    pub fn joined(&self, other: &Draft) -> Option<Draft> {
        let clashes =
            |(name, value): &(Text, Cel)| self.variables.iter().any(|(own, known)| own == name && known != value);
        let mut joined =
            Some(self).filter(|_| self.shape == other.shape && !other.variables.iter().any(clashes))?.clone();
        joined.variables.extend(other.variables.iter().filter(|variable| !self.variables.contains(variable)).cloned());
        joined.validations.extend_from_slice(&other.validations);
        joined.notes.extend_from_slice(&other.notes);
        Some(joined)
    }
}
