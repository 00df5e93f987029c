//! Keeps formulas small. Negations are pushed inwards, and each operand is simplified by what its siblings say.
//!
//! CEL's `&&` and `||` ignore an error on one side if the other decides, so the order of operands never matters, and
//! putting a truth in place of an error never changes a result that had none.

use std::cell::Cell;
use std::ops::Not;

use smallvec::{SmallVec, smallvec};

use super::{Cel, Loop, Op, Parts};

thread_local!(static FUEL: Cell<usize> = const { Cell::new(usize::MAX) });

/// Bounds the work on one rule. Past it, formulas stay right but are no longer simplified.
pub fn refuel() {
    FUEL.set(2_000_000);
}

fn has_fuel() -> bool {
    FUEL.replace(FUEL.get().saturating_sub(1)) > 0
}

impl Not for &Cel {
    type Output = Cel;

    fn not(self) -> Cel {
        let negated = || self.parts().iter().map(|part| !part).collect();
        match self.view() {
            (Op::Bool(truth), _) => (!truth).into(),
            (Op::Not, [inner]) => inner.clone(),
            (Op::And, _) => Cel::raw(Op::Or, negated()),
            (Op::Or, _) => Cel::raw(Op::And, negated()),
            (Op::Loop(Loop::All, number), [range, body]) => {
                Cel::raw(Op::Loop(Loop::Exists, *number), smallvec![range.clone(), !body])
            }
            (Op::Loop(Loop::Exists, number), [range, body]) => {
                Cel::raw(Op::Loop(Loop::All, *number), smallvec![range.clone(), !body])
            }
            (Op::Ordered(order), parts) => Cel::raw(Op::Ordered(order.negated()), parts.into()),
            _ => Cel::raw(Op::Not, smallvec![self.clone()]),
        }
    }
}

impl Not for Cel {
    type Output = Cel;

    fn not(self) -> Cel {
        !&self
    }
}

impl Cel {
    /// Its operands if it is this junction, and else itself.
    pub fn operands(&self, op: &Op) -> &[Cel] {
        if self.op() == op { self.parts() } else { std::slice::from_ref(self) }
    }

    /// The formula where the facts hold.
    pub fn assuming(&self, facts: &[Cel]) -> Cel {
        if matches!(self.op(), Op::Bool(_)) || !has_fuel() {
            return self.clone();
        } else if facts.iter().any(|fact| implies(fact, self)) {
            return true.into();
        }
        let negated = !self;
        match self.view() {
            _ if facts.iter().any(|fact| implies(fact, &negated)) => false.into(),
            (Op::And | Op::Or, _) => self.map_parts(|part| part.assuming(facts)),
            (Op::Loop(Loop::All | Loop::Exists, _), [range, _]) => {
                self.map_parts(|part| if part == range { part.clone() } else { part.assuming(facts) })
            }
            _ => self.clone(),
        }
    }
}

/// The chain of fields that must be there for a range to have members.
fn source(range: &Cel) -> Option<&Cel> {
    match range.view() {
        (Op::Keys | Op::Dyn, [inner]) => source(inner),
        (Op::OrValue, [path, default]) if default.is_literal() && default.parts().is_empty() => Some(path),
        _ => None,
    }
}

/// False where it can't tell.
fn implies(fact: &Cel, goal: &Cel) -> bool {
    if fact == goal || goal.is(true) || fact.is(false) {
        return true;
    }
    match (fact.view(), goal.view()) {
        _ if !has_fuel() => false,
        (_, (Op::And, goals)) => goals.iter().all(|goal| implies(fact, goal)),
        ((Op::Or, facts), _) => facts.iter().all(|fact| implies(fact, goal)),
        ((Op::And, facts), _) if facts.iter().any(|fact| implies(fact, goal)) => true,
        (_, (Op::Or, goals)) => goals.iter().any(|goal| implies(fact, goal)),
        ((Op::Not, [denied]), (Op::Not, [other])) => implies(other, denied),
        ((Op::Present, [path]), (Op::Present, [prefix])) => path.extends(prefix),
        ((Op::Loop(Loop::Exists, _), [range, _]), (Op::Present, [prefix])) => {
            source(range).is_some_and(|it| it.extends(prefix))
        }
        ((Op::Not, [denied]), (Op::Loop(Loop::All, _), _)) => implies(&!goal, denied),
        ((Op::Loop(Loop::All | Loop::Exists, _), [range, body]), (op, [same, other])) if op == fact.op() => {
            range == same && implies(body, other)
        }
        ((Op::Loop(kind @ (Loop::All | Loop::Exists), _), [range, _]), (Op::Loop(other, _), [same, _])) => {
            kind == other && range == same && {
                let variable = Cel::fresh_variable();
                implies(&fact.body_with(&variable), &goal.body_with(&variable))
            }
        }
        ((Op::Equal, [subject, value]), (Op::Not, [denied])) if value.is_literal() => {
            matches!(denied.view(), (Op::Equal, [same, other]) if same == subject && value.equals(other).is(false))
        }
        _ => false,
    }
}

