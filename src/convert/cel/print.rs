//! From a tree to text, broken into lines where it is long.

use super::{Cel, Holds, Loop, Op};
use crate::lang::cel::string_literal;

const WIDTH: usize = 100;

#[rustfmt::skip]
const RESERVED: [&str; 21] = [
    "true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let",
    "loop", "package", "namespace", "return", "var", "void", "while",
];
const GLOBALS: [&str; 12] =
    ["object", "request", "params", "variables", "type", "list", "map", "string", "int", "resource", "image", "format"];

/// Whether the expression is checked against the schemas of the kinds that it matches, as a VAP's validations are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checker {
    Schemas,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Choice,
    Or,
    And,
    Relation,
    Sum,
    Product,
    Member,
}

pub fn print(cel: &Cel, checker: Checker) -> String {
    match cel.op() {
        Op::Source(text) => text.to_string(),
        _ => Printer { checker, bound: Vec::new() }.operand(cel, Binding::Choice, Some(0)),
    }
}

pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        && !RESERVED.contains(&text)
}

struct Printer {
    checker: Checker,
    /// The loop variables in reach: number, name, and whether the checker knows the type.
    bound: Vec<(u32, String, bool)>,
}

/// The indentation of further lines, or `None` to keep to one.
type Indent = Option<usize>;

fn gap(indent: Indent) -> String {
    indent.map_or(" ".to_owned(), |width| format!("\n{:width$}", ""))
}

impl Printer {
    fn operand(&mut self, cel: &Cel, least: Binding, indent: Indent) -> String {
        let (mut text, binding) = self.node(cel, None);
        if let Some(width) = indent.filter(|width| width + text.len() > WIDTH) {
            text = self.node(cel, Some(width + usize::from(binding < least))).0;
        }
        if binding < least { format!("({text})") } else { text }
    }

    fn joined(&mut self, parts: &[Cel], glue: &str, least: Binding, indent: Indent) -> String {
        parts.iter().map(|part| self.operand(part, least, indent)).collect::<Vec<_>>().join(glue)
    }

    fn node(&mut self, cel: &Cel, indent: Indent) -> (String, Binding) {
        let chain = |printer: &mut Printer, sign: &str, least| {
            printer.joined(cel.parts(), &format!(" {sign}{}", gap(indent)), least, indent)
        };
        match cel.view() {
            // A comment would swallow what follows it on its line.
            (Op::Source(text), _) => {
                (format!("{text}{}", if text.contains("//") { "\n" } else { "" }), Binding::Choice)
            }
            (Op::Named(_) | Op::Keys, [inner]) => self.node(inner, indent),
            (Op::Dyn, [inner]) if !self.is_typed(inner) => self.node(inner, indent),
            (Op::And, _) => (chain(self, "&&", Binding::Relation), Binding::And),
            // Parentheses around `&&` are not needed, but save the reader a thought.
            (Op::Or, _) => (chain(self, "||", Binding::Relation), Binding::Or),
            (Op::Add, _) => (chain(self, "+", Binding::Product), Binding::Sum),
            (Op::Arithmetic(sign), _) => {
                (chain(self, sign, Binding::Member), if *sign == "-" { Binding::Sum } else { Binding::Product })
            }
            (Op::If, [condition, then, otherwise]) => {
                let [condition, then] = [condition, then].map(|part| self.operand(part, Binding::Or, indent));
                let least = if *otherwise.op() == Op::If { Binding::Choice } else { Binding::Or };
                let otherwise = if least == Binding::Choice {
                    self.node(otherwise, indent).0
                } else {
                    self.operand(otherwise, least, indent)
                };
                (format!("{condition} ? {then} :{}{otherwise}", gap(indent)), Binding::Choice)
            }
            (Op::Not, [inner]) => match inner.op() {
                Op::Equal => self.relation(inner, "!=", indent),
                Op::Truth => {
                    (format!("{} == false", self.joined(inner.parts(), "", Binding::Sum, indent)), Binding::Relation)
                }
                _ => (format!("!{}", self.operand(inner, Binding::Member, indent)), Binding::Product),
            },
            (Op::Truth, [value]) => {
                (format!("{} == true", self.operand(value, Binding::Sum, indent)), Binding::Relation)
            }
            (Op::Equal, _) => self.relation(cel, "==", indent),
            (Op::In, _) => self.relation(cel, "in", indent),
            (Op::Ordered(order), _) => self.relation(cel, order.sign(), indent),
            (Op::Loop(kind @ (Loop::All | Loop::Exists), _), [range, body]) if matches!(body.op(), Op::Bool(_)) => {
                let test = if *kind == Loop::All { "==" } else { ">" };
                (format!("size({}) {test} 0", self.operand(range, Binding::Choice, indent)), Binding::Relation)
            }
            (Op::Loop(Loop::All, _), [_, body]) if is_negative(body) => {
                (format!("!{}", self.member(&!cel, indent)), Binding::Product)
            }
            (Op::Present, [path]) => self.presence(path),
            _ => (self.member(cel, indent), Binding::Member),
        }
    }

