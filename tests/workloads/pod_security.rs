use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use admitlint::eval::pod_security::kyverno_rule;
use admitlint::eval::{Admission, Outcome, Policies, Requester};
use admitlint::kube::pod_security::{Level, inspect, parse_version};
use admitlint::kube::{Kind, Operation, as_admitted};
use admitlint::model::kyverno::Check;
use admitlint::model::{Document, Object};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::common::{Run, Sandbox, files_below};
use crate::{documents, empty_cluster};

fn request(document: &Document, operation: Operation) -> Admission {
    let cluster = empty_cluster();
    let (kind, object) = (cluster.kind_of(document.root()), document.root().clone());
    Admission::new(&cluster, (kind, ""), operation, (object, None), Requester::default())
}

#[test]
fn labels_override_the_defaults_and_enforce_blocks_only_pods() {
    let settings = documents(
        "apiVersion: pod-security.admission.config.k8s.io/v1\nkind: PodSecurityConfiguration\n\
         defaults: {enforce: baseline}\nexemptions: {namespaces: [system]}\n---\n\
         apiVersion: v1\nkind: Namespace\nmetadata:\n  name: tools\n  labels:\n    \
         pod-security.kubernetes.io/enforce: privileged\n    pod-security.kubernetes.io/warn: baseline\n",
    );
    let cluster = empty_cluster();
    let policies = Policies::load(&settings.iter().collect::<Vec<_>>(), &cluster).unwrap();
    let verdicts = |kind: &str, namespace: &str, operation| {
        let spec = "{hostPID: true, containers: [{name: a, image: a}]}";
        let (version, spec) = if kind == "Pod" {
            ("v1", spec.to_owned())
        } else {
            ("apps/v1", format!("{{template: {{spec: {spec}}} }}"))
        };
        let text =
            format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a, namespace: {namespace}}}\nspec: {spec}");
        let verdicts = policies.evaluate(&request(&documents(&text)[0], operation), &cluster);
        verdicts.iter().map(|it| format!("{} {:?} {}", it.rule, it.finish.outcome, it.denies())).collect::<Vec<_>>()
    };
    assert_eq!(verdicts("Pod", "shop", Operation::Create), ["enforce Fail true"]);
    assert_eq!(verdicts("Deployment", "shop", Operation::Create), ["enforce Fail false"]);
    assert_eq!(verdicts("Pod", "tools", Operation::Create), ["enforce Pass false", "warn Fail false"]);
    assert_eq!(verdicts("Pod", "system", Operation::Create), ["enforce Skip false"]);
    assert!(verdicts("Pod", "shop", Operation::Update).is_empty());
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_pods_pass_and_fail_as_they_do_upstream() {
    let root = PathBuf::from(std::env::var_os("POLICY_CORPUS").unwrap()).join("pod-security-admission");
    let mut count = 0;
    for path in files_below(&root) {
        let parts: Vec<&str> = path.strip_prefix(&root).unwrap().iter().map(|it| it.to_str().unwrap()).collect();
        let [level, version, verdict, _] = parts[..] else { continue };
        let pod = documents(&std::fs::read_to_string(&path).unwrap()).remove(0);
        let pod = as_admitted(pod.root(), Kind::built_in("Pod").unwrap());
        let found = inspect(&pod, Level::parse(level).unwrap(), parse_version(version).unwrap());
        assert_eq!((found.violations.is_empty(), found.is_unsure), (verdict == "pass", false), "{}", path.display());
        count += 1;
    }
    assert!(count > 250, "{count}");
}

/// A control, whether it is broken on a container, the field, and a value that breaks it.
fn faults() -> Vec<(&'static str, bool, &'static str, Value)> {
    let both = [
        ("Running as Non-root", "securityContext.runAsNonRoot", json!(false)),
        ("Running as Non-root", "securityContext.runAsNonRoot", Value::Null),
        ("Running as Non-root user", "securityContext.runAsUser", json!(0)),
        ("Seccomp", "securityContext.seccompProfile.type", json!("Unconfined")),
        ("SELinux", "securityContext.seLinuxOptions.type", json!("container_engine_t")),
    ];
    let mut faults = vec![
        ("Capabilities", true, "securityContext.capabilities.add", json!(["CHOWN", "NET_RAW"])),
        ("Capabilities", true, "securityContext.capabilities.drop", json!(["NET_RAW"])),
        ("Privilege Escalation", true, "securityContext.allowPrivilegeEscalation", Value::Null),
        ("Privileged Containers", true, "securityContext.privileged", json!(true)),
        ("Host Ports", true, "ports", json!([{"containerPort": 80, "hostPort": 80}])),
        ("Host Ports", true, "livenessProbe.tcpSocket", json!({"host": "example.com", "port": 80})),
        ("Seccomp", false, "securityContext.seccompProfile", Value::Null),
        ("Host Namespaces", false, "hostPID", json!(true)),
        ("HostPath Volumes", false, "volumes", json!([{"name": "v", "hostPath": {"path": "/var/log"}}])),
        ("Volume Types", false, "volumes", json!([{"name": "v", "nfs": {"server": "a", "path": "/"}}])),
    ];
    faults
        .extend(both.iter().flat_map(|(name, path, value)| [true, false].map(|it| (*name, it, *path, value.clone()))));
    faults
}