/// `&&` if `neutral` is true, and else `||`.
pub(super) fn junction(neutral: bool, given: &[Cel]) -> Cel {
    match given {
        _ if given.iter().any(|part| part.is(!neutral)) => return (!neutral).into(),
        // What is built has been simplified already.
        [one, other] | [other, one] if other.is(neutral) => return one.clone(),
        _ => {}
    }
    let op = if neutral { Op::And } else { Op::Or };
    let mut parts: Parts =
        given.iter().flat_map(|part| part.operands(&op)).filter(|it| !it.is(neutral)).cloned().collect();
    // What a sibling says wherever an operand matters.
    let as_fact = |part: &Cel| if neutral { part.clone() } else { !part };
    if parts.len() > 1 && !parts.iter().any(|part| part.is(!neutral)) {
        let mut facts: SmallVec<[Cel; 4]> = parts.iter().map(as_fact).collect();
        let mut has_changed = false;
        for index in (0..parts.len()).rev() {
            let own = std::mem::replace(&mut facts[index], true.into());
            let simpler = parts[index].assuming(&facts);
            let is_same = simpler == parts[index];
            has_changed |= !is_same && !simpler.is(neutral);
            (facts[index], parts[index]) = (if is_same { own } else { as_fact(&simpler) }, simpler);
        }
        parts.retain(|part| !part.is(neutral));
        if has_changed {
            return junction(neutral, &parts);
        } else if let Some(factored) = factored(neutral, &parts) {
            return factored;
        }
    }
    match &parts[..] {
        _ if parts.iter().any(|part| part.is(!neutral)) => (!neutral).into(),
        [] => neutral.into(),
        [only] => only.clone(),
        _ => Cel::raw(op, parts),
    }
}

/// `a && b || a && c` as `a && (b || c)`, and the other way round.
fn factored(neutral: bool, parts: &[Cel]) -> Option<Cel> {
    let inner = if neutral { Op::Or } else { Op::And };
    let has = |part: &Cel, factor: &Cel| has_fuel() && *part.op() == inner && part.parts().contains(factor);
    let candidates = parts.iter().filter(|part| *part.op() == inner).flat_map(Cel::parts);
    let shared = candidates.map(|factor| (parts.iter().filter(|part| has(part, factor)).count(), factor));
    let (_, factor) =
        shared.filter(|(count, _)| *count > 1).max_by_key(|(count, factor)| (count - 1) * factor.size())?;
    let is_sharing = |part: &Cel| *part.op() == inner && part.parts().contains(factor);
    let without =
        |part: &Cel| junction(!neutral, &part.parts().iter().filter(|it| *it != factor).cloned().collect::<Vec<_>>());
    let rests: Vec<Cel> = parts.iter().filter(|part| is_sharing(part)).map(without).collect();
    let first = parts.iter().find(|part| is_sharing(part))?;
    let mut pair = [factor.clone(), junction(neutral, &rests)];
    if first.parts().first() != Some(factor) {
        pair.reverse();
    }
    let joined = junction(!neutral, &pair);
    let kept = parts.iter().filter_map(|part| {
        if part == first { Some(joined.clone()) } else { (!is_sharing(part)).then(|| part.clone()) }
    });
    Some(junction(neutral, &kept.collect::<Vec<_>>()))
}
