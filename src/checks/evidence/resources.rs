//! The manifests of `--resources`, as requests.

use std::sync::{Arc, OnceLock};

use crate::checks::Settings;
use crate::eval::{Admission, Cluster, Requester, Semantics};
use crate::kube::{Kind, Operation, as_admitted, pod_template_path};
use crate::scope::{Attribute, Bag, Scope, Test, USUAL_USER};
use crate::source::Location;
use crate::yaml::Node;

/// Each manifest with its place.
pub type Manifests = Arc<[(Location, Node)]>;

#[derive(Debug)]
pub struct Evidence {
    manifests: Manifests,
    prepared: OnceLock<Prepared>,
}

#[derive(Debug)]
pub(super) struct Prepared {
    pub cluster: Cluster,
    pub samples: Vec<Sample>,
}

/// A manifest, followed by the objects that its controller makes.
#[derive(Debug)]
pub(super) struct Sample {
    pub location: Location,
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub(super) struct Member {
    pub admission: Admission,
    /// How its name starts, if the rest is made up here.
    name_prefix: Option<String>,
    is_placed: bool,
    has_known_kind: bool,
}

/// A scope as it is for any operation, subresource and requester, of which manifests say nothing.
pub(super) struct Reach(Scope);

/// Whether a test is about how an object is sent.
pub(super) fn is_about_sending(test: &Test) -> bool {
    matches!(
        test,
        Test::Is(Attribute::Operation | Attribute::Subresource | Attribute::User, _)
            | Test::Has(Bag::Groups | Bag::Roles | Bag::ClusterRoles, ..)
    )
}

impl Reach {
    pub fn of(scope: Scope) -> Reach {
        Reach(scope.replace(&|test| is_about_sending(test).then_some(Scope::Unknown)))
    }

    pub fn may_hold(&self, member: &Member) -> bool {
        let holds = |scope: &Scope| !scope.contains(member.admission.matching()).is_no();
        let with_doubts = || self.0.replace(&|test| member.leaves_open(test).then_some(Scope::Unknown));
        holds(&self.0) || !member.is_exact() && holds(&with_doubts())
    }
}

impl Member {
    fn new(object: &Node, name_prefix: Option<String>, cluster: &Cluster) -> Member {
        let kind = cluster.kind_of(object);
        let has_known_kind = cluster.kinds().any(|known| known.name == kind.name && known.group == kind.group);
        let is_placed = !kind.namespaced || object.at("metadata.namespace").as_str().is_some();
        let name_prefix = name_prefix.or(object.at("metadata.name").as_str().is_none().then(String::new));
        let (objects, requester) = ((as_admitted(object, &kind), None), Requester::authenticated(USUAL_USER, &[]));
        let admission = Admission::new(cluster, (kind, ""), Operation::Create, objects, requester);
        Member { admission, name_prefix, is_placed, has_known_kind }
    }

    /// Whether a cluster would see its name, namespace and kind as they are here.
    pub fn is_exact(&self) -> bool {
        self.name_prefix.is_none() && self.is_placed && self.has_known_kind
    }

    fn leaves_open(&self, test: &Test) -> bool {
        match test {
            Test::Is(Attribute::Name, glob) => {
                self.name_prefix.as_ref().is_some_and(|it| glob.as_str().starts_with(it))
            }
            Test::Is(Attribute::Namespace, _) | Test::Has(Bag::NamespaceLabels, ..) => !self.is_placed,
            Test::Is(Attribute::Resource, _) | Test::Namespaced => !self.has_known_kind,
            _ => false,
        }
    }

    /// As it is created, updated and deleted.
    pub fn requests(&self, cluster: &Cluster) -> [Admission; 3] {
        let Admission { kind, object, requester, .. } = &self.admission;
        [Operation::Create, Operation::Update, Operation::Delete]
            .map(|it| Admission::new(cluster, (kind.clone(), ""), it, (object.clone(), None), requester.clone()))
    }
}

/// The object that a controller makes, with the start of its name.
fn offspring(parent: &Node, prefix: &str) -> Option<Node> {
    let kind = parent.get("kind").as_str().filter(|kind| pod_template_path(kind).is_some())?;
    let (made, template) = match kind {
        "CronJob" => ("Job", parent.at("spec.jobTemplate").clone()),
        "Deployment" => ("ReplicaSet", parent.at("spec.template").with("spec", parent.get("spec").clone())),
        _ => ("Pod", parent.at("spec.template").clone()),
    };
    let Kind { group, version, .. } = Kind::built_in(made)?;
    let name = format!("{prefix}{}", if kind == "StatefulSet" { "0" } else { "x7k2p" });
    let mut metadata = template.get("metadata").with("name", name).without("namespace");
    if let Some(namespace) = parent.at("metadata.namespace").as_str() {
        metadata = metadata.with("namespace", namespace);
    }
    let api_version = format!("{group}/{version}");
    Some(template.with("apiVersion", api_version.trim_start_matches('/')).with("kind", made).with("metadata", metadata))
}

impl Evidence {
    pub fn new(manifests: Manifests) -> Evidence {
        Evidence { manifests, prepared: OnceLock::new() }
    }

    pub(super) fn prepared(&self, settings: &Settings) -> &Prepared {
        self.prepared.get_or_init(|| {
            let mut cluster = Cluster::new(Semantics::Cluster, settings.config.targets, settings.now());
            self.manifests.iter().for_each(|(_, root)| cluster.add(root));
            let sample = |(location, root): &(Location, Node)| {
                let prefix = root.at("metadata.name").as_str().map(|name| format!("{name}-")).unwrap_or_default();
                let made = std::iter::successors(offspring(root, &prefix), |parent| offspring(parent, &prefix));
                let made = made.map(|object| Member::new(&object, Some(prefix.clone()), &cluster));
                let members = [Member::new(root, None, &cluster)].into_iter().chain(made).collect();
                Sample { location: location.clone(), members }
            };
            Prepared { samples: self.manifests.iter().map(sample).collect(), cluster }
        })
    }
}
