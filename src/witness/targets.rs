//! The kinds and subresources that requests are generated for.

use super::clues::{Clues, Note, Reader};
use crate::eval::Cluster;
use crate::kube::{ApiVersion, Kind, Operation, POD_CONTROLLERS, Schema, Subresource, pod_template_path};
use crate::lang::Glob;
use crate::scope::{Attribute, Scope, Test};
use crate::source::Text;

/// These stand for all kinds: with and without a namespace, a Namespace, and one that Kyverno's install skips.
const REPRESENTATIVES: [&str; 5] = ["Pod", "ConfigMap", "Namespace", "ClusterRole", "Node"];
const EXAMPLE_GROUP: &str = "example.com";
const MAX_TARGETS: usize = 200;

pub struct Target<'c> {
    pub kind: Kind,
    pub subresource: Text,
    /// The kind of the object that a request carries.
    pub sent: Kind,
    pub operations: Vec<Operation>,
    pub schema: Schema<'c>,
    /// The keys that lead to its Pod, which for a Pod are none.
    pub pod: Option<&'static [&'static str]>,
    pub is_built_in: bool,
    /// Targets of one family are much alike, so it is enough to explore one in depth.
    pub family: usize,
}

impl Target<'_> {
    /// Whether a reader's paths may apply. Those for Pods are tried on controllers whether it covers them or not.
    pub fn concerns(&self, reader: &Reader) -> bool {
        reader.scope.may_concern(&self.kind)
            || self.pod.is_some() && Kind::built_in("Pod").is_some_and(|pod| reader.scope.may_concern(pod))
    }

    /// The part of a scope that is about this target, without the tests that say so.
    pub fn narrow(&self, scope: &Scope) -> Scope {
        narrow(scope, &self.kind, &self.subresource)
    }
}

fn narrow(scope: &Scope, kind: &Kind, subresource: &str) -> Scope {
    scope.replace(&|test| match test {
        Test::Is(Attribute::Group, glob) => Some(Scope::when(glob.matches(&kind.group))),
        Test::Is(Attribute::Version, glob) => Some(Scope::when(glob.matches(&kind.version))),
        Test::Is(Attribute::Kind, glob) => Some(Scope::when(glob.matches(&kind.name))),
        Test::Is(Attribute::Resource, glob) => Some(Scope::when(glob.matches(&kind.plural))),
        Test::Is(Attribute::Subresource, glob) => Some(Scope::when(glob.matches(subresource))),
        Test::Namespaced => Some(Scope::when(kind.namespaced)),
        _ => None,
    })
}

fn globs(scope: &Scope, of: Attribute) -> impl Iterator<Item = &Glob> {
    scope.tests().into_iter().filter_map(move |test| match test {
        Test::Is(attribute, glob) if *attribute == of => Some(glob),
        _ => None,
    })
}

fn names(scope: &Scope, of: Attribute) -> impl Iterator<Item = &str> {
    globs(scope, of).filter(|glob| matches!(glob, Glob::Exact(name) if !name.is_empty())).map(Glob::as_str)
}

/// Whether the scope takes in the kind or one of the subresources that it names.
fn reaches(scope: &Scope, kind: &Kind) -> bool {
    let mut subresources = [""].into_iter().chain(names(scope, Attribute::Subresource));
    scope.may_concern(kind) && subresources.any(|subresource| narrow(scope, kind, subresource) != Scope::Nothing)
}

/// A kind without a CRD, in the group and version that suit the most readers.
fn custom(name: &str, plural: Option<&str>, scope: &Scope, readers: &[Reader]) -> Option<Kind> {
    let named = |of, usual| {
        let mut all: Vec<&str> = readers.iter().flat_map(|reader| names(&reader.scope, of)).collect();
        all.sort_unstable();
        all.dedup();
        all.into_iter().chain([usual])
    };
    let mut base = Kind::guessed(Text::default(), name.into(), !name.starts_with("Cluster"), &Operation::ALL[..3]);
    base.plural = plural.map_or(base.plural, Text::from);
    let mut candidates = Vec::new();
    for group in named(Attribute::Group, EXAMPLE_GROUP).filter(|group| group.contains('.')) {
        for (version, namespaced) in
            named(Attribute::Version, "v1").flat_map(|it| [(it, !base.namespaced), (it, base.namespaced)])
        {
            let mut kind = base.clone();
            (kind.group, kind.version, kind.namespaced) = (group.into(), version.into(), namespaced);
            candidates.extend(reaches(scope, &kind).then_some(kind));
        }
    }
    candidates.into_iter().max_by_key(|kind| readers.iter().filter(|reader| reaches(&reader.scope, kind)).count())
}

