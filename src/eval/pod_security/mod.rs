//! The Pod Security Standards, as the admission plugin and as Kyverno apply them.

mod kyverno;
mod labels;

pub use kyverno::kyverno_rule;
pub(super) use labels::load;

use super::{Finish, Outcome};
use crate::kube::pod_security::{Level, Violation};
use crate::lang::Fault;

fn finish(violations: &[Violation], is_unsure: bool, level: Level, version: &str) -> Finish {
    let Some(first) = violations.first() else {
        return if is_unsure { Fault::templated().into() } else { Finish::pass() };
    };
    let mut seen = std::collections::HashSet::new();
    let reasons: Vec<String> =
        violations.iter().map(Violation::to_string).filter(|it| seen.insert(it.clone())).collect();
    Finish::new(Outcome::Fail, format!("it violates Pod Security `{level}:{version}`: {}", reasons.join("; ")))
        .at(first.span)
}
