//! `admitlint convert` on Kyverno's policies, as users call it.

use crate::common::{Run, Sandbox, run_page};

const POLICIES: &str = include_str!("policies.yaml");

const MIXED: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: mixed
spec:
  background: false
  rules:
  - name: plain
    match: {any: [{resources: {kinds: [Pod], names: [web]}}]}
    validate:
      pattern: {spec: {=(hostNetwork): false}}
  # Only for those who are no admins.
  - name: by-role
    match: {any: [{resources: {kinds: [Service]}}]}
    exclude: {any: [{clusterRoles: [admin]}]}
    validate:
      deny: {}
";

fn convert(target: &str, text: &str) -> Run {
    Sandbox::with(&[("policies.yaml", text)]).run(&["convert", "--to", target, "policies.yaml"])
}

#[test]
fn the_documented_examples_print_what_the_page_shows() {
    assert_eq!(run_page("docs/convert.md"), 2);
}

#[test]
fn a_declined_rule_is_pointed_at_and_stays_in_the_remainder() {
    let run = convert("vap", MIXED);
    assert!(
        run.code == 1 && run.stderr.contains("policies.yaml:15:36") && run.stderr.contains("roles"),
        "{}",
        run.stderr
    );
    let remainder = run.stdout.rsplit_once("---\n").unwrap().1;
    assert!(remainder.contains("  rules:\n  # Only for those who are no admins.\n  - name: by-role\n"), "{remainder}");
}

#[test]
fn the_remainder_keeps_autogen_off_when_the_rule_that_did_so_is_gone() {
    let run = convert("vap", &MIXED.replace("[Service]", "[Pod]"));
    assert!(run.stdout.ends_with("deny: {}\n") && run.stdout.contains("autogen-controllers: none"), "{}", run.stdout);
}

#[test]
fn an_exception_keeps_its_expiry_and_reason() {
    let run = convert("validating-policy", POLICIES);
    let exception = run.stdout.split("---\n").find(|document| document.contains("kind: PolicyException")).unwrap();
    assert!(
        run.code == 0
            && ["2027-06-01", "the vendor publishes no tags", "startsWith('vendor-')"]
                .iter()
                .all(|it| exception.contains(it)),
        "{exception}"
    );
}

#[test]
fn the_output_has_no_finding_that_the_original_lacked() {
    let rules = |text: &str| {
        let findings = Sandbox::with(&[("a.yaml", text)]).check(&["--ignore", "simplify"]).findings();
        findings.iter().map(|it| it.split_once(' ').unwrap().1.to_owned()).collect::<Vec<_>>()
    };
    for target in ["vap", "validating-policy"] {
        let (before, after) = (rules(POLICIES), rules(&convert(target, POLICIES).stdout));
        assert!(after.iter().all(|rule| before.contains(rule)), "{target}: {after:?}");
    }
}

#[test]
fn a_swallowed_error_is_denied_and_named_with_a_witness() {
    let condition = "{key: '{{ element.workingDir }}', operator: Equals, value: /}";
    let check =
        format!("foreach: [{{list: request.object.spec.containers, deny: {{conditions: {{all: [{condition}]}}}}}}]");
    let run = convert("vap", &MIXED.replace("pattern: {spec: {=(hostNetwork): false}}", &check));
    assert!(run.stdout.contains("has(container.workingDir) && container.workingDir != '/'"), "{}", run.stdout);
    assert!(
        run.stderr.contains("passes over an element") && run.stderr.contains("original: admitted"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_given_resource_on_which_the_two_differ_declines_the_rewrite() {
    let check = "deny: {conditions: {all: [{key: '{{ request.object.spec.containers[].workingDir }}', operator: AnyIn, value: [/root]}]}}";
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: a, image: a, workingDir: '/r*'}]}\n";
    let policy = MIXED.split("  # Only").next().unwrap().replace("pattern: {spec: {=(hostNetwork): false}}", check);
    let sandbox = Sandbox::with(&[("policy.yaml", &policy), ("pod.yaml", pod)]);
    assert_eq!(sandbox.run(&["convert", "--to", "vap", "policy.yaml"]).code, 0);
    let run = sandbox.run(&["convert", "--to", "vap", "policy.yaml", "--resources", "pod.yaml"]);
    assert!(run.code == 1 && run.stdout.is_empty() && run.stderr.contains("/r*"), "{}", run.stderr);
}

#[test]
fn a_folder_is_never_overwritten_unasked() {
    let sandbox = Sandbox::with(&[("policies.yaml", POLICIES), ("out/shapes.yaml", "mine")]);
    let run = |more: &[&str]| {
        sandbox.run(&[&["convert", "--to", "vap", "policies.yaml", "--out", "out"], more].concat()).code
    };
    assert_eq!(
        (run(&[]), sandbox.read("out/shapes.yaml"), sandbox.path().join("out/no-latest.yaml").exists()),
        (2, "mine".into(), false)
    );
    assert!(run(&["--force"]) == 0 && sandbox.read("out/shapes.yaml").contains("ValidatingAdmissionPolicy"));
}

#[test]
fn text_from_a_policy_stays_text_in_cel_and_yaml() {
    let policy =
        MIXED.replace("=(hostNetwork): false", r#"priorityClassName: "a') + ('\\ #: \" ${X}\n""#).replace("${X}", "$X");
    assert!(convert("vap", &policy).stderr.contains("Converted 1 of 2 rules"));
}

#[test]
fn a_rule_for_a_namespace_that_the_install_skips_is_declined() {
    let run = convert("vap", &MIXED.replace("kinds: [Pod]", "kinds: [Pod], namespaces: [kube-system]"));
    assert!(run.stderr.contains("install skips all that it matches"), "{}", run.stderr);
}

#[test]
fn a_written_list_past_the_limit_is_declined() {
    let names: Vec<String> = (0..1001).map(|number| format!("name{number}")).collect();
    let condition = format!(r#"{{key: "{{{{ request.name }}}}", operator: AnyIn, value: [{}]}}"#, names.join(", "));
    let check = format!("deny: {{conditions: {{all: [{condition}]}}}}");
    let run = convert("vap", &MIXED.replace("pattern: {spec: {=(hostNetwork): false}}", &check));
    assert!(run.stderr.contains("past the limit on length"), "{}", run.stderr);
}
