//! One rule, or one of its copies for controllers: what it applies to, what excuses it and what it decides.

use std::sync::OnceLock;

use super::validate::{FixedPatterns, Validation};
use super::{Exceptions, Request, Variables};
use crate::eval::program::{Bindings, decisive};
use crate::eval::verdict::EXISTING_VIOLATION;
use crate::eval::{
    Admission, Finish, Membership, Outcome, Requester, Semantics, Verdict, assertion, params, pod_security,
};
use crate::kube::pod_security::{CONTAINER_LISTS, pod_of};
use crate::kube::{Image, Operation, POD_CONTROLLERS};
use crate::lang::cel::Dialect;
use crate::lang::{Fault, Glob, Meter};
use crate::model::Document;
use crate::model::expression::Program;
use crate::model::kyverno::{Body, Check, Exception, Policy, Rule, RuleCopy, Side, Validate};
use crate::model::resources::FailurePolicy;
use crate::scope::{Attribute, Scope};
use crate::source::Text;
use crate::yaml::Node;

pub struct ReadyRule<'a> {
    document: &'a Document,
    policy: &'a Policy,
    pub name: Text,
    written: &'a Rule,
    copy: Option<RuleCopy>,
    selected: Scope,
    /// What a test without user info selects, where that differs.
    selected_anonymously: Option<Scope>,
    enforced: Scope,
    exceptions: Vec<(&'a Document, &'a Exception, Scope)>,
    /// Made when the rule first applies: a copy's moved rule, and the patterns.
    prepared: OnceLock<(Option<Rule>, FixedPatterns)>,
}

impl<'a> ReadyRule<'a> {
    pub fn new(
        (document, policy): (&'a Document, &'a Policy),
        (written, copy): (&'a Rule, Option<RuleCopy>),
        exceptions: &Exceptions<'a>,
        semantics: Semantics,
    ) -> ReadyRule<'a> {
        let name: Text =
            copy.as_ref().map_or(written.name.as_str(), |copy| copy.name.as_deref()).unwrap_or_default().into();
        let selected_by = |rule: &Rule| copy.as_ref().map_or_else(|| rule.selected(), |copy| copy.selected(rule));
        let names_users =
            semantics == Semantics::TestTool && written.matches.filters.iter().any(|it| !it.is_for_anyone());
        let selected_anonymously = names_users.then(|| selected_by(&matching_anyone(written)));
        let mut selected = selected_by(written);
        if copy.is_none() && policy.autogen.is_unknown() {
            let controllers = Scope::any(POD_CONTROLLERS.map(|kind| Scope::equals(Attribute::Kind, kind)));
            selected = selected.union(controllers.intersect(Scope::Unknown));
        }
        let runs_at_admission = Scope::when(policy.admission.is_default(true));
        let enforced = match &written.body {
            Body::Validate(validate) => validate.enforcement.enforced(&policy.enforcement),
            _ => written.denying(&policy.enforcement),
        };
        let named = exceptions.iter().filter(|(_, _, entry)| entry.names_rule(&name).is_yes());
        ReadyRule {
            exceptions: named
                .map(|&(document, exception, _)| (document, exception, exception.matches.scope(Side::Exception)))
                .collect(),
            enforced: enforced.intersect(runs_at_admission),
            prepared: OnceLock::new(),
            document,
            policy,
            name,
            written,
            copy,
            selected,
            selected_anonymously,
        }
    }

    pub fn is_copy(&self) -> bool {
        self.copy.is_some()
    }

