//! Builds nodes, and works out what can be known of them at once.

use smallvec::{SmallVec, smallvec};

use super::{Cel, Loop, Op, Parts, logic};
use crate::kube::Quantity;
use crate::lang::{Order, regex};

impl Cel {
    pub fn new(op: Op, parts: impl IntoIterator<Item = Cel>) -> Cel {
        let parts: Parts = parts.into_iter().collect();
        folded(&op, &parts).unwrap_or_else(|| Cel::raw(op, parts))
    }
}

fn folded(op: &Op, parts: &[Cel]) -> Option<Cel> {
    Some(match (op, parts) {
        (Op::And | Op::Or, _) => logic::junction(*op == Op::And, parts),
        (Op::Not, [inner]) => !inner,
        (Op::Present, [path]) => match path.prefixes().find(|it| it.is_optional_step()) {
            Some(optional) => Cel::raw(Op::Present, smallvec![optional.clone()]),
            None => true.into(),
        },
        (Op::OrValue, [path, _]) if !path.prefixes().any(Cel::is_optional_step) => path.clone(),
        (Op::Truth | Op::Dyn | Op::Keys, [value]) if value.is_literal() => value.clone(),
        (Op::Equal, [left, right]) => equal(left, right)?,
        (Op::Ordered(order), [left, right]) => ordered(*order, left, right)?,
        (Op::In, [item, list]) if item.is_literal() && list.is_literal() => list.parts().contains(item).into(),
        (Op::If, [condition, then, otherwise]) => match (condition.op(), then.op(), otherwise.op()) {
            (Op::Bool(truth), ..) => if *truth { then } else { otherwise }.clone(),
            _ if then == otherwise => then.clone(),
            (Op::Not, ..) => (!condition).choose(otherwise, then),
            (Op::Present, ..) if *condition == then.present() && otherwise.is_literal() => then.or_value(otherwise),
            _ => return None,
        },
        (Op::Add, _) => sum(parts),
        (Op::Call(name) | Op::Method(name), _) => called(name, parts)?,
        _ => return None,
    })
}

fn equal(left: &Cel, right: &Cel) -> Option<Cel> {
    Some(match (left.as_number(), right.as_number()) {
        (Some(left), Some(right)) => (left == right).into(),
        _ if left.is_literal() && right.is_literal() || left == right => (left == right).into(),
        _ if left.is_literal() => right.equals(left),
        (_, Some(0.0)) => !positive(left)?,
        _ => return None,
    })
}

fn ordered(order: Order, left: &Cel, right: &Cel) -> Option<Cel> {
    Some(match (order, left.as_number(), right.as_number()) {
        (_, Some(left), Some(right)) => order.holds(&left, &right).into(),
        (_, Some(_), None) => right.with(Op::Ordered(order.flipped()), left),
        (Order::Greater, _, Some(0.0)) | (Order::AtLeast, _, Some(1.0)) => positive(left)?,
        (Order::AtMost, _, Some(0.0)) | (Order::Less, _, Some(1.0)) => !positive(left)?,
        _ => return None,
    })
}

/// Whether a count is above zero, said without counting.
fn positive(count: &Cel) -> Option<Cel> {
    let variable = Cel::fresh_variable();
    Some(match count.view() {
        (Op::Int(number @ 0..), _) => (*number > 0).into(),
        (Op::Add, parts) => Cel::one_of(parts.iter().map(positive).collect::<Option<Vec<_>>>()?),
        (Op::If, [condition, then, otherwise]) if otherwise.as_number() == Some(0.0) => condition.and(&positive(then)?),
        (Op::Call("size"), [list]) => match list.view() {
            (Op::Loop(Loop::Filter, _), [range, _]) => {
                range.looped(Loop::Exists, &variable, &list.body_with(&variable))
            }
            _ => list.each(Loop::Exists, |_| true.into()),
        },
        (Op::Method("sum"), [list]) if let (Op::Loop(Loop::Map, _), [range, _]) = list.view() => {
            range.looped(Loop::Exists, &variable, &positive(&list.body_with(&variable))?)
        }
        _ => return None,
    })
}

