//! Translation of policies to CEL. It shares the parsers and `scope` with `eval`, and nothing else that decides a
//! verdict, so that comparing the two proves something.

pub mod cel;
mod draft;
mod emit;
mod filters;
mod gatekeeper;
mod kyverno;
mod lanes;
mod matching;
pub mod psa;
mod text;
mod validating_policy;
mod value;
mod written;

pub use draft::Draft;
pub use emit::documents;

use crate::config::Config;
use crate::model::cel_policy::Flavor;
use crate::model::{Document, Object};
use crate::project::View;
use crate::source::{Location, Span, is_test_material};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Vap,
    ValidatingPolicy,
}

impl Dialect {
    pub fn kind(self) -> &'static str {
        match self {
            Dialect::Vap => "ValidatingAdmissionPolicy",
            Dialect::ValidatingPolicy => "ValidatingPolicy",
        }
    }
}

/// Why something can't be carried over.
#[derive(Clone, Debug)]
pub struct Decline {
    /// Ends the sentence "it is not converted, because …".
    pub reason: String,
    /// The construct, in the policy's file.
    pub span: Span,
    /// The construct, if it is in another document.
    pub elsewhere: Option<Location>,
}

pub type Translated<T> = Result<T, Decline>;

impl Decline {
    pub fn new(reason: impl Into<String>) -> Decline {
        Decline { reason: reason.into(), span: Span::EMPTY, elsewhere: None }
    }

    /// For one whose span is in another document.
    fn within(self, document: &Document) -> Decline {
        Decline { elsewhere: (self.span != Span::EMPTY).then(|| document.locate(self.span)), span: Span::EMPTY, ..self }
    }

    /// Points at a place, unless a more exact one is known already.
    pub fn at(self, span: Span) -> Decline {
        Decline { span: if self.span == Span::EMPTY { span } else { self.span }, ..self }
    }
}

/// A policy, and what its translation may look at.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub document: &'a Document,
    pub project: &'a View<'a>,
    pub config: &'a Config,
    pub dialect: Dialect,
}

/// A rule, or a whole policy that has no rules, with what became of it.
pub struct Part {
    /// Its place among the policy's rules.
    pub index: Option<usize>,
    pub span: Span,
    /// One for each action that it has somewhere. None for a rule that can never fail.
    pub drafts: Translated<Vec<Draft>>,
}

impl<'a> Job<'a> {
    /// The other documents that have a say in the policy's verdicts: its exceptions, or a constraint's template.
    pub fn companions(&self) -> Vec<&'a Document> {
        if let Object::Constraint(_) = self.document.object {
            return self.template().into_iter().map(|(template, _)| template).collect();
        }
        let symbol = self.document.definition();
        let all =
            symbol.iter().flat_map(|symbol| self.project.references(&symbol.family, self.document.written_name()));
        all.filter(|document| {
            !is_test_material(document.file.path(), self.project.root())
                || document.file.path() == self.document.file.path()
        })
        .collect()
    }

    /// Empty for a document that is not converted to this dialect.
    pub fn parts(&self) -> Vec<Part> {
        match &self.document.object {
            Object::KyvernoPolicy(policy) => (0..policy.rules.len()).map(|index| self.rule(policy, index)).collect(),
            _ if self.dialect != Dialect::Vap => Vec::new(),
            Object::CelPolicy(policy) if policy.flavor == Flavor::Validating => vec![self.validating_policy(policy)],
            Object::Constraint(constraint) => vec![self.constraint(constraint)],
            Object::ConstraintTemplate(template) => self.unused_template(template).into_iter().collect(),
            _ => Vec::new(),
        }
    }
}
