//! Edits that add to or change YAML in the style that is already there, and leave comments alone.

use super::write::needs_escape;
use super::{Entry, Node, Style, Value, scalar};
use crate::source::{Edit, SourceFile, Span};

/// A value to write.
#[derive(Clone, Debug)]
pub enum New {
    Str(String),

    List(Vec<New>),
    Map(Vec<(String, New)>),
}

impl New {
    pub fn text(text: impl Into<String>) -> New {
        New::Str(text.into())
    }

    pub fn texts<T: Into<String>>(texts: impl IntoIterator<Item = T>) -> New {
        New::List(texts.into_iter().map(New::text).collect())
    }

    pub fn map<const N: usize>(entries: [(&str, New); N]) -> New {
        New::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// A copy of a node of strings, lists and maps.
    pub fn of(node: &Node) -> Option<New> {
        match &node.value {
            _ if !node.is_complete() => None,
            Value::Str(text) => Some(New::text(text.as_str())),
            Value::List(items) => items.iter().map(New::of).collect::<Option<_>>().map(New::List),
            Value::Map(entries) => entries
                .iter()
                .map(|it| Some((it.key.to_string(), New::of(&it.value)?)))
                .collect::<Option<_>>()
                .map(New::Map),
            _ => None,
        }
    }

    /// This value below a path of keys.
    fn nested(self, path: &[&str]) -> New {
        path.iter().rev().fold(self, |value, key| New::map([(key, value)]))
    }

    /// On one line. With `json`, every string is quoted.
    fn flow(&self, json: bool) -> String {
        match self {
            New::Str(text) => quoted(text, json),

            New::List(items) => {
                format!("[{}]", items.iter().map(|item| item.flow(json)).collect::<Vec<_>>().join(", "))
            }
            New::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{}: {}", quoted(key, json), value.flow(json)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
        }
    }

    fn is_inline(&self) -> bool {
        match self {
            New::List(items) => !items.iter().any(|item| matches!(item, New::List(_) | New::Map(_))),
            New::Map(entries) => entries.is_empty(),
            New::Str(_) => true,
        }
    }

    /// As indented lines. Lists of scalars stay on one line.
    fn block(&self) -> Vec<String> {
        let indented = |value: &New| value.block().into_iter().map(|line| format!("  {line}")).collect::<Vec<_>>();
        match self {
            New::List(items) if !self.is_inline() => items.iter().flat_map(New::as_item).collect(),
            New::Map(entries) if !self.is_inline() => (entries.iter())
                .flat_map(|(key, value)| match value.is_inline() {
                    true => vec![format!("{}: {}", quoted(key, false), value.flow(false))],
                    false => [vec![format!("{}:", quoted(key, false))], indented(value)].concat(),
                })
                .collect(),
            _ => vec![self.flow(false)],
        }
    }

    fn as_item(&self) -> Vec<String> {
        let marked = |(index, line)| format!("{} {line}", if index == 0 { '-' } else { ' ' });
        self.block().into_iter().enumerate().map(marked).collect()
    }
}

/// A string spelt so that YAML reads exactly that string, in block and flow context alike.
pub fn quoted(text: &str, always: bool) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_./*".contains(character))
        && scalar::resolve(text).is_none();
    if is_plain && !always {
        return text.to_owned();
    }
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if needs_escape(character) => {
            format!("\\u{:04x}", u32::from(character))
        }
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Replaces a scalar with a string, in the same kind of quotes.
pub fn replace_text(node: &Node, text: &str) -> Option<Edit> {
    let spelt = match node.style {
        Style::Block | Style::Flow => return None,
        Style::SingleQuoted if !text.contains(char::is_control) => format!("'{}'", text.replace('\'', "''")),
        style => quoted(text, style != Style::Plain),
    };
    (!node.span.is_empty()).then(|| Edit::replace(node.span, spelt))
}

/// Sets the key at the end of a path where it is not set yet, and creates the maps on the way.
pub fn insert(file: &SourceFile, map: &Node, path: &[&str], value: New) -> Option<Edit> {
    let (key, rest) = path.split_first()?;
    match map.entry(key) {
        None if map.is_map() && map.is_complete() => extend(file, map, value.nested(path)),
        Some(entry) if matches!(entry.value.certain().value, Value::Null) => fill(file, map, entry, value.nested(rest)),
        Some(entry) => insert(file, entry.value.certain(), rest, value),
        None => None,
    }
}

/// Appends to the list at the end of a path, and creates it if need be.
pub fn append(file: &SourceFile, map: &Node, path: &[&str], items: Vec<New>) -> Option<Edit> {
    let list = map.under(path);
    match list.value {
        Value::List(_) if list.is_complete() => extend(file, list, New::List(items)),
        _ => insert(file, map, path, New::List(items)),
    }
}

/// Removes an entry of an indented map that has other entries too, with the lines that it stands on.
pub fn remove(file: &SourceFile, map: &Node, key: &str) -> Option<Edit> {
    let entry = map.entry(key).filter(|_| map.style == Style::Block && map.entries().len() > 1)?;
    let (first, last) = (file.line_index(entry.key.span.start()), file.line_index(entry.value.span.end()));
    let lines = Span::new(file.line_start(first), file.line_start(last + 1));
    let stands_alone = file.line_before(entry.key.span.start()).trim().is_empty() && !file.slice(lines).contains('#');
    stands_alone.then(|| Edit::replace(lines, ""))
}

/// Adds the members of `addition` to the end of a collection of the same sort.
pub fn extend(file: &SourceFile, collection: &Node, addition: New) -> Option<Edit> {
    let written = file.slice(collection.span);
    if collection.style == Style::Flow {
        let flow = addition.flow(is_json(file) || written.contains('"'));
        let members = flow.get(1..flow.len() - 1).filter(|_| written.starts_with(['[', '{']))?;
        return match collection.children().last() {
            Some(last) if last.span.is_empty() => None,
            Some(last) => Some(Edit::insert(last.span.end(), format!(", {members}"))),
            None => Some(Edit::insert(collection.span.start() + 1, members)),
        };
    }
    let lines = match &addition {
        New::List(items) => items.iter().flat_map(New::as_item).collect(),
        map => map.block(),
    };
    // Text added after a block scalar would change its line breaks if the scalar ends the file or keeps blank lines.
    let last_leaf = std::iter::successors(Some(collection), |node| node.children().last()).last()?;
    let lacks_break = |text: &str| text.ends_with("\n\n") || collection.span.end() == file.text().len();
    if last_leaf.style == Style::Block && last_leaf.as_str().is_some_and(lacks_break) {
        return prepend(file, collection, addition);
    }
    Some(lines_after(file, collection.span.end(), column(file, collection.span.start()), &lines))
}

/// Adds entries to the start of an indented map.
pub fn prepend(file: &SourceFile, map: &Node, entries: New) -> Option<Edit> {
    let indent = " ".repeat(column(file, map.span.start()));
    let text: String = entries.block().iter().map(|line| format!("{line}{}{indent}", file.line_break())).collect();
    (map.is_map() && map.style == Style::Block).then(|| Edit::insert(map.span.start(), text))
}

/// Gives a value to a key that has none.
fn fill(file: &SourceFile, map: &Node, entry: &Entry, value: New) -> Option<Edit> {
    if !entry.value.span.is_empty() {
        return Some(Edit::replace(entry.value.span, value.flow(is_json(file))));
    }
    let indent = column(file, entry.key.span.start()) + 2;
    (map.style == Style::Block).then(|| lines_after(file, entry.key.span.end(), indent, &value.block()))
}

fn lines_after(file: &SourceFile, offset: usize, indent: usize, lines: &[String]) -> Edit {
    let text: String = lines.iter().map(|line| format!("{}{:indent$}{line}", file.line_break(), "")).collect();
    Edit::insert(file.line_span(file.line_index(offset)).end(), text)
}

fn column(file: &SourceFile, offset: usize) -> usize {
    file.position(offset).column - 1
}

/// Whether the file is written as JSON, which has no comments and no bare words.
pub fn is_json(file: &SourceFile) -> bool {
    file.text().trim_start().strip_prefix(['{', '[']).is_some_and(|rest| !rest.starts_with(['{', '%']))
}
