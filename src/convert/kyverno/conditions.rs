//! Preconditions, `deny` conditions and the conditions of exceptions.

use super::Translator;
use super::functions::json_strings;
use super::query::{equal, number};
use crate::convert::cel::{Cel, Op};
use crate::convert::text::{DURATION, NUMBER, as_duration, as_quantities, fits, fits_regex, relate};
use crate::convert::value::{Scalar, Sequence, Sort, Value, Wild, bounded};
use crate::convert::{Decline, Translated};
use crate::kube::{Duration, Quantity};
use crate::lang::pattern::{Term, term};
use crate::lang::{Glob, Order};
use crate::model::kyverno::{Condition, Conditions, Operator};

/// Where conditions are true, and where they end in an error. Never both.
pub struct Tested {
    pub holds: Cel,
    pub errs: Cel,
}

impl<'a> Translator<'a> {
    pub(super) fn conditions(&self, conditions: &Conditions) -> Translated<Tested> {
        // Each is reached only if those before it went one way.
        let chain = |list: &[Condition], stops_at: bool| {
            let (mut stopped, mut errs) = (Cel::from(false), Cel::from(false));
            for condition in list {
                let tested = self.condition(condition).map_err(|decline| decline.at(condition.key.span))?;
                let stops = if stops_at { tested.holds } else { (!tested.holds).and(&!&tested.errs) };
                (stopped, errs) =
                    (bounded(stopped.or(&(!&errs).and(&stops)))?, bounded(errs.or(&(!&stopped).and(&tested.errs)))?);
            }
            Ok((stopped, errs))
        };
        let (has_true, any_errs) =
            conditions.any.as_ref().map_or(Ok((true.into(), false.into())), |any| chain(any, true))?;
        let (has_false, all_errs) = chain(&conditions.all, false)?;
        Ok(Tested { holds: has_true.and(&!has_false.or(&all_errs)), errs: any_errs.or(&all_errs) })
    }

    pub(super) fn condition(&self, condition: &Condition) -> Translated<Tested> {
        let operator = condition.operator.known().ok_or_else(|| Decline::new("it has no operator"))?.value;
        let (mut key, mut value) = (self.substituted(&condition.key)?, self.substituted(&condition.value)?);
        if [&key, &value].iter().all(|side| side.0.iter().filter(|(_, it)| matches!(it, Value::Scalar(_))).count() > 1)
        {
            (key, value) = (key.with_one_string()?, value.with_one_string()?);
        }
        let holds = key.holds(|key| {
            value.holds(|value| match key {
                _ if key.is_nothing() => Ok(false.into()),
                _ if matches!(operator, Operator::Equals | Operator::NotEquals) => {
                    equality(key, value, operator.is_negative(), self.kyverno)
                }
                _ => key.compared().holds(|key| value.compared().holds(|value| holds(operator, key, value))),
            })
        })?;
        Ok(Tested { holds, errs: key.errs().or(&value.errs()) })
    }
}

fn holds<'a>(operator: Operator, key: &Value<'a>, value: &Value<'a>) -> Translated<Cel> {
    match (operator, key, key.as_scalar().zip(value.as_scalar())) {
        (Operator::Ordered(order) | Operator::DurationOrdered(order), _, scalars) => {
            let is_duration = matches!(operator, Operator::DurationOrdered(_));
            scalars.map_or(Ok(false.into()), |(key, value)| ordering(order, &key, &value, is_duration))
        }
        (_, Value::List(keys), _) => Ok(list_membership(operator, keys, value)?.and(&is_set(value))),
        (_, Value::Scalar(key), _) => {
            let is_in = is_member(operator, key, value)?;
            Ok(is_in.map_or(
                false.into(),
                |is_in| if operator.is_negative() { (!is_in).and(&is_set(value)) } else { is_in },
            ))
        }
        _ => Ok(false.into()),
    }
}

fn is_text(scalar: &Scalar) -> Cel {
    if scalar.sort == Sort::Loose { scalar.cel.has_type("string") } else { true.into() }
}

