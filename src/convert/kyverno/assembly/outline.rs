//! The heart of a rule's translation, for advice that only shows it.

use super::Assembly;
use super::runs::Operations;
use crate::convert::Job;
use crate::convert::cel::refuel;
use crate::convert::draft::{Draft, Validation};
use crate::convert::kyverno::written_cel;
use crate::model::kyverno::{Check, Policy, Rule};

impl<'a> Job<'a> {
    /// What a rule asks in the first lane in which it can fail, if the rule can be translated.
    ///
    /// It leaves out the matching, the messages and the later operations, which cost most of the time. So it misses a
    /// construct that only a later operation reaches.
    pub fn outline(&self, policy: &'a Policy, rule: &'a Rule) -> Option<Draft> {
        refuel();
        let assembly = Assembly::new(*self, policy, rule).ok()?;
        let runs = assembly.runs(Operations::First).ok()?;
        let first = runs.first()?;
        first.lane.formula(&first.selected).ok()?;
        assembly.exceptions(&runs).ok()?;
        let (mut draft, lanes) = (Draft::default(), std::slice::from_ref(&first.lane));
        if let Check::Cel(settings, program) = &assembly.validate.check {
            let controllers = first.is_moved.then_some(lanes);
            written_cel::carry_over(&mut draft, (rule, settings, program), controllers, self.dialect).ok()?;
        } else {
            let passes = assembly.resolved(&!&first.objection.rejects, lanes, true);
            draft.validations.push(Validation { passes, message: None, fields: Vec::new() });
            draft.shape.params = assembly.params.take();
        }
        Some(draft)
    }
}
