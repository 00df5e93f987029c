//! Reads messages. The reader of `lsp-server` ends at the first malformed one, and this one goes on to the next.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message, RequestId};
use serde_json::{Value, json};

const LENGTH_HEADER: &str = "content-length:";
const MAX_HEADER_BYTES: u64 = 64 * 1024;

/// A frame that holds no message.
#[derive(Debug)]
pub struct Malformed {
    id: Option<RequestId>,
    code: ErrorCode,
    reason: String,
}

impl Malformed {
    /// Written by hand, because the `Response` type has no room for the null id that JSON-RPC asks for here.
    pub fn answer(&self, output: &mut impl Write) -> io::Result<()> {
        let error = json!({"code": self.code as i32, "message": self.reason});
        let body = json!({"jsonrpc": "2.0", "id": self.id, "error": error}).to_string();
        write!(output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        output.flush()
    }
}

/// `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> Option<Result<Message, Malformed>> {
    let length = read_headers(input)?;
    let mut body = Vec::new();
    // Memory grows with what arrives, not with what the header claims.
    input.take(length).read_to_end(&mut body).ok().filter(|&read| read as u64 == length)?;
    // Dropping an edit for one bad character would leave the server with another text than the editor.
    Some(parse(&without_lone_surrogates(String::from_utf8_lossy(&body).into_owned())))
}

/// Passes over everything up to a block of headers with a length, which may follow stray text on its line.
fn read_headers(input: &mut impl BufRead) -> Option<u64> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        input.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).ok().filter(|&read| read > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        match line.rsplit_once(LENGTH_HEADER) {
            Some((_, value)) => length = value.trim().parse().ok(),
            None if line.trim().is_empty() && length.is_some() => return length,
            None => {}
        }
    }
}

/// An editor's text may hold half of a UTF-16 pair, which no Rust string can. U+FFFD takes up the same one unit.
fn without_lone_surrogates(mut json: String) -> String {
    let unit_at = |json: &str, at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut next = 0;
    while let Some(at) = json.as_bytes().get(next..).and_then(|rest| memchr::memchr(b'\\', rest)).map(|it| next + it) {
        next = at + 2;
        match unit_at(&json, at) {
            Some(0xd800..0xdc00) if matches!(unit_at(&json, at + 6), Some(0xdc00..0xe000)) => next = at + 12,
            Some(0xd800..0xe000) => json.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    json
}

fn parse(body: &str) -> Result<Message, Malformed> {
    let value: Value = serde_json::from_str(body).map_err(|error| Malformed {
        id: None,
        code: ErrorCode::ParseError,
        reason: format!("this is not JSON: {error}"),
    })?;
    let id = value.get("id").and_then(|id| serde_json::from_value(id.clone()).ok());
    serde_json::from_value(value).map_err(|_| Malformed {
        id,
        code: ErrorCode::InvalidRequest,
        reason: "this is not a JSON-RPC message".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unpaired_surrogates_are_replaced() {
        let repaired = without_lone_surrogates(r#""\ud83d\ude00 \ud83d \ude00 \\ud83d \é\"#.into());
        assert_eq!(repaired, r#""\ud83d\ude00 \ufffd \ufffd \\ud83d \é\"#);
    }

    #[test]
    fn a_length_that_is_never_reached_ends_the_input() {
        assert!(read(&mut &b"Content-Length: 18446744073709551615\r\n\r\n{}"[..]).is_none());
    }
}
