//! A list as the loops that would produce it, so that tests of it need no list to be built.

use super::{Cases, Value, bounded};
use crate::convert::cel::{Cel, Holds, Loop, Op, Step};
use crate::convert::{Decline, Translated};
use crate::lang::Order;

#[derive(Clone, Debug, Default)]
pub struct Sequence<'a>(pub Vec<Item<'a>>);

#[derive(Clone, Debug)]
pub enum Item<'a> {
    /// It is in the list if the condition holds.
    One(Cel, Value<'a>),
    /// The items of `body` for each value of a variable. The range is empty where its list is missing.
    Each { range: Cel, variable: Cel, body: Sequence<'a> },
}

impl<'a> Sequence<'a> {
    pub fn over(list: &Cel, item: impl FnOnce(&Cel) -> Value<'a>) -> Sequence<'a> {
        let variable = Cel::fresh_variable();
        let body = Sequence(vec![Item::One(true.into(), item(&variable))]);
        Sequence(vec![Item::Each { range: list.or_value(Cel::leaf(Op::List)), variable, body }])
    }

    /// One item, whichever case it is in.
    pub fn of(cases: Cases<'a>) -> Sequence<'a> {
        Sequence(cases.0.into_iter().map(|(condition, value)| Item::One(condition, value)).collect())
    }

    pub fn only_if(self, condition: &Cel) -> Sequence<'a> {
        let kept = |item| match item {
            Item::One(when, value) => Some(Item::One(condition.and(&when), value))
                .filter(|it| !matches!(it, Item::One(when, _) if when.is(false))),
            Item::Each { range, variable, body } => {
                // What the range already says need not be said again.
                let rest = condition.assuming(&[range.each(Loop::Exists, |_| true.into())]);
                Some(Item::Each { range, variable, body: body.only_if(&rest) })
            }
        };
        if condition.is(true) { self } else { Sequence(self.0.into_iter().filter_map(kept).collect()) }
    }

    pub fn flat_map(&self, items: &mut impl FnMut(&Value<'a>) -> Translated<Sequence<'a>>) -> Translated<Sequence<'a>> {
        let mut all = Vec::new();
        for item in &self.0 {
            match item {
                Item::One(when, value) => all.extend(items(value)?.only_if(when).0),
                Item::Each { range, variable, body } => {
                    let body = body.flat_map(items)?;
                    all.extend((!body.0.is_empty()).then(|| Item::Each {
                        range: range.clone(),
                        variable: variable.clone(),
                        body,
                    }));
                }
            }
        }
        if all.len() > 1000 {
            Err(Decline::new("it builds a list past the limit on length"))
        } else {
            Ok(Sequence(all))
        }
    }

    pub fn exists(&self, test: &mut impl FnMut(&Value<'a>) -> Translated<Cel>) -> Translated<Cel> {
        let found = self.0.iter().map(|item| match item {
            Item::One(when, value) => Ok(when.and(&test(value)?)),
            Item::Each { range, variable, body } => {
                // What is the same for all items is tested once, and may be what makes the range safe to read.
                let body = body.exists(test)?;
                let (inner, outer): (Vec<&Cel>, Vec<&Cel>) =
                    body.operands(&Op::And).iter().partition(|it| it.contains(variable));
                let looped = range.looped(Loop::Exists, variable, &Cel::all(inner.into_iter().cloned()));
                Ok(Cel::all(outer.into_iter().cloned().chain([looped])))
            }
        });
        bounded(Cel::one_of(found.collect::<Translated<Vec<_>>>()?))
    }

    pub fn all(&self, test: &mut impl FnMut(&Value<'a>) -> Translated<Cel>) -> Translated<Cel> {
        Ok(!self.exists(&mut |value| Ok(!test(value)?))?)
    }

    pub fn has_items(&self) -> Translated<Cel> {
        self.exists(&mut |_| Ok(true.into()))
    }

    /// Where there is an item, if there is never more than one.
    fn single_condition(&self) -> Option<Cel> {
        let conditions: Vec<&Cel> = self
            .0
            .iter()
            .map(|it| if let Item::One(when, _) = it { Some(when) } else { None })
            .collect::<Option<_>>()?;
        let is_alone =
            |(index, when): (usize, &&Cel)| conditions[..index].iter().all(|earlier| earlier.and(when).is(false));
        conditions.iter().enumerate().all(is_alone).then(|| Cel::one_of(conditions.iter().copied().cloned()))
    }

    pub fn count(&self) -> Cel {
        Cel::new(
            Op::Add,
            self.0.iter().map(|item| match item {
                Item::One(when, _) => when.choose(1, 0),
                Item::Each { range, variable, body } => match body.single_condition() {
                    Some(kept) => Cel::call("size", [range.looped(Loop::Filter, variable, &kept)]),
                    None => range.looped(Loop::Map, variable, &body.count()).method("sum", []),
                },
            }),
        )
    }

    /// The list as one expression, which without `flatten` can't be done for lists in lists.
    pub fn cel(&self) -> Translated<Cel> {
        let part = |item: &Item<'a>| match item {
            Item::One(when, value) => Ok(when.choose(Cel::list([value.cel()?]), Cel::leaf(Op::List))),
            Item::Each { range, variable, body } => {
                let kept = body
                    .single_condition()
                    .ok_or_else(|| Decline::new("it needs nested lists made flat, which CEL can't do yet"))?;
                let values = body.0.iter().filter_map(|it| {
                    if let Item::One(when, value) = it { Some((when.clone(), value.clone())) } else { None }
                });
                let list = if kept.is(true) { range.clone() } else { range.looped(Loop::Filter, variable, &kept) };
                Ok(list.looped(Loop::Map, variable, &Cases(values.collect()).select(Value::cel)?))
            }
        };
        bounded(Cel::new(
            Op::Add,
            std::iter::once(Ok(Cel::leaf(Op::List))).chain(self.0.iter().map(part)).collect::<Translated<Vec<_>>>()?,
        ))
    }

    /// The items, if each is certain to be there.
    pub fn fixed(&self) -> Option<Vec<&Value<'a>>> {
        self.0
            .iter()
            .map(|item| {
                if let Item::One(when, value) = item
                    && when.is(true)
                {
                    Some(value)
                } else {
                    None
                }
            })
            .collect()
    }

    /// The item at an index, which counts from the end if it is negative.
    pub fn at(&self, index: i32) -> Translated<Cases<'a>> {
        if let Some(items) = self.fixed() {
            let place =
                if index < 0 { items.len().checked_sub(index.unsigned_abs() as usize) } else { Some(index as usize) };
            return Ok(place.and_then(|place| items.get(place)).map_or(Value::Null, |value| (*value).clone()).into());
        }
        let [Item::Each { range, variable, body }] = &self.0[..] else {
            return Err(Decline::new("it takes one item of joined lists"));
        };
        let kept = body.single_condition().ok_or_else(|| Decline::new("it takes one item of nested lists"))?;
        let list = range.looped(Loop::Filter, variable, &kept);
        let place = if index < 0 {
            Cel::call("size", [list.clone()]).with(Op::Arithmetic("-"), -i64::from(index))
        } else {
            i64::from(index).into()
        };
        let is_there = Cel::call("size", [list.clone()])
            .with(Op::Ordered(Order::AtLeast), if index < 0 { -i64::from(index) } else { i64::from(index) + 1 });
        let of = if let (Op::OrValue, [path, _]) = list.view() { path } else { &list };
        let item = of.field(place, Step { is_optional: index >= 0, ..Step::entry(Holds::Anything) });
        let mut cases = Cases(Vec::new());
        for one in &body.0 {
            if let Item::One(when, value) = one {
                cases.add(
                    &when.assuming(std::slice::from_ref(&kept)).substitute(variable, &item),
                    value.substitute(variable, &item).into(),
                );
            }
        }
        Ok(Cases::either(&if index < 0 { is_there } else { item.present() }, cases, Value::Null))
    }

    /// With new variables, so that it can be gone through inside a loop over itself.
    pub fn refreshed(&self) -> Sequence<'a> {
        let item = |item: &Item<'a>| match item {
            Item::One(..) => item.clone(),
            Item::Each { range, variable, body } => {
                let fresh = Cel::fresh_variable();
                Item::Each {
                    range: range.clone(),
                    body: body.substitute(variable, &fresh).refreshed(),
                    variable: fresh,
                }
            }
        };
        Sequence(self.0.iter().map(item).collect())
    }

    pub(super) fn substitute(&self, old: &Cel, new: &Cel) -> Sequence<'a> {
        let item = |item: &Item<'a>| match item {
            Item::One(when, value) => Item::One(when.substitute(old, new), value.substitute(old, new)),
            Item::Each { range, variable, body } => Item::Each {
                range: range.substitute(old, new),
                variable: variable.clone(),
                body: body.substitute(old, new),
            },
        };
        Sequence(self.0.iter().map(item).collect())
    }
}
