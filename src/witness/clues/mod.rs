//! What policies read of a request, and what they compare it with.
//!
//! A path passes through lists without a step of its own, and what is said of a map's path is said of its keys. The
//! schema later tells which is which.

mod cel;
mod documents;
mod flow;
mod jmespath;
mod kyverno;
mod rego;
mod samples;

use std::collections::HashSet;

use flow::{Flow, View};

use crate::model::Document;
use crate::scope::Scope;
use crate::source::{Span, Text};
use crate::yaml::Node;

/// Keys from one of the roots below.
pub type Path = Vec<Text>;

pub const OBJECT: &str = "object";
pub const OLD_OBJECT: &str = "oldObject";
pub const NAMESPACE: &str = "namespaceObject";
pub const USER: &str = "userInfo";
/// Its keys are the ids of [`Lookup`]s.
pub const LOOKUPS: &str = "lookups";
pub const ANY_KEY: &str = "*";
/// The name or text of whatever needs one, so that fields which are compared with each other start out equal.
pub const PLAIN: &str = "example";

const MAX_CLUES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sort {
    Text,
    Number,
    Bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Note {
    Read,
    Is(Sort, Text),
    /// Just beside a value that matters.
    Near(Text),
    /// A piece of a string.
    Part(Text),
    /// A length.
    Count(usize),
    List,
    Map,
    /// A list, unless something shows it to be a map.
    Collection,
    /// Compared with what is at another path.
    Link(Path),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Clue {
    pub path: Path,
    pub note: Note,
    pub reader: usize,
    /// The part of the policy that reads it.
    pub span: Span,
    /// It counts only where a schema has such a path.
    pub is_guess: bool,
}

/// A rule, a policy without rules, or an exception.
pub struct Reader<'a> {
    pub side: usize,
    /// `None` for what only lets requests by, and so gives no verdicts.
    pub policy: Option<&'a Document>,
    pub rule: Option<Text>,
    pub scope: Scope,
    /// Parts of the scope that are treated differently, such as those of bindings and overrides.
    pub parts: Vec<Scope>,
}

/// An object that a policy looks up and the cluster lacks.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub id: Text,
    /// Its type and metadata.
    pub stub: Node,
}

#[derive(Default)]
pub struct Clues<'a> {
    pub clues: Vec<Clue>,
    pub readers: Vec<Reader<'a>>,
    pub lookups: Vec<Lookup>,
    pub reads_old_object: bool,
    pub has_pod_security: bool,
    known: HashSet<Clue>,
    span: Span,
    is_guessing: bool,
}

pub fn path(dotted: &str) -> Path {
    dotted.split('.').map(Text::from).collect()
}

impl Clues<'_> {
    /// Notes something for the latest reader.
    fn note(&mut self, path: &[Text], note: Note) {
        let (reader, span) = (self.readers.len().saturating_sub(1), self.span);
        self.keep(Clue { path: path.to_vec(), note, reader, span, is_guess: self.is_guessing });
    }

    fn keep(&mut self, clue: Clue) {
        if self.clues.len() < MAX_CLUES && self.known.insert(clue.clone()) {
            self.clues.push(clue);
        }
    }

    /// Gives paths that are compared with each other the same values to try.
    pub fn share_values(&mut self) {
        let links = self.clues.iter().filter_map(|clue| match &clue.note {
            Note::Link(other) => Some((clue, other)),
            _ => None,
        });
        let shared = links.take(200).flat_map(|(link, other)| {
            let values = self.clues.iter().filter(move |it| it.path == *other && matches!(it.note, Note::Is(..)));
            values.take(4).map(|value| Clue { note: value.note.clone(), ..link.clone() })
        });
        shared.collect::<Vec<_>>().into_iter().for_each(|clue| self.keep(clue));
    }
}
