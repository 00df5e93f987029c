//! What every evaluator shares: a limit on its work, the ways it can fail, and the last place that it read.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, RwLock};

use regex::{Regex, RegexBuilder};

use crate::source::Span;
use crate::yaml::Node;

/// The steps that one rule may take on one request.
pub const MAX_STEPS: u64 = 5_000_000;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The real engine fails here too.
    Error(String),
    /// The value depends on something that is not at hand. The text ends the sentence "it needs …".
    Needs(String),
    /// [`MAX_STEPS`] is used up.
    Limit,
}

impl Fault {
    pub fn error(message: impl Into<String>) -> Fault {
        Fault::Error(message.into())
    }

    pub fn needs(what: impl Into<String>) -> Fault {
        Fault::Needs(what.into())
    }

    /// For a node that is unknown.
    pub fn templated() -> Fault {
        Fault::needs("a value that a template or a patch decides")
    }
}

/// One evaluation's account. Only nodes of the resource have spans there: see [`Node::without_spans`].
#[derive(Debug, Default)]
pub struct Meter {
    steps: Cell<u64>,
    last_read: Cell<Span>,
}

impl Meter {
    /// Work on a string costs a step for every ten bytes.
    pub fn spend(&self, steps: usize) -> Result<(), Fault> {
        self.steps.set(self.steps.get().saturating_add(steps as u64));
        if self.steps.get() > MAX_STEPS { Err(Fault::Limit) } else { Ok(()) }
    }

    /// Looks up a key, and notes the value's place, or the map's if the key is missing.
    pub fn read<'a>(&self, map: &'a Node, key: &str) -> Result<&'a Node, Fault> {
        self.spend(1 + map.entries().len() / 16)?;
        let value = map.get(key);
        self.visit(if value.span == Span::EMPTY { map } else { value });
        if value.is_unknown() { Err(Fault::templated()) } else { Ok(value) }
    }

    pub fn visit(&self, node: &Node) {
        if node.span != Span::EMPTY {
            self.last_read.set(node.span);
        }
    }

    /// The node of the resource that was read last. When a test has just failed, that is the one at fault.
    pub fn last_read(&self) -> Span {
        self.last_read.get()
    }
}

/// Compiles a regular expression once for the whole run.
pub fn regex(pattern: &str) -> Result<Arc<Regex>, Fault> {
    const MAX_KEPT: usize = 1024;
    static COMPILED: LazyLock<RwLock<HashMap<String, Arc<Regex>>>> = LazyLock::new(RwLock::default);
    if let Some(known) = COMPILED.read().ok().and_then(|compiled| compiled.get(pattern).cloned()) {
        return Ok(known);
    }
    let built = RegexBuilder::new(&from_re2(pattern)).octal(true).build();
    let regex = Arc::new(built.map_err(|_| Fault::error(format!("`{pattern}` is not a regular expression")))?);
    if let Some(mut compiled) = COMPILED.write().ok().filter(|compiled| compiled.len() < MAX_KEPT) {
        compiled.insert(pattern.to_owned(), regex.clone());
    }
    Ok(regex)
}

/// Respells what Go reads differently: its classes are ASCII and flat, and a stray brace is a character.
fn from_re2(pattern: &str) -> String {
    let is_repetition = |rest: &str| {
        let inside = rest.split_once('}').map_or("", |(inside, _)| inside);
        inside.starts_with(|it: char| it.is_ascii_digit()) && inside.bytes().all(|it| it.is_ascii_digit() || it == b',')
    };
    let (mut spelt, mut rest, mut class_start) = (String::new(), pattern.chars(), None);
    while let Some(character) = rest.next() {
        match (character, class_start) {
            ('\\', _) => match rest.next() {
                Some('Q') => {
                    let (quoted, after) = rest.as_str().split_once("\\E").unwrap_or((rest.as_str(), ""));
                    spelt += &regex::escape(quoted);
                    rest = after.chars();
                }
                Some(class @ ('d' | 'w' | 's' | 'D' | 'W' | 'S')) => {
                    let name = match class.to_ascii_lowercase() {
                        'd' => "digit",
                        'w' => "word",
                        _ => "space",
                    };
                    spelt += &format!("[[:{}{name}:]]", if class.is_ascii_uppercase() { "^" } else { "" });
                    if class_start.is_some() && rest.as_str().starts_with('-') {
                        spelt.push('\\');
                        spelt.extend(rest.next());
                    }
                }
                Some(angle @ ('<' | '>')) => spelt.push(angle),
                Some(letter @ ('p' | 'P' | 'x')) if rest.as_str().starts_with('{') => {
                    spelt.extend(
                        ['\\', letter].into_iter().chain(rest.by_ref().take_while(|it| *it != '}')).chain(['}']),
                    );
                }
                other => spelt.extend(['\\'].into_iter().chain(other)),
            },
            ('[', None) => {
                spelt.push('[');
                class_start = Some(spelt.len() + usize::from(rest.as_str().starts_with('^')));
            }
            ('[', Some(_)) if rest.as_str().starts_with(':') && rest.as_str().contains(":]") => {
                spelt.extend(['['].into_iter().chain(rest.by_ref().take_while(|it| *it != ']')).chain([']']));
            }
            (']', Some(start)) if spelt.len() > start => {
                spelt.push(']');
                class_start = None;
            }
            ('[' | '&' | '~', Some(_)) => spelt.extend(['\\', character]),
            ('{', None) if !is_repetition(rest.as_str()) => spelt += "\\{",
            _ => spelt.push(character),
        }
    }
    spelt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regular_expressions_mean_what_they_do_in_go() {
        for (pattern, text, expected) in [
            (r"^\d+$", "٣", false),
            (r"^[\w-.]+$", "a-b.c", true),
            (r"^{a}$", "{a}", true),
            (r"^[a&&b]{2}$", "&a", true),
            (r"^[[:alpha:][]+$", "a[", true),
            (r"^\Qa.b\E$", "axb", false),
        ] {
            assert_eq!(regex(pattern).unwrap().is_match(text), expected, "{pattern}");
        }
    }
}
