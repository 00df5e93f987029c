//! One form for whatever decides on requests: a rule, a policy with its bindings, a constraint, a webhook or a mode.

use super::identity::digest;
use super::snapshot::Unit;
use crate::kube::pod_security::Level;
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::cel_policy::{Binding, CelPolicy, Flavor};
use crate::model::field::Field;
use crate::model::kyverno::{self, Body, Check, Policy};
use crate::model::pod_security::{LABEL_PREFIX, MODES};
use crate::model::resources::FailurePolicy;
use crate::model::webhook::Webhook;
use crate::model::{Document, Object};
use crate::scope::{Attribute, Scope, Test};
use crate::source::{Span, Text, hash};
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    Evaluated,
    /// It is evaluated, but the generated requests may well miss a branch of it.
    Rego,
    /// With what it is or does.
    Opaque(&'static str),
}

#[derive(Clone)]
pub struct Rule<'s> {
    pub document: &'s Document,
    /// Empty where the document is all there is.
    pub name: Text,
    pub span: Span,
    /// The requests that it is asked about.
    pub scope: Scope,
    /// Where a failure blocks.
    pub enforced: Scope,
    pub fails_closed: Option<bool>,
    pub allows_existing_violations: bool,
    pub level: Option<Level>,
    pub logic: Logic,
    /// Of all that decides a verdict and is not among the fields above.
    pub digest: u64,
    /// Of how its scope is written.
    pub matching: u64,
}

impl Rule<'_> {
    pub fn blocks(&self) -> bool {
        !self.scope.clone().intersect(self.enforced.clone()).is_certainly_empty()
    }

    /// For the start of a sentence.
    pub fn title(&self) -> String {
        match &self.document.object {
            Object::Webhooks(_) => format!("The webhook `{}`", self.name),
            Object::KyvernoPolicy(_) => format!("The rule `{}`", self.name),
            _ if self.level.is_some() => format!("Pod Security's `{}` mode", self.name),
            Object::Constraint(_) => "The constraint".to_owned(),
            Object::Binding(_) => "The binding".to_owned(),
            Object::CelPolicy(_) => "The policy".to_owned(),
            _ => "The configuration".to_owned(),
        }
    }

    pub fn place(&self) -> (&Document, Span) {
        (self.document, self.span)
    }
}

fn digests<'n>(nodes: impl IntoIterator<Item = &'n Node>, document: &Document) -> u64 {
    nodes.into_iter().fold(0, |before, node| hash((before, digest(node, document))))
}

/// The names of conditions decide nothing.
fn conditions(list: &Node) -> Node {
    list.map_children(|condition| condition.without("name"))
}

fn fails_closed(policy: &Field<FailurePolicy>) -> Option<bool> {
    Some(policy.or_default(FailurePolicy::Fail)? == FailurePolicy::Fail)
}

