//! Keeps users' text from acting on a terminal, and their credentials off it.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// One line of text with control characters escaped, and with no `##[command]` for a CI runner to obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~') & (byte != b'#'));
    if is_plain || !text.contains(is_unprintable) && !text.contains("##[") {
        return text.into();
    }
    let escaped =
        text.chars().map(|it| if is_unprintable(it) { it.escape_default().to_string() } else { it.to_string() });
    escaped.collect::<String>().replace("##[", "##\\[").into()
}

/// Keys whose values are credentials wherever they stand.
static CREDENTIALS: LazyLock<[Finder; 6]> = LazyLock::new(|| {
    ["token", "password", "client-key-data", "client-secret", "Authorization", "Bearer"].map(Finder::new)
});
/// Keys that hold a Secret's content.
static SECRET_KEYS: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["data", "stringData", "last-applied-configuration"].map(Finder::new));

/// A file's text as it may be shown: credentials starred out and control characters replaced, with every offset kept.
///
/// It works on lines, not on a tree, because a file that does not parse is shown too.
pub fn redacted(text: &str) -> Cow<'_, str> {
    let is_stray = |character: char| is_unprintable(character) && !matches!(character, '\n' | '\r' | '\t');
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t'));
    let has_secret = names_secret(text);
    let has_value = CREDENTIALS.iter().any(|key| value_start(text, key).is_some());
    let has_login = text.contains('@')
        && text.contains("://")
        && text.lines().any(|line| line.contains('@') && !url_credentials(line).is_empty());
    if !has_secret && !has_value && !has_login && !text.contains("##[") && (is_plain || !text.contains(is_stray)) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for document in text.split_inclusive("\n---") {
        let secret_keys = if has_secret && names_secret(document) { &SECRET_KEYS[..] } else { &[] };
        let mut hidden_below = None;
        for line in document.split_inclusive('\n') {
            let indent = line.len() - line.trim_start_matches([' ', '-']).len();
            hidden_below = hidden_below.filter(|&key_indent| indent > key_indent || line.trim().is_empty());
            let hidden = match hidden_below {
                Some(_) => indent..line.len(),
                None => match CREDENTIALS.iter().chain(secret_keys).filter_map(|key| value_start(line, key)).min() {
                    Some(start) => {
                        hidden_below = Some(indent);
                        start..line.len()
                    }
                    None => url_credentials(line),
                },
            };
            for (at, character) in line.char_indices() {
                match character {
                    _ if is_stray(character) || character == '[' && line[..at].ends_with("##") => {
                        shown.extend(std::iter::repeat_n('?', character.len_utf8()))
                    }
                    _ if hidden.contains(&at) && !character.is_whitespace() => {
                        shown.extend(std::iter::repeat_n('*', character.len_utf8()))
                    }
                    _ => shown.push(character),
                }
            }
        }
    }
    shown.into()
}

fn names_secret(text: &str) -> bool {
    memmem::find_iter(text.as_bytes(), "Secret")
        .any(|at| text[..at].trim_end_matches([' ', '"', '\'', ':', '\\']).ends_with("kind"))
}

/// Where the value of a key starts, if the line has that key. `Bearer` is followed by its value without a colon.
fn value_start(line: &str, key: &Finder) -> Option<usize> {
    key.find_iter(line.as_bytes()).find_map(|at| {
        let is_whole = !line[..at].ends_with(|last: char| last.is_ascii_alphanumeric());
        let rest = line[at + key.needle().len()..].trim_start_matches(['"', '\'', '\\']);
        let value = if key.needle() == b"Bearer" {
            rest.strip_prefix(' ')
        } else {
            rest.trim_start_matches(' ').strip_prefix(':')
        };
        value.filter(|_| is_whole).map(|value| line.len() - value.len())
    })
}

/// The `user:password` of a URL.
fn url_credentials(line: &str) -> std::ops::Range<usize> {
    let host = line.find("://").map(|at| at + 3);
    let end = host.and_then(|host| Some(host + line[host..].split(['/', ' ']).next()?.rfind('@')?));
    host.zip(end).map_or(0..0, |(start, end)| start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_starred_out_in_place() {
        let text = "kind: Secret\ndata:\n  a: sécret\n\n  b: [x\ntype: Opaque\n---\ndata: shown\nuser: {token: abc}\nurl: http://u:p@h/\n";
        let expected = "kind: Secret\ndata:\n  ** *******\n\n  ** **\ntype: Opaque\n---\ndata: shown\nuser: {token: ****\nurl: http://***@h/\n";
        assert_eq!(redacted(text), expected);
    }

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(printable("a\n::error::\x1b[2J##[x]"), "a\\n::error::\\u{1b}[2J##\\[x]");
        assert_eq!(redacted("a: \x1b[2J\u{202e}\n"), "a: ?[2J???\n");
    }
}
