//! Kyverno's validation patterns: the anchors on keys and the operators in values.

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
    /// An ordering or a range.
    Compares(&'a str),
}

/// A string pattern: alternatives separated by `|`, each of terms separated by `&`.
pub fn alternatives(text: &str) -> Vec<Vec<Term<'_>>> {
    text.split('|').map(|alternative| alternative.split('&').map(|it| term(it.trim())).collect()).collect()
}

fn term(text: &str) -> Term<'_> {
    let is_bound = |bound: &str| {
        let number = bound.trim_start_matches('+').trim_end_matches(|unit: char| unit.is_ascii_alphabetic());
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    let is_range = (text.trim_start_matches('-').split_once('-'))
        .is_some_and(|(low, high)| is_bound(low.trim_end_matches('!')) && is_bound(high.trim_start_matches('-')));
    match text.strip_prefix('!') {
        _ if text.len() < 2 => Term::Is(text),
        Some(negated) => Term::IsNot(negated.trim()),
        None if is_range || text.starts_with(['<', '>']) => Term::Compares(text),
        None => Term::Is(text),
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
        let expected =
            [vec![Term::IsNot("a"), Term::Is("b-*")], vec![Term::Compares("1-5")], vec![Term::Compares("<=1Gi")]];
        assert_eq!(alternatives("!a & b-* | 1-5|<=1Gi"), expected);
    }
}
