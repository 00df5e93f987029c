//! Real git repositories, and policies to put in them.
#![allow(dead_code, reason = "each test binary uses only some of these")]

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use crate::common::{Run, Sandbox};

/// A policy with one rule. `wildcard-kind` reports the kind `*`, on line 12.
pub fn policy(name: &str, kind: &str) -> String {
    let text = include_str!("../../fixtures/example/policies/require-owner.yaml");
    text.replace("require-owner", name).replace("[\"*\"] # expect: wildcard-kind", &format!("[\"{kind}\"]"))
}

/// An exception for the rule of [`policy`]. Its expiry is on line 8, and its rule on line 12.
pub fn exception(policy: &str, expires: &str) -> String {
    format!(
        "apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: backup
  namespace: policy-exceptions
  annotations:
    reason: The backup tool sets no labels.
    expires: \"{expires}\"
spec:
  exceptions:
  - policyName: {policy}
    ruleNames: [owner-label]
  match:
    any:
    - resources:
        kinds: [ConfigMap]
        namespaces: [backup]
        names: [state]
"
    )
}

/// Keeps a program from the machine's git settings, and from the variables of the CI that runs the tests.
pub fn isolated(command: &mut Command) -> &mut Command {
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1")
}

pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    isolated(&mut command).current_dir(folder).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    let run = Run::of(command.args(arguments), b"");
    assert_eq!(run.code, 0, "git {arguments:?}: {}{}", run.stdout, run.stderr);
    run.stdout.trim_end().to_owned()
}

pub struct Repository(Sandbox);

impl Repository {
    /// These files committed on `main`, with the branch `change` checked out.
    pub fn with(files: &[(&str, &str)]) -> Repository {
        let repository = Repository(Sandbox::with(files));
        repository.git(&["init", "--initial-branch=main"]);
        repository.commit();
        repository.git(&["checkout", "-b", "change"]);
        repository
    }

    /// A clone of the branch that is checked out.
    pub fn shallow_clone(&self, depth: u32) -> Repository {
        let clone = Repository(Sandbox::with(&[]));
        clone.git(&["clone", &format!("--depth={depth}"), &format!("file://{}", self.path().display()), "."]);
        clone
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git(self.path(), arguments)
    }

    pub fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=Change the policies"]);
    }

    pub fn commit_file(&self, path: &str, text: impl AsRef<[u8]>) {
        self.write(path, text);
        self.commit();
    }
}

impl Deref for Repository {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}
