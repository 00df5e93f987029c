//! Finds template actions and placeholders in text, and tells them from Kyverno's own `{{ }}`.

use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `if`, `range`, `with`.
    Open,
    Else,
    End,
    /// A named template, which prints nothing where it is defined.
    Define,
    /// A comment or an assignment.
    Silent,
    /// Prints this part of the file as it stands: the way to escape Kyverno's braces.
    Literal(Span),
    /// Prints something unknown.
    Output,
    /// `${VAR}` or `$(VAR)`.
    Placeholder,
}

#[derive(Clone, Copy, Debug)]
pub struct Action {
    pub span: Span,
    pub role: Role,
}

/// Whether the text holds an action that Kyverno's JMESPath could not be.
pub fn is_template(text: &str) -> bool {
    let go_action = memchr::memmem::find_iter(text.as_bytes(), "{{").any(|at| {
        let escaped_for_kyverno = text[..at].ends_with('\\');
        !escaped_for_kyverno && is_certainly_go(trim_open(&text[at + 2..]))
    });
    go_action || memchr::memmem::find_iter(text.as_bytes(), "{%").any(|at| jinja_statement(text, at).is_some())
}

/// Whether a line has a Go action in `[[ ]]`, as a template that prints another one does. `[[ $a` is a shell's test.
pub fn has_bracketed_action(line: &str) -> bool {
    line.split("[[").skip(1).map(trim_open).any(|body| is_certainly_go(body) && !body.starts_with('$'))
}

/// Whether some of the text's values are decided by a template or a placeholder.
pub fn has_unknowns(text: &str) -> bool {
    is_template(text) || !scan(text, false).is_empty()
}

fn trim_open(after_braces: &str) -> &str {
    after_braces.strip_prefix('-').unwrap_or(after_braces).trim_start()
}

fn leading_word(text: &str) -> &str {
    &text[..text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_').unwrap_or(text.len())]
}

fn is_certainly_go(body: &str) -> bool {
    let word = leading_word(body);
    let after = &body[word.len()..];
    if word.is_empty() {
        let escapes = ["`{{", "\"{{", "`\"{{", "`'{{", "(.", "(include ", "(index "];
        return body.starts_with(['.', '$']) && !body.starts_with("$(")
            || body.starts_with("/*")
            || escapes.iter().any(|escape| body.starts_with(escape));
    }
    // JMESPath never sets two operands side by side, and that is how Go templates call.
    let has_argument = after.starts_with(' ')
        && after.trim_start().starts_with(|next: char| next.is_ascii_alphanumeric() || "$\"`".contains(next));
    let on_context = after.starts_with(" .") || matches!(word, "if" | "with" | "range") && after.starts_with(" (");
    let is_keyword = matches!(word, "end" | "else") && after.trim_start().starts_with(['}', '-']);
    is_keyword || !is_kyverno_root(word) && (on_context || has_argument && GO_FUNCTIONS.contains(&word))
}

const GO_FUNCTIONS: [&str; 16] = [
    "if", "else", "range", "with", "define", "block", "template", "include", "tpl", "printf", "print", "default",
    "required", "index", "toYaml", "hub",
];

fn is_kyverno_root(word: &str) -> bool {
    word.starts_with("element")
        || matches!(word, "request" | "images" | "target" | "serviceAccountName" | "serviceAccountNamespace")
}

/// Whether what follows `{{` reads one of Kyverno's variables or calls one of its functions.
pub fn is_kyverno_expression(after_braces: &str) -> bool {
    let body = trim_open(after_braces);
    let word = leading_word(body);
    is_kyverno_root(word) || body.starts_with('@') || !word.is_empty() && body[word.len()..].starts_with('(')
}

/// The actions of a text, in order. Without `braces` only placeholders count.
pub fn scan(text: &str, braces: bool) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut from = 0;
    let mut can_close = braces;
    while let Some(found) = memchr::memchr2(b'{', b'$', &text.as_bytes()[from..]) {
        let at = from + found;
        let action = match &text.as_bytes()[at..] {
            [b'$', ..] => placeholder(text, at),
            [b'{', b'{', b'{', ..] => None,
            [b'{', b'{', ..] if can_close && !is_kyverno_expression(&text[at + 2..]) => {
                let action = go_action(text, at);
                // One action that is never closed ends the search, which would else start over at each brace.
                can_close = action.is_some();
                action
            }
            [b'{', b'%', ..] if braces => jinja_statement(text, at),
            _ => None,
        };
        from = action.map_or(at + 1, |action| action.span.end());
        actions.extend(action);
    }
    actions
}

