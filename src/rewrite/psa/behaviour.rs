//! Finds the standards that cover a rule by running it: they object to every generated Pod that the rule objects to.

use std::collections::HashMap;

use super::hardening::{can_exist, hardened, with_containers};
use crate::apply::Resource;
use crate::convert::psa::{OLDEST_PIN, Reach, replaces};
use crate::convert::{Decline, Translated};
use crate::eval::{Admission, Cluster, LoadError, Membership, Outcome, Policies, Verdict};
use crate::kube::pod_security::{CONTROLS, Control, EDITIONS, Inspection, Level, Place, Standard, pod_of};
use crate::kube::{Operation, as_admitted, pod_template_path};
use crate::lang::Glob;
use crate::model::Document;
use crate::witness::{self, Extras, Generated, Judgement, Request, Side};
use crate::yaml::{Node, to_yaml};

/// A request that a rule objects to and a standard admits.
#[derive(Clone)]
pub struct Gap {
    pub request: Request,
    pub judgement: Judgement,
    weight: (bool, bool, usize),
}

pub struct Behaviour {
    /// How many Pods and templates it was run on.
    pub pods: usize,
    /// For each edition of each level, the smallest gap.
    gaps: Vec<(Standard, Option<Gap>)>,
    /// A gap that rests on an empty annotation, which says no more than a missing one.
    pub accident: Option<Gap>,
    /// Set if it lets some Pods off by what they are called or where they come from.
    pub excuses_by: Option<&'static str>,
    /// Of a `podSecurity` rule.
    standard: Option<Standard>,
    server: u32,
}

impl Behaviour {
    pub fn of(alone: &Document, reach: &Reach, cluster: &Cluster, resources: &[Resource]) -> Translated<Behaviour> {
        let (documents, unloadable) = ([alone], |error: LoadError| Decline::new(error.message));
        let editions = || EDITIONS.iter().copied().filter(|it| *it >= OLDEST_PIN);
        let of_level = |level| editions().map(move |version| (Standard { level, version }, None));
        let gaps: Vec<(Standard, _)> = [Level::Baseline, Level::Restricted].into_iter().flat_map(of_level).collect();
        let (standard, server) = (reach.standard, cluster.kubernetes());
        let mut probe = Probe {
            policies: Policies::load(&documents, cluster).map_err(unloadable)?,
            controls: gaps.iter().map(|(it, _)| it.level.controls(it.version).collect()).collect(),
            found: Behaviour { pods: 0, gaps, accident: None, excuses_by: None, standard, server },
            reach,
            objections: HashMap::new(),
            has_objected: false,
            needs: None,
        };
        // The rule's own paths rule out most rules at little cost. Those of a `podSecurity` rule are the standards'.
        for pod_security in [false, true] {
            if pod_security && (standard.is_some() || probe.found.lowest_level().is_none()) {
                break;
            }
            (probe.found.pods, probe.objections) = (0, HashMap::new());
            let extras = Extras { pod_security };
            witness::generate(Side { documents: &documents, cluster }, &extras, |it| probe.visit(it))
                .map_err(unloadable)?;
        }
        resources.iter().for_each(|resource| probe.visit_given(&resource.root, cluster));
        match (probe.needs, probe.has_objected) {
            (Some(needs), _) => Err(Decline::new(format!("running it needs {needs}"))),
            (_, false) => Err(Decline::new("it objects to none of the Pods that it was run on")),
            _ => Ok(probe.found),
        }
    }

    /// The smallest one, in any edition that labels with a standard stand for.
    pub fn gap(&self, standard: Standard) -> Option<&Gap> {
        let of_edition = |edition| self.gaps.iter().find(|(own, _)| *own == edition)?.1.as_ref();
        standard.editions(self.server).filter_map(of_edition).min_by_key(|gap| gap.weight)
    }

    pub fn is_covered_by(&self, standard: Standard) -> bool {
        let is_clean = |edition| self.gaps.iter().any(|(own, gap)| *own == edition && gap.is_none());
        standard.editions(self.server).all(is_clean)
            && self.standard.is_none_or(|own| replaces(standard, own, self.server))
    }

    /// The lowest that covers it in some version.
    pub fn lowest_level(&self) -> Option<Level> {
        self.gaps.iter().find(|(_, gap)| gap.is_none()).map(|(standard, _)| standard.level)
    }
}

struct Probe<'p, 'a> {
    policies: Policies<'a>,
    reach: &'p Reach,
    found: Behaviour,
    /// Of each edition that it has a gap for.
    controls: Vec<Vec<&'static Control>>,
    /// By the Pod without what identifies it, whether the rule objected when it was created.
    objections: HashMap<String, bool>,
    has_objected: bool,
    needs: Option<String>,
}

/// An error counts where it blocks a Pod. On a controller it is an accident of autogen.
pub fn objects(verdicts: &[Verdict], is_pod: bool) -> bool {
    verdicts.iter().any(|it| it.finish.outcome == Outcome::Fail || is_pod && it.denies())
}

pub fn creates_pod(request: &Request) -> bool {
    request.kind.name == "Pod" && request.subresource.is_empty() && request.operation == Operation::Create
}

