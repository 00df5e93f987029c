use std::process::Command;

use super::*;

fn pod(namespace: &str, name: &str, is_on_host: bool) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace},
        "spec": {"hostNetwork": is_on_host, "containers": [{"name": "a", "image": "a"}]}})
}

/// The namespaces in which the policies turn down a Pod on the host's network, each with the rule.
fn enforced(project: &Sandbox) -> Vec<String> {
    project.write("pods.json", json!(["dev", "shop", "qa"].map(|it| pod(it, "a", true))).to_string());
    let report = project.run(&["apply", "p.yaml", "-r", "pods.json", "--format", "policy-report"]).json();
    let blocking = report["results"].as_array().unwrap().iter().filter(|it| it["properties"]["action"] == "Enforce");
    blocking.map(|it| format!("{} {}", it["resources"][0]["namespace"], it["rule"]).replace('"', "")).collect()
}

const IN_DEV: [&str; 3] = [WEEK[0], WEEK[1], "r fail Pod shop c 7"];

#[test]
fn an_edit_enforces_what_is_ready_and_nothing_else() {
    let overriding = |action| format!("  validationFailureActionOverrides: [{{action: {action}, namespaces: [qa]}}]\n");
    let two = |action| [rule("q", action), rule("r", action)];
    let everywhere = ["dev r", "shop r", "qa r"];
    for (before, lines, expected) in [
        (audited(), &WEEK[..], &everywhere[..]),
        (audited(), &IN_DEV, &["dev r"]),
        (audited().replace('\n', "\r\n"), &IN_DEV, &["dev r"]),
        (policy("  validationFailureAction: audit\n", &[rule("r", "")]), &WEEK, &everywhere),
        (policy("  validationFailureAction: Audit\n", &two("")), &WEEK, &everywhere),
        (policy("", &two(AUDIT)), &IN_DEV, &["dev r"]),
        (policy(&overriding("Enforce"), &[rule("r", "")]), &IN_DEV, &["dev r", "qa r"]),
        (policy(&overriding("Audit"), &[rule("r", AUDIT)]), &WEEK, &["dev r", "shop r"]),
    ] {
        let project = project(&before, lines);
        assert!(promote(&project, &["--diff"]).stdout.contains("Enforce") && project.read("p.yaml") == before);
        let run = promote(&project, &["--write"]);
        let after = project.read("p.yaml");
        assert_eq!((run.code, enforced(&project)), (0, expected.iter().map(|it| it.to_string()).collect()), "{after}");
        assert_eq!(after.matches("# for now").count(), before.matches("# for now").count());
        assert!(promote(&project, &["--write"]).stderr.contains("No rule is ready") && project.read("p.yaml") == after);
    }
}

#[test]
fn an_edit_that_would_not_do_what_it_says_is_left_out() {
    let shared = policy("  validationFailureAction: Audit\n", &[rule("q", ""), rule("r", "")]);
    let aliased = policy("", &[rule("r", "      failureAction: &a Audit\n"), rule("q", "      failureAction: *a\n")]);
    let templated = policy("  validationFailureAction: {{ .Values.action }}\n", &[rule("r", "")]);
    for (before, version) in [(shared, "1.12"), (aliased, "1.17"), (templated, "1.17")] {
        let project = project(&before, &WEEK);
        let run = promote(&project, &["--write", "--kyverno-version", version]);
        assert!(run.code == 1 && run.stderr.contains("Left p/r") && project.read("p.yaml") == before, "{}", run.stderr);
    }
    let project = project(&policy("", &[rule("r", "")]), &IN_DEV);
    promote(&project, &["--write", "--kyverno-version", "1.12"]);
    assert!(
        project.read("p.yaml").contains("\n  validationFailureActionOverrides:") && enforced(&project) == ["dev r"]
    );
}

#[test]
fn an_override_gives_way_to_the_action_once_all_is_ready() {
    let before = policy("", &[rule("r", "")]);
    let project = project(&before, &WEEK);
    promote(&project, &["--write", "--namespace", "dev"]);
    assert_eq!(enforced(&project), ["dev r"]);
    promote(&project, &["--write"]);
    assert_eq!(project.read("p.yaml"), before + "      failureAction: Enforce\n");
}

#[test]
fn a_failure_that_the_policy_has_since_excluded_gets_no_exception() {
    let project = project(&audited(), &["r fail Pod cilium a 0", "r fail Pod shop b 0"]);
    let run = promote(&project, &["--draft-exceptions", "--reason", "Slow"]);
    assert!(
        run.code == 1 && run.stderr.contains("Drafted 1 exception") && !run.stdout.contains("cilium"),
        "{}",
        run.stderr
    );
}

const MATCHING: &str = "  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: '!object.spec.?hostNetwork.orValue(false)'}]
";

#[test]
fn a_binding_gets_a_twin_for_some_namespaces_and_then_denies_itself() {
    let head = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy";
    let binding =
        format!("{head}Binding\nmetadata: {{name: r}}\nspec: {{policyName: p, validationActions: [Warn, Audit]}}\n");
    let project = project(&format!("{head}\nmetadata: {{name: p}}\nspec:\n{MATCHING}---\n{binding}"), &IN_DEV);
    project.write("lint.toml", "promote.blocking-warnings = []");
    promote(&project, &["--write"]);
    assert_eq!(enforced(&project), ["dev r-enforce"]);
    project.write("r.json", list(&[WEEK[0], WEEK[1], "r pass Pod qa a 0", "r pass Pod qa b 7"]));
    promote(&project, &["--write", "--namespace", "qa"]);
    assert_eq!(enforced(&project), ["dev r-enforce", "qa r-enforce"]);
    promote(&project, &["--write"]);
    assert!(project.read("p.yaml").contains("[Deny, Audit]") && enforced(&project).contains(&"shop r".to_owned()));
}

