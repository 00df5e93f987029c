//! A value of the source policy, as the CEL that computes it in each of the cases that a request may present.

mod object;
mod sequence;

pub use object::{Object, Role};
pub use sequence::{Item, Sequence};

use super::cel::{Cel, Op};
use super::{Decline, Translated};
use crate::kube::{Quantity, Schema, Type};
use crate::lang::Glob;
use crate::source::Text;

/// The conditions exclude one another, and one of them always holds.
#[derive(Clone, Debug)]
pub struct Cases<'a>(pub Vec<(Cel, Value<'a>)>);

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Error,
    /// A key that a map lacks.
    Missing,
    Null,
    Scalar(Scalar),
    List(Sequence<'a>),
    /// One of Rego's. A member may be in it more than once.
    Set(Sequence<'a>),
    /// A map or an object, or anything at all where there is no schema.
    Object(Object<'a>),
    Record(Vec<(Text, Cases<'a>)>),
    /// Kyverno's `images` for one list of containers.
    Images(Sequence<'a>),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// For a boolean, the formula that holds when it is true.
    pub cel: Cel,
    pub sort: Sort,
    pub wild: Wild,
    /// A string that the API server does not let be empty.
    pub is_filled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Text,
    Int,
    Double,
    Bool,
    /// A string that the API server has checked to be one.
    Quantity,
    /// A string, a number or a boolean.
    Loose,
}

/// The wildcards that the computed parts of a string are meant to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wild {
    None,
    /// `*` on its own, as in RBAC.
    Lone,
    /// `*.example.com`.
    Leading,
    /// It is configuration, and may be any glob.
    Any,
}

/// Past this, nobody could review the result.
const MAX_SIZE: usize = 3000;

pub fn bounded(cel: Cel) -> Translated<Cel> {
    if cel.size() > MAX_SIZE { Err(Decline::new("its CEL would be past the limit on size")) } else { Ok(cel) }
}

impl<'a, T: Into<Value<'a>>> From<T> for Cases<'a> {
    fn from(value: T) -> Cases<'a> {
        Cases(vec![(true.into(), value.into())])
    }
}

impl<'a> From<Scalar> for Value<'a> {
    fn from(scalar: Scalar) -> Value<'a> {
        Value::Scalar(scalar)
    }
}

impl<'a> From<Sequence<'a>> for Value<'a> {
    fn from(sequence: Sequence<'a>) -> Value<'a> {
        Value::List(sequence)
    }
}

impl Scalar {
    pub fn new(sort: Sort, cel: impl Into<Cel>) -> Scalar {
        Scalar { cel: cel.into(), sort, wild: Wild::None, is_filled: false }
    }

    pub fn text(cel: impl Into<Cel>) -> Scalar {
        Scalar::new(Sort::Text, cel)
    }

    fn loose(cel: &Cel) -> Scalar {
        Scalar { wild: Wild::Lone, ..Scalar::new(Sort::Loose, cel) }
    }

    pub fn truth(cel: impl Into<Cel>) -> Scalar {
        Scalar::new(Sort::Bool, cel)
    }

    pub fn number(number: f64) -> Scalar {
        match number.fract() == 0.0 && number.abs() < 9e18 {
            true => Scalar::new(Sort::Int, number as i64),
            false => Scalar::new(Sort::Double, number),
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.sort, Sort::Int | Sort::Double)
    }

    pub fn is_string(&self) -> bool {
        matches!(self.sort, Sort::Text | Sort::Quantity)
    }

    pub fn may_be_number(&self) -> bool {
        self.is_number() || self.sort == Sort::Loose
    }

    pub fn may_be_string(&self) -> bool {
        self.is_string() || self.sort == Sort::Loose
    }

    /// How it is spelt in a string.
    pub fn spelt(&self) -> Cel {
        match self.sort {
            Sort::Text | Sort::Quantity => self.cel.clone(),
            _ => Cel::call("string", [self.cel.clone()]),
        }
    }
}

impl<'a> Cases<'a> {
    pub fn either(condition: &Cel, then: impl Into<Cases<'a>>, otherwise: impl Into<Cases<'a>>) -> Cases<'a> {
        if let Op::Bool(holds) = condition.op() {
            return if *holds { then.into() } else { otherwise.into() };
        }
        let mut cases = Cases(Vec::new());
        cases.add(condition, then.into());
        cases.add(&!condition, otherwise.into());
        cases
    }

    fn add(&mut self, condition: &Cel, inner: Cases<'a>) {
        for (within, value) in inner.0 {
            let when = condition.and(&within);
            match self.0.iter_mut().find(|(_, known)| known.is_same_as(&value)) {
                _ if when.is(false) => {}
                Some((earlier, _)) => *earlier = earlier.or(&when),
                None => self.0.push((when, value)),
            }
        }
    }

    pub fn then(&self, mut next: impl FnMut(&Value<'a>) -> Translated<Cases<'a>>) -> Translated<Cases<'a>> {
        let mut cases = Cases(Vec::with_capacity(self.0.len() + 1));
        for (condition, value) in &self.0 {
            cases.add(
                &bounded(condition.clone())?,
                if matches!(value, Value::Error) { Value::Error.into() } else { next(value)? },
            );
        }
        if cases.0.len() > 64 { Err(Decline::new("its value has more cases than the limit")) } else { Ok(cases) }
    }

    /// Where there is no error and the test holds.
    pub fn holds(&self, mut test: impl FnMut(&Value<'a>) -> Translated<Cel>) -> Translated<Cel> {
        let valued = self.0.iter().filter(|(_, value)| !matches!(value, Value::Error));
        bounded(Cel::one_of(
            valued.map(|(condition, value)| Ok(condition.and(&test(value)?))).collect::<Translated<Vec<_>>>()?,
        ))
    }

    pub fn when(&self, test: impl Fn(&Value) -> bool) -> Cel {
        Cel::one_of(self.0.iter().filter(|(_, value)| test(value)).map(|(condition, _)| condition.clone()))
    }

    pub fn errs(&self) -> Cel {
        self.when(|value| matches!(value, Value::Error))
    }

    /// With a missing key as something else.
    pub fn missing_as(self, instead: Value<'a>) -> Cases<'a> {
        if !self.0.iter().any(|(_, value)| matches!(value, Value::Missing)) {
            return self;
        }
        let mut cases = Cases(Vec::new());
        for (condition, value) in &self.0 {
            cases.add(condition, if matches!(value, Value::Missing) { instead.clone() } else { value.clone() }.into());
        }
        cases
    }

    /// With its strings as one case, which reads better where each would be paired with the cases of another value.
    pub fn with_one_string(&self) -> Translated<Cases<'a>> {
        let string = |value: &Value| {
            if let Value::Scalar(text) = value
                && text.is_string()
            {
                Some(text.clone())
            } else {
                None
            }
        };
        let (strings, mut others): (Vec<_>, Vec<_>) =
            self.0.iter().cloned().partition(|(_, value)| string(value).is_some());
        let Some(first) = strings.first().and_then(|(_, value)| string(value)).filter(|_| strings.len() > 1) else {
            return Ok(self.clone());
        };
        let is_plain =
            |text: &str| !Glob::has_wildcard(text) && (first.sort == Sort::Text || Quantity::parse(text).is_some());
        if !strings[1..].iter().all(|(_, value)| string(value).is_some_and(|it| it.cel.as_str().is_some_and(is_plain)))
        {
            return Ok(self.clone());
        }
        let strings = Cases(strings);
        others.insert(0, (strings.when(|_| true), Scalar { cel: strings.select(Value::cel)?, ..first }.into()));
        Ok(Cases(others))
    }

    /// One expression for all cases. Where it would be an error, it is that of the last case.
    pub fn select(&self, mut cel: impl FnMut(&Value<'a>) -> Translated<Cel>) -> Translated<Cel> {
        let mut valued = self.0.iter().rev().filter(|(_, value)| !matches!(value, Value::Error));
        let last = cel(valued.next().map_or(&Value::Null, |(_, value)| value))?;
        valued.try_fold(last, |otherwise, (condition, value)| Ok(condition.choose(cel(value)?, otherwise)))
    }
}

impl<'a> Value<'a> {
    /// What a place of this type holds. `key` is the last one on the way to it.
    pub fn at(cel: Cel, schema: Schema<'a>, role: Role, key: &str) -> Value<'a> {
        let wild = match key {
            _ if role == Role::Settings => Wild::Any,
            "verbs" | "resources" | "apiGroups" => Wild::Lone,
            "host" | "hosts" => Wild::Leading,
            _ => Wild::None,
        };
        let sort = match schema.kind() {
            Type::String => Sort::Text,
            Type::Integer => Sort::Int,
            Type::Number => Sort::Double,
            Type::Quantity => Sort::Quantity,
            Type::IntOrString => Sort::Loose,
            Type::Boolean => return Scalar::truth(cel.wrapped(Op::Truth)).into(),
            Type::List(item) => {
                return Sequence::over(&cel, |variable| Value::at(variable.clone(), item, role, key)).into();
            }
            Type::Map(_) | Type::Object | Type::Any => {
                return Value::Object(Object { cel, schema, role, blanked: Vec::new() });
            }
        };
        Scalar { cel, sort, wild, is_filled: schema.choices().next().is_some_and(|first| !first.is_empty()) }.into()
    }

    fn is_same_as(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Error, Value::Error) | (Value::Missing, Value::Missing) | (Value::Null, Value::Null) => true,
            (Value::Scalar(one), Value::Scalar(other)) => one.cel == other.cel && one.sort == other.sort,
            (Value::List(one), Value::List(other)) => one.0.is_empty() && other.0.is_empty(),
            _ => false,
        }
    }

    pub fn is_nothing(&self) -> bool {
        matches!(self, Value::Missing | Value::Null)
    }

    fn untyped(&self) -> Option<&Object<'a>> {
        if let Value::Object(object) = self
            && matches!(object.schema.kind(), Type::Any)
        {
            Some(object)
        } else {
            None
        }
    }

    /// Where the policy iterates over it. What has no schema is then taken for a list.
    pub fn as_list(&self) -> Option<Sequence<'a>> {
        match (self, self.untyped()) {
            (Value::List(list), _) => Some(list.clone()),
            (_, Some(Object { cel, schema, role, .. })) => {
                Some(Sequence::over(cel, |it| Value::at(it.clone(), *schema, *role, "")))
            }
            _ => None,
        }
    }

    /// What has no schema may be a list if it stands under a plural key, and is else taken not to be one.
    pub fn list_or_itself(&self) -> Cases<'a> {
        let is_plural = |cel: &Cel| {
            let key = if let (Op::Field(_), [_, key]) = cel.view() { key.as_str() } else { None };
            key.and_then(|key| key.strip_suffix('s'))
                .is_some_and(|stem| !stem.ends_with(['s', 'u']) && stem != "replica")
        };
        match (self.untyped(), self.as_list()) {
            (Some(Object { cel, .. }), Some(list)) if is_plural(cel) => {
                Cases::either(&cel.has_type("list"), list, self.clone())
            }
            _ => self.clone().into(),
        }
    }

    /// Where the policy compares it. What has no schema and is no list is then taken for a scalar.
    pub fn compared(&self) -> Cases<'a> {
        let scalar = |(when, value): (Cel, Value<'a>)| (when, value.as_scalar().map_or(value, Value::Scalar));
        Cases(self.list_or_itself().0.into_iter().map(scalar).collect())
    }

    pub fn as_scalar(&self) -> Option<Scalar> {
        match (self, self.untyped()) {
            (Value::Scalar(scalar), _) => Some(scalar.clone()),
            (_, untyped) => untyped.map(|object| Scalar::loose(&object.cel)),
        }
    }

    /// The value as one expression.
    pub fn cel(&self) -> Translated<Cel> {
        match self {
            Value::Scalar(Scalar { cel, .. }) => Ok(cel.clone()),
            Value::Object(object) if object.blanked.is_empty() => Ok(object.cel.clone()),
            Value::List(list) => list.cel(),
            Value::Null | Value::Missing => Ok(Cel::leaf(Op::Null)),
            _ => Err(Decline::new("it uses a map that it builds as a whole")),
        }
    }

    fn substitute(&self, old: &Cel, new: &Cel) -> Value<'a> {
        let cases = |cases: &Cases<'a>| {
            Cases(cases.0.iter().map(|(when, it)| (when.substitute(old, new), it.substitute(old, new))).collect())
        };
        match self {
            Value::Scalar(scalar) => Value::Scalar(Scalar { cel: scalar.cel.substitute(old, new), ..scalar.clone() }),
            Value::Object(object) => Value::Object(Object { cel: object.cel.substitute(old, new), ..object.clone() }),
            Value::List(list) => Value::List(list.substitute(old, new)),
            Value::Set(members) => Value::Set(members.substitute(old, new)),
            Value::Images(list) => Value::Images(list.substitute(old, new)),
            Value::Record(fields) => Value::Record(fields.iter().map(|(key, it)| (key.clone(), cases(it))).collect()),
            Value::Error | Value::Missing | Value::Null => self.clone(),
        }
    }
}
