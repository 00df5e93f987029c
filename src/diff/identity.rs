//! Digests that stay the same when only layout, the order of keys or a message changes.

use crate::model::Document;
use crate::source::hash;
use crate::yaml::{Node, Value, has_unknowns};

/// Keys that decide no verdict, in the maps that a policy's own schema describes.
const WORDING: [&str; 4] = ["message", "messageExpression", "reason", "caBundle"];
/// Below these the keys are those of a user's objects.
const USER_DATA: [&str; 7] = ["pattern", "anyPattern", "value", "parameters", "data", "matchLabels", "annotations"];

/// Of a part of a document. Where a template decides something, its text counts too.
pub fn digest(node: &Node, document: &Document) -> u64 {
    let templated = (!node.is_fully_known()).then(|| compact(document.file.slice(node.span), "#"));
    hash((of_data(node, "", false), templated))
}

/// Of the template's actions in a document's body, and of its file's branches. `None` if it has none.
pub fn templating(document: &Document) -> Option<u64> {
    let is_branch = |line: &&str| {
        let action = line.trim_start().strip_prefix("{{").map(|rest| rest.trim_start_matches(['-', ' ']));
        action.is_some_and(|action| ["if ", "else", "range ", "with "].iter().any(|word| action.starts_with(word)))
    };
    let body = document.root().entry("spec").or(document.root().entry("webhooks")).map(|entry| &entry.value);
    let inside = body.filter(|body| !body.is_fully_known()).map_or("", |body| document.file.slice(body.span));
    let text = document.file.text();
    let starts = memchr::memmem::find_iter(text.as_bytes(), "\n{{").map(|at| at + 1);
    let branches = [0].into_iter().chain(starts).filter_map(|at| text[at..].lines().next()).filter(is_branch);
    let lines = inside.lines().filter(|line| has_unknowns(line) && !line.trim_start().starts_with("message:"));
    let actions: Vec<String> = lines.chain(branches).map(|line| compact(line, "#")).collect();
    (!actions.is_empty()).then(|| hash(actions))
}

pub fn of_data(node: &Node, key: &str, is_data: bool) -> u64 {
    let is_data = is_data || USER_DATA.contains(&key);
    match &node.value {
        Value::Map(entries) => {
            let counted =
                entries.iter().filter(|it| is_data || !WORDING.contains(&it.key.as_str()) && !it.value.is_absent());
            counted.fold(1, |sum, it| sum.wrapping_add(hash((&it.key.value, of_data(&it.value, &it.key, is_data)))))
        }
        Value::List(items) => items.iter().fold(2, |before, item| hash((before, of_data(item, key, is_data)))),
        Value::Str(text) => match key {
            "expression" if !is_data => hash(compact(text, "//")),
            "jmesPath" | "list" if !is_data => hash(compact(text, "")),
            "rego" | "libs" if !is_data => {
                hash(text.lines().map(|line| compact(line, "#")).filter(|line| !line.is_empty()).collect::<Vec<_>>())
            }
            _ => hash(
                crate::lang::jmespath::sole_variable(text)
                    .map_or(text.to_string(), |it| format!("{{{{{}}}}}", compact(it, ""))),
            ),
        },
        _ => hash((node.as_bool(), node.as_number().map(f64::to_bits))),
    }
}

/// Code without its comments, and with a space only where two words would else run together.
fn compact(code: &str, comment: &str) -> String {
    let (mut compacted, mut quote, mut has_space) = (String::new(), None, false);
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut rest = code.chars();
    loop {
        if quote.is_none() && !comment.is_empty() && rest.as_str().starts_with(comment) {
            has_space = rest.any(|character| character == '\n');
        }
        match (rest.next(), quote) {
            (None, _) => return compacted,
            (Some('\\'), Some(_)) => compacted.extend(['\\'].into_iter().chain(rest.next())),
            (Some(character), Some(open)) => {
                compacted.push(character);
                quote = quote.filter(|_| character != open);
            }
            (Some(character), None) if character.is_whitespace() => has_space = true,
            (Some(character), None) => {
                let joins_words = std::mem::take(&mut has_space) && is_word(character) && compacted.ends_with(is_word);
                compacted.extend(joins_words.then_some(' ').into_iter().chain([character]));
                quote = "'\"`".contains(character).then_some(character);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_layout_and_comments_are_dropped_from_code() {
        assert_eq!(compact("a  in\n [ 'x // y', \"\\\" z\" ] // note\n  && b", "//"), "a in['x // y',\"\\\" z\"]&&b");
    }
}
