//! Kyverno's copies of Pod rules for controllers: switched off by accident, or moved to the wrong place.

use crate::checks::Context;
use crate::kube::{Kind, POD_CONTROLLERS};
use crate::lang::jmespath;
use crate::lang::pattern::Key;
use crate::model::cel_policy::{CelPolicy, Effect, Flavor};
use crate::model::field::Names;
use crate::model::kyverno::{AUTOGEN_ANNOTATION, Autogen, AutogenBlocker, Rule};
use crate::source::{Edit, Fix, Safety, Severity, Span};
use crate::yaml::Node;

fn controller_like(word: &str) -> Option<&'static Kind> {
    let is_spelling =
        |kind: &&Kind| word.trim().eq_ignore_ascii_case(&kind.name) || word.trim().eq_ignore_ascii_case(&kind.plural);
    POD_CONTROLLERS.into_iter().filter_map(Kind::built_in).find(is_spelling)
}

pub fn autogen_off(context: &mut Context) {
    if let Some(policy) = context.cel_policy().filter(|policy| !policy.flavor.is_native()) {
        return cel_autogen_off(context, policy);
    }
    let Some(policy) = context.kyverno_policy() else { return };
    let annotation = context.document.meta.annotations.value(AUTOGEN_ANNOTATION);
    if let Some(list) = annotation.known() {
        let is_misspelt = |word: &&str| controller_like(word).is_some_and(|kind| kind.name != *word);
        if let Some(word) = list.split(',').find(is_misspelt) {
            let meant = list
                .split(',')
                .map(|it| controller_like(it).map_or(it.trim(), |kind| &kind.name))
                .collect::<Vec<_>>()
                .join(",");
            let fix = context.respelling(list.span, &meant);
            context
                .report(list.span, format!("Kyverno takes `{word}` as it stands, so those controllers are not checked"))
                .suggest(Some(meant))
                .fix(fix);
        }
    }
    let is_pod_check = |rule: &&Rule| {
        rule.validate().is_some()
            && rule.matches.kinds().any(|kind| kind.text == "Pod")
            && rule.patterns().iter().any(|it| it.entry("spec").is_some())
    };
    let (Autogen::Off(blocker), true) =
        (&policy.autogen, !annotation.is_unknown() && policy.rules.iter().any(|rule| is_pod_check(&rule)))
    else {
        return;
    };
    let (cause, help, severity) = match blocker.value {
        AutogenBlocker::MixedKinds => (
            "Pod beside another kind turns autogen off, so the other kinds are tested against the paths of a Pod",
            "list only Pod, and autogen covers its controllers",
            Severity::Warning,
        ),
        AutogenBlocker::ObjectFilter => (
            "this turns autogen off for the whole policy, so a bad Deployment is accepted and only its Pods are refused",
            "test it in `preconditions`, or set the autogen annotation to `none` if that is meant",
            Severity::Advice,
        ),
        _ => return,
    };
    let asked = annotation.span().map(|span| context.document.locate(span));
    let finding = context.report(blocker.span, cause).severity(severity).help(help);
    if let Some(asked) = asked {
        finding.related(asked, "this does not turn it on again");
    }
}

fn cel_autogen_off(context: &mut Context, policy: &CelPolicy) {
    let kyverno = context.settings.config.targets.kyverno.map(|version| version.minor);
    let controllers = Names::names(policy.spec.at("autogen.podControllers.controllers"));
    for name in controllers.iter().filter(|_| policy.has_autogen(kyverno).is_yes()) {
        if let Some(kind) = controller_like(name).filter(|kind| kind.plural != name.value) {
            let fix = context.respelling(name.span, &kind.plural);
            context
                .report(
                    name.span,
                    format!("controllers are named by their plural here, so `{}` is not checked", name.value),
                )
                .suggest(Some(&kind.plural))
                .fix(fix);
        }
    }
    let is_unmatched =
        |name: &str| controller_like(name).is_some_and(|kind| !policy.constraints.scope().may_concern(kind));
    if policy.has_autogen(kyverno).is_no() && !controllers.is_empty() && controllers.texts().all(is_unmatched) {
        let place = context.document.locate(controllers.span);
        context
            .report(policy.constraints.rules.first().map_or(controllers.span, |rule| rule.resources.span), "autogen needs one rule on core `v1` `pods` and nothing else, so it is off and these controllers are not checked")
            .related(place, "asked for here")
            .help("match only `pods`, and put the rest in a second policy");
    }
}

fn span_of(context: &Context, node: &Node, needle: &str) -> Option<Span> {
    let at = node.as_str()?.find(needle)?;
    Some(context.span_in(node, Span::new(at, at + needle.len())))
}

pub fn autogen_moves_path(context: &mut Context) {
    let moved = |field| format!("autogen moves this into the Pod template of a controller, which has no {field}");
    let kyverno = context.settings.config.targets.kyverno.map(|version| version.minor);
    if let Some(policy) = context.cel_policy().filter(|policy| policy.has_autogen(kyverno).is_yes()) {
        for expression in context.expressions() {
            if let Some(span) = span_of(context, &expression.node, "object.?spec") {
                context
                    .report(
                        span,
                        "autogen rewrites only the text `object.spec`, so for controllers this reads the wrong place",
                    )
                    .help("write `object.spec`");
            }
        }
        let patches =
            policy.effects.iter().filter(|it| policy.flavor == Flavor::Mutating && matches!(it, Effect::JsonPatch(_)));
        if let Some(span) = patches.filter_map(|it| span_of(context, &it.expression().node, "/spec/")).next() {
            context
                .report(span, "autogen copies this policy for controllers but leaves the patch's path, which there points outside the Pod template")
                .help("use an apply configuration, or set `autogen.podControllers.controllers: []`");
        }
    }
    let Some(policy) = context.kyverno_policy() else { return };
    for rule in policy.rules.iter().filter(|rule| !policy.autogen.copies(rule).is_empty()) {
        let keyed =
            |node: &Node, name| node.entries().iter().find(|entry| Key::parse(&entry.key).name == name).cloned();
        let pattern = rule.validate().map(|validate| validate.node.get("pattern"));
        if let Some(entry) = pattern.and_then(|it| keyed(&keyed(it, "metadata")?.value, "namespace")) {
            context
                .report(entry.key.span, moved("namespace"))
                .help("test `request.namespace` in a condition, or turn autogen off");
        }
        // With a test of the kind, the copies may never get this far.
        if context.file().slice(rule.preconditions.node.span).contains(".kind") {
            continue;
        }
        for condition in rule.conditions().into_iter().flat_map(|conditions| conditions.iter()) {
            let key = condition.key.as_str().and_then(jmespath::sole_variable);
            let read = key.and_then(|it| it.strip_prefix("request.object.metadata.")?.split([' ', '|']).next());
            if let Some(field @ ("namespace" | "name")) = read {
                let meant = format!("request.{field}");
                let edit = span_of(context, &condition.key, &format!("request.object.metadata.{field}"))
                    .map(|span| Edit::replace(span, &meant));
                let fix = Fix::of(Safety::Unsafe, format!("write `{meant}`"), [edit]);
                context.report(condition.key.span, moved(field)).suggest(Some(meant)).fix(fix);
            }
        }
    }
}
