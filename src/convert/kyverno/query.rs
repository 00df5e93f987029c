//! JMESPath, worked through on the cases of a request in place of its data.

use super::Translator;
use crate::convert::cel::{Cel, Op};
use crate::convert::value::{Cases, Item, Object, Role, Scalar, Sequence, Sort, Value};
use crate::convert::{Decline, Translated};
use crate::kube::Schema;
use crate::lang::jmespath::Query;
use crate::yaml::{self, Node};

impl<'a> Translator<'a> {
    pub(super) fn walk(&self, query: &Query, current: &Value<'a>) -> Translated<Cases<'a>> {
        self.spend()?;
        let operand = |query| self.lenient(query, current);
        match query {
            Query::Current => Ok(current.clone().into()),
            Query::Literal(literal) => self.literal(literal),
            Query::Field(name) => self.marked(name)?.then(|key| match key.as_scalar() {
                Some(key) => self.field(current, &key.spelt()),
                None => Ok(Value::Error.into()),
            }),
            Query::Index(index) => current.as_list().map_or(Ok(Value::Null.into()), |list| list.at(*index)),
            Query::Chain(left, right) => self.walk(left, current)?.then(|left| match left {
                Value::Missing => Ok(Value::Missing.into()),
                left => self.walk(right, left),
            }),
            Query::Pipe(left, right) => operand(left)?.then(|left| self.lenient(right, left)),
            Query::Or(left, right) => or(&operand(left)?, &operand(right)?),
            Query::And(left, right) => {
                let right = self.walk(right, current)?;
                operand(left)?.then(|left| Ok(Cases::either(&truthy(left)?, right.clone(), falsy(left))))
            }
            Query::Not(inner) => as_truth(&operand(inner)?, |value| Ok(!truthy(value)?)),
            Query::Equal(left, right) => {
                let (left, right) = (operand(left)?, operand(right)?);
                Ok(Cases::either(
                    &left.errs().or(&right.errs()),
                    Value::Error,
                    Scalar::truth(equal_cases(&left, &right)?),
                ))
            }
            Query::Ordered(order, left, right) => {
                let right = operand(right)?;
                operand(left)?.then(|left| {
                    right.then(|right| {
                        let Some(((is_left, left), (is_right, right))) = number(left).zip(number(right)) else {
                            return Ok(Value::Null.into());
                        };
                        Ok(Cases::either(
                            &is_left.and(&is_right),
                            Scalar::truth(left.with(Op::Ordered(*order), right)),
                            Value::Null,
                        ))
                    })
                })
            }
            Query::Flatten(inner) => forgiving(self.walk(inner, current)?, |value| {
                let Some(list) = value.as_list() else { return Ok(Value::Null.into()) };
                let mut members = |item: &Value<'a>| flattened(item.list_or_itself());
                Ok(list.flat_map(&mut members)?.into())
            }),
            Query::Values(inner) => {
                forgiving(self.walk(inner, current)?, |map| Ok(values(map)?.map_or(Value::Null, Value::List).into()))
            }
            Query::Project { list, filter, each } => {
                let is_of_values = matches!(**list, Query::Values(_));
                if is_of_values && !self.lenient(each, &Value::Null)?.when(|value| value.is_nothing()).is(true) {
                    return Err(Decline::new(
                        "Kyverno feeds nulls to what follows `.*`, and this makes something of them",
                    ));
                }
                let project = |value: &Value<'a>| match value.as_list() {
                    Some(list) => self.project(&list, filter.as_deref(), each),
                    None => Ok(Value::Null.into()),
                };
                if filter.is_some() { forgiving(operand(list)?, project) } else { operand(list)?.then(project) }
            }
            Query::List(_) | Query::Map(_) if current.is_nothing() => Ok(Value::Null.into()),
            Query::List(items) => list_of(items.iter().map(operand).collect::<Translated<_>>()?),
            Query::Map(pairs) => {
                let fields = pairs
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), operand(value)?)))
                    .collect::<Translated<Vec<_>>>()?;
                let errs = Cel::one_of(fields.iter().map(|(_, cases)| cases.errs()));
                Ok(Cases::either(&errs, Value::Error, Value::Record(fields)))
            }
            Query::Call(name, arguments) => self.call(name, arguments, current),
            Query::Slice { .. } => Err(Decline::new("it takes a slice of a list")),
            Query::Variable(_) | Query::Let(..) | Query::Reference(_) => Ok(Value::Error.into()),
        }
    }

    pub(super) fn lenient(&self, query: &Query, current: &Value<'a>) -> Translated<Cases<'a>> {
        Ok(self.walk(query, current)?.missing_as(Value::Null))
    }

    pub(super) fn field(&self, of: &Value<'a>, key: &Cel) -> Translated<Cases<'a>> {
        match of {
            Value::Object(_) if key.as_str() == Some(super::POD_KEY) => Ok(self.pod(of)),
            Value::Object(object) => object.get(key),
            Value::Record(fields) => Ok(fields.iter().fold(Value::Missing.into(), |others, (name, value)| {
                Cases::either(&key.equals(name.as_str()), value.clone(), others)
            })),
            Value::Images(containers) => super::images::named(containers, key),
            _ => Ok(Value::Null.into()),
        }
    }

    pub(super) fn project(&self, list: &Sequence<'a>, filter: Option<&Query>, each: &Query) -> Translated<Cases<'a>> {
        let results = list.flat_map(&mut |item| {
            let passes = filter.map_or(Ok(Scalar::truth(true).into()), |filter| self.lenient(filter, item))?;
            let result =
                passes.then(|passes| Ok(Cases::either(&truthy(passes)?, self.lenient(each, item)?, Value::Null)))?;
            Ok(Sequence::of(Cases(result.0.into_iter().filter(|(_, value)| !value.is_nothing()).collect())))
        })?;
        checked(&results)
    }

    /// A value that the policy spells out. Its strings may hold the marks of nested variables.
    pub(super) fn literal(&self, node: &Node) -> Translated<Cases<'a>> {
        self.written(node, &|text| self.marked(text))
    }

    pub(super) fn written(&self, node: &Node, string: &dyn Fn(&str) -> Translated<Cases<'a>>) -> Translated<Cases<'a>> {
        Ok(match &node.value {
            yaml::Value::Str(text) => return string(text),
            yaml::Value::Bool(truth) => Scalar::truth(*truth).into(),
            yaml::Value::Int(_) | yaml::Value::Float(_) => Scalar::number(node.as_number().unwrap_or_default()).into(),
            yaml::Value::List(items) => {
                return list_of(items.iter().map(|item| self.written(item, string)).collect::<Translated<_>>()?);
            }
            yaml::Value::Map(entries) => {
                let fields =
                    entries.iter().map(|entry| Ok((entry.key.value.clone(), self.written(&entry.value, string)?)));
                Value::Record(fields.collect::<Translated<_>>()?).into()
            }
            _ => Value::Null.into(),
        })
    }
}

/// A list with an error among its items is an error.
pub(super) fn checked<'a>(list: &Sequence<'a>) -> Translated<Cases<'a>> {
    let is_error = |value: &Value| matches!(value, Value::Error);
    let errs = list.exists(&mut |value| Ok(is_error(value).into()))?;
    let kept = list.flat_map(&mut |value| {
        Ok(if is_error(value) { Sequence::default() } else { Sequence::of(value.clone().into()) })
    })?;
    Ok(Cases::either(&errs, Value::Error, kept))
}

