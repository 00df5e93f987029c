use super::{Node, Style};
use crate::source::Span;

/// Maps places in derived text, such as a masked template or a decoded scalar, back to the file.
#[derive(Clone, Debug, Default)]
pub struct OffsetMap {
    /// Sorted, and without gaps in the derived text. None means that the two texts are the same.
    pieces: Vec<Piece>,
}

#[derive(Clone, Copy, Debug)]
struct Piece {
    derived: Span,
    source: Span,
}

impl Piece {
    fn is_verbatim(self) -> bool {
        self.derived.range().len() == self.source.range().len()
    }
}

impl OffsetMap {
    /// Records that the next `length` bytes of the derived text come from `source`.
    pub(super) fn push(&mut self, length: usize, source: Span) {
        let start = self.pieces.last().map_or(0, |last| last.derived.end());
        let piece = Piece { derived: Span::new(start, start + length), source };
        match self.pieces.last_mut() {
            _ if length == 0 => {}
            Some(last) if last.is_verbatim() && piece.is_verbatim() && last.source.end() == source.start() => {
                *last = Piece { derived: last.derived.to(piece.derived), source: last.source.to(source) };
            }
            _ => self.pieces.push(piece),
        }
    }

    /// Lines a string's value up with its spelling in the file, through quotes, escapes, indentation and folding.
    pub fn of_scalar(node: &Node, file_text: &str) -> OffsetMap {
        let quoted = matches!(node.style, Style::SingleQuoted | Style::DoubleQuoted);
        let end = node.span.end().saturating_sub(usize::from(quoted));
        let mut at = node.span.start() + usize::from(quoted);
        let mut map = OffsetMap::default();
        let mut value = node.as_str().unwrap_or_default();
        while let Some(wanted) = value.chars().next() {
            let written = file_text.get(at..end).unwrap_or_default();
            let is_verbatim = |(one, other): &(u8, u8)| one == other && one.is_ascii() && !b"\\'".contains(one);
            let (taken, (skipped, length)) = match value.bytes().zip(written.bytes()).take_while(is_verbatim).count() {
                0 => (wanted.len_utf8(), spelling_of(wanted, written, node.style)),
                run => (run, (0, run)),
            };
            map.push(taken, Span::new(at + skipped, at + skipped + length));
            (at, value) = (at + skipped + length, &value[taken..]);
        }
        if map.pieces.is_empty() {
            map.push(1, node.span);
        }
        map
    }

    pub fn span(&self, derived: Span) -> Span {
        let start = self.start(derived.start());
        if derived.is_empty() { Span::at(start) } else { Span::new(start, self.end(derived.end())) }
    }

    fn start(&self, offset: usize) -> usize {
        match self.pieces.get(self.pieces.partition_point(|piece| piece.derived.end() <= offset)) {
            Some(piece) if piece.is_verbatim() => piece.source.start() + offset - piece.derived.start(),
            Some(piece) => piece.source.start(),
            None => self.pieces.last().map_or(offset, |last| last.source.end()),
        }
    }

    fn end(&self, offset: usize) -> usize {
        match self.pieces.get(self.pieces.partition_point(|piece| piece.derived.end() < offset)) {
            Some(piece) if piece.is_verbatim() => piece.source.start() + offset - piece.derived.start(),
            Some(piece) => piece.source.end(),
            None => self.pieces.last().map_or(offset, |last| last.source.end()),
        }
    }
}

/// How many bytes of `rest` come before the spelling of a character, and how long that spelling is.
fn spelling_of(wanted: char, rest: &str, style: Style) -> (usize, usize) {
    let mut characters = rest.char_indices().peekable();
    while let Some((at, found)) = characters.next() {
        let next = characters.peek().map(|&(_, next)| next);
        match (style, found, next) {
            (Style::DoubleQuoted, '\\', Some('\n' | '\r')) => {
                while characters.next_if(|(_, skipped)| skipped.is_whitespace()).is_some() {}
            }
            (Style::DoubleQuoted, '\\', Some(escape)) => {
                let digits = [('x', 2), ('u', 4), ('U', 8)].iter().find(|(letter, _)| *letter == escape);
                let length = 1 + escape.len_utf8() + digits.map_or(0, |(_, digits)| *digits);
                return (at, rest.floor_char_boundary(at + length) - at);
            }
            (Style::SingleQuoted, '\'', Some('\'')) if wanted == '\'' => return (at, 2),
            _ if found == wanted || found.is_whitespace() && wanted.is_whitespace() => return (at, found.len_utf8()),
            _ if wanted.is_whitespace() => return (at, 0),
            _ => {}
        }
    }
    (rest.len(), 0)
}
