//! Keeps users' text from being read as Markdown.

use crate::output::printable;

/// A code span that nothing in the text can end.
pub fn code(text: impl AsRef<str>) -> String {
    let text = printable(text.as_ref());
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run + 1);
    match &*text {
        "" => "`\"\"`".to_owned(),
        _ if longest_run > 0 => format!("{fence} {text} {fence}"),
        _ => format!("{fence}{text}{fence}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_backticks_nor_line_breaks_end_a_span() {
        assert_eq!(code("a`` ![x](y)\n\n# b`"), "``` a`` ![x](y)\\n\\n# b` ```");
        assert_eq!(code("*"), "`*`");
    }
}
