use std::collections::BTreeSet;

use super::add_ons::{self, Trial};
use super::{exclude_by_selector, last_excluded, request_in};
use crate::checks::Context;
use crate::kube::names::{KUBE_SYSTEM, NODES_GROUP};
use crate::kube::{Kind, Operation, WORKLOAD_KINDS};
use crate::lang::Glob;
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::kyverno::{DEFAULT_SKIPPED_NAMESPACES, Filter, Form, Rule};
use crate::model::pod_security::Level;
use crate::model::selector::Selector;
use crate::model::{Document, Family, Object};
use crate::project::{Engine, Gate};
use crate::scope::{Attribute, Bag, Scope, Test};
use crate::source::words::{and_list, code};
use crate::source::{Edit, Fix, Safety, SourceFile, Text};
use crate::yaml::edit::{self, New};

/// A namespace that no policy names, standing for the add-ons that a repository does not show.
const UNLISTED: &str = "x-unlisted-system";

pub fn missing_system_namespace_exclude(context: &mut Context) {
    match &context.document.object {
        Object::KyvernoPolicy(policy) if !policy.namespaced.is_no() => {}
        Object::CelPolicy(policy) if policy.namespaced => {}
        _ if let Some(settings) = PodSecurityConfiguration::of(&context.document.object) => {
            pod_security_default(context, &settings)
        }
        Object::Namespace(namespace) => {
            let is_kube_system = context.document.meta.name.as_str() == Some(KUBE_SYSTEM);
            if let Some(level) =
                namespace.enforce.known().filter(|level| is_kube_system && level.value > Level::Privileged)
            {
                context
                    .report(
                        level.span,
                        format!(
                            "`{}` is enforced in kube-system, so kube-proxy and the CNI can't start their Pods",
                            level.value
                        ),
                    )
                    .help("enforce `privileged` here, and keep the stricter level for the `audit` and `warn` labels");
            }
        }
        _ => blocking_gates(context),
    }
}

/// One gate, with what lets requests past it.
struct Blocker<'a> {
    gate: &'a Gate<'a>,
    kinds: Vec<&'static Kind>,
    exempt: Vec<std::borrow::Cow<'a, Scope>>,
}

impl Blocker<'_> {
    /// Whether it can deny a workload in a namespace. A pattern stands for some namespace that fits it.
    fn blocks(&self, context: &Context, namespace: &str, skipped: &Scope) -> bool {
        [Operation::Create, Operation::Update].into_iter().any(|it| self.denies(context, it, namespace, skipped))
    }

    fn denies(&self, context: &Context, operation: Operation, namespace: &str, skipped: &Scope) -> bool {
        let namespace = namespace.replace(['*', '?'], "x");
        self.kinds.iter().any(|kind| {
            let request = request_in(context.project, kind, operation, &namespace);
            self.gate.matched.can_contain(&request).is_yes()
                && self.gate.denying.can_contain(&request).is_yes()
                && skipped.contains(&request).is_no()
                && self.exempt.iter().all(|exempt| exempt.can_miss(&request).is_yes())
        })
    }
}

/// The workload kinds that a gate may deny somewhere.
fn workloads(gate: &Gate) -> Vec<&'static Kind> {
    if gate.denying == Scope::Nothing {
        return Vec::new();
    }
    WORKLOAD_KINDS.into_iter().filter_map(Kind::built_in).filter(|kind| gate.matched.may_concern(kind)).collect()
}

