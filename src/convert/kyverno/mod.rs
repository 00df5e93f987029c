//! Kyverno's validate rules.

mod assembly;
mod body;
mod conditions;
mod context;
mod functions;
mod images;
mod pattern;
mod pod_security;
mod query;
mod request;
mod written_cel;

use std::cell::{Cell, RefCell};

pub(super) use written_cel::MOVED;

use super::draft::Params;
use super::lanes::Lane;
use super::value::Cases;
use super::{Decline, Dialect, Translated};
use crate::model::kyverno::ContextEntry;
use crate::source::Text;

/// A key that no object has. A rule that autogen copies is moved under it, and so is translated once for all kinds.
const POD_KEY: &str = "podOfAnyKind";

/// Translates the parts of one rule for one lane.
struct Translator<'a> {
    dialect: Dialect,
    /// The minor version whose behaviour is kept.
    kyverno: u32,
    lane: Lane<'a>,
    /// Whether the rule has been moved under [`POD_KEY`].
    is_moved: bool,
    variables: RefCell<Vec<Variable<'a>>>,
    /// The values of the `{{ }}` that have been replaced by marks.
    marks: RefCell<Vec<Cases<'a>>>,
    params: RefCell<Option<Params>>,
    steps: Cell<usize>,
    /// Whether the result so far may differ between CREATE and UPDATE.
    reads_operation: Cell<bool>,
}

#[derive(Clone)]
enum Variable<'a> {
    Bound(Text, Cases<'a>),
    Declared(ContextEntry),
}

impl Translator<'_> {
    const MAX_STEPS: usize = 50_000;

    fn spend(&self) -> Translated<()> {
        match self.steps.replace(self.steps.get() + 1) < Self::MAX_STEPS {
            true => Ok(()),
            false => Err(Decline::new("translating it takes more steps than the limit")),
        }
    }
}
