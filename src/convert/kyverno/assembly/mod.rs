//! Puts a rule's matching, exceptions, action and check together into a draft.

mod exceptions;
mod existing;
mod outline;
mod runs;

use std::cell::{Cell, RefCell};

use self::existing::of_old;
use self::runs::{Operations, Run};
use super::pod_security::{self, Waiver};
use super::request::pods;
use super::{POD_KEY, Translator, Variable, written_cel};
use crate::convert::cel::{Cel, Holds, Op, Step, refuel};
use crate::convert::draft::{Binding, Draft, Exception, Params, Validation};
use crate::convert::filters::object_in;
use crate::convert::lanes::{Lane, by_lane, pod_in, resource_rules, subject};
use crate::convert::matching::{formula, selectors, take_selector};
use crate::convert::{Decline, Dialect, Job, Part, Translated};
use crate::kube::Operation;
use crate::model::kyverno::{Body, Check, Policy, Rule, Validate};
use crate::model::resources::FailurePolicy;
use crate::scope::{Attribute, Scope};
use crate::source::Span;
use crate::source::words::{and_list, code};

/// One rule on its way to CEL.
struct Assembly<'a> {
    job: Job<'a>,
    policy: &'a Policy,
    rule: &'a Rule,
    validate: &'a Validate,
    /// The rule under [`POD_KEY`], if autogen copies it.
    moved: Option<Rule>,
    params: RefCell<Option<Params>>,
}

impl<'a> Job<'a> {
    pub fn rule(&self, policy: &'a Policy, index: usize) -> Part {
        let rule = &policy.rules[index];
        let span = rule.node.get("name").span;
        refuel();
        Part {
            index: Some(index),
            span,
            drafts: Assembly::new(*self, policy, rule).and_then(|it| it.drafts()).map_err(|decline| decline.at(span)),
        }
    }

    /// Declines a rule that can't be taken out of its policy.
    pub(in crate::convert) fn validate_of<'r>(&self, policy: &Policy, rule: &'r Rule) -> Translated<&'r Validate> {
        let declined = |reason: &str, span: Span| Err(Decline::new(reason).at(span));
        let Body::Validate(validate) = &rule.body else {
            let key = Rule::BODIES.into_iter().find(|key| rule.node.entry(key).is_some()).unwrap_or_default();
            return declined("it is no validate rule", rule.node.key_span(key));
        };
        let is_vap = self.dialect == Dialect::Vap;
        if !policy.spec.is_fully_known() || policy.autogen.is_unknown() || self.document.meta.name.as_str().is_none() {
            return declined(
                "a template or a kustomization decides a part of its policy: pass `--render`",
                Span::EMPTY,
            );
        } else if policy.stops_at_first_rule.or_default(false) != Some(false) && policy.rules.len() > 1 {
            return declined(
                "under `applyRules: One` it depends on the other rules",
                policy.spec.key_span("applyRules"),
            );
        } else if is_vap && policy.admission.is_default(true).is_no() {
            return declined(
                "it runs only in background scans, which the API server does not have",
                policy.spec.key_span("admission"),
            );
        } else if is_vap && policy.namespaced.is_yes() && self.document.meta.namespace.as_str().is_none() {
            return declined("its Policy names no namespace", self.document.name_span());
        }
        Ok(validate)
    }
}

