//! Writes a plan out, and says what follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::behaviour::{creates_pod, objects};
use super::hardening::can_exist;
use super::plan::{AUDIT, ENFORCE, Fate, Plan, Site};
use super::{Labelling, Rule, Studied, Study};
use crate::convert::Decline;
use crate::convert::psa::candidates;
use crate::eval::Cluster;
use crate::kube::pod_security::{CONTROLS, Level, Standard, inspect};
use crate::model::Document;
use crate::project::Manifest;
use crate::rewrite::{Rewrite, remainder};
use crate::source::words::{and_list, code, count};
use crate::source::{Finding, Location, Severity, SourceFile};
use crate::witness::{self, Extras, Generated, Side};
use crate::yaml::to_yaml;

const LOST: &str = "\
What is lost:
  - A namespace that is created later, or that is not listed here, is not covered until it has the labels too.
  - Only Pods are rejected. A Deployment or another controller is accepted with a warning, and then starts no Pods.
  - Nothing scans what is running or writes PolicyReports, and the rules' messages are gone.
  - A change to an image checks the whole Pod again, even one that was in violation before.
  - Whoever may label a namespace may lift its level.";

pub fn report(policies: &[Studied], plan: &Plan, cluster: &Cluster, unnamed: &[Location]) -> Labelling {
    let labelled = plan.sites.iter().filter(|site| site.labels.iter().any(Option::is_some));
    let namespace = |site: &Site| Rewrite {
        name: format!("namespace-{}", site.namespace.name),
        yaml: to_yaml(&site.namespace.labelled(site.labels)),
        ..Rewrite::default()
    };
    let mut rewrites: Vec<Rewrite> = labelled.map(namespace).collect();
    let (has_labels, mut deletable, mut pods) = (!rewrites.is_empty(), Vec::new(), 0);
    for policy in policies {
        let mut rewrite = Rewrite { name: policy.document.written_name().to_owned(), ..Rewrite::default() };
        let mut replaced = Vec::new();
        for (index, rule) in policy.rules.iter().enumerate() {
            let remarks = remarks(&policy.document, rule, plan, cluster.kubernetes());
            let is_declined = remarks.iter().any(|it| it.severity == Severity::Error);
            if let Some(study) = rule.study.as_ref().ok().filter(|_| !is_declined) {
                (rewrite.converted, pods) = (rewrite.converted + 1, pods + study.behaviour.pods);
                replaced.extend(remarks.iter().all(|it| it.severity == Severity::Advice).then_some(index));
            }
            rewrite.declined += usize::from(is_declined);
            rewrite.remarks.extend(remarks);
        }
        let name = policy.document.written_name();
        match replaced.len() {
            0 => {}
            all if all == policy.rules.len() => deletable.push(format!("the policy {}", code(name))),
            _ => {
                let rules = replaced.iter().map(|index| code(&policy.rules[*index].name));
                deletable.extend(rules.map(|rule| format!("the rule {rule} of {}", code(name))));
                rewrite.yaml = remainder::text(&policy.document, &replaced);
            }
        }
        rewrites.push(rewrite);
    }
    let unlabelled = |place: &Location| {
        let message =
            "this Namespace gets no labels, because a template or a kustomization decides its name".to_owned();
        let help =
            Some("give the Namespaces as they are deployed with --resources, or name each with --namespace".to_owned());
        Finding { help, ..Finding::new("note", Severity::Warning, place.clone(), message) }
    };
    let remarks: Vec<Finding> = unnamed.iter().filter(|_| has_labels).map(unlabelled).collect();
    let also = if remarks.is_empty() { "" } else { " and each Namespace that a warning names has them too" };
    rewrites.extend((!remarks.is_empty()).then(|| Rewrite { remarks, ..Rewrite::default() }));
    let mut summary = Vec::new();
    summary.extend((pods > 0).then(|| {
        let pods = count(pods, "Pod");
        format!(
            "They were run on {pods}, templates included. The labels object wherever they do, unless a note says otherwise."
        )
    }));
    summary.extend(section(&format!("Once the labels are in place{also}, these can be deleted:"), deletable));
    summary.extend(escalations(plan).into_iter().chain(additions(plan, cluster)));
    let exempted = "\n  - The admission plugin's configuration exempts some users or runtime classes from every level.";
    summary.extend(has_labels.then(|| [LOST, if plan.has_exemptions { exempted } else { "" }].concat()));
    Labelling { rewrites, summary, lacks_namespaces: plan.sites.is_empty() && !plan.rules.is_empty() }
}

