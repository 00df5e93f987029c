//! The edits that move a rule to Enforce, and the proof that they do so and nothing else.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::Inputs;
use super::candidates::{Candidate, Mode, Switch, TWIN_SUFFIX, candidates, twin_namespaces};
use super::verdict::{VALIDITY, holds};
use super::workloads::Subject;
use crate::analysis::{self, Options};
use crate::apply::{PolicySet, Refusal};
use crate::checks::Selection;
use crate::fix::Change;
use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::lang::Glob;
use crate::model::Document;
use crate::model::field::Names;
use crate::model::kyverno::{Action, Body, Enforcement, Override, Policy, Rule};
use crate::scope::{Scope, Truth};
use crate::source::{Edit, MemoryFiles, Severity, Text};
use crate::yaml::edit::{self, New};
use crate::yaml::{Node, to_yaml};

#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    Everywhere,
    Namespaces(BTreeSet<Text>),
}

impl Extent {
    pub(super) fn meet(&self, other: &Extent) -> Extent {
        match (self, other) {
            (Extent::Everywhere, extent) | (extent, Extent::Everywhere) => extent.clone(),
            (Extent::Namespaces(one), Extent::Namespaces(other)) => Extent::Namespaces(one & other),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Extent::Namespaces(names) if names.is_empty())
    }
}

/// A candidate, and where to enforce it.
pub(super) type Step<'c, 'a> = (&'c Candidate<'a>, Extent);

const UNEDITABLE: &str = "its action can't be edited where it is written";

pub(super) fn blocks_in(enforced: &Scope, namespace: &str) -> Truth {
    enforced.contains(&Subject::built_in("Pod", namespace, "example").request())
}

fn set_to_enforce(holder: &Document, map: &Node, key: &str) -> Option<Edit> {
    match map.entry(key).map(|entry| &entry.value) {
        Some(value) if value.is_unknown() && !value.span.is_empty() => Some(Edit::replace(value.span, "Enforce")),
        Some(value) if value.is_present() => edit::replace_text(value, "Enforce"),
        _ => edit::insert(&holder.file, map, &[key], New::text("Enforce")),
    }
}

/// `Warn` can't stand beside `Deny`, so it is the one to go.
fn set_to_deny(spec: &Node) -> Option<Edit> {
    let named = |name| spec.get("validationActions").items().iter().find(|it| it.as_str() == Some(name));
    edit::replace_text(named("Warn").or(named("Audit"))?, "Deny")
}

fn is_enforcing(entry: &Override) -> bool {
    entry.action.known().is_some_and(|action| action.value == Action::Enforce)
}

fn rule_edits(
    holder: &Document,
    (policy, rule): (&Policy, &Rule),
    extent: &Extent,
    at_spec: bool,
) -> Option<Vec<Edit>> {
    let file = &holder.file;
    let (map, enforcement, [action, overrides]): (_, &Enforcement, _) = match &rule.body {
        _ if at_spec => {
            (&policy.spec, &policy.enforcement, ["validationFailureAction", "validationFailureActionOverrides"])
        }
        Body::Validate(validate) => {
            (&validate.node, &validate.enforcement, ["failureAction", "failureActionOverrides"])
        }
        Body::VerifyImages(entries) => {
            return entries.iter().map(|entry| set_to_enforce(holder, &entry.node, "failureAction")).collect();
        }
        _ => return None,
    };
    let Extent::Namespaces(names) = extent else {
        let is_spent = enforcement.overrides.complete && enforcement.overrides.iter().all(is_enforcing);
        // Without a rule's own overrides, those of the policy would come to count.
        let is_spent = is_spent && (at_spec || policy.enforcement.overrides.is_unset());
        let removal = is_spent.then(|| edit::remove(file, map, overrides)).flatten();
        return Some(match removal {
            // An action added at the end would lie inside the lines that go.
            Some(Edit { span, .. }) if map.entry(action).is_none() => {
                let indent = file.line_before(map.key_span(overrides).start());
                vec![Edit::replace(span, format!("{indent}{action}: Enforce{}", file.line_break()))]
            }
            _ => [set_to_enforce(holder, map, action)?].into_iter().chain(removal).collect(),
        });
    };
    let names = || names.iter().map(|name| New::text(name.as_str())).collect();
    let listing = enforcement.overrides.iter().find(|it| is_enforcing(it) && it.namespace_selector.node.is_absent());
    if let Some(entry) = listing {
        return Some(vec![edit::append(file, &entry.node, &["namespaces"], names())?]);
    }
    // A rule's overrides take the place of the policy's, so those that count now have to come along.
    let inherits = !at_spec && enforcement.overrides.is_unset() && enforcement.action.is_absent();
    let inherited = policy.enforcement.overrides.iter().filter(|_| inherits).map(|it| New::of(&it.node));
    let added = New::map([("action", New::text("Enforce")), ("namespaces", New::List(names()))]);
    Some(vec![edit::append(file, map, &[overrides], inherited.chain([Some(added)]).collect::<Option<_>>()?)?])
}

