//! What kyverno-json's JMESPath has beyond Kyverno's: arithmetic operators and some functions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem::take;

use super::functions::Called;
use crate::lang::{Glob, Meter};
use crate::yaml::{Node, Value};

/// The name of each operator's function. No expression that the real engine accepts calls them.
const OPERATORS: [(&str, &str); 9] = [
    ("+", "__plus"),
    ("-", "__minus"),
    ("−", "__minus"),
    ("*", "__times"),
    ("×", "__times"),
    ("//", "__whole"),
    ("/", "__over"),
    ("÷", "__over"),
    ("%", "__rest"),
];

/// The text inside one pair of brackets, so far.
#[derive(Default)]
struct Level {
    done: String,
    /// The start of a call that still lacks its right operand.
    sum: Option<String>,
    product: Option<String>,
    operand: String,
}

impl Level {
    fn end_product(&mut self) -> String {
        let operand = take(&mut self.operand);
        self.product.take().map_or(operand.clone(), |start| format!("{start}{operand})"))
    }

    fn end_sum(&mut self) -> String {
        let product = self.end_product();
        self.sum.take().map_or(product.clone(), |start| format!("{start}{product})"))
    }

    fn separate(&mut self, separator: &str) {
        let sum = self.end_sum();
        self.done.extend([&sum, separator]);
    }
}

/// Rewrites `a + b` as a call, which the parser can read.
pub(super) fn without_operators(text: &str) -> Cow<'_, str> {
    const MAX_BYTES: usize = 16 * 1024;
    if text.len() > MAX_BYTES || !OPERATORS.iter().any(|(sign, _)| text.contains(sign)) {
        return text.into();
    }
    let (mut outer, mut level, mut rest, mut after_operand) = (Vec::new(), Level::default(), text, false);
    while let Some(first) = rest.chars().next() {
        let operator = OPERATORS.iter().find(|(sign, _)| rest.starts_with(sign));
        let (token, later) = rest.split_at(operator.map_or_else(|| token_length(rest, first), |it| it.0.len()));
        let is_additive = matches!(first, '+' | '-' | '−');
        let mut ends_operand = false;
        match (first, operator) {
            (_, Some((_, name))) if after_operand && is_additive => {
                level.sum = Some(format!("{name}({},", level.end_sum()))
            }
            (_, Some((_, name))) if after_operand => level.product = Some(format!("{name}({},", level.end_product())),
            (_, Some((_, name))) if is_additive && !later.starts_with(|it: char| it.is_ascii_digit()) => {
                let sign = format!("{name}(`0`,`1`)");
                level.operand = level.product.take().map_or(sign.clone(), |start| format!("{start}{sign})"));
                level.product = Some(format!("__times({},", level.end_product()));
            }
            ('(' | '[' | '{', _) => {
                level.operand += token;
                outer.push(take(&mut level));
            }
            (')' | ']' | '}', _) => {
                level.separate(token);
                let inside = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.operand += &inside.done;
                ends_operand = true;
            }
            ('|' | '&' | '<' | '>' | '=' | ',' | ':' | '?', _) => level.separate(token),
            ('!', _) if after_operand => level.separate(token),
            _ if token == "in" && after_operand => level.separate(" in "),
            _ => {
                level.operand += token;
                ends_operand = if first.is_whitespace() { after_operand } else { !matches!(first, '.' | '!' | '-') };
            }
        }
        (rest, after_operand) = (later, ends_operand);
    }
    level.separate("");
    if outer.is_empty() { level.done.into() } else { text.into() }
}

/// A quoted literal, a word, or one character.
fn token_length(text: &str, first: char) -> usize {
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '$';
    let mut is_escaped = false;
    let closes = |it: char| {
        let is_literal = take(&mut is_escaped);
        is_escaped = !is_literal && it == '\\';
        !is_literal && it == first
    };
    match first {
        '\'' | '"' | '`' => text[1..].find(closes).map_or(text.len(), |at| at + 2),
        _ if is_word(first) => text.find(|it| !is_word(it)).unwrap_or(text.len()),
        _ => first.len_utf8(),
    }
}

