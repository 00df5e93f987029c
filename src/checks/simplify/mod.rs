//! Rules that need no policy engine.

mod pattern_to_cel;

use super::Context;
use crate::convert::{Dialect, Job};
use crate::kube::{Kind, Table};
use crate::lang::cel::{Expr, ExprKind};
use crate::model::Object;
use crate::model::cel_policy::Flavor;
use crate::model::expression::{Expression, Program};
use crate::model::kyverno::{Check, Policy, Rule, Validate};
use crate::yaml::Node;

const CARRY_OVER: &str =
    "a ValidatingAdmissionPolicy has no autogen, exceptions or skipped namespaces, so carry those over too";

/// The validate rules whose verdict rests on the object alone.
fn plain_rules(policy: &Policy) -> impl Iterator<Item = (&Rule, &Validate)> {
    let is_plain = |rule: &&Rule| {
        let mut filters = rule.filters();
        let has_variables = rule.validate().is_some_and(|it| {
            it.node.any(&mut |node| node.as_str().is_some_and(|text| text.contains("{{") || text.contains("$(")))
        });
        rule.context.is_unset()
            && rule.preconditions.node.is_absent()
            && rule.matches.node.is_fully_known()
            && rule.excludes.node.is_fully_known()
            && filters.all(|filter| filter.roles.is_unset() && filter.cluster_roles.is_unset())
            && !has_variables
    };
    let runs_all = policy.admission.is_default(true).is_yes() && policy.stops_at_first_rule.is_default(false).is_yes();
    policy.rules.iter().filter(move |_| runs_all).filter(is_plain).filter_map(|rule| Some((rule, rule.validate()?)))
}

pub fn replaceable_by_vap(context: &mut Context) {
    match &context.document.object {
        _ if context.document.partial => {}
        Object::KyvernoPolicy(policy) => {
            for (rule, validate) in plain_rules(policy) {
                let (key, help) = match &validate.check {
                    Check::Pattern(pattern) => match translation(rule, pattern) {
                        Some(cel) => ("pattern", format!("in CEL: `{cel}`\n{CARRY_OVER}")),
                        None => continue,
                    },
                    Check::Cel(cel, program) if is_portable(program) && cel.get("generate").as_bool() != Some(true) => {
                        ("cel", format!("its expressions can be used as they are; {CARRY_OVER}"))
                    }
                    _ => continue,
                };
                let message =
                    "this rule needs no policy engine: a ValidatingAdmissionPolicy can check it inside the API server";
                context.report(validate.node.key_span(key), message).help(help);
            }
        }
        Object::CelPolicy(policy) if policy.flavor == Flavor::Validating && policy.runs_at_admission().is_yes() => {
            let is_generated = !policy.spec.at("autogen.validatingAdmissionPolicy").is_absent();
            let conditions = policy.conditions.complete
                && policy.conditions.iter().all(|it| is_portable_expression(&it.expression, &[]));
            if !is_generated && conditions && is_portable(&policy.program) {
                let message = "this policy needs no policy engine: a ValidatingAdmissionPolicy can check it inside the API server";
                context
                    .report(policy.spec.key_span("validations"), message)
                    .help(format!("its expressions can be used as they are; {CARRY_OVER}"));
            }
        }
        _ => {}
    }
}

/// The CEL for a pattern, if it is the same for each kind that the rule matches.
fn translation(rule: &Rule, pattern: &Node) -> Option<String> {
    let mut translations = rule.matches.kinds().map(|selector| {
        let kind = Kind::built_in(selector.kind.as_str())
            .filter(|kind| selector.fits(kind) && selector.subresource.as_str().is_empty())?;
        pattern_to_cel::translate(pattern, Table::kubernetes().schema(kind))
    });
    let first = translations.next()??;
    translations.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

fn is_portable(program: &Program) -> bool {
    let variables = program.variables.iter().map(|variable| &variable.expression);
    let validations = program.validations.iter().flat_map(|it| [&it.expression, &it.message_expression]);
    let mut expressions = variables.chain(validations).filter(|expression| !expression.node.is_absent());
    program.variables.complete
        && program.validations.complete
        && !program.validations.is_empty()
        && expressions.all(|expression| is_portable_expression(expression, &["variables", "params"]))
}

/// Whether an expression keeps to what every supported API server has.
fn is_portable_expression(expression: &Expression, more_variables: &[&str]) -> bool {
    const MACROS: [&str; 5] = ["all", "exists", "exists_one", "map", "filter"];
    const FUNCTIONS: [&str; 14] = [
        "has",
        "size",
        "contains",
        "startsWith",
        "endsWith",
        "matches",
        "split",
        "join",
        "lowerAscii",
        "int",
        "string",
        "quantity",
        "isLessThan",
        "isGreaterThan",
    ];
    fn check<'a>(expression: &'a Expr, bound: &mut Vec<&'a str>) -> bool {
        match &expression.kind {
            ExprKind::Ident(name) => bound.contains(&name.as_str()),
            ExprKind::Call { target: Some(target), function, arguments } if MACROS.contains(&function.as_str()) => {
                let [variable, body] = &arguments[..] else { return false };
                let is_target_portable = check(target, bound);
                bound.push(variable.as_ident().unwrap_or_default());
                let is_body_portable = check(body, bound);
                bound.pop();
                is_target_portable && is_body_portable
            }
            // Kyverno also accepts `orValue` on a value that is not optional.
            ExprKind::Call { target: Some(target), function, .. }
                if function.value == "orValue" && !target.is_optional() =>
            {
                false
            }
            ExprKind::Call { function, .. }
                if function.value != "orValue" && !FUNCTIONS.contains(&function.as_str()) =>
            {
                false
            }
            _ => expression.children().all(|child| check(child, bound)),
        }
    }
    let mut bound = [&["object", "oldObject", "request", "namespaceObject"], more_variables].concat();
    expression.tree().is_some_and(|tree| check(tree, &mut bound))
}

pub fn replaceable_by_psa(context: &mut Context) {
    let document = context.document;
    let (Object::KyvernoPolicy(policy), false) = (&document.object, document.partial) else { return };
    let job = Job { document, project: context.project, config: &context.settings.config, dialect: Dialect::Vap };
    for rule in policy.rules.iter() {
        let Some(labels) = job.labels_for(policy, rule) else { continue };
        let labels: String = labels.lines().map(|line| format!("\n  {line}")).collect();
        context
            .report(rule.node.get("validate").key_span("podSecurity"), "this rule needs no policy engine: Pod Security Admission applies the same standard from namespace labels")
            .help(format!("`admitlint convert --to psa` labels each namespace that the rule covers:{labels}\nlabels cover no future namespace, and reject Pods but not their controllers"));
    }
}
