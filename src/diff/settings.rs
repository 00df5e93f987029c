//! What changed in a rule's scope and settings, which takes no request to tell.

use super::reach::{Gain, gain};
use super::rules::{Logic, Rule};
use super::{Change, Effect, Topic};
use crate::kube::pod_security::Level;
use crate::model::Object;
use crate::scope::Scope;
use crate::source::words::{and_list, code};

/// For a rule that only one revision has.
pub fn presence(rule: &Rule, is_removed: bool) -> Change {
    let is_idle = rule.scope.is_certainly_empty()
        || rule.level == Some(Level::Privileged) && rule.document.header.kind == "Namespace";
    let (effect, manner) = match rule.logic {
        _ if is_idle => (Effect::Neutral, "applies to no request"),
        _ if rule.blocks() => (Effect::of(is_removed, true), "blocks"),
        Logic::Opaque(_) => (Effect::Unknown, "does not block"),
        _ => (Effect::Reports, "only reports"),
    };
    let (topic, verb) = if is_removed { (Topic::Removed, "removed") } else { (Topic::Added, "added") };
    let level = rule.level.map(|level| format!(" at the level `{level}`")).unwrap_or_default();
    Change::new(effect, topic, rule.place(), format!("{}, which {manner}{level}, is {verb}.", rule.title()))
}

/// Says once what holds for several rules of a policy.
pub fn of_all(pairs: &[[Rule; 2]]) -> Vec<Change> {
    let mut said: Vec<(Statement, Vec<&Rule>)> = Vec::new();
    for (statement, rule) in
        pairs.iter().flat_map(|[old, new]| statements(old, new).into_iter().map(move |it| (it, new)))
    {
        match said
            .iter_mut()
            .find(|(known, rules)| *known == statement && std::ptr::eq(rules[0].document, rule.document))
        {
            Some((_, rules)) => rules.push(rule),
            None => said.push((statement, vec![rule])),
        }
    }
    let change = |((effect, topic, text), rules): (Statement, Vec<&Rule>)| {
        let title = match &rules[..] {
            [only] => only.title(),
            _ => format!("Each of {}", and_list(rules.iter().map(|rule| code(&rule.name)))),
        };
        Change::new(effect, topic, rules[0].place(), format!("{title} {text}."))
    };
    said.into_iter().map(change).collect()
}

/// With a sentence that lacks its subject.
type Statement = (Effect, Topic, String);

fn statements(old: &Rule, new: &Rule) -> Vec<Statement> {
    let blocks = old.blocks() || new.blocks();
    let mut changes = Vec::new();
    let mut say = |effect, topic, text: String| changes.push((effect, topic, text));
    for (is_weaker, from, to, verb) in [(true, new, old, "no longer applies"), (false, old, new, "now also applies")] {
        let is_blocking = || !matches!(gain(&from.scope, &to.scope, &to.enforced.assuming(true)), Gain::None);
        let verb = if from.scope == Scope::Nothing && !is_weaker { "now applies" } else { verb };
        match gain(&from.scope, &to.scope, &Scope::Everything) {
            Gain::Some(place) => say(Effect::of(is_weaker, is_blocking()), Topic::Scope, format!("{verb}{place}")),
            Gain::Unknown if is_weaker => say(Effect::unknown(blocks), Topic::Scope, UNTOLD_SCOPE.to_owned()),
            _ => {}
        }
    }
    // What a scope can't tell is alike in all of them.
    if old.scope == new.scope && old.matching != new.matching && new.scope.assuming(true) != new.scope {
        say(Effect::unknown(blocks), Topic::Scope, UNTOLD_SCOPE.to_owned());
    }
    let shared = old.scope.assuming(true).intersect(new.scope.assuming(true));
    for (is_weaker, from, to, verb) in
        [(true, new, old, "goes from Enforce to Audit"), (false, old, new, "goes from Audit to Enforce")]
    {
        match gain(&from.enforced, &to.enforced, &shared) {
            Gain::Some(place) => say(Effect::of(is_weaker, true), Topic::Action, format!("{verb}{place}")),
            Gain::Unknown if is_weaker => {
                say(Effect::MayAdmit, Topic::Action, "has an action that can't be worked out from these files".into())
            }
            _ => {}
        }
    }
    match (old.fails_closed, new.fails_closed) {
        (Some(true), Some(false)) => say(
            Effect::of(true, blocks || new.is_webhook()),
            Topic::FailurePolicy,
            "now has the `failurePolicy` `Ignore`, so it admits a request that it fails to judge".into(),
        ),
        (Some(false), Some(true)) => say(
            Effect::of(false, blocks || new.is_webhook()),
            Topic::FailurePolicy,
            "now has the `failurePolicy` `Fail`, so it turns down a request that it fails to judge".into(),
        ),
        _ => {}
    }
    if old.allows_existing_violations != new.allows_existing_violations && old.enforced == new.enforced {
        let verb = if new.allows_existing_violations { "now lets" } else { "no longer lets" };
        say(
            Effect::of(new.allows_existing_violations, blocks),
            Topic::Action,
            format!("{verb} an update through when the old object fails too"),
        );
    }
    if let (Some(from), Some(to)) = (old.level, new.level)
        && from != to
    {
        say(Effect::of(to < from, blocks), Topic::Level, format!("goes from the level `{from}` to `{to}`"));
    }
    changes
}

const UNTOLD_SCOPE: &str = "has a changed scope that can't be worked out from these files";

impl Rule<'_> {
    /// Even one that mutates turns requests down when it fails.
    fn is_webhook(&self) -> bool {
        matches!(self.document.object, Object::Webhooks(_))
    }
}
