use admitlint::eval::Semantics;
use admitlint::eval::program::Bindings;
use admitlint::lang::Fault;
use admitlint::lang::cel::{Dialect, names};
use admitlint::model::expression::{Expression, Named};
use admitlint::yaml::Node;
use fastrand::Rng;

use crate::{cluster_of, creation, node};

pub const POD: &str =
    "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: default, labels: {tier: web}}, spec: {priority: 0,
  containers: [{name: app, image: 'nginx:1.27'}, {name: side, image: busybox, securityContext: {privileged: true}}]}}";

/// Each expression with the heading that it stands under.
pub fn cases() -> Vec<(&'static str, &'static str)> {
    let (mut heading, mut cases) = ("", Vec::new());
    for line in include_str!("expressions.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(name) if name.chars().all(|it| it.is_ascii_lowercase() || it == ' ') => heading = name,
            _ => cases.push((heading, line)),
        }
    }
    cases
}

fn evaluate(text: &str, dialect: Dialect, variables: &[Named]) -> &'static str {
    let limits = "{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: default}, data: {most: '2'}}";
    let cluster = cluster_of(Semantics::Cluster, &[limits]);
    let admission = creation(node(POD), &cluster);
    let expression = Expression::read(&text.into());
    assert!(expression.tree().is_some(), "{text} does not parse");
    match Bindings::new(&admission, &cluster, dialect).value(&expression, variables).map(|value| value.as_bool()) {
        Ok(Ok(true)) => "true",
        Ok(Ok(false)) => "false",
        Ok(Err(_)) => "value",
        Err(Fault::Error(_)) => "error",
        Err(Fault::Needs(_)) => "needs",
        Err(Fault::Limit) => "limit",
    }
}

#[test]
fn expressions_have_their_values() {
    let difference = |(heading, text): (&str, &str)| {
        let (dialect, expected) =
            heading.strip_prefix("kyverno ").map_or((Dialect::Kubernetes, heading), |it| (Dialect::Kyverno, it));
        Some(evaluate(text, dialect, &[])).filter(|found| *found != expected).map(|found| format!("{found}: {text}"))
    };
    assert_eq!(cases().into_iter().filter_map(difference).collect::<Vec<_>>().join("\n"), "");
}

#[test]
fn logic_gives_the_same_in_any_order() {
    let (mut random, mut parts) = (Rng::with_seed(1), ["true", "false", "object.missing", "authorizer", "dyn(1)"]);
    for _ in 0..200 {
        random.shuffle(&mut parts);
        let mut chosen = parts[..random.usize(2..5)].to_vec();
        let value = |text: String| evaluate(&text, Dialect::Kubernetes, &[]);
        let (any, all) = (value(chosen.join(" || ")), value(chosen.join(" && ")));
        random.shuffle(&mut chosen);
        assert_eq!((value(chosen.join(" || ")), value(chosen.join(" && "))), (any, all), "{chosen:?}");
        assert_eq!(value(format!("!(!{})", chosen.join(" && !"))), any, "{chosen:?}");
    }
}

#[test]
fn no_call_panics_or_runs_away() {
    #[rustfmt::skip]
    let values = [
        "0", "-1", "2", "9223372036854775807", "-9223372036854775808", "18446744073709551615u", "0.0/0.0", "1e308", "''", "'é-'", "'%.9é%'",
        "'-9e99Ei'", "'//%é'", "'9e99'", "b'\\xff'", "null", "[]", "[[1], 'é']", "object", "x", "timestamp(-62135596800)", "duration('-2562047h')",
        "quantity('-9e99')", "cidr('::/0')", "format.dns1123LabelPrefix()", "optional.none()",
    ];
    let (mut random, functions, mut given) = (Rng::with_seed(2), names::names().collect::<Vec<_>>(), 0);
    for _ in 0..4000 {
        let [first, second, third] = [(); 3].map(|()| *random.choice(&values).unwrap());
        let (name, rest) = (random.choice(&functions).unwrap(), [second, third][..random.usize(0..3)].join(", "));
        let text = match random.u8(0..4) {
            _ if *name == "namespace" => continue,
            0 => format!("({first}) {} ({second})", random.choice(["+", "-", "*", "/", "%", "<", "==", "in"]).unwrap()),
            1 => format!("{}.{name}({rest})", random.choice(["math", "lists", "sets", "optional"]).unwrap()),
            _ => format!("({first}).{name}({rest})"),
        };
        given += usize::from(matches!(evaluate(&text, Dialect::Kyverno, &[]), "true" | "false" | "value"));
    }
    assert!(given > 150, "{given}");
}

#[test]
fn work_is_limited_however_it_is_piled_up() {
    let chain = |first: &str, next: &str| -> Vec<Named> {
        let text = |index: usize| {
            if index == 0 { first.to_owned() } else { next.replace('@', &format!("variables.v{}", index - 1)) }
        };
        (0..300)
            .map(|index| {
                Named::read(&Node::map([("name", format!("v{index}").into()), ("expression", text(index).into())]))
            })
            .collect()
    };
    for (first, next, last) in
        [("'ab'", "@ + @", 50), ("[1]", "[@, @]", 50), ("1", "[[[[[[[[@]]]]]]]]", 299), ("[1]", "@.map(x, x)", 299)]
    {
        assert_eq!(
            evaluate(&format!("variables.v{last} == 1 || true"), Dialect::Kyverno, &chain(first, next)),
            "limit"
        );
    }
    assert_eq!(evaluate("variables.v40", Dialect::Kyverno, &chain("true", "@ && @")), "true");
    let loops = "lists.range(600).all(a, lists.range(600).all(b, true))";
    assert_eq!([Dialect::Kubernetes, Dialect::Kyverno].map(|it| evaluate(loops, it, &[])), ["needs", "true"]);
}
