//! Why an exception exists.

use super::notes::{Notes, is_exception, is_placeholder};
use crate::checks::Context;
use crate::config::ExceptionSettings;
use crate::model::Document;
use crate::source::{Severity, Span};

const REASON_KEYS: [&str; 6] = ["reason", "justification", "rationale", "description", "ticket", "why"];

/// A comment with one of these is about the file, or about work to come.
const OTHER_TOPICS: [&str; 6] = ["copyright", "licen", "generated", "todo", "fixme", "admitlint:"];
const FEWEST_WORDS: usize = 6;

pub fn reason_of(document: &Document, settings: &ExceptionSettings) -> Option<String> {
    Notes::of(document, settings.reason_key.as_deref(), &REASON_KEYS).stated(document)
}

pub fn missing_reason(context: &mut Context) {
    let (document, key) = (context.document, context.settings.config.exceptions.reason_key.as_deref());
    if !is_exception(document) {
        return;
    }
    let Notes { values, open } = Notes::of(document, key, &REASON_KEYS);
    if open || !values.iter().all(|node| node.is_absent() || node.as_str().is_some_and(is_placeholder)) {
        return;
    }
    let comment = explanation(document);
    let message = match comment {
        Some(_) => "this exception has only a comment for its reason, which the cluster and the register never see",
        None => "this exception gives no reason, so nobody can tell when it is no longer needed",
    };
    let help = format!("add the annotation `{}`", key.unwrap_or("reason"));
    let finding = context.report(document.name_span(), message).help(help).identified_by("");
    if let Some(comment) = comment {
        finding.severity(Severity::Advice).related(document.locate(comment), "this may be the reason");
    }
}

/// The first line of prose among the comments above, in and directly below a document.
fn explanation(document: &Document) -> Option<Span> {
    let (file, span) = (&document.file, document.root().span);
    let is_comment = |line: &usize| file.line(*line).trim_start().starts_with('#');
    let (first, last) = (file.line_index(span.start()), file.line_index(span.end()));
    let above = (0..first).rev().take_while(|line| is_comment(line) || matches!(file.line(*line).trim(), "" | "---"));
    let below = (last + 1..file.line_count()).take_while(is_comment);
    let lines: Vec<usize> = (above.last().unwrap_or(first)..=below.last().unwrap_or(last)).collect();
    let is_prose = |line: &&usize| {
        let words = file.line(**line).split_whitespace().filter(|word| word.starts_with(char::is_alphabetic));
        words.count() >= FEWEST_WORDS
    };
    let is_on_topic = |block: &&[usize]| {
        let mut texts = block.iter().map(|line| file.line(*line).to_lowercase());
        !texts.any(|text| OTHER_TOPICS.iter().any(|topic| text.contains(topic)))
    };
    let mut prose = lines.split(|line| !is_comment(line)).filter(is_on_topic).flatten().filter(is_prose);
    prose.next().map(|line| file.line_span(*line))
}
