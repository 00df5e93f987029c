//! What a patch does to a tree: it makes the fields that it changes unknown.

use crate::model::Header;
use crate::model::kustomization::{Change, ChangeEffect, Step, Target};
use crate::source::{Span, Spanned, Text};
use crate::yaml::{Entry, MAX_DEPTH, Node, Value};

/// The tree of a partial document: any map in it may have further keys.
pub fn opened(node: &Node) -> Node {
    match &node.value {
        Value::Map(entries) => {
            let entries = entries.iter().filter(|entry| !entry.key.starts_with('$'));
            let entries = entries.map(|entry| Entry { key: entry.key.clone(), value: opened(&entry.value) });
            Node { open: true, ..node.with_value(Value::Map(entries.collect())) }
        }
        // Items with names may be merged into a longer list.
        Value::List(items) => {
            let open = node.open || items.iter().any(|item| item.entry("name").is_some());
            Node { open, ..node.with_value(Value::List(items.iter().map(opened).collect())) }
        }
        // In a patch, null removes a field.
        Value::Null => node.with_value(Value::Unknown),
        _ => node.clone(),
    }
}

/// The changes that one document of a patch makes.
pub fn changes(patch: &Node, target: &Target) -> Vec<Change> {
    if patch.is_list() {
        return patch.items().iter().flat_map(|operation| json_changes(operation, target)).collect();
    }
    let named = || Target {
        kind: patch.get("kind").as_str().map(Text::from),
        name: patch.at("metadata.name").as_str().map(Text::from),
        ..Target::default()
    };
    let target = if target.is_given { target.clone() } else { named() };
    let mut paths = Vec::new();
    merge_paths(patch, &mut Vec::new(), &mut paths);
    let is_identity = |path: &Vec<Step>| match &path[..] {
        [Step::Key(key)] => key == "apiVersion" || key == "kind",
        [Step::Key(first), Step::Key(key)] if first == "metadata" => key == "name" || key == "namespace",
        [.., Step::Where(..), Step::Key(key)] => key == "name",
        _ => false,
    };
    let changed = paths.into_iter().filter(|path| !is_identity(path));
    changed.map(|path| Change { target: target.clone(), path, effect: ChangeEffect::Replace }).collect()
}

fn merge_paths(node: &Node, path: &mut Vec<Step>, paths: &mut Vec<Vec<Step>>) {
    let is_webhook_list = matches!(&path[..], [Step::Key(key)] if key == "webhooks");
    let steps: Option<Vec<(Step, &Node)>> = match &node.value {
        _ if node.open || node.entry("$patch").is_some() => None,
        Value::Map(entries) => {
            Some(entries.iter().map(|entry| (Step::Key(entry.key.value.clone()), &entry.value)).collect())
        }
        Value::List(items) if is_webhook_list => items
            .iter()
            .map(|item| Some((Step::Where("name".into(), item.get("name").as_str()?.into()), item)))
            .collect(),
        _ => None,
    };
    let Some(steps) = steps else {
        // A patch that deletes the whole object leaves it as it is wherever it is still used.
        return paths.extend((!path.is_empty()).then(|| path.clone()));
    };
    for (step, child) in steps {
        path.push(step);
        merge_paths(child, path, paths);
        path.pop();
    }
}

/// The keys of a JSON pointer.
fn pointer(node: &Node) -> Option<Vec<Text>> {
    let keys = node.as_str()?.strip_prefix('/')?.split('/').take(MAX_DEPTH);
    Some(keys.map(|key| key.replace("~1", "/").replace("~0", "~").into()).collect())
}

fn is_index(key: &str) -> bool {
    key == "-" || key.parse::<usize>().is_ok()
}

