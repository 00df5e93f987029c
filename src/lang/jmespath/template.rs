//! Strings with `{{ }}` in them.

use super::variables;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// A shallow one is written `{{- … }}`, and its value is not searched for further variables.
    Variable {
        expression: &'a str,
        is_shallow: bool,
    },
}

/// Of nested variables, only the innermost are found.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut from) = (Vec::new(), 0);
    for inside in variables(text) {
        let open = text[..inside.start()].trim_end_matches('-').len().saturating_sub(2).max(from);
        let written = text[open + 2..inside.end()].trim();
        pieces.extend((open > from).then(|| Piece::Text(&text[from..open])));
        let expression = written.strip_prefix('-').unwrap_or(written).trim();
        pieces.push(Piece::Variable { expression, is_shallow: written.starts_with('-') });
        from = inside.end() + 2;
    }
    pieces.extend((from < text.len()).then(|| Piece::Text(&text[from..])));
    pieces
}

/// Whether Kyverno may change a string before it uses it.
pub fn is_dynamic(text: &str) -> bool {
    text.contains("{{") || text.contains("$(")
}

fn words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let found = text.match_indices(word).map(move |(at, _)| (&text[..at], &text[at + word.len()..]));
    let is_alone = |(before, after): &(&str, &str)| {
        !before.ends_with(|it: char| it.is_ascii_alphanumeric())
            && !after.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
    };
    found.filter(is_alone).map(|(before, _)| before)
}

pub fn has_word(text: &str, word: &str) -> bool {
    text.contains(word) && words(text, word).next().is_some()
}

/// Whether an expression makes Kyverno load a variable, which it judges by the text alone.
pub fn mentions(text: &str, variable: &str) -> bool {
    words(text, variable).any(|before| !before.ends_with('.'))
}
