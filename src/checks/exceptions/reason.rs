//! Why an exception exists.

use super::need;
use super::notes::{Notes, is_exception, is_placeholder};
use crate::checks::Context;
use crate::config::ExceptionSettings;
use crate::model::Document;
use crate::source::Span;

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
    let (is_advice, power) = (comment.is_some() || need::is_evident(context), need::power_over_node(context));
    let finding = context.report(document.name_span(), message).help(help).identified_by("").advice_if(is_advice);
    if let Some(comment) = comment {
        finding.related(document.locate(comment), "this may be the reason");
    } else if let Some(power) = power {
        finding.related(document.locate(power), "with this a Pod can take over its node");
    }
}

/// The first line of prose among the comments above, in and directly below a document.
fn explanation(document: &Document) -> Option<Span> {
    let (file, span) = (&document.file, document.root().span);
    let is_comment = |line: &usize| file.line(*line).trim_start().starts_with('#');
    let (first, last) = (file.line_index(span.start()), file.line_index(span.end()));
    let is_filler = |line: &usize| is_comment(line) || file.line(*line).trim().is_empty();
    // What stands above a `---` belongs to the document before, if there is one.
    let is_first = (0..first).all(|line| is_filler(&line) || file.line(line).trim() == "---");
    let above = (0..first).rev().take_while(|line| is_first || is_filler(line));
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
