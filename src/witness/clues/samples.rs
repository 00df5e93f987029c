//! Values that fit a constant, a glob or a regular expression, and values that just miss.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::flow::As;
use super::{Note, Sort};
use crate::kube::Quantity;
use crate::lang::Glob;
use crate::lang::pattern::{Term, term};
use crate::yaml::{Node, Value};

const MAX_LENGTH: usize = 300;

pub fn notes(constant: &Node, how: As) -> Vec<Note> {
    match &constant.value {
        Value::Bool(value) => vec![Note::Is(Sort::Bool, value.to_string().into())],
        Value::Int(value) => bound(&value.to_string()),
        Value::Float(value) => bound(&value.to_string()),
        Value::Str(text) if how == As::Regex => of_regex(text),
        Value::Str(text) if text.len() > MAX_LENGTH => Vec::new(),
        Value::Str(text) if how == As::Part => vec![Note::Part(text.clone())],
        Value::Str(text) => {
            listed(text).iter().flat_map(|it| if how == As::Glob { of_glob(it) } else { of_text(it) }).collect()
        }
        _ => Vec::new(),
    }
}

/// A ConfigMap holds a list as JSON, or with commas.
fn listed(text: &str) -> Vec<String> {
    let separated = text.split(',').filter(|_| text.contains(',')).map(str::trim);
    serde_json::from_str(text).unwrap_or_else(|_| [text].into_iter().chain(separated).map(str::to_owned).collect())
}

pub fn of_term(term: Term) -> Vec<Note> {
    match term {
        Term::Is(text) | Term::IsNot(text) => of_wildcards(text),
        Term::Ordered(_, limit) => bound(limit),
        Term::Within(low, high) | Term::Outside(low, high) => [bound(low), bound(high)].concat(),
    }
}

fn is(text: &str) -> Note {
    Note::Is(Sort::Text, text.into())
}

fn bound(text: &str) -> Vec<Note> {
    let sort = if text.parse::<f64>().is_ok() { Sort::Number } else { Sort::Text };
    [Note::Is(sort, text.into())]
        .into_iter()
        .chain(neighbours(text).into_iter().map(|it| Note::Is(sort, it.into())))
        .collect()
}

/// The text with its last number one less and one more, and for a quantity also the next amounts.
fn neighbours(text: &str) -> Vec<String> {
    let through_digits = text.trim_end_matches(|it: char| !it.is_ascii_digit());
    let before = through_digits.trim_end_matches(|it: char| it.is_ascii_digit());
    let Ok(number) = through_digits[before.len()..].parse::<i64>() else { return Vec::new() };
    let unit = &text[through_digits.len()..];
    let numbers = [number.saturating_add(1), number - 1].into_iter().filter(|it| *it >= 0 || before.is_empty());
    let amount = Quantity::parse(text).filter(|_| !unit.is_empty()).and_then(Quantity::as_integer);
    let amounts = amount.into_iter().flat_map(|it| [it.saturating_add(1), it.saturating_sub(1)]);
    numbers.map(|number| format!("{before}{number}{unit}")).chain(amounts.map(|it| it.to_string())).collect()
}

fn of_text(text: &str) -> Vec<Note> {
    let flipped = if text.contains(char::is_uppercase) { text.to_lowercase() } else { text.to_uppercase() };
    let is_amount = text.trim_start_matches('v').starts_with(|it: char| it.is_ascii_digit());
    let numbers = if is_amount { neighbours(text) } else { Vec::new() };
    let texts = [format!("{text}x"), format!("x{text}"), text.replacen('.', "x", 1), flipped];
    let near = numbers.into_iter().chain(texts).filter(|it| it != text && !text.is_empty());
    [is(text)].into_iter().chain(near.map(|it| Note::Near(it.into()))).collect()
}

/// In a condition a string may also be a range.
fn of_glob(text: &str) -> Vec<Note> {
    match term(text) {
        range @ (Term::Within(..) | Term::Outside(..)) => of_term(range),
        _ => of_wildcards(text),
    }
}

