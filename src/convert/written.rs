//! CEL that somebody wrote, kept as it is but for what the API server would refuse or read differently.

use super::cel::Cel;
use super::draft::Validation;
use super::{Decline, Translated};
use crate::lang::cel::names::{self, COMPREHENSIONS, KYVERNO_NAMES};
use crate::lang::cel::{Expr, ExprKind};
use crate::model::Document;
use crate::model::expression::{self, Expression, Named};
use crate::source::words::on_one_line;
use crate::source::{Edit, Span, Text};
use crate::yaml::OffsetMap;

/// The methods that give an optional value.
const OPTIONALS: [&str; 9] = ["or", "optMap", "optFlatMap", "first", "last", "of", "none", "ofNonZeroValue", "bind"];

/// Carries over the expressions of one document.
#[derive(Clone, Copy)]
pub struct Written<'w> {
    pub document: &'w Document,
    pub variables: &'w [Named],
    /// Whether `orValue` gives its default for an error too, as in Kyverno from 1.19.
    pub defaults_on_error: bool,
    /// What takes the place of a part that starts at one of the engine's names.
    pub replacement: &'w dyn Fn(&Expr) -> Option<String>,
}

/// The changes to one expression.
struct Mending<'w> {
    written: Written<'w>,
    text: &'w str,
    bound: Vec<&'w str>,
    edits: Vec<Edit>,
}

/// Whether a name such as `namespaceObject` is read.
pub fn reads(expression: &Expression, name: &str) -> bool {
    expression.tree().is_some_and(|tree| tree.any(&mut |part| part.as_ident() == Some(name)))
}

pub fn name_of(named: &Named) -> Text {
    named.name.as_str().unwrap_or_default().into()
}

impl Written<'_> {
    pub fn expression(&self, expression: &Expression) -> Translated<Cel> {
        let (Some(text), Some(tree)) = (expression.node.as_str(), expression.tree()) else {
            return Err(Decline::new("an expression can't be read").at(expression.node.span));
        };
        let mut mending = Mending { written: *self, text, bound: Vec::new(), edits: Vec::new() };
        mending.visit(tree).map_err(|decline| Decline {
            span: OffsetMap::of_scalar(&expression.node, self.document.file.text()).span(decline.span),
            ..decline
        })?;
        let mended = Edit::apply_all(text, &mending.edits);
        // Spaces at the end of a line would keep YAML from writing it as a block.
        let has_long_string = mended.contains("'''") || mended.contains("\"\"\"");
        Ok(Cel::source(&match has_long_string {
            true => mended,
            false => mended.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"),
        }))
    }

    pub fn named(&self, all: &[Named]) -> Translated<Vec<(Text, Cel)>> {
        all.iter().map(|named| Ok((name_of(named), self.expression(&named.expression)?))).collect()
    }

    pub fn validation(&self, validation: &expression::Validation) -> Translated<Validation> {
        let plain = validation.node.get("message").as_str().unwrap_or_default();
        let plain = Some(on_one_line(plain)).filter(|text| !text.is_empty());
        let computed =
            Some(&validation.message_expression).filter(|it| it.node.as_str().is_some_and(|it| !it.is_empty()));
        let computed = computed.map(|message| self.expression(message)).transpose()?;
        let fall_back = plain.clone().filter(|_| computed.is_some()).map(|text| ("message", text.into()));
        Ok(Validation {
            passes: self.expression(&validation.expression)?,
            message: computed.or(plain.map(Cel::from)),
            fields: fall_back.into_iter().chain([("reason", validation.node.get("reason").clone())]).collect(),
        })
    }

    /// `variables` are those that it can see.
    fn may_be_optional(expression: &Expr, variables: &[Named]) -> bool {
        match &expression.kind {
            ExprKind::Select { operand, field, optional: false } if operand.as_ident() == Some("variables") => {
                let place = variables.iter().rposition(|variable| variable.name.as_str() == Some(field));
                let definition = place.and_then(|place| Some((variables[place].expression.tree()?, place)));
                // Only the last few are followed, which bounds the depth.
                definition
                    .is_none_or(|(tree, place)| Self::may_be_optional(tree, &variables[place.saturating_sub(8)..place]))
            }
            ExprKind::Select { operand, optional, .. } | ExprKind::Index { operand, optional, .. } => {
                *optional || Self::may_be_optional(operand, variables)
            }
            ExprKind::Call { function, .. } => OPTIONALS.contains(&function.as_str()) || function.value == "dyn",
            ExprKind::Conditional { then, .. } => Self::may_be_optional(then, variables),
            _ => false,
        }
    }
}

