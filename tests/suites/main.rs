//! `admitlint test`.

#[path = "../common/mod.rs"]
mod common;
mod corpus;

use common::{Run, Sandbox};
use serde_json::Value;

const HEAD: &str = "policies: [policies.yaml]\nresources: [resources.yaml]\nresults:\n";

fn test(sandbox: &Sandbox, arguments: &[&str]) -> Run {
    sandbox.run(&[&["test", "--format", "json"], arguments].concat())
}

fn summary(run: &Run) -> (i32, [u64; 3]) {
    (run.code, ["passed", "failed", "unsupported"].map(|key| run.json()["summary"][key].as_u64().unwrap()))
}

fn with_results(results: &str) -> Sandbox {
    let sandbox = Sandbox::copy_of("tests/suites/kyverno");
    sandbox.write("kyverno-test.yaml", format!("{HEAD}{results}\n"));
    sandbox
}

#[test]
fn kyverno_suites_pass_and_name_the_rules_that_never_fail() {
    let run = test(&Sandbox::copy_of("tests/suites/kyverno"), &[]);
    assert_eq!(summary(&run), (0, [26, 0, 0]), "{}", run.stdout);
    let rules: Vec<Value> =
        run.json()["never_failing"].as_array().unwrap().iter().map(|it| it["rule"].clone()).collect();
    assert_eq!(rules, ["not-given", "no-review"]);
}

#[test]
#[ignore = "needs kyverno"]
fn the_kyverno_cli_gives_the_same_results() {
    let sandbox = Sandbox::copy_of("tests/suites/kyverno");
    let mut command = std::process::Command::new("kyverno");
    let run = Run::of(command.args(["test", ".", "-o", "json"]).current_dir(sandbox.path()), b"");
    assert!(run.stdout.contains(" 26 tests passed and 0 tests failed"), "{}{}", run.stdout, run.stderr);
    // It also passes a wrong result where `fail` is expected, and a resource that a rule does not match.
    let unmatched = run.stdout.matches("\"Excluded\"").count();
    let own = test(&sandbox, &[]).stdout.matches("does not apply").count();
    assert!(!run.stdout.contains("Want ") && unmatched == own, "{}", run.stdout);
}

#[test]
fn the_old_form_is_read() {
    let sandbox =
        with_results("- {policy: host, rule: autogen-no-host-network, resource: proxy, namespace: shop, status: fail}");
    sandbox.write("kyverno-test.yaml", format!("name: old\n{}", sandbox.read("kyverno-test.yaml")));
    assert_eq!(summary(&test(&sandbox, &[])), (0, [1, 0, 0]));
}

#[test]
fn a_failure_points_at_the_expectation_and_says_what_happened() {
    for (result, said) in [
        ("policy: host, rule: no-host-network, resources: [web], result: fail", "but the rule passes"),
        ("policy: host, rule: no-host-network, resources: [agent], result: pass", "but the rule fails"),
        ("policy: host, rule: no-host-network, resources: [agent], result: warn", "but the rule fails"),
        ("policy: values, rule: not-given, resources: [web], result: fail", "ends in an error"),
        ("policy: places, rule: in-prod, resources: [web], result: fail", "does not apply"),
        ("policy: host, rule: no-host-netwerk, resources: [web], result: pass", "did you mean `no-host-network`"),
        ("policy: hosts, rule: no-host-network, resources: [web], result: pass", "no policy"),
        ("policy: host, rule: no-host-network, resources: [wab], result: pass", "no such resource"),
    ] {
        let run = test(&with_results(&format!("- {{{result}}}")), &[]);
        let case = &run.json()["results"][0];
        assert_eq!((summary(&run), &case["start"]["line"]), ((1, [0, 1, 0]), &4.into()), "{result}");
        assert!(case["message"].as_str().unwrap().contains(said), "{case}");
    }
}

#[test]
fn mutation_and_what_rests_on_it_are_unsupported() {
    let sandbox = with_results(
        "- {policy: isolate, rule: set, resources: [agent], result: skip}\n\
         - {policy: host, rule: no-host-network, resources: [agent], result: pass}",
    );
    let rule =
        "{name: set, match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {spec: {hostNetwork: false}}}}";
    let policy =
        format!("apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata:\n  name: isolate\nspec:\n  rules: [{rule}]");
    sandbox.write("policies.yaml", format!("{}---\n{policy}\n", sandbox.read("policies.yaml")));
    assert_eq!(summary(&test(&sandbox, &[])), (1, [0, 0, 2]));
    assert_eq!(summary(&test(&sandbox, &["--allow-unsupported"])), (0, [0, 0, 2]));
}

