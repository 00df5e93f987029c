//! The pre-commit hook, under pre-commit itself.

mod common;
#[path = "review/repository.rs"]
mod repository;

use std::path::Path;
use std::process::Command;

use common::{Run, Sandbox};
use repository::{Repository, isolated, policy};

#[test]
#[ignore = "needs pre-commit"]
fn the_hook_stops_a_faulty_policy_and_lets_other_yaml_through() {
    let hooks = Repository::with(&[(".pre-commit-hooks.yaml", include_str!("../.pre-commit-hooks.yaml"))]);
    let (source, revision) = (hooks.path().display(), hooks.git(&["rev-parse", "HEAD"]));
    let settings = format!(
        "repos:\n- repo: {source}\n  rev: '{revision}'\n  hooks:\n  - id: admitlint-installed\n    args: [--select=wildcard-kind]\n"
    );
    let project = Repository::with(&[(".pre-commit-config.yaml", &settings), ("old.yaml", &policy("old", "*"))]);
    let (home, inherited) = (Sandbox::with(&[]), std::env::var_os("PATH").unwrap());
    let binaries = Path::new(env!("CARGO_BIN_EXE_admitlint")).parent().unwrap().to_owned();
    let path = std::env::join_paths([binaries].into_iter().chain(std::env::split_paths(&inherited))).unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        isolated(&mut command).env("PATH", &path).env("HOME", home.path()).current_dir(project.path());
        Run::of(command.args(arguments), b"")
    };
    let commit = |file: &str, text: &str| {
        project.write(file, text);
        project.git(&["add", file]);
        run("git", &["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Add a file"])
    };
    assert_eq!(run("pre-commit", &["install"]).code, 0);

    for (file, text) in
        [("compose.yml", "services: {}\n"), ("broken.yaml", "a: [\n"), ("p.yaml", &policy("p", "ConfigMap"))]
    {
        let passed = commit(file, text);
        assert!(passed.code == 0 && passed.stderr.contains("Passed"), "{file}: {}", passed.stderr);
    }
    let stopped = commit("p.yaml", &policy("p", "*"));
    assert!(stopped.code == 1 && stopped.stderr.contains("p.yaml:12"), "{}", stopped.stderr);
    assert!(!stopped.stderr.contains("old.yaml"));
}
