//! Findings as diagnostics, sent only where they tell the editor something new.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;

use super::NAME;
use super::buffers::Buffers;
use super::pages::Pages;
use super::workspace::Workspace;
use crate::source::{Finding, Related, Severity};

#[derive(Default, PartialEq)]
struct Sent {
    /// The version of an open policy file. Each one gets an answer, even if it is the same as the last.
    version: Option<i32>,
    diagnostics: Vec<lsp::Diagnostic>,
}

pub struct Publisher {
    pages: Pages,
    sent: HashMap<PathBuf, Sent>,
}

impl Publisher {
    pub fn new(pages: Pages) -> Publisher {
        Publisher { pages, sent: HashMap::new() }
    }

    pub fn update(&mut self, workspace: &Workspace, path: &Path) -> Option<lsp::PublishDiagnosticsParams> {
        let buffers = &workspace.buffers;
        let linked = |finding: &Finding| lsp::Diagnostic {
            code_description: self.pages.link(&finding.rule).map(|href| lsp::CodeDescription { href }),
            ..diagnostic(buffers, finding)
        };
        let now = Sent {
            version: buffers.version(path).filter(|_| workspace.is_checked(path)),
            diagnostics: workspace.findings_in(path).chain(workspace.violations.in_file(path)).map(linked).collect(),
        };
        let before = self.sent.remove(path).unwrap_or_default();
        let is_news = now.diagnostics != before.diagnostics || now.version.is_some() && now.version != before.version;
        let update = is_news.then(|| lsp::PublishDiagnosticsParams {
            uri: buffers.uri(path),
            version: buffers.version(path),
            diagnostics: now.diagnostics.clone(),
        });
        if now != Sent::default() {
            self.sent.insert(path.to_owned(), now);
        }
        update
    }
}

pub fn diagnostic(buffers: &Buffers, finding: &Finding) -> lsp::Diagnostic {
    let help = finding.help.as_ref().map(|help| format!("help: {help}"));
    let lines: Vec<&str> =
        [Some(&*finding.message), finding.label.as_deref(), help.as_deref()].into_iter().flatten().collect();
    let related = |Related { location, message }: &Related| lsp::DiagnosticRelatedInformation {
        location: buffers.location(location),
        message: message.clone(),
    };
    lsp::Diagnostic {
        range: buffers.range(&finding.location.file, finding.location.span),
        severity: Some(match finding.severity {
            Severity::Error => lsp::DiagnosticSeverity::Error,
            Severity::Warning => lsp::DiagnosticSeverity::Warning,
            Severity::Advice => lsp::DiagnosticSeverity::Information,
        }),
        code: Some(lsp::Code::String(finding.rule.to_string())),
        code_description: None,
        source: Some(NAME.into()),
        message: lines.join("\n").into(),
        tags: None,
        related_information: (!finding.related.is_empty()).then(|| finding.related.iter().map(related).collect()),
        data: None,
    }
}
