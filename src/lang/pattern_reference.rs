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

fn resolve(node: &Node, root: &Node, path: &str) -> Result<Node, String> {
    if let Some(text) = node.as_str() {
        let words = text.split(' ').map(|word| resolve_word(word, root, path));
        return Ok(node.with_value(Value::Str(words.collect::<Result<Vec<_>, _>>()?.join(" ").into())));
    }
    let keys = node.entries().iter().map(|entry| Key::parse(&entry.key).name.to_owned());
    let steps = keys.chain((0..node.items().len()).map(|index| index.to_string()));
    let children = steps.zip(node.children()).map(|(step, child)| resolve(child, root, &format!("{path}/{step}")));
    let mut children = children.collect::<Result<Vec<Node>, _>>()?.into_iter();
    Ok(node.map_children(|child| children.next().unwrap_or_else(|| child.clone())))
}

fn resolve_word(word: &str, root: &Node, path: &str) -> Result<String, String> {
    let parts = word.split_once("$(").and_then(|(before, rest)| Some((before, rest.rsplit_once(')')?)));
    let Some((before, (reference, after))) = parts.filter(|(_, (reference, _))| !reference.is_empty()) else {
        return Ok(word.to_owned());
    };
    if before.ends_with('\\') {
        return Ok(word.replace("\\$(", "$("));
    }
    let target = Order::strip(reference).map(|(_, rest)| rest).or(reference.strip_prefix('!')).unwrap_or(reference);
    let sign = &reference[..reference.len() - target.len()];
    let absolute = clean_path(&if target.starts_with('/') { target.to_owned() } else { format!("{path}/{target}") });
    let found = absolute.split('/').skip(1).try_fold(root, |node, step| {
        let entry = node.entries().iter().find(|entry| Key::parse(&entry.key).name == step);
        entry.map(|entry| &entry.value).or_else(|| node.items().get(step.parse::<usize>().ok()?))
    });
    let text = found.and_then(|node| match node.as_number() {
        Some(number) => (!sign.is_empty()).then(|| number.to_string()),
        None => node.as_str().map(str::to_owned),
    });
    text.map(|text| format!("{before}{sign}{text}{after}"))
        .ok_or_else(|| format!("`$({reference})` leads to no string"))
}
