//! Works out rules and their bodies for one lane.
//!
//! A piece of Rego has any number of results, and none where it is undefined. They are a [`Sequence`], made by handing
//! each value, with the variables that it bound, to what comes next.

use std::cell::{Cell, RefCell};

use super::input::{constant, list};
use crate::convert::cel::Cel;
use crate::convert::value::{Item, Scalar, Sequence, Value};
use crate::convert::{Decline, Translated};
use crate::lang::rego::syntax::{Form, Members, Rule, Statement, Term, TermKind, Tree};
use crate::source::{Span, Text};
use crate::yaml::OffsetMap;

const MAX_STEPS: usize = 100_000;
const MAX_DEPTH: usize = 120;

pub struct Module {
    pub tree: Tree,
    /// From its text to the template's file.
    pub offsets: OffsetMap,
}

pub struct Solver<'s, 'a> {
    pub modules: &'s [Module],
    pub input: Value<'a>,
    /// Parts of the request, with the literals that they are in this lane.
    pub settled: Vec<(Cel, Cel)>,
    pub notes: &'s RefCell<Vec<String>>,
    pub steps: &'s Cell<usize>,
    pub depth: Cell<usize>,
}

/// The variables of one body.
#[derive(Clone, Default)]
pub struct Locals<'a> {
    pub module: usize,
    pub names: Vec<(Text, Local<'a>)>,
    /// The terms that have been worked out ahead of a `not`.
    pub ahead: Vec<(Span, Value<'a>)>,
}

#[derive(Clone)]
pub enum Local<'a> {
    Unbound,
    Value(Value<'a>),
    /// The index of an item of a list, which is good for reading that item again.
    Position(Cel, Value<'a>),
}

pub type Results<'a> = Translated<Sequence<'a>>;
pub type Then<'t, 'a> = &'t dyn Fn(&Locals<'a>) -> Results<'a>;
pub type Next<'t, 'a> = &'t dyn Fn(&Locals<'a>, &Value<'a>) -> Results<'a>;

pub fn one<'a>(value: impl Into<Value<'a>>) -> Results<'a> {
    Ok(list([value.into()]))
}

/// What follows, where a condition holds.
pub fn provided<'a>(condition: &Cel, rest: impl FnOnce() -> Results<'a>) -> Results<'a> {
    if condition.is(false) { Ok(Sequence::default()) } else { Ok(rest()?.only_if(condition)) }
}

/// The first's results, or the second's where it has none.
pub fn or_else<'a>(mut first: Sequence<'a>, second: impl FnOnce() -> Results<'a>) -> Results<'a> {
    first.0.extend(provided(&!first.has_items()?, second)?.0);
    Ok(first)
}

impl<'a> Locals<'a> {
    pub fn get(&self, name: &str) -> Option<&Local<'a>> {
        self.names.iter().rfind(|(known, _)| known == name).map(|(_, local)| local)
    }

    pub fn with(&self, name: &Text, local: Local<'a>) -> Locals<'a> {
        let mut locals = self.clone();
        locals.names.extend((name != "_").then(|| (name.clone(), local)));
        locals
    }

    /// With the names in some patterns as new variables.
    pub fn declaring<'t>(&self, patterns: impl IntoIterator<Item = &'t Term>) -> Locals<'a> {
        patterns.into_iter().fold(self.clone(), |locals, pattern| match &pattern.kind {
            TermKind::Name(name) => locals.with(name, Local::Unbound),
            TermKind::Array(items) => locals.declaring(items),
            TermKind::Object(entries) => entries.iter().fold(locals, |locals, entry| locals.declaring(&entry[1..])),
            _ => locals,
        })
    }
}

