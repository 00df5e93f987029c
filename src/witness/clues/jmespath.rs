//! The clues in JMESPath, and in strings with `{{ }}`.

use super::flow::As;
use super::{ANY_KEY, Clues, Flow, Note, PLAIN, View};
use crate::lang::jmespath::{Piece, Query, pieces};
use crate::source::Text;
use crate::yaml::Node;

/// Starts the name that stands in for a `{{ }}` while the text around it is read.
const HOLE: &str = "hole__";

pub struct Walk<'w, 'a> {
    clues: &'w mut Clues<'a>,
    /// A map of the variables in reach.
    root: &'w Flow,
    holes: Vec<(String, Flow)>,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(clues: &'w mut Clues<'a>, root: &'w Flow) -> Walk<'w, 'a> {
        Walk { clues, root, holes: Vec::new() }
    }

    /// A value of a policy, whose strings may have variables.
    pub fn value(&mut self, node: &Node) -> Flow {
        match node.as_str() {
            _ if !node.any(&mut |it| it.as_str().is_some_and(|text| text.contains("{{"))) => {
                Flow::constant(node.clone())
            }
            Some(text) => {
                let text = self.with_holes(text);
                self.text(&text)
            }
            None if node.is_list() => Flow::any(node.items().iter().map(|item| self.value(item))).wrapped(),
            None => Flow::map(node.entries().iter().map(|entry| (entry.key.value.clone(), self.value(&entry.value)))),
        }
    }

    /// A bare expression, on `current` or else on the variables.
    pub fn expression(&mut self, text: &str, current: Option<&Flow>) -> Flow {
        let text = self.with_holes(text);
        self.parsed(&text, current.unwrap_or(self.root))
    }

    fn parsed(&mut self, text: &str, current: &Flow) -> Flow {
        let quoted =
            |text: String, (name, _): &(String, Flow)| text.replace(&format!("`{name}`"), &format!("'{name}'"));
        let text = self.holes.iter().fold(text.to_owned(), quoted);
        Query::parse(&text).map(|query| self.query(&query, current)).unwrap_or_default()
    }

    fn with_holes(&mut self, text: &str) -> String {
        const MAX_NESTING: usize = 4;
        let mut text = text.to_owned();
        for _ in 0..MAX_NESTING {
            let filled = pieces(&text).into_iter().map(|piece| match piece {
                Piece::Text(text) => text.to_owned(),
                Piece::Variable { expression, .. } => {
                    let flow = self.parsed(expression, self.root);
                    let name = format!("{HOLE}{}_", self.holes.len());
                    self.holes.push((name.clone(), flow));
                    name
                }
            });
            text = filled.collect();
        }
        text
    }

    /// A string with holes is made of what fills them, and is like the same string with plain words in them.
    fn text(&self, text: &str) -> Flow {
        let inside = || self.holes.iter().filter(|(name, _)| text.contains(name));
        if let Some((_, whole)) = inside().find(|(name, _)| name == text.trim()) {
            return whole.clone();
        }
        let filled = |word: &str| {
            inside().fold(text.to_owned(), |text, (name, flow)| text.replace(name, flow.text().unwrap_or(word)))
        };
        let parts = Flow::any(inside().map(|(_, flow)| Flow { constants: Vec::new(), ..flow.clone() }));
        Flow { constants: vec![filled(PLAIN).into(), filled("default").into()], ..parts.viewed(View::Part) }
    }

