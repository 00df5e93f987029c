use admitlint::eval::Outcome::*;
use admitlint::eval::{Policies, Semantics};
use serde_json::{Value, json};

use crate::cel::POD;
use crate::common::{Run, Sandbox};
use crate::{cluster_of, documents, node, outcomes, verdicts};

const CONSTRAINT: &str =
    "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Check, metadata: {name: c}, spec: {parameters: {}}}";

/// Bodies of a rule, and whether OPA finds that they hold for the Pod.
const BODIES: [(&str, bool); 23] = [
    ("not is_web(pod.missing)", false),
    ("not is_web(pod.kind)", true),
    ("not is_web(pod.spec.containers[0].missing)\n true", false),
    ("not startswith(lower(pod.missing), \"a\")", false),
    ("not pod.missing", true),
    ("not pod.missing == 1", true),
    ("not pod.missing != 1", false),
    ("not pod.missing > 1", false),
    ("not count(pod.missing) == 1", false),
    ("not pod.metadata.labels[pod.missing]", false),
    ("not pod.metadata.labels[pod.kind]", true),
    ("key := \"team\"\n not input.review.object.metadata.labels[key]", true),
    ("c := pod.spec.containers[_]\n not input.review.object.metadata.labels[c.name]", true),
    ("row := [[\"a\"], [\"b\"]][_]\n some i\n row[i] == \"b\"", true),
    ("to_number(\"010\") == 10; to_number(\"1.5e1\") == 15; not to_number(\"1Gi\")", true),
    ("no := pod.kind == \"\"; not is_string(no)", true),
    ("not is_string(nothing)", false),
    ("not count([c | c := pod.spec.containers[_]; not is_web(c.missing)]) > 0", true),
    ("a := 1\n (a + 1) * 2 == 4", true),
    ("is_web(\"www\"); is_web(\"web\")", true),
    ("re_match(`^P\\w+$`, pod.kind); any([false, true]); not all({false})", true),
    ("sprintf(\"%v %v\", [{\"a\"}]) == `{\"a\"} %!v(MISSING)`", true),
    ("sprintf(\"%d %s\", [\"a\", 1, [2]]) == `%!d(string=a) %!s(int=1)%!(EXTRA string=[2])`", true),
];

fn module(body: &str) -> String {
    format!(
        "package check\npod := input.review.object\nnothing {{ false }}\nis_web(x) {{ x == \"web\" }} {{ x == \"www\" }}\n\
         violation[{{\"msg\": \"no\"}}] {{\n{body}\n}}\n"
    )
}

fn policy(target: Value) -> String {
    let schema = json!({"type": "object", "properties": {"image": {"type": "string", "default": "busybox"}}});
    let spec = json!({"crd": {"spec": {"names": {"kind": "Check"}, "validation": {"openAPIV3Schema": schema}}}, "targets": [target]});
    let template = json!({"apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": "check"}, "spec": spec});
    format!("{template:#}\n---\n{CONSTRAINT}")
}

#[test]
fn rego_means_what_it_does_to_opa() {
    for (body, holds) in BODIES {
        let seen = verdicts(&policy(json!({"rego": module(body)})), POD, &cluster_of(Semantics::Cluster, &[]));
        assert_eq!(seen[0].outcome, if holds { Fail } else { Pass }, "{body}: {seen:?}");
    }
}

#[test]
#[ignore = "needs opa"]
fn opa_agrees_on_what_rego_means() {
    let input = json!({"review": {"object": node(POD).to_json()}}).to_string();
    for (body, holds) in BODIES {
        let folder = Sandbox::with(&[("check.rego", &module(body))]);
        let arguments =
            ["eval", "--v0-compatible", "-I", "-d", "check.rego", "-f", "raw", "count(data.check.violation)"];
        let run =
            Run::of(std::process::Command::new("opa").args(arguments).current_dir(folder.path()), input.as_bytes());
        assert_eq!(run.stdout.trim(), u8::from(holds).to_string(), "{body}: {}", run.stderr);
    }
}

#[test]
fn version_1_has_libraries_defaults_and_a_place() {
    let library = "package lib.images\nis_tiny(\"busybox\")\nis_other(a, b) if not a == b";
    let rego = "package check\nimport data.lib.images\nviolation contains {\"msg\": sprintf(\"web has <%v>\", [c.image])} if {
        some c in input.review.object.spec.containers\n images.is_tiny(c.image)\n not images.is_other(c.image, input.parameters.image) }";
    let policy =
        policy(json!({"code": [{"engine": "Rego", "source": {"version": "v1", "rego": rego, "libs": [library]}}]}));
    let seen = verdicts(&policy, POD, &cluster_of(Semantics::Cluster, &[]));
    assert_eq!((seen.len(), &*seen[0].message, &*seen[0].at), (1, "web has <busybox>", "busybox"));
}

