//! Which workload an object belongs to. A report does not name an object's owner, so its name has to tell.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use serde::Serialize;

use crate::kube::{Kind, Operation, POD_CONTROLLERS};
use crate::scope::{Attribute, Bag, Request};
use crate::source::Text;

/// What the API server appends to a `generateName`.
pub(super) const RANDOM_CHARACTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
pub(super) const RANDOM_LENGTH: usize = 5;
/// A longer `generateName` is cut.
pub(super) const MAX_STEM: usize = 58;
/// What the digits of a Pod template's hash are turned into.
pub(super) const HASH_CHARACTERS: &str = "456789bcdf";

/// An object. Generated Pods whose controller is not known are one, named `stem-*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Subject {
    pub namespace: Text,
    pub kind: Text,
    pub name: Text,
    #[serde(skip)]
    pub group: Text,
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (space, slash) =
            (if self.kind.is_empty() { "" } else { " " }, if self.namespace.is_empty() { "" } else { "/" });
        write!(formatter, "{}{space}{}{slash}{}", self.kind, self.namespace, self.name)
    }
}

impl Subject {
    pub(super) fn built_in(kind: &str, namespace: &str, name: &str) -> Subject {
        let group = Kind::built_in(kind).map(|kind| kind.group.clone()).unwrap_or_default();
        Subject { namespace: namespace.into(), kind: kind.into(), name: name.into(), group }
    }

    pub(super) fn known_kind(&self) -> Option<&'static Kind> {
        Kind::built_in(&self.kind).filter(|kind| kind.group == self.group)
    }

    pub(super) fn is_workload(&self) -> bool {
        (self.kind == "Pod" || POD_CONTROLLERS.contains(&self.kind.as_str())) && self.known_kind().is_some()
    }

    /// Its creation, with the labels that no report shows left unknown.
    pub(super) fn request(&self) -> Request {
        let namespace = if self.kind == "Namespace" { &self.name } else { &self.namespace };
        let request = match self.known_kind() {
            Some(kind) => Request::new(kind, Operation::Create, namespace),
            None => {
                let kind = Kind::guessed(self.group.clone(), self.kind.clone(), !namespace.is_empty(), &[]);
                Request::new(&kind, Operation::Create, namespace)
            }
        };
        let unknown = [Bag::Labels, Bag::Annotations, Bag::NamespaceLabels];
        unknown.into_iter().fold(request.with(Attribute::Name, &self.name), |it, bag| it.with_entries(bag, None))
    }
}

fn consists_of(text: &str, characters: &str) -> bool {
    text.chars().all(|it| characters.contains(it))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|it| it.is_ascii_digit())
}

fn random_stem(pod: &str) -> Option<&str> {
    let (stem, suffix) = pod.rsplit_once('-')?;
    (suffix.len() == RANDOM_LENGTH && consists_of(suffix, RANDOM_CHARACTERS)).then_some(stem)
}

struct Controllers<'a> {
    /// Namespace, kind and name.
    known: BTreeSet<(&'a str, &'a str, &'a str)>,
    /// How many Pods of a namespace have a random suffix after a stem.
    siblings: HashMap<(&'a str, &'a str), usize>,
}

type Named<'a> = (&'a str, &'a str);

impl<'a> Controllers<'a> {
    fn find(&self, namespace: &'a str, kinds: &[&'static str], name: &'a str) -> Option<Named<'a>> {
        kinds.iter().find(|kind| self.known.contains(&(namespace, **kind, name))).map(|kind| (*kind, name))
    }