fn blocking_gates(context: &mut Context) {
    let gates = context.gates();
    let blockers: Vec<Blocker> = (gates.iter().map(|gate| (gate, workloads(gate))))
        .filter(|(_, kinds)| !kinds.is_empty())
        .map(|(gate, kinds)| {
            let rule = gate.rule.map(|rule| (rule, gate.name.unwrap_or_default()));
            let exempt =
                context.project.exemptions(context.document, rule).into_iter().map(|(_, scope)| scope).collect();
            Blocker { gate, kinds, exempt }
        })
        .collect();
    let Some(engine) = blockers.first().map(|blocker| blocker.gate.engine) else { return };
    let config = &context.settings.config;
    // Whoever deploys a workload may be in any group, but is no node.
    let of_nodes = |test: &Test| matches!(test, Test::Has(Bag::Groups, group, _) if group.as_str() == NODES_GROUP);
    let skipped = context.project.skipped_by(engine, config).replace(&|test| of_nodes(test).then_some(Scope::Nothing));
    let namespaces: BTreeSet<&str> =
        context.project.system_namespaces(config).iter().map(Text::as_str).chain(engine.namespace(config)).collect();
    // An install that skips more than the chart does shows that somebody has seen to the system namespaces there.
    let is_default = |name: &str| DEFAULT_SKIPPED_NAMESPACES.contains(&name) || Some(name) == engine.namespace(config);
    let is_install_tended = skipped.tests().into_iter().any(|test| {
        matches!(test, Test::Is(Attribute::Namespace, name) if !is_default(name.as_str()) && !name.as_str().is_empty())
    });

    let (mut offenders, mut is_pressing) = (Vec::new(), false);
    for blocker in &blockers {
        let reached: Vec<&str> =
            namespaces.iter().copied().filter(|name| blocker.blocks(context, name, &skipped)).collect();
        let is_unscoped = || {
            let is_kyverno = engine == Engine::Kyverno && !is_install_tended;
            is_kyverno
                && blocker.blocks(context, KUBE_SYSTEM, &Scope::Nothing)
                && blocker.blocks(context, UNLISTED, &skipped)
        };
        if !reached.is_empty() || is_unscoped() {
            is_pressing |= !reached.is_empty() || blocker.denies(context, Operation::Create, UNLISTED, &skipped);
            offenders.push((blocker, reached));
        }
    }
    report(context, engine, &offenders, is_pressing);
}

/// It is not pressing if it reaches no known namespace, and keeps no workload from starting.
fn report(context: &mut Context, engine: Engine, offenders: &[(&Blocker, Vec<&str>)], is_pressing: bool) {
    let gates = || offenders.iter().map(|(blocker, _)| blocker.gate);
    let Some(first) = gates().next() else { return };
    let reached: BTreeSet<&str> = offenders.iter().flat_map(|(_, reached)| reached).copied().collect();
    let listed = and_list(reached.iter().map(code));
    let message = match engine {
        _ if reached.is_empty() => {
            "this policy can block workloads in system namespaces: Kyverno's install skips kube-system, \
            but not the namespace of a CNI, storage driver or other add-on that runs elsewhere"
                .to_owned()
        }
        Engine::Kyverno => {
            format!("this policy can block workloads in {listed}, which Kyverno's install does not skip")
        }
        Engine::ApiServer => format!(
            "this policy can block workloads in {listed}: the API server exempts no namespace from admission policies"
        ),
        Engine::Webhook => format!("while this webhook is down, no workload that it matches can start in {listed}"),
        Engine::Gatekeeper => {
            format!("this constraint can block workloads in {listed}, which Gatekeeper does not skip")
        }
    };
    let help = match engine {
        _ if reached.is_empty() => "exclude kube-system and the namespaces that your nodes depend on; \
            list those under `system-namespaces` in lint.toml to have them checked"
            .to_owned(),
        Engine::Gatekeeper => format!("add {listed} to `match.excludedNamespaces`"),
        _ if first.rule.is_some() => format!("add {listed} to `exclude.any[].resources.namespaces`"),
        _ => format!("add a `namespaceSelector` that has {listed} in a `NotIn` on `kubernetes.io/metadata.name`"),
    };
    // Somebody who has listed several namespaces has most likely seen to the add-ons, and left kube-system to the install.
    let listed_namespaces = |gate: &Gate| {
        gate.matched.tests().into_iter().filter(|test| matches!(test, Test::Is(Attribute::Namespace, _))).count()
    };
    let is_tended = reached.is_empty() && gates().all(|gate| listed_namespaces(gate) >= 3);
    let tried: Vec<(&Gate, &Kind)> =
        offenders.iter().filter_map(|(it, _)| Some((it.gate, *it.kinds.first()?))).collect();
    let somewhere = reached.first().unwrap_or(&UNLISTED).replace(['*', '?'], "x");
    let trial = (is_pressing && !is_tended).then(|| add_ons::try_on(context, &tried, &somewhere));
    let (document, file) = (context.document, context.file());
    let to_exclude: Vec<&str> = if reached.is_empty() { vec![KUBE_SYSTEM] } else { reached.into_iter().collect() };
    let mut edits: Vec<Option<Edit>> = gates().map(|gate| exclusion(file, gate, &to_exclude)).collect();
    edits.dedup();
    let fix = Fix::of(Safety::Unsafe, format!("exclude {}", and_list(&to_exclude)), edits);
    let finding = context
        .report(first.span, message)
        .help(help)
        .fix(fix)
        .identified_by(to_exclude.join(","))
        .advice_if(matches!(trial, None | Some(Trial::Admitted)));
    if let Some(Trial::Denied(kind)) = trial {
        finding.label(format!("this denies a typical add-on's {kind}"));
    }
    if let Some(selector) = first.node.entry("namespaceSelector").filter(|entry| entry.value.is_map()) {
        finding.related(document.locate(selector.key.span), "this does not keep it out");
        if let Some(last) = last_excluded(&Selector::read(&selector.value)) {
            finding.related(document.locate(last), "add it after this");
        }
    }
    for gate in gates().take(10) {
        match gate.binding {
            Some(binding) => finding
                .related(binding.locate(binding.root().at("spec.validationActions").span), "this binding denies there"),
            None if gate.span != first.span => finding.related(document.locate(gate.span), "so can this"),
            None => finding,
        };
    }
}

