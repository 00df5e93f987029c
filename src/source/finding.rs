use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Fix, Position, SourceFile, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Advice,
    Warning,
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Severity::Advice => "advice",
            Severity::Warning => "warning",
            Severity::Error => "error",
        })
    }
}

#[derive(Clone)]
pub struct Location {
    pub file: Arc<SourceFile>,
    pub span: Span,
}

impl Location {
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn start(&self) -> Position {
        self.file.position(self.span.start())
    }

    pub fn end(&self) -> Position {
        self.file.position(self.span.end())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Position { line, column } = self.start();
        write!(formatter, "{}:{line}:{column}", self.path().display())
    }
}

/// Another place that explains a finding.
#[derive(Clone, Debug)]
pub struct Related {
    pub location: Location,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Cow<'static, str>,
    pub severity: Severity,
    /// Names the fault, and says what happens in a cluster.
    pub message: String,
    pub location: Location,
    /// Shown beside the underlined text.
    pub label: Option<String>,
    pub related: Vec<Related>,
    /// Says what to write instead.
    pub help: Option<String>,
    pub fix: Option<Fix>,
    /// The document that the finding is about, as `Kind/name`, and its extent.
    pub subject: Option<(String, Span)>,
    /// What the finding is about, in terms that survive moved lines, a renamed file and reworded messages.
    pub identity: String,
    /// A hash of the identity and the path within the project. Unique in a project.
    pub fingerprint: String,
}

impl Finding {
    pub fn new(rule: impl Into<Cow<'static, str>>, severity: Severity, location: Location, message: String) -> Finding {
        Finding {
            rule: rule.into(),
            severity,
            message,
            location,
            label: None,
            related: Vec::new(),
            help: None,
            fix: None,
            subject: None,
            identity: String::new(),
            fingerprint: String::new(),
        }
    }

    pub fn label(&mut self, label: impl Into<String>) -> &mut Finding {
        self.label = Some(label.into());
        self
    }

    pub fn help(&mut self, help: impl Into<String>) -> &mut Finding {
        self.help = Some(help.into());
        self
    }

    pub fn related(&mut self, location: Location, message: impl Into<String>) -> &mut Finding {
        self.related.push(Related { location, message: message.into() });
        self
    }

    /// Suggests what was likely meant, if anything was.
    pub fn suggest(&mut self, meant: Option<impl fmt::Display>) -> &mut Finding {
        self.help = meant.map(|meant| format!("did you mean `{meant}`?")).or(self.help.take());
        self
    }

    pub fn severity(&mut self, severity: Severity) -> &mut Finding {
        self.severity = severity;
        self
    }

    /// Lowers the severity where the author may well have meant it.
    pub fn advice_if(&mut self, is_in_doubt: bool) -> &mut Finding {
        if is_in_doubt { self.severity(Severity::Advice) } else { self }
    }

    pub fn fix(&mut self, fix: Option<Fix>) -> &mut Finding {
        self.fix = fix;
        self
    }

    /// Identifies the finding within its document by this text, in place of the path to the node that it points at.
    pub fn identified_by(&mut self, identity: impl fmt::Display) -> &mut Finding {
        self.identity = format!("={identity}");
        self
    }

    /// The order of reports: by file, then place, then rule.
    pub fn order(&self) -> (&Path, Span, &str, &str) {
        (self.location.path(), self.location.span, &self.rule, &self.message)
    }
}
