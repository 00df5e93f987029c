//! Names that lead nowhere.

use super::Context;
use crate::lang::Glob;
use crate::model::kyverno::{ExceptionEntry, Policy, copy_names};
use crate::model::{Document, Family, Object};
use crate::source::words::{closest, code, or_list};
use crate::source::{Fix, Safety, Severity, Text};
use crate::yaml::edit;

/// A repository with this many unbound policies offers them for others to bind.
const LIBRARY_SIZE: usize = 10;

/// Every copy of the policy that an exception's entry names.
pub fn policies_of<'a>(context: &Context<'a>, entry: &ExceptionEntry) -> Vec<(&'a Document, &'a Policy)> {
    let Some((namespace, name)) = entry.policy_name() else { return Vec::new() };
    let copies = context.project.definitions(&Family::KyvernoPolicy, name).into_iter();
    copies
        .filter_map(|document| match &document.object {
            Object::KyvernoPolicy(policy) => Some((document, &**policy)),
            _ => None,
        })
        .filter(|(document, policy)| match namespace {
            None => !policy.namespaced.is_yes(),
            Some(namespace) => {
                !policy.namespaced.is_no() && document.meta.namespace.as_str().is_none_or(|it| it == namespace)
            }
        })
        .collect()
}

pub fn exception_unknown_rule(context: &mut Context) {
    let Object::Exception(exception) = &context.document.object else { return };
    for entry in exception.entries.iter() {
        let copies = policies_of(context, entry);
        let (Some((first, policy)), Some((_, policy_name))) = (copies.first(), entry.policy_name()) else { continue };
        let rules = || copies.iter().flat_map(|(_, policy)| policy.rules.iter());
        if !copies.iter().all(|(_, policy)| {
            policy.rules.complete || policy.rules.iter().any(|it| it.node.conditional) && !policy.spec.get("rules").open
        }) || rules().any(|rule| rule.name.known().is_none())
        {
            continue;
        }
        let mut own: Vec<&str> = rules().filter_map(|rule| rule.name.as_str()).collect();
        own.sort_unstable();
        own.dedup();
        // A copy's name is harmless where autogen is off, and teams list it by habit.
        let known: Vec<Text> =
            own.iter().flat_map(|name| copy_names(name).into_iter().chain([Text::from(*name)])).collect();
        for item in entry.node.get("ruleNames").items() {
            let Some(name) = entry.rules.iter().find(|name| name.span == item.span) else { continue };
            if known.iter().any(|rule| Glob::new(name).matches(rule))
                || context.project.may_be_defined(&Family::KyvernoPolicy, policy_name)
            {
                continue;
            }
            let prefix = ["autogen-cronjob-", "autogen-"]
                .into_iter()
                .find(|prefix| name.starts_with(prefix))
                .unwrap_or_default();
            let only = if let [only] = own[..] { Some(only) } else { None };
            let meant =
                closest(&name[prefix.len()..], own.iter().copied()).or(only).map(|rule| format!("{prefix}{rule}"));
            let meant = meant.filter(|meant| entry.rules.find(meant).is_none());
            let help = match &meant {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if own.is_empty() => "remove it: the policy has no rules".to_owned(),
                None => format!("remove it, or name {}", or_list(own.iter().map(code))),
            };
            let fix = meant.and_then(|meant| {
                Fix::of(Safety::Unsafe, format!("name `{meant}`"), [edit::replace_text(item, &meant)])
            });
            context
                .report(
                    name.span,
                    format!("`{policy_name}` has no rule `{}`, so this name exempts nothing", name.value),
                )
                .related(first.locate(policy.spec.key_span("rules")), "the policy's rules")
                .help(help)
                .fix(fix);
        }
    }
}

