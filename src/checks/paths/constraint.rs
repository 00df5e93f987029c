//! How a constraint's kinds and parameters fit the Rego of its template.

use super::matched::Matched;
use super::rego::{check_comparison, follow, input};
use super::shape::Lookup;
use super::{Class, Shape};
use crate::checks::Context;
use crate::kube::{Kind, Schema, Table, WORKLOAD_KINDS};
use crate::lang::rego::{Module, Reference};
use crate::model::gatekeeper::Constraint;
use crate::model::{Family, Object};
use crate::source::words::closest;
use crate::source::{Severity, Span, Spanned, Text};
use crate::yaml::OffsetMap;

fn follows_spec(reference: &Reference, name: &Spanned<Text>) -> bool {
    reference.steps.windows(2).any(|pair| pair[0].as_deref() == Some("spec") && pair[1].span == name.span)
}

/// Reports a matched workload in whose `spec` the template finds nothing, though it does in the others'.
fn report_unread_kind(context: &mut Context, (text, module): (&str, &Module), matched: &Matched, span: Span) {
    let is_unread = |kind: &&&Kind| {
        let (object, mut is_read) = (Shape::of(Table::kubernetes().schema(kind)), false);
        follow(text, module, &input(&object, Shape::default()), |reference, parent, name| {
            is_read |= parent.declares(name) && follows_spec(reference, name);
            parent.field(name)
        });
        !is_read
    };
    let is_workload =
        |kind: &&&Kind| WORKLOAD_KINDS.into_iter().filter_map(Kind::built_in).any(|it| std::ptr::eq(it, **kind));
    if let Some(kind) = matched.kinds.iter().filter(is_workload).find(is_unread) {
        context
            .report_as(
                "unknown-path",
                span,
                format!("the template reads nothing that the `spec` of a {} has", kind.name),
            )
            .severity(Severity::Warning)
            .help("give the template a rule for that kind's paths, or leave the kind out");
    }
}

pub fn check_constraint<'a>(context: &mut Context<'a>, constraint: &Constraint) {
    let document = context.document;
    let [owner] = context.project.nearest_definitions(document, &Family::ConstraintKind, &document.header.kind)[..]
    else {
        return;
    };
    let Object::ConstraintTemplate(template) = &owner.object else { return };
    let Some(rego) = &template.rego else { return };
    let (Some(text), Some(Ok(module))) = (rego.module.as_str(), rego.outline()) else { return };
    let in_template = |span| owner.locate(OffsetMap::of_scalar(&rego.module, owner.file.text()).span(span));

    let matched = Matched::by_constraint(context, constraint);
    let object = matched.shape();
    let (mut missing, mut found, mut in_list) = (Vec::new(), 0, None);
    let compared =
        follow(text, module, &input(&object, Shape::default()), |reference, parent, name| match parent.lookup(name) {
            Lookup::Found { shape, .. } => {
                found += usize::from(parent.is_known() && follows_spec(reference, name));
                shape
            }
            Lookup::Missing => {
                let meant = closest(name, parent.field_names().iter().map(Text::as_str)).map(Text::from);
                let is_in_object = parent.class() == Some(Class::Map)
                    && !parent.field_names().iter().any(|it| it == "review" || it == "object");
                missing.extend(is_in_object.then(|| (name.clone(), meant)));
                if parent.class() == Some(Class::List) && parent.item().declares(name) {
                    in_list.get_or_insert(name.clone());
                }
                Shape::default()
            }
        });
    let kinds = constraint.kinds.first().map_or(constraint.kinds.span, |entry| entry.kinds.span);
    if let Some(name) = in_list {
        context
            .report_as(
                "unknown-path",
                kinds,
                format!("the template reads `{}` from a list, where it is never defined", name.value),
            )
            .severity(Severity::Warning)
            .related(in_template(name.span), "read here")
            .help("put `[_]` before it, to go through the items");
    }
    // What is wrong for any kind is reported at the template.
    let for_any_kind =
        follow(text, module, &input(&Shape::of(Schema::context("AnyObject")), Shape::default()), |_, parent, name| {
            parent.field(name)
        });
    for ((span, shape, value), _) in
        compared.into_iter().zip(for_any_kind).filter(|(_, (_, general, _))| !general.is_known())
    {
        if check_comparison(context, kinds, &shape, value)
            && let Some(finding) = context.findings.last_mut()
        {
            finding.related(in_template(span), "compared here");
        }
    }
    // A template may serve more kinds than one constraint matches, so some of its paths may lead nowhere.
    let is_dynamic = module
        .references
        .iter()
        .any(|it| it.steps.windows(2).any(|pair| pair[0].as_deref() == Some("spec") && pair[1].is_none()));
    let is_plain = !text.contains(".kind") && !is_dynamic && rego.libraries.is_absent();
    let is_blind = found == 0 && is_plain;
    let has_other_ways = ["else", "object.get(", ".labels", ".annotations"].iter().any(|it| text.contains(it));
    if found > 0 && is_plain && !has_other_ways {
        report_unread_kind(context, (text, module), &matched, kinds);
    }
    if let Some((name, meant)) =
        missing.iter().find(|(_, meant)| meant.is_some()).or(missing.first().filter(|_| is_blind))
    {
        context
            .report_as(
                "unknown-path",
                kinds,
                format!("the template reads `{}`, which these kinds don't have there", name.value),
            )
            .severity(Severity::Warning)
            .related(in_template(name.span), "read here")
            .help("match the kinds that the template is written for")
            .suggest(meant.as_ref());
    }

    let is_iterated = |it: &&Reference| {
        it.assigned_to.is_some()
            && matches!(&it.steps[..], [_, second, name, last]
                if second.as_deref() == Some("parameters") && name.is_some() && last.is_none())
    };
    let violations = module.heads.iter().enumerate().filter(|(_, head)| head.name.value == "violation");
    let needs: Option<Vec<&Reference>> = violations
        .map(|(index, _)| module.references.iter().filter(is_iterated).find(|it| it.rule == index + 1))
        .collect();
    let is_unset = |reference: &&Reference| {
        constraint.spec.get("parameters").get(reference.steps[2].as_deref().unwrap_or_default()).is_absent()
    };
    if let Some(first) = needs
        .filter(|needs| needs.iter().all(is_unset) && template.cel.is_none())
        .and_then(|needs| needs.first().copied())
    {
        context
            .report_as(
                "mismatched-reference",
                document.name_span(),
                format!(
                    "this constraint does not set `{}`, which its template goes through, so it finds nothing",
                    first.steps[2].as_deref().unwrap_or_default()
                ),
            )
            .related(in_template(first.span), "read here")
            .help("set it under `spec.parameters`");
    }
}
