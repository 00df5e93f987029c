//! `apply --payload`.

mod common;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Run, Sandbox, admitlint, files_below, repository_path};
use serde_json::{Value, json};

fn json_policy(rule: Value) -> String {
    let mut rule = rule;
    rule["name"] = json!("rule");
    let policy = json!({"apiVersion": "json.kyverno.io/v1alpha1", "kind": "ValidatingPolicy", "metadata": {"name": "gate"}, "spec": {"rules": [rule]}});
    format!("{policy:#}")
}

fn checking(check: Value) -> String {
    json_policy(json!({"assert": {"all": [{"check": check}]}}))
}

fn cel_policy(validation: Value) -> String {
    let spec = json!({"evaluation": {"mode": "JSON"}, "validations": [validation]});
    format!(
        "{:#}",
        json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "gate"}, "spec": spec})
    )
}

fn change(address: &str, action: &str, after: Value) -> Value {
    let (kind, name) = address.split_once('.').unwrap();
    json!({"address": address, "mode": "managed", "type": kind, "name": name, "change": {"actions": [action], "after": after}})
}

fn apply(policy: &str, payload: &str, arguments: &[&str]) -> Run {
    let folder = Sandbox::with(&[("policy.yaml", policy), ("payload.json", payload)]);
    folder.run(&[&["apply", "policy.yaml", "--payload", "payload.json"], arguments].concat())
}

/// What each finding is about.
fn named(policy: &str, payload: &Value) -> Vec<String> {
    let report = apply(policy, &format!("{payload:#}"), &["--format=json"]).json();
    let subject = |it: &Value| it["message"].as_str().unwrap().split(" is ").next().unwrap().to_owned();
    report["findings"].as_array().unwrap().iter().map(subject).collect()
}

#[test]
fn the_documented_gate_prints_what_the_page_shows() {
    let (page, folder) =
        (std::fs::read_to_string(repository_path("docs/plans.md")).unwrap(), Sandbox::copy_of("fixtures/plan-gate"));
    assert!(["policies/block.yaml", "policies/drift.yaml"].iter().all(|policy| page.contains(&folder.read(policy))));
    let sessions: Vec<&str> = page.split("```console\n$ admitlint ").skip(1).collect();
    assert_eq!(sessions.len(), 2);
    for session in sessions {
        let (command, shown) = session.split_once("```").unwrap().0.split_once('\n').unwrap();
        let run = folder.run(&command.split(' ').collect::<Vec<_>>());
        let (before, after) = run.stderr.split_once('\n').unwrap();
        assert_eq!(format!("{before}\n{}{after}$ echo $?\n{}\n", run.stdout, run.code), shown);
    }
}

#[test]
fn a_resource_is_named_only_if_it_causes_the_failure() {
    let plan = json!({"resource_changes": [
        change("bucket.safe", "create", json!({})), change("bucket.bare", "create", json!({})),
        change("key.safe", "create", json!({})), change("disk.a", "delete", Value::Null), change("disk.b", "delete", Value::Null)]});
    let deletions = "length(resource_changes[?contains(change.actions, 'delete')])";
    assert_eq!(named(&checking(json!({format!("({deletions})"): 0})), &plan), ["disk.a", "disk.b"]);
    assert_eq!(named(&checking(json!({format!("({deletions} < `2`)"): true})), &plan), ["the plan"]);
    let cel = |expression: &str| named(&cel_policy(json!({"expression": expression})), &plan);
    assert_eq!(cel("object.resource_changes.exists(r, r.type == 'audit')"), ["the plan"]);
    let has_key = "object.resource_changes.exists(k, k.type == 'key' && k.name == r.name)";
    assert_eq!(cel(&format!("object.resource_changes.all(r, r.type != 'bucket' || {has_key})")), ["bucket.bare"]);
    let module = json!({"resources": [{"address": "module.m.disk.a", "values": {"size": 9}}, {"address": "module.m.disk.b", "values": {"size": 1}}]});
    let planned = json!({"planned_values": {"root_module": {"child_modules": [module]}}});
    let small =
        checking(json!({"~.(planned_values.root_module.child_modules[].resources[])": {"(values.size < `5`)": true}}));
    assert_eq!(named(&small, &planned), ["module.m.disk.a"]);
}

