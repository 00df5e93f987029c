use std::fmt;

use super::Table;
use crate::source::Text;

/// The kinds that carry a Pod template and that Kyverno's autogen covers.
pub const POD_CONTROLLERS: [&str; 7] =
    ["DaemonSet", "Deployment", "Job", "StatefulSet", "ReplicaSet", "ReplicationController", "CronJob"];

/// The kinds that cluster components are deployed as.
pub const WORKLOAD_KINDS: [&str; 7] = ["Pod", "DaemonSet", "Deployment", "StatefulSet", "Job", "CronJob", "ReplicaSet"];

/// The keys that lead from a controller to its Pod template.
pub fn pod_template_path(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "CronJob" => Some(&["spec", "jobTemplate", "spec", "template"]),
        _ => POD_CONTROLLERS.contains(&kind).then_some(&["spec", "template"]),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub const ALL: [Operation; 4] = [Operation::Create, Operation::Update, Operation::Delete, Operation::Connect];

    pub fn name(self) -> &'static str {
        match self {
            Operation::Create => "CREATE",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
            Operation::Connect => "CONNECT",
        }
    }

    pub fn parse(name: &str) -> Option<Operation> {
        Operation::ALL.into_iter().find(|operation| operation.name() == name)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApiVersion<'a> {
    pub group: &'a str,
    pub version: &'a str,
}

impl<'a> ApiVersion<'a> {
    pub fn parse(text: &'a str) -> ApiVersion<'a> {
        let (group, version) = text.split_once('/').unwrap_or(("", text));
        ApiVersion { group, version }
    }
}

impl std::fmt::Display for ApiVersion<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{}{}", self.group, if self.group.is_empty() { "" } else { "/" }, self.version)
    }
}

/// One served version of a kind.
#[derive(Clone, Debug)]
pub struct Kind {
    pub group: Text,
    pub version: Text,
    pub name: Text,
    pub plural: Text,
    pub namespaced: bool,
    /// The operations that reach admission.
    pub operations: Vec<Operation>,
    pub subresources: Vec<Subresource>,
    /// The type of its objects, as its table spells types.
    pub(super) schema: Text,
}

#[derive(Clone, Debug)]
pub struct Subresource {
    pub name: Text,
    /// The kind of object that a request carries.
    pub kind: Text,
    pub operations: Vec<Operation>,
}

impl Kind {
    /// The most stable version of a built-in kind.
    pub fn built_in(name: &str) -> Option<&'static Kind> {
        Table::kubernetes().named(name).next()
    }

    pub fn api_version(&self) -> String {
        ApiVersion { group: &self.group, version: &self.version }.to_string()
    }

    /// A custom kind whose CRD is not at hand, with the plural that such a kind mostly has.
    pub fn guessed(group: Text, name: Text, namespaced: bool, operations: &[Operation]) -> Kind {
        let singular = name.to_lowercase();
        let plural = match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
            Some(stem) => format!("{stem}ies"),
            None if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => format!("{singular}es"),
            None => format!("{singular}s"),
        };
        let (plural, operations) = (plural.into(), operations.to_vec());
        let (version, subresources, schema) = ("v1".into(), Vec::new(), "*".into());
        Kind { group, version, name, plural, namespaced, operations, subresources, schema }
    }

    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.name == "Namespace"
    }

    /// Reads a line of a table: see `docs/architecture.md`.
    pub(super) fn parse(line: &str) -> Option<Kind> {
        let operations = |letters: &str| {
            Operation::ALL.into_iter().filter(|operation| letters.contains(letter(*operation))).collect::<Vec<_>>()
        };
        let subresource = |text: &str| {
            let mut words = text.split(' ');
            Some(Subresource {
                name: words.next()?.into(),
                kind: words.next()?.into(),
                operations: operations(words.next()?),
            })
        };
        let mut cells = line.split('\t');
        Some(Kind {
            name: cells.next()?.into(),
            group: cells.next()?.into(),
            version: cells.next()?.into(),
            plural: cells.next()?.into(),
            namespaced: cells.next()? == "Namespaced",
            operations: operations(cells.next()?),
            schema: cells.next()?.into(),
            subresources: cells.filter_map(subresource).collect(),
        })
    }

    pub(super) fn to_line(&self) -> String {
        let letters = |operations: &[Operation]| operations.iter().copied().map(letter).collect::<String>();
        let Kind { name, group, version, plural, schema, .. } = self;
        let scope = if self.namespaced { "Namespaced" } else { "Cluster" };
        let subresources: String = self
            .subresources
            .iter()
            .map(|it| format!("\t{} {} {}", it.name, it.kind, letters(&it.operations)))
            .collect();
        format!("{name}\t{group}\t{version}\t{plural}\t{scope}\t{}\t{schema}{subresources}", letters(&self.operations))
    }
}

fn letter(operation: Operation) -> char {
    match operation {
        Operation::Create => 'c',
        Operation::Update => 'u',
        Operation::Delete => 'd',
        Operation::Connect => 'x',
    }
}
