//! Kinds and fields that are on their way out. One finding per policy.

use crate::checks::Context;
use crate::model::Object;
use crate::model::kyverno::{Body, Form, Operator, Policy};
use crate::source::words::and_list;
use crate::source::{Edit, Fix, Safety, SourceFile, Span};
use crate::yaml::Node;
use crate::yaml::edit::{self, New};

pub fn deprecated(context: &mut Context) {
    let (document, header) = (context.document, &context.document.header);
    let (kind, version) = (document.root().get("kind").span, document.root().get("apiVersion").span);
    match &document.object {
        _ if document.partial => {}
        Object::KyvernoPolicy(policy) => legacy_policy(context, policy, kind),
        Object::JsonPolicy(_) => {
            context
                .report(version, "kyverno-json is gone from the Kyverno CLI as of 1.19")
                .help("use a ValidatingPolicy of `policies.kyverno.io` with `evaluation.mode: JSON`");
        }
        Object::Exception(_) if header.version == "v2beta1" => {
            _ = context.report(version, "this version is deprecated").help("use `kyverno.io/v2`")
        }
        Object::CelPolicy(_) | Object::CelException(_)
            if header.group == "policies.kyverno.io" && header.version == "v1alpha1" =>
        {
            context.report(version, "this version is deprecated").help("use `policies.kyverno.io/v1`");
        }
        _ => {}
    }
}

fn legacy_policy(context: &mut Context, policy: &Policy, kind: Span) {
    const MOVED: [(&str, &str); 7] = [
        ("validationFailureAction", "each rule's `validate.failureAction`"),
        ("validationFailureActionOverrides", "each rule's `validate.failureActionOverrides`"),
        ("failurePolicy", "`webhookConfiguration.failurePolicy`"),
        ("webhookTimeoutSeconds", "`webhookConfiguration.timeoutSeconds`"),
        ("generateExisting", "each rule's `generate.generateExisting`"),
        ("mutateExistingOnPolicyUpdate", "each rule's `mutate.mutateExistingOnPolicyUpdate`"),
        ("schemaValidation", "nothing"),
    ];
    let mut uses: Vec<(Span, String, &str)> = MOVED
        .iter()
        .filter_map(|(key, new)| Some((policy.spec.entry(key)?.key.span, format!("`{key}`"), *new)))
        .collect();
    let direct = policy
        .rules
        .iter()
        .find(|rule| rule.matches.form == Form::Direct && rule.matches.node.entry("resources").is_some());
    uses.extend(
        direct
            .map(|rule| (rule.matches.node.key_span("resources"), "a direct `match.resources`".into(), "`match.any`")),
    );
    let operator = old_operators(policy).next();
    uses.extend(operator.map(|(node, _)| (node.span, "`In` or `NotIn`".into(), "`AllIn` or `AnyNotIn`")));
    let assertion = policy.rules.iter().find_map(|rule| rule.validate()?.node.entry("assert"));
    uses.extend(assertion.map(|entry| (entry.key.span, "`assert`, which 1.19 no longer evaluates".into(), "`cel`")));

    uses.retain(|(span, ..)| !span.is_empty());
    let is_kind_deprecated = context.settings.config.targets.kyverno.is_some_and(|version| version.minor >= 17);
    let Some((first, ..)) = uses.first() else {
        if is_kind_deprecated {
            context
                .report(kind, "this kind is deprecated as of Kyverno 1.17")
                .help("move to the types of `policies.kyverno.io`, or to a ValidatingAdmissionPolicy")
                .identified_by("");
        }
        return;
    };
    let document = context.document;
    let fix = move_action(context.file(), policy).or_else(|| {
        Fix::of(
            Safety::Unsafe,
            "replace `In` and `NotIn`",
            old_operators(policy).map(|(node, new)| edit::replace_text(node, new)),
        )
    });
    let also = if is_kind_deprecated { ", as is its kind" } else { "" };
    let finding = context.report(
        *first,
        format!("this policy uses what is deprecated{also}: {}", and_list(uses.iter().map(|(_, what, _)| what))),
    );
    finding.label(format!("use {}", uses[0].2)).fix(fix).identified_by("");
    for (span, _, new) in &uses[1..] {
        finding.related(document.locate(*span), format!("use {new}"));
    }
}

fn old_operators(policy: &Policy) -> impl Iterator<Item = (&Node, &'static str)> {
    let conditions = policy.rules.iter().flat_map(|rule| rule.conditions()).flat_map(|conditions| conditions.iter());
    conditions.filter_map(|condition| match condition.operator.known()?.value {
        Operator::In => Some((condition.node.get("operator"), "AllIn")),
        Operator::NotIn => Some((condition.node.get("operator"), "AnyNotIn")),
        _ => None,
    })
}

/// Moves the policy's action and its overrides into the rules. An overlay that patches the old field then has no effect.
fn move_action(file: &SourceFile, policy: &Policy) -> Option<Fix> {
    let (action, overrides) =
        (policy.spec.get("validationFailureAction"), policy.spec.get("validationFailureActionOverrides"));
    let mut added =
        vec![("failureAction".to_owned(), New::text(format!("{:?}", policy.enforcement.action.known()?.value)))];
    if !overrides.is_absent() {
        added.push(("failureActionOverrides".to_owned(), New::of(overrides)?));
    }
    let mut edits: Vec<Option<Edit>> = Vec::new();
    for rule in policy.rules.iter() {
        match &rule.body {
            // Where both levels speak, which one wins differs between releases.
            Body::Validate(it)
                if !it.enforcement.overrides.is_unset() || !it.enforcement.action.is_absent() && added.len() > 1 =>
            {
                return None;
            }
            Body::Validate(it) if it.enforcement.action.is_absent() => {
                edits.push(edit::prepend(file, &it.node, New::Map(added.clone())))
            }
            Body::VerifyImages(_) | Body::Unread => return None,
            _ => {}
        }
    }
    let removed = [("validationFailureAction", action), ("validationFailureActionOverrides", overrides)]
        .into_iter()
        .filter(|(_, node)| !node.is_absent());
    edits.extend(removed.map(|(key, _)| edit::remove(file, &policy.spec, key)));
    policy.rules.complete.then(|| Fix::of(Safety::Unsafe, "move the failure action into the rules", edits)).flatten()
}
