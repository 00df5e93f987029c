use super::Membership;
use crate::lang::{Fault, MAX_STEPS};
use crate::model::Document;
use crate::source::{Location, Span, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    /// A condition or an exception let the request by.
    Skip,
    Pass,
    /// It needs something that is not at hand.
    NotEvaluated,
    /// The engine can't evaluate the rule on this request.
    Error,
    Fail,
}

/// How one evaluation ended.
#[derive(Clone, Debug)]
pub struct Finish {
    pub outcome: Outcome,
    /// For `NotEvaluated` it ends the sentence "it needs …".
    pub message: String,
    /// The part of the policy that decided.
    pub cause: Option<Location>,
    /// The span of the resource's node that is at fault, or else an empty one.
    pub at: Span,
    /// The path of the field at fault, where a pattern tells it.
    pub field: String,
    /// Kyverno passed over the error of an element of a `foreach`.
    pub has_swallowed_error: bool,
}

impl Finish {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Finish {
        Finish {
            outcome,
            message: message.into(),
            cause: None,
            at: Span::EMPTY,
            field: String::new(),
            has_swallowed_error: false,
        }
    }

    pub fn pass() -> Finish {
        Finish::new(Outcome::Pass, "")
    }

    pub fn at(self, at: Span) -> Finish {
        Finish { at, ..self }
    }

    /// Names the cause, unless a more exact one is known already.
    pub fn caused_by(self, document: &Document, span: Span) -> Finish {
        let needs_one = self.outcome > Outcome::Pass && span != Span::EMPTY;
        Finish { cause: self.cause.or_else(|| needs_one.then(|| document.locate(span))), ..self }
    }

    /// What is left of it if the rule may not apply at all.
    pub fn given(self, membership: &Membership) -> Option<Finish> {
        match membership {
            Membership::Inside => Some(self),
            Membership::Unsure(needs) if self.outcome > Outcome::Pass => {
                Some(Finish { outcome: Outcome::NotEvaluated, message: needs.clone(), ..self })
            }
            _ => None,
        }
    }
}

impl From<Fault> for Finish {
    fn from(fault: Fault) -> Finish {
        match fault {
            Fault::Error(message) => Finish::new(Outcome::Error, message),
            Fault::Needs(what) => Finish::new(Outcome::NotEvaluated, what),
            Fault::Limit => Finish::new(Outcome::NotEvaluated, format!("more than the limit of {MAX_STEPS} steps")),
        }
    }
}

/// What one rule makes of one request.
#[derive(Clone, Debug)]
pub struct Verdict<'a> {
    /// The policy, the constraint, or the Namespace with Pod Security labels.
    pub policy: &'a Document,
    /// A Kyverno rule, a binding or a Pod Security mode. Empty where a policy has no such parts.
    pub rule: Text,
    /// Whether this outcome, or for `NotEvaluated` a failure, turns the request down.
    pub blocking: bool,
    pub finish: Finish,
    /// The exceptions that let the request by.
    pub exceptions: Vec<&'a Document>,
}

pub(super) const EXISTING_VIOLATION: &str = "the old object failed too";

impl Verdict<'_> {
    /// Whether Kyverno let an update by only because the object was in violation before.
    pub fn is_existing_violation(&self) -> bool {
        self.finish.outcome == Outcome::Skip && self.finish.message == EXISTING_VIOLATION
    }

    pub fn denies(&self) -> bool {
        self.blocking && self.finish.outcome >= Outcome::Error
    }
}
