//! The generated requests, and the comparison of two sets of policies on them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use admitlint::kube::Operation;
use admitlint::model::kyverno::Install;
use admitlint::witness::{self, Class, Comparison, Decision, Extras, Side};

use super::*;

fn installed() -> Cluster {
    let mut cluster = cluster_of(Semantics::Cluster, &[]);
    cluster.skipped_by_kyverno = Install::default_in("kyverno").skipped;
    cluster
}

fn compare(before: &str, after: &str) -> Comparison {
    let [before, after] = [before, after].map(documents);
    witness::compare(&Vec::from_iter(&before), &Vec::from_iter(&after), &installed(), &[]).unwrap()
}

fn rule(kinds: &str, body: &str) -> String {
    format!(
        "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: p}}\nspec:\n  validationFailureAction: Enforce\n  \
         rules: [{{name: r, match: {{any: [{{resources: {{kinds: [{kinds}]}}}}]}}, {body}}}]\n"
    )
}

fn deny(kinds: &str, key: &str, operator: &str, value: &str) -> String {
    rule(
        kinds,
        &format!(
            "validate: {{deny: {{conditions: {{all: [{{key: \"{{{{ {key} }}}}\", operator: {operator}, value: {value}}}]}}}}}}"
        ),
    )
}

#[test]
fn a_moved_bound_is_shown_with_the_smallest_manifest() {
    let at_most = |limit| {
        rule("Deployment", &format!("validate: {{message: too many, pattern: {{spec: {{replicas: '<={limit}'}}}}}}"))
    };
    let expected = "CREATE of a Deployment:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: example
    spec:
      replicas: 6
      template:
        metadata:
          labels:
            example: example
        spec:
          containers:
            - name: app
              image: nginx:1.27
      selector:
        matchLabels:
          example: example
before: denied by `p/r`: too many
after: admitted";
    let comparison = compare(&at_most(5), &at_most(6));
    let admitted = comparison.real_differences().find(|it| it.after.decision == Decision::Admitted).unwrap();
    assert_eq!(admitted.describe(["before", "after"]), expected);
}

#[test]
fn each_small_change_is_found() {
    let images = rule(
        "Pod",
        "validate: {pattern: {spec: {containers: [{image: 'ghcr.io/*'}], =(ephemeralContainers): [{image: 'ghcr.io/*'}]}}}",
    );
    let guarded = rule(
        "Service",
        "preconditions: {all: [{key: '{{ request.object.spec.type }}', operator: Equals, value: LoadBalancer},
           {key: '{{ request.object.metadata.labels.tier || `\"\"` }}', operator: AnyIn, value: [edge, web]},
           {key: '{{ request.userInfo.groups }}', operator: AnyIn, value: [tenants]}]},
         validate: {pattern: {spec: {ports: [{port: 443}]}}}",
    );
    let listed = deny("Pod", "request.namespace", "AnyNotIn", "'{{ allowed.data.names }}'")
        .replace("validate:", "context: [{name: allowed, configMap: {name: allowed, namespace: policy}}], validate:");
    let custom = deny("Widget", "request.object.spec.parts[].size | max(@)", "GreaterThan", "3");
    let frozen = deny("ConfigMap", "request.object.data.key", "NotEquals", "'{{ request.oldObject.data.key }}'")
        .replace("[ConfigMap]", "[ConfigMap], operations: [UPDATE]");
    let exec = deny("Pod/exec", "request.namespace", "Equals", "pci");
    let selected = images.replace("[Pod]", "[Pod], namespaceSelector: {matchLabels: {stage: prod}}");
    for (policy, from, to, shown) in [
        (&images, "=(ephemeralContainers)", "=(initContainers)", "UPDATE of a Pod's `ephemeralcontainers`"),
        (&images, "containers: [{image: 'ghcr.io/*'", "containers: [{image: 'ghcr?io/*'", "image: ghcraio/a"),
        (
            &images,
            "{name: p}",
            "{name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: none}}",
            "a Deployment",
        ),
        (&images, "validate: {", "validate: {allowExistingViolations: false, ", "which changes nothing"),
        (&images, "Enforce", "Audit", "after: reported"),
        (&guarded, "edge, web", "edge", "tier: web"),
        (&guarded, "443", "'443 | 8443'", "a member of `tenants`"),
        (&listed, "AnyNotIn", "AnyIn", "# In the cluster\n    apiVersion: v1\n    kind: ConfigMap"),
        (&custom, "GreaterThan", "GreaterThanOrEquals", "size: 3"),
        (&frozen, "NotEquals", "Equals", "# The old object"),
        (&exec, "pci", "pci-*", "CONNECT of a Pod's `exec`"),
        (&selected, "prod", "live", "stage: live"),
    ] {
        assert!(compare(policy, policy).differences.is_empty());
        let comparison = compare(policy, &policy.replacen(from, to, 1));
        let witnesses: Vec<_> = comparison.real_differences().map(|it| it.describe(["before", "after"])).collect();
        assert!(witnesses.iter().any(|it| it.contains(shown)), "{from} to {to}:\n{}", witnesses.join("\n"));
    }
}

