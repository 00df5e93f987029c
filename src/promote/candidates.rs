//! The things that are in Audit or in Enforce: a Kyverno rule, a ValidatingPolicy, or a policy through one binding.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::evidence::{Evidence, Results, Standing};
use super::reports::Origin;
use crate::apply::PolicySet;
use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::lang::Glob;
use crate::model::cel_policy::{Binding, CelPolicy, Flavor};
use crate::model::field::{Field, Names};
use crate::model::kyverno::{Action, Body, Enforcement, ExceptionEntry, Policy, Rule, copy_names};
use crate::model::{Document, Object};
use crate::project::exemption;
use crate::scope::{Attribute, Request, Scope, Truth};
use crate::source::words::rule_name;
use crate::source::{Location, Text};
use crate::yaml::Node;

/// Ends the name of the binding that denies in some of another one's namespaces.
pub(super) const TWIN_SUFFIX: &str = "-enforce";

#[derive(Clone, Copy)]
pub(super) enum Switch<'a> {
    Rule(&'a Policy, &'a Rule),
    Policy(&'a CelPolicy),
    /// With the binding that denies in some namespaces, if there is one.
    Binding(&'a Binding, Option<&'a Document>),
}

/// The action, apart from any overrides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Audit,
    Enforce,
    /// A template or a patch decides.
    Unknown,
}

pub(super) struct Candidate<'a> {
    pub policy: &'a Document,
    /// The document that holds the action.
    pub holder: &'a Document,
    pub switch: Switch<'a>,
    /// As exceptions and reports have it, which is `namespace/name` for a namespaced one.
    pub policy_name: String,
    /// The name of the rule or the binding.
    pub rule: &'a str,
    pub home: Option<&'a str>,
    /// Where a failure blocks.
    pub enforced: Scope,
    pub mode: Mode,
    exceptions: Vec<&'a Document>,
}

/// An exception to a candidate, under one of its rule's names.
pub(super) struct Exemption<'a> {
    pub document: &'a Document,
    rule: Option<Text>,
    /// False where it waives only some controls or values.
    is_whole: bool,
    scope: Cow<'a, Scope>,
}

impl Exemption<'_> {
    /// Whether it certainly lets the object through.
    pub fn covers(&self, standing: &Standing, request: &Request) -> bool {
        self.is_whole
            && self.rule.as_ref().is_none_or(|it| it == standing.rule)
            && self.scope.contains(request).is_yes()
    }
}

/// The namespaces that a twin binding lists last in its selector.
pub(super) fn twin_namespaces(twin: &Document) -> Option<&Node> {
    let last = twin.root().at("spec.matchResources.namespaceSelector.matchExpressions").items().last()?;
    let is_listing = last.get("key").as_str() == Some(NAMESPACE_NAME_LABEL);
    (is_listing && last.get("operator").as_str() == Some("In")).then_some(last)
}

fn enforcements(rule: &Rule) -> Vec<Enforcement> {
    match &rule.body {
        Body::Validate(validate) => vec![validate.enforcement.clone()],
        Body::VerifyImages(entries) => {
            entries.iter().map(|entry| Enforcement::read(entry.node.get("failureAction"), &Node::NULL)).collect()
        }
        _ => Vec::new(),
    }
}

/// Where each deciding rule blocks on a version of Kyverno, and whether its plain action is Enforce.
fn rules_of(policy: &Policy, minor: u32) -> Vec<(&Rule, Scope, Truth)> {
    let (mut found, mut overruled, mut is_first_audit) = (Vec::new(), Scope::Nothing, None);
    for rule in policy.rules.iter() {
        let mut own = enforcements(rule);
        if minor < 13 {
            // A rule had no action of its own.
            own.fill(Enforcement::read(&Node::NULL, &Node::NULL));
        }
        let Some(first) = own.first() else { continue };
        is_first_audit = is_first_audit.or(first.action.known().map(|action| action.value == Action::Audit));
        let plain = |it: &Enforcement| match &it.action {
            Field::Absent => !policy.enforcement.action.is_default(Action::Audit),
            action => !action.is_default(Action::Audit),
        };
        let mut enforced = Scope::all(own.iter().map(|it| it.enforced(&policy.enforcement)));
        if minor < 19 && rule.validate().is_some() {
            enforced = enforced.subtract(overruled.clone());
            overruled = overruled.union(first.overruling(&policy.enforcement));
        } else if minor < 19 && is_first_audit == Some(true) {
            // Images are verified with the Audit rules still in the policy, and the first action counts for all.
            enforced = Scope::Nothing;
        }
        let at_admission = Scope::when(policy.admission.is_default(true));
        found.push((rule, enforced.intersect(at_admission), Truth::all(own.iter().map(plain))));
    }
    found
}

