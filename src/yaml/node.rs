use std::sync::Arc;

use crate::source::{Span, Spanned, Text};

#[derive(Clone, Debug)]
pub enum Value {
    /// What looking up a missing key gives.
    Absent,
    /// Decided elsewhere: by a template, a placeholder or a patch.
    Unknown,
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Text),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

/// How a node is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    /// An indented collection, or a `|` or `>` scalar.
    Block,
    /// A collection in brackets or braces.
    Flow,
}

/// Cloning a node shares its children.
#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Span,
    pub style: Style,
    /// A template may leave this node out of its parent.
    pub conditional: bool,
    /// This collection may get members that are not written here.
    pub open: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Spanned<Text>,
    pub value: Node,
}

static ABSENT: Node = Node::new(Value::Absent, Span::EMPTY);
static UNKNOWN: Node = Node::new(Value::Unknown, Span::EMPTY);

impl Node {
    pub const fn new(value: Value, span: Span) -> Node {
        Node { value, span, style: Style::Plain, conditional: false, open: false }
    }

    /// The value of a key. It is unknown if a template or patch may add or remove it.
    pub fn get(&self, key: &str) -> &Node {
        match self.entry(key) {
            Some(entry) => entry.value.certain(),
            None if self.open || self.is_unknown() => &UNKNOWN,
            None => &ABSENT,
        }
    }

    /// Follows keys separated by dots.
    pub fn at(&self, path: &str) -> &Node {
        path.split('.').fold(self, Node::get)
    }

    /// Follows keys, which may hold dots.
    pub fn under(&self, keys: &[&str]) -> &Node {
        keys.iter().fold(self, |node, key| node.get(key))
    }

    /// The entry as written, conditional or not. Of duplicates the last counts, as in Kubernetes.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rev().find(|entry| entry.key.value == key)
    }

    /// The span of a key, or of this node if it lacks the key.
    pub fn key_span(&self, key: &str) -> Span {
        self.entry(key).map_or(self.span, |entry| entry.key.span)
    }

    /// This node, or an unknown one if it is conditional.
    pub fn certain(&self) -> &Node {
        if self.conditional { &UNKNOWN } else { self }
    }

    /// A map's entries as written, conditional ones included.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// A list's items as written, conditional ones included.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// A list's items, or a map's values.
    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.entries().iter().map(|entry| &entry.value))
    }

    /// Whether `test` holds for this node or any below it.
    pub fn any<'a>(&'a self, test: &mut impl FnMut(&'a Node) -> bool) -> bool {
        test(self)
            || match &self.value {
                Value::List(items) => items.iter().any(|item| item.any(test)),
                Value::Map(entries) => entries.iter().any(|entry| entry.value.any(test)),
                _ => false,
            }
    }

    /// Calls `visit` for this node and each below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        self.any(&mut |node| {
            visit(node);
            false
        });
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self.value {
            Value::Int(value) => Some(value),
            _ => None,
        }
    }

    /// Missing or null, which Kubernetes treats alike.
    pub fn is_absent(&self) -> bool {
        matches!(self.value, Value::Absent | Value::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.value, Value::Unknown)
    }

    /// Neither absent nor unknown.
    pub fn is_present(&self) -> bool {
        !self.is_absent() && !self.is_unknown()
    }

    /// Whether this is a map of nothing but empty maps, as Go prints a struct that is not set.
    pub fn is_hollow(&self) -> bool {
        self.is_map() && !self.open && self.children().all(Node::is_hollow)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    /// Whether this collection's members are exactly those written.
    pub fn is_complete(&self) -> bool {
        !self.open && !self.is_unknown() && self.children().all(|child| !child.conditional)
    }

    /// Whether nothing at or below this node is decided elsewhere.
    pub fn is_fully_known(&self) -> bool {
        !self.any(&mut |node| node.open || node.conditional || node.is_unknown())
    }

    /// Whether both certainly hold the same data, wherever and however they are written.
    pub fn is_same_as(&self, other: &Node) -> bool {
        self.is_fully_known() && other.is_fully_known() && self.to_json() == other.to_json()
    }

    /// What is unknown becomes null.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Absent | Value::Unknown | Value::Null => serde_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Int(value) => (*value).into(),
            Value::Float(value) => (*value).into(),
            Value::Str(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), entry.value.to_json())).collect(),
        }
    }

    /// The same node with another value.
    pub fn with_value(&self, value: Value) -> Node {
        Node { value, ..*self }
    }

    /// The keys and item names that lead to the innermost node or key that holds a span.
    pub fn trail(&self, span: Span) -> Vec<&str> {
        let mut trail = Vec::new();
        let mut node = self;
        loop {
            if let Some(entry) = node.entries().iter().find(|entry| entry.key.span.to(entry.value.span).contains(span))
            {
                trail.push(entry.key.as_str());
                node = &entry.value;
            } else if let Some(item) = node.items().iter().find(|item| item.span.contains(span)) {
                trail.extend(item.get("name").as_str().or(item.get("policyName").as_str()).or(item.as_str()));
                node = item;
            } else {
                return trail;
            }
        }
    }
}
