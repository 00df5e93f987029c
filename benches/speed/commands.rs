//! The cases for each command.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Bench;
use crate::inputs::{self, POLICY, policy_files, write};
use crate::timing::{Cost, Goal, LINEAR, admitlint, cost, costs_in_turn, floor, kyverno};

pub const LIBRARY_POLICY: &str = "pod-security/baseline/disallow-host-namespaces/disallow-host-namespaces.yaml";
const PARSING: &str = "parsing";
const TENTH: &str = "a tenth";
const KYVERNO_APPLY: &str = "`kyverno apply`";

/// What it costs the Kyverno CLI to load policies: it is given one Pod.
pub fn kyverno_load(bench: &Bench, policies: &[PathBuf]) -> Cost {
    cost(&mut kyverno_on_one_pod(bench, policies))
}

fn kyverno_on_one_pod(bench: &Bench, policies: &[PathBuf]) -> Command {
    let mut command = kyverno(&["apply"]);
    command.args(policies).arg("--resource").arg(inputs::pod(&bench.scratch));
    command
}

fn check_beside_kyverno(bench: &Bench, policies: &[PathBuf]) -> [Cost; 2] {
    costs_in_turn([admitlint(&["check"]).args(policies), &mut kyverno_on_one_pod(bench, policies)])
}

pub fn check(bench: &mut Bench) {
    let empty = floor(&[] as &[&str]);
    bench.table.case("`explain`", cost(&mut admitlint(&["explain"])), &[("an empty process", empty, Goal::None)]);
    let one = [write(bench.scratch.join("alone/policy.yaml"), POLICY)];
    let [own, peer] = check_beside_kyverno(bench, &one);
    let beside = [(KYVERNO_APPLY, peer, Goal::Faster(100.0)), ("an empty process", empty, Goal::None)];
    bench.table.case("`check`, one file", own, &beside);

    let files = policy_files(&bench.library);
    let [own, peer] = check_beside_kyverno(bench, &files);
    let beside = [(KYVERNO_APPLY, peer, Goal::Faster(60.0)), (PARSING, floor(&files), Goal::None)];
    bench.table.case(&format!("`check`, the library's {} policy files", files.len()), own, &beside);
    let whole = [bench.library.clone()];
    let own = cost(admitlint(&["check"]).args(&whole));
    bench.table.case("`check`, the whole library", own, &[(PARSING, floor(&whole), Goal::Within(3.0))]);
}

pub fn monorepo(bench: &mut Bench) {
    let [small, large] = [200, 2000].map(|teams| inputs::monorepo(&bench.scratch, teams, 25));
    let parsing = floor(&[&large]);
    for (command, goal) in [("check", Goal::Within(3.0)), ("exceptions", Goal::None)] {
        let [tenth, all] = [&small, &large].map(|root| cost(admitlint(&[command]).arg(root)));
        bench.table.case(
            &format!("`{command}`, the monorepo"),
            all,
            &[(TENTH, tenth, LINEAR), (PARSING, parsing, goal)],
        );
    }
    let search = cost(Command::new("rg").arg("policy-1234").arg(&large));
    let one = cost(admitlint(&["check"]).arg(large.join("teams/1234/exception.yaml")));
    bench.table.case("`check`, one exception in it", one, &[("ripgrep", search, Goal::Within(2.0))]);
}

pub fn apply(bench: &mut Bench) {
    let levels = ["pod-security/baseline", "pod-security/restricted"];
    let policies: Vec<PathBuf> = levels.iter().flat_map(|it| policy_files(&bench.library.join(it))).collect();
    let run = |mut command: Command, workloads: &Path| cost(command.args(&policies).arg("--resource").arg(workloads));
    let [small, large] = [1000, 10_000].map(|count| inputs::workloads(&bench.scratch, count));
    let tenth = run(admitlint(&["apply"]), &small);
    let beside = [(KYVERNO_APPLY, run(kyverno(&["apply"]), &small), Goal::Faster(50.0))];
    bench.table.case(&format!("`apply`, {} policies on 1,000 workloads", policies.len()), tenth, &beside);
    let beside = [(TENTH, tenth, LINEAR), (PARSING, floor(&[&large]), Goal::None)];
    bench.table.case("`apply`, on 10,000", run(admitlint(&["apply"]), &large), &beside);
}