fn sum(parts: &[Cel]) -> Cel {
    let mut kept = Parts::new();
    for part in
        parts.iter().flat_map(|part| if *part.op() == Op::Add { part.parts() } else { std::slice::from_ref(part) })
    {
        let joined = kept.last().and_then(|last| match (last.op(), part.op()) {
            (Op::Str(left), Op::Str(right)) => Some(format!("{left}{right}").into()),
            (Op::Int(left), Op::Int(right)) => left.checked_add(*right).map(Cel::from),
            (Op::List, Op::List) => Some(Cel::list(last.parts().iter().chain(part.parts()))),
            _ => None,
        });
        kept.truncate(kept.len() - usize::from(joined.is_some()));
        kept.push(joined.unwrap_or_else(|| part.clone()));
    }
    let is_neutral = |part: &Cel| part.as_str() == Some("") || *part.op() == Op::Int(0) || *part == Cel::leaf(Op::List);
    let first = kept.first().cloned().unwrap_or(0.into());
    kept.retain(|part| !is_neutral(part));
    if kept.len() > 1 { Cel::raw(Op::Add, kept) } else { kept.pop().unwrap_or(first) }
}

fn called(name: &str, parts: &[Cel]) -> Option<Cel> {
    let amount = |cel: &Cel| {
        if let (Op::Call("quantity"), [text]) = cel.view() { Quantity::parse(text.as_str()?) } else { None }
    };
    let ops: SmallVec<[&Op; 4]> = parts.iter().map(Cel::op).collect();
    Some(match (name, &ops[..]) {
        ("startsWith", [Op::Str(text), Op::Str(start)]) => text.starts_with(start.as_str()).into(),
        ("endsWith", [Op::Str(text), Op::Str(end)]) => text.ends_with(end.as_str()).into(),
        ("contains", [Op::Str(text), Op::Str(part)]) => text.contains(part.as_str()).into(),
        ("matches", [Op::Str(text), Op::Str(pattern)]) => regex(pattern).ok()?.is_match(text).into(),
        ("upperAscii", [Op::Str(text)]) => text.to_ascii_uppercase().to_string().into(),
        ("lowerAscii", [Op::Str(text)]) => text.to_ascii_lowercase().to_string().into(),
        ("isQuantity", [Op::Str(text)]) => Quantity::parse(text).is_some().into(),
        ("string", [Op::Str(_) | Op::Call("string")]) | ("double", [Op::Double(_) | Op::Call("double")]) => {
            parts[0].clone()
        }
        ("string", [Op::Int(number)]) => number.to_string().into(),
        ("string", [Op::Bool(truth)]) => truth.to_string().into(),
        ("double", [Op::Int(number)]) => (*number as f64).into(),
        ("double", [Op::Str(text)]) => text.parse::<f64>().ok().filter(|it| it.is_finite())?.into(),
        ("size", [Op::List]) => (parts[0].parts().len() as i64).into(),
        ("size", [Op::Map]) => (parts[0].parts().len() as i64 / 2).into(),
        ("compareTo", [_, _]) => (amount(&parts[0])?.partial_cmp(&amount(&parts[1])?)? as i64).into(),
        _ => return None,
    })
}

/// `body` has the variable as `Bound(number)`.
pub(super) fn looped(kind: Loop, number: u32, range: &Cel, body: Cel) -> Cel {
    let is_empty = range.is_literal() && range.parts().is_empty();
    let is_list = *range.op() != Op::Keys;
    match kind {
        Loop::All if is_empty || body.is(true) => true.into(),
        Loop::Exists if is_empty || body.is(false) => false.into(),
        Loop::Filter | Loop::Map if is_empty || kind == Loop::Filter && body.is(false) => Cel::leaf(Op::List),
        Loop::Filter if is_list && body.is(true) => range.clone(),
        Loop::Map if is_list && *body.op() == Op::Bound(number) => range.clone(),
        _ => Cel::raw(Op::Loop(kind, number), smallvec![range.clone(), body]),
    }
}
