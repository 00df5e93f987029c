//! Makes a case as small and as plain as it can be while something still holds of it.

use super::case::Case;
use super::clues::{OLD_OBJECT, PLAIN};
use super::targets::Target;
use super::values::ODD;
use crate::kube::Operation;
use crate::yaml::Node;

const MAX_TRIES: usize = 600;

pub fn has_odd(draft: &Node) -> bool {
    draft.any(&mut |node| node.style == ODD)
}

pub fn without_odd(draft: &Node) -> Node {
    if draft.style == ODD { PLAIN.into() } else { draft.map_children(without_odd) }
}

/// Less is simpler: first by the operation and the target, and then by the size.
pub fn weight(case: &Case, targets: &[Target]) -> (bool, bool, usize, usize) {
    let mut nodes = 0;
    case.draft.walk(&mut |_| nodes += 1);
    let is_debugged = case.draft.at("object.spec.ephemeralContainers").is_present();
    let is_plain = case.operation == Operation::Create && targets[case.target].subresource.is_empty() && !is_debugged;
    (!is_plain, targets[case.target].pod.is_some_and(|keys| !keys.is_empty()), nodes, case.target)
}

/// The same case with other operations and for earlier targets.
pub fn relatives(case: &Case, targets: &[Target]) -> Vec<Case> {
    let created = Case { operation: Operation::Create, ..case.with(case.draft.without(OLD_OBJECT)) };
    let is_alike = |index: &usize| targets[*index].family == targets[case.target].family;
    let earlier = || (0..case.target).filter(is_alike).take(3);
    let own = (case.operation != Operation::Create).then(|| created.moved(case.target, targets));
    earlier()
        .map(|it| created.moved(it, targets))
        .chain(own)
        .chain(earlier().map(|it| case.moved(it, targets)))
        .collect()
}

pub fn shrunk(case: &Case, holds: &mut impl FnMut(&Case) -> bool) -> Case {
    let (mut case, mut tries) = (case.clone(), 0..MAX_TRIES);
    loop {
        let (before, mut index) = (tries.start, 0);
        let mut has_shrunk = false;
        while let Some(draft) = simpler(&case.draft, &mut index.clone()).filter(|_| tries.next().is_some()) {
            match case.with(draft) {
                smaller if holds(&smaller) => (case, has_shrunk) = (smaller, true),
                _ => index += 1,
            }
        }
        if !has_shrunk || tries.start == before {
            return case;
        }
    }
}

/// The tree with the simplification that comes after `skipped` others: a member removed, or an odd string made plain.
fn simpler(node: &Node, skipped: &mut usize) -> Option<Node> {
    let mut is_due = || std::mem::replace(skipped, skipped.saturating_sub(1)) == 0;
    if node.style == ODD {
        return is_due().then(|| PLAIN.into());
    }
    let others = |index| node.items().iter().enumerate().filter(move |(at, _)| *at != index).map(|(_, it)| it.clone());
    if let Some(index) = (0..node.children().count()).find(|_| is_due()) {
        return Some(node.entries().get(index).map_or_else(|| Node::list(others(index)), |it| node.without(&it.key)));
    }
    let (index, child) =
        node.children().enumerate().find_map(|(index, child)| Some((index, simpler(child, skipped)?)))?;
    let mut indices = 0..;
    Some(node.map_children(|old| if indices.next() == Some(index) { child.clone() } else { old.clone() }))
}
