//! Reads from Rego what concerns Gatekeeper: its rule heads, its imports and the paths that it refers to.
//!
//! This works on tokens and brackets, not on the whole grammar, so it reads both syntax versions and refuses only
//! what no version accepts.

mod builtins;
mod engine;
mod respell;
pub mod syntax;

pub use engine::Rules;

use super::SyntaxError;
use crate::source::{Span, Spanned, Text};

#[derive(Debug, Default)]
pub struct Module {
    /// The first word of its package.
    pub package: Option<Spanned<Text>>,
    pub heads: Vec<Head>,
    pub imports: Vec<Reference>,
    pub references: Vec<Reference>,
    /// The values of all string literals.
    pub strings: Vec<Spanned<Text>>,
}

/// The start of a rule or function.
#[derive(Debug)]
pub struct Head {
    pub name: Spanned<Text>,
    /// `name contains … if`, which needs version 1 or an import.
    pub uses_contains: bool,
    /// For a set rule, what it adds.
    pub member: Option<Spanned<Member>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Member {
    /// An object with these string keys.
    Object(Vec<Text>),
    Text,
    Variable(Text),
    Other,
}

/// Such as `input.review.object.spec.containers[_]`.
#[derive(Clone, Debug)]
pub struct Reference {
    pub span: Span,
    /// `None` for an index that is not a string literal.
    pub steps: Vec<Spanned<Option<Text>>>,
    /// How many heads come before it. Variables are local to one.
    pub rule: usize,
    /// The variable that is given its value, or with `some … in` each of its members.
    pub assigned_to: Option<Text>,
    pub is_negated: bool,
    /// It is the first argument of `object.get`.
    pub is_looked_into: bool,
    /// The text that follows it on its line.
    pub followed_by: Span,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    String,
    Symbol,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    kind: Kind,
    text: &'a str,
    span: Span,
    /// How many brackets are open before it.
    depth: usize,
    /// For an opening bracket, the index of its partner.
    partner: usize,
    starts_line: bool,
}

impl Token<'_> {
    fn value(&self) -> Text {
        self.text.get(1..self.text.len().saturating_sub(1)).unwrap_or_default().into()
    }
}

fn tokens(text: &str) -> Result<Vec<Token<'_>>, SyntaxError> {
    let (mut tokens, mut open): (Vec<Token>, Vec<usize>) = (Vec::new(), Vec::new());
    let (mut at, mut starts_line) = (0, true);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let unclosed = || SyntaxError::new(Span::new(at, at + 1), "this string is never closed");
        let (kind, length) = match first {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            '`' => (Some(Kind::String), rest[1..].find('`').ok_or_else(unclosed)? + 2),
            '"' => {
                let mut escaped = false;
                let ends = |&(_, it): &(usize, char)| {
                    (!std::mem::replace(&mut escaped, false) && {
                        escaped = it == '\\';
                        it == '"'
                    }) || it == '\n'
                };
                let (end, _) =
                    rest.char_indices().skip(1).find(ends).filter(|(_, it)| *it == '"').ok_or_else(unclosed)?;
                (Some(Kind::String), end + 1)
            }
            _ if first.is_ascii_alphanumeric() || first == '_' => {
                (Some(Kind::Word), rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(rest.len()))
            }
            _ if [":=", "==", "!=", "<=", ">="].iter().any(|pair| rest.starts_with(pair)) => (Some(Kind::Symbol), 2),
            _ => (Some(Kind::Symbol), first.len_utf8()),
        };
        let (span, index) = (Span::new(at, at + length), tokens.len());
        at += length;
        let Some(kind) = kind else {
            starts_line |= first == '\n';
            continue;
        };
        if let Some(opener) =
            [(')', "("), (']', "["), ('}', "{")].iter().find(|(close, _)| *close == first).map(|it| it.1)
        {
            let partner = open.pop().filter(|&partner| tokens[partner].text == opener);
            tokens
                [partner.ok_or_else(|| SyntaxError::new(span, format!("`{first}` closes nothing that is open")))?]
            .partner = index;
        }
        tokens.push(Token {
            kind,
            text: &text[span.range()],
            span,
            depth: open.len(),
            partner: index,
            starts_line: std::mem::take(&mut starts_line),
        });
        open.extend(matches!(first, '(' | '[' | '{').then_some(index));
    }
    match open.last() {
        Some(&unclosed) => Err(SyntaxError::new(tokens[unclosed].span, "this bracket is never closed")),
        None => Ok(tokens),
    }
}

