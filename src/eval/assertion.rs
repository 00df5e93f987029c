//! Assertion trees, as kyverno-json and Kyverno's `validate.assert` evaluate them.

use super::{Admission, Cluster, Finish, Outcome};
use crate::lang::jmespath::{Dialect, Interpreter, all, whole, with_floats};
use crate::lang::{Fault, Meter};
use crate::model::Document;
use crate::model::json_policy::Step;
use crate::scope::Bag;
use crate::source::{Span, Text};
use crate::yaml::{Entry, Node, Value};

/// Kyverno's `validate.assert`. `context` holds the values of the rule's context entries.
pub fn kyverno_rule(
    tree: &Node,
    context: &[(Text, Node)],
    (admission, cluster): (&Admission, &Cluster),
    document: &Document,
) -> Finish {
    let review = admission.review();
    let labels = admission.matching().entries(Bag::NamespaceLabels).map_or(Value::Unknown.into(), |labels| {
        Node::map(labels.iter().map(|(key, value)| (key.clone(), value.clone().into())))
    });
    let payload = Node::map([
        ("object", admission.object.clone()),
        ("oldObject", admission.old_object.clone()),
        ("admissionInfo", Node::map([("userInfo", review.get("userInfo").clone())])),
        ("operation", admission.operation.name().into()),
        ("namespaceLabels", labels),
        ("admissionOperation", true.into()),
        ("requestResource", review.get("resource").clone()),
        ("resourceKind", review.get("kind").with("subResource", admission.subresource.clone())),
    ]);
    let meter = Meter::default();
    let interpreter = Interpreter { dialect: Dialect::Community, meter: &meter, now: cluster.now, bindings: context };
    match mismatches(tree, &with_floats(&payload), interpreter, document) {
        Ok(found) => found.into_iter().next().unwrap_or_else(Finish::pass),
        Err(finish) => finish,
    }
}

/// Each place where a value differs from a tree, or else the error that ends the comparison.
/// No message quotes the value, which may be a secret.
pub fn mismatches(
    tree: &Node,
    value: &Node,
    interpreter: Interpreter,
    document: &Document,
) -> Result<Vec<Finish>, Finish> {
    let mut walk = Walk { document, found: Vec::new() };
    walk.compare(tree, value, interpreter, Place { key: "@", cause: tree.span, at: value.span })?;
    Ok(walk.found)
}

/// The value of a string such as `(length(@))`, or of any other node that node.
pub fn computed(written: &Node, current: &Node, interpreter: Interpreter) -> Result<Node, Fault> {
    match written.as_str().map(Step::parse).filter(|step| step.is_expression) {
        Some(step) if step.binding.is_some() || step.each.is_some_and(|name| !name.is_empty()) => {
            Err(Fault::error("only a key can bind a name"))
        }
        Some(step) => interpreter.search(step.body, current),
        None => Ok(with_floats(&written.without_spans())),
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    key: &'a str,
    cause: Span,
    at: Span,
}

struct Walk<'a> {
    document: &'a Document,
    found: Vec<Finish>,
}

