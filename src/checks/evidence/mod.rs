//! Rules that hold policies and exceptions against the manifests of `--resources`.

mod resources;

use std::collections::BTreeMap;

pub use resources::{Evidence, Manifests};
use resources::{Member, Prepared, Reach, Sample, is_about_sending};

use super::Context;
use crate::eval::{Outcome, Policies, Verdict};
use crate::lang::jmespath::has_word;
use crate::model::kyverno::{self, copy_names};
use crate::model::{Document, Family, Object};
use crate::scope::{Attribute, Scope, Test};
use crate::source::words::count;
use crate::source::{Span, Text};

/// A Kyverno rule, or a whole policy of another dialect.
struct Part<'a> {
    rule: Option<&'a kyverno::Rule>,
    span: Span,
    scope: Scope,
}

impl Part<'_> {
    fn name(&self) -> Option<&str> {
        self.rule?.name.as_str()
    }

    fn gave(&self, verdict: &Verdict) -> bool {
        self.name().is_none_or(|name| verdict.rule == name || copy_names(name).contains(&verdict.rule))
    }

    fn noun(&self) -> &'static str {
        if self.rule.is_some() { "rule" } else { "policy" }
    }
}

fn evidence<'a>(context: &Context<'a>) -> Option<&'a Prepared> {
    Some(context.settings.evidence.as_ref().filter(|_| !context.document.partial)?.prepared(context.settings))
}

fn parts<'a>(context: &Context<'a>, document: &'a Document) -> Vec<Part<'a>> {
    let whole = |scope| vec![Part { rule: None, span: document.name_span(), scope }];
    let home = |is_namespaced: bool| match document.meta.namespace.as_str().filter(|_| is_namespaced) {
        Some(namespace) => Scope::equals(Attribute::Namespace, namespace),
        None => Scope::Everything,
    };
    match &document.object {
        Object::KyvernoPolicy(policy) => {
            let part = |rule: &'a kyverno::Rule| Part {
                rule: Some(rule),
                span: rule.name.span().unwrap_or(rule.node.span),
                scope: policy.selected_by(rule).intersect(home(policy.namespaced.is_yes())),
            };
            policy.rules.iter().map(part).collect()
        }
        Object::CelPolicy(policy) if policy.json_mode.is_default(false).is_yes() => {
            let bindings = context.project.bindings(document);
            let bound = Scope::any(bindings.iter().map(|binding| match &binding.object {
                Object::Binding(binding) => binding.resources.narrowing(),
                _ => Scope::Everything,
            }));
            let bound = if bindings.is_empty() { home(policy.namespaced) } else { bound };
            whole(policy.constraints.scope().intersect(bound))
        }
        Object::Constraint(constraint) => whole(constraint.matched()),
        _ => Vec::new(),
    }
}

fn members(samples: &[Sample]) -> impl Iterator<Item = &Member> {
    samples.iter().flat_map(|sample| &sample.members)
}

pub fn rule_matches_no_resource(context: &mut Context) {
    let Some(Prepared { samples, .. }) = evidence(context) else { return };
    for part in parts(context, context.document) {
        let reach = Reach::of(part.scope.clone());
        if !members(samples).any(|member| reach.may_hold(member)) {
            context
                .report(part.span, format!("this {} matches none of the {}", part.noun(), given(samples)))
                .help("check its kinds, namespaces and selectors, or add a manifest that it is meant for");
        }
    }
}

fn given(samples: &[Sample]) -> String {
    format!("resources ({} given)", samples.len())
}

pub fn exceptions_exempt_most(context: &mut Context) {
    let (Some(Prepared { samples, cluster }), Some(symbol)) = (evidence(context), context.document.definition()) else {
        return;
    };
    let (document, name) = (context.document, context.document.written_name());
    let mut documents = context.project.references(&symbol.family, name);
    documents.retain(|exception| {
        matches!(exception.object, Object::Exception(_) | Object::CelException(_))
            && context
                .project
                .nearest_definitions(exception, &symbol.family, name)
                .iter()
                .any(|it| std::ptr::eq(*it, document))
    });
    if documents.is_empty() {
        return;
    }
    documents.push(document);
    let Ok(policies) = Policies::load(&documents, cluster) else { return };
    let judge =
        |sample: &Sample| sample.members.iter().flat_map(|it| policies.evaluate(&it.admission, cluster)).collect();
    let verdicts: Vec<Vec<Verdict>> = samples.iter().map(judge).collect();
    let limit = usize::from(context.settings.config.exceptions.max_exempt_percent);
    for part in parts(context, document) {
        let reach = Reach::of(part.scope.clone());
        let (mut matched, mut exempt, mut by_exception) = (0, 0, BTreeMap::new());
        for (sample, verdicts) in samples.iter().zip(&verdicts) {
            let verdict = verdicts.iter().find(|verdict| part.gave(verdict));
            matched += usize::from(verdict.is_some() || sample.members.iter().any(|it| reach.may_hold(it)));
            let exceptions = verdict.map_or(&[][..], |verdict| &verdict.exceptions);
            exempt += usize::from(!exceptions.is_empty());
            for &exception in exceptions {
                by_exception.entry((exception.file.path(), exception.name_span())).or_insert((exception, 0)).1 += 1;
            }
        }
        if exempt * 100 > matched * limit {
            let (all, noun) = (count(matched, "resource"), part.noun());
            let finding =
                context.report(part.span, format!("exceptions exempt {exempt} of the {all} that this {noun} matches"));
            finding.help(format!("narrow the exceptions, or change the {noun} to one that workloads can meet"));
            for (exception, total) in by_exception.into_values() {
                finding.related(exception.locate(exception.name_span()), format!("exempts {total}"));
            }
        }
    }
}