#[test]
fn sensitive_values_are_judged_but_never_shown() {
    let mut database =
        change("database.main", "create", json!({"password": "hunter2", "url": "db://u/hunter2", "note": "swordfish"}));
    database["change"]["after_sensitive"] = json!({"password": true});
    let plan = json!({"resource_changes": [database], "variables": {"token": {"value": "swordfish"}},
        "configuration": {"root_module": {"variables": {"token": {"sensitive": true}}}}});
    let (after, cel_after) = ("resource_changes[0].change.after", "object.resource_changes[0].change.after");
    let message = format!("{{{{ to_string({after}) }}}} {{{{ to_upper({after}.password) }}}}");
    let policies = [
        json_policy(
            json!({"identifier": format!("{after}.password"), "assert": {"all": [{"message": message, "check": {"(length(resource_changes))": 5}}]}}),
        ),
        json_policy(
            json!({"assert": {"all": [{"message": message, "check": {"~.resource_changes": {"(length(change.after.password) > `8`)": true}}}]}}),
        ),
        cel_policy(
            json!({"expression": "object.resource_changes.all(r, r.change.after.url == '')", "messageExpression": format!("{cel_after}.password.upperAscii()")}),
        ),
        cel_policy(json!({"expression": format!("{cel_after}[{cel_after}.note] == ''")})),
    ];
    for (policy, payload) in policies.iter().flat_map(|it| [(it, plan.to_string()), (it, format!("{plan:#}"))]) {
        for format in ["human", "json", "sarif", "junit", "markdown", "policy-report"] {
            let run = apply(policy, &payload, &["--format", format]);
            let shown = (run.stdout + &run.stderr).to_lowercase();
            assert!(run.code == 1 && !shown.contains("hunter2") && !shown.contains("swordfish"), "{shown}");
        }
    }
    let broken = apply(&policies[0], &plan.to_string().replace("\"url\":", "]"), &[]);
    assert!(broken.code == 2 && !broken.stderr.contains("hunter2"), "{}", broken.stderr);
}