pub fn policy_without_binding(context: &mut Context) {
    let document = context.document;
    let (Object::CelPolicy(policy), Some(name)) = (&document.object, document.meta.name.known()) else { return };
    let family = Family::CelPolicy(document.header.kind.clone());
    if !policy.flavor.is_native() || document.partial || !context.project.references(&family, name).is_empty() {
        return;
    }
    if !context.project.may_be_referred_to(&family, name) {
        let near = context.project.definitions_near(&family, name);
        let mut unbound = near.iter().filter(|(name, _)| context.project.references(&family, name).is_empty());
        let is_library = unbound.nth(LIBRARY_SIZE - 1).is_some();
        context
            .report(name.span, "no binding in this repository names this policy, and without one it does nothing")
            .advice_if(is_library)
            .help(format!("add a {}Binding with `policyName: {}`", document.header.kind, name.value));
    }
}

/// What the repository has to offer for a name that it certainly does not define.
struct Missing<'a> {
    /// A definition whose name this one misspells, and which nothing else uses.
    meant: Option<(&'a str, &'a Document)>,
    /// The repository keeps no such definitions at all, so they are likely installed from elsewhere.
    keeps_none: bool,
}

fn missing<'a>(context: &Context<'a>, family: &Family, name: &str) -> Option<Missing<'a>> {
    let project = context.project;
    if context.document.partial || !project.definitions(family, name).is_empty() || project.may_be_defined(family, name)
    {
        return None;
    }
    let all = project.definitions_near(family, name);
    let unused = all
        .iter()
        .map(|(name, _)| *name)
        .filter(|it| closest(name, [*it]).is_some())
        .filter(|it| it.eq_ignore_ascii_case(name) || project.references(family, it).is_empty());
    let meant = closest(name, unused).and_then(|meant| all.iter().find(|(name, _)| *name == meant).copied());
    Some(Missing { meant, keeps_none: all.is_empty() })
}

pub fn binding_without_policy(context: &mut Context) {
    let Object::Binding(binding) = &context.document.object else { return };
    let Some(name) = binding.policy_name.known() else { return };
    let Some(Missing { meant, .. }) = missing(context, &Family::CelPolicy(binding.policy_kind().into()), name) else {
        return;
    };
    let message = format!(
        "this repository has no {} `{}`, and a binding without its policy does nothing",
        binding.policy_kind(),
        name.value
    );
    let finding = context
        .report(name.span, message)
        .help("correct the name, or suppress this if the policy is installed from elsewhere");
    if let Some((meant, policy)) = meant {
        finding
            .related(policy.locate(policy.name_span()), "this policy has no binding")
            .help(format!("did you mean `{meant}`?"))
            .fix(Fix::of(
                Safety::Unsafe,
                format!("bind `{meant}`"),
                [edit::replace_text(binding.spec.get("policyName"), meant)],
            ));
    }
}

pub fn constraint_without_template(context: &mut Context) {
    let document = context.document;
    let (Object::Constraint(_), Some(kind)) = (&document.object, document.root().get("kind").as_str()) else { return };
    let Some(Missing { meant, keeps_none }) = missing(context, &Family::ConstraintKind, kind) else { return };
    let node = document.root().get("kind");
    let message = format!(
        "no ConstraintTemplate in this repository defines `{kind}`, and without one the API server refuses this constraint"
    );
    let finding = context
        .report(node.span, message)
        .severity(Severity::Warning)
        .advice_if(keeps_none)
        .help("add the template, or suppress this if it is installed from elsewhere");
    if let Some((meant, template)) = meant {
        // A template in the same file, or one that differs only in case, is certainly the one that is meant.
        if template.file.path() == document.file.path() || meant.eq_ignore_ascii_case(kind) {
            finding.severity(Severity::Error);
        }
        finding
            .related(template.locate(template.root().at("spec.crd.spec.names.kind").span), "this template's kind")
            .help(format!("did you mean `{meant}`?"))
            .fix(Fix::of(Safety::Unsafe, format!("use `{meant}`"), [edit::replace_text(node, meant)]));
    }
}