fn in_cel(resource: &str, expression: &str) -> String {
    format!(
        "apiVersion: policies.kyverno.io/v1\nkind: ValidatingPolicy\nmetadata: {{name: p}}\nspec:\n  matchConstraints:\n    \
         resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [{resource}]}}]\n  \
         validations: [{{expression: \"{expression}\"}}]\n"
    )
}

#[test]
fn the_engines_accidents_are_told_from_real_differences() {
    let classes = |it: &Comparison| it.differences.iter().map(|it| it.class).collect::<Vec<_>>();
    let on_create = |policy: String| policy.replace("]}}]}", "], operations: [CREATE]}}]}");
    let globbed = on_create(deny("ConfigMap", "request.object.data.mode || 'x'", "AnyIn", "[debug]"));
    let exact = |word| in_cel("configmaps", &format!("object.?data.mode.orValue('') != '{word}'"));
    assert_eq!(classes(&compare(&globbed, &exact("debug"))), [Class::Coercion]);
    assert!(classes(&compare(&globbed, &exact("trace"))).contains(&Class::Real));

    let each = "validate: {foreach: [{list: request.object.spec.ports, deny: {conditions: {all:
        [{key: '{{ element.appProtocol }}', operator: Equals, value: ftp}]}}}]}";
    let strict = in_cel("services", "object.spec.?ports.orValue([]).all(p, p.appProtocol != 'ftp')");
    let comparison = compare(&on_create(rule("Service", each)), &strict);
    assert_eq!(classes(&comparison), [Class::SwallowedError]);
    assert_eq!(comparison.differences[0].witness.request.object.at("spec.ports").items().len(), 2);
    assert!(comparison.error.unwrap().before.is_error);
}

#[test]
fn what_is_not_evaluated_is_counted_and_is_no_difference() {
    let signed = rule("Pod", "verifyImages: [{imageReferences: ['ghcr.io/*']}]");
    let comparison = compare(&signed, "");
    assert!(comparison.unknown > 0 && comparison.differences.is_empty());
    assert!(comparison.unknown_reason.unwrap().contains("registry"));
}

#[test]
fn a_given_manifest_counts_and_a_secret_stays_hidden() {
    let [before, after] = ["8f14e45fceea167a5a36dedd4bea2543", "0"]
        .map(|sum| documents(&deny("Secret", "md5(request.object.data.pin || 'x')", "Equals", &format!("'{sum}'"))));
    let secret = node("{apiVersion: v1, kind: Secret, metadata: {name: card}, data: {pin: '7'}}");
    let comparison =
        witness::compare(&Vec::from_iter(&before), &Vec::from_iter(&after), &installed(), &[secret]).unwrap();
    let yaml = comparison.differences[0].witness.request.to_yaml();
    assert!(yaml.contains("card") && !yaml.contains("pin"), "{yaml}");
}

fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("POLICY_CORPUS").expect("POLICY_CORPUS names the corpus")).join(path)
}

