//! The draft of a request: only what the search has chosen, in one tree that is easy to change and to shrink.

use super::clues::{OBJECT, OLD_OBJECT};
use super::targets::Target;
use crate::kube::Operation;
use crate::source::{Text, hash};
use crate::yaml::{Node, Value};

#[derive(Clone, Debug)]
pub struct Case {
    pub target: usize,
    pub operation: Operation,
    /// A map of the roots that clues start from. Without an old object, an update changes nothing.
    pub draft: Node,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(Text),
    Item,
}

#[derive(Clone, Debug)]
pub enum Change {
    Set(Node),
    Remove,
    /// Adds an item to a list, before the one at an index.
    Insert(usize, Node),
    /// Fills a list to a length with its last item, or else with this one.
    Repeat(usize, Node),
}

/// Which item of each list on a path is changed.
#[derive(Clone, Copy, Debug)]
pub enum Which {
    First,
    Last,
    /// In the list at this depth, a new copy of the first item, which goes to the front or else to the back.
    Copy {
        depth: usize,
        in_front: bool,
    },
}

impl Step {
    pub fn key(&self) -> Option<&str> {
        if let Step::Key(key) = self { Some(key) } else { None }
    }
}

pub fn changed(node: &Node, path: &[Step], change: &Change, which: Which) -> Node {
    let mut items = node.items().to_vec();
    match (path, change) {
        (_, Change::Remove) if node.is_absent() => return node.clone(),
        ([Step::Key(key)], Change::Remove) => return node.without(key),
        ([Step::Key(key), ..], Change::Remove) if node.get(key).is_absent() => return node.clone(),
        ([Step::Key(key), rest @ ..], _) => return node.with(key, changed(node.get(key), rest, change, which)),
        ([Step::Item], Change::Remove) => drop(items.pop()),
        ([Step::Item, ..], Change::Remove) if items.is_empty() => {}
        ([Step::Item, rest @ ..], _) => {
            let (index, inner) = match which {
                Which::First => (0, which),
                Which::Last => (items.len().saturating_sub(1), which),
                Which::Copy { depth: 0, in_front } => {
                    let index = if in_front { 0 } else { items.len() };
                    let copy = items.first().cloned().or_else(|| (!rest.is_empty()).then(|| Node::map::<Text>([])));
                    items.splice(index..index, copy.into_iter().chain(items.is_empty().then_some(Node::NULL)));
                    (if in_front { 0 } else { items.len() - 1 }, Which::First)
                }
                Which::Copy { depth, in_front } => (0, Which::Copy { depth: depth - 1, in_front }),
            };
            match items.get_mut(index) {
                Some(item) => *item = changed(item, rest, change, inner),
                None => items.push(changed(&Node::NULL, rest, change, inner)),
            }
            items.iter_mut().filter(|item| item.is_absent()).for_each(|item| *item = Node::map::<Text>([]));
        }
        ([], Change::Set(value)) => return value.clone(),
        ([], Change::Remove) => return Node::NULL,
        ([], Change::Insert(index, item)) => items.insert(items.len().min(*index), item.clone()),
        ([], Change::Repeat(length, item)) => items.resize(*length, items.last().unwrap_or(item).clone()),
    }
    Node::list(items)
}

/// Maps are merged, lists item by item, and otherwise `over` counts.
pub fn merged(under: &Node, over: &Node) -> Node {
    match (&under.value, &over.value) {
        (Value::Map(_), Value::Map(entries)) => {
            entries.iter().fold(under.clone(), |map, it| map.with(&it.key, merged(under.get(&it.key), &it.value)))
        }
        (Value::List(below), Value::List(above)) => {
            let paired =
                above.iter().enumerate().map(|(at, it)| below.get(at).map_or(it.clone(), |under| merged(under, it)));
            Node::list(paired.chain(below.iter().skip(above.len()).cloned()))
        }
        _ if over.is_absent() => under.clone(),
        _ => over.clone(),
    }
}

/// The same for all nodes with the same data, in whatever order their keys are.
pub fn digest(node: &Node) -> u64 {
    match &node.value {
        Value::Map(entries) => {
            entries.iter().fold(1, |sum, it| sum.wrapping_add(hash((&it.key.value, digest(&it.value)))))
        }
        Value::List(items) => items.iter().fold(2, |before, item| hash((before, digest(item)))),
        Value::Str(text) => hash(text),
        _ => hash((node.as_bool(), node.as_number().map(f64::to_bits))),
    }
}

impl Case {
    pub fn with(&self, draft: Node) -> Case {
        Case { draft, ..*self }
    }

    /// As an update from an old object.
    pub fn updating(&self, old: &Node) -> Case {
        let old = if old.is_absent() { Node::map::<Text>([]) } else { old.clone() };
        Case { operation: Operation::Update, draft: self.draft.with(OLD_OBJECT, old), ..*self }
    }

    /// The same for another target, with its Pod moved to where that has it and less what that can't have.
    pub fn moved(&self, index: usize, targets: &[Target]) -> Case {
        let (from, to) = (&targets[self.target], &targets[index]);
        let object = |object: &Node| {
            let own =
                Node::map([("metadata", object.get("metadata").clone())].into_iter().filter(|(_, it)| it.is_map()));
            match (from.pod, to.pod) {
                _ if from.sent.name == to.sent.name => object.clone(),
                (Some(source), Some(destination)) => {
                    let pod = object.under(source);
                    let metadata = pod.get("metadata").without("name").without("namespace");
                    let parts = [("metadata", metadata), ("spec", pod.get("spec").without("ephemeralContainers"))];
                    let pod = Node::map(parts.into_iter().filter(|(_, part)| !part.entries().is_empty()));
                    let kept = own.get("metadata").without("labels").without("annotations");
                    let own = if source.is_empty() { own.with("metadata", kept) } else { own };
                    let rest = object.get("spec").entries().iter().filter(|it| {
                        let has = |spec: crate::kube::Schema| spec.field(&it.key).is_some();
                        !source.is_empty()
                            && !destination.is_empty()
                            && it.key.value != source[1]
                            && to.schema.child("spec").is_some_and(has)
                    });
                    let own = rest.fold(own, |own, it| own.with_at(&["spec", &it.key], it.value.clone()));
                    merged(&own, &Node::NULL.with_at(destination, pod))
                }
                _ if from.is_built_in || to.is_built_in => own,
                _ => object.clone(),
            }
        };
        let mut draft = self.draft.clone();
        for root in [OBJECT, OLD_OBJECT].into_iter().filter(|root| self.draft.get(root).is_present()) {
            draft = draft.with(root, object(self.draft.get(root)));
        }
        let operation = to.operations.iter().find(|it| **it == self.operation).or(to.operations.first());
        Case { target: index, operation: operation.copied().unwrap_or(self.operation), draft }
    }
}