    /// The Deployment of a ReplicaSet, or the CronJob of a Job. One that has no result needs a telling suffix.
    fn above(&self, namespace: &'a str, (kind, name): Named<'a>) -> Option<Named<'a>> {
        let (stem, suffix) = name.rsplit_once('-')?;
        let is_hash = consists_of(suffix, HASH_CHARACTERS);
        let (parent, may_fit, is_telling) = match kind {
            "ReplicaSet" => {
                let is_short = (5..=10).contains(&suffix.len());
                ("Deployment", is_short && (is_hash || has_digit(suffix)), is_short && is_hash && suffix.len() >= 8)
            }
            // The minutes since 1970, which no date written as digits looks like.
            "Job" => {
                let is_minutes = is_number(suffix) && suffix.len() == 8;
                ("CronJob", is_minutes, is_minutes && suffix > "25")
            }
            _ => return None,
        };
        (is_telling || may_fit && self.find(namespace, &[parent], stem).is_some()).then_some((parent, stem))
    }

    fn of_pod(&self, namespace: &'a str, name: &'a str) -> Option<Named<'a>> {
        const MAKERS: [&str; 4] = ["ReplicaSet", "DaemonSet", "Job", "ReplicationController"];
        let whole = || {
            let (stem, suffix) = name.rsplit_once('-')?;
            let ordinal = is_number(suffix).then(|| self.find(namespace, &["StatefulSet"], stem)).flatten();
            let direct = || self.find(namespace, &MAKERS, random_stem(name)?);
            let indexed = || {
                let (job, _) = random_stem(name)?.rsplit_once('-').filter(|(_, index)| is_number(index))?;
                self.find(namespace, &["Job"], job)
            };
            let distant = || {
                let above = |kind| self.above(namespace, (kind, stem));
                (suffix.len() == RANDOM_LENGTH).then(|| above("Job").or_else(|| above("ReplicaSet"))).flatten()
            };
            ordinal.or_else(direct).or_else(indexed).or_else(distant)
        };
        let cut = || {
            let (stem, suffix) = name.split_at_checked(MAX_STEM)?;
            (suffix.len() == RANDOM_LENGTH && consists_of(suffix, RANDOM_CHARACTERS)).then_some(())?;
            let starting = |kind| {
                let &(place, found, name) = self.known.range((namespace, kind, stem)..).next()?;
                (place == namespace && found == kind && name.starts_with(stem)).then_some((kind, name))
            };
            let with_part_of_hash = || self.find(namespace, &["Deployment", "CronJob"], stem.rsplit_once('-')?.0);
            MAKERS.into_iter().chain(["Deployment"]).find_map(starting).or_else(with_part_of_hash)
        };
        whole().or_else(cut)
    }

    fn workload(&self, subject: &'a Subject) -> Option<Subject> {
        let Subject { namespace, kind, name, .. } = subject;
        let maker = if kind == "Pod" { self.of_pod(namespace, name) } else { Some((kind.as_str(), name.as_str())) };
        let Some(maker) = maker else {
            let is_generated =
                |stem: &&str| has_digit(&name[stem.len()..]) || self.siblings.get(&(namespace, stem)) > Some(&1);
            return Some(Subject {
                name: format!("{}-*", random_stem(name).filter(is_generated)?).into(),
                ..subject.clone()
            });
        };
        let (kind, name) = self.above(namespace, maker).unwrap_or(maker);
        Some(Subject::built_in(kind, namespace, name))
    }
}

/// The workload of each object, which may be the object itself.
pub(super) fn workloads_of(subjects: &[Subject]) -> Vec<Subject> {
    let mut controllers = Controllers { known: BTreeSet::new(), siblings: HashMap::new() };
    for Subject { namespace, kind, name, .. } in subjects.iter().filter(|it| it.is_workload()) {
        if kind != "Pod" {
            controllers.known.insert((namespace, kind, name));
        } else if let Some(stem) = random_stem(name) {
            *controllers.siblings.entry((namespace, stem)).or_default() += 1;
        }
    }
    let workload =
        |subject| Some(subject).filter(|it: &&Subject| it.is_workload()).and_then(|it| controllers.workload(it));
    subjects.iter().map(|subject| workload(subject).unwrap_or_else(|| subject.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_count_towards_the_controller_that_made_them() {
        let long = "x".repeat(52);
        let (controller, pod) = (format!("Deployment {long}"), format!("Pod {long}-6d88fk6bc5"));
        let cases = [
            ("Deployment web", "Deployment web"),
            ("ReplicaSet web-6d88f6dcdd", "Deployment web"),
            ("Pod web-6d88f6dcdd-k6bc5", "Deployment web"),
            ("Pod web-admin-79c5d6b8f-zzxkq", "Deployment web-admin"),
            ("Pod web-debug", "Pod web-debug"),
            ("Pod web-https", "Pod web-https"),
            ("DaemonSet agent", "DaemonSet agent"),
            ("Pod agent-zzxkq", "DaemonSet agent"),
            ("StatefulSet db", "StatefulSet db"),
            ("Pod db-12", "StatefulSet db"),
            ("Pod cache-0", "Pod cache-0"),
            ("Job backup-29985120", "CronJob backup"),
            ("Pod backup-29985180-x7k2p", "CronJob backup"),
            ("Job migrate-20270105", "Job migrate-20270105"),
            ("Pod migrate-20270105-3-x7k2p", "Job migrate-20270105"),
            ("Pod runner-x7k2p", "Pod runner-*"),
            ("Service web-6d88f6dcdd", "Service web-6d88f6dcdd"),
            (&controller, &controller),
            (&pod, &controller),
        ];
        let subject =
            |text: &str| text.split_once(' ').map(|(kind, name)| Subject::built_in(kind, "shop", name)).unwrap();
        assert_eq!(workloads_of(&cases.map(|(it, _)| subject(it))), cases.map(|(_, it)| subject(it)));
    }
}
