//! Sends a case to each side's policies.

use std::borrow::Cow;

use super::case::{Case, digest, merged};
use super::clues::{Clues, LOOKUPS, NAMESPACE, OBJECT, OLD_OBJECT, USER};
use super::manifest::{manifest, stored};
use super::report::Request;
use super::targets::{Target, targets};
use super::{Extras, Side};
use crate::eval::{Admission, Cluster, LoadError, Policies, Requester, Verdict};
use crate::kube::pod_security::CONTAINER_LISTS;
use crate::kube::{Operation, as_admitted};
use crate::scope::USUAL_USER;
use crate::source::{Text, hash};
use crate::yaml::Node;

const EPHEMERAL: [&str; 2] = ["spec", "ephemeralContainers"];

pub struct Bench<'a> {
    pub clues: Clues<'a>,
    pub targets: Vec<Target<'a>>,
    pub sides: Vec<Loaded<'a>>,
    reads_namespace: bool,
    /// The Namespaces whose labels differ between the sides. They are left as they are.
    relabelled: Vec<Text>,
}

pub struct Loaded<'a> {
    pub policies: Policies<'a>,
    pub given: &'a Cluster,
    /// With the objects of the latest request.
    pub cluster: Cow<'a, Cluster>,
}

pub struct Trial<'a> {
    pub request: Request,
    pub admission: Admission,
    /// By side.
    pub verdicts: Vec<Vec<Verdict<'a>>>,
}

impl<'a> Bench<'a> {
    /// The last side's cluster says which kinds there are.
    pub fn new(sides: &[Side<'_, 'a>], extras: &Extras) -> Result<Bench<'a>, LoadError> {
        let (mut clues, mut loaded) = (Clues::default(), Vec::new());
        for (index, &Side { documents, cluster }) in sides.iter().enumerate() {
            let policies = Policies::load(documents, cluster)?.without_mutations();
            loaded.push(Loaded { policies, given: cluster, cluster: Cow::Borrowed(cluster) });
            clues.read(index, documents, cluster);
        }
        clues.add_extras(extras);
        let relabelled = relabelled(sides);
        clues.add_namespaces(&relabelled);
        clues.share_values();
        let reads_namespace = clues.clues.iter().any(|clue| clue.path.first().is_some_and(|root| root == NAMESPACE));
        let targets = sides.last().map(|side| targets(&clues, side.cluster)).unwrap_or_default();
        Ok(Bench { clues, targets, sides: loaded, reads_namespace, relabelled })
    }

    /// What would really be sent for a case.
    pub fn request(&self, case: &Case) -> Request {
        let Case { draft, target, operation } = case;
        let (target, mut operation) = (&self.targets[*target], *operation);
        let (mut object, mut subresource) = (manifest(draft.get(OBJECT), target), target.subresource.clone());
        let is_pod = target.pod == Some(&[]);
        let debuggers = |pod: &Node| pod.get(EPHEMERAL[0]).get(EPHEMERAL[1]).items().to_vec();
        if is_pod && operation == Operation::Create && !debuggers(&object).is_empty() {
            (operation, subresource) = (Operation::Update, "ephemeralcontainers".into());
        } else if subresource == "ephemeralcontainers" && debuggers(&object).is_empty() {
            object = manifest(&object.with_at(&EPHEMERAL, Node::list([Node::map::<Text>([])])), target);
        }
        let has_status = target.kind.subresources.iter().any(|it| it.name == "status") && target.kind.name != "Node";
        if operation == Operation::Create && has_status {
            object = object.without("status");
        }
        let old = Some(draft.get(OLD_OBJECT)).filter(|old| old.is_present() && operation == Operation::Update);
        let old_object = match old.map(|old| manifest(old, target)) {
            _ if operation != Operation::Update => None,
            _ if subresource == "ephemeralcontainers" => {
                let earlier = debuggers(&object).split_last().map(|(_, earlier)| earlier.to_vec()).unwrap_or_default();
                let spec = object.get("spec").without(EPHEMERAL[1]);
                Some(
                    object.with(
                        "spec",
                        if earlier.is_empty() { spec } else { spec.with(EPHEMERAL[1], Node::list(earlier)) },
                    ),
                )
            }
            Some(old) if is_pod => {
                Some(with_identity(&old.with("spec", with_images(object.get("spec"), old.get("spec"))), &object))
            }
            Some(old) => Some(with_identity(&old, &object)),
            None => Some(object.clone()),
        };
        let looked_up =
            self.clues.lookups.iter().map(|lookup| merged(&lookup.stub, draft.get(LOOKUPS).get(&lookup.id)));
        Request {
            kind: target.kind.clone(),
            namespace: Some(draft.get(NAMESPACE).get("metadata").clone()).filter(|it| {
                it.is_map()
                    && target.kind.namespaced
                    && !self.relabelled.iter().any(|name| name == namespace_of(&object))
            }),
            requester: requester(draft.get(USER)),
            looked_up: looked_up.filter_map(|draft| Some(stored(&draft, self.sides.last()?.given))).collect(),
            object,
            old_object,
            operation,
            subresource,
        }
    }

    pub fn send(&mut self, request: Request) -> Option<Trial<'a>> {
        let Request { kind, object, old_object, .. } = &request;
        let (object, old) = (as_admitted(object, kind), old_object.as_ref().map(|old| as_admitted(old, kind)));
        let (mut verdicts, mut admission) = (Vec::new(), None);
        for side in &mut self.sides {
            request.looked_up.iter().for_each(|object| side.cluster.to_mut().add(object));
            if self.reads_namespace && kind.namespaced {
                let given = side.given.namespace(namespace_of(&object));
                let metadata = merged(given.get("metadata"), request.namespace.as_ref().unwrap_or(&Node::NULL));
                side.cluster.to_mut().add(&given.with("metadata", metadata));
            }
            let sent = admission.take().filter(|_| !self.reads_namespace).unwrap_or_else(|| {
                let (kind, objects) = ((kind.clone(), request.subresource.as_str()), (object.clone(), old.as_ref()));
                Admission::new(&side.cluster, kind, request.operation, objects, request.requester.clone())
            });
            verdicts.push(side.policies.evaluate(admission.insert(sent), &side.cluster));
        }
        Some(Trial { request, admission: admission?, verdicts })
    }

    /// The reader that gave a verdict.
    pub fn reader_of(&self, side: usize, verdict: &Verdict) -> Option<usize> {
        self.clues.readers.iter().position(|reader| {
            reader.side == side
                && reader.policy.is_some_and(|policy| std::ptr::eq(policy, verdict.policy))
                && reader.rule.as_ref().is_none_or(|rule| {
                    *rule == verdict.rule
                        || verdict.rule.starts_with("autogen-")
                            && crate::model::kyverno::copy_names(rule).contains(&verdict.rule)
                })
        })
    }
}