fn exclusion(file: &SourceFile, gate: &Gate, namespaces: &[&str]) -> Option<Edit> {
    let names = || namespaces.iter().map(|name| New::text(*name)).collect();
    match (gate.rule, gate.engine) {
        (Some(rule), _) => rule_exclusion(file, rule, namespaces),
        (None, Engine::Gatekeeper) => edit::append(file, gate.node, &["match", "excludedNamespaces"], names()),
        // Selectors have no wildcards.
        _ if namespaces.iter().any(|name| Glob::has_wildcard(name)) => None,
        (None, Engine::Webhook) => exclude_by_selector(file, gate.node, &[], namespaces),
        (None, _) => exclude_by_selector(file, gate.node, &["matchConstraints"], namespaces),
    }
}

fn rule_exclusion(file: &SourceFile, rule: &Rule, namespaces: &[&str]) -> Option<Edit> {
    let is_by_namespace_alone = |filter: &&Filter| {
        filter.node.entries().len() == 1
            && filter.node.get("resources").entries().len() == 1
            && !filter.namespaces.is_empty()
    };
    let resources = New::map([("resources", New::map([("namespaces", New::texts(namespaces.iter().copied()))]))]);
    match (rule.excludes.form, rule.excludes.filters.iter().find(is_by_namespace_alone)) {
        (Form::All, _) => None,
        (_, Some(filter)) => {
            let missing = namespaces.iter().filter(|name| filter.namespaces.find(name).is_none());
            edit::append(
                file,
                &filter.node,
                &["resources", "namespaces"],
                missing.map(|name| New::text(*name)).collect(),
            )
        }
        (Form::Direct, None) if !rule.excludes.filters.is_unset() => None,
        // Kyverno refuses `exclude.any` beside a direct `match.resources`.
        (Form::Direct, None) if rule.matches.form == Form::Direct => {
            edit::insert(file, &rule.node, &["exclude"], resources)
        }
        _ => edit::append(file, &rule.node, &["exclude", "any"], vec![resources]),
    }
}

fn pod_security_default(context: &mut Context, settings: &PodSecurityConfiguration) {
    let Some(level) = settings.enforce.known().filter(|level| level.value > Level::Privileged) else { return };
    let is_reached = |name: &&Text| {
        let has_own_level =
            |document: &&Document| matches!(&document.object, Object::Namespace(it) if !it.enforce.is_absent());
        !Glob::has_wildcard(name)
            && settings.exempt_namespaces.holds(name).is_no()
            && !context.project.definitions(&Family::Namespace, name).iter().any(has_own_level)
    };
    let namespaces = context.project.system_namespaces(&context.settings.config);
    // The policy engines meet the restricted level.
    let is_privileged = |name: &&Text| !matches!(name.as_str(), "kyverno" | "gatekeeper-system");
    let reached: Vec<&Text> = namespaces.iter().filter(is_privileged).filter(is_reached).collect();
    if reached.is_empty() {
        return;
    }
    let listed = and_list(reached.iter().map(code));
    let edit = edit::append(
        context.file(),
        &settings.node,
        &["exemptions", "namespaces"],
        reached.iter().map(|name| New::text(name.as_str())).collect(),
    );
    context
        .report(
            level.span,
            format!(
                "`{}` is enforced in {listed} too, where node agents such as kube-proxy need privileges",
                level.value
            ),
        )
        .help(format!("add {listed} to `exemptions.namespaces`"))
        .fix(Fix::of(Safety::Unsafe, format!("exempt {}", and_list(&reached)), [edit]));
}