/// `None` also for a function that is not one of these.
pub(super) fn apply(name: &str, values: &[Node], meter: &Meter) -> Called {
    use Value::{Float, Int, List, Str};
    let shapes: Vec<&Value> = values.iter().map(|value| &value.value).collect();
    Ok(match (name, &shapes[..]) {
        (_, [_, _]) if name.starts_with("__") => {
            values[0].as_number().zip(values[1].as_number()).map(|(left, right)| {
                Node::from(match name {
                    "__plus" => left + right,
                    "__minus" => left - right,
                    "__times" => left * right,
                    "__over" => left / right,
                    "__whole" => (left / right).floor(),
                    _ => left % right,
                })
            })
        }
        // Only the index that `~name.` binds is an integer.
        ("at", [List(items), Int(index)]) => usize::try_from(*index).ok().and_then(|index| items.get(index)).cloned(),
        ("to_number", [Int(number)]) => Some((*number as f64).into()),
        ("concat", [Str(left), Str(right)]) => Some(format!("{left}{right}").into()),
        ("wildcard", [Str(pattern), Str(text)]) => Some(Glob::new(pattern).matches(text).into()),
        ("find_first" | "find_last", [Str(text), Str(part), bounds @ ..]) if bounds.len() <= 2 => {
            let bound =
                |index, default| values.get(index).map_or(Some(default), |it: &Node| Some(it.as_number()? as usize));
            bound(2, 0).zip(bound(3, text.len())).map(|(start, end)| {
                let within = text.get(start..end.min(text.len())).filter(|_| !part.is_empty());
                let found = within
                    .and_then(|it| if name == "find_first" { it.find(part.as_str()) } else { it.rfind(part.as_str()) });
                found.map_or(Node::NULL, |at| ((start + at) as f64).into())
            })
        }
        ("trim_left" | "trim_right", [Str(text)] | [Str(text), Str(_)]) => {
            let cut = values.get(1).and_then(Node::as_str).unwrap_or_default();
            let is_cut = |it: char| if cut.is_empty() { it.is_whitespace() } else { cut.contains(it) };
            Some(
                if name == "trim_left" { text.trim_start_matches(is_cut) } else { text.trim_end_matches(is_cut) }
                    .into(),
            )
        }
        ("pad_left" | "pad_right", [Str(text), Float(width)] | [Str(text), Float(width), Str(_)]) if *width >= 0.0 => {
            let (filler, missing) =
                (values.get(2).and_then(Node::as_str).unwrap_or(" "), (*width as usize).saturating_sub(text.len()));
            meter.spend(missing)?;
            let padded =
                |padding| if name == "pad_left" { format!("{padding}{text}") } else { format!("{text}{padding}") };
            (filler.len() <= 1).then(|| padded(filler.repeat(missing)).into())
        }
        ("from_items", [List(items)]) => {
            let pair = |item: &Node| match item.items() {
                [key, value] => Some((key.as_str()?.to_owned(), value.clone())),
                _ => None,
            };
            items.iter().map(pair).collect::<Option<BTreeMap<_, _>>>().map(Node::map)
        }
        ("zip", [_, ..]) if values.iter().all(Node::is_list) => {
            let length = values.iter().map(|list| list.items().len()).min().unwrap_or_default();
            Some(Node::list((0..length).map(|index| Node::list(values.iter().map(|list| list.items()[index].clone())))))
        }
        _ => None,
    })
}

/// `group_by`, given each item's key.
pub(super) fn grouped(items: &[Node], keys: &[Node]) -> Option<Node> {
    let mut groups: BTreeMap<&str, Vec<Node>> = BTreeMap::new();
    for (item, key) in items.iter().zip(keys) {
        groups.entry(key.as_str()?).or_default().push(item.clone());
    }
    Some(if items.is_empty() {
        Node::NULL
    } else {
        Node::map(groups.into_iter().map(|(key, all)| (key, Node::list(all))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_become_calls_and_nothing_else_changes() {
        assert_eq!(without_operators("a+b*c>`1`&&f(d-e)"), "__plus(a,__times(b,c))>`1`&&f(__minus(d,e))");
        assert_eq!(without_operators("a-b-c"), "__minus(__minus(a,b),c)");
        for text in ["a[*].b.* | *.c[-1:]", r"a[?b != 'x-y\'/' && !c][::-1]", "{a: \"b+c\", d: `-1`}", "a['-"] {
            assert_eq!(without_operators(text), text);
        }
    }
}