fn namespace_of(object: &Node) -> &str {
    object.at("metadata.namespace").as_str().unwrap_or("default")
}

fn relabelled(sides: &[Side]) -> Vec<Text> {
    let [before, after] = sides else { return Vec::new() };
    if std::ptr::eq(before.cluster, after.cluster) {
        return Vec::new();
    }
    let all = sides.iter().flat_map(|side| side.cluster.all("Namespace"));
    let labels = |side: &Side, name: &str| digest(side.cluster.namespace(name).at("metadata.labels"));
    let names = all.filter_map(|namespace| namespace.at("metadata.name").as_str());
    names.filter(|name| labels(before, name) != labels(after, name)).map(Text::from).collect()
}

fn requester(draft: &Node) -> Requester {
    let texts = |key| draft.get(key).items().iter().filter_map(Node::as_str);
    let groups: Vec<String> = texts("groups").map(str::to_owned).collect();
    Requester {
        roles: texts("roles").map(Text::from).collect(),
        cluster_roles: texts("clusterRoles").map(Text::from).collect(),
        ..Requester::authenticated(draft.get("username").as_str().unwrap_or(USUAL_USER), &groups)
    }
}

fn with_identity(old: &Node, new: &Node) -> Node {
    let metadata = ["name", "namespace"].into_iter().fold(old.get("metadata").clone(), |metadata, key| {
        let value = new.get("metadata").get(key);
        if value.is_present() { metadata.with(key, value.clone()) } else { metadata.without(key) }
    });
    old.with("metadata", metadata)
}

/// Of a Pod's spec, an update can change little but the images.
fn with_images(spec: &Node, other: &Node) -> Node {
    let lists = CONTAINER_LISTS.into_iter().filter(|list| *list != EPHEMERAL[1] && spec.get(list).is_list());
    lists.fold(spec.clone(), |spec, list| {
        let images = other.get(list).items().iter().take(spec.get(list).items().len());
        let images = Node::list(images.map(|container| Node::map([("image", container.get("image").clone())])));
        spec.with(list, merged(spec.get(list), &images))
    })
}

impl Request {
    pub(super) fn digest(&self) -> u64 {
        let objects = [&self.object].into_iter().chain(&self.old_object).chain(&self.namespace).chain(&self.looked_up);
        let Requester { user, groups, roles, cluster_roles } = &self.requester;
        let objects = objects.fold(0, |before, object| hash((before, digest(object))));
        hash((objects, &self.kind.name, &self.subresource, self.operation.name(), user, groups, roles, cluster_roles))
    }
}
