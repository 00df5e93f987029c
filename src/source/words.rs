//! Pieces of messages.

use std::fmt::Display;

/// The candidate that `wrong` most likely misspells.
pub fn closest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lowercase = wrong.chars().map(narrowed).collect::<String>().to_lowercase();
    let allowed = (lowercase.len() / 4).clamp(1, 3);
    // Each edit brings or drops one letter at most, which rules out most candidates at once.
    let letters = |text: &str| text.chars().fold(0u32, |set, it| set | 1 << (u32::from(it) % 32));
    let own = letters(&lowercase);
    let has_its_letters =
        |other: &&str| !other.is_ascii() || (own ^ letters(other)).count_ones() as usize <= 2 * allowed;
    candidates
        .into_iter()
        .filter(|candidate| *candidate != wrong && candidate.len().abs_diff(lowercase.len()) <= allowed)
        .filter(has_its_letters)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// The ASCII character that a full-width one stands for.
fn narrowed(character: char) -> char {
    let ascii = ('！'..='～').contains(&character).then(|| char::from_u32(u32::from(character) - 0xfee0));
    ascii.flatten().unwrap_or(character)
}

/// What pasting may have left in a text that does not parse, and that is hard to see.
pub fn hidden_cause(text: &str) -> Option<&'static str> {
    if text.trim_start().starts_with("```") {
        Some("remove the Markdown fence around it")
    } else if text.contains(":\u{a0}")
        || text.contains("\u{a0}=")
        || text.contains("=\u{a0}")
        || text.contains("\n\u{a0}")
    {
        Some("it has a no-break space where a plain one belongs")
    } else {
        text.chars().any(|it| narrowed(it) != it).then_some("it has full-width characters, which may look like ASCII")
    }
}

/// "a, b and c", cut short after a handful.
pub fn and_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, "and")
}

/// "a, b or c", cut short after a handful.
pub fn or_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, "or")
}

fn list<T: Display>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    const SHOWN: usize = 8;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > SHOWN {
        let hidden = items.drain(SHOWN - 1..).count();
        items.push(format!("{hidden} more"));
    }
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} {conjunction} {last}", rest.join(", ")),
    }
}

/// Text in backticks.
pub fn code(text: impl Display) -> String {
    format!("`{text}`")
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with(['x', 's']) => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// With one space for each run of white space, and none at the ends.
pub fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `policy/rule`, or `policy` for one that has no rules.
pub fn rule_name(policy: &str, rule: &str) -> String {
    if rule.is_empty() { policy.to_owned() } else { format!("{policy}/{rule}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("exlcude", ["include", "exclude"]), Some("exclude"));
        assert_eq!(closest("POD", ["Pod"]), Some("Pod"));
        assert_eq!(closest("rules", ["targets"]), None);
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(and_list(["a", "b", "c"]), "a, b and c");
        assert_eq!(or_list(1..=10), "1, 2, 3, 4, 5, 6, 7 or 3 more");
    }
}
