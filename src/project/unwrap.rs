//! Finds the documents in a tree: itself, or those that a list, a ConfigMap or a wrapper object holds.

use std::sync::Arc;

use super::Parsed;
use super::patch::opened;
use super::topics::Topics;
use crate::model::{Document, Header, Object};
use crate::source::{SourceFile, Span};
use crate::yaml::{self, Node, Problem, ProblemKind, Tree};

/// The keys under which lists, OpenShift templates and Open Cluster Management policies keep objects.
const WRAPPER_KEYS: [&str; 6] =
    ["items", "objects", "spec", "policy-templates", "object-templates", "objectDefinition"];

pub fn collect(file: &Arc<SourceFile>, tree: Tree, parsed: &mut Parsed) {
    let header = Header::read(&tree.root);
    Unwrapper { file, parsed, strings_entered: 0 }.visit(&tree, &tree.root, header);
}

struct Unwrapper<'a> {
    file: &'a Arc<SourceFile>,
    parsed: &'a mut Parsed,
    strings_entered: usize,
}

impl Unwrapper<'_> {
    fn visit(&mut self, tree: &Tree, node: &Node, header: Header) {
        let is_whole_tree = node.span == tree.root.span;
        let own = |spans: &[Span]| spans.iter().copied().filter(|it| is_whole_tree || it.overlaps(node.span)).collect();
        let own_tree = Tree { root: node.clone(), shared: own(&tree.shared), tags: own(&tree.tags) };
        if let Some(document) = Document::read(self.file, own_tree, header.clone(), false) {
            let may_wrap = matches!(document.object, Object::Resource);
            self.add(document);
            if !may_wrap {
                return;
            }
        }
        if node.get("kind").is_unknown() && Header::is_policy_group(&header.group) {
            let message = "the kind of this document is decided by the template".to_owned();
            self.parsed.problems.push(Problem { kind: ProblemKind::Template, span: node.key_span("kind"), message });
        }
        if header.kind == "ConfigMap" && self.strings_entered == 0 {
            node.get("data").entries().iter().for_each(|entry| self.visit_string(entry));
        }
        let wrapped = WRAPPER_KEYS.iter().filter_map(|key| node.entry(key)).map(|entry| &entry.value);
        for inner in wrapped
            .flat_map(|value| if value.is_list() { value.items() } else { std::slice::from_ref(value) })
            .chain(node.items())
        {
            let inner_header = match header.kind.strip_suffix("List") {
                // The API server leaves the type out of the items of a typed list.
                Some(kind) if !kind.is_empty() && inner.get("kind").is_absent() => {
                    Header { kind: kind.into(), ..header.clone() }
                }
                _ => Header::read(inner),
            };
            if inner.is_map() && (inner_header.kind.is_empty() || inner.entry("metadata").is_some()) {
                self.visit(tree, inner, inner_header);
            }
        }
    }

    fn visit_string(&mut self, entry: &yaml::Entry) {
        let name = std::path::Path::new(entry.key.as_str());
        if !entry.value.as_str().is_some_and(|text| Topics::of(name, text, &[]).holds_policy) {
            return;
        }
        let stream = yaml::parse_embedded(&entry.value, self.file.text());
        // Other values may be scripts or prose that only quote a policy.
        if crate::source::is_manifest_path(name) {
            self.parsed.problems.extend(stream.problems);
        }
        self.strings_entered += 1;
        for tree in stream.trees {
            self.visit(&tree, &tree.root, Header::read(&tree.root));
        }
        self.strings_entered -= 1;
    }

    fn add(&mut self, document: Document) {
        let partial = looks_partial(&document).then(|| document.with_root(opened(document.root()), true)).flatten();
        self.parsed.documents.push(Arc::new(partial.unwrap_or(document)));
    }
}

/// Whether a document's own look shows that it is an assertion or a patch, and is never applied as it is.
fn looks_partial(document: &Document) -> bool {
    let root = document.root();
    let body = match document.object {
        Object::KyvernoPolicy(_) => root.at("spec.rules"),
        Object::CelPolicy(_) | Object::Binding(_) | Object::Exception(_) | Object::CelException(_) => root.get("spec"),
        Object::CleanupPolicy(_) | Object::ConstraintTemplate(_) | Object::Constraint(_) => root.get("spec"),
        Object::Webhooks(_) => root.get("webhooks"),
        _ => return false,
    };
    let is_empty = body.is_absent() || body.is_map() && body.entries().is_empty();
    let is_expression = |entry: &yaml::Entry| entry.key.starts_with(['(', '~']);
    let has_expression =
        [root, root.get("metadata"), root.get("spec")].iter().any(|map| map.entries().iter().any(is_expression));
    // KUTTL's `01-assert.yaml` and `02-errors.yaml`.
    let stem = document.file.path().file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let step = stem.split_once('-').filter(|(number, _)| number.parse::<u32>().is_ok()).map(|(_, step)| step);
    let lacks_matching = |item: &Node| item.get("match").is_absent() && item.get("clientConfig").is_absent();
    // A patch that is commented out of its kustomization, as Kubebuilder leaves them.
    let is_loose_patch = stem.contains("patch") && (is_empty || body.items().iter().any(lacks_matching));
    is_empty && root.entry("status").is_some()
        || is_loose_patch
        || has_expression
        || step.is_some_and(|step| step == "errors" || step.starts_with("assert"))
}
