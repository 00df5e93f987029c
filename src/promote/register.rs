//! The register of exceptions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::candidates::candidates;
use super::evidence::{Evidence, Tally};
use super::reports::Outcome;
use crate::apply::PolicySet;
use crate::checks::exceptions::{End, end_of, owner_of, reason_of};
use crate::model::kyverno::{Exception, Filter, Form};
use crate::model::{Document, Object};
use crate::source::words::{on_one_line, rule_name};
use crate::source::{Location, Text};
use crate::yaml::Node;

#[derive(Debug, Serialize)]
pub struct Entry {
    #[serde(skip)]
    pub location: Location,
    pub name: String,
    pub namespace: Option<Text>,
    /// Each as `POLICY/RULE` or `POLICY`.
    pub rules: Vec<String>,
    pub exempts: String,
    pub owner: Option<String>,
    pub reason: Option<String>,
    #[serde(skip)]
    pub end: End,
    pub days_left: Option<i32>,
    /// With reports or resources, for each rule that it lifts.
    pub shares: Vec<Share>,
}

/// How many of a rule's targets are exempt.
#[derive(Debug, Serialize)]
pub struct Share {
    pub rule: String,
    pub exempt: usize,
    pub targets: usize,
}

#[derive(Debug, Default)]
pub struct Register {
    /// Soonest first.
    pub entries: Vec<Entry>,
    /// By all exceptions together.
    pub shares: Vec<Share>,
}

/// A node's data, or its text where a template has a part in it.
fn shown(document: &Document, node: &Node) -> String {
    match node.as_str() {
        Some(text) => on_one_line(text),
        None if node.is_fully_known() => node.to_json().to_string(),
        None => on_one_line(document.file.slice(node.span)),
    }
}

fn listed(document: &Document, node: &Node) -> Vec<String> {
    let items = if node.is_list() || node.is_absent() { node.items() } else { std::slice::from_ref(node) };
    items.iter().map(|item| shown(document, item)).collect()
}

fn describe_filter(document: &Document, filter: &Filter) -> String {
    let resources = filter.node.get("resources");
    let parts = [
        ("", resources.get("kinds")),
        ("named ", resources.get("name")),
        ("named ", resources.get("names")),
        ("labelled ", resources.get("selector")),
        ("annotated ", resources.get("annotations")),
        ("in ", resources.get("namespaces")),
        ("in namespaces labelled ", resources.get("namespaceSelector")),
        ("sent by ", filter.node.get("subjects")),
        ("sent with the role ", filter.node.get("roles")),
        ("sent with the cluster role ", filter.node.get("clusterRoles")),
    ];
    let parts =
        parts.into_iter().map(|(lead, node)| (lead, listed(document, node).join(", "))).filter(|it| !it.1.is_empty());
    let any_kind = filter.kinds.is_unset().then(|| "anything".to_owned());
    any_kind.into_iter().chain(parts.map(|(lead, values)| format!("{lead}{values}"))).collect::<Vec<_>>().join(" ")
}

fn describe(document: &Document, exception: &Exception) -> (Vec<String>, String) {
    let rules = exception.entries.iter().flat_map(|entry| {
        let policy = shown(document, entry.node.get("policyName"));
        listed(document, entry.node.get("ruleNames")).into_iter().map(move |rule| rule_name(&policy, &rule))
    });
    let filters: Vec<String> = exception.matches.filters.iter().map(|it| describe_filter(document, it)).collect();
    let mut exempts = match filters.join(if exception.matches.form == Form::All { " and " } else { "; " }) {
        _ if !exception.matches.filters.complete => shown(document, &exception.matches.node),
        none if none.is_empty() => "nothing".to_owned(),
        some => some,
    };
    if exception.spec.get("conditions").children().any(|it| !it.items().is_empty()) {
        exempts.push_str(", under conditions");
    }
    if !exception.pod_security.is_empty() {
        let controls: Vec<String> =
            exception.pod_security.iter().map(|it| shown(document, it.get("controlName"))).collect();
        exempts.push_str(&format!(", for the controls {}", controls.join(", ")));
    }
    (rules.collect(), exempts)
}

