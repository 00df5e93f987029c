//! The values of terms: references, iteration and unification.

use super::input::{constant, list};
use super::rules::{Local, Locals, Next, Results, Solver, Then, one, provided};
use crate::convert::cel::{Cel, Op};
use crate::convert::value::{Cases, Scalar, Sequence, Value};
use crate::convert::{Decline, Translated};
use crate::kube::Type;
use crate::lang::rego::syntax::{Term, TermKind};

/// The ends of the keys that hold maps, for what has no schema.
const MAP_KEYS: [&str; 6] = ["abels", "nnotations", "elector", "data", "limits", "requests"];

/// The cases in which a value is there.
fn defined<'a>(cases: Cases<'a>) -> Results<'a> {
    Sequence::of(cases).flat_map(&mut |value| match value {
        Value::Missing => Ok(Sequence::default()),
        Value::Error => Err(Decline::new("it reads a part of the review that CEL is not given in that form")),
        _ => one(value.clone()),
    })
}

impl<'a> Solver<'_, 'a> {
    pub fn values(&self, term: &Term, locals: &Locals<'a>) -> Results<'a> {
        self.term(term, locals, &|_, value| one(value.clone()))
    }

    pub fn term(&self, term: &Term, locals: &Locals<'a>, next: Next<'_, 'a>) -> Results<'a> {
        let each = |results: Sequence<'a>, locals: &Locals<'a>| results.flat_map(&mut |value| next(locals, value));
        self.step((locals, term.span), || match &term.kind {
            _ if let Some((_, value)) = locals.ahead.iter().find(|(span, _)| *span == term.span) => next(locals, value),
            _ if let Some(rule) = self.rule_in(term, locals) => each(self.rule(rule, &[], None)?, locals),
            TermKind::Literal(node) => next(locals, &constant(node)),
            TermKind::Name(name) => match (locals.get(name), name.as_str()) {
                (Some(Local::Value(value)), _) => next(locals, value),
                (Some(Local::Position(..)), _) => Err(Decline::new("it uses the index of an item of a list")),
                (None, "input") => next(locals, &self.input),
                (None, "data") => Err(Decline::new(
                    "it reads `data`, such as the cluster's objects, which the API server does not offer",
                )),
                _ => Err(Decline::new(format!("it uses `{name}` before any line gives it a value"))),
            },
            TermKind::Index(parts) => {
                let [of, key] = &**parts;
                let within = |locals: &Locals<'a>, of: &Value<'a>| self.index(of, key, locals, next);
                match self.rule_in(of, locals) {
                    Some(rule) => self.rule(rule, &[], Some(key))?.flat_map(&mut |of| within(locals, of)),
                    None => self.term(of, locals, &within),
                }
            }
            TermKind::Call(name, arguments) => self.all(arguments, locals, &|locals, arguments| {
                let rule = self.rule_named(name, locals);
                each(
                    rule.map_or_else(|| self.built_in(name, arguments), |rule| self.rule(rule, arguments, None))?,
                    locals,
                )
            }),
            TermKind::Operator(sign, sides) => match self.emptiness(sign, sides, locals) {
                Some((counted, is_empty)) => self.term(counted, locals, &|locals, value| {
                    let has_members = self.has_members(value)?;
                    each(
                        has_members.map_or(Ok(Sequence::default()), |it| {
                            one(Scalar::truth(if is_empty { !it } else { it }))
                        })?,
                        locals,
                    )
                }),
                None => self.term(&sides[0], locals, &|locals, left| {
                    self.term(&sides[1], locals, &|locals, right| each(self.operator(sign, left, right)?, locals))
                }),
            },
            TermKind::Array(items) => {
                self.all(items, locals, &|locals, items| next(locals, &list(items.to_vec()).into()))
            }
            TermKind::Set(items) => {
                self.all(items, locals, &|locals, items| next(locals, &Value::Set(list(items.to_vec()))))
            }
            TermKind::Object(entries) => self.all(entries.as_flattened(), locals, &|locals, parts| {
                let entry =
                    |[key, value]: &[Value<'a>; 2]| match key.as_scalar().as_ref().and_then(|it| it.cel.as_str()) {
                        Some(key) => Ok((key.into(), value.clone().into())),
                        None => Err(Decline::new("it builds a map with a key that is no plain string")),
                    };
                next(locals, &Value::Record(parts.as_chunks().0.iter().map(entry).collect::<Translated<_>>()?))
            }),
            TermKind::Comprehension { is_set, head, body } => {
                let items = self.body(body, locals, &|inner| self.values(head, inner))?;
                next(locals, &if *is_set { Value::Set(items) } else { items.into() })
            }
        })
    }

    fn rule_in(&self, term: &Term, locals: &Locals) -> Option<(usize, Vec<&crate::lang::rego::syntax::Rule>)> {
        let dotted = term.dotted()?;
        locals.get(dotted.split('.').next()?).is_none().then(|| self.rule_named(&dotted, locals))?
    }

    /// Literals are taken in a loop, so that a long list of them adds no depth.
    fn all(
        &self,
        terms: &[Term],
        locals: &Locals<'a>,
        next: &dyn Fn(&Locals<'a>, &[Value<'a>]) -> Results<'a>,
    ) -> Results<'a> {
        let literal = |term: &Term| if let TermKind::Literal(node) = &term.kind { Some(constant(node)) } else { None };
        let known: Vec<Value> = terms.iter().map_while(literal).collect();
        let Some((first, rest)) = terms[known.len()..].split_first() else { return next(locals, &known) };
        self.term(first, locals, &|locals, value| {
            self.all(rest, locals, &|locals, others| {
                next(locals, &[&known, std::slice::from_ref(value), others].concat())
            })
        })
    }

    /// Whether it has a variable that is yet to be bound.
    pub fn is_pattern(&self, term: &Term, locals: &Locals) -> bool {
        match &term.kind {
            TermKind::Name(name) => match locals.get(name) {
                Some(local) => matches!(local, Local::Unbound),
                None => name != "input" && name != "data" && self.rule_named(name, locals).is_none(),
            },
            TermKind::Array(items) => items.iter().any(|item| self.is_pattern(item, locals)),
            TermKind::Object(entries) => entries.iter().any(|[_, value]| self.is_pattern(value, locals)),
            _ => false,
        }
    }

    pub fn bind(&self, pattern: &Term, value: &Value<'a>, locals: &Locals<'a>, then: Then<'_, 'a>) -> Results<'a> {
        match (&pattern.kind, value) {
            _ if !self.is_pattern(pattern, locals) => {
                self.term(pattern, locals, &|locals, own| provided(&self.equal(value, own)?, || then(locals)))
            }
            (TermKind::Name(name), _) => then(&locals.with(name, Local::Value(value.clone()))),
            (TermKind::Array(items), Value::List(list)) if let Some(values) = list.fixed() => {
                let pairs: Vec<_> = items.iter().zip(values.iter().copied()).collect();
                provided(&(items.len() == values.len()).into(), || self.bind_all(&pairs, locals, then))
            }
            (TermKind::Object(entries), Value::Record(fields)) => {
                let field = |key: &Term| fields.iter().find(|(name, _)| key.as_str() == Some(name))?.1.0.first();
                let pairs: Vec<_> = entries.iter().filter_map(|[key, own]| Some((own, &field(key)?.1))).collect();
                provided(&(pairs.len() == entries.len().max(fields.len())).into(), || {
                    self.bind_all(&pairs, locals, then)
                })
            }
            _ => Err(Decline::new("it takes a value of the request apart with a pattern")),
        }
    }

    pub fn bind_all(&self, pairs: &[(&Term, &Value<'a>)], locals: &Locals<'a>, then: Then<'_, 'a>) -> Results<'a> {
        let Some(((pattern, value), rest)) = pairs.split_first() else { return then(locals) };
        self.step((locals, pattern.span), || {
            self.bind(pattern, value, locals, &|locals| self.bind_all(rest, locals, then))
        })
    }

    fn index(&self, of: &Value<'a>, key: &Term, locals: &Locals<'a>, next: Next<'_, 'a>) -> Results<'a> {
        match key.as_name().and_then(|name| locals.get(name)) {
            Some(Local::Position(list, item)) if of.as_list().and_then(|it| it.cel().ok()).as_ref() == Some(list) => {
                next(locals, item)
            }
            _ if self.is_pattern(key, locals) => self.members(of, Some(key), locals, next),
            _ => {
                self.term(key, locals, &|locals, key| self.look_up(of, key)?.flat_map(&mut |value| next(locals, value)))
            }
        }
    }

    pub fn look_up(&self, of: &Value<'a>, key: &Value<'a>) -> Results<'a> {
        let (scalar, mut found) = (key.as_scalar(), Sequence::default());
        match (of, scalar) {
            (Value::Set(members), _) => provided(&self.includes(members, key)?, || one(key.clone())),
            (Value::Record(fields), _) => {
                for (name, value) in fields {
                    let is_meant = self.equal(key, &Scalar::text(name.as_str()).into())?;
                    found.0.extend(provided(&is_meant, || defined(value.clone()))?.0);
                }
                Ok(found)
            }
            (Value::Object(object), Some(key)) if key.may_be_string() => defined(object.get(&self.settle(&key.cel))?),
            (_, Some(key)) if let Some(items) = of.as_list().filter(|_| !key.is_string()) => match key.cel.view() {
                (Op::Int(index), _) if let Ok(index @ 0..) = i32::try_from(*index) => {
                    defined(null_as_missing(items.at(index)?))
                }
                (Op::Int(_), _) => Ok(found),
                (Op::Arithmetic("-"), [count, back])
                    if *count == items.count()
                        && let Op::Int(back @ 1..100) = back.op() =>
                {
                    defined(null_as_missing(items.at(-(*back as i32))?))
                }
                _ => Err(Decline::new("it computes an index into a list")),
            },
            _ => Ok(found),
        }
    }

    /// Each member of a collection, with its key or index bound to a pattern.
    pub fn members(&self, of: &Value<'a>, key: Option<&Term>, locals: &Locals<'a>, next: Next<'_, 'a>) -> Results<'a> {
        let key = key.filter(|key| key.as_name().is_none_or(|name| name != "_"));
        let keyed = |own: Value<'a>, value: &Value<'a>| match key {
            Some(key) => self.bind(key, &own, locals, &|locals| next(locals, value)),
            None => next(locals, value),
        };
        let mut all = Sequence::default();
        match (of, &self.listed(of)) {
            (Value::Set(members), _) => {
                all = members.refreshed().flat_map(&mut |member| keyed(member.clone(), member))?
            }
            (Value::Record(fields), _) => {
                for (name, value) in fields {
                    all.0.extend(
                        defined(value.clone())?.flat_map(&mut |it| keyed(Scalar::text(name.as_str()).into(), it))?.0,
                    );
                }
            }
            (_, Some(items)) if let Some(fixed) = items.fixed() => {
                for (index, item) in fixed.into_iter().enumerate() {
                    all.0.extend(keyed(Scalar::number(index as f64).into(), item)?.0);
                }
            }
            (_, Some(items)) => {
                let position = key.and_then(Term::as_name).map(|name| (name, items.cel().unwrap_or(false.into())));
                all = items.refreshed().flat_map(&mut |item| match &position {
                    Some((name, list)) => next(&locals.with(name, Local::Position(list.clone(), item.clone())), item),
                    None => next(locals, item),
                })?;
            }
            (Value::Object(object), None) => {
                let mut own = Value::Null;
                let entries = object.entries(|key, value| {
                    own = Scalar::text(key).into();
                    value
                });
                all = entries.flat_map(&mut |value| keyed(own.clone(), value))?;
            }
            _ => {}
        }
        Ok(all)
    }

    /// Rego iterates over lists and maps alike and CEL does not, so without a schema the key has to tell which it is.
    pub fn listed(&self, value: &Value<'a>) -> Option<Sequence<'a>> {
        if let Value::Object(object) = value
            && matches!(object.schema.kind(), Type::Any)
        {
            let key = object.cel.last_key().unwrap_or("a value");
            let is_map = MAP_KEYS.iter().any(|end| key.ends_with(end));
            self.note(&format!(
                "`{key}` has no schema here, and is taken for a {}",
                if is_map { "map" } else { "list" }
            ));
            return value.as_list().filter(|_| !is_map);
        }
        value.as_list()
    }

    pub fn settle(&self, cel: &Cel) -> Cel {
        self.settled.iter().fold(cel.clone(), |cel, (part, literal)| cel.substitute(part, literal))
    }
}

/// An index past the end is undefined.
fn null_as_missing(cases: Cases) -> Cases {
    Cases(cases.0.into_iter().filter(|(_, value)| !value.is_nothing()).collect())
}
