use fastrand::Rng;

use super::*;
use crate::kube::Kind;

fn pick<'a>(random: &mut Rng, from: &[&'a str]) -> &'a str {
    from[random.usize(..from.len())]
}

fn random_scope(random: &mut Rng, depth: usize, with_unknown: bool) -> Scope {
    let parts = |random: &mut Rng| -> Vec<Scope> {
        (0..random.usize(1..4)).map(|_| random_scope(random, depth - 1, with_unknown)).collect()
    };
    match random.usize(if depth == 0 { 3..12 } else { 0..5 }) {
        0 => Scope::all(parts(random)),
        1 => Scope::any(parts(random)),
        2 => !Scope::all(parts(random)),
        3 | 4 => Scope::fits(Attribute::Namespace, pick(random, &["a", "ab", "a*", "*b", "?", "?*", ""])),
        5 => Scope::fits(Attribute::Kind, pick(random, &["Pod", "Node", "Namespace", "N*"])),
        6 => Scope::fits(Attribute::Resource, pick(random, &["pods", "nodes"])),
        7 => Scope::fits(Attribute::Name, pick(random, &["a", "a*"])),
        8 => Scope::equals(Attribute::Operation, pick(random, &["CREATE", "DELETE"])),
        9 => Scope::has(
            Bag::Labels,
            Glob::new(pick(random, &["k", "l", "k*"])),
            Glob::new(pick(random, &["v", "w", "*"])),
        ),
        10 if with_unknown => Scope::Unknown,
        10 => Scope::equals(Attribute::Group, ""),
        _ => Scope::namespaced(),
    }
}

fn random_request(random: &mut Rng) -> Request {
    let kind = Kind::built_in(pick(random, &["Pod", "Node", "Namespace", "NetworkPolicy"])).unwrap();
    let mut labels = Vec::new();
    for key in ["k", "l", "kk"] {
        labels.extend(random.bool().then(|| (key.into(), pick(random, &["v", "w"]).into())));
    }
    let request = Request::new(kind, Operation::ALL[random.usize(..4)], pick(random, &["a", "ab", "b", "c"]));
    let request =
        if kind.is_namespace() { request } else { request.with(Attribute::Name, pick(random, &["a", "ab", "b"])) };
    request.with_entries(Bag::Labels, Some(labels))
}

#[test]
fn set_operations_agree_with_contains() {
    let mut random = Rng::with_seed(5);
    let requests: Vec<Request> = (0..150).map(|_| random_request(&mut random)).collect();
    let (mut empty, mut undecided) = (0, 0);
    for round in 0..1500 {
        let with_unknown = round % 4 == 0;
        let (left, right) = (random_scope(&mut random, 2, with_unknown), random_scope(&mut random, 2, with_unknown));
        let (both, rest) = (left.clone().intersect(right.clone()), left.clone().subtract(right.clone()));
        let covered = right.covers(&left);
        for request in &requests {
            let (in_left, in_right) = (left.contains(request), right.contains(request));
            assert_eq!(
                (both.contains(request), rest.contains(request)),
                (in_left.min(in_right), in_left.min(!in_right))
            );
            assert!(!covered.is_yes() || rest.contains(request).is_no(), "{rest:?} holds {request:?}");
        }
        if covered.is_no() {
            assert!(rest.example().is_none_or(|example| rest.contains(&example).is_yes()), "{rest:?}");
        }
        empty += usize::from(covered.is_yes());
        undecided += usize::from(covered == Truth::Unknown && !with_unknown);
    }
    assert!(empty > 100 && undecided < 30, "{empty} empty and {undecided} undecided");
}

#[test]
fn globs_are_compared_by_what_they_match() {
    let namespace = |pattern| Scope::fits(Attribute::Namespace, pattern);
    assert_eq!(namespace("team-*").covers(&namespace("team-?-*-prod")), Truth::Yes);
    let example =
        namespace("team-*").intersect(namespace("*-prod")).subtract(namespace("team-prod")).example().unwrap();
    assert!(
        example.get(Attribute::Namespace).starts_with("team-") && example.get(Attribute::Namespace).ends_with("-prod")
    );
}

#[test]
fn built_in_kinds_tie_group_plural_and_placement_together() {
    let node = Scope::equals(Attribute::Group, "").intersect(Scope::equals(Attribute::Resource, "nodes"));
    assert_eq!(node.clone().intersect(Scope::namespaced()).is_empty(), Truth::Yes);
    assert_eq!(node.example().unwrap().get(Attribute::Kind), "Node");
}

#[test]
fn an_unknown_part_is_neither_in_nor_out() {
    let pod = Request::new(Kind::built_in("Pod").unwrap(), Operation::Create, "a");
    let unless = |part| Scope::namespaced().subtract(Scope::namespaced().intersect(part));
    assert_eq!(unless(Scope::Unknown).is_empty(), Truth::Unknown);
    assert_eq!(unless(Scope::Unknown).can_contain(&pod), Truth::Unknown);
    assert_eq!(unless(Scope::Content).can_contain(&pod), Truth::Yes);
}

#[test]
fn a_question_past_the_budget_is_unknown() {
    // Twelve labels that must all differ, with eleven values to choose from.
    let label =
        |key: usize, value: usize| Scope::has(Bag::Labels, Glob::new(&key.to_string()), Glob::new(&value.to_string()));
    let each_has_one = (0..12).map(|key| Scope::any((0..11).map(|value| label(key, value))));
    let pairs = (0..12).flat_map(|one| (0..one).flat_map(move |other| (0..11).map(move |value| (one, other, value))));
    let all_differ = pairs.map(|(one, other, value)| !label(one, value).intersect(label(other, value)));
    assert_eq!(Scope::all(each_has_one.chain(all_differ)).is_empty(), Truth::Unknown);
}
