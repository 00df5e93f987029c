//! The operators of conditions, each of which goes by the type of its key.

use std::borrow::Cow;
use std::cmp::Ordering;

use semver::Version;

use super::scalar::{fits_text, scientific};
use crate::kube::{Duration, Quantity};
use crate::lang::jmespath::{equal, weigh};
use crate::lang::pattern::{Term, term};
use crate::lang::{Fault, Glob, Meter};
use crate::model::kyverno::Operator;
use crate::yaml::{Node, Value};

pub fn holds(operator: Operator, key: &Node, value: &Node, kyverno: u32, meter: &Meter) -> Result<bool, Fault> {
    weigh(key, meter)?;
    weigh(value, meter)?;
    meter.spend(key.items().len().saturating_mul(value.items().len()) / 4)?;
    Ok(match operator {
        _ if key.is_absent() => false,
        Operator::Equals => equals(key, value, meter)? == Some(true),
        Operator::NotEquals => equals(key, value, meter)?.map_or(kyverno >= 19, |is_equal| !is_equal),
        Operator::Ordered(order) => compare(key, value).is_some_and(|ordering| order.allows(ordering)),
        Operator::DurationOrdered(order) => {
            let duration = |node: &Node| node.as_str().map_or_else(|| whole_seconds(node), Duration::parse);
            duration(key).zip(duration(value)).is_some_and(|(key, value)| order.holds(&key, &value))
        }
        _ if key.is_map() => false,
        _ if key.is_list() => list_membership(operator, key.items(), value).unwrap_or(false),
        _ => is_member(operator, &printed(key), value).is_some_and(|is_in| is_in != operator.is_negative()),
    })
}

fn whole_seconds(node: &Node) -> Option<Duration> {
    node.as_number().map(|seconds| Duration::from_seconds(seconds.trunc()))
}

/// Both as durations, if one is spelt as such and the other is too or is a number.
fn durations(key: &Node, value: &Node) -> Option<Ordering> {
    let spelt = |node: &Node| node.as_str().filter(|text| *text != "0").and_then(Duration::parse);
    let (left, right) = (spelt(key), spelt(value));
    left.or(right)?;
    Some(left.or_else(|| whole_seconds(key))?.cmp(&right.or_else(|| whole_seconds(value))?))
}

/// `None` where the two are neither equal nor unequal: a quantity beside other text.
fn equals(key: &Node, value: &Node, meter: &Meter) -> Result<Option<bool>, Fault> {
    Ok(Some(match (&key.value, &value.value) {
        (Value::Str(_), _) if let Some(ordering) = durations(key, value) => ordering.is_eq(),
        (Value::Str(key), Value::Str(value)) => match Quantity::parse(key) {
            Some(key) if !value.is_empty() => return Ok(Quantity::parse(value).map(|value| key == value)),
            _ => Glob::new(value).matches(key),
        },
        (Value::Int(key), Value::Str(value)) => value.parse() == Ok(*key),
        (Value::Float(key), Value::Str(value)) => value.parse() == Ok(*key),
        (Value::Int(_) | Value::Float(_), _) => key.as_number() == value.as_number(),
        _ => equal(key, value, meter)?,
    }))
}

fn compare(key: &Node, value: &Node) -> Option<Ordering> {
    let number = |node: &Node| node.as_number().or_else(|| node.as_str()?.parse().ok());
    let quantity = |node: &Node| Quantity::parse(node.as_str()?);
    let version = |node: &Node| Version::parse(node.as_str()?).ok();
    let as_numbers = |left: f64| durations(&left.into(), value).or_else(|| left.partial_cmp(&number(value)?));
    durations(key, value).or_else(|| quantity(key)?.partial_cmp(&quantity(value)?)).or_else(|| match number(key) {
        Some(left) => as_numbers(left),
        None => Some(version(key)?.cmp_precedence(&version(value)?)),
    })
}

/// As Go's `fmt.Sprint` does.
fn printed(node: &Node) -> Cow<'_, str> {
    match &node.value {
        Value::Str(text) => text.as_str().into(),
        Value::Bool(value) => value.to_string().into(),
        Value::Int(number) => number.to_string().into(),
        Value::Float(number) if *number == 0.0 || (1e-4..1e6).contains(&number.abs()) => number.to_string().into(),
        Value::Float(number) => scientific(*number, 'e').into(),
        Value::List(items) => format!("[{}]", items.iter().map(printed).collect::<Vec<_>>().join(" ")).into(),
        Value::Map(entries) => {
            let mut pairs: Vec<(&str, Cow<str>)> =
                entries.iter().map(|it| (it.key.as_str(), printed(&it.value))).collect();
            pairs.sort();
            format!("map[{}]", pairs.iter().map(|(key, value)| format!("{key}:{value}")).collect::<Vec<_>>().join(" "))
                .into()
        }
        Value::Absent | Value::Null | Value::Unknown => "<nil>".into(),
    }
}

