//! The namespaces that can be labelled, and the levels that they have already.

use std::collections::BTreeMap;
use std::path::Path;

use crate::convert::psa::{Labels, label_entries};
use crate::kube::pod_security::{LATEST, Level, Standard, parse_version};
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::pod_security::{LABEL_PREFIX, MODES};
use crate::model::{Document, Family};
use crate::project::{Manifest, View};
use crate::scope::Entries;
use crate::source::{Location, Text, is_test_material};
use crate::yaml::Node;

#[derive(Default)]
pub struct Namespaces {
    /// A repository may declare one several times.
    pub declared: BTreeMap<Text, Vec<Node>>,
    /// Those whose names a template or a kustomization decides.
    pub unnamed: Vec<Location>,
    /// The settings of the admission plugin.
    pub plugin: Option<PodSecurityConfiguration>,
}

pub struct Namespace {
    pub name: Text,
    declaration: Option<Node>,
    /// `None` unless it is declared.
    pub labels: Option<Entries>,
    /// From its labels, or else from the cluster's defaults.
    pub existing: Labels,
    /// Why labels can't be written for it, or would have no effect.
    pub obstacle: Option<&'static str>,
}

/// Before any kustomization, which will do the same to the labelled one.
pub fn as_written(document: &Document) -> Node {
    let manifest = Manifest::sniff(document.file.clone());
    let mut all = manifest.iter().flat_map(|it| &it.parsed().documents).map(|it| it.root());
    all.find(|it| it.span == document.root().span).unwrap_or(document.root()).clone()
}

impl Namespaces {
    pub fn demand(project: &View) {
        [Family::Namespace, Family::AdmissionConfiguration].iter().for_each(|it| drop(project.all_definitions(it)));
    }

    pub fn of(project: &View, is_named: &dyn Fn(&Path) -> bool) -> Namespaces {
        let counts = |it: &&Document| is_named(it.file.path()) || !is_test_material(it.file.path(), project.root());
        let all = |family: Family| {
            let names = project.all_definitions(&family).into_iter();
            names.flat_map(move |(name, _)| project.definitions(&family, name)).filter(counts)
        };
        let plugin = all(Family::AdmissionConfiguration).find_map(|it| PodSecurityConfiguration::of(&it.object));
        let unnamed = project.unnamed_definitions(&Family::Namespace).into_iter().filter(counts);
        let unnamed = unnamed.map(|it| it.locate(it.root().key_span("kind"))).collect();
        let mut namespaces = Namespaces { plugin, unnamed, ..Namespaces::default() };
        all(Family::Namespace).for_each(|document| namespaces.declare(&as_written(document)));
        namespaces
    }

    /// Passes over any other object.
    pub fn declare(&mut self, object: &Node) {
        let name = object.at("metadata.name").as_str().filter(|_| object.get("kind").as_str() == Some("Namespace"));
        name.into_iter().for_each(|name| self.declared.entry(name.into()).or_default().push(object.clone()));
    }

    pub fn join(&mut self, other: Namespaces) {
        other.declared.values().flatten().for_each(|object| self.declare(object));
        self.plugin = self.plugin.take().or(other.plugin);
        self.unnamed.extend(other.unnamed);
    }

    pub fn get(&self, name: &str) -> Namespace {
        let all = self.declared.get(name).map_or(&[][..], Vec::as_slice);
        let labels = all.first().map(|it| it.at("metadata.labels"));
        let defaults = self.plugin.as_ref().map(|it| it.node.get("defaults"));
        let setting = |key: &str| {
            let own = labels.and_then(|it| it.get(&format!("{LABEL_PREFIX}{key}")).as_str());
            own.or_else(|| defaults?.get(key).as_str())
        };
        let existing = MODES.map(|mode| {
            let level = setting(mode).and_then(Level::parse).filter(|level| *level > Level::Privileged)?;
            Some(Standard {
                level,
                version: setting(&format!("{mode}-version")).and_then(parse_version).unwrap_or(LATEST),
            })
        });
        let obstacle = if self.plugin.as_ref().is_some_and(|it| !it.exempt_namespaces.holds(name).is_no()) {
            Some("the admission plugin's configuration exempts the namespace")
        } else if !all.iter().all(Node::is_fully_known) {
            Some("a template decides a part of the Namespace")
        } else if all.iter().any(|it| labels.is_some_and(|first| !it.at("metadata.labels").is_same_as(first))) {
            Some("the Namespace is declared several times, with different labels")
        } else {
            None
        };
        let entries = |labels: &Node| {
            let entries = labels.entries().iter();
            entries.map(|it| (it.key.value.clone(), it.value.as_str().unwrap_or_default().into())).collect()
        };
        Namespace {
            name: name.into(),
            declaration: all.first().cloned(),
            labels: labels.map(entries),
            existing,
            obstacle,
        }
    }
}

impl Namespace {
    pub fn labelled(&self, labels: Labels) -> Node {
        let bare = || {
            let metadata = Node::map([("name", self.name.clone().into())]);
            Node::map([("apiVersion", "v1".into()), ("kind", "Namespace".into()), ("metadata", metadata)])
        };
        // It may have been read from a cluster.
        let as_manifest = |stored: &Node| {
            let keys = ["uid", "resourceVersion", "creationTimestamp", "managedFields"];
            let metadata = stored.get("metadata").without_all(&keys);
            stored.without("status").with("metadata", metadata)
        };
        let declaration = self.declaration.as_ref().map_or_else(bare, as_manifest);
        label_entries(labels).fold(declaration, |it, (key, value)| it.with_at(&["metadata", "labels", &key], value))
    }
}
