//! Patterns, with the order in which Kyverno weighs their anchors.

use super::Translator;
use super::context::MARK;
use super::query::equal;
use crate::convert::cel::{Cel, Loop};
use crate::convert::text::{DURATION, as_duration, as_quantities, fits, fits_glob, fits_regex};
use crate::convert::value::{Cases, Object, Scalar, Sort, Value, Wild, bounded};
use crate::convert::{Decline, Translated};
use crate::kube::{Duration, Quantity};
use crate::lang::pattern::{Anchor, Member, Pattern, Term, term};
use crate::lang::{Glob, Order};
use crate::yaml::{self, Node};

/// Where a value does not fit. At most one of the three holds.
#[derive(Clone)]
pub struct Fit {
    pub fails: Cel,
    /// A condition of the map that holds the value is not met.
    skips_map: Cel,
    /// A condition further in is not met.
    skips_within: Cel,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Metadata,
    /// Directly under labels or annotations, where keys may be globs.
    Labels,
    Other,
}

impl Fit {
    fn failing(fails: impl Into<Cel>) -> Fit {
        Fit { fails: fails.into(), skips_map: false.into(), skips_within: false.into() }
    }

    fn may_skip(&self) -> bool {
        !self.skips_map.is(false) || !self.skips_within.is(false)
    }

    pub fn passes(&self) -> Cel {
        !Cel::one_of([self.fails.clone(), self.skips_map.clone(), self.skips_within.clone()])
    }

    /// This where the condition holds, and else the other.
    fn or(&self, condition: &Cel, other: &Fit) -> Translated<Fit> {
        let join = |part: fn(&Fit) -> &Cel| bounded(part(self).or(&condition.and(part(other))));
        Ok(Fit {
            fails: join(|it| &it.fails)?,
            skips_map: join(|it| &it.skips_map)?,
            skips_within: join(|it| &it.skips_within)?,
        })
    }

    fn of<'a>(cases: &Cases<'a>, mut fit: impl FnMut(&Value<'a>) -> Translated<Fit>) -> Translated<Fit> {
        cases.0.iter().try_fold(Fit::failing(false), |all, (when, value)| all.or(when, &fit(value)?))
    }
}

impl<'a> Translator<'a> {
    pub(super) fn fit(&self, value: &Value<'a>, pattern: &Pattern, place: Place) -> Translated<Fit> {
        self.spend()?;
        match (pattern, value) {
            (Pattern::Map(members), Value::Object(_) | Value::Record(_)) => self.map(value, members, place),
            (Pattern::List(patterns), _) if let Some(items) = value.as_list() => match patterns.first() {
                Some(each @ Pattern::Map(_)) => {
                    let fit = |item: &Value<'a>| self.fit(item, each, Place::Other);
                    let mut may_skip = false;
                    let fails = items.exists(&mut |item| {
                        let fit = fit(item)?;
                        may_skip |= fit.may_skip();
                        Ok(fit.fails)
                    })?;
                    if !may_skip {
                        return Ok(Fit::failing(fails));
                    }
                    let all_skip = items.all(&mut |item| fit(item).map(|it| it.skips_map.or(&it.skips_within)))?;
                    Ok(Fit { skips_within: items.has_items()?.and(&all_skip), ..Fit::failing(fails) })
                }
                Some(each @ Pattern::Scalar(_)) => self.fit(&items.into(), each, place),
                Some(Pattern::List(_)) => Err(Decline::new("it has a list in a list")),
                None => Ok(Fit::failing(true)),
            },
            (Pattern::Scalar(wanted), _) => {
                let fits = value.compared().holds(|value| match value {
                    Value::List(items) => items.all(&mut |item| self.scalar(item, wanted)),
                    value => self.scalar(value, wanted),
                });
                Ok(Fit::failing(!fits?))
            }
            _ => Ok(Fit::failing(true)),
        }
    }

    fn map(&self, map: &Value<'a>, members: &[Member], place: Place) -> Translated<Fit> {
        // Kyverno keeps only the string patterns under labels and annotations.
        let members = || members.iter().filter(|member| place != Place::Labels || member.pattern.as_str().is_some());
        let fit = |member: &Member| self.member(map, member, place).map_err(|decline| decline.at(member.span));
        let [mut fails, mut skips_map, mut skips_within] = [false; 3].map(Cel::from);
        let leading = members().filter(|member| member.is_leading()).map(fit).collect::<Translated<Vec<_>>>()?;
        for fit in &leading {
            fails = bounded(fails.or(&(!&skips_map).and(&fit.fails)))?;
            (skips_map, skips_within) = (skips_map.or(&fit.skips_map), skips_within.or(&fit.skips_within));
        }
        let has_passed = || leading.iter().fold(Cel::from(false), |earlier, fit| earlier.or(&fit.passes()));
        let skips = if skips_within.is(false) { skips_map } else { skips_map.or(&skips_within.and(&!has_passed())) };
        let skips_within = if skips.is(false) { skips } else { (!&fails).and(&skips) };
        let mut whole = Fit { skips_within, ..Fit::failing(fails) };
        for member in members().filter(|member| !member.is_leading()) {
            let next = fit(member)?;
            let is_reached = if whole.may_skip() || next.may_skip() { whole.passes() } else { true.into() };
            whole = whole.or(&is_reached, &next)?;
        }
        Ok(whole)
    }

