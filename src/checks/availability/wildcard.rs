use crate::checks::Context;
use crate::kube::{Kind, Operation, Table, Type};
use crate::lang::cel::Expr;
use crate::lang::pattern::Key;
use crate::lang::{Glob, jmespath};
use crate::model::cel_policy::CelPolicy;
use crate::model::expression::Program;
use crate::model::field::{Field, Names};
use crate::model::gatekeeper::{Constraint, ConstraintTemplate, Rego};
use crate::model::kyverno::{Body, Check, Filter, Form, Patch, Policy, Rule};
use crate::model::resources::{FailurePolicy, MatchResources, split_resource};
use crate::model::webhook::Webhook;
use crate::model::{Document, Family, Object};
use crate::scope::{Request, Scope};
use crate::source::words::{and_list, code, or_list};
use crate::source::{Finding, Severity, Span};
use crate::yaml::Node;

/// A place that takes in every kind of some groups, or of all groups if none is listed.
struct Wildcard {
    span: Span,
    groups: Vec<String>,
}

/// Keys that lead from an object to a field that a policy reads.
type FieldPath = Vec<String>;

pub fn wildcard_kind(context: &mut Context) {
    match &context.document.object {
        Object::KyvernoPolicy(policy) if policy.admission.is_default(true).is_yes() => {
            for rule in policy.rules.iter() {
                for wildcard in in_rule(rule) {
                    report_in_rule(context, policy, rule, &wildcard);
                }
            }
        }
        Object::CelPolicy(policy)
            if policy.runs_at_admission().is_yes() && !is_narrowed_by_bindings(context, policy) =>
        {
            let cost = match policy.flavor.is_native() {
                true if policy.failure_policy.is_default(FailurePolicy::Fail).is_yes() => {
                    "the API server evaluates it on each of those requests, and with `failurePolicy: Fail` an error on a kind that lacks a field denies the request".to_owned()
                }
                true => "the API server evaluates it on each of those requests".to_owned(),
                false => webhook_cost("Kyverno's webhook", &policy.failure_policy),
            };
            for wildcard in in_resources(&policy.constraints) {
                let paths = program_paths(&policy.program);
                let is_meant = is_guard(context, policy, &paths)
                    || !policy.flavor.is_native() && is_opt_in(&called_for(context, policy));
                report(context, &wildcard, &cost, &paths).advice_if(is_meant);
            }
        }
        Object::Webhooks(configuration) => {
            // Its constraints choose the kinds, and are checked for that.
            let is_gatekeepers = |webhook: &&Webhook| {
                matches!(webhook.name.as_str(), Some("validation.gatekeeper.sh" | "mutation.gatekeeper.sh"))
            };
            for webhook in configuration.webhooks.iter().filter(|webhook| !is_gatekeepers(webhook)) {
                for wildcard in in_resources(&webhook.resources) {
                    let called = webhook.resources.filters().intersect(webhook.conditions.conditions_scope());
                    report(context, &wildcard, &webhook_cost("the webhook", &webhook.failure_policy), &[])
                        .advice_if(is_opt_in(&called));
                }
            }
        }
        Object::Constraint(constraint) => {
            let cost = "its template adds to the latency of Gatekeeper's webhook on each of those requests, and where that webhook has `failurePolicy: Fail` a timeout denies them";
            for wildcard in in_constraint(context, constraint) {
                let is_meant =
                    constraint.kinds.is_unset() && (constraint.denies().is_no() || template_tests_kind(context));
                report(context, &wildcard, cost, &[]).advice_if(is_meant);
            }
        }
        _ => {}
    }
}

fn report_in_rule(context: &mut Context, policy: &Policy, rule: &Rule, wildcard: &Wildcard) {
    let (document, cost) = (context.document, webhook_cost("Kyverno's webhook", &policy.failure_policy));
    let finding = report(context, wildcard, &cost, &rule_paths(rule));
    if is_opt_in(&policy.webhook_conditions.conditions_scope()) {
        finding.severity(Severity::Advice);
        return;
    }
    let in_filter = |filter: &Filter| {
        let narrowing = |node: &Node, keys: &[&str]| keys.iter().find_map(|key| Some(node.entry(key)?.key.span));
        narrowing(filter.node.get("resources"), &["namespaces", "names", "selector"])
            .or_else(|| narrowing(&filter.node, &["subjects"]))
    };
    let filter = rule.matches.filters.iter().find(|filter| filter.node.span.contains(wildcard.span));
    if let Some(span) = filter.and_then(in_filter) {
        finding
            .related(document.locate(span), "Kyverno tests this only after the API server has called it")
            .help("name the kinds, or repeat that test in `webhookConfiguration.matchConditions`");
    }
}

