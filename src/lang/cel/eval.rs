//! Evaluates an expression as cel-go does, given that it passes the type checker.

use jiff::Timestamp;

use super::library::{self, Call};
use super::value::{Evaluated, Value, all, any, no_overload};
use super::{Expr, ExprKind, names, operators};
use crate::lang::{Fault, Meter};
use crate::source::{Span, Text};
use crate::yaml::{self, Node};

/// Counting through variables, which the parser's limit does not.
const MAX_NESTING: usize = 160;

/// Past this many turns of loops, an expression may or may not be within the API server's limit on cost.
const MAX_AFFORDABLE_TURNS: usize = 100_000;

#[rustfmt::skip]
const TYPES: [&str; 18] = [
    "null_type", "bool", "int", "uint", "double", "string", "bytes", "list", "map", "optional_type", "type",
    "google.protobuf.Timestamp", "google.protobuf.Duration", "kubernetes.Quantity", "kubernetes.URL", "net.IP", "net.CIDR",
    "kubernetes.Semver",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The API server's, which Gatekeeper and Kyverno's `validate.cel` use too.
    Kubernetes,
    /// That of `policies.kyverno.io`.
    Kyverno,
}

/// A question that Kyverno's `resource` library asks of the cluster.
pub struct Query<'a> {
    pub api_version: &'a str,
    pub plural: &'a str,
    /// `None` for the namespace of the policy.
    pub namespace: Option<&'a str>,
    /// `None` for a list.
    pub name: Option<&'a str>,
}

/// What lies outside an expression.
pub trait World {
    fn dialect(&self) -> Dialect;

    /// The value of a name such as `object`.
    fn global(&self, name: &str) -> Option<Evaluated>;

    /// What `variables.name` stands for.
    fn definition(&self, name: &str) -> Option<Evaluated<&Expr>>;

    fn now(&self) -> Timestamp;

    /// Whether `orValue` gives its default for an error too, as in Kyverno from 1.19.
    fn defaults_on_error(&self) -> bool;

    fn is_namespaced_policy(&self) -> bool;

    fn objects(&self, query: &Query) -> Evaluated<Vec<Node>>;

    fn plural(&self, api_version: &str, kind: &str) -> Evaluated<Text>;

    /// What a registry knows of an image, if that is at hand.
    fn image(&self, _reference: &str) -> Option<&Node> {
        None
    }
}

