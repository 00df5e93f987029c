//! Paths that only some of a CEL policy's kinds have.

use std::collections::BTreeSet;

use super::cel::tested_fields;
use super::shape::Lookup;
use super::{Embedded, Matched, Shape};
use crate::checks::Context;
use crate::kube::{Kind, Table};
use crate::lang::cel::{BinaryOperator, Expr, ExprKind};
use crate::model::expression::Expression;
use crate::source::words::{code, or_list};
use crate::source::{Severity, Text};

/// Reports the first such read, unless the expressions tell the kinds apart, by name or by a test for such a field.
pub(super) fn check<'e>(context: &mut Context, all: impl Iterator<Item = &'e Expression>, matched: &Matched) {
    let table = Table::kubernetes();
    let kinds: Vec<&Kind> =
        matched.kinds.iter().filter_map(|it| table.find(&it.group, &it.version, &it.name)).collect();
    if kinds.iter().all(|kind| kind.name == kinds[0].name) || matched.has_other_objects {
        return;
    }
    let lacking = |path: &[&str]| {
        let having: Vec<&Text> =
            kinds.iter().filter(|it| has(Shape::of(table.schema(it)), path)).map(|it| &it.name).collect();
        let others = kinds.iter().map(|it| &it.name).filter(|name| !having.is_empty() && !having.contains(name));
        others.collect::<BTreeSet<_>>()
    };
    let mut asks_for_key = |part: &Expr| {
        let ExprKind::Binary { operator: BinaryOperator::In, left, right } = &part.kind else { return false };
        matches!((right.path().as_deref(), left.as_string()), (Some(["object", path @ ..]), Some(key)) if !lacking(&[path, &[key]].concat()).is_empty())
    };
    let (mut reads, mut tested) = (Vec::new(), Vec::new());
    for expression in all {
        let Some(tree) = expression.tree().filter(|tree| !tree.any(&mut names_kind) && !tree.any(&mut asks_for_key))
        else {
            return;
        };
        tested.extend(tested_fields(tree));
        tree.walk(&mut |part| {
            if let Some(["object", path @ ..]) = part.path().as_deref() {
                let others = lacking(path);
                reads.extend((!others.is_empty()).then(|| (expression, part.span, path.to_vec(), others)));
            }
        });
    }
    let is_tested = |path: &[&str]| path.iter().any(|key| tested.iter().any(|it| it == key));
    let Some((expression, span, _, others)) = reads.first() else { return };
    if !reads.iter().any(|(_, _, path, _)| is_tested(path)) {
        let span = Embedded::new(&expression.node, 0).span(context, *span);
        let message = format!("this fails on {}, which has no such field", or_list(others.iter().map(code)));
        context
            .report_as("unknown-path", span, message)
            .severity(Severity::Warning)
            .help("give that kind a policy of its own, or choose the path by `object.kind`");
    }
}

fn names_kind(part: &Expr) -> bool {
    const FIELDS: [&str; 7] =
        ["kind", "apiVersion", "requestKind", "resource", "requestResource", "subResource", "operation"];
    matches!(&part.kind, ExprKind::Select { field, .. } if FIELDS.contains(&field.as_str()))
}

fn has(root: Shape, keys: &[&str]) -> bool {
    let Some((key, rest)) = keys.split_first() else { return true };
    matches!(root.lookup(key), Lookup::Found { shape, .. } if has(shape.clone(), rest))
}