#[test]
fn cel_comes_before_rego_and_gives_a_verdict_for_each_violation() {
    let validations = ["variables.anyObject.kind != 'Pod'", "true", "variables.params.image != 'busybox'"]
        .map(|it| json!({"expression": it}));
    let target = json!({"rego": module("false"), "code": [{"engine": "K8sNativeValidation", "source": {"validations": validations}}]});
    assert_eq!(outcomes(&policy(target), POD, &cluster_of(Semantics::Cluster, &[])), [Fail, Fail]);
}

#[test]
fn an_expansion_shows_a_controllers_pods_to_the_constraints_that_ask_for_them() {
    const EXPANSION: &str =
        "{apiVersion: expansion.gatekeeper.sh/v1beta1, kind: ExpansionTemplate, metadata: {name: e}, spec: {
        applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}], templateSource: spec.template,
        generatedGVK: {group: '', version: v1, kind: Pod}}}";
    const DEPLOYMENT: &str =
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {}}}}";
    let seen = |source: &str, resource| {
        let matching = format!("match: {{kinds: [{{kinds: [Pod]}}], name: '', source: {source}}}");
        let policy = policy(json!({"rego": module("startswith(pod.metadata.name, \"web\")")}));
        let policy = format!("{}\n---\n{EXPANSION}", policy.replace("parameters: {}", &matching));
        outcomes(&policy, resource, &cluster_of(Semantics::Cluster, &[])) == [Fail]
    };
    let both = ["All", "Original", "Generated"].map(|source| [POD, DEPLOYMENT].map(|it| seen(source, it)));
    assert_eq!(both, [[true, true], [true, false], [false, true]]);
}

#[test]
fn what_is_not_at_hand_is_not_evaluated() {
    let outcome = |body, semantics, objects| {
        outcomes(&policy(json!({"rego": module(body)})), POD, &cluster_of(semantics, objects))[0]
    };
    let has_twin = "data.inventory.namespace[_][_].Pod.web";
    assert_eq!(outcome(has_twin, Semantics::Cluster, &[]), NotEvaluated);
    assert_eq!(outcome(has_twin, Semantics::TestTool, &[]), Pass);
    assert_eq!(outcome(has_twin, Semantics::Cluster, &[POD]), Fail);
    for body in ["not external_data({})", "unbound > 1", "numbers.range(1, 99999999999)", "1 +"] {
        assert_eq!(outcome(body, Semantics::Cluster, &[]), NotEvaluated, "{body}");
    }
}

#[test]
fn what_rego_prints_is_never_shown() {
    let policy = policy(json!({"rego": module("print(pod.stringData)")}));
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: hunter2}}";
    let folder = Sandbox::with(&[("policy.yaml", &policy), ("secret.yaml", secret)]);
    let run = folder.run(&["apply", "policy.yaml", "--resource", "secret.yaml"]);
    assert_eq!((run.code, format!("{}{}", run.stdout, run.stderr).contains("hunter2")), (1, false), "{}", run.stderr);
}

#[test]
fn damaged_rego_ends_in_a_verdict() {
    let (mut random, cluster, mut judged) = (fastrand::Rng::with_seed(3), cluster_of(Semantics::Cluster, &[]), 0);
    for _ in 0..200 {
        let text = module(random.choice(BODIES).unwrap().0);
        let mut words: Vec<&str> = text.split(' ').collect();
        let at = random.usize(..words.len());
        words.insert(
            at,
            random.choice(["not", "\n", "()", "{}", "[]", "==", ",", ".", "if", "\n(", "not not"]).unwrap(),
        );
        judged += usize::from(outcomes(&policy(json!({"rego": words.join(" ")})), POD, &cluster)[0] != NotEvaluated);
    }
    assert!((5..150).contains(&judged), "{judged}");
}

#[test]
fn rego_that_would_run_for_hours_is_stopped() {
    let endless = "many := numbers.range(1, 3000); a := many[_]; b := many[_]; c := many[_]; a + b + c < 0";
    let policy = policy(json!({"rego": module(endless)}));
    assert_eq!(outcomes(&policy, POD, &cluster_of(Semantics::Cluster, &[])), [NotEvaluated]);
}

#[test]
fn a_constraint_needs_its_template() {
    assert!(Policies::load(&[&documents(CONSTRAINT)[0]], &cluster_of(Semantics::Cluster, &[])).is_err());
}