/// A Pod with a fault or two, and a rule with exclusions that may or may not cover them.
fn case(name: &str, random: &mut Rng) -> (Value, Value) {
    let container = |name| json!({"name": name, "image": name, "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    let mut spec = json!({"containers": [container("app"), container("proxy")],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    let (level, mut exclusions) = (random.choice(["baseline", "restricted", "restricted", "privileged"]), Vec::new());
    for _ in 0..random.usize(1..3) {
        let (control, on_container, path, value) = random.choice(faults()).unwrap();
        let owner = if on_container { &mut spec["containers"][0] } else { &mut spec };
        *path.split('.').fold(owner, |node, key| &mut node[key]) = value;
        if level == Some("baseline") && ["Running", "Volume", "Privilege "].iter().any(|it| control.starts_with(it)) {
            continue;
        }
        let may_have_images = !matches!(control, "Host Namespaces" | "HostPath Volumes" | "Volume Types");
        let needs_images = control.starts_with(['C', 'P']) || control == "Host Ports";
        for with_images in [true, false] {
            if random.u8(..5) == 0 || if with_images { !may_have_images } else { needs_images } {
                continue;
            }
            let mut exclusion = json!({"controlName": control});
            if with_images {
                exclusion["images"] = json!([random.choice(["app", "*", "a*", "proxy"])]);
            }
            if random.u8(..3) == 0 {
                let leaf = match path {
                    "ports" => "[*].hostPort",
                    "volumes" => random.choice(["[*].hostPath", "[*].nfs"]).unwrap(),
                    _ => "",
                };
                let owner = if with_images { "containers[*]." } else { "" };
                exclusion["restrictedField"] = json!(format!("spec.{owner}{path}{leaf}"));
                exclusion["values"] = json!(random.choose_multiple(["nil", "NET_RAW", "*e", "*0", "/var/*", "*"], 2));
            }
            exclusions.push(exclusion);
        }
    }
    let settings = json!({"level": level,
        "version": random.choice(["latest", "v1.19", "v1.29"]), "exclude": exclusions});
    let matching = json!({"any": [{"resources": {"kinds": ["Pod"], "names": [name]}}]});
    (
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}),
        json!({"name": name, "match": matching, "validate": {"podSecurity": settings}}),
    )
}

#[test]
#[ignore = "needs kyverno"]
fn exclusions_excuse_what_they_do_in_kyverno() {
    let mut random = Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let (pods, rules): (Vec<Value>, Vec<Value>) =
        (0..150).map(|index| case(&format!("case-{index}"), &mut random)).unzip();
    let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "standards"}, "spec": {"rules": rules}});
    let pods = pods.iter().map(|pod| format!("{pod:#}")).collect::<Vec<_>>().join("\n---\n");
    let policy = format!("{policy:#}");
    let folder = Sandbox::with(&[("policy.yaml", &policy), ("pods.yaml", &pods)]);
    let arguments = ["apply", "policy.yaml", "--resource=pods.yaml", "--policy-report", "--output-format=json"];
    let run = Run::of(Command::new("kyverno").args(arguments).current_dir(folder.path()), b"");
    let report: Value =
        serde_json::from_str(run.stdout.lines().find(|line| line.starts_with('{')).expect(&run.stdout)).unwrap();
    let results = report["results"].as_array().unwrap().iter();
    let theirs: BTreeMap<&str, bool> =
        results.map(|it| (it["rule"].as_str().unwrap(), it["result"] == "pass")).collect();
    assert!((30..120).contains(&theirs.values().filter(|passed| **passed).count()), "{theirs:?}");
    let Object::KyvernoPolicy(policy) = documents(&policy).remove(0).object else { panic!("it is a policy") };
    for (rule, pod) in policy.rules.iter().zip(documents(&pods)) {
        let Check::PodSecurity(settings) = &rule.validate().unwrap().check else { panic!("it checks Pod Security") };
        let finish = kyverno_rule(settings, &[], &request(&pod, Operation::Create));
        let (settings, spec) = (settings.node.to_json(), pod.root().to_json());
        assert_eq!(finish.outcome == Outcome::Pass, theirs[pod.written_name()], "{settings}\n{spec}\n{finish:?}");
    }
}