/// Each with whether a policy names it.
fn kinds(clues: &Clues, cluster: &Cluster) -> Vec<(Kind, bool)> {
    let mut found: Vec<(Kind, bool)> = Vec::new();
    let add = |found: &mut Vec<(Kind, bool)>, kind: Option<Kind>, is_named| {
        let is_new = |kind: &Kind| {
            !found.iter().any(|(it, _)| (&it.name, &it.group, &it.version) == (&kind.name, &kind.group, &kind.version))
        };
        found.extend(kind.filter(is_new).map(|kind| (kind, is_named)));
    };
    for attribute in [Attribute::Kind, Attribute::Resource] {
        let name_of = |kind: &Kind| if attribute == Attribute::Kind { kind.name.clone() } else { kind.plural.clone() };
        for Reader { scope, .. } in &clues.readers {
            // Selectors test for a Namespace without being about one.
            let is_meant =
                |name: &&str| *name != "Namespace" || Kind::built_in(name).is_some_and(|it| reaches(scope, it));
            for name in names(scope, attribute).filter(is_meant) {
                let known =
                    || found.iter().map(|(kind, _)| kind).chain(cluster.kinds()).filter(|it| name_of(it) == name);
                let invented = || match attribute {
                    Attribute::Kind => custom(name, None, scope, &clues.readers),
                    _ => custom(&singular(name), Some(name), scope, &clues.readers),
                };
                let kind = known()
                    .find(|it| reaches(scope, it))
                    .cloned()
                    .or_else(invented)
                    .or_else(|| known().next().cloned());
                add(&mut found, kind, true);
            }
        }
    }
    let compared_with = |key: &'static str| {
        clues.clues.iter().filter_map(move |clue| match &clue.note {
            Note::Is(_, text) if clue.path == ["object", key] => Some(text.as_str()),
            _ => None,
        })
    };
    compared_with("kind").for_each(|name| add(&mut found, Kind::built_in(name).cloned(), true));
    // A policy may look for a version that only older clusters serve.
    for ApiVersion { group, version } in compared_with("apiVersion").map(ApiVersion::parse) {
        for (mut kind, _) in found.clone().into_iter().filter(|(kind, is_named)| *is_named && kind.group == group) {
            kind.version = version.into();
            add(&mut found, Some(kind), true);
        }
    }
    for Reader { scope, .. } in clues.readers.iter().filter(|reader| reader.policy.is_some()) {
        let is_open = |attribute| names(scope, attribute).next().is_none();
        let representatives = REPRESENTATIVES.into_iter().filter_map(Kind::built_in).filter(|it| reaches(scope, it));
        let mut chosen: Vec<Kind> = representatives.cloned().collect();
        if chosen.is_empty() && !found.iter().any(|(kind, _)| reaches(scope, kind)) {
            chosen.extend(cluster.kinds().filter(|kind| reaches(scope, kind)).take(3).cloned());
        }
        if is_open(Attribute::Kind) && is_open(Attribute::Resource) || chosen.len() > 3 {
            chosen.extend(custom("Widget", None, scope, &clues.readers));
        }
        chosen.into_iter().for_each(|kind| add(&mut found, Some(kind), false));
    }
    if found.iter().any(|(kind, _)| kind.name == "Pod") {
        let controllers = ["Deployment"].into_iter().chain(POD_CONTROLLERS);
        controllers.for_each(|name| add(&mut found, Kind::built_in(name).cloned(), false));
    }
    found.sort_by_key(|(kind, _)| kind.name != "Pod");
    found
}

fn singular(plural: &str) -> String {
    let stem =
        plural.strip_suffix("ies").map_or_else(|| plural.trim_end_matches('s').to_owned(), |it| format!("{it}y"));
    stem.chars().take(1).flat_map(char::to_uppercase).chain(stem.chars().skip(1)).collect()
}

pub fn targets<'c>(clues: &Clues, cluster: &'c Cluster) -> Vec<Target<'c>> {
    let mut targets = Vec::new();
    for (kind, is_named) in kinds(clues, cluster) {
        let schema = cluster.schema_of(&kind);
        let is_built_in = crate::kube::Table::kubernetes().find(&kind.group, &kind.version, &kind.name).is_some();
        let pod = pod_template_path(&kind.name).or((kind.name == "Pod").then_some(&[])).filter(|_| is_built_in);
        let whole = Subresource { name: Text::default(), kind: kind.name.clone(), operations: kind.operations.clone() };
        let named = clues.readers.iter().flat_map(|reader| names(&reader.scope, Attribute::Subresource));
        let mut assumed: Vec<&str> =
            named.filter(|name| schema.is_none() && matches!(*name, "status" | "scale")).collect();
        assumed.sort_unstable();
        assumed.dedup();
        let assumed = assumed.into_iter().map(|name| Subresource {
            name: name.into(),
            kind: if name == "scale" { "Scale".into() } else { kind.name.clone() },
            operations: vec![Operation::Update],
        });
        let is_reached = |it: &Subresource| {
            let mut policies = clues.readers.iter().filter(|reader| reader.policy.is_some());
            it.name.is_empty()
                || it.name == "ephemeralcontainers"
                || policies.any(|reader| narrow(&reader.scope, &kind, &it.name) != Scope::Nothing)
        };
        let all = [whole].into_iter().chain(kind.subresources.iter().cloned()).chain(assumed);
        for Subresource { name, kind: sent, operations } in all.filter(|it| !it.operations.is_empty() && is_reached(it))
        {
            let is_whole = sent == kind.name;
            let pod = pod.filter(|_| is_whole);
            targets.push(Target {
                schema: schema
                    .filter(|it| is_whole && it.field("metadata").is_some())
                    .unwrap_or_else(|| Schema::context(if is_whole { "" } else { &sent })),
                sent: if is_whole { kind.clone() } else { sent_kind(sent) },
                family: if pod.is_some() { 0 } else { 1 + usize::from(is_named) * (1 + targets.len()) },
                kind: kind.clone(),
                subresource: name,
                operations,
                pod,
                is_built_in,
            });
        }
    }
    targets.truncate(MAX_TARGETS);
    targets
}

fn sent_kind(name: Text) -> Kind {
    let group = match name.as_str() {
        "Scale" => "autoscaling",
        "Eviction" => "policy",
        "TokenRequest" => "authentication.k8s.io",
        _ => "",
    };
    Kind::guessed(group.into(), name, true, &[])
}
