//! What each policy really reaches, once its bindings, templates, exceptions and engine are taken into account.

use std::borrow::Cow;

use super::View;
use crate::config::{Config, EngineSettings};
use crate::model::cel_policy::{CelPolicy, Flavor};
use crate::model::kyverno::{self, Check, Install};
use crate::model::{Document, Family, Object};
use crate::scope::{Attribute, Scope, Truth};
use crate::source::Span;
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Kyverno,
    /// Admission policies, which run inside the API server.
    ApiServer,
    Webhook,
    Gatekeeper,
}

/// One thing that can turn a request down: a rule, a policy through one binding, a webhook or a constraint.
pub struct Gate<'a> {
    pub engine: Engine,
    /// The map in the policy's own document that holds its matching.
    pub node: &'a Node,
    /// Where to point for it.
    pub span: Span,
    /// The name of the rule or webhook.
    pub name: Option<&'a str>,
    pub binding: Option<&'a Document>,
    /// The requests that it is evaluated on.
    pub matched: Scope,
    /// Of those, the ones that it can deny.
    pub denying: Scope,
    pub rule: Option<&'a kyverno::Rule>,
}

impl<'a> View<'a> {
    pub fn gates(&self, document: &'a Document) -> Vec<Gate<'a>> {
        let gate = |engine, node: &'a Node, key, matched, denying| Gate {
            engine,
            node,
            span: node.key_span(key),
            name: None,
            binding: None,
            matched,
            denying,
            rule: None,
        };
        match &document.object {
            Object::KyvernoPolicy(policy) => {
                let reach = policy.reach(&document.meta);
                let of_rule = |rule: &'a kyverno::Rule| {
                    let matched = Scope::all([reach.clone(), rule.selected(), rule.preconditions_scope()]);
                    let denying = rule.denying(&policy.enforcement);
                    Gate {
                        name: rule.name.as_str(),
                        rule: Some(rule),
                        ..gate(Engine::Kyverno, &rule.node, "match", matched, denying)
                    }
                };
                policy.rules.iter().map(of_rule).collect()
            }
            Object::CelPolicy(policy) if policy.flavor.is_native() => {
                let through = |bound: &'a Document| {
                    let Object::Binding(binding) = &bound.object else { return None };
                    let matched = policy.scope().intersect(binding.resources.narrowing());
                    let denying = Scope::when(binding.actions.holds("Deny")).intersect(policy.program.failing());
                    Some(Gate {
                        binding: Some(bound),
                        ..gate(Engine::ApiServer, &policy.spec, "matchConstraints", matched, denying)
                    })
                };
                self.bindings(document).into_iter().filter_map(through).collect()
            }
            Object::CelPolicy(policy) => {
                vec![gate(
                    Engine::Kyverno,
                    &policy.spec,
                    "matchConstraints",
                    kyverno_reach(document, policy),
                    kyverno_denying(policy),
                )]
            }
            Object::Webhooks(configuration) => (configuration.webhooks.iter())
                .map(|webhook| Gate {
                    name: webhook.name.as_str(),
                    ..gate(
                        Engine::Webhook,
                        &webhook.node,
                        "rules",
                        webhook.scope(),
                        Scope::when(webhook.fails_closed()),
                    )
                })
                .collect(),
            Object::Constraint(constraint) => {
                let failing = || {
                    let templates = self.nearest_definitions(document, &Family::ConstraintKind, &document.header.kind);
                    match templates.first().map(|template| &template.object) {
                        Some(Object::ConstraintTemplate(template)) => template.failing(),
                        _ => Scope::Content,
                    }
                };
                let denying = if constraint.denies().is_no() {
                    Scope::Nothing
                } else {
                    Scope::when(constraint.denies()).intersect(failing())
                };
                let span = if constraint.spec.entry("match").is_some() {
                    constraint.spec.key_span("match")
                } else {
                    document.name_span()
                };
                vec![Gate { span, ..gate(Engine::Gatekeeper, &constraint.spec, "match", constraint.scope(), denying) }]
            }
            _ => Vec::new(),
        }
    }

    /// The bindings that mean this copy of a policy.
    pub fn bindings(&self, policy: &'a Document) -> Vec<&'a Document> {
        let Some(name) = policy.meta.name.as_str() else { return Vec::new() };
        let family = Family::CelPolicy(policy.header.kind.clone());
        let mut bindings = self.references(&family, name);
        bindings.retain(|binding| {
            self.nearest_definitions(binding, &family, name).iter().any(|it| std::ptr::eq(*it, policy))
        });
        bindings
    }

    /// The exceptions to a Kyverno policy, or to one of its rules, each with the requests that it lets through.
    pub fn exemptions(
        &self,
        policy: &Document,
        rule: Option<(&kyverno::Rule, &str)>,
    ) -> Vec<(&'a Document, Cow<'a, Scope>)> {
        let Some(symbol) = policy.definition().filter(|_| !policy.header.kind.contains("Admission")) else {
            return Vec::new();
        };
        let name = policy.written_name();
        let possible = self.possible_references(&symbol.family, name).into_iter().map(|it| (it, Truth::Unknown));
        let certain = self.references(&symbol.family, name).into_iter().map(|it| (it, Truth::Yes));
        let exemption = |(document, certainty): (&'a Document, Truth)| {
            let (applies, scope) = exemption(document, name, rule)?;
            match applies.min(certainty) {
                Truth::No => None,
                Truth::Unknown => Some((document, Cow::Owned(scope.into_owned().intersect(Scope::Unknown)))),
                Truth::Yes => Some((document, scope)),
            }
        };
        certain.chain(possible).filter_map(exemption).collect()
    }

    pub fn skipped_by(&self, engine: Engine, config: &Config) -> Scope {
        match engine {
            Engine::ApiServer | Engine::Webhook => Scope::Nothing,
            _ => engine.skips(config, self.installs()),
        }
    }
}

