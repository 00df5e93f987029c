//! Types JMESPath.

use serde_json::Value;

use super::{Class, Embedded, Shape, literals, step};
use crate::checks::Context;
pub use crate::lang::jmespath::Dialect;
use crate::lang::jmespath::{self, Ast, Comparator};
use crate::source::words::{closest, count};
use crate::source::{Finding, Severity, Span};

/// The functions by their number of arguments.
#[rustfmt::skip]
const FUNCTIONS: [(usize, &[&str]); 5] = [
    (0, &["time_now", "time_now_utc"]),
    (1, &["abs", "avg", "ceil", "floor", "keys", "length", "max", "min", "reverse", "sort", "sum", "to_array", "to_number",
        "to_string", "type", "values", "to_upper", "to_lower", "path_canonicalize", "to_boolean", "base64_encode",
        "base64_decode", "md5", "sha1", "sha256", "parse_json", "parse_yaml", "image_normalize", "x509_decode", "random",
        "is_external_url", "time_utc", "time_to_cron"]),
    (2, &["contains", "ends_with", "starts_with", "join", "map", "max_by", "min_by", "sort_by", "compare", "equal_fold", "trim",
        "trim_prefix", "truncate", "split", "regex_match", "pattern_match", "label_match", "add", "subtract", "multiply",
        "divide", "modulo", "round", "lookup", "object_from_lists", "semver_compare", "time_add", "time_truncate",
        "time_parse", "time_diff", "time_before", "time_after"]),
    (3, &["replace_all", "regex_replace_all", "regex_replace_all_literal", "items", "time_since", "time_between"]),
    (4, &["replace"]),
];

pub struct Typer<'t, 'n> {
    pub embedded: Embedded<'n>,
    pub text: &'t str,
    pub dialect: Dialect,
}

impl Typer<'_, '_> {
    pub fn parse(&self, context: &mut Context) -> Option<Ast> {
        let parsed = jmespath::parse(self.text);
        match &parsed {
            Err(error)
                if error.is_limit || self.dialect == Dialect::Kyverno && !jmespath::may_be_tolerated(self.text) =>
            {
                self.embedded.report_syntax(context, "JMESPath", error);
                if let Some(finding) =
                    context.findings.last_mut().filter(|_| self.text[error.span.start()..].starts_with(['-', '/']))
                {
                    finding.help("a key with `-` or `/` in it must be in double quotes");
                }
            }
            _ => {}
        }
        parsed.ok()
    }

    pub fn field_span(&self, offset: usize, name: &str) -> Span {
        let quotes = if self.text.get(offset..).is_some_and(|rest| rest.starts_with('"')) { 2 } else { 0 };
        Span::new(self.text.floor_char_boundary(offset), self.text.floor_char_boundary(offset + name.len() + quotes))
    }

    /// Where to point for an expression: at its last name or literal.
    fn tail(&self, ast: &Ast) -> Span {
        match ast {
            Ast::Field { offset, name } => self.field_span(*offset, name),
            Ast::Subexpr { rhs, .. } => self.tail(rhs),
            Ast::Literal { offset, value } => {
                self.field_span(*offset, &format!("'{}'", value.as_str().map_or(value.to_string(), str::to_owned)))
            }
            _ => Span::new(0, self.text.len()),
        }
    }

