//! `check --since`, on real git repositories.

mod common;
#[path = "review/repository.rs"]
mod repository;

use common::Run;
use repository::{Repository, exception, policy};

const RULES: &str = "--select=wildcard-kind,expired-exception,exception-unknown-rule,gate";
const NONE: [&str; 0] = [];

fn since(repository: &Repository, arguments: &[&str]) -> Run {
    repository.check(&[&[RULES, "--since=main"], arguments].concat())
}

fn old_wildcard() -> Repository {
    Repository::with(&[("policies/old.yaml", &policy("old", "*"))])
}

fn messages(run: &Run) -> Vec<String> {
    run.json()["findings"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_new_findings_count_whether_committed_or_not() {
    let repository = old_wildcard();
    let run = since(&repository, &[]);
    assert_eq!((run.code, run.stderr.as_str()), (0, "Left out 1 finding that the base has too.\n"));
    repository
        .commit_file("policies/old.yaml", format!("# moved\n\n{}---\n{}", policy("old", "*"), policy("new", "*")));
    repository.write("fresh/untracked.yaml", policy("old", "*"));
    let run = since(&repository, &[]);
    assert_eq!(run.findings(), ["fresh/untracked.yaml:12 wildcard-kind", "policies/old.yaml:34 wildcard-kind"]);
    assert_eq!((run.code, since(&repository, &["fresh"]).findings().len()), (1, 1));
}

#[test]
fn a_renamed_rule_breaks_an_exception_in_an_untouched_file() {
    let repository =
        Repository::with(&[("p.yaml", &policy("p", "ConfigMap")), ("e.yaml", &exception("p", "2027-06-01"))]);
    repository.commit_file("p.yaml", policy("p", "ConfigMap").replace("owner-label", "has-owner"));
    assert_eq!(since(&repository, &[]).findings(), ["e.yaml:12 exception-unknown-rule"]);
}

#[test]
fn a_renamed_file_brings_nothing_new() {
    let repository = old_wildcard();
    repository.git(&["mv", "policies", "règles \"new\""]);
    repository.commit();
    assert_eq!(since(&repository, &[]).findings(), NONE);
    assert_eq!(since(&repository, &["règles \"new\""]).findings(), NONE);
}

#[test]
fn a_moved_document_is_old_but_the_same_fault_in_another_environment_is_new() {
    let both = format!("{}---\n{}", policy("a", "*"), policy("b", "*"));
    let repository = Repository::with(&[("dev/all.yaml", &both), ("prod/all.yaml", &policy("a", "ConfigMap"))]);
    repository.write("dev/all.yaml", policy("a", "ConfigMap"));
    repository.write("split/b.yaml", policy("b", "*"));
    repository.commit_file("prod/all.yaml", policy("a", "*"));
    assert_eq!(since(&repository, &[]).findings(), ["prod/all.yaml:12 wildcard-kind"]);
    assert_eq!(since(&repository, &["split"]).findings(), NONE);
}

#[test]
fn what_happened_on_the_base_branch_is_not_the_changes_doing() {
    let repository = old_wildcard();
    repository.commit_file("mine.yaml", policy("mine", "*"));
    repository.git(&["checkout", "main"]);
    repository.write("policies/old.yaml", policy("old", "ConfigMap"));
    repository.commit_file("theirs.yaml", policy("theirs", "*"));
    repository.git(&["checkout", "change"]);
    let expected = ["mine.yaml:12 wildcard-kind"];
    assert_eq!(since(&repository, &[]).findings(), expected);
    repository.git(&["merge", "--no-commit", "main"]);
    assert_eq!(since(&repository, &[]).findings(), expected);
    repository.commit();
    assert_eq!(since(&repository, &[]).findings(), expected);
}

#[test]
fn a_shallow_clone_is_told_what_to_fetch() {
    let origin = old_wildcard();
    origin.commit_file("new.yaml", policy("new", "*"));
    let clone = origin.shallow_clone(1);
    let check = || clone.check(&[RULES, "--since=origin/main"]);
    let advised_fetch = |run: Run| {
        assert!(run.code == 2 && run.stderr.contains("shallow clone") && run.stderr.contains("fetch-depth: 0"));
        run.stderr.split("`git ").nth(1).unwrap().split('`').next().unwrap().to_owned()
    };
    assert_eq!(advised_fetch(check()), "fetch --unshallow origin main:refs/remotes/origin/main");
    clone.git(&["fetch", "--depth=1", "origin", "main:refs/remotes/origin/main"]);
    clone.git(&advised_fetch(check()).split(' ').collect::<Vec<_>>());
    assert_eq!(check().findings(), ["new.yaml:12 wildcard-kind"]);
}

#[test]
fn a_base_that_is_no_commit_ends_the_run() {
    let repository = old_wildcard();
    for base in ["--output=written", "", "main..change", "nowhere", "main:policies"] {
        let run = repository.check(&[&format!("--since={base}")]);
        assert_eq!((run.code, run.stdout.as_str()), (2, ""), "{base}");
    }
    assert!(!repository.path().join("written").exists());
    assert!(common::Sandbox::with(&[]).check(&["--since=main"]).stderr.contains("not in a git repository"));
}

#[test]
fn an_expired_exception_is_listed_and_fails_only_when_touched() {
    let expired = exception("elsewhere", "2026-12-01");
    let repository = Repository::with(&[("e.yaml", &expired)]);
    repository.commit_file("e.yaml", format!("{expired}---\n{}", policy("p", "ConfigMap")).replace('\n', "\r\n"));
    let run = since(&repository, &["--fail-on=advice"]);
    assert_eq!((run.code, run.findings()), (0, vec!["e.yaml:8 expired-exception".to_owned()]));
    repository.commit_file("e.yaml", expired.replace("[state]", "[state, more]"));
    let run = since(&repository, &[]);
    assert_eq!((run.code, run.json()["summary"]["errors"].as_u64()), (1, Some(1)));
}

#[test]
fn an_unreadable_file_counts_once_it_is_edited() {
    let repository = Repository::with(&[("p.yaml", &(policy("a", "*") + "  b: [\n"))]);
    assert_eq!(since(&repository, &[]).code, 0);
    repository.commit_file("p.yaml", policy("b", "*") + "  b: [\n");
    assert_eq!(since(&repository, &[]).code, 1);
}

#[cfg(unix)]
#[test]
fn links_and_submodules_are_read_as_in_the_work_tree() {
    let (repository, vendored) = (old_wildcard(), old_wildcard());
    for (target, link) in [("policies/old.yaml", "link.yaml"), ("policies", "folder"), ("loop.yaml", "loop.yaml")] {
        std::os::unix::fs::symlink(target, repository.path().join(link)).unwrap();
    }
    repository.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        vendored.path().to_str().unwrap(),
        "vendor",
    ]);
    repository.commit();
    assert_eq!(since(&repository, &[]).findings().len(), 2);
    for path in [".", "folder"] {
        assert_eq!(repository.check(&[RULES, "--since=HEAD", path]).findings(), NONE, "{path}");
    }
}

