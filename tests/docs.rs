//! Runs the commands of the README and the manual. The pages' `console` blocks run beside the tests of their subject.
#![cfg(unix)]

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{Run, Sandbox, TODAY, files_below, repository_path};

const POD: &str =
    "apiVersion: v1\nkind: Pod\nmetadata: {name: web, namespace: shop}\nspec: {containers: [{name: a, image: a}]}\n";
const SUITE: &str = "apiVersion: cli.kyverno.io/v1alpha1\nkind: Test\nmetadata: {name: a}\npolicies: [no-host-network.yaml]\n\
    resources: [../manifests/pod.yaml]\nresults: [{policy: no-host-network, rule: host-network, kind: Pod, result: pass, resources: [shop/web]}]\n";
/// Stand-ins for the programs whose output is piped in.
const PRODUCERS: &str = "helm() { cat manifests/pod.yaml draft.yaml; }; tofu() { cat plan.json; }";

fn pages() -> impl Iterator<Item = (String, String)> {
    let manual =
        files_below(&repository_path("docs")).into_iter().filter(|it| it.extension().is_some_and(|it| it == "md"));
    let paths = manual.chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(repository_path));
    paths.map(|path| (path.to_str().unwrap().to_owned(), fs::read_to_string(path).unwrap()))
}

fn commands() -> Vec<String> {
    let of_page = |(_, page): (String, String)| {
        let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
        blocks.flat_map(str::lines).filter(|line| line.contains("admitlint ")).map(str::to_owned).collect::<Vec<_>>()
    };
    pages().flat_map(of_page).collect()
}

/// A repository with each file that some command names.
fn project() -> Sandbox {
    let project = Sandbox::copy_of("fixtures/rollout");
    let fixture = |path: &str| fs::read_to_string(repository_path("fixtures").join(path)).unwrap();
    let policy = format!("---\n{}", project.read("policies/no-host-network.yaml").replace("no-host-network", "other"));
    let files = [
        (&["manifests/pod.yaml", "new.yaml", "old.yaml"][..], POD),
        (&["one.yaml", "draft.yaml", "charts/policies/templates/a.yaml", "clusters/production/a.yaml"], &policy),
        (&["policies/kyverno-test.yaml"], SUITE),
        (&["policies/plan.yaml"], &fixture("plan-gate/policies/block.yaml")),
        (&["plan.json"], &fixture("plan-gate/plans/safe.json")),
        (&["namespaces.yaml"], &project.read("policies/namespaces.yaml")),
        (&["charts/policies/Chart.yaml"], "apiVersion: v2\nname: policies\nversion: 1.0.0\n"),
        (&["values-production.yaml"], "{}\n"),
        (&["clusters/production/kustomization.yaml"], "resources: [a.yaml]\n"),
    ];
    files.iter().for_each(|(paths, text)| paths.iter().for_each(|path| project.write(path, text)));
    let history = "git init -q -b main && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a \
        && git update-ref refs/remotes/origin/main HEAD";
    assert_eq!(shell(&project, history).code, 0);
    project
}

fn shell(project: &Sandbox, line: &str) -> Run {
    let script = format!("admitlint() {{ \"$ADMITLINT\" --today {TODAY} \"$@\"; }}; {PRODUCERS}\n{line}");
    let mut command = Command::new("bash");
    command.current_dir(project.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("ADMITLINT", env!("CARGO_BIN_EXE_admitlint")).env("GITHUB_STEP_SUMMARY", "summary.md");
    Run::of(command.args(["-c", &script]), b"")
}

fn each_does_its_job(lines: &[String]) {
    let project = project();
    for line in lines {
        let run = shell(&project, line);
        // Outside a CI job it has no pull request to post on. tests/review gives it one.
        let needs_a_job = line.split('#').next().unwrap().trim() == "admitlint review";
        assert!(if needs_a_job { run.code == 2 } else { matches!(run.code, 0 | 1) }, "{line}\n{}", run.stderr);
    }
}

#[test]
fn the_commands_do_their_job() {
    let lines: Vec<String> = commands().into_iter().filter(|line| !line.contains("--render")).collect();
    assert!(lines.len() > 25);
    each_does_its_job(&lines);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn the_commands_that_render_do_their_job() {
    let lines: Vec<String> = commands().into_iter().filter(|line| line.contains("--render")).collect();
    assert!(!lines.is_empty());
    each_does_its_job(&lines);
}

#[test]
fn links_lead_to_files_and_headings() {
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone().into() } else { Path::new(&path).with_file_name(file) };
            assert!(file.exists(), "{path}: {target}");
            let is_meant = |line: &str| {
                let words = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                line.starts_with('#') && words.replace(['`', ':', ','], "") == heading
            };
            assert!(heading.is_empty() || fs::read_to_string(&file).unwrap().lines().any(is_meant), "{path}: {target}");
        }
    }
}

#[test]
fn init_writes_settings_that_load_and_overwrites_nothing() {
    let project = Sandbox::copy_of("fixtures/rollout");
    let before = project.check(&[]).findings();
    assert_eq!(project.run(&["init"]).code, 0);
    assert_eq!(project.check(&[]).findings(), before);
    let is_setting = |line: &&str| line.starts_with("[[") || line.split(' ').nth(1) == Some("=");
    let written = project.read("lint.toml");
    let every: Vec<&str> =
        written.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
    project.write("lint.toml", every.join("\n"));
    project.write("vendor/crds/queue.yaml", "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n");
    assert!(project.check(&[]).findings().iter().any(|it| it.ends_with("policy-needs-owner")));
    assert_eq!((project.run(&["init"]).code, project.read("lint.toml")), (2, every.join("\n")));
}

#[test]
fn completions_man_pages_and_the_schema_name_what_there_is() {
    let folder = Sandbox::with(&[]);
    let completed = shell(
        &folder,
        "source <(admitlint generate completions bash); COMP_WORDS=(admitlint check --wri); COMP_CWORD=2; \
         _admitlint admitlint --wri check; echo $COMPREPLY",
    );
    assert_eq!(completed.stdout, "--write-baseline\n");
    assert_eq!(folder.run(&["generate", "man", "man1"]).code, 0);
    assert!(folder.read("man1/admitlint-convert.1").contains(r"\-\-against"));
    let schema = folder.run(&["generate", "schema"]).json();
    assert!(schema["properties"]["rules"]["properties"]["wildcard-kind"].is_object());
}
