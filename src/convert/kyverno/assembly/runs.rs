//! Finds the lanes in which a rule or one of its copies can fail, and translates it for each.

use super::Assembly;
use crate::convert::cel::Cel;
use crate::convert::kyverno::body::Objection;
use crate::convert::lanes::Lane;
use crate::convert::{Decline, Dialect, Translated};
use crate::kube::{Operation, POD_CONTROLLERS};
use crate::model::kyverno::{self, Check, KindSelector};
use crate::model::resources::FailurePolicy;
use crate::project::Engine;
use crate::scope::Scope;
use crate::source::Text;

/// The rule, or one of its copies, in one lane.
#[derive(Clone)]
pub(super) struct Run<'a> {
    pub lane: Lane<'a>,
    /// As exceptions name it.
    pub rule: Text,
    pub selected: Scope,
    pub is_moved: bool,
    pub objection: Objection,
    /// Where its preconditions end in an error, which no exception excuses.
    pub errs_first: Cel,
    reads_operation: bool,
    /// The requests that the install keeps from it.
    pub skipped: Scope,
}

/// Which operations on an object are translated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operations {
    All,
    /// Up to the first one in which the rule can fail.
    First,
}

impl Run<'_> {
    fn has_object_of(&self, other: &Lane, is_moved: bool) -> bool {
        let own = &self.lane;
        self.is_moved == is_moved
            && (is_moved || (&own.kind, own.schema, own.namespaced) == (&other.kind, other.schema, other.namespaced))
    }

    /// Whether the rule comes out the same in another lane.
    fn serves(&self, other: &Lane, is_moved: bool) -> bool {
        let own = &self.lane;
        let writes = |lane: &Lane| matches!(lane.operation, Operation::Create | Operation::Update);
        self.has_object_of(other, is_moved)
            && (is_moved && own.operation == other.operation || writes(own) && writes(other) && !self.reads_operation)
    }
}

impl<'a> Assembly<'a> {
    fn translate(&self, lane: &Lane<'a>, is_moved: bool) -> Translated<(Objection, Cel, bool)> {
        let (translator, (rule, check)) = (self.translator(lane, is_moved), self.check_of(is_moved));
        let tested = translator.conditions(&rule.preconditions)?;
        let key = Check::KEYS.into_iter().find(|key| self.validate.node.entry(key).is_some()).unwrap_or_default();
        let body = match check {
            // Its validations are added as they are written.
            Check::Cel(..) => Objection { fails: true.into(), rejects: true.into() },
            _ if tested.holds.is(false) => Objection { fails: false.into(), rejects: false.into() },
            _ => translator
                .check(check, &translator.object(), 0)
                .map_err(|it| it.at(self.validate.node.key_span(key)))?,
        };
        self.params.replace(translator.params.take());
        let fails = tested.holds.and(&body.fails);
        let (rejects, errs_first) = match self.policy.failure_policy.is_default(FailurePolicy::Fail).is_yes() {
            true => (tested.errs.or(&tested.holds.and(&body.rejects)), tested.errs),
            false => (fails.clone(), false.into()),
        };
        Ok((Objection { fails, rejects }, errs_first, translator.reads_operation.get()))
    }

    /// The lanes in which the rule can fail.
    pub(super) fn runs(&self, operations: Operations) -> Translated<Vec<Run<'a>>> {
        let skipped = &match self.job.dialect {
            Dialect::Vap => self.job.project.skipped_by(Engine::Kyverno, self.job.config),
            Dialect::ValidatingPolicy => Scope::Nothing,
        };
        let keeps_version =
            self.rule.node.any(&mut |node| node.as_str().is_some_and(|text| text.contains("apiVersion")));
        let name = |name: Option<&str>| Text::from(name.unwrap_or_default());
        let mut variants = vec![(
            name(self.rule.name.as_str()),
            self.rule.selected(),
            self.rule.matches.kinds().map(|it| it.value.clone()).collect::<Vec<_>>(),
        )];
        if self.rule.matches.filters.iter().any(|filter| filter.kinds.is_empty())
            && self.rule.matches.form != kyverno::Form::All
        {
            return Err(Decline::new("it has a filter without kinds").at(self.rule.matches.key_span));
        }
        variants.extend(self.policy.autogen.copies(self.rule).iter().map(|copy| {
            let kinds = copy.kinds.iter().filter(|kind| POD_CONTROLLERS.contains(&kind.as_str()));
            (
                name(copy.name.as_deref()),
                copy.selected(self.rule),
                kinds.map(|kind| KindSelector::parse(kind)).collect(),
            )
        }));
        let names_namespaces = self.rule.matches.filters.iter().any(|filter| !filter.namespaces.is_unset());
        let (mut runs, mut is_any_skipped) = (Vec::<Run>::new(), false);
        for (index, (rule, selected, kinds)) in variants.iter().enumerate() {
            let has_moved_run = |run: &Run| run.is_moved && !run.objection.rejects.is(false);
            let may_overlap = |kind: &KindSelector| runs.iter().any(|run| kind.kind.matches(&run.lane.kind));
            if operations == Operations::First
                && index > 0
                && runs.iter().any(has_moved_run)
                && !kinds.iter().any(may_overlap)
            {
                continue;
            }
            for lane in kinds.iter().flat_map(|kind| Lane::all_of(kind, self.job.project, keeps_version)) {
                let is_moved = index > 0
                    || self.moved.is_some()
                        && lane.kind == "Pod"
                        && lane.subresource != "exec"
                        && lane.schema.field("spec").is_some();
                let stands_for_it = |run: &Run| run.has_object_of(&lane, is_moved) && !run.objection.rejects.is(false);
                if operations == Operations::First
                    && runs.iter().any(stands_for_it)
                    && !runs.iter().any(|run| run.lane == lane)
                {
                    continue;
                }
                let selected = lane.narrow(selected);
                if selected == Scope::Nothing {
                    continue;
                }
                let skipped = lane.narrow(skipped);
                if skipped == Scope::Everything || names_namespaces && skipped.covers(&selected).is_yes() {
                    is_any_skipped = true;
                    continue;
                } else if let Some(earlier) = runs.iter().find(|run| run.lane == lane) {
                    if earlier.is_moved == is_moved {
                        continue;
                    }
                    return Err(Decline::new(format!("both it and its autogen copy apply to a {}", lane.kind))
                        .at(self.rule.matches.key_span));
                }
                let (objection, errs_first, reads_operation) = match runs.iter().find(|run| run.serves(&lane, is_moved))
                {
                    Some(alike) => (alike.objection.clone(), alike.errs_first.clone(), alike.reads_operation),
                    None => self.translate(&lane, is_moved)?,
                };
                runs.push(Run {
                    lane,
                    rule: rule.clone(),
                    selected,
                    is_moved,
                    objection,
                    errs_first,
                    reads_operation,
                    skipped,
                });
            }
        }
        if runs.is_empty() && is_any_skipped {
            return Err(Decline::new("Kyverno's install skips all that it matches, so it has no effect at admission")
                .at(self.rule.matches.key_span));
        }
        runs.retain(|run| !run.objection.rejects.is(false));
        Ok(runs)
    }
}
