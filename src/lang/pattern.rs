//! Kyverno's validation patterns: the anchors on keys and the operators in values.

use super::Order;
use crate::source::{Span, Text};
use crate::yaml::{Entry, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// `(key)`: the rest applies only if this fits.
    Conditional,
    /// `=(key)`: must fit if it is there.
    Equality,
    /// `X(key)`: must not be there.
    Negation,
    /// `^(key)`: some item must fit.
    Existence,
    /// `<(key)`: the whole rule applies only if this fits.
    Global,
    /// `+(key)`: added by a mutation if it is missing.
    Add,
}

/// A key of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    pub anchor: Option<Anchor>,
    pub name: &'a str,
}

impl<'a> Key<'a> {
    pub fn parse(text: &'a str) -> Key<'a> {
        let anchored = text.trim().strip_suffix(')').and_then(|rest| rest.split_once('(')).and_then(|(sign, name)| {
            let anchor = match sign {
                "" => Anchor::Conditional,
                "=" => Anchor::Equality,
                "X" => Anchor::Negation,
                "^" => Anchor::Existence,
                "<" => Anchor::Global,
                "+" => Anchor::Add,
                _ => return None,
            };
            (!name.is_empty()).then_some(Key { anchor: Some(anchor), name })
        });
        anchored.unwrap_or(Key { anchor: None, name: text })
    }

    pub fn is_condition(self) -> bool {
        matches!(self.anchor, Some(Anchor::Conditional | Anchor::Global))
    }
}

/// One test of a string pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term<'a> {
    Is(&'a str),
    IsNot(&'a str),
    Ordered(Order, &'a str),
    /// `low-high`, both included.
    Within(&'a str, &'a str),
    /// `low!-high`.
    Outside(&'a str, &'a str),
}

/// A string pattern: alternatives separated by `|`, each of terms separated by `&`.
pub fn alternatives(text: &str) -> Vec<Vec<Term<'_>>> {
    text.split('|').map(|alternative| alternative.split('&').map(|it| term(it.trim())).collect()).collect()
}

pub fn term(text: &str) -> Term<'_> {
    let is_bound = |bound: &str| {
        let number =
            bound.strip_prefix(['+', '-']).unwrap_or(bound).trim_end_matches(|it: char| it.is_ascii_alphabetic());
        number.splitn(2, '.').all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let dash = text.bytes().skip(1).position(|byte| byte == b'-');
    let range = dash.map(|at| (&text[..=at], &text[at + 2..])).filter(|(_, high)| is_bound(high));
    match (Order::strip(text), text.strip_prefix('!'), range) {
        _ if text.len() < 2 => Term::Is(text),
        (Some((order, limit)), ..) => Term::Ordered(order, limit.trim()),
        (_, Some(negated), _) => Term::IsNot(negated.trim()),
        (.., Some((low, high))) if is_bound(low) => Term::Within(low, high),
        (.., Some((low, high))) if let Some(low) = low.strip_suffix('!').filter(|low| is_bound(low)) => {
            Term::Outside(low, high)
        }
        _ => Term::Is(text),
    }
}

/// A pattern whose maps have their keys in the order in which Kyverno tests them.
#[derive(Clone, Debug)]
pub enum Pattern {
    Map(Vec<Member>),
    List(Vec<Pattern>),
    Scalar(Node),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub anchor: Option<Anchor>,
    pub name: Text,
    pub pattern: Pattern,
    /// Its key, with its value if that is a scalar.
    pub span: Span,
}

impl Member {
    /// Whether it is among the keys that are tested first, and whose skips are weighed against each other.
    pub fn is_leading(&self) -> bool {
        self.anchor.is_some_and(|anchor| anchor != Anchor::Global)
    }
}

impl Pattern {
    pub fn read(node: &Node) -> Pattern {
        if node.is_list() {
            return Pattern::List(node.items().iter().map(Pattern::read).collect());
        } else if !node.is_map() {
            return Pattern::Scalar(node.clone());
        }
        let mut entries: Vec<&Entry> = node.entries().iter().rev().collect();
        entries.sort_by_key(|entry| &entry.key.value);
        entries.dedup_by_key(|entry| &entry.key.value);
        let members = entries.into_iter().map(|Entry { key, value }| {
            // Validation knows nothing of `+()`.
            let Key { anchor, name } = Some(Key::parse(key))
                .filter(|it| it.anchor != Some(Anchor::Add))
                .unwrap_or(Key { anchor: None, name: key });
            let is_scalar = !value.is_map() && !value.is_list() && value.span.start() >= key.span.end();
            let span = if is_scalar { key.span.to(value.span) } else { key.span };
            Member { anchor, name: name.into(), pattern: Pattern::read(value), span }
        });
        let (mut ordered, others): (Vec<Member>, Vec<Member>) = members.partition(Member::is_leading);
        let (anchored, plain): (Vec<Member>, Vec<Member>) =
            others.into_iter().partition(|member| member.anchor.is_some() || member.pattern.has_anchors());
        ordered.extend(anchored.into_iter().rev().chain(plain));
        Pattern::Map(ordered)
    }

    fn has_anchors(&self) -> bool {
        match self {
            Pattern::Map(members) => members.iter().any(|it| it.anchor.is_some() || it.pattern.has_anchors()),
            Pattern::List(items) => items.iter().any(Pattern::has_anchors),
            Pattern::Scalar(_) => false,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Pattern::Scalar(node) = self { node.as_str() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchors_are_told_from_plain_keys() {
        assert_eq!(Key::parse("=(hostPID)"), Key { anchor: Some(Anchor::Equality), name: "hostPID" });
        assert_eq!(Key::parse("x(hostPID)"), Key { anchor: None, name: "x(hostPID)" });
    }

    #[test]
    fn values_split_into_terms() {
        let expected = [
            vec![Term::IsNot("a"), Term::Is("b-*")],
            vec![Term::Within("1", "5")],
            vec![Term::Ordered(Order::AtMost, "1Gi")],
        ];
        assert_eq!(alternatives("!a & b-* | 1-5|<=1Gi"), expected);
    }
}