fn section(heading: &str, items: Vec<String>) -> Option<String> {
    (!items.is_empty()).then(|| items.iter().fold(heading.to_owned(), |text, item| format!("{text}\n  - {item}")))
}

/// An error if it is not replaced in some namespace, and a warning if it applies in one that was not asked for.
fn remarks(document: &Document, rule: &Rule, plan: &Plan, server: u32) -> Vec<Finding> {
    let name = code(&rule.name);
    let remark = |severity, span, message, help| {
        let kind = if severity == Severity::Error { "declined" } else { "note" };
        Finding { help, ..Finding::new(kind, severity, document.locate(span), message) }
    };
    let declined = |decline: &Decline, place: &str, witness| {
        let message = format!("{name} is not converted{place}, because {}", decline.reason);
        remark(Severity::Error, decline.clone().at(rule.span).span, message, witness)
    };
    let study = match &rule.study {
        Ok(study) => study,
        Err(decline) => return vec![declined(decline, "", None)],
    };
    let witness = |standard: Standard| study.behaviour.gap(standard).map(|gap| gap.describe(&code(standard)));
    let Some(index) = plan.rules.iter().position(|it| std::ptr::eq(*it, study)) else {
        let (decline, standard) = uncovered(study, server);
        return vec![declined(&decline, "", standard.and_then(witness))];
    };
    let (mut stays, mut left_out, mut is_replaced) = (BTreeMap::new(), Vec::new(), false);
    for site in &plan.sites {
        let namespace = code(&site.namespace.name);
        match &site.fates[index] {
            Fate::Outside => {}
            Fate::LeftOut => left_out.push(namespace),
            Fate::Replaced(_) => is_replaced = true,
            Fate::Stays(decline, standard) => {
                stays.entry(&decline.reason).or_insert((decline, *standard, Vec::new())).2.push(namespace)
            }
        }
    }
    let stays = stays.into_values();
    let mut all: Vec<Finding> = stays
        .map(|(decline, standard, names)| {
            declined(decline, &format!(" for {}", and_list(names)), standard.and_then(witness))
        })
        .collect();
    if !is_replaced {
        let decline = Decline::new("it applies in none of the namespaces");
        all.extend(all.is_empty().then(|| declined(&decline, "", None)));
        return all;
    }
    all.extend((!left_out.is_empty()).then(|| {
        let message = format!("{name} is still needed for {}, which `--namespace` leaves out", and_list(left_out));
        remark(Severity::Warning, rule.span, message, None)
    }));
    all.extend(study.behaviour.accident.as_ref().map(|gap| {
        let message =
            format!("{name} objects to an empty annotation, which the standards admit as they do a missing one");
        remark(Severity::Advice, rule.span, message, Some(gap.describe("every version")))
    }));
    all.extend(study.reach.standard.filter(|it| it.level == Level::Privileged).map(|_| {
        let message = "Kyverno runs the checks of `restricted` for the level `privileged`, and so do the labels";
        remark(Severity::Advice, rule.span, message.to_owned(), None)
    }));
    all
}

/// Why no standard covers a rule, and the standard to show a witness for.
fn uncovered(study: &Study, server: u32) -> (Decline, Option<Standard>) {
    let Some(own) = study.reach.standard else {
        let strictest = candidates(server).last();
        return (Decline::new("it objects to Pods that every level of Pod Security admits"), strictest);
    };
    let level = if own.level == Level::Baseline { own.level } else { Level::Restricted };
    let labelled = Standard { level, version: own.version.min(server) };
    let missed = own.in_kyverno().filter(|(control, version)| !labelled.implies(control, *version));
    let names: BTreeSet<String> = missed.map(|(control, _)| code(control.name)).collect();
    let reason = format!(
        "Kyverno also checks {}, which `{labelled}` does not, and no version that the server has covers the whole rule",
        and_list(names)
    );
    (Decline::new(reason), Some(labelled))
}

