//! The language server.
//!
//! One thread reads messages. Another holds the projects in memory, handles the messages in order, and checks files
//! in small steps whenever no message is waiting.

mod actions;
mod buffers;
mod completion;
mod diagnostics;
mod handshake;
mod hover;
mod navigation;
mod pages;
mod position;
mod rewrites;
mod server;
mod transport;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::civil::Date;
pub use pages::user_cache_folder;
pub use server::{Ending, serve};

use crate::analysis::Options;
use crate::checks::{FileReport, Settings};
use crate::model::Document;
use crate::project::{Manifest, View};

const NAME: &str = "admitlint";

/// Runs the rules on one file, as [`crate::checks::check_file`] does.
pub type CheckFile = for<'a> fn(&'a View<'a>, &Manifest, &'a [Arc<Document>], &'a Settings) -> FileReport;

/// What the server is given besides its messages.
pub struct Environment {
    pub options: Options,
    /// Asked again and again, because an exception can expire while an editor is open.
    pub clock: Box<dyn Fn() -> Date + Send>,
    /// Where to keep the rule pages that diagnostics link to.
    pub cache: Option<PathBuf>,
    pub check_file: CheckFile,
}

/// Turns a panic into its message.
fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        message.unwrap_or("an unknown fault").to_owned()
    })
}
