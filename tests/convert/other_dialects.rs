//! ValidatingPolicy and Gatekeeper to VAP, and Kyverno's API calls to ValidatingPolicy.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::common::{Run, Sandbox};

const POLICIES: &str = include_str!("other_dialects.yaml");

fn convert(text: &str, arguments: &[&str]) -> Run {
    Sandbox::with(&[("policy.yaml", text)]).run(&[&["convert", "policy.yaml"], arguments].concat())
}

#[track_caller]
fn converted(text: &str, arguments: &[&str]) -> String {
    let run = convert(text, &[&["--to", "vap"], arguments].concat());
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in {text}"));
}

#[track_caller]
fn assert_declined(text: &str, parts: &[&str]) {
    let run = convert(text, &["--to", "vap"]);
    assert_eq!((run.code, run.stdout.as_str()), (1, ""), "{}", run.stderr);
    assert_has(&run.stderr, parts);
}

fn validating_policy(expression: &str, constraints: &str, rest: &str) -> String {
    format!(
        "apiVersion: policies.kyverno.io/v1\nkind: ValidatingPolicy\nmetadata: {{name: p, namespace: shop}}\nspec:
  validations: [{{expression: \"{expression}\"}}]
  matchConstraints:
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}}]
    {constraints}
  {rest}\n"
    )
}

