//! The body of a validate rule, and its message.

use std::cell::{Cell, RefCell};

use super::pattern::Place;
use super::pod_security::expect_pod;
use super::{Translator, Variable};
use crate::convert::cel::{Cel, Op, Step};
use crate::convert::text::concat;
use crate::convert::value::{Cases, Scalar, Sequence, Value};
use crate::convert::{Decline, Translated};
use crate::lang::jmespath::whole;
use crate::lang::pattern::Pattern;
use crate::lang::resolve_references;
use crate::model::kyverno::{Check, Condition, Conditions, Foreach};
use crate::source::words::on_one_line;
use crate::yaml::Node;

/// Where a check fails, and where it fails or ends in an error.
#[derive(Clone)]
pub struct Objection {
    pub fails: Cel,
    pub rejects: Cel,
}

impl Objection {
    fn new(fails: Cel, errs: &Cel) -> Objection {
        Objection { rejects: errs.or(&fails), fails: fails.and(&!errs) }
    }
}

impl<'a> Translator<'a> {
    /// `root` is what patterns are tested on.
    pub(super) fn check(&self, check: &Check, root: &Value<'a>, nesting: usize) -> Translated<Objection> {
        match check {
            Check::Deny(conditions) => {
                self.conditions(conditions).map(|tested| Objection::new(tested.holds, &tested.errs))
            }
            Check::Pattern(pattern) => self.patterns(std::slice::from_ref(pattern), root),
            Check::AnyPattern(patterns) => self.patterns(patterns.items(), root),
            Check::Foreach(entries) => {
                let may_err = Cell::new(false);
                let some = |part: fn(Objection) -> Cel| {
                    let of_entry = |entry| {
                        self.elements(entry)?.exists(&mut |it| {
                            let found =
                                self.element(entry, it, root, nesting, &|root| self.guarded(entry, root, nesting))?;
                            may_err.update(|was| was || found.fails != found.rejects);
                            Ok(part(found))
                        })
                    };
                    entries.iter().map(of_entry).collect::<Translated<Vec<_>>>().map(Cel::one_of)
                };
                let fails = some(|it| it.fails)?;
                Ok(Objection { rejects: if may_err.get() { some(|it| it.rejects)? } else { fails.clone() }, fails })
            }
            Check::PodSecurity(_) if root.is_nothing() => Ok(Objection::new(false.into(), &false.into())),
            // Its controls become validations of their own.
            Check::PodSecurity(_) => expect_pod(&self.lane).map(|()| Objection::new(true.into(), &false.into())),
            _ => Err(Decline::new("it verifies a signature or uses `assert`")),
        }
    }

    fn patterns(&self, written: &[Node], root: &Value<'a>) -> Translated<Objection> {
        let (mut errs, mut fits) = (Cel::from(false), Vec::new());
        for node in written {
            let node = resolve_references(node).map_err(|error| Decline::new(error).at(node.span))?;
            let (texts, failure) = (RefCell::new(String::new()), RefCell::new(None));
            let marked = node.map_texts(&|text| {
                let marked = text
                    .contains("{{")
                    .then(|| self.with_marks(text))?
                    .map_err(|decline| failure.replace(Some(decline)))
                    .ok()?;
                texts.borrow_mut().push_str(&marked);
                Some(marked)
            });
            failure.take().map_or(Ok(()), Err)?;
            errs = errs.or(&self.errors_in(&texts.borrow()));
            fits.extend(
                (!root.is_nothing()).then(|| self.fit(root, &Pattern::read(&marked), Place::Other)).transpose()?,
            );
        }
        let fails = match &fits[..] {
            [only] => only.fails.clone(),
            _ => Cel::one_of(fits.iter().map(|fit| fit.fails.clone()))
                .and(&Cel::all(fits.iter().map(|fit| !fit.passes()))),
        };
        Ok(Objection::new(fails, &errs))
    }