    fn member(&self, map: &Value<'a>, member: &Member, place: Place) -> Translated<Fit> {
        if let (Place::Labels, true, Value::Object(labels)) = (place, Glob::has_wildcard(&member.name), map) {
            return self.glob_member(labels, member);
        }
        let inner = match (member.name.as_str(), place) {
            ("metadata", _) => Place::Metadata,
            ("labels" | "annotations", Place::Metadata) => Place::Labels,
            _ => Place::Other,
        };
        let key = self.marked(&member.name)?.select(|key| Ok(self.spelt(key)?.cel))?;
        Fit::of(&self.field(map, &key)?, |value| self.anchored(value, member, inner))
    }

    fn anchored(&self, value: &Value<'a>, member: &Member, place: Place) -> Translated<Fit> {
        let skipping = |skips: Cel| Ok(Fit { skips_map: skips, ..Fit::failing(false) });
        let is_missing = matches!(value, Value::Missing);
        match member.anchor {
            None | Some(Anchor::Add) if member.pattern.as_str() == Some("*") => Ok(Fit::failing(value.is_nothing())),
            None | Some(Anchor::Add) => self.fit(value, &member.pattern, place),
            Some(Anchor::Conditional) if is_missing => skipping(true.into()),
            _ if is_missing => Ok(Fit::failing(false)),
            Some(Anchor::Equality) => self.fit(value, &member.pattern, place),
            Some(Anchor::Negation) => Ok(Fit::failing(true)),
            Some(Anchor::Conditional | Anchor::Global) => skipping(!self.fit(value, &member.pattern, place)?.passes()),
            Some(Anchor::Existence) => {
                let (Pattern::List(patterns), Some(items)) = (&member.pattern, value.as_list()) else {
                    return Ok(Fit::failing(true));
                };
                let found = patterns.iter().map(|pattern| match pattern {
                    Pattern::Map(_) => items.exists(&mut |item| Ok(self.fit(item, pattern, Place::Other)?.passes())),
                    _ => Ok(false.into()),
                });
                Ok(Fit::failing(!Cel::all(found.collect::<Translated<Vec<_>>>()?)))
            }
        }
    }

    /// Kyverno tests any one key that fits the glob, so each must pass.
    fn glob_member(&self, labels: &Object<'a>, member: &Member) -> Translated<Fit> {
        let glob = Glob::new(&member.name);
        let some = |part: fn(Fit) -> Cel| {
            Ok::<_, Decline>(!labels.all_entries(|key, value| {
                Ok(!fits_glob(key, &glob).and(&part(self.anchored(value, member, Place::Other)?)))
            })?)
        };
        let has_key = some(|_| true.into())?;
        let found = Fit { skips_map: has_key.and(&!some(|it| !it.skips_map)?), ..Fit::failing(some(|it| it.fails)?) };
        found.or(&!has_key, &self.anchored(&Value::Missing, member, Place::Other)?)
    }

    fn scalar(&self, value: &Value<'a>, wanted: &Node) -> Translated<Cel> {
        match &wanted.value {
            yaml::Value::Str(text) if let Some(sole) = self.sole_mark(text) => {
                sole.holds(|wanted| self.computed(value, wanted))
            }
            yaml::Value::Str(text) => {
                let all = |alternative: &str| {
                    alternative
                        .split('&')
                        .map(|it| self.term(value, term(it.trim_matches(' '))))
                        .collect::<Translated<Vec<_>>>()
                };
                Ok(Cel::one_of(
                    text.split('|')
                        .map(|alternative| all(alternative).map(Cel::all))
                        .collect::<Translated<Vec<_>>>()?,
                ))
            }
            _ => self.literal(wanted)?.holds(|wanted| self.computed(value, wanted)),
        }
    }