fn list_of(items: Vec<Cases>) -> Translated<Cases> {
    checked(&Sequence(items.into_iter().flat_map(|item| Sequence::of(item).0).collect()))
}

fn flattened(item: Cases) -> Translated<Sequence> {
    Sequence::of(item).flat_map(&mut |value| {
        Ok(if let Value::List(list) = value { list.clone() } else { Sequence::of(value.clone().into()) })
    })
}

/// Kyverno takes an error in what is flattened or filtered for null.
fn forgiving<'a>(mut cases: Cases<'a>, next: impl FnMut(&Value<'a>) -> Translated<Cases<'a>>) -> Translated<Cases<'a>> {
    cases.0.iter_mut().filter(|(_, value)| matches!(value, Value::Error)).for_each(|(_, value)| *value = Value::Null);
    cases.then(next)
}

pub(super) fn values<'a>(map: &Value<'a>) -> Translated<Option<Sequence<'a>>> {
    Ok(Some(match map {
        Value::Object(object) => object.entries(|_, value| value),
        Value::Images(containers) => containers.flat_map(&mut super::images::of_container)?,
        Value::Record(fields) => {
            let cases =
                fields.iter().flat_map(|(_, cases)| &cases.0).filter(|(_, value)| !matches!(value, Value::Missing));
            Sequence(cases.map(|(when, value)| Item::One(when.clone(), value.clone())).collect())
        }
        _ => return Ok(None),
    }))
}