/// The policies that an exception names, each with the parts that it lifts. `None` unless all of them are known.
fn lifted<'a>(context: &Context<'a>) -> Option<Vec<(&'a Document, Vec<Part<'a>>)>> {
    let document = context.document;
    let named: Vec<_> = match &document.object {
        Object::Exception(exception) if exception.entries.complete => (exception.entries.iter())
            .map(|entry| Some((Family::KyvernoPolicy, entry.policy_name()?.1, Some(entry))))
            .collect::<Option<_>>()?,
        Object::CelException(exception) if exception.policies.complete => (exception.policies.iter())
            .map(|it| Some((Family::CelPolicy(it.kind.as_str()?.into()), it.name.as_str()?, None)))
            .collect::<Option<_>>()?,
        _ => return None,
    };
    let mut lifted = Vec::new();
    for (family, name, entry) in named {
        let policies = context.project.definitions(&family, name);
        if policies.is_empty() {
            return None;
        }
        for policy in policies {
            let mut parts = parts(context, policy);
            parts.retain(|part| {
                let (Some(entry), Some(name)) = (entry, part.name()) else { return true };
                copy_names(name).iter().chain([&Text::from(name)]).any(|it| !entry.names_rule(it).is_no())
            });
            lifted.push(
                Some((policy, parts)).filter(|(policy, parts)| !parts.is_empty() && policy.root().is_fully_known())?,
            );
        }
    }
    Some(lifted).filter(|it| !it.is_empty())
}

/// Whether it may give another verdict for another requester or another old object.
fn reads_more_than_the_object(document: &Document) -> bool {
    const WORDS: [&str; 7] = [
        "oldObject",
        "userInfo",
        "serviceAccountName",
        "serviceAccountNamespace",
        "roles",
        "clusterRoles",
        "subResource",
    ];
    document
        .root()
        .get("spec")
        .any(&mut |node| node.as_str().is_some_and(|text| WORDS.iter().any(|it| has_word(text, it))))
}

pub fn unused_exception(context: &mut Context) {
    let document = context.document;
    let (scope, waives_in_part) = match &document.object {
        Object::Exception(exception) => (exception.scope.clone(), !exception.pod_security.is_unset()),
        Object::CelException(exception) => (exception.conditions.conditions_scope(), !exception.waives_in_part.is_no()),
        _ => return,
    };
    let Some(Prepared { samples, cluster }) = evidence(context) else { return };
    let is_plain = |test: &&Test| !is_about_sending(test) || matches!(test, Test::Is(Attribute::Subresource, _));
    let tells_by_itself =
        !waives_in_part && scope.tests().iter().all(is_plain) && !reads_more_than_the_object(document);
    let reach = Reach::of(scope);
    let covered = samples.iter().flat_map(|sample| sample.members.iter().map(move |member| (sample, member)));
    let covered: Vec<_> = covered.filter(|(_, member)| reach.may_hold(member)).collect();
    let mut complying = None;
    if !covered.is_empty() {
        let Some(lifted) = lifted(context) else { return };
        for (policy, parts) in lifted {
            let (Ok(alone), Ok(excepted)) =
                (Policies::load(&[policy], cluster), Policies::load(&[policy, document], cluster))
            else {
                return;
            };
            let reaches: Vec<Reach> = parts.iter().map(|part| Reach::of(part.scope.clone())).collect();
            for (sample, member) in &covered {
                let judged = |policies: &Policies<'_>, part: &Part| -> Vec<(Outcome, bool)> {
                    let verdicts = member.requests(cluster).into_iter().flat_map(|it| policies.evaluate(&it, cluster));
                    verdicts
                        .filter(|it| part.gave(it))
                        .map(|it| (it.finish.outcome, it.exceptions.is_empty()))
                        .collect()
                };
                for (part, _) in parts.iter().zip(&reaches).filter(|(_, reach)| reach.may_hold(member)) {
                    let (before, after) = (judged(&alone, part), judged(&excepted, part));
                    let worst = before.iter().map(|(outcome, _)| *outcome).max();
                    let is_untouched = tells_by_itself && member.is_exact() && before == after;
                    match worst.filter(|_| !reads_more_than_the_object(policy)) {
                        Some(Outcome::Pass | Outcome::Fail) if is_untouched => {}
                        Some(Outcome::Pass) => complying = complying.or(Some(sample)),
                        // Conditions may read a name or a namespace that is made up here.
                        Some(Outcome::Skip) if member.is_exact() => complying = complying.or(Some(sample)),
                        _ => return,
                    }
                }
            }
        }
    }
    let help = "remove it, unless it is for a resource that was not given";
    match complying {
        None => context.report(document.name_span(), format!("this exception exempts none of the {}", given(samples))),
        Some(sample) => context
            .report(
                document.name_span(),
                "this exception is no longer needed: the resources that it exempts all comply",
            )
            .related(sample.location.clone(), "this one complies"),
    }
    .help(help);
}
