//! Runs the body of a validate rule.

use super::pattern::{self, Mismatch, Miss};
use super::{Variables, operators};
use crate::eval::{Finish, Outcome};
use crate::lang::Fault;
use crate::lang::jmespath::{is_dynamic, whole};
use crate::lang::pattern::Pattern;
use crate::model::Document;
use crate::model::kyverno::{Check, Condition, Conditions, Foreach};
use crate::source::Span;
use crate::yaml::Node;

/// A rule's patterns that have no variables, read once. Each goes by its place in the file.
#[derive(Default)]
pub struct FixedPatterns(Vec<(Span, Pattern)>);

impl FixedPatterns {
    pub fn of<'n>(patterns: impl IntoIterator<Item = &'n Node>) -> FixedPatterns {
        let has_variables =
            |node: &Node| node.as_str().is_some_and(is_dynamic) || node.entries().iter().any(|it| is_dynamic(&it.key));
        let fixed = patterns.into_iter().filter(|node| node.is_fully_known() && !node.any(&mut { has_variables }));
        FixedPatterns(fixed.map(|node| (identity(node), Pattern::read(node))).collect())
    }
}

/// Autogen wraps a pattern in maps that have no place.
fn identity(pattern: &Node) -> Span {
    match pattern.entries() {
        [only] if pattern.span == Span::EMPTY => identity(&only.value),
        _ => pattern.span,
    }
}

pub struct Validation<'v> {
    pub variables: Variables<'v>,
    pub document: &'v Document,
    pub patterns: &'v FixedPatterns,
    pub message: &'v str,
    /// Whether the error of an element was passed over.
    pub has_swallowed: bool,
}

/// The conditions that made a set of them true, or the fault of one.
pub type Held<'c> = Result<Option<Vec<(&'c Condition, Span)>>, (Fault, &'c Condition)>;

impl<'v> Variables<'v> {
    /// Each true condition comes with the place in the resource that it read last.
    pub fn conditions<'c>(&mut self, conditions: &'c Conditions) -> Held<'c> {
        let mut test = |condition: &'c Condition| {
            let holds = self.condition(condition).map_err(|fault| (fault, condition))?;
            Ok(holds.map(|at| (condition, at)))
        };
        let mut held = Vec::new();
        let any = conditions
            .any
            .as_ref()
            .map(|any| any.iter().find_map(|it| test(it).transpose()).transpose())
            .transpose()?;
        // Kyverno goes on to `all` even when `any` is false, and so meets its errors.
        for condition in conditions.all.iter() {
            let Some(true_one) = test(condition)? else { return Ok(None) };
            held.push(true_one);
        }
        Ok(any.map_or(Some(None), |found| found.map(Some)).map(|found| found.into_iter().chain(held).collect()))
    }

    fn condition(&mut self, condition: &Condition) -> Result<Option<Span>, Fault> {
        let operator = condition.operator.known().ok_or_else(|| Fault::error("a condition has no operator"))?.value;
        let key = self.substitute(&condition.key)?;
        let read_by_key = is_dynamic(condition.key.as_str().unwrap_or_default()).then(|| self.meter.last_read());
        let value = self.substitute(&condition.value)?;
        let holds = |key: &Node| operators::holds(operator, key, &value, self.request.cluster.kyverno(), self.meter);
        if !holds(&key)? {
            return Ok(None);
        }
        let culprit = key
            .items()
            .iter()
            .find(|item| item.span != Span::EMPTY && holds(&Node::list([(*item).clone()])) == Ok(true));
        Ok(Some(culprit.map(|item| item.span).or(read_by_key).unwrap_or(self.meter.last_read())))
    }
}

impl<'v> Validation<'v> {
    pub fn faulty(&self, fault: Fault, cause: Span) -> Finish {
        Finish::from(fault).at(self.variables.meter.last_read()).caused_by(self.document, cause)
    }

    /// `Some` if they keep the body from running.
    pub fn preconditions(&mut self, conditions: &Conditions) -> Option<Finish> {
        match self.variables.conditions(conditions) {
            _ if !conditions.node.is_fully_known() => Some(self.faulty(Fault::templated(), conditions.node.span)),
            Ok(Some(_)) => None,
            Ok(None) => Some(Finish::new(Outcome::Skip, "the preconditions are not met")),
            Err((fault, condition)) => Some(self.faulty(fault, condition.key.span)),
        }
    }

    /// `root` is what patterns are tested on, and null if there is nothing. `None` is no result at all.
    pub fn check(&mut self, check: &'v Check, root: &Node, (nesting, place): (usize, Span)) -> Option<Finish> {
        match check {
            Check::Deny(conditions) => Some(match self.variables.conditions(conditions) {
                _ if !conditions.node.is_fully_known() => self.faulty(Fault::templated(), place),
                Ok(None) => Finish::pass(),
                Ok(Some(held)) => {
                    let notes = held.iter().filter_map(|(condition, _)| condition.node.get("message").as_str());
                    let (cause, at) =
                        held.last().map_or((place, Span::EMPTY), |(condition, at)| (condition.key.span, *at));
                    let at = if at == Span::EMPTY { self.variables.meter.last_read() } else { at };
                    let message = self.message(&notes.collect::<Vec<_>>());
                    Finish::new(Outcome::Fail, message).at(at).caused_by(self.document, cause)
                }
                Err((fault, condition)) => self.faulty(fault, condition.key.span),
            }),
            Check::Pattern(pattern) => self
                .any_pattern(std::slice::from_ref(pattern), root, false)
                .unwrap_or_else(|it| Some(self.faulty(it, place))),
            Check::AnyPattern(patterns) => {
                let tested = whole(patterns).and_then(|patterns| self.any_pattern(patterns.items(), root, true));
                tested.unwrap_or_else(|fault| Some(self.faulty(fault, place)))
            }
            Check::Foreach(entries) if entries.complete => self.foreach(entries, root, nesting),
            Check::Foreach(_) => Some(self.faulty(Fault::templated(), place)),
            _ => None,
        }
    }

