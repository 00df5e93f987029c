//! The tree of a module, for the part of the grammar that can be translated. Anything else is an error here.

use super::{Kind, Token, tokens};
use crate::lang::SyntaxError;
use crate::source::{Span, Text};
use crate::yaml::Node;

const MAX_DEPTH: usize = 48;

/// From the loosest binding to the tightest.
const LEVELS: [&[&str]; 7] =
    [&[":=", "="], &["in"], &["==", "!=", "<", "<=", ">", ">="], &["|"], &["&"], &["+", "-"], &["*", "/", "%"]];
const MEMBERSHIP: usize = 1;
const RELATION: usize = 2;
const UNION: usize = 3;

#[derive(Debug, Default)]
pub struct Tree {
    pub package: Text,
    /// Each name with the dotted path that it stands for.
    pub imports: Vec<(Text, Text)>,
    pub rules: Vec<Rule>,
}

/// One definition of a rule or function.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Text,
    pub form: Form,
    /// What it gives, and when. Those after the first come from `else`.
    pub branches: Vec<(Term, Vec<Statement>)>,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// With its parameters, of which a rule that is no function has none.
    Value(Vec<Term>),
    Default,
    Set,
    Map,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Holds(Term),
    Not(Term),
    Declare(Vec<Term>),
    Some(Members),
    Every(Members, Vec<Statement>),
}

/// `key, value in collection`.
#[derive(Clone, Debug)]
pub struct Members {
    pub key: Option<Term>,
    pub value: Term,
    pub collection: Term,
}

#[derive(Clone, Debug)]
pub struct Term {
    pub kind: TermKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum TermKind {
    Literal(Node),
    Name(Text),
    /// `a[b]`, or `a.b`.
    Index(Box<[Term; 2]>),
    /// With a dotted name.
    Call(Text, Vec<Term>),
    Operator(&'static str, Box<[Term; 2]>),
    Array(Vec<Term>),
    Set(Vec<Term>),
    Object(Vec<[Term; 2]>),
    Comprehension {
        is_set: bool,
        head: Box<Term>,
        body: Vec<Statement>,
    },
}

impl Tree {
    /// The bodies of every definition of a rule or function.
    pub fn bodies_of<'t>(&'t self, name: &'t str) -> impl Iterator<Item = &'t [Statement]> {
        self.rules
            .iter()
            .filter(move |rule| rule.name == name)
            .flat_map(|rule| &rule.branches)
            .map(|(_, body)| &body[..])
    }
}

impl Statement {
    pub fn holding(&self) -> Option<&Term> {
        if let Statement::Holds(term) = self { Some(term) } else { None }
    }
}

impl Term {
    /// What a variable is given or goes through in a body, or else the term itself.
    pub fn resolved<'t>(&'t self, body: &'t [Statement]) -> &'t Term {
        let is_it = |other: &Term| other.as_name().is_some_and(|name| Some(name) == self.as_name());
        let source = body.iter().find_map(|statement| match statement {
            Statement::Holds(Term { kind: TermKind::Operator("=" | ":=", sides), .. }) if is_it(&sides[0]) => {
                Some(&sides[1])
            }
            Statement::Some(Members { value, collection, .. }) if is_it(value) => Some(collection),
            _ => None,
        });
        source.unwrap_or(self)
    }

    /// The `a` of `a[_]`.
    pub fn iterated(&self) -> Option<&Term> {
        let TermKind::Index(parts) = &self.kind else { return None };
        parts[1].as_name().filter(|index| *index == "_").map(|_| &parts[0])
    }

    /// The `a.b` of `input.parameters.a.b`.
    pub fn parameter(&self) -> Option<Text> {
        self.dotted()?.strip_prefix("input.parameters.").map(Text::from)
    }

    pub fn as_name(&self) -> Option<&Text> {
        if let TermKind::Name(name) = &self.kind { Some(name) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let TermKind::Literal(node) = &self.kind { node.as_str() } else { None }
    }

    /// `a.b.c`, if it is no more than that.
    pub fn dotted(&self) -> Option<Text> {
        match &self.kind {
            TermKind::Index(parts) => Some(format!("{}.{}", parts[0].dotted()?, parts[1].as_str()?).into()),
            _ => self.as_name().cloned(),
        }
    }
}

type Parsed<T = Term> = Result<T, SyntaxError>;

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
}

pub fn parse(text: &str) -> Parsed<Tree> {
    SyntaxError::check_length(text)?;
    let (mut parser, mut tree) = (Parser { tokens: tokens(text)?, next: 0, depth: 0 }, Tree::default());
    parser.expect("package")?;
    tree.package = parser.path()?;
    while parser.next < parser.tokens.len() {
        if parser.eat("import") {
            let path = parser.path()?;
            let name =
                if parser.eat("as") { parser.word()? } else { path.rsplit('.').next().unwrap_or_default().into() };
            tree.imports.push((name, path));
        } else if !parser.eat(";") {
            parser.rule(&mut tree.rules)?;
        }
    }
    Ok(tree)
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |token| token.text)
    }

