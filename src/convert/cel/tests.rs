use fastrand::Rng;

use super::*;
use crate::config::Targets;
use crate::eval::program::Bindings;
use crate::eval::{Cluster, Semantics};
use crate::model::expression::Expression;
use crate::yaml::Node;

fn map(of: &Cel, key: &str) -> Cel {
    of.field(key, Step::optional(Holds::Map))
}

/// A formula, and the same one spelt out as it is drawn.
fn formula(random: &mut Rng, (of, spelt): (&Cel, &str), depth: usize) -> (Cel, String) {
    let (outer, inner) = (*random.choice(&["a", "b"]).unwrap(), *random.choice(&["x", "y"]).unwrap());
    let (text, there) =
        (map(of, outer).field(inner, Step::optional(Holds::Text)), format!("{spelt}.?{outer}.?{inner}.hasValue()"));
    let value = *random.choice(&["", "v", "w"]).unwrap();
    let mut two = || [(); 2].map(|()| formula(&mut random.fork(), (of, spelt), depth.saturating_sub(1)));
    match if depth == 0 { 9 } else { depth % 3 } {
        0 | 1 => {
            let [(left, one), (right, other)] = two();
            if depth.is_multiple_of(3) {
                (left.and(&right), format!("({one} && {other})"))
            } else {
                (!left.and(&!right), format!("(!{one} || {other})"))
            }
        }
        2 if random.bool() => {
            let (variable, name) = (Cel::fresh_variable(), format!("item{depth}"));
            let (body, inside) = formula(random, (&variable, &name), depth - 1);
            let list = of.field(inner, Step::optional(Holds::List));
            (
                list.present().and(&list.looped(Loop::All, &variable, &body)),
                format!("(has({spelt}.{inner}) && {spelt}.{inner}.all({name}, {inside}))"),
            )
        }
        2 => formula(random, (of, spelt), depth - 1),
        _ if random.u8(..4) == 0 => (map(of, outer).present(), format!("has({spelt}.{outer})")),
        _ => (text.present().and(&text.equals(value)), format!("({there} && {spelt}.{outer}.{inner} == '{value}')")),
    }
}

fn object(random: &mut Rng, depth: usize) -> Node {
    let mut entries = Vec::new();
    for (map, list) in [("a", "x"), ("b", "y")] {
        let texts = ["x", "y"]
            .into_iter()
            .filter_map(|key| Some((key, (*random.choice(&[None, Some(""), Some("v"), Some("w")])?)?.into())));
        entries.extend(Some((map, Node::map(texts.collect::<Vec<_>>()))).filter(|_| random.bool()));
        entries.extend(
            (depth > 0 && random.bool())
                .then(|| (list, Node::list((0..random.usize(..3)).map(|_| object(random, depth - 1))))),
        );
    }
    Node::map(entries)
}

#[test]
fn simplifying_and_tidying_keep_a_formula_s_value() {
    let (mut random, cluster) =
        (Rng::with_seed(1), Cluster::new(Semantics::Cluster, Targets::default(), Default::default()));
    for round in 0..300 {
        let (cel, spelt) = formula(&mut random, (&Cel::global("object"), "object"), 3 + round % 3);
        let [before, after] = [spelt, print(&tidy(&cel), Checker::None)].map(|text| Expression::read(&text.into()));
        for _ in 0..12 {
            let bindings = Bindings::without_request(&cluster).with("object", object(&mut random, 2));
            let [expected, found] =
                [&before, &after].map(|it| bindings.value(it, &[]).and_then(|value| value.as_bool()));
            assert!(expected.is_ok() && expected == found, "{:?}\n{:?}", before.node.as_str(), after.node.as_str());
        }
    }
}

#[test]
fn a_guard_gives_way_to_a_default_and_loops_are_joined() {
    let privileged =
        |container: &Cel| map(container, "securityContext").field("privileged", Step::optional(Holds::Bool));
    let in_list = |key| {
        let list = Cel::path("object.spec").field(key, Step::optional(Holds::List));
        (!list.present())
            .or(&list.each(Loop::All, |it| !privileged(it).present().and(&privileged(it).wrapped(Op::Truth))))
    };
    let printed = print(&tidy(&in_list("initContainers").and(&in_list("containers"))), Checker::None);
    let expected = "(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).all(container,\n  \
        container.?securityContext.?privileged.orValue(false) == false)";
    assert_eq!(printed, expected);
}

#[test]
fn a_default_after_an_index_leaves_an_unknown_type_open() {
    let read = |holds| Cel::path("object.spec").field("a/b", Step::entry(holds)).or_value("");
    let printed = [Holds::Anything, Holds::Text].map(|holds| print(&read(holds), Checker::None));
    assert_eq!(printed, ["object.spec[?'a/b'].orValue(dyn(''))", "object.spec[?'a/b'].orValue('')"]);
}
