//! Completion. Each source looks at the slot that the cursor is in, and offers what may stand there.

mod kinds;
mod names;
mod slot;

use gen_lsp_types as lsp;
use slot::Slot;

use super::workspace::{Subject, Workspace};
use crate::source::Edit;
use crate::yaml::edit::{is_json, quoted};

struct Candidate {
    text: String,
    detail: String,
    kind: lsp::CompletionItemKind,
}

const SOURCES: [fn(&Subject, &Slot) -> Vec<Candidate>; 2] = [names::candidates, kinds::candidates];

pub fn complete(workspace: &Workspace, request: &lsp::CompletionParams) -> Option<Vec<lsp::CompletionItem>> {
    let cursor = workspace.buffers.cursor(&request.text_document_position_params)?;
    workspace.manifest(cursor.path())?;
    let slot = Slot::at(&cursor)?;
    let mut candidates: Vec<Candidate> =
        workspace.ask(cursor.path(), |subject| SOURCES.iter().flat_map(|source| source(subject, &slot)).collect())?;
    candidates.retain(|candidate| !slot.is_listed(&candidate.text));
    candidates.sort_by(|one, other| one.text.cmp(&other.text));
    candidates.dedup_by(|one, other| one.text == other.text);
    let item = |Candidate { text, detail, kind }| {
        let spelt = match slot.quote {
            Some('\'') => text.replace('\'', "''"),
            Some(_) => quoted(&text, true).strip_prefix('"')?.strip_suffix('"')?.to_owned(),
            None => quoted(&text, is_json(&cursor.file)),
        };
        let edit = workspace.buffers.text_edit(&cursor.file, &Edit::replace(slot.word, spelt));
        let (kind, detail, text_edit) = (Some(kind), Some(detail), Some(edit.into()));
        Some(lsp::CompletionItem { label: text, kind, detail, text_edit, ..Default::default() })
    };
    Some(candidates.into_iter().filter_map(item).collect())
}
