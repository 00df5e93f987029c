//! A file of JSON or YAML that is to be judged.

use std::sync::Arc;

use super::{Sensitive, Summary};
use crate::lang::jmespath::{Dialect, Interpreter, with_floats};
use crate::lang::{Fault, Meter};
use crate::source::{Position, SourceFile};
use crate::yaml::{self, Node};

pub struct Payload {
    /// Its text, with sensitive values masked.
    pub file: Arc<SourceFile>,
    /// What it would do, if it is a plan.
    pub summary: Option<Summary>,
    /// The documents as a list, if there are several.
    pub root: Node,
    pub(super) subjects: Vec<Subject>,
}

/// What a rule is run on.
#[derive(Clone)]
pub(super) struct Subject {
    pub data: Node,
    /// The same without its sensitive values, if the payload has any. Only this may reach a message.
    pub redacted: Option<Node>,
}

impl Payload {
    /// As in `kyverno json scan`, each document and each item of a list is judged by itself, after `selection` has
    /// been applied. An error quotes nothing of the file, whose sensitive values are not known yet.
    pub fn read(file: &SourceFile, selection: Option<&str>, now: jiff::Timestamp) -> Result<Payload, String> {
        let stream = yaml::parse_data(file.text());
        let undecoded = file.malformed_at().map(|span| (span, "it is not UTF-8"));
        if let Some((span, problem)) = undecoded.or(stream.problems.first().map(|it| (it.span, it.message.as_str()))) {
            let Position { line, column } = file.position(span.start());
            return Err(format!("does not parse at line {line}, column {column}: {problem}"));
        }
        let mut roots: Vec<Node> = stream.trees.into_iter().map(|tree| tree.root).filter(Node::is_present).collect();
        let mut root = if roots.len() == 1 { roots.remove(0) } else { Node::list(roots) };
        // Go reads every number of JSON as a float.
        if file.text().trim_start().starts_with(['{', '[']) {
            root = with_floats(&root);
        }
        let summary = Summary::of(&root);
        if summary.is_some() && root.get("errored").as_bool() == Some(true) {
            return Err("is a plan that ended in an error, and so is not complete".to_owned());
        }
        let select = |root: &Node| {
            let meter = Meter::default();
            let interpreter = Interpreter { dialect: Dialect::Community, meter: &meter, now, bindings: &[] };
            let chosen = selection.map_or(Ok(root.clone()), |text| interpreter.search(text, &with_floats(root)))?;
            Ok(if chosen.is_list() || chosen.is_absent() { chosen.items().to_vec() } else { vec![chosen] })
        };
        let sensitive = Sensitive::find(&root);
        let chosen = select(&root).map_err(|fault| match fault {
            Fault::Error(reason) if sensitive.is_empty() => format!("can't be pre-processed: {reason}"),
            Fault::Limit => "can't be pre-processed within the limit on steps".to_owned(),
            _ => "can't be pre-processed".to_owned(),
        })?;
        // A selection that looks at a sensitive value may choose differently without it.
        let redacted = (!sensitive.is_empty()).then(|| select(&sensitive.redact(&root)).unwrap_or_default());
        let subject = |(index, data): (usize, Node)| {
            let twin =
                |all: &Vec<Node>| all.get(index).filter(|it| it.span == data.span).cloned().unwrap_or(Node::NULL);
            Subject { redacted: redacted.as_ref().map(twin), data }
        };
        let subjects = chosen.into_iter().enumerate().map(subject).collect();
        Ok(Payload { file: Arc::new(sensitive.mask(file)), summary, root, subjects })
    }
}

impl Subject {
    pub fn with_floats(&self) -> Subject {
        Subject { data: with_floats(&self.data), redacted: self.redacted.as_ref().map(with_floats) }
    }
}
