//! What a `match` really reaches, with its autogen copies, its exceptions and what the engine skips.

use super::Section;
use super::markdown::code;
use super::wording::{requests, without_idle_cases};
use crate::kube::Kind;
use crate::lsp::workspace::{Subject, Workspace};
use crate::model::kyverno::{Autogen, AutogenBlocker, RuleCopy};
use crate::model::{Document, Object};
use crate::project::{Engine, Gate};
use crate::scope::{Scope, Truth};
use crate::source::words::{and_list, count};
use crate::source::{Location, Span, slash_path};
use crate::yaml::Node;

/// The keys that say which requests are meant, in any dialect.
const MATCHING_KEYS: [&str; 7] = [
    "match",
    "exclude",
    "matchConstraints",
    "matchResources",
    "matchConditions",
    "namespaceSelector",
    "objectSelector",
];
const MAX_EXCEPTIONS: usize = 5;

pub fn sections(workspace: &Workspace, cursor: &Location) -> Vec<Section> {
    let sections = workspace.ask(cursor.path(), |subject| {
        let documents = subject.documents.iter().filter(|document| document.root().span.contains(cursor.span));
        documents.flat_map(|document| of_document(subject, document, cursor.span)).collect()
    });
    sections.unwrap_or_default()
}

/// The part of a map's matching that holds the cursor: a key, or else all of its value.
fn matching_at(map: &Node, also: Option<Span>, cursor: Span) -> Option<Span> {
    let entries =
        map.entries().iter().filter(|it| MATCHING_KEYS.contains(&it.key.as_str()) || Some(it.key.span) == also);
    entries.flat_map(|entry| [entry.key.span, entry.value.span]).find(|span| span.contains(cursor))
}

fn of_document<'a>(subject: &Subject<'a>, document: &'a Document, cursor: Span) -> Vec<Section> {
    let view = subject.view;
    let in_spec = matching_at(document.root().get("spec"), None, cursor);
    let texts = match &document.object {
        Object::Exception(exception) => vec![selection("**This exception** applies to", &exception.scope)],
        Object::CelException(it) => vec![selection("**This exception** applies to", &it.conditions.conditions_scope())],
        Object::Binding(_) => {
            let symbols = document.references().into_iter();
            let policies = symbols.flat_map(|it| view.nearest_definitions(document, &it.family, it.name.as_str()));
            let gates = policies.flat_map(|policy| view.gates(policy).into_iter().map(move |gate| (policy, gate)));
            let own = gates.filter(|(_, gate)| gate.binding.is_some_and(|binding| std::ptr::eq(binding, document)));
            own.map(|(policy, gate)| describe(subject, policy, &gate)).collect()
        }
        Object::CelPolicy(policy) if policy.flavor.is_native() && view.bindings(document).is_empty() => {
            vec![selection("No binding here is known to name **this policy**. With one, it can reach", &policy.scope())]
        }
        _ => {
            let section = |gate: Gate| {
                let span = matching_at(gate.node, Some(gate.span), cursor)?;
                Some(Section { span, text: describe(subject, document, &gate) })
            };
            return view.gates(document).into_iter().filter_map(section).collect();
        }
    };
    texts.into_iter().filter_map(|text| Some(Section { span: in_spec?, text })).collect()
}

fn selection(lead: &str, scope: &Scope) -> String {
    match scope.is_empty() {
        Truth::Yes => format!("{lead} no admission request."),
        _ => requests(lead, &without_idle_cases(scope.clone())),
    }
}

fn may_overlap(one: &Scope, other: &Scope) -> bool {
    !one.clone().intersect(other.clone()).is_certainly_empty()
}

fn describe(subject: &Subject, policy: &Document, gate: &Gate) -> String {
    let title = match (gate.binding, gate.name) {
        (Some(binding), _) => format!("**Through the binding {}**, the policy", code(binding.written_name())),
        (None, Some(name)) if gate.engine == Engine::Webhook => format!("**Webhook {}**", code(name)),
        (None, Some(name)) => format!("**Rule {}**", code(name)),
        (None, None) => format!("**{}**", code(policy.id())),
    };
    let mut paragraphs = vec![selection(&format!("{title} reaches"), &gate.matched)];
    if policy.partial {
        paragraphs.push("This document is only a part of a policy, and the rest may narrow that.".into());
    }
    if !gate.matched.is_certainly_empty() {
        let copies = match (&policy.object, gate.rule) {
            (Object::KyvernoPolicy(policy), Some(rule)) => policy.autogen.copies(rule),
            _ => Vec::new(),
        };
        let copied = gate.rule.iter().flat_map(|rule| copies.iter().map(|copy| copy.selected(rule)));
        let reached = Scope::any(copied.chain([gate.matched.clone()]));
        paragraphs.push(effect(gate).into());
        paragraphs.extend(autogen(policy, gate, &copies));
        paragraphs.extend(exceptions(subject, policy, gate, &copies, &reached));
        paragraphs.extend(skipped(subject, gate.engine, &reached));
    }
    paragraphs.join("\n\n")
}

