//! `diff`, on real git repositories.

#[path = "../common/mod.rs"]
mod common;
mod mutations;
#[path = "../review/repository.rs"]
mod repository;

use common::Run;
use repository::{Repository, exception};

const POLICY: &str = "apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: labels
spec:
  validationFailureAction: Enforce
  rules:
  - name: owner-label
    match:
      any:
      - resources:
          kinds: [ConfigMap, Service]
    validate:
      message: Name an owner.
      pattern:
        metadata:
          labels:
            owner: team-*
";

const VAP: &str = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replicas}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
  validations: [{expression: 'object.spec.replicas <= int(params.data.most)'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bound}
spec:
  policyName: replicas
  validationActions: [Deny]
  paramRef: {name: limits, namespace: policy, parameterNotFoundAction: Deny}
  matchResources: {namespaceSelector: {matchLabels: {stage: prod}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: limits, namespace: policy}
data: {most: '5'}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {stage: prod, pod-security.kubernetes.io/enforce: restricted}}
";

const WEBHOOK: &str = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: guard.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {service: {name: guard, namespace: guard}}
  rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
";

const GATEKEEPER: &str = r#"apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: servicetypes}
spec:
  crd:
    spec:
      names: {kind: ServiceTypes}
      validation: {openAPIV3Schema: {type: object, properties: {banned: {type: array, items: {type: string}}}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package servicetypes
      violation[{"msg": "banned"}] {
        input.review.object.spec.type == input.parameters.banned[_]
      }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: ServiceTypes
metadata: {name: internal}
spec:
  match: {kinds: [{apiGroups: [''], kinds: [Service]}]}
  parameters: {banned: [NodePort, LoadBalancer]}
"#;

fn diff(repository: &Repository, arguments: &[&str]) -> Run {
    repository.run(&[&["diff", "main", "--fail-on-weakening"], arguments].concat())
}

/// Each change as `effect: message`, with the object of its witness.
fn changes(repository: &Repository, arguments: &[&str]) -> Vec<String> {
    let run = diff(repository, &[&["--format=json"], arguments].concat());
    let line = |it: &serde_json::Value| {
        format!("{}: {} {}", it["effect"].as_str().unwrap(), it["message"].as_str().unwrap(), it["witness"]["object"])
    };
    let changes: Vec<String> = run.json()["changes"].as_array().unwrap().iter().map(line).collect();
    assert_eq!(run.code == 1, changes.iter().any(|it| it.starts_with("admits") || it.starts_with("may-admit")));
    changes
}

/// Each edit is expected to give the changes that hold these texts, and no other effect.
fn check_edits(text: &str, edits: &[(&str, &str, &[&str])]) {
    let repository = Repository::with(&[("p.yaml", text)]);
    let mut wrong = Vec::new();
    for (from, to, expected) in edits {
        assert!(text.contains(from), "{from}");
        repository.write("p.yaml", text.replace(from, to));
        let found = changes(&repository, &[]);
        let effect = |line: &str| line.split(':').next().unwrap().to_owned();
        let is_found = |wanted: &&str| found.iter().any(|it| wanted.split(" … ").all(|part| it.contains(part)));
        let is_expected = |it: &String| expected.iter().any(|wanted| effect(wanted) == effect(it));
        if !expected.iter().all(is_found) || !found.iter().all(is_expected) {
            wrong.push(format!("{from} to {to}:\n{}", found.join("\n")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_kyverno_rules_scope_settings_and_logic() {
    let excluded = "    exclude: {any: [{resources: {namespaces: [shop, 'dev-*']}}]}\n    validate:";
    let overridden = "Enforce\n  validationFailureActionOverrides: [{action: Audit, namespaces: [shop]}]";
    check_edits(
        POLICY,
        &[
            (
                "Enforce",
                "Audit",
                &["admits: The rule `owner-label` goes from Enforce to Audit.", "admits: … is now reported"],
            ),
            ("Enforce", overridden, &["admits: … to Audit where the namespace is `shop`."]),
            ("Enforce", "Enforce\n  failurePolicy: Ignore", &["admits: … `failurePolicy` `Ignore`"]),
            ("Service]", "Service, example.com/v1/Service]", &[]),
            (
                "ConfigMap, Service]",
                "example.com/v1/Role]",
                &["admits: … no longer applies", "denies: … the kind is `Role`"],
            ),
            (", Service]", "]", &["admits: … no longer applies where the kind is `Service`."]),
            ("Service]", "Service, Secret]", &["denies: … now also applies where the kind is `Secret`."]),
            ("Service]", "Service]\n          operations: [CREATE]", &["admits: … the operation is `UPDATE`"]),
            ("    validate:", excluded, &["admits: … where the namespace is like `dev-*` or `shop`."]),
            ("team-*", "'team-* | nobody'", &["admits: This CREATE of a ConfigMap was denied … \"owner\":\"nobody\""]),
            ("team-*", "team-a", &["denies: This CREATE of a ConfigMap was admitted and is now denied."]),
            ("team-*", "'team-* | team-a'", &["neutral: … has changed logic. None of"]),
            (
                "message:",
                "allowExistingViolations: false\n      message:",
                &["denies: … no longer lets an update through"],
            ),
            ("kinds: [", "kinds: [[", &["may-admit: … the file can't be read"]),
            (POLICY, "", &["admits: The rule `owner-label`, which blocks, is removed."]),
        ],
    );
}

#[test]
fn what_changes_no_behaviour_is_not_reported() {
    let both = format!("{POLICY}---\n{}---\n{VAP}---\n{GATEKEEPER}", exception("labels", "2027-06-01"));
    check_edits(
        &both,
        &[
            ("[ConfigMap, Service]", "\n          - 'Service' # and\n          - v1/ConfigMap", &[]),
            (", Service]", ", Service]\n          operations: [CREATE, UPDATE]", &[]),
            ("    validate:", "    exclude: {any: [{resources: {namespaces: [kube-system]}}]}\n    validate:", &[]),
            ("Name an owner.", "Who owns it?", &[]),
            ("owner-label", "has-owner", &[]),
            ("ame: labels", "ame: owners", &[]),
            ("name: backup", "name: restore", &[]),
            ("name: bound", "name: tied", &[]),
            ("replicas <= int(", "replicas\n    <= int( ", &[]),
            ("package servicetypes", "package servicetypes\n\n      # Only these.", &[]),
        ],
    );
    let repository = Repository::with(&[("a/p.yaml", &both)]);
    repository.git(&["mv", "a", "b"]);
    repository.write("b/p.yaml", both.replace(POLICY, ""));
    repository.write("b/new/labels.yaml", POLICY);
    let run = diff(&repository, &["b"]);
    assert_eq!((run.code, run.stdout.as_str()), (0, "No policy behaves differently.\n"));
}

#[test]
fn exceptions_are_added_widened_and_extended() {
    let waiver = exception("labels", "2027-06-01");
    let conditional = "[state]\n  conditions: {all: [{key: '{{ request.object.data.kind || ` 1` }}', operator: Equals, value: dump}]}";
    let edits: [(&str, &str, &[&str]); 7] = [
        (
            "[backup]",
            "[backup, shop]",
            &["admits: The exception is widened: it now also applies where the namespace is `shop`."],
        ),
        ("        names: [state]\n", "", &["admits: … now also applies where the name is not `state`."]),
        ("2027-06-01", "2028-01-01", &["admits: The exception is extended from 2027-06-01 to 2028-01-01."]),
        ("2027-06-01", "2027-02-01", &["neutral: The exception now expires on 2027-02-01."]),
        ("    expires: \"2027-06-01\"\n", "", &["admits: … no longer expires"]),
        (&waiver, "", &["denies: The exception is removed. It waived"]),
        ("[state]", conditional, &["denies: This CREATE of a ConfigMap was admitted and is now denied."]),
    ];
    check_edits(&format!("{POLICY}---\n{waiver}"), &edits);
    // Its policy may be installed from elsewhere.
    check_edits(&waiver, &edits[..6]);

    let repository = Repository::with(&[("policies/p.yaml", POLICY)]);
    repository.write("exceptions/e.yaml", &waiver);
    let page = std::fs::read_to_string(common::repository_path("docs/diff.md")).unwrap();
    let expected = page.split_once("$ admitlint diff main\n").unwrap().1.split("```").next().unwrap();
    assert_eq!(diff(&repository, &["exceptions"]).stdout, expected);
    assert_eq!(repository.run(&["diff", "main"]).code, 0);
}

#[test]
fn bindings_params_namespaces_webhooks_and_constraints() {
    check_edits(
        VAP,
        &[
            ("[Deny]", "[Warn]", &["admits: The policy goes from Enforce to Audit."]),
            ("most: '5'", "most: '9'", &["admits: … \"replicas\":"]),
            ("<= int", "< int", &["denies: … \"replicas\":5"]),
            ("{stage: prod}}}", "{stage: prod, tier: web}}}", &["admits: … the namespace lacks the label `tier: web`"]),
            ("labels: {stage: prod,", "labels: {stage: dev,", &["admits: … \"namespace\":\"shop\""]),
            (
                "restricted",
                "baseline",
                &[
                    "admits: Pod Security's `enforce` mode goes from the level `restricted` to `baseline`.",
                    "reports: … a Deployment",
                ],
            ),
        ],
    );
    check_edits(
        WEBHOOK,
        &[
            ("Fail", "Ignore", &["admits: The webhook `guard.example.com` now has the `failurePolicy` `Ignore`"]),
            (", UPDATE]", "]", &["admits: … no longer applies where the operation is `UPDATE`."]),
            ("[pods]", "[pods, services]", &["denies: … now also applies where the resource is `services`."]),
            ("{name: guard, namespace", "{name: other, namespace", &["may-admit: … its backend decides"]),
        ],
    );
    check_edits(
        GATEKEEPER,
        &[
            ("[NodePort, LoadBalancer]", "[NodePort]", &["admits: … \"type\":\"LoadBalancer\""]),
            (
                "  parameters:",
                "  enforcementAction: warn\n  parameters:",
                &["admits: The constraint goes from Enforce to Audit."],
            ),
            ("banned[_]\n", "banned[_]\n        1 == 1\n", &["may-admit: … may miss a branch of its Rego"]),
        ],
    );
}

#[test]
fn what_cannot_be_told_fails_the_gate_only_for_a_rule_that_blocks() {
    let call = "    context: [{name: owner, apiCall: {urlPath: /version, jmesPath: major}}]\n    validate:";
    let looking_up = POLICY.replace("    validate:", call).replace("team-*", "'{{ owner }}'");
    check_edits(&looking_up, &[("major", "minor", &["may-admit: … the effect can't be told: it needs"])]);
    check_edits(&looking_up.replace("Enforce", "Audit"), &[("major", "minor", &["unknown: … can't be told"])]);

    let templated = POLICY.replace("Enforce", "{{ .Values.action }}");
    check_edits(
        &templated,
        &[(".action", ".other", &["may-admit: What a template decides"]), ("an owner", "a team", &[])],
    );
    let repository = Repository::with(&[
        ("chart/Chart.yaml", "name: chart"),
        ("chart/values.yaml", "action: Enforce"),
        ("chart/templates/p.yaml", &templated),
        ("base/kustomization.yaml", "resources: [a.yaml, b.yaml]"),
        ("base/a.yaml", POLICY),
        ("base/b.yaml", WEBHOOK),
    ]);
    repository.write("chart/values.yaml", "action: Audit");
    repository.write("base/kustomization.yaml", "resources: [b.yaml]");
    let found = changes(&repository, &[]);
    assert!(found.len() == 2 && found.iter().all(|it| it.contains("without `--render`")), "{found:#?}");
}

#[test]
fn a_faithful_conversion_is_a_move_and_an_unfaithful_one_is_not_hidden() {
    for target in ["vap", "validating-policy"] {
        let repository =
            Repository::with(&[("old/p.yaml", POLICY), ("old/e.yaml", &exception("labels", "2027-06-01"))]);
        let converted = repository.run(&["convert", "--to", target, "old"]);
        assert_eq!(converted.code, 0, "{}", converted.stderr);
        repository.git(&["rm", "-r", "old"]);
        repository.write("new/p.yaml", &converted.stdout);
        let found = changes(&repository, &[]);
        assert!(matches!(&found[..], [only] if only.starts_with("neutral: Rules move between engines")), "{found:#?}");
        repository.write("new/p.yaml", converted.stdout.replace("'team-'", "'team'"));
        assert!(changes(&repository, &[]).iter().any(|it| it.starts_with("admits")));
    }
}

#[test]
fn the_workloads_whose_decision_changes_are_named() {
    let map = |name, owner| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, labels: {{owner: {owner}}}}}\n")
    };
    let repository = Repository::with(&[
        ("p.yaml", POLICY),
        ("apps/a.yaml", &map("a", "team-a")),
        ("apps/b.yaml", &map("b", "team-b")),
    ]);
    repository.write("p.yaml", POLICY.replace("team-*", "team-a"));
    let found = changes(&repository, &["--resources", "apps"]);
    let named: Vec<&String> = found.iter().filter(|it| it.contains("`ConfigMap/")).collect();
    assert_eq!(named, ["denies: `ConfigMap/b` was admitted and is now denied. null"]);
}

#[test]
fn markdown_keeps_a_policys_words_from_acting() {
    let repository = Repository::with(&[("p.yaml", &POLICY.replace("Name an owner.", "Ask @all <b>now</b>"))]);
    repository.write("p.yaml", "");
    let text = diff(&repository, &["--format=markdown"]).stdout;
    assert!(
        text.starts_with("## This change admits more\n\n### Newly admitted\n") && text.contains("`@all <b>now</b>`"),
        "{text}"
    );
}

#[test]
fn a_run_that_cannot_be_done_is_no_pass() {
    let repository = Repository::with(&[("README.md", "")]);
    let codes =
        [&["diff", "main"][..], &["diff", "nowhere"], &["diff", "main", "missing"], &["diff", "main", "--allow-empty"]];
    assert_eq!(codes.map(|arguments| repository.run(arguments).code), [2, 2, 2, 0]);
}

#[test]
fn an_exception_to_a_policy_that_a_template_names_is_taken_to_waive_one_that_blocks() {
    let waiver = exception("{{ .Values.policy }}", "2027-06-01");
    let audited = POLICY.replace("name: labels", "name: {{ .Values.other }}").replace("Enforce", "Audit");
    let repository = Repository::with(&[("templates/p.yaml", &audited), ("templates/e.yaml", &waiver)]);
    repository.write("templates/e.yaml", waiver.replace("[state]", "['*']"));
    assert_eq!(repository.run(&["diff", "main", "--fail-on-weakening"]).code, 1);
}

#[test]
fn copies_and_namespaced_policies_are_paired_with_their_own_rewrites() {
    let second = "  - name: second\n    match: {any: [{resources: {kinds: [Secret]}}]}\n    validate: {pattern: {type: Opaque}}\n";
    let split = format!("{POLICY}{second}");
    let namespaced = POLICY.replace("ClusterPolicy", "Policy").replace("name: labels", "name: own\n  namespace: shop");
    let files = [("staging/p.yaml", &*split), ("production/p.yaml", &split), ("shop/p.yaml", &namespaced)];
    let repository = Repository::with(&files);
    for (path, _) in files {
        let converted = repository.run(&["convert", "--to", "vap", path]).stdout;
        repository.git(&["rm", path]);
        repository.write(path.replace("p.yaml", "vap.yaml"), converted);
    }
    let found = changes(&repository, &[]);
    assert!(found.len() == 3 && found.iter().all(|it| it.contains("None of")), "{found:#?}");
}

#[test]
fn a_changed_expansion_fails_the_gate() {
    const EXPANSION: &str =
        "apiVersion: expansion.gatekeeper.sh/v1beta1\nkind: ExpansionTemplate\nmetadata: {name: e}\nspec:
  applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}]
  templateSource: spec.template
  generatedGVK: {group: '', version: v1, kind: Pod}\n";
    let repository = Repository::with(&[("policy.yaml", GATEKEEPER), ("expansion.yaml", EXPANSION)]);
    for (text, code) in
        [(format!("# For controllers.\n{EXPANSION}"), 0), (EXPANSION.replace("Deployment", "DaemonSet"), 1)]
    {
        repository.write("expansion.yaml", text);
        assert_eq!(diff(&repository, &[]).code, code);
    }
}
