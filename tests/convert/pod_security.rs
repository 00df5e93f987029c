//! `podSecurity` rules as CEL. A rule that is converted has been compared with its rewrite.

use crate::common::Sandbox;

fn policy(action: &str, settings: &str) -> String {
    format!(
        "apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {{name: standard, annotations: {{pod-policies.kyverno.io/autogen-controllers: none}}}}
spec:
  rules:
  - name: check
    match: {{any: [{{resources: {{kinds: [Pod]}}}}]}}
    validate: {{failureAction: {action}, podSecurity: {settings}}}
"
    )
}

const WAIVER: &str = "apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: mesh, namespace: kyverno}
spec:
  exceptions: [{policyName: standard, ruleNames: [check]}]
  match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {mesh: enabled}}}}]}
  podSecurity:
  - controlName: Capabilities
    images: ['proxy*']
    restrictedField: spec.containers[*].securityContext.capabilities.add
    values: [NET_ADMIN]
";

fn pod(labels: &str, image: &str, capability: &str) -> String {
    format!(
        "apiVersion: v1
kind: Pod
metadata: {{name: web, namespace: shop, labels: {labels}}}
spec: {{containers: [{{name: app, image: {image}, securityContext: {{capabilities: {{add: [{capability}]}}}}}}]}}
"
    )
}

#[test]
fn each_control_is_a_validation_that_keeps_its_exclusions_and_waivers() {
    let settings = "{level: baseline, exclude: [
      {controlName: HostPath Volumes, restrictedField: 'spec.volumes[*].hostPath', values: ['/var/log*']},
      {controlName: Host Ports, images: ['edge*']}]}";
    let sandbox = Sandbox::with(&[("in/policy.yaml", &policy("Enforce", settings)), ("in/waiver.yaml", WAIVER)]);
    let run = sandbox.run(&["convert", "--to", "vap", "in"]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(run.stdout.matches("Pod Security baseline, ").count(), 12, "{}", run.stdout);
    assert!(run.stdout.contains("Host Namespaces: hostNetwork, hostPID and hostIPC must not be set."));
    sandbox.write("out/policy.yaml", &run.stdout);
    for (labels, image, capability, code) in [
        ("{mesh: enabled}", "proxy", "NET_ADMIN", 0),
        ("{mesh: enabled}", "proxy", "SYS_ADMIN", 1),
        ("{mesh: enabled}", "web", "NET_ADMIN", 1),
        ("{}", "proxy", "NET_ADMIN", 1),
    ] {
        sandbox.write("pod.yaml", pod(labels, image, capability));
        assert_eq!(sandbox.run(&["apply", "out", "-r", "pod.yaml"]).code, code, "{labels} {image} {capability}");
    }
}

#[test]
fn an_exclusion_without_images_excuses_one_container_that_lacks_the_field() {
    let settings = "{level: restricted, exclude: [{controlName: Seccomp}, {controlName: Running as Non-root}]}";
    let sandbox = Sandbox::with(&[("policy.yaml", &policy("Audit", settings))]);
    let run = sandbox.run(&["convert", "--to", "validating-policy", "policy.yaml"]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(run.stdout.matches("size(").count(), 2, "{}", run.stdout);

    let settings = "{level: restricted, exclude: [{controlName: Seccomp}, {controlName: Seccomp, images: ['a*']}]}";
    sandbox.write("policy.yaml", policy("Audit", settings));
    let run = sandbox.run(&["convert", "--to", "vap", "policy.yaml"]);
    assert_eq!(run.code, 1);
    assert!(run.stderr.contains("excuses whichever container comes first"), "{}", run.stderr);
}

#[test]
fn a_pod_that_was_waived_is_no_existing_violation() {
    let sandbox = Sandbox::with(&[
        ("in/policy.yaml", &policy("Enforce", "{level: baseline}")),
        ("in/waiver.yaml", WAIVER),
        ("old.yaml", &pod("{mesh: enabled}", "proxy", "NET_ADMIN")),
        ("new.yaml", &pod("{mesh: enabled}", "web", "NET_ADMIN")),
    ]);
    let run = sandbox.run(&["apply", "in", "-r", "new.yaml", "--old", "old.yaml"]);
    assert_eq!(run.code, 1, "{}{}", run.stdout, run.stderr);
}
