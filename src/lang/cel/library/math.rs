//! The `math` library.

use std::cmp::Ordering;

use super::lists::extreme;
use super::{Answer, Call};
use crate::lang::cel::operators::overflow;
use crate::lang::cel::value::Value::*;
use crate::lang::cel::value::no_overload;

pub fn call(call: &Call) -> Answer {
    let ("math", name, arguments) = call.parts() else { return Ok(None) };
    let shift = |by: &i64| u32::try_from(*by).unwrap_or(u32::MAX);
    Ok(Some(match (name, arguments) {
        ("greatest" | "least", _) => {
            let numbers = if let [List(list)] = arguments { list.items(call.meter)? } else { arguments.to_vec() };
            if numbers.iter().any(|number| number.compare(&Int(0)).is_none()) {
                return Err(no_overload());
            }
            extreme(numbers, if name == "least" { Ordering::Less } else { Ordering::Greater })?
        }
        ("ceil", [Double(number)]) => Double(number.ceil()),
        ("floor", [Double(number)]) => Double(number.floor()),
        ("trunc", [Double(number)]) => Double(number.trunc()),
        ("round", [Double(number)]) => Double(number.round()),
        ("round", [Double(number), Int(places)]) => {
            let scale = 10f64.powf(*places as f64);
            Double((number * scale).round() / scale)
        }
        ("isInf", [Double(number)]) => Bool(number.is_infinite()),
        ("isNaN", [Double(number)]) => Bool(number.is_nan()),
        ("isFinite", [Double(number)]) => Bool(number.is_finite()),
        ("abs", [Int(number)]) => Int(number.checked_abs().ok_or_else(overflow)?),
        ("abs", [Uint(number)]) => Uint(*number),
        ("abs", [Double(number)]) => Double(number.abs()),
        ("sign", [Int(number)]) => Int(number.signum()),
        ("sign", [Uint(number)]) => Uint((*number).min(1)),
        ("sign", [Double(number)]) => Double(if *number == 0.0 { 0.0 } else { number.signum() }),
        ("sqrt", [Double(number)]) => Double(number.sqrt()),
        ("sqrt", [Int(number)]) => Double((*number as f64).sqrt()),
        ("sqrt", [Uint(number)]) => Double((*number as f64).sqrt()),
        ("bitAnd", [Int(left), Int(right)]) => Int(left & right),
        ("bitAnd", [Uint(left), Uint(right)]) => Uint(left & right),
        ("bitOr", [Int(left), Int(right)]) => Int(left | right),
        ("bitOr", [Uint(left), Uint(right)]) => Uint(left | right),
        ("bitXor", [Int(left), Int(right)]) => Int(left ^ right),
        ("bitXor", [Uint(left), Uint(right)]) => Uint(left ^ right),
        ("bitNot", [Int(number)]) => Int(!number),
        ("bitNot", [Uint(number)]) => Uint(!number),
        ("bitShiftLeft", [Int(number), Int(by @ 0..)]) => Int(number.unbounded_shl(shift(by))),
        ("bitShiftLeft", [Uint(number), Int(by @ 0..)]) => Uint(number.unbounded_shl(shift(by))),
        ("bitShiftRight", [Int(number), Int(by @ 0..)]) => {
            Int(number.cast_unsigned().unbounded_shr(shift(by)).cast_signed())
        }
        ("bitShiftRight", [Uint(number), Int(by @ 0..)]) => Uint(number.unbounded_shr(shift(by))),
        _ => return Err(no_overload()),
    }))
}
