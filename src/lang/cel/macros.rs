//! The macros that bind a variable to each member of their target.

use super::library::sorted_by_keys;
use super::value::{Evaluated, Value, all, any, no_overload};
use super::{Expr, Interpreter};
use crate::lang::Fault;
use crate::source::Span;

/// A list's index and item, or a map's key and value.
type Member = (Value, Value);

/// The names that a macro binds.
#[derive(Clone, Copy)]
enum Bound<'a> {
    Item(&'a Expr),
    Key(&'a Expr),
    Both(&'a Expr, &'a Expr),
}

impl Bound<'_> {
    fn pick(self, (key, value): Member) -> Value {
        if matches!(self, Bound::Key(_)) { key } else { value }
    }
}

impl<'a> Interpreter<'a> {
    pub(super) fn with_local<T>(
        &mut self,
        name: &'a Expr,
        value: Evaluated,
        body: impl FnOnce(&mut Self) -> Evaluated<T>,
    ) -> Evaluated<T> {
        self.locals.push((name.as_ident().ok_or_else(no_overload)?, value));
        let result = body(self);
        self.locals.pop();
        result
    }

    fn turn(&mut self, bound: Bound<'a>, (key, value): &Member, body: &'a Expr) -> Evaluated {
        self.turns += 1;
        let run = |this: &mut Self| this.value(body);
        match bound {
            Bound::Item(name) => self.with_local(name, Ok(value.clone()), run),
            Bound::Key(name) => self.with_local(name, Ok(key.clone()), run),
            Bound::Both(first, second) => {
                self.with_local(first, Ok(key.clone()), |this| this.with_local(second, Ok(value.clone()), run))
            }
        }
    }

    pub(super) fn comprehension(&mut self, target: &'a Expr, name: &str, arguments: &'a [Expr]) -> Evaluated {
        let (range, meter) = (self.value(target)?, self.meter);
        let members: Box<dyn Iterator<Item = Evaluated<Member>>> = match (&range, name, arguments) {
            (_, "optMap" | "optFlatMap", [variable, body]) => {
                let Some(value) = range.as_optional()? else { return Ok(range) };
                let result = self.with_local(variable, Ok(value), |this| this.value(body))?;
                return self.charged(if name == "optMap" { Value::optional(Some(result)) } else { result });
            }
            (Value::List(list), ..) => Box::new((0..).zip(list.iter(meter)).map(|(at, it)| Ok((Value::Int(at), it?)))),
            (Value::Map(map), ..) => Box::new(map.iter(meter)),
            _ => return Err(no_overload()),
        };
        let is_test = matches!(name, "all" | "exists" | "exists_one" | "existsOne");
        let (bound, rest) = match arguments {
            [first, second, rest @ ..] if name.starts_with("transform") || is_test && rest.len() == 1 => {
                (Bound::Both(first, second), rest)
            }
            [only, rest @ ..] if matches!(range, Value::Map(_)) => (Bound::Key(only), rest),
            [only, rest @ ..] => (Bound::Item(only), rest),
            [] => return Err(no_overload()),
        };
        let (filter, body) = match (name, rest) {
            ("all", [test]) => return all(members.map(|it| self.turn(bound, &it?, test)?.as_bool())).map(Value::Bool),
            ("exists", [test]) => {
                return any(members.map(|it| self.turn(bound, &it?, test)?.as_bool())).map(Value::Bool);
            }
            ("filter" | "exists_one" | "existsOne", [test]) => (Some(test), None),
            (_, [body]) => (None, Some(body)),
            (_, [test, body]) if !is_test => (Some(test), Some(body)),
            _ => return Err(no_overload()),
        };
        let (mut kept, mut first_kept) = (Vec::new(), Span::EMPTY);
        for member in members {
            let member = member?;
            if filter.map_or(Ok(true), |test| self.turn(bound, &member, test)?.as_bool())? {
                if kept.is_empty() && filter.is_some() {
                    first_kept = meter.last_read();
                }
                let result = body.map_or(Ok(Value::Null), |body| self.turn(bound, &member, body))?;
                result.charge(meter, 1)?;
                kept.push((member, result));
            }
        }
        // A filter usually gathers the offenders.
        self.point_at(first_kept);
        self.gather(name, bound, kept)
    }

    fn gather(&self, name: &str, bound: Bound, kept: Vec<(Member, Value)>) -> Evaluated {
        let kept = kept.into_iter();
        Ok(match name {
            "exists_one" | "existsOne" => Value::Bool(kept.len() == 1),
            "filter" => Value::list(kept.map(|(member, _)| bound.pick(member))),
            "map" | "transformList" => Value::list(kept.map(|(_, result)| result)),
            "transformMap" => Value::map(kept.map(|((key, _), result)| (key, result))),
            "sortBy" => sorted_by_keys(kept.map(|(member, key)| (key, bound.pick(member))).collect())?,
            "transformMapEntry" => {
                let mut entries: Vec<Member> = Vec::new();
                for (_, result) in kept {
                    let Value::Map(added) = result else { return Err(no_overload()) };
                    for entry in added.iter(self.meter) {
                        let entry = entry?;
                        self.meter.spend(entries.len() / 4)?;
                        if entries.iter().any(|(key, _)| key.compare(&entry.0).is_some_and(|order| order.is_eq())) {
                            return Err(Fault::error("insert failed: a key already exists"));
                        }
                        entries.push(entry);
                    }
                }
                Value::map(entries)
            }
            _ => return Err(no_overload()),
        })
    }
}