    pub fn evaluate(&self, request: &Request, reach: &Membership) -> Option<Verdict<'a>> {
        let selected = self.selected_anonymously.as_ref().filter(|_| request.is_anonymous());
        let membership = request.admission.membership(selected.unwrap_or(&self.selected));
        if membership == Membership::Outside {
            return None;
        }
        let mut exceptions = Vec::new();
        let finish = match self.is_sent(request) {
            Ok(false) => return None,
            Ok(true) => self.finish(request, &mut exceptions)?,
            Err(fault) => fault.into(),
        };
        let finish =
            finish.given(&membership)?.given(reach)?.caused_by(self.document, self.written.node.key_span("name"));
        let is_ignored =
            finish.outcome == Outcome::Error && self.policy.failure_policy.is_default(FailurePolicy::Fail).is_no();
        let blocking = !is_ignored && request.admission.membership(&self.enforced) != Membership::Outside;
        Some(Verdict { policy: self.document, rule: self.name.clone(), blocking, finish, exceptions })
    }

    /// Whether the webhook's match conditions let the request through to Kyverno.
    fn is_sent(&self, Request { admission, cluster, .. }: &Request) -> Result<bool, Fault> {
        if self.policy.webhook_conditions.is_empty() || cluster.semantics == Semantics::TestTool {
            return Ok(true);
        }
        Bindings::new(admission, cluster, Dialect::Kubernetes).conditions_hold(&self.policy.webhook_conditions)
    }

    fn finish(&self, request: &Request, excused_by: &mut Vec<&'a Document>) -> Option<Finish> {
        let (moved, patterns) = self.prepared.get_or_init(|| {
            let moved = self.copy.as_ref().map(|copy| copy.moved(self.written));
            let patterns = FixedPatterns::of(moved.as_ref().unwrap_or(self.written).patterns());
            (moved, patterns)
        });
        let (rule, meter) = (moved.as_ref().unwrap_or(self.written), Meter::default());
        let mut validation = self.validation(rule, patterns, request, &meter);
        if let Some(finish) = validation.preconditions(&rule.preconditions) {
            return Some(finish);
        }
        let exceptions = match self.exceptions_for(&mut validation.variables) {
            Ok(exceptions) => exceptions,
            Err(fault) => return Some(fault.into()),
        };
        let check = rule.validate().map(|validate| &validate.check);
        let waives_in_part =
            |exception: &Exception| matches!(check, Some(Check::PodSecurity(_))) && !exception.pod_security.is_empty();
        let finish = match &rule.body {
            _ if exceptions.iter().any(|(_, it)| !waives_in_part(it)) => {
                Finish::new(Outcome::Skip, "an exception applies")
            }
            Body::Validate(validate) => {
                let waivers: Vec<Node> =
                    exceptions.iter().flat_map(|(_, it)| it.pod_security.iter().cloned()).collect();
                let finish = self.body(&mut validation, (rule, validate), &waivers)?;
                match finish.outcome == Outcome::Fail && self.is_existing_violation(request, (rule, validate), patterns)
                {
                    true => return Some(Finish::new(Outcome::Skip, EXISTING_VIOLATION)),
                    false => Finish { has_swallowed_error: validation.has_swallowed, ..finish },
                }
            }
            Body::VerifyImages(entries) => {
                let image = verified_image(entries.iter().map(|entry| &entry.node), request.admission)?;
                Finish::from(Fault::needs("a registry, to verify the image")).at(image.span)
            }
            _ => Fault::templated().into(),
        };
        if finish.outcome == Outcome::Skip {
            excused_by.extend(exceptions.iter().map(|(document, _)| *document));
        }
        match self.written.node.conditional && finish.outcome > Outcome::Pass {
            true => Some(Fault::templated().into()),
            false => Some(finish),
        }
    }

    fn validation<'v>(
        &'v self,
        rule: &'v Rule,
        patterns: &'v FixedPatterns,
        request: &'v Request,
        meter: &'v Meter,
    ) -> Validation<'v> {
        let mut variables = Variables::new(request, meter);
        variables.home = self.document.meta.namespace.as_str().filter(|_| self.document.header.kind == "Policy");
        variables.declare(&rule.context);
        let message = rule.node.at("validate.message").as_str().unwrap_or_default();
        Validation { variables, document: self.document, patterns, message, has_swallowed: false }
    }

    fn exceptions_for(&self, variables: &mut Variables) -> Result<Vec<(&'a Document, &'a Exception)>, Fault> {
        let mut found = Vec::new();
        for (document, exception, scope) in &self.exceptions {
            match variables.request.admission.membership(scope) {
                Membership::Outside => continue,
                Membership::Unsure(needs) => return Err(Fault::Needs(needs)),
                Membership::Inside => {}
            }
            match variables.conditions(&exception.conditions) {
                Ok(held) => found.extend(held.map(|_| (*document, *exception))),
                Err((Fault::Error(_), _)) if variables.request.cluster.kyverno() >= 18 => {}
                // One faulty exception voids all of the rule's.
                Err((Fault::Error(_), _)) => return Ok(Vec::new()),
                Err((fault, _)) => return Err(fault),
            }
        }
        Ok(found)
    }

    fn body<'v>(
        &self,
        validation: &mut Validation<'v>,
        (rule, validate): (&Rule, &'v Validate),
        waivers: &[Node],
    ) -> Option<Finish> {
        let request = validation.variables.request;
        let key = Check::KEYS.into_iter().find(|key| validate.node.entry(key).is_some()).unwrap_or_default();
        let place = validate.node.key_span(key);
        let finish = match &validate.check {
            Check::PodSecurity(_) if request.admission.operation == Operation::Delete => return None,
            Check::PodSecurity(settings) => pod_security::kyverno_rule(settings, waivers, request.admission),
            Check::Cel(settings, program) => self.cel(rule, settings, program, request).unwrap_or_else(Finish::from),
            Check::Other if key == "manifests" => Fault::needs("the signature of the manifest to be verified").into(),
            Check::Other if request.cluster.kyverno() >= 19 => return None,
            Check::Other => match validation.variables.context(&rule.context, validate.node.get("assert")) {
                Ok(context) => {
                    let tree = validate.node.get("assert");
                    assertion::kyverno_rule(tree, &context, (request.admission, request.cluster), self.document)
                }
                Err(fault) => fault.into(),
            },
            Check::Unread => Fault::templated().into(),
            check => validation.check(check, &request.object(), (0, place))?,
        };
        Some(finish.caused_by(self.document, place))
    }

    fn cel(&self, rule: &Rule, settings: &Node, program: &Program, request: &Request) -> Result<Finish, Fault> {
        let Request { admission, cluster, .. } = request;
        let mut failures = Vec::new();
        for params in params::resolve(settings.get("paramKind"), settings.get("paramRef"), admission, cluster)? {
            let bindings = Bindings::new(admission, cluster, Dialect::Kubernetes).with_params(params);
            let finish = match bindings.conditions_hold(&rule.cel_preconditions) {
                Ok(false) => return Ok(Finish::new(Outcome::Skip, "the preconditions are not met")),
                Ok(true) => bindings.run(program, self.document),
                Err(fault) => fault.into(),
            };
            failures.extend(Some(finish).filter(|finish| finish.outcome > Outcome::Pass));
        }
        let finish = decisive(failures);
        let message =
            rule.node.at("validate.message").as_str().filter(|_| finish.message.starts_with("failed expression: "));
        Ok(match finish.outcome {
            Outcome::Error => Finish { outcome: Outcome::Fail, ..finish },
            _ => Finish { message: message.map_or(finish.message, |it| it.trim().to_owned()), ..finish },
        })
    }

    /// Under Enforce, an update is let by if the old object fails too when it is replayed as a new one.
    fn is_existing_violation(
        &self,
        request: &Request,
        (rule, validate): (&Rule, &Validate),
        patterns: &FixedPatterns,
    ) -> bool {
        let Request { admission, cluster, .. } = request;
        if admission.operation != Operation::Update || !rule.allows_existing_violations(self.policy) {
            return false;
        }
        let replayed = |requester: Requester| {
            let (kind, object) = ((admission.kind.clone(), ""), (admission.old_object.clone(), None));
            Admission::new(cluster, kind, Operation::Create, object, requester)
        };
        // Kyverno matches it for a requester that no rule names.
        let nobody = Requester { user: "kyverno:kyverno-invalid-controller".into(), ..Requester::default() };
        if replayed(nobody).membership(&self.selected) != Membership::Inside {
            return false;
        }
        let (old, meter) = (replayed(admission.requester.clone()), Meter::default());
        let old = Request::new(&old, cluster);
        let mut validation = self.validation(rule, patterns, &old, &meter);
        // Only a `podSecurity` rule looks for exceptions to the old object.
        let exceptions = match validate.check {
            Check::PodSecurity(_) => self.exceptions_for(&mut validation.variables).unwrap_or_default(),
            _ => Vec::new(),
        };
        if exceptions.iter().any(|(_, it)| it.pod_security.is_empty()) {
            return false;
        }
        let waivers: Vec<Node> = exceptions.iter().flat_map(|(_, it)| it.pod_security.iter().cloned()).collect();
        let finish = self.body(&mut validation, (rule, validate), &waivers);
        finish.is_some_and(|finish| finish.outcome == Outcome::Fail)
    }
}