#[test]
fn a_broken_suite_exits_with_2_and_the_others_still_run() {
    let result = "results: [{policy: host, rule: x, result: pass}]";
    for (suite, said) in [
        (format!("policies: [gone.yaml]\n{result}"), "no file"),
        (format!("policies: [bad.yaml]\n{result}"), "does not load"),
        ("policies: [../policies.yaml]\nresult: []".to_owned(), "did you mean `results`"),
        ("policies: [../policies.yaml]\nresults: [{policy: host, result: ok}]".to_owned(), "must be pass"),
        ("policies: [é".to_owned(), "can't be run"),
    ] {
        let sandbox = with_results("- {policy: host, rule: no-host-network, resources: [web], result: pass}");
        sandbox.write("more/bad.yaml", sandbox.read("policies.yaml").replace("pattern:", "patern:"));
        sandbox.write("more/kyverno-test.yaml", suite);
        let run = test(&sandbox, &[]);
        assert_eq!(summary(&run), (2, [1, 0, 0]));
        assert!(run.json()["errors"].to_string().contains(said), "{}", run.stdout);
    }
}

#[test]
fn nothing_to_test_is_refused_unless_allowed() {
    let sandbox = with_results("");
    assert_eq!((test(&sandbox, &[]).code, test(&sandbox, &["gone", "--allow-empty"]).code), (2, 2));
    assert_eq!(summary(&test(&sandbox, &["--allow-empty"])), (0, [0, 0, 0]));
}

#[test]
fn junit_keeps_names_as_text() {
    let sandbox = with_results("- {policy: host, rule: no-host-network, resources: [web, '<a>&\"'], result: pass}");
    let run = sandbox.run(&["test", "--format", "junit"]);
    assert!(run.stdout.contains(r#"tests="2" failures="1""#) && run.stdout.contains("on &lt;a&gt;&amp;&quot;"));
    assert_eq!(run.code, 1);
}

#[test]
fn gator_suites_count_and_match_violations() {
    let sandbox = Sandbox::copy_of("tests/suites/gator");
    assert_eq!(summary(&test(&sandbox, &[])), (0, [3, 0, 0]));
    sandbox.write("suite.yaml", sandbox.read("suite.yaml").replace("violations: 1", "violations: 2"));
    let run = sandbox.run(&["test"]);
    assert!(run.code == 1 && run.stdout.contains("suite.yaml:15:"), "{}", run.stdout);
    assert!(run.stdout.contains("but found 1 [the port is taken by cart]"), "{}", run.stdout);
}

#[test]
fn damaged_suites_end_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = ["", "é", "[", "- ", ": ", "\"", "null", "1", "\n", ".", "/", "{}"];
    for (folder, name) in [("kyverno", "kyverno-test.yaml"), ("kyverno", "values.yaml"), ("gator", "suite.yaml")] {
        let sandbox = Sandbox::copy_of(&format!("tests/suites/{folder}"));
        let whole = sandbox.read(name);
        for _ in 0..10 {
            let (mut text, start) = (whole.clone(), random.usize(..whole.len() - 8));
            text.replace_range(start..start + random.usize(..8), pieces[random.usize(..pieces.len())]);
            sandbox.write(name, &text);
            assert!((0..=2).contains(&sandbox.run(&["test"]).code), "{text}");
        }
    }
}

#[test]
fn policies_see_the_clock_unless_the_day_is_fixed() {
    let sandbox = with_results("- {policy: clock, rule: late, resources: [web], result: fail}");
    let key = format!("{{{{ time_before(time_now_utc(), '{:.0}') }}}}", jiff::Timestamp::now());
    let rule = serde_json::json!({
        "name": "late",
        "match": {"resources": {"kinds": ["Pod"]}},
        "validate": {"deny": {"conditions": [{"key": key, "operator": "Equals", "value": false}]}},
    });
    let head = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: clock}";
    sandbox.write("policies.yaml", format!("{head}\nspec:\n  rules: [{rule}]\n"));
    let code = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_admitlint"));
        Run::of(command.arg("test").args(arguments).current_dir(sandbox.path()), b"").code
    };
    assert_eq!((code(&[]), code(&["--today", "2020-01-01"])), (0, 1));
}
