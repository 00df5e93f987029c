//! Rules that are drawn at random. The converter, the evaluator and the Kyverno CLI must agree on them.

use std::collections::BTreeSet;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::common::{Run, Sandbox};

fn pick(random: &mut Rng, choices: &[Value]) -> Value {
    random.choice(choices).unwrap().clone()
}

type Generator<'a> = &'a dyn Fn(&mut Rng) -> Value;

fn pattern_map(random: &mut Rng, fields: &[(&str, Generator)]) -> Value {
    let entries = (0..random.usize(1..3)).map(|_| {
        let (name, value) = random.choice(fields).unwrap();
        let (value, anchor) = (value(random), *random.choice(&["", "", "=", "=", "(", "<", "X"]).unwrap());
        match anchor {
            "" => (name.to_string(), value),
            "X" => (format!("X({name})"), json!("null")),
            _ => (format!("{}({name})", anchor.trim_start_matches('(')), value),
        }
    });
    Value::Object(entries.collect())
}

fn pattern(random: &mut Rng) -> Value {
    let truth = |random: &mut Rng| pick(random, &[json!(true), json!("false"), json!("!true")]);
    let number =
        |random: &mut Rng| pick(random, &[json!(0), json!(">0"), json!("1-999"), json!("!0"), json!("<=1000 & >10")]);
    let security = |random: &mut Rng| pattern_map(random, &[("runAsNonRoot", &truth), ("runAsUser", &number)]);
    let text =
        |random: &mut Rng| pick(random, &[json!("?*"), json!("*"), json!("a* | b"), json!("!*:latest"), json!("web")]);
    let limits = |random: &mut Rng| json!({"=(limits)": pattern_map(random, &[("memory", &|it| pick(it, &[json!("<=1Gi"), json!("?*")]))])});
    let containers = |random: &mut Rng| {
        json!([pattern_map(
            random,
            &[("image", &text), ("workingDir", &text), ("securityContext", &security), ("resources", &limits)]
        )])
    };
    let spec = |random: &mut Rng| {
        pattern_map(
            random,
            &[
                ("containers", &containers),
                ("initContainers", &containers),
                ("securityContext", &security),
                ("priorityClassName", &text),
            ],
        )
    };
    let metadata = |random: &mut Rng| pattern_map(random, &[("labels", &|it| pattern_map(it, &[("app", &text)]))]);
    if random.u8(..4) == 0 {
        json!({"spec": spec(random), "metadata": metadata(random)})
    } else {
        json!({"spec": spec(random)})
    }
}

fn conditions(random: &mut Rng, in_container: bool) -> Value {
    let of_pod = [
        ("request.object.metadata.labels.app || ''", json!(["web", "a*"])),
        ("request.object.spec.priorityClassName", json!("web")),
        ("request.object.spec.[initContainers, containers][].image", json!(["*:latest", "b"])),
        ("length(request.object.spec.containers[?securityContext.runAsNonRoot])", json!(1)),
        ("request.object.spec.containers[].securityContext.runAsUser", json!("1-999")),
        ("images.containers.*.tag", json!(["latest"])),
    ];
    let of_container = [
        ("element.image", json!("*:latest")),
        ("element.securityContext.runAsUser || `0`", json!(1000)),
        ("element.resources.limits.memory || '0'", json!("1Gi")),
        ("contains(keys(element), 'workingDir')", json!(true)),
        ("split(element.image, ':')[1]", json!("latest")),
    ];
    let operators =
        ["Equals", "NotEquals", "AnyIn", "AllIn", "AnyNotIn", "AllNotIn", "GreaterThan", "LessThanOrEquals"];
    let mut condition = |_| {
        let (key, value) = random.choice(if in_container { &of_container[..] } else { &of_pod[..] }).unwrap().clone();
        let is_ordered = value.is_number() || value == "1Gi";
        json!({"key": format!("{{{{ {key} }}}}"), "operator": random.choice(&operators[..if is_ordered { 8 } else { 6 }]), "value": value})
    };
    let (any, all) = ((0..2).map(&mut condition).collect::<Vec<_>>(), condition(0));
    pick(random, &[json!({"any": any}), json!({"all": any}), json!({"all": [all]}), json!({"any": any, "all": [all]})])
}

