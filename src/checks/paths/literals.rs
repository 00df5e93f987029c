//! Literals that functions parse: regular expressions, quantities and durations.

use regex_syntax::ast::{self, ErrorKind};

use crate::kube::Quantity;

/// Why a function can't use this text as its first argument.
pub fn fault(function: &str, text: &str) -> Option<String> {
    match function {
        "matches" | "find" | "findAll" | "regex_match" | "regex_replace_all" | "regex_replace_all_literal" => {
            regex_fault(text).map(|fault| format!("this is no regular expression of RE2: {fault}"))
        }
        "quantity" => Quantity::parse(text)
            .is_none()
            .then(|| "this is no quantity: the units are such as `m`, `M` and `Mi`".into()),
        "duration" => text.contains(['d', 'w', 'y']).then(|| "a duration has no unit above `h`".into()),
        _ => None,
    }
}

pub const MILLIBYTES: (&str, &str) = ("`m` stands for thousandths of a byte here", "for megabytes, write `Mi` or `M`");

pub fn is_in_bytes(field: &str) -> bool {
    matches!(field, "memory" | "storage" | "ephemeral-storage" | "sizeLimit")
}

pub fn is_millibytes(field: &str, value: &str) -> bool {
    is_in_bytes(field) && value.strip_suffix('m').is_some_and(|number| number.parse::<u32>().is_ok_and(|it| it > 0))
}

pub fn is_anchored_regex(text: &str) -> bool {
    text.starts_with('^') && (text.ends_with('$') || text.contains(['[', '*']))
}

/// Only the errors that RE2 shares with Rust's parser.
fn regex_fault(pattern: &str) -> Option<ErrorKind> {
    let kind = ast::parse::Parser::new().parse(pattern).err().filter(|_| !pattern.contains("\\Q"))?.kind().clone();
    let is_shared = match kind {
        ErrorKind::GroupUnclosed
        | ErrorKind::GroupUnopened
        | ErrorKind::UnsupportedLookAround
        | ErrorKind::ClassRangeInvalid => true,
        ErrorKind::RepetitionMissing => pattern.starts_with(['*', '+']),
        ErrorKind::ClassUnclosed => !pattern.contains(']'),
        _ => false,
    };
    is_shared.then_some(kind)
}