fn fit_either_way(left: &str, right: &str) -> bool {
    let fits = |pattern, text| Glob::has_wildcard(pattern) && Glob::new(pattern).matches(text);
    left == right || fits(left, right) || fits(right, left)
}

fn is_legacy(operator: Operator) -> bool {
    matches!(operator, Operator::In | Operator::NotIn)
}

fn is_range(operator: Operator, text: &str) -> bool {
    !is_legacy(operator) && matches!(term(text), Term::Within(..))
}

/// A string as a set: a JSON list of strings, or else itself. Other JSON is no set.
fn members(operator: Operator, text: &str) -> Option<Vec<String>> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => serde_json::from_str::<Option<Vec<String>>>(text).ok().map(Option::unwrap_or_default),
        Err(_) => (!is_legacy(operator)).then(|| vec![text.to_owned()]),
    }
}

/// `None` if the value is no set, which makes the condition false either way round.
fn is_member(operator: Operator, key: &str, value: &Node) -> Option<bool> {
    Some(match &value.value {
        Value::List(items) => items.iter().any(|item| fit_either_way(key, &printed(item))),
        Value::Str(text) if Glob::new(text).matches(key) => true,
        Value::Str(text) if is_range(operator, text) => fits_text(&key.into(), text),
        Value::Str(text) => members(operator, text)?.iter().any(|member| member == key),
        _ => return None,
    })
}

fn list_membership(operator: Operator, keys: &[Node], value: &Node) -> Option<bool> {
    let keys: Vec<Cow<str>> = keys.iter().map(printed).collect();
    let tally = |is_in: &dyn Fn(&str) -> bool| match operator {
        Operator::AnyIn => keys.iter().any(|key| is_in(key)),
        Operator::AllNotIn => !keys.iter().any(|key| is_in(key)),
        _ => keys.iter().all(|key| is_in(key)) != operator.is_negative(),
    };
    let set: Vec<Cow<str>> = match &value.value {
        Value::List(items) if is_legacy(operator) && items.iter().any(|item| item.as_str().is_none()) => return None,
        Value::List(items) => items.iter().map(printed).collect(),
        Value::Str(text) if keys == [text.as_str()] => return Some(is_legacy(operator) || !operator.is_negative()),
        Value::Str(text) if is_range(operator, text) => {
            let outside = text.replacen('-', "!-", 1);
            return Some(match operator {
                Operator::AnyNotIn => tally(&|key| !fits_text(&key.into(), &outside)),
                _ => tally(&|key| fits_text(&key.into(), text)),
            });
        }
        Value::Str(text) => members(operator, text)?.into_iter().map(Cow::from).collect(),
        Value::Bool(_) | Value::Int(_) | Value::Float(_)
            if matches!(operator, Operator::AnyIn | Operator::AnyNotIn) =>
        {
            vec![printed(value)]
        }
        _ => return None,
    };
    Some(tally(&|key| set.iter().any(|it| if is_legacy(operator) { it == key } else { fit_either_way(key, it) })))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::lang::Order;

    #[test]
    fn the_type_of_the_key_decides() {
        let greater = Operator::Ordered(Order::Greater);
        for (key, operator, value, expected) in [
            (json!(null), Operator::NotEquals, json!("a"), false),
            (json!(true), Operator::Equals, json!("true"), false),
            (json!(1.0), Operator::Equals, json!("1"), true),
            (json!("1"), Operator::Equals, json!(1), false),
            (json!("1.10"), Operator::Equals, json!("1.1"), true),
            (json!("1"), Operator::NotEquals, json!("abc"), false),
            (json!([1.0]), Operator::Equals, json!([1]), false),
            (json!("500m"), greater, json!(1), true),
            (json!("500m"), greater, json!("1"), false),
            (json!("1Gi"), greater, json!(1), false),
            (json!("1.10.0"), greater, json!("1.9.0"), true),
            (json!("*"), Operator::AnyIn, json!(["a"]), true),
            (json!(2e6), Operator::AnyIn, json!([2000000]), false),
            (json!([]), Operator::AllIn, json!(["a"]), true),
            (json!([]), Operator::AnyNotIn, json!(["a"]), false),
            (json!([3.0, 11.0]), Operator::AnyNotIn, json!("1-10"), true),
            (json!("a"), Operator::AnyNotIn, json!("5"), false),
            (json!(["a"]), Operator::AllIn, json!(r#"["a", "b"]"#), true),
            (json!(["ab"]), Operator::In, json!(["a*"]), false),
        ] {
            let found = holds(operator, &(&key).into(), &(&value).into(), 17, &Meter::default());
            assert_eq!(found, Ok(expected), "{key} {operator:?} {value}");
        }
    }
}
