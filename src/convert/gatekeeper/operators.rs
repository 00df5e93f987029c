//! Comparisons, arithmetic and the algebra of sets.

use super::rules::{Locals, Results, Solver, one, provided};
use crate::convert::cel::{Cel, Loop, Op};
use crate::convert::value::{Item, Scalar, Sequence, Sort, Value};
use crate::convert::{Decline, Translated};
use crate::kube::Type;
use crate::lang::Order;
use crate::lang::rego::syntax::{Term, TermKind};

impl<'a> Solver<'_, 'a> {
    pub fn operator(&self, sign: &'static str, left: &Value<'a>, right: &Value<'a>) -> Results<'a> {
        let truth = |cel: Cel| one(Scalar::truth(cel));
        let filtered = |kept: &Sequence<'a>, other: &Sequence<'a>, is_in: bool| {
            let test = |it: &Value<'a>| self.includes(other, it).map(|found| if is_in { found } else { !found });
            one(Value::Set(kept.flat_map(&mut |it| provided(&test(it)?, || one(it.clone())))?))
        };
        match (sign, left, right) {
            ("==", ..) => truth(self.equal(left, right)?),
            ("!=", ..) => truth(!self.equal(left, right)?),
            ("in", ..) => truth(self.includes(&self.members_of(right)?, left)?),
            ("|", Value::Set(left), Value::Set(right)) => one(Value::Set(Sequence([&left.0[..], &right.0].concat()))),
            ("&" | "-", Value::Set(left), Value::Set(right)) => filtered(left, right, sign == "&"),
            _ => match (left.as_scalar(), right.as_scalar(), Order::strip(sign)) {
                (Some(left), Some(right), Some((order, _)))
                    if left.may_be_number() && right.may_be_number()
                        || left.may_be_string() && right.may_be_string() =>
                {
                    let known =
                        left.cel.as_str().zip(right.cel.as_str()).map(|(left, right)| order.holds(&left, &right));
                    truth(known.map_or_else(|| left.cel.with(Op::Ordered(order), &right.cel), Cel::from))
                }
                (Some(left), Some(right), None)
                    if left.sort == Sort::Int && right.sort == Sort::Int && matches!(sign, "+" | "-" | "*") =>
                {
                    one(Scalar::new(Sort::Int, arithmetic(sign, &left.cel, &right.cel)))
                }
                _ => Err(Decline::new(format!("it uses `{sign}` on values for which CEL's differs"))),
            },
        }
    }

    pub fn members_of(&self, collection: &Value<'a>) -> Results<'a> {
        self.members(collection, None, &Locals::default(), &|_, member| one(member.clone()))
    }

    pub fn includes(&self, members: &Sequence<'a>, value: &Value<'a>) -> Translated<Cel> {
        members.refreshed().exists(&mut |member| self.equal(member, value))
    }

    pub fn equal(&self, left: &Value<'a>, right: &Value<'a>) -> Translated<Cel> {
        let is_untyped = |value: &Value| matches!(value, Value::Object(it) if matches!(it.schema.kind(), Type::Any));
        let is_empty = |value: &Value| match value {
            Value::List(items) | Value::Set(items) => items.0.is_empty(),
            Value::Record(fields) => fields.is_empty(),
            _ => false,
        };
        Ok(match (left, right) {
            _ if let Some((left, right)) = left.as_scalar().zip(right.as_scalar()) => self.equal_scalars(&left, &right),
            (Value::Null, Value::Null) => true.into(),
            (Value::Object(object), other) | (other, Value::Object(object))
                if is_untyped(left) || is_untyped(right) =>
            {
                match other {
                    Value::Set(_) => false.into(),
                    Value::Record(fields) if fields.is_empty() => object.cel.equals(Cel::leaf(Op::Map)),
                    _ => object.cel.equals(other.cel()?),
                }
            }
            (Value::Set(one), Value::Set(other)) => {
                let within = |one: &Sequence<'a>, other| one.all(&mut |member| self.includes(other, member));
                within(one, other)?.and(&within(other, one)?)
            }
            (Value::List(one), Value::List(other)) => match one.fixed().zip(other.fixed()) {
                Some((one, other)) if one.len() != other.len() => false.into(),
                Some((one, other)) => Cel::all(
                    one.iter().zip(other).map(|(one, other)| self.equal(one, other)).collect::<Translated<Vec<_>>>()?,
                ),
                None if is_empty(left) || is_empty(right) => !one.has_items()?.or(&other.has_items()?),
                None => one.cel()?.equals(other.cel()?),
            },
            (Value::Object(_) | Value::Record(_), Value::Object(_) | Value::Record(_)) => {
                match is_empty(left) || is_empty(right) {
                    true => !Cel::one_of([self.has_members(left)?, self.has_members(right)?].into_iter().flatten()),
                    false => left.cel()?.equals(right.cel()?),
                }
            }
            _ => false.into(),
        })
    }

    fn equal_scalars(&self, left: &Scalar, right: &Scalar) -> Cel {
        let (one, other) = (self.settle(&left.cel), self.settle(&right.cel));
        match (left.sort, right.sort) {
            (Sort::Bool, Sort::Bool) => one.and(&other).or(&(!&one).and(&!&other)),
            (Sort::Loose, _) | (_, Sort::Loose) => one.equals(other),
            _ if left.is_string() && right.is_string() || left.is_number() && left.sort == right.sort => {
                one.equals(other)
            }
            _ if left.is_number() && right.is_number() => {
                Cel::call("double", [one]).equals(Cel::call("double", [other]))
            }
            _ => false.into(),
        }
    }

    /// For `count(x) > 0` and its like: `x`, and whether it has to be empty. A set's repeats don't matter to those.
    pub fn emptiness<'t>(&self, sign: &str, [left, right]: &'t [Term; 2], locals: &Locals) -> Option<(&'t Term, bool)> {
        let (TermKind::Call(name, arguments), TermKind::Literal(limit)) = (&left.kind, &right.kind) else {
            return None;
        };
        let is_empty = match (sign, limit.as_int()?) {
            ("==" | "<=", 0) | ("<", 1) => true,
            ("!=" | ">", 0) | (">=", 1) => false,
            _ => return None,
        };
        let is_count = name == "count" && self.rule_named(name, locals).is_none();
        arguments.first().filter(|_| is_count && arguments.len() == 1).map(|counted| (counted, is_empty))
    }

    /// `None` for what can't be counted.
    pub fn has_members(&self, value: &Value<'a>) -> Translated<Option<Cel>> {
        Ok(match value {
            Value::List(items) | Value::Set(items) => Some(items.has_items()?),
            Value::Scalar(text) if text.is_string() => Some(!text.cel.equals("")),
            _ => self.count(value)?.map(|count| count.with(Op::Ordered(Order::Greater), 0)),
        })
    }

    pub fn count(&self, value: &Value<'a>) -> Translated<Option<Cel>> {
        Ok(Some(match value {
            Value::List(items) => items.count(),
            Value::Set(members) => self.distinct(members)?.count(),
            Value::Record(fields) => (fields.len() as i64).into(),
            Value::Object(object) if matches!(object.schema.kind(), Type::Object) => {
                Cel::call("size", [object.cel.wrapped(Op::Dyn)])
            }
            Value::Object(object) => Cel::call("size", [object.cel.clone()]),
            Value::Scalar(text) if let Some(known) = text.cel.as_str() => (known.chars().count() as i64).into(),
            Value::Scalar(text) if text.may_be_string() => Cel::call("size", [text.cel.clone()]),
            _ => return Ok(None),
        }))
    }

    /// The members of a set, each once.
    pub fn distinct(&self, members: &Sequence<'a>) -> Results<'a> {
        let mut kept = Sequence::default();
        for item in &members.0 {
            match item {
                Item::One(when, value) => {
                    let is_new = when.and(&!self.includes(&kept, value)?);
                    kept.0.extend(provided(&is_new, || one(value.clone()))?.0);
                }
                Item::Each { range, variable, body } if members.0.len() == 1 && *range.op() == Op::Keys => {
                    let is_key = |item: &Item| matches!(item, Item::One(_, Value::Scalar(key)) if key.cel == *variable);
                    if !body.0.iter().all(is_key) {
                        return Err(Decline::new("it counts the distinct values of a map"));
                    }
                    let filtered = range.looped(Loop::Filter, variable, &body.has_items()?);
                    kept = Sequence::over(&filtered, |key| Scalar::text(key).into());
                }
                Item::Each { .. } => {
                    return Err(Decline::new("it counts the distinct items of a list, which CEL can't do yet"));
                }
            }
        }
        Ok(kept)
    }
}

fn arithmetic(sign: &'static str, left: &Cel, right: &Cel) -> Cel {
    let known = match (sign, left.op(), right.op()) {
        ("-", Op::Int(left), Op::Int(right)) => left.checked_sub(*right),
        ("*", Op::Int(left), Op::Int(right)) => left.checked_mul(*right),
        _ => None,
    };
    known.map_or_else(|| left.with(if sign == "+" { Op::Add } else { Op::Arithmetic(sign) }, right), Cel::from)
}
