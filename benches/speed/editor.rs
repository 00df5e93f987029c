//! The time from an edit to its diagnostics, and memory over many edits, with the Kyverno library as the workspace.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::Bench;
use crate::client::Client;
use crate::commands::{LIBRARY_POLICY as POLICY, kyverno_load};
use crate::timing::{Cost, Goal, admitlint};

const EDITS: usize = 10_000;
/// Memory is compared from here on, when the allocator has settled.
const WARM_EDITS: usize = 1_000;
const TYPED: &str = "    - {name: typed, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {deny: {}}}";
const MOST_GROWTH: f64 = 1.05;

/// In MB. `ps` can tell on every Unix.
fn resident_memory(client: &Client) -> f64 {
    let process = client.process.as_ref().unwrap().id().to_string();
    let output = std::process::Command::new("ps").args(["-o", "rss=", "-p", &process]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse::<f64>().unwrap() / 1000.0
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

pub fn type_a_rule(bench: &mut Bench) {
    let mut client = Client::spawn(&mut admitlint(&[]), &bench.library).initialize(json!({}));
    let text = format!("{}\n", fs::read_to_string(bench.library.join(POLICY)).unwrap().trim_end());
    client.open(POLICY, &text);
    client.settle();
    let line = text.lines().count();
    let mut slowest = |keys: std::ops::Range<usize>| {
        let mut times = type_keys(&mut client, line, keys);
        times.sort();
        Cost { time: times[times.len() * 95 / 100], megabytes: resident_memory(&client) }
    };
    let (warm, last) = (slowest(0..WARM_EDITS), slowest(WARM_EDITS..EDITS));
    let peer = kyverno_load(bench, &[bench.library.join(POLICY)]);
    let beside = [("`kyverno apply`", peer, Goal::Faster(50.0)), ("the first 1,000", warm, Goal::None)];
    bench.table.case("`server`, 10,000 edits, 95th percentile", last, &beside);
    bench.table.misses_a_goal |= last.megabytes > warm.megabytes * MOST_GROWTH;
}
