//! `convert --to psa`.

use std::fs;
use std::path::PathBuf;

use crate::cluster::Cluster;
use crate::common::{Run, Sandbox, files_below};

const BASELINE: &str = "podSecurity: {level: baseline, version: latest}";
const NO_HOST_PID: &str = "pattern: {spec: {=(hostPID): 'false'}}";
const NO_HOST_IPC: &str = "pattern: {spec: {=(hostIPC): 'false'}}";

/// `more` are further lines of its one rule.
fn policy(name: &str, action: &str, check: &str, more: &str) -> String {
    format!(
        "---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {{name: {name}, annotations: {{pod-policies.kyverno.io/autogen-controllers: none}}}}
spec:
  rules:
  - name: check
    match: {{any: [{{resources: {{kinds: [Pod]}}}}]}}
    validate: {{failureAction: {action}, {check}}}
    {more}
"
    )
}

fn namespace(name: &str, labels: &str) -> String {
    format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}, labels: {{{labels}}}}}\n")
}

fn convert(documents: &[String], arguments: &[&str]) -> Run {
    let sandbox = Sandbox::with(&[("all.yaml", &documents.concat())]);
    sandbox.run(&[&["convert", "--to", "psa", "."], arguments].concat())
}

/// Each printed Namespace as `name key=value …`, without the prefix of the keys.
fn labels(run: &Run) -> Vec<String> {
    let text = run.stdout.replace("pod-security.kubernetes.io/", "");
    let trees = admitlint::yaml::parse_data(&text).trees;
    let line = |metadata: &admitlint::yaml::Node| {
        let labels = metadata.get("labels").entries().iter();
        let labels = labels.map(|it| format!(" {}={}", it.key.value, it.value.as_str().unwrap()));
        metadata.get("name").as_str().unwrap().to_owned() + &labels.collect::<String>()
    };
    let namespaces = trees.iter().filter(|tree| tree.root.get("kind").as_str() == Some("Namespace"));
    namespaces.map(|tree| line(tree.root.get("metadata"))).collect()
}

#[track_caller]
fn assert_says(run: &Run, code: i32, phrases: &[&str]) {
    assert_eq!(run.code, code, "{}", run.stderr);
    phrases.iter().for_each(|phrase| assert!(run.stderr.contains(phrase), "no `{phrase}` in:\n{}", run.stderr));
}

#[test]
fn labels_follow_the_action_in_each_namespace_and_lower_no_level() {
    let check = format!("failureActionOverrides: [{{action: Audit, namespaces: [lab]}}], {BASELINE}");
    let documents = [
        policy("standard", "Enforce", &check, "exclude: {any: [{resources: {namespaces: ['infra-*']}}]}"),
        namespace("shop", "team: web"),
        namespace(
            "vault",
            "pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/enforce-version: v1.34",
        ),
        namespace("infra-dns", ""),
        namespace("kube-system", ""),
    ];
    let run = convert(&documents, &[]);
    assert_says(&run, 0, &["can be deleted", "the policy `standard`", "created later"]);
    let expected = [
        "lab audit=baseline audit-version=v1.34 warn=baseline warn-version=v1.34",
        "shop team=web enforce=baseline enforce-version=v1.34",
        "vault enforce=restricted enforce-version=v1.34",
    ];
    assert_eq!(labels(&run), expected);
}

#[test]
fn a_hand_written_rule_is_recognised_by_what_it_does() {
    let sysctls = "pattern: {spec: {=(securityContext): {=(sysctls): [{name: 'kernel.shm_rmid_forced | \
        net.ipv4.ip_local_port_range | net.ipv4.tcp_syncookies | net.ipv4.ping_group_range | \
        net.ipv4.ip_unprivileged_port_start'}]}}}";
    let run = convert(
        &[policy("a", "Enforce", NO_HOST_PID, ""), policy("b", "Enforce", sysctls, "")],
        &["--namespace", "shop"],
    );
    assert_says(
        &run,
        0,
        &["Converted 2 of 2", "Host Namespaces: `hostIPC` and `hostNetwork`", "Privileged Containers"],
    );
    assert!(!run.stderr.contains("Sysctls"), "{}", run.stderr);
    // The next version allows one more.
    assert_eq!(labels(&run), ["shop enforce=baseline enforce-version=v1.26"]);
}

