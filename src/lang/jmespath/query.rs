//! A parsed expression in the form that is evaluated and translated.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::{Ast, Comparator};
use crate::lang::{Fault, Order};
use crate::source::Text;
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub enum Query {
    Current,
    Literal(Node),
    Field(Text),
    Index(i32),
    Slice {
        start: Option<i32>,
        stop: Option<i32>,
        step: i32,
    },
    Variable(Text),
    Let(Vec<(Text, Query)>, Box<Query>),
    /// `left.right`.
    Chain(Box<Query>, Box<Query>),
    Pipe(Box<Query>, Box<Query>),
    Or(Box<Query>, Box<Query>),
    And(Box<Query>, Box<Query>),
    Not(Box<Query>),
    Equal(Box<Query>, Box<Query>),
    Ordered(Order, Box<Query>, Box<Query>),
    Flatten(Box<Query>),
    /// A map's values.
    Values(Box<Query>),
    /// `each` of the items that pass the filter, less the nulls.
    Project {
        list: Box<Query>,
        filter: Option<Box<Query>>,
        each: Box<Query>,
    },
    List(Vec<Query>),
    Map(Vec<(Text, Query)>),
    Call(Text, Vec<Query>),
    /// `&expression`.
    Reference(Box<Query>),
}

impl Query {
    const MAX_DEPTH: usize = 200;

    /// Parses each text once per thread.
    pub fn parse(text: &str) -> Result<Rc<Query>, Fault> {
        const MAX_KEPT: usize = 4096;
        thread_local!(static PARSED: RefCell<HashMap<String, Rc<Query>>> = RefCell::default());
        if let Some(known) = PARSED.with_borrow(|parsed| parsed.get(text).cloned()) {
            return Ok(known);
        }
        let query = Rc::new(Query::read(text)?);
        PARSED.with_borrow_mut(|parsed| {
            if parsed.len() < MAX_KEPT {
                parsed.insert(text.to_owned(), query.clone());
            }
        });
        Ok(query)
    }

    fn read(text: &str) -> Result<Query, Fault> {
        let (mut text, mut repairs) = (text.to_owned(), 0..32);
        loop {
            let error = match super::parse(&text) {
                Ok(ast) => return Query::lower(&ast, &text, 0),
                Err(error) if error.is_limit => return Err(Fault::needs(format!("less: {}", error.message))),
                Err(error) => error,
            };
            // Kyverno lets a comma be missing between the pairs of a map, or be left over before a bracket.
            let (before, after) = text.split_at(error.span.start());
            let starts_pair = after.split_once(':').is_some_and(|(key, _)| !key.contains([' ', '{', '(', '[']));
            text = match before.trim_end().strip_suffix(',') {
                Some(before) if after.starts_with(')') => format!("{before}{after}"),
                None if starts_pair && before.contains('{') && repairs.next().is_some() => format!("{before},{after}"),
                _ => return Err(Fault::error(format!("`{text}` is not JMESPath: {}", error.message))),
            };
        }
    }

    fn lower(ast: &Ast, text: &str, depth: usize) -> Result<Query, Fault> {
        if depth > Query::MAX_DEPTH {
            return Err(Fault::needs(format!("an expression within the limit of {} levels", Query::MAX_DEPTH)));
        }
        let one = |ast| Query::lower(ast, text, depth + 1);
        let boxed = |ast| one(ast).map(Box::new);
        Ok(match ast {
            Ast::Identity { .. } => Query::Current,
            Ast::Literal { value, .. } => Query::Literal(super::with_floats(&value.into())),
            Ast::Field { name, .. } => Query::Field(name.into()),
            Ast::Index { idx, .. } => Query::Index(*idx),
            Ast::Slice { start, stop, step, .. } => Query::Slice { start: *start, stop: *stop, step: *step },
            Ast::VariableRef { name, .. } => Query::Variable(name.into()),
            Ast::Let { bindings, expr, .. } => {
                let bindings = bindings.iter().map(|(name, value)| Ok((name.into(), one(value)?)));
                Query::Let(bindings.collect::<Result<_, _>>()?, boxed(expr)?)
            }
            Ast::Subexpr { offset, lhs, rhs } if text.as_bytes().get(*offset) == Some(&b'|') => {
                Query::Pipe(boxed(lhs)?, boxed(rhs)?)
            }
            Ast::Subexpr { lhs, rhs, .. } => Query::Chain(boxed(lhs)?, boxed(rhs)?),
            Ast::Or { lhs, rhs, .. } => Query::Or(boxed(lhs)?, boxed(rhs)?),
            Ast::And { lhs, rhs, .. } => Query::And(boxed(lhs)?, boxed(rhs)?),
            Ast::Not { node, .. } => Query::Not(boxed(node)?),
            Ast::Comparison { comparator, lhs, rhs, .. } => {
                let (left, right) = (boxed(lhs)?, boxed(rhs)?);
                match comparator {
                    Comparator::Equal => Query::Equal(left, right),
                    Comparator::NotEqual => Query::Not(Query::Equal(left, right).into()),
                    Comparator::LessThan => Query::Ordered(Order::Less, left, right),
                    Comparator::LessThanEqual => Query::Ordered(Order::AtMost, left, right),
                    Comparator::GreaterThan => Query::Ordered(Order::Greater, left, right),
                    Comparator::GreaterThanEqual => Query::Ordered(Order::AtLeast, left, right),
                }
            }
            Ast::Flatten { node, .. } => Query::Flatten(boxed(node)?),
            Ast::ObjectValues { node, .. } => Query::Values(boxed(node)?),
            Ast::Projection { lhs, rhs, .. } => match &**rhs {
                Ast::Condition { predicate, then, .. } => {
                    Query::Project { list: boxed(lhs)?, filter: Some(boxed(predicate)?), each: boxed(then)? }
                }
                each => Query::Project { list: boxed(lhs)?, filter: None, each: boxed(each)? },
            },
            Ast::Condition { predicate, then, .. } => Query::And(boxed(predicate)?, boxed(then)?),
            Ast::MultiList { elements, .. } => Query::List(elements.iter().map(one).collect::<Result<_, _>>()?),
            Ast::MultiHash { elements, .. } => {
                let pairs = elements.iter().map(|pair| Ok((pair.key.as_str().into(), one(&pair.value)?)));
                Query::Map(pairs.collect::<Result<_, _>>()?)
            }
            Ast::Function { name, args, .. } => {
                Query::Call(name.into(), args.iter().map(one).collect::<Result<_, _>>()?)
            }
            Ast::Expref { ast, .. } => Query::Reference(boxed(ast)?),
        })
    }
}
