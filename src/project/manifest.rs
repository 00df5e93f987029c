use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::suppression::{self, Suppression};
use super::topics::{Demand, Topic, Topics};
use super::unwrap;
use crate::model::Document;
use crate::source::{SourceFile, Span, Text};
use crate::yaml::{self, Problem, ProblemKind};

/// A file that has to do with admission. It is parsed when first asked for.
#[derive(Debug)]
pub struct Manifest {
    pub source: Arc<SourceFile>,
    pub(super) topics: Topics,
    parsed: OnceLock<Parsed>,
    has_unknown_names: OnceLock<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Parsed {
    pub documents: Vec<Arc<Document>>,
    pub problems: Vec<Problem>,
    /// Template actions and placeholders, in order.
    pub actions: Vec<Span>,
    pub is_template: bool,
    pub suppressions: Vec<Suppression>,
    /// The documents are what Helm or Kustomize made of the file.
    pub is_rendered: bool,
}

impl Manifest {
    /// `None` if the file's text names nothing that admission involves.
    pub fn sniff(source: Arc<SourceFile>) -> Option<Arc<Manifest>> {
        Manifest::sniff_for(source, &[])
    }

    /// Also takes a file that names one of some further kinds.
    pub fn sniff_for(source: Arc<SourceFile>, kinds: &[Text]) -> Option<Arc<Manifest>> {
        let topics = Topics::of(source.path(), source.text(), kinds);
        topics
            .is_relevant()
            .then(|| Arc::new(Manifest { source, topics, parsed: OnceLock::new(), has_unknown_names: OnceLock::new() }))
    }

    /// A source file that stands for the documents that were rendered from it.
    pub fn rendered(source: Arc<SourceFile>, renderings: &[Arc<Manifest>]) -> Arc<Manifest> {
        let topics = renderings.iter().fold(Topics::default(), |all, rendering| all.with(rendering.topics));
        let parsed = super::rendered::parsed(&source, &parse(&source), renderings);
        Arc::new(Manifest { source, topics, parsed: parsed.into(), has_unknown_names: true.into() })
    }

    pub fn path(&self) -> &Path {
        self.source.path()
    }

    /// Whether there may be something to report in it, as opposed to it only being context for other files.
    pub fn is_checkable(&self) -> bool {
        self.holds_policy()
            || self.has(Topic::JsonPatch)
            || self.has(Topic::Overlay) && self.source.text().contains("patch")
    }

    pub fn holds_policy(&self) -> bool {
        self.topics.holds_policy
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.topics.has(topic)
    }

    pub fn meets(&self, demand: &Demand) -> bool {
        let text = self.source.text();
        let has_unknown_names = || *self.has_unknown_names.get_or_init(|| yaml::has_unknowns(text));
        match demand {
            Demand::All(topic) => self.has(*topic),
            Demand::Beside(topic, folder) => self.has(*topic) && self.path().parent() == Some(folder),
            Demand::Named(topic, name) => self.has(*topic) && (text.contains(name.as_str()) || has_unknown_names()),
        }
    }

    pub fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| parse(&self.source))
    }
}

fn parse(file: &Arc<SourceFile>) -> Parsed {
    if let Some(span) = file.malformed_at() {
        let message = "this is not UTF-8, or UTF-16 with a byte order mark: save the file as UTF-8".to_owned();
        return Parsed { problems: vec![Problem { kind: ProblemKind::Syntax, span, message }], ..Parsed::default() };
    }
    let has_suppressions = file.text().contains(suppression::MARKER);
    let stream = yaml::parse(file.text(), &|root| !root.is_absent());
    let suppressions = if has_suppressions { suppression::read(file, &stream.trees) } else { Vec::new() };
    let mut parsed = Parsed {
        documents: Vec::new(),
        problems: stream.problems,
        actions: stream.actions,
        is_template: stream.is_template,
        suppressions,
        is_rendered: false,
    };
    for tree in stream.trees {
        unwrap::collect(file, tree, &mut parsed);
    }
    parsed
}
