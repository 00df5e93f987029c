//! `check --resources`.

mod common;

use common::Sandbox;

const POLICY: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: host}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod], namespaces: [shop]}}]}
    validate:
      pattern: {spec: {=(hostNetwork): false}}
";

const EXCEPTION: &str = "\
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: agent, namespace: shop}
spec:
  exceptions: [{policyName: host, ruleNames: [check, autogen-check]}]
  match: {any: [{resources: {kinds: [Pod, Deployment], names: [agent*]}}]}
";

const CEL: &str = "\
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: host}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  validations: [{expression: '!object.spec.template.spec.?hostNetwork.orValue(false)'}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: agent, namespace: shop}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: host}]
  matchConditions: [{name: agent, expression: \"object.metadata.name.matches('^agent')\"}]
";

const UNUSED: &str = "exempts none";
const COMPLIES: &str = "no longer needed";

fn deployments(all: &[(&str, &str)]) -> String {
    let one = |(name, host): &(&str, &str)| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}, namespace: shop}}\nspec:\n  template:\n    spec:\n      \
             containers: [{{name: a, image: a}}]\n      hostNetwork: {host}\n"
        )
    };
    all.iter().map(one).collect::<Vec<_>>().join("---\n")
}

#[track_caller]
fn assert_says(policies: &str, resources: &str, config: &str, expected: &[&str]) {
    let sandbox = Sandbox::with(&[("lint.toml", config), ("policy.yaml", policies), ("app.yaml", resources)]);
    let report = sandbox.check(&["policy.yaml", "--select", "evidence", "--resources", "app.yaml"]).json();
    let said: Vec<&str> =
        report["findings"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap()).collect();
    assert!(said.len() == expected.len() && said.iter().zip(expected).all(|(it, part)| it.contains(part)), "{said:?}");
}

#[test]
fn exceptions_are_held_against_the_resources() {
    for policies in [&format!("{POLICY}---\n{EXCEPTION}"), CEL] {
        let says = |all: &[(&str, &str)], config, expected| assert_says(policies, &deployments(all), config, expected);
        says(&[("agent", "true"), ("web", "false")], "", &[]);
        says(&[("agent", "true"), ("web", "false")], "[exceptions]\nmax-exempt-percent = 49", &["exempt 1 of the 2"]);
        says(&[("agent", "true"), ("agent-2", "true"), ("web", "false")], "", &["exempt 2 of the 3"]);
        says(&[("agent", "false"), ("web", "true")], "", &[COMPLIES]);
        says(&[("web", "true")], "", &[UNUSED]);
        says(&[("agent", "{{ .Values.host }}"), ("web", "false")], "", &[]);
    }
}

#[test]
fn an_exception_is_not_called_unused_on_what_manifests_do_not_show() {
    let resources = deployments(&[("agent", "false"), ("web", "false")]);
    let by_user =
        "deny: {conditions: {all: [{key: '{{ request.userInfo.username }}', operator: Equals, value: jane}]}}";
    let on_delete = "deny: {conditions: {all: [{key: '{{ request.operation }}', operator: Equals, value: DELETE}]}}";
    for body in [by_user, on_delete] {
        let policy = POLICY.replace("pattern: {spec: {=(hostNetwork): false}}", body);
        assert_says(&format!("{policy}---\n{EXCEPTION}"), &resources, "", &[]);
    }
    assert_says(EXCEPTION, &resources, "", &[]);
    assert_says(&EXCEPTION.replace("agent*", "agent-5d8f7-abcde"), &resources, "", &[]);
    assert_says(&EXCEPTION.replace("agent*", "other"), &resources, "", &[UNUSED]);
}

#[test]
fn a_rule_is_said_to_match_nothing_only_if_it_can_not() {
    let resources = deployments(&[("web", "false")]);
    assert_says(POLICY, &resources.replace("shop", "bank"), "", &["matches none"]);
    assert_says(POLICY, &resources.replace(", namespace: shop", ""), "", &[]);
    for filter in [
        "[Pod/exec]",
        "[Pod], operations: [DELETE]",
        "[Pod], names: [web-*]",
        "[Pod], namespaceSelector: {matchLabels: {a: b}}",
    ] {
        assert_says(&POLICY.replace("[Pod]", filter), &resources, "", &[]);
    }
}

#[test]
fn without_resources_the_rules_are_off_and_their_suppressions_stay() {
    let policy = POLICY.replace("name: check", "name: check # admitlint: ignore[rule-matches-no-resource] for later");
    let sandbox = Sandbox::with(&[("policy.yaml", &policy), ("empty/notes.txt", "")]);
    assert_eq!(sandbox.check(&["--select", "evidence,suppressions"]).findings(), Vec::<String>::new());
    assert_eq!(sandbox.check(&["--resources", "empty"]).code, 2);
}
