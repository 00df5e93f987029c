//! From policy files and manifests to verdicts and findings.

mod findings;
mod payload;
mod policies;
mod resources;
mod secrets;

use std::collections::HashMap;

pub use findings::{Evaluation, RuleResult};
pub use policies::{
    PolicySet, Refusal, empty_cluster, loading_options, param_kinds, params_among, skipped, stops_loading, workspaces,
};
pub use resources::Resource;
pub use secrets::Secrets;

use crate::eval::{Admission, Cluster, Policies, Requester, Verdict};
use crate::kube::{Operation, as_admitted};
use crate::project::parallel_map;
use crate::scope::USUAL_USER;
use crate::source::Text;
use crate::yaml::Node;

/// How manifests are sent to the cluster.
#[derive(Clone, Debug)]
pub struct Submission {
    /// Without one, a resource with an old object is updated and any other created.
    pub operation: Option<Operation>,
    pub requester: Requester,
    /// Old objects, by kind, namespace and name.
    old: HashMap<[Text; 3], Node>,
}

/// One resource with all verdicts on it.
pub struct Judged<'a> {
    pub resource: &'a Resource,
    pub admission: Admission,
    pub verdicts: Vec<Verdict<'a>>,
}

fn identity(object: &Node) -> [Text; 3] {
    let text = |path| object.at(path).as_str();
    let namespace = text("metadata.namespace").filter(|name| *name != "default");
    [text("kind"), namespace, text("metadata.name")].map(|part| part.unwrap_or_default().into())
}

impl Default for Submission {
    fn default() -> Submission {
        Submission::new(None, Requester::authenticated(USUAL_USER, &[]), &[])
    }
}

impl Submission {
    pub fn new(operation: Option<Operation>, requester: Requester, old: &[Resource]) -> Submission {
        Submission { operation, requester, old: old.iter().map(|it| (identity(&it.root), it.root.clone())).collect() }
    }

    pub fn has_old(&self, resource: &Resource) -> bool {
        self.old.contains_key(&identity(&resource.root))
    }

    /// The request as admission sees it, after the API server's defaults.
    pub fn admission(&self, object: &Node, cluster: &Cluster) -> Admission {
        let kind = cluster.kind_of(object);
        let old = self.old.get(&identity(object)).map(|old| as_admitted(old, &kind));
        let operation = self.operation.unwrap_or(if old.is_some() { Operation::Update } else { Operation::Create });
        let object = as_admitted(object, &kind);
        Admission::new(cluster, (kind, ""), operation, (object, old.as_ref()), self.requester.clone())
    }

    /// Gives each resource's verdicts to `digest` as they are made, on all cores.
    pub fn judge<'a, T: Send>(
        &self,
        resources: &'a [Resource],
        (policies, cluster): (&Policies<'a>, &Cluster),
        digest: impl Fn(Judged<'a>) -> T + Send + Sync,
    ) -> Vec<T> {
        parallel_map(resources, |resource| {
            let admission = self.admission(&resource.root, cluster);
            digest(Judged { resource, verdicts: policies.evaluate(&admission, cluster), admission })
        })
    }
}