/// What Kyverno's webhook for a policy is told to filter by. It gets the selectors from 1.17 on.
fn called_for(context: &Context, policy: &CelPolicy) -> Scope {
    let has_selectors = context.settings.config.targets.kyverno_minor() >= 17;
    let selected = if has_selectors { policy.constraints.filters() } else { Scope::Everything };
    selected.intersect(policy.conditions.conditions_scope())
}

/// Whether the API server calls the webhook for no request that lacks a label, a name or a user of its choosing.
fn is_opt_in(called: &Scope) -> bool {
    let Some(kind) = Kind::built_in("ConfigMap") else { return false };
    [Operation::Create, Operation::Update]
        .iter()
        .all(|it| called.can_contain(&Request::new(kind, *it, "x-any")).is_no())
}

fn webhook_cost(webhook: &str, failure_policy: &Field<FailurePolicy>) -> String {
    let on_timeout = match failure_policy {
        Field::Absent => ", and with the default `failurePolicy: Fail` a timeout denies it",
        Field::Known(policy) if policy.value == FailurePolicy::Fail => {
            ", and with `failurePolicy: Fail` a timeout denies it"
        }
        _ => "",
    };
    format!("each such request pays the latency of {webhook}{on_timeout}")
}

fn in_rule(rule: &Rule) -> Vec<Wildcard> {
    let wildcards = |filter: &Filter| -> Vec<Wildcard> {
        let open = filter.kinds.iter().filter(|kind| kind.kind.fits_every_name() && kind.subresource.matches(""));
        open.map(|kind| Wildcard {
            span: kind.span,
            groups: (!kind.group.is_universal()).then(|| kind.group.to_string()).into_iter().collect(),
        })
        .collect()
    };
    let filters = &rule.matches.filters;
    let is_narrowed =
        !filters.complete || filters.iter().any(|filter| !filter.kinds.is_unset() && wildcards(filter).is_empty());
    if rule.matches.form == Form::All && is_narrowed {
        Vec::new()
    } else {
        filters.iter().flat_map(wildcards).collect()
    }
}

fn listed_groups(groups: &Names) -> Vec<String> {
    if groups.find("*").is_some() { Vec::new() } else { groups.texts().map(str::to_owned).collect() }
}

fn in_resources(resources: &MatchResources) -> Vec<Wildcard> {
    let rules = resources.rules.iter().filter(|rule| !rule.groups.is_empty() && rule.names.is_unset());
    rules
        .filter_map(|rule| {
            let all = rule.resources.iter().find(|resource| matches!(split_resource(resource), ("*", "" | "*")))?;
            Some(Wildcard { span: all.span, groups: listed_groups(&rule.groups) })
        })
        .collect()
}

/// A policy may match everything and leave it to its bindings to choose the kinds.
fn is_narrowed_by_bindings(context: &Context, policy: &CelPolicy) -> bool {
    policy.flavor.is_native()
        && !in_resources(&policy.constraints).is_empty()
        && is_bound_only(context, |it| !it.rules.is_unset() && in_resources(it).is_empty())
}

/// Whether the policy has bindings, and each matches in this way.
fn is_bound_only(context: &Context, test: impl Fn(&MatchResources) -> bool) -> bool {
    let passes = |document: &&Document| matches!(&document.object, Object::Binding(it) if test(&it.resources));
    let bindings = context.project.bindings(context.document);
    !bindings.is_empty() && bindings.iter().all(passes)
}

/// An admission policy that guards some objects of any kind. No webhook is called for it, and no kind lacks its fields.
fn is_guard(context: &Context, policy: &CelPolicy, paths: &[FieldPath]) -> bool {
    let selects = |it: &MatchResources| !it.object_selector.is_unset() || !it.namespace_selector.is_unset();
    policy.flavor.is_native()
        && paths.iter().filter_map(|path| path.first()).all(|key| matches!(&**key, "metadata" | "kind" | "apiVersion"))
        && (!policy.conditions.is_empty() || selects(&policy.constraints) || is_bound_only(context, selects))
}

/// Such a template picks its own kinds, and is done at once with the others.
fn template_tests_kind(context: &Context) -> bool {
    let document = context.document;
    let templates = context.project.nearest_definitions(document, &Family::ConstraintKind, &document.header.kind);
    let picks_kinds = |template: &ConstraintTemplate| template.rego.as_ref().and_then(Rego::kinds).is_some();
    templates.iter().any(|it| matches!(&it.object, Object::ConstraintTemplate(template) if picks_kinds(template)))
}