impl<'a> Assembly<'a> {
    fn new(job: Job<'a>, policy: &'a Policy, rule: &'a Rule) -> Translated<Assembly<'a>> {
        let validate = job.validate_of(policy, rule)?;
        let moved = (!policy.autogen.copies(rule).is_empty()).then(|| rule.moved_under(&[POD_KEY]));
        Ok(Assembly { job, policy, rule, validate, moved, params: RefCell::new(None) })
    }

    fn translator(&self, lane: &Lane<'a>, is_moved: bool) -> Translator<'a> {
        let rule = self.moved.as_ref().filter(|_| is_moved).unwrap_or(self.rule);
        Translator {
            dialect: self.job.dialect,
            kyverno: self.job.config.targets.kyverno_minor(),
            lane: lane.clone(),
            is_moved,
            variables: RefCell::new(rule.context.iter().cloned().map(Variable::Declared).collect()),
            marks: RefCell::default(),
            params: self.params.clone(),
            steps: Cell::new(0),
            reads_operation: Cell::new(false),
        }
    }

    fn check_of(&self, is_moved: bool) -> (&Rule, &Check) {
        let rule = self.moved.as_ref().filter(|_| is_moved).unwrap_or(self.rule);
        (rule, rule.validate().map_or(&self.validate.check, |validate| &validate.check))
    }

    fn drafts(&self) -> Translated<Vec<Draft>> {
        let Job { document, dialect, .. } = self.job;
        let is_vap = dialect == Dialect::Vap;
        let runs = self.runs(Operations::All)?;

        let own_namespace = document.meta.namespace.as_str().filter(|_| is_vap && self.policy.namespaced.is_yes());
        let reach = own_namespace
            .map_or(Scope::Everything, |name| Scope::namespaced().intersect(Scope::equals(Attribute::Namespace, name)));
        let enforced = self.validate.enforcement.enforced(&self.policy.enforcement);
        let audit = if self.policy.spec.get("emitWarning").as_bool() == Some(true) {
            vec!["Audit", "Warn"]
        } else {
            vec!["Audit"]
        };
        let actions = [(enforced.clone(), vec!["Deny"]), (!enforced, audit)];
        let bound = |(scope, actions): &(Scope, Vec<&'static str>)| {
            Some(
                selectors(scope)?
                    .into_iter()
                    .map(|namespaces| Binding { actions: actions.clone(), namespaces })
                    .collect::<Vec<_>>(),
            )
        };
        // A selector would let every cluster-scoped object through to both actions.
        let can_select = is_vap && runs.iter().all(|run| run.lane.namespaced == Some(true));
        let pieces = match actions.iter().map(bound).collect::<Option<Vec<_>>>().filter(|_| can_select) {
            Some(bindings) => vec![(reach, bindings.concat())],
            None => actions
                .map(|(scope, actions)| {
                    (reach.clone().intersect(scope), vec![Binding { actions, namespaces: Vec::new() }])
                })
                .to_vec(),
        };
        let draft = |(scope, bindings): (Scope, Vec<Binding>)| {
            let runs: Vec<Run> = runs.iter().filter(|run| run.lane.narrow(&scope) != Scope::Nothing).cloned().collect();
            (!runs.is_empty()).then(|| self.draft(&runs, &scope, bindings))
        };
        pieces.into_iter().filter_map(draft).collect()
    }

    fn draft(&self, runs: &[Run<'a>], reach: &Scope, bindings: Vec<Binding>) -> Translated<Draft> {
        let lanes: Vec<Lane> = runs.iter().map(|run| run.lane.clone()).collect();
        let mut draft = Draft { rule: self.rule.name.as_str().unwrap_or_default().into(), ..Draft::default() };
        let mut selected: Vec<Scope> = runs
            .iter()
            .map(|run| run.selected.clone().intersect(run.lane.narrow(reach)).subtract(run.skipped.clone()))
            .collect();
        draft.shape.namespaces = take_selector(&lanes, &mut selected);
        (draft.shape.resources, draft.shape.bindings) = (resource_rules(&lanes), bindings);
        draft.shape.ignores_errors = self.policy.failure_policy.is_default(FailurePolicy::Fail).is_no();
        let matched = formula(&lanes, &selected).map_err(|decline| decline.at(self.roles_span()))?;
        let (requester, others): (Vec<&Cel>, Vec<&Cel>) =
            matched.operands(&Op::And).iter().partition(|it| it.contains(&Cel::path("request.userInfo")));
        let [requester, others] = [requester, others].map(|parts| Cel::all(parts.into_iter().cloned()));
        let mut filters = vec![("matched".to_owned(), others), ("requester".to_owned(), requester)];
        let each = |part: &dyn Fn(&Run) -> Cel| by_lane(&lanes, &runs.iter().map(part).collect::<Vec<_>>());
        let is_sound_first = each(&|run| !&run.errs_first);
        let (mut guards, mut waivers) = (Vec::new(), Vec::new());
        let exceptions = self.exceptions(runs)?;
        for (exception, excuses) in exceptions.iter().cloned() {
            let needs_variables = excuses.contains(&Cel::global("namespaceObject"));
            match self.job.dialect {
                _ if let Some(entries) = self.waived_by(exception) => {
                    waivers.push(Waiver { name: exception.written_name(), applies: excuses, entries })
                }
                Dialect::ValidatingPolicy if !needs_variables => {
                    let condition = self.resolved(&excuses.and(&is_sound_first), &lanes, false);
                    draft.shape.exceptions.push(Exception { source: exception.root().clone(), condition });
                    continue;
                }
                _ if is_sound_first.is(true) => {
                    filters.push((format!("except-{}", exception.written_name()), !excuses))
                }
                _ => guards.push(excuses.and(&is_sound_first)),
            }
            draft.notes.push(format!(
                "the exception `{}` is now part of the policy, where nothing makes it expire",
                exception.written_name()
            ));
        }
        for (name, filter) in filters.into_iter().filter(|(_, filter)| !filter.is(true)) {
            // In a match condition, `namespaceObject` is always null.
            match filter.contains(&Cel::global("namespaceObject")) {
                true => guards.push(!filter),
                false => draft.add_condition(&name, self.resolved(&filter, &lanes, false)),
            }
        }
        let written = self.policy.webhook_conditions.iter().map(|it| (it.name.as_str(), it.expression.node.as_str()));
        draft.shape.conditions.extend(written.filter_map(|(name, text)| Some((name?.into(), Cel::source(text?)))));
        let excused = Cel::one_of(guards);
        if let Check::Cel(settings, program) = &self.validate.check {
            let controllers = runs.iter().any(|run| run.is_moved).then_some(&lanes[..]);
            written_cel::carry_over(&mut draft, (self.rule, settings, program), controllers, self.job.dialect)?;
            let spared = self.resolved(&excused.or(&each(&|run| !&run.objection.rejects)), &lanes, true);
            let is_sound = self.resolved(&is_sound_first, &lanes, true);
            draft
                .validations
                .iter_mut()
                .for_each(|validation| validation.passes = is_sound.and(&spared.or(&validation.passes)));
        } else if let Check::PodSecurity(settings) = &self.validate.check {
            let whole =
                exceptions.iter().filter(|(it, excuses)| self.waived_by(it).is_none() && excuses.contains(&subject()));
            let was_excused = of_old(&Cel::one_of(whole.map(|(_, excuses)| excuses.clone())));
            let may_exist = self.may_exist(runs, &lanes)?.map(|it| it.and(&!was_excused));
            let spared = excused.or(&each(&|run| !&run.objection.rejects));
            draft.validations = pod_security::validations(settings, &waivers, (&lanes, may_exist))?;
            for Validation { passes, .. } in &mut draft.validations {
                *passes = self.resolved(&is_sound_first.and(&spared.or(passes)), &lanes, true);
            }
            draft.shape.params = self.params.borrow().clone();
        } else {
            let passes = self.with_existing_violations(runs, &lanes, each(&|run| !&run.objection.rejects))?;
            let message = self.message(runs, &mut draft.notes).map(|message| self.resolved(&message, &lanes, true));
            draft.validations.push(Validation {
                passes: self.resolved(&excused.or(&passes), &lanes, true),
                message,
                fields: Vec::new(),
            });
            draft.shape.params = self.params.borrow().clone();
        }
        let mut guessed: Vec<String> = lanes
            .iter()
            .filter(|lane| lane.is_guessed)
            .map(|lane| format!("{} as {}", lane.kind, code(&lane.plural)))
            .collect();
        guessed.dedup();
        draft.notes.extend((!guessed.is_empty()).then(|| {
            format!("with no CRD in the project, the rewrite matches {}, and takes each field to have the type that the rule uses it as", and_list(guessed))
        }));
        Ok(draft)
    }

    fn roles_span(&self) -> Span {
        let mut lists = self.rule.filters().flat_map(|filter| [&filter.roles, &filter.cluster_roles]);
        lists.find(|list| !list.is_empty()).map_or(self.rule.matches.key_span, |list| list.span)
    }

    fn message(&self, runs: &[Run<'a>], notes: &mut Vec<String>) -> Option<Cel> {
        let run = runs.iter().min_by_key(|run| run.lane.operation != Operation::Create)?;
        let (translator, (rule, check)) = (self.translator(&run.lane, run.is_moved), self.check_of(run.is_moved));
        let written = rule.node.at("validate.message").as_str().unwrap_or_default();
        let message = translator.message(written, check, &translator.object(), 0).unwrap_or_else(|decline| {
            notes.push(format!("the message keeps its variables as they are written, because {}", decline.reason));
            self.validate
                .node
                .get("message")
                .as_str()
                .unwrap_or_default()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .into()
        });
        self.params.replace(translator.params.take());
        Some(if message.as_str() == Some("") { format!("The rule {} is not met.", run.rule).into() } else { message })
    }

    /// Puts CEL in place of what stands for the subject and its Pod. Match conditions can have no variables.
    fn resolved(&self, cel: &Cel, lanes: &[Lane], has_variables: bool) -> Cel {
        let named = |cel: Cel, name| if has_variables && *cel.op() == Op::If { cel.named(name) } else { cel };
        let old = Cel::global("oldObject");
        let resource = named(object_in(lanes), "resource");
        let with_pod = |cel: Cel, (pod, (of, names)): (Cel, (&Cel, [&'static str; 2]))| {
            if !cel.contains(&pod) {
                return cel;
            }
            let whole = pod_in(of, lanes, None);
            let by_spec = (whole != *of).then(|| {
                let spec = pod.field("spec", Step { holds: Holds::Map, ..Step::REQUIRED });
                cel.substitute(&spec, &named(pod_in(of, lanes, Some("spec")), names[1]))
            });
            by_spec.filter(|it| !it.contains(&pod)).unwrap_or_else(|| cel.substitute(&pod, &named(whole, names[0])))
        };
        let places = [(&resource, ["pod", "podSpec"]), (&old, ["oldPod", "oldPodSpec"])];
        pods().into_iter().zip(places).fold(cel.clone(), with_pod).substitute(&subject(), &resource)
    }
}
