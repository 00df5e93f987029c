use std::fmt;

use crate::source::Text;

/// A case-sensitive test of a whole string.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Glob {
    Exact(Text),
    /// `*` is any run of characters and `?` is one character. There is no escaping.
    Pattern(Text),
}

impl Glob {
    pub fn new(text: &str) -> Glob {
        if Glob::has_wildcard(text) { Glob::Pattern(text.into()) } else { Glob::exact(text) }
    }

    pub fn exact(text: &str) -> Glob {
        Glob::Exact(text.into())
    }

    pub fn any() -> Glob {
        Glob::Pattern("*".into())
    }

    pub fn has_wildcard(text: &str) -> bool {
        text.contains(['*', '?'])
    }

    pub fn as_str(&self) -> &str {
        let (Glob::Exact(text) | Glob::Pattern(text)) = self;
        text
    }

    /// Whether every string fits, the empty one included.
    pub fn is_universal(&self) -> bool {
        matches!(self, Glob::Pattern(pattern) if pattern.bytes().all(|byte| byte == b'*'))
    }

    /// Whether every name fits, as with `*` and `?*`.
    pub fn fits_every_name(&self) -> bool {
        matches!(self, Glob::Pattern(pattern) if pattern.contains('*') && matches!(&*pattern.replace('*', ""), "" | "?"))
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Glob::Exact(exact) => exact == text,
            Glob::Pattern(pattern) => fits(pattern, text),
        }
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Only the latest star ever needs to take more.
    let mut after_star = None;
    loop {
        match pattern.next() {
            Some('*') if pattern.as_str().is_empty() => return true,
            Some('*') => {
                after_star = Some((pattern.clone(), text.clone()));
                continue;
            }
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == '?' || wanted == found => continue,
                _ => {}
            },
        }
        let Some((rest_of_pattern, rest_of_text)) = &mut after_star else { return false };
        if rest_of_text.next().is_none() {
            return false;
        }
        (pattern, text) = (rest_of_pattern.clone(), rest_of_text.clone());
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['*', rest @ ..], _) => (0..=text.len()).any(|taken| by_definition(rest, &text[taken..])),
            ([wanted, rest @ ..], [found, tail @ ..]) => {
                (*wanted == '?' || wanted == found) && by_definition(rest, tail)
            }
            _ => false,
        }
    }

    #[test]
    fn matching_agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let mut draw = |from: &[char]| (0..random.usize(0..7)).map(|_| from[random.usize(..from.len())]).collect();
            let (pattern, text): (Vec<char>, Vec<char>) = (draw(&['a', 'é', '*', '?']), draw(&['a', 'é']));
            let glob = Glob::new(&String::from_iter(&pattern));
            assert_eq!(glob.matches(&String::from_iter(&text)), by_definition(&pattern, &text), "{glob} on {text:?}");
        }
    }
}
