//! Enforce or Audit, and where.

use crate::lang::Glob;
use crate::model::field::{Field, List, Names};
use crate::model::selector::{Labelled, Selector};
use crate::scope::{Attribute, Scope};
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Audit,
    Enforce,
}

impl Action {
    pub(super) fn read(node: &Node) -> Field<Action> {
        Field::word(node, |word| match word {
            "Enforce" | "enforce" => Some(Action::Enforce),
            "Audit" | "audit" => Some(Action::Audit),
            _ => None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Override {
    pub node: Node,
    pub action: Field<Action>,
    pub namespaces: Names,
    pub namespace_selector: Selector,
}

/// An action with its overrides, as a policy and a rule each have.
#[derive(Clone, Debug)]
pub struct Enforcement {
    pub action: Field<Action>,
    pub overrides: List<Override>,
}

fn is_enforce(action: &Field<Action>, absent: Scope) -> Scope {
    action.scope(absent, |action| Scope::when(*action == Action::Enforce))
}

impl Override {
    /// Its list of namespaces and its selector, where it has them.
    fn tests(&self) -> Vec<Scope> {
        let listed =
            (!self.namespaces.is_unset()).then(|| self.namespaces.any(|name| Scope::fits(Attribute::Namespace, name)));
        let selected = (!self.namespace_selector.node.is_absent())
            .then(|| self.namespace_selector.scope(Labelled::Namespace, Glob::new));
        listed.into_iter().chain(selected).collect()
    }
}

impl Enforcement {
    /// Overrides past this number make the result unknown, which bounds the depth of the formula.
    const MAX_OVERRIDES: usize = 64;

    pub fn read(action: &Node, overrides: &Node) -> Enforcement {
        let read = |node: &Node| Override {
            node: node.clone(),
            action: Action::read(node.get("action")),
            namespaces: Names::names(node.get("namespaces")),
            namespace_selector: Selector::read(node.get("namespaceSelector")),
        };
        Enforcement { action: Action::read(action), overrides: List::maps(overrides, read) }
    }

    /// The first override that fits decides. `fits` joins an override's namespaces and selector.
    fn overridden(&self, fits: fn(Vec<Scope>) -> Scope, otherwise: Scope) -> Scope {
        if !self.overrides.complete || self.overrides.len() > Self::MAX_OVERRIDES {
            return Scope::Unknown;
        }
        self.overrides.iter().rev().fold(otherwise, |later, entry| match entry.tests() {
            tests if tests.is_empty() => later,
            tests => fits(tests).choose(is_enforce(&entry.action, Scope::Unknown), later),
        })
    }

    /// Where a failure of a rule with this enforcement blocks. In a cluster two stages must both say Enforce:
    /// the policy cache, which puts overrides ahead of any plain action, and the verdict, which puts the rule first.
    pub fn enforced(&self, policy: &Enforcement) -> Scope {
        let [cache, verdict] = self.stages(policy);
        if cache == verdict { cache } else { cache.intersect(verdict) }
    }

    /// Where this rule gets through the first stage only to say Audit in the second, which through 1.18 then holds
    /// for the rules after it too.
    pub fn overruling(&self, policy: &Enforcement) -> Scope {
        let [cache, verdict] = self.stages(policy);
        if self.action.is_absent() && self.overrides.is_unset() { Scope::Nothing } else { cache.subtract(verdict) }
    }

    fn stages(&self, policy: &Enforcement) -> [Scope; 2] {
        let policy_action = is_enforce(&policy.action, Scope::Nothing);
        let plain = is_enforce(&self.action, policy_action.clone());
        if self.overrides.is_unset() && policy.overrides.is_unset() {
            return [plain.clone(), plain];
        }
        let cache = if self.overrides.is_unset() { policy } else { self }.overridden(Scope::any, plain);
        let verdict =
            self.overridden(Scope::all, is_enforce(&self.action, policy.overridden(Scope::all, policy_action)));
        [cache, verdict]
    }
}
