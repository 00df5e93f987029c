//! Chooses the labels of each namespace, and says what they do for each rule there.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::namespaces::{Namespace, Namespaces};
use super::{Studied, Study};
use crate::convert::Decline;
use crate::convert::psa::{Labels, candidates, for_pods};
use crate::kube::names::is_dns_label;
use crate::kube::pod_security::{Level, Standard};
use crate::lang::Glob;
use crate::scope::{Attribute, Scope, Test};
use crate::source::words::code;

pub struct Plan<'s> {
    /// The rules that some level covers.
    pub rules: Vec<&'s Study>,
    pub sites: Vec<Site>,
    /// Whether the admission plugin exempts some users or runtime classes.
    pub has_exemptions: bool,
}

pub struct Site {
    pub namespace: Namespace,
    /// Those that the rules need.
    pub labels: Labels,
    /// By rule.
    pub fates: Vec<Fate>,
}

#[derive(Clone)]
pub enum Fate {
    Outside,
    /// It applies in a namespace that was not asked for.
    LeftOut,
    /// In the mode with this index.
    Replaced(usize),
    /// With the standard that fails to cover it, if that is the reason.
    Stays(Decline, Option<Standard>),
}

pub const ENFORCE: usize = 0;
pub const AUDIT: usize = 1;
const WARN: usize = 2;

pub fn plan<'s>(policies: &'s [Studied], namespaces: Namespaces, wanted: &[String], server: u32) -> Plan<'s> {
    let studies = policies.iter().flat_map(|it| &it.rules).filter_map(|rule| rule.study.as_ref().ok());
    let rules: Vec<&Study> =
        studies.filter(|it| candidates(server).any(|one| it.behaviour.is_covered_by(one))).collect();
    let tests = rules.iter().flat_map(|rule| [&rule.reach.applies, &rule.reach.enforced]).flat_map(Scope::tests);
    let named = tests.filter_map(|test| match test {
        Test::Is(Attribute::Namespace, Glob::Exact(name)) if is_dns_label(name) => Some(name.as_str()),
        _ => None,
    });
    let declared = namespaces.declared.keys().map(|name| name.as_str());
    let names: BTreeSet<&str> = declared.chain(named).chain(wanted.iter().map(String::as_str)).collect();
    let site = |name: &str| {
        let mut site = Site::new(namespaces.get(name), &rules, server);
        if !wanted.is_empty() && !wanted.iter().any(|it| it == name) {
            site.labels = Labels::default();
            site.fates.iter_mut().filter(|it| !matches!(it, Fate::Outside)).for_each(|it| *it = Fate::LeftOut);
        }
        site
    };
    let sites = names.into_iter().map(site).collect();
    let has_exemptions =
        namespaces.plugin.iter().any(|it| !it.exempt_usernames.is_unset() || !it.exempt_runtime_classes.is_unset());
    Plan { rules, sites, has_exemptions }
}

impl Namespace {
    fn narrow(&self, scope: &Scope) -> Scope {
        for_pods(scope, Some((&self.name, self.labels.as_ref())))
    }

    /// `None` if that differs from Pod to Pod, or is not known.
    fn is_in(&self, scope: &Scope) -> Option<bool> {
        let scope = self.narrow(scope);
        if scope.is_certainly_empty() { Some(false) } else { (!scope).is_certainly_empty().then_some(true) }
    }

    /// What lets some or all of its Pods off a rule.
    fn exemption<'s>(&self, rule: &'s Study) -> Option<&'s Decline> {
        rule.reach.exemptions.iter().find(|(scope, _)| self.is_in(scope) != Some(false)).map(|(_, cause)| cause)
    }

    /// The mode that a rule needs, if it applies.
    fn mode(&self, rule: &Study) -> Result<Option<usize>, Decline> {
        let reach = &rule.reach;
        let is_unknown = |scope: &Scope| self.labels.is_none() && self.narrow(scope) == Scope::Unknown;
        match (self.is_in(&reach.applies), self.is_in(&reach.enforced)) {
            _ if self.is_in(&reach.skipped) == Some(true) => Ok(None),
            (Some(false), _) => Ok(None),
            _ if let Some(obstacle) = self.obstacle => Err(Decline::new(obstacle)),
            (Some(true), Some(is_enforced)) => Ok(Some(if is_enforced { ENFORCE } else { AUDIT })),
            _ if is_unknown(&reach.applies) || is_unknown(&reach.enforced) => {
                Err(Decline::new("it goes by the labels of a Namespace that is not declared"))
            }
            _ => Err(match self.exemption(rule) {
                Some(cause) => Decline::new(format!("labels can't express {}", cause.reason)).at(cause.span),
                None => Decline::new("it matches only some Pods, and labels are for all Pods of a namespace"),
            }),
        }
    }
}