    /// The rule's message and any others, with their variables filled in where that can be done.
    pub fn message(&mut self, more: &[&str]) -> String {
        let parts: Vec<&str> =
            [self.message].iter().chain(more).map(|it| it.trim()).filter(|it| !it.is_empty()).collect();
        let written = parts.join("; ");
        let filled = self.variables.fill_text(&written).ok();
        filled.as_ref().and_then(Node::as_str).map_or(written, str::to_owned)
    }

    fn any_pattern(&mut self, written: &[Node], root: &Node, is_choice: bool) -> Result<Option<Finish>, Fault> {
        let fixed = self.patterns;
        let read = written.iter().map(|node| match fixed.0.iter().find(|(span, _)| *span == identity(node)) {
            Some((_, pattern)) => Ok(std::borrow::Cow::Borrowed(pattern)),
            None => Ok(std::borrow::Cow::Owned(Pattern::read(&self.variables.substitute(node)?))),
        });
        let patterns = read.collect::<Result<Vec<_>, Fault>>()?;
        if root.is_absent() {
            return Ok(None);
        }
        let mut mismatches: Vec<Mismatch> = Vec::new();
        for pattern in &patterns {
            let Some(mismatch) = pattern::test(root, pattern, self.variables.meter)? else {
                return Ok(Some(Finish::pass()));
            };
            mismatches.push(mismatch);
        }
        let failures = || mismatches.iter().filter(|mismatch| !mismatch.skips());
        // Of several, the one that got furthest is most likely the one that was meant to hold.
        let Some(failure) = failures().min_by_key(|it| std::cmp::Reverse(it.path().len())) else {
            return Ok(Some(if patterns.is_empty() {
                Finish::pass()
            } else {
                Finish::new(Outcome::Skip, "a conditional anchor is not met")
            }));
        };
        let outcome = if failure.miss == Miss::Errs && !is_choice { Outcome::Error } else { Outcome::Fail };
        let finish = Finish { field: failure.path(), ..Finish::new(outcome, self.message(&[])) };
        Ok(Some(finish.at(failure.at).caused_by(self.document, failure.cause)))
    }

    fn foreach(&mut self, entries: &'v [Foreach<Check>], root: &Node, nesting: usize) -> Option<Finish> {
        let is_strict = self.variables.request.cluster.kyverno() >= 18;
        let (mut has_passed, mut list_error) = (false, None);
        for entry in entries {
            let text = whole(&entry.list).map(|list| list.as_str().unwrap_or_default());
            let list = match text.and_then(|text| self.variables.query(text)).and_then(|it| whole(&it).cloned()) {
                Ok(list) => list,
                Err(Fault::Error(error)) if !is_strict || error.ends_with("a key that is missing") => continue,
                Err(fault @ Fault::Error(_)) => {
                    list_error = Some(self.faulty(fault, entry.list.span));
                    continue;
                }
                Err(fault) => return Some(self.faulty(fault, entry.list.span)),
            };
            let elements = if list.is_list() { list.items() } else { std::slice::from_ref(&list) };
            for (index, element) in elements.iter().enumerate().filter(|(_, element)| !element.is_absent()) {
                let Some((finish, is_in_body)) = self.element(entry, (element, index), root, nesting) else { continue };
                let is_swallowed = if is_strict { !is_in_body } else { index + 1 < elements.len() };
                match finish.outcome {
                    Outcome::Skip => {}
                    Outcome::Pass => has_passed = true,
                    Outcome::Error if is_swallowed => self.has_swallowed = true,
                    _ => return Some(finish),
                }
            }
        }
        if has_passed { Some(Finish::pass()) } else { list_error }
    }

    /// The finish, and whether it came from the body as opposed to the preconditions.
    fn element(
        &mut self,
        entry: &'v Foreach<Check>,
        (element, index): (&Node, usize),
        root: &Node,
        nesting: usize,
    ) -> Option<(Finish, bool)> {
        let is_scoped = entry.node.get("elementScope").as_bool().unwrap_or(element.is_map());
        let paid = self.variables.meter.spend(10).and_then(|()| match is_scoped && !element.is_map() {
            true => Err(Fault::error("`elementScope` is set, but an element is no map")),
            false => Ok(()),
        });
        if let Err(fault) = paid {
            return Some((self.faulty(fault, entry.list.span), true));
        }
        let outer = self.variables.mark();
        for suffix in [String::new(), nesting.to_string()] {
            self.variables.bind(format!("element{suffix}"), element.clone());
            self.variables.bind(format!("elementIndex{suffix}"), (index as i64).into());
        }
        self.variables.declare(&entry.context);
        self.variables.meter.visit(element);
        // Kyverno takes an empty element for none.
        let root = if is_scoped && !element.entries().is_empty() { element } else { root };
        let ended = match self.preconditions(&entry.preconditions) {
            Some(finish) => Some((finish, false)),
            None => self.check(&entry.body, root, (nesting + 1, entry.list.span)).map(|finish| (finish, true)),
        };
        self.variables.forget(outer);
        ended
    }
}
