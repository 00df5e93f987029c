//! Rules whose checks are CEL already. Their text is kept, but for the paths that autogen moves.

use crate::convert::cel::{Cel, Checker, print};
use crate::convert::draft::{Draft, Params, Validation};
use crate::convert::lanes::{Lane, pod_in};
use crate::convert::{Decline, Dialect, Translated};
use crate::model::expression::{Expression, Named, Program};
use crate::model::kyverno::Rule;
use crate::source::Text;
use crate::source::words::on_one_line;
use crate::yaml::Node;

/// What autogen replaces, and the variable that takes its place.
pub const MOVED: [(&str, &str, &str); 4] = [
    ("object", "spec", "podSpec"),
    ("object", "metadata", "podMetadata"),
    ("oldObject", "spec", "oldPodSpec"),
    ("oldObject", "metadata", "oldPodMetadata"),
];

/// Gives the draft the rule's variables, validations and conditions. `controllers` are the lanes, if it is copied.
pub(super) fn carry_over(
    draft: &mut Draft,
    (rule, settings, program): (&Rule, &Node, &Program),
    controllers: Option<&[Lane]>,
    dialect: Dialect,
) -> Translated<()> {
    let text = |expression: &Expression| expression.node.as_str().unwrap_or_default().to_owned();
    let of_lanes = |lanes| {
        MOVED.map(|(root, key, name)| (format!("{root}.{key}"), name, pod_in(&Cel::global(root), lanes, Some(key))))
    };
    let moves: Vec<_> = controllers.into_iter().flat_map(of_lanes).collect();
    let moved = |expression: &Expression, inline: bool| {
        let replaced = moves.iter().fold(text(expression), |text, (path, name, pod)| {
            if !text.contains(path) {
                return text;
            }
            // Both are always there, and `has` takes only a field.
            let text = text.replace(&format!("has({path})"), "true");
            text.replace(
                path,
                &if inline { format!("({})", print(pod, Checker::None)) } else { format!("variables.{name}") },
            )
        });
        Cel::source(&replaced)
    };
    let named = |it: &Named, inline| (Text::from(it.name.as_str().unwrap_or_default()), moved(&it.expression, inline));
    let all_text: String = program
        .variables
        .iter()
        .map(|it| &it.expression)
        .chain(program.validations.iter().flat_map(|it| [&it.expression, &it.message_expression]))
        .map(text)
        .collect();
    let own = moves
        .iter()
        .filter(|(path, ..)| all_text.contains(path))
        .map(|(_, name, pod)| (Text::from(*name), pod.clone()));
    draft.variables = own.collect();
    if program
        .variables
        .iter()
        .any(|variable| draft.variables.iter().any(|(name, _)| variable.name.as_str() == Some(name)))
    {
        return Err(Decline::new("it has a variable with the name that the Pod of a controller would get")
            .at(program.variables.span));
    } else if !program.audit_annotations.is_empty() {
        return Err(Decline::new("it has audit annotations").at(settings.key_span("auditAnnotations")));
    }
    draft.variables.extend(program.variables.iter().map(|variable| named(variable, false)));
    draft.shape.conditions.extend(rule.cel_preconditions.iter().map(|condition| named(condition, true)));
    draft.validations.extend(program.validations.iter().map(|validation| {
        let written =
            [validation.node.get("message"), rule.node.at("validate.message")].into_iter().find_map(Node::as_str);
        let written = written.map(on_one_line).filter(|text| !text.is_empty());
        let computed =
            validation.message_expression.node.is_present().then(|| moved(&validation.message_expression, false));
        let fall_back = written.clone().filter(|_| computed.is_some()).map(|text| ("message", text.into()));
        Validation {
            passes: moved(&validation.expression, false),
            message: computed.or(written.map(Cel::from)),
            fields: fall_back.into_iter().chain([("reason", validation.node.get("reason").clone())]).collect(),
        }
    }));
    if settings.get("paramKind").is_present() {
        if dialect == Dialect::ValidatingPolicy {
            return Err(Decline::new("it takes params, which a ValidatingPolicy has none of")
                .at(settings.key_span("paramKind")));
        }
        let reference = settings.get("paramRef");
        let action = reference.get("parameterNotFoundAction").as_str().unwrap_or("Deny");
        draft.shape.params = Some(Params {
            kind: settings.get("paramKind").clone(),
            reference: reference.with("parameterNotFoundAction", action),
        });
    }
    // Kyverno takes an error in CEL for a failure, whatever the failure policy.
    draft.shape.ignores_errors = false;
    Ok(())
}
