//! Completion. Each source looks at the slot that the cursor is in, and offers what may stand there.

mod fields;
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
    let item = |Candidate { text, detail, kind }, edit: Edit| {
        let text_edit = Some(workspace.buffers.text_edit(&cursor.file, &edit).into());
        lsp::CompletionItem { label: text, kind: Some(kind), detail: Some(detail), text_edit, ..Default::default() }
    };
    if let Some((name, fields)) = fields::candidates(workspace, &cursor) {
        let field = |candidate: Candidate| {
            let edit = Edit::replace(name, &candidate.text);
            item(candidate, edit)
        };
        return Some(fields.into_iter().map(field).collect());
    }
    let slot = Slot::at(&cursor)?;
    let mut candidates: Vec<Candidate> =
        workspace.ask(cursor.path(), |subject| SOURCES.iter().flat_map(|source| source(subject, &slot)).collect())?;
    candidates.retain(|candidate| !slot.is_listed(&candidate.text));
    candidates.sort_by(|one, other| one.text.cmp(&other.text));
    candidates.dedup_by(|one, other| one.text == other.text);
    let value = |candidate: Candidate| {
        let text = &candidate.text;
        let spelt = match slot.quote {
            Some('\'') => text.replace('\'', "''"),
            Some(_) => quoted(text, true).strip_prefix('"')?.strip_suffix('"')?.to_owned(),
            None => quoted(text, is_json(&cursor.file)),
        };
        Some(item(candidate, Edit::replace(slot.word, spelt)))
    };
    Some(candidates.into_iter().filter_map(value).collect())
}
