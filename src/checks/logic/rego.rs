//! Tests in a template's `violation` that come out the same for nearly every object.

use std::collections::HashMap;

use crate::checks::Context;
use crate::kube::{Operation, Type};
use crate::lang::rego::syntax::{Members, Statement, Term, TermKind};
use crate::model::gatekeeper::ConstraintTemplate;
use crate::source::{Severity, Span};

const EACH_ENTRY: &str =
    "this is a violation as soon as one entry does not fit, so with two entries nothing is allowed";

/// With its message and its help.
type Fault = (Span, &'static str, &'static str);

pub(super) fn check(context: &mut Context, template: &ConstraintTemplate) {
    let Some((module, Some(tree))) = template.rego.as_ref().map(|rego| (&rego.module, rego.tree())) else { return };
    for body in tree.bodies_of("violation") {
        let terms = body.iter().filter_map(|statement| match statement {
            Statement::Holds(term) => of_holding(term).or_else(|| of_test(term, body, template)),
            Statement::Not(term) => of_test(term, body, template),
            _ => None,
        });
        for (span, message, help) in terms.chain(two_values(body)).chain(each_affix(body)) {
            let span = context.span_in(module, span);
            context.report(span, message).severity(Severity::Warning).help(help);
        }
    }
}

fn of_holding(term: &Term) -> Option<Fault> {
    let TermKind::Operator("!=", sides) = &term.kind else { return None };
    let goes_through_list = sides.iter().any(|side| side.iterated().and_then(Term::parameter).is_some());
    goes_through_list.then_some((term.span, EACH_ENTRY, "put the entries in a set, and write `not allowed[value]`"))
}

/// An entry of a parameter, and next a negated test of a string against it.
fn each_affix(body: &[Statement]) -> Option<Fault> {
    body.array_windows().find_map(|[first, second]| {
        let (entry, source) = match first {
            Statement::Holds(Term { kind: TermKind::Operator("=" | ":=", sides), .. }) => {
                (&sides[0], sides[1].iterated().and_then(Term::parameter).map(|_| &sides[1])?)
            }
            Statement::Some(Members { value, collection, .. }) => (value, collection.parameter().map(|_| collection)?),
            _ => return None,
        };
        let Statement::Not(Term { kind: TermKind::Call(name, arguments), .. }) = second else { return None };
        let is_affix = matches!(name.as_str(), "startswith" | "endswith");
        let help = "negate a test of all entries, such as `strings.any_prefix_match`";
        (is_affix && arguments.get(1)?.as_name()? == entry.as_name()?).then_some((source.span, EACH_ENTRY, help))
    })
}

fn of_test(term: &Term, body: &[Statement], template: &ConstraintTemplate) -> Option<Fault> {
    let is_of_request = |term: &Term| term.resolved(body).dotted().is_some_and(|it| it.starts_with("input.review."));
    match &term.kind {
        TermKind::Operator("==" | "!=", sides) if sides[0].dotted()? == "input.review.operation" => {
            let written = sides[1].as_str().filter(|it| Operation::parse(it).is_none())?;
            Operation::parse(&written.to_uppercase())?;
            Some((sides[1].span, "no request has this operation", "write it in capitals"))
        }
        TermKind::Call(name, arguments) if matches!(name.as_str(), "startswith" | "endswith") => {
            let is_swapped =
                matches!(&arguments[..], [first, second] if first.as_str().is_some() && is_of_request(second));
            is_swapped.then_some((term.span, "this looks for the value in the fixed text", "put the value first"))
        }
        TermKind::Index(parts) if is_of_request(&parts[1]) => {
            let name = parts[0].parameter()?;
            let schema = name.split('.').try_fold(template.parameters_schema()?, |schema, key| schema.child(key))?;
            let message = "this parameter is a list, which is indexed by place, so no value is found in it";
            matches!(schema.kind(), Type::List(_)).then_some((term.span, message, "put its entries in a set first"))
        }
        _ => None,
    }
}

fn two_values(body: &[Statement]) -> Option<Fault> {
    let mut first_values = HashMap::new();
    body.iter().filter_map(Statement::holding).find_map(|term| {
        let TermKind::Operator("==", sides) = &term.kind else { return None };
        let (path, value) = (sides[0].dotted()?, sides[1].as_str()?);
        let message = "one value can't equal two different ones, so this rule never fires";
        (*first_values.entry(path).or_insert(value) != value).then_some((term.span, message, "write a rule for each"))
    })
}
