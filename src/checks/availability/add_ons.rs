//! Tries a policy on the Pods of typical add-ons.

use std::sync::LazyLock;

use crate::checks::Context;
use crate::eval::{Admission, Cluster, Outcome, Policies, Requester, Semantics};
use crate::kube::{Kind, Operation, as_admitted};
use crate::model::{Document, Object};
use crate::project::Gate;
use crate::yaml::{self, Node};

/// Who creates the Pods of node agents.
pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

static PODS: LazyLock<Vec<Node>> = LazyLock::new(|| {
    let trees = yaml::parse_data(include_str!("add_ons.yaml")).trees;
    trees.iter().filter_map(|tree| Some(as_admitted(&tree.root, Kind::built_in("Pod")?))).collect()
});

/// Whether these gates of the document certainly let each of the Pods into a namespace.
pub fn are_admitted(context: &Context, gates: &[&Gate], namespace: &str) -> bool {
    let (document, settings) = (context.document, context.settings);
    // Rego is limited by the clock, not by steps, so running it would make findings depend on the machine.
    if let Object::Constraint(_) = document.object {
        return false;
    }
    let documents: Vec<&Document> = gates.iter().filter_map(|gate| gate.binding).chain([document]).collect();
    let cluster = Cluster::new(Semantics::Cluster, settings.config.targets, settings.now());
    let (Ok(policies), Some(kind)) = (Policies::load(&documents, &cluster), Kind::built_in("Pod")) else {
        return false;
    };
    let is_admitted = |pod: &Node| {
        let objects = (pod.with_at(&["metadata", "namespace"], namespace.into()), None);
        let requester = Requester::authenticated(DAEMON_SET_CONTROLLER, &[]);
        let admission = Admission::new(&cluster, (kind.clone(), ""), Operation::Create, objects, requester);
        // A gate that is for other kinds or operations is not put to the test.
        gates.iter().all(|gate| gate.matched.can_contain(admission.matching()).is_yes()) && {
            let verdicts = policies.evaluate(&admission, &cluster);
            !verdicts.is_empty() && verdicts.iter().all(|it| !it.blocking || it.finish.outcome <= Outcome::Pass)
        }
    };
    documents.iter().all(|it| it.root().is_fully_known()) && PODS.iter().all(is_admitted)
}
