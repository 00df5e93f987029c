use std::ops::Range;
use std::sync::Arc;

use crate::source::words::{closest, hidden_cause};
use crate::source::{Location, SourceFile, Span};

/// A setting that can't be used, from a file or from the command line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub location: Option<Location>,
    pub message: String,
    pub help: Option<String>,
}

impl ConfigError {
    pub fn new(file: &Arc<SourceFile>, range: Range<usize>, message: impl Into<String>) -> ConfigError {
        let location = Location { file: file.clone(), span: Span::new(range.start, range.end) };
        ConfigError { location: Some(location), message: message.into(), help: None }
    }

    pub(super) fn from_toml(file: &Arc<SourceFile>, error: &toml::de::Error) -> ConfigError {
        let range = error.span().unwrap_or_default();
        // Serde reports "unknown field `a`, expected one of `b`, `c`".
        let Some((key, expected)) =
            error.message().strip_prefix("unknown field `").and_then(|it| it.split_once("`, expected"))
        else {
            let help = hidden_cause(file.text()).map(str::to_owned);
            return ConfigError { help, ..ConfigError::new(file, range, error.message()) };
        };
        let help = match closest(key, expected.split('`').skip(1).step_by(2)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("expected{expected}"),
        };
        ConfigError { help: Some(help), ..ConfigError::new(file, range, format!("unknown key `{key}`")) }
    }
}
