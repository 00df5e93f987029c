//! The time from an edit to its diagnostics, and memory over many edits, with the Kyverno library as the workspace.
//!
//! `KYVERNO_POLICIES=<checkout> cargo bench --bench editor`, with `kyverno` on PATH.

#[path = "../tests/server/client.rs"]
mod client;
mod common;

use std::fs;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use client::Client;
use serde_json::json;

const POLICY: &str = "pod-security/baseline/disallow-host-namespaces/disallow-host-namespaces.yaml";
const EDITS: usize = 10_000;
/// Memory is compared from here on, when the allocator has settled.
const WARM_EDITS: usize = 1_000;
const TYPED: &str = "    - {name: typed, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {deny: {}}}";
const LEAST_SPEEDUP: f64 = 50.0;
const MOST_GROWTH: f64 = 1.05;

/// In KiB. `ps` can tell on every Unix.
fn resident_memory(client: &Client) -> f64 {
    let process = client.process.as_ref().unwrap().id().to_string();
    let output = std::process::Command::new("ps").args(["-o", "rss=", "-p", &process]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

/// Types a rule at the end of the policy, one key at a time, deletes it and starts again.
fn type_keys(client: &mut Client, line: usize, keys: std::ops::Range<usize>) -> Vec<Duration> {
    let press = |key: usize| {
        let typed = key % (TYPED.len() + 1);
        let (start, text) = TYPED.get(typed..typed + 1).map_or((0, ""), |text| (typed, text));
        let range = json!({"start": {"line": line, "character": start}, "end": {"line": line, "character": typed}});
        let pressed = Instant::now();
        let version = client.change(POLICY, json!([{"range": range, "text": text}]));
        while client.receive()["params"]["version"] != version {}
        pressed.elapsed()
    };
    keys.map(press).collect()
}

fn main() -> ExitCode {
    let Some(library) = common::library() else {
        eprintln!("Set KYVERNO_POLICIES to a checkout of github.com/kyverno/policies.");
        return ExitCode::FAILURE;
    };
    let started = Instant::now();
    let mut client = Client::spawn(&mut common::admitlint(), &library).initialize(json!({}));
    println!("start, to diagnostics for {} files: {:.0?}", client.diagnostics.len(), started.elapsed());

    let text = format!("{}\n", fs::read_to_string(library.join(POLICY)).unwrap().trim_end());
    client.open(POLICY, &text);
    client.settle();
    let line = text.lines().count();
    let mut times = type_keys(&mut client, line, 0..WARM_EDITS);
    let warm = resident_memory(&client);
    times.extend(type_keys(&mut client, line, WARM_EDITS..EDITS));
    let last = resident_memory(&client);
    times.sort();
    let [median, slow] = [50, 95].map(|percentile| times[EDITS * percentile / 100]);

    let folder = tempfile::tempdir().unwrap();
    let pod = folder.path().join("pod.yaml");
    fs::write(&pod, common::POD).unwrap();
    let kyverno = common::median(&mut common::kyverno_apply(&[library.join(POLICY)], &pod), 7);
    let (speedup, growth) = (kyverno.as_secs_f64() / slow.as_secs_f64(), last / warm);
    println!("edit to diagnostics: median {median:.2?}, 95th percentile {slow:.2?}");
    println!("kyverno apply: {kyverno:.0?}, {speedup:.0} times the 95th percentile (target: {LEAST_SPEEDUP})");
    println!("memory: {warm} KiB after {WARM_EDITS} edits, {last} KiB after {EDITS}, {growth:.3} times as much");
    if speedup >= LEAST_SPEEDUP && growth <= MOST_GROWTH { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
