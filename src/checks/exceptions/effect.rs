//! Exceptions that exempt nothing, or only half of a workload.

use crate::checks::Context;
use crate::checks::references::policies_of;
use crate::kube::POD_CONTROLLERS;
use crate::kube::pod_security::{CONTROLS, Level};
use crate::lang::Glob;
use crate::model::cel_policy::CelException;
use crate::model::kyverno::{Check, Exception, ExceptionEntry, Form, Policy, Rule, copy_names};
use crate::model::{Document, Family, Object};
use crate::scope::{Attribute, Scope, Test};
use crate::source::words::{and_list, code};
use crate::source::{Fix, Safety, Severity, Text};
use crate::yaml::Node;
use crate::yaml::edit::{self, New};

pub fn misses_autogen_rule(context: &mut Context) {
    let Object::Exception(exception) = &context.document.object else { return };
    for entry in exception.entries.iter().filter(|entry| entry.rules.complete) {
        let copies = policies_of(context, entry);
        // With several copies of the policy, the name must be missing for each.
        let missing_in = |(_, policy): &(_, &Policy)| {
            let named = policy.rules.iter().filter(|rule| {
                rule.validate().is_some() && rule.name.as_str().is_some_and(|name| entry.names_rule(name).is_yes())
            });
            let copies = named.flat_map(|rule| policy.autogen.copies(rule).into_iter().map(move |copy| (rule, copy)));
            let missed = copies.filter_map(|(rule, copy)| {
                let name = copy.name.clone().filter(|name| {
                    exception
                        .entries
                        .iter()
                        .filter(|it| it.policy.as_str() == entry.policy.as_str())
                        .all(|it| it.names_rule(name).is_no())
                })?;
                // A default install does not look at ReplicaSets.
                let kind = exception
                    .matches
                    .kinds()
                    .find(|kind| kind.text != "ReplicaSet" && copy.kinds.contains(&kind.kind.as_str().into()))?;
                Some((name, kind, rule.name.span()?))
            });
            missed.collect::<Vec<_>>()
        };
        let all: Vec<_> = copies.iter().map(missing_in).collect();
        let Some(missed) = all.first().filter(|_| exception.entries.complete && all.iter().all(|it| !it.is_empty()))
        else {
            continue;
        };
        let (names, (_, kind, rule)) = (and_list(missed.iter().map(|(name, ..)| code(name))), &missed[0]);
        let edit = edit::append(
            context.file(),
            &entry.node,
            &["ruleNames"],
            missed.iter().map(|(name, ..)| New::text(name.as_str())).collect(),
        );
        let named = context.document.locate(kind.span);
        context
            .report(entry.rules.span, format!("this exception does not exempt the {} that it names", kind.kind))
            .label(format!("{}s are checked by `{}`", kind.kind, missed[0].0))
            .related(named, "named here")
            .related(copies[0].0.locate(*rule), "Kyverno copies this Pod rule for controllers")
            .help(format!("add {names} to `ruleNames`"))
            .fix(Fix::of(Safety::Unsafe, format!("add {names}"), [edit]));
    }
}

