//! Templates whose logic is CEL already. It is kept, and Gatekeeper's two variables are defined before it.

use crate::convert::cel::{Cel, Checker, Op, print};
use crate::convert::draft::Draft;
use crate::convert::written::{Written, name_of};
use crate::convert::{Decline, Translated};
use crate::lang::cel::Expr;
use crate::model::Document;
use crate::model::gatekeeper::TemplateCel;
use crate::yaml::{Node, Value};

fn hidden(cel: Cel) -> Cel {
    Cel::call("dyn", [cel])
}

/// The members of a list or a map must have one type, unless that is hidden.
fn literal(node: &Node) -> Cel {
    let first = node.children().next().map(|it| std::mem::discriminant(&it.value));
    let is_uniform =
        node.children().all(|it| !it.is_list() && !it.is_map() && Some(std::mem::discriminant(&it.value)) == first);
    let member = |it: &Node| if is_uniform || node.children().count() == 1 { literal(it) } else { hidden(literal(it)) };
    match &node.value {
        Value::Bool(truth) => (*truth).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Str(text) => text.as_str().into(),
        Value::List(items) => Cel::list(items.iter().map(member)),
        Value::Map(entries) => {
            Cel::new(Op::Map, entries.iter().flat_map(|it| [it.key.as_str().into(), member(&it.value)]))
        }
        Value::Null | Value::Absent | Value::Unknown => Cel::leaf(Op::Null),
    }
}

pub(super) fn carry_over(
    draft: &mut Draft,
    (document, cel): (&Document, &TemplateCel),
    parameters: &Node,
) -> Translated<()> {
    // Gatekeeper is not asked about DELETE, so there is always an object.
    let given = [("anyObject", Cel::global("object")), ("params", hidden(literal(parameters)))];
    let find = |part: &Expr| given.iter().find(|(name, _)| part.path().is_some_and(|path| path == ["variables", name]));
    let program = &cel.program;
    let checks = program.validations.iter().flat_map(|it| [&it.expression, &it.message_expression]);
    let expressions: Vec<_> = program.variables.iter().map(|it| &it.expression).chain(checks).collect();
    let is_parameters =
        |part: &Expr| !part.is_optional() && part.path().is_some_and(|it| it == ["params", "spec", "parameters"]);
    for expression in expressions.iter().copied().chain(cel.conditions.iter().map(|it| &it.expression)) {
        let count = |test: &dyn Fn(&Expr) -> bool| {
            let mut count = 0;
            expression.tree().into_iter().for_each(|tree| tree.walk(&mut |part| count += usize::from(test(part))));
            count
        };
        if count(&|part| part.as_ident() == Some("params")) > count(&is_parameters) {
            return Err(Decline::new("it reads more of the constraint than its parameters").at(expression.node.span));
        }
    }
    let replacement = |part: &Expr| is_parameters(part).then(|| "variables.params".to_owned());
    let written =
        Written { document, variables: &program.variables, defaults_on_error: false, replacement: &replacement };
    // A match condition can have no variables.
    let inline =
        |part: &Expr| find(part).or(is_parameters(part).then_some(&given[1])).map(|(_, it)| print(it, Checker::None));
    for condition in cel.conditions.iter() {
        draft.add_condition(
            &name_of(condition),
            Written { replacement: &inline, ..written }.expression(&condition.expression)?,
        );
    }
    let is_used = |name: &str| {
        let reads = |part: &Expr| {
            find(part).is_some_and(|(found, _)| *found == name) || name == "params" && is_parameters(part)
        };
        expressions.iter().filter_map(|it| it.tree()).any(|tree| tree.any(&mut |part| reads(part)))
    };
    draft.variables =
        given.iter().filter(|(name, _)| is_used(name)).map(|(name, it)| ((*name).into(), it.clone())).collect();
    draft.variables.extend(written.named(&program.variables)?);
    draft.validations = program.validations.iter().map(|it| written.validation(it)).collect::<Translated<_>>()?;
    draft.shape.ignores_errors = cel.ignores_errors;
    Ok(())
}
