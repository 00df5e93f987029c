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

#[test]
fn derived_formulas_agree_with_contains() {
    let mut random = Rng::with_seed(6);
    for _ in 0..500 {
        let [test, inside, outside] = [(); 3].map(|()| random_scope(&mut random, 2, false));
        let request = random_request(&mut random);
        let holds = |scope: &Scope| scope.contains(&request).is_yes();
        for inside in [&inside, &Scope::Everything] {
            for outside in [&outside, &Scope::Everything] {
                let chosen = test.clone().choose(inside.clone(), outside.clone());
                assert_eq!(holds(&chosen), holds(if holds(&test) { inside } else { outside }));
            }
        }
        assert_eq!(test.replace(&|it| Some(Scope::when(request.passes(it)))), Scope::when(holds(&test)));
        assert_eq!(test.can_miss(&request).is_yes(), !holds(&test));

        let vague = random_scope(&mut random, 2, true);
        let truth = vague.contains(&request);
        assert_eq!([true, false].map(|it| holds(&vague.assuming(it))), [!truth.is_no(), truth.is_yes()]);
    }
}

#[test]
fn a_formula_is_flat_and_lists_its_tests() {
    let (pod, namespaced) = (Scope::equals(Attribute::Kind, "Pod"), Scope::namespaced());
    assert_eq!([Scope::all([pod.clone()]), Scope::any([pod.clone()])], [pod.clone(), pod.clone()]);
    let formula = pod.subtract(namespaced.union(Scope::Unknown));
    assert_eq!(formula.size(), 6);
    assert_eq!(formula.tests(), [&Test::Is(Attribute::Kind, Glob::exact("Pod")), &Test::Namespaced]);
}

#[test]
fn each_part_of_a_kind_can_rule_it_out() {
    let [deployment, node] = ["Deployment", "Node"].map(|name| Kind::built_in(name).unwrap());
    let parts = [(Attribute::Group, "apps"), (Attribute::Kind, "Deployment"), (Attribute::Resource, "deployments")];
    for scope in parts.map(|(attribute, text)| Scope::equals(attribute, text)).into_iter().chain([Scope::namespaced()])
    {
        assert!(scope.may_concern(deployment) && !scope.may_concern(node), "{scope:?}");
    }
}

#[test]
fn an_example_is_found_past_an_unknown_part() {
    let pod = Scope::equals(Attribute::Kind, "Pod");
    let node = Scope::equals(Attribute::Kind, "Node");
    assert_eq!(pod.clone().intersect(Scope::Unknown).union(node.clone()).is_empty(), Truth::No);
    let unless_pod = !pod.union(Scope::Unknown.intersect(node));
    assert!(unless_pod.example().is_some_and(|it| unless_pod.contains(&it).is_yes()));
}

#[test]
fn a_custom_kind_is_never_a_namespace_nor_one_that_is_built_in() {
    let widget = Scope::equals(Attribute::Kind, "Widget");
    assert_eq!(widget.example().unwrap().get(Attribute::Group), "example.com");
    let is_its_own_namespace = Scope::equals(Attribute::Namespace, "a").subtract(Scope::namespaced());
    assert_eq!(widget.intersect(is_its_own_namespace).is_empty(), Truth::Yes);
    let ingress = Scope::equals(Attribute::Kind, "Ingress").subtract(Scope::namespaced());
    assert_eq!(ingress.clone().intersect(Scope::equals(Attribute::Group, "networking.k8s.io")).is_empty(), Truth::Yes);
    assert_eq!(ingress.intersect(Scope::fits(Attribute::Group, "networking.*")).is_empty(), Truth::No);
}

#[test]
fn a_label_needs_both_its_key_and_its_value() {
    let label = |key, value| Scope::has(Bag::Labels, Glob::new(key), Glob::new(value));
    let example = label("a", "x").intersect(label("b", "x")).intersect(label("c*", "y")).example().unwrap();
    let holds = [label("a", "x"), label("b", "x"), label("c*", "y"), label("a", "y")].map(|it| it.contains(&example));
    assert_eq!(holds, [Truth::Yes, Truth::Yes, Truth::Yes, Truth::No]);
    assert_eq!(label("a*", "x").subtract(label("*", "x")).is_empty(), Truth::Yes);
    assert_ne!(label("a*", "x").subtract(label("*", "y")).is_empty(), Truth::Yes);
    let annotation = Scope::has(Bag::Annotations, Glob::new("a"), Glob::new("x"));
    assert_eq!(label("a", "x").subtract(annotation).is_empty(), Truth::No);
    assert_eq!(label("a*", "x").intersect(label("a*", "y")).intersect(label("ax", "z")).is_empty(), Truth::No);
}

#[test]
fn solved_strings_agree_with_all_short_ones() {
    let mut random = Rng::with_seed(7);
    let mut short = vec![String::new()];
    for index in 0..120 {
        short.extend(['a', 'b', 'z'].map(|letter| format!("{}{letter}", short[index])));
    }
    for _ in 0..400 {
        let mut glob = || {
            Glob::new(&(0..random.usize(1..4)).map(|_| pick(&mut random, &["a", "b", "*", "?"])).collect::<String>())
        };
        let globs = [glob(), glob(), glob()];
        let constraints = [(&globs[0], true), (&globs[1], random.bool()), (&globs[2], false)];
        match strings::solve(&constraints, &[]) {
            Ok(text) => assert!(strings::satisfies(&constraints, &text), "{constraints:?} gave {text}"),
            Err(failure) => {
                assert_eq!(failure, strings::Failure::Impossible, "{constraints:?}");
                assert!(!short.iter().any(|text| strings::satisfies(&constraints, text)), "{constraints:?}");
            }
        }
    }
}
