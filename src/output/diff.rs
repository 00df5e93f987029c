use std::io::{self, Write};

use similar::{ChangeTag, TextDiff};

use super::{Style, printable, redacted};
use crate::fix::Change;

/// A unified diff of one file's fixes.
pub fn write_diff(out: &mut dyn Write, change: &Change, style: Style) -> io::Result<()> {
    let path = style.path(change.before.path());
    let (before, after) = (redacted(change.before.text()), redacted(change.after.text()));
    writeln!(out, "--- a/{0}\n+++ b/{0}", printable(&path))?;
    for hunk in TextDiff::from_lines(&*before, &*after).unified_diff().iter_hunks() {
        writeln!(out, "{}", hunk.header())?;
        for line in hunk.iter_changes() {
            let (start, end) = match line.tag() {
                ChangeTag::Delete if style.color => ("\x1b[31m", "\x1b[0m"),
                ChangeTag::Insert if style.color => ("\x1b[32m", "\x1b[0m"),
                _ => ("", ""),
            };
            write!(out, "{start}{}{}{end}", line.tag(), line.value())?;
            if line.missing_newline() {
                writeln!(out, "\n\\ No newline at end of file")?;
            }
        }
    }
    Ok(())
}
