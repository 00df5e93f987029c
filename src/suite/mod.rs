//! Runs the test suites of the Kyverno CLI and of gator.

mod gator;
mod inputs;
mod kyverno;
mod report;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inputs::Inputs;
pub use report::{Case, Report, Status, Suite, Tested};

use crate::analysis::{Error, Options, Roots};
use crate::apply::Refusal;
use crate::checks::Settings;
use crate::project::parallel_map;
use crate::source::{EntryKind, Files, Finding, Location, ReadError, Severity, SourceFile, Span};

/// Runs the suites that the paths name or hold. One that can't be run does not keep the others from running.
pub fn run(files: &dyn Files, paths: &[PathBuf], options: &Options) -> Result<Report, Error> {
    let mut listed = Vec::new();
    for path in paths {
        match files.kind(path) {
            None => return Err(Error::Read { path: path.clone(), error: ReadError::Missing }),
            Some(EntryKind::File) => listed.push(path.clone()),
            Some(EntryKind::Folder) => listed.extend(files.list(path)),
        }
    }
    listed.sort();
    listed.dedup();
    let (mut roots, mut found) = (Roots::new(files, options), Vec::new());
    for file in parallel_map(&listed, |path| suite_file(files, path, paths.contains(path))).into_iter().flatten() {
        let file = file?;
        let folder = file.path().parent().unwrap_or(file.path());
        let root = roots.root_of(folder);
        let settings = roots.settings(root.as_deref().unwrap_or(folder))?;
        if !settings.is_excluded(file.path()) {
            found.push((file, settings));
        }
    }
    let suites = parallel_map(&found, |(file, settings)| run_file(files, file, settings));
    Ok(Report { suites: suites.into_iter().filter(|it| !it.cases.is_empty() || !it.faults.is_empty()).collect() })
}

fn has_kyverno_name(path: &Path) -> bool {
    path.ends_with("kyverno-test.yaml") || path.ends_with("kyverno-test.yml")
}

/// As in the tools, Kyverno's suites are found by their name, and gator's by their type.
fn suite_file(files: &dyn Files, path: &Path, is_named: bool) -> Option<Result<Arc<SourceFile>, Error>> {
    let is_meant = is_named || has_kyverno_name(path);
    match files.read(path) {
        Ok(file) => (is_meant || gator::may_be_in(&file)).then_some(Ok(file)),
        Err(error) => (is_meant || files.kind(path) == Some(EntryKind::Folder))
            .then(|| Err(Error::Read { path: path.to_owned(), error })),
    }
}

fn run_file(files: &dyn Files, file: &Arc<SourceFile>, settings: &Settings) -> Suite {
    let (inputs, mut suite) = (Inputs { files, file, settings }, Suite::new(file.path()));
    let is_kyverno = has_kyverno_name(file.path()) || !gator::may_be_in(file);
    let mut refusals = Vec::new();
    match inputs.documents() {
        Ok(roots) if is_kyverno => {
            refusals.extend(roots.iter().filter_map(|root| kyverno::run(&inputs, root, &mut suite).err()))
        }
        Ok(roots) => roots.iter().for_each(|root| refusals.extend(gator::run(&inputs, root, &mut suite))),
        Err(error) => refusals.push(error.into()),
    }
    let fault = |location, message| {
        Finding::new("broken-suite", Severity::Error, location, format!("this suite can't be run: {message}"))
    };
    for refusal in refusals {
        let start = || Location { file: file.clone(), span: Span::new(0, file.text().find([':', '\n']).unwrap_or(0)) };
        match refusal {
            Refusal::Run(error) => suite.faults.push(fault(start(), error.to_string())),
            Refusal::Unloadable(error) => suite.faults.push(fault(error.location, error.message)),
            Refusal::Invalid(findings) => {
                suite.faults.push(fault(start(), "a policy does not load".to_owned()));
                suite.faults.extend(findings);
            }
        }
    }
    suite
}
