//! Go to definition, and find references.

use gen_lsp_types as lsp;

use super::workspace::{Subject, Workspace};
use crate::lang::Glob;
use crate::model::kyverno::{Policy, copy_names};
use crate::model::{Document, Family, Object};
use crate::project::View;
use crate::source::{Location, Span};

/// A name in a document, and one place that defines it.
struct Link<'a> {
    from: Span,
    to: Definition<'a>,
}

#[derive(Clone, Copy)]
struct Definition<'a> {
    document: &'a Document,
    span: Span,
}

pub fn definitions(workspace: &Workspace, request: &lsp::DefinitionParams) -> Option<Vec<lsp::Location>> {
    find(workspace, &request.text_document_position_params, |subject, cursor| {
        linked_from(subject, cursor).iter().map(|it| it.document.locate(it.span)).collect()
    })
}

pub fn references(workspace: &Workspace, request: &lsp::ReferenceParams) -> Option<Vec<lsp::Location>> {
    find(workspace, &request.text_document_position_params, |subject, cursor| {
        let defined_here = subject.documents.iter().flat_map(|document| defined_by(document));
        let mut found = Vec::new();
        for definition in defined_here.filter(|it| it.span.contains(cursor)).chain(linked_from(subject, cursor)) {
            found.extend(request.context.include_declaration.then(|| definition.document.locate(definition.span)));
            found.extend(uses_of(subject.view, definition));
        }
        found
    })
}

fn find(
    workspace: &Workspace,
    at: &lsp::TextDocumentPositionParams,
    search: impl Fn(&Subject, Span) -> Vec<Location> + Sync,
) -> Option<Vec<lsp::Location>> {
    let cursor = workspace.buffers.cursor(at)?;
    let mut found = workspace.ask(cursor.path(), |subject| search(subject, cursor.span))?;
    found.retain(|location| !location.span.is_empty());
    found.sort_by(|one, other| (one.path(), one.span).cmp(&(other.path(), other.span)));
    found.dedup_by(|one, other| (one.path(), one.span) == (other.path(), other.span));
    (!found.is_empty()).then(|| found.iter().map(|location| workspace.buffers.location(location)).collect())
}

fn linked_from<'a>(subject: &Subject<'a>, cursor: Span) -> Vec<Definition<'a>> {
    let documents = subject.documents.iter().filter(|document| document.root().span.contains(cursor));
    let links = documents.flat_map(|document| links(subject.view, document));
    links.filter(|link| link.from.contains(cursor)).map(|link| link.to).collect()
}

fn uses_of(view: &View, definition: Definition) -> Vec<Location> {
    let Some(symbol) = definition.document.definition() else { return Vec::new() };
    let is_it = |link: &Link| {
        link.to.span == definition.span && link.to.document.file.path() == definition.document.file.path()
    };
    let users = view.references(&symbol.family, symbol.name.as_str()).into_iter();
    users.flat_map(|user| links(view, user).into_iter().filter(is_it).map(|link| user.locate(link.from))).collect()
}

/// A document's own name, and the names of its rules.
fn defined_by(document: &Document) -> Vec<Definition<'_>> {
    let mut spans: Vec<Span> = document.definition().map(|symbol| symbol.span).into_iter().collect();
    if let Object::KyvernoPolicy(policy) = &document.object {
        spans.extend(policy.rules.iter().filter_map(|rule| rule.name.span()));
    }
    spans.into_iter().map(|span| Definition { document, span }).collect()
}

fn links<'a>(view: &View<'a>, from: &Document) -> Vec<Link<'a>> {
    let mut links = Vec::new();
    let mut link = |from, document, span: Option<Span>| {
        links.extend(span.map(|span| Link { from, to: Definition { document, span } }))
    };
    let Object::Exception(exception) = &from.object else {
        for symbol in from.references() {
            for document in view.nearest_definitions(from, &symbol.family, symbol.name.as_str()) {
                link(symbol.span, document, document.definition().map(|it| it.span));
            }
        }
        return links;
    };
    for entry in exception.entries.iter() {
        let Some(written) = entry.policy.known() else { continue };
        for (document, policy) in kyverno_policies(view, written) {
            link(written.span, document, Some(document.name_span()));
            for (pattern, rule) in entry.rules.iter().flat_map(|it| policy.rules.iter().map(move |rule| (it, rule))) {
                let (glob, Some(name)) = (Glob::new(pattern), rule.name.known()) else { continue };
                if glob.matches(name) || copy_names(name).iter().any(|copy| glob.matches(copy)) {
                    link(pattern.span, document, Some(name.span));
                }
            }
        }
    }
    links
}

/// The policies that an exception may mean by `name` or `namespace/name`.
pub fn kyverno_policies<'a>(view: &View<'a>, written: &str) -> Vec<(&'a Document, &'a Policy)> {
    let name = written.rsplit('/').next().unwrap_or(written);
    let policy = |document: &'a Document| match &document.object {
        Object::KyvernoPolicy(policy) => Some((document, &**policy)),
        _ => None,
    };
    let mut found: Vec<_> = view.definitions(&Family::KyvernoPolicy, name).into_iter().filter_map(policy).collect();
    // With a namespace that is wrong or missing, the namesakes are still the most useful place to go.
    if found.iter().any(|(document, _)| name_in_exceptions(document) == written) {
        found.retain(|(document, _)| name_in_exceptions(document) == written);
    }
    found
}

pub fn name_in_exceptions(policy: &Document) -> String {
    match policy.meta.namespace.as_str().filter(|_| policy.header.kind == "Policy") {
        Some(namespace) => format!("{namespace}/{}", policy.written_name()),
        None => policy.written_name().to_owned(),
    }
}