pub fn misses_pods(context: &mut Context) {
    let Object::Exception(exception) = &context.document.object else { return };
    let matching = &exception.matches;
    if matching.form == Form::All
        || !matching.node.is_fully_known()
        || matching.filters.iter().any(|filter| filter.kinds.is_empty())
    {
        return;
    }
    let Some(controller) = matching.kinds().find(|kind| POD_CONTROLLERS.contains(&kind.kind.as_str())) else { return };
    let with_pods: Vec<_> =
        matching.filters.iter().filter(|filter| filter.kinds.iter().any(|kind| kind.kind.matches("Pod"))).collect();
    let names_pod_rule = |entry: &ExceptionEntry| {
        let rules = policies_of(context, entry).into_iter().flat_map(|(_, policy)| policy.rules.iter());
        let is_named = |rule: &Rule| rule.name.as_str().is_some_and(|name| entry.names_rule(name).is_yes());
        rules.into_iter().any(|rule| is_named(rule) && rule.matches.kinds().any(|kind| kind.is_pod()))
    };
    let checks_jobs = |entry: &ExceptionEntry| {
        policies_of(context, entry).into_iter().any(|(_, policy)| {
            let named =
                policy.rules.iter().filter(|it| it.name.as_str().is_some_and(|name| entry.names_rule(name).is_yes()));
            named.flat_map(|rule| policy.autogen.copies(rule)).any(|copy| copy.kinds.contains(&"Job".into()))
        })
    };
    let names_only_copies = |entry: &&ExceptionEntry| {
        let others = || exception.entries.iter().filter(|it| it.policy.as_str() == entry.policy.as_str());
        let is_left_out = |policy: &Policy, rule: &Rule| {
            let mut copies = policy.autogen.copies(rule).into_iter().filter_map(|copy| copy.name);
            rule.name.as_str().is_some_and(|name| others().all(|it| it.names_rule(name).is_no()))
                && copies.any(|name| entry.names_rule(&name).is_yes())
        };
        let copies = policies_of(context, entry);
        !copies.is_empty() && copies.iter().all(|(_, policy)| policy.rules.iter().any(|rule| is_left_out(policy, rule)))
    };
    let only_copies = exception.entries.iter().find(names_only_copies).filter(|_| exception.entries.complete);
    let lacks_kind = with_pods.is_empty() && exception.entries.iter().any(names_pod_rule);
    if (only_copies.is_some() || lacks_kind) && has_companion_for_pods(context, exception) {
        return;
    }
    if let Some(entry) = only_copies {
        context
            .report(
                entry.rules.span,
                format!("this exempts the {}, but its Pods are checked by the rule itself", controller.kind),
            )
            .help("add the rule's own name beside the `autogen-` one");
    } else if lacks_kind {
        context
            .report(
                controller.span,
                format!("this exempts the {}, but the Pods that it creates are still denied", controller.kind),
            )
            .help("add Pod to `kinds`");
    } else if let Some(cron_job) = matching
        .kinds()
        .find(|it| it.text == "CronJob")
        .filter(|_| !matching.kinds().any(|it| it.kind.matches("Job")) && exception.entries.iter().any(checks_jobs))
    {
        context
            .report(cron_job.span, "this exempts the CronJob, but the Jobs that it creates are still denied")
            .help("add Job to `kinds`, and the `autogen-` rule to `ruleNames`");
    } else if let [filter] = with_pods[..] {
        let is_shared = filter.kinds.iter().any(|kind| kind.span == controller.span);
        if let Some(name) = filter.names.first().filter(|_| {
            is_shared
                && !filter
                    .names
                    .texts()
                    .any(|name| Glob::has_wildcard(name) || name.ends_with(|it: char| it.is_ascii_digit()))
        }) {
            context
                .report(
                    name.span,
                    format!("the Pods of a {} get a suffix to their name, so they are still denied", controller.kind),
                )
                .suggest(Some(format!("{}*", name.value)));
        }
    }
}

/// Whether another exception to the same policy is for Pods alone, in the same namespaces.
fn has_companion_for_pods(context: &Context, own: &Exception) -> bool {
    let is_beside_the_point = |test: &Test| !matches!(test, Test::Is(Attribute::Namespace, _));
    let namespaces = |it: &Exception| it.scope.replace(&|test| is_beside_the_point(test).then_some(Scope::Everything));
    let names = own.entries.iter().filter_map(|entry| Some(entry.policy_name()?.1));
    let others = names.flat_map(|name| context.project.references(&Family::KyvernoPolicy, name));
    others.take(256).any(|document| {
        let Object::Exception(other) = &document.object else { return false };
        !std::ptr::eq(document, context.document)
            && other.matches.kinds().all(|kind| kind.is_pod())
            && namespaces(other).intersect(namespaces(own)).is_empty().is_no()
    })
}

/// An exception whose conditions hold for nothing that its policies match.
fn ineffective_in_cel(context: &mut Context, exception: &CelException) {
    let (scope, kyverno) = (exception.conditions.conditions_scope(), context.settings.config.targets.kyverno);
    let is_apart = |document: &&Document| {
        matches!(&document.object, Object::CelPolicy(policy) if policy.has_autogen(kyverno.map(|it| it.minor)).is_no()
            && policy.runs_at_admission().is_yes()
            && policy.constraints.scope().intersect(scope.clone()).is_certainly_empty())
    };
    let copies = exception.policies.iter().map(|it| {
        let copies = context.project.definitions(&Family::CelPolicy(it.kind.as_str()?.into()), it.name.as_str()?);
        copies.first().copied().filter(|_| copies.iter().all(is_apart))
    });
    let apart = copies.collect::<Option<Vec<_>>>().filter(|_| exception.policies.complete && scope.is_empty().is_no());
    if let Some(policy) = apart.and_then(|all| all.first().copied()) {
        context
            .report(
                exception.conditions.span,
                "these conditions hold for nothing that its policies match, so it exempts nothing",
            )
            .related(policy.locate(policy.root().get("spec").key_span("matchConstraints")), "what the policy matches");
    }
}

