use super::{Autogen, Conditions, Enforcement, Match, Rule};
use crate::model::Meta;
use crate::model::expression::Named;
use crate::model::field::{Field, List};
use crate::model::resources::FailurePolicy;
use crate::scope::{Attribute, Scope, Truth};
use crate::yaml::Node;

/// A ClusterPolicy or a Policy. Where a field has a legacy spelling, this holds the one in effect.
#[derive(Clone, Debug)]
pub struct Policy {
    pub spec: Node,
    pub namespaced: Truth,
    pub rules: List<Rule>,
    pub enforcement: Enforcement,
    pub failure_policy: Field<FailurePolicy>,
    pub timeout: Field<i64>,
    pub webhook_conditions: List<Named>,
    pub admission: Field<bool>,
    pub background: Field<bool>,
    /// `applyRules: One`.
    pub stops_at_first_rule: Field<bool>,
    pub autogen: Autogen,
}

impl Policy {
    pub fn read(spec: &Node, meta: &Meta, namespaced: Truth) -> Policy {
        let webhook = spec.get("webhookConfiguration");
        let rules = List::all_maps(spec.get("rules"), Rule::read);
        Policy {
            spec: spec.clone(),
            namespaced,
            autogen: Autogen::of(&rules, meta),
            rules,
            enforcement: Enforcement::read(
                spec.get("validationFailureAction"),
                spec.get("validationFailureActionOverrides"),
            ),
            failure_policy: FailurePolicy::read(webhook.get("failurePolicy"))
                .or(FailurePolicy::read(spec.get("failurePolicy"))),
            timeout: Field::read(webhook.get("timeoutSeconds"), Node::as_int)
                .or(Field::read(spec.get("webhookTimeoutSeconds"), Node::as_int)),
            webhook_conditions: List::maps(webhook.get("matchConditions"), Named::read),
            admission: Field::read(spec.get("admission"), Node::as_bool),
            background: Field::read(spec.get("background"), Node::as_bool),
            stops_at_first_rule: Field::word(spec.get("applyRules"), |word| Some(word == "One")),
        }
    }

    /// What a rule and its copies for controllers select.
    pub fn selected_by(&self, rule: &Rule) -> Scope {
        let unseen = self.autogen.is_unknown().then_some(Scope::Unknown);
        Scope::any(
            self.autogen.copies(rule).iter().map(|copy| copy.selected(rule)).chain([rule.selected()]).chain(unseen),
        )
    }

    /// The admission requests that the policy is asked about at all, before any rule's match.
    pub fn reach(&self, meta: &Meta) -> Scope {
        let own_namespace = meta.namespace.scope(Scope::Unknown, |name| Scope::equals(Attribute::Namespace, name));
        Scope::all([
            Scope::when(self.admission.is_default(true)),
            Scope::when(self.namespaced).choose(Scope::namespaced().intersect(own_namespace), Scope::Everything),
            self.webhook_conditions.conditions_scope(),
        ])
    }
}

/// A CleanupPolicy or a ClusterCleanupPolicy, which deletes on a schedule and takes no part in admission.
#[derive(Clone, Debug)]
pub struct CleanupPolicy {
    pub matches: Match,
    pub excludes: Match,
    pub conditions: Conditions,
}

impl CleanupPolicy {
    pub fn read(spec: &Node) -> CleanupPolicy {
        CleanupPolicy {
            matches: Match::read(spec, "match"),
            excludes: Match::read(spec, "exclude"),
            conditions: Conditions::read(spec.get("conditions")),
        }
    }
}
