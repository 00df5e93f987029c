//! Rego's own functions. One that is given a value of the wrong type is undefined.

use super::input::list;
use super::rules::{Results, Solver, one, or_else};
use crate::convert::Decline;
use crate::convert::cel::{Cel, Op};
use crate::convert::text::concat;
use crate::convert::value::{Scalar, Sequence, Sort, Value};
use crate::kube::Type;
use crate::lang::regex;

/// The functions all of whose arguments are strings.
#[rustfmt::skip]
const ON_STRINGS: [&str; 13] = [
    "startswith", "endswith", "contains", "regex.match", "re_match", "lower", "upper", "trim_space", "trim", "trim_prefix",
    "trim_suffix", "replace", "split",
];

/// Each test of a type, with the names that CEL has for it.
const TYPES: [(&str, &[&str]); 6] = [
    ("is_string", &["string"]),
    ("is_number", &["int", "double"]),
    ("is_boolean", &["bool"]),
    ("is_array", &["list"]),
    ("is_object", &["map"]),
    ("is_null", &["null_type"]),
];

fn text_of(value: &Value) -> Option<Cel> {
    value.as_scalar().filter(Scalar::may_be_string).map(|text| text.cel)
}

impl<'a> Solver<'_, 'a> {
    pub fn built_in(&self, name: &str, arguments: &[Value<'a>]) -> Results<'a> {
        let undefined = || Ok(Sequence::default());
        match (name, arguments) {
            _ if ON_STRINGS.contains(&name) => {
                let texts: Option<Vec<Cel>> = arguments.iter().map(|it| Some(self.settle(&text_of(it)?))).collect();
                texts.map_or_else(undefined, |texts| on_strings(name, &texts))
            }
            (_, [value]) if let Some((_, types)) = TYPES.iter().find(|(test, _)| *test == name) => {
                one(Scalar::truth(Cel::one_of(types.iter().map(|wanted| has_type(value, wanted)))))
            }
            ("count", [value]) => self.count(value)?.map_or_else(undefined, |count| one(Scalar::new(Sort::Int, count))),
            ("sprintf", [Value::Scalar(format), Value::List(values)])
                if let Some((format, values)) = format.cel.as_str().zip(values.fixed()) =>
            {
                one(Scalar::text(self.formatted(format, &values)?))
            }
            ("concat", [glue, Value::List(items) | Value::Set(items)]) if let Some(glue) = text_of(glue) => {
                one(Scalar::text(
                    match items.fixed().and_then(|it| it.into_iter().map(text_of).collect::<Option<Vec<_>>>()) {
                        Some(texts) if matches!(arguments[1], Value::List(_)) => {
                            concat(texts.into_iter().flat_map(|text| [glue.clone(), text]).skip(1))
                        }
                        _ => items.cel()?.method("join", [glue]),
                    },
                ))
            }
            ("strings.any_prefix_match" | "strings.any_suffix_match", [texts, ends]) => {
                let method = if name.contains("prefix") { "startsWith" } else { "endsWith" };
                let all = |value: &Value<'a>| {
                    if text_of(value).is_some() { one(value.clone()) } else { self.members_of(value) }
                };
                let fits = |text: &Value, end: &Value| {
                    Ok(text_of(text).zip(text_of(end)).map_or(false.into(), |(text, end)| text.method(method, [end])))
                };
                one(Scalar::truth(all(texts)?.exists(&mut |text| all(ends)?.exists(&mut |end| fits(text, end)))?))
            }
            ("object.get", [Value::Object(_) | Value::Record(_), key, default]) => {
                let path = if let Value::List(path) = key { path.fixed() } else { Some(vec![key]) };
                let path = path.ok_or_else(|| Decline::new("it computes a path"))?;
                let step = |found: Sequence<'a>, key: &Value<'a>| found.flat_map(&mut |of| self.look_up(of, key));
                or_else(path.into_iter().try_fold(list([arguments[0].clone()]), step)?, || one(default.clone()))
            }
            ("object.get", [_, _, _]) => undefined(),
            ("object.keys", [Value::Object(object)]) => {
                one(Value::Set(object.entries(|key, _| Scalar::text(key).into())))
            }
            ("array.concat", [left, right]) => match left.as_list().zip(right.as_list()) {
                Some((left, right)) => one(Sequence([left.0, right.0].concat())),
                None => undefined(),
            },
            ("any" | "all", [values]) => {
                let (values, truth) = (self.members_of(values)?, Scalar::truth(true).into());
                let mut test = |value: &Value<'a>| self.equal(value, &truth);
                one(Scalar::truth(if name == "any" { values.exists(&mut test)? } else { values.all(&mut test)? }))
            }
            ("set", []) => one(Value::Set(Sequence::default())),
            ("print" | "trace", _) => one(Scalar::truth(true)),
            _ => Err(Decline::new(format!("it calls `{name}` in a way that is not translated"))),
        }
    }
}

