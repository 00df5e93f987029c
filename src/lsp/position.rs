//! Between byte offsets and the protocol's lines and columns.

use gen_lsp_types::{Position, PositionEncodingKind};

use crate::source::SourceFile;

/// What a column counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16,
    Utf32,
}

impl Encoding {
    const ALL: [Encoding; 3] = [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32];

    /// The client's first choice, or else the one that every client knows.
    pub fn choose(offered: &[PositionEncodingKind]) -> Encoding {
        let known = |kind: &PositionEncodingKind| Encoding::ALL.into_iter().find(|it| it.kind() == *kind);
        offered.iter().find_map(known).unwrap_or(Encoding::Utf16)
    }

    pub fn kind(self) -> PositionEncodingKind {
        match self {
            Encoding::Utf8 => PositionEncodingKind::UTF8,
            Encoding::Utf16 => PositionEncodingKind::UTF16,
            Encoding::Utf32 => PositionEncodingKind::UTF32,
        }
    }

    pub fn width(self, character: char) -> u32 {
        match self {
            Encoding::Utf8 => character.len_utf8() as u32,
            Encoding::Utf16 => character.len_utf16() as u32,
            Encoding::Utf32 => 1,
        }
    }

    pub fn position(self, file: &SourceFile, offset: usize) -> Position {
        let character = file.line_before(offset).chars().map(|it| self.width(it)).sum();
        Position { line: file.line_index(offset) as u32, character }
    }

    /// A position past the end of a line means that end, and one inside a character means its start.
    pub fn offset(self, file: &SourceFile, position: Position) -> usize {
        let line = file.line_span(position.line as usize);
        let mut column = 0;
        let reached = file.slice(line).char_indices().find(|(_, character)| {
            column += self.width(*character);
            column > position.character
        });
        reached.map_or(line.end(), |(at, _)| line.start() + at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_counts_its_own_units() {
        let file = SourceFile::new("a", "a\r\né😀x");
        let columns = Encoding::ALL.map(|encoding| encoding.position(&file, file.text().len() - 1).character);
        assert_eq!(columns, [6, 3, 2]);
    }

    #[test]
    fn positions_out_of_range_are_clamped() {
        let file = SourceFile::new("a", "😀\r\nb");
        let offsets = [(0, 1), (0, 9), (7, 0), (u32::MAX, u32::MAX)]
            .map(|(line, character)| Encoding::Utf16.offset(&file, Position { line, character }));
        assert_eq!(offsets, [0, 4, 7, 7]);
    }

    #[test]
    fn every_offset_survives_the_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let text: String =
                (0..30).filter_map(|_| random.choice(["a", "é", "語", "😀", "\n", "\r\n", "\r"])).collect();
            let file = SourceFile::new("a", &text);
            let splits_line_break = |at: usize| text[..at].ends_with('\r') && text[at..].starts_with('\n');
            for at in (0..=text.len()).filter(|&at| text.is_char_boundary(at) && !splits_line_break(at)) {
                for encoding in Encoding::ALL {
                    assert_eq!(encoding.offset(&file, encoding.position(&file, at)), at, "{encoding:?} {text:?}");
                }
            }
        }
    }
}