impl Site {
    fn new(namespace: Namespace, rules: &[&Study], server: u32) -> Site {
        let modes: Vec<_> = rules.iter().map(|rule| namespace.mode(rule)).collect();
        let needing = |mode| -> Vec<&Study> {
            rules.iter().zip(&modes).filter(|(_, it)| it.as_ref().ok() == Some(&Some(mode))).map(|it| *it.0).collect()
        };
        let (enforced, audited, existing) = (needing(ENFORCE), needing(AUDIT), namespace.existing);
        // A level is not enforced on Pods that are let off one of its checks, unless they have to meet it as it is.
        let whole_levels = enforced.iter().filter_map(|it| it.reach.standard.and(it.behaviour.lowest_level()));
        let in_force = whole_levels.chain(existing[ENFORCE].map(|it| it.level)).max();
        let exempting =
            rules.iter().filter_map(|it| Some((it.behaviour.lowest_level()?, it, namespace.exemption(it)?)));
        let barrier = exempting.filter(|(level, ..)| Some(*level) > in_force).min_by_key(|(level, ..)| *level);
        let choose = |rules: &[&Study], floor: Option<Standard>, barred: Option<Level>| {
            let is_allowed = |it: &Standard| {
                floor.is_none_or(|floor| it.level >= floor.level && it.is_as_strict_as(floor, server))
                    && barred.is_none_or(|barred| it.level < barred)
            };
            let covered = |it: &Standard| rules.iter().filter(|rule| rule.behaviour.is_covered_by(*it)).count();
            let allowed = floor.into_iter().chain(candidates(server).filter(is_allowed));
            allowed.min_by_key(|it| Reverse(covered(it))).filter(|it| covered(it) > 0)
        };
        let enforce = choose(&enforced, existing[ENFORCE], barrier.map(|(level, ..)| level));
        // Without a label of its own, `warn` follows `enforce`.
        let warned = existing[WARN].or(enforce).or(existing[ENFORCE]);
        let labels = [enforce, choose(&audited, existing[AUDIT], None), choose(&audited, warned, None)];
        let fate = |(rule, mode): (&&Study, Result<Option<usize>, Decline>)| {
            let mode = match mode {
                Ok(Some(mode)) => mode,
                Ok(None) => return Fate::Outside,
                Err(decline) => return Fate::Stays(decline, None),
            };
            let barrier =
                barrier.filter(|(level, ..)| mode == ENFORCE && Some(*level) <= rule.behaviour.lowest_level());
            match (labels[mode].or(existing[mode]), barrier) {
                (Some(standard), _) if rule.behaviour.is_covered_by(standard) => Fate::Replaced(mode),
                (None, None) => Fate::Stays(Decline::new("no level covers it"), None),
                (_, Some((level, other, cause))) => {
                    let (other, cause) = (code(other.name()), &cause.reason);
                    let reason = format!("the level `{level}` would deny Pods that {other} lets off through {cause}");
                    Fate::Stays(Decline::new(reason), None)
                }
                (Some(standard), None) => {
                    let why = match existing[mode] {
                        Some(_) => "the best that weakens no level there",
                        None => "which covers the most rules",
                    };
                    Fate::Stays(Decline::new(format!("`{standard}`, {why}, does not cover it")), Some(standard))
                }
            }
        };
        let fates = rules.iter().zip(modes.iter().cloned()).map(fate).collect();
        Site { namespace, labels, fates }
    }
}

impl Study {
    /// As `policy/rule`.
    pub fn name(&self) -> String {
        let rule = self.alone.root().at("spec.rules").items().first().and_then(|rule| rule.get("name").as_str());
        format!("{}/{}", self.alone.written_name(), rule.unwrap_or_default())
    }
}
