//! ValidatingAdmissionPolicy and ValidatingPolicy.

use admitlint::eval::Outcome::*;
use admitlint::eval::{Semantics, validating_policy};

use crate::cel::POD;
use crate::{cluster_of, documents, node, outcomes, verdicts};

const PODS: &str = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";
const DEPLOYMENT: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {hostPID: true}}}}";

fn native(spec: &str, binding: &str) -> String {
    let head = "apiVersion: admissionregistration.k8s.io/v1, metadata: {name: p}, kind: ValidatingAdmissionPolicy";
    format!(
        "{{{head}, spec: {{{PODS}, {spec}}}}}\n---\n{{{head}Binding, spec: {{policyName: p, validationActions: [Deny], {binding}}}}}"
    )
}

fn kyverno(kind: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: policies.kyverno.io/v1, kind: {kind}, metadata: {{name: p, namespace: team}}, spec: {{{spec}}}}}\n"
    )
}

#[test]
fn a_violation_has_its_message_and_points_at_the_offender() {
    let spec = r#"variables: [{name: bad, expression: "object.spec.containers.filter(c, c.image.contains(':'))"}],
      validations: [{expression: 'true'}, {expression: 'size(variables.bad) == 0', message: plain, messageExpression: "variables.bad[0].name"}]"#;
    let cluster = cluster_of(Semantics::Cluster, &[]);
    let seen = verdicts(&native(spec, ""), POD, &cluster).remove(0);
    assert_eq!((seen.denies, &*seen.message, &*seen.at), (true, "app", "'nginx:1.27'"));
    assert_eq!(verdicts(&native(&spec.replace("[0]", "[1]"), ""), POD, &cluster)[0].message, "plain");
    assert!(!verdicts(&native(spec, "").replace("Deny", "Warn"), POD, &cluster)[0].denies);
}

#[test]
fn an_ignored_error_hides_no_later_failure() {
    let denies = |spec: &str| verdicts(&native(spec, ""), POD, &cluster_of(Semantics::Cluster, &[]))[0].denies;
    assert!(denies("validations: [{expression: object.a == 1}]"));
    assert!(!denies("failurePolicy: Ignore, validations: [{expression: object.a == 1}]"));
    assert!(denies("failurePolicy: Ignore, validations: [{expression: object.a == 1}, {expression: 'false'}]"));
    assert!(!denies(
        "matchConditions: [{expression: object.a == 1}, {expression: 'false'}], validations: [{expression: 'false'}]"
    ));
}

#[test]
fn a_policy_without_a_binding_runs_only_in_tests() {
    let policy = native("validations: [{expression: 'false'}]", "").replace("policyName: p", "policyName: other");
    assert_eq!(outcomes(&policy, POD, &cluster_of(Semantics::Cluster, &[])), []);
    assert_eq!(outcomes(&policy, POD, &cluster_of(Semantics::TestTool, &[])), [Fail]);
}

#[test]
fn params_come_from_the_given_objects() {
    let spec = "paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: size(object.spec.containers) <= int(params.data.most)}]";
    let limits = [1, 2].map(|most| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{most}, labels: {{a: b}}}}, data: {{most: '{most}'}}}}"));
    for (semantics, reference, expected) in [
        (Semantics::Cluster, "name: m2", Pass),
        (Semantics::Cluster, "selector: {matchLabels: {a: b}}", Fail),
        (Semantics::Cluster, "name: m3, parameterNotFoundAction: Allow", NotEvaluated),
        (Semantics::TestTool, "name: m3, parameterNotFoundAction: Allow", Pass),
        (Semantics::TestTool, "name: m3, parameterNotFoundAction: Deny", Error),
    ] {
        let cluster = cluster_of(semantics, &[&limits[1], &limits[0]]);
        assert_eq!(
            outcomes(&native(spec, &format!("paramRef: {{{reference}}}")), POD, &cluster),
            [expected],
            "{reference}"
        );
    }
}