pub(super) fn as_truth<'a>(
    cases: &Cases<'a>,
    test: impl FnMut(&Value<'a>) -> Translated<Cel>,
) -> Translated<Cases<'a>> {
    Ok(Cases::either(&cases.errs(), Value::Error, Scalar::truth(cases.holds(test)?)))
}

/// Where it is a number, and that number.
pub(super) fn number(value: &Value) -> Option<(Cel, Cel)> {
    let scalar = value.as_scalar().filter(Scalar::may_be_number)?;
    let is = |name| scalar.cel.has_type(name);
    Some((if scalar.is_number() { true.into() } else { is("int").or(&is("double")) }, scalar.cel))
}

pub(super) fn truthy(value: &Value) -> Translated<Cel> {
    let is_none_of = |cel: &Cel, empties: Vec<Cel>| Cel::all(empties.into_iter().map(|empty| !cel.equals(empty)));
    Ok(match (value, value.as_scalar()) {
        (Value::Object(object), Some(_)) => {
            is_none_of(&object.cel, vec!["".into(), false.into(), Cel::leaf(Op::List), Cel::leaf(Op::Map)])
        }
        (_, Some(scalar)) => match scalar.sort {
            Sort::Bool => scalar.cel,
            Sort::Text if !scalar.is_filled => !scalar.cel.equals(""),
            Sort::Loose => is_none_of(&scalar.cel, vec!["".into()]),
            _ => true.into(),
        },
        (Value::Object(object), _) if object.schema.required_fields().next().is_some() => true.into(),
        (Value::List(list) | Value::Images(list), _) => list.has_items()?,
        _ => values(value)?.map_or(Ok(false.into()), |values| values.has_items())?,
    })
}

/// The value, given that it is not truthy.
fn falsy<'a>(value: &Value<'a>) -> Value<'a> {
    match value {
        Value::Scalar(Scalar { sort: Sort::Bool, .. }) => Scalar::truth(false).into(),
        Value::Scalar(Scalar { sort: Sort::Text, .. }) => Scalar::text("").into(),
        Value::List(_) => Sequence::default().into(),
        other => other.clone(),
    }
}