fn of_wildcards(glob: &str) -> Vec<Note> {
    if !Glob::has_wildcard(glob) {
        return of_text(glob);
    } else if Glob::new(glob).fits_every_name() {
        return vec![is(super::PLAIN), Note::Near(glob.into())];
    }
    let bare = glob.replace('*', "").replace('?', "a");
    let cut = bare.char_indices().last().map_or("", |(at, _)| &bare[..at]);
    let near = [bare.clone(), cut.to_owned(), glob.replace('*', "a/b:c").replace('?', "aa")];
    let mut notes = of_text(&instance(glob));
    notes.splice(1..1, near.map(|it| Note::Near(it.into())));
    notes
}

pub fn instance(glob: &str) -> String {
    glob.replace(['*', '?'], "a")
}

fn of_regex(pattern: &str) -> Vec<Note> {
    let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).nest_limit(50).build();
    let Ok(hir) = parser.parse(pattern) else { return vec![Note::Part(pattern.into())] };
    let mut notes = Vec::new();
    for variant in 0..widest_choice(&hir).clamp(3, 24) {
        let mut text = String::new();
        spell(&hir, variant, &mut text);
        match variant {
            0 => {
                let cut = text.char_indices().last().map_or("", |(at, _)| &text[..at]);
                notes.extend([Note::Part(text.as_str().into()), Note::Near(cut.into())]);
                notes.extend(of_text(&text));
            }
            _ => notes.push(is(&text)),
        }
    }
    notes
}

fn widest_choice(hir: &Hir) -> usize {
    let own = if let HirKind::Alternation(choices) = hir.kind() { choices.len() } else { 1 };
    hir.kind().subs().iter().map(widest_choice).fold(own, usize::max)
}

/// Each variant takes other alternatives, characters and numbers of repetitions.
fn spell(hir: &Hir, variant: usize, text: &mut String) {
    match hir.kind() {
        _ if text.len() > MAX_LENGTH => {}
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(class) => {
            let has = |byte: &u8| match class {
                Class::Bytes(bytes) => bytes.iter().any(|it| (it.start()..=it.end()).contains(byte)),
                Class::Unicode(all) => all.iter().any(|it| (it.start()..=it.end()).contains(&char::from(*byte))),
            };
            let preferred = [b"a1A", b"z9Z", b"b0B"][variant % 3].iter().copied();
            let others = (0..95).map(|at| if variant.is_multiple_of(2) { b' ' + at } else { b'~' - at });
            text.extend(preferred.chain(others).find(has).map(char::from));
        }
        HirKind::Repetition(repetition) => {
            let (least, most) = (repetition.min, repetition.max);
            let times = [least.max(1), least, most.unwrap_or(least.saturating_add(2))][variant % 3];
            for _ in 0..times.min(most.unwrap_or(times)).min(MAX_LENGTH as u32) {
                let length = text.len();
                spell(&repetition.sub, variant, text);
                if text.len() == length {
                    break;
                }
            }
        }
        HirKind::Capture(capture) => spell(&capture.sub, variant, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| spell(part, variant, text)),
        HirKind::Alternation(choices) => {
            choices.get(variant % choices.len().max(1)).into_iter().for_each(|it| spell(it, variant, text))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regex_gets_instances_and_misses() {
        for pattern in [r"^v[0-9]+\.\d{2}(-rc|-beta)?$", "^([5-9][0-9]|100)%$", r"\bls\b", "^(?i)[^/]+/app$"] {
            let regex = crate::lang::regex(pattern).unwrap();
            let notes = of_regex(pattern);
            assert!(notes.iter().all(|note| !matches!(note, Note::Is(_, text) if !regex.is_match(text))), "{notes:?}");
            assert!(notes.iter().any(|note| matches!(note, Note::Near(text) if !regex.is_match(text))), "{notes:?}");
        }
    }

    #[test]
    fn a_bound_gets_its_neighbours() {
        assert_eq!(neighbours("2Ki"), ["3Ki", "1Ki", "2049", "2047"]);
        assert_eq!(neighbours("v1.0"), ["v1.1"]);
        assert_eq!(neighbours("0"), ["1", "-1"]);
    }
}
