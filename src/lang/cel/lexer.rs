use super::Literal;
use crate::lang::SyntaxError;
use crate::source::{Span, Spanned, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Literal(Literal),
    /// A name. One in backticks can only be a field.
    Name {
        text: Text,
        quoted: bool,
    },
    Symbol(&'static str),
    End,
}

/// The commonest come first, and each before those that it starts with.
const SYMBOLS: [&str; 24] = [
    ".", "(", ")", ",", "?", "[", "]", "==", "!=", "<=", ">=", "&&", "||", "<", ">", "{", "}", "-", "!", ":", "+", "*",
    "/", "%",
];

/// The tokens of an expression, ending with [`Token::End`].
pub fn tokens(text: &str) -> Result<Vec<Spanned<Token>>, SyntaxError> {
    let mut tokens = Vec::with_capacity(text.len() / 3);
    let mut rest = text;
    loop {
        rest = rest.trim_ascii_start();
        if rest.starts_with("//") {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
            continue;
        }
        let start = text.len() - rest.len();
        if rest.is_empty() {
            tokens.push(Spanned { value: Token::End, span: Span::at(text.trim_end().len()) });
            return Ok(tokens);
        }
        let (value, length) = token(rest).map_err(|(length, message)| {
            SyntaxError::new(Span::new(start, text.ceil_char_boundary(start + length)), message)
        })?;
        tokens.push(Spanned { value, span: Span::new(start, start + length) });
        rest = &rest[length..];
    }
}

/// A token and its length, or the length of the faulty text and a message.
type Lexed = Result<(Token, usize), (usize, String)>;

fn run_length(text: &str, belongs: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|&byte| belongs(byte)).count()
}

fn token(text: &str) -> Lexed {
    let word = &text[..run_length(text, |byte| byte.is_ascii_alphanumeric() || byte == b'_')];
    let is_prefix = || ["", "r", "b", "br"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix));
    match text.as_bytes() {
        bytes if matches!(bytes.get(word.len()), Some(b'\'' | b'"')) && is_prefix() => string(text, word.len()),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        [b'`', ..] => match text[1..].split_once('`') {
            Some((name, _)) => Ok((Token::Name { text: name.into(), quoted: true }, name.len() + 2)),
            None => Err((1, "this backtick is never closed".into())),
        },
        _ if !word.is_empty() => {
            let token = match word {
                "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
                "null" => Token::Literal(Literal::Null),
                "in" => Token::Symbol("in"),
                _ => Token::Name { text: word.into(), quoted: false },
            };
            Ok((token, word.len()))
        }
        _ => match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None if text.starts_with(['=', '&', '|']) => {
                Err((1, format!("`{0}` must be doubled: `{0}{0}`", &text[..1])))
            }
            None if text.starts_with('#') => Err((1, "a comment inside CEL starts with `//`, not `#`".into())),
            None => Err((1, format!("`{}` has no meaning in CEL", &text[..text.ceil_char_boundary(1)]))),
        },
    }
}

fn number(text: &str) -> Lexed {
    let digits = |from: usize| from + run_length(&text[from..], |byte| byte.is_ascii_digit());
    let hex_digits = text.strip_prefix("0x").map_or(0, |rest| run_length(rest, |byte| byte.is_ascii_hexdigit()));
    let (radix, start, whole) = if hex_digits > 0 { (16, 2, 2 + hex_digits) } else { (10, 0, digits(0)) };
    let mut end = whole;
    if radix == 10 && text[end..].starts_with('.') && digits(end + 1) > end + 1 {
        end = digits(end + 1);
    }
    if radix == 10 && text[end..].starts_with(['e', 'E']) {
        let first_digit = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        if digits(first_digit) > first_digit {
            end = digits(first_digit);
        }
    }
    let out_of_range = (end, "this number is out of range".to_owned());
    if end > whole {
        return text[..end]
            .parse()
            .map(|value| (Token::Literal(Literal::Double(value)), end))
            .map_err(|_| out_of_range);
    }
    match u64::from_str_radix(&text[start..end], radix) {
        Ok(value) if text[end..].starts_with(['u', 'U']) => Ok((Token::Literal(Literal::Uint(value)), end + 1)),
        // The magnitude of the smallest integer wraps to that integer, which is its own negation.
        Ok(value) if value <= 1 << 63 => Ok((Token::Literal(Literal::Int(value.cast_signed())), end)),
        _ => Err(out_of_range),
    }
}

fn string(text: &str, prefix_length: usize) -> Lexed {
    let (prefix, quoted) = text.split_at(prefix_length);
    let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| quoted.starts_with(quote)).unwrap_or("'");
    let mut rest = &quoted[quote.len()..];
    let (mut value, mut bytes, is_bytes) = (Text::default(), Vec::new(), prefix.contains(['b', 'B']));
    if !is_bytes {
        let plain = run_length(rest, |byte| !matches!(byte, b'\'' | b'"' | b'\\' | b'\n' | b'\r'));
        (value, rest) = (rest[..plain].into(), &rest[plain..]);
    }
    while !rest.starts_with(quote) {
        let read = text.len() - rest.len();
        let (character, length) = match rest.chars().next() {
            Some('\\') if !prefix.contains(['r', 'R']) => escape(&rest[1..]).ok_or_else(|| {
                (read + 2, "this string has an escape that CEL lacks: write `\\\\` for a backslash".to_owned())
            })?,
            Some(character) if quote.len() == 3 || !matches!(character, '\n' | '\r') => {
                (character, character.len_utf8())
            }
            _ => return Err((read, "this string is never closed".into())),
        };
        match u8::try_from(character) {
            _ if !is_bytes => value.push(character),
            Ok(byte) if rest.starts_with('\\') => bytes.push(byte),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
        rest = &rest[length..];
    }
    let literal = if is_bytes { Literal::Bytes(bytes.into()) } else { Literal::String(value) };
    Ok((Token::Literal(literal), text.len() - rest.len() + quote.len()))
}

/// The character that the text after a backslash stands for, and the length of the escape with its backslash.
fn escape(text: &str) -> Option<(char, usize)> {
    let code = |from: usize, digits: usize, radix| {
        let digits = text.get(from..from + digits).filter(|digits| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, 1 + from + digits.len()))
    };
    let simple = match text.chars().next()? {
        'x' | 'X' => return code(1, 2, 16),
        'u' => return code(1, 4, 16),
        'U' => return code(1, 8, 16),
        '0'..='3' => return code(0, 3, 8),
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        same @ ('"' | '\'' | '\\' | '?' | '`') => same,
        _ => return None,
    };
    Some((simple, 2))
}
