//! Where a run's report goes, and in which formats.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::ValueEnum;

use crate::analysis::Report;
use crate::cli::common::{Failure, Session, print};
use crate::host::git;
use crate::output::{self, Format, Style};

#[derive(clap::Args)]
pub struct ReportArguments {
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Human)]
    pub format: Format,
    /// Also write a report to a file, such as sarif=admitlint.sarif (repeatable)
    #[arg(long, value_name = "FORMAT=FILE", value_parser = ReportFile::parse)]
    output: Vec<ReportFile>,
}

#[derive(Clone)]
struct ReportFile {
    format: Format,
    path: PathBuf,
}

impl ReportFile {
    fn parse(text: &str) -> Result<ReportFile, String> {
        let (format, path) = text
            .split_once('=')
            .filter(|(_, path)| !path.is_empty())
            .ok_or("expected a format and a file, such as sarif=admitlint.sarif")?;
        let format = Format::from_str(format, true).map_err(|_| format!("`{format}` is not a value of --format"))?;
        Ok(ReportFile { format, path: path.into() })
    }
}

impl ReportArguments {
    pub fn print(&self, session: &Session, report: &Report) -> Result<(), Failure> {
        print(|out| output::write(out, self.format, report, style(session, self.format)))
    }

    pub fn write_files(&self, session: &Session, report: &Report) -> Result<(), Failure> {
        for ReportFile { format, path } in &self.output {
            write_file(path, &render(session, *format, report)?)?;
        }
        Ok(())
    }
}

fn style(session: &Session, format: Format) -> Style<'_> {
    let root = format.is_read_by_forge().then(|| git::work_tree_of(&session.folder)).flatten();
    Style { base: root.unwrap_or(&session.folder), ..session.style() }
}

/// A report without colour.
pub fn render(session: &Session, format: Format, report: &Report) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    output::write(&mut bytes, format, report, Style { color: false, ..style(session, format) })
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
