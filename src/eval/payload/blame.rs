//! Finds the resources of a plan that a failure is about, by running the rule on parts of the plan.

use std::collections::HashSet;

use super::plan::Section;
use crate::eval::{Finish, Outcome};
use crate::model::json_policy::mentions;
use crate::source::Span;
use crate::yaml::Node;

/// The most resources that are gone through again to confirm the suspects of a rule that may relate them.
const MAX_CONFIRMATION: usize = 500_000;

/// A resource, with the failure of the plan that is cut down to it.
pub(super) struct Culprit {
    pub resource: Node,
    pub finish: Finish,
}

pub(super) struct Blame {
    pub section: Section,
    pub culprits: Vec<Culprit>,
    /// False if there were more suspects than could be confirmed.
    pub is_complete: bool,
}

/// What tells a failure from others of its rule, from one run to the next.
pub(super) fn key(finish: &Finish) -> (Outcome, Option<Span>) {
    (finish.outcome, finish.cause.as_ref().map(|cause| cause.span))
}

/// A resource is to blame if the failure comes with it, both alone and among those that cause none.
/// Nothing is if the failure is one of the plan as a whole, such as too many deletions.
pub(super) fn culprits(
    failure: &Finish,
    plan: &Node,
    written: &Node,
    run: &dyn Fn(&Node) -> Vec<Finish>,
) -> Option<Blame> {
    let fails = |plan: &Node| run(plan).into_iter().find(|finish| key(finish) == key(failure));
    let blame = |section: Section| {
        if fails(&section.retain(plan, &|_| false)).is_some() {
            return None;
        }
        let singles = section.singles(plan);
        let suspect =
            |(resource, alone): &(&Node, Node)| Some(Culprit { resource: (*resource).clone(), finish: fails(alone)? });
        let mut suspects: Vec<Culprit> = singles.iter().filter_map(suspect).collect();
        let spans: HashSet<Span> = suspects.iter().map(|it| it.resource.span).collect();
        let may_relate = mentions(written, section.name()) > 1
            || ["$", "variables.", "bind("].iter().any(|it| mentions(written, it) > 0);
        let affordable = if may_relate { MAX_CONFIRMATION / singles.len().max(1) } else { usize::MAX };
        let is_complete = suspects.len() <= affordable;
        if may_relate {
            suspects.truncate(affordable);
            suspects.retain(|suspect| {
                fails(&section.retain(plan, &|it| it.span == suspect.resource.span || !spans.contains(&it.span)))
                    .is_some()
            });
        }
        (!suspects.is_empty()).then_some(Blame { section, culprits: suspects, is_complete })
    };
    Section::ALL.into_iter().filter(|section| mentions(written, section.name()) > 0).find_map(blame)
}