impl Walk<'_> {
    fn located(&self, finish: impl Into<Finish>, place: Place) -> Finish {
        finish.into().at(place.at).caused_by(self.document, place.cause)
    }

    fn fail(&mut self, place: Place, problem: &str) -> Result<(), Finish> {
        self.found.push(self.located(Finish::new(Outcome::Fail, format!("`{}` {problem}", place.key)), place));
        Ok(())
    }

    fn compare(&mut self, tree: &Node, value: &Node, interpreter: Interpreter, mut place: Place) -> Result<(), Finish> {
        place.at = if value.span == Span::EMPTY { place.at } else { value.span };
        let is_known = tree.is_complete() && !value.is_unknown();
        let paid = interpreter.meter.spend(1).and(if is_known { Ok(()) } else { Err(Fault::templated()) });
        paid.map_err(|fault| self.located(fault, place))?;
        match &tree.value {
            Value::Map(entries) if entries.is_empty() && value.is_absent() => self.fail(place, "must not be null"),
            Value::Map(entries) => {
                let mut bindings = std::borrow::Cow::Borrowed(interpreter.bindings);
                for entry in entries.iter() {
                    let bound =
                        self.descend(entry, value, Interpreter { bindings: &bindings, ..interpreter }, place)?;
                    bound.into_iter().for_each(|binding| bindings.to_mut().push(binding));
                }
                Ok(())
            }
            Value::List(_) if value.is_absent() => self.fail(place, "must not be null"),
            Value::List(_) if !value.is_list() => {
                Err(self.located(Fault::error(format!("`{}` is no list", place.key)), place))
            }
            Value::List(trees) => match whole(value).map_err(|fault| self.located(fault, place))?.items() {
                items if items.len() == trees.len() => {
                    trees.iter().zip(items).try_for_each(|(tree, item)| self.compare(tree, item, interpreter, place))
                }
                _ => self.fail(place, &format!("must have a length of {}", trees.len())),
            },
            _ => match computed(tree, value, interpreter).and_then(|wanted| holds(&wanted, value, interpreter.meter)) {
                Ok(true) => Ok(()),
                Ok(false) => {
                    let wanted = tree.as_str().map_or_else(|| tree.to_json().to_string(), str::to_owned);
                    self.fail(place, &format!("must be `{wanted}`"))
                }
                Err(fault) => Err(self.located(fault, place)),
            },
        }
    }

    /// Gives the name that the key binds, for the keys after it.
    fn descend(
        &mut self,
        Entry { key, value: tree }: &Entry,
        current: &Node,
        interpreter: Interpreter,
        outer: Place,
    ) -> Result<Option<(Text, Node)>, Finish> {
        let (step, meter) = (Step::parse(key), interpreter.meter);
        let place = Place { key: step.body, cause: key.span, ..outer };
        meter.visit(&Node::new(Value::Null, place.at));
        let value = match current {
            _ if step.is_expression => interpreter.search(step.body, current),
            _ if current.is_map() || current.is_absent() => meter.read(current, step.body).cloned(),
            _ => Err(Fault::error(format!("`{}` is no map, so it has no `{}`", outer.key, step.body))),
        };
        let place = Place { at: meter.last_read(), ..place };
        let value = value.map_err(|fault| self.located(fault, place))?;
        if matches!(value.value, Value::Absent) {
            return self.fail(place, "is missing").map(|()| None);
        }
        let bound = step.binding.map(|name| (Text::from(name), value.clone()));
        let mut bindings: Vec<_> = interpreter.bindings.iter().cloned().chain(bound.clone()).collect();
        let Some(index_name) = step.each else {
            return self
                .compare(tree, &value, Interpreter { bindings: &bindings, ..interpreter }, place)
                .map(|()| bound);
        };
        if !value.is_list() && !value.is_map() {
            return Err(self.located(Fault::error(format!("`{}` is no list or map", step.body)), place));
        }
        whole(&value).map_err(|fault| self.located(fault, place))?;
        let items = value.items().iter().enumerate().map(|(index, item)| (Node::from(index as i64), item));
        for (index, member) in items.chain(value.entries().iter().map(|it| (it.key.value.clone().into(), &it.value))) {
            bindings.push((index_name.into(), index));
            self.compare(tree, member, Interpreter { bindings: &bindings, ..interpreter }, place)?;
            bindings.pop();
        }
        Ok(bound)
    }
}

/// Equality, except that a map may have further keys. Values of different types can't be compared.
fn holds(wanted: &Node, value: &Node, meter: &Meter) -> Result<bool, Fault> {
    meter.spend(1)?;
    match (&whole(wanted)?.value, &value.value) {
        (_, Value::Unknown) => Err(Fault::templated()),
        (Value::Absent | Value::Null, _) => Ok(value.is_absent()),
        (Value::List(wanted), Value::List(items)) => Ok(wanted.len() == whole(value)?.items().len()
            && all(wanted.iter().zip(items.iter()), |(wanted, item)| holds(wanted, item, meter))?),
        (Value::Map(entries), Value::Map(_)) => all(entries.iter(), |entry| {
            let found = meter.read(value, &entry.key)?;
            Ok(!matches!(found.value, Value::Absent) && holds(&entry.value, found, meter)?)
        }),
        (Value::List(_), _) => Err(Fault::error("a list is compared with something else")),
        (Value::Map(_), _) => Err(Fault::error("a map is compared with something else")),
        (_, Value::Absent | Value::Null) => Ok(false),
        (Value::Bool(wanted), Value::Bool(value)) => Ok(wanted == value),
        (Value::Str(wanted), Value::Str(value)) => Ok(wanted == value),
        _ => match wanted.as_number().zip(value.as_number()) {
            Some((wanted, value)) => Ok(wanted == value),
            None => Err(Fault::error("values of different types are compared")),
        },
    }
}
