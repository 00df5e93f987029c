//! Keeps a Secret's data out of the messages that policies make of it.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::eval::Admission;

const MASK: &str = "***";

/// The values of a request's Secret, in each spelling. Empty for any other object.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(admission: &Admission) -> Secrets {
        let objects =
            [&admission.object, &admission.old_object].into_iter().filter(|_| admission.kind.name == "Secret");
        let written = objects.flat_map(|it| it.get("data").children().chain(it.get("stringData").children()));
        let mut values: Vec<String> = Vec::new();
        for text in written.filter_map(|value| value.as_str()) {
            values.extend(
                BASE64_STANDARD.decode(text).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()),
            );
            values.push(text.to_owned());
        }
        values.retain(|value| !value.is_empty());
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Secrets(values)
    }

    /// Masks each value, and each word that is part of one unless the policy's own text has it too.
    pub fn mask(&self, message: &str, policy_text: &str) -> String {
        if self.0.is_empty() {
            return message.to_owned();
        }
        let message = self.0.iter().fold(message.to_owned(), |message, value| message.replace(value, MASK));
        let is_part = |word: &str| {
            let lowercase = word.to_lowercase();
            word.len() > 2
                && !policy_text.contains(word)
                && self.0.iter().any(|value| value.to_lowercase().contains(&lowercase))
        };
        let is_separator = |it: char| !it.is_alphanumeric();
        let masked = message.split_inclusive(is_separator).map(|piece| {
            let word = piece.trim_end_matches(is_separator);
            if is_part(word) { format!("{MASK}{}", &piece[word.len()..]) } else { piece.to_owned() }
        });
        masked.collect()
    }
}
