//! The error that ends a run.

use std::io;

use super::streams::wants_color;
use crate::analysis;
use crate::apply::Refusal;
use crate::config::ConfigError;
use crate::eval::LoadError;
use crate::output::{self, Style};
use crate::source::{Finding, Location};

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
