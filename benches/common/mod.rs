//! Times whole commands.
#![allow(dead_code, reason = "each benchmark uses only some of these")]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const POD: &str =
    "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: web, image: 'nginx:1.27'}]}\n";

/// A checkout of github.com/kyverno/policies.
pub fn library() -> Option<PathBuf> {
    std::env::var_os("KYVERNO_POLICIES").map(|path| std::path::absolute(path).unwrap())
}

pub fn admitlint() -> Command {
    Command::new(env!("CARGO_BIN_EXE_admitlint"))
}

/// `kyverno apply` on one Pod. Some policies make it call out, so it gets no network where that can be arranged.
pub fn kyverno_apply(policies: &[PathBuf], pod: &Path) -> Command {
    let can_isolate = Command::new("unshare").args(["--net", "true"]).output().is_ok_and(|it| it.status.success());
    let mut command = Command::new(if can_isolate { "unshare" } else { "kyverno" });
    command.args(if can_isolate { &["--net", "kyverno"][..] } else { &[] });
    command.arg("apply").args(policies).arg("--resource").arg(pod);
    command
}

/// The median wall time of some runs, after one to warm the caches.
pub fn median(command: &mut Command, runs: usize) -> Duration {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut run = || {
        let start = Instant::now();
        let status = command.status().unwrap();
        assert!(matches!(status.code(), Some(0 | 1)), "{command:?} ended with {status}");
        start.elapsed()
    };
    run();
    let mut times: Vec<Duration> = (0..runs).map(|_| run()).collect();
    times.sort();
    times[runs / 2]
}

/// The peak memory of one run, in MB, by GNU time.
pub fn megabytes(command: &Command) -> f64 {
    let mut timed = Command::new("time");
    timed.args(["--quiet", "--format=%M"]).arg(command.get_program()).args(command.get_args()).stdout(Stdio::null());
    let kilobytes = timed.output().ok().and_then(|it| String::from_utf8_lossy(&it.stderr).trim().parse::<f64>().ok());
    kilobytes.map_or(f64::NAN, |kilobytes| kilobytes / 1000.0)
}
