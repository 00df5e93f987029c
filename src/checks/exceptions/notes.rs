//! What people note on an exception, in its annotations, labels and properties.

use crate::config::ExceptionSettings;
use crate::model::{Document, Object};
use crate::yaml::{Entry, Node};

const OWNER_KEYS: [&str; 7] = ["owner", "owners", "ownedby", "team", "contact", "maintainer", "requestedby"];

/// The fields that may hold a certain piece of information.
pub(super) struct Notes<'a> {
    pub values: Vec<&'a Node>,
    /// A template or a patch may add another.
    pub open: bool,
}

impl<'a> Notes<'a> {
    /// `endings` are the ends of keys, in lower case and without punctuation.
    pub fn of(document: &'a Document, configured: Option<&str>, endings: &[&str]) -> Notes<'a> {
        let is_wanted = |entry: &&Entry| is_key(&entry.key, configured, endings);
        let maps = ["metadata.annotations", "metadata.labels", "spec.properties"].map(|path| document.root().at(path));
        let values = maps.iter().flat_map(|map| map.entries()).filter(is_wanted).map(|entry| entry.value.certain());
        Notes { values: values.collect(), open: maps.iter().any(|map| map.open || map.is_unknown()) }
    }

    /// What they say, as one text.
    pub fn stated(&self, document: &Document) -> Option<String> {
        let texts = self.values.iter().map(|node| node.as_str().unwrap_or(document.file.slice(node.span)).trim());
        let mut texts: Vec<&str> = texts.filter(|text| !is_placeholder(text)).collect();
        texts.dedup();
        (!texts.is_empty()).then(|| texts.join("; "))
    }
}

fn is_key(key: &str, configured: Option<&str>, endings: &[&str]) -> bool {
    let letters = key.bytes().rev().filter(u8::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase());
    Some(key) == configured || endings.iter().any(|ending| letters.clone().take(ending.len()).eq(ending.bytes().rev()))
}

pub(super) fn is_exception(document: &Document) -> bool {
    matches!(document.object, Object::Exception(_) | Object::CelException(_))
}

pub(super) fn is_placeholder(text: &str) -> bool {
    matches!(&*text.trim().to_lowercase(), "" | "todo" | "tbd" | "fixme" | "n/a" | "-")
}

pub fn is_owner_key(key: &str, configured: Option<&str>) -> bool {
    is_key(key, configured, &OWNER_KEYS)
}

pub fn owner_of(document: &Document, settings: &ExceptionSettings) -> Option<String> {
    Notes::of(document, settings.owner_key.as_deref(), &OWNER_KEYS).stated(document)
}
