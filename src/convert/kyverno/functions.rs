//! The JMESPath functions that have a counterpart in CEL.

use super::Translator;
use super::query::{checked, equal, number, values};
use crate::convert::cel::{Cel, Op, Step};
use crate::convert::text::{NUMBER, concat, fits, fits_regex};
use crate::convert::value::{Cases, Object, Scalar, Sequence, Sort, Value};
use crate::convert::{Decline, Dialect, Translated};
use crate::kube::{Quantity, Type};
use crate::lang::jmespath::Query;
use crate::lang::regex;

impl<'a> Translator<'a> {
    pub(super) fn call(&self, name: &str, arguments: &[Query], current: &Value<'a>) -> Translated<Cases<'a>> {
        if let ("map", [Query::Reference(each), list]) = (name, arguments) {
            return self.lenient(list, current)?.then(|list| match list.as_list() {
                Some(list) => checked(&list.flat_map(&mut |item| Ok(Sequence::of(self.lenient(each, item)?)))?),
                None => Ok(Value::Error.into()),
            });
        } else if arguments.iter().any(|argument| matches!(argument, Query::Reference(_))) {
            return Err(unknown(name));
        }
        let arguments =
            arguments.iter().map(|argument| self.lenient(argument, current)).collect::<Translated<Vec<_>>>()?;
        let is_arithmetic = matches!(name, "add" | "subtract" | "multiply" | "divide");
        let arguments = if is_arithmetic {
            arguments.iter().map(Cases::with_one_string).collect::<Translated<_>>()?
        } else {
            arguments
        };
        self.in_each_case(name, &arguments, &[])
    }

    fn in_each_case(&self, name: &str, arguments: &[Cases<'a>], chosen: &[Value<'a>]) -> Translated<Cases<'a>> {
        self.spend()?;
        match arguments.get(chosen.len()) {
            Some(next) => {
                next.then(|value| self.in_each_case(name, arguments, &[chosen, std::slice::from_ref(value)].concat()))
            }
            // A function that is given the wrong types ends in an error.
            None => Ok(self.apply(name, chosen)?.unwrap_or(Value::Error.into())),
        }
    }

