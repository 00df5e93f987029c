//! Lets an update pass where Kyverno spares an existing violation.

use super::Assembly;
use super::runs::Run;
use crate::convert::Translated;
use crate::convert::cel::{Cel, Loop, Step, camel_case};
use crate::convert::kyverno::request::pods;
use crate::convert::lanes::{Lane, by_lane, pod_in, subject};
use crate::kube::Operation;
use crate::scope::{Attribute, Bag, Scope, Test};

impl<'a> Assembly<'a> {
    /// The updates that Kyverno lets by if the old object, taken as a new one, fails too.
    pub(super) fn may_exist(&self, runs: &[Run<'a>], lanes: &[Lane]) -> Translated<Option<Cel>> {
        let creation = |run: &Run| creation(run, runs);
        if !self.rule.allows_existing_violations(self.policy) || runs.iter().all(|run| creation(run).is_none()) {
            return Ok(None);
        }
        // Its namespace and name are those of the new one, and it is matched for a requester that no rule names.
        let was_matched = |run: &Run<'a>| {
            let Some(created) = creation(run) else { return Ok(Cel::from(run.lane.operation != Operation::Update)) };
            let anonymous = created.selected.replace(&|test| match test {
                Test::Is(Attribute::User, _) | Test::Has(Bag::Groups | Bag::Roles | Bag::ClusterRoles, ..) => {
                    Some(Scope::Nothing)
                }
                _ => None,
            });
            let known = run.lane.formula(&run.selected)?;
            Ok(of_old(&run.lane.formula(&anonymous)?).assuming(&[known]))
        };
        let was_matched = by_lane(lanes, &runs.iter().map(was_matched).collect::<Translated<Vec<_>>>()?);
        Ok(Some(Cel::path("request.operation").equals("UPDATE").and(&was_matched)))
    }

    pub(super) fn with_existing_violations(&self, runs: &[Run<'a>], lanes: &[Lane], passes: Cel) -> Translated<Cel> {
        let Some(may_exist) = self.may_exist(runs, lanes)? else { return Ok(passes) };
        let (creation, [pod, _]) = (|run: &Run| creation(run, runs), pods());
        let is_update = Cel::path("request.operation").equals("UPDATE");
        let each = |part: &dyn Fn(&Run) -> Cel| !by_lane(lanes, &runs.iter().map(|run| !part(run)).collect::<Vec<_>>());
        let fails = each(&|run| run.objection.fails.clone());
        if runs.iter().any(|run| creation(run).is_some_and(|created| created.objection.fails != run.objection.fails)) {
            let failed = each(&|run| of_old(&creation(run).unwrap_or(run).objection.fails));
            return Ok(passes.or(&Cel::all([may_exist, fails, failed])));
        }
        if !fails.contains(&subject()) && !fails.contains(&pod) {
            return Ok(passes.or(&Cel::all([may_exist, fails])));
        }
        // The check is written once, and run on both objects.
        let current = if lanes.iter().any(|lane| lane.operation == Operation::Delete) {
            subject()
        } else {
            Cel::global("object")
        };
        let objects = is_update
            .choose(Cel::list(["object", "oldObject"].map(Cel::global)), Cel::list([current]))
            .named("objects");
        let verdicts = match fails.contains(&subject()) {
            true => objects
                .each(Loop::Map, |it| fails.substitute(&pod, &pod_in(it, lanes, None)).substitute(&subject(), it)),
            false => objects
                .each(Loop::Map, |it| pod_in(it, lanes, None))
                .named("pods")
                .each(Loop::Map, |it| fails.substitute(&pod, it)),
        };
        let verdicts = verdicts.named(&if self.policy.rules.len() > 1 {
            camel_case(&format!("{} fails", runs[0].rule))
        } else {
            "fails".to_owned()
        });
        let [new, old] = [0, 1].map(|index| verdicts.field(index, Step { is_index: true, ..Step::REQUIRED }));
        let is_sound = !each(&|run| run.objection.rejects.and(&!&run.objection.fails));
        Ok((!&new).and(&is_sound).or(&Cel::all([may_exist, old, if is_sound.is(true) { true.into() } else { new }])))
    }
}

/// For an update, the run that would have created its old object.
fn creation<'r, 'a>(run: &Run, runs: &'r [Run<'a>]) -> Option<&'r Run<'a>> {
    let is_its_creation = |it: &&Run| {
        (&it.lane.group, &it.lane.kind, it.lane.operation) == (&run.lane.group, &run.lane.kind, Operation::Create)
            && it.lane.subresource.is_empty()
    };
    runs.iter().find(is_its_creation).filter(|_| run.lane.operation == Operation::Update)
}

pub(super) fn of_old(cel: &Cel) -> Cel {
    let [pod, old_pod] = pods();
    cel.substitute(&subject(), &Cel::global("oldObject")).substitute(&pod, &old_pod)
}