    fn query(&mut self, query: &Query, current: &Flow) -> Flow {
        match query {
            Query::Current | Query::Slice { .. } => current.clone(),
            Query::Literal(value) => match value.as_str().filter(|text| text.contains(HOLE)) {
                Some(text) => self.text(text),
                None => Flow::constant(value.clone()),
            },
            Query::Field(name) if name.contains(HOLE) && std::ptr::eq(current, self.root) => self.text(name),
            Query::Field(name) if name.contains(HOLE) => self.clues.index(current, &self.text(name)),
            Query::Field(name) => self.clues.select(current, name),
            Query::Index(_) => self.clues.items(current, Note::List),
            Query::Variable(_) => Flow::default(),
            Query::Let(_, body) | Query::Reference(body) => self.query(body, current),
            Query::Chain(left, right) | Query::Pipe(left, right) => {
                let left = self.query(left, current);
                self.query(right, &left)
            }
            Query::Or(left, right) => {
                let (left, right) = (self.query(left, current), self.query(right, current));
                self.clues.defaulted(left, right)
            }
            Query::And(left, right) => {
                self.query(left, current);
                self.query(right, current)
            }
            Query::Not(operand) => {
                self.query(operand, current);
                Flow::default()
            }
            Query::Equal(left, right) | Query::Ordered(_, left, right) => {
                let (left, right) = (self.query(left, current), self.query(right, current));
                self.clues.relate(&left, &right, As::Value);
                Flow::default()
            }
            Query::Flatten(list) => {
                let list = self.query(list, current);
                let items = self.clues.items(&list, Note::List);
                self.clues.items(&items, Note::List).wrapped()
            }
            Query::Values(map) => {
                let map = self.query(map, current);
                self.clues.select(&map, ANY_KEY).wrapped()
            }
            Query::Project { list, filter, each } => {
                let list = self.query(list, current);
                let item = self.clues.items(&list, Note::List);
                filter.iter().for_each(|filter| drop(self.query(filter, &item)));
                self.query(each, &item).wrapped()
            }
            Query::List(items) => Flow::any(items.iter().map(|item| self.query(item, current))).wrapped(),
            Query::Map(pairs) => Flow::map(pairs.iter().map(|(key, value)| (key.clone(), self.query(value, current)))),
            Query::Call(name, arguments) => self.call(name, arguments, current),
        }
    }

    fn call(&mut self, name: &str, arguments: &[Query], current: &Flow) -> Flow {
        let (references, plain): (Vec<_>, Vec<_>) = arguments.iter().partition(|it| matches!(it, Query::Reference(_)));
        let values: Vec<Flow> = plain.into_iter().map(|argument| self.query(argument, current)).collect();
        if let (Some(reference), Some(list)) = (references.first(), values.first()) {
            let item = self.clues.items(list, Note::List);
            let each = self.query(reference, &item).wrapped();
            return if name == "map" { each } else { list.clone() };
        }
        match (name, &values[..]) {
            ("length", [value]) => self.clues.size(value),
            ("keys", [map]) => {
                self.clues.mark(map, &Note::Map);
                map.clone().viewed(View::Keys)
            }
            ("values", [map]) => self.clues.select(map, ANY_KEY).wrapped(),
            ("items", [map, key, value]) => {
                let named = |name: &Flow| Text::from(name.text().unwrap_or_default());
                let values = self.clues.select(map, ANY_KEY);
                Flow::map([(named(key), map.clone().viewed(View::Keys)), (named(value), values)])
            }
            ("lookup", [map, key]) => self.clues.index(map, key),
            ("contains" | "starts_with" | "ends_with", [whole, part]) => {
                self.clues.holds(whole, part);
                Flow::default()
            }
            ("regex_match" | "pattern_match", [pattern, text]) => {
                self.clues.compare(text, pattern, if name == "regex_match" { As::Regex } else { As::Glob });
                Flow::default()
            }
            ("regex_replace_all" | "regex_replace_all_literal", [pattern, text, _]) => {
                self.clues.compare(text, pattern, As::Regex);
                text.clone().viewed(View::Part)
            }
            ("semver_compare", [version, range]) => {
                let bounds = range.text().unwrap_or_default().split(|it: char| !it.is_ascii_digit() && it != '.');
                let bounds = Flow::constant(Node::list(bounds.filter(|it| !it.is_empty())));
                self.clues.compare(version, &bounds, As::Value);
                Flow::default()
            }
            ("split" | "trim" | "trim_prefix" | "replace" | "replace_all" | "truncate", [text, piece, ..]) => {
                self.clues.compare(text, piece, As::Part);
                text.clone().viewed(View::Part)
            }
            _ => self.clues.combined(values),
        }
    }
}

impl Clues<'_> {
    pub(super) fn size(&mut self, value: &Flow) -> Flow {
        self.mark(value, &Note::Count(1));
        Flow { places: value.places.clone(), ..Flow::default() }.viewed(View::Size)
    }

    pub(super) fn holds(&mut self, whole: &Flow, part: &Flow) {
        self.compare(whole, part, As::Part);
        self.compare(part, whole, As::Value);
    }

    /// The result of any other function, which may be any of its arguments.
    pub(super) fn combined(&mut self, arguments: Vec<Flow>) -> Flow {
        let all = Flow::any(arguments);
        self.compare(&all, &all, As::Value);
        all
    }
}