/// A binding has one action for all its namespaces, so a second one denies in some of them.
fn twin_edit(holder: &Document, twin: Option<&Document>, names: &BTreeSet<Text>) -> Option<Edit> {
    let (file, root) = (&holder.file, holder.root());
    if let Some(twin) = twin {
        return edit::append(
            file,
            twin_namespaces(twin)?,
            &["values"],
            names.iter().map(|it| New::text(it.as_str())).collect(),
        );
    }
    let with_item = |spec: Node, keys: &[&str], item: Node| {
        let items = spec.under(keys).items().iter().cloned().chain([item]);
        spec.with_at(keys, Node::list(items))
    };
    let listed = [
        ("key", NAMESPACE_NAME_LABEL.into()),
        ("operator", "In".into()),
        ("values", Node::list(names.iter().cloned())),
    ];
    // A namespace selector lets every cluster-scoped object through.
    let all = ["apiGroups", "apiVersions", "operations"].map(|key| (key, Node::list(["*"])));
    let cluster_scoped = Node::map(all).with("resources", Node::list(["*/*"])).with("scope", "Cluster");
    let spec = root.get("spec").with("validationActions", Node::list(["Deny"]));
    let spec = with_item(spec, &["matchResources", "namespaceSelector", "matchExpressions"], Node::map(listed));
    let spec = with_item(spec, &["matchResources", "excludeResourceRules"], cluster_scoped);
    let metadata = Node::map([("name", format!("{}{TWIN_SUFFIX}", holder.meta.name.as_str()?).into())]);
    let twin = root.with("metadata", metadata).with("spec", spec).without("status");
    let text = format!("{}---\n{}", if file.text().ends_with(['\n', '\r']) { "" } else { "\n" }, to_yaml(&twin));
    let is_possible = root.is_fully_known() && !edit::is_json(file);
    is_possible.then(|| Edit::insert(file.text().len(), text.replace('\n', file.line_break())))
}