impl<'a> Probe<'_, 'a> {
    fn visit(&mut self, Generated { request, admission, cluster, verdicts }: Generated) {
        let object = if request.operation == Operation::Delete { &admission.old_object } else { &admission.object };
        let Some(pod) = pod_of(object, &request.kind.name).filter(|pod| can_exist(pod.get("spec"))) else { return };
        let is_pod = request.kind.name == "Pod";
        self.found.pods += usize::from(!verdicts.is_empty());
        if let Some(unknown) = verdicts.iter().find(|it| it.finish.outcome == Outcome::NotEvaluated) {
            self.needs.get_or_insert_with(|| unknown.finish.message.clone());
        }
        let has_objected = objects(verdicts, is_pod);
        if self.reach.standard.is_none()
            && creates_pod(request)
            && admission.membership(&self.reach.applies) == Membership::Inside
        {
            let earlier = self.objections.insert(to_yaml(&anonymous(pod)), has_objected);
            if earlier == Some(!has_objected) {
                self.found.excuses_by = Some("its test of a name, an image, a label or the requester");
            }
        }
        if !has_objected {
            return;
        }
        self.has_objected |= is_pod;
        // What violates the baseline in every edition is no gap, however it is hardened.
        if self.look_for_gaps(request, pod, verdicts, cluster) {
            for spec in hardened(pod_of(&request.object, &request.kind.name).unwrap_or(pod).get("spec")) {
                let changed = with_in_pod(request, &["spec"], spec);
                let (pod, verdicts) = self.send(&changed, cluster);
                if objects(&verdicts, is_pod) && can_exist(pod.get("spec")) {
                    self.look_for_gaps(&changed, &pod, &verdicts, cluster);
                }
            }
        }
    }

    fn visit_given(&mut self, object: &Node, cluster: &Cluster) {
        let request = Request::creating(object, cluster);
        let admission = admission(&request, cluster);
        if object.is_fully_known() {
            let verdicts = self.policies.evaluate(&admission, cluster);
            self.visit(Generated { request: &request, admission: &admission, cluster, verdicts: &verdicts });
        }
    }

    /// The Pod as it is admitted, and the verdicts.
    fn send(&self, request: &Request, cluster: &Cluster) -> (Node, Vec<Verdict<'a>>) {
        let pod = pod_of(&as_admitted(&request.object, &request.kind), &request.kind.name).cloned();
        (pod.unwrap_or(Node::NULL), self.policies.evaluate(&admission(request, cluster), cluster))
    }

    /// For a request that the rule objects to. True if some edition admits it.
    fn look_for_gaps(&mut self, request: &Request, pod: &Node, verdicts: &[Verdict], cluster: &Cluster) -> bool {
        // Most editions object by the same control, so the last one that did is tried first.
        let (mut culprit, mut inspection) = ("", Inspection::new(pod));
        let mut admits = |controls: &[&'static Control], version: u32| {
            let violated = controls.iter().filter(|it| it.id == culprit).chain(controls).find(|control| {
                inspection.violations.clear();
                inspection.apply(control, version);
                !inspection.violations.is_empty()
            });
            violated.map(|control| culprit = control.id).is_none()
        };
        let is_open = |index: &usize| admits(&self.controls[*index], self.found.gaps[*index].0.version);
        let open: Vec<usize> = (0..self.controls.len()).filter(is_open).collect();
        if open.is_empty() {
            return false;
        }
        let mut size = 0;
        request.object.walk(&mut |_| size += 1);
        let weight = (request.operation != Operation::Create, request.kind.name != "Pod", size);
        let keep = |kept: &mut Option<Gap>| {
            if kept.as_ref().is_none_or(|kept| weight < kept.weight) {
                *kept = Some(Gap { request: request.clone(), judgement: Judgement::of(verdicts), weight });
            }
        };
        match without_empty_annotations(request) {
            Some(plain) if !objects(&self.send(&plain, cluster).1, true) => keep(&mut self.found.accident),
            _ => open.into_iter().for_each(|index| keep(&mut self.found.gaps[index].1)),
        }
        true
    }
}

fn admission(request: &Request, cluster: &Cluster) -> Admission {
    let Request { kind, subresource, operation, object, old_object, requester, .. } = request;
    let old = old_object.as_ref().map(|old| as_admitted(old, kind));
    let objects = (as_admitted(object, kind), old.as_ref());
    Admission::new(cluster, (kind.clone(), subresource.as_str()), *operation, objects, requester.clone())
}

fn with_in_pod(request: &Request, keys: &[&str], value: Node) -> Request {
    let keys = [pod_template_path(&request.kind.name).unwrap_or_default(), keys].concat();
    Request { object: request.object.with_at(&keys, value), ..request.clone() }
}

fn is_restricted_annotation(key: &str) -> bool {
    let mut restrictions = CONTROLS.iter().flat_map(|control| control.restrictions);
    restrictions.any(|it| it.place == Place::Annotations && Glob::new(&format!("{}*", it.path)).matches(key))
}

fn without_empty_annotations(request: &Request) -> Option<Request> {
    let annotations = pod_of(&request.object, &request.kind.name)?.at("metadata.annotations");
    let empty =
        annotations.entries().iter().filter(|it| it.value.as_str() == Some("") && is_restricted_annotation(&it.key));
    let kept = empty.fold(annotations.clone(), |kept, entry| kept.without(&entry.key));
    (!kept.is_same_as(annotations)).then(|| with_in_pod(request, &["metadata", "annotations"], kept))
}

/// A Pod without its names, images and labels, which the standards never look at.
fn anonymous(pod: &Node) -> Node {
    let spec = with_containers(pod.get("spec"), |it| it.without_all(&["name", "image", "imagePullPolicy"]));
    let annotations = pod.at("metadata.annotations").entries().iter().filter(|it| is_restricted_annotation(&it.key));
    Node::list([
        spec.without_all(&["serviceAccountName", "serviceAccount", "runtimeClassName"]),
        Node::map(annotations.map(|it| (it.key.value.clone(), it.value.clone()))),
    ])
}

impl Gap {
    /// `admitted_by` ends the sentence "it is admitted by …".
    pub fn describe(&self, admitted_by: &str) -> String {
        format!("{}original: {}\nlabels: admitted by {admitted_by}", self.request.describe(), self.judgement)
    }
}