impl<'w> Mending<'w> {
    /// A decline's span is one in the expression.
    fn visit(&mut self, part: &'w Expr) -> Translated<()> {
        let root = std::iter::successors(Some(part), |it| it.children().next()).last().and_then(Expr::as_ident);
        let is_free = root.is_some_and(|name| !self.bound.contains(&name));
        if let Some(replacement) = is_free.then(|| (self.written.replacement)(part)).flatten() {
            self.edits.push(Edit::replace(part.span, replacement));
            return Ok(());
        }
        let lacking = |name: &str, span| {
            Err(Decline::new(format!("it uses `{name}`, which the API server does not have")).at(span))
        };
        let (target, function, arguments) = match &part.kind {
            ExprKind::Ident(name) if is_free && KYVERNO_NAMES.contains(&name.as_str()) => {
                return lacking(name, part.span);
            }
            ExprKind::Call { target, function, arguments } => (target.as_deref(), function, &arguments[..]),
            _ => return part.children().try_for_each(|child| self.visit(child)),
        };
        let library = target.and_then(Expr::as_ident).filter(|name| is_free && KYVERNO_NAMES.contains(name));
        match (library, function.as_str(), target, arguments) {
            (Some("cel"), "bind", _, [variable, value, body]) => {
                let comma =
                    |after: &Expr| self.text[after.span.end()..].find(',').map_or(0, |at| after.span.end() + at);
                let (name, first, second) = (&self.text[variable.span.range()], comma(variable), comma(value));
                let start = self.text.len() - self.text[first + 1..].trim_start().len();
                self.edits.extend([
                    Edit::replace(Span::new(part.span.start(), start), "["),
                    Edit::replace(Span::new(second, second + 1), format!("].map({name},")),
                    Edit::replace(Span::new(part.span.end() - 1, part.span.end()), ")[0]"),
                ]);
                self.visit(value)?;
                self.within(&arguments[..1], std::slice::from_ref(body))
            }
            (Some(library), name, ..) => {
                lacking(&format!("{library}.{name}"), Span::new(part.span.start(), function.span.end()))
            }
            (_, name, ..) if names::usable_since(name).is_none_or(|since| since == u32::MAX) => {
                target.into_iter().try_for_each(|target| self.visit(target))?;
                lacking(name, function.span)
            }
            (_, "orValue", Some(target), [default]) => {
                let is_optional = Written::may_be_optional(target, self.written.variables);
                let mark = first_fallible_step(target).filter(|_| self.written.defaults_on_error);
                self.edits.extend(mark.map(|at| Edit::insert(at, "?")));
                if is_optional || mark.is_some() {
                    self.visit(default)?;
                } else {
                    // Kyverno hands back a value that is not optional as it is.
                    let dot = self.text[..function.span.start()].rfind('.').unwrap_or(function.span.start());
                    self.edits.push(Edit::replace(Span::new(dot, part.span.end()), ""));
                }
                self.visit(target)
            }
            (_, name, Some(target), [_, _, ..]) if COMPREHENSIONS.contains(&name) => {
                let takes_two = name.starts_with("transform") || arguments.len() == 3 && name != "map";
                let (variables, bodies) = arguments.split_at(1 + usize::from(takes_two));
                self.visit(target)?;
                self.within(variables, bodies)
            }
            _ => part.children().try_for_each(|child| self.visit(child)),
        }
    }

    fn within(&mut self, variables: &'w [Expr], bodies: &'w [Expr]) -> Translated<()> {
        let outer = self.bound.len();
        self.bound.extend(variables.iter().filter_map(Expr::as_ident));
        bodies.iter().try_for_each(|body| self.visit(body))?;
        self.bound.truncate(outer);
        Ok(())
    }
}

/// Where a `?` makes a whole chain optional, unless it is so already.
fn first_fallible_step(chain: &Expr) -> Option<usize> {
    let (operand, optional, at) = match &chain.kind {
        ExprKind::Select { operand, optional, field } => (operand, *optional, field.span.start()),
        ExprKind::Index { operand, optional, index } => (operand, *optional, index.span.start()),
        _ => return None,
    };
    let is_sure = matches!(operand.as_ident(), Some("variables" | "exceptions"))
        || matches!(chain.path().as_deref(), Some(["object" | "oldObject", "spec" | "metadata"]));
    first_fallible_step(operand).or((!optional && !is_sure && !operand.is_optional()).then_some(at))
}
