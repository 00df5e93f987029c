//! What every command shares: its options, its output and the error that ends it.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use jiff::civil::Date;

use crate::analysis::{self, ConfigChoice, Options, RenderOptions};
use crate::apply::Refusal;
use crate::config::{ConfigError, Targets, Version};
use crate::eval::LoadError;
use crate::host::{self, Disk};
use crate::output::{self, Style, printable};
use crate::source::{Files, Finding, Location, MemoryFiles, SourceFile, normalize};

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

/// Whether a stream is a terminal that obeys escape codes.
pub fn is_smart_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn wants_color(stream: &impl IsTerminal) -> bool {
    is_smart_terminal(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes results to standard output. A reader that stops reading is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("can't write the results: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub fn note(message: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "{}", printable(message));
}

/// Writes findings that are not a command's result to standard error.
pub fn remarks(session: &Session, findings: &[Finding]) {
    let _ = output::write_findings(
        &mut io::stderr(),
        findings,
        Style { color: wants_color(&io::stderr()), ..session.style() },
    );
}

/// Why a job could not be done.
pub struct Failure {
    message: String,
    location: Option<Location>,
    help: Option<String>,
    /// Shown before the message.
    findings: Vec<Finding>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), location: None, help: None, findings: Vec::new() }
    }

    /// For a run that found nothing to work on.
    pub fn empty(message: impl Into<String>) -> Failure {
        Failure::new(message).help("pass --allow-empty if that is expected")
    }

    pub fn help(self, help: impl Into<String>) -> Failure {
        Failure { help: Some(help.into()), ..self }
    }

    pub fn print(&self) {
        let folder = std::env::current_dir().unwrap_or_default();
        let style = Style { base: &folder, color: wants_color(&io::stderr()) };
        let _ = output::write_findings(&mut io::stderr(), &self.findings, style);
        let _ =
            output::write_error(&mut io::stderr(), &self.message, self.location.as_ref(), self.help.as_deref(), style);
    }
}

impl From<LoadError> for Failure {
    fn from(LoadError { location, message }: LoadError) -> Failure {
        Failure { location: Some(location), ..Failure::new(message) }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        match refusal {
            Refusal::Run(error) => error.into(),
            Refusal::Unloadable(error) => error.into(),
            Refusal::Invalid(findings) => {
                Failure { findings, ..Failure::new("a policy does not load, so none was used") }
            }
        }
    }
}

impl From<analysis::Error> for Failure {
    fn from(error: analysis::Error) -> Failure {
        match error {
            analysis::Error::Config(ConfigError { location, message, help }) => {
                Failure { location, help, ..Failure::new(message) }
            }
            other => Failure::new(other.to_string()),
        }
    }
}
