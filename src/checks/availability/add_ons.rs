//! Tries a policy on the Pods of typical add-ons.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::checks::Context;
use crate::eval::{Admission, Cluster, Outcome, Policies, Requester, Semantics};
use crate::kube::{Kind, Operation, as_admitted, pod_template_path};
use crate::model::{Document, Object};
use crate::project::Gate;
use crate::source::Text;
use crate::yaml::{self, Node};

/// Who creates the Pods of node agents.
pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

static PODS: LazyLock<Vec<Node>> = LazyLock::new(|| {
    let trees = yaml::parse_data(include_str!("add_ons.yaml")).trees;
    trees.iter().filter_map(|tree| Some(as_admitted(&tree.root, Kind::built_in("Pod")?))).collect()
});

#[derive(PartialEq)]
pub enum Trial {
    Admitted,
    /// With the name of the kind that was tried.
    Denied(Text),
    Undecided,
}

/// What these gates of the document do with the Pods in a namespace, each as the kind of workload that it is for.
pub fn try_on(context: &Context, gates: &[(&Gate, &Kind)], namespace: &str) -> Trial {
    let (document, settings) = (context.document, context.settings);
    let documents: Vec<&Document> = gates.iter().filter_map(|(gate, _)| gate.binding).chain([document]).collect();
    // Rego is limited by the clock, not by steps, so running it would make findings depend on the machine.
    if matches!(document.object, Object::Constraint(_)) || !documents.iter().all(|it| it.root().is_fully_known()) {
        return Trial::Undecided;
    }
    let cluster = Cluster::new(Semantics::Cluster, settings.config.targets, settings.now());
    let Ok(policies) = Policies::load(&documents, &cluster) else { return Trial::Undecided };
    let try_one = |kind: &Kind, pod: &Node| {
        let objects = (workload(kind, pod).with_at(&["metadata", "namespace"], namespace.into()), None);
        let requester = Requester::authenticated(DAEMON_SET_CONTROLLER, &[]);
        let admission = Admission::new(&cluster, (kind.clone(), ""), Operation::Create, objects, requester);
        // A gate that is for other operations or objects is not put to the test.
        let mut own = gates.iter().filter(|(_, own)| own.name == kind.name);
        if !own.all(|(gate, _)| gate.matched.can_contain(admission.matching()).is_yes()) {
            return Trial::Undecided;
        }
        let verdicts = policies.evaluate(&admission, &cluster);
        let outcomes = || verdicts.iter().filter(|it| it.blocking).map(|it| it.finish.outcome);
        if outcomes().any(|it| it == Outcome::Fail) {
            Trial::Denied(kind.name.clone())
        } else if !verdicts.is_empty() && outcomes().all(|it| it <= Outcome::Pass) {
            Trial::Admitted
        } else {
            Trial::Undecided
        }
    };
    let kinds: BTreeMap<&str, &Kind> = gates.iter().map(|(_, kind)| (kind.name.as_str(), *kind)).collect();
    let mut trials = kinds.values().flat_map(|kind| PODS.iter().map(|pod| try_one(kind, pod)));
    trials.find(|trial| *trial != Trial::Admitted).unwrap_or(Trial::Admitted)
}

/// The Pod itself, or a controller that has it as its template.
fn workload(kind: &Kind, pod: &Node) -> Node {
    let Some(keys) = pod_template_path(&kind.name) else { return pod.clone() };
    let metadata = pod.get("metadata").without("ownerReferences");
    let template = Node::map([("metadata", metadata.without("name")), ("spec", pod.get("spec").clone())]);
    let head = Node::map([
        ("apiVersion", kind.api_version().into()),
        ("kind", kind.name.clone().into()),
        ("metadata", metadata),
    ]);
    as_admitted(&head.with_at(keys, template), kind)
}
