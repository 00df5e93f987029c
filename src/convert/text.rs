//! Tests of strings: globs, and numbers, quantities and durations that are spelt as strings.

use super::cel::{Cel, Op};
use super::value::{Scalar, Sort, Wild};
use crate::kube::{Duration, Quantity};
use crate::lang::{Glob, Order};

pub const NUMBER: &str = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$";
pub const DURATION: &str = r"^[+-]?((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+$";

pub fn concat(parts: impl IntoIterator<Item = Cel>) -> Cel {
    Cel::new(Op::Add, std::iter::once("".into()).chain(parts))
}

pub fn fits_regex(text: &Cel, pattern: &str) -> Cel {
    text.method("matches", [pattern.into()])
}

pub fn fits_glob(text: &Cel, glob: &Glob) -> Cel {
    match glob {
        Glob::Exact(exact) => text.equals(exact.as_str()),
        Glob::Pattern(pattern) => fits(text, &Scalar::text(pattern.as_str())),
    }
}

/// Whether a string fits a glob, which may be joined from written and computed parts.
pub fn fits(text: &Cel, glob: &Scalar) -> Cel {
    let pattern = glob.spelt();
    let parts = pattern.operands(&Op::Add);
    match (glob.wild, parts) {
        _ if pattern.is_literal() => {}
        (Wild::Any, _) => return text.method("matches", [as_regex(parts, true)]),
        (Wild::Lone, [_]) => return text.equals(&pattern).or(&pattern.equals("*")),
        (Wild::Leading, [_]) => {
            let ends_alike = text.method("endsWith", [pattern.method("substring", [1.into()])]);
            return text.equals(&pattern).or(&pattern.method("startsWith", ["*".into()]).and(&ends_alike));
        }
        _ => {}
    }
    // The runs between stars.
    let mut runs: Vec<Vec<Cel>> = vec![Vec::new()];
    for part in parts {
        match part.as_str() {
            Some(written) => {
                for (index, piece) in written.split('*').enumerate() {
                    runs.extend((index > 0).then(Vec::new));
                    runs.last_mut().into_iter().for_each(|run| run.push(piece.into()));
                }
            }
            None => runs.last_mut().into_iter().for_each(|run| run.push(part.clone())),
        }
    }
    let runs: Vec<Cel> = runs.into_iter().map(concat).collect();
    let is_empty = |run: &Cel| run.as_str() == Some("");
    let written = pattern.as_str().map(Glob::new);
    match &runs[..] {
        _ if runs.len() > 1 && runs.iter().all(is_empty) => true.into(),
        _ if written.is_some_and(|glob| glob.fits_every_name()) => !text.equals(""),
        _ if parts.iter().any(|part| part.as_str().is_some_and(|it| it.contains('?'))) => {
            text.method("matches", [as_regex(parts, false)])
        }
        [whole] => text.equals(whole),
        [start, end] if is_empty(end) => text.method("startsWith", [start.clone()]),
        [start, end] if is_empty(start) => text.method("endsWith", [end.clone()]),
        [start, middle, end] if is_empty(start) && is_empty(end) => text.method("contains", [middle.clone()]),
        _ => text.method("matches", [as_regex(parts, false)]),
    }
}

fn as_regex(parts: &[Cel], computed_are_globs: bool) -> Cel {
    let written = |text: &str| -> String {
        let spelt = text.chars().map(|character| match character {
            '*' => ".*".to_owned(),
            '?' => ".".to_owned(),
            _ if r"\.+()|[]{}^$".contains(character) => format!("\\{character}"),
            _ => character.to_string(),
        });
        spelt.collect()
    };
    let part = |part: &Cel| match part.as_str() {
        Some(text) => written(text).into(),
        None => {
            let opened = |glob: &Cel, (mark, regex): (&str, &str)| {
                glob.method("replace", [mark.into(), format!(r"\E{regex}\Q").into()])
            };
            let inner = if computed_are_globs { opened(&opened(part, ("*", ".*")), ("?", ".")) } else { part.clone() };
            concat([r"\Q".into(), inner, r"\E".into()])
        }
    };
    let whole = concat(std::iter::once("(?s)^".into()).chain(parts.iter().map(part)).chain(["$".into()]));
    // A glob's own dots are escaped, and its stars never are.
    whole.as_str().map_or(whole.clone(), |regex| regex.strip_suffix(".*$").unwrap_or(regex).replace("^.*", "").into())
}

/// `None` stands for equality.
pub fn relate(order: Option<Order>, left: &Cel, right: impl Into<Cel>) -> Cel {
    left.with(order.map_or(Op::Equal, Op::Ordered), right)
}

/// Holds only where both are quantities. A number stands for itself.
pub fn as_quantities(order: Option<Order>, left: &Scalar, right: &Scalar) -> Cel {
    let whole =
        |scalar: &Scalar| scalar.cel.as_number().or_else(|| Some(Quantity::parse(scalar.cel.as_str()?)?.as_float()));
    if let (true, Some(limit)) = (left.is_number(), whole(right)) {
        return match Scalar::number(limit) {
            limit if order.is_none() && limit.sort != left.sort => {
                Cel::call("double", [left.cel.clone()]).equals(Cel::call("double", [limit.cel]))
            }
            limit => relate(order, &left.cel, limit.cel),
        };
    }
    let is_one = |scalar: &Scalar| match scalar.sort {
        Sort::Quantity | Sort::Int | Sort::Double => true.into(),
        _ => Cel::call("isQuantity", [scalar.spelt()]),
    };
    let amount = |scalar: &Scalar| Cel::call("quantity", [scalar.spelt()]);
    Cel::all([is_one(left), is_one(right), relate(order, &amount(left).method("compareTo", [amount(right)]), 0)])
}

/// Holds only where the string is a duration.
pub fn as_duration(order: Option<Order>, text: &Cel, limit: &str) -> Cel {
    if let Some((value, limit)) = text.as_str().and_then(|it| Duration::parse(it).zip(Duration::parse(limit))) {
        return order.map_or(value == limit, |order| order.holds(&value, &limit)).into();
    }
    let duration = |text: Cel| Cel::call("duration", [text]);
    fits_regex(text, DURATION).and(&relate(order, &duration(text.clone()), duration(limit.into())))
}