/// The files of the library's policies that validate, in any dialect.
fn library() -> Vec<(PathBuf, String)> {
    let root = corpus("kyverno-policies");
    let is_policy = |path: &PathBuf| path.file_stem() == path.parent().unwrap().file_name();
    let files = common::files_below(&root).into_iter().filter(is_policy);
    let read = files.map(|path| (path.strip_prefix(&root).unwrap().to_owned(), std::fs::read_to_string(path).unwrap()));
    read.filter(|(_, text)| text.contains(" validate:") || text.contains("kind: ValidatingPolicy")).collect()
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_rewrites_of_the_strict_seccomp_policy_admit_a_pod_without_a_profile() {
    let read = |variant| {
        let path = format!(
            "kyverno-policies/pod-security{variant}/restricted/restrict-seccomp-strict/restrict-seccomp-strict.yaml"
        );
        std::fs::read_to_string(corpus(&path)).unwrap()
    };
    for variant in ["-vpol", "-cel"] {
        let comparison = compare(&read(""), &read(variant));
        let admitted = comparison.real_differences().find(|it| it.after.decision == Decision::Admitted).unwrap();
        let request = &admitted.request;
        assert_eq!((request.operation, request.kind.name.as_str()), (Operation::Create, "Pod"));
        assert!(!request.to_yaml().contains("securityContext"), "{}", request.to_yaml());
    }
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_rules_both_pass_and_fail_on_generated_requests() {
    let (cluster, mut rules, mut covered) = (installed(), 0, 0);
    let step = if std::env::var_os("WHOLE_CORPUS").is_some() { 1 } else { 8 };
    for (path, text) in library().into_iter().step_by(step) {
        let documents = documents(&text);
        let documents = Vec::from_iter(&documents);
        let (mut met, mut requests) = (BTreeSet::new(), 0);
        witness::generate(Side { documents: &documents, cluster: &cluster }, &Extras::default(), |generated| {
            requests += 1;
            met.extend(generated.verdicts.iter().map(|it| (it.rule.clone(), it.finish.outcome)));
        })
        .unwrap();
        for (_, rule) in Policies::load(&documents, &cluster).unwrap().rules() {
            let has = |outcome| met.contains(&(rule.clone(), outcome));
            let is_covered = has(Outcome::Fail) && (has(Outcome::Pass) || has(Outcome::Skip));
            if !has(Outcome::NotEvaluated) {
                (rules, covered) = (rules + 1, covered + usize::from(is_covered));
                println!("{} {rule}: {requests} requests, covered: {is_covered}", path.display());
            }
        }
        assert!(compare(&text, &text).differences.is_empty(), "{}", path.display());
    }
    println!("{covered} of {rules} rules are covered");
    assert!(covered * 100 >= rules * 90);
}

#[test]
#[ignore = "needs the corpus and kube-apiserver"]
fn corpus_generated_manifests_are_mostly_valid() {
    let (cluster, mut random, mut manifests) = (installed(), fastrand::Rng::with_seed(2), BTreeSet::new());
    for (_, text) in library().into_iter().step_by(if std::env::var_os("WHOLE_CORPUS").is_some() { 2 } else { 16 }) {
        let documents = documents(&text);
        let side = Side { documents: &Vec::from_iter(&documents), cluster: &cluster };
        witness::generate(side, &Extras::default(), |witness::Generated { request, .. }| {
            let is_served = admitlint::kube::Kind::built_in(&request.kind.name)
                .is_some_and(|it| it.version == request.kind.version);
            // No certificate request is generated for one.
            let is_served = is_served && request.kind.name != "CertificateSigningRequest";
            let is_plain = request.subresource.is_empty() && request.object.at("metadata.namespace").is_absent();
            if request.operation == Operation::Create && is_served && is_plain && random.u8(..10) == 0 {
                manifests.insert(format!("---\n{}", yaml::to_yaml(&request.object)));
            }
        })
        .unwrap();
    }
    let input: String = manifests.iter().cloned().collect();
    let run = cluster::Cluster::start().kubectl(&["create", "--dry-run=server", "--validate=false", "-f", "-"], &input);
    let accepted = run.stdout.lines().count();
    println!("{}\n{accepted} of {} are accepted", run.stderr, manifests.len());
    assert!(manifests.len() > 50 && accepted * 100 >= manifests.len() * 90);
}