fn or<'a>(left: &Cases<'a>, right: &Cases<'a>) -> Translated<Cases<'a>> {
    let is_truth = |cases: &Cases| {
        cases.when(|it| matches!(it, Value::Scalar(Scalar { sort: Sort::Bool, .. }) | Value::Error)).is(true)
    };
    if is_truth(left) && is_truth(right) {
        let (first, second) = (left.holds(truthy)?, right.holds(truthy)?);
        return Ok(Cases::either(
            &left.errs().or(&(!&first).and(&right.errs())),
            Value::Error,
            Scalar::truth(first.or(&second)),
        ));
    }
    // A default that is the empty value of its type needs no case of its own.
    let mut valued = left.0.iter().filter(|(_, value)| !value.is_nothing() && !matches!(value, Value::Error));
    let whole = match (valued.next(), valued.next(), &right.0[..]) {
        (Some((when, Value::List(list))), None, [(_, Value::List(empty))]) if empty.0.is_empty() => {
            Some(list.clone().only_if(when).into())
        }
        (Some((when, Value::Scalar(text))), None, [(_, Value::Scalar(empty))])
            if text.sort == Sort::Text && empty.cel.as_str() == Some("") =>
        {
            Some(Scalar { cel: when.choose(&text.cel, ""), is_filled: false, ..text.clone() }.into())
        }
        (Some((when, Value::Object(map))), None, [(_, Value::Record(empty))])
            if empty.is_empty() && *when == map.cel.present() =>
        {
            let schema = if map.schema.required_fields().next().is_some() { Schema::any() } else { map.schema };
            let role = if map.role == Role::Settings { map.role } else { Role::Plain };
            Some(Value::Object(Object { cel: map.cel.or_value(Cel::leaf(Op::Map)), schema, role, ..map.clone() }))
        }
        (Some((when, value)), None, [(_, Value::List(empty))]) if empty.0.is_empty() => {
            value.as_list().map(|list| list.only_if(when).into())
        }
        _ => None,
    };
    match whole {
        Some(value) => Ok(Cases::either(&left.errs(), Value::Error, value)),
        None => left.then(|value| Ok(Cases::either(&truthy(value)?, value.clone(), right.clone()))),
    }
}

fn equal_cases<'a>(left: &Cases<'a>, right: &Cases<'a>) -> Translated<Cel> {
    let optional = |cases: &Cases| match &cases.0[..] {
        [(when, Value::Scalar(Scalar { cel, .. }) | Value::Object(Object { cel, .. })), (_, Value::Null)]
            if *when == cel.present() =>
        {
            Some(cel.wrapped(Op::Optional))
        }
        _ => None,
    };
    match optional(left).zip(optional(right)) {
        Some((left, right)) => Ok(left.equals(right)),
        None => left.holds(|left| right.holds(|right| equal(left, right))),
    }
}

/// Deep equality.
pub(super) fn equal<'a>(left: &Value<'a>, right: &Value<'a>) -> Translated<Cel> {
    Ok(match (left, right, left.as_scalar().zip(right.as_scalar())) {
        (.., Some((left, right))) => match (left.sort, right.sort) {
            (Sort::Bool, Sort::Bool) => left.cel.and(&right.cel).or(&(!left.cel).and(&!right.cel)),
            (Sort::Int, Sort::Double) | (Sort::Double, Sort::Int) => {
                Cel::call("double", [left.cel]).equals(Cel::call("double", [right.cel]))
            }
            (Sort::Loose, _) | (_, Sort::Loose) => left.cel.equals(right.cel),
            _ if left.sort == right.sort || left.is_string() && right.is_string() => left.cel.equals(right.cel),
            _ => false.into(),
        },
        _ if left.is_nothing() || right.is_nothing() => (left.is_nothing() && right.is_nothing()).into(),
        (Value::Object(one), Value::Object(other), _) if !one.blanked.is_empty() && one.blanked == other.blanked => {
            let within = |one: &Object<'a>, other: &Object<'a>| {
                one.all_entries(|key, value| {
                    let is_blanked = Cel::one_of(one.blanked.iter().map(|name| key.equals(name.as_str())));
                    Ok(is_blanked.or(&other.get(key)?.holds(|found| equal(value, found))?))
                })
            };
            within(one, other)?.and(&within(other, one)?)
        }
        (Value::Record(empty), map @ Value::Object(_), _) | (map @ Value::Object(_), Value::Record(empty), _)
            if empty.is_empty() =>
        {
            !values(map)?.unwrap_or_default().has_items()?
        }
        (Value::List(empty), Value::List(list), _) | (Value::List(list), Value::List(empty), _)
            if empty.0.is_empty() =>
        {
            !list.has_items()?
        }
        (Value::Scalar(_), ..) | (_, Value::Scalar(_), _) => false.into(),
        _ => left.cel()?.wrapped(Op::Dyn).equals(right.cel()?),
    })
}
