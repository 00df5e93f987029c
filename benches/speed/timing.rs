//! Times whole processes, and prints their ratios as a Markdown table.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rayon::prelude::*;

/// The argument that makes the benchmark's own process the floor.
pub const PARSE: &str = "--parse";

#[derive(Clone, Copy)]
pub struct Cost {
    pub time: Duration,
    pub megabytes: f64,
}

pub fn admitlint(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_admitlint"));
    command.args(arguments);
    command
}

/// Some policies make the Kyverno CLI call out, so it gets no network where that can be arranged.
pub fn kyverno(arguments: &[&str]) -> Command {
    let can_isolate = Command::new("unshare").args(["--net", "true"]).output().is_ok_and(|it| it.status.success());
    let mut command = Command::new(if can_isolate { "unshare" } else { "kyverno" });
    command.args(if can_isolate { &["--net", "kyverno"][..] } else { &[] }).args(arguments);
    command
}

/// A process that only finds, reads and parses the files, on all cores. Without paths it is an empty process.
pub fn floor(paths: &[impl AsRef<OsStr>]) -> Cost {
    cost(Command::new(std::env::current_exe().unwrap()).arg(PARSE).args(paths))
}

pub fn parse(paths: &[String]) {
    let walk = |path| ignore::WalkBuilder::new(path).hidden(false).filter_entry(|it| it.file_name() != ".git").build();
    let found = paths.iter().flat_map(walk).flatten().map(ignore::DirEntry::into_path);
    let files: Vec<PathBuf> = found.filter(|path| admitlint::source::is_manifest_path(path)).collect();
    files.par_iter().filter_map(|path| fs::read_to_string(path).ok()).for_each(|text| {
        std::hint::black_box(admitlint::yaml::parse_literally(&text));
    });
}

/// The time is the median of 3 to 51 runs.
pub fn cost(command: &mut Command) -> Cost {
    let megabytes = warm_up(command);
    Cost { time: median(times(command, 3, Duration::from_secs(2))), megabytes }
}

/// Runs two commands in turns, so that a machine whose speed drifts slows both alike.
pub fn costs_in_turn(mut commands: [&mut Command; 2]) -> [Cost; 2] {
    let mut runs = commands.each_mut().map(|command| (warm_up(command), Vec::new()));
    for _ in 0..7 {
        for (command, (_, all)) in commands.iter_mut().zip(&mut runs) {
            all.extend(times(command, 1, Duration::from_secs(1)));
        }
    }
    runs.map(|(megabytes, all)| Cost { time: median(all), megabytes })
}

/// A first run under GNU time warms the caches, and gives the peak memory in megabytes.
fn warm_up(command: &Command) -> f64 {
    let mut timed = Command::new("time");
    timed.args(["--quiet", "--format=%M"]).arg(command.get_program()).args(command.get_args()).stdout(Stdio::null());
    timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    let output = timed.output().expect("GNU time is on PATH");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 1)), "{command:?} ended with {}: {errors}", output.status);
    errors.lines().last().unwrap().parse::<f64>().unwrap() / 1000.0
}

fn times(command: &mut Command, fewest: usize, budget: Duration) -> Vec<Duration> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < fewest || times.len() < 51 && began.elapsed() < budget {
        let start = Instant::now();
        command.status().unwrap();
        times.push(start.elapsed());
    }
    times
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub struct Table {
    pub misses_a_goal: bool,
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// At least so many times as fast.
    Faster(f64),
    /// At most so many times the time.
    Within(f64),
    None,
}

/// What ten times the input may cost.
pub const LINEAR: Goal = Goal::Within(12.0);

impl Table {
    pub fn start() -> Table {
        println!("| Case | admitlint | Beside | Ratio | Goal |\n|---|---|---|---|---|");
        Table { misses_a_goal: false }
    }

    /// One case, beside each of the things that it is compared with.
    pub fn case(&mut self, name: &str, ours: Cost, others: &[(&str, Cost, Goal)]) {
        let show = |cost: Cost| match cost.time.as_secs_f64() * 1000.0 {
            millis if millis < 10.0 => format!("{millis:.1} ms, {:.0} MB", cost.megabytes),
            millis if millis < 1000.0 => format!("{millis:.0} ms, {:.0} MB", cost.megabytes),
            millis => format!("{:.1} s, {:.0} MB", millis / 1000.0, cost.megabytes),
        };
        for (index, (other, theirs, goal)) in others.iter().enumerate() {
            let share = ours.time.as_secs_f64() / theirs.time.as_secs_f64();
            let ratio = match goal {
                Goal::Faster(_) => format!("{:.*}x as fast", usize::from(share > 0.1), 1.0 / share),
                _ => format!("{share:.1}x the time"),
            };
            let (goal, is_met) = match *goal {
                Goal::Faster(least) => (format!("{least}x"), 1.0 / share >= least),
                Goal::Within(most) => (format!("{most}x at most"), share <= most),
                Goal::None => (String::new(), true),
            };
            self.misses_a_goal |= !is_met;
            let (name, own) = if index == 0 { (name, show(ours)) } else { ("", String::new()) };
            let missed = if is_met { "" } else { ", missed" };
            println!("| {name} | {own} | {other}: {} | {ratio} | {goal}{missed} |", show(*theirs));
        }
    }
}
