//! CEL variables that are null for some of the matched requests.

use super::Embedded;
use super::matched::Matched;
use crate::checks::Context;
use crate::kube::Operation;
use crate::lang::cel::{BinaryOperator, Expr, ExprKind};
use crate::model::expression::Expression;
use crate::scope::{Attribute, Scope, Test};
use crate::source::Severity;

/// Reports reads of a variable that is null for some of the matched requests.
pub(super) fn check_nulls<'e>(
    context: &mut Context,
    all: impl Iterator<Item = &'e Expression> + Clone,
    scope: &Scope,
    matched: &Matched,
    on_delete: Severity,
) {
    let has = |operation: Operation| {
        scope.clone().intersect(Scope::equals(Attribute::Operation, operation.name())).replace(&|test| match test {
            Test::Is(Attribute::Operation, glob) => Some(Scope::when(glob.matches(operation.name()))),
            _ => None,
        }) != Scope::Nothing
    };
    let [create, update, delete] = [Operation::Create, Operation::Update, Operation::Delete].map(has);
    let has_cluster_scoped = matched.kinds.iter().any(|kind| !kind.namespaced);
    let cases = [
        (
            "object",
            delete,
            !create && !update,
            "on DELETE",
            "read `oldObject` there, or leave DELETE out of the operations",
        ),
        (
            "oldObject",
            create,
            !update && !delete,
            "on CREATE",
            "test `request.operation` first, or leave CREATE out of the operations",
        ),
        (
            "namespaceObject",
            has_cluster_scoped,
            matched.is_cluster_scoped(),
            "for cluster-scoped objects",
            "test `namespaceObject == null` first",
        ),
    ];
    for (name, is_sometimes_null, is_always_null, when, help) in cases {
        let is_test = |part: &Expr| match &part.kind {
            ExprKind::Binary { operator: BinaryOperator::Equal | BinaryOperator::NotEqual, left, right }
                if left.as_ident().or(right.as_ident()).is_some_and(|it| it.ends_with("bject")) =>
            {
                true
            }
            // Null has no field, and says so without an error.
            ExprKind::Call { function, arguments, .. } if function.value == "has" => {
                arguments.first().and_then(Expr::path).is_some_and(|path| path.len() == 2 && path[0] == name)
            }
            _ => part.path().is_some_and(|path| matches!(path[..], ["request", "operation" | "namespace" | "kind"])),
        };
        if !is_sometimes_null || !scope.tests().iter().any(|test| matches!(test, Test::Is(..))) {
            continue;
        }
        let read = all.clone().find_map(|expression| {
            let selects = |part: &Expr| matches!(&part.kind, ExprKind::Select { operand, optional: false, .. } if operand.as_ident() == Some(name));
            Some((expression, expression.tree()?.find_map(&mut |part| selects(part).then_some(part.span))?))
        });
        if let Some((expression, found)) = read.filter(|_| !mentions(all.clone(), is_test)) {
            let span = Embedded::new(&expression.node, 0).span(context, found);
            context
                .report_as(
                    "null-object",
                    span,
                    format!("`{name}` is null {when}, which is matched here, so the expression fails there"),
                )
                .severity(match name {
                    _ if is_always_null => Severity::Error,
                    "object" => on_delete,
                    _ => Severity::Warning,
                })
                .help(help);
        }
    }
}

fn mentions<'e>(mut expressions: impl Iterator<Item = &'e Expression>, test: impl Fn(&Expr) -> bool) -> bool {
    expressions.any(|expression| {
        expression.tree().map_or(expression.node.is_unknown(), |tree| tree.any(&mut |part| test(part)))
    })
}
