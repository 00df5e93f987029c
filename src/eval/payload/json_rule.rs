//! A rule of kyverno-json.

use std::slice;

use crate::eval::assertion::{computed, mismatches};
use crate::eval::{Cluster, Finish, Outcome};
use crate::lang::jmespath::{Dialect, Interpreter, to_text, with_floats};
use crate::lang::{Fault, Meter};
use crate::model::Document;
use crate::model::json_policy::{Assertion, Assertions, JsonRule, mentions};
use crate::source::Text;
use crate::yaml::Node;

pub(super) struct Prepared<'a> {
    rule: &'a JsonRule,
    document: &'a Document,
    /// `$policy` and `$rule`, if the rule has a use for them.
    fixed: Vec<(Text, Node)>,
}

impl<'a> Prepared<'a> {
    pub(super) fn new(rule: &'a JsonRule, document: &'a Document) -> Prepared<'a> {
        let used = [("$policy", document.root()), ("$rule", &rule.node)];
        let used = used.into_iter().filter(|(name, _)| mentions(&rule.node, name) > 0);
        Prepared {
            rule,
            document,
            fixed: used.map(|(name, it)| (name[1..].into(), with_floats(&it.without_spans()))).collect(),
        }
    }

    /// What `work` makes of a payload, with the rule's context bound.
    fn within<T>(&self, payload: &Node, cluster: &Cluster, work: impl FnOnce(Interpreter) -> T) -> Result<T, Fault> {
        let meter = Meter::default();
        let interpreter = Interpreter { dialect: Dialect::Community, meter: &meter, now: cluster.now, bindings: &[] };
        let mut bindings = self.fixed.clone();
        bindings.push(("payload".into(), payload.clone()));
        for variable in self.rule.context.iter() {
            let name = variable.name.as_str().ok_or_else(Fault::templated)?;
            match computed(&variable.value, payload, Interpreter { bindings: &bindings, ..interpreter }) {
                Ok(value) => bindings.push((name.into(), value)),
                // It is an error only where it is used.
                Err(Fault::Error(_)) => bindings.retain(|(bound, _)| bound != name),
                Err(fault) => return Err(fault),
            }
        }
        Ok(work(Interpreter { bindings: &bindings, ..interpreter }))
    }

    pub(super) fn identifier(&self, payload: &Node, cluster: &Cluster) -> Option<String> {
        let expression = self.rule.identifier.as_str()?;
        self.within(payload, cluster, |interpreter| text_of(expression, payload, interpreter)).ok()?
    }

    /// A pass or each failure, or nothing if the rule does not match.
    pub(super) fn run(&self, payload: &Node, cluster: &Cluster) -> Vec<Finish> {
        let JsonRule { node, context, .. } = self.rule;
        let is_whole = |part: &Assertions| part.node.get("any").is_complete() && part.node.get("all").is_complete();
        let ended = match !node.conditional && context.complete && self.rule.parts().all(is_whole) {
            true => self.within(payload, cluster, |interpreter| self.judge(payload, interpreter)),
            false => Err(Fault::templated()),
        };
        let ended = ended.unwrap_or_else(|fault| Err(fault.into()));
        ended.unwrap_or_else(|finish| vec![finish.caused_by(self.document, node.key_span("name"))])
    }

    fn judge(&self, payload: &Node, interpreter: Interpreter) -> Result<Vec<Finish>, Finish> {
        for (filter, lets_by) in [(&self.rule.matches, false), (&self.rule.excludes, true)] {
            let Some(filter) = filter else { continue };
            let fits_any = self.any(filter, payload, interpreter)?.is_none();
            if (self.all(&filter.all, payload, interpreter)?.is_empty() && fits_any) == lets_by {
                return Ok(Vec::new());
            }
        }
        let failures = match self.any(&self.rule.asserts, payload, interpreter)? {
            Some(failure) => vec![failure],
            None => self.all(&self.rule.asserts.all, payload, interpreter)?,
        };
        Ok(if failures.is_empty() { vec![Finish::pass()] } else { failures })
    }

    /// One failure for all the alternatives, unless one holds.
    fn any(&self, part: &Assertions, payload: &Node, interpreter: Interpreter) -> Result<Option<Finish>, Finish> {
        let mut failures = Vec::new();
        for assertion in part.any.iter() {
            match self.all(slice::from_ref(assertion), payload, interpreter)?.into_iter().next() {
                Some(failure) => failures.push(failure),
                None => return Ok(None),
            }
        }
        let message = failures.iter().map(|it| it.message.as_str()).collect::<Vec<_>>().join("; or ");
        let failure = |first: &Finish| Finish::new(Outcome::Fail, message).at(first.at);
        Ok(failures.first().map(|first| failure(first).caused_by(self.document, part.node.key_span("any"))))
    }

    fn all(&self, assertions: &[Assertion], payload: &Node, interpreter: Interpreter) -> Result<Vec<Finish>, Finish> {
        let mut failures = Vec::new();
        for Assertion { tree, message } in assertions {
            let found = mismatches(tree, payload, interpreter, self.document)?;
            let written = message.as_str().filter(|text| !text.is_empty() && !found.is_empty());
            let message = written.map(|text| expanded(text.trim(), payload, interpreter));
            failures
                .extend(found.into_iter().map(|it| Finish { message: message.clone().unwrap_or(it.message), ..it }));
        }
        Ok(failures)
    }
}

fn text_of(expression: &str, payload: &Node, interpreter: Interpreter) -> Option<String> {
    let value = interpreter.search(expression, payload).ok().filter(Node::is_present)?;
    to_text(&value, interpreter.meter).ok()
}

/// A `{{ }}` that has no value stays as it is written.
fn expanded(mut rest: &str, payload: &Node, interpreter: Interpreter) -> String {
    let mut text = String::new();
    while let Some((before, opened)) = rest.split_once("{{")
        && let Some((expression, after)) = opened.split_once("}}")
    {
        text += before;
        text += &text_of(expression, payload, interpreter).unwrap_or_else(|| ["{{", expression, "}}"].concat());
        rest = after;
    }
    text + rest
}
