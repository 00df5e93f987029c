//! `format` on strings, as version 2 of the strings library has it.

use super::to_text;
use crate::lang::cel::value::Evaluated;
use crate::lang::cel::value::Value::{self, *};
use crate::lang::{Fault, Meter};

const MAX_PRECISION: usize = 400;

pub fn format(text: &str, arguments: &[Value], meter: &Meter) -> Evaluated<String> {
    let (mut written, mut rest, mut arguments) = (String::new(), text, arguments.iter());
    while let Some((before, clause)) = rest.split_once('%') {
        written += before;
        if let Some(after) = clause.strip_prefix('%') {
            written.push('%');
            rest = after;
            continue;
        }
        let digits = clause.strip_prefix('.').map(|it| it.split_at(it.bytes().take_while(u8::is_ascii_digit).count()));
        let (precision, after) = digits.unwrap_or(("6", clause));
        let precision = precision.parse().ok().filter(|it| *it <= MAX_PRECISION).ok_or_else(unformattable)?;
        let mut after = after.chars();
        written += &clause_of(after.next(), precision, arguments.next().ok_or_else(unformattable)?, meter)?;
        rest = after.as_str();
    }
    Ok(written + rest)
}

fn unformattable() -> Fault {
    Fault::error("a formatting clause does not fit its argument")
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn clause_of(verb: Option<char>, precision: usize, value: &Value, meter: &Meter) -> Evaluated<String> {
    let whole = match *value {
        Int(number) => Some((if number < 0 { "-" } else { "" }, number.unsigned_abs())),
        Uint(number) => Some(("", number)),
        _ => None,
    };
    Ok(match (verb.ok_or_else(unformattable)?, value, whole) {
        ('s', List(_) | Map(_) | Type(_), _) => literal(value, meter)?,
        ('s', Ip(_) | Cidr(_), _) => return Err(unformattable()),
        ('s', ..) | ('d', _, Some(_)) => to_text(value)?.into(),
        ('b', Bool(value), _) => u8::from(*value).to_string(),
        ('b', _, Some((sign, number))) => format!("{sign}{number:b}"),
        ('o', _, Some((sign, number))) => format!("{sign}{number:o}"),
        ('x', _, Some((sign, number))) => format!("{sign}{number:x}"),
        ('x', Str(text), _) => hex(text.as_bytes()),
        ('x', Bytes(bytes), _) => hex(bytes),
        ('X', ..) => clause_of(Some('x'), precision, value, meter)?.to_ascii_uppercase(),
        ('f', Double(number), _) if number.is_finite() => grouped(&format!("{number:.precision$}")),
        ('f' | 'e', Double(_) | Str(_), _) => return Err(Fault::needs("the number formats of Go's locales")),
        _ => return Err(unformattable()),
    })
}

/// With commas between thousands.
fn grouped(number: &str) -> String {
    let mut written = number.to_owned();
    let first = usize::from(number.starts_with('-'));
    for at in (first + 1..=number.find('.').unwrap_or(number.len())).rev().step_by(3).skip(1) {
        written.insert(at, ',');
    }
    written
}

/// How a value is written inside a list or a map.
fn literal(value: &Value, meter: &Meter) -> Evaluated<String> {
    Ok(match value {
        Str(text) => quoted(text),
        Bytes(_) => format!("b{}", quoted(&to_text(value)?)),
        Double(number) if number.is_finite() => format!("{number:.6}"),
        Double(_) => quoted(&to_text(value)?),
        Timestamp(_) => format!("timestamp({})", quoted(&to_text(value)?)),
        Duration(_) => format!("duration({})", quoted(&to_text(value)?)),
        Type(name) => (*name).to_owned(),
        List(list) => {
            let items: Evaluated<Vec<_>> = list.iter(meter).map(|item| literal(&item?, meter)).collect();
            format!("[{}]", items?.join(", "))
        }
        Map(map) => {
            let entry = |(key, value)| Ok(format!("{}:{}", literal(&key, meter)?, literal(&value, meter)?));
            let mut entries = map.iter(meter).map(|it| entry(it?)).collect::<Evaluated<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        _ => to_text(value)?.into(),
    })
}

pub fn quoted(text: &str) -> String {
    let mut written = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character).and_then(|at| "abfnrtv\\\"".chars().nth(at)) {
            Some(letter) => written.extend(['\\', letter]),
            None => written.push(character),
        }
    }
    written + "\""
}