#[test]
fn a_rule_that_asks_for_more_than_any_level_is_declined_with_a_witness() {
    let on_containers = |demand: &str| format!("pattern: {{spec: {{containers: [{{securityContext: {demand}}}]}}}}");
    for check in [
        "pattern: {metadata: {labels: {team: '?*'}}}".to_owned(),
        on_containers("{readOnlyRootFilesystem: true}"),
        // The level takes it from the Pod as well.
        on_containers("{runAsNonRoot: true}"),
    ] {
        let run = convert(&[policy("a", "Enforce", &check, "")], &["--namespace", "shop"]);
        assert_says(&run, 1, &["every level of Pod Security admits", "CREATE of a Pod", "runAsNonRoot: true"]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_pin_does_not_hide_the_controls_that_kyverno_adds() {
    let run = convert(
        &[policy("a", "Enforce", "podSecurity: {level: baseline, version: v1.29}", "")],
        &["--namespace", "shop"],
    );
    assert_says(
        &run,
        1,
        &["Kyverno also checks `Host Probes / Lifecycle Hooks`", "labels: admitted by `baseline:v1.29`"],
    );
}

#[test]
fn a_namespace_with_an_exception_keeps_its_rules() {
    let exception = "---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: agent, namespace: kyverno}
spec:
  exceptions: [{policyName: a, ruleNames: [check]}]
  match: {any: [{resources: {kinds: [Pod], namespaces: [monitoring], names: ['agent-*']}}]}
";
    let documents = [
        policy("a", "Enforce", NO_HOST_PID, ""),
        policy("b", "Enforce", NO_HOST_IPC, ""),
        exception.to_owned(),
        namespace("shop", ""),
    ];
    let run = convert(&documents, &[]);
    let reasons =
        ["for `monitoring`, because labels can't express the exception `agent`", "would deny Pods that `a/check`"];
    assert_says(&run, 1, &reasons);
    assert!(!run.stderr.contains("can be deleted"), "{}", run.stderr);
    assert_eq!(labels(&run), ["shop enforce=baseline enforce-version=latest"]);
}

#[test]
fn exclusions_by_image_are_declined() {
    let by_anchor =
        "pattern: {spec: {containers: [{(image): '!proxy*', =(securityContext): {=(privileged): 'false'}}]}}";
    let by_list = "podSecurity: {level: baseline, exclude: [{controlName: Host Ports, images: ['edge*']}]}";
    for check in [by_anchor, by_list] {
        let run = convert(&[policy("a", "Enforce", check, "")], &["--namespace", "shop"]);
        assert_says(&run, 1, &["labels can't express"]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn the_namespaces_must_be_known() {
    let rule = policy("a", "Audit", NO_HOST_PID, "");
    assert_says(&convert(std::slice::from_ref(&rule), &[]), 2, &["--namespace"]);
    assert_says(&convert(std::slice::from_ref(&rule), &["--namespace", "Not_One"]), 2, &["lowercase"]);
    let run = convert(&[rule, namespace("lab", "")], &["--namespace", "shop"]);
    assert_says(&run, 0, &["still needed for `lab`"]);
    assert!(!run.stderr.contains("can be deleted"), "{}", run.stderr);
}

#[test]
fn check_suggests_only_labels_that_replace_the_rule() {
    let suggests = |check: &str, more: &str| {
        let run = Sandbox::with(&[("a.yaml", &policy("a", "Enforce", check, more))]).check(&["."]);
        run.stdout.contains("replaceable-by-psa").then(|| run.stdout.contains("enforce-version: v1.34"))
    };
    assert_eq!(suggests(BASELINE, "exclude: {any: [{resources: {namespaces: [infra]}}]}"), Some(true));
    assert_eq!(suggests("podSecurity: {level: restricted, version: v1.32}", ""), Some(true));
    assert_eq!(suggests("podSecurity: {level: baseline, version: v1.29}", ""), None);
    assert_eq!(suggests(BASELINE, "exclude: {any: [{resources: {names: [agent]}}]}"), None);
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn the_api_server_applies_the_labels() {
    let check = format!("failureActionOverrides: [{{action: Audit, namespaces: [lab]}}], {BASELINE}");
    let run = convert(&[policy("a", "Enforce", &check, ""), namespace("shop", "")], &[]);
    let cluster = Cluster::start();
    let applied = cluster.kubectl(&["apply", "-f", "-"], &run.stdout);
    assert_eq!(applied.code, 0, "{}", applied.stderr);
    let send = |namespace: &str, shares_processes: bool| {
        cluster.kubectl(&["create", "serviceaccount", "default", "-n", namespace], "");
        let spec = format!("{{hostPID: {shares_processes}, containers: [{{name: app, image: web}}]}}");
        let pod = format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: web}}\nspec: {spec}\n");
        let run = cluster.kubectl(&["create", "--dry-run=server", "-n", namespace, "-f", "-"], &pod);
        (run.code, run.stderr.contains("PodSecurity \"baseline:v1.34\""))
    };
    assert_eq!([send("shop", false), send("shop", true), send("lab", true)], [(0, false), (1, true), (0, true)]);
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_baseline_set_is_recognised_under_other_names() {
    let folder = PathBuf::from(std::env::var("POLICY_CORPUS").unwrap()).join("kyverno-policies/pod-security/baseline");
    let mut documents = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|it| it.path().is_dir()) {
        let text = fs::read_to_string(entry.path().join(entry.file_name()).with_extension("yaml")).unwrap();
        let is_name = |line: &str| ["  name: ", "  - name: ", "    - name: "].iter().any(|it| line.starts_with(it));
        let renamed = text.lines().enumerate().map(|(number, line)| match line.split_once(": ") {
            Some((key, _)) if is_name(line) => format!("{key}: n{}-{number}\n", documents.len()),
            _ => format!("{line}\n"),
        });
        documents.push(format!("---\n{}", renamed.collect::<String>().replace("Action: Audit", "Action: Enforce")));
    }
    let run = convert(&documents, &["--namespace", "shop"]);
    assert_says(&run, 0, &["can be deleted", "an empty annotation"]);
    assert_eq!(labels(&run), ["shop enforce=baseline enforce-version=v1.26"]);
}

#[test]
fn a_namespace_under_a_kustomization_is_labelled_or_named() {
    let sandbox = Sandbox::with(&[
        ("policy.yaml", &policy("p", "Enforce", BASELINE, "")),
        ("same/namespace.yaml", &namespace("shop", "")),
        ("same/kustomization.yaml", "namespace: shop\nresources: [namespace.yaml]\n"),
        ("renamed/namespace.yaml", &namespace("placeholder", "")),
        ("renamed/kustomization.yaml", "namespace: till\nresources: [namespace.yaml]\n"),
    ]);
    let run = sandbox.run(&["convert", "--to", "psa", "."]);
    assert_eq!(labels(&run), ["shop enforce=baseline enforce-version=v1.34"]);
    assert_says(&run, 0, &["this Namespace gets no labels", "renamed/namespace.yaml"]);
}

#[test]
fn a_name_with_slashes_stays_in_the_output_folder() {
    let (policy, namespace) = (policy("standard", "Enforce", BASELINE, ""), namespace("a/../../b", ""));
    let sandbox = Sandbox::with(&[("policies/all.yaml", &policy), ("dump.yaml", &namespace)]);
    let run = sandbox.run(&["convert", "--to", "psa", "policies", "--resources", "dump.yaml", "--out", "out"]);
    let out = sandbox.path().join("out");
    assert_eq!(files_below(&out), [out.join("namespace-a-..-..-b.yaml")], "{}", run.stderr);
    assert!(!sandbox.path().join("b.yaml").exists());
}
