//! The fields of a target that policies read, each with the changes that are worth making to it.

use std::collections::BTreeMap;

use super::case::{Change, Step};
use super::clues::{ANY_KEY, Clue, Clues, LOOKUPS, NAMESPACE, Note, OBJECT, PLAIN, Sort, USER};
use super::format::{Format, holds_labels};
use super::targets::Target;
use super::values::{Wanted, values};
use crate::eval::Cluster;
use crate::kube::names::{NAMESPACE_NAME_LABEL, is_qualified_name};
use crate::kube::{Schema, Type};
use crate::source::{Span, Text};
use crate::yaml::Node;

const MAX_SLOTS: usize = 2000;
const MAX_KEYS: usize = 24;
/// The longest list that is made to pass a limit on its length.
const MAX_ITEMS: usize = 101;

pub struct Slot {
    pub path: Vec<Step>,
    /// Values that a policy names come first.
    pub changes: Vec<Change>,
    /// How many of the changes are tried in every sweep. The rest are left to chance.
    pub essential: usize,
    pub is_leaf: bool,
    /// The readers that read it, and where.
    pub origins: Vec<(usize, Span)>,
}

/// A clue with the keys that are still to be followed.
type Trail<'t> = (&'t [&'t str], &'t Clue);

struct Builder<'t> {
    slots: Vec<Slot>,
    path: Vec<Step>,
    target: &'t Target<'t>,
}

const TEMPLATES: [&[&str]; 2] = [&["spec", "jobTemplate", "spec", "template"], &["spec", "template"]];

/// A path as it is written, and where it leads in the target's own Pod.
fn placed<'p>(clue: &'p Clue, target: &Target) -> Vec<Vec<&'p str>> {
    let written: Vec<&str> = clue.path.iter().map(Text::as_str).collect();
    let moved = match (&written[..], target.pod) {
        ([OBJECT, "metadata", "namespace"], _) if target.kind.is_namespace() => {
            return vec![vec![OBJECT, "metadata", "name"]];
        }
        ([OBJECT, "metadata", "namespace"] | [NAMESPACE, ..], _) if !target.kind.namespaced => match &written[..] {
            [NAMESPACE, rest @ ..] if target.kind.is_namespace() => return vec![[&[OBJECT], rest].concat()],
            _ => return Vec::new(),
        },
        ([OBJECT, "metadata", "name" | "namespace"], _) => None,
        ([OBJECT, "apiVersion" | "kind", ..] | [NAMESPACE, "spec" | "status", ..], _) => return Vec::new(),
        ([OBJECT, rest @ ..], Some(pod)) => {
            let in_pod = TEMPLATES.iter().find_map(|template| rest.strip_prefix(*template)).unwrap_or(rest);
            Some([&[OBJECT], pod, in_pod].concat()).filter(|moved| *moved != written)
        }
        _ => None,
    };
    [written].into_iter().chain(moved).collect()
}

pub fn slots(clues: &Clues, target: &Target, cluster: &Cluster) -> Vec<Slot> {
    let is_concerned: Vec<bool> = clues.readers.iter().map(|reader| target.concerns(reader)).collect();
    let relevant = clues.clues.iter().filter(|clue| is_concerned[clue.reader]);
    let paths: Vec<_> = relevant.flat_map(|clue| placed(clue, target).into_iter().map(move |it| (it, clue))).collect();
    let trails: Vec<Trail> = paths.iter().map(|(path, clue)| (&path[..], *clue)).collect();
    let mut builder = Builder { slots: Vec::new(), path: Vec::new(), target };
    let mut roots = vec![
        (vec![OBJECT], target.schema),
        (vec![NAMESPACE], Schema::context("AnyObject")),
        (vec![USER], Schema::any()),
    ];
    for lookup in &clues.lookups {
        let schema = cluster.schema_of(&cluster.kind_of(&lookup.stub));
        roots.push((vec![LOOKUPS, &lookup.id], schema.unwrap_or(Schema::context("AnyObject"))));
    }
    for (root, schema) in roots {
        let below = trails.iter().filter_map(|(keys, clue)| Some((keys.strip_prefix(&root[..])?, *clue)));
        builder.path = root.iter().map(|key| Step::Key((*key).into())).collect();
        builder.members(&below.collect::<Vec<_>>(), schema);
    }
    builder.slots
}

fn ending<'t>(trails: &[Trail<'t>]) -> impl Iterator<Item = &'t Clue> + Clone {
    trails.iter().filter(|(keys, _)| keys.is_empty()).map(|(_, clue)| *clue)
}

