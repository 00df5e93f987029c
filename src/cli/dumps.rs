//! Reads the files of `--reports`, with progress on a terminal.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::session::{Input, Session};
use super::streams::{is_smart_terminal, note};
use crate::config::Config;
use crate::output::printable;
use crate::promote::Reports;
use crate::source::words::count;
use crate::source::{SourceFile, is_manifest_path};

const MEGABYTE: u64 = 1_000_000;
const CLEAR_LINE: &str = "\r\x1b[K";

struct Progress<R> {
    input: R,
    /// `None` where nobody is watching.
    label: Option<String>,
    read: u64,
    /// 0 for a pipe.
    total: u64,
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (before, length) = (self.read / MEGABYTE, self.input.read(buffer)?);
        self.read += length as u64;
        if let Some(label) = self.label.as_ref().filter(|_| self.read / MEGABYTE > before) {
            let share = (self.read * 100).checked_div(self.total).map(|it| format!(" ({it}%)")).unwrap_or_default();
            let _ = write!(io::stderr(), "{CLEAR_LINE}Reading {label:.50}: {} MB{share}", self.read / MEGABYTE);
        }
        Ok(length)
    }
}

impl<R> Drop for Progress<R> {
    fn drop(&mut self) {
        if self.label.is_some() && self.read >= MEGABYTE {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}

/// A folder stands for the YAML and JSON files below it.
fn files_of(session: &Session, named: &Path) -> Vec<PathBuf> {
    let path = session.absolute(named);
    // Dumps are mostly in `.gitignore`, so the folder is not walked as one of policies is.
    let walk = ignore::WalkBuilder::new(&path).standard_filters(false).hidden(true).build();
    let is_dump = |file: &PathBuf| is_manifest_path(file) && !file.ends_with(crate::config::FILE_NAME);
    let mut files: Vec<PathBuf> = match path.is_dir() {
        true => walk.flatten().map(ignore::DirEntry::into_path).filter(is_dump).collect(),
        false => vec![path],
    };
    files.sort();
    files
}

pub fn read_reports(
    session: &Session,
    named: &[PathBuf],
    input: &mut Input,
    config: &Config,
) -> Result<Reports, Failure> {
    let is_watched = is_smart_terminal(&io::stderr());
    let mut reports = Reports::default();
    let mut read = |name: &str, opened: io::Result<(Box<dyn Read>, u64)>| {
        let label = is_watched.then(|| printable(name).into_owned());
        let progress =
            opened.map(|(input, total)| Progress { input, label, read: 0, total }).map_err(|it| it.to_string());
        let result = progress.and_then(|it| reports.read(it, config.exceptions.owner_key.as_deref()));
        result.map_err(|error| {
            Failure::new(format!("can't read the reports in {name}: {error}"))
                .help("save them with `kubectl get policyreports,clusterpolicyreports -A -o json`")
        })
    };
    for path in named {
        if path == Path::new("-") {
            input.claim_stdin()?;
            read("standard input", Ok((Box::new(io::stdin()), 0)))?;
            continue;
        }
        for file in &files_of(session, path) {
            let opened = File::open(file).and_then(|it| Ok((it.metadata()?.len(), it)));
            read(&session.style().path(file), opened.map(|(total, it)| (Box::new(it) as Box<dyn Read>, total)))?;
        }
    }
    if !named.is_empty() {
        note(&format!("Read {} in {}.", count(reports.results, "result"), count(reports.reports, "report")));
    }
    Ok(reports)
}

/// The paths of the policies. Dumps of reports that lie among them are hidden, as they can be very large.
pub fn policy_paths(
    session: &Session,
    named: &[PathBuf],
    reports: &[PathBuf],
    input: &mut Input,
) -> Result<Vec<PathBuf>, Failure> {
    let mut paths = input.paths(session, named, None)?;
    paths.extend(paths.is_empty().then(|| session.folder.clone()));
    for file in reports.iter().flat_map(|path| files_of(session, path)) {
        if !paths.contains(&file) && file.is_file() {
            input.files.insert(SourceFile::new(file, ""));
        }
    }
    Ok(paths)
}
