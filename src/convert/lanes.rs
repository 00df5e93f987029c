//! The sorts of request that a rule meets. Each is translated on its own, and those that come out alike are joined.

use super::cel::{Cel, Holds, Op, Step};
use crate::kube::{Kind, Operation, Schema, Table, pod_template_path};
use crate::lang::Glob;
use crate::model::kyverno::KindSelector;
use crate::project::View;
use crate::source::Text;

/// Stands for the object of a request, which on DELETE is the old one.
pub fn subject() -> Cel {
    Cel::global("subject")
}

/// A cluster always gives the requester's name and groups, but `kyverno test` and `gator` may not.
pub fn username() -> Cel {
    Cel::path("request.userInfo").field("username", Step::optional(Holds::Text)).or_value("")
}

pub fn groups() -> Cel {
    Cel::path("request.userInfo").field("groups", Step::optional(Holds::List)).or_value(Cel::leaf(Op::List))
}

pub const ANY: &str = "*";

/// OpenShift serves the kinds of RBAC, with the same fields, in a group of its own as well.
const ALIASED_GROUPS: [(&str, &str); 1] = [("rbac.authorization.k8s.io", "authorization.openshift.io")];

/// One operation on one resource. Each name may be [`ANY`].
#[derive(Clone, Debug, PartialEq)]
pub struct Lane<'a> {
    pub group: Text,
    pub version: Text,
    pub kind: Text,
    pub plural: Text,
    pub subresource: Text,
    pub operation: Operation,
    pub namespaced: Option<bool>,
    /// Of the object that the request carries.
    pub schema: Schema<'a>,
    /// The kind has no CRD in the project.
    pub is_guessed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceRule {
    pub groups: Vec<Text>,
    pub version: Text,
    pub operations: Vec<Operation>,
    pub resources: Vec<Text>,
}

