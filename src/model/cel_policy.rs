//! The policies written in CEL: the API server's own, with their bindings, and those of `policies.kyverno.io`.

use super::expression::{Expression, Named, Program};
use super::field::{Field, List, Names};
use super::resources::{FailurePolicy, MatchResources};
use crate::kube::{Kind, POD_CONTROLLERS};
use crate::scope::{Scope, Truth};
use crate::source::Text;
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    ValidatingAdmission,
    MutatingAdmission,
    Validating,
    Mutating,
    Generating,
    Deleting,
    ImageValidating,
}

impl Flavor {
    pub fn of_kyverno_kind(kind: &str) -> Option<Flavor> {
        match kind.strip_prefix("Namespaced").unwrap_or(kind) {
            "ValidatingPolicy" => Some(Flavor::Validating),
            "MutatingPolicy" => Some(Flavor::Mutating),
            "GeneratingPolicy" => Some(Flavor::Generating),
            "DeletingPolicy" => Some(Flavor::Deleting),
            "ImageValidatingPolicy" => Some(Flavor::ImageValidating),
            _ => None,
        }
    }

    /// Whether the API server runs it, through bindings, as opposed to Kyverno.
    pub fn is_native(self) -> bool {
        matches!(self, Flavor::ValidatingAdmission | Flavor::MutatingAdmission)
    }
}

#[derive(Clone, Debug)]
pub struct CelPolicy {
    pub spec: Node,
    pub flavor: Flavor,
    pub namespaced: bool,
    pub constraints: MatchResources,
    /// The match conditions, or the conditions of a DeletingPolicy.
    pub conditions: List<Named>,
    pub program: Program,
    /// What a mutating or generating policy computes.
    pub effects: Vec<Effect>,
    pub failure_policy: Field<FailurePolicy>,
    pub timeout: Field<i64>,
    /// Kyverno's. The API server takes them from bindings.
    pub actions: Names,
    pub admission: Field<bool>,
    /// Kyverno's JSON mode, in which `object` is any payload.
    pub json_mode: Field<bool>,
}

#[derive(Clone, Debug)]
pub enum Effect {
    ApplyConfiguration(Expression),
    JsonPatch(Expression),
    Generate(Expression),
}

impl Effect {
    pub fn expression(&self) -> &Expression {
        let (Effect::ApplyConfiguration(expression) | Effect::JsonPatch(expression) | Effect::Generate(expression)) =
            self;
        expression
    }
}

impl CelPolicy {
    pub fn read(spec: &Node, flavor: Flavor, namespaced: bool) -> CelPolicy {
        let expressions = |list, path, effect: fn(Expression) -> Effect| {
            let found = spec.get(list).items().iter().map(move |item| item.at(path)).filter(|node| node.is_present());
            found.map(move |node| effect(Expression::read(node)))
        };
        CelPolicy {
            spec: spec.clone(),
            flavor,
            namespaced,
            constraints: MatchResources::read(spec.get("matchConstraints"), "resourceRules"),
            conditions: List::maps(
                spec.get(if flavor == Flavor::Deleting { "conditions" } else { "matchConditions" }),
                Named::read,
            ),
            program: Program::read(spec, "validations"),
            effects: expressions("mutations", "applyConfiguration.expression", Effect::ApplyConfiguration)
                .chain(expressions("mutations", "jsonPatch.expression", Effect::JsonPatch))
                .chain(expressions("generate", "expression", Effect::Generate))
                .collect(),
            failure_policy: FailurePolicy::read(spec.get("failurePolicy")),
            timeout: Field::read(spec.at("webhookConfiguration.timeoutSeconds"), Node::as_int),
            actions: Names::names(spec.get("validationActions")),
            admission: Field::read(spec.at("evaluation.admission.enabled"), Node::as_bool),
            json_mode: Field::word(spec.at("evaluation.mode"), |mode| Some(mode != "Kubernetes")),
        }
    }

    /// Whether it runs on admission requests at all.
    pub fn runs_at_admission(&self) -> Truth {
        Truth::all([
            (self.flavor != Flavor::Deleting).into(),
            self.admission.is_default(true),
            self.json_mode.is_default(false),
        ])
    }

    pub fn scope(&self) -> Scope {
        self.constraints.scope().intersect(self.conditions.conditions_scope())
    }

