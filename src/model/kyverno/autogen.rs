//! The copies of Pod rules that Kyverno makes for controllers.

use super::{Body, Check, Filter, Match, Patch, Rule, Side};
use crate::kube::{POD_CONTROLLERS, pod_template_path};
use crate::model::Meta;
use crate::model::field::{Field, List};
use crate::scope::{Attribute, Scope};
use crate::source::{Span, Spanned, Text};
use crate::yaml::Node;

pub const AUTOGEN_ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";

#[derive(Clone, Debug)]
pub enum Autogen {
    /// The controller kinds that get copies.
    On(Vec<Text>),
    Off(Spanned<AutogenBlocker>),
    Unknown,
}

/// What turns autogen off for a whole policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutogenBlocker {
    Annotation,
    GenerateOrJsonPatch,
    /// A filter with names, a selector or annotations.
    ObjectFilter,
    /// Pod beside another kind in one list.
    MixedKinds,
    NoPodKind,
}

#[derive(Clone, Debug)]
pub struct RuleCopy {
    pub name: Option<Text>,
    pub kinds: Vec<Text>,
}

/// The names that a rule's two copies have, the CronJob one second.
pub fn copy_names(rule: &str) -> [Text; 2] {
    ["autogen-", "autogen-cronjob-"].map(|prefix| {
        let name = format!("{prefix}{rule}");
        name[..name.floor_char_boundary(63)].into()
    })
}

fn blocker(rule: &Rule) -> Option<Spanned<AutogenBlocker>> {
    let at = |value, span| Some(Spanned { value, span });
    let has_json_patch = |patch: &Patch| match patch {
        Patch::Foreach(entries) => entries.iter().any(|entry| matches!(entry.body, Patch::Json(_))),
        _ => matches!(patch, Patch::Json(_)),
    };
    match &rule.body {
        Body::Generate(_) => return at(AutogenBlocker::GenerateOrJsonPatch, rule.node.key_span("generate")),
        Body::Mutate(mutate) if has_json_patch(&mutate.patch) => {
            return at(AutogenBlocker::GenerateOrJsonPatch, rule.node.key_span("mutate"));
        }
        _ => {}
    }
    rule.filters().find_map(|filter| {
        let resources = filter.node.get("resources");
        let is_set =
            |key: &&str| resources.get(key).is_present() && !(resources.get(key).is_list() && filter.names.is_empty());
        match ["name", "names", "selector", "annotations"].into_iter().find(is_set) {
            Some(key) => at(AutogenBlocker::ObjectFilter, resources.key_span(key)),
            None if filter.kinds.len() > 1 && has_pod(filter) => at(AutogenBlocker::MixedKinds, filter.kinds.span),
            None => None,
        }
    })
}

fn has_pod(filter: &Filter) -> bool {
    filter.kinds.iter().any(|kind| kind.is_pod())
}

impl Autogen {
    pub(super) fn of(rules: &List<Rule>, meta: &Meta) -> Autogen {
        let annotation = meta.annotations.value(AUTOGEN_ANNOTATION);
        if let Some(none) = annotation.known().filter(|value| value.value == "none") {
            return Autogen::Off(Spanned { value: AutogenBlocker::Annotation, span: none.span });
        }
        if let Some(blocker) = rules.iter().filter(|rule| !rule.node.conditional).find_map(blocker) {
            return Autogen::Off(blocker);
        }
        let is_certain = |rule: &Rule| {
            let is_read = |matching: &Match| matching.filters.complete;
            is_read(&rule.matches)
                && is_read(&rule.excludes)
                && !matches!(rule.body, Body::Unread)
                && rule.filters().all(|filter| filter.kinds.complete && filter.is_for_any_object())
        };
        let mut kinds = rules.iter().flat_map(Rule::filters).flat_map(|filter| filter.kinds.iter());
        match annotation {
            _ if !rules.complete || !rules.iter().all(is_certain) => Autogen::Unknown,
            _ if !kinds.any(|kind| kind.text == "Pod" || POD_CONTROLLERS.contains(&kind.text.as_str())) => {
                Autogen::Off(Spanned { value: AutogenBlocker::NoPodKind, span: Span::EMPTY })
            }
            Field::Unknown => Autogen::Unknown,
            Field::Absent => Autogen::On(POD_CONTROLLERS.map(Text::from).to_vec()),
            Field::Known(list) => Autogen::On(list.split(',').map(Text::from).collect()),
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Autogen::Unknown)
    }