impl<'s, 'a> Solver<'s, 'a> {
    /// Bounds the work and the depth, and points a decline at the innermost term.
    pub fn step(&self, (locals, span): (&Locals, Span), work: impl FnOnce() -> Results<'a>) -> Results<'a> {
        let depth = self.depth.replace(self.depth.get() + 1);
        let results = match self.steps.replace(self.steps.get() + 1) < MAX_STEPS && depth < MAX_DEPTH {
            true => work(),
            false => Err(Decline::new("translating its Rego takes more steps than the limit")),
        };
        self.depth.set(depth);
        results.map_err(|decline| decline.at(self.modules[locals.module].offsets.span(span)))
    }

    pub fn note(&self, note: &str) {
        let mut notes = self.notes.borrow_mut();
        if notes.iter().all(|known| known != note) {
            notes.push(note.to_owned());
        }
    }

    /// The module and the definitions of the rule that a dotted name stands for.
    pub fn rule_named(&self, dotted: &str, locals: &Locals) -> Option<(usize, Vec<&'s Rule>)> {
        let (first, own) = (dotted.split('.').next()?, &self.modules[locals.module].tree);
        let import = own.imports.iter().find(|(name, path)| name == first && path.starts_with("data."));
        let path = import.map_or(dotted.to_owned(), |(_, path)| format!("{path}{}", &dotted[first.len()..]));
        let (package, name) =
            path.strip_prefix("data.").and_then(|it| it.rsplit_once('.')).unwrap_or((&own.package, &path));
        self.modules.iter().enumerate().filter(|(_, it)| it.tree.package == package).find_map(|(index, module)| {
            let rules: Vec<&Rule> = module.tree.rules.iter().filter(|rule| rule.name == name).collect();
            (!rules.is_empty()).then_some((index, rules))
        })
    }

    /// The results of one definition.
    pub fn definition(&self, rule: &Rule, locals: &Locals<'a>) -> Results<'a> {
        rule.branches.iter().try_fold(Sequence::default(), |earlier, (value, body)| {
            or_else(earlier, || self.body(body, locals, &|locals| self.values(value, locals)))
        })
    }

    /// The value of a rule or a function. `member` is what a set is searched for, whose literals its rules may rely on.
    pub fn rule(
        &self,
        (module, rules): (usize, Vec<&Rule>),
        arguments: &[Value<'a>],
        member: Option<&Term>,
    ) -> Results<'a> {
        let (locals, mut results, mut default) = (Locals { module, ..Locals::default() }, Sequence::default(), None);
        for rule in &rules {
            results.0.extend(match &rule.form {
                Form::Default => {
                    default = Some(rule);
                    continue;
                }
                Form::Set => self.definition(rule, &given(&locals, rule, member))?.0,
                Form::Value(parameters) if parameters.len() == arguments.len() => {
                    let pairs: Vec<_> = parameters.iter().zip(arguments).collect();
                    self.bind_all(&pairs, &locals.declaring(parameters), &|locals| self.definition(rule, locals))?.0
                }
                Form::Value(_) => {
                    return Err(Decline::new("it calls a function with a further argument for the result"));
                }
                Form::Map => return Err(Decline::new("it has a rule that builds a map")),
            });
        }
        if rules.iter().any(|rule| matches!(rule.form, Form::Set)) {
            return one(Value::Set(results));
        }
        // However many ways there are to be true, what follows is worked out once.
        if is_only_true(&results) {
            results = provided(&results.has_items()?, || one(Scalar::truth(true)))?;
        }
        or_else(results, || default.map_or(Ok(Sequence::default()), |rule| self.definition(rule, &locals)))
    }

    pub fn body(&self, statements: &[Statement], locals: &Locals<'a>, then: Then<'_, 'a>) -> Results<'a> {
        let Some((first, rest)) = statements.split_first() else { return then(locals) };
        let rest = |locals: &Locals<'a>| self.body(rest, locals, then);
        match first {
            Statement::Holds(term) => self.step((locals, term.span), || match self.test(term, locals)? {
                Some(holds) => provided(&holds, || rest(locals)),
                None => self.holds(term, locals, &rest),
            }),
            Statement::Not(term) => self.step((locals, term.span), || {
                self.ahead(&hoisted(term), locals, &|inner| match self.test(term, inner)? {
                    Some(holds) => provided(&!holds, || rest(&Locals { ahead: locals.ahead.clone(), ..inner.clone() })),
                    None => Err(Decline::new("it uses a variable under `not` that a later line binds")),
                })
            }),
            Statement::Declare(names) => {
                self.step((locals, names.first().map_or(Span::EMPTY, |it| it.span)), || rest(&locals.declaring(names)))
            }
            Statement::Some(members) => self
                .term(&members.collection, locals, &|locals, collection| self.each(members, collection, locals, &rest)),
            Statement::Every(members, body) => self.term(&members.collection, locals, &|locals, collection| {
                let failures = self.each(members, collection, locals, &|inner| {
                    provided(&!self.body(body, inner, &|_| one(Value::Null))?.has_items()?, || one(Value::Null))
                })?;
                provided(&!failures.has_items()?, || rest(locals))
            }),
        }
    }

    /// Where a statement holds, unless it binds a variable that what follows may read.
    fn test(&self, term: &Term, locals: &Locals<'a>) -> Translated<Option<Cel>> {
        if matches!(term.kind, TermKind::Operator(":=", _)) {
            return Ok(None);
        }
        let binds = Cell::new(false);
        let results = self.holds(term, locals, &|inner| {
            binds.set(binds.get() || inner.names.len() > locals.names.len());
            one(Value::Null)
        })?;
        if binds.get() { Ok(None) } else { results.has_items().map(Some) }
    }

    fn holds(&self, term: &Term, locals: &Locals<'a>, then: Then<'_, 'a>) -> Results<'a> {
        match &term.kind {
            TermKind::Operator(":=", sides) => self.term(&sides[1], locals, &|locals, value| {
                self.bind(&sides[0], value, &locals.declaring([&sides[0]]), then)
            }),
            TermKind::Operator("=", sides) => {
                let [pattern, value] =
                    if self.is_pattern(&sides[1], locals) { [1, 0] } else { [0, 1] }.map(|it| &sides[it]);
                self.term(value, locals, &|locals, value| self.bind(pattern, value, locals, then))
            }
            _ => self.term(term, locals, &|locals, value| {
                provided(&!self.equal(value, &Scalar::truth(false).into())?, || then(locals))
            }),
        }
    }

    fn each(&self, members: &Members, collection: &Value<'a>, locals: &Locals<'a>, then: Then<'_, 'a>) -> Results<'a> {
        let locals = locals.declaring(members.key.iter().chain([&members.value]));
        self.members(collection, members.key.as_ref(), &locals, &|locals, value| {
            self.bind(&members.value, value, locals, then)
        })
    }

    fn ahead(&self, terms: &[&Term], locals: &Locals<'a>, then: Then<'_, 'a>) -> Results<'a> {
        let Some((first, rest)) = terms.split_first() else { return then(locals) };
        self.term(first, locals, &|locals, value| {
            let mut locals = locals.clone();
            locals.ahead.push((first.span, value.clone()));
            self.ahead(rest, &locals, then)
        })
    }
}

fn is_only_true(results: &Sequence) -> bool {
    results.0.iter().all(|item| match item {
        Item::One(_, value) => matches!(value, Value::Scalar(scalar) if scalar.cel.is(true)),
        Item::Each { body, .. } => is_only_true(body),
    })
}

/// With the variables of a rule's head that the member which is looked for has literals for.
fn given<'a>(locals: &Locals<'a>, rule: &Rule, member: Option<&Term>) -> Locals<'a> {
    let head = rule.branches.first().map(|(head, _)| &head.kind);
    let (Some(TermKind::Object(own)), Some(TermKind::Object(sought))) = (head, member.map(|it| &it.kind)) else {
        return locals.clone();
    };
    own.iter().fold(locals.clone(), |locals, [key, variable]| {
        let value = sought.iter().find(|[other, _]| other.as_str() == key.as_str()).map(|[_, value]| &value.kind);
        match (variable.as_name(), value) {
            (Some(name), Some(TermKind::Literal(node))) => locals.with(name, Local::Value(constant(node))),
            _ => locals,
        }
    })
}

/// The parts that OPA works out before a `not`, so that one that is undefined fails the body.
fn hoisted(term: &Term) -> Vec<&Term> {
    fn within(operand: &Term) -> Vec<&Term> {
        match &operand.kind {
            TermKind::Index(parts) => {
                let is_computed =
                    matches!(parts[1].kind, TermKind::Index(_) | TermKind::Call(..) | TermKind::Operator(..));
                within(&parts[0]).into_iter().chain(is_computed.then_some(&parts[1])).collect()
            }
            TermKind::Name(_) | TermKind::Literal(_) => Vec::new(),
            _ => vec![operand],
        }
    }
    match &term.kind {
        TermKind::Operator("==" | "=", sides) => sides.iter().flat_map(within).collect(),
        TermKind::Operator(_, sides) => sides.iter().collect(),
        TermKind::Call(_, arguments) => arguments.iter().collect(),
        _ => within(term),
    }
}
