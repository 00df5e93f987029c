//! The type of the field under the cursor, in a pattern or an expression.

use super::Section;
use super::markdown::code;
use crate::checks::paths::{self, Read};
use crate::lsp::workspace::Workspace;
use crate::source::Location;

pub fn sections(workspace: &Workspace, cursor: &Location) -> Vec<Section> {
    let section = workspace.ask(cursor.path(), |subject| {
        let document = subject.documents.iter().find(|document| document.root().span.contains(cursor.span))?;
        let reads = paths::reads(subject.view, document, subject.settings);
        let read = reads.iter().find(|read| read.is_at(&document.file, cursor.span.start()))?;
        Some(Section { span: read.span(&document.file), text: description(read)? })
    });
    section.flatten().into_iter().collect()
}

fn description(read: &Read) -> Option<String> {
    let shape = read.found.as_ref().filter(|shape| shape.is_known())?;
    let choices: Vec<String> = shape.choices().into_iter().map(code).collect();
    let choices = if choices.is_empty() { String::new() } else { format!(": one of {}", choices.join(", ")) };
    let presence = if read.may_be_absent { "It may be absent." } else { "It is there whenever its parent is." };
    Some(format!("{} is {}{choices}. {presence}", code(&read.name), shape.describe()))
}