/// The length of `text` up to and with `close`, if that comes soon and on the same line.
fn length_through(text: &str, close: &str) -> Option<usize> {
    const LONGEST: usize = 512;
    let line = text[..text.floor_char_boundary(LONGEST)].lines().next()?;
    Some(line.find(close)? + close.len())
}

fn placeholder(text: &str, at: usize) -> Option<Action> {
    let rest = &text[at + 1..];
    let name = leading_word(rest.strip_prefix(['{', '(']).unwrap_or(rest));
    if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') || text[..at].ends_with('$') {
        return None;
    }
    let is_upper = name.len() > 1 && !name.contains(|letter: char| letter.is_ascii_lowercase());
    let length = match rest.as_bytes().first()? {
        b'{' => length_through(rest, "}")?,
        b'(' if is_upper && rest[1 + name.len()..].starts_with(')') => name.len() + 2,
        b'(' => return None,
        _ if is_upper => name.len(),
        _ => return None,
    };
    Some(Action { span: Span::new(at, at + 1 + length), role: Role::Placeholder })
}

fn jinja_statement(text: &str, at: usize) -> Option<Action> {
    let role = match leading_word(trim_open(&text[at + 2..])) {
        "if" | "for" => Role::Open,
        "else" | "elif" => Role::Else,
        "endif" | "endfor" => Role::End,
        "set" | "raw" | "endraw" => Role::Silent,
        "include" => Role::Output,
        _ => return None,
    };
    Some(Action { span: Span::new(at, at + length_through(&text[at..], "%}")?), role })
}

fn go_action(text: &str, at: usize) -> Option<Action> {
    let body_start = text.len() - trim_open(&text[at + 2..]).len();
    let close = closing_braces(text, body_start)?;
    let body = text[body_start..close].trim_end_matches('-').trim_end();
    let role = match leading_word(body) {
        "if" | "range" | "with" | "block" => Role::Open,
        "else" => Role::Else,
        "end" => Role::End,
        "define" => Role::Define,
        "fail" | "break" | "continue" => Role::Silent,
        _ if body.starts_with("/*") || is_assignment(body) => Role::Silent,
        _ if is_string_literal(body) => Role::Literal(Span::new(body_start + 1, body_start + body.len() - 1)),
        _ => Role::Output,
    };
    Some(Action { span: Span::new(at, close + 2), role })
}

fn is_assignment(body: &str) -> bool {
    body.strip_prefix('$').is_some_and(|rest| {
        let after = rest[leading_word(rest).len()..].trim_start();
        after.starts_with(":=") || after.starts_with('=')
    })
}

fn is_string_literal(body: &str) -> bool {
    let inside = |quote| body.strip_prefix(quote)?.strip_suffix(quote);
    inside('`').is_some_and(|raw| !raw.contains('`')) || inside('"').is_some_and(|text| !text.contains(['"', '\\']))
}

/// Where the `}}` of an action stands, passing over strings and comments.
fn closing_braces(text: &str, mut at: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let after = |from: usize, close: &str| Some(from + text.get(from..)?.find(close)? + close.len());
    loop {
        at = match bytes.get(at..)? {
            [] => return None,
            [b'}', b'}', ..] => return Some(at),
            [b'/', b'*', ..] => after(at + 2, "*/")?,
            [b'`', ..] => after(at + 1, "`")?,
            [b'"', ..] => {
                let mut inside = at + 1;
                while !matches!(bytes.get(inside)?, b'"' | b'\n') {
                    inside += if bytes[inside] == b'\\' { 2 } else { 1 };
                }
                inside + 1
            }
            _ => at + 1,
        };
    }
}