    fn relation(&mut self, cel: &Cel, sign: &str, indent: Indent) -> (String, Binding) {
        (self.joined(cel.parts(), &format!(" {sign} "), Binding::Sum, indent), Binding::Relation)
    }

    fn presence(&mut self, path: &Cel) -> (String, Binding) {
        match path.view() {
            (Op::Field(step), [of, key]) if of.present().is(true) => match key.as_str() {
                Some(name) if !step.is_index && is_selector(name) => {
                    (format!("has({})", self.chain(path, false)), Binding::Member)
                }
                _ if *key.op() == Op::Int(0) => self.node(&of.each(Loop::Exists, |_| true.into()), None),
                _ if key.as_number().is_some() => (format!("{}.hasValue()", self.chain(path, true)), Binding::Member),
                _ => self.node(&key.with(Op::In, if step.is_index { of.clone() } else { of.wrapped(Op::Dyn) }), None),
            },
            _ => (format!("{}.hasValue()", self.chain(path, true)), Binding::Member),
        }
    }

    fn member(&mut self, cel: &Cel, indent: Indent) -> String {
        let inner = indent.map(|width| width + 2);
        match cel.view() {
            (Op::Bool(truth), _) => truth.to_string(),
            (Op::Int(number), _) => number.to_string(),
            (Op::Double(number), _) => format!("{number:?}"),
            (Op::Str(text), _) if text.contains('\\') && !text.contains(|it: char| it == '\'' || it.is_control()) => {
                format!("r'{text}'")
            }
            (Op::Str(text), _) => string_literal(text),
            (Op::Global(name), _) => (*name).to_owned(),
            (Op::Bound(number), _) => {
                self.bound.iter().rfind(|it| it.0 == *number).map(|it| it.1.clone()).unwrap_or_default()
            }
            (Op::Field(_), _) => self.chain(cel, false),
            (Op::Optional, [path]) => self.chain(path, true),
            (Op::OrValue, [path, default]) => {
                let (read, spelt) = (self.chain(path, true), self.operand(default, Binding::Choice, None));
                // After an index, the compiler takes the default's type for the result, and binds overloads to it.
                let is_any_type = matches!(path.op(), Op::Field(step) if step.holds == Holds::Anything);
                let is_scalar = default.is_literal() && !matches!(default.op(), Op::List | Op::Map);
                match is_any_type && is_scalar && read.ends_with(']') {
                    true => format!("{read}.orValue(dyn({spelt}))"),
                    false => format!("{read}.orValue({spelt})"),
                }
            }
            (Op::Dyn, parts) => format!("dyn({})", self.joined(parts, "", Binding::Choice, indent)),
            (Op::Call(name), parts) => format!("{name}({})", self.joined(parts, ", ", Binding::Choice, inner)),
            (Op::Method(name), [target, arguments @ ..]) => {
                format!(
                    "{}.{name}({})",
                    self.operand(target, Binding::Member, indent),
                    self.joined(arguments, ", ", Binding::Choice, inner)
                )
            }
            (Op::List, items) => {
                let items: Vec<String> = items.iter().map(|item| self.operand(item, Binding::Choice, inner)).collect();
                filled(&items, ["[", "]"], indent)
            }
            (Op::Map, parts) => {
                let pairs: Vec<String> =
                    parts.chunks(2).map(|pair| self.joined(pair, ": ", Binding::Or, inner)).collect();
                filled(&pairs, ["{", "}"], indent)
            }
            (Op::Loop(kind, number), [range, body]) => {
                let (target, name) = (self.operand(range, Binding::Member, indent), self.name_for(range));
                self.bound.push((*number, name.clone(), self.is_typed(range)));
                let body = self.operand(body, Binding::Choice, inner);
                self.bound.pop();
                format!("{target}.{}({name},{}{body})", ["all", "exists", "map", "filter"][*kind as usize], gap(inner))
            }
            _ => "null".to_owned(),
        }
    }

