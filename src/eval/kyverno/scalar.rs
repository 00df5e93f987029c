//! How a pattern's scalar tests a value.

use std::cmp::Ordering;

use crate::kube::{Duration, Quantity};
use crate::lang::pattern::{Term, term};
use crate::lang::{Glob, Order};
use crate::source::Text;
use crate::yaml::{Node, Value};

pub fn fits(value: &Node, pattern: &Node) -> bool {
    match (&pattern.value, &value.value) {
        (Value::Str(pattern), _) => fits_text(value, pattern),
        (Value::Bool(wanted), _) => value.as_bool() == Some(*wanted),
        (Value::Int(wanted), Value::Str(text)) => text.parse() == Ok(*wanted),
        (Value::Float(wanted), Value::Str(text)) => text.parse() == Ok(*wanted),
        (Value::Int(_) | Value::Float(_), _) => value.as_number() == pattern.as_number(),
        (_, Value::Str(text)) => text.is_empty(),
        _ => value.is_absent() || value.as_bool() == Some(false) || value.as_number() == Some(0.0),
    }
}

pub fn fits_text(value: &Node, pattern: &str) -> bool {
    let holds = |text: &str| passes(value, term(text.trim_matches(' ')));
    value.as_str() == Some(pattern) || pattern.split('|').any(|alternative| alternative.split('&').all(holds))
}

fn passes(value: &Node, term: Term) -> bool {
    let is = |order: Order, limit| compare(value, limit).is_some_and(|ordering| order.allows(ordering));
    let equals = |wanted: &str| match compare(value, wanted.trim()) {
        Some(ordering) => Some(ordering.is_eq()),
        None => glob_text(value).map(|text| Glob::new(wanted.trim()).matches(&text)),
    };
    match term {
        Term::Is(wanted) => equals(wanted) == Some(true),
        Term::IsNot(unwanted) => equals(unwanted) == Some(false),
        Term::Ordered(order, limit) => is(order, limit),
        Term::Within(low, high) => is(Order::AtLeast, low) && is(Order::AtMost, high),
        Term::Outside(low, high) => is(Order::Less, low) || is(Order::Greater, high),
    }
}

/// As durations, or else as quantities. What is missing counts as zero.
fn compare(value: &Node, limit: &str) -> Option<Ordering> {
    let (duration, quantity) = (Duration::parse(limit), Quantity::parse(limit));
    let text: Text = match &value.value {
        _ if duration.is_none() && quantity.is_none() => return None,
        Value::Absent | Value::Null => "0".into(),
        Value::Str(text) => text.clone(),
        Value::Int(number) => number.to_string().into(),
        Value::Float(number) => format!("{number:.6}").into(),
        _ => return None,
    };
    let durations = duration.and_then(|limit| Some(Duration::parse(&text)?.cmp(&limit)));
    durations.or_else(|| Quantity::parse(&text)?.partial_cmp(&quantity?))
}

fn glob_text(value: &Node) -> Option<Text> {
    Some(match &value.value {
        Value::Str(text) => text.clone(),
        Value::Bool(value) => value.to_string().into(),
        Value::Int(number) => number.to_string().into(),
        Value::Float(number) => scientific(*number, 'E').into(),
        _ => return None,
    })
}

/// As Go writes it: `8E+01`.
pub fn scientific(number: f64, mark: char) -> String {
    let text = format!("{number:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}{mark}{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_compare_as_in_kyverno() {
        for (pattern, value, expected) in [
            (json!("<=1Gi"), json!(null), true),
            (json!("!foo"), json!(null), false),
            (json!("false"), json!(false), true),
            (json!(false), json!("false"), false),
            (json!(null), json!(""), true),
            (json!(null), json!([]), false),
            (json!(80), json!("80"), true),
            (json!(0), json!(null), false),
            (json!("8?"), json!(80), true),
            (json!("8?"), json!(80.0), false),
            (json!("<1"), json!("500m"), true),
            (json!("<2h"), json!("500m"), false),
            (json!("1.5"), json!("1.50"), true),
            (json!("1-5 | 8"), json!(8), true),
            (json!("1!-5"), json!(5), false),
            (json!("!a* & !*b"), json!("cb"), false),
            (json!(">5"), json!(">5"), true),
            (json!(true), json!(true), true),
            (json!(1.5), json!("1.5"), true),
            (json!(null), json!(false), true),
            (json!(null), json!(0), true),
            (json!("1-5"), json!(8), false),
            (json!("1!-5"), json!(8), true),
            (json!(">5"), json!(8), true),
            (json!(">5"), json!(5.5), true),
            (json!("a*"), json!("ab"), true),
            (json!("8E+0?"), json!(80.0), true),
        ] {
            assert_eq!(fits(&(&value).into(), &(&pattern).into()), expected, "{pattern} on {value}");
        }
    }
}