/// The rule's body starts on line 11.
fn gatekeeper(body: &str, settings: &str) -> String {
    format!(
        "apiVersion: templates.gatekeeper.sh/v1\nkind: ConstraintTemplate\nmetadata: {{name: t}}\nspec:
  crd: {{spec: {{names: {{kind: T}}}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package t
        violation[{{\"msg\": \"no\"}}] {{
          {body}
        }}
---\napiVersion: constraints.gatekeeper.sh/v1beta1\nkind: T\nmetadata: {{name: c}}\nspec:
  match: {{kinds: [{{apiGroups: [''], kinds: [Service]}}]}}
  {settings}\n"
    )
}

#[test]
fn written_cel_is_kept_and_mended() {
    let text = converted(POLICIES, &[]);
    assert_has(&text, &["variables.podSpec.containers.map(c, c.image)", "[':latest'].map(tag, ", "except-legacy"]);
    assert_has(&text, &["cronjobs", "kube-node-lease", "validationActions: [Deny]", "valueExpression"]);
    assert_has(&text, &["'most': dyn(1)", "objectSelector", "pods/ephemeralcontainers"]);
    assert!(!text.contains("replicasets"));
}

#[test]
fn a_namespace_selector_turns_autogen_off_before_1_19() {
    let policy = validating_policy("!has(object.spec.hostPID)", "namespaceSelector: {matchLabels: {a: b}}", "");
    assert!(!converted(&policy, &[]).contains("deployments"));
    assert_has(&converted(&policy, &["--kyverno-version", "1.19"]), &["deployments", "a: b"]);
}

#[test]
fn a_namespaced_policy_keeps_to_its_namespace_and_errors_still_block() {
    let rest =
        "failurePolicy: Ignore\n  matchConditions: [{name: m, expression: \"namespaceObject.metadata.name != ''\"}]";
    let policy = validating_policy("object.spec.hostPID == false", "", rest).replace("kind: ", "kind: Namespaced");
    assert_has(
        &converted(&policy, &[]),
        &["name: shop-p", "values: [shop]", "failurePolicy: Fail", "variables.applies ?"],
    );
}

#[test]
fn what_only_kyverno_has_is_declined_where_it_stands() {
    let policy = validating_policy("true && image(object.spec.containers[0].image).tag() != 'latest'", "", "");
    assert_declined(&policy, &["it uses `image`", "policy.yaml:5:39"]);
    assert_declined(&validating_policy("true", "", "evaluation: {mode: JSON}"), &["JSON payloads"]);
}

#[test]
fn rego_becomes_plain_cel() {
    for (body, expected) in [
        (r#"input.review.kind.kind == "Service"; input.review.object.spec.type == "NodePort""#, "!= 'NodePort'"),
        ("p := input.review.object.spec.ports[_]; p.port < input.parameters.least", "port.port >= 1024"),
        (r#"count({l | l := input.parameters.labels[_]} - {l | input.review.object.metadata.labels[l]}) > 0"#, "team"),
        // An undefined argument fails the body in spite of the `not`.
        (r#"not startswith(input.review.object.spec.externalName, "db.")"#, "externalName.startsWith('db.')"),
    ] {
        assert_has(&converted(&gatekeeper(body, "parameters: {least: 1024, labels: [team]}"), &[]), &[expected]);
    }
}

#[test]
fn enforcement_actions_are_carried_over() {
    let scoped = "scoped\n  scopedEnforcementActions: [{action: warn, enforcementPoints: [{name: '*'}]}]";
    for (action, expected) in [("deny", "[Deny]"), ("warn", "[Warn]"), ("dryrun", "[Audit]"), (scoped, "[Warn]")] {
        let policy = gatekeeper("input.review.object.spec.externalName", &format!("enforcementAction: {action}"));
        assert_has(&converted(&policy, &[]), &[expected, "gatekeeper-system"]);
    }
}

#[test]
fn other_rego_and_lone_halves_are_declined() {
    assert_declined(&gatekeeper("time.now_ns() > 5", ""), &["`time.now_ns`", "policy.yaml:11:11"]);
    assert_declined(&gatekeeper("data.inventory.cluster[_]", ""), &["it reads `data`"]);
    let both = gatekeeper("true", "");
    let (template, constraint) = both.split_once("---\n").unwrap();
    assert_declined(template, &["none of the paths has a constraint"]);
    assert_declined(constraint, &["no ConstraintTemplate"]);
}

#[test]
fn a_plain_api_call_is_answered_and_converted() {
    let policy = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n  rules:
    - name: one-balancer
      match: {any: [{resources: {kinds: [Service], operations: [CREATE]}}]}
      context:
        - name: others
          apiCall:
            urlPath: /api/v1/namespaces/{{request.namespace}}/services
            jmesPath: items[?spec.type == 'LoadBalancer'] | length(@)
      validate:
        failureAction: Enforce
        deny: {conditions: {all: [{key: '{{others}}', operator: GreaterThan, value: 0}]}}\n";
    let run = convert(policy, &["--to", "validating-policy"]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_has(&run.stdout, &["resource.List('v1', 'services', request.namespace)"]);
    // The comparison is no empty one: it tells a wrong rewrite from the right one.
    let files = [("policy.yaml", policy), ("wrong.yaml", &run.stdout.replace("'LoadBalancer'", "'NodePort'"))];
    let against = Sandbox::with(&files).run(&["convert", "policy.yaml", "--against", "wrong.yaml"]);
    assert_has(&against.stdout, &["The two differ"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl"]
fn the_api_server_enforces_the_rewrites() {
    let (cluster, run) = (Cluster::start(), convert(POLICIES, &["--to", "vap"]));
    let applied = cluster.kubectl(&["apply", "-f", "-"], &run.stdout);
    assert_eq!((run.code, applied.code), (0, 0), "{}{}", run.stderr, applied.stderr);
    let send = |object: &Value| cluster.kubectl(&["create", "--dry-run=server", "-f", "-"], &object.to_string());
    let pod = |name: &str, namespace: &str, image: &str| {
        let spec = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
    };
    let template = json!({"spec": pod("a", "default", "app:latest")["spec"]});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"template": template}});
    let map = |small: &str, data: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"small": small}}, "data": data});
    let denied = [
        (pod("a", "default", "app:latest"), "Name a version."),
        (pod("tools", "default", "app:latest"), "Name a version."),
        (job, "Name a version."),
        (pod("a", "default", "old/app:1"), "app has a banned image"),
        (map("yes", json!({"a": "", "b": ""})), "Too many keys."),
    ];
    denied.iter().for_each(|(object, message)| cluster.wait_until(|| send(object).stderr.contains(message)));
    for admitted in [
        pod("a", "default", "app:1"),
        pod("legacy", "default", "app:latest"),
        pod("tools", "default", "tools:latest"),
        pod("a", "kube-system", "old/app:latest"),
        map("yes", json!({"a": "", "note": ""})),
        map("no", json!({"a": "", "b": ""})),
    ] {
        assert_eq!(send(&admitted).stderr, "", "{admitted}");
    }
}

#[test]
fn generated_requests_keep_their_api_version() {
    let body = r#"o := input.review.object; o.spec.hostIPC; not object.get(o, "apiVersion", "x") == "x""#;
    assert_has(&converted(&gatekeeper(body, "").replace("[Service]", "[Pod]"), &[]), &["hostIPC"]);
}

#[test]
fn a_note_says_that_an_expansion_is_lost() {
    const EXPANSION: &str =
        "apiVersion: expansion.gatekeeper.sh/v1beta1\nkind: ExpansionTemplate\nmetadata: {name: e}\nspec:
  applyTo: [{groups: [example.com], versions: [v1], kinds: [App]}]
  templateSource: spec.service
  generatedGVK: {group: '', version: v1, kind: Service}\n";
    let policy = gatekeeper("input.review.object.spec.type == \"NodePort\"", "");
    for (kind, is_noted) in [("Service", true), ("Pod", false)] {
        let run = convert(&format!("{policy}---\n{}", EXPANSION.replace("Service", kind)), &["--to", "vap"]);
        assert_eq!((run.code, run.stderr.contains("ExpansionTemplate")), (0, is_noted), "{}", run.stderr);
    }
}
