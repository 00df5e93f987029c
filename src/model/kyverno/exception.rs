use super::{Conditions, Match, Side};
use crate::lang::Glob;
use crate::model::field::{Field, List, Names};
use crate::scope::{Scope, Truth};
use crate::source::Text;
use crate::yaml::Node;

/// A PolicyException of `kyverno.io`.
#[derive(Clone, Debug)]
pub struct Exception {
    pub spec: Node,
    pub entries: List<ExceptionEntry>,
    pub matches: Match,
    pub conditions: Conditions,
    /// The controls that it waives. With any, a `podSecurity` rule still runs.
    pub pod_security: List<Node>,
    /// The requests that it applies to.
    pub scope: Scope,
}

#[derive(Clone, Debug)]
pub struct ExceptionEntry {
    pub node: Node,
    /// `name`, or `namespace/name` for a Policy.
    pub policy: Field<Text>,
    pub rules: Names,
}

impl Exception {
    pub fn read(spec: &Node) -> Exception {
        let entry = |node: &Node| ExceptionEntry {
            node: node.clone(),
            policy: Field::name(node.get("policyName")),
            rules: Names::names(node.get("ruleNames")),
        };
        let matches = Match::read(spec, "match");
        let mut conditions = Conditions::read(spec.get("conditions"));
        // Unlike in a rule, an empty `any` is no condition.
        conditions.any.take_if(|any| any.is_unset());
        Exception {
            spec: spec.clone(),
            entries: List::all_maps(spec.get("exceptions"), entry),
            scope: matches.scope(Side::Exception).intersect(conditions.scope(&[])),
            matches,
            conditions,
            pod_security: List::maps(spec.get("podSecurity"), Node::clone),
        }
    }
}

impl ExceptionEntry {
    /// The policy's namespace, if the entry gives one, and its name.
    pub fn policy_name(&self) -> Option<(Option<&str>, &str)> {
        let written = self.policy.as_str()?;
        Some(written.split_once('/').map_or((None, written), |(namespace, name)| (Some(namespace), name)))
    }

    pub fn names_rule(&self, rule: &str) -> Truth {
        self.rules.has(|pattern| Glob::new(pattern).matches(rule))
    }
}