fn equality<'a>(key: &Value<'a>, value: &Value<'a>, is_negative: bool, kyverno: u32) -> Translated<Cel> {
    let is_equal = match key.as_scalar().zip(value.as_scalar()) {
        None => equal(key, value)?,
        Some((left, right)) => {
            let written = right.cel.as_str();
            let as_number = written.and_then(|text| text.parse::<f64>().ok()).filter(|number| number.is_finite());
            let is_amount = right.sort == Sort::Quantity || written.is_some_and(|text| Quantity::parse(text).is_some());
            let is_other_text = !is_amount && written.is_some_and(|text| !text.is_empty());
            let mut is_piece = |part: &Cel| matches!(part.op(), Op::Method("split" | "find"));
            match left.sort {
                Sort::Int | Sort::Double if written.is_some() => {
                    as_number.map_or(Ok(false.into()), |it| equal(key, &Scalar::number(it).into()))?
                }
                Sort::Int | Sort::Double if right.sort == Sort::Text => left.spelt().equals(right.cel),
                Sort::Quantity if is_amount => as_quantities(None, &left, &right),
                // Before 1.19, a quantity is neither equal nor unequal to other text.
                Sort::Quantity if is_other_text => return Ok((is_negative && kyverno >= 19).into()),
                // A piece of a string, such as an image's tag, often reads as one.
                Sort::Text if is_other_text && is_negative && kyverno < 19 && left.cel.any(&mut is_piece) => {
                    fits(&left.cel, &right).or(&Cel::call("isQuantity", [left.cel.clone()]))
                }

                Sort::Loose if as_number.is_some() => left.spelt().equals(right.cel),
                Sort::Loose if written.is_some_and(Glob::has_wildcard) => is_text(&left).and(&fits(&left.cel, &right)),
                Sort::Text
                    if left.is_filled && written.is_some_and(|it| it.is_empty() || Glob::new(it).fits_every_name()) =>
                {
                    (written != Some("")).into()
                }
                Sort::Text | Sort::Loose if right.sort == Sort::Text => fits(&left.cel, &right),
                _ => equal(key, value)?,
            }
        }
    };
    Ok(if is_negative { !is_equal } else { is_equal })
}

fn ordering(order: Order, key: &Scalar, value: &Scalar, only_durations: bool) -> Translated<Cel> {
    if key.cel.is_literal() && !value.cel.is_literal() && key.is_number() {
        return ordering(order.flipped(), value, key, only_durations);
    }
    let written = value.cel.as_str();
    let duration = written.filter(|text| *text != "0" || only_durations).and_then(Duration::parse);
    let limit = duration.map(Duration::seconds).or(value.cel.as_number()).or_else(|| written?.parse().ok());
    let as_number = |limit: f64| match number(&key.clone().into()) {
        Some((_, cel)) if key.is_number() => relate(Some(order), &cel, Scalar::number(limit).cel),
        _ if only_durations => false.into(),
        _ => fits_regex(&key.spelt(), NUMBER).and(&relate(Some(order), &Cel::call("double", [key.cel.clone()]), limit)),
    };
    let is_amount = value.sort == Sort::Quantity || written.is_some_and(|text| Quantity::parse(text).is_some());
    Ok(match (key.sort, limit) {
        (Sort::Bool, _) => false.into(),
        _ if value.sort == Sort::Bool => false.into(),
        (Sort::Int | Sort::Double, Some(limit)) => as_number(limit),
        (Sort::Int | Sort::Double, None) => match number(&value.clone().into()) {
            Some((is_number, cel)) => is_number.and(&relate(Some(order), &key.cel, cel)),
            None => fits_regex(&value.cel, NUMBER).and(&relate(
                Some(order),
                &Cel::call("double", [key.cel.clone()]),
                Cel::call("double", [value.cel.clone()]),
            )),
        },
        (Sort::Quantity, _) if value.is_number() => {
            return Err(Decline::new(
                "it compares a quantity with a bare number, where Kyverno reads `500m` as minutes and `1Gi` as nothing",
            ));
        }
        _ if is_amount
            && !only_durations
            && (duration.is_none()
                || key.sort == Sort::Quantity
                || key.cel.is_literal() && !fits_regex(&key.cel, DURATION).is(true)) =>
        {
            as_quantities(Some(order), key, value)
        }
        (_, Some(limit)) if duration.is_some() || value.is_number() => {
            let spelt = written.map_or_else(|| format!("{limit}s"), str::to_owned);
            let otherwise =
                if is_amount && !only_durations { as_quantities(Some(order), key, value) } else { as_number(limit) };
            as_duration(Some(order), &key.spelt(), &spelt).or(&(!fits_regex(&key.spelt(), DURATION)).and(&otherwise))
        }
        _ if written.is_none() && !only_durations && value.is_string() => as_quantities(Some(order), key, value),
        _ => return Err(Decline::new("it orders strings in a way that CEL has no counterpart for")),
    })
}