    pub fn shape<'a>(&self, context: &mut Context<'a>, ast: &Ast, current: &Shape<'a>) -> Shape<'a> {
        let mut of = |ast: &Ast, current: &Shape<'a>| self.shape(context, ast, current);
        match ast {
            Ast::Identity { .. } => current.clone(),
            // No such field exists, so it gives the null that is meant.
            Ast::Field { name, .. } if name == "null" => Shape::default(),
            Ast::Field { offset, name } => {
                step(context, current, name, self.embedded.place(self.field_span(*offset, name))).0
            }
            Ast::Subexpr { lhs, .. } if let (Ast::Not { node, .. }, Dialect::Kyverno) = (&**lhs, self.dialect) => {
                let span = self.embedded.span(context, self.tail(node));
                context
                    .report_as(
                        "invalid-expression",
                        span,
                        "`!` takes only this, and a field of the result is always null",
                    )
                    .severity(Severity::Warning)
                    .help("put the whole path in parentheses");
                Shape::default()
            }
            Ast::Subexpr { lhs, rhs, .. } => {
                let left = of(lhs, current);
                of(rhs, &left)
            }
            Ast::Projection { lhs, rhs, .. } => {
                let item = of(lhs, current).item();
                of(rhs, &item).list()
            }
            Ast::Flatten { node, .. } => {
                let item = of(node, current).item();
                match item.class() {
                    Some(Class::List) => item.item().list(),
                    Some(_) => item.list(),
                    None => Shape::of_class(Class::List),
                }
            }
            Ast::Condition { predicate, then, .. } => {
                of(predicate, current);
                of(then, current)
            }
            Ast::Index { .. } => current.item(),
            Ast::Slice { .. } => current.clone(),
            Ast::ObjectValues { node, .. } => of(node, current).member().list(),
            Ast::MultiList { elements, .. } => {
                Shape::either(self.alternatives(context, &elements.iter().collect::<Vec<_>>(), current)).list()
            }
            Ast::MultiHash { elements, .. } => Shape::record(
                elements.iter().map(|it| (it.key.as_str().into(), of(&it.value, current))).collect::<Vec<_>>(),
            ),
            Ast::Literal { value, .. } => literal_class(value).map(Shape::of_class).unwrap_or_default(),
            Ast::Or { lhs, rhs, .. } => {
                let [left, right] = self.alternatives(context, &[lhs, rhs], current).try_into().unwrap_or_default();
                let is_empty_default = matches!(&**rhs, Ast::Literal { value, .. } if value.as_array().is_some_and(Vec::is_empty) || value == "");
                if is_empty_default { left } else { Shape::either([left, right]) }
            }
            Ast::And { lhs, rhs, .. } => {
                of(lhs, current);
                of(rhs, current);
                Shape::default()
            }
            // `!a.b` is `(!a).b`, so what follows a negation is left alone.
            Ast::Not { node, .. } => {
                of(node, current);
                Shape::default()
            }
            Ast::Comparison { comparator, lhs, rhs, .. } => self.comparison(context, comparator, [lhs, rhs], current),
            Ast::Function { offset, name, args } => self.call(context, *offset, name, args, current),
            Ast::Expref { ast, .. } => {
                of(ast, &Shape::default());
                Shape::default()
            }
            Ast::VariableRef { .. } | Ast::Let { .. } => Shape::default(),
        }
    }

