//! Turns a template into YAML that can be parsed, and remembers which parts of it are not known.

use super::OffsetMap;
use super::action::{Action, Role};
use crate::source::Span;

/// Stands for what an action prints. The scalar that holds it is unknown, so it is never seen.
const FILLER: &str = "x";

/// Which branches of each `if` are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branches {
    All,
    First,
}

/// An action on a line of its own, which prints entries or items.
#[derive(Clone, Copy, Debug)]
pub struct Splice {
    pub at: usize,
    /// The indentation of what it prints, where that can be told.
    pub column: Option<usize>,
}

/// Every offset is one of the original text. The default value describes a text without actions.
#[derive(Debug, Default)]
pub struct Mask {
    pub offsets: OffsetMap,
    pub splices: Vec<Splice>,
    /// Actions that make a scalar unknown when it holds one.
    opaque: Vec<Span>,
    branches: Vec<Span>,
    /// The branches that are named templates.
    definitions: Vec<usize>,
    /// From each offset on, the innermost branch.
    innermost: Vec<(usize, Option<usize>)>,
}

impl Mask {
    pub fn is_opaque(&self, span: Span) -> bool {
        let first = self.opaque.partition_point(|action| action.end() <= span.start());
        self.opaque.get(first).is_some_and(|action| action.overlaps(span))
    }

    /// Whether an offset is in a named template. Whoever includes one may merge more into any of its maps.
    pub fn is_in_definition(&self, offset: usize) -> bool {
        let started = self.definitions.partition_point(|&branch| self.branches[branch].start() <= offset);
        self.definitions[..started].last().is_some_and(|&branch| offset < self.branches[branch].end())
    }

    /// Whether a template can print `parent` without the member that starts at `offset`.
    pub fn is_conditional(&self, offset: usize, parent: Span) -> bool {
        let branch = self.innermost[..self.innermost.partition_point(|(from, _)| *from <= offset)].last();
        branch.and_then(|(_, branch)| self.branches.get((*branch)?)).is_some_and(|branch| !branch.contains(parent))
    }
}

/// An `if`, `range`, `with` or `define` whose `end` is still to come.
struct Block {
    branch: usize,
    /// Its text is left out of the masked text.
    hidden: bool,
}

struct Masker<'a> {
    source: &'a str,
    keep: Branches,
    text: String,
    mask: Mask,
    blocks: Vec<Block>,
}

pub fn mask(source: &str, actions: &[Action], keep: Branches) -> (String, Mask) {
    let mut masker = Masker { source, keep, text: String::new(), mask: Mask::default(), blocks: Vec::new() };
    let mut copied = 0;
    let on_one_line = |left: &Action, right: &Action| {
        source[left.span.end()..right.span.start()].bytes().all(|byte| byte == b' ' || byte == b'\t')
    };
    for run in actions.chunk_by(on_one_line) {
        let Some(whole) = run.iter().map(|action| action.span).reduce(Span::to) else { continue };
        let before = source[..whole.start()].trim_end_matches([' ', '\t']);
        let after = source[whole.end()..].trim_start_matches([' ', '\t']);
        let alone = (before.is_empty() || before.ends_with('\n'))
            && (after.is_empty() || after.starts_with(['\r', '\n', '#']))
            && !run.iter().any(|action| matches!(action.role, Role::Literal(_)));
        let column = alone.then_some(whole.start() - before.len());
        for action in run {
            let start = if alone { before.len().max(copied) } else { action.span.start() };
            masker.copy(Span::new(copied, start));
            masker.take(action, column);
            copied = action.span.end();
        }
    }
    masker.copy(Span::new(copied, source.len()));
    (masker.text, masker.mask)
}

impl Masker<'_> {
    fn is_hidden(&self) -> bool {
        self.blocks.last().is_some_and(|block| block.hidden)
    }

    fn copy(&mut self, span: Span) {
        self.print(&self.source[span.range()], span);
    }

    fn print(&mut self, text: &str, from: Span) {
        if !self.is_hidden() {
            self.text.push_str(text);
            self.mask.offsets.push(text.len(), from);
        }
    }

    /// `column` is set when the action has its line to itself.
    fn take(&mut self, action: &Action, column: Option<usize>) {
        let at = action.span.start();
        match action.role {
            Role::Silent => return,
            Role::Literal(text) => return self.copy(text),
            Role::Open => self.open(at, false),
            Role::Define if starts_document(&self.source[action.span.end()..]) => {
                self.print("\n---\n", Span::at(at));
                self.mask.definitions.push(self.mask.branches.len());
                self.open(at, false);
            }
            Role::Define => self.open(at, true),
            Role::Else => {
                self.close(at);
                if self.keep == Branches::First {
                    self.splice(at, None);
                }
                self.open(at, self.keep == Branches::First);
            }
            Role::End => self.close(at),
            Role::Output | Role::Placeholder => match column {
                Some(column) => self.splice(at, printed_column(&self.source[action.span.range()], column)),
                None => self.print(FILLER, action.span),
            },
        }
        self.mask.opaque.push(action.span);
    }

    fn splice(&mut self, at: usize, column: Option<usize>) {
        if !self.is_hidden() {
            self.mask.splices.push(Splice { at, column });
        }
    }

    fn open(&mut self, at: usize, hidden: bool) {
        let branch = self.mask.branches.len();
        self.mask.branches.push(Span::new(at, self.source.len()));
        self.mask.innermost.push((at, Some(branch)));
        self.blocks.push(Block { branch, hidden: hidden || self.is_hidden() });
    }

    fn close(&mut self, at: usize) {
        if let Some(branch) = self.blocks.pop().and_then(|block| self.mask.branches.get_mut(block.branch)) {
            *branch = Span::new(branch.start(), at);
        }
        self.mask.innermost.push((at, self.blocks.last().map(|block| block.branch)));
    }
}

/// Whether a named template holds a whole object, and not a piece of one.
fn starts_document(body: &str) -> bool {
    let mut lines = body
        .lines()
        .skip(1)
        .take(50)
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['{', '#']) && *line != "---");
    lines.next().is_some_and(|first| first.starts_with("apiVersion:") || first.starts_with("kind:"))
}

/// The indentation that an action gives its output with `nindent` or `indent`.
fn printed_column(action: &str, own_column: usize) -> Option<usize> {
    let last_stage = action.trim_end_matches(['}', '-', ' ']).rsplit('|').next()?;
    match last_stage.trim().split_once(' ')? {
        ("nindent", width) => width.trim().parse().ok(),
        ("indent", width) if !action.starts_with("{{-") => width.trim().parse::<usize>().ok()?.checked_add(own_column),
        _ => None,
    }
}