impl<'s> Unit<'s> {
    pub fn rules(&self) -> Vec<Rule<'s>> {
        let (document, root) = (self.main, self.main.root());
        let whole = |logic, digest| Rule {
            document,
            name: Text::default(),
            span: Span::EMPTY,
            scope: Scope::Everything,
            enforced: Scope::Everything,
            fails_closed: None,
            allows_existing_violations: false,
            level: None,
            logic,
            digest,
            matching: 0,
        };
        let evaluated = whole(Logic::Evaluated, 0);
        match &document.object {
            Object::KyvernoPolicy(policy) => {
                policy.rules.iter().map(|rule| self.kyverno_rule(policy, rule, &evaluated)).collect()
            }
            Object::CelPolicy(policy) => vec![self.cel_policy(policy, evaluated)],
            Object::Binding(binding) => vec![Rule {
                scope: binding.resources.narrowing(),
                enforced: Scope::when(binding.actions.holds("Deny")),
                matching: digest(binding.spec.get("matchResources"), document),
                ..whole(
                    Logic::Opaque("its policy is not in this project"),
                    digests(["policyName", "paramRef"].map(|key| binding.spec.get(key)), document),
                )
            }],
            Object::Constraint(constraint) => {
                let template = self.members.iter().find_map(|it| match &it.object {
                    Object::ConstraintTemplate(template) => Some((template, *it)),
                    _ => None,
                });
                let logic = template.map_or(Logic::Opaque("its template is not in this project"), |(it, _)| {
                    if it.cel.is_some() { Logic::Evaluated } else { Logic::Rego }
                });
                let code = template.map(|(template, document)| digest(&template.spec, document));
                vec![Rule {
                    scope: constraint.scope().subtract(self.project.skipped[1].clone()),
                    enforced: Scope::when(constraint.denies()),
                    matching: digest(constraint.spec.get("match"), document),
                    ..whole(
                        logic,
                        hash((code, &document.header.kind, digest(constraint.spec.get("parameters"), document))),
                    )
                }]
            }
            Object::Webhooks(configuration) => {
                let rule = |webhook: &Webhook| Rule {
                    name: webhook.name.as_str().unwrap_or_default().into(),
                    span: webhook.node.get("name").span,
                    scope: webhook.scope(),
                    enforced: Scope::when(!configuration.mutating),
                    fails_closed: fails_closed(&webhook.failure_policy),
                    matching: digest(
                        &webhook.node.without_all(&["name", "clientConfig", "failurePolicy", "timeoutSeconds"]),
                        document,
                    ),
                    ..whole(Logic::Opaque("its backend decides"), digest(webhook.node.get("clientConfig"), document))
                };
                configuration.webhooks.iter().map(rule).collect()
            }
            Object::Namespace(_) => {
                let scope = Scope::equals(Attribute::Namespace, document.written_name());
                modes(document.meta.node.get("labels"), LABEL_PREFIX, &Rule { scope, ..evaluated })
            }
            Object::ApiServer(_) => {
                let mut flags = Vec::new();
                root.walk(&mut |node| {
                    flags.extend(node.as_str().filter(|text| text.contains("admission")).map(|_| node));
                    flags.extend(node.entries().iter().filter(|it| it.key.contains("admission")).map(|it| &it.value));
                    flags.extend(
                        node.get("name").as_str().filter(|it| it.contains("admission")).map(|_| node.get("value")),
                    );
                });
                vec![whole(Logic::Opaque("the API server's plugins are not evaluated"), digests(flags, document))]
            }
            Object::JsonPolicy(_) => {
                vec![whole(Logic::Opaque("no payloads are generated"), digest(root.get("spec"), document))]
            }
            object @ (Object::AdmissionConfiguration(_)
            | Object::PodSecurityConfiguration(_)
            | Object::ImagePolicy(_)) => {
                let settings = PodSecurityConfiguration::of(object);
                let mut rules = settings
                    .iter()
                    .flat_map(|it| {
                        let scope = !it
                            .exempt_namespaces
                            .any(|name| Scope::equals(Attribute::Namespace, name))
                            .union(it.exempt_usernames.any(|name| Scope::equals(Attribute::User, name)));
                        let digest = digest(it.node.at("exemptions.runtimeClasses"), document);
                        modes(it.node.get("defaults"), "", &Rule { scope, digest, ..evaluated.clone() })
                    })
                    .collect::<Vec<_>>();
                let is_other = |it: &&Node| it.get("name").as_str() != Some("PodSecurity") || settings.is_none();
                let mut others: Vec<&Node> = root.get("plugins").items().iter().filter(is_other).collect();
                others.extend(matches!(object, Object::ImagePolicy(_)).then_some(root));
                rules.extend(
                    (!others.is_empty())
                        .then(|| whole(Logic::Opaque("the plugin is not evaluated"), digests(others, document))),
                );
                rules
            }
            _ => Vec::new(),
        }
    }

    fn kyverno_rule(&self, policy: &Policy, rule: &kyverno::Rule, base: &Rule<'s>) -> Rule<'s> {
        let (document, validate) = (self.main, rule.validate());
        let home = policy.namespaced.is_yes().then(|| document.meta.namespace.as_str().unwrap_or("default"));
        let home = home.map_or(Scope::Everything, |name| Scope::equals(Attribute::Namespace, name));
        let check = validate.map(|validate| &validate.check);
        // Only these look at what is deleted.
        let sees_deletions = matches!(check, None | Some(Check::Deny(_) | Check::Foreach(_) | Check::Cel(..)));
        let unseen = if sees_deletions { Scope::Nothing } else { Scope::equals(Attribute::Operation, "DELETE") };
        let enforced = match &rule.body {
            Body::Validate(validate) => validate.enforcement.enforced(&policy.enforcement),
            _ => rule.denying(&policy.enforcement).assuming(true),
        };
        let settings = ["failureAction", "failureActionOverrides", "allowExistingViolations"];
        let mut body =
            rule.node.without_all(&["name", "match", "exclude", "skipBackgroundRequests", "reportProperties"]);
        if let Some(validate) = validate {
            body = body.with("validate", validate.node.without_all(&settings));
        }
        let shared =
            [policy.spec.get("applyRules"), &conditions(policy.spec.at("webhookConfiguration.matchConditions"))];
        let matching = [rule.node.get("match"), rule.node.get("exclude"), document.meta.node.get("namespace")];
        Rule {
            name: rule.name.as_str().unwrap_or_default().into(),
            span: rule.node.get("name").span,
            scope: policy.selected_by(rule).intersect(home).subtract(unseen.union(self.skipped_by_kyverno())),
            enforced: enforced.intersect(Scope::when(policy.admission.is_default(true))),
            fails_closed: fails_closed(&policy.failure_policy),
            allows_existing_violations: rule.allows_existing_violations(policy),
            level: match check {
                Some(Check::PodSecurity(settings)) => settings.level.known().map(|level| level.value),
                _ => None,
            },
            logic: match rule.body {
                Body::Mutate(_) => Logic::Opaque("mutations are not run"),
                Body::Generate(_) => Logic::Opaque("what it generates is not worked out"),
                _ => Logic::Evaluated,
            },
            digest: digests([&body].into_iter().chain(shared), document),
            matching: digests(matching, document),
            ..base.clone()
        }
    }

    /// A policy for a kind that a default install skips shows that the install is not a default one.
    pub fn skipped_by_kyverno(&self) -> Scope {
        let is_known = self.project.documents.iter().any(|it| matches!(it.object, Object::KyvernoInstall(_)));
        let skipped = self.project.skipped[0].clone();
        skipped.replace(&|test| (!is_known && matches!(test, Test::Is(Attribute::Kind, _))).then_some(Scope::Nothing))
    }

    fn cel_policy(&self, policy: &CelPolicy, base: Rule<'s>) -> Rule<'s> {
        let bindings = self.members.iter().filter_map(|it| match &it.object {
            Object::Binding(binding) => Some((&**binding, *it)),
            _ => None,
        });
        let each = |part: &dyn Fn(&Binding) -> Scope| Scope::any(bindings.clone().map(|(binding, _)| part(binding)));
        let (bound, enforced) = match policy.flavor.is_native() {
            true => (
                each(&|it| it.resources.narrowing()),
                each(&|it| it.resources.narrowing().intersect(Scope::when(it.actions.holds("Deny")))),
            ),
            false => {
                let home = self.main.meta.namespace.as_str().filter(|_| policy.namespaced);
                let home = home.map_or(Scope::Everything, |name| Scope::equals(Attribute::Namespace, name));
                let blocks = Scope::when(policy.denies().min(policy.admission.is_default(true)));
                (home.subtract(self.skipped_by_kyverno()), blocks)
            }
        };
        let settings = [
            "matchConstraints",
            "failurePolicy",
            "validationActions",
            "evaluation",
            "webhookConfiguration",
            "auditAnnotations",
        ];
        let body =
            policy.spec.without_all(&settings).with("matchConditions", conditions(policy.spec.get("matchConditions")));
        let of_bindings = |key| {
            let set = bindings.clone().filter(|(binding, _)| !binding.spec.get(key).is_absent());
            set.fold(0u64, |sum, (binding, document)| sum.wrapping_add(digest(binding.spec.get(key), document)))
        };
        let has_autogen = policy.has_autogen(None).is_yes();
        Rule {
            scope: policy.constraints.scope().intersect(bound),
            enforced,
            fails_closed: fails_closed(&policy.failure_policy),
            logic: match policy.flavor {
                _ if policy.json_mode.is_default(false).is_no() => Logic::Opaque("no payloads are generated"),
                Flavor::Mutating | Flavor::MutatingAdmission => Logic::Opaque("mutations are not run"),
                Flavor::Generating | Flavor::Deleting => Logic::Opaque("it takes no part in decisions"),
                _ => Logic::Evaluated,
            },
            digest: hash((digest(&body, self.main), of_bindings("paramRef"), has_autogen)),
            matching: hash((digest(policy.spec.get("matchConstraints"), self.main), of_bindings("matchResources"))),
            ..base
        }
    }
}

/// The Pod Security modes that a Namespace's labels or the plugin's defaults set.
fn modes<'s>(settings: &Node, prefix: &str, base: &Rule<'s>) -> Vec<Rule<'s>> {
    let mode = |name: &str| {
        let [level, version] = ["", "-version"].map(|suffix| settings.get(&format!("{prefix}{name}{suffix}")));
        let version = if version.as_str() == Some("latest") { &Node::NULL } else { version };
        (!level.is_absent()).then(|| Rule {
            name: name.into(),
            span: level.span,
            enforced: Scope::when(name == "enforce"),
            level: level.as_str().and_then(Level::parse),
            digest: hash((base.digest, name, digests([level, version], base.document))),
            ..base.clone()
        })
    };
    MODES.into_iter().filter_map(mode).collect()
}
