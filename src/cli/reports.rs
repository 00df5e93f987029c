//! Where a run's reports and changed files go, and in which formats.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::failure::Failure;
use super::session::Session;
use super::streams::print;
use crate::analysis::Report;
use crate::fix::Change;
use crate::host::{git, replace};
use crate::output::{self, Format, Style};

/// The formats that a command can give its results in. `human` is one of them.
pub trait ReportFormat: ValueEnum + Copy + Send + Sync + 'static {
    type Results;

    fn is_read_by_forge(self) -> bool {
        false
    }

    fn write(self, out: &mut dyn Write, results: &Self::Results, style: Style) -> io::Result<()>;
}

impl ReportFormat for Format {
    type Results = Report;

    fn is_read_by_forge(self) -> bool {
        Format::is_read_by_forge(self)
    }

    fn write(self, out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
        output::write(out, self, report, style)
    }
}

#[derive(clap::Args)]
pub struct ReportArguments<F: ReportFormat = Format> {
    /// How to print the findings
    #[arg(long, value_enum, default_value = "human")]
    pub format: F,
    /// Also write a file in one of the formats of --format (repeatable)
    #[arg(long, value_name = "FORMAT=FILE", value_parser = ReportFile::<F>::parse)]
    output: Vec<ReportFile<F>>,
}

#[derive(Clone)]
struct ReportFile<F> {
    format: F,
    path: PathBuf,
}

impl<F: ReportFormat> ReportFile<F> {
    fn parse(text: &str) -> Result<ReportFile<F>, String> {
        let (format, path) = text
            .split_once('=')
            .filter(|(_, path)| !path.is_empty())
            .ok_or("expected a format and a file, as FORMAT=FILE")?;
        let format = F::from_str(format, true).map_err(|_| format!("`{format}` is not a value of --format"))?;
        Ok(ReportFile { format, path: path.into() })
    }
}

impl<F: ReportFormat> ReportArguments<F> {
    pub fn print(&self, session: &Session, report: &F::Results) -> Result<(), Failure> {
        print(|out| self.format.write(out, report, style(session, self.format)))
    }

    pub fn write_files(&self, session: &Session, report: &F::Results) -> Result<(), Failure> {
        for ReportFile { format, path } in &self.output {
            write_file(path, &render(session, *format, report)?)?;
        }
        Ok(())
    }
}

fn style(session: &Session, format: impl ReportFormat) -> Style<'_> {
    let root = format.is_read_by_forge().then(|| git::work_tree_of(&session.folder)).flatten();
    Style { base: root.unwrap_or(&session.folder), ..session.style() }
}

/// A report without colour.
pub fn render<F: ReportFormat>(session: &Session, format: F, report: &F::Results) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    format
        .write(&mut bytes, report, Style { color: false, ..style(session, format) })
        .map_err(|error| Failure::new(format!("can't write the results: {error}")))?;
    Ok(bytes)
}

pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, bytes)).map_err(|error| unwritable(path, &error))
}

pub fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("can't write {}: {error}", path.display()))
}

/// Writes every file that can be written before it gives up on those that can't.
pub fn store(session: &Session, changes: &[Change]) -> Result<(), Failure> {
    let failure = |change: &Change| {
        let error = replace(&change.before, &change.after).err()?;
        Some(format!("{} was not changed: {error}", session.style().path(change.before.path())))
    };
    let failures: Vec<String> = changes.iter().filter_map(failure).collect();
    if !failures.is_empty() {
        return Err(Failure::new(failures.join("\n")));
    }
    Ok(())
}
