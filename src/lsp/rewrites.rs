//! What `convert` does, as code actions.

use std::sync::Arc;

use super::actions::Action;
use super::workspace::{Subject, Workspace};
use crate::convert::Dialect;
use crate::model::Document;
use crate::project::Manifest;
use crate::rewrite::{self, psa};
use crate::source::words::count;
use crate::source::{Edit, SourceFile, Span};
use crate::yaml::edit::is_json;

/// A rewrite takes a comparison, so it is offered only on a policy's `kind` and on the advice to make one.
pub fn rewrites(workspace: &Workspace, file: &SourceFile, lines: Span, is_at_advice: bool) -> Option<Vec<Action>> {
    let is_plain = |it: &&Arc<Manifest>| it.source.text() == file.text() && !it.parsed().is_template && !is_json(file);
    let manifest = workspace.manifest(file.path()).filter(is_plain)?;
    let is_meant = |document: &&Arc<Document>| {
        let root = document.root();
        let stands_alone = file.line_before(root.span.start()).is_empty();
        stands_alone && (lines.contains(root.key_span("kind")) || is_at_advice && root.span.overlaps(lines))
    };
    let extent = manifest.parsed().documents.iter().find(is_meant)?.root().span;
    let text = Span::new(extent.start(), extent.start() + file.slice(extent).trim_end().len());
    workspace.ask(file.path(), |subject| {
        let document = subject.documents.iter().find(|it| it.root().span == extent && !it.partial)?;
        let in_cel = [Dialect::Vap, Dialect::ValidatingPolicy].map(|dialect| replace(subject, document, text, dialect));
        Some(in_cel.into_iter().chain([label(subject, document, text)]).flatten().collect())
    })?
}

fn replace<'a>(subject: &Subject<'a>, document: &'a Document, text: Span, dialect: Dialect) -> Option<Action> {
    let rewrite = Some(rewrite::of_document(subject.view, document, subject.settings, dialect))
        .filter(|it| !it.yaml.is_empty())?;
    let share = match rewrite.declined {
        0 => String::new(),
        declined => format!(" {} of {} rules", rewrite.converted, rewrite.converted + declined),
    };
    let notes = if rewrite.remarks.len() > rewrite.declined { "; `admitlint convert` has notes on it" } else { "" };
    let title =
        format!("Rewrite{share} as a {} (compared on {}{notes})", dialect.kind(), count(rewrite.requests, "request"));
    let edits = vec![Edit::replace(text, rewrite.yaml.trim_end().replace('\n', document.file.line_break()))];
    Some(Action { title, edits, ..Action::default() })
}

/// The policy stays, because labels cover no future namespace.
fn label<'a>(subject: &Subject<'a>, document: &'a Arc<Document>, text: Span) -> Option<Action> {
    let psa::LabelEdits { namespaces, mut files, new_documents } =
        psa::label_edits(subject.view, document, subject.settings)?;
    let own = files.extract_if(.., |(file, _)| file.path() == document.file.path());
    let mut edits: Vec<Edit> = own.flat_map(|(_, edits)| edits).collect();
    let added: String = new_documents.iter().map(|it| format!("{it}---\n")).collect();
    edits.extend(
        (!added.is_empty()).then(|| Edit::insert(text.start(), added.replace('\n', document.file.line_break()))),
    );
    let title = format!("Give {} Pod Security labels (changes what is admitted)", count(namespaces, "namespace"));
    Some(Action { title, edits, edits_elsewhere: files, ..Action::default() })
}