pub fn ineffective_exception(context: &mut Context) {
    if let Object::CelException(exception) = &context.document.object {
        return ineffective_in_cel(context, exception);
    }
    let Object::Exception(exception) = &context.document.object else { return };
    let entries = exception.entries.iter().map(|entry| (entry, policies_of(context, entry)));
    let entries: Vec<_> = entries.collect();
    let named = || {
        entries.iter().flat_map(|(entry, copies)| {
            let rules = copies
                .iter()
                .flat_map(|(document, policy)| policy.rules.iter().map(move |rule| (*document, *policy, rule)));
            let is_named = |name: &str| {
                copy_names(name).iter().map(|it| it.as_str()).chain([name]).any(|it| !entry.names_rule(it).is_no())
            };
            rules.filter(move |(.., rule)| rule.name.as_str().is_none_or(is_named))
        })
    };
    let is_all_here = exception.entries.complete
        && entries.iter().all(|(_, copies)| !copies.is_empty() && copies.iter().all(|(_, it)| it.rules.complete));
    let Some((document, _, first)) = named().next().filter(|_| is_all_here) else { return };
    let is_apart = |(_, policy, rule): (_, &Policy, &Rule)| {
        policy.selected_by(rule).intersect(exception.scope.clone()).is_certainly_empty()
    };
    if named().all(is_apart) && exception.scope.is_empty().is_no() {
        let meets_without = |attribute: Attribute| {
            let freed = exception
                .scope
                .replace(&|test| matches!(test, Test::Is(it, _) if *it == attribute).then_some(Scope::Everything));
            named().any(|(_, policy, rule)| policy.selected_by(rule).intersect(freed.clone()).is_empty().is_no())
        };
        let causes = exception.matches.filters.first().map(|it| {
            [
                (Attribute::Namespace, it.namespaces.span),
                (Attribute::Name, it.names.span),
                (Attribute::Kind, it.kinds.span),
            ]
        });
        let cause =
            causes.into_iter().flatten().find(|(attribute, span)| !span.is_empty() && meets_without(*attribute));
        let cause = cause.map(|(_, span)| context.document.locate(span));
        let finding = context
            .report(
                exception.matches.key_span,
                "the rules that this exception names match nothing that it matches, so it exempts nothing",
            )
            .related(document.locate(first.matches.key_span), "what the rule matches");
        if let Some(cause) = cause {
            finding.related(cause, "this keeps the two apart");
        }
    } else if !exception.pod_security.is_empty()
        && named().all(|(.., rule)| {
            rule.validate().is_some_and(|it| !matches!(it.check, Check::PodSecurity(_) | Check::Unread))
        })
    {
        context
            .report(
                exception.spec.key_span("podSecurity"),
                "these are no `podSecurity` rules, so Kyverno passes over the controls and waives the rules whole",
            )
            .related(document.locate(first.node.key_span("validate")), "this rule");
    } else if named().all(|(.., rule)| rule.node.at("validate.podSecurity.level").as_str() == Some("baseline")) {
        let is_restricted = |name: &&Node| {
            let mut controls = CONTROLS.iter().filter(|it| name.as_str() == Some(it.name)).peekable();
            controls.peek().is_some() && controls.all(|it| it.level == Level::Restricted)
        };
        for name in exception.pod_security.iter().map(|it| it.get("controlName")).filter(is_restricted) {
            context
                .report(name.span, "the `baseline` level does not have this control, so waiving it changes nothing")
                .severity(Severity::Advice)
                .related(document.locate(first.node.at("validate.podSecurity.level").span), "the rule's level");
        }
    }
}

pub fn unknown_policy(context: &mut Context) {
    match &context.document.object {
        Object::Exception(exception) => exception.entries.iter().for_each(|entry| legacy_entry(context, entry)),
        Object::CelException(exception) => {
            for (name, kind) in exception.policies.iter().filter_map(|it| Some((it.name.known()?, it.kind.known()?))) {
                if matches!(kind.as_str(), "ClusterPolicy" | "Policy") {
                    context
                        .report(kind.span, "an exception of `policies.kyverno.io` has no effect on this kind")
                        .help("use a PolicyException of `kyverno.io/v2`");
                } else if Glob::has_wildcard(name) {
                    context
                        .report(name.span, "a policy's name has no wildcards here, so this exempts nothing")
                        .help("list each policy");
                } else if let Some(policy) = of_other_kind(context, kind, name) {
                    let (meant, fix) = (&policy.header.kind, context.respelling(kind.span, &policy.header.kind));
                    context
                        .report(kind.span, format!("`{}` is a {meant}, so this exempts nothing from it", name.value))
                        .severity(Severity::Warning)
                        .related(policy.locate(policy.name_span()), "this policy")
                        .suggest(Some(meant))
                        .fix(fix);
                }
            }
        }
        _ => {}
    }
}

