//! `crds` in lint.toml.

mod common;
#[path = "review/repository.rs"]
mod repository;

use common::Sandbox;
use repository::Repository;

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {durable: {type: boolean}}}}}
";
const MISSPELT: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: queues}
spec:
  rules:
  - name: durable
    match: {any: [{resources: {kinds: [example.com/v1/Queue]}}]}
    validate:
      message: Queues are durable.
      pattern: {spec: {=(durabel): true}}
";
const PATHS: &str = "--select=unknown-path";

#[test]
fn a_crd_outside_the_project_counts_once_it_is_named() {
    let files = [("platform/queue.yaml", CRD), ("team/policy.yaml", MISSPELT), ("team/lint.toml", "")];
    let sandbox = Sandbox::with(&files);
    assert!(sandbox.check(&[PATHS, "team"]).findings().is_empty());
    for named in ["../platform", "../platform/queue.yaml"] {
        sandbox.write("team/lint.toml", format!("crds = ['{named}']"));
        for path in ["team", "team/policy.yaml"] {
            assert_eq!(sandbox.check(&[PATHS, path]).findings(), ["team/policy.yaml:11 unknown-path"]);
        }
    }
}

#[test]
fn a_crd_with_an_irregular_plural_is_found_by_its_kind() {
    let crd = CRD.replace("Queue", "Index").replace("queues", "indices");
    let sandbox = Sandbox::with(&[("crd.yaml", &crd), ("policy.yaml", &MISSPELT.replace("v1/Queue", "v1/Index"))]);
    assert_eq!(sandbox.check(&[PATHS]).findings(), ["policy.yaml:11 unknown-path"]);
}

#[test]
fn a_path_without_a_crd_ends_the_run_at_its_place() {
    let sandbox = Sandbox::with(&[("policies/policy.yaml", MISSPELT)]);
    for (named, cause) in [("missing", "no such file"), ("policies", "no CustomResourceDefinition")] {
        sandbox.write("lint.toml", format!("\ncrds = ['{named}']"));
        let run = sandbox.run(&["check"]);
        assert!(run.code == 2 && run.stderr.contains(cause) && run.stderr.contains("lint.toml:2:9"), "{}", run.stderr);
    }
}

#[test]
fn a_base_revision_is_given_the_crds_that_git_ignores() {
    let files = [
        (".gitignore", "downloaded/*.yaml"),
        ("downloaded/README.md", ""),
        ("lint.toml", "crds = ['downloaded']"),
        ("old.yaml", MISSPELT),
    ];
    let repository = Repository::with(&files);
    repository.write("downloaded/queue.yaml", CRD);
    repository.write("new.yaml", MISSPELT.replace("name: queues", "name: new"));
    assert_eq!(repository.check(&[PATHS, "--since=main"]).findings(), ["new.yaml:11 unknown-path"]);
}