/// Works out the edits for the candidates of one document, of which there are `total`.
fn edits_of(inputs: &Inputs, steps: &[Step], total: usize) -> Result<Vec<Edit>, &'static str> {
    let mut edits = Vec::new();
    for (candidate, extent) in steps {
        let holder = candidate.holder;
        let is_as_written = inputs.files.read(holder.file.path()).is_ok_and(|file| file.text() == holder.file.text());
        if !is_as_written || holder.tree.shared.iter().any(|span| span.contains(holder.root().span)) {
            return Err(UNEDITABLE);
        }
        let made = match (candidate.switch, extent) {
            (Switch::Rule(policy, rule), _)
                if rule.validate().is_some() && policy.namespaced.is_no() || *extent == Extent::Everywhere =>
            {
                let inherits = |(it, extent): &Step| {
                    let own = |rule: &Rule| {
                        rule.validate()
                            .map(|it| it.enforcement.action.is_absent() && it.enforcement.overrides.is_unset())
                    };
                    *extent == Extent::Everywhere
                        && matches!(it.switch, Switch::Rule(_, rule) if own(rule) == Some(true))
                };
                let go_together =
                    steps.len() == total && steps.iter().all(inherits) && !policy.enforcement.action.is_absent();
                rule_edits(holder, (policy, rule), extent, inputs.has_no_rule_actions() || go_together)
            }
            (Switch::Policy(policy), Extent::Everywhere) => set_to_deny(&policy.spec).map(|it| vec![it]),
            (Switch::Binding(binding, _), Extent::Everywhere) => set_to_deny(&binding.spec).map(|it| vec![it]),
            (Switch::Binding(_, twin), Extent::Namespaces(names)) => twin_edit(holder, twin, names).map(|it| vec![it]),
            _ => return Err("it has one action for all namespaces"),
        };
        for edit in made.ok_or(UNEDITABLE)? {
            edits.extend((!edits.contains(&edit)).then_some(edit));
        }
    }
    Ok(edits)
}

/// The steps of one document with their edits.
struct Group<'c, 'a> {
    members: &'c [Candidate<'a>],
    steps: Vec<Step<'c, 'a>>,
    edits: Result<Vec<Edit>, &'static str>,
}

fn groups<'c, 'a>(inputs: &Inputs, all: &'c [Candidate<'a>], wanted: &[Option<Extent>]) -> Vec<Group<'c, 'a>> {
    let mut wanted = wanted.iter().cloned();
    let group = |members: &'c [Candidate<'a>]| {
        let mut steps: Vec<Step> =
            members.iter().zip(&mut wanted).filter_map(|(it, extent)| Some((it, extent?))).collect();
        let mut edits = None;
        if inputs.has_no_rule_actions() && steps.len() > 1 {
            let common = steps.iter().fold(Extent::Everywhere, |all, (_, extent)| all.meet(extent));
            edits =
                common.is_empty().then_some(Err("its rules share one action, and are ready in no namespace together"));
            steps.iter_mut().for_each(|(_, extent)| *extent = common.clone());
        }
        Group { members, edits: edits.unwrap_or_else(|| edits_of(inputs, &steps, members.len())), steps }
    };
    all.chunk_by(|one, other| std::ptr::eq(one.holder, other.holder))
        .map(group)
        .filter(|it| !it.steps.is_empty())
        .collect()
}

fn changes(groups: &[Group]) -> Vec<Change> {
    let mut by_file: BTreeMap<&Path, Vec<&Group>> = BTreeMap::new();
    for group in groups.iter().filter(|it| it.edits.is_ok()) {
        by_file.entry(group.members[0].holder.file.path()).or_default().push(group);
    }
    let change = |groups: Vec<&Group>| {
        let before = groups[0].members[0].holder.file.clone();
        let mut edits: Vec<&Edit> = groups.iter().flat_map(|it| it.edits.iter().flatten()).collect();
        edits.sort_by_key(|edit| edit.span);
        edits.dedup();
        let after = Arc::new(before.with_text(Edit::apply_all(before.text(), edits)));
        Change { before, after, fixes: groups.iter().map(|it| it.steps.len()).sum() }
    };
    by_file.into_values().map(change).filter(|it| it.before.text() != it.after.text()).collect()
}

fn edited<'f>(inputs: &Inputs<'f>, changes: &[Change]) -> Result<(MemoryFiles<'f>, PolicySet), Refusal> {
    let mut files = MemoryFiles::over(inputs.files);
    changes.iter().for_each(|change| files.insert(change.after.clone()));
    let set = PolicySet::read(&files, inputs.paths, inputs.options)?;
    Ok((files, set))
}

/// The files and policies as they would be with every rule in Enforce.
pub(super) fn trial<'f>(inputs: &Inputs<'f>, all: &[Candidate]) -> Result<(MemoryFiles<'f>, PolicySet), Refusal> {
    let wanted: Vec<_> = all.iter().map(|it| (it.mode != Mode::Enforce).then_some(Extent::Everywhere)).collect();
    edited(inputs, &changes(&groups(inputs, all, &wanted)))
}

