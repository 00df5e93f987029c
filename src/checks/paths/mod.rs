//! One checker for the paths that patterns, JMESPath, CEL and Rego take into the matched kinds.

mod assertion;
mod cel;
mod cel_policy;
mod condition;
mod constraint;
mod jmespath;
mod kinds_apart;
mod kyverno;
mod literals;
mod matched;
mod nulls;
mod pattern;
mod rego;
mod shape;

use std::cell::OnceCell;

pub(super) use cel::tested_fields;
pub(super) use literals::is_anchored_regex;
pub(super) use matched::Matched;
pub use shape::{Class, Shape};

use super::{Context, Settings};
use crate::lang::SyntaxError;
use crate::model::{Document, Object};
use crate::project::View;
use crate::source::words::{and_list, closest, code};
use crate::source::{Edit, Fix, Safety, Severity, SourceFile, Span, Text};
use crate::yaml::{Entry, Node, OffsetMap, Style, Value};
use shape::Lookup;

/// A field that a pattern or an expression reads.
#[derive(Clone)]
pub struct Read<'a> {
    pub name: Text,
    place: Place,
    /// What it is read from.
    pub parent: Shape<'a>,
    /// `None` if there is no such field.
    pub found: Option<Shape<'a>>,
    pub may_be_absent: bool,
}

/// A place in the file, or in a string's value. Mapping the latter back is left until somebody asks.
#[derive(Clone)]
struct Place {
    string: Option<Node>,
    span: Span,
}

impl Place {
    fn in_file(&self, file: &SourceFile) -> Span {
        self.string.as_ref().map_or(self.span, |string| OffsetMap::of_scalar(string, file.text()).span(self.span))
    }
}

impl Read<'_> {
    pub fn span(&self, file: &SourceFile) -> Span {
        self.place.in_file(file)
    }

    /// Whether it is written at this offset of the file.
    pub fn is_at(&self, file: &SourceFile, offset: usize) -> bool {
        let holds = |span: Span| span.contains(Span::at(offset));
        self.place.string.as_ref().is_none_or(|string| holds(string.span)) && holds(self.span(file))
    }
}

/// A string that holds an expression, from some offset on.
struct Embedded<'n> {
    node: &'n Node,
    offset: usize,
    offsets: OnceCell<OffsetMap>,
}

impl<'n> Embedded<'n> {
    fn new(node: &'n Node, offset: usize) -> Embedded<'n> {
        Embedded { node, offset, offsets: OnceCell::new() }
    }

    fn shifted(&self, span: Span) -> Span {
        Span::new(self.offset + span.start(), self.offset + span.end())
    }

    fn place(&self, span: Span) -> Place {
        Place { string: Some(self.node.clone()), span: self.shifted(span) }
    }

    fn span(&self, context: &Context, span: Span) -> Span {
        self.offsets.get_or_init(|| OffsetMap::of_scalar(self.node, context.file().text())).span(self.shifted(span))
    }

    fn report_syntax(&self, context: &mut Context, language: &str, error: &SyntaxError) {
        let span = self.span(context, error.span);
        if error.is_limit {
            context
                .report_as("invalid-expression", span, format!("this {language} was not checked: {}", error.message))
                .severity(Severity::Warning);
        } else {
            context.report_as("invalid-expression", span, format!("this {language} does not parse: {}", error.message));
        }
    }
}

/// A key as a value, for the expression in it.
fn key_as_string(context: &Context, entry: &Entry) -> Node {
    let style = match context.file().slice(entry.key.span).chars().next() {
        Some('"') => Style::DoubleQuoted,
        Some('\'') => Style::SingleQuoted,
        _ => Style::Plain,
    };
    Node { style, ..Node::new(Value::Str(entry.key.value.clone()), entry.key.span) }
}

pub(super) fn check(context: &mut Context) {
    if !context.begins("paths") {
        return;
    }
    match &context.document.object {
        Object::KyvernoPolicy(policy) => {
            cel_policy::check_webhook_conditions(context, &policy.webhook_conditions);
            policy.rules.iter().for_each(|rule| kyverno::check_rule(context, policy, rule))
        }
        Object::Exception(exception) => kyverno::check_exception(context, exception),
        Object::CelPolicy(policy) => cel_policy::check_policy(context, policy),
        Object::CelException(exception) => cel_policy::check_exception(context, exception),
        Object::Webhooks(configuration) => {
            configuration.webhooks.iter().for_each(|it| cel_policy::check_webhook(context, it))
        }
        Object::ConstraintTemplate(template) => rego::check_template(context, template),
        Object::Constraint(constraint) => constraint::check_constraint(context, constraint),
        Object::JsonPolicy(policy) => assertion::check_policy(context, policy),
        _ => {}
    }
}

/// Every field that a document reads, for an editor to describe and to complete.
pub fn reads<'a>(project: &'a View<'a>, document: &'a Document, settings: &'a Settings) -> Vec<Read<'a>> {
    let mut context = Context::new(document, project, settings);
    check(&mut context);
    context.reads
}

/// Takes one step along a path, and reports it if it leads nowhere. Also says whether the field may be absent.
fn step<'a>(context: &mut Context<'a>, parent: &Shape<'a>, name: &str, place: Place) -> (Shape<'a>, bool) {
    let (found, may_be_absent) = match parent.lookup(name) {
        Lookup::Found { shape, may_be_absent } => (Some(shape), may_be_absent),
        Lookup::Missing => {
            report_missing(context, parent, name, place.in_file(context.file()));
            (None, false)
        }
    };
    context.reads.push(Read { name: name.into(), place, parent: parent.clone(), found: found.clone(), may_be_absent });
    (found.unwrap_or_default(), may_be_absent)
}