/// Workloads with their objects. Those that fail have neighbours whose names are nearly theirs.
fn workloads(is_all_on_host: bool, [hash, random]: [&str; 2]) -> String {
    let long = "x".repeat(52);
    let objects = [
        ("shop", "Deployment", "web".to_owned(), true),
        ("shop", "ReplicaSet", format!("web-{hash}"), true),
        ("shop", "Pod", format!("web-{hash}-{random}"), true),
        ("shop", "Deployment", "web-admin".to_owned(), false),
        ("shop", "Pod", format!("web-admin-{hash}-{random}"), false),
        ("shop", "DaemonSet", "web-frontend".to_owned(), false),
        ("shop", "Pod", format!("web-frontend-{random}"), false),
        ("dev", "Deployment", "web".to_owned(), false),
        ("ops", "CronJob", "backup".to_owned(), true),
        ("ops", "Job", "backup-29985120".to_owned(), true),
        ("ops", "Pod", format!("backup-29985120-{random}"), true),
        ("ops", "StatefulSet", "db".to_owned(), true),
        ("ops", "Pod", "db-0".to_owned(), true),
        ("ops", "Pod", "db-ui".to_owned(), false),
        ("ops", "Deployment", long.clone(), true),
        ("ops", "Pod", format!("{long}-{}{random}", &hash[..5]), true),
    ];
    let manifest = |(namespace, kind, name, fails): (&str, &str, String, bool)| {
        let mut object = pod(namespace, &name, fails || is_all_on_host);
        let template = json!({"template": {"spec": object["spec"]}});
        (object["apiVersion"], object["spec"]) = match kind {
            "Pod" => (json!("v1"), object["spec"].clone()),
            "CronJob" => (json!("batch/v1"), json!({"jobTemplate": {"spec": template}})),
            _ => (json!(if kind == "Job" { "batch/v1" } else { "apps/v1" }), template),
        };
        object["kind"] = json!(kind);
        admitlint::yaml::to_yaml(&(&object).into())
    };
    objects.map(manifest).join("---\n")
}

/// Drafts from what an engine reports. Then every workload is rolled out anew, on the host's network.
fn drafts_exempt_exactly_the_failing(reported: impl Fn(&Sandbox, bool) -> Run) {
    let head = "apiVersion: policies.kyverno.io/v1\nkind: ValidatingPolicy\nmetadata: {name: p}";
    for policy in [audited(), format!("{head}\nspec:\n  validationActions: [Audit]\n{MATCHING}")] {
        let project = Sandbox::with(&[("p.yaml", &policy), ("w.yaml", &workloads(false, ["6d88f6dcdd", "k6bc5"]))]);
        project.write("r.json", reported(&project, false).stdout);
        let run = promote(&project, &["--draft-exceptions", "e.yaml", "--reason", "It can't: \"yet\""]);
        assert!(run.code == 0 && run.stderr.contains("Drafted 4 exceptions"), "{}", run.stderr);
        assert_eq!(project.check(&["p.yaml", "e.yaml"]).code, 0);
        assert!(
            promote(&project, &["e.yaml", "--draft-exceptions", "e.yaml", "--reason", "x"]).stderr.contains("exists")
        );
        project.write("w.yaml", workloads(true, ["79c5d6b8f", "zq4wm"]));
        let report = reported(&project, true).json();
        let failing = report["results"].as_array().unwrap().iter().filter(|it| it["result"] != "skip");
        let mut names: Vec<&str> = failing.map(|it| it["resources"][0]["name"].as_str().unwrap()).collect();
        names.sort();
        let neighbours =
            ["db-ui", "web", "web-admin", "web-admin-79c5d6b8f-zq4wm", "web-frontend", "web-frontend-zq4wm"];
        assert_eq!(names, neighbours, "{}", project.read("e.yaml"));
    }
}

#[test]
fn drafted_exceptions_exempt_exactly_the_failing_workloads() {
    drafts_exempt_exactly_the_failing(|project, has_exceptions| {
        let arguments = ["apply", "-r", "w.yaml", "--format", "policy-report", "p.yaml", "e.yaml"];
        project.run(&arguments[..6 + usize::from(has_exceptions)])
    });
}

#[test]
#[ignore = "needs the Kyverno CLI"]
fn kyverno_agrees_on_what_drafted_exceptions_exempt() {
    drafts_exempt_exactly_the_failing(|project, has_exceptions| {
        let mut kyverno = Command::new("kyverno");
        kyverno
            .current_dir(project.path())
            .args("apply p.yaml -r w.yaml --policy-report --output-format json".split(' '));
        Run::of(kyverno.args(has_exceptions.then_some("--exception=e.yaml")), b"")
    });
}

#[test]
fn drafts_that_check_would_refuse_are_not_written() {
    let project = project(&audited(), &IN_DEV);
    for (reason, expires) in [("todo", "30d"), ("Slow", "2026-01-01"), ("Slow", "5y"), ("Slow", "01/02/2027")] {
        let run = promote(&project, &["--draft-exceptions", "--reason", reason, "--expires", expires]);
        assert!(run.code == 2 && run.stdout.is_empty(), "{reason} {expires}");
    }
}
