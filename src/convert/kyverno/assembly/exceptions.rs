//! Turns the exceptions to a rule into conditions.

use super::Assembly;
use super::runs::Run;
use crate::convert::cel::Cel;
use crate::convert::lanes::{Lane, by_lane};
use crate::convert::{Decline, Job, Translated};
use crate::model::kyverno::{Check, Side};
use crate::model::{Document, Family, Object};
use crate::yaml::Node;

impl<'a> Assembly<'a> {
    /// Its `podSecurity` entries, if it excuses only those.
    pub(super) fn waived_by(&self, exception: &'a Document) -> Option<&'a [Node]> {
        match (&exception.object, &self.validate.check) {
            (Object::Exception(it), Check::PodSecurity(_)) if !it.pod_security.is_empty() => Some(&it.pod_security),
            _ => None,
        }
    }

    /// Each exception to the rule, with the requests that it excuses.
    pub(super) fn exceptions(&self, runs: &[Run<'a>]) -> Translated<Vec<(&'a Document, Cel)>> {
        let Job { document, project, .. } = self.job;
        let name = document.written_name();
        let namespace = self.policy.namespaced.is_yes().then(|| document.meta.namespace.as_str().unwrap_or("default"));
        let unreadable = |exception: &Document, reason: &str| {
            Decline::new(format!("of its exception `{}`: {reason}", exception.written_name()))
        };
        if let Some(unsure) = project.possible_references(&Family::KyvernoPolicy, name).first() {
            return Err(unreadable(unsure, "a template decides which policy it is for"));
        }
        let mut tested = Vec::new();
        for source in self.job.companions() {
            let Object::Exception(exception) = &source.object else { continue };
            let entries = || exception.entries.iter().filter(|entry| entry.policy_name() == Some((namespace, name)));
            let is_for = |run: &Run| entries().any(|entry| !entry.names_rule(&run.rule).is_no());
            if !runs.iter().any(is_for) {
                continue;
            } else if !exception.spec.is_fully_known() {
                return Err(unreadable(source, "a template or a kustomization decides a part of it"));
            }
            let in_lane = |run: &Run<'a>| {
                let matched = if is_for(run) {
                    run.lane.formula(&run.lane.narrow(&exception.matches.scope(Side::Exception)))?
                } else {
                    false.into()
                };
                let translator = self.translator(&run.lane, false);
                let conditions =
                    if matched.is(false) { None } else { Some(translator.conditions(&exception.conditions)?) };
                Ok(conditions
                    .map_or([false.into(), false.into()], |it| [matched.and(&it.holds), matched.and(&it.errs)]))
            };
            tested.push((
                source,
                runs.iter()
                    .map(in_lane)
                    .collect::<Translated<Vec<[Cel; 2]>>>()
                    .map_err(|it| unreadable(source, &it.reason))?,
            ));
        }
        // Through 1.17, an error in one exception voids them all.
        let is_strict = self.job.config.targets.kyverno_minor() >= 18;
        let is_void = |index: usize| {
            if is_strict { false.into() } else { Cel::one_of(tested.iter().map(|(_, lanes)| lanes[index][1].clone())) }
        };
        let lanes: Vec<Lane> = runs.iter().map(|run| run.lane.clone()).collect();
        let excused = tested.iter().map(|(source, own)| {
            let stands: Vec<Cel> =
                own.iter().enumerate().map(|(index, [holds, _])| !holds.and(&!is_void(index))).collect();
            (*source, !by_lane(&lanes, &stands))
        });
        Ok(excused.filter(|(_, excuses)| !excuses.is(false)).collect())
    }
}
