//! The paths under `input` in a template's Rego, and the shape of its `violation`.

use super::matched::request_with;
use super::{Class, Embedded, Shape, cel_policy, step};
use crate::checks::Context;
use crate::kube::Schema;
use crate::lang::rego::{Member, Module, Reference};
use crate::model::gatekeeper::{ConstraintTemplate, Rego};
use crate::source::{Severity, Span, Spanned, Text};

pub(super) fn input<'a>(object: &Shape<'a>, parameters: Shape<'a>) -> Shape<'a> {
    let review = request_with(object, &["_unstable", "namespaceObject"]);
    Shape::record([
        ("review".into(), review),
        ("parameters".into(), parameters),
        ("constraint".into(), Shape::default()),
    ])
}

/// Follows each reference that starts at `input`, or at a variable that was given such a one in the same rule.
/// Gives the values that are compared with a string, each with its place and that string.
pub(super) fn follow<'a, 't>(
    text: &'t str,
    module: &Module,
    input: &Shape<'a>,
    mut take: impl FnMut(&Reference, &Shape<'a>, &Spanned<Text>) -> Shape<'a>,
) -> Vec<(Span, Shape<'a>, &'t str)> {
    let mut compared = Vec::new();
    let mut variables: Vec<(usize, &Text, Shape)> = Vec::new();
    for reference in &module.references {
        variables.retain(|(rule, ..)| *rule == reference.rule);
        let [first, steps @ ..] = &reference.steps[..] else { continue };
        let bound = variables.iter().rev().find(|(_, name, _)| Some(*name) == first.as_ref()).map(|(.., shape)| shape);
        let mut shape =
            if first.as_deref() == Some("input") { input.clone() } else { bound.cloned().unwrap_or_default() };
        for next in steps {
            shape = match &next.value {
                Some(name) => take(reference, &shape, &Spanned { value: name.clone(), span: next.span }),
                None => shape.member(),
            };
        }
        let after = text[reference.followed_by.range()].trim_start();
        let quoted = |after: &'t str| after.trim_start().strip_prefix('"')?.split('"').next();
        if let Some(key) = after.strip_prefix(',').and_then(quoted).filter(|_| reference.is_looked_into) {
            take(reference, &shape, &Spanned { value: key.into(), span: reference.span });
        } else if let Some(value) =
            after.strip_prefix("==").or(after.strip_prefix("!=")).and_then(quoted).filter(|it| !it.is_empty())
        {
            compared.push((reference.span, shape.clone(), value));
        }
        variables.extend(reference.assigned_to.as_ref().map(|name| (reference.rule, name, shape)));
    }
    compared
}

fn parameters_of<'a>(template: &'a ConstraintTemplate) -> Shape<'a> {
    template.parameters_schema().map(Shape::of).unwrap_or_default()
}

pub fn check_template<'a>(context: &mut Context<'a>, template: &'a ConstraintTemplate) {
    if let Some(cel) = &template.cel {
        cel_policy::check_template(context, cel);
    }
    let Some(rego) = &template.rego else { return };
    let (Some(text), Some(outline)) = (rego.module.as_str(), rego.outline()) else { return };
    let embedded = Embedded::new(&rego.module, 0);
    let module = match outline {
        Ok(module) => module,
        Err(error) => return embedded.report_syntax(context, "Rego", error),
    };
    check_violation(context, rego, module, &embedded);
    let input = input(&Shape::of(Schema::context("AnyObject")), parameters_of(template));
    let compared = follow(text, module, &input, |reference, parent, name| {
        let is_under = |root: &str| reference.steps.get(1).is_some_and(|it| it.as_deref() == Some(root));
        let findings = context.findings.len();
        let shape = step(context, parent, name, embedded.place(name.span)).0;
        if let Some(finding) = context.findings.get_mut(findings) {
            if is_under(name) {
                finding.message = format!("Gatekeeper's `input` has no `{}`, so this rule never fires", name.value);
                finding.help("the request is `input.review`");
                // The same Rego may also serve Conftest, where `input` is the object.
                finding.severity(if text.contains("input.review") { Severity::Advice } else { Severity::Error });
            } else if is_under("parameters") {
                finding.message =
                    format!("the template's schema has no parameter `{}`, so no constraint can set it", name.value);
            }
        }
        shape
    });
    for (span, shape, value) in compared {
        check_comparison(context, embedded.span(context, span), &shape, value);
    }
    for reference in &module.references {
        check_unsafe_default(context, text, module, reference, &embedded);
    }
    // Container lists are often named in strings, which the rules about gaps count as reads.
    for string in module.strings.iter().filter(|string| string.ends_with("ontainers")) {
        step(context, &Shape::default(), string, embedded.place(string.span));
    }
}