fn describe_cel(document: &Document, spec: &Node) -> (Vec<String>, String) {
    let each = |list, key| spec.get(list).items().iter().map(move |it: &Node| shown(document, it.get(key)));
    let conditions: Vec<String> = each("matchConditions", "expression").collect();
    let mut exempts = if conditions.is_empty() { "everything".to_owned() } else { conditions.join(" and ") };
    let waived = ["images", "allowedValues"].map(|key| listed(document, spec.get(key))).concat();
    if !waived.is_empty() {
        exempts.push_str(&format!(", for {}", waived.join(", ")));
    }
    (each("policyRefs", "name").collect(), exempts)
}

impl Register {
    pub fn of(set: &PolicySet, evidence: Option<&Evidence>) -> Register {
        let (shares, mut by_exception) = evidence.map(|evidence| shares(set, evidence)).unwrap_or_default();
        let (settings, today) = (&set.settings.config.exceptions, set.settings.today);
        let entry = |document: &Arc<Document>| {
            let (rules, exempts) = match &document.object {
                Object::Exception(exception) => describe(document, exception),
                Object::CelException(exception) => describe_cel(document, &exception.spec),
                _ => return None,
            };
            let end = end_of(document, settings);
            Some(Entry {
                location: document.locate(document.name_span()),
                name: document.written_name().to_owned(),
                namespace: document.meta.namespace.as_str().map(Text::from),
                owner: owner_of(document, settings),
                reason: reason_of(document, settings).map(|it| on_one_line(&it)),
                days_left: if let End::On(date) = end { today.until(date).ok().map(|it| it.get_days()) } else { None },
                shares: by_exception.remove(&Arc::as_ptr(document)).unwrap_or_default(),
                rules,
                exempts,
                end,
            })
        };
        let mut entries: Vec<Entry> = set.documents.iter().filter_map(entry).collect();
        entries.sort_by(|one, other| (one.end, &one.name).cmp(&(other.end, &other.name)));
        Register { entries, shares }
    }
}

/// A workload is exempt if its result says so, or if an exception certainly matches it.
fn shares(set: &PolicySet, evidence: &Evidence) -> (Vec<Share>, HashMap<*const Document, Vec<Share>>) {
    let (mut shares, mut by_exception) = (Vec::new(), HashMap::<_, Vec<Share>>::new());
    for candidate in candidates(set) {
        let (exemptions, (_, standings)) = (candidate.exemptions(), candidate.standings(evidence));
        let mut counts: BTreeMap<_, usize> = exemptions.iter().map(|it| (std::ptr::from_ref(it.document), 0)).collect();
        let (mut exempt, targets) = (0, Tally::of(&standings).targets());
        for standing in standings
            .iter()
            .filter(|it| it.outcome == Outcome::Exempt || it.outcome != Outcome::Skip && !exemptions.is_empty())
        {
            let (request, is_exempt) = (standing.object.request(), standing.outcome == Outcome::Exempt);
            let is_named =
                |name| is_exempt && standing.note.split(',').any(|it| it.trim().rsplit('/').next() == Some(name));
            let applying =
                exemptions.iter().filter(|it| is_named(it.document.written_name()) || it.covers(standing, &request));
            let mut applying: Vec<_> = applying.map(|it| std::ptr::from_ref(it.document)).collect();
            applying.dedup();
            exempt += usize::from(is_exempt || !applying.is_empty());
            applying.into_iter().for_each(|document| *counts.entry(document).or_default() += 1);
        }
        if exempt > 0 || !counts.is_empty() {
            shares.push(Share { rule: candidate.name(), exempt, targets });
        }
        for (document, exempt) in counts {
            by_exception.entry(document).or_default().push(Share { rule: candidate.name(), exempt, targets });
        }
    }
    shares.sort_by_key(|it| std::cmp::Reverse(it.exempt * 1000 / it.targets.max(1)));
    (shares, by_exception)
}
