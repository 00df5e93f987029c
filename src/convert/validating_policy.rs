//! Kyverno's ValidatingPolicy as a ValidatingAdmissionPolicy. The author's CEL and resource rules are kept.

use super::cel::{Cel, Checker, Op, print, refuel};
use super::draft::{Binding, Draft, Kept};
use super::kyverno::MOVED;
use super::lanes::{ANY, Lane, pod_in};
use super::written::{Written, name_of, reads};
use super::{Decline, Job, Part, Translated};
use crate::kube::{Kind, Operation, Schema, Table};
use crate::lang::Glob;
use crate::lang::cel::{Expr, ExprKind};
use crate::model::cel_policy::{CelException, CelPolicy};
use crate::model::resources::{FailurePolicy, ResourceRule, ResourceScope, split_resource};
use crate::model::{Document, Object};
use crate::project::Engine;
use crate::scope::{Attribute, Scope, Test};
use crate::source::{Span, Text};
use crate::yaml::Node;

/// The fields of `exceptions`, and the lists of an exception that fill them.
const WAIVERS: [(&str, &str); 2] = [("allowedImages", "images"), ("allowedValues", "allowedValues")];

struct Conversion<'a> {
    job: Job<'a>,
    policy: &'a CelPolicy,
    kyverno: u32,
    /// The requests that Kyverno hands to the policy.
    seen: Scope,
}

/// An exception, and where it applies.
struct Excuse<'a> {
    document: &'a Document,
    model: &'a CelException,
    holds: Cel,
    reads_namespace: bool,
}

impl<'a> Job<'a> {
    pub(super) fn validating_policy(&self, policy: &'a CelPolicy) -> Part {
        let span = self.document.name_span();
        refuel();
        let draft = Conversion::of(*self, policy).and_then(|conversion| conversion.draft(usize::MAX));
        Part { index: None, span, drafts: draft.map(|draft| vec![draft]).map_err(|decline| decline.at(span)) }
    }

    /// The translation with the matching of only its first lane, for advice that shows none of that.
    pub fn outline_policy(&self, policy: &'a CelPolicy) -> Option<Draft> {
        refuel();
        Conversion::of(*self, policy).and_then(|conversion| conversion.draft(1)).ok()
    }
}