/// Gives whether it reported.
pub(super) fn check_comparison(context: &mut Context, span: Span, shape: &Shape, value: &str) -> bool {
    let before = context.findings.len();
    match shape.class().filter(|class| *class != Class::String) {
        Some(class) => {
            _ = context.report_as(
                "type-mismatch",
                span,
                format!("the Rego compares {class} with the string `{value}`, which are never equal"),
            )
        }
        None => super::pattern::report_unknown_choice(context, span, value, &shape.choices()),
    }
    context.findings.len() > before
}

fn check_violation(context: &mut Context, rego: &Rego, module: &Module, embedded: &Embedded) {
    let mut report = |span, message: &str, help: &str| {
        let span = embedded.span(context, span);
        context.report_as("invalid-expression", span, message).help(help);
    };
    let violations = || module.heads.iter().filter(|head| head.name.value == "violation");
    if violations().next().is_none() {
        let lookalike = module.heads.iter().find(|head| head.member.is_some()).or(module.heads.first());
        report(
            lookalike.map_or(Span::EMPTY, |head| head.name.span),
            "Gatekeeper refuses a template whose Rego defines no `violation`",
            "name the rule `violation`",
        );
    }
    let imports_keywords =
        module.imports.iter().any(|import| matches!(import.steps[0].as_deref(), Some("future" | "rego")));
    for head in violations() {
        if head.uses_contains && rego.version_1.is_no() && !imports_keywords {
            report(
                head.name.span,
                "this is Rego v1 syntax, but Gatekeeper reads the template as v0",
                "put it under `code` with `engine: Rego` and `source.version: v1`",
            );
        }
        if !head.uses_contains && head.member.is_some() && rego.version_1.is_yes() {
            report(
                head.name.span,
                "this is Rego v0 syntax, but the template says v1",
                "write `violation contains … if`",
            );
        }
        let lacks_message = |member: &&Spanned<Member>| match &member.value {
            Member::Object(keys) => !keys.iter().any(|key| key == "msg"),
            other => *other == Member::Text,
        };
        if let Some(member) = head.member.as_ref().filter(lacks_message) {
            report(
                member.span,
                "a violation must be an object with a `msg`, or Gatekeeper fails on it",
                "write `{\"msg\": msg}`",
            );
        }
    }
}

/// A test for the unsafe value of a field lets the objects through that leave it at its unsafe default.
fn check_unsafe_default(
    context: &mut Context,
    text: &str,
    module: &Module,
    reference: &Reference,
    embedded: &Embedded,
) {
    let names: Vec<&str> = reference.steps.iter().map(|step| step.as_deref().unwrap_or("_")).collect();
    let in_violation = reference
        .rule
        .checked_sub(1)
        .and_then(|it| module.heads.get(it))
        .is_some_and(|head| head.name.value == "violation");
    let (after, last) = (&text[reference.followed_by.range()], names.last().copied().unwrap_or_default());
    let is_on_by_default = matches!(last, "allowPrivilegeEscalation" | "automountServiceAccountToken");
    let safe = match after.trim() {
        "== false" | "!= true" if !is_on_by_default => true,
        "== true" | "!= false" if is_on_by_default => false,
        _ => return,
    };
    if in_violation
        && (is_on_by_default || names.contains(&"securityContext"))
        && text.matches(&format!(".{last}")).count() == 1
        && !text.contains(&format!("\"{last}\""))
    {
        let span = embedded.span(context, reference.span);
        context
            .report_as(
                "unguarded-field",
                span,
                format!("where `{last}` is absent this test is undefined, so those objects pass"),
            )
            .help(format!("write `not` before the path, and `== {safe}` after it"));
    }
}