fn json_changes(operation: &Node, target: &Target) -> Vec<Change> {
    let name = operation.get("op").as_str().unwrap_or_default();
    let pointers = match name {
        "test" => &[][..],
        "move" => &["path", "from"],
        _ => &["path"],
    };
    let change = |key: &&str| {
        let mut keys = pointer(operation.get(key)).unwrap_or_else(|| vec!["spec".into()]);
        // Adding or removing an item moves the others, which later operations then count differently.
        let effect = match keys.pop_if(|last| name != "replace" && is_index(last)) {
            Some(last) if last == "-" => ChangeEffect::Extend,
            _ => ChangeEffect::Replace,
        };
        Change { target: target.clone(), path: keys.into_iter().map(Step::Key).collect(), effect }
    };
    pointers.iter().map(change).collect()
}

/// The partial documents that a JSON patch amounts to, one for each value that it sets.
pub fn json_fragments(patch: &Node, target: &Target) -> Vec<(Header, Node)> {
    let Some(kind) = &target.kind else { return Vec::new() };
    let Some(group) = target.group.as_deref().or(Header::only_group_of(kind)) else { return Vec::new() };
    let header = Header { group: group.into(), version: Text::default(), kind: kind.clone() };
    let fragment = |operation: &Node| {
        let (keys, value) = (pointer(operation.get("path"))?, operation.get("value"));
        let at = operation.get("path").span;
        let nested = keys.into_iter().rev().fold(opened(value), |inner, key| {
            let value = match is_index(&key) {
                true => Value::List([inner].into()),
                false => Value::Map([Entry { key: Spanned { value: key, span: at }, value: inner }].into()),
            };
            Node { open: true, ..Node::new(value, operation.span) }
        });
        (value.is_present() && operation.get("op").as_str() != Some("test")).then(|| (header.clone(), nested))
    };
    patch.items().iter().filter_map(fragment).collect()
}

/// The tree with what a change touches made unknown, or `None` if it touches nothing.
pub fn apply(node: &Node, path: &[Step], effect: &ChangeEffect) -> Option<Node> {
    let Some((step, rest)) = path.split_first() else {
        return Some(match effect {
            ChangeEffect::Extend if node.is_list() => Node { open: true, ..node.clone() },
            ChangeEffect::Rename(name) if node.as_str() == Some(name) => node.clone(),
            // An unknown name is judged by its text, which says nothing once the name is replaced.
            ChangeEffect::Replace | ChangeEffect::ReplaceExisting | ChangeEffect::Rename(_) => {
                Node::new(Value::Unknown, Span::at(node.span.start()))
            }
            _ => node.with_value(Value::Unknown),
        });
    };
    let creates = matches!(effect, ChangeEffect::Replace | ChangeEffect::Extend);
    match (&node.value, step) {
        (Value::Map(entries), Step::Key(key)) => {
            let mut entries = entries.to_vec();
            match entries.iter_mut().rev().find(|entry| entry.key.value == key) {
                Some(entry) => entry.value = apply(&entry.value, rest, effect)?,
                None if creates => {
                    let value = apply(&Node::new(Value::Null, Span::at(node.span.start())), rest, effect)?;
                    entries.push(Entry { key: Spanned { value: key.clone(), span: value.span }, value });
                }
                None => return None,
            }
            Some(node.with_value(Value::Map(entries.into())))
        }
        (Value::List(items), _) => {
            let is_meant = |index: usize, item: &Node| match step {
                Step::Key(key) => key.parse() == Ok(index),
                Step::Where(key, value) => item.get(key).as_str().is_none_or(|found| found == value),
                Step::Each => true,
            };
            let changed = |(index, item): (usize, &Node)| {
                is_meant(index, item).then(|| apply(item, rest, effect)).flatten().unwrap_or_else(|| item.clone())
            };
            let adds_item = creates && !items.iter().enumerate().any(|(index, item)| is_meant(index, item));
            let items = items.iter().enumerate().map(changed).collect();
            Some(Node { open: node.open || adds_item, ..node.with_value(Value::List(items)) })
        }
        (Value::Null, Step::Key(key)) if creates && !is_index(key) => {
            apply(&node.with_value(Value::Map([].into())), path, effect)
        }
        _ => creates.then(|| node.with_value(Value::Unknown)),
    }
}
