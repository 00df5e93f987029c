use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use super::Verdict;
use super::failure::Failure;
use super::reports::unwritable;
use super::session::Session;
use super::streams::note;
use crate::config::FILE_NAME;

/// Write a lint.toml that shows every setting
#[derive(clap::Args)]
pub struct InitArguments {
    /// The folder that becomes the project's root
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub fn run(session: &Session, arguments: &InitArguments) -> Result<Verdict, Failure> {
    let (folder, shown) = (session.absolute(&arguments.folder), arguments.folder.join(FILE_NAME));
    let written = File::create_new(folder.join(FILE_NAME)).and_then(|mut it| it.write_all(include_bytes!("init.toml")));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::new(format!("{} exists already", shown.display())),
        _ => unwritable(&shown, &error),
    })?;
    note(&format!("Wrote {}.", shown.display()));
    if let Some(outer) = folder.ancestors().skip(1).map(|it| it.join(FILE_NAME)).find(|it| it.is_file()) {
        note(&format!("This folder is now a project of its own, and inherits nothing from {}.", outer.display()));
    }
    note("Next, run `admitlint check`. To accept today's findings and fail only on new ones:");
    note("  admitlint check --baseline admitlint-baseline.toml --write-baseline");
    Ok(Verdict::Clean)
}