    fn apply(&self, name: &str, arguments: &[Value<'a>]) -> Translated<Option<Cases<'a>>> {
        let first = arguments.first().unwrap_or(&Value::Null);
        let list = |list: Option<Sequence<'a>>| Ok(list.map(Cases::from));
        Ok(Some(match (name, arguments) {
            ("length", [Value::Scalar(text)]) if text.is_string() => count(Cel::call("size", [text.cel.clone()])),
            ("length", [Value::Object(any)]) if first.as_scalar().is_some() => {
                count(Cel::call("size", [any.cel.clone()]))
            }
            ("length", [_]) => return Ok(first.as_list().or(values(first)?).map(|items| count(items.count()))),
            ("contains", [Value::List(items), sought]) => {
                Scalar::truth(items.exists(&mut |item| equal(item, sought))?).into()
            }
            ("contains", [Value::Object(_), sought]) if first.as_scalar().is_some() => first
                .compared()
                .then(|it| Ok(self.apply(name, &[it.clone(), sought.clone()])?.unwrap_or(Value::Error.into())))?,
            ("keys", [Value::Object(map)]) => map.entries(|key, _| Scalar::text(key).into()).into(),
            ("values", [_]) => return list(values(first)?),
            ("items", [Value::Object(map), Value::Scalar(key_name), Value::Scalar(value_name)]) => {
                let (Some(key_name), Some(value_name)) = (key_name.cel.as_str(), value_name.cel.as_str()) else {
                    return Err(unknown(name));
                };
                map.entries(|key, value| {
                    Value::Record(vec![(key_name.into(), Scalar::text(key).into()), (value_name.into(), value.into())])
                })
                .into()
            }
            // No test that is translated depends on the order, and verification tells if one does.
            ("sort", [_]) => return list(first.as_list()),
            ("to_array", [_]) => first.compared().then(|it| {
                Ok(if let Value::List(_) = it { it.clone() } else { Sequence::of(it.clone().into()).into() }.into())
            })?,
            ("not_null", _) => {
                arguments.iter().find(|value| !value.is_nothing()).cloned().unwrap_or(Value::Null).into()
            }
            ("lookup", [_, Value::Scalar(key)]) if key.is_string() && !first.is_nothing() => {
                self.field(first, &key.cel)?.missing_as(Value::Null)
            }
            ("merge", [Value::Object(map), Value::Record(fields)])
                if fields.iter().flat_map(|(_, it)| &it.0).all(|(_, it)| is_blank(it, map)) =>
            {
                Value::Object(Object { blanked: fields.iter().map(|(key, _)| key.clone()).collect(), ..map.clone() })
                    .into()
            }
            ("label_match", [Value::Object(wanted), Value::Object(labels)])
                if matches!(labels.schema.kind(), Type::Map(_) | Type::Any) =>
            {
                Scalar::truth(wanted.all_entries(|key, value| labels.get(key)?.holds(|found| equal(value, found)))?)
                    .into()
            }
            ("max" | "min", [Value::List(items)]) => {
                let is_odd =
                    items.exists(&mut |item| Ok(number(item).map_or(true.into(), |(is_number, _)| !is_number)))?;
                let doubles = items.flat_map(&mut |item| {
                    let double = |(_, cel)| Sequence::of(Scalar::new(Sort::Double, Cel::call("double", [cel])).into());
                    Ok(number(item).map(double).unwrap_or_default())
                })?;
                let extreme =
                    Scalar::new(Sort::Double, doubles.cel()?.method(if name == "max" { "max" } else { "min" }, []));
                Cases::either(&is_odd, Value::Error, Cases::either(&items.has_items()?, extreme, Value::Null))
            }
            ("join", [Value::Scalar(glue), Value::List(items)]) => Scalar::text(match items.fixed() {
                Some(parts) => {
                    let Some(parts) = parts.into_iter().map(string).collect::<Option<Vec<_>>>() else {
                        return Ok(None);
                    };
                    concat(parts.into_iter().flat_map(|part| [glue.cel.clone(), part.cel]).skip(1))
                }
                None => items.cel()?.method("join", [glue.cel.clone()]),
            })
            .into(),
            ("to_string", [_]) => self.spelt(first)?.into(),
            ("to_number", [_]) => match first.as_scalar() {
                Some(scalar) if scalar.is_number() => scalar.into(),
                Some(scalar) if scalar.sort != Sort::Bool => {
                    let parsed = Scalar::new(Sort::Double, Cel::call("double", [scalar.cel.clone()]));
                    Cases::either(&fits_regex(&scalar.spelt(), NUMBER), parsed, Value::Null)
                }
                _ => Value::Null.into(),
            },
            ("add" | "subtract" | "multiply" | "divide", [left, right]) => {
                return left
                    .as_scalar()
                    .zip(right.as_scalar())
                    .map(|(left, right)| arithmetic(name, &left, &right))
                    .transpose();
            }
            ("regex_match" | "pattern_match", [pattern, text]) => {
                let (Some(pattern), Some(text)) =
                    (string(pattern), text.as_scalar().filter(|it| it.sort != Sort::Bool))
                else {
                    return Ok(None);
                };
                match name {
                    "pattern_match" => Scalar::truth(fits(&text.spelt(), &pattern)).into(),
                    _ if pattern.cel.as_str().is_some_and(|written| regex(written).is_err()) => return Ok(None),
                    _ => Scalar::truth(text.spelt().method("matches", [pattern.cel])).into(),
                }
            }
            ("time_now" | "time_now_utc", []) => {
                return Err(Decline::new("it reads the clock, so no comparison could show the rewrite to be right"));
            }
            _ => return self.on_strings(name, arguments),
        }))
    }

    fn on_strings(&self, name: &str, arguments: &[Value<'a>]) -> Translated<Option<Cases<'a>>> {
        const NAMES: [&str; 14] = [
            "contains",
            "starts_with",
            "ends_with",
            "to_upper",
            "to_lower",
            "equal_fold",
            "split",
            "replace_all",
            "trim_prefix",
            "to_boolean",
            "parse_json",
            "regex_replace_all",
            "regex_replace_all_literal",
            "image_normalize",
        ];
        let is_known = NAMES.contains(&name)
            || ["keys", "items", "join", "max", "min", "label_match", "lookup", "merge"].contains(&name)
                && arguments.iter().any(Value::is_nothing);
        let Some(texts) = arguments.iter().map(string).collect::<Option<Vec<Scalar>>>() else {
            return if is_known { Ok(None) } else { Err(unknown(name)) };
        };
        let cels: Vec<Cel> = texts.iter().map(|text| text.cel.clone()).collect();
        let derived = |cel: Cel| Scalar { cel, is_filled: false, ..texts[0].clone() };
        let lower = |text: &Cel| text.method("lowerAscii", []);
        Ok(Some(match (name, &cels[..]) {
            ("contains", [text, part]) => Scalar::truth(text.method("contains", [part.clone()])).into(),
            ("starts_with", [text, start]) => Scalar::truth(text.method("startsWith", [start.clone()])).into(),
            ("ends_with", [text, end]) => Scalar::truth(text.method("endsWith", [end.clone()])).into(),
            ("equal_fold", [one, other]) => Scalar::truth(lower(one).equals(lower(other))).into(),
            ("to_upper", [text]) => derived(text.method("upperAscii", [])).into(),
            ("to_lower", [text]) => derived(lower(text)).into(),
            ("replace_all", [text, old, new]) => derived(text.method("replace", [old.clone(), new.clone()])).into(),
            ("split", [text, mark]) => {
                Sequence::over(&text.method("split", [mark.clone()]), |part| derived(part.clone()).into()).into()
            }
            ("trim_prefix", [text, start]) => {
                let rest = text.method("substring", [Cel::call("size", [start.clone()])]);
                derived(text.method("startsWith", [start.clone()]).choose(rest, text)).into()
            }
            ("to_boolean", [text]) => {
                let is_true = lower(text).equals("true");
                Cases::either(&is_true.or(&lower(text).equals("false")), Scalar::truth(&is_true), Value::Error)
            }
            ("parse_json", [text]) => {
                Cases::either(&fits_regex(text, STRING_LIST), json_strings(&texts[0]), Value::Error)
            }
            ("image_normalize", [image]) => self.field(&super::images::parts(image), &"reference".into())?,
            ("regex_replace_all" | "regex_replace_all_literal", [pattern, text, new]) => {
                let cut_at = pattern
                    .as_str()
                    .and_then(|it| it.strip_suffix(".*"))
                    .filter(|mark| !mark.is_empty() && ::regex::escape(mark) == *mark);
                let step = Step::INDEX;
                match (cut_at, new.as_str()) {
                    (Some(mark), Some("")) => Scalar::text(text.method("split", [mark.into()]).field(0, step)).into(),
                    (_, Some(plain)) if self.dialect == Dialect::ValidatingPolicy && !plain.contains(['$', '\\']) => {
                        Scalar::text(
                            Cel::global("regex").method("replace", [text.clone(), pattern.clone(), new.clone()]),
                        )
                        .into()
                    }
                    _ => return Err(unknown(name)),
                }
            }
            _ if is_known => return Ok(None),
            _ => return Err(unknown(name)),
        }))
    }
}

/// A JSON list of strings without escapes, which is how ConfigMaps hold lists.
pub(super) const STRING_LIST: &str = r#"^\s*\[\s*("[^"\\]*"\s*(,\s*"[^"\\]*"\s*)*)?\]\s*$"#;

pub(super) fn json_strings<'a>(text: &Scalar) -> Sequence<'a> {
    let quoted = text.cel.method("findAll", [r#""[^"]*""#.into()]);
    Sequence::over(&quoted, |item| {
        Scalar { cel: item.method("replace", ["\"".into(), "".into()]), is_filled: false, ..text.clone() }.into()
    })
}

/// Null, or as `{key: null}` is read, the map's own entry `null`.
fn is_blank(value: &Value, map: &Object) -> bool {
    value.is_nothing()
        || value.as_scalar().is_some_and(|it| {
            it.cel.last_key() == Some("null") && map.cel.any(&mut |part| Some(part) == it.cel.parts().first())
        })
}

fn unknown(name: &str) -> Decline {
    Decline::new(format!("this use of `{name}` has no counterpart in CEL"))
}

fn count<'a>(cel: Cel) -> Cases<'a> {
    Scalar::new(Sort::Int, cel).into()
}

/// What has no schema is taken for a string, and CEL ends in an error where it is none, as Kyverno does.
fn string(value: &Value) -> Option<Scalar> {
    value.as_scalar().filter(Scalar::may_be_string).map(|it| Scalar { sort: Sort::Text, ..it })
}

fn arithmetic<'a>(name: &str, left: &Scalar, right: &Scalar) -> Translated<Cases<'a>> {
    let is_amount = |scalar: &Scalar| {
        scalar.sort == Sort::Quantity || scalar.cel.as_str().is_some_and(|it| Quantity::parse(it).is_some())
    };
    let amount = |scalar: &Scalar| Cel::call("quantity", [scalar.cel.clone()]).method("asApproximateFloat", []);
    let double = |scalar: &Scalar| Cel::call("double", [scalar.cel.clone()]);
    let (sort, left, right) = match name {
        "divide" if is_amount(left) && is_amount(right) => (Sort::Double, amount(left), amount(right)),
        _ if !left.is_number() || !right.is_number() => return Err(unknown(name)),
        _ if name != "divide" && left.sort == Sort::Int && right.sort == Sort::Int => {
            (Sort::Int, left.cel.clone(), right.cel.clone())
        }
        _ => (Sort::Double, double(left), double(right)),
    };
    let result = |op| Scalar::new(sort, left.with(op, &right));
    Ok(match name {
        "add" => result(Op::Add).into(),
        "subtract" => result(Op::Arithmetic("-")).into(),
        "multiply" => result(Op::Arithmetic("*")).into(),
        _ => Cases::either(&right.equals(0.0), Value::Error, result(Op::Arithmetic("/"))),
    })
}
