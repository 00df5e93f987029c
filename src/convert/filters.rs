//! Says which requests a policy with written validations sees: by its selector, its match conditions and a guard.

use super::Translated;
use super::cel::{Cel, Op, Step};
use super::draft::Draft;
use super::lanes::{Lane, subject};
use super::matching::{formula, take_selector};
use crate::kube::Operation;
use crate::scope::Scope;
use crate::source::Text;

/// The object of a request in these lanes, which on DELETE is the old one.
pub fn object_in(lanes: &[Lane]) -> Cel {
    let has = |is_delete| lanes.iter().any(|lane| (lane.operation == Operation::Delete) == is_delete);
    let is_deleted =
        if has(true) && has(false) { Cel::path("request.operation").equals("DELETE") } else { has(true).into() };
    is_deleted.choose(Cel::global("oldObject"), Cel::global("object"))
}

impl Draft {
    /// Narrows it to each lane's scope. What is returned reads `namespaceObject`, and so is left for [`Draft::guard`].
    pub(super) fn narrow(&mut self, lanes: &[Lane], mut scopes: Vec<Scope>) -> Translated<Cel> {
        self.shape.namespaces = take_selector(lanes, &mut scopes);
        let matched = formula(lanes, &scopes)?
            .substitute(&subject().field("kind", Step::REQUIRED), &Cel::path("request.kind.kind"))
            .substitute(&subject(), &object_in(lanes));
        let place = |test: &Cel| {
            ["namespaceObject", "request.userInfo"].iter().position(|path| test.contains(&Cel::path(path))).unwrap_or(2)
        };
        let [guard, requester, others] = [0, 1, 2]
            .map(|wanted| Cel::all(matched.operands(&Op::And).iter().filter(|it| place(it) == wanted).cloned()));
        self.add_condition("matched", others);
        self.add_condition("requester", requester);
        Ok(guard)
    }

    /// The name of a match condition is a qualified name, and unique in its policy.
    pub(super) fn add_condition(&mut self, name: &str, condition: Cel) {
        let conditions = &mut self.shape.conditions;
        let name = name[..name.floor_char_boundary(58)].trim_end_matches(['-', '.']);
        let numbered = (2..).map(|number| Text::from(format!("{name}-{number}")));
        let free =
            std::iter::once(name.into()).chain(numbered).find(|it| conditions.iter().all(|(taken, _)| taken != it));
        conditions.extend(free.zip(Some(condition).filter(|condition| !condition.is(true))));
    }

    /// Lets a request by unless it meets a test that a match condition can't make: there, `namespaceObject` is null.
    pub(super) fn guard(&mut self, applies: &Cel) {
        if !applies.is(true) {
            // `||` would let a validation that passes hide an error in the test.
            let applies = applies.named("applies");
            self.validations.iter_mut().for_each(|it| it.passes = applies.choose(&it.passes, true));
        }
    }
}
