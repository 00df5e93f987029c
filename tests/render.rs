//! `--render`, with the real Helm and Kustomize.

mod common;

use common::{Run, Sandbox, admitlint};

const RULE: &str = "missing-system-namespace-exclude";

#[test]
#[ignore = "needs helm"]
fn a_chart_is_judged_with_its_values_and_reported_at_its_source() {
    let sandbox = Sandbox::copy_of("fixtures/templates/chart");
    sandbox.write("enforce.yaml", "action: Enforce");
    assert!(sandbox.check(&["--render", "--select", RULE]).findings().is_empty());
    let expected = [format!("templates/policy.yaml:31 {RULE}")];
    assert_eq!(sandbox.check(&["--render", "--values", "enforce.yaml", "--select", RULE]).findings(), expected);
    sandbox.write("lint.toml", "[[render.charts]]\npath = '.'\nvalues = ['enforce.yaml']");
    assert_eq!(sandbox.check(&["--render", "--select", RULE]).findings(), expected);
    assert!(sandbox.check(&["--select", RULE]).findings().is_empty());
}

#[test]
#[ignore = "needs kustomize"]
fn an_overlay_decides_the_findings_in_its_base() {
    let sandbox = Sandbox::copy_of("fixtures/overlays");
    sandbox.write("lint.toml", "");
    for paths in [&[][..], &["production"], &["base", "--overlay", "production"]] {
        let run = sandbox.check(&[&["--render", "--select", RULE], paths].concat());
        assert_eq!(run.findings(), [format!("base/audited.yaml:8 {RULE}")], "{paths:?}");
    }
    assert_eq!(
        sandbox.check(&["--render", "--select", RULE, "base"]).findings(),
        [format!("base/enforced.yaml:9 {RULE}")]
    );
}

#[test]
#[ignore = "needs helm"]
fn a_failed_build_ends_the_run_with_the_message_of_the_tool() {
    let sandbox = Sandbox::copy_of("fixtures/templates/chart");
    sandbox.write("templates/guard.yaml", "{{ fail \"set a cluster name\" }}");
    let run = sandbox.run(&["check", "--render"]);
    assert!(run.code == 2 && run.stderr.contains("set a cluster name"), "{}", run.stderr);
}

#[test]
fn a_missing_tool_ends_the_run() {
    let sandbox = Sandbox::copy_of("fixtures/overlays");
    let run = Run::of(admitlint(sandbox.path()).args(["check", "--render"]).env("PATH", ""), b"");
    assert!(run.code == 2 && run.stderr.contains("`kustomize`"), "{}", run.stderr);
}

#[test]
fn a_remote_base_is_refused_before_any_tool_runs() {
    let sandbox = Sandbox::copy_of("fixtures/overlays");
    sandbox.write("base/kustomization.yaml", "resources: [audited.yaml, 'https://example.invalid/policies.yaml']");
    let run = Run::of(admitlint(sandbox.path()).args(["check", "--render"]).env("PATH", ""), b"");
    assert!(run.code == 2 && run.stderr.contains("no network"), "{}", run.stderr);
}
