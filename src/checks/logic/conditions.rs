//! Conditions that come out the same whatever the object is.

use super::bounds::{Bound, always_any, never_all};
use crate::checks::Context;
use crate::checks::gaps::items::counts_signatures;
use crate::lang::cel::{BinaryOperator, Expr, ExprKind, Literal};
use crate::lang::{Glob, jmespath};
use crate::model::Object;
use crate::model::cel_policy::CelPolicy;
use crate::model::kyverno::{Check, Condition, Conditions, Operator, Rule};
use crate::scope::{Attribute, Scope, Test};
use crate::source::{Severity, Span};
use crate::yaml::Node;

pub fn constant_condition(context: &mut Context) {
    crate::checks::paths::check(context);
    for rule in context.kyverno_rules() {
        rule.conditions().into_iter().for_each(|conditions| contradictions(context, conditions));
        if let Some(Check::Deny(conditions)) = rule.validate().map(|validate| &validate.check) {
            never_denies(context, rule, conditions);
        }
    }
    match &context.document.object {
        Object::ConstraintTemplate(template) => super::rego::check(context, template),
        Object::CelPolicy(policy) => repeated_condition(context, policy),
        _ => {}
    }
    for expression in context.expressions() {
        let Some(tree) = expression.tree() else { continue };
        tree.walk(&mut |part| {
            if let Some((span, message)) = constant(part, tree, expression.node.as_str().unwrap_or_default()) {
                let span = context.span_in(&expression.node, span);
                context.report(span, message);
            }
        });
    }
}

/// A validation that asks for what a match condition has already seen to.
fn repeated_condition(context: &mut Context, policy: &CelPolicy) {
    let is_same = |one: &Node, other: &Node| {
        one.as_str().zip(other.as_str()).is_some_and(|(one, other)| one.trim() == other.trim())
    };
    for node in policy.program.validations.iter().map(|it| &it.expression.node) {
        let mut conditions = policy.conditions.iter().map(|it| &it.expression.node);
        if let Some(condition) = conditions.find(|it| is_same(it, node) && it.as_str() != Some("true")) {
            let place = context.document.locate(node.span);
            context
                .report(condition.span, "this passes over every request that would fail a validation")
                .severity(Severity::Warning)
                .related(place, "the same test");
        }
    }
}

/// The key and the plain value of a test for equality.
fn equality(condition: &Condition, wanted: Operator) -> Option<(&str, &str)> {
    let value = condition
        .value
        .as_str()
        .filter(|it| !Glob::has_wildcard(it) && !it.contains("{{") && it.starts_with(char::is_alphabetic))?;
    Some((jmespath::sole_variable(condition.key.as_str()?)?, value))
        .filter(|_| condition.operator.known().is_some_and(|it| it.value == wanted))
}

/// The key of an ordering against a plain number, and its bound.
fn ordering(condition: &Condition) -> Option<(&str, Bound)> {
    let Operator::Ordered(order) = condition.operator.known()?.value else { return None };
    let bound = Bound::new(order, condition.value.as_int()? as f64);
    Some((jmespath::sole_variable(condition.key.as_str()?)?, bound))
}

/// Whether the bounds on some one value meet a test.
fn on_one_value<K: std::hash::Hash + Eq>(bounds: impl Iterator<Item = (K, Bound)>, test: fn(&[Bound]) -> bool) -> bool {
    let mut by_value: std::collections::HashMap<K, Vec<Bound>> = Default::default();
    bounds.for_each(|(key, bound)| by_value.entry(key).or_default().push(bound));
    by_value.values().any(|bounds| test(bounds))
}

fn contradictions(context: &mut Context, conditions: &Conditions) {
    if on_one_value(conditions.all.iter().filter_map(ordering), never_all) {
        context.report(conditions.all.span, "no number meets all these conditions").help("list them under `any`");
    }
    if let Some(any) = conditions.any.as_ref().filter(|any| on_one_value(any.iter().filter_map(ordering), always_any)) {
        context.report(any.span, "every number meets one of these conditions").help("list them under `all`");
    }
    for condition in conditions.iter() {
        let [key, value] = [&condition.key, &condition.value].map(|it| it.as_str().and_then(jmespath::sole_variable));
        if key.is_some() && key == value {
            context.report(condition.value.span, "this compares a value with itself").severity(Severity::Warning);
        }
    }
    let is_on_length = |key: &str| jmespath::parse(key).is_ok_and(|ast| jmespath::is_length(&ast));
    for condition in conditions
        .iter()
        .filter(|it| ordering(it).is_some_and(|(key, bound)| bound.for_counts().is_some() && is_on_length(key)))
    {
        context
            .report(condition.value.span, "a length is never negative, so this condition is the same for every object")
            .severity(Severity::Warning);
    }
    let lists = [
        (Some(&conditions.all), Operator::Equals, "never all hold", "any"),
        (conditions.any.as_ref(), Operator::NotEquals, "always hold for one of them", "all"),
    ];
    for (list, operator, outcome, other) in lists {
        let mut first_values = std::collections::HashMap::new();
        for (condition, (key, value)) in
            list.iter().flat_map(|it| it.iter()).filter_map(|it| Some((it, equality(it, operator)?)))
        {
            let (first, place) = *first_values.entry(key).or_insert((value, condition.value.span));
            if first != value {
                let place = context.document.locate(place);
                context
                    .report(
                        condition.value.span,
                        format!("one value can't be both `{first}` and `{value}`, so these conditions {outcome}"),
                    )
                    .related(place, "the same key")
                    .help(format!("list them under `{other}`"));
                break;
            }
        }
    }
}

