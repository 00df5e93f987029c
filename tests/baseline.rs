//! `--baseline` and `--write-baseline`.

mod common;
#[path = "review/repository.rs"]
mod repository;

use common::{Run, Sandbox};
use repository::{exception, policy};

const RULES: &str = "--select=wildcard-kind,expired-exception,exception-expiring-soon,gate";
const NONE: [&str; 0] = [];

fn check(project: &Sandbox, arguments: &[&str]) -> Run {
    project.check(&[&[RULES, "--baseline=baseline.toml"], arguments].concat())
}

fn accepted(files: &[(&str, &str)]) -> Sandbox {
    let project = Sandbox::with(files);
    let run = check(&project, &["--write-baseline"]);
    assert_eq!((run.code, run.findings()), (0, vec![]), "{}", run.stderr);
    project
}

fn two_wildcards() -> Sandbox {
    accepted(&[("b/p.yaml", &policy("b", "*")), ("a/p.yaml", &policy("a", "*"))])
}

#[test]
fn old_findings_stay_hidden_when_lines_move_and_new_ones_show() {
    let project = two_wildcards();
    project.write("a/p.yaml", format!("{}---\n{}", policy("new", "*"), policy("a", "*")));
    let run = check(&project, &[]);
    assert_eq!((run.code, run.findings()), (1, vec!["a/p.yaml:12 wildcard-kind".to_owned()]));
    assert!(run.stderr.contains("hides 2 findings"));
}

#[test]
fn the_file_is_sorted_and_its_fingerprints_are_fixed() {
    let project = two_wildcards();
    let text = project.read("baseline.toml");
    let fingerprint = project.check(&[RULES]).json()["findings"][0]["fingerprint"].to_string();
    let first = r#"{ path = "a/p.yaml", object = "ClusterPolicy/a", rule = "wildcard-kind", severity = "warning""#;
    assert_eq!(text.lines().nth(3), Some(&*format!("  {first}, fingerprint = {fingerprint} }},")));
    // Users have these in their repositories, so no release may compute another.
    assert_eq!(fingerprint, "\"fb548c6ed79896b6222b71bb25b53335\"");
    check(&project, &["--write-baseline"]);
    assert_eq!(project.read("baseline.toml"), text);
}

#[test]
fn a_mended_finding_leaves_a_stale_entry() {
    let project = two_wildcards();
    project.write("b/p.yaml", policy("b", "ConfigMap"));
    let run = check(&project, &[]);
    assert_eq!((run.code, run.findings()), (0, vec!["baseline.toml:5 stale-baseline-entry".to_owned()]));
    project.write("lint.toml", "[rules]\nstale-baseline-entry = 'error'\n");
    assert_eq!(check(&project, &[]).code, 1);
    assert_eq!(check(&project, &["--write-baseline"]).findings(), NONE);
    assert!(!project.read("baseline.toml").contains("b/p.yaml"));
}

#[test]
fn a_partial_run_neither_reports_nor_drops_other_entries() {
    let project = two_wildcards();
    let entries = || project.read("baseline.toml").matches("wildcard-kind").count();
    for partial in ["a", "b/p.yaml", "--ignore=wildcard-kind"] {
        assert_eq!(check(&project, &[partial]).findings(), NONE, "{partial}");
        check(&project, &[partial, "--write-baseline"]);
        assert_eq!((entries(), check(&project, &[]).findings()), (2, vec![]), "{partial}");
    }
}

#[test]
fn an_exception_that_expires_later_is_not_hidden() {
    let project =
        accepted(&[("soon.yaml", &exception("a", "2027-01-10")), ("past.yaml", &exception("a", "2026-01-01"))]);
    project.write("past.yaml", exception("a", "2027-01-20"));
    let mut later = std::process::Command::new(env!("CARGO_BIN_EXE_admitlint"));
    later.current_dir(project.path()).args([
        "check",
        "--today=2027-02-01",
        "--format=json",
        "--baseline=baseline.toml",
    ]);
    let run = Run::of(later.arg("--select=expired-exception"), b"");
    assert_eq!(run.findings(), ["past.yaml:8 expired-exception", "soon.yaml:8 expired-exception"]);
}

#[test]
fn a_finding_that_became_more_severe_is_not_hidden() {
    let project = two_wildcards();
    project.write("baseline.toml", project.read("baseline.toml").replacen("warning", "advice", 1));
    assert_eq!(check(&project, &[]).findings(), ["a/p.yaml:12 wildcard-kind"]);
}

#[test]
fn an_unreadable_file_is_accepted_only_as_it_is_and_keeps_its_entries() {
    let project = two_wildcards();
    project.write("a/p.yaml", policy("a", "*") + "  b: [\n");
    assert_eq!(check(&project, &["--write-baseline"]).findings(), NONE);
    assert_eq!(project.read("baseline.toml").matches("a/p.yaml").count(), 2);
    project.write("a/p.yaml", policy("other", "*") + "  b: [\n");
    assert_eq!(check(&project, &[]).code, 1);
}

#[test]
fn a_baseline_is_read_and_rewritten_as_it_was_saved() {
    let project = two_wildcards();
    let windows = format!("\u{feff}{}", project.read("baseline.toml").replace('\n', "\r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        project.write("baseline.toml", &bytes);
        assert_eq!(check(&project, &[]).findings(), NONE);
        check(&project, &["--write-baseline"]);
        assert_eq!(std::fs::read(project.path().join("baseline.toml")).unwrap(), bytes);
    }
}

#[test]
fn a_baseline_that_can_not_be_used_ends_the_run_and_is_not_overwritten() {
    let project = Sandbox::with(&[("p.yaml", &policy("a", "*"))]);
    assert!(check(&project, &[]).stderr.contains("--write-baseline creates it"));
    assert_eq!(project.check(&["--write-baseline"]).code, 2);
    for (text, message) in [("version = 2\nother = 1\n", "has version 2"), ("<<<<<<< HEAD\n", "invalid baseline")] {
        project.write("baseline.toml", text);
        for run in [check(&project, &[]), check(&project, &["--write-baseline"])] {
            assert!(run.code == 2 && run.stderr.contains(message), "{}", run.stderr);
        }
        assert_eq!(project.read("baseline.toml"), text);
    }
}

#[test]
fn a_baseline_with_a_manifest_extension_is_not_taken_for_a_policy() {
    let project = Sandbox::copy_of("fixtures/example");
    project.check(&["--baseline=baseline.json", "--write-baseline"]);
    let run = project.check(&["--baseline=baseline.json"]);
    assert_eq!((run.code, run.findings()), (0, vec![]));
}