/// Whether an exception that refers to a policy lifts it, or one of its rules, whole, and for which requests.
pub fn exemption<'a>(
    document: &'a Document,
    name: &str,
    rule: Option<(&kyverno::Rule, &str)>,
) -> Option<(Truth, Cow<'a, Scope>)> {
    Some(match (&document.object, rule) {
        (Object::Exception(exception), Some((rule, rule_name))) => {
            let meant = exception.entries.iter().filter(|entry| entry.policy_name().is_none_or(|(_, it)| it == name));
            let is_named = Truth::any(
                meant
                    .map(|entry| entry.names_rule(rule_name))
                    .chain((!exception.entries.complete).then_some(Truth::Unknown)),
            );
            let is_pod_security = rule.validate().is_some_and(|it| matches!(it.check, Check::PodSecurity(_)));
            let waives_in_part = if is_pod_security { exception.pod_security.has(|_| true) } else { Truth::No };
            (is_named.min(!waives_in_part), Cow::Borrowed(&exception.scope))
        }
        (Object::CelException(exception), _) => {
            (!exception.waives_in_part, Cow::Owned(exception.conditions.conditions_scope()))
        }
        _ => return None,
    })
}

impl Engine {
    /// The requests that it lets through before it asks any policy. Of several installs, any may skip one.
    pub fn skips<'a>(self, config: &Config, documents: impl Iterator<Item = &'a Document>) -> Scope {
        let listed = |settings: &EngineSettings| {
            let names = settings.skipped_namespaces.as_ref()?;
            Some(Scope::any(names.iter().map(|name| Scope::fits(Attribute::Namespace, name))))
        };
        let of_install = |document: &Document| match (self, &document.object) {
            (Engine::Kyverno, Object::KyvernoInstall(install)) => Some(install.skipped.clone()),
            (Engine::Gatekeeper, Object::GatekeeperConfig(install)) => Some(install.skipped.clone()),
            _ => None,
        };
        let installed = documents.filter_map(of_install).reduce(Scope::union);
        let own_namespace = self.namespace(config).unwrap_or_default();
        match self {
            Engine::Kyverno => {
                listed(&config.kyverno).or(installed).unwrap_or_else(|| Install::default_in(own_namespace).skipped)
            }
            Engine::Gatekeeper => {
                // Its chart keeps its own namespace out of the webhook.
                let own = Scope::equals(Attribute::Namespace, own_namespace);
                Scope::any(installed.into_iter().chain([listed(&config.gatekeeper).unwrap_or(own)]))
            }
            Engine::ApiServer | Engine::Webhook => Scope::Nothing,
        }
    }

    /// The namespace that the engine itself runs in.
    pub fn namespace(self, config: &Config) -> Option<&str> {
        match self {
            Engine::Kyverno => Some(config.kyverno.namespace.as_deref().unwrap_or("kyverno")),
            Engine::Gatekeeper => Some(config.gatekeeper.namespace.as_deref().unwrap_or("gatekeeper-system")),
            Engine::ApiServer | Engine::Webhook => None,
        }
    }
}

fn kyverno_reach(document: &Document, policy: &CelPolicy) -> Scope {
    let own_namespace =
        || document.meta.namespace.scope(Scope::Unknown, |name| Scope::equals(Attribute::Namespace, name));
    let placed = if policy.namespaced { own_namespace() } else { Scope::Everything };
    Scope::all([Scope::when(policy.runs_at_admission()), placed, policy.scope()])
}

fn kyverno_denying(policy: &CelPolicy) -> Scope {
    let failing = match policy.flavor {
        _ if policy.denies().is_no() => return Scope::Nothing,
        // Signatures are asked only of the images that it names, which need not include any system image.
        Flavor::ImageValidating => {
            let references = policy.spec.get("matchImageReferences");
            let is_for_all =
                references.is_absent() || references.items().iter().any(|it| it.get("glob").as_str() == Some("*"));
            if is_for_all { Scope::Content } else { Scope::Unknown }
        }
        _ => policy.program.failing(),
    };
    Scope::when(policy.denies()).intersect(failing)
}