    /// Paths that end in the same field, of which one is there, are that field's places in several kinds.
    fn alternatives<'a>(&self, context: &mut Context<'a>, paths: &[&Ast], current: &Shape<'a>) -> Vec<Shape<'a>> {
        let field = |path: &Ast| jmespath::field_path(path).and_then(|keys| keys.last().map(|key| key.to_string()));
        let (mut shapes, mut found, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths {
            let first = context.findings.len();
            shapes.push(self.shape(context, path, current));
            match context.findings.split_off(first) {
                findings if findings.is_empty() => found.extend(field(path)),
                findings => missing.push((field(path), findings)),
            }
        }
        let is_misspelt = |findings: &[Finding]| findings.iter().any(|it| it.fix.is_some());
        missing
            .retain(|(field, findings)| is_misspelt(findings) || field.as_ref().is_none_or(|it| !found.contains(it)));
        context.findings.extend(missing.into_iter().flat_map(|(_, findings)| findings));
        shapes
    }

    fn comparison<'a>(
        &self,
        context: &mut Context<'a>,
        comparator: &Comparator,
        sides: [&Ast; 2],
        current: &Shape<'a>,
    ) -> Shape<'a> {
        let span = self.tail(sides[1]);
        let meant_as_value = match sides[1] {
            Ast::Field { name, .. } if current.declares(name) => None,
            Ast::Field { .. } if self.text[span.range()].starts_with('"') => {
                Some(("double quotes name a field in JMESPath", "write a string in single quotes"))
            }
            Ast::Field { name, .. } if matches!(name.as_str(), "true" | "false") && !current.is_known() => {
                Some(("a bare word names a field in JMESPath", "write a boolean in backticks"))
            }
            _ => None,
        };
        if let Some((cause, help)) = meant_as_value {
            let span = self.embedded.span(context, span);
            context
                .report_as("type-mismatch", span, format!("{cause}, so this compares with a field that is not there"))
                .severity(if current.is_known() { Severity::Error } else { Severity::Warning })
                .help(help);
            return Shape::of_class(Class::Bool);
        }
        let [left, right] = sides.map(|side| self.shape(context, side, current));
        let is_equality = matches!(comparator, Comparator::Equal | Comparator::NotEqual);
        let literal = if let Ast::Literal { value, .. } = sides[1] { value.as_str() } else { None };
        let at = |context: &Context| self.embedded.span(context, span);
        match (left.class(), right.class()) {
            // Comparing with an empty string is a common way to ask whether anything is there.
            (Some(one), Some(other)) if is_equality && one != other && literal != Some("") => {
                let help = if one == Class::List {
                    "use `contains(list, value)`"
                } else {
                    "a boolean or a number goes in backticks, a string in single quotes"
                };
                context
                    .report_as(
                        "type-mismatch",
                        at(context),
                        format!("this compares {one} with {other}, which are never equal"),
                    )
                    .help(help);
            }
            (Some(Class::String), _) if !is_equality => {
                context.report_as(
                    "type-mismatch",
                    at(context),
                    "JMESPath orders only numbers, so this comparison is never true",
                );
            }
            _ if !left.choices().is_empty() => {
                super::pattern::report_unknown_choice(context, at(context), literal.unwrap_or("*"), &left.choices());
            }
            _ => {}
        }
        Shape::of_class(Class::Bool)
    }

    fn call<'a>(
        &self,
        context: &mut Context<'a>,
        offset: usize,
        name: &str,
        arguments: &[Ast],
        current: &Shape<'a>,
    ) -> Shape<'a> {
        let shapes: Vec<Shape> = arguments.iter().map(|argument| self.shape(context, argument, current)).collect();
        let end = self.text[..self.text.floor_char_boundary(offset)].trim_end().len();
        let span = Span::new(self.text.floor_char_boundary(end.saturating_sub(name.len())), end);
        match FUNCTIONS.iter().find(|(_, names)| names.contains(&name)) {
            _ if self.dialect == Dialect::Community || matches!(name, "not_null" | "merge") => {}
            Some((wanted, _)) if *wanted == arguments.len() => {}
            Some((wanted, _)) => {
                let span = self.embedded.span(context, span);
                context.report_as(
                    "invalid-expression",
                    span,
                    format!("`{name}` takes {}, so the rule ends in an error", count(*wanted, "argument")),
                );
            }
            None => {
                let span = self.embedded.span(context, span);
                let meant = closest(name, FUNCTIONS.iter().flat_map(|(_, names)| names.iter().copied()));
                context
                    .report_as(
                        "invalid-expression",
                        span,
                        format!("Kyverno has no function `{name}`, so the rule ends in an error"),
                    )
                    .suggest(meant);
            }
        }
        let literal = |index: usize| {
            if let Some(Ast::Literal { value, .. }) = arguments.get(index) { value.as_str() } else { None }
        };
        let first_class = shapes.first().and_then(Shape::class);
        let fault = match name {
            "to_upper" | "to_lower" | "starts_with" | "ends_with" | "split" | "trim" | "replace_all"
                if first_class.is_some_and(|it| it != Class::String) =>
            {
                Some(format!("`{name}` takes a string, so the rule ends in an error"))
            }
            "regex_match" if literal(0).is_none() && literal(1).is_some_and(|it| it.starts_with('^')) => {
                Some("`regex_match` takes the regular expression first".to_owned())
            }
            _ => literal(0).and_then(|text| literals::fault(name, text)),
        };
        if let Some(fault) = fault {
            context.report_as("invalid-expression", self.embedded.span(context, span), fault);
        }
        if let (Some(value), "contains") = (literal(1), name) {
            let span = self.embedded.span(context, self.tail(&arguments[1]));
            super::pattern::report_unknown_choice(context, span, value, &shapes[0].item().choices());
        }
        match name {
            "length" => Shape::of_class(Class::Number),
            "contains" | "starts_with" | "ends_with" | "regex_match" | "pattern_match" | "equal_fold"
            | "label_match" | "semver_compare" => Shape::of_class(Class::Bool),
            "to_string" | "to_lower" | "to_upper" | "join" => Shape::of_class(Class::String),
            "keys" | "split" => Shape::of_class(Class::String).list(),
            "sort" | "sort_by" => shapes.into_iter().next().unwrap_or_default(),
            _ => Shape::default(),
        }
    }
}

fn literal_class(value: &Value) -> Option<Class> {
    match value {
        Value::String(_) => Some(Class::String),
        Value::Number(_) => Some(Class::Number),
        Value::Bool(_) => Some(Class::Bool),
        Value::Array(_) => Some(Class::List),
        Value::Null | Value::Object(_) => None,
    }
}
