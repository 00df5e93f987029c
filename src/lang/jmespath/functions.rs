//! The functions of JMESPath, and those that Kyverno adds for collections.

use std::cmp::Ordering;

use super::value::{any, equal, to_text, weigh, whole, with_floats};
use super::{Dialect, Interpreter, Query, arithmetic, community, strings, time};
use crate::lang::Fault;
use crate::source::Text;
use crate::yaml::{self, Entry, Node, Value};

/// A function's result. `None` means that it has no meaning for these arguments.
pub(super) type Called = Result<Option<Node>, Fault>;

impl Interpreter<'_> {
    pub(super) fn call(&self, name: &str, arguments: &[Query], current: &Node) -> Result<Node, Fault> {
        let result = match (name, arguments) {
            ("map", [Query::Reference(each), list])
            | ("sort_by" | "max_by" | "min_by" | "group_by", [list, Query::Reference(each)]) => {
                self.call_with(name, whole(&self.lenient(list, current)?)?, each)?
            }
            _ => {
                let values = arguments.iter().map(|argument| self.lenient(argument, current));
                let values = values.collect::<Result<Vec<Node>, _>>()?;
                for value in &values {
                    self.meter.spend(whole(value)?.children().count() + value.as_str().map_or(0, str::len) / 10)?;
                }
                match self.dialect {
                    Dialect::Kyverno => self.apply(name, &values)?,
                    Dialect::Community => match community::apply(name, &values, self.meter)? {
                        None => self.apply(if name == "json_parse" { "parse_json" } else { name }, &values)?,
                        result => result,
                    },
                }
            }
        };
        result.ok_or_else(|| Fault::error(format!("`{name}` can't take these arguments")))
    }

    fn call_with(&self, name: &str, list: &Node, each: &Query) -> Called {
        let keys = list.items().iter().map(|item| self.lenient(each, item)).collect::<Result<Vec<Node>, _>>()?;
        Ok(match name {
            _ if !list.is_list() => None,
            "map" => Some(Node::list(keys)),
            "group_by" => community::grouped(list.items(), &keys).filter(|_| self.dialect == Dialect::Community),
            _ => ranked(name.trim_end_matches("_by"), list.items(), &keys),
        })
    }

    fn apply(&self, name: &str, values: &[Node]) -> Called {
        use Value::{Float, List, Map, Str};
        let first = values.first().unwrap_or(&Node::NULL).clone();
        let shapes: Vec<&Value> = values.iter().map(|value| &value.value).collect();
        Ok(Some(match (name, &shapes[..]) {
            ("abs", [Float(number)]) => number.abs().into(),
            ("ceil", [Float(number)]) => number.ceil().into(),
            ("floor", [Float(number)]) => number.floor().into(),
            ("round", [Float(number), Float(digits)]) if *digits >= 0.0 && digits.fract() == 0.0 => {
                ((number * 10f64.powf(*digits)).round() / 10f64.powf(*digits)).into()
            }
            ("avg", [List(items)]) => {
                let sum: Option<f64> = items.iter().map(as_float).sum();
                return Ok(sum.map(|sum| (sum / items.len() as f64).into()));
            }
            ("length", [Str(text)]) => (text.chars().count() as f64).into(),
            ("length", [List(_) | Map(_)]) => (first.children().count() as f64).into(),
            ("contains", [Str(text), part]) => matches!(part, Str(part) if text.contains(part.as_str())).into(),
            ("contains", [List(items), _]) => any(items.iter(), |item| equal(item, &values[1], self.meter))?.into(),
            ("keys", [Map(entries)]) => Node::list(entries.iter().map(key_node)),
            ("values", [Map(_)]) => Node::list(first.children().cloned()),
            ("max" | "min" | "sort", [List(items)]) => return Ok(ranked(name, items, items)),
            ("reverse", [List(items)]) => Node::list(items.iter().rev().cloned()),
            ("merge", [_, ..]) if values.iter().all(Node::is_map) => {
                self.map_of(values.iter().flat_map(Node::entries).map(|it| (it.key.value.clone(), it.value.clone())))?
            }
            ("not_null", [_, ..]) => values.iter().find(|value| !value.is_absent()).cloned().unwrap_or(Node::NULL),
            ("to_array", [List(_)]) | ("to_number", [Float(_)]) => first,
            ("to_array", [_]) => Node::list([first]),
            ("to_number", [_]) => {
                first.as_str().and_then(|text| text.parse::<f64>().ok()).map_or(Node::NULL, Node::from)
            }
            ("to_string", [_]) => to_text(&first, self.meter)?.into(),
            ("type", [value]) => match value {
                Value::Int(_) => return Ok(None),
                Float(_) => "number".into(),
                Str(_) => "string".into(),
                List(_) => "array".into(),
                Map(_) => "object".into(),
                Value::Bool(_) => "boolean".into(),
                _ => "null".into(),
            },
            ("label_match", [Map(wanted), Map(_)]) => {
                let differs = |it: &Entry| Ok(!equal(&it.value, self.meter.read(&values[1], &it.key)?, self.meter)?);
                (!any(wanted.iter(), differs)?).into()
            }
            ("lookup", [Map(_), Str(key)]) => {
                Some(self.meter.read(&first, key)?).filter(|it| !it.is_absent()).cloned().unwrap_or(Node::NULL)
            }
            ("lookup", [List(items), Float(index)]) if index.fract() == 0.0 => {
                items.get(*index as usize).filter(|_| *index >= 0.0).cloned().unwrap_or(Node::NULL)
            }
            ("items", [Map(_) | List(_), Str(key), Str(value)]) => {
                let pair = |(name, member)| Node::map([(key.clone(), name)]).with(value, Node::clone(member));
                let indexed = first.items().iter().enumerate().map(|(index, item)| ((index as f64).into(), item));
                Node::list(
                    sorted(first.entries()).into_iter().map(|it| (key_node(it), &it.value)).chain(indexed).map(pair),
                )
            }
            ("items", [Map(entries)]) if self.dialect == Dialect::Community => {
                Node::list(sorted(entries).into_iter().map(|it| Node::list([key_node(it), it.value.clone()])))
            }
            ("object_from_lists", [List(keys), List(members)]) => {
                let Some(keys) = keys.iter().map(strings::scalar_text).collect::<Option<Vec<_>>>() else {
                    return Ok(None);
                };
                self.map_of(keys.into_iter().zip(members.iter().cloned().chain(std::iter::repeat(Node::NULL))))?
            }
            ("parse_json", [Str(text)]) => {
                return Ok(serde_json::from_str(text).ok().map(|json: serde_json::Value| with_floats(&(&json).into())));
            }
            ("parse_yaml", [Str(text)]) => {
                let stream = yaml::parse(text, &|_| true);
                let root = stream.trees.first().map_or(Node::NULL, |tree| tree.root.clone());
                weigh(&root, self.meter)?;
                return Ok(stream.problems.is_empty().then(|| with_floats(&root.without_spans())));
            }
            ("sum", [List(items)]) => match items.split_first() {
                Some((first, rest)) => {
                    return Ok(rest.iter().try_fold(first.clone(), |sum, it| arithmetic::apply("add", &sum, it)));
                }
                None => return Ok((self.dialect == Dialect::Community).then(|| 0.0.into())),
            },
            ("add" | "subtract" | "multiply" | "divide" | "modulo", [_, _]) => {
                return Ok(arithmetic::apply(name, &first, &values[1]));
            }
            ("random" | "is_external_url" | "x509_decode", [Str(_)]) => {
                return Err(Fault::needs(format!("the result of `{name}`, which only Kyverno can give")));
            }
            _ if name.starts_with("time_") => {
                let texts: Option<Vec<&str>> = values.iter().map(Node::as_str).collect();
                return Ok(texts.and_then(|texts| time::apply(name, &texts, self.now)));
            }
            _ => return strings::apply(name, values, self.meter),
        }))
    }

    /// Of pairs with one key, the last counts.
    fn map_of(&self, pairs: impl Iterator<Item = (Text, Node)>) -> Result<Node, Fault> {
        let unique: std::collections::BTreeMap<Text, Node> = pairs.collect();
        self.meter.spend(unique.len())?;
        Ok(Node::map(unique))
    }
}

