//! What Pod Security labels can take over from a Kyverno rule, as far as that can be told without running it.

use super::{Decline, Job, Translated};
use crate::kube::pod_security::{EDITIONS, LATEST, Level, Standard};
use crate::kube::{Kind, Operation};
use crate::model::Object;
use crate::model::kyverno::{Check, Policy, Rule, Side};
use crate::model::pod_security::{LABEL_PREFIX, MODES};
use crate::project::Engine;
use crate::scope::{Attribute, Bag, Entries, Request, Scope, Test};
use crate::source::Span;
use crate::source::words::code;
use crate::yaml::{Node, to_yaml};

/// From this version on, both levels have every control that is about a Pod's security context.
pub const OLDEST_PIN: u32 = 23;

/// The Pods that a rule judges when they are created.
#[derive(Clone, Debug)]
pub struct Reach {
    pub applies: Scope,
    pub enforced: Scope,
    /// Those that it matches and then lets off, in whole or in part, each with the cause.
    pub exemptions: Vec<(Scope, Decline)>,
    /// What Kyverno's install keeps from it.
    pub skipped: Scope,
    /// Of a `podSecurity` rule.
    pub standard: Option<Standard>,
}

/// By [`MODES`].
pub type Labels = [Option<Standard>; 3];

/// The standards that labels are chosen from, the best first: the lower level, and then the later version.
pub fn candidates(server: u32) -> impl Iterator<Item = Standard> {
    let ends = EDITIONS.iter().rev().filter(move |it| (OLDEST_PIN + 1..=server).contains(it)).map(|it| it - 1);
    let versions = [LATEST, server].into_iter().chain(ends);
    let at_each_version = move |level| versions.clone().map(move |version| Standard { level, version });
    [Level::Baseline, Level::Restricted].into_iter().flat_map(at_each_version)
}

/// Whether labels with a standard deny all that a `podSecurity` rule denies, on this server and on any later one.
pub fn replaces(labelled: Standard, rule: Standard, server: u32) -> bool {
    let is_enough = |edition: Standard| rule.in_kyverno().all(|(control, version)| edition.implies(control, version));
    labelled.editions(server).all(is_enough)
}

pub fn label_entries(labels: Labels) -> impl Iterator<Item = (String, Node)> {
    MODES.into_iter().zip(labels).filter_map(|(mode, standard)| Some((mode, standard?))).flat_map(|(mode, standard)| {
        [
            (format!("{LABEL_PREFIX}{mode}"), standard.level.to_string().into()),
            (format!("{LABEL_PREFIX}{mode}-version"), standard.version_text().into()),
        ]
    })
}

/// What is left of a scope for the creation of a Pod, in a namespace with its labels if one is given.
pub fn for_pods(scope: &Scope, namespace: Option<(&str, Option<&Entries>)>) -> Scope {
    let Some(pod) = Kind::built_in("Pod") else { return Scope::Unknown };
    let (name, labels) = namespace.unwrap_or_default();
    let request = Request::new(pod, Operation::Create, name).with_entries(Bag::NamespaceLabels, labels.cloned());
    scope.replace(&|test| match test {
        _ if is_about_namespace(test) && namespace.is_none() => None,
        Test::Is(Attribute::Name | Attribute::User, _) => None,
        Test::Has(bag, ..) if *bag != Bag::NamespaceLabels => None,
        _ => Some(Scope::when(Scope::Test(test.clone()).contains(&request))),
    })
}

fn is_about_namespace(test: &Test) -> bool {
    matches!(test, Test::Is(Attribute::Namespace, _) | Test::Has(Bag::NamespaceLabels, ..))
}

/// Whether tests that pass a check decide all of it.
fn rests_on(scope: &Scope, check: &impl Fn(&Test) -> bool) -> bool {
    match scope {
        Scope::Everything | Scope::Nothing => true,
        Scope::Unknown | Scope::Content => false,
        Scope::Test(test) => check(test),
        Scope::Not(inner) => rests_on(inner, check),
        Scope::All(parts) | Scope::Any(parts) => parts.iter().all(|part| rests_on(part, check)),
    }
}

