//! Drafts that put a request inside a scope, or just outside it.

use super::case::merged;
use super::clues::{Clues, OBJECT, USER};
use crate::kube::Operation;
use crate::kube::names::{is_dns_label, is_label_value, is_qualified_name};
use crate::scope::{Attribute, Bag, Request, Scope, Test, USUAL_USER};
use crate::yaml::{Node, parse_data};

const MAX_TESTS: usize = 24;

pub struct Seed {
    pub operation: Operation,
    pub draft: Node,
}

/// For a scope that no longer tests the kind.
pub fn inside(scope: &Scope, is_namespace: bool) -> Option<Seed> {
    let request = scope.assuming(true).example()?;
    let operation = Operation::parse(request.get(Attribute::Operation))?;
    Some(Seed { operation, draft: draft(&request, is_namespace)? })
}

/// For each test, one that passes it and one that fails it where the scope allows that.
pub fn variants(scope: &Scope, is_namespace: bool) -> Vec<Seed> {
    let mut tests: Vec<&Test> = Vec::new();
    for test in scope.tests().into_iter().filter(|test| !matches!(test, Test::Is(Attribute::Operation, _))) {
        tests.extend((tests.len() < MAX_TESTS && !tests.contains(&test)).then_some(test));
    }
    let goals = tests.into_iter().flat_map(|test| [Scope::Test(test.clone()), !Scope::Test(test.clone())]);
    goals.filter_map(|goal| inside(&scope.clone().intersect(goal), is_namespace)).collect()
}

/// `None` if the API server would refuse its names or labels.
fn draft(request: &Request, is_namespace: bool) -> Option<Node> {
    let mut draft = Node::map::<&str>([]);
    let placed = if is_namespace { "name" } else { "namespace" };
    for (attribute, usual, keys) in [
        (Attribute::Name, "example", &[OBJECT, "metadata", "name"][..]),
        (Attribute::Namespace, "default", &[OBJECT, "metadata", placed]),
        (Attribute::User, USUAL_USER, &[USER, "username"]),
    ] {
        match request.get(attribute) {
            text if text == usual || text.is_empty() => {}
            text if attribute == Attribute::Namespace && !is_dns_label(text) => return None,
            text => draft = draft.with_at(keys, text.into()),
        }
    }
    for bag in Bag::ALL {
        let entries = request.entries(bag).filter(|entries| !entries.is_empty());
        let Some(entries) = entries.map(|entries| entries.iter().cloned()) else { continue };
        let is_valid = |(key, value): (crate::source::Text, crate::source::Text)| {
            is_qualified_name(&key) && (bag == Bag::Annotations || is_label_value(&value))
        };
        let value = match bag {
            Bag::Groups | Bag::Roles | Bag::ClusterRoles => Node::list(entries.map(|(key, _)| key)),
            _ if !entries.clone().all(is_valid) => return None,
            _ => Node::map(entries.map(|(key, value)| (key, value.into()))),
        };
        draft = draft.with_at(&Clues::path_of(bag).split('.').collect::<Vec<_>>(), value);
    }
    Some(draft)
}

/// A Pod that meets the restricted level, which takes too many fields at once to be found by chance.
pub fn restricted(draft: &Node, pod: &[&str]) -> Node {
    const CONTAINER: &str = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}";
    const POD: &str = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}";
    let read = |text| parse_data(text).trees.first().map_or(Node::NULL, |tree| tree.root.without_spans());
    let containers = Node::list([read(CONTAINER)]);
    let spec = read(POD).with("containers", containers.clone()).with("initContainers", containers);
    merged(draft, &Node::NULL.with_at(&[&[OBJECT], pod, &["spec"]].concat(), spec))
}
