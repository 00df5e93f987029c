//! Strings and regular expressions. Positions count characters, not bytes.

use super::{Answer, Call, format};
use crate::lang::cel::value::Evaluated;
use crate::lang::cel::value::Value::{self, *};
use crate::lang::{Fault, regex};

pub fn call(call: &Call) -> Answer {
    let meter = call.meter;
    Ok(Some(match call.parts() {
        ("", "contains", [Str(text), Str(part)]) => Bool(text.contains(part.as_str())),
        ("", "startsWith", [Str(text), Str(part)]) => Bool(text.starts_with(part.as_str())),
        ("", "endsWith", [Str(text), Str(part)]) => Bool(text.ends_with(part.as_str())),
        ("", "matches", [Str(text), Str(pattern)]) => Bool(regex(pattern)?.is_match(text)),
        ("", "find", [Str(text), Str(pattern)]) => Value::text(regex(pattern)?.find(text).map_or("", |it| it.as_str())),
        ("", "findAll", [Str(text), Str(pattern), most @ ..]) => {
            Value::list(regex(pattern)?.find_iter(text).take(limit(most)?).map(|it| Value::text(it.as_str())))
        }
        ("", "charAt", [Str(text), Int(index)]) => Str(text[offset(text, *index)?..].chars().take(1).collect()),
        ("", "indexOf", [Str(text), Str(part)]) => position(text, text.find(part.as_str())),
        ("", "lastIndexOf", [Str(text), Str(part)]) => position(text, text.rfind(part.as_str())),
        ("", "indexOf" | "lastIndexOf", [Str(text), Str(part), Int(from)]) => match offset(text, *from) {
            Err(fault) if *from < 0 => return Err(fault),
            start if part.is_empty() => position(text, Some(start.unwrap_or(text.len()))),
            Ok(start) if call.name == "indexOf" => {
                position(text, text[start..].find(part.as_str()).map(|at| start + at))
            }
            Ok(start) if start < text.len() => {
                position(text, text[..text.floor_char_boundary(start + part.len())].rfind(part.as_str()))
            }
            _ => Int(-1),
        },
        ("", "lowerAscii", [Str(text)]) => Value::text(text.to_ascii_lowercase()),
        ("", "upperAscii", [Str(text)]) => Value::text(text.to_ascii_uppercase()),
        ("", "trim", [Str(text)]) => Value::text(text.trim()),
        ("", "reverse", [Str(text)]) => Str(text.chars().rev().collect()),
        ("", "replace", [Str(text), Str(old), Str(new), most @ ..]) => {
            meter.spend(text.matches(old.as_str()).take(limit(most)?).count().saturating_mul(new.len()) / 10)?;
            Value::text(text.replacen(old.as_str(), new, limit(most)?))
        }
        ("", "split", [Str(text), Str(separator), most @ ..]) if separator.is_empty() => {
            let mut starts: Vec<usize> = text.char_indices().map(|(at, _)| at).take(limit(most)?).collect();
            starts.push(text.len());
            Value::list(starts.windows(2).map(|ends| Value::text(&text[ends[0]..ends[1]])))
        }
        ("", "split", [Str(text), Str(separator), most @ ..]) => {
            Value::list(text.splitn(limit(most)?, separator.as_str()).map(Value::text))
        }
        ("", "substring", [Str(text), Int(start)]) => Value::text(&text[offset(text, *start)?..]),
        ("", "substring", [Str(text), Int(start), Int(end)]) => {
            let part = text.get(offset(text, *start)?..offset(text, *end)?);
            Value::text(
                part.ok_or_else(|| Fault::error(format!("invalid substring range. start: {start}, end: {end}")))?,
            )
        }
        ("", "join", [List(list), separator @ ..]) => {
            let (items, separator) = (list.items(meter)?, separator.first().map_or(Ok(""), Value::as_str)?);
            meter.spend(items.len().saturating_mul(separator.len()) / 10)?;
            Value::text(items.iter().map(Value::as_str).collect::<Evaluated<Vec<_>>>()?.join(separator))
        }
        ("", "format", [Str(text), List(list)]) => Value::text(format::format(text, &list.items(meter)?, meter)?),
        ("strings", "quote", [Str(text)]) => Value::text(format::quoted(text)),
        ("jsonpatch", "escapeKey", [Str(text)]) => Value::text(text.replace('~', "~0").replace('/', "~1")),
        _ => return Ok(None),
    }))
}

/// A last argument that limits a count, unless it is missing or negative.
fn limit(argument: &[Value]) -> Evaluated<usize> {
    match argument {
        [] => Ok(usize::MAX),
        [Int(most)] => Ok((*most).try_into().unwrap_or(usize::MAX)),
        _ => Err(super::no_overload()),
    }
}

fn offset(text: &str, index: i64) -> Evaluated<usize> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    let found = index.try_into().ok().and_then(|index| offsets.nth(index));
    found.ok_or_else(|| Fault::error(format!("index out of range: {index}")))
}

fn position(text: &str, offset: Option<usize>) -> Value {
    Int(offset.map_or(-1, |offset| text[..offset].chars().count() as i64))
}