fn has_type(value: &Value, wanted: &'static str) -> Cel {
    let own = match value {
        Value::Object(object) if matches!(object.schema.kind(), Type::Any) => return object.cel.has_type(wanted),
        Value::Scalar(scalar) => match scalar.sort {
            Sort::Loose => return scalar.cel.has_type(wanted),
            Sort::Text | Sort::Quantity => "string",
            Sort::Int | Sort::Double => "int",
            Sort::Bool => "bool",
        },
        Value::List(_) => "list",
        Value::Object(_) | Value::Record(_) => "map",
        Value::Null => "null_type",
        _ => "",
    };
    (own == wanted).into()
}

fn on_strings<'a>(name: &str, texts: &[Cel]) -> Results<'a> {
    let (truth, text) = (|cel: Cel| one(Scalar::truth(cel)), |cel: Cel| one(Scalar::text(cel)));
    let known: Vec<&str> = texts.iter().filter_map(Cel::as_str).collect();
    let size =
        |cel: &Cel| cel.as_str().map_or(Cel::call("size", [cel.clone()]), |it| (it.chars().count() as i64).into());
    match (name, texts, &known[..]) {
        ("trim", [_, _], [whole, cut]) => text(whole.trim_matches(|it| cut.contains(it)).into()),
        ("trim_prefix", [_, _], [whole, start]) => text(whole.strip_prefix(start).unwrap_or(whole).into()),
        ("trim_suffix", [_, _], [whole, end]) => text(whole.strip_suffix(end).unwrap_or(whole).into()),
        ("replace", [_, _, _], [whole, old, new]) if whole.len().saturating_mul(new.len()) < 1 << 16 => {
            text(whole.replace(old, new).into())
        }
        ("split", [_, _], [whole, glue]) if !glue.is_empty() => {
            one(list(whole.split(glue).map(|it| Scalar::text(it).into())))
        }
        ("startswith", [whole, part], _) => truth(whole.method("startsWith", [part.clone()])),
        ("endswith", [whole, part], _) => truth(whole.method("endsWith", [part.clone()])),
        ("contains", [whole, part], _) => truth(whole.method("contains", [part.clone()])),
        ("regex.match" | "re_match", [pattern, whole], _) if pattern.as_str().is_some_and(|it| regex(it).is_ok()) => {
            truth(whole.method("matches", [pattern.clone()]))
        }
        ("lower", [whole], _) => text(whole.method("lowerAscii", [])),
        ("upper", [whole], _) => text(whole.method("upperAscii", [])),
        ("trim_space", [whole], _) => text(whole.method("trim", [])),
        ("trim_prefix", [whole, start], _) => {
            text(whole.method("startsWith", [start.clone()]).choose(whole.method("substring", [size(start)]), whole))
        }
        ("trim_suffix", [whole, end], _) => {
            let start = whole.method("substring", [0.into(), size(whole).with(Op::Arithmetic("-"), size(end))]);
            text(whole.method("endsWith", [end.clone()]).choose(start, whole))
        }
        ("replace", [whole, old, new], _) => text(whole.method("replace", [old.clone(), new.clone()])),
        ("split", [whole, glue], _) => {
            one(Sequence::over(&whole.method("split", [glue.clone()]), |it| Scalar::text(it).into()))
        }
        _ => Err(Decline::new(format!("it calls `{name}` in a way that is not translated"))),
    }
}