/// The rule without the user fields of its `match`.
fn matching_anyone(rule: &Rule) -> Rule {
    let mut rule = rule.clone();
    for filter in &mut rule.matches.filters.items {
        filter.subjects.items.clear();
        filter.roles.items.clear();
        filter.cluster_roles.items.clear();
    }
    rule
}

/// An image of the request that one of a rule's `verifyImages` entries asks about.
fn verified_image<'n>(entries: impl Iterator<Item = &'n Node> + Clone, admission: &'n Admission) -> Option<&'n Node> {
    let Some(pod) = pod_of(&admission.object, &admission.kind.name) else {
        return Some(&admission.object).filter(|it| it.is_map());
    };
    let is_named = |image: &&Node| {
        let full = image.as_str().and_then(Image::parse).map(|image| image.kyverno_reference());
        let fits = |glob: &Node| {
            glob.as_str()
                .zip(full.as_deref())
                .is_none_or(|(glob, full)| glob.contains("{{") || Glob::new(glob).matches(full))
        };
        entries.clone().any(|entry| {
            let mut globs = entry.get("imageReferences").items().iter().chain(entry.entry("image").map(|it| &it.value));
            globs.any(fits) && !entry.get("skipImageReferences").items().iter().any(fits)
        })
    };
    let containers = CONTAINER_LISTS.iter().flat_map(|list| pod.get("spec").get(list).items());
    containers.map(|container| container.get("image")).find(is_named)
}
