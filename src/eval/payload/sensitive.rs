//! The values that a plan or a state marks as sensitive.

use std::collections::{HashMap, HashSet};

use crate::source::{SourceFile, Span};
use crate::yaml::{Entry, Node, Value};

/// A secret of this many bytes is also looked for inside longer strings.
const PREFIX: usize = 4;

/// The places of the marked values, and of their copies, which a plan does not always mark.
#[derive(Debug, Default)]
pub struct Sensitive(HashSet<Span>);

#[derive(Default)]
struct Secrets<'a> {
    spans: HashSet<Span>,
    short: HashSet<&'a str>,
    by_prefix: HashMap<&'a [u8], HashSet<&'a str>>,
    /// By their bits. Small ones are everywhere, and say nothing.
    numbers: HashSet<u64>,
}

impl Sensitive {
    pub fn find(payload: &Node) -> Sensitive {
        let mut secrets = Secrets::default();
        payload.walk(&mut |node| secrets.add_marked(node));
        if !secrets.spans.is_empty() {
            secrets.add_copies(payload);
        }
        Sensitive(secrets.spans)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn redact(&self, node: &Node) -> Node {
        match self.0.contains(&node.span) {
            true => node.with_value(Value::Str("(sensitive)".into())),
            false => node.map_children(|child| self.redact(child)),
        }
    }

    /// The file with asterisks for these values. Every other byte stays in its place.
    pub fn mask(&self, file: &SourceFile) -> SourceFile {
        let mut bytes = file.text().as_bytes().to_vec();
        for span in &self.0 {
            let value = bytes.get_mut(span.range()).unwrap_or_default();
            value.iter_mut().filter(|byte| !matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b'*');
        }
        file.with_text(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl<'a> Secrets<'a> {
    fn add_marked(&mut self, node: &'a Node) {
        if !node.is_map() {
            return;
        }
        for (value, marks) in [
            ("before", "before_sensitive"),
            ("after", "after_sensitive"),
            ("values", "sensitive_values"),
            ("value", "sensitive"),
            ("default", "sensitive"),
        ] {
            self.add(node.get(value), node.get(marks));
        }
        // Only the configuration says which variables are sensitive.
        for (given, declared, value) in [
            ("variables", "configuration.root_module.variables", "value"),
            ("expressions", "module.variables", "constant_value"),
        ] {
            for Entry { key, value: variable } in node.at(declared).entries() {
                self.add(node.get(given).get(key).get(value), variable.get("sensitive"));
            }
        }
    }

    /// `marks` has the shape of the value, with `true` for what is sensitive.
    fn add(&mut self, value: &'a Node, marks: &Node) {
        if !value.is_present() {
            return;
        }
        marks.entries().iter().for_each(|entry| self.add(value.get(&entry.key), &entry.value));
        value.items().iter().zip(marks.items()).for_each(|(item, marks)| self.add(item, marks));
        if marks.as_bool() == Some(true) {
            self.spans.insert(value.span);
            value.walk(&mut |part| {
                self.numbers.extend(part.as_number().filter(|it| it.abs() >= 1000.0).map(f64::to_bits));
                let Some(text) = part.as_str().filter(|text| !text.is_empty()) else { return };
                match text.as_bytes().get(..PREFIX) {
                    Some(prefix) => self.by_prefix.entry(prefix).or_default().insert(text),
                    None => self.short.insert(text),
                };
            });
        }
    }

    fn add_copies(&mut self, node: &Node) {
        let holds_secret = |text: &str| {
            let starts_secret = |(at, prefix)| {
                let mut secrets = self.by_prefix.get(prefix).into_iter().flatten();
                secrets.any(|secret| text.as_bytes()[at..].starts_with(secret.as_bytes()))
            };
            self.short.contains(text) || text.as_bytes().windows(PREFIX).enumerate().any(starts_secret)
        };
        if node.as_str().is_some_and(holds_secret)
            || node.as_number().is_some_and(|it| self.numbers.contains(&it.to_bits()))
        {
            self.spans.insert(node.span);
        }
        // Nothing sensitive can go into what names a resource, so a likeness there is by chance.
        let is_resource = node.get("address").is_present() && node.get("mode").is_present();
        let names_it = |entry: &&Entry| is_resource && matches!(entry.key.as_str(), "address" | "type" | "name");
        let values = node.entries().iter().filter(|entry| !names_it(entry)).map(|entry| &entry.value);
        values.chain(node.items()).for_each(|child| self.add_copies(child));
    }
}
