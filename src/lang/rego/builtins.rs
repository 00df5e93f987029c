//! The functions that regorus lacks, or has otherwise than OPA. `None` is undefined.

use std::cell::Cell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regorus::Value;

use crate::lang::regex;

type Function = fn(&[Value]) -> Option<Value>;

/// The most items or bytes that one call may make, since regorus looks at the time only between calls.
const MAX_SIZE: usize = 1 << 20;

thread_local! {
    /// An error would be lost on its way out of a function.
    pub static WAS_TOO_LARGE: Cell<bool> = const { Cell::new(false) };
}

/// Each with its number of arguments.
pub const ALL: [(&str, u8, Function); 12] = [
    ("re_match", 2, is_match),
    ("regex.match", 2, is_match),
    ("any", 1, |arguments| Some(members(arguments.first()?)?.contains(&&Value::Bool(true)).into())),
    ("all", 1, |arguments| Some(members(arguments.first()?)?.iter().all(|it| **it == Value::Bool(true)).into())),
    ("to_number", 1, to_number),
    ("sprintf", 2, sprintf),
    ("concat", 2, concat),
    ("numbers.range", 2, range),
    ("base64.encode", 1, |arguments| Some(STANDARD.encode(text(arguments.first()?)?).into())),
    ("base64.decode", 1, |arguments| {
        Some(String::from_utf8_lossy(&STANDARD.decode(text(arguments.first()?)?).ok()?).as_ref().into())
    }),
    ("semver.is_valid", 1, |arguments| Some(version(arguments.first()?).is_some().into())),
    ("semver.compare", 2, |arguments| {
        Some((version(arguments.first()?)?.cmp_precedence(&version(arguments.get(1)?)?) as i64).into())
    }),
];

fn text(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn members(value: &Value) -> Option<Vec<&Value>> {
    match value {
        Value::Array(items) => Some(items.iter().collect()),
        Value::Set(items) => Some(items.iter().collect()),
        _ => None,
    }
}

fn afford(size: usize) -> Option<()> {
    WAS_TOO_LARGE.set(WAS_TOO_LARGE.get() || size > MAX_SIZE);
    (size <= MAX_SIZE).then_some(())
}

fn version(value: &Value) -> Option<semver::Version> {
    text(value)?.parse().ok()
}

fn is_match(arguments: &[Value]) -> Option<Value> {
    Some(regex(text(arguments.first()?)?).ok()?.is_match(text(arguments.get(1)?)?).into())
}

/// Go also reads `010`, `+1` and `.5`.
fn to_number(arguments: &[Value]) -> Option<Value> {
    match arguments.first()? {
        Value::String(text) => {
            let fraction = || text.parse::<f64>().ok().filter(|it| it.is_finite()).map(Value::from);
            text.parse::<i64>().ok().map(Value::from).or_else(fraction)
        }
        Value::Null => Some(0_i64.into()),
        Value::Bool(truth) => Some(i64::from(*truth).into()),
        number @ Value::Number(_) => Some(number.clone()),
        _ => None,
    }
}

fn concat(arguments: &[Value]) -> Option<Value> {
    let separator = text(arguments.first()?)?;
    let parts: Vec<&str> = members(arguments.get(1)?)?.into_iter().map(text).collect::<Option<_>>()?;
    afford(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Some(parts.join(separator).into())
}

fn range(arguments: &[Value]) -> Option<Value> {
    let (first, last) = (arguments.first()?.as_i64().ok()?, arguments.get(1)?.as_i64().ok()?);
    afford(first.abs_diff(last).try_into().unwrap_or(usize::MAX))?;
    let mut numbers: Vec<Value> = (first.min(last)..=first.max(last)).map(Value::from).collect();
    if first > last {
        numbers.reverse();
    }
    Some(numbers.into())
}

/// A value as Rego writes it.
fn term(value: &Value) -> String {
    let listed = |terms: Vec<String>| terms.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", listed(items.iter().map(term).collect())),
        Value::Set(items) if items.is_empty() => "set()".to_owned(),
        Value::Set(items) => format!("{{{}}}", listed(items.iter().map(term).collect())),
        Value::Object(entries) => {
            format!("{{{}}}", listed(entries.iter().map(|(key, it)| format!("{}: {}", term(key), term(it))).collect()))
        }
        scalar => serde_json::to_string(scalar).unwrap_or_default(),
    }
}

/// Like Go's, it writes its complaints into the text, where regorus would drop the violation.
fn sprintf(arguments: &[Value]) -> Option<Value> {
    let [Value::String(format), Value::Array(values)] = arguments else { return None };
    let plain = |value: &Value| text(value).map_or_else(|| term(value), str::to_owned);
    let type_name = |value: &Value| match value {
        Value::Number(_) if value.as_i64().is_ok() => "int",
        Value::Number(_) => "float64",
        _ => "string",
    };
    let typed = |value: &Value| format!("{}={}", type_name(value), plain(value));
    let (mut written, mut rest, mut values) = (String::new(), &**format, values.iter());
    while let Some((before, clause)) = rest.split_once('%') {
        let (flags, after) = clause.split_at(clause.find(|it| !"+-# .0123456789".contains(it)).unwrap_or(clause.len()));
        let (width, precision) = flags.trim_start_matches(['+', '-', '#', ' ']).split_once('.').unwrap_or((flags, "6"));
        let (precision, width): (u8, u8) =
            (precision.parse().unwrap_or(0), width.trim_start_matches('-').parse().unwrap_or(0));
        let (precision, width) = (usize::from(precision), usize::from(width));
        let mut after = after.chars();
        let piece = match after.next() {
            None => "%!(NOVERB)".to_owned(),
            Some('%') => "%".to_owned(),
            Some(verb) => match values.next().map(|value| (verb, type_name(value), value)) {
                None => format!("%!{verb}(MISSING)"),
                Some(('v', _, value) | ('s', "string", value) | ('d', "int", value) | ('g', "float64", value)) => {
                    plain(value)
                }
                Some(('q', "string", value)) => term(&plain(value).into()),
                Some(('f', "float64", value)) => format!("{:.precision$}", value.as_f64().ok()?),
                Some(('x', "int", value)) => format!("{:x}", value.as_i64().ok()?),
                Some((.., value)) => format!("%!{verb}({})", typed(value)),
            },
        };
        written += before;
        written += &match flags.chars().next() {
            Some('-') => format!("{piece:<width$}"),
            Some('0') => format!("{piece:0>width$}"),
            _ => format!("{piece:>width$}"),
        };
        afford(written.len())?;
        rest = after.as_str();
    }
    let extra: Vec<String> = values.map(typed).collect();
    let complaint = if extra.is_empty() { String::new() } else { format!("%!(EXTRA {})", extra.join(", ")) };
    Some((written + rest + &complaint).into())
}