/// A level is enforced whole, even for one rule under Enforce among many under Audit.
fn escalations(plan: &Plan) -> Option<String> {
    let escalates = |site: &&Site| {
        let enforced =
            site.labels[ENFORCE].filter(|it| Some(it.level) > site.namespace.existing[ENFORCE].map(|it| it.level));
        plan.rules.iter().zip(&site.fates).any(|(rule, fate)| {
            matches!(fate, Fate::Replaced(AUDIT)) && rule.behaviour.lowest_level() <= enforced.map(|it| it.level)
        })
    };
    let places: Vec<String> = plan.sites.iter().filter(escalates).map(|site| code(&site.namespace.name)).collect();
    (!places.is_empty()).then(|| {
        format!("In {}, the `enforce` label denies Pods that rules under Audit only report.", and_list(places))
    })
}

/// A mode, its standard, and the indices of the rules that it replaces.
type Takeover = (usize, Standard, Vec<usize>);

/// For each label with the rules that it replaces, what it objects to in Pods that those rules admit.
fn additions(plan: &Plan, cluster: &Cluster) -> Vec<String> {
    let mut groups: Vec<(Takeover, Vec<&Site>)> = Vec::new();
    for (site, mode) in plan.sites.iter().flat_map(|site| [(site, ENFORCE), (site, AUDIT)]) {
        let Some(standard) = site.labels[mode].filter(|it| Some(*it) != site.namespace.existing[mode]) else {
            continue;
        };
        // What is denied need not be reported too.
        let is_replaced = |index: &usize| matches!(site.fates[*index], Fate::Replaced(own) if own <= mode);
        let key = (mode, standard, (0..plan.rules.len()).filter(is_replaced).collect());
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, sites)) => sites.push(site),
            None => groups.push((key, vec![site])),
        }
    }
    let paragraph = |((mode, standard, rules), sites): (Takeover, Vec<&Site>)| {
        let rules: Vec<&Study> = rules.into_iter().map(|index| plan.rules[index]).collect();
        let places = and_list(sites.iter().map(|site| code(&site.namespace.name)));
        let (verb, which) = if mode == ENFORCE { ("denies", "under Enforce ") } else { ("reports", "") };
        let heading = format!("In {places}, `{standard}` also {verb} Pods that the rules {which}admit, for:");
        section(&heading, further_controls(&rules, standard, sites[0], cluster))
    };
    groups.into_iter().filter_map(paragraph).collect()
}

fn further_controls(rules: &[&Study], standard: Standard, site: &Site, cluster: &Cluster) -> Vec<String> {
    let version = standard.version.min(cluster.kubernetes());
    let in_full = |study: &&Study| {
        let has = |own: Standard, id| own.in_kyverno().any(|(it, at)| it.id == id && at <= version);
        study.reach.standard.is_some_and(|own| standard.level.controls(version).all(|control| has(own, control.id)))
    };
    if rules.iter().any(in_full) {
        return Vec::new();
    }
    let (object, mut cluster) = (site.namespace.labelled([Some(standard), None, None]), cluster.clone());
    cluster.add(&object);
    let manifest = Manifest::sniff(Arc::new(SourceFile::new("/rewrite/namespace.yaml", to_yaml(&object))));
    let labelled = manifest.iter().flat_map(|it| &it.parsed().documents).map(Arc::as_ref);
    let documents: Vec<&Document> = rules.iter().map(|study| &study.alone).chain(labelled).collect();
    let mut fields: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let visit = |Generated { request, admission, verdicts, .. }: Generated| {
        let of_rules: Vec<_> = verdicts.iter().filter(|it| it.policy.header.kind != "Namespace").cloned().collect();
        let is_there = admission.namespace == site.namespace.name && can_exist(admission.object.get("spec"));
        if creates_pod(request) && is_there && !objects(&of_rules, true) {
            for violation in inspect(&admission.object, standard.level, version).violations {
                fields.entry(violation.control.id).or_default().insert(violation.restriction.path);
            }
        }
    };
    let searched = witness::generate(Side { documents: &documents, cluster: &cluster }, &Extras::default(), visit);
    let found = CONTROLS.iter().filter_map(|control| Some((control.name, fields.get(control.id)?)));
    let lines = found.map(|(name, paths)| format!("{name}: {}", and_list(paths.iter().map(code))));
    lines.chain(searched.err().map(|error| format!("more that could not be found: {}", error.message))).collect()
}
