//! Built-in kinds, spelt the way that each dialect matches them.

use gen_lsp_types::CompletionItemKind;

use super::{Candidate, Slot};
use crate::kube::{Kind, Table};
use crate::lsp::workspace::Subject;

pub fn candidates(_: &Subject, slot: &Slot) -> Vec<Candidate> {
    let (by_plural, with_subresources) = match (slot.header.group.as_str(), &slot.path()[..]) {
        _ if !slot.is_item() => return Vec::new(),
        ("kyverno.io", [.., "resources", "kinds"]) => (false, true),
        ("constraints.gatekeeper.sh", ["spec", "match", "kinds", "kinds"]) => (false, false),
        (_, [.., "resourceRules" | "excludeResourceRules", "resources"] | ["webhooks", "rules", "resources"]) => {
            (true, true)
        }
        _ => return Vec::new(),
    };
    let spellings = |kind: &Kind| {
        let name = if by_plural { &kind.plural } else { &kind.name };
        let subresources = kind.subresources.iter().filter(|it| with_subresources && !it.operations.is_empty());
        let own = (!kind.operations.is_empty()).then(|| name.to_string());
        let detail = kind.api_version();
        let texts = own.into_iter().chain(subresources.map(|subresource| format!("{name}/{}", subresource.name)));
        texts
            .map(|text| Candidate { text, detail: detail.clone(), kind: CompletionItemKind::Class })
            .collect::<Vec<_>>()
    };
    Table::kubernetes().kinds().iter().flat_map(spellings).collect()
}