fn policies(seed: u64, count: usize) -> String {
    let random = &mut Rng::with_seed(seed);
    let policy = |index| {
        let validate = match index % 4 {
            0 => json!({"pattern": pattern(random)}),
            1 => json!({"anyPattern": [pattern(random), pattern(random)]}),
            2 => json!({"deny": {"conditions": conditions(random, false)}}),
            _ => {
                json!({"foreach": [{"list": "request.object.spec.containers", "deny": {"conditions": conditions(random, true)}}]})
            }
        };
        let rule = json!({"name": "r", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": validate});
        format!(
            "---\n{}\n",
            json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": format!("p{index}")}, "spec": {"rules": [rule]}})
        )
    };
    (0..count).map(policy).collect()
}

fn seed() -> u64 {
    std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap())
}

#[test]
fn a_translation_never_differs_from_the_evaluator() {
    let run =
        Sandbox::with(&[("policies.yaml", &policies(seed(), 40))]).run(&["convert", "--to", "vap", "policies.yaml"]);
    assert!(run.stdout.matches("kind: ValidatingAdmissionPolicy\n").count() > 15, "{}", run.stderr);
    assert!(
        !run.stderr.contains("decides a request differently") && !run.stderr.contains("would be refused"),
        "{}",
        run.stderr
    );
}

/// As the API server leaves them, so that no default tells the CLI and a cluster apart.
fn pods(count: usize) -> String {
    let random = &mut Rng::with_seed(seed());
    let some = |random: &mut Rng, fields: &[(&str, &[Value])]| -> Value {
        let all: Vec<_> = fields.iter().map(|(key, values)| (key.to_string(), pick(random, values))).collect();
        all.into_iter().filter(|_| random.bool()).collect()
    };
    let security = |random: &mut Rng| {
        some(
            random,
            &[("runAsNonRoot", &[json!(true), json!(false)]), ("runAsUser", &[json!(0), json!(50), json!(1000)])],
        )
    };
    let container = |random: &mut Rng, name: &str| {
        let contexts = [security(random)];
        let mut container =
            some(random, &[("workingDir", &[json!("web"), json!("b")]), ("securityContext", &contexts)]);
        (container["name"], container["image"]) =
            (name.into(), pick(random, &[json!("a:latest"), json!("b"), json!("web"), json!("a:1")]));
        container["resources"] =
            some(random, &[("limits", &[json!({"memory": "1Gi"}), json!({"memory": "2Gi"}), json!({"cpu": "1"})])]);
        container
    };
    let pod = |index| {
        let starters = [json!([container(random, "i")])];
        let mut spec =
            some(random, &[("initContainers", &starters), ("priorityClassName", &[json!("web"), json!("b")])]);
        spec["containers"] = (0..random.usize(1..3)).map(|number| container(random, &format!("c{number}"))).collect();
        spec["securityContext"] = security(random);
        let mut metadata =
            some(random, &[("labels", &[json!({"app": "web"}), json!({"app": "api"}), json!({"tier": "b"})])]);
        metadata["name"] = format!("pod-{index}").into();
        format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
    };
    (0..count).map(pod).collect()
}

/// Each policy with each Pod that has one of some results.
fn results(run: &Run, wanted: &[&str]) -> BTreeSet<[String; 2]> {
    let report: Value =
        serde_json::from_str(&run.stdout[run.stdout.find("{\"").or(run.stdout.find('{')).expect(&run.stderr)..])
            .unwrap();
    let found =
        report["results"].as_array().unwrap().iter().filter(|it| wanted.iter().any(|result| it["result"] == *result));
    found.map(|it| [&it["policy"], &it["resources"][0]["name"]].map(|name| name.as_str().unwrap().to_owned())).collect()
}

#[test]
#[ignore = "needs kyverno"]
fn the_kyverno_cli_agrees_on_originals_and_rewrites() {
    let sandbox = Sandbox::with(&[("policies.yaml", &policies(seed(), 60)), ("pods.yaml", &pods(40))]);
    let kyverno = |policies: &str| {
        let arguments = ["apply", policies, "--resource", "pods.yaml", "--policy-report", "--output-format", "json"];
        Run::of(Command::new("kyverno").args(arguments).current_dir(sandbox.path()), b"")
    };
    let (theirs, ours) = (
        kyverno("policies.yaml"),
        sandbox.run(&["apply", "policies.yaml", "-r", "pods.yaml", "--format", "policy-report"]),
    );
    for result in ["pass", "fail", "skip", "error"] {
        let (theirs, ours) = (results(&theirs, &[result]), results(&ours, &[result]));
        assert!(
            theirs.len() > 10 && theirs == ours,
            "{result}: {:?}",
            theirs.symmetric_difference(&ours).collect::<Vec<_>>()
        );
    }
    let rewrites = sandbox.run(&["convert", "--to", "validating-policy", "policies.yaml"]).stdout;
    sandbox.write("rewrites.yaml", &rewrites);
    let mut objections = results(&theirs, &["fail", "error"]);
    objections.retain(|[policy, _]| rewrites.contains(&format!("name: {policy}\n")));
    let rewritten = results(&kyverno("rewrites.yaml"), &["fail", "error"]);
    assert!(
        objections.len() > 300 && objections == rewritten,
        "{:?}",
        objections.symmetric_difference(&rewritten).collect::<Vec<_>>()
    );
}