impl Builder<'_> {
    /// The key of the field at hand, with 0, or of one that holds it.
    fn key(&self, up: usize) -> &str {
        self.path.iter().rev().filter_map(Step::key).nth(up).unwrap_or_default()
    }

    fn root(&self) -> &str {
        self.path.first().and_then(Step::key).unwrap_or_default()
    }

    fn push(&mut self, trails: &[Trail], (changes, essential): (Vec<Change>, usize), is_leaf: bool) {
        let mut origins: Vec<(usize, Span)> = trails.iter().map(|(_, clue)| (clue.reader, clue.span)).collect();
        origins.sort_unstable();
        origins.dedup();
        self.slots.push(Slot { path: self.path.clone(), changes, essential, is_leaf, origins });
    }

    fn field(&mut self, trails: &[Trail], schema: Schema) {
        let is_item = self.path.last() == Some(&Step::Item);
        let certain: Vec<Trail>;
        let trails = match schema.kind() {
            Type::Any => {
                certain = trails.iter().filter(|(keys, clue)| !clue.is_guess || keys.is_empty()).copied().collect();
                &certain
            }
            _ => trails,
        };
        let has = |note: &Note| ending(trails).any(|clue| clue.note == *note);
        let has_members = trails.iter().any(|(keys, _)| !keys.is_empty());
        let is_keyed = holds_labels(self.key(0)) || self.key(0) == "annotations";
        match schema.kind() {
            _ if self.slots.len() >= MAX_SLOTS => {}
            Type::List(item) => self.list(trails, item),
            Type::Any if !is_item && !is_keyed && self.looks_like_list(trails) => self.list(trails, schema),
            Type::Any if !has_members && !has(&Note::Map) && !is_keyed => self.leaf(trails, schema),
            Type::Object | Type::Map(_) | Type::Any => {
                let changes = vec![Change::Set(Node::map::<Text>([])), Change::Remove];
                self.push(trails, (changes, if is_item { 1 } else { 2 }), !has_members);
                self.members(trails, schema);
            }
            _ => self.leaf(trails, schema),
        }
    }

    /// Without a schema, only its use tells what a field is.
    fn looks_like_list(&self, trails: &[Trail]) -> bool {
        let has = |test: fn(&Note) -> bool| ending(trails).any(|clue| test(&clue.note));
        let keys = || trails.iter().filter_map(|(keys, _)| keys.first());
        let is_asked_for = |key: &str| ending(trails).any(|clue| matches!(&clue.note, Note::Is(_, it) if it == key));
        match self.root() {
            USER => self.key(0) != "username" && self.key(0) != "uid" && self.key(0) != "extra",
            _ if has(|it| *it == Note::List) => true,
            _ if has(|it| *it == Note::Collection) => !keys().any(|key| *key == ANY_KEY || is_asked_for(key)),
            _ => {
                has(|it| matches!(it, Note::Count(_)))
                    && keys().next().is_none()
                    && !has(|it| matches!(it, Note::Map | Note::Is(..) | Note::Part(_)))
            }
        }
    }

    fn list(&mut self, trails: &[Trail], item: Schema) {
        let mut changes = vec![Change::Set(Node::list::<Node>([])), Change::Remove];
        let first = self.slots.len();
        self.path.push(Step::Item);
        self.field(trails, item);
        self.path.pop();
        if let Some(Change::Set(blank)) = self.slots.get(first).and_then(|slot| slot.changes.first()) {
            changes.extend([Change::Insert(0, blank.clone()), Change::Insert(usize::MAX, blank.clone())]);
            let counts = trails.iter().filter_map(|(_, clue)| match clue.note {
                Note::Count(count) if (1..MAX_ITEMS).contains(&count) => Some([count - 1, count, count + 1]),
                _ => None,
            });
            let mut counts: Vec<usize> = counts.flatten().filter(|count| *count > 1).collect();
            counts.sort_unstable();
            counts.dedup();
            changes.extend(counts.into_iter().map(|count| Change::Repeat(count, blank.clone())));
        }
        let essential = changes.len();
        self.push(trails, (changes, essential), false);
    }

    fn leaf(&mut self, trails: &[Trail], schema: Schema) {
        let kind = match self.root() {
            OBJECT => self.target.is_built_in.then_some(self.target.sent.name.as_str()),
            _ => None,
        };
        let format = match (self.root(), self.key(1)) {
            (LOOKUPS, "data") => Format::Setting,
            (_, owner) => Format::of(kind, owner, self.key(0)),
        };
        let notes: Vec<&Note> = ending(trails).map(|clue| &clue.note).collect();
        let (nodes, essential) = values(&Wanted { schema, format, is_built_in: kind.is_some(), notes: &notes });
        let mut changes: Vec<Change> = nodes.into_iter().map(Change::Set).collect();
        changes.insert(essential, Change::Remove);
        self.push(trails, (changes, essential + 1), true);
    }

    fn members(&mut self, trails: &[Trail], schema: Schema) {
        let mut by_key: BTreeMap<Text, Vec<Trail>> = BTreeMap::new();
        let is_fixed = matches!(schema.kind(), Type::Object);
        for (keys, clue) in trails {
            let Some((key, rest)) = keys.split_first().filter(|_| is_fixed || !clue.is_guess) else { continue };
            by_key.entry((*key).into()).or_default().push((rest, clue));
        }
        let for_any = by_key.remove(ANY_KEY).unwrap_or_default();
        // What is said of a map is said of its keys, and nothing of their values.
        let asked: Vec<Clue> = ending(trails).map(|clue| Clue { note: Note::Read, ..clue.clone() }).collect();
        let mut named: Vec<(Text, &Clue)> = Vec::new();
        let mut misses = 0..2;
        for (clue, read) in ending(trails).zip(&asked) {
            match &clue.note {
                Note::Is(Sort::Text, key) if !key.is_empty() => named.push((key.clone(), read)),
                Note::Near(key) if misses.next().is_some() => named.push((key.clone(), read)),
                Note::Part(piece) => {
                    named.extend(Format::Free.around(piece).into_iter().take(4).map(|it| (it.into(), read)))
                }
                _ => {}
            }
        }
        let is_enumerated = |clue: &&Clue| !matches!(clue.note, Note::Read | Note::Map | Note::List);
        let is_explored = ending(trails).any(|it| is_enumerated(&it)) || !for_any.is_empty() || by_key.is_empty();
        named.retain(|(key, _)| schema.child(key).is_some());
        named.truncate(MAX_KEYS);
        let any_read = asked.first().or(for_any.first().map(|(_, clue)| *clue));
        if let Some(read) = any_read.filter(|_| !is_fixed || is_explored && self.path.len() > 2) {
            let is_unread = |key: &&str| !by_key.contains_key(*key) && !named.iter().any(|(name, _)| name == key);
            let other = match is_fixed {
                true => ["hostPath"]
                    .into_iter()
                    .chain(schema.fields().filter(|it| !it.required).map(|it| it.name))
                    .filter(|key| schema.field(key).is_some())
                    .find(is_unread),
                false => Some(PLAIN),
            };
            named.extend(other.map(|key| (key.into(), read)));
        }
        named.into_iter().for_each(|(key, read)| by_key.entry(key).or_default().push((&[], read)));
        for (key, mut trails) in by_key {
            // Some objects of subresources have no metadata, but their requests still have a name and a namespace.
            let implied =
                || Schema::context("AnyObject").child(&key).filter(|_| self.path.len() == 1 && key == "metadata");
            let Some(child) = schema.child(&key).or_else(implied).filter(|_| self.may_have(&key)) else { continue };
            trails.extend(for_any.iter().copied());
            self.path.push(Step::Key(key));
            self.field(&trails, child);
            self.path.pop();
        }
    }

    fn may_have(&self, key: &str) -> bool {
        match (self.root(), self.key(0)) {
            (NAMESPACE | LOOKUPS, "metadata") => matches!(key, "labels" | "annotations"),
            (NAMESPACE, "labels") if key == NAMESPACE_NAME_LABEL => false,
            (_, owner) if holds_labels(owner) || matches!(owner, "annotations" | "limits" | "requests") => {
                is_qualified_name(key)
            }
            // The object of a subresource has no metadata of its own.
            (OBJECT, "metadata") if self.target.sent.name != self.target.kind.name => {
                matches!(key, "name" | "namespace")
            }
            (OBJECT, "spec") if key == "ephemeralContainers" => self.target.pod.is_none_or(<[_]>::is_empty),
            (root, _) if matches!((root, self.path.len()), (OBJECT, 1) | (LOOKUPS, 2)) => {
                !matches!(key, "apiVersion" | "kind")
            }
            _ => true,
        }
    }
}
