//! Operators, selection and indexing.

use super::BinaryOperator::{self, *};
use super::value::{Evaluated, Value, no_overload};
use crate::lang::{Fault, Meter};

pub fn overflow() -> Fault {
    Fault::error("integer overflow")
}

pub fn negate(value: Value) -> Evaluated {
    match value {
        Value::Int(value) => value.checked_neg().map(Value::Int).ok_or_else(overflow),
        Value::Double(value) => Ok(Value::Double(-value)),
        _ => Err(no_overload()),
    }
}

/// `operand[key]`. After one step with `?`, every later one is optional too.
pub fn member(operand: &Value, key: &Value, optional: bool, meter: &Meter) -> Evaluated {
    let found = match operand {
        Value::Optional(Some(inner)) => return member(inner, key, true, meter),
        Value::Optional(None) => return Ok(Value::Optional(None)),
        Value::Map(map) => map.get(key, meter)?,
        Value::List(list) => {
            let index = match *key {
                Value::Int(index) => index,
                Value::Uint(index) => index.try_into().unwrap_or(-1),
                Value::Double(index) if index.fract() == 0.0 => index as i64,
                _ => return Err(Fault::error(format!("unsupported index type '{}' in list", key.type_name()))),
            };
            match list.get(index.try_into().unwrap_or(usize::MAX), meter)? {
                None if !optional => return Err(Fault::error(format!("index out of bounds: {index}"))),
                found => found,
            }
        }
        _ => None,
    };
    match found {
        _ if optional => Ok(Value::optional(found)),
        Some(value) => Ok(value),
        None => Err(Fault::error(format!("no such key: {}", super::library::to_text(key).unwrap_or_default()))),
    }
}

pub fn apply(operator: BinaryOperator, left: &Value, right: &Value, meter: &Meter) -> Evaluated {
    let order = || meter.spend(left.weight()).and(left.compare(right).ok_or_else(no_overload));
    Ok(Value::Bool(match (operator, right) {
        (Equal, _) => left.equals(right, meter)?,
        (NotEqual, _) => !left.equals(right, meter)?,
        (Less, _) => order()?.is_lt(),
        (LessOrEqual, _) => order()?.is_le(),
        (Greater, _) => order()?.is_gt(),
        (GreaterOrEqual, _) => order()?.is_ge(),
        (In, Value::List(list)) => list.contains(left, meter)?,
        (In, Value::Map(map)) => map.get(left, meter)?.is_some(),
        (In, _) => return Err(no_overload()),
        _ => return arithmetic(operator, left, right, meter),
    }))
}

fn arithmetic(operator: BinaryOperator, left: &Value, right: &Value, meter: &Meter) -> Evaluated {
    use Value::*;
    meter.spend(left.weight() + right.weight())?;
    Ok(match (operator, left, right) {
        (Remainder, Int(i64::MIN), Int(-1)) => return Err(overflow()),
        (_, Int(left), Int(right)) => Int(whole(operator, *left, *right)?),
        (_, Uint(left), Uint(right)) => Uint(whole(operator, *left, *right)?),
        (Add, Double(left), Double(right)) => Double(left + right),
        (Subtract, Double(left), Double(right)) => Double(left - right),
        (Multiply, Double(left), Double(right)) => Double(left * right),
        (Divide, Double(left), Double(right)) => Double(left / right),
        (Add, Str(left), Str(right)) => Str(left.clone() + right.as_str()),
        (Add, Bytes(left), Bytes(right)) => Bytes([&left[..], right].concat().into()),
        (Add, List(left), List(right)) => {
            Value::list(left.iter(meter).chain(right.iter(meter)).collect::<Evaluated<Vec<_>>>()?)
        }
        (Add | Subtract, Duration(left), Duration(right)) => Duration(whole(operator, *left, *right)?),
        (Add, Timestamp(moment), Duration(nanos)) | (Add, Duration(nanos), Timestamp(moment)) => {
            moment.shifted(i128::from(*nanos))?
        }
        (Subtract, Timestamp(moment), Duration(nanos)) => moment.shifted(-i128::from(*nanos))?,
        (Subtract, Timestamp(left), Timestamp(right)) => {
            Duration((left.instant.as_nanosecond() - right.instant.as_nanosecond()).try_into().map_err(|_| overflow())?)
        }
        _ => return Err(no_overload()),
    })
}

fn whole<T: Into<i128> + TryFrom<i128>>(operator: BinaryOperator, left: T, right: T) -> Evaluated<T> {
    let (left, right): (i128, i128) = (left.into(), right.into());
    let exact = match operator {
        Add => left + right,
        Subtract => left - right,
        Multiply => left.saturating_mul(right),
        Divide => left.checked_div(right).ok_or_else(|| Fault::error("division by zero"))?,
        _ => left.checked_rem(right).ok_or_else(|| Fault::error("modulus by zero"))?,
    };
    exact.try_into().map_err(|_| overflow())
}