pub(super) fn candidates(set: &PolicySet) -> Vec<Candidate<'_>> {
    let documents = || set.documents.iter().map(Arc::as_ref);
    let mut referring: HashMap<_, Vec<&Document>> = HashMap::new();
    for document in documents() {
        for symbol in document.references() {
            let known = referring.entry((symbol.family, Text::from(symbol.name.as_str()))).or_default();
            known.extend(known.last().is_none_or(|last| !std::ptr::eq(*last, document)).then_some(document));
        }
    }
    let minor = set.settings.config.targets.kyverno_minor();
    let mut found: Vec<Candidate> = Vec::new();
    for policy in documents() {
        let Some(symbol) = policy.definition() else { continue };
        let related = referring.get(&(symbol.family, policy.written_name().into())).map_or(&[][..], Vec::as_slice);
        let home = |is_namespaced: bool| policy.meta.namespace.as_str().filter(|_| is_namespaced);
        let candidate = |(holder, switch, rule), home: Option<_>, enforced: Scope, plain: Truth| Candidate {
            policy_name: home.into_iter().chain([policy.written_name()]).collect::<Vec<_>>().join("/"),
            mode: match plain {
                Truth::Unknown => Mode::Unknown,
                Truth::Yes if enforced != Scope::Nothing => Mode::Enforce,
                _ => Mode::Audit,
            },
            exceptions: related.to_vec(),
            policy,
            holder,
            switch,
            rule,
            home,
            enforced,
        };
        match &policy.object {
            Object::KyvernoPolicy(model) => {
                found.extend(rules_of(model, minor).into_iter().map(|(rule, enforced, plain)| {
                    let place = (policy, Switch::Rule(model, rule), rule.name.as_str().unwrap_or_default());
                    candidate(place, home(model.namespaced.is_yes()), enforced, plain)
                }))
            }
            Object::CelPolicy(model) if model.flavor == Flavor::ValidatingAdmission => {
                for &holder in related {
                    let Object::Binding(binding) = &holder.object else { continue };
                    let name = holder.written_name();
                    let is_twin = |it: &&Document| {
                        let denies = matches!(&it.object, Object::Binding(it) if it.actions.holds("Deny").is_yes());
                        denies
                            && it.file.path() == holder.file.path()
                            && it.written_name().strip_suffix(TWIN_SUFFIX) == Some(name)
                    };
                    let twin = related.iter().copied().find(is_twin);
                    let listed = twin.and_then(twin_namespaces).map(|it| Names::names(it.get("values")));
                    let listed = listed.map(|names| names.any(|name| Scope::equals(Attribute::Namespace, name)));
                    let denies = binding.actions.holds("Deny");
                    let enforced = Scope::any(listed).union(Scope::when(denies));
                    found.push(candidate((holder, Switch::Binding(binding, twin), name), None, enforced, denies));
                }
            }
            Object::CelPolicy(model) if matches!(model.flavor, Flavor::Validating | Flavor::ImageValidating) => {
                let enforced = Scope::when(model.denies().min(model.runs_at_admission()));
                let candidate =
                    candidate((policy, Switch::Policy(model), ""), home(model.namespaced), enforced, model.denies());
                found.extend((!model.json_mode.is_default(false).is_no()).then_some(candidate));
            }
            _ => {}
        }
    }
    found
}

impl<'a> Candidate<'a> {
    /// `POLICY/RULE`.
    pub fn name(&self) -> String {
        rule_name(&self.policy_name, self.rule)
    }