fn cel_policy_named<'a>(context: &Context<'a>, name: &str) -> Option<&'a Document> {
    let mut kinds = ["ValidatingPolicy", "ImageValidatingPolicy", "MutatingPolicy"].into_iter();
    kinds.find_map(|kind| context.project.definitions(&Family::CelPolicy(kind.into()), name).pop())
}

/// The policy of this name, if none of that kind has it.
fn of_other_kind<'a>(context: &Context<'a>, kind: &Text, name: &str) -> Option<&'a Document> {
    let (project, family) = (context.project, Family::CelPolicy(kind.clone()));
    let other = project.definitions(&family, name).is_empty().then(|| cel_policy_named(context, name))?;
    other.filter(|_| !project.may_be_defined(&family, name))
}

fn legacy_entry(context: &mut Context, entry: &ExceptionEntry) {
    let (Some(written), Some((namespace, name))) = (entry.policy.known(), entry.policy_name()) else { return };
    if Glob::has_wildcard(written) {
        context
            .report(written.span, "`policyName` has no wildcards, so this exempts nothing")
            .help("add an entry for each policy");
        return;
    }
    let project = context.project;
    if !policies_of(context, entry).is_empty() || context.document.partial {
        return;
    }
    let namesakes = project.definitions(&Family::KyvernoPolicy, name);
    let has_rule = |document: &&Document| matches!(&document.object, Object::KyvernoPolicy(it) if it.rules.iter().any(|rule| rule.name.as_str() == Some(name)));
    let owner = entry.rules.texts().flat_map(|it| project.definitions(&Family::KyvernoPolicy, it)).find(has_rule);
    let in_cel = cel_policy_named(context, name);
    // Asked last, as it makes the finding depend on every policy of the project.
    if owner.or(in_cel).is_none() && namesakes.is_empty() || project.may_be_defined(&Family::KyvernoPolicy, name) {
        return;
    }
    if let Some(owner) = owner.filter(|_| namespace.is_none()) {
        context
            .report(written.span, "this names a rule, and `ruleNames` names its policy, so nothing is exempt")
            .severity(Severity::Warning)
            .related(owner.locate(owner.name_span()), "this policy")
            .help("swap the two");
        return;
    }
    let is_cluster_wide =
        |it: &&Document| matches!(&it.object, Object::KyvernoPolicy(policy) if policy.namespaced.is_no());
    if let Some(policy) = namesakes.iter().copied().find(is_cluster_wide) {
        let fix = context.respelling(written.span, name);
        context
            .report(written.span, "a ClusterPolicy is named without a namespace, so this exempts nothing from it")
            .severity(Severity::Warning)
            .related(policy.locate(policy.name_span()), "this policy")
            .suggest(Some(name))
            .fix(fix);
        return;
    }
    let namespaced = namesakes.first().copied().filter(|_| namespace.is_none());
    let Some(policy) = namespaced.or(in_cel) else {
        return;
    };
    // A ClusterPolicy of the same name could still be installed from elsewhere.
    let severity = if policy.file.path() == context.file().path() { Severity::Error } else { Severity::Warning };
    let meant = namespaced.and_then(|it| Some(format!("{}/{name}", it.meta.namespace.as_str()?)));
    let fix = meant.as_ref().and_then(|meant| context.respelling(written.span, meant));
    let (message, help) = match namespaced {
        Some(_) => (
            "a namespaced Policy must be named as `namespace/name`, so this exempts nothing",
            "put its namespace first",
        ),
        None => (
            "an exception of `kyverno.io` has no effect on the policies of `policies.kyverno.io`",
            "use a PolicyException of `policies.kyverno.io`",
        ),
    };
    context
        .report(written.span, message)
        .severity(severity)
        .related(policy.locate(policy.name_span()), "this policy")
        .help(help)
        .suggest(meant)
        .fix(fix);
}