fn effect(gate: &Gate) -> &'static str {
    let denies_none = !may_overlap(&gate.matched, &gate.denying);
    match gate.engine {
        // What a webhook's backend answers can't be known, only what happens without an answer.
        Engine::Webhook if denies_none => "If its backend fails, they are admitted.",
        Engine::Webhook if gate.denying == Scope::Everything => "If its backend fails, they are denied.",
        Engine::Webhook => "Its failure policy is decided elsewhere.",
        _ if denies_none => "It denies none of them.",
        _ => "It may deny them.",
    }
}

fn autogen(policy: &Document, gate: &Gate, copies: &[RuleCopy]) -> Option<String> {
    if gate.engine != Engine::Kyverno || !gate.matched.may_concern(Kind::built_in("Pod")?) {
        return None;
    }
    let Object::KyvernoPolicy(policy) = &policy.object else {
        return Some("Any copies that Kyverno makes of it for Pod controllers are not shown here.".into());
    };
    let item = |copy: &RuleCopy| {
        let name = copy.name.as_ref().map_or("a copy".into(), code);
        format!("\n- {name} for {}", and_list(copy.kinds.iter().map(code)))
    };
    let reason = match &policy.autogen {
        Autogen::On(_) if copies.is_empty() => return None,
        Autogen::On(_) => {
            return Some(format!("**Autogen** copies it:\n{}", copies.iter().map(item).collect::<String>()));
        }
        Autogen::Unknown => return Some("Whether **autogen** copies it can't be worked out from these files.".into()),
        Autogen::Off(blocker) => match blocker.value {
            AutogenBlocker::Annotation => "its annotation says `none`",
            AutogenBlocker::GenerateOrJsonPatch => "a rule generates resources or has a JSON patch",
            AutogenBlocker::ObjectFilter => "a rule filters by name, label or annotation",
            AutogenBlocker::MixedKinds => "a rule lists `Pod` beside another kind",
            AutogenBlocker::NoPodKind => return None,
        },
    };
    Some(format!("**Autogen** is off for this policy, because {reason}."))
}

fn exceptions(subject: &Subject, policy: &Document, gate: &Gate, copies: &[RuleCopy], reached: &Scope) -> Vec<String> {
    let names = copies.iter().filter_map(|copy| copy.name.as_deref());
    // Each exception, with what it lets through and the rules that it names.
    let mut found: Vec<(&Document, Scope, Vec<&str>)> = Vec::new();
    for name in [gate.name].into_iter().chain(names.map(Some)) {
        for (exception, scope) in subject.view.exemptions(policy, gate.rule.zip(name)) {
            match found.iter_mut().find(|(known, same, _)| std::ptr::eq(*known, exception) && *same == *scope) {
                Some((.., rules)) => rules.extend(name),
                None => found.push((exception, scope.into_owned(), name.into_iter().collect())),
            }
        }
    }
    found.retain(|(_, scope, _)| may_overlap(scope, reached));
    // An exception in a template may be meant for any policy, and must not crowd out those that name this one.
    let is_doubtful = |scope: &Scope| scope.example().is_none();
    found.sort_by_cached_key(|(_, scope, _)| is_doubtful(scope));
    let paragraph = |(exception, scope, rules): &(&Document, Scope, Vec<&str>)| {
        let (name, file) = (exception.written_name(), slash_path(exception.file.path(), subject.view.root()));
        let verb = if is_doubtful(scope) { "may waive" } else { "waives" };
        let waived = if rules.is_empty() { "it".into() } else { and_list(rules.iter().map(code)) };
        selection(&format!("**Exception {}** in {} {verb} {waived} for", code(name), code(file)), scope)
    };
    let hidden = found.len().saturating_sub(MAX_EXCEPTIONS);
    let rest = (hidden > 0).then(|| format!("{} may apply.", count(hidden, "more exception")));
    found.iter().take(MAX_EXCEPTIONS).map(paragraph).chain(rest).collect()
}

/// Of what the engine lets through unasked, only the parts that would otherwise be reached.
fn skipped(subject: &Subject, engine: Engine, reached: &Scope) -> Option<String> {
    let parts = match subject.view.skipped_by(engine, &subject.settings.config) {
        Scope::Any(parts) => parts,
        single => vec![single],
    };
    let relevant = Scope::any(parts.into_iter().filter(|part| may_overlap(part, reached)));
    let name = if engine == Engine::Gatekeeper { "Gatekeeper" } else { "Kyverno" };
    (relevant != Scope::Nothing).then(|| requests(&format!("**{name}** itself skips"), &relevant))
}