fn never_denies(context: &mut Context, rule: &Rule, conditions: &Conditions) {
    let denying = conditions.scope(&rule.context);
    let is_explained = context
        .findings
        .iter()
        .any(|finding| rule.node.span.contains(finding.location.span) && finding.severity == Severity::Error);
    if is_explained || denying.tests().is_empty() && denying != Scope::Nothing {
        return;
    }
    let selected = context.kyverno_policy().map_or(Scope::Unknown, |policy| policy.selected_by(rule));
    let matched = selected.intersect(rule.preconditions_scope());
    if matched.clone().intersect(denying.clone()).is_certainly_empty() && matched.is_empty().is_no() {
        let is_by_operation = denying.tests().iter().any(|test| matches!(test, Test::Is(Attribute::Operation, _)));
        let mut operations =
            rule.matches.filters.iter().map(|filter| &filter.operations).filter(|it| is_by_operation && !it.is_empty());
        let place = context.document.locate(operations.next().map_or(rule.matches.key_span, |it| it.span));
        context
            .report(conditions.node.span, "no request that the rule matches meets these conditions, so it never denies")
            .related(place, "what it matches");
    }
}

fn constant(part: &Expr, whole: &Expr, text: &str) -> Option<(Span, &'static str)> {
    match &part.kind {
        ExprKind::Binary { operator: BinaryOperator::GreaterOrEqual, left, right }
            if right.kind == ExprKind::Literal(Literal::Int(0)) =>
        {
            let is_count = counts_signatures(left) || left.as_ident().is_some() && whole.any(&mut counts_signatures);
            is_count.then_some((
                part.span,
                "a count of signatures is never negative, so this holds for unsigned images too",
            ))
        }
        ExprKind::And(operands) if on_one_value(operands.iter().filter_map(cel_ordering), never_all) => {
            Some((part.span, "no number meets all of this, so it is never true"))
        }
        ExprKind::Or(operands) if on_one_value(operands.iter().filter_map(cel_ordering), always_any) => {
            Some((part.span, "every number meets a part of this, so it is always true"))
        }
        ExprKind::Or(operands) if operands.windows(2).any(|pair| is_inverted_guard(&pair[0], &pair[1])) => Some((
            part.span,
            "this reads the field only where `has()` has found it absent, so it passes whenever the field is set",
        )),
        ExprKind::And(operands) if operands.windows(2).any(|pair| is_negated_guard(&pair[0], &pair[1])) => {
            Some((part.span, "this reads the field only where `has()` has found it absent, so it is never true"))
        }
        ExprKind::Binary { operator: BinaryOperator::Equal | BinaryOperator::NotEqual, left, right }
            if left.path().is_some() && left.path() == right.path() =>
        {
            Some((part.span, "this compares a value with itself"))
        }
        ExprKind::And(operands) => differ(operands, BinaryOperator::Equal, text)
            .then_some((part.span, "one value can't equal two different ones, so this is never true")),
        ExprKind::Or(operands) => differ(operands, BinaryOperator::NotEqual, text)
            .then_some((part.span, "a value always differs from one of two others, so this is always true")),
        _ => None,
    }
}

fn cel_ordering(expression: &Expr) -> Option<(Vec<&str>, Bound)> {
    use BinaryOperator::{Greater, GreaterOrEqual, Less, LessOrEqual};
    let ExprKind::Binary { operator: operator @ (Greater | GreaterOrEqual | Less | LessOrEqual), left, right } =
        &expression.kind
    else {
        return None;
    };
    let ExprKind::Literal(Literal::Int(limit)) = right.kind else { return None };
    Some((
        left.path()?,
        Bound {
            is_lower: matches!(operator, Greater | GreaterOrEqual),
            is_strict: matches!(operator, Greater | Less),
            limit: limit as f64,
        },
    ))
}

/// `has(a.b) || a.b < 5`.
fn is_inverted_guard(guard: &Expr, test: &Expr) -> bool {
    let ExprKind::Call { target: None, function, arguments } = &guard.kind else { return false };
    let read = match &test.kind {
        ExprKind::Binary { left, .. } => left,
        ExprKind::Call { target: Some(target), .. } => target,
        _ => return false,
    };
    let guarded = arguments.first().and_then(Expr::path).filter(|_| function.value == "has" && !read.is_optional());
    guarded.zip(read.path()).is_some_and(|(guarded, read)| read.starts_with(&guarded))
}

/// `!has(a.b) && a.b < 5`.
fn is_negated_guard(guard: &Expr, test: &Expr) -> bool {
    matches!(&guard.kind, ExprKind::Not(inner) if is_inverted_guard(inner, test))
}

/// Whether two operands compare the same value with different strings.
fn differ(operands: &[Expr], wanted: BinaryOperator, text: &str) -> bool {
    let mut first_values = std::collections::HashMap::new();
    operands.iter().any(|operand| match &operand.kind {
        ExprKind::Binary { operator, left, right } if *operator == wanted => text
            .get(left.span.range())
            .zip(right.as_string())
            .is_some_and(|(subject, value)| *first_values.entry(subject).or_insert(value) != value),
        _ => false,
    })
}
