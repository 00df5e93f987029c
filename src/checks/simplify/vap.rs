//! Rules that the converter turns into a short ValidatingAdmissionPolicy.

use crate::checks::Context;
use crate::convert::cel::{Checker, print};
use crate::convert::{Dialect, Draft, Job};
use crate::lang::cel::{Expr, ExprKind};
use crate::model::Object;
use crate::model::cel_policy::Flavor;
use crate::model::expression::Expression;
use crate::model::kyverno::{Check, Rule};

/// In nodes of CEL. A check of each container's security context has about a third of it.
const MAX_SIMPLE_SIZE: usize = 120;

pub fn replaceable_by_vap(context: &mut Context) {
    let (document, config) = (context.document, &context.settings.config);
    let job = Job { document, project: context.project, config, dialect: Dialect::Vap };
    if document.partial {
        return;
    }
    let candidates = match &document.object {
        Object::KyvernoPolicy(policy) => {
            let of_rule = |rule| {
                let validate = Rule::validate(rule).filter(|it| may_be_simple(rule, &it.check))?;
                let key = Check::KEYS.into_iter().find(|key| validate.node.entry(key).is_some())?;
                Some((validate.node.key_span(key), "rule", job.outline(policy, rule)?))
            };
            policy.rules.iter().filter_map(of_rule).collect()
        }
        Object::CelPolicy(policy)
            if policy.flavor == Flavor::Validating
                && policy.spec.at("autogen.validatingAdmissionPolicy").is_absent()
                && is_portable(&context.expressions()) =>
        {
            Vec::from_iter(
                job.outline_policy(policy).map(|draft| (policy.spec.key_span("validations"), "policy", draft)),
            )
        }
        _ => Vec::new(),
    };
    for (span, what, draft) in candidates {
        if draft.shape.params.is_none() && draft.validations.iter().all(|it| it.passes.size() <= MAX_SIMPLE_SIZE) {
            let message = format!(
                "this {what} needs no policy engine: a ValidatingAdmissionPolicy can check it inside the API server"
            );
            context
                .report(span, message)
                .help(format!("`admitlint convert --to vap` writes the policy{}", shown(&draft)));
        }
    }
}

/// What is left out here needs outside data, or has a rule of its own.
fn may_be_simple(rule: &Rule, check: &Check) -> bool {
    match check {
        Check::Cel(settings, program) => {
            let named = program.variables.iter().chain(rule.cel_preconditions.iter()).map(|it| &it.expression);
            let expressions: Vec<&Expression> =
                named.chain(program.validations.iter().map(|it| &it.expression)).collect();
            settings.get("generate").as_bool() != Some(true) && is_portable(&expressions)
        }
        Check::PodSecurity(_) | Check::Other | Check::Unread => false,
        _ => rule.context.is_unset(),
    }
}

fn shown(draft: &Draft) -> String {
    if draft.validations.iter().any(|validation| validation.passes.has_source()) {
        return ", with these expressions as they are".to_owned();
    }
    let (variables, validations) = draft.expressions();
    let lines = variables
        .iter()
        .map(|(name, cel)| format!("variables.{name} = {}", print(cel, Checker::None).replace('\n', "\n  ")));
    let lines = lines.chain(validations.iter().map(|[passes, _]| print(passes, Checker::None)));
    format!(", which checks\n{}", lines.collect::<Vec<_>>().join("\n"))
}

fn is_portable(expressions: &[&Expression]) -> bool {
    !expressions.is_empty() && expressions.iter().all(|it| is_portable_expression(it))
}

/// Whether an expression keeps to what every supported API server has.
fn is_portable_expression(expression: &Expression) -> bool {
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
    let mut bound = vec!["object", "oldObject", "request", "namespaceObject", "variables"];
    expression.tree().is_some_and(|tree| check(tree, &mut bound))
}