#[derive(Default)]
pub struct Promotion {
    pub changes: Vec<Change>,
    /// Rules, each with where it is now enforced.
    pub made: Vec<(String, Extent)>,
    /// Rules that are ready but were left alone, each with why.
    pub declined: Vec<(String, &'static str)>,
}

/// Makes the edits in memory, reads the result, and keeps those that enforce exactly what was wanted.
pub(super) fn promote(
    inputs: &Inputs,
    all: &[Candidate],
    wanted: &[Option<Extent>],
    namespaces: &BTreeSet<&str>,
) -> Result<Promotion, Refusal> {
    let mut groups = groups(inputs, all, wanted);
    let (files, set) = edited(inputs, &changes(&groups))?;
    let selection = Selection { select: vec![VALIDITY.to_owned()], ignore: Vec::new() };
    let mut refusals =
        analysis::check(&files, inputs.paths, &Options { selection, ..inputs.options.clone() })?.findings;
    refusals.retain(|finding| finding.severity == Severity::Error);
    let after: HashMap<_, _> = candidates(&set).into_iter().map(|it| (it.key(), it)).collect();
    for group in groups.iter_mut().filter(|it| it.edits.is_ok()) {
        let is_as_wanted = |before: &Candidate| {
            let Some(after) = after.get(&before.key()) else { return false };
            let extent = group.steps.iter().find(|(it, _)| std::ptr::eq(*it, before)).map(|(_, extent)| extent);
            let mut places = namespaces
                .iter()
                .copied()
                .chain(["x-unlisted"])
                .map(|name| (name, blocks_in(&before.enforced, name), blocks_in(&after.enforced, name)));
            match extent {
                None => {
                    before.enforced == after.enforced
                        || places.all(|(_, was, is)| was == is) && before.mode == after.mode
                }
                Some(Extent::Everywhere) => {
                    let kept_in_audit = |name| !is_overridden(before, name).is_no();
                    after.mode == Mode::Enforce
                        && places.all(|(name, was, is)| is >= was && (is.is_yes() || kept_in_audit(name)))
                }
                Some(Extent::Namespaces(names)) => {
                    places.all(|(name, was, is)| is == if names.contains(name) { Truth::Yes } else { was })
                }
            }
        };
        let holder = after.get(&group.members[0].key()).map(|it| it.holder);
        if holder.is_some_and(|holder| refusals.iter().any(|it| holds(holder, holder.root().span, &it.location))) {
            group.edits = Err("the engine would refuse the edited policy");
        } else if group.steps.iter().any(|(it, _)| it.mode == Mode::Unknown) {
            group.edits = Err("a template or a patch decides its action");
        } else if !group.members.iter().all(is_as_wanted) {
            group.edits =
                Err("on this version of the engine the edit would not take effect, or would change other rules too");
        }
    }
    let mut promotion = Promotion { changes: changes(&groups), ..Promotion::default() };
    for Group { steps, edits, .. } in groups {
        for (candidate, extent) in steps {
            match edits {
                Ok(_) => promotion.made.push((candidate.name(), extent)),
                Err(why) => promotion.declined.push((candidate.name(), why)),
            }
        }
    }
    Ok(promotion)
}

/// Whether an override keeps a namespace in Audit.
fn is_overridden(candidate: &Candidate, namespace: &str) -> Truth {
    let Switch::Rule(policy, rule) = candidate.switch else { return Truth::No };
    let own = rule.validate().into_iter().flat_map(|it| it.enforcement.overrides.iter());
    let fits = |names: &Names| names.has(|it| Glob::new(it).matches(namespace));
    let auditing = own.chain(policy.enforcement.overrides.iter()).filter(|it| !is_enforcing(it));
    Truth::any(
        auditing.map(|it| if it.namespace_selector.node.is_absent() { fits(&it.namespaces) } else { Truth::Unknown }),
    )
}