    /// A pattern that is not a string, or that a variable supplies.
    fn computed(&self, value: &Value<'a>, wanted: &Value<'a>) -> Translated<Cel> {
        let Some(scalar) = value.as_scalar() else { return Ok((value.is_nothing() && wanted.is_nothing()).into()) };
        let Some(wanted) = wanted.as_scalar() else {
            let is_empty = |empty: Scalar| equal(value, &empty.into());
            return match wanted.is_nothing() {
                true => Ok(Cel::one_of([
                    is_empty(Scalar::text(""))?,
                    is_empty(Scalar::truth(false))?,
                    is_empty(Scalar::number(0.0))?,
                ])),
                false => Err(Decline::new("a variable supplies a list or a map as the pattern")),
            };
        };
        match wanted.sort {
            _ if let Some(text) = wanted.cel.as_str() => self.scalar(value, &text.into()),
            Sort::Bool => equal(value, &wanted.into()),
            Sort::Int | Sort::Double if scalar.is_number() => equal(value, &wanted.into()),
            Sort::Int | Sort::Double => Ok(scalar.spelt().equals(wanted.spelt())),
            _ if wanted.wild == Wild::Any => {
                let alternative = |part: &Cel| Scalar { cel: part.method("trim", []), ..wanted.clone() };
                Ok(wanted
                    .cel
                    .method("split", ["|".into()])
                    .each(Loop::Exists, |part| fits(&scalar.spelt(), &alternative(part))))
            }
            _ => Ok(equals(value, &wanted)?.unwrap_or(false.into())),
        }
    }

    fn term(&self, value: &Value<'a>, term: Term) -> Translated<Cel> {
        let with = |text: &str, test: &dyn Fn(&Scalar) -> Translated<Cel>| {
            self.marked(text)?.holds(|operand| test(&self.spelt(operand)?))
        };
        let bound = |order, limit| with(limit, &|limit| Ok(compared(Some(order), value, limit)));
        match term {
            // Only a string is equal to a word, so what has no schema need not be made one.
            Term::Is(word)
                if let Some(scalar) = value.as_scalar().filter(|it| it.sort == Sort::Loose && is_word(word)) =>
            {
                Ok(scalar.cel.equals(word))
            }
            Term::Is(wanted) => with(wanted, &|wanted| Ok(equals(value, wanted)?.unwrap_or(false.into()))),
            Term::IsNot(unwanted) => {
                with(unwanted, &|unwanted| Ok(equals(value, unwanted)?.map_or(false.into(), |it| !it)))
            }
            Term::Ordered(order, limit) => bound(order, limit),
            Term::Within(low, high) => Ok(bound(Order::AtLeast, low)?.and(&bound(Order::AtMost, high)?)),
            Term::Outside(low, high) => Ok(bound(Order::Less, low)?.or(&bound(Order::Greater, high)?)),
        }
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphabetic())
        && !Glob::has_wildcard(text)
        && !text.contains(MARK[0])
        && text.parse::<bool>().is_err()
}

fn is_measure(scalar: &Scalar) -> bool {
    scalar.sort == Sort::Quantity
        || scalar.cel.as_str().is_some_and(|it| Quantity::parse(it).is_some() || Duration::parse(it).is_some())
}

/// As durations, or else as quantities. What is missing counts as zero.
fn compared(order: Option<Order>, value: &Value, limit: &Scalar) -> Cel {
    let scalar = if value.is_nothing() { Some(Scalar::text("0")) } else { value.as_scalar() };
    let Some(scalar) = scalar.filter(|scalar| scalar.sort != Sort::Bool) else { return false.into() };
    let duration = limit.cel.as_str().filter(|text| *text != "0" && Duration::parse(text).is_some());
    let amounts = as_quantities(order, &scalar, limit);
    match duration {
        Some(duration) if scalar.sort != Sort::Quantity && !scalar.is_number() => {
            let is_zero = scalar.spelt().equals("0").and(&as_duration(order, &"0".into(), duration));
            let otherwise = (!fits_regex(&scalar.spelt(), DURATION)).and(&amounts);
            Cel::one_of([as_duration(order, &scalar.spelt(), duration), is_zero, otherwise])
        }
        _ => amounts,
    }
}

/// `None` where the value is neither equal nor unequal to a string.
fn equals(value: &Value, wanted: &Scalar) -> Translated<Option<Cel>> {
    let Some(scalar) = value.as_scalar() else {
        return Ok((value.is_nothing() && is_measure(wanted)).then(|| compared(None, value, wanted)));
    };
    let written = wanted.cel.as_str();
    Ok(Some(match scalar.sort {
        Sort::Bool => {
            let when = |truth: bool| fits(&truth.to_string().into(), wanted);
            scalar.cel.and(&when(true)).or(&(!&scalar.cel).and(&when(false)))
        }
        Sort::Int | Sort::Double | Sort::Quantity if is_measure(wanted) => compared(None, value, wanted),
        _ if written.is_some_and(|text| Glob::new(text).fits_every_name())
            && (scalar.is_filled || !matches!(scalar.sort, Sort::Text | Sort::Loose)) =>
        {
            true.into()
        }
        Sort::Loose if written.is_some_and(|text| Glob::new(text).is_universal()) => !scalar.cel.has_type("map"),
        Sort::Int if written.is_some_and(|text| !Glob::has_wildcard(text)) => false.into(),
        _ => fits(&scalar.spelt(), wanted),
    }))
}
