//! Rewrites a module so that it means to regorus what it means to OPA.

use std::ops::Range;

use super::{Kind, Token, tokens};
use crate::lang::SyntaxError;
use crate::source::Span;

const MAX_NESTING: usize = 64;
const MAX_CHAINED: usize = 64;
const KEYWORDS: [&str; 9] = ["not", "in", "if", "some", "every", "with", "as", "else", "default"];
const COMPARISONS: [&str; 8] = ["==", "=", "!=", "<", "<=", ">", ">=", "in"];

pub struct Respelt {
    pub text: String,
    /// The dotted names of the functions that it calls or defines.
    pub calls: Vec<String>,
}

struct Writer<'a> {
    source: &'a str,
    tokens: &'a [Token<'a>],
}

pub fn respell(source: &str) -> Result<Respelt, SyntaxError> {
    let tokens = tokens(source)?;
    let negations = tokens.windows(2).any(|pair| pair[0].text == "not" && pair[1].text == "not");
    if negations || tokens.iter().any(|token| token.depth > MAX_NESTING) {
        return Err(SyntaxError::limit(Span::EMPTY, "it is nested too deeply".to_owned()));
    }
    let writer = Writer { source, tokens: &tokens };
    let starts_rule = |index: &usize| {
        let token = &tokens[*index];
        let is_name = token.kind == Kind::Word && (token.text == "default" || !KEYWORDS.contains(&token.text));
        token.depth == 0 && token.starts_line && is_name && (*index == 0 || writer.ends_term(index - 1))
    };
    let starts: Vec<usize> = (0..tokens.len()).filter(starts_rule).chain([tokens.len()]).collect();
    let text = starts.windows(2).map(|ends| writer.rule(ends[0]..ends[1])).collect::<Vec<_>>().join("\n");
    Ok(Respelt { text, calls: (1..tokens.len()).filter_map(|index| writer.called_at(index)).collect() })
}

