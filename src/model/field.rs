//! Typed values that may be missing, or decided elsewhere.

use std::ops::Deref;

use crate::scope::{Scope, Truth};
use crate::source::{Span, Spanned, Text};
use crate::yaml::{Entry, Node};

/// One value. A value of the wrong type is unknown here: reporting it is the job of the validity checks.
#[derive(Clone, Debug, PartialEq)]
pub enum Field<T> {
    Absent,
    Unknown,
    Known(Spanned<T>),
}

impl<T> Field<T> {
    pub fn read(node: &Node, parse: impl FnOnce(&Node) -> Option<T>) -> Field<T> {
        if node.is_absent() {
            return Field::Absent;
        }
        match node.is_present().then(|| parse(node)).flatten() {
            Some(value) => Field::Known(Spanned { value, span: node.span }),
            None => Field::Unknown,
        }
    }

    /// A string that is one of a few words.
    pub fn word(node: &Node, parse: impl FnOnce(&str) -> Option<T>) -> Field<T> {
        Field::read(node, |node| parse(node.as_str()?))
    }

    pub fn known(&self) -> Option<&Spanned<T>> {
        match self {
            Field::Known(value) => Some(value),
            _ => None,
        }
    }

    pub fn span(&self) -> Option<Span> {
        self.known().map(|value| value.span)
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Field::Absent)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Field::Unknown)
    }

    /// Of two spellings of a setting, which may not both be used, the one that is.
    pub fn or(self, other: Field<T>) -> Field<T> {
        if self.is_absent() || self.is_unknown() && other.known().is_some() { other } else { self }
    }

    /// `absent` without a value, and what `lower` makes of a known one.
    pub fn scope(&self, absent: Scope, lower: impl FnOnce(&T) -> Scope) -> Scope {
        match self {
            Field::Absent => absent,
            Field::Unknown => Scope::Unknown,
            Field::Known(value) => lower(value),
        }
    }
}

impl<T: Copy + PartialEq> Field<T> {
    /// The value in effect, unless it is unknown.
    pub fn or_default(&self, default: T) -> Option<T> {
        match self {
            Field::Absent => Some(default),
            Field::Unknown => None,
            Field::Known(value) => Some(value.value),
        }
    }

    /// Whether the value in effect is the one that applies when none is set.
    pub fn is_default(&self, default: T) -> Truth {
        self.or_default(default).map(|value| value == default).into()
    }
}

impl Field<Text> {
    /// A name or similar literal. Braces in it are some other tool's placeholder, which makes it unknown.
    pub fn name(node: &Node) -> Field<Text> {
        Field::read(node, literal)
    }

    pub fn as_str(&self) -> Option<&str> {
        self.known().map(|text| text.as_str())
    }
}

pub fn literal(node: &Node) -> Option<Text> {
    node.as_str().filter(|text| !text.contains("{{")).map(Text::from)
}

/// The items of a list that could be read. A missing list is an empty one.
#[derive(Clone, Debug)]
pub struct List<T> {
    pub items: Vec<T>,
    /// False if there may be more items than these.
    pub complete: bool,
    pub span: Span,
}

pub type Names = List<Spanned<Text>>;

impl<T> List<T> {
    /// A conditional item counts as unknown.
    pub fn read(node: &Node, parse: impl FnMut(&Node) -> Option<T>) -> List<T> {
        List::collect(node, node.items().iter().filter(|item| !item.conditional), parse)
    }

    /// Conditional items are read as if present, so that a rule inside `{{ if }}` is still checked.
    pub fn read_all(node: &Node, parse: impl FnMut(&Node) -> Option<T>) -> List<T> {
        List::collect(node, node.items().iter(), parse)
    }

    fn collect<'a>(
        node: &Node,
        items: impl Iterator<Item = &'a Node>,
        parse: impl FnMut(&Node) -> Option<T>,
    ) -> List<T> {
        let items: Vec<T> = items.filter(|item| item.is_present()).filter_map(parse).collect();
        let complete = node.is_absent() || node.is_list() && node.is_complete() && items.len() == node.items().len();
        List { items, complete, span: node.span }
    }

    /// The maps of a list.
    pub fn maps(node: &Node, mut parse: impl FnMut(&Node) -> T) -> List<T> {
        List::read(node, |item| item.is_map().then(|| parse(item)))
    }

    /// The maps of a list, with conditional ones read as if present.
    pub fn all_maps(node: &Node, mut parse: impl FnMut(&Node) -> T) -> List<T> {
        List::read_all(node, |item| item.is_map().then(|| parse(item)))
    }

    /// Certainly has no items.
    pub fn is_unset(&self) -> bool {
        self.complete && self.items.is_empty()
    }

    /// `Yes` if the test holds for an item, and `No` if it certainly holds for none.
    pub fn has(&self, test: impl FnMut(&T) -> bool) -> Truth {
        match self.items.iter().any(test) {
            false if !self.complete => Truth::Unknown,
            found => found.into(),
        }
    }

    pub fn any(&self, lower: impl FnMut(&T) -> Scope) -> Scope {
        Scope::any(self.items.iter().map(lower).chain((!self.complete).then_some(Scope::Unknown)))
    }

    pub fn all(&self, lower: impl FnMut(&T) -> Scope) -> Scope {
        Scope::all(self.items.iter().map(lower).chain((!self.complete).then_some(Scope::Unknown)))
    }

    /// A list that restricts nothing while it is empty.
    pub fn any_if_set(&self, lower: impl FnMut(&T) -> Scope) -> Scope {
        if self.is_unset() { Scope::Everything } else { self.any(lower) }
    }
}

impl Names {
    pub fn names(node: &Node) -> Names {
        List::read(node, |item| Some(Spanned { value: literal(item)?, span: item.span }))
    }

    pub fn find(&self, name: &str) -> Option<&Spanned<Text>> {
        self.items.iter().find(|item| item.value == name)
    }

    pub fn holds(&self, name: &str) -> Truth {
        self.has(|item| item.value == name)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.items.iter().map(|item| item.as_str())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

/// A map from strings to strings, such as labels.
#[derive(Clone, Debug)]
pub struct Pair {
    pub key: Spanned<Text>,
    pub value: Field<Text>,
}

impl List<Pair> {
    pub fn pairs(node: &Node) -> List<Pair> {
        let pair = |entry: &Entry| Pair { key: entry.key.clone(), value: Field::name(&entry.value) };
        let items = node.entries().iter().filter(|entry| !entry.value.conditional).map(pair).collect();
        List { items, complete: node.is_absent() || node.is_map() && node.is_complete(), span: node.span }
    }

    pub fn value(&self, key: &str) -> &Field<Text> {
        match self.items.iter().rev().find(|pair| pair.key.value == key) {
            Some(pair) => &pair.value,
            None if self.complete => &Field::Absent,
            None => &Field::Unknown,
        }
    }
}