    /// Whether a failed validation of one of Kyverno's types denies the request.
    pub fn denies(&self) -> Truth {
        match self.flavor {
            Flavor::Validating | Flavor::ImageValidating if self.actions.is_unset() => Truth::Yes,
            Flavor::Validating | Flavor::ImageValidating => self.actions.holds("Deny"),
            _ => Truth::No,
        }
    }

    /// Whether Kyverno copies this Pod policy for controllers, in this minor version if that is known.
    pub fn has_autogen(&self, kyverno: Option<u32>) -> Truth {
        let MatchResources { rules, excluded, object_selector, namespace_selector, .. } = &self.constraints;
        let controllers = Names::names(self.spec.at("autogen.podControllers.controllers"));
        if !matches!(self.flavor, Flavor::Validating | Flavor::Mutating | Flavor::ImageValidating) {
            return Truth::No;
        }
        if !self.constraints.node.is_fully_known() || !controllers.complete {
            return Truth::Unknown;
        }
        let only = |names: &Names, name| names.texts().eq([name]);
        let is_switched_off = controllers.is_empty() && self.spec.at("autogen.podControllers.controllers").is_list();
        let is_plain_pod_rule = matches!(&rules[..], [rule] if rule.names.is_empty()
            && only(&rule.groups, "") && only(&rule.versions, "v1") && only(&rule.resources, "pods"));
        let takes_selector = kyverno.map_or(Truth::Unknown, |minor| (minor >= 19).into());
        Truth::all([
            (is_plain_pod_rule && excluded.is_empty() && object_selector.is_unset() && !is_switched_off).into(),
            Truth::any([namespace_selector.is_unset().into(), takes_selector]),
        ])
    }

    /// The kinds that get a copy, if it has autogen.
    pub fn controllers(&self) -> impl Iterator<Item = &'static Kind> {
        let chosen = self.spec.at("autogen.podControllers.controllers");
        let kinds = POD_CONTROLLERS.into_iter().filter(|name| *name != "ReplicationController");
        kinds
            .filter_map(Kind::built_in)
            .filter(|kind| !chosen.is_list() || chosen.items().iter().any(|it| it.as_str() == Some(&kind.plural)))
    }
}

/// A ValidatingAdmissionPolicyBinding or a MutatingAdmissionPolicyBinding.
#[derive(Clone, Debug)]
pub struct Binding {
    pub spec: Node,
    pub flavor: Flavor,
    pub policy_name: Field<Text>,
    pub actions: Names,
    pub resources: MatchResources,
}

impl Binding {
    pub fn read(spec: &Node, flavor: Flavor) -> Binding {
        Binding {
            spec: spec.clone(),
            flavor,
            policy_name: Field::name(spec.get("policyName")),
            actions: Names::names(spec.get("validationActions")),
            resources: MatchResources::read(spec.get("matchResources"), "resourceRules"),
        }
    }

    pub fn policy_kind(&self) -> &'static str {
        match self.flavor {
            Flavor::MutatingAdmission => "MutatingAdmissionPolicy",
            _ => "ValidatingAdmissionPolicy",
        }
    }
}

/// A PolicyException of `policies.kyverno.io`.
#[derive(Clone, Debug)]
pub struct CelException {
    pub spec: Node,
    pub policies: List<PolicyRef>,
    pub conditions: List<Named>,
    /// With `images` or `allowedValues` the policy still runs, and waives only those.
    pub waives_in_part: Truth,
}

#[derive(Clone, Debug)]
pub struct PolicyRef {
    pub name: Field<Text>,
    pub kind: Field<Text>,
}

impl CelException {
    pub fn names(&self, kind: &str, name: &str) -> bool {
        self.policies.iter().any(|policy| policy.name.as_str() == Some(name) && policy.kind.as_str() == Some(kind))
    }

    pub fn read(spec: &Node) -> CelException {
        let reference =
            |node: &Node| PolicyRef { name: Field::name(node.get("name")), kind: Field::name(node.get("kind")) };
        CelException {
            spec: spec.clone(),
            policies: List::all_maps(spec.get("policyRefs"), reference),
            conditions: List::maps(spec.get("matchConditions"), Named::read),
            waives_in_part: Truth::any(
                ["images", "allowedValues"].map(|key| Names::names(spec.get(key)).has(|_| true)),
            ),
        }
    }
}
