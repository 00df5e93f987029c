//! Builds trees from the parser's events.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag};

use super::template::{Mask, Splice};
use super::{Entry, Node, Problem, ProblemKind, Style, Tree, Value, scalar};
use crate::source::{Span, Spanned, Text};

/// The deepest nesting of lists and maps that is read, aliases expanded.
pub const MAX_DEPTH: usize = 128;
/// The most nodes that the aliases of one file may expand to.
pub const MAX_ALIAS_NODES: usize = 1_000_000;

/// A finished node with the size that it has once its aliases are expanded.
#[derive(Clone)]
struct Built {
    node: Node,
    nodes: usize,
    depth: usize,
}

/// A collection whose end is still to come.
struct Frame {
    is_map: bool,
    style: Style,
    start: usize,
    column: usize,
    /// Where the key that holds this collection starts, or else the collection itself.
    owner: usize,
    /// Where its children start in `Builder::children`. A map's keys and values alternate.
    first_child: usize,
    anchor: usize,
    open: bool,
    nodes: usize,
    depth: usize,
}

pub struct Builder<'a> {
    text: &'a str,
    mask: &'a Mask,
    /// Whether `yes`, `on` and the like are strings, as in YAML 1.2.
    pub has_strict_booleans: bool,
    frames: Vec<Frame>,
    children: Vec<Node>,
    /// Room for the entries of the map that is being closed.
    entries: Vec<Entry>,
    anchors: HashMap<usize, Built>,
    alias_nodes: usize,
    splices_passed: usize,
    /// The splices since the last scalar, which may also feed a collection that is about to start.
    recent_splices: &'a [Splice],
    shared: Vec<Span>,
    tags: Vec<Span>,
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, mask: &'a Mask) -> Builder<'a> {
        Builder {
            text,
            mask,
            has_strict_booleans: false,
            frames: Vec::new(),
            children: Vec::new(),
            entries: Vec::new(),
            anchors: HashMap::new(),
            alias_nodes: 0,
            splices_passed: 0,
            recent_splices: &[],
            shared: Vec::new(),
            tags: Vec::new(),
        }
    }

    /// Parses one part of the text, and hands over each document in it.
    pub fn parse(&mut self, part: Span, emit: &mut impl FnMut(Tree)) -> Result<(), Problem> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            bom_inside_document_as_content: true,
            flow_nesting_limit: MAX_DEPTH,
            block_nesting_limit: MAX_DEPTH,
        };
        self.frames.clear();
        self.children.clear();
        let offset = |marker: &granit_parser::Marker| part.start() + marker.byte_offset().unwrap_or_default();
        for event in Parser::new_from_str_with_options(&self.text[part.range()], options) {
            let (event, place) = event.map_err(|error| self.problem(&error, offset(error.marker())))?;
            let span = Span::new(offset(&place.start), offset(&place.end));
            if let Some(start) = place.tag_start.filter(|_| event.tag().is_none_or(Tag::is_custom)) {
                self.note_tag(offset(&start));
            }
            let (built, anchor) = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    (self.scalar(&value, style, tag.as_deref(), span), anchor_id)
                }
                Event::Alias { anchor_id, .. } => (self.alias(anchor_id, span)?, 0),
                Event::SequenceStart { style, anchor_id, .. } | Event::MappingStart { style, anchor_id, .. } => {
                    let is_map = matches!(event, Event::MappingStart { .. });
                    self.open(is_map, style, anchor_id, span, place.start.col());
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    self.pass_splices(span.start());
                    let Some(frame) = self.frames.pop() else { continue };
                    (self.close(&frame, span)?, frame.anchor)
                }
                _ => continue,
            };
            if let Some(root) = self.attach(built, anchor)? {
                self.anchors.clear();
                emit(Tree { root, shared: std::mem::take(&mut self.shared), tags: std::mem::take(&mut self.tags) });
            }
        }
        Ok(())
    }

    fn problem(&self, error: &ScanError, at: usize) -> Problem {
        let at = self.text.floor_char_boundary(at);
        let span = self.mask.offsets.span(Span::new(at, self.text.ceil_char_boundary(at + 1)));
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => too_deep(span),
            _ => Problem { kind: ProblemKind::Syntax, span, message: error.info() },
        }
    }

    fn note_tag(&mut self, start: usize) {
        let tag = self.text.get(start..).and_then(|rest| rest.split_whitespace().next()).unwrap_or_default();
        self.tags.push(self.mask.offsets.span(Span::new(start, start + tag.len())));
    }

    /// Adds a node to the collection that is open. Returns it if it is a document's root.
    fn attach(&mut self, built: Built, anchor: usize) -> Result<Option<Node>, Problem> {
        if built.depth + self.frames.len() > MAX_DEPTH {
            return Err(too_deep(built.node.span));
        }
        if anchor != 0 {
            self.shared.push(built.node.span);
            self.anchors.insert(anchor, built.clone());
        }
        let Some(frame) = self.frames.last_mut() else { return Ok(Some(built.node)) };
        frame.nodes += built.nodes;
        frame.depth = frame.depth.max(built.depth + 1);
        self.children.push(built.node);
        Ok(None)
    }

    /// The key whose value is being read.
    fn pending_key(&self) -> Option<&Node> {
        let frame = self.frames.last().filter(|frame| frame.is_map)?;
        self.children.last().filter(|_| (self.children.len() - frame.first_child) % 2 == 1)
    }

    /// The splices that come before an offset of the masked text and have not been passed yet.
    fn splices_before(&self, masked_offset: usize) -> &'a [Splice] {
        let ahead = self.mask.splices.get(self.splices_passed..).unwrap_or_default();
        if ahead.is_empty() {
            return ahead;
        }
        let offset = self.mask.offsets.span(Span::at(masked_offset)).start();
        let at_end = masked_offset >= self.text.len();
        &ahead[..ahead.partition_point(|splice| at_end || splice.at < offset)]
    }

    fn pass_splices(&mut self, masked_offset: usize) {
        let passed = self.splices_before(masked_offset);
        if !passed.is_empty() {
            self.splices_passed += passed.len();
            self.recent_splices = passed;
            self.frames.iter_mut().for_each(|frame| frame.open |= feeds(passed, frame.column));
        }
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, masked: Span) -> Built {
        let style = match style {
            ScalarStyle::Plain { .. } => Style::Plain,
            ScalarStyle::SingleQuoted { .. } => Style::SingleQuoted,
            ScalarStyle::DoubleQuoted { .. } => Style::DoubleQuoted,
            _ => Style::Block,
        };
        let written = self.text.get(masked.range()).unwrap_or_default().trim_end();
        let is_empty = style == Style::Plain && (text.is_empty() || text == "~" && written != "~");
        let masked = Span::new(masked.start(), masked.start() + if is_empty { 0 } else { written.len() });
        let key = self.pending_key().map(|key| key.span);
        let span = match key {
            Some(key) if is_empty => Span::at(key.end()),
            _ => self.mask.offsets.span(masked),
        };
        let unknown = self.mask.is_opaque(key.map_or(span, |key| Span::new(key.end(), span.end())))
            || (is_empty || style == Style::Block) && self.is_continued_by_splice(masked.end(), is_empty);
        self.pass_splices(masked.start());
        self.recent_splices = &[];
        let is_typed = tag.map_or(style == Style::Plain, |tag| tag.core_suffix().is_some_and(|name| name != "str"));
        let value = match is_typed.then(|| scalar::resolve(text)).flatten() {
            _ if unknown => Value::Unknown,
            Some(Value::Bool(_)) if self.has_strict_booleans && text.len() < "true".len() => Value::Str(text.into()),
            Some(value) => value,
            None => Value::Str(if is_empty { Text::default() } else { text.into() }),
        };
        Built { node: Node { style, ..Node::new(value, span) }, nodes: 1, depth: 0 }
    }

    /// Whether a splice supplies the value that is missing here, or further lines of a block scalar.
    fn is_continued_by_splice(&self, masked_end: usize, is_empty: bool) -> bool {
        if self.mask.splices.is_empty() {
            return false;
        }
        let mut rest = self.text.get(masked_end..).unwrap_or_default().trim_start_matches(':').trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
        }
        let least = self.frames.last().map_or(0, |frame| frame.column + usize::from(!is_empty));
        let splices = self.splices_before(self.text.len() - rest.len());
        splices.iter().any(|splice| splice.column.is_none_or(|column| column >= least))
    }

    fn alias(&mut self, anchor: usize, masked: Span) -> Result<Built, Problem> {
        let span = self.mask.offsets.span(masked);
        let Some(mut built) = self.anchors.get(&anchor).cloned() else {
            return Err(Problem { kind: ProblemKind::Syntax, span, message: "this alias refers to itself".into() });
        };
        self.alias_nodes += built.nodes;
        if self.alias_nodes > MAX_ALIAS_NODES {
            let message = format!("aliases expand past the limit of {MAX_ALIAS_NODES} nodes");
            return Err(Problem { kind: ProblemKind::Limit, span, message });
        }
        built.node.span = span;
        self.shared.push(span);
        Ok(built)
    }

    fn open(&mut self, is_map: bool, style: StructureStyle, anchor: usize, masked: Span, column: usize) {
        let style = if style == StructureStyle::Flow { Style::Flow } else { Style::Block };
        // A list that is not indented under its key is reported as starting after its first dash.
        let before = self.text.get(..masked.start()).unwrap_or_default();
        let is_after_dash = !is_map && style == Style::Block && !self.text[before.len()..].starts_with("- ");
        let back = match before.trim_end_matches(' ').strip_suffix('-') {
            Some(before_dash) if is_after_dash => before.len() - before_dash.len(),
            _ => 0,
        };
        let (masked_start, column) = (before.len() - back, column.saturating_sub(back));
        self.pass_splices(masked_start);
        let start = self.mask.offsets.span(Span::at(masked_start)).start();
        self.frames.push(Frame {
            is_map,
            style,
            start,
            column,
            owner: self.pending_key().map_or(start, |key| key.span.start()),
            first_child: self.children.len(),
            anchor,
            open: feeds(self.recent_splices, column) || is_map && self.mask.is_in_definition(start),
            nodes: 1,
            depth: 1,
        });
    }

    fn close(&mut self, frame: &Frame, masked_end: Span) -> Result<Built, Problem> {
        let last_end = self.children[frame.first_child..].last().map_or(frame.start, |last| last.span.end());
        let end = match frame.style {
            Style::Flow if !masked_end.is_empty() => self.mask.offsets.span(masked_end).end().max(last_end),
            _ => last_end,
        };
        let (mask, whole) = (self.mask, Span::new(frame.owner, end));
        let mut open = frame.open;
        let mut children = self.children.drain(frame.first_child..);
        let value = if frame.is_map {
            let entries = &mut self.entries;
            entries.clear();
            while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
                value.conditional = mask.is_conditional(key.span.start(), whole);
                match key_text(key)? {
                    Some(key) => entries.push(Entry { key, value }),
                    None => open = true,
                }
            }
            if entries.iter().any(|entry| entry.key.value == "<<") {
                *entries = merged(std::mem::take(entries), &mut open)?;
            }
            Value::Map(entries.drain(..).collect())
        } else {
            // Entries that follow the end of a branch go to whichever item was printed last.
            let is_continued = children.as_slice().iter().any(|item| mask.is_conditional(item.span.start(), item.span));
            let marked = |item: Node| Node {
                conditional: mask.is_conditional(item.span.start(), whole),
                open: item.open || is_continued && item.is_map(),
                ..item
            };
            Value::List(children.map(marked).collect())
        };
        let node = Node { value, span: Span::new(frame.start, end), style: frame.style, conditional: false, open };
        Ok(Built { node, nodes: frame.nodes, depth: frame.depth })
    }
}

