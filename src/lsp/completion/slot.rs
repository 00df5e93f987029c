//! Where in a document the cursor is. Half-typed text seldom parses, so a mended copy of it is parsed instead.

use crate::model::Header;
use crate::source::{Edit, Location, SourceFile, Span, Text};
use crate::yaml::{self, Node};

/// Stands in for the word that is being typed.
const MARK: &str = "admitlint-cursor";
/// How many other broken lines are passed over.
const MAX_DROPPED_LINES: usize = 4;

/// The place of a value.
pub struct Slot {
    /// The text that a completion replaces.
    pub word: Span,
    /// The quote that the word stands in.
    pub quote: Option<char>,
    pub header: Header,
    /// The keys that lead here from the root. List items add none.
    pub keys: Vec<Text>,
    /// The collections around the value, the innermost first.
    parents: Vec<Node>,
}

impl Slot {
    pub fn at(cursor: &Location) -> Option<Slot> {
        let (file, offset) = (&*cursor.file, cursor.span.start());
        let is_in_word = |character: char| character.is_alphanumeric() || "-_./*".contains(character);
        let line_end = file.line_span(file.line_index(offset)).end();
        let before = file.line_before(offset).trim_end_matches(is_in_word);
        let after = file.slice(Span::new(offset, line_end)).trim_start_matches(is_in_word);
        let word = Span::new(file.line_start(file.line_index(offset)) + before.len(), line_end - after.len());
        let closed = format!("{MARK}{}", closers(before));
        let mendings = [
            Edit::replace(word, MARK),
            Edit::replace(word.to(Span::at(line_end)), &closed),
            Edit::replace(word.to(Span::at(file.text().len())), &closed),
        ];
        let texts = mendings.map(|edit| file.with_text(Edit::apply_all(file.text(), [&edit])));
        let (keys, parents) = (texts.iter().find_map(|text| trail(text, word.start(), 0)))
            .or_else(|| texts.iter().find_map(|text| trail(text, word.start(), MAX_DROPPED_LINES)))?;
        let quote = before.chars().next_back().filter(|last| ['"', '\''].contains(last));
        Some(Slot { word, quote, header: Header::read(parents.last()?), keys, parents })
    }

    pub fn path(&self) -> Vec<&str> {
        self.keys.iter().map(Text::as_str).collect()
    }

    pub fn is_item(&self) -> bool {
        self.parents.first().is_some_and(Node::is_list)
    }

    /// Whether the list that this is an item of already has a text.
    pub fn is_listed(&self, text: &str) -> bool {
        self.parents.first().is_some_and(|list| list.items().iter().any(|item| item.as_str() == Some(text)))
    }

    /// The text of another key of the nearest map.
    pub fn beside(&self, key: &str) -> Option<&str> {
        self.parents.iter().find(|parent| parent.is_map())?.get(key).as_str()
    }
}

/// What closes the quotes and brackets that the start of a line leaves open.
fn closers(line: &str) -> String {
    let mut open = Vec::new();
    for character in line.chars() {
        match character {
            _ if open.last() == Some(&character) => drop(open.pop()),
            _ if matches!(open.last(), Some('"' | '\'')) => {}
            '"' | '\'' => open.push(character),
            '[' => open.push(']'),
            '{' => open.push('}'),
            _ => {}
        }
    }
    open.into_iter().rev().collect()
}

/// The keys and collections that lead to the mark, after blanking at most `droppable` lines that don't parse.
fn trail(file: &SourceFile, mark: usize, droppable: usize) -> Option<(Vec<Text>, Vec<Node>)> {
    let stream = yaml::parse(file.text(), &|root| root.span.contains(Span::at(mark)));
    let (mut keys, mut parents) = (Vec::new(), Vec::new());
    if let Some(tree) = stream.trees.first() {
        return descend(&tree.root, &mut keys, &mut parents).then(|| (keys.into_iter().rev().collect(), parents));
    }
    let nearest = stream.problems.iter().map(|problem| problem.span.start()).min_by_key(|at| at.abs_diff(mark))?;
    let line = Some(file.line_span(file.line_index(nearest))).filter(|line| !line.contains(Span::at(mark)))?;
    let blanked = Edit::apply_all(file.text(), [&Edit::replace(line, " ".repeat(line.range().len()))]);
    trail(&file.with_text(blanked), mark, droppable.checked_sub(1)?)
}

/// Whether the mark is at or below a node. Notes the way to it, from the inside out.
fn descend(node: &Node, keys: &mut Vec<Text>, parents: &mut Vec<Node>) -> bool {
    if let Some(entry) = node.entries().iter().find(|entry| descend(&entry.value, keys, parents)) {
        keys.push(entry.key.value.clone());
    } else if !node.items().iter().any(|item| descend(item, keys, parents)) {
        return node.as_str() == Some(MARK);
    }
    parents.push(node.clone());
    true
}