fn in_constraint(context: &Context, constraint: &Constraint) -> Vec<Wildcard> {
    if constraint.kinds.is_unset() {
        let span = constraint.spec.entry("match").map_or(context.document.name_span(), |entry| entry.key.span);
        return vec![Wildcard { span, groups: Vec::new() }];
    }
    let entries = constraint.kinds.iter().filter(|entry| entry.groups.complete);
    entries
        .filter_map(|entry| {
            let span =
                entry.kinds.find("*").map(|all| all.span).or(entry.kinds.is_unset().then_some(entry.node.span))?;
            Some(Wildcard { span, groups: listed_groups(&entry.groups) })
        })
        .collect()
}

fn report<'c>(context: &'c mut Context, wildcard: &Wildcard, cost: &str, paths: &[FieldPath]) -> &'c mut Finding {
    let in_groups =
        |group: &str| wildcard.groups.is_empty() || wildcard.groups.iter().any(|it| Glob::new(it).matches(group));
    let built_in = || Table::kubernetes().kinds().iter().filter(|kind| in_groups(&kind.group));
    let what = match &wildcard.groups[..] {
        [] => "every kind".to_owned(),
        groups => format!(
            "every kind of {}",
            and_list(groups.iter().map(|it| if it.is_empty() { "the core group".into() } else { code(it) }))
        ),
    };
    let mut fitting: Vec<&str> = built_in()
        .filter(|kind| paths.iter().all(|path| has_path(kind, path)))
        .map(|kind| kind.name.as_str())
        .collect();
    fitting.sort_unstable();
    fitting.dedup();
    let help = match fitting.len() {
        1..=8 if !paths.is_empty() => {
            format!("name the kinds: the fields that it reads fit {}", or_list(fitting.iter().map(code)))
        }
        _ => "name the kinds that it is meant for".to_owned(),
    };
    // An operator's webhook for all of its own kinds is ordinary.
    let is_own_group = built_in().next().is_none();
    context.report(wildcard.span, format!("this matches {what}: {cost}")).advice_if(is_own_group).help(help)
}

fn has_path(kind: &Kind, path: &[String]) -> bool {
    let mut schema = Table::kubernetes().schema(kind);
    for key in path {
        while let Type::List(item) = schema.kind() {
            schema = item;
        }
        match schema.child(key) {
            Some(child) => schema = child,
            None => return false,
        }
    }
    true
}

fn rule_paths(rule: &Rule) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    match &rule.body {
        Body::Validate(validate) => match &validate.check {
            Check::Pattern(pattern) | Check::AnyPattern(pattern) => pattern_paths(pattern, &mut Vec::new(), &mut paths),
            Check::Cel(_, program) => paths = program_paths(program),
            Check::PodSecurity(_) => paths.push(vec!["spec".into(), "containers".into()]),
            _ => {}
        },
        Body::Mutate(mutate) => {
            if let Patch::StrategicMerge(patch) = &mutate.patch {
                pattern_paths(patch, &mut Vec::new(), &mut paths);
            }
        }
        _ => {}
    }
    rule.node.walk(&mut |node| {
        let after_object = node.as_str().into_iter().flat_map(|text| text.split("request.object.").skip(1));
        paths.extend(after_object.filter_map(|text| {
            let end = text.find(|it: char| !it.is_ascii_alphanumeric() && it != '.').unwrap_or(text.len());
            let ast = jmespath::parse(text[..end].trim_end_matches('.')).ok()?;
            Some(jmespath::field_path(&ast)?.into_iter().map(str::to_owned).collect())
        }));
    });
    paths
}

fn pattern_paths(pattern: &Node, path: &mut FieldPath, paths: &mut Vec<FieldPath>) {
    pattern.items().iter().for_each(|item| pattern_paths(item, path, paths));
    for entry in pattern.entries() {
        path.push(Key::parse(&entry.key).name.to_owned());
        paths.push(path.clone());
        pattern_paths(&entry.value, path, paths);
        path.pop();
    }
}

fn program_paths(program: &Program) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    let expressions =
        program.variables.iter().map(|it| &it.expression).chain(program.validations.iter().map(|it| &it.expression));
    for tree in expressions.filter_map(|expression| expression.tree()) {
        tree.walk(&mut |part: &Expr| {
            if let Some(["object" | "oldObject", path @ ..]) = part.path().as_deref() {
                paths.push(path.iter().map(|key| (*key).to_owned()).collect());
            }
        });
    }
    paths
}