impl Job<'_> {
    pub fn reach(&self, policy: &Policy, rule: &Rule) -> Translated<Reach> {
        let declined = |reason: &str, span: Span| Err(Decline::new(reason).at(span));
        let validate = self.validate_of(policy, rule)?;
        let own_namespace = self.document.meta.namespace.as_str().filter(|_| policy.namespaced.is_yes());
        let within = own_namespace.map_or(Scope::Everything, |name| Scope::equals(Attribute::Namespace, name));
        let matched = for_pods(&rule.matches.scope(Side::Policy).intersect(within), None);
        let settings = if let Check::PodSecurity(settings) = &validate.check { Some(settings) } else { None };
        if matched == Scope::Nothing {
            return declined("it does not judge the creation of Pods", rule.matches.key_span);
        } else if !policy.webhook_conditions.is_empty() {
            let span = policy.spec.key_span("webhookConfiguration");
            return declined("labels can't express the match conditions of its webhook", span);
        } else if let Some(settings) = settings.filter(|it| it.standard().is_none()) {
            return declined("it names no level and version of the standards", settings.node.span);
        }
        let mut exemptions = Vec::new();
        let mut exempt = |scope: Scope, cause: &str, span: Span| {
            let scope = for_pods(&scope, None).intersect(matched.clone());
            exemptions.extend((scope != Scope::Nothing).then(|| (scope, Decline::new(cause).at(span))));
        };
        exempt(rule.excludes.scope(Side::Policy), "its `exclude`", rule.node.key_span("exclude"));
        // Those of a hand-written rule may be part of its check, which running it shows.
        let preconditions = rule.preconditions.scope(&rule.context);
        if settings.is_some() || rests_on(&preconditions, &|_| true) {
            exempt(!preconditions, "its `preconditions`", rule.node.key_span("preconditions"));
        }
        if let Some(settings) = settings.filter(|it| !it.exclusions.is_empty()) {
            exempt(Scope::Content, "its `podSecurity.exclude`", settings.node.key_span("exclude"));
        }
        self.exceptions(policy, rule)?.into_iter().for_each(|(scope, cause)| exempt(scope, &cause, Span::EMPTY));
        let let_off = Scope::any(exemptions.iter().map(|(scope, _)| scope.clone()));
        Ok(Reach {
            applies: matched.subtract(let_off),
            enforced: for_pods(&validate.enforcement.enforced(&policy.enforcement), None),
            exemptions,
            skipped: self.project.skipped_by(Engine::Kyverno, self.config),
            standard: settings.and_then(|it| it.standard()),
        })
    }

    fn exceptions(&self, policy: &Policy, rule: &Rule) -> Translated<Vec<(Scope, String)>> {
        let (document, name) = (self.document, self.document.written_name());
        let unsure = document.definition().map(|symbol| self.project.possible_references(&symbol.family, name));
        if let Some(unsure) = unsure.iter().flatten().next() {
            let exception = code(unsure.written_name());
            return Err(Decline::new(format!("a template decides whether the exception {exception} is for it")));
        }
        let namespace = document.meta.namespace.as_str().filter(|_| policy.namespaced.is_yes());
        let is_standard = rule.validate().is_some_and(|it| matches!(it.check, Check::PodSecurity(_)));
        let found = self.companions().into_iter().filter_map(|source| {
            let Object::Exception(exception) = &source.object else { return None };
            let mut entries = exception.entries.iter().filter(|it| it.policy_name() == Some((namespace, name)));
            let is_for_it = entries.any(|it| !it.names_rule(rule.name.as_str().unwrap_or_default()).is_no());
            let is_partial = is_standard && !exception.pod_security.is_empty() || !exception.spec.is_fully_known();
            let scope = Scope::all([
                exception.matches.scope(Side::Exception),
                exception.conditions.scope(&rule.context),
                if is_partial { Scope::Content } else { Scope::Everything },
            ]);
            is_for_it.then(|| (scope, format!("the exception {}", code(source.written_name()))))
        });
        Ok(found.collect())
    }

    /// The labels that replace a `podSecurity` rule, as the entries of a YAML map, if the same ones do so in every
    /// namespace where it applies.
    pub fn labels_for(&self, policy: &Policy, rule: &Rule) -> Option<String> {
        let Check::PodSecurity(settings) = &rule.validate()?.check else { return None };
        let (standard, reach) = (settings.standard()?, self.reach(policy, rule).ok()?);
        let server = self.config.targets.kubernetes_minor();
        let chosen = candidates(server).find(|it| replaces(*it, standard, server));
        let labels = match reach.enforced {
            _ if reach.applies == Scope::Nothing || !rests_on(&reach.applies, &is_about_namespace) => return None,
            _ if !judges_only_pods(rule) => return None,
            Scope::Everything => [chosen, None, None],
            Scope::Nothing => [None, chosen, chosen],
            _ => return None,
        };
        chosen.map(|_| to_yaml(&Node::map(label_entries(labels))))
    }
}

/// Whether it matches nothing but Pods and their controllers.
pub fn judges_only_pods(rule: &Rule) -> bool {
    let has_pod = |name: &str| name == "Pod" || crate::kube::pod_template_path(name).is_some();
    let mut kinds = rule.matches.kinds();
    rule.matches.filters.iter().any(|filter| !filter.kinds.is_empty())
        && kinds.all(|it| has_pod(it.kind.as_str()) && matches!(it.subresource.as_str(), "" | "ephemeralcontainers"))
}