fn feeds(splices: &[Splice], column: usize) -> bool {
    splices.iter().any(|splice| splice.column.is_none_or(|printed| printed == column))
}

fn too_deep(span: Span) -> Problem {
    Problem { kind: ProblemKind::Limit, span, message: format!("nesting is past the limit of {MAX_DEPTH} levels") }
}

/// A key as it is spelt once the document is JSON, or `None` if it is unknown.
fn key_text(key: Node) -> Result<Option<Spanned<Text>>, Problem> {
    let refuse = |message: &str| Err(Problem { kind: ProblemKind::Syntax, span: key.span, message: message.into() });
    let value = match key.value {
        Value::Unknown | Value::Absent => return Ok(None),
        Value::Str(text) => text,
        Value::Bool(value) => value.to_string().into(),
        Value::Int(value) => value.to_string().into(),
        Value::Float(value) => value.to_string().into(),
        Value::Null => return refuse("a key must not be empty or null"),
        Value::Map(_) if key.style == Style::Flow => {
            return refuse("a value that starts with `{{` needs quotes, or YAML reads it as a map inside a key");
        }
        Value::Map(_) | Value::List(_) => return refuse("a key must not be a list or a map"),
    };
    Ok(Some(Spanned { value, span: key.span }))
}

/// Expands `<<` keys. Kubernetes merges in reading order, so a merge replaces the keys written above it.
fn merged(entries: Vec<Entry>, open: &mut bool) -> Result<Vec<Entry>, Problem> {
    let mut expanded = Vec::new();
    for entry in entries {
        if entry.key.value != "<<" {
            expanded.push(entry);
            continue;
        }
        let sources = if entry.value.is_list() { entry.value.items() } else { std::slice::from_ref(&entry.value) };
        for source in sources.iter().rev() {
            if !source.is_map() && !source.is_unknown() {
                let message = "`<<` takes a map or a list of maps".into();
                return Err(Problem { kind: ProblemKind::Syntax, span: source.span, message });
            }
            *open |= source.open || source.is_unknown() || entry.value.conditional;
            expanded.extend(source.entries().iter().cloned().map(|mut merged| {
                merged.value.conditional |= entry.value.conditional;
                merged
            }));
        }
    }
    let mut seen = HashSet::new();
    expanded.reverse();
    expanded.retain(|entry| seen.insert(entry.key.value.clone()));
    expanded.reverse();
    Ok(expanded)
}