    fn last_span(&self) -> Span {
        self.tokens.get(self.next.saturating_sub(1)).map_or(Span::EMPTY, |token| token.span)
    }

    fn span(&self) -> Span {
        self.tokens.get(self.next).map_or(self.last_span(), |token| token.span)
    }

    fn is_on_new_line(&self) -> bool {
        self.tokens.get(self.next).is_none_or(|token| token.starts_line)
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_there = self.peek() == text;
        self.next += usize::from(is_there);
        is_there
    }

    /// Only if no space comes before it.
    fn eat_joined(&mut self, text: &str) -> bool {
        self.span().start() == self.last_span().end() && self.eat(text)
    }

    fn unexpected(&self) -> SyntaxError {
        SyntaxError::new(self.span(), format!("`{}` in this place", self.peek()))
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn word(&mut self) -> Parsed<Text> {
        let word =
            self.tokens.get(self.next).filter(|token| token.kind == Kind::Word).ok_or_else(|| self.unexpected())?;
        self.next += 1;
        Ok(word.text.into())
    }

    fn path(&mut self) -> Parsed<Text> {
        self.operand()?.dotted().ok_or_else(|| self.unexpected())
    }

    fn deepen(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            Err(SyntaxError::limit(self.span(), "so deep a nesting".to_owned()))
        } else {
            Ok(())
        }
    }

    fn rule(&mut self, rules: &mut Vec<Rule>) -> Parsed<()> {
        let (is_default, name) = (self.eat("default"), self.word()?);
        let (mut form, mut member) = (Form::Value(Vec::new()), None);
        if self.eat_joined("(") {
            form = Form::Value(self.terms(Vec::new(), ")")?);
        } else if self.eat_joined("[") {
            member = self.terms(Vec::new(), "]")?.pop();
            form = if ["if", "=", ":="].contains(&self.peek()) { Form::Map } else { Form::Set };
        } else if !self.is_on_new_line() && self.eat("contains") {
            (form, member) = (Form::Set, Some(self.binary(MEMBERSHIP, true)?));
        }
        let (form, value) = (if is_default { Form::Default } else { form }, self.value()?);
        let value = member.unwrap_or(value);
        loop {
            let mut branches = vec![(value.clone(), self.rule_body()?)];
            while self.eat("else") {
                branches.push((self.value()?, self.rule_body()?));
            }
            rules.push(Rule { name: name.clone(), form: form.clone(), branches });
            if self.peek() != "{" {
                return Ok(());
            }
        }
    }

    fn value(&mut self) -> Parsed {
        match self.eat("=") || self.eat(":=") {
            true => self.binary(MEMBERSHIP, true),
            false => Ok(Term { kind: TermKind::Literal(true.into()), span: self.last_span() }),
        }
    }

    fn rule_body(&mut self) -> Parsed<Vec<Statement>> {
        match (self.eat("if"), self.eat("{")) {
            (_, true) => self.body("}"),
            (true, false) => Ok(vec![self.statement()?]),
            (false, false) => Ok(Vec::new()),
        }
    }

