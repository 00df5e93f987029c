//! `$(./../other)`, which copies one string of a pattern into another.

use super::Order;
use super::jmespath::clean_path;
use super::pattern::Key;
use crate::yaml::{Node, Value};

/// The error is the reference that leads nowhere.
pub fn resolve_references(root: &Node) -> Result<Node, String> {
    match root.any(&mut |node| node.as_str().is_some_and(|text| text.contains("$("))) {
        true => resolve(root, root, ""),
        false => Ok(root.clone()),
    }
}

/// Each string with a reference in it that leads nowhere, and that reference. One with a `\/` in a key is passed over.
pub fn unresolved_references(root: &Node) -> Vec<(&Node, &str)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), root)]);
    while let Some((path, node)) = pending.pop() {
        let references = node.as_str().unwrap_or_default().split(' ').filter_map(Reference::in_word);
        let mut lost =
            references.filter(|it| !it.is_escaped() && !it.text.contains('\\') && it.target(root, &path).is_none());
        found.extend(lost.next().map(|reference| (node, reference.text)));
        pending.extend(steps(node).map(|step| format!("{path}/{step}")).zip(node.children()));
    }
    found
}

fn steps(node: &Node) -> impl Iterator<Item = String> {
    let keys = node.entries().iter().map(|entry| Key::parse(&entry.key).name.to_owned());
    keys.chain((0..node.items().len()).map(|index| index.to_string()))
}

fn resolve(node: &Node, root: &Node, path: &str) -> Result<Node, String> {
    if let Some(text) = node.as_str() {
        let words = text.split(' ').map(|word| resolve_word(word, root, path));
        return Ok(node.with_value(Value::Str(words.collect::<Result<Vec<_>, _>>()?.join(" ").into())));
    }
    let children = steps(node).zip(node.children()).map(|(step, it)| resolve(it, root, &format!("{path}/{step}")));
    let mut children = children.collect::<Result<Vec<Node>, _>>()?.into_iter();
    Ok(node.map_children(|child| children.next().unwrap_or_else(|| child.clone())))
}

fn resolve_word(word: &str, root: &Node, path: &str) -> Result<String, String> {
    let Some(reference) = Reference::in_word(word) else { return Ok(word.to_owned()) };
    if reference.is_escaped() {
        return Ok(word.replace("\\$(", "$("));
    }
    let (Reference { before, text, after }, sign) = (reference, reference.split().0);
    let value = reference.target(root, path).and_then(|node| match node.as_number() {
        Some(number) => (!sign.is_empty()).then(|| number.to_string()),
        None => node.as_str().map(str::to_owned),
    });
    value.map(|value| format!("{before}{sign}{value}{after}")).ok_or_else(|| format!("`$({text})` leads to no string"))
}

#[derive(Clone, Copy)]
struct Reference<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

impl<'a> Reference<'a> {
    fn in_word(word: &'a str) -> Option<Reference<'a>> {
        let (before, rest) = word.split_once("$(")?;
        let (text, after) = rest.rsplit_once(')').filter(|(text, _)| !text.is_empty())?;
        Some(Reference { before, text, after })
    }

    fn is_escaped(self) -> bool {
        self.before.ends_with('\\')
    }

    /// Its operator and its path.
    fn split(self) -> (&'a str, &'a str) {
        let path = Order::strip(self.text).map(|(_, rest)| rest).or(self.text.strip_prefix('!')).unwrap_or(self.text);
        self.text.split_at(self.text.len() - path.len())
    }

    fn target<'n>(self, root: &'n Node, from: &str) -> Option<&'n Node> {
        let path = self.split().1;
        let absolute = clean_path(&if path.starts_with('/') { path.to_owned() } else { format!("{from}/{path}") });
        absolute.split('/').skip(1).try_fold(root, |node, step| {
            let entry = node.entries().iter().find(|entry| Key::parse(&entry.key).name == step);
            entry.map(|entry| &entry.value).or_else(|| node.items().get(step.parse::<usize>().ok()?))
        })
    }
}