    /// As an exception names it. A Policy that names no namespace is wherever its results are.
    pub fn policy_name_in(&self, namespace: &str) -> String {
        let is_unplaced = self.home.is_none() && self.policy.header.kind == "Policy";
        if is_unplaced { format!("{namespace}/{}", self.policy_name) } else { self.policy_name.clone() }
    }

    /// Tells it from its copies for other environments, before and after an edit.
    pub fn key(&self) -> (&'a Path, &'a Path, &'a str, String) {
        (self.policy.file.path(), self.holder.file.path(), &self.policy.header.kind, self.name())
    }

    /// Whether a glob for `POLICY` or `POLICY/RULE` means it.
    pub fn answers_to(&self, pattern: &str) -> bool {
        let (glob, short) = (Glob::new(pattern), self.policy.written_name());
        [short, &self.policy_name]
            .iter()
            .any(|policy| glob.matches(policy) || glob.matches(&rule_name(policy, self.rule)))
    }

    pub fn location(&self) -> Location {
        self.holder.locate(match self.switch {
            Switch::Rule(_, rule) => rule.name.span().unwrap_or(rule.node.span),
            _ => self.holder.name_span(),
        })
    }

    fn gave(&self, Origin { source, policy, rule, binding }: &Origin) -> bool {
        let kind = &self.policy.header.kind;
        let is_placed =
            *policy == self.policy_name || !policy.contains('/') || self.home.is_none() && kind != "ClusterPolicy";
        is_placed
            && match self.switch {
                Switch::Rule(model, _) => {
                    let is_copy = || {
                        copy_names(self.rule).contains(rule)
                            && model.rules.iter().all(|it| it.name.as_str() != Some(rule))
                    };
                    !source.ends_with("Policy") && (rule == self.rule || is_copy())
                }
                Switch::Policy(_) if source.ends_with("Policy") => {
                    source.strip_prefix("Kyverno") == Some(kind.trim_start_matches("Namespaced"))
                }
                Switch::Policy(_) => rule.is_empty(),
                Switch::Binding(..) if source == kind => binding.is_empty() || binding == self.rule,
                Switch::Binding(..) => rule == self.rule,
            }
    }

    pub fn origins(&self, evidence: &Evidence) -> Vec<usize> {
        evidence.origins_of(self.policy.written_name()).filter(|(_, it)| self.gave(it)).map(|(id, _)| id).collect()
    }

    pub fn standings<'e>(&self, evidence: &'e Evidence) -> (Results, Vec<Standing<'e>>) {
        evidence.standings(&self.origins(evidence), self.home)
    }

    pub fn exemptions(&self) -> Vec<Exemption<'a>> {
        let rules: Vec<Option<(&Rule, Text)>> = match self.switch {
            Switch::Rule(_, rule) => {
                copy_names(self.rule).into_iter().chain([self.rule.into()]).map(|it| Some((rule, it))).collect()
            }
            Switch::Policy(_) => vec![None],
            Switch::Binding(..) => Vec::new(),
        };
        let exemption = |document: &'a Document, rule: &Option<(&Rule, Text)>| {
            if let (Object::Exception(exception), Some((_, name))) = (&document.object, rule) {
                let is_its_own = |entry: &&ExceptionEntry| {
                    let name =
                        entry.policy_name().map(|(namespace, _)| self.policy_name_in(namespace.unwrap_or_default()));
                    entry.policy.as_str() == name.as_deref()
                };
                let mut meant = exception.entries.iter().filter(is_its_own);
                meant.find(|entry| !entry.names_rule(name).is_no())?;
            }
            let named = rule.as_ref().map(|(rule, name)| (*rule, name.as_str()));
            let (is_whole, scope) = exemption(document, self.policy.written_name(), named)?;
            Some(Exemption { document, rule: named.map(|(_, name)| name.into()), is_whole: is_whole.is_yes(), scope })
        };
        self.exceptions
            .iter()
            .flat_map(|&document| rules.iter().filter_map(move |rule| exemption(document, rule)))
            .collect()
    }
}
