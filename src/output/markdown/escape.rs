//! Keeps users' text from acting as Markdown.
//!
//! Backslashes are not enough: forges look for mentions, references and links after rendering. They all leave code
//! alone, so whatever is not a plain word becomes code.

use std::borrow::Cow;

use crate::output::printable;

/// Longer text is cut, so that no single finding fills a comment.
const MAX_CHARACTERS: usize = 1500;

fn shortened(text: &str) -> Cow<'_, str> {
    text.char_indices().nth(MAX_CHARACTERS).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// A sentence, to follow other text on a line. What it has in backticks stays code.
pub fn prose(text: &str) -> String {
    let text = shortened(text);
    let text = printable(&text);
    let pieces: Vec<&str> = text.split('`').collect();
    let mut written = String::new();
    for (index, piece) in pieces.iter().enumerate() {
        if index % 2 == 1 && index + 1 < pieces.len() {
            push_code(&mut written, piece);
        } else {
            piece.split_inclusive(' ').for_each(|word| push_word(&mut written, word));
        }
    }
    written
}

fn push_word(written: &mut String, word: &str) {
    let opened = word.trim_start_matches(['(', '"']);
    let core = opened.trim_end_matches([' ', '.', ',', ';', ':', '?', ')', '"']);
    let is_number = core.chars().all(|it| it.is_ascii_digit() || it == '.');
    let is_word = core.chars().all(|it| it.is_alphanumeric() || matches!(it, '-' | '\''));
    let is_reference = core.to_ascii_uppercase().contains("GH-");
    if is_number || is_word && !is_reference {
        return written.push_str(word);
    }
    written.push_str(&word[..word.len() - opened.len()]);
    match written.strip_suffix("` ") {
        // An expression reads better as one span than as one for each word.
        Some(open) => {
            written.truncate(open.len());
            written.extend([" ", core, "`"]);
        }
        None => push_code(written, core),
    }
    written.push_str(&opened[core.len()..]);
}

/// Takes text without backticks.
fn push_code(written: &mut String, text: &str) {
    if text.is_empty() {
        return;
    }
    // Two spans that touch would read as a double backtick.
    if written.ends_with('`') {
        written.push(' ');
    }
    written.extend(["`", text, "`"]);
}

/// A name or a path as code.
pub fn code(text: &str) -> String {
    let mut written = String::new();
    push_code(&mut written, &printable(&shortened(text)).replace('`', "\\u{60}"));
    written
}

/// Several lines as a block of code. It is indented, so that it fits in a list and no line is a quick action.
pub fn block(text: &str) -> String {
    let text = shortened(text);
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    let line = |line: &str| {
        // A line that starts with `::` is a command to GitHub's runner.
        let lead = if line.trim_start().starts_with("::") { "\\" } else { "" };
        format!("  {lead}{}\n", printable(line))
    };
    format!("  {fence}text\n{}  {fence}", text.lines().map(line).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: [&str; 26] = [
        "`",
        "```",
        "@all",
        " ",
        "\n",
        "\r",
        "/close",
        "<img>",
        "<!--",
        "[a](b)",
        "![",
        "http://a.b",
        "www.a.b",
        "#1",
        "GH-1",
        "\\",
        "*",
        "_",
        "|",
        "$",
        "&lt;",
        ":smile:",
        "::error::",
        "é",
        "word",
        "(",
    ];

    fn hostile_texts() -> impl Iterator<Item = String> {
        let mut random = fastrand::Rng::with_seed(4);
        (0..3000).map(move |_| (0..random.usize(..10)).map(|_| random.choice(PIECES).unwrap()).collect())
    }

    #[test]
    fn an_ordinary_message_is_unchanged() {
        let message = "Kyverno 1.17 won't match `kinds: [\"*\"]` (since 2027-01-05), so: use `Pod`.";
        assert_eq!(prose(message), message);
        assert_eq!(prose("so a.b || c.d holds"), "so `a.b || c.d` holds");
        assert_eq!(prose("ask @all, see www.a.b."), "ask `@all`, see `www.a.b`.");
    }

    #[test]
    fn nothing_active_is_left_outside_code() {
        for text in hostile_texts() {
            for written in [prose(&text), code(&text)] {
                assert!(!written.contains(['\n', '\r']) && !written.contains("``"), "{written}");
                assert_eq!(written.matches('`').count() % 2, 0, "{written}");
                for outside in written.split('`').step_by(2) {
                    assert!(!outside.contains(|it| "@<>[]#\\*_|$&/!".contains(it)), "{written}");
                    assert!(!["www.a", "GH-", ":smile"].iter().any(|it| outside.contains(it)), "{written}");
                }
            }
        }
    }

    #[test]
    fn no_line_leaves_its_block() {
        for written in hostile_texts().map(|text| block(&text)) {
            let lines: Vec<&str> = written.split(['\n', '\r']).collect();
            let fence = lines[lines.len() - 1].trim();
            for line in &lines[1..lines.len() - 1] {
                assert!(line.starts_with("  ") && !line.contains(fence) && !line.trim().starts_with("::"), "{written}");
            }
        }
    }
}