impl<'a> Lane<'a> {
    /// With `keeps_version`, requests are taken in the version that they are sent in.
    pub fn all_of(selector: &KindSelector, project: &View<'a>, keeps_version: bool) -> Vec<Lane<'a>> {
        let exact = |glob: &Glob| Text::from(if Glob::has_wildcard(glob.as_str()) { ANY } else { glob.as_str() });
        let name = exact(&selector.kind);
        let mut known: Vec<(&Table, &Kind)> = Vec::new();
        for table in [Table::kubernetes(), Table::kyverno()[1].1] {
            known.extend(table.named(&name).filter(|kind| selector.fits(kind)).map(|kind| (table, kind)));
        }
        let is_built_in = !known.is_empty();
        known.extend(project.custom_kinds(&name).into_iter().filter(|(_, kind)| {
            kind.name == name && selector.fits(kind) && (!is_built_in || !kind.group.ends_with("kyverno.io"))
        }));
        let mut lanes = Vec::new();
        for (index, (table, kind)) in known.iter().enumerate() {
            if known[..index].iter().any(|(_, earlier)| earlier.group == kind.group) {
                continue;
            }
            let is_only_version =
                known.iter().all(|(_, other)| other.group != kind.group || other.version == kind.version);
            let version = if is_only_version && !keeps_version && is_built_in {
                kind.version.clone()
            } else {
                exact(&selector.version)
            };
            let alias =
                ALIASED_GROUPS.iter().filter(|(group, alias)| kind.group == *group && selector.group.matches(alias));
            for group in std::iter::once(kind.group.as_str()).chain(alias.map(|(_, alias)| *alias)) {
                let lane = |subresource: &str, schema, operation: &Operation| Lane {
                    group: group.into(),
                    version: version.clone(),
                    kind: kind.name.clone(),
                    plural: kind.plural.clone(),
                    subresource: subresource.into(),
                    operation: *operation,
                    namespaced: Some(kind.namespaced),
                    schema,
                    is_guessed: false,
                };
                lanes.extend(
                    kind.operations
                        .iter()
                        .filter(|_| selector.subresource.matches(""))
                        .map(|it| lane("", table.schema(kind), it)),
                );
                for sub in &kind.subresources {
                    let schema = if sub.kind == kind.name { table.schema(kind) } else { Schema::any() };
                    let is_meant = selector.subresource.matches(&sub.name)
                        || selector.is_pod() && sub.name == "ephemeralcontainers";
                    lanes.extend(sub.operations.iter().filter(|_| is_meant).map(|it| lane(&sub.name, schema, it)));
                }
            }
        }
        if known.is_empty() {
            let subresource = exact(&selector.subresource);
            let operations = if subresource.is_empty() { &Operation::ALL[..3] } else { &Operation::ALL[..] };
            let plural =
                if name == ANY { name.clone() } else { Kind::guessed(Text::default(), name.clone(), true, &[]).plural };
            lanes.extend(operations.iter().filter(|it| subresource != "status" || **it == Operation::Update).map(
                |&operation| Lane {
                    group: exact(&selector.group),
                    version: exact(&selector.version),
                    kind: name.clone(),
                    plural: plural.clone(),
                    subresource: subresource.clone(),
                    operation,
                    namespaced: None,
                    schema: if matches!(subresource.as_str(), "" | "status") {
                        Schema::context("AnyObject")
                    } else {
                        Schema::any()
                    },
                    is_guessed: name != ANY,
                },
            ));
        }
        lanes
    }

    pub fn is_namespace(&self) -> bool {
        self.kind == "Namespace" && self.group.is_empty()
    }

    /// The name of the request's namespace, which for a Namespace is its own. Without one it is not there.
    pub fn namespace(&self) -> Option<Cel> {
        match self.namespaced {
            Some(false) if !self.is_namespace() => None,
            Some(_) => Some(Cel::path("request.namespace")),
            None => Some(Cel::global("request").field("namespace", Step::optional(Holds::Text))),
        }
    }

    /// Each way in which a request tells that it is of this lane.
    fn marks(&self) -> [Cel; 4] {
        let is = |cel: Cel, name: &str| if name == ANY { true.into() } else { cel.equals(name) };
        let subresource = Cel::global("request").field("subResource", Step::optional(Holds::Text)).or_value("");
        let carries_itself = self.schema != Schema::any();
        [
            is(Cel::path("request.resource.group"), &self.group),
            is(subresource, &self.subresource),
            if carries_itself {
                is(subject().field("kind", Step::REQUIRED), &self.kind)
            } else {
                is(Cel::path("request.resource.resource"), &self.plural)
            },
            is(Cel::path("request.operation"), self.operation.name()),
        ]
    }
}

/// One formula that in each lane is that lane's own.
pub fn by_lane(lanes: &[Lane], formulas: &[Cel]) -> Cel {
    let mut distinct: Vec<&Cel> = Vec::new();
    formulas.iter().for_each(|formula| distinct.extend(Some(formula).filter(|it| !distinct.contains(it))));
    if let [only] = distinct[..] {
        return only.clone();
    }
    let marks: Vec<[Cel; 4]> = lanes.iter().map(Lane::marks).collect();
    let where_it_is = |wanted: &Cel| {
        let lanes_with = |is_wanted: bool| {
            marks.iter().zip(formulas).filter(move |(_, it)| (*it == wanted) == is_wanted).map(|(marks, _)| marks)
        };
        Cel::one_of(lanes_with(true).map(|own| {
            // A mark is left out if the others still tell this lane from those with another formula.
            let mut kept = [true; 4];
            for index in 0..kept.len() {
                kept[index] = false;
                kept[index] = lanes_with(false)
                    .any(|other| (0..4).all(|mark| !kept[mark] || own[mark] == other[mark] || own[mark].is(true)));
            }
            Cel::all(own.iter().zip(kept).filter(|(_, is_kept)| *is_kept).map(|(mark, _)| mark.clone()))
        }))
    };
    let has_kinds = lanes.iter().any(|lane| Some(lane.schema) != lanes.first().map(|first| first.schema));
    let parts = distinct.iter().filter(|formula| !formula.is(true)).map(|formula| {
        let own = where_it_is(formula);
        let others = Cel::one_of(distinct.iter().filter(|other| *other != formula).map(|other| where_it_is(other)));
        let elsewhere = if others.size() < own.size() { others } else { !own };
        // The API server checks an expression against each kind, whatever guards it.
        let reads_kind = has_kinds && elsewhere.contains(&subject());
        elsewhere.or(&if reads_kind {
            formula.substitute(&subject(), &subject().wrapped(Op::Dyn))
        } else {
            (*formula).clone()
        })
    });
    Cel::all(parts)
}

/// The Pod, or the template of Pods, in an object of one of the lanes' kinds. `last` is a key to go on to.
pub fn pod_in(object: &Cel, lanes: &[Lane], last: Option<&str>) -> Cel {
    let at = |kind: &str| {
        pod_template_path(kind)
            .unwrap_or_default()
            .iter()
            .copied()
            .chain(last)
            .fold(object.clone(), |of, key| of.field(key, Step::REQUIRED))
    };
    let has = |test: &dyn Fn(&str) -> bool| lanes.iter().any(|lane| test(&lane.kind));
    let is = |kind: &str| object.field("kind", Step::REQUIRED).equals(kind);
    let kinds = [
        ("Pod", has(&|it| it == "Pod")),
        ("CronJob", has(&|it| it == "CronJob")),
        ("Job", has(&|it| it != "Pod" && it != "CronJob")),
    ];
    let mut present = kinds.into_iter().filter(|(_, is_there)| *is_there).map(|(kind, _)| kind).rev();
    let otherwise = at(present.next().unwrap_or("Pod"));
    present.fold(otherwise, |otherwise, kind| is(kind).choose(at(kind), otherwise))
}

pub fn resource_rules(lanes: &[Lane]) -> Vec<ResourceRule> {
    let mut rules: Vec<ResourceRule> = Vec::new();
    let is_same = |one: &Lane, other: &Lane, subresource: &str| {
        (&one.group, &one.version, &one.plural) == (&other.group, &other.version, &other.plural)
            && other.subresource == subresource
    };
    for lane in lanes {
        let operations = |subresource: &str| {
            let is_sent = |operation: &Operation| {
                lanes.iter().any(|other| is_same(lane, other, subresource) && other.operation == *operation)
            };
            Operation::ALL.into_iter().filter(is_sent).collect::<Vec<_>>()
        };
        // It is only ever updated, so it can share the rule of Pods.
        let shares_rule = lane.subresource == "ephemeralcontainers" && operations("").contains(&Operation::Update);
        let operations = operations(if shares_rule { "" } else { &lane.subresource });
        let resource = if lane.subresource.is_empty() {
            lane.plural.clone()
        } else {
            format!("{}/{}", lane.plural, lane.subresource).into()
        };
        // The API server refuses `*` beside another resource.
        let fits = |rule: &&mut ResourceRule| {
            let is_plain = !resource.contains(ANY) && !rule.resources.iter().any(|it| it.contains(ANY))
                || rule.resources.contains(&resource);
            rule.groups == [lane.group.clone()]
                && rule.version == lane.version
                && rule.operations == operations
                && is_plain
        };
        match rules.iter_mut().find(fits) {
            Some(rule) => rule.resources.extend(Some(resource).filter(|it| !rule.resources.contains(it))),
            None => rules.push(ResourceRule {
                groups: vec![lane.group.clone()],
                version: lane.version.clone(),
                operations,
                resources: vec![resource],
            }),
        }
    }
    rules.dedup_by(|later, earlier| {
        let is_alike = (&later.version, &later.operations, &later.resources)
            == (&earlier.version, &earlier.operations, &earlier.resources);
        let can_join = is_alike && !later.groups.iter().chain(&earlier.groups).any(|group| group == ANY);
        earlier.groups.extend(later.groups.iter().filter(|_| can_join).cloned());
        can_join
    });
    rules
}
