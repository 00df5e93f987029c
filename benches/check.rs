//! `check` beside the Kyverno CLI and ripgrep, and against itself on ten times the input.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use common::{POD, admitlint, kyverno_apply, library, median, megabytes};

const POLICY: &str = include_str!("../fixtures/example/policies/no-host-network.yaml");
const EXCEPTION: &str = include_str!("../fixtures/example/exceptions/monitoring.yaml");
const WORKLOAD: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n  namespace: shop\nspec:\n  replicas: 2\n  \
    selector:\n    matchLabels: {app: web}\n  template:\n    metadata:\n      labels: {app: web}\n    spec:\n      containers:\n      \
    - name: web\n        image: registry.example.com/web:1.0\n";

fn check(paths: &[PathBuf]) -> Command {
    let mut command = admitlint();
    command.arg("check").args(paths);
    command
}

fn compare(what: &str, ours: &mut Command, peer: &str, theirs: Duration) {
    let time = median(ours, 21);
    let (ratio, memory) = (theirs.as_secs_f64() / time.as_secs_f64(), megabytes(ours));
    println!("{what:<42} {time:>9.1?} {memory:>5.0} MB   {peer} {theirs:.1?}: {ratio:.1}x as fast");
}

/// The library's policies, without the test suites in its hidden folders.
fn policy_files(folder: &Path) -> Vec<PathBuf> {
    let is_policy = |path: &PathBuf| {
        fs::read_to_string(path).is_ok_and(|text| text.contains("kyverno.io/v") && text.contains("\nspec:"))
    };
    let mut files: Vec<PathBuf> =
        ignore::Walk::new(folder).flatten().map(ignore::DirEntry::into_path).filter(is_policy).collect();
    files.sort();
    files
}

fn write_monorepo(root: &Path, policies: usize) {
    let write = |path: String, text: String| {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write("lint.toml".into(), String::new());
    for team in 0..policies {
        let named = |text: &str| {
            text.replace("no-host-network", &format!("policy-{team}")).replace("monitoring", &format!("team-{team}"))
        };
        write(format!("policies/{}/{team}.yaml", team / 50), named(POLICY));
        write(format!("teams/{team}/exception.yaml"), named(EXCEPTION));
        (0..25).for_each(|app| {
            write(format!("teams/{team}/app-{app}.yaml"), WORKLOAD.replace("web", &format!("app-{app}")))
        });
    }
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let pod = scratch.path().join("pod.yaml");
    fs::write(&pod, POD).unwrap();
    let one = [scratch.path().join("policy.yaml")];
    fs::write(&one[0], POLICY).unwrap();
    compare("one policy file", &mut check(&one), "kyverno", median(&mut kyverno_apply(&one, &pod), 5));

    match library() {
        Some(library) => {
            let files = policy_files(&library);
            let theirs = median(&mut kyverno_apply(&files, &pod), 3);
            compare(&format!("the library's {} policy files", files.len()), &mut check(&files), "kyverno", theirs);
            compare("the library's folder, tests included", &mut check(&[library]), "kyverno", theirs);
        }
        None => println!("set KYVERNO_POLICIES to a checkout of the Kyverno policy library to time that too"),
    }

    let [small, large] = ["small", "large"].map(|name| [scratch.path().join(name)]);
    write_monorepo(&small[0], 200);
    write_monorepo(&large[0], 2000);
    let [(small_time, small_memory), (large_time, large_memory)] =
        [&small, &large].map(|it| (median(&mut check(it), 9), megabytes(&check(it))));
    println!(
        "{:<42} {large_time:>9.1?} {large_memory:>5.0} MB   a tenth of it: {:.1}x the time, {:.1}x the memory",
        "50,000 manifests, 4,000 policy documents",
        large_time.as_secs_f64() / small_time.as_secs_f64(),
        large_memory / small_memory,
    );
    let search = median(Command::new("rg").arg("policy-1234").arg(&large[0]), 9);
    compare(
        "one exception in that monorepo",
        &mut check(&[large[0].join("teams/1234/exception.yaml")]),
        "ripgrep",
        search,
    );
}
