//! Turns the rulings on a payload into findings and results.

use std::path::Path;
use std::sync::Arc;

use super::findings::{Evaluation, Subject};
use crate::eval::payload::{Payload, Ruling};
use crate::source::{Location, Span};
use crate::yaml::Node;

impl Evaluation {
    pub fn of_payload(payload: &Payload, rulings: Vec<Ruling>, allows_unevaluated: bool, root: &Path) -> Evaluation {
        let mut evaluation = Evaluation::default();
        let whole = if payload.summary.is_some() { "the plan" } else { "the payload" };
        let locate = |span| Location { file: payload.file.clone(), span: headline(&payload.root, span) };
        for Ruling { verdict, resource } in rulings {
            let subject = Arc::new(Subject { name: resource.as_deref().unwrap_or(whole).into(), ..Subject::default() });
            evaluation.add(verdict, (&subject, &subject.name, payload.root.span), locate, allows_unevaluated);
        }
        Evaluation::join(vec![evaluation], [payload.file.path()].into_iter(), root)
    }
}

/// [`Node::headline`], without a search through all of a large plan for each finding.
fn headline(mut node: &Node, span: Span) -> Span {
    loop {
        let item = node.items().get(node.items().partition_point(|item| item.span.end() < span.end()));
        let value = || node.entries().iter().map(|it| &it.value).find(|it| it.span.contains(span) && it.span != span);
        match item.filter(|item| item.span.contains(span)).or_else(value) {
            Some(inner) => node = inner,
            None => return node.headline(span).unwrap_or(span),
        }
    }
}
