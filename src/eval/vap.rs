//! ValidatingAdmissionPolicy, through its bindings.

use super::program::{Bindings, decisive, under};
use super::{Admission, Cluster, Evaluator, Finish, Loaded, Membership, Outcome, Semantics, Verdict, params};
use crate::lang::Fault;
use crate::lang::cel::Dialect;
use crate::model::cel_policy::{CelPolicy, Flavor};
use crate::model::resources::FailurePolicy;
use crate::model::{Document, Object};
use crate::scope::Scope;
use crate::source::Text;
use crate::yaml::Node;

struct Policy<'a> {
    document: &'a Document,
    model: &'a CelPolicy,
    scope: Scope,
    ignores_errors: bool,
    bindings: Vec<Bound>,
}

struct Bound {
    name: Text,
    scope: Scope,
    param_ref: Node,
    denies: bool,
}

pub fn load<'a>(documents: &[&'a Document], cluster: &Cluster) -> Loaded<'a> {
    let mut evaluators: Vec<Box<dyn Evaluator>> = Vec::new();
    for &document in documents {
        let Object::CelPolicy(model) = &document.object else { continue };
        if model.flavor != Flavor::ValidatingAdmission {
            continue;
        }
        let mut bindings: Vec<Bound> = documents.iter().filter_map(|it| Bound::of(it, document)).collect();
        if bindings.is_empty() && cluster.semantics == Semantics::TestTool {
            bindings.push(Bound {
                name: Text::default(),
                scope: Scope::Everything,
                param_ref: Node::NULL,
                denies: true,
            });
        }
        let ignores_errors = model.failure_policy.is_default(FailurePolicy::Fail).is_no();
        evaluators.push(Box::new(Policy {
            document,
            model,
            scope: model.constraints.scope(),
            ignores_errors,
            bindings,
        }));
    }
    Ok(evaluators)
}

impl Bound {
    fn of(document: &Document, policy: &Document) -> Option<Bound> {
        let Object::Binding(binding) = &document.object else { return None };
        let is_named = match binding.policy_name.as_str() {
            Some(name) => name == policy.written_name(),
            None => document.file.slice(binding.spec.entry("policyName")?.value.span).contains(policy.written_name()),
        };
        (binding.flavor == Flavor::ValidatingAdmission && is_named).then(|| Bound {
            name: document.written_name().into(),
            scope: binding.resources.narrowing(),
            param_ref: binding.spec.get("paramRef").clone(),
            denies: !binding.actions.holds("Deny").is_no(),
        })
    }
}

/// So that no policy can lock itself in, or break authentication and authorization.
fn is_never_seen(admission: &Admission) -> bool {
    let kind = &admission.kind;
    match kind.group.as_str() {
        "admissionregistration.k8s.io" => kind.name.contains("AdmissionPolicy"),
        "authentication.k8s.io" | "authorization.k8s.io" => kind.name.ends_with("Review"),
        _ => false,
    }
}

impl Policy<'_> {
    /// How it ends, and whether that blocks.
    fn run(&self, binding: &Bound, admission: &Admission, cluster: &Cluster) -> (Finish, bool) {
        let Policy { document, model, ignores_errors, .. } = *self;
        let all_params = match params::resolve(model.spec.get("paramKind"), &binding.param_ref, admission, cluster) {
            Ok(all_params) => all_params,
            // A fault of the setup denies whatever the actions are.
            Err(fault) => {
                let blocking = if matches!(fault, Fault::Error(_)) { !ignores_errors } else { binding.denies };
                return (Finish::from(fault).caused_by(document, model.spec.key_span("paramKind")), blocking);
            }
        };
        let is_ignored = |finish: &Finish| ignores_errors && finish.outcome == Outcome::Error;
        let (mut finishes, mut annotation_error) = (Vec::new(), None);
        for params in all_params {
            let bindings = Bindings::new(admission, cluster, Dialect::Kubernetes).with_params(params);
            // Match conditions are given no namespace.
            let conditions = bindings.clone().with("namespaceObject", Node::NULL).matches(&model.conditions);
            if conditions == Ok(true) && !ignores_errors && annotation_error.is_none() {
                annotation_error = bindings.annotation_error(&model.program, document);
            }
            let is_last = |finish: &Finish| finish.outcome >= Outcome::Error && !is_ignored(finish);
            finishes.extend(under(conditions, || bindings.failures(&model.program, document, is_last)));
            finishes.extend(finishes.is_empty().then(Finish::pass));
        }
        let (ignored, counted): (Vec<_>, Vec<_>) = finishes.into_iter().partition(is_ignored);
        let finish = decisive(counted).caused_by(document, model.conditions.span);
        match (annotation_error, ignored.into_iter().next()) {
            (Some(error), _) if !(binding.denies && finish.outcome >= Outcome::Error) => (error, true),
            (_, Some(error)) if finish.outcome <= Outcome::Pass => (error, false),
            _ => (finish, binding.denies),
        }
    }
}

impl<'a> Evaluator<'a> for Policy<'a> {
    fn evaluate(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>) {
        let matched = admission.membership_of_either(&self.scope);
        if matched == Membership::Outside || is_never_seen(admission) {
            return;
        }
        for binding in &self.bindings {
            let bound = admission.membership_of_either(&binding.scope);
            if bound == Membership::Outside {
                continue;
            }
            let (finish, blocking) = self.run(binding, admission, cluster);
            verdicts.extend(finish.given(&matched).and_then(|finish| finish.given(&bound)).map(|finish| Verdict {
                policy: self.document,
                rule: binding.name.clone(),
                blocking,
                finish,
                exceptions: Vec::new(),
            }));
        }
    }

    fn rules(&self) -> Vec<(&'a Document, Text)> {
        self.bindings.iter().map(|binding| (self.document, binding.name.clone())).collect()
    }
}