pub fn plan(bench: &mut Bench) {
    let policies = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/plan-gate/policies");
    let gate = |policy: &Path, plan: &Path| cost(admitlint(&["apply"]).arg(policy).arg("--payload").arg(plan));
    let (drift, few) = (policies.join("drift.yaml"), inputs::plan(&bench.scratch, 5));
    let scan = cost(kyverno(&["json", "scan", "--policy"]).arg(&drift).arg("--payload").arg(&few));
    let beside = [("`kyverno json scan`", scan, Goal::Faster(15.0))];
    bench.table.case("`apply --payload`, 5 changes", gate(&drift, &few), &beside);
    let [small, large] = [2000, 20_000].map(|changes| inputs::plan(&bench.scratch, changes));
    let beside = [(TENTH, gate(&policies, &small), LINEAR), (PARSING, floor(&[&large]), Goal::None)];
    bench.table.case("`apply --payload`, 20,000 changes", gate(&policies, &large), &beside);
}

pub fn test(bench: &mut Bench) {
    let run = |mut command: Command, folder: &Path| cost(command.arg("test").arg(folder));
    let folder = bench.library.join("pod-security");
    let beside = [("`kyverno test`", run(kyverno(&[]), &folder), Goal::Faster(30.0))];
    bench.table.case("`test`, the library's pod-security", run(admitlint(&[]), &folder), &beside);
    let [small, large] = [200, 2000].map(|count| inputs::suites(&bench.scratch, count));
    let beside = [(TENTH, run(admitlint(&[]), &small), LINEAR), (PARSING, floor(&[&large]), Goal::None)];
    bench.table.case("`test`, 2,000 suites", run(admitlint(&[]), &large), &beside);
}

pub fn convert(bench: &mut Bench) {
    let convert = |paths: &[PathBuf]| cost(admitlint(&["convert", "--to=vap"]).args(paths));
    let files = policy_files(&bench.library);
    let beside = [(KYVERNO_APPLY, kyverno_load(bench, &files), Goal::Faster(1.0))];
    bench.table.case("`convert --to vap`, the library", convert(&files), &beside);
    let [tenth, all] = [20, 200].map(|teams| convert(&[inputs::monorepo(&bench.scratch, teams, 0)]));
    bench.table.case("`convert --to vap`, 200 policies with exceptions", all, &[(TENTH, tenth, LINEAR)]);
}

pub fn diff(bench: &mut Bench) {
    let copy = bench.scratch.join("library");
    assert!(Command::new("cp").arg("-R").arg(&bench.library).arg(&copy).status().unwrap().success());
    inputs::commit_and_change(&copy, LIBRARY_POLICY, ("=(hostPID): \"false\"", "=(hostUsers): \"false\""));
    let run = |arguments: &[&str]| cost(admitlint(arguments).current_dir(&copy));
    let check = run(&["check"]);
    bench.table.case(
        "`diff`, one change in the library",
        run(&["diff", "HEAD"]),
        &[("`check`", check, Goal::Within(3.0))],
    );
    bench.table.case(
        "`review`, the same",
        run(&["review", "--dry-run", "--since=HEAD"]),
        &[("`check`", check, Goal::None)],
    );
    let one = [copy.join(LIBRARY_POLICY)];
    let search = cost(Command::new("rg").args(["--hidden", "--glob=!.git", "disallow-host-namespaces"]).arg(&copy));
    let beside =
        [("ripgrep", search, Goal::Within(2.0)), (KYVERNO_APPLY, kyverno_load(bench, &one), Goal::Faster(100.0))];
    bench.table.case("`check`, one file of that repository", run(&["check", LIBRARY_POLICY]), &beside);
}

pub fn promote(bench: &mut Bench) {
    const GROUPING: &str = "[.items[].results[]] | group_by([.policy, .rule]) \
        | map({policy: .[0].policy, rule: .[0].rule, fail: map(select(.result == \"fail\")) | length})";
    let policies = inputs::audited_policies(&bench.scratch);
    let promote = |reports: &Path| cost(admitlint(&["promote"]).arg(&policies).arg("--reports").arg(reports));
    let [[small_json, small_yaml], [json, yaml]] = [20_000, 200_000].map(|it| inputs::reports(&bench.scratch, it));
    let jq = cost(Command::new("jq").arg(GROUPING).arg(&json));
    let beside = [("jq", jq, Goal::Faster(1.0)), (TENTH, promote(&small_json), LINEAR)];
    bench.table.case("`promote`, 200,000 results in JSON", promote(&json), &beside);
    bench.table.case("`promote`, the same in YAML", promote(&yaml), &[(TENTH, promote(&small_yaml), LINEAR)]);
}