    fn chain(&mut self, path: &Cel, is_optional: bool) -> String {
        let links: Vec<&Cel> = path.prefixes().collect();
        let Some((root, fields)) = links.split_last() else { return String::new() };
        let is_hidden = |link: &&Cel| match link.view() {
            (Op::Field(step), [_, key]) => step.is_untyped || !step.is_index && !key.as_str().is_some_and(is_selector),
            _ => false,
        };
        let root = if fields.iter().any(is_hidden) { root.wrapped(Op::Dyn) } else { (*root).clone() };
        let mut text = self.operand(&root, Binding::Member, None);
        for link in fields.iter().rev() {
            let (Op::Field(step), [_, key]) = link.view() else { continue };
            let mark = if is_optional && step.is_optional { "?" } else { "" };
            match key.as_str().filter(|name| is_selector(name)) {
                Some(name) => text.extend([".", mark, name]),
                None => text.extend(["[", mark, &self.operand(key, Binding::Choice, None), "]"]),
            }
        }
        text
    }

    fn is_typed(&self, cel: &Cel) -> bool {
        match cel.view() {
            (Op::Global(name), _) => {
                self.checker == Checker::Schemas && matches!(*name, "object" | "oldObject" | "params")
            }
            (Op::Bound(number), _) => self.bound.iter().rfind(|it| it.0 == *number).is_some_and(|it| it.2),
            (Op::Field(step), _) if step.is_untyped => false,
            (Op::Dyn, _) => false,
            (Op::If, [_, then, _]) => self.is_typed(then),
            (_, parts) => parts.first().is_some_and(|part| self.is_typed(part)),
        }
    }

    fn name_for(&self, range: &Cel) -> String {
        let plural = match range.view() {
            (Op::Keys, _) => "key",
            (Op::Method("split" | "findAll"), _) => "part",
            _ => range.last_key().unwrap_or("item"),
        };
        // Of `initContainers`, the last word is enough.
        let word = plural
            .rfind(|it: char| it.is_ascii_uppercase())
            .filter(|at| plural.len() - at > 4)
            .map_or(plural, |at| &plural[at..]);
        let singular = match word.strip_suffix("ies") {
            Some(stem) => format!("{stem}y"),
            None if word.ends_with("sses") => word[..word.len() - 2].to_owned(),
            None => {
                word.strip_suffix('s').filter(|stem| stem.len() > 2 && !stem.ends_with('s')).unwrap_or(word).to_owned()
            }
        };
        let singular = Some(super::camel_case(&singular)).filter(|it| {
            it.len() <= 12 && !it.starts_with("the") && !matches!(it.as_str(), "add" | "drop" | "all" | "any")
        });
        let short = singular.as_ref().map(|name| name[..1].to_owned());
        let names = singular
            .into_iter()
            .chain(short)
            .chain(["item".to_owned()])
            .chain((2..).map(|number| format!("item{number}")));
        let mut free =
            names.filter(|name| !GLOBALS.contains(&name.as_str()) && self.bound.iter().all(|it| it.1 != *name));
        free.next().unwrap_or_default()
    }
}

/// The API server takes `namespace` after a dot, unlike the other reserved words.
fn is_selector(name: &str) -> bool {
    is_identifier(name) || name == "namespace"
}

/// Whether its negation reads better.
fn is_negative(body: &Cel) -> bool {
    let is_negated =
        |part: &Cel| matches!(part.view(), (Op::Not, [inner]) if !matches!(inner.op(), Op::Equal | Op::Truth));
    let mut tests = body.operands(&Op::And).iter().flat_map(|part| part.operands(&Op::Or));
    tests.clone().any(is_negated) && tests.all(|test| *test.op() == Op::Not)
}

/// Items between brackets, as many to a line as fit.
fn filled(items: &[String], [open, close]: [&str; 2], indent: Indent) -> String {
    let flat = items.join(", ");
    let Some(width) = indent.filter(|_| flat.len() > WIDTH / 3) else { return format!("{open}{flat}{close}") };
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut().filter(|line| width + line.len() + item.len() + 5 <= WIDTH) {
            Some(line) => *line += &format!(", {item}"),
            None => lines.push(item.clone()),
        }
    }
    let inner = gap(Some(width + 2));
    format!("{open}{inner}{}{}{close}", lines.join(&format!(",{inner}")), gap(indent))
}
