//! Hover. Each source says what it knows about the place under the cursor, and the answers are shown together.

mod markdown;
mod paths;
mod reach;
mod rules;
mod wording;

use gen_lsp_types as lsp;

use super::handshake::Client;
use super::workspace::Workspace;
use crate::source::{Location, Span};

/// Markdown about a span that holds the cursor.
struct Section {
    span: Span,
    text: String,
}

/// In the order in which they are shown.
const SOURCES: [fn(&Workspace, &Location) -> Vec<Section>; 3] = [paths::sections, reach::sections, rules::sections];

pub fn hover(workspace: &Workspace, client: &Client, request: &lsp::HoverParams) -> Option<lsp::Hover> {
    let cursor = workspace.buffers.cursor(&request.text_document_position_params)?;
    let sections: Vec<Section> = SOURCES.iter().flat_map(|source| source(workspace, &cursor)).collect();
    let narrowest = sections.iter().map(|section| section.span).min_by_key(|span| span.range().len())?;
    let value = sections.iter().map(|section| section.text.trim_end()).collect::<Vec<_>>().join("\n\n---\n\n");
    Some(lsp::Hover {
        contents: lsp::MarkupContent { kind: client.hover_format.clone(), value }.into(),
        range: Some(workspace.buffers.range(&cursor.file, narrowest)),
    })
}
