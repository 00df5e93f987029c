//! Standard output and standard error.

use std::io::{self, BufWriter, IsTerminal, Write};

use super::failure::Failure;
use crate::output::{self, Style, printable};
use crate::source::Finding;

/// Whether a stream is a terminal that obeys escape codes.
pub fn is_smart_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn wants_color(stream: &impl IsTerminal) -> bool {
    is_smart_terminal(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes results to standard output. A reader that stops reading is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("can't write the results: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub fn note(message: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "{}", printable(message));
}

/// Writes findings that are not a command's result to standard error.
pub fn remarks(findings: &[Finding], style: Style) {
    let _ = output::write_findings(&mut io::stderr(), findings, Style { color: wants_color(&io::stderr()), ..style });
}