    fn body(&mut self, close: &str) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        self.deepen()?;
        while !self.eat(close) {
            statements.push(self.statement()?);
            if self.peek() == "with" || !(self.eat(";") || self.is_on_new_line() || self.peek() == close) {
                return Err(self.unexpected());
            }
        }
        self.depth -= 1;
        Ok(statements)
    }

    fn statement(&mut self) -> Parsed<Statement> {
        if self.eat("not") {
            return Ok(Statement::Not(self.binary(0, true)?));
        }
        let is_every = self.eat("every");
        if !is_every && !self.eat("some") {
            return Ok(Statement::Holds(self.binary(0, true)?));
        }
        let mut names = vec![self.operand()?];
        while self.eat(",") {
            names.push(self.operand()?);
        }
        if !is_every && self.peek() != "in" {
            return Ok(Statement::Declare(names));
        }
        self.expect("in")?;
        let value = names.pop().ok_or_else(|| self.unexpected())?;
        let members = Members { value, key: names.pop(), collection: self.binary(RELATION, true)? };
        Ok(match is_every {
            true => Statement::Every(members, self.expect("{").and_then(|()| self.body("}"))?),
            false => Statement::Some(members),
        })
    }

    /// After the head of a comprehension, `|` is no union.
    fn binary(&mut self, level: usize, has_union: bool) -> Parsed {
        let Some(signs) = LEVELS.get(level) else { return self.operand() };
        let (outer, mut left) = (self.depth, self.binary(level + 1, has_union)?);
        while let Some(sign) =
            signs.iter().find(|sign| (has_union || level != UNION) && !self.is_on_new_line() && self.eat(sign))
        {
            self.deepen()?;
            let right = self.binary(level + 1, has_union)?;
            left = Term { span: left.span.to(right.span), kind: TermKind::Operator(sign, [left, right].into()) };
        }
        self.depth = outer;
        Ok(left)
    }

    fn operand(&mut self) -> Parsed {
        let (outer, start) = (self.depth, self.span());
        self.deepen()?;
        let mut term = Term { kind: self.primary()?, span: start.to(self.last_span()) };
        loop {
            let kind = if self.eat_joined(".") {
                let key = Term { kind: TermKind::Literal(self.word()?.into()), span: self.last_span() };
                TermKind::Index([term, key].into())
            } else if self.eat_joined("[") {
                let key = self.binary(MEMBERSHIP, true)?;
                self.expect("]")?;
                TermKind::Index([term, key].into())
            } else if self.eat_joined("(") {
                TermKind::Call(term.dotted().ok_or_else(|| self.unexpected())?, self.terms(Vec::new(), ")")?)
            } else {
                self.depth = outer;
                return Ok(term);
            };
            self.deepen()?;
            term = Term { kind, span: start.to(self.last_span()) };
        }
    }

    fn primary(&mut self) -> Parsed<TermKind> {
        let (token, unexpected) = (*self.tokens.get(self.next).ok_or_else(|| self.unexpected())?, self.unexpected());
        let json = |text: &str| {
            serde_json::from_str::<serde_json::Value>(text).map(|value| TermKind::Literal(Node::from(&value))).ok()
        };
        self.next += 1;
        match (token.kind, token.text) {
            (Kind::String, raw) if raw.starts_with('`') => Some(TermKind::Literal(token.value().into())),
            (Kind::String, text) | (_, text @ ("true" | "false" | "null")) => json(text),
            (_, start) if start.starts_with(|it: char| it.is_ascii_digit() || it == '-') => {
                let whole = if start == "-" { format!("-{}", self.word()?) } else { start.to_owned() };
                json(&if self.eat_joined(".") { format!("{whole}.{}", self.word()?) } else { whole })
            }
            (Kind::Word, name) => Some(TermKind::Name(name.into())),
            (_, "(") => self.terms(Vec::new(), ")")?.pop().map(|inner| inner.kind),
            (_, "[") => Some(self.collection("]")?),
            (_, "{") => Some(self.collection("}")?),
            _ => None,
        }
        .ok_or(unexpected)
    }

    fn collection(&mut self, close: &str) -> Parsed<TermKind> {
        let is_set = close == "}";
        if self.eat(close) {
            return Ok(if is_set { TermKind::Object(Vec::new()) } else { TermKind::Array(Vec::new()) });
        }
        let first = self.binary(MEMBERSHIP, false)?;
        if self.eat("|") {
            return Ok(TermKind::Comprehension { is_set, head: first.into(), body: self.body(close)? });
        } else if !(is_set && self.eat(":")) {
            return self.terms(vec![first], close).map(if is_set { TermKind::Set } else { TermKind::Array });
        }
        let mut entries = vec![[first, self.binary(MEMBERSHIP, false)?]];
        while self.eat(",") && self.peek() != close {
            let key = self.binary(MEMBERSHIP, true)?;
            self.expect(":")?;
            entries.push([key, self.binary(MEMBERSHIP, true)?]);
        }
        self.expect(close).map(|()| TermKind::Object(entries))
    }

    /// The rest of a list that is separated by commas.
    fn terms(&mut self, mut terms: Vec<Term>, close: &str) -> Parsed<Vec<Term>> {
        while (terms.is_empty() || self.eat(",")) && self.peek() != close {
            terms.push(self.binary(MEMBERSHIP, true)?);
        }
        self.expect(close).map(|()| terms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_a_rule_are_read() {
        let text = "package a.b\nimport data.lib.x as y\nf(x) = 1 { x } else = -2.5 { true }\ns[x] { x := 1 } { x := 2 }\n\
                    t contains {\"a\": [y | some y in z]} if every k, v in input { k != v }";
        let tree = parse(text).unwrap();
        assert_eq!((tree.package.as_str(), tree.imports[0].0.as_str()), ("a.b", "y"));
        let shapes: Vec<_> =
            tree.rules.iter().map(|it| (it.name.as_str(), it.branches.len(), matches!(it.form, Form::Set))).collect();
        assert_eq!(shapes, [("f", 2, false), ("s", 1, true), ("s", 1, true), ("t", 1, true)]);
    }

    #[test]
    fn any_run_of_tokens_gives_a_tree_or_an_error() {
        let words =
            ["p", "{", "}", "[", "]", "(", ")", "|", ":", ",", ".", "-", "1", "\n", " ", "some ", " in ", "else", ":="];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(0..12)).map(|_| *random.choice(&words).unwrap()).collect();
            let text = format!("package a\np {{ {text} }}");
            assert!(parse(&text).err().is_none_or(|error| error.span.end() <= text.len()));
        }
        assert!(parse(&format!("package a\np {{ {}1{} }}", "[".repeat(5000), "]".repeat(5000))).unwrap_err().is_limit);
    }
}
