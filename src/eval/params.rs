//! The objects of the cluster that a policy's CEL asks for.

use super::{Admission, Cluster, Semantics};
use crate::kube::{ApiVersion, Kind, Operation};
use crate::lang::cel::Query;
use crate::lang::{Fault, Glob};
use crate::model::Header;
use crate::model::selector::{Labelled, Selector};
use crate::scope::{Bag, Request, Truth};
use crate::yaml::Node;

/// The values of `params`, for each of which the policy runs once. Without a `paramKind` or a `paramRef` that is null.
pub fn resolve(
    param_kind: &Node,
    param_ref: &Node,
    admission: &Admission,
    cluster: &Cluster,
) -> Result<Vec<Node>, Fault> {
    if param_kind.is_absent() || param_ref.is_absent() {
        return Ok(vec![Node::NULL]);
    }
    if !param_kind.is_fully_known() || !param_ref.is_fully_known() {
        return Err(Fault::templated());
    }
    let text = |key| param_ref.get(key).as_str().filter(|text| !text.is_empty());
    let mut kind = cluster.kind_of(param_kind);
    if !cluster.kinds().any(|known| known.name == kind.name && known.group == kind.group) {
        // Without its CRD, only the reference and the objects tell whether the kind has namespaces.
        let has_namespace = |object: &Node| object.at("metadata.namespace").is_present();
        kind.namespaced = text("namespace").is_some() || cluster.all(&kind.name).iter().any(has_namespace);
    }
    let namespace = match (kind.namespaced, text("namespace")) {
        (true, Some(namespace)) => namespace,
        (true, None) if !admission.namespace.is_empty() => &admission.namespace,
        (true, None) => {
            return Err(Fault::error("a namespaced paramRef needs a namespace for a cluster-scoped resource"));
        }
        (false, Some(_)) => return Err(Fault::error("a paramRef to a cluster-scoped kind must not have a namespace")),
        (false, None) => "",
    };
    let mut found = find(cluster, &kind, namespace, text("name"))?;
    if text("name").is_none() {
        let selected = Selector::read(param_ref.get("selector")).scope(Labelled::Object, Glob::exact);
        found.retain(|object| {
            let labels = super::admission::entries(object.at("metadata.labels"));
            selected.contains(&Request::new(&kind, Operation::Create, namespace).with_entries(Bag::Labels, labels))
                != Truth::No
        });
    }
    match cluster.semantics {
        _ if !found.is_empty() => Ok(found),
        Semantics::Cluster => Err(Fault::needs(format!("the {} objects that the selector picks as params", kind.name))),
        Semantics::TestTool if text("parameterNotFoundAction") == Some("Allow") => Ok(found),
        Semantics::TestTool => Err(Fault::error("no params found, and the parameterNotFoundAction is `Deny`")),
    }
}

pub fn kind_named(cluster: &Cluster, api_version: &str, kind: &str) -> Kind {
    cluster.kind_of(&Node::map([("apiVersion", api_version.into()), ("kind", kind.into())]))
}

/// For Kyverno's `resource.Get` and `resource.List`.
pub fn answer(cluster: &Cluster, query: &Query) -> Result<Vec<Node>, Fault> {
    let group = ApiVersion::parse(query.api_version).group;
    let is_meant = |kind: &Kind| kind.group == group && kind.plural == query.plural;
    let of_objects =
        || cluster.objects().filter(|it| Header::read(it).group == group).map(|it| cluster.kind_of(it)).find(is_meant);
    let found = match cluster.kinds().find(|kind| is_meant(kind)).cloned().or_else(of_objects) {
        Some(kind) => {
            find(cluster, &kind, query.namespace.filter(|_| kind.namespaced).unwrap_or_default(), query.name)?
        }
        None if cluster.semantics == Semantics::TestTool => Vec::new(),
        None => return Err(Fault::needs(format!("the cluster's `{}`", query.plural))),
    };
    match query.name {
        Some(name) if found.is_empty() => Err(Fault::error(format!("{} \"{name}\" not found", query.plural))),
        _ => Ok(found),
    }
}

/// The object of a name, or all in a namespace. An empty namespace stands for all.
fn find(cluster: &Cluster, kind: &Kind, namespace: &str, name: Option<&str>) -> Result<Vec<Node>, Fault> {
    let is_inside = |object: &&Node| {
        namespace.is_empty() || object.at("metadata.namespace").as_str().is_none_or(|it| it == namespace)
    };
    let all = cluster.all(&kind.name);
    match (name, cluster.semantics) {
        (Some(name), semantics) => match cluster.find(&kind.name, namespace, name) {
            None if semantics == Semantics::Cluster => {
                let slash = if namespace.is_empty() { "" } else { "/" };
                Err(Fault::needs(format!("the {} `{namespace}{slash}{name}`", kind.name)))
            }
            found => Ok(found.into_iter().cloned().collect()),
        },
        (None, Semantics::Cluster) if all.is_empty() => Err(Fault::needs(format!("the cluster's `{}`", kind.plural))),
        (None, _) => Ok(all.iter().filter(is_inside).cloned().collect()),
    }
}
