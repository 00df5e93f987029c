//! Lists and sets.

use std::cmp::Ordering;

use super::{Answer, Call};
use crate::lang::cel::value::Value::{self, *};
use crate::lang::cel::value::{self, Evaluated, all, any, no_overload};
use crate::lang::cel::{BinaryOperator, operators};
use crate::lang::{Fault, Meter};

pub fn call(call: &Call) -> Answer {
    let meter = call.meter;
    let covers = |list: &value::List, part: &value::List| all(part.iter(meter).map(|it| list.contains(&it?, meter)));
    Ok(Some(match call.parts() {
        ("sets", "contains", [List(list), List(part)]) => Bool(covers(list, part)?),
        ("sets", "equivalent", [List(left), List(right)]) => Bool(all([covers(left, right), covers(right, left)])?),
        ("sets", "intersects", [List(left), List(right)]) => {
            Bool(any(left.iter(meter).map(|item| right.contains(&item?, meter)))?)
        }
        ("", "indexOf" | "lastIndexOf", [List(list), wanted]) => {
            let mut found = -1;
            for (index, item) in (0..).zip(list.iter(meter)) {
                if item?.equals(wanted, meter)? && (found < 0 || call.name == "lastIndexOf") {
                    found = index;
                }
            }
            Int(found)
        }
        ("", "isSorted", [List(list)]) => {
            let is_in_order = |pair: &[Value]| pair[0].compare(&pair[1]) != Some(Ordering::Greater);
            Bool(comparable(list.items(meter)?)?.windows(2).all(is_in_order))
        }
        ("", "min", [List(list)]) => extreme(comparable(list.items(meter)?)?, Ordering::Less)?,
        ("", "max", [List(list)]) => extreme(comparable(list.items(meter)?)?, Ordering::Greater)?,
        ("", "sum", [List(list)]) => match list.items(meter)?.split_first() {
            None => Int(0),
            Some((first @ (Int(_) | Uint(_) | Double(_) | Duration(_)), rest)) => {
                rest.iter().try_fold(first.clone(), |sum, it| operators::apply(BinaryOperator::Add, &sum, it, meter))?
            }
            Some(_) => return Err(no_overload()),
        },
        ("", "first", [List(list)]) => Value::optional(list.get(0, meter)?),
        ("", "last", [List(list)]) => Value::optional(list.get(list.len(meter)?.saturating_sub(1), meter)?),
        ("optional", "unwrap", [List(list)]) | ("", "unwrapOpt", [List(list)]) => {
            let values: Evaluated<Vec<_>> = list.iter(meter).map(|item| item?.as_optional()).collect();
            Value::list(values?.into_iter().flatten())
        }
        ("", "reverse", [List(list)]) => Value::list(list.items(meter)?.into_iter().rev()),
        ("", "sort", [List(list)]) => {
            sorted_by_keys(list.items(meter)?.into_iter().map(|it| (it.clone(), it)).collect())?
        }
        ("", "slice", [List(list), Int(start), Int(end)]) => {
            let index = |at: &i64| usize::try_from(*at).unwrap_or(usize::MAX);
            let items = list.items(meter)?;
            Value::list(items.get(index(start)..index(end)).ok_or_else(|| Fault::error("cannot slice"))?.to_vec())
        }
        ("", "distinct", [List(list)]) => {
            let mut distinct: Vec<Value> = Vec::new();
            for item in list.items(meter)? {
                if !any(distinct.iter().map(|known| known.equals(&item, meter)))? {
                    distinct.push(item);
                }
            }
            Value::list(distinct)
        }
        ("", "flatten", [List(list)]) => Value::list(flattened(list, 1, meter)?),
        ("", "flatten", [List(list), Int(depth @ 0..)]) => Value::list(flattened(list, *depth, meter)?),
        ("lists", "range", [Int(end)]) => {
            meter.spend((*end).try_into().unwrap_or(0))?;
            Value::list((0..*end).map(Int))
        }
        _ => return Ok(None),
    }))
}

fn comparable(items: Vec<Value>) -> Evaluated<Vec<Value>> {
    if items.iter().all(|item| item.compare(item).is_some()) { Ok(items) } else { Err(no_overload()) }
}

pub fn extreme(items: Vec<Value>, wanted: Ordering) -> Evaluated {
    let better = |best: Value, item: Value| if item.compare(&best) == Some(wanted) { item } else { best };
    items.into_iter().reduce(better).ok_or_else(|| Fault::error("an empty list has no least or greatest item"))
}

pub fn sorted_by_keys(mut keyed: Vec<(Value, Value)>) -> Evaluated {
    if !keyed.iter().all(|(key, _)| key.type_name() == keyed[0].0.type_name() && key.compare(key).is_some()) {
        return Err(Fault::error("list elements must be comparable and have the same type"));
    }
    keyed.sort_by(|(left, _), (right, _)| left.compare(right).unwrap_or(Ordering::Equal));
    Ok(Value::list(keyed.into_iter().map(|(_, item)| item)))
}

fn flattened(list: &value::List, depth: i64, meter: &Meter) -> Evaluated<Vec<Value>> {
    let mut flat = Vec::new();
    for item in list.iter(meter) {
        match item? {
            List(inner) if depth > 0 => flat.extend(flattened(&inner, depth - 1, meter)?),
            item => flat.push(item),
        }
    }
    Ok(flat)
}