impl Writer<'_> {
    fn text(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    fn ends_term(&self, index: usize) -> bool {
        let token = &self.tokens[index];
        let is_keyword = KEYWORDS.contains(&token.text) && self.text(index.wrapping_sub(1)) != ".";
        token.kind != Kind::Symbol && !is_keyword || matches!(token.text, ")" | "]" | "}")
    }

    /// The tokens of a range that are outside its brackets, with each opening bracket.
    fn outer(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |index: &usize| Some(self.tokens.get(*index)?.partner + 1);
        std::iter::successors(Some(range.start), next).take_while(move |index| *index < range.end)
    }

    fn called_at(&self, bracket: usize) -> Option<String> {
        let (mut first, name) = (bracket - 1, &self.tokens[bracket - 1]);
        let is_call = self.text(bracket) == "(" && name.kind == Kind::Word && !self.tokens[bracket].starts_line;
        if !is_call || !self.ends_term(first) {
            return None;
        }
        while first >= 2 && self.text(first - 1) == "." {
            first -= 2;
        }
        Some((first..bracket).map(|index| self.text(index)).collect())
    }

    /// Gives each of a chain of bodies its own head, and a function without a body its value.
    fn rule(&self, range: Range<usize>) -> String {
        let outer: Vec<usize> = self.outer(range.clone()).collect();
        let is_body = |index: &usize| {
            let before = index.saturating_sub(1);
            self.text(*index) == "{"
                && (self.text(before) == "if" || self.ends_term(before) && self.text(before) != "contains")
        };
        let bodies: Vec<usize> = outer.iter().copied().filter(is_body).collect();
        let is_chained = |pair: &[usize]| self.tokens[pair[0]].partner + 1 == pair[1];
        match (&outer[..], &bodies[..]) {
            ([_, arguments], _) if self.text(*arguments) == "(" => self.write(range) + " := true",
            (_, [first, .., last])
                if bodies.len() <= MAX_CHAINED
                    && bodies.windows(2).all(is_chained)
                    && self.tokens[*last].partner + 1 == range.end =>
            {
                let head = self.write(range.start..*first);
                bodies
                    .iter()
                    .map(|body| format!("{head} {}\n", self.write(*body..self.tokens[*body].partner + 1)))
                    .collect()
            }
            _ => self.write(range),
        }
    }

    fn write(&self, range: Range<usize>) -> String {
        self.write_with(range, &[])
    }

    /// With a variable in place of each of `hoisted`, which are in order.
    fn write_with(&self, range: Range<usize>, mut hoisted: &[Range<usize>]) -> String {
        let (mut written, mut index) = (String::new(), range.start);
        while index < range.end {
            let token = &self.tokens[index];
            if index > range.start {
                // regorus would read a call of what ends the line before.
                if token.starts_line && token.text == "(" && self.ends_term(index - 1) {
                    written.push(';');
                }
                written += &self.source[self.tokens[index - 1].span.end()..token.span.start()];
            }
            let (piece, end) = match hoisted.split_first() {
                Some((operand, rest)) if operand.start == index => {
                    hoisted = rest;
                    // As a bare index, regorus would not see that it has to wait for the variable.
                    (format!("[{}][0]", variable_for(operand)), operand.end)
                }
                _ if token.text == "not" && !self.ends_term(index) => self.negation(index, range.end),
                _ if let Some(end) = self.needless_declaration(index) => ("true".to_owned(), end),
                _ => (token.text.to_owned(), index + 1),
            };
            written += &piece;
            index = end;
        }
        written
    }

    /// The end of a `some a, b` in a rule's own body that hides no other name. regorus refuses one after a loop.
    fn needless_declaration(&self, some: usize) -> Option<usize> {
        if self.text(some) != "some" || self.tokens[some].depth != 1 || self.text(some - 1) == "." {
            return None;
        }
        let names = (some + 1..self.tokens.len()).step_by(2);
        let last = names.clone().find(|index| self.text(index + 1) != ",")?;
        let is_whole =
            self.tokens.get(last + 1).is_some_and(|next| next.starts_line && next.text != "in" || next.text == ";");
        let is_local = |index: usize| {
            let name = &self.tokens[index];
            name.kind == Kind::Word && !self.tokens.iter().any(|it| it.depth == 0 && it.text == name.text)
        };
        (is_whole && names.take_while(|index| *index <= last).all(is_local)).then_some(last + 1)
    }

    /// OPA works out operands before `not`, so a missing one makes the whole undefined. To regorus it would be true.
    fn negation(&self, not: usize, limit: usize) -> (String, usize) {
        let is_past = |index: &usize| {
            let token = &self.tokens[*index];
            matches!(token.text, ";" | "}" | "]" | ")" | "else" | "not") && self.text(index - 1) != "."
                || token.starts_line && self.ends_term(index - 1) && !COMPARISONS.contains(&token.text)
        };
        let end = self.outer(not + 1..limit).find(is_past).unwrap_or(limit);
        let mut operands = self.operands(not + 1..end);
        operands.retain(|it| {
            it.len() > 1 || it.len() == 1 && self.tokens[it.start].kind == Kind::Word && self.text(it.start) != "_"
        });
        let assign = |operand: &Range<usize>| format!("{} := {}; ", variable_for(operand), self.write(operand.clone()));
        let written = format!(
            "{}not {}",
            operands.iter().map(assign).collect::<String>(),
            self.write_with(not + 1..end, &operands)
        );
        (if self.text(not.wrapping_sub(1)) == "if" { format!("{{ {written} }}") } else { written }, end)
    }

    /// The parts of a negated expression that OPA takes out of it.
    fn operands(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let outer: Vec<usize> = self.outer(range.clone()).collect();
        let is_operator =
            |index: usize, texts: &[&str]| texts.contains(&self.text(index)) && self.text(index - 1) != ".";
        let inside = |bracket: usize| bracket + 1..self.tokens[bracket].partner;
        // Of a reference only the indexes are taken out, and of anything else the whole.
        let of_term = |term: Range<usize>| {
            let parts: Vec<usize> = self.outer(term.clone()).collect();
            let is_step =
                |index: &usize| self.tokens[*index].kind == Kind::Word || matches!(self.text(*index), "." | "[");
            match self.text(term.start) != "[" && parts.iter().all(is_step) {
                true => parts.into_iter().filter(|index| self.text(*index) == "[").map(inside).collect(),
                false => vec![term],
            }
        };
        let comparison = outer.iter().copied().find(|index| is_operator(*index, &COMPARISONS));
        match (&outer[..], comparison) {
            _ if outer.iter().any(|index| is_operator(*index, &["with", ","])) => Vec::new(),
            (_, Some(at)) if matches!(self.text(at), "==" | "=") => {
                [of_term(range.start..at), of_term(at + 1..range.end)].concat()
            }
            (_, Some(at)) => vec![range.start..at, at + 1..range.end],
            ([only], _) if self.text(*only) == "(" => self.operands(inside(*only)),
            ([name @ .., call], _)
                if self.text(*call) == "("
                    && name.iter().all(|it| self.tokens[*it].kind == Kind::Word || self.text(*it) == ".") =>
            {
                let commas = self.outer(inside(*call)).filter(|index| self.text(*index) == ",");
                let edges: Vec<usize> = [*call].into_iter().chain(commas).chain([self.tokens[*call].partner]).collect();
                edges.windows(2).map(|ends| ends[0] + 1..ends[1]).collect()
            }
            _ => of_term(range),
        }
    }
}

fn variable_for(operand: &Range<usize>) -> String {
    format!("__operand{}", operand.start)
}
