//! The fields of the matched kinds, in patterns, JMESPath and CEL.

use std::sync::Arc;

use gen_lsp_types::CompletionItemKind;

use super::Candidate;
use crate::checks::paths;
use crate::lsp::workspace::{Subject, Workspace};
use crate::source::{Edit, Location, Span, Text};

/// What may have to follow a half-typed name for its pattern or expression to parse.
const ENDINGS: [&str; 7] = ["", ": x", "): x", ")", " }}", "))", " }}\""];

/// The name that the cursor is in, and the fields that could stand there.
pub fn candidates(workspace: &Workspace, cursor: &Location) -> Option<(Span, Vec<Candidate>)> {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let (before, after) = cursor.file.text().split_at_checked(cursor.span.start())?;
    let end = cursor.file.text().len() - after.trim_start_matches(is_in_name).len();
    let name = Span::new(before.trim_end_matches(is_in_name).len(), end);
    let found = ENDINGS.iter().find_map(|ending| {
        let text = Edit::apply_all(cursor.file.text(), [&Edit::replace(name, format!("x{ending}"))]);
        workspace.ask_about(&Arc::new(cursor.file.with_text(text)), |subject| fields_at(subject, name.start()))?
    })?;
    Some((name, found))
}

fn fields_at(subject: &Subject, offset: usize) -> Option<Vec<Candidate>> {
    let document = subject.documents.iter().find(|document| document.root().span.contains(Span::at(offset)))?;
    let reads = paths::reads(subject.view, document, subject.settings);
    let parent = &reads.iter().rfind(|read| read.is_at(&document.file, offset))?.parent;
    let candidate = |name: &Text| Candidate {
        text: name.to_string(),
        detail: parent.field(name).describe(),
        kind: CompletionItemKind::Field,
    };
    Some(parent.field_names().iter().map(candidate).collect())
}