pub fn parse(text: &str) -> Result<Module, SyntaxError> {
    SyntaxError::check_length(text)?;
    let tokens = tokens(text)?;
    if let Some(first) = tokens.first().filter(|first| first.text != "package") {
        return Err(SyntaxError::new(first.span, "a module starts with `package`"));
    }
    let text_at = |index: usize| tokens.get(index).map_or("", |token| token.text);
    let package = tokens.get(1).map(|token| Spanned { value: token.text.into(), span: token.span });
    let mut module = Module { package, ..Module::default() };
    for (index, token) in tokens.iter().enumerate() {
        let before = |back: usize| index.checked_sub(back).map_or("", text_at);
        match token.kind {
            Kind::String => module.strings.push(Spanned { value: token.value(), span: token.span }),
            Kind::Word if before(1) == "import" => module.imports.push(reference(text, &tokens, index, 0)),
            Kind::Word if matches!(token.text, "package" | "import" | "default" | "else") => {}
            Kind::Word if token.depth == 0 && (token.starts_line || before(1) == "default") => {
                module.heads.push(head(&tokens, index))
            }
            Kind::Word
                if !matches!(before(1), "." | "with")
                    && before(1) != "package"
                    && matches!(text_at(index + 1), "." | "[") =>
            {
                let mut found = reference(text, &tokens, index, module.heads.len());
                found.is_negated = before(1) == "not";
                found.is_looked_into = [4, 3, 2, 1].map(before) == ["object", ".", "get", "("];
                let is_whole_value =
                    text[found.followed_by.range()].trim().trim_end_matches([';', '}', ']', ' ']).is_empty();
                match (before(3), before(1)) {
                    ("some", "in") if is_whole_value => found.steps.push(Spanned { value: None, span: found.span }),
                    (_, ":=" | "=") if is_whole_value => {}
                    _ => {
                        module.references.push(found);
                        continue;
                    }
                }
                module.references.push(Reference { assigned_to: Some(before(2).into()), ..found });
            }
            _ => {}
        }
    }
    Ok(module)
}

fn reference(text: &str, tokens: &[Token], first: usize, rule: usize) -> Reference {
    let mut steps = vec![Spanned { value: Some(tokens[first].text.into()), span: tokens[first].span }];
    let mut last = first;
    while let [next, inner, ..] = &tokens[last + 1..] {
        let (value, end) = match next.text {
            "." if inner.kind == Kind::Word => (Some(inner.text.into()), last + 2),
            "[" if !next.starts_line => {
                ((inner.kind == Kind::String && next.partner == last + 3).then(|| inner.value()), next.partner)
            }
            _ => break,
        };
        steps.push(Spanned { value, span: inner.span });
        last = end;
    }
    let end = tokens[last].span.end();
    let followed_by = Span::new(
        end,
        end + text[end..]
            .bytes()
            .take(80)
            .position(|byte| byte == b'\n' || byte == b'#' || !byte.is_ascii())
            .unwrap_or(80.min(text.len() - end)),
    );
    Reference {
        span: tokens[first].span.to(tokens[last].span),
        steps,
        rule,
        assigned_to: None,
        is_negated: false,
        is_looked_into: false,
        followed_by,
    }
}

fn head(tokens: &[Token], index: usize) -> Head {
    let name = Spanned { value: tokens[index].text.into(), span: tokens[index].span };
    let (uses_contains, member) = match &tokens[index + 1..] {
        [next, first, rest @ ..] if matches!(next.text, "[" | "contains") => {
            let is_alone = rest.first().is_none_or(|after| matches!(after.text, "]" | "if" | "{"));
            let value = match first.kind {
                Kind::String => Member::Text,
                Kind::Word if first.text == "sprintf" => Member::Text,
                Kind::Word if is_alone => Member::Variable(first.text.into()),
                Kind::Symbol if first.text == "{" => {
                    let keys = tokens[index + 2..=first.partner]
                        .windows(2)
                        .filter(|pair| pair[0].depth == first.depth + 1 && pair[1].text == ":");
                    keys.map(|pair| (pair[0].kind == Kind::String).then(|| pair[0].value()))
                        .collect::<Option<_>>()
                        .map_or(Member::Other, Member::Object)
                }
                _ => Member::Other,
            };
            (next.text == "contains", Some(Spanned { value, span: first.span.to(tokens[first.partner].span) }))
        }
        _ => (false, None),
    };
    // A variable that the body gives a string is one.
    let body = tokens[index + 1..]
        .windows(3)
        .take_while(|window| window[0].depth > 0 || !window[0].starts_line || window[0].kind != Kind::Word);
    let member = member.map(|member| match &member.value {
        Member::Variable(variable) => {
            let mut assigned = body.filter(|window| window[0].text == variable && matches!(window[1].text, ":=" | "="));
            let is_text = assigned.any(|window| window[2].kind == Kind::String || window[2].text == "sprintf");
            if is_text { Spanned { value: Member::Text, ..member } } else { member }
        }
        _ => member,
    });
    Head { name, uses_contains, member }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_and_references_are_found() {
        let text = "package a\nviolation[{\"msg\": m}] {\n  some c in input[\"x\"].y # note\n  not c.z[_]\n}\nviolation contains m if { m := \"a\\\"\" }";
        let module = parse(text).unwrap();
        let members: Vec<_> = module.heads.iter().map(|head| head.member.clone().unwrap().value).collect();
        assert_eq!(members, [Member::Object(vec!["msg".into()]), Member::Text]);
        let steps =
            |it: &Reference| it.steps.iter().map(|step| step.as_deref().unwrap_or("_")).collect::<Vec<_>>().join(".");
        assert_eq!(module.references.iter().map(steps).collect::<Vec<_>>(), ["input.x.y._", "c.z._"]);
        assert!(module.references[0].assigned_to.as_deref() == Some("c") && module.references[1].is_negated);
    }

    #[test]
    fn unbalanced_text_is_refused() {
        for (text, at) in
            [("package a\nx { (]", "]"), ("package a\nx {", "{"), ("package a\nx = \"b\n", "\""), ("x { y }", "x")]
        {
            assert_eq!(&text[parse(text).unwrap_err().span.range()], at);
        }
    }
}
