//! Real policy repositories, from the folder that `POLICY_CORPUS` names: see CONTRIBUTING.md.

mod common;

use std::collections::BTreeSet;
use std::path::PathBuf;

use common::{Run, admitlint};

fn repositories() -> Vec<PathBuf> {
    let corpus = PathBuf::from(std::env::var_os("POLICY_CORPUS").expect("POLICY_CORPUS names the corpus"));
    let teams = std::fs::read_dir(corpus.join("teams"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir());
    teams.chain(["kyverno-policies", "gatekeeper-library"].map(|name| corpus.join(name))).collect()
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_repositories_are_read_whole_and_reported_the_same_each_time() {
    let (mut documents, mut unchecked) = (0, 0);
    for repository in repositories() {
        let check = || Run::of(admitlint(&repository).args(["check", "--allow-empty", "--format", "json"]), b"");
        let (run, name) = (check(), repository.display());
        assert!(run.code < 2 && run.stderr.is_empty(), "{name}: {}", run.stderr);
        assert!(run.stdout == check().stdout, "{name} is reported differently each time");
        let report = run.json();
        let findings = report["findings"].as_array().unwrap();
        let fingerprints: BTreeSet<&str> = findings.iter().map(|it| it["fingerprint"].as_str().unwrap()).collect();
        assert_eq!(fingerprints.len(), findings.len(), "{name}");
        let unread = findings.iter().find(|it| matches!(it["rule"].as_str(), Some("invalid-yaml" | "unreadable-file")));
        assert_eq!(unread, None, "{name}");
        unchecked += report["summary"]["unchecked_templates"].as_u64().unwrap();
        documents += report["summary"]["documents"].as_u64().unwrap();
    }
    assert!(documents > 1000 && unchecked * 100 < documents, "{documents} documents, {unchecked} unchecked templates");
}
