//! The names of policies, rules and templates' kinds.

use gen_lsp_types::CompletionItemKind;

use super::{Candidate, Slot};
use crate::lsp::navigation::{kyverno_policies, name_in_exceptions};
use crate::lsp::workspace::Subject;
use crate::model::Family;
use crate::project::View;
use crate::source::slash_path;
use crate::source::words::and_list;

pub fn candidates(subject: &Subject, slot: &Slot) -> Vec<Candidate> {
    let family = match (slot.header.group.as_str(), &slot.path()[..]) {
        (_, ["spec", "exceptions", "ruleNames"]) if slot.is_item() => {
            return slot.beside("policyName").map(|policy| rules(subject.view, policy)).unwrap_or_default();
        }
        ("kyverno.io", ["spec", "exceptions", "policyName"]) => Family::KyvernoPolicy,
        ("policies.kyverno.io", ["spec", "policyRefs", "name"]) => {
            Family::CelPolicy(slot.beside("kind").unwrap_or("ValidatingPolicy").into())
        }
        ("admissionregistration.k8s.io", ["spec", "policyName"]) => {
            Family::CelPolicy(slot.header.kind.trim_end_matches("Binding").into())
        }
        ("constraints.gatekeeper.sh", ["kind"]) => Family::ConstraintKind,
        _ => return Vec::new(),
    };
    definitions(subject.view, &family)
}

fn definitions(view: &View, family: &Family) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (name, first) in view.all_definitions(family) {
        // Policies in different namespaces may share a name.
        let is_namespaced = *family == Family::KyvernoPolicy;
        for document in if is_namespaced { view.definitions(family, name) } else { vec![first] } {
            candidates.push(Candidate {
                text: if is_namespaced { name_in_exceptions(document) } else { name.to_owned() },
                detail: format!("{} in {}", document.header.kind, slash_path(document.file.path(), view.root())),
                kind: CompletionItemKind::Reference,
            });
        }
    }
    candidates
}

fn rules(view: &View, policy_name: &str) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    let mut offer = |name: Option<&str>, detail: String| {
        candidates.extend(name.map(|name| Candidate { text: name.into(), detail, kind: CompletionItemKind::Reference }))
    };
    for (_, policy) in kyverno_policies(view, policy_name) {
        for rule in policy.rules.iter() {
            offer(rule.name.as_str(), format!("rule of {policy_name}"));
            for copy in policy.autogen.copies(rule) {
                offer(copy.name.as_deref(), format!("autogen copy for {}", and_list(&copy.kinds)));
            }
        }
    }
    candidates
}