    /// The copies that a rule certainly gets.
    pub fn copies(&self, rule: &Rule) -> Vec<RuleCopy> {
        let Autogen::On(controllers) = self else { return Vec::new() };
        let mut excluded = rule.excludes.kinds().peekable();
        if !rule.matches.filters.iter().any(has_pod) || excluded.peek().is_some() && !excluded.any(|kind| kind.is_pod())
        {
            return Vec::new();
        }
        let names = rule.name.as_str().map(copy_names).map_or([None, None], |names| names.map(Some));
        let (cron_jobs, others) = controllers.iter().cloned().partition(|kind| kind == "CronJob");
        let copies = names.into_iter().zip([others, cron_jobs]).map(|(name, kinds)| RuleCopy { name, kinds });
        copies.filter(|copy| !copy.kinds.is_empty()).collect()
    }
}

impl RuleCopy {
    pub fn is_for_cron_jobs(&self) -> bool {
        self.kinds == ["CronJob"]
    }

    /// The rule with its paths and patterns moved to the Pod template. Its matching is still the original's.
    pub fn moved(&self, rule: &Rule) -> Rule {
        let keys = pod_template_path(if self.is_for_cron_jobs() { "CronJob" } else { "Job" }).unwrap_or_default();
        rule.moved_under(keys)
    }

    /// The copy's `match` less its `exclude`.
    pub fn selected(&self, rule: &Rule) -> Scope {
        let kinds = Scope::any(self.kinds.iter().map(|kind| Scope::equals(Attribute::Kind, kind)));
        let kinds = kinds.intersect(Scope::equals(Attribute::Subresource, ""));
        let copied = |filter: &Filter| match has_pod(filter) || self.is_for_cron_jobs() && !filter.kinds.is_unset() {
            true => filter.scope_for(kinds.clone(), Side::Policy),
            false => filter.scope(Side::Policy),
        };
        rule.matches.scope_with(copied).subtract(rule.excludes.scope_with(copied))
    }
}

impl Rule {
    /// With its paths and patterns moved to a Pod template that lies under some keys.
    pub fn moved_under(&self, keys: &[&str]) -> Rule {
        let is_cel = self.validate().is_some_and(|validate| matches!(validate.check, Check::Cel(..)));
        let (root, template) = (if is_cel { "" } else { "request." }, keys.join("."));
        let paths =
            ["spec", "metadata"].into_iter().flat_map(|part| ["object", "oldObject"].map(|object| (object, part)));
        let moved = |text: String, (object, part): (&str, &str)| match [root, object, ".", part].concat() {
            from if text.contains(&from) => text.replace(&from, &[root, object, ".", &template, ".", part].concat()),
            _ => text,
        };
        let node = self.node.map_texts(&|text| text.contains("bject.").then(|| paths.clone().fold(text.into(), moved)));
        let nested = |pattern: &Node| Node::NULL.with_at(keys, pattern.clone());
        let node = match self.validate().map(|validate| &validate.check) {
            Some(Check::Pattern(_)) => node.with_at(&["validate", "pattern"], nested(node.at("validate.pattern"))),
            Some(Check::AnyPattern(_)) => {
                node.with_at(&["validate", "anyPattern"], node.at("validate.anyPattern").map_children(nested))
            }
            Some(Check::Other) => ["object", "oldObject"].into_iter().fold(node, |node, object| {
                match node.at("validate.assert").get(object) {
                    tree if tree.is_map() => node.with_at(&["validate", "assert", object], nested(tree)),
                    _ => node,
                }
            }),
            _ => node,
        };
        Rule::read(&node)
    }
}