fn as_float(node: &Node) -> Option<f64> {
    if let Value::Float(number) = node.value { Some(number) } else { None }
}

/// The key, with the place of its value.
fn key_node(entry: &Entry) -> Node {
    Node::new(Value::Str(entry.key.value.clone()), entry.value.span)
}

fn sorted(entries: &[Entry]) -> Vec<&Entry> {
    let mut entries: Vec<&Entry> = entries.iter().collect();
    entries.sort_by_key(|entry| &entry.key.value);
    entries
}

/// `sort`, `max` or `min` of items by their keys, which must be all numbers or all strings.
fn ranked(name: &str, items: &[Node], keys: &[Node]) -> Option<Node> {
    if !keys.iter().all(|key| as_float(key).is_some()) && !keys.iter().all(|key| key.as_str().is_some()) {
        return None;
    }
    let order = |(_, left): &(&Node, &Node), (_, right): &(&Node, &Node)| -> Ordering {
        let numbers = as_float(left).zip(as_float(right));
        numbers.map_or_else(|| left.as_str().cmp(&right.as_str()), |(left, right)| left.total_cmp(&right))
    };
    let mut pairs: Vec<(&Node, &Node)> = items.iter().zip(keys).collect();
    pairs.sort_by(|left, right| if name == "max" { order(right, left) } else { order(left, right) });
    let mut items = pairs.into_iter().map(|(item, _)| item.clone());
    Some(if name == "sort" { Node::list(items) } else { items.next().unwrap_or(Node::NULL) })
}