    /// A list that can't be evaluated has no elements.
    fn elements(&self, entry: &Foreach<Check>) -> Translated<Sequence<'a>> {
        let text = whole(&entry.list).ok().and_then(Node::as_str).unwrap_or_default();
        if text.contains("{{") {
            return Ok(Sequence::default());
        }
        let list = self.query(text).map_err(|decline| decline.at(entry.list.span))?;
        let items = Sequence::of(list)
            .flat_map(&mut |value| Ok(value.as_list().unwrap_or_else(|| Sequence::of(value.clone().into()))))?;
        items.flat_map(&mut |item| {
            Ok(if item.is_nothing() || matches!(item, Value::Error) {
                Sequence::default()
            } else {
                Sequence::of(item.clone().into())
            })
        })
    }

    /// Runs `body` with an element in reach, and gives it the root for patterns.
    fn element<T>(
        &self,
        entry: &Foreach<Check>,
        element: &Value<'a>,
        root: &Value<'a>,
        nesting: usize,
        body: &dyn Fn(&Value<'a>) -> Translated<T>,
    ) -> Translated<T> {
        if entry.node.any(&mut |node| node.as_str().is_some_and(|text| text.contains("elementIndex"))) {
            return Err(Decline::new("it uses `elementIndex`").at(entry.list.span));
        }
        let is_map = matches!(element, Value::Object(_) | Value::Record(_));
        let bound = ["element".to_owned(), format!("element{nesting}")]
            .map(|name| Variable::Bound(name.into(), element.clone().into()));
        let variables = bound.into_iter().chain(entry.context.iter().cloned().map(Variable::Declared));
        self.within(variables, || {
            body(if entry.node.get("elementScope").as_bool().unwrap_or(is_map) { element } else { root })
        })
    }

    fn guarded(&self, entry: &Foreach<Check>, root: &Value<'a>, nesting: usize) -> Translated<Objection> {
        let tested = self.conditions(&entry.preconditions)?;
        let body = self.check(&entry.body, root, nesting + 1).map_err(|decline| decline.at(entry.list.span))?;
        // From 1.18 on, an error in these skips the element.
        let errs = if self.kyverno >= 18 { false.into() } else { tested.errs };
        Ok(Objection { fails: tested.holds.and(&body.fails), rejects: errs.or(&tested.holds.and(&body.rejects)) })
    }

    /// The rule's message, followed by those of the conditions that held.
    pub(super) fn message(&self, written: &str, check: &Check, root: &Value<'a>, nesting: usize) -> Translated<Cel> {
        match check {
            Check::Foreach(entries) if written.contains("element") && written.contains("{{") || has_messages(check) => {
                let mut messages = Sequence::default();
                for entry in entries.iter() {
                    let of_element = |root: &Value<'a>| {
                        let message = Scalar::text(self.message(written, &entry.body, root, nesting + 1)?);
                        Ok(Sequence::of(message.into()).only_if(&self.guarded(entry, root, nesting)?.rejects))
                    };
                    messages.0.extend(
                        self.elements(entry)?
                            .flat_map(&mut |it| self.element(entry, it, root, nesting, &of_element))?
                            .0,
                    );
                }
                Ok(messages.cel()?.field(0, Step::INDEX))
            }
            Check::Deny(Conditions { any, all, .. }) if has_messages(check) => {
                let glue = if written.trim().is_empty() { "" } else { "; " };
                let note = |condition: &Condition| match condition.node.get("message").as_str() {
                    Some(message) => Ok(concat([glue.into(), self.line(message)?])),
                    None => Ok("".into()),
                };
                let mut choices = any.iter().flat_map(|any| any.iter()).rev();
                let last = choices.next().map_or(Ok("".into()), note)?;
                let first_true =
                    choices.try_fold(last, |later, it| Ok(self.condition(it)?.holds.choose(note(it)?, later)))?;
                Ok(concat(
                    [self.line(written)?, first_true]
                        .into_iter()
                        .chain(all.iter().map(note).collect::<Translated<Vec<_>>>()?),
                ))
            }
            _ => self.line(written),
        }
    }

    /// On one line, as the API server wants it.
    fn line(&self, text: &str) -> Translated<Cel> {
        let marked = self.with_marks(&on_one_line(text))?;
        let ((marks, end), mut parts) = (self.split_at_marks(&marked), Vec::new());
        for (before, value) in marks {
            // A message that can't be worked out would be lost whole.
            let shown = Cases::either(&value.errs(), Scalar::text(""), value);
            parts.extend([before.into(), shown.select(|it| Ok(self.spelt(it)?.cel))?]);
        }
        let line = concat(parts.into_iter().chain([end.into()]));
        Ok(if line.operands(&Op::Add).iter().any(Cel::is_literal) { line } else { Cel::call("string", [line]) })
    }
}

fn has_messages(check: &Check) -> bool {
    match check {
        Check::Deny(conditions) => conditions.iter().any(|condition| condition.node.get("message").is_present()),
        Check::Foreach(entries) => entries.iter().any(|entry| has_messages(&entry.body)),
        _ => false,
    }
}