#[test]
fn a_gate_does_not_pass_by_accident() {
    let no_changes = checking(json!({"(length(resource_changes || `[]`))": 0}));
    let unmatched = json_policy(json!({"match": {"any": [{"type": "a"}]}, "assert": {"all": [{"check": {"a": 1}}]}}));
    let for_admission =
        cel_policy(json!({"expression": "object.resource_changes == []"})).replace("JSON", "Kubernetes");
    for (policy, payload, code) in [
        (&no_changes, r#"{"planned_values": {}}"#, 0),
        (&no_changes, "{}", 2),
        (&no_changes, "", 2),
        (&no_changes, r#"{"planned_values": {}, "errored": true}"#, 2),
        (&no_changes.replace("\"assert\"", "\"asserts\""), r#"{"planned_values": {}}"#, 2),
        (&unmatched, r#"{"type": "b"}"#, 2),
        (&for_admission, r#"{"planned_values": {}}"#, 2),
        (&checking(json!({"a": 1})), r#"{"a": "1"}"#, 1),
    ] {
        let run = apply(policy, payload, &[]);
        assert_eq!(run.code, code, "{policy}\n{payload}\n{}", run.stderr);
    }
}

#[test]
fn a_payload_is_data_and_each_item_is_judged_by_itself() {
    let policy =
        json_policy(json!({"identifier": "name", "assert": {"all": [{"check": {"(starts_with(run, 'ok'))": true}}]}}));
    let items = json!([{"name": "a", "run": "ok ${HOME} {{ .Values.a }}"}, {"name": "b", "run": "no"}]);
    assert_eq!(named(&policy, &items), ["b"]);
    assert_eq!(apply(&policy, &json!({"jobs": [items[0]]}).to_string(), &["--pre-process=jobs"]).code, 0);
    assert_eq!(apply(&checking(json!({"on": "yes", "face": "😀"})), "on: yes\nface: 😀\n", &[]).code, 0);
    assert_eq!(apply(&checking(json!({"face": "😀"})), r#"{"face":"\ud83d\ude00"}"#, &[]).code, 0);
}

/// The worst verdict of each rule, or none if no rule applies: ours, and that of `kyverno json scan`.
fn both_verdicts(policy: &Path, payload: &Path, more: &[&str]) -> [BTreeMap<String, usize>; 2] {
    let rank =
        |word: &str| ["pass", "fail", "erro"].iter().position(|it| word.to_lowercase().starts_with(it)).expect(word);
    let worst = |verdicts: Vec<(&str, usize)>| {
        let mut verdicts: Vec<_> = verdicts.into_iter().map(|(rule, rank)| (rule.to_owned(), rank)).collect();
        verdicts.sort();
        BTreeMap::from_iter(verdicts)
    };
    let mut command = admitlint(policy.parent().unwrap());
    command.arg("apply").arg(policy).arg("--payload").arg(payload).args(["--format=policy-report", "--allow-empty"]);
    let report = Run::of(command.args(more), b"").json();
    let results = report["results"].as_array().into_iter().flatten();
    let ours = results.map(|it| (it["rule"].as_str().unwrap(), rank(it["result"].as_str().unwrap())));
    let mut command = Command::new("kyverno");
    let run =
        Run::of(command.args(["json", "scan", "--policy"]).arg(policy).arg("--payload").arg(payload).args(more), b"");
    assert_eq!(run.code, 0, "{}", run.stderr);
    let theirs = run.stdout.lines().filter(|line| line.starts_with("- ")).map(|line| {
        let verdict = ["PASSED", "FAILED", "ERROR"].into_iter().find(|word| line.contains(word)).unwrap();
        (line.split(" / ").nth(1).unwrap(), rank(verdict))
    });
    [worst(ours.collect()), worst(theirs.collect())]
}

#[test]
#[ignore = "needs kyverno and the corpus"]
fn corpus_json_policies_agree_with_kyverno() {
    let files = files_below(&PathBuf::from(std::env::var_os("POLICY_CORPUS").unwrap()).join("kyverno-json"));
    let mut compared = 0;
    for policy in files.iter().filter(|it| it.to_str().unwrap().ends_with("policy.yaml")) {
        let payload = files.iter().find(|it| it.with_extension("") == policy.with_file_name("payload")).unwrap();
        let text = std::fs::read_to_string(payload).unwrap();
        let selections =
            [("planned_values", "planned_values.root_module.resources"), ("\n  \"resources\"", "resources")];
        let selection = selections.iter().find(|(sign, _)| text.contains(sign)).map(|it| vec!["--pre-process", it.1]);
        for more in selection.into_iter().chain([Vec::new()]) {
            let [ours, theirs] = both_verdicts(policy, payload, &more);
            assert_eq!(ours, theirs, "{} {more:?}", policy.display());
            compared += ours.len();
        }
    }
    assert!(compared > 15, "{compared}");
}

const COMPUTED: [(&str, &str); 10] = [
    ("a.b + a.a.b * `3` - length(list)", "5"),
    ("`7` // a.a.b + `7` % `4` / `2`", "4.5"),
    ("`3` * -a.b", "-3"),
    ("let $two = a.b + a.b in $two * $two", "4"),
    ("concat(pad_left(b, `3`, '0'), trim_right('x  '))", "001x"),
    ("[find_first('abab', 'b'), find_last('abab', 'a'), find_first('a', 'b')]", "[1,2,null]"),
    ("from_items(zip(['x', 'z'], a.list))", r#"{"x":1,"z":2}"#),
    ("group_by(list, &type(b)).number", r#"[{"b":1}]"#),
    ("[wildcard('a?*', 'ab'), json_parse('[1]')]", "[true,[1]]"),
    ("nil.length(@)", "null"),
];

#[test]
#[ignore = "needs kyverno"]
fn assertion_trees_agree_with_kyverno() {
    let mut random = fastrand::Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let keys = [
        "a",
        "b",
        "list",
        "none",
        "nil",
        "~.list",
        "~i.a",
        "~.(list[?b])",
        "(a.b)",
        "(none)",
        "a->x",
        "(length(@))",
        "(type(@))",
        "(keys(@) | sort(@))",
        "(@ == $payload.a)",
    ];
    let leaves = json!([
        1,
        "1",
        2.0,
        true,
        false,
        null,
        {},
        [],
        [1, 2],
        ["b"],
        "object",
        "(@)",
        "($payload.a.a)",
        "($given)",
        "($broken)",
        "(`[1, 2]`)"
    ]);
    let mut rule = |index| {
        let leaf = random.choice(leaves.as_array().unwrap()).unwrap().clone();
        let check = (0..random.usize(1..4)).fold(leaf, |tree, _| json!({random.choice(keys).unwrap(): tree}));
        let context =
            json!([{"name": "given", "variable": {"b": 1}}, {"name": "broken", "variable": "(length(none))"}]);
        json!({"name": format!("rule-{index}"), "context": context, "assert": {"all": [{"check": check}]}})
    };
    let mut policy: Value = serde_json::from_str(&checking(json!({}))).unwrap();
    let computed = COMPUTED.iter().enumerate().map(|(index, (expression, value))| {
        let check = json!({format!("(to_string({expression}))"): value});
        json!({"name": format!("computed-{index}"), "assert": {"all": [{"check": check}]}})
    });
    policy["spec"]["rules"] = (0..600).map(&mut rule).chain(computed).collect();
    let payload =
        json!({"a": {"b": 1, "a": {"b": 2}, "list": [1, 2]}, "b": "1", "nil": null, "list": [{"b": 1}, {"b": true}]});
    let folder = Sandbox::with(&[("policy.yaml", &format!("{policy:#}")), ("payload.json", &payload.to_string())]);
    let [ours, theirs] = both_verdicts(&folder.path().join("policy.yaml"), &folder.path().join("payload.json"), &[]);
    for rule in policy["spec"]["rules"].as_array().unwrap() {
        let name = rule["name"].as_str().unwrap();
        assert_eq!(ours[name], theirs[name], "{}", rule["assert"]);
        assert!(name.starts_with("rule") || ours[name] == 0, "{}", rule["assert"]);
    }
}