/// As Go prints it.
fn printed(value: &Value) -> Translated<Scalar> {
    match value.as_scalar() {
        Some(scalar) => Ok(scalar),
        None if value.is_nothing() => Ok(Scalar::text("<nil>")),
        None => match value
            .as_list()
            .as_ref()
            .and_then(Sequence::fixed)
            .map(|items| items.into_iter().map(printed).collect::<Translated<Vec<_>>>())
        {
            Some(Ok(items)) if items.iter().all(|item| item.cel.is_literal()) => {
                let texts: Vec<String> =
                    items.iter().map(|item| item.spelt().as_str().unwrap_or_default().to_owned()).collect();
                Ok(Scalar::text(format!("[{}]", texts.join(" "))))
            }
            _ => Err(Decline::new("it looks for a list or a map in a set, which Kyverno does by how Go prints it")),
        },
    }
}

/// Whether the two are spelt alike, or one fits the other as a glob.
fn alike(one: &Scalar, other: &Scalar, by_glob: bool) -> Translated<Cel> {
    let (one, other) = if one.cel.is_literal() { (other, one) } else { (one, other) };
    let spelt = other.spelt();
    let written = spelt.as_str().filter(|text| !by_glob || !Glob::has_wildcard(text));
    Ok(match (one.sort, written) {
        (Sort::Bool, Some(text)) => {
            text.parse().map_or(false.into(), |truth: bool| if truth { one.cel.clone() } else { !&one.cel })
        }
        (Sort::Int, Some(text)) => text.parse().map_or(false.into(), |number: i64| one.cel.equals(number)),
        _ if one.sort == other.sort && !one.is_string() && one.sort != Sort::Loose => {
            equal(&one.clone().into(), &other.clone().into())?
        }
        _ => {
            // A word is equal only to a string, so nothing need be converted for it.
            let is_word = written.is_some_and(|text| text.parse::<f64>().is_err() && text.parse::<bool>().is_err());
            let one =
                Scalar { cel: if is_word { one.cel.clone() } else { one.spelt() }, sort: Sort::Text, ..one.clone() };
            let other = Scalar { cel: spelt.clone(), sort: Sort::Text, ..other.clone() };
            let is_glob = |it: &Scalar| {
                it.wild != Wild::None
                    || it.cel.operands(&Op::Add).iter().any(|part| part.as_str().is_some_and(Glob::has_wildcard))
            };
            match (by_glob && is_glob(&one), by_glob && is_glob(&other)) {
                (true, true) => fits(&one.cel, &other).or(&fits(&other.cel, &one)),
                (true, false) => fits(&other.cel, &one),
                (false, true) => fits(&one.cel, &other),
                (false, false) => one.cel.equals(other.cel),
            }
        }
    })
}

fn is_legacy(operator: Operator) -> bool {
    matches!(operator, Operator::In | Operator::NotIn)
}

