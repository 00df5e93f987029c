//! What policies can see besides the request.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::config::Targets;
use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::kube::{Kind, Operation, Schema, Table, TableWriter};
use crate::model::Header;
use crate::scope::Scope;
use crate::source::Text;
use crate::yaml::Node;

/// Whose behaviour to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semantics {
    Cluster,
    /// `kyverno test` and `gator verify`, which apply no defaults and know of no object that they are not given.
    TestTool,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub semantics: Semantics,
    pub targets: Targets,
    pub now: Timestamp,
    /// The requests that Kyverno's install lets through unseen.
    pub skipped_by_kyverno: Scope,
    pub skipped_by_gatekeeper: Scope,
    /// Whether a rule's context is looked up. If not, a test's values stand in for it.
    pub serves_context: bool,
    /// What a test says that a registry knows, by image.
    pub images: HashMap<Text, Node>,
    /// By kind.
    objects: HashMap<Text, Vec<Node>>,
    /// Places in `objects`, by kind, namespace and name.
    named: HashMap<[Text; 3], usize>,
    crds: Vec<Arc<Table>>,
}

impl Cluster {
    /// A cluster without objects, whose engines skip nothing.
    pub fn new(semantics: Semantics, targets: Targets, now: Timestamp) -> Cluster {
        Cluster {
            semantics,
            targets,
            now,
            skipped_by_kyverno: Scope::Nothing,
            skipped_by_gatekeeper: Scope::Nothing,
            serves_context: semantics == Semantics::Cluster,
            images: HashMap::new(),
            objects: HashMap::new(),
            named: HashMap::new(),
            crds: Vec::new(),
        }
    }

    /// The minor version of Kyverno whose behaviour is followed.
    pub fn kyverno(&self) -> u32 {
        self.targets.kyverno_minor()
    }

    pub fn kubernetes(&self) -> u32 {
        self.targets.kubernetes_minor()
    }

    /// Stores an object, in place of any of that name.
    pub fn add(&mut self, object: &Node) {
        let text = |path| Text::from(object.at(path).as_str().unwrap_or_default());
        let (kind, name) = (text("kind"), text("metadata.name"));
        let mut stored = object.without_spans();
        if kind == "Namespace" && self.semantics == Semantics::Cluster {
            stored = stored.with_at(&["metadata", "labels", NAMESPACE_NAME_LABEL], name.clone().into());
        } else if kind == "CustomResourceDefinition" {
            let mut writer = TableWriter::default();
            writer.add_crd(object);
            self.crds.push(writer.finish().into());
        }
        let of_kind = self.objects.entry(kind.clone()).or_default();
        let place = *self.named.entry([kind, text("metadata.namespace"), name]).or_insert(of_kind.len());
        match of_kind.get_mut(place) {
            Some(earlier) => *earlier = stored,
            None => of_kind.push(stored),
        }
    }

    pub fn all(&self, kind: &str) -> &[Node] {
        self.objects.get(kind).map_or(&[], Vec::as_slice)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Node> {
        self.objects.values().flatten()
    }

    /// An object that names no namespace goes wherever it is applied, and so is found in any.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<&Node> {
        let place = |namespace| self.named.get(&[kind, namespace, name].map(Text::from));
        self.all(kind).get(*place(namespace).or_else(|| place(""))?)
    }

    /// A Namespace as it was given, or else with only the label that every one has in a cluster.
    pub fn namespace(&self, name: &str) -> Node {
        self.find("Namespace", "", name).cloned().unwrap_or_else(|| {
            let label = (self.semantics == Semantics::Cluster).then(|| (NAMESPACE_NAME_LABEL, name.into()));
            let metadata = Node::map([("name", name.into()), ("labels", Node::map(label))]);
            Node::map([("apiVersion", "v1".into()), ("kind", "Namespace".into()), ("metadata", metadata)])
        })
    }

    /// Whether the labels of a namespace are known. `default` is taken to be as a new cluster has it.
    pub fn knows_namespace(&self, name: &str) -> bool {
        self.semantics == Semantics::TestTool || name == "default" || self.find("Namespace", "", name).is_some()
    }

    /// The built-in kinds, Kyverno's, and those of the CRDs that were given.
    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.tables().flat_map(Table::kinds)
    }

    pub fn schema_of(&self, kind: &Kind) -> Option<Schema<'_>> {
        self.tables().find_map(|table| Some(table.schema(table.find(&kind.group, &kind.version, &kind.name)?)))
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        [Table::kubernetes()].into_iter().chain(self.crds.iter().map(Arc::as_ref)).chain([Table::kyverno()[1].1])
    }

    /// The kind of an object. Without its CRD, the plural and the scope are guessed from the name.
    pub fn kind_of(&self, object: &Node) -> Kind {
        let Header { group, version, kind: name } = Header::read(object);
        let mut kind = match self.kinds().find(|kind| kind.name == name && kind.group == group) {
            Some(known) => known.clone(),
            None => {
                let namespaced = !name.starts_with("Cluster") || object.at("metadata.namespace").is_present();
                Kind::guessed(group, name, namespaced, &Operation::ALL[..3])
            }
        };
        kind.version = version;
        kind
    }
}
