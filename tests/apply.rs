//! `admitlint apply` on Kyverno's policies, as a gate calls it.

mod common;

use common::{Run, Sandbox, run_page};
use serde_json::{Value, json};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  namespace: shop\nspec:\n  containers:\n  - name: a\n    image: a:1\n  - name: b\n    image: b:latest\n";

fn policy(rules: Value) -> String {
    let spec = json!({"validationFailureAction": "Enforce", "background": false, "rules": rules});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec}).to_string()
}

fn on(kind: &str, mut rule: Value) -> Value {
    rule["name"] = rule.get("name").cloned().unwrap_or("r".into());
    rule["match"] = rule.get("match").cloned().unwrap_or(json!({"any": [{"resources": {"kinds": [kind]}}]}));
    rule
}

fn no_latest() -> Value {
    on("Pod", json!({"validate": {"pattern": {"spec": {"containers": [{"image": "!*:latest"}]}}}}))
}

fn apply(policy: &str, resource: &str, more: &[&str]) -> Run {
    let files = [("policy.yaml", policy), ("pod.yaml", resource), ("clean.yaml", &POD.replace("latest", "2"))];
    Sandbox::with(&files).run(&[&["apply", "policy.yaml", "-r", "pod.yaml", "--format", "json"], more].concat())
}

#[test]
fn the_documented_examples_print_what_the_page_shows() {
    assert_eq!(run_page("docs/apply.md"), 3);
}

#[test]
fn a_violation_points_at_the_offending_line_whatever_the_check() {
    let deny =
        json!({"conditions": {"all": [{"key": "{{ element.image }}", "operator": "Equals", "value": "*:latest"}]}});
    let listed = json!({"conditions": {"all": [{"key": "{{ images.containers.*.tag }}", "operator": "AnyIn", "value": ["latest"]}]}});
    let cel = json!({"expressions": [{"expression": "object.spec.containers.all(c, !c.image.endsWith(':latest'))"}]});
    let checks = [
        json!({"foreach": [{"list": "request.object.spec.containers", "deny": deny}]}),
        json!({"deny": listed}),
        json!({"cel": cel}),
    ];
    for rule in checks.map(|check| on("Pod", json!({"validate": check}))).into_iter().chain([no_latest()]) {
        let run = apply(&policy(json!([rule])), POD, &[]);
        assert_eq!((run.code, run.findings()), (1, vec!["pod.yaml:11 p/r".to_owned()]), "{rule}");
    }
}

#[test]
fn audit_fails_the_run_only_on_request() {
    let audit = policy(json!([no_latest()])).replace("Enforce", "Audit");
    assert_eq!([&[][..], &["--fail-on", "warning"]].map(|more| apply(&audit, POD, more).code), [0, 1]);
}

#[test]
fn an_update_passes_only_if_the_old_object_failed_too() {
    let codes = ["pod.yaml", "clean.yaml"].map(|old| apply(&policy(json!([no_latest()])), POD, &["--old", old]).code);
    assert_eq!(codes, [0, 1]);
}

#[test]
fn an_exception_covers_only_the_rules_that_it_names() {
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: a, image: 'a:latest'}]}}}\n";
    let excepted = |rule: &str| {
        let spec = json!({"exceptions": [{"policyName": "p", "ruleNames": [rule]}], "match": {"any": [{"resources": {"names": ["web"]}}]}});
        let exception =
            json!({"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "e"}, "spec": spec});
        apply(&format!("{}\n---\n{exception}", policy(json!([no_latest()]))), deployment, &[]).code
    };
    assert_eq!(["r", "autogen-r"].map(excepted), [1, 0]);
}

#[test]
fn a_gate_does_not_pass_by_accident() {
    let sound = policy(json!([no_latest()]));
    assert_eq!(apply(&sound.replace("validate", "validat"), POD, &[]).code, 2);
    assert_eq!(apply(&sound, "kind: Pod\nmetadata: {name: a}\n", &[]).code, 2);
    let skipped = POD.replace("shop", "kube-system");
    assert_eq!([&[][..], &["--allow-empty"]].map(|more| apply(&sound, &skipped, more).code), [2, 0]);

    let mut by_label = no_latest();
    by_label["match"]["any"][0]["resources"]["namespaceSelector"] = json!({"matchLabels": {"env": "prod"}});
    let deny = json!({"conditions": {"all": [{"key": "{{ settings.data.a }}", "operator": "Equals", "value": "b"}]}});
    let by_settings = on(
        "Pod",
        json!({"context": [{"name": "settings", "configMap": {"name": "s", "namespace": "shop"}}], "validate": {"deny": deny}}),
    );
    let retag = on(
        "Pod",
        json!({"name": "m", "mutate": {"patchStrategicMerge": {"spec": {"containers": [{"(name)": "*", "image": "c:1"}]}}}}),
    );
    for rules in [json!([by_label]), json!([by_settings]), json!([retag, no_latest()])] {
        let run = apply(&policy(rules.clone()), POD, &[]);
        assert!(
            run.code == 1 && run.stdout.contains("was not evaluated") && !run.stdout.contains("is denied"),
            "{}",
            run.stdout
        );
        assert_eq!(apply(&policy(rules), POD, &["--allow-unevaluated"]).code, 0);
    }
}

#[test]
fn a_namespace_with_a_label_that_the_server_refuses_is_denied() {
    let namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n  labels: {pod-security.kubernetes.io/enforce: strict}\n";
    let run = apply(&policy(json!([no_latest()])), &(POD.replace("latest", "2") + namespace), &[]);
    assert_eq!((run.code, run.findings()), (1, vec!["pod.yaml:17 invalid-pod-security".to_owned()]));
}

#[test]
fn a_secret_is_never_shown() {
    let message = "{{ request.object.data.key }} {{ base64_decode(request.object.data.key) }} {{ base64_decode(request.object.data.key) | to_upper(@) }}";
    let rule = on("Secret", json!({"validate": {"message": message, "pattern": {"data": {"key": "other"}}}}));
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  key: hunter2\n";
    let sandbox = Sandbox::with(&[("policy.yaml", &policy(json!([rule]))), ("secret.yaml", secret)]);
    for format in ["human", "json", "sarif", "markdown", "policy-report"] {
        let run = sandbox.run(&["apply", "policy.yaml", "-r", "secret.yaml", "--format", format]);
        let shown = (run.stdout + &run.stderr).to_lowercase();
        assert!(run.code == 1 && !shown.contains("hunter2") && !shown.contains("ahvudgvymg"), "{shown}");
    }
}

fn overlay() -> Sandbox {
    Sandbox::with(&[
        ("policy.yaml", &policy(json!([no_latest()]))),
        ("app/pod.yaml", &POD.replace("latest", "2")),
        ("app/patch.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: web, namespace: shop, labels: {a: b}}\n"),
        (
            "app/kustomization.yaml",
            "resources: [pod.yaml]\npatches: [{path: patch.yaml}]\nimages: [{name: b, newTag: latest}]\n",
        ),
    ])
}

#[test]
fn a_patch_is_no_resource() {
    let run = overlay().run(&["apply", "policy.yaml", "-r", "app"]);
    assert!(run.code == 0 && run.stderr.contains("1 passed, 0 failed"), "{}", run.stderr);
}

#[test]
#[ignore = "needs kustomize"]
fn with_render_a_kustomization_gives_the_resources() {
    let run = overlay().run(&["apply", "policy.yaml", "-r", "app", "--render"]);
    assert!(run.code == 1 && run.stderr.contains("0 passed, 1 failed"), "{}", run.stderr);
}