/// Evaluates the expressions of one policy on one request, and each variable at most once.
pub struct Interpreter<'a> {
    pub(super) world: &'a dyn World,
    pub(super) meter: &'a Meter,
    pub(super) locals: Vec<(&'a str, Evaluated)>,
    pub(super) turns: usize,
    /// Each with the last place that it read.
    variables: Vec<(&'a str, Evaluated, Span)>,
    nesting: usize,
}

impl<'a> Interpreter<'a> {
    pub fn new(world: &'a dyn World, meter: &'a Meter) -> Interpreter<'a> {
        Interpreter { world, meter, locals: Vec::new(), turns: 0, variables: Vec::new(), nesting: 0 }
    }

    pub fn evaluate(&mut self, expression: &'a Expr) -> Evaluated {
        self.turns = 0;
        let value = self.value(expression)?;
        if self.turns > MAX_AFFORDABLE_TURNS && self.world.dialect() == Dialect::Kubernetes {
            return Err(Fault::needs("an API server, to tell whether the expression is within its limit on cost"));
        }
        Ok(value)
    }

    pub(super) fn value(&mut self, expression: &'a Expr) -> Evaluated {
        self.meter.spend(if self.nesting < MAX_NESTING { 1 } else { usize::MAX })?;
        self.nesting += 1;
        let value = self.by_kind(expression);
        self.nesting -= 1;
        value
    }

    pub(super) fn holds(&mut self, expression: &'a Expr) -> Evaluated<bool> {
        self.value(expression)?.as_bool()
    }

    pub(super) fn charged(&self, value: Value) -> Evaluated {
        value.charge(self.meter, 0).map(|()| value)
    }

    pub(super) fn point_at(&self, span: Span) {
        self.meter.visit(&Node::new(yaml::Value::Null, span));
    }

    fn by_kind(&mut self, expression: &'a Expr) -> Evaluated {
        match &expression.kind {
            ExprKind::Literal(literal) => Ok(literal.into()),
            ExprKind::Ident(name) => self.named(name),
            ExprKind::Select { operand, field, optional } => self.select(expression, operand, field, *optional),
            ExprKind::Index { operand, index, optional } => self.index(operand, index, *optional),
            ExprKind::Call { target, function, arguments } => self.call(target.as_deref(), function, arguments),
            ExprKind::List(items) => self.list(items),
            ExprKind::Map(entries) => self.map(entries),
            ExprKind::Struct { name, .. } => Err(Fault::needs(format!("the CEL type `{name}`"))),
            ExprKind::IfPresent(value) => self.value(value),
            ExprKind::Not(operand) => self.holds(operand).map(|holds| Value::Bool(!holds)),
            // The lexer reads the digits of the smallest integer as that integer.
            ExprKind::Negate(operand) if operand.kind == ExprKind::Literal(super::Literal::Int(i64::MIN)) => {
                Ok(Value::Int(i64::MIN))
            }
            ExprKind::Negate(operand) => self.value(operand).and_then(operators::negate),
            ExprKind::And(operands) => all(operands.iter().map(|operand| self.holds(operand))).map(Value::Bool),
            ExprKind::Or(operands) => any(operands.iter().map(|operand| self.holds(operand))).map(Value::Bool),
            ExprKind::Binary { operator, left, right } => self.binary(*operator, left, right),
            ExprKind::Conditional { condition, then, otherwise } => {
                self.holds(condition).and_then(|holds| self.value(if holds { then } else { otherwise }))
            }
        }
    }

    fn binary(&mut self, operator: super::BinaryOperator, left: &'a Expr, right: &'a Expr) -> Evaluated {
        operators::apply(operator, &self.value(left)?, &self.value(right)?, self.meter)
    }

    fn index(&mut self, operand: &'a Expr, index: &'a Expr, optional: bool) -> Evaluated {
        operators::member(&self.value(operand)?, &self.value(index)?, optional, self.meter)
    }

    fn named(&self, name: &str) -> Evaluated {
        if let Some((_, value)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return value.clone();
        }
        let known = self.world.global(name).or_else(|| type_named(name).map(Ok));
        known.unwrap_or_else(|| Err(Fault::error(format!("undeclared reference to '{name}'"))))
    }

    /// The name that an expression is, unless a macro has bound it.
    pub(super) fn free_name(&self, expression: &'a Expr) -> Option<&'a str> {
        expression.as_ident().filter(|name| self.locals.iter().all(|(local, _)| local != name))
    }

    fn select(&mut self, whole: &'a Expr, operand: &'a Expr, field: &'a Text, optional: bool) -> Evaluated {
        if self.free_name(operand) == Some("variables") {
            return match self.variable(field) {
                found if optional => found.transpose().map(Value::optional),
                found => found.unwrap_or_else(|| Err(Fault::error(format!("no such key: {field}")))),
            };
        }
        match self.value(operand) {
            Ok(value) => operators::member(&value, &Value::Str(field.clone()), optional, self.meter),
            Err(fault) if field.starts_with(char::is_uppercase) => {
                whole.path().and_then(|path| type_named(&path.join("."))).ok_or(fault)
            }
            fault => fault,
        }
    }

    fn variable(&mut self, name: &'a str) -> Option<Evaluated> {
        if let Some((_, value, span)) = self.variables.iter().find(|(known, ..)| *known == name) {
            self.point_at(*span);
            return Some(value.clone());
        }
        let (definition, place) = (self.world.definition(name)?, self.variables.len());
        self.variables.push((name, Err(Fault::error("a variable refers to itself")), Span::EMPTY));
        let (locals, before) = (std::mem::take(&mut self.locals), self.meter.last_read());
        let value = definition.and_then(|definition| self.value(definition));
        self.locals = locals;
        let span = Some(self.meter.last_read()).filter(|span| *span != before).unwrap_or_default();
        self.variables[place] = (name, value.clone(), span);
        Some(value)
    }

    fn has(&mut self, argument: &'a Expr) -> Evaluated {
        let ExprKind::Select { operand, field, .. } = &argument.kind else { return Err(no_overload()) };
        let found = match self.free_name(operand) {
            Some("variables") => self.variable(field).transpose()?,
            _ => operators::member(&self.value(operand)?, &Value::text(field.as_str()), true, self.meter)?
                .as_optional()?,
        };
        Ok(Value::Bool(found.is_some()))
    }

    /// `None` for a member written with `?` that has no value.
    fn member(&mut self, member: &'a Expr) -> Evaluated<Option<Value>> {
        let value = self.value(member)?;
        if matches!(member.kind, ExprKind::IfPresent(_)) { value.as_optional() } else { Ok(Some(value)) }
    }

    fn list(&mut self, items: &'a [Expr]) -> Evaluated {
        let items: Evaluated<Vec<Value>> = items.iter().filter_map(|item| self.member(item).transpose()).collect();
        self.charged(Value::list(items?))
    }

    fn map(&mut self, entries: &'a [(Expr, Expr)]) -> Evaluated {
        let mut built: Vec<(Value, Value)> = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            let key = self.value(key)?;
            self.meter.spend(built.len() / 16)?;
            built.retain(|(known, _)| known.compare(&key).is_none_or(|order| order.is_ne()));
            built.extend(self.member(value)?.map(|value| (key, value)));
        }
        self.charged(Value::map(built))
    }

    fn call(&mut self, target: Option<&'a Expr>, name: &str, arguments: &'a [Expr]) -> Evaluated {
        let Some(target) = target else {
            return match (name, arguments) {
                ("has", [argument]) => self.has(argument),
                _ => self.function("", name, None, arguments),
            };
        };
        let is_kyverno = self.world.dialect() == Dialect::Kyverno;
        let is_library = |name: &&str| {
            names::NAMESPACES.contains(name)
                || is_kyverno && *name != "exceptions" && names::KYVERNO_NAMES.contains(name)
        };
        match (self.free_name(target).filter(is_library), name, arguments) {
            (Some("cel"), "bind", [variable, value, body]) => {
                let value = self.value(value);
                self.with_local(variable, value, |this| this.value(body))
            }
            (Some(library), ..) => self.function(library, name, None, arguments),
            (None, "or" | "orValue", [default]) => self.or(target, name == "orValue", default),
            _ if names::COMPREHENSIONS.contains(&name) => self.comprehension(target, name, arguments),
            _ => self.function("", name, Some(target), arguments),
        }
    }

    fn or(&mut self, target: &'a Expr, unwraps: bool, default: &'a Expr) -> Evaluated {
        match self.value(target) {
            Ok(Value::Optional(None)) => self.value(default),
            Ok(Value::Optional(Some(value))) if unwraps => Ok(Value::clone(&value)),
            Err(Fault::Error(_)) if unwraps && self.world.defaults_on_error() => self.value(default),
            other => other,
        }
    }

    fn function(&mut self, library: &str, name: &str, target: Option<&'a Expr>, arguments: &'a [Expr]) -> Evaluated {
        let arguments: Evaluated<Vec<Value>> = target.into_iter().chain(arguments).map(|it| self.value(it)).collect();
        let arguments = arguments?;
        self.meter.spend(arguments.iter().map(Value::weight).sum())?;
        let call = Call { library, name, arguments: &arguments, meter: self.meter, world: self.world };
        self.charged(library::call(&call)?)
    }
}

fn type_named(name: &str) -> Option<Value> {
    TYPES.into_iter().find(|known| *known == name).map(Value::Type)
}