fn in_range(key: &Scalar, (low, high): (&str, &str)) -> Cel {
    let bound = |order, limit| as_quantities(Some(order), key, &Scalar::text(limit));
    if key.sort == Sort::Bool { false.into() } else { bound(Order::AtLeast, low).and(&bound(Order::AtMost, high)) }
}

/// A setting that is other JSON than a list makes a condition false either way round.
fn is_set(value: &Value) -> Cel {
    match value {
        Value::Scalar(text) if text.wild == Wild::Any => {
            !fits_regex(&text.cel, r#"^\s*(".*"|-?\d+(\.\d+)?|true|false)\s*$"#)
        }
        _ => true.into(),
    }
}

/// A string as a set.
enum Set<'a, 't> {
    Members(Sequence<'a>),
    Range(&'t str, &'t str),
    /// JSON that is no list of strings, which makes the condition false either way round.
    Invalid,
}

fn as_set<'a, 't>(operator: Operator, text: &'t Scalar) -> Set<'a, 't> {
    let itself = || Sequence::of(text.clone().into());
    let Some(written) = text.cel.as_str() else {
        let is_list = if text.wild == Wild::Any { fits_regex(&text.cel, r"^\s*\[") } else { false.into() };
        return Set::Members(Sequence(
            [json_strings(text).only_if(&is_list).0, itself().only_if(&!is_list).0].concat(),
        ));
    };
    match (term(written), serde_json::from_str::<serde_json::Value>(written)) {
        (Term::Within(low, high), _) if !is_legacy(operator) => Set::Range(low, high),
        (_, Ok(json)) => match serde_json::from_value::<Vec<String>>(json) {
            Ok(members) => Set::Members(Sequence(
                members.into_iter().flat_map(|it| Sequence::of(Scalar::text(it).into()).0).collect(),
            )),
            Err(_) => Set::Invalid,
        },
        _ if is_legacy(operator) => Set::Invalid,
        _ => Set::Members(itself()),
    }
}

/// `None` where the condition is false either way round.
fn is_member(operator: Operator, key: &Scalar, value: &Value) -> Translated<Option<Cel>> {
    Ok(Some(match value {
        Value::List(members) => members.exists(&mut |member| alike(key, &printed(member)?, true))?,
        Value::Scalar(text) if text.may_be_string() => {
            let as_glob = fits(&key.spelt(), text);
            match as_set(operator, text) {
                Set::Range(low, high) => in_range(key, (low, high)),
                Set::Members(members) => {
                    as_glob.or(&members.exists(&mut |member| alike(key, &printed(member)?, false))?)
                }
                Set::Invalid if operator.is_negative() => return Ok(None),
                Set::Invalid => as_glob,
            }
        }
        _ => return Ok(None),
    }))
}

fn list_membership<'a>(operator: Operator, keys: &Sequence<'a>, value: &Value<'a>) -> Translated<Cel> {
    let set = match value {
        Value::List(members) => Set::Members(members.clone()),
        Value::Scalar(text) if text.may_be_string() => as_set(operator, text),
        Value::Scalar(_) if matches!(operator, Operator::AnyIn | Operator::AnyNotIn) => {
            Set::Members(Sequence::of(value.clone().into()))
        }
        _ => return Ok(false.into()),
    };
    let is_in = |key: &Value<'a>| match &set {
        Set::Members(members) => {
            members.exists(&mut |member| alike(&printed(key)?, &printed(member)?, !is_legacy(operator)))
        }
        Set::Range(low, high) => Ok(in_range(&printed(key)?, (low, high))),
        Set::Invalid => {
            Err(Decline::new("its value is JSON but no list of strings, so the condition hardly ever holds"))
        }
    };
    Ok(match operator {
        Operator::AnyIn => keys.exists(&mut { is_in })?,
        Operator::AllNotIn => !keys.exists(&mut { is_in })?,
        Operator::AllIn | Operator::In => keys.all(&mut { is_in })?,
        _ => !keys.all(&mut { is_in })?,
    })
}
