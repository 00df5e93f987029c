//! The objects that a policy's matching lets through to its expressions.

use super::Shape;
use crate::checks::Context;
use crate::kube::{Kind, Schema, Table, WORKLOAD_KINDS};
use crate::lang::Glob;
use crate::model::gatekeeper::Constraint;
use crate::model::kyverno::Match;
use crate::model::resources::{MatchResources, split_resource};

#[derive(Clone, Default)]
pub struct Matched<'a> {
    schemas: Vec<Schema<'a>>,
    /// The kinds among them that are known.
    pub kinds: Vec<&'a Kind>,
    /// Some request carries another object than its kind's own, as one for `scale` does.
    pub has_other_objects: bool,
}

impl<'a> Matched<'a> {
    pub fn by_kyverno(context: &Context<'a>, matching: &Match) -> Matched<'a> {
        let mut matched = Matched::unless(
            matching.filters.complete && matching.filters.iter().all(|it| it.kinds.complete && !it.kinds.is_empty()),
        );
        for selector in matching.kinds() {
            matched.add(context, selector.kind.as_str(), selector.subresource.as_str(), |kind| selector.fits(kind));
        }
        matched
    }

    pub fn by_resources(context: &Context<'a>, resources: &MatchResources) -> Matched<'a> {
        let mut matched = Matched::unless(
            resources.rules.complete && resources.rules.iter().all(|it| it.resources.complete && it.groups.complete),
        );
        for rule in resources.rules.iter() {
            for (plural, subresource) in rule.resources.texts().map(split_resource) {
                let fits = |kind: &Kind| {
                    kind.plural == plural && rule.groups.texts().any(|group| group == "*" || group == kind.group)
                };
                matched.add(context, plural, subresource, fits);
            }
        }
        matched
    }

    pub fn by_constraint(context: &Context<'a>, constraint: &Constraint) -> Matched<'a> {
        let mut matched = Matched::unless(
            constraint.kinds.complete && constraint.kinds.iter().all(|it| it.kinds.complete && !it.kinds.is_empty()),
        );
        for entry in constraint.kinds.iter() {
            for name in entry.kinds.texts() {
                let in_group = |kind: &Kind| {
                    entry.groups.is_empty() || entry.groups.texts().any(|it| it == "*" || it == kind.group)
                };
                matched.add(context, name, "", |kind| kind.name == name && in_group(kind));
            }
        }
        matched
    }

    fn unless(is_all_listed: bool) -> Matched<'a> {
        Matched {
            schemas: (!is_all_listed).then(|| Schema::context("AnyObject")).into_iter().collect(),
            ..Matched::default()
        }
    }

    fn add(&mut self, context: &Context<'a>, word: &str, subresource: &str, fits: impl Fn(&Kind) -> bool) {
        let built_in = Table::kubernetes();
        let mut found: Vec<(&Table, &Kind)> = Vec::new();
        if !Glob::has_wildcard(word) && !Glob::has_wildcard(subresource) {
            let is_called_so = |kind: &&Kind| kind.name == word || kind.plural == word;
            found.extend(built_in.kinds().iter().filter(is_called_so).filter(|it| fits(it)).map(|it| (built_in, it)));
            if found.is_empty() {
                found.extend(context.project.custom_kinds(word).into_iter().filter(|(_, kind)| fits(kind)));
            }
        }
        if found.is_empty() {
            self.schemas.push(Schema::context("AnyObject"));
        }
        for (table, kind) in found {
            self.kinds.push(kind);
            let other = kind.subresources.iter().find(|it| it.name == subresource && it.kind != kind.name);
            self.has_other_objects |= other.is_some();
            self.schemas.push(other.map_or(table.schema(kind), |carried| Schema::context(&carried.kind)));
        }
    }

    /// For logic that is written to serve Pods and their controllers alike, of which only some are matched here.
    pub fn with_all_workloads(mut self) -> Matched<'a> {
        if self.kinds.iter().any(|kind| WORKLOAD_KINDS.contains(&kind.name.as_str())) {
            self.schemas.extend(WORKLOAD_KINDS.into_iter().filter_map(Schema::built_in));
        }
        self
    }

    pub fn shape(&self) -> Shape<'a> {
        if self.schemas.is_empty() {
            Shape::of(Schema::context("AnyObject"))
        } else {
            Shape::of_all(self.schemas.iter().copied())
        }
    }

    /// Whether every matched object is certainly outside any namespace.
    pub fn is_cluster_scoped(&self) -> bool {
        self.kinds.len() == self.schemas.len()
            && !self.kinds.is_empty()
            && self.kinds.iter().all(|kind| !kind.namespaced)
    }
}

/// The admission request with its objects, as Kyverno and Gatekeeper hand it over, with further fields.
pub fn request_with<'a>(object: &Shape<'a>, further: &[&str]) -> Shape<'a> {
    let objects = ["object", "oldObject"].map(|name| (name.into(), object.clone()));
    let further = further.iter().map(|&name| (name.into(), Shape::default()));
    Shape::either([Shape::record(objects.into_iter().chain(further)), Shape::of(Schema::context("Request"))])
}
