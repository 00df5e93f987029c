use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::Serialize;

use super::Span;

/// A line and a column, both counted from 1. Columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A file's decoded text, with what it takes to write it back the way it was saved.
#[derive(Debug)]
pub struct SourceFile {
    path: PathBuf,
    text: String,
    /// The encoding that the file's byte order mark names, if it has one.
    marked_encoding: Option<&'static Encoding>,
    malformed: bool,
    line_starts: OnceLock<Vec<u32>>,
}

impl SourceFile {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> SourceFile {
        let (path, text) = (path.into(), text.into());
        SourceFile { path, text, marked_encoding: None, malformed: false, line_starts: OnceLock::new() }
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark, as kubectl does.
    pub fn decode(path: impl Into<PathBuf>, bytes: &[u8]) -> SourceFile {
        let (text, _, malformed) = UTF_8.decode(bytes);
        let marked_encoding = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        SourceFile { marked_encoding, malformed, ..SourceFile::new(path, text) }
    }

    /// The same file with other content.
    pub fn with_text(&self, text: String) -> SourceFile {
        SourceFile { marked_encoding: self.marked_encoding, ..SourceFile::new(self.path.clone(), text) }
    }

    /// The bytes to store, in the encoding that the file was read in.
    pub fn encode(&self) -> Vec<u8> {
        let units = || "\u{feff}".encode_utf16().chain(self.text.encode_utf16());
        match self.marked_encoding {
            Some(encoding) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => ["\u{feff}", &self.text].concat().into_bytes(),
            None => self.text.clone().into_bytes(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The first character that stands for bytes which could not be decoded.
    pub fn malformed_at(&self) -> Option<Span> {
        let start = self.malformed.then(|| self.text.find(char::REPLACEMENT_CHARACTER))??;
        Some(Span::new(start, start + char::REPLACEMENT_CHARACTER.len_utf8()))
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get(span.range()).unwrap_or_default()
    }

    /// The line break that ends the first line.
    pub fn line_break(&self) -> &'static str {
        match self.text.get(self.line_span(0).end()..) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        }
    }

    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes.get(at + 1) != Some(&b'\n');
            let breaks = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_line);
            std::iter::once(0).chain(breaks.map(|at| at as u32 + 1)).collect()
        })
    }

    pub fn line_count(&self) -> usize {
        self.line_starts().len()
    }

    /// The line that holds an offset, counted from 0.
    pub fn line_index(&self, offset: usize) -> usize {
        self.line_starts().partition_point(|&start| start as usize <= offset).saturating_sub(1)
    }

    /// Where a line starts, or the end of the text for a line past the last.
    pub fn line_start(&self, index: usize) -> usize {
        self.line_starts().get(index).map_or(self.text.len(), |&start| start as usize)
    }

    /// A line without its line break.
    pub fn line_span(&self, index: usize) -> Span {
        let start = self.line_start(index);
        let line = self.slice(Span::new(start, self.line_start(index.saturating_add(1))));
        Span::new(start, start + line.trim_end_matches(['\r', '\n']).len())
    }

    pub fn line(&self, index: usize) -> &str {
        self.slice(self.line_span(index))
    }

    /// The text of a line up to an offset in it.
    pub fn line_before(&self, offset: usize) -> &str {
        let offset = self.text.floor_char_boundary(offset);
        self.slice(Span::new(self.line_start(self.line_index(offset)), offset))
    }

    pub fn position(&self, offset: usize) -> Position {
        Position { line: self.line_index(offset) + 1, column: self.line_before(offset).chars().count() + 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_characters_and_any_line_break_ends_a_line() {
        let file = SourceFile::new("a", "é: 1\r\nb\rcé d\n");
        assert_eq!(file.position(2), Position { line: 1, column: 2 });
        assert_eq!(file.position(file.text().find('d').unwrap()), Position { line: 3, column: 4 });
        assert_eq!((file.line(0), file.line_break()), ("é: 1", "\r\n"));
    }

    #[test]
    fn each_encoding_is_written_back_as_it_was_read() {
        let saved: [&[u8]; 4] = [b"a\xc3\xa9", b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"];
        for bytes in saved {
            let file = SourceFile::decode("a", bytes);
            assert_eq!((file.text(), file.encode().as_slice()), ("aé", bytes));
        }
    }

    #[test]
    fn bytes_that_do_not_decode_are_located() {
        assert_eq!(SourceFile::decode("a", b"ab\xe9c").malformed_at().map(Span::start), Some(2));
    }
}
