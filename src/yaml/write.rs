//! Writes a whole tree as new YAML, which Kubernetes and our own reader both read back as the same data.

use super::edit::quoted;
use super::{Node, Value, has_unknowns, scalar};

/// The longest list that stays on one line.
const MAX_FLOW_WIDTH: usize = 72;
/// YAML wants a `?` before a longer key.
const MAX_KEY_LENGTH: usize = 1000;

/// One document, without a `---` line. What is absent or unknown is written as null.
pub fn to_yaml(node: &Node) -> String {
    let written = |is_wary| {
        let mut writer = Writer { text: String::new(), is_wary };
        writer.value(node, 0);
        writer.text
    };
    // Braces at the end of one string can make an action with what follows it.
    Some(written(false)).filter(|text| !has_unknowns(text)).unwrap_or_else(|| written(true))
}

struct Writer {
    text: String,
    /// Every `$` and `{` is escaped, not only those of a string that looks like a template.
    is_wary: bool,
}

impl Writer {
    /// Writes from the current column, which for an indented collection is `indent`, through the line break.
    fn value(&mut self, node: &Node, indent: usize) {
        if let Some(text) = self.literal(node) {
            self.text.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                self.pad(if line.is_empty() { 0 } else { indent.max(2) });
                self.text.extend([line, "\n"]);
            }
        } else if let Some(line) = self.inline(node) {
            self.text.extend([&line, "\n"]);
        } else {
            self.members(node, indent);
        }
    }

    fn members(&mut self, node: &Node, indent: usize) {
        for (index, item) in node.items().iter().enumerate() {
            self.pad(if index == 0 { 0 } else { indent });
            self.text.push_str("- ");
            self.value(item, indent + 2);
        }
        for (index, entry) in node.entries().iter().enumerate() {
            self.pad(if index == 0 { 0 } else { indent });
            match self.string(&entry.key, false) {
                key if key.len() > MAX_KEY_LENGTH => self.text.push_str(&format!("? {key}\n{:indent$}:", "")),
                key => self.text.extend([&key, ":"]),
            }
            if entry.value.children().next().is_some() && self.inline(&entry.value).is_none() {
                self.text.push('\n');
                self.pad(indent + 2);
            } else {
                self.text.push(' ');
            }
            self.value(&entry.value, indent + 2);
        }
    }

    fn pad(&mut self, width: usize) {
        self.text.extend(std::iter::repeat_n(' ', width));
    }

    /// The text of a string of several lines that a literal block keeps exactly.
    fn literal<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.as_str().filter(|text| {
            let body = text.strip_suffix('\n').unwrap_or(text);
            body.contains('\n')
                && body.trim() == body
                && body.split('\n').all(|line| line.trim_end() == line && !line.contains(needs_escape))
                && !self.looks_templated(text)
        })
    }

    /// `None` for a collection that takes lines of its own.
    fn inline(&self, node: &Node) -> Option<String> {
        match &node.value {
            Value::Map(entries) => entries.is_empty().then(|| "{}".to_owned()),
            Value::List(items) => {
                let flow = |item: &Node| {
                    (!item.is_map() && !item.is_list() && self.literal(item).is_none()).then(|| self.scalar(item, true))
                };
                let line = format!("[{}]", items.iter().map(flow).collect::<Option<Vec<_>>>()?.join(", "));
                (line.len() <= MAX_FLOW_WIDTH).then_some(line)
            }
            _ => Some(self.scalar(node, false)),
        }
    }

    fn scalar(&self, node: &Node, in_flow: bool) -> String {
        match &node.value {
            Value::Str(text) => self.string(text, in_flow),
            Value::Bool(value) => value.to_string(),
            Value::Int(value) => value.to_string(),
            Value::Float(value) if value.is_finite() => format!("{value:?}"),
            _ => "null".to_owned(),
        }
    }

    fn string(&self, text: &str, in_flow: bool) -> String {
        if self.looks_templated(text) {
            quoted(text, true).replace('$', "\\x24").replace('{', "\\x7b")
        } else if is_plain(text) && !(in_flow && text.contains([',', '[', ']', '{', '}', ':', '?'])) {
            text.to_owned()
        } else if text.contains(['"', '\\']) && !text.contains(needs_escape) {
            format!("'{}'", text.replace('\'', "''"))
        } else {
            quoted(text, true)
        }
    }

    fn looks_templated(&self, text: &str) -> bool {
        text.contains(['$', '{']) && (self.is_wary || has_unknowns(text))
    }
}

pub(super) fn needs_escape(character: char) -> bool {
    character.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character)
}

/// Of what starts with a digit only the likes of `500m` are, since YAML 1.1 also has dates and numbers to base 60.
fn is_plain(text: &str) -> bool {
    let is_quantity = !text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.starts_with(|first: char| {
        first.is_alphabetic() || "/(_^".contains(first) || first.is_ascii_digit() && is_quantity
    }) && text.trim_end_matches(':').trim_end() == text
        && !text.contains(needs_escape)
        && ![": ", " #", "{{"].iter().any(|mark| text.contains(mark))
        && scalar::resolve(text).is_none()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_reads_as_if_written_by_hand() {
        let rule = json!({"apiGroups": ["", "apps"], "expression": "a &&\n  b", "message": "use ${HOME}", "x": {}});
        let node = Node::from(&json!({"on": ["1.0", "2001-01-01", "500m", 1.5], "rules": [rule], "test": "!has(a.b)"}));
        let expected = r#""on": ["1.0", "2001-01-01", 500m, 1.5]
rules:
  - apiGroups: ["", apps]
    expression: |-
      a &&
        b
    message: "use \x24\x7bHOME}"
    x: {}
test: "!has(a.b)"
"#;
        assert_eq!(to_yaml(&node), expected);
    }

    fn text(random: &mut Rng) -> String {
        const PIECES: &str = "a|b c|\n|\n| |\t|\r|:|#|-|---|?|,|[|]|{|}|{{|}}| .x|end|{%| if |%}|$|${|AB|$(|)|'|\"|\\|`|\
            no|~|0|1|.|e|x|_|*|&|!|%|@|>|é|\u{85}|\u{a0}|\u{feff}|\u{ffff}";
        let pieces: Vec<&str> = PIECES.split('|').collect();
        let times = if random.u8(..) == 0 { 600 } else { 1 };
        (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>().repeat(times)
    }

    fn tree(random: &mut Rng, depth: usize) -> Node {
        let members = 0..random.usize(..4);
        match random.usize(..if depth == 0 { 8 } else { 16 }) {
            0 => Node::NULL,
            1 => random.bool().into(),
            2 => i64::from(random.i32(..)).into(),
            3 => (random.f64() * 10f64.powi(random.i32(-20..20))).into(),
            4..8 => text(random).into(),
            8..11 => Node::list(members.map(|_| tree(random, depth - 1))),
            _ => Node::map(members.map(|_| (text(random), tree(random, depth - 1)))),
        }
    }

    #[test]
    fn what_is_written_is_read_back_the_same() {
        let mut random = Rng::with_seed(1);
        for _ in 0..5000 {
            let node = Node::map([("root", tree(&mut random, 3))]);
            let written = to_yaml(&node);
            let stream = crate::yaml::parse(&written, &|_| true);
            assert!(stream.problems.is_empty(), "{:?} in\n{written}", stream.problems);
            assert!(stream.trees[0].root.is_same_as(&node), "{} was written as\n{written}", node.to_json());
        }
    }
}
