//! Nodes as plain data, for evaluation: those built here have no place in any file.

use super::{Entry, Node, Value};
use crate::source::{Span, Spanned, Text};

impl Entry {
    pub fn new(key: impl Into<Text>, value: impl Into<Node>) -> Entry {
        Entry { key: Spanned { value: key.into(), span: Span::EMPTY }, value: value.into() }
    }
}

impl Node {
    pub const NULL: Node = Node::new(Value::Null, Span::EMPTY);

    pub fn list<T: Into<Node>>(items: impl IntoIterator<Item = T>) -> Node {
        Value::List(items.into_iter().map(Into::into).collect()).into()
    }

    pub fn map<K: Into<Text>>(entries: impl IntoIterator<Item = (K, Node)>) -> Node {
        Value::Map(entries.into_iter().map(|(key, value)| Entry::new(key, value)).collect()).into()
    }

    /// The same map with a key set. Anything but a map counts as an empty one.
    pub fn with(&self, key: &str, value: impl Into<Node>) -> Node {
        let mut entries = self.entries().to_vec();
        match entries.iter_mut().rfind(|entry| entry.key.value == key) {
            Some(entry) => entry.value = value.into(),
            None => entries.push(Entry::new(key, value)),
        }
        self.with_value(Value::Map(entries.into()))
    }

    /// Sets the value at the end of some keys, and adds the maps on the way.
    pub fn with_at(&self, keys: &[&str], value: Node) -> Node {
        match keys {
            [] => value,
            [key, rest @ ..] => self.with(key, self.get(key).with_at(rest, value)),
        }
    }

    /// The same map without a key.
    pub fn without(&self, key: &str) -> Node {
        match self.entry(key) {
            Some(_) => {
                self.with_value(Value::Map(self.entries().iter().filter(|it| it.key.value != key).cloned().collect()))
            }
            None => self.clone(),
        }
    }

    pub fn without_all(&self, keys: &[&str]) -> Node {
        keys.iter().fold(self.clone(), |map, key| map.without(key))
    }

    /// The same node with each item or value replaced.
    pub fn map_children(&self, mut change: impl FnMut(&Node) -> Node) -> Node {
        self.with_value(match &self.value {
            Value::List(items) => Value::List(items.iter().map(change).collect()),
            Value::Map(entries) => {
                Value::Map(entries.iter().map(|it| Entry { key: it.key.clone(), value: change(&it.value) }).collect())
            }
            scalar => scalar.clone(),
        })
    }

    /// The same tree with the strings and keys for which `change` gives another text replaced.
    pub fn map_texts(&self, change: &impl Fn(&str) -> Option<String>) -> Node {
        let changed = |text: &Text| change(text).map_or_else(|| text.clone(), Text::from);
        let entry = |Entry { key, value }: &Entry| Entry {
            key: Spanned { value: changed(key), span: key.span },
            value: value.map_texts(change),
        };
        match &self.value {
            Value::Str(text) => self.with_value(Value::Str(changed(text))),
            Value::Map(entries) => self.with_value(Value::Map(entries.iter().map(entry).collect())),
            _ => self.map_children(|item| item.map_texts(change)),
        }
    }

    /// For data from another file than the resource, so that no violation points into it.
    pub fn without_spans(&self) -> Node {
        Node { span: Span::EMPTY, ..self.map_children(Node::without_spans) }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.value {
            Value::Int(value) => Some(value as f64),
            Value::Float(value) => Some(value),
            _ => None,
        }
    }

    /// Where to point for the node that has this span: at a scalar with its key, or at the start of a collection.
    pub fn headline(&self, span: Span) -> Option<Span> {
        let is_collection = |node: &Node| node.children().next().is_some();
        if self.span == span {
            let first = self.entry("name").or(self.entries().first());
            return Some(first.and_then(|entry| self.headline(entry.value.span)).unwrap_or(span));
        }
        match self.entries().iter().find(|entry| entry.value.span == span && entry.key.span != Span::EMPTY) {
            Some(Entry { key, value }) if is_collection(value) || span.start() < key.span.end() => Some(key.span),
            Some(entry) => Some(entry.key.span.to(span)),
            None => self.children().find_map(|child| child.headline(span)),
        }
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Node {
        Node::new(value, Span::EMPTY)
    }
}

macro_rules! scalars {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Node {
            fn from(value: $type) -> Node {
                Value::$variant(value.into()).into()
            }
        }
    )*};
}

scalars!(bool => Bool, i64 => Int, f64 => Float, &str => Str, String => Str, Text => Str);

impl From<&serde_json::Value> for Node {
    fn from(json: &serde_json::Value) -> Node {
        match json {
            serde_json::Value::Null => Node::NULL,
            serde_json::Value::Bool(value) => (*value).into(),
            serde_json::Value::Number(number) => {
                number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Node::from)
            }
            serde_json::Value::String(text) => text.as_str().into(),
            serde_json::Value::Array(items) => Node::list(items),
            serde_json::Value::Object(entries) => Node::map(entries.iter().map(|(key, value)| (key, value.into()))),
        }
    }
}