impl<'a> Conversion<'a> {
    fn of(job: Job<'a>, policy: &'a CelPolicy) -> Translated<Conversion<'a>> {
        let declined = |reason: &str, span: Span| Err(Decline::new(reason).at(span));
        let (meta, evaluation) = (&job.document.meta, policy.spec.get("evaluation"));
        if !policy.spec.is_fully_known() || meta.name.as_str().is_none() {
            return declined("a template or a kustomization decides a part of it: pass `--render`", Span::EMPTY);
        } else if policy.json_mode.is_default(false).is_no() {
            return declined("it checks JSON payloads, which the API server never sees", evaluation.key_span("mode"));
        } else if policy.admission.is_default(true).is_no() {
            return declined(
                "it runs only in background scans, which the API server does not have",
                evaluation.key_span("admission"),
            );
        }
        let home = match (policy.namespaced, meta.namespace.as_str()) {
            (false, _) => Scope::Everything,
            (true, Some(name)) => Scope::namespaced().intersect(Scope::equals(Attribute::Namespace, name)),
            (true, None) => return declined("it names no namespace", Span::EMPTY),
        };
        let seen = home.subtract(job.project.skipped_by(Engine::Kyverno, job.config));
        Ok(Conversion { job, policy, kyverno: job.config.targets.kyverno_minor(), seen })
    }

    /// One lane for each group and operation of a rule, with what Kyverno sees of it. Lanes that it never sees are left out.
    fn lanes(&self, rule: &ResourceRule, group: &str, resource: &str) -> Vec<(Lane<'a>, Scope)> {
        let (plural, subresource) = split_resource(resource);
        let custom = self.job.project.custom_kinds(plural).into_iter().map(|(_, kind)| kind);
        let kind = Table::kubernetes().kinds().iter().chain(custom).find(|it| it.plural == plural && it.group == group);
        let scope = rule.scope.or_default(ResourceScope::Any).filter(|scope| *scope != ResourceScope::Any);
        let operations = Operation::ALL
            .into_iter()
            .filter(|it| rule.operations.texts().any(|name| name == ANY || name == it.name()));
        let lane = |operation| Lane {
            group: group.into(),
            version: ANY.into(),
            kind: kind.map_or(ANY.into(), |kind| kind.name.clone()),
            plural: plural.into(),
            subresource: subresource.into(),
            operation,
            namespaced: kind.map(|kind| kind.namespaced).or((scope == Some(ResourceScope::Namespaced)).then_some(true)),
            schema: Schema::any(),
            is_guessed: false,
        };
        // Of a kind that is not known, the plural tells which it is not.
        let by_plural = |test: &Test| match test {
            Test::Is(Attribute::Kind, Glob::Exact(name)) => {
                Some(Scope::when(Kind::guessed(Text::default(), name.clone(), true, &[]).plural == plural))
            }
            _ => None,
        };
        let guessed = (kind.is_none() && plural != ANY).then(|| self.seen.replace(&by_plural));
        let seen = guessed.as_ref().unwrap_or(&self.seen);
        let narrowed = operations.map(lane).map(|lane| (lane.narrow(seen), lane));
        narrowed.filter(|(scope, _)| *scope != Scope::Nothing).map(|(scope, lane)| (lane, scope)).collect()
    }

    /// The resource rules, with autogen's and without what Kyverno never sees, and their lanes.
    fn resources(&self, controllers: &[&Kind]) -> (Node, Vec<(Lane<'a>, Scope)>) {
        let (mut rules, mut lanes) = (Vec::new(), Vec::new());
        let mut add = |rule: &ResourceRule, node: Node| {
            let names = |key| node.get(key).items().iter().filter_map(Node::as_str);
            let is_seen = |resource: &&str| {
                let before = lanes.len();
                lanes.extend(names("apiGroups").flat_map(|group| self.lanes(rule, group, resource)));
                lanes.len() > before
            };
            let resources: Vec<&str> = names("resources").filter(is_seen).collect();
            rules.extend((!resources.is_empty()).then(|| node.with("resources", Node::list(resources))));
        };
        for rule in self.policy.constraints.rules.iter() {
            add(rule, rule.node.clone());
            for group in ["apps", "batch"] {
                let plurals = controllers.iter().filter(|kind| kind.group == group).map(|kind| kind.plural.clone());
                let copy = rule.node.without("scope").with("apiGroups", Node::list([group]));
                add(rule, copy.with("resources", Node::list(plurals)));
            }
        }
        (Node::list(rules), lanes)
    }

    fn excuses(&self) -> Translated<Vec<Excuse<'a>>> {
        let mut excuses = Vec::new();
        for document in self.job.companions() {
            let Object::CelException(model) = &document.object else { continue };
            if !model.names(&self.job.document.header.kind, self.job.document.written_name()) {
                continue;
            }
            let declined =
                |reason: &str| Decline::new(format!("in the exception `{}`, {reason}", document.written_name()));
            if !model.spec.is_fully_known() {
                return Err(declined("a template or a kustomization decides a part"));
            }
            // Autogen leaves an exception's paths as they are.
            let written =
                Written { document, variables: &[], defaults_on_error: self.kyverno >= 19, replacement: &|_| None };
            let conditions = written
                .named(&model.conditions)
                .map_err(|decline| declined(&decline.reason).at(decline.span).within(document))?;
            excuses.push(Excuse {
                document,
                model,
                holds: Cel::all(conditions.into_iter().map(|(_, condition)| condition)),
                reads_namespace: model.conditions.iter().any(|it| reads(&it.expression, "namespaceObject")),
            });
        }
        Ok(excuses)
    }

    /// The variables that the rewrite adds, each with the path that it stands for.
    fn stand_ins(
        &self,
        controllers: Option<&[Lane]>,
        excuses: &[Excuse],
    ) -> Vec<([&'static str; 2], &'static str, Cel)> {
        let pods = controllers.into_iter().flat_map(|lanes| {
            MOVED.map(|(root, key, name)| ([root, key], name, pod_in(&Cel::global(root), lanes, Some(key))))
        });
        let waivers = WAIVERS.map(|(name, key)| {
            let waived = |excuse: &Excuse| {
                let values = excuse.model.spec.get(key).items().iter().filter_map(Node::as_str);
                excuse.holds.choose(Cel::list(values), Cel::leaf(Op::List))
            };
            let lists = std::iter::once(Cel::leaf(Op::List)).chain(excuses.iter().map(waived));
            (["exceptions", name], name, Cel::new(Op::Add, lists))
        });
        pods.chain(waivers).collect()
    }

    fn draft(&self, most_lanes: usize) -> Translated<Draft> {
        let (policy, program, mut draft) = (self.policy, &self.policy.program, Draft::default());
        let is_copied = policy.has_autogen(Some(self.kyverno)).is_yes();
        let (rules, lanes) = self.resources(&policy.controllers().filter(|_| is_copied).collect::<Vec<_>>());
        let (lanes, mut scopes): (Vec<Lane>, Vec<Scope>) = lanes.into_iter().unzip();
        scopes.truncate(most_lanes);
        if lanes.is_empty() {
            return Err(Decline::new("Kyverno's install skips all that it matches, so it has no effect at admission")
                .at(policy.constraints.node.key_span("resourceRules")));
        }
        let excuses = self.excuses()?;
        let is_copied = is_copied && lanes.iter().any(|lane| lane.kind != "Pod");
        let stand_ins = self.stand_ins(is_copied.then_some(&lanes), &excuses);
        let used = std::cell::RefCell::new(Vec::new());
        let replaced = |part: &Expr, has_variables: bool| {
            let find = |part: &Expr| {
                let is_plain = matches!(part.kind, ExprKind::Select { optional: false, .. });
                stand_ins.iter().find(|(path, ..)| is_plain && part.path().is_some_and(|it| it == path))
            };
            match (&part.kind, part.path().as_deref()) {
                (_, Some([root @ ("object" | "oldObject"), "metadata", "namespace"]))
                    if self.kyverno >= 19 && !part.is_optional() =>
                {
                    Some(format!("{root}.metadata.namespace"))
                }
                // Each is always there, and `has` takes only a field.
                (ExprKind::Call { target: None, function, arguments }, _) if function.value == "has" => {
                    arguments.first().and_then(find).map(|_| "true".to_owned())
                }
                _ => find(part).map(|(_, name, value)| match has_variables {
                    true => format!("variables.{}", used.borrow_mut().push_mut(*name)),
                    false => format!("({})", print(value, Checker::None)),
                }),
            }
        };
        let written = Written {
            document: self.job.document,
            variables: &program.variables,
            defaults_on_error: self.kyverno >= 19,
            replacement: &|part| replaced(part, true),
        };
        let mut guards = Vec::new();
        for condition in policy.conditions.iter() {
            let test =
                Written { replacement: &|part| replaced(part, false), ..written }.expression(&condition.expression)?;
            match reads(&condition.expression, "namespaceObject") {
                true => guards.push(test),
                false => draft.add_condition(&name_of(condition), test),
            }
        }
        guards.push(draft.narrow(&lanes[..scopes.len()], scopes)?);
        guards.push(self.except(&mut draft, &excuses));
        let variables = written.named(&program.variables)?;
        draft.validations = program.validations.iter().map(|it| written.validation(it)).collect::<Translated<_>>()?;
        draft.guard(&Cel::all(guards));
        self.annotate(&mut draft, &written)?;
        for (_, name, value) in stand_ins.iter().filter(|(_, name, _)| used.borrow().contains(name)) {
            if let Some(taken) = program.variables.iter().find(|it| it.name.as_str() == Some(name)) {
                return Err(Decline::new("it has a variable with a name that the rewrite needs")
                    .at(taken.node.get("name").span));
            }
            draft.variables.push(((*name).into(), value.clone()));
        }
        draft.variables.extend(variables);
        draft.shape.constraints = Some(Kept(policy.constraints.node.with("resourceRules", rules)));
        draft.shape.bindings = vec![Binding { actions: self.actions(), namespaces: Vec::new() }];
        if policy.failure_policy.is_default(FailurePolicy::Fail).is_no() {
            draft.notes.push(
                "Kyverno counts an error in a validation even under `failurePolicy: Ignore`, so the rewrite has `Fail`"
                    .to_owned(),
            );
        }
        Ok(draft)
    }

    /// Adds the exceptions as match conditions, and gives the guard for those that can't be one.
    fn except(&self, draft: &mut Draft, excuses: &[Excuse]) -> Cel {
        let (whole, partial): (Vec<&Excuse>, Vec<&Excuse>) =
            excuses.iter().partition(|excuse| excuse.model.waives_in_part.is_no());
        // Before 1.19, an exception that waives some values has the policy run in spite of the others.
        let overriding = || partial.iter().filter(|_| self.kyverno < 19);
        let mut guards = Vec::new();
        for excuse in whole {
            let applies = (!&excuse.holds).or(&Cel::one_of(overriding().map(|it| it.holds.clone())));
            match excuse.reads_namespace || overriding().any(|it| it.reads_namespace) {
                true => guards.push(applies),
                false => draft.add_condition(&format!("except-{}", excuse.document.written_name()), applies),
            }
        }
        draft.notes.extend(excuses.iter().map(|excuse| {
            let name = excuse.document.written_name();
            format!("the exception `{name}` is now part of the policy, where nothing makes it expire")
        }));
        Cel::all(guards)
    }

    /// Kyverno works out audit annotations only for a request that fails, and the API server for each.
    fn annotate(&self, draft: &mut Draft, written: &Written) -> Translated<()> {
        let keys = self.policy.spec.get("auditAnnotations").items().iter().map(|it| it.get("key").as_str());
        for (key, value) in keys.zip(self.policy.program.audit_annotations.iter()) {
            if draft.annotations.is_empty() {
                draft
                    .validations
                    .iter_mut()
                    .for_each(|validation| validation.passes = validation.passes.named("passes"));
            }
            let passes = Cel::all(draft.validations.iter().map(|validation| validation.passes.clone()));
            draft.annotations.push((key.unwrap_or_default().into(), passes.choose("", written.expression(value)?)));
        }
        Ok(())
    }

    /// A binding may not both deny and warn.
    fn actions(&self) -> Vec<&'static str> {
        let denies = self.policy.denies().is_yes();
        let is_set = |action: &&str| match *action {
            "Deny" => denies,
            "Warn" if denies => false,
            other => self.policy.actions.holds(other).is_yes(),
        };
        ["Deny", "Audit", "Warn"].into_iter().filter(is_set).collect()
    }
}
