//! Runs the binary on throwaway projects.
#![allow(dead_code, reason = "each test binary uses only some of these")]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The day that every test runs on.
pub const TODAY: &str = "2027-01-05";

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Run {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A program may end without reading its input.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Run { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// Each finding of a JSON report as `path:line rule`.
    pub fn findings(&self) -> Vec<String> {
        let line = |it: &serde_json::Value| {
            format!("{}:{} {}", it["path"].as_str().unwrap(), it["start"]["line"], it["rule"].as_str().unwrap())
        };
        self.json()["findings"].as_array().unwrap().iter().map(line).collect()
    }
}

/// The binary, to be run in a folder on [`TODAY`].
pub fn admitlint(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_admitlint"));
    command.current_dir(folder).args(["--today", TODAY]);
    command
}

pub fn repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A temporary folder.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn with(files: &[(&str, &str)]) -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| sandbox.write(path, text));
        sandbox
    }

    /// A copy of one of the repository's folders.
    pub fn copy_of(folder: &str) -> Sandbox {
        let (sandbox, from) = (Sandbox::with(&[]), repository_path(folder));
        for file in files_below(&from) {
            sandbox.write(file.strip_prefix(&from).unwrap(), fs::read(&file).unwrap());
        }
        sandbox
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path().join(path)).unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(admitlint(self.path()).args(arguments), b"")
    }

    /// `check --format json`, with further arguments.
    pub fn check(&self, arguments: &[&str]) -> Run {
        self.run(&[&["check", "--format", "json"], arguments].concat())
    }
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<PathBuf> =
        entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// Runs a page's `console` blocks among the files of its `yaml` blocks that start with `# name`, and gives their number.
pub fn run_page(path: &str) -> usize {
    let (page, folder) = (fs::read_to_string(repository_path(path)).unwrap(), Sandbox::with(&[]));
    let blocks = |start: &str| {
        page.split(start)
            .skip(1)
            .map(|it| it.split_once("```").unwrap().0.split_once('\n').unwrap())
            .collect::<Vec<_>>()
    };
    blocks("```yaml\n# ").into_iter().for_each(|(name, text)| folder.write(name, text));
    let sessions = blocks("```console\n$ admitlint ");
    for (command, shown) in &sessions {
        let run = folder.run(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(&format!("{}$ echo $?\n{}\n", run.stdout, run.code), shown, "{command}\n{}", run.stderr);
    }
    sessions.len()
}