#[test]
fn stricter_settings_make_no_old_finding_new() {
    let lax = "exclude = ['policies']\nfail-on = 'error'\n[rules]\navailability = 'off'\n";
    let repository = Repository::with(&[("policies/old.yaml", &policy("old", "*")), ("lint.toml", lax)]);
    let strict = "system-namespaces = ['mesh']\n[rules]\nwildcard-kind = 'error'\n[exceptions]\nmax-days = 90\n";
    repository.commit_file("lint.toml", strict);
    assert_eq!(since(&repository, &[]).findings(), NONE);
}

#[test]
fn a_project_that_moves_keeps_its_settings() {
    let settings = "exclude = ['vendor']\n[rules]\nwildcard-kind = 'error'\nwebhook-timeout = 'off'\n";
    let repository = Repository::with(&[("a/p.yaml", &policy("old", "*")), ("a/lint.toml", settings)]);
    repository.git(&["mv", "a", "b"]);
    assert_eq!(since(&repository, &[]).findings(), NONE);
}

#[test]
fn each_way_to_loosen_the_settings_is_pointed_out() {
    let entry =
        |level: &str, paths: &str| format!("[[overrides]]\npaths = ['{paths}']\nrules = {{ gate = '{level}' }}\n");
    let (strict, lax) = (entry("error", "a"), entry("off", "a/b"));
    let cases = [
        ("", "[rules]\nwildcard-kind = 'advice'", "lowers `wildcard-kind` to `advice`"),
        ("", "[rules]\ngate = 'off'", "lowers `gate` to `off`"),
        ("[rules]\nwildcard-kind = 'error'", "", "no longer sets `wildcard-kind` to `error`"),
        ("", "exclude = ['x']", "excludes `x`"),
        ("exclude = ['x*', '!x1']", "exclude = ['x*']", "removes `!x1`"),
        ("exclude = ['x*', '!x1']", "exclude = ['!x1', 'x*']", "reorders `exclude`"),
        ("", "fail-on = 'error'", "raises `fail-on`"),
        ("system-namespaces = ['mesh']", "", "removes `mesh`"),
        ("", "[exceptions]\nmax-days = 999", "from 366 to 999"),
        ("", "[kyverno]\nskipped-namespaces = ['*']", "changes `kyverno.skipped-namespaces`"),
        ("", &lax, "lowers `gate` for `a/b` to `off`"),
        (&format!("{lax}{strict}"), &format!("{strict}{lax}"), "reorders `overrides`"),
        ("no-such-key = 1", "", "were not compared"),
    ];
    for (before, after, effect) in cases {
        let repository = Repository::with(&[("p.yaml", &policy("p", "ConfigMap")), ("lint.toml", before)]);
        repository.write("lint.toml", after);
        let run = since(&repository, &[]);
        assert!(matches!(&messages(&run)[..], [only] if only.contains(effect)), "{effect}: {:?}", messages(&run));
        assert_eq!(run.code, 0);
    }
}