/// Follows a JSON pointer.
fn pointer<'a>(context: &mut Context<'a>, embedded: &Embedded, path: &str, root: &Shape<'a>) {
    let (mut shape, mut at) = (root.clone(), 1);
    for key in path.strip_prefix('/').into_iter().flat_map(|keys| keys.split('/')) {
        let span = Span::new(at, at + key.len());
        at += key.len() + 1;
        shape = match shape.class() {
            Some(Class::List)
                if key == "-" || key.contains("{{") || key.trim_start_matches('-').parse::<usize>().is_ok() =>
            {
                shape.item()
            }
            _ if key.contains("{{") => return,
            _ => step(context, &shape, key, embedded.place(span)).0,
        };
    }
}

fn report_missing(context: &mut Context, parent: &Shape, name: &str, span: Span) {
    let names = parent.field_names();
    let meant = closest(name, names.iter().map(Text::as_str));
    let written = context.file().slice(span);
    let edit = meant
        .filter(|_| written.matches(name).count() == 1)
        .map(|meant| Edit::replace(span, written.replace(name, meant)));
    let fix = meant.and_then(|meant| Fix::of(Safety::Unsafe, format!("write `{meant}`"), [edit]));
    let (message, help) = match parent.class() {
        Some(Class::List) => {
            (format!("this is a list, which has no field `{name}`"), Some("go through its items".to_owned()))
        }
        Some(class @ (Class::String | Class::Number | Class::Bool)) => (
            format!("this is {class}, which has no field `{name}`"),
            (class == Class::String)
                .then(|| "quote a key that has dots as a whole, and in a JSON pointer write `~1` for `/`".to_owned()),
        ),
        _ if parent.is_record() => {
            (format!("this has no `{name}`, only {}", and_list(names.iter().take(8).map(code))), None)
        }
        _ => (
            format!("the matched kinds have no field `{name}` here, so it is never there"),
            parent.path_to(name).map(|path| format!("it is at `{path}`")),
        ),
    };
    // Without a sign of a slip, the field may be one of a later release, or of another kind with the same name.
    let is_slip = meant.is_some() || help.is_some() || parent.class() != Some(Class::Map);
    let finding = context.report_as("unknown-path", span, message).severity(if is_slip {
        Severity::Error
    } else {
        Severity::Warning
    });
    finding.help = help;
    finding.suggest(meant).fix(fix);
}
