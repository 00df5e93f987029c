//! The options that every command has, and the files that it reads.

use std::io;
use std::path::{Path, PathBuf};

use jiff::civil::Date;

use super::failure::Failure;
use super::streams::wants_color;
use crate::analysis::{self, ConfigChoice, Options, RenderOptions};
use crate::config::{Targets, Version};
use crate::host::{self, Disk};
use crate::output::Style;
use crate::source::{Files, MemoryFiles, SourceFile, normalize};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct CommonArguments {
    /// Use this file in place of each project's lint.toml
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "no_config")]
    config: Option<PathBuf>,
    /// Use the default settings
    #[arg(long, global = true)]
    no_config: bool,
    /// Judge expiry dates as on this day [default: today, in UTC]
    #[arg(long, global = true, value_name = "YYYY-MM-DD")]
    today: Option<Date>,
    /// The Kyverno release that the policies are for
    #[arg(long, global = true, value_name = "X.Y")]
    kyverno_version: Option<Version>,
    /// The Kubernetes release that the policies are for
    #[arg(long, global = true, value_name = "X.Y")]
    kubernetes_version: Option<Version>,
    /// Run helm and kustomize, and judge what they print
    #[arg(long, global = true)]
    render: bool,
    /// A values file for every chart
    #[arg(long, global = true, value_name = "FILE", requires = "render")]
    values: Vec<PathBuf>,
    /// A kustomization to build [default: those that no other one builds on]
    #[arg(long, global = true, value_name = "FOLDER", requires = "render")]
    overlay: Vec<PathBuf>,
}

pub struct Session {
    pub folder: PathBuf,
    pub options: Options,
}

impl Session {
    pub fn new(arguments: &CommonArguments) -> Result<Session, Failure> {
        let folder =
            std::env::current_dir().map_err(|error| Failure::new(format!("can't find the current folder: {error}")))?;
        let config = match &arguments.config {
            Some(path) => {
                let file = Disk.read(&normalize(&folder.join(path)));
                ConfigChoice::File(file.map_err(|error| analysis::Error::Read { path: path.clone(), error })?)
            }
            None if arguments.no_config => ConfigChoice::Defaults,
            None => ConfigChoice::Nearest,
        };
        let targets = Targets { kyverno: arguments.kyverno_version, kubernetes: arguments.kubernetes_version };
        let absolute = |paths: &[PathBuf]| paths.iter().map(|path| normalize(&folder.join(path))).collect();
        let render = arguments
            .render
            .then(|| RenderOptions { values: absolute(&arguments.values), overlays: absolute(&arguments.overlay) });
        let clock = arguments.today.is_none().then(jiff::Timestamp::now);
        Ok(Session {
            folder,
            options: Options {
                config,
                targets,
                render,
                clock,
                ..Options::on(arguments.today.unwrap_or_else(host::today))
            },
        })
    }

    pub fn absolute(&self, path: &Path) -> PathBuf {
        normalize(&self.folder.join(path))
    }

    pub fn all_absolute(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.absolute(path)).collect()
    }

    /// The style of standard output.
    pub fn style(&self) -> Style<'_> {
        Style { base: &self.folder, color: wants_color(&io::stdout()) }
    }
}

/// The disk, with standard input as one more file once a command names it.
pub struct Input {
    pub files: MemoryFiles<'static>,
    pub reads_stdin: bool,
}

impl Input {
    pub fn new() -> Input {
        Input { files: MemoryFiles::over(&Disk), reads_stdin: false }
    }

    pub fn claim_stdin(&mut self) -> Result<(), Failure> {
        if std::mem::replace(&mut self.reads_stdin, true) {
            return Err(Failure::new("standard input can be read only once"));
        }
        Ok(())
    }

    /// Makes paths absolute. `-`, or a `stdin_name`, adds standard input.
    pub fn paths(
        &mut self,
        session: &Session,
        named: &[PathBuf],
        stdin_name: Option<&Path>,
    ) -> Result<Vec<PathBuf>, Failure> {
        let is_stdin = |path: &PathBuf| path == Path::new("-");
        let mut paths: Vec<PathBuf> =
            named.iter().filter(|path| !is_stdin(path)).map(|path| session.absolute(path)).collect();
        if named.iter().any(is_stdin) || stdin_name.is_some() {
            self.claim_stdin()?;
            let path = session.absolute(stdin_name.unwrap_or(Path::new("<stdin>")));
            let bytes = host::read_limited(io::stdin(), 0)
                .map_err(|error| Failure::new(format!("can't read standard input: {error}")))?;
            self.files.insert(SourceFile::decode(&path, &bytes));
            paths.push(path);
        }
        Ok(paths)
    }
}