#[test]
fn a_namespace_that_was_not_given_matters_only_where_it_decides() {
    let (pod, namespace) =
        (POD.replace("default", "team"), "{apiVersion: v1, kind: Namespace, metadata: {name: team}}");
    let outcome = |expression: &str, objects: &[&str]| {
        outcomes(
            &native(&format!("validations: [{{expression: \"{expression}\"}}]"), ""),
            &pod,
            &cluster_of(Semantics::Cluster, objects),
        )[0]
    };
    assert_eq!(outcome("'env' in namespaceObject.metadata.labels", &[]), NotEvaluated);
    assert_eq!(outcome("'env' in namespaceObject.metadata.labels", &[namespace]), Fail);
    assert_eq!(
        outcome("has(namespaceObject.metadata.annotations) || namespaceObject.metadata.name == 'team'", &[]),
        Pass
    );
}

#[test]
fn pod_policies_are_copied_for_controllers_as_text() {
    let outcome = |rest: &str| {
        outcomes(
            &kyverno("ValidatingPolicy", &format!("{PODS}, {rest}")),
            DEPLOYMENT,
            &cluster_of(Semantics::Cluster, &[]),
        )
    };
    assert_eq!(outcome("validations: [{expression: '!has(object.spec.hostPID)'}]"), [Fail]);
    assert_eq!(outcome("validations: [{expression: '!has(object.?spec.hostPID)'}]"), [Pass]);
    assert_eq!(outcome("validations: [{expression: 'false'}], autogen: {podControllers: {controllers: [jobs]}}"), []);
}

#[test]
fn a_namespaced_policy_keeps_to_its_namespace() {
    let policy = kyverno("NamespacedValidatingPolicy", &format!("{PODS}, validations: [{{expression: 'false'}}]"));
    let cluster = cluster_of(Semantics::Cluster, &[]);
    assert_eq!(outcomes(&policy, POD, &cluster), []);
    assert_eq!(outcomes(&policy, &POD.replace("default", "team"), &cluster), [Fail]);
}

#[test]
fn exceptions_skip_or_waive_until_they_expire() {
    let test = "object.spec.containers.all(c, c.image != 'busybox' || c.image in exceptions.allowedImages)";
    let policy = kyverno("ValidatingPolicy", &format!("{PODS}, validations: [{{expression: \"{test}\"}}]"));
    for (exception, minor, expected) in [
        ("", 17, Skip),
        ("reportResult: pass", 17, Pass),
        ("matchConditions: [{expression: 'false'}]", 17, Fail),
        ("images: [busybox]", 17, Pass),
        ("images: [other]", 17, Fail),
        ("expiresAt: '2026-01-01T00:00:00Z'", 17, Skip),
        ("expiresAt: '2026-01-01T00:00:00Z'", 19, Fail),
    ] {
        let mut cluster = cluster_of(Semantics::Cluster, &[]);
        cluster.targets.kyverno = format!("1.{minor}").parse().ok();
        let text =
            kyverno("PolicyException", &format!("policyRefs: [{{name: p, kind: ValidatingPolicy}}], {exception}"));
        assert_eq!(outcomes(&(text + &policy), POD, &cluster), [expected], "{exception}");
    }
}

#[test]
fn images_are_not_verified_and_payloads_are_not_requests() {
    let cluster = cluster_of(Semantics::Cluster, &[]);
    assert_eq!(outcomes(&kyverno("ImageValidatingPolicy", PODS), POD, &cluster), [NotEvaluated]);
    let policy = kyverno("ValidatingPolicy", "evaluation: {mode: JSON}, validations: [{expression: object.count < 2}]");
    assert_eq!(outcomes(&policy, POD, &cluster), []);
    let policy = &documents(&policy)[0];
    assert!(validating_policy::on_payload(policy, &[], &node("count: 2"), &cluster).unwrap().denies());
}

#[test]
fn numbers_have_the_types_that_the_engine_reads() {
    let cluster = cluster_of(Semantics::Cluster, &[]);
    let policy = documents(&kyverno(
        "ValidatingPolicy",
        "evaluation: {mode: JSON}, validations: [{expression: object.count + 1 == 3}]",
    ));
    let outcome =
        |payload| validating_policy::on_payload(&policy[0], &[], &node(payload), &cluster).unwrap().finish.outcome;
    assert_eq!(["count: 2", r#"{"count": 2}"#].map(outcome), [Pass, Error]);
    let policy = native("validations: [{expression: object.spec.priority + 1 == 3}]", "");
    assert_eq!(outcomes(&policy, &POD.replace("priority: 0", "priority: 2.0"), &cluster), [Pass]);
}