#[test]
fn a_lint_toml_that_is_added_or_removed_is_compared_with_the_one_that_holds_otherwise() {
    let strict = "[rules]\ngate-loosened = 'error'\n";
    let repository = Repository::with(&[("team/p.yaml", &policy("p", "ConfigMap")), ("lint.toml", strict)]);
    repository.write("team/lint.toml", "");
    let run = since(&repository, &["team/p.yaml"]);
    assert_eq!((run.code, run.findings()), (1, vec!["team/lint.toml:1 gate-loosened".to_owned()]));
    repository.git(&["clean", "--force"]);
    repository.git(&["rm", "lint.toml"]);
    assert_eq!(since(&repository, &[]).findings(), ["lint.toml:1 gate-loosened"]);
}

#[test]
fn a_new_suppression_tops_the_summary_and_a_moved_one_does_not_count() {
    let suppressed = |name| policy(name, "*").replace("[\"*\"]", "[\"*\"] # admitlint: ignore[wildcard-kind] agreed");
    let repository = Repository::with(&[("a.yaml", &suppressed("a"))]);
    repository.git(&["rm", "a.yaml"]);
    repository.write("b.yaml", [suppressed("b"), suppressed("a"), policy("c", "*"), policy("d", "*")].join("---\n"));
    assert_eq!(since(&repository, &["--ignore=wildcard-kind"]).findings(), ["b.yaml:12 gate-loosened"]);
    let text = |format| repository.run(&["check", RULES, "--since=main", "--format", format]).stdout;
    assert!(text("human").contains("loosens the gate that checks it.\n\n    1  advice   gate-loosened\n"));
    assert!(text("markdown").lines().nth(2).unwrap().contains("loosens the gate"));
}

#[test]
fn a_policy_hidden_by_gitignore_is_pointed_out() {
    let repository = Repository::with(&[("a.yaml", &policy("a", "ConfigMap")), ("b.yaml", &policy("b", "ConfigMap"))]);
    repository.commit_file(".gitignore", "b.yaml\n");
    assert_eq!(since(&repository, &[]).findings(), ["b.yaml:1 gate-loosened"]);
}

#[test]
fn a_grown_baseline_is_pointed_out_and_only_newly_stale_entries_are() {
    let repository = Repository::with(&[("a.yaml", &policy("a", "*")), ("gone.yaml", &policy("gone", "*"))]);
    let write = || repository.check(&[RULES, "--baseline=baseline.toml", "--write-baseline"]);
    let check = || repository.check(&[RULES, "--baseline=baseline.toml", "--since=HEAD"]);
    write();
    repository.git(&["rm", "gone.yaml"]);
    repository.commit();
    repository.git(&["mv", "a.yaml", "renamed.yaml"]);
    assert_eq!(check().findings(), ["baseline.toml:4 stale-baseline-entry"]);
    write();
    assert_eq!(check().findings(), NONE);
    repository.write("new.yaml", policy("new", "*"));
    write();
    assert_eq!(messages(&check()), ["this change adds 1 finding to the baseline, of `wildcard-kind`"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_base_is_rendered_from_its_own_files() {
    let templated = |name: &str| policy(name, &format!("{{{{ .Values.{name} }}}}"));
    let repository = Repository::with(&[
        ("chart/Chart.yaml", "apiVersion: v2\nname: policies\nversion: 1.0.0\n"),
        ("chart/values.yaml", "old: '*'\nnew: ConfigMap\n"),
        ("chart/templates/old.yaml", &templated("old")),
        ("chart/templates/new.yaml", &templated("new")),
        ("base/kustomization.yaml", "resources: [p.yaml]\n"),
        ("base/p.yaml", &policy("built", "*")),
    ]);
    repository.commit_file("chart/values.yaml", "old: '*'\nnew: '*'\n");
    assert_eq!(repository.check(&[RULES, "--render"]).findings().len(), 3);
    assert_eq!(since(&repository, &["--render"]).findings(), ["chart/templates/new.yaml:12 wildcard-kind"]);
}

#[test]
fn a_suppression_of_a_custom_rule_is_pointed_out() {
    let rule =
        "[[custom-rules]]\nid = 'needs-team'\nkinds = ['Job']\nassert = 'metadata.labels.team'\nmessage = 'no team'\n";
    let repository = Repository::with(&[("p.yaml", &policy("p", "ConfigMap")), ("lint.toml", rule)]);
    let job = "# admitlint: ignore[needs-team] no team yet\napiVersion: batch/v1\nkind: Job\nmetadata:\n  name: a\n";
    repository.write("job.yaml", job);
    assert_eq!(since(&repository, &[]).findings(), ["job.yaml:1 gate-loosened"]);
}
