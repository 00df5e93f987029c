//! Sizes, conversions and optionals.

use super::{Answer, Call, invalid};
use crate::lang::cel::operators::overflow;
use crate::lang::cel::value::Value::{self, *};
use crate::lang::cel::value::{Evaluated, no_overload};
use crate::lang::{Fault, Meter};
use crate::source::Text;

pub fn call(call: &Call) -> Answer {
    Ok(Some(match call.parts() {
        ("", "size", [Str(text)]) => Int(text.chars().count() as i64),
        ("", "size", [Bytes(bytes)]) => Int(bytes.len() as i64),
        ("", "size", [List(list)]) => Int(list.len(call.meter)? as i64),
        ("", "size", [Map(map)]) => Int(map.len(call.meter)? as i64),
        ("", "type", [value]) => Type(value.type_name()),
        ("", "dyn", [value])
        | ("", "int", [value @ Int(_)])
        | ("", "uint", [value @ Uint(_)])
        | ("", "double", [value @ Double(_)])
        | ("", "bool", [value @ Bool(_)])
        | ("", "bytes", [value @ Bytes(_)]) => value.clone(),
        ("", "int", [Uint(value)]) => Int((*value).try_into().map_err(|_| overflow())?),
        ("", "int", [Double(value)]) if value.abs() < i64::MAX as f64 => Int(*value as i64),
        ("", "int", [Str(text)]) => Int(text.parse().map_err(|_| invalid("an integer"))?),
        ("", "int", [Timestamp(moment)]) => Int(moment.instant.as_nanosecond().div_euclid(1_000_000_000) as i64),
        ("", "int", [Duration(nanos)]) => Int(*nanos),
        ("", "uint", [Int(value)]) => Uint((*value).try_into().map_err(|_| overflow())?),
        ("", "uint", [Double(value)]) if (0.0..u64::MAX as f64).contains(value) => Uint(*value as u64),
        ("", "uint", [Str(text)]) => {
            Uint(text.parse().ok().filter(|_| !text.starts_with('+')).ok_or_else(|| invalid("an unsigned integer"))?)
        }
        ("", "int" | "uint", [Double(_)]) => return Err(overflow()),
        ("", "double", [Int(value)]) => Double(*value as f64),
        ("", "double", [Uint(value)]) => Double(*value as f64),
        ("", "double", [Str(text)]) => {
            let is_in_range = |value: &f64| !value.is_infinite() || text.contains(['i', 'I']);
            Double(text.parse().ok().filter(is_in_range).ok_or_else(|| invalid("a number"))?)
        }
        ("", "bool", [Str(text)]) => match text.as_str() {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Bool(true),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Bool(false),
            _ => return Err(invalid("a boolean")),
        },
        ("", "bytes", [Str(text)]) => Bytes(text.as_bytes().into()),
        ("", "string", [Null]) => return Err(no_overload()),
        ("", "string", [value]) => Str(to_text(value)?),
        ("optional", "of", [value]) => Value::optional(Some(value.clone())),
        ("optional", "ofNonZeroValue", [value]) => {
            Value::optional((!is_zero(value, call.meter)?).then(|| value.clone()))
        }
        ("optional", "none", []) => Optional(None),
        ("", "hasValue", [Optional(value)]) => Bool(value.is_some()),
        ("", "value", [value]) => value.as_optional()?.ok_or_else(|| Fault::error("optional.none() dereference"))?,
        _ => return Ok(None),
    }))
}

fn is_zero(value: &Value, meter: &Meter) -> Evaluated<bool> {
    Ok(match value {
        Null | Bool(false) | Int(0) | Uint(0) | Double(0.0) | Duration(0) => true,
        Str(text) => text.is_empty(),
        Bytes(bytes) => bytes.is_empty(),
        List(list) => list.len(meter)? == 0,
        Map(map) => map.len(meter)? == 0,
        _ => false,
    })
}

/// What `string()` gives.
pub fn to_text(value: &Value) -> Evaluated<Text> {
    Ok(match value {
        Str(text) => return Ok(text.clone()),
        Null => "null".to_owned(),
        Bool(value) => value.to_string(),
        Int(value) => value.to_string(),
        Uint(value) => value.to_string(),
        Double(value) => shortest(*value),
        Bytes(bytes) => str::from_utf8(bytes).map_err(|_| Fault::error("invalid UTF-8 in bytes"))?.to_owned(),
        Timestamp(moment) => moment.to_string(),
        Duration(nanos) => format!("{}s", crate::kube::Duration(*nanos).seconds()),
        Ip(address) => address.to_string(),
        Cidr(cidr) => cidr.to_string(),
        _ => return Err(no_overload()),
    }
    .into())
}

/// Go's `%g`.
fn shortest(value: f64) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        None if value.is_infinite() => if value > 0.0 { "+Inf" } else { "-Inf" }.to_owned(),
        _ => value.to_string(),
    }
}
