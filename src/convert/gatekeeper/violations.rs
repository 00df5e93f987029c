//! Turns each `violation` rule of a template into validations.

use std::cell::{Cell, RefCell};

use super::input::{input, settled};
use super::rules::{Locals, Module, Solver};
use crate::convert::cel::{Cel, Loop, Op, Step, camel_case, refuel, tidy};
use crate::convert::draft::{Draft, Validation};
use crate::convert::lanes::{Lane, by_lane, subject};
use crate::convert::value::{Item, Scalar, Sequence, bounded};
use crate::convert::{Decline, Translated};
use crate::lang::rego::syntax::{self, Form};
use crate::model::Document;
use crate::model::gatekeeper::Rego;
use crate::source::words::on_one_line;
use crate::yaml::{Node, OffsetMap};

/// One way to break a rule.
struct Objection {
    fails: Cel,
    message: Cel,
}

pub(super) fn translate(
    draft: &mut Draft,
    (document, rego): (&Document, &Rego),
    parameters: &Node,
    lanes: &[Lane],
) -> Translated<()> {
    let module = |source: &Node| {
        let offsets = OffsetMap::of_scalar(source, document.file.text());
        match syntax::parse(source.as_str().unwrap_or_default()) {
            Ok(tree) => Ok(Module { tree, offsets }),
            Err(error) => {
                Err(Decline::new(format!("Rego with {} is not translated", error.message)).at(offsets.span(error.span)))
            }
        }
    };
    let modules: Vec<Module> =
        [&rego.module].into_iter().chain(rego.libraries.items()).map(module).collect::<Translated<_>>()?;
    let (notes, steps) = (RefCell::default(), Cell::new(0));
    for rule in modules[0].tree.rules.iter().filter(|rule| rule.name == "violation") {
        if !matches!(rule.form, Form::Set) {
            return Err(Decline::new("its `violation` is not a set").at(rego.module.span));
        }
        // Each message, with where it is not given in each lane.
        let mut passes: Vec<(Cel, Vec<Cel>)> = Vec::new();
        for (index, lane) in lanes.iter().enumerate() {
            refuel();
            let (input, settled) = (input(lane, parameters), settled(lane));
            let solver =
                Solver { modules: &modules, input, settled, notes: &notes, steps: &steps, depth: Cell::new(0) };
            let key = Scalar::text("msg").into();
            let messages = solver.definition(rule, &Locals::default())?.flat_map(&mut |it| solver.look_up(it, &key))?;
            for Objection { fails, message } in objections(&messages)? {
                let place = passes.iter().position(|(known, _)| *known == message).unwrap_or(passes.len());
                passes.extend((place == passes.len()).then(|| (message, vec![true.into(); lanes.len()])));
                passes[place].1[index] = passes[place].1[index].and(&!fails);
            }
        }
        let resolved = |cel: &Cel| cel.substitute(&subject(), &Cel::global("object"));
        for (message, own) in passes {
            let message = match message.as_str() {
                Some(text) => on_one_line(text).into(),
                // The API server checks a message against each kind, and has to see that it is a string.
                None if *message.op() == Op::Add => resolved(&message),
                None => Cel::call("string", [resolved(&message)]),
            };
            let passes = bounded(resolved(&by_lane(lanes, &own)))?;
            draft.validations.extend((!passes.is(true)).then(|| Validation {
                passes,
                message: Some(message),
                fields: Vec::new(),
            }));
        }
    }
    draft.notes.extend(notes.take());
    Ok(())
}

fn first(list: &Cel) -> Cel {
    list.field(0, Step::INDEX)
}

/// The first of some messages, given that there is one.
fn first_message(messages: &Sequence) -> Translated<Cel> {
    let mut chosen: Option<Cel> = None;
    for item in messages.0.iter().rev() {
        let message = match item {
            Item::One(_, value) => {
                value.as_scalar().ok_or_else(|| Decline::new("a violation's `msg` is no string"))?.spelt()
            }
            Item::Each { range, variable, body } => first_message(body)?
                .substitute(variable, &first(&range.looped(Loop::Filter, variable, &body.has_items()?))),
        };
        let is_there = Sequence(vec![item.clone()]).has_items()?;
        chosen = Some(bounded(chosen.map_or(message.clone(), |otherwise| is_there.choose(message, otherwise)))?);
    }
    Ok(chosen.unwrap_or("".into()))
}

/// One loop for each message that a loop can give.
fn by_message<'a>(item: &Item<'a>) -> Translated<Vec<Item<'a>>> {
    let Item::Each { range, variable, body } = item else { return Ok(vec![item.clone()]) };
    let mut bodies: Vec<(Cel, Sequence)> = Vec::new();
    for inner in &body.0 {
        let message = first_message(&Sequence(vec![inner.clone()]))?;
        match bodies.iter_mut().find(|(known, _)| *known == message) {
            Some((_, body)) => body.0.push(inner.clone()),
            None => bodies.push((message, Sequence(vec![inner.clone()]))),
        }
    }
    Ok(bodies
        .into_iter()
        .map(|(_, body)| Item::Each { range: range.clone(), variable: variable.clone(), body })
        .collect())
}

/// Where a message names an item, the offending items become a variable that the test and the message share.
fn objections(messages: &Sequence) -> Translated<Vec<Objection>> {
    let (shared, mut all) = (Cel::fresh_variable(), Vec::new());
    // Each objection to an item, with the lists that it is made in.
    let mut to_items: Vec<(Objection, Vec<Cel>)> = Vec::new();
    for item in &messages.0.iter().map(by_message).collect::<Translated<Vec<_>>>()?.concat() {
        let alone = Sequence(vec![item.clone()]);
        if let Item::Each { range, variable, body } = item
            && let message = first_message(body)?
            && message.contains(variable)
        {
            let [fails, message] = [body.has_items()?, message].map(|cel| cel.substitute(variable, &shared));
            let is_list = |range: &Cel| *range.op() != Op::Keys;
            let is_alike = |(known, ranges): &&mut (Objection, Vec<Cel>)| {
                known.fails == fails && known.message == message && is_list(range) && ranges.iter().all(is_list)
            };
            match to_items.iter_mut().find(is_alike) {
                Some((_, ranges)) => ranges.push(range.clone()),
                None => to_items.push((Objection { fails, message }, vec![range.clone()])),
            }
        } else {
            all.push(Objection { fails: alone.has_items()?, message: first_message(&alone)? });
        }
    }
    for (Objection { fails, message }, ranges) in to_items {
        let range = match &ranges[..] {
            [only] => only.clone(),
            _ => Cel::new(Op::Add, ranges.iter().map(|range| range.wrapped(Op::Dyn))),
        };
        let (inner, outer): (Vec<Cel>, Vec<Cel>) =
            fails.operands(&Op::And).iter().cloned().partition(|it| it.contains(&shared));
        let name = camel_case(&format!("offending {}", range.last_key().unwrap_or("items")));
        let offenders = tidy(&range.looped(Loop::Filter, &shared, &Cel::all(inner))).named(&name);
        all.push(Objection {
            fails: Cel::all(outer).and(&offenders.each(Loop::Exists, |_| true.into())),
            message: message.substitute(&shared, &first(&offenders)),
        });
    }
    Ok(all)
}
