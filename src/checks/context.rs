use std::cell::OnceCell;
use std::rc::Rc;

use super::{Rule, Settings};
use crate::model::Document;
use crate::project::{Gate, View};
use crate::source::{Finding, SourceFile, Span};

/// What a rule is given: one document, its project, and somewhere to report.
pub struct Context<'a> {
    pub document: &'a Document,
    pub project: &'a View<'a>,
    pub settings: &'a Settings,
    pub(super) rule: &'static Rule,
    pub(super) findings: Vec<Finding>,
    gates: OnceCell<Rc<[Gate<'a>]>>,
}

impl<'a> Context<'a> {
    pub(super) fn new(document: &'a Document, project: &'a View<'a>, settings: &'a Settings) -> Context<'a> {
        Context { document, project, settings, rule: &super::RULES[0], findings: Vec::new(), gates: OnceCell::new() }
    }

    pub fn file(&self) -> &'a SourceFile {
        &self.document.file
    }

    pub fn gates(&self) -> Rc<[Gate<'a>]> {
        self.gates.get_or_init(|| self.project.gates(self.document).into()).clone()
    }

    /// Reports at a place in the document, with the rule's own severity.
    pub fn report(&mut self, span: Span, message: impl Into<String>) -> &mut Finding {
        // A field that is missing, or that a patch supplies, has no text to point at.
        let span = if span == Span::EMPTY { self.document.name_span() } else { span };
        self.findings.push_mut(Finding::new(
            self.rule.id,
            self.rule.severity,
            self.document.locate(span),
            message.into(),
        ))
    }
}
