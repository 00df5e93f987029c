//! Variables: those of a rule's context, and the `{{ }}` that use them.

use super::{Translator, Variable};
use crate::convert::cel::{Cel, Holds, Op, Step, camel_case};
use crate::convert::draft::Params;
use crate::convert::text::concat;
use crate::convert::value::{Cases, Role, Scalar, Sequence, Value, Wild};
use crate::convert::{Decline, Dialect, Translated};
use crate::kube::{Operation, Schema, Table};
use crate::lang::jmespath::{Piece, Query, mentions, pieces};
use crate::lang::{Fault, resolve_references};
use crate::model::kyverno::{BUILT_IN_VARIABLES, ContextEntry, Lookup, Source};
use crate::yaml::Node;

/// With a number between them, these make a mark, which is a word in JMESPath and in patterns alike.
pub(super) const MARK: [&str; 2] = ["Variable_", "_End"];

impl<'a> Translator<'a> {
    /// Runs `body` with further variables in reach.
    pub(super) fn within<T>(&self, added: impl IntoIterator<Item = Variable<'a>>, body: impl FnOnce() -> T) -> T {
        let outer = self.variables.borrow().len();
        self.variables.borrow_mut().extend(added);
        let result = body();
        self.variables.borrow_mut().truncate(outer);
        result
    }

    /// Kyverno loads each variable that the text names, and fails if one of them does.
    pub(super) fn query(&self, text: &str) -> Translated<Cases<'a>> {
        let built_in = BUILT_IN_VARIABLES.into_iter().filter(|name| mentions(text, name));
        let mut fields =
            built_in.map(|name| Ok((name.into(), self.built_in(name, text)?))).collect::<Translated<Vec<_>>>()?;
        let variables = self.variables.borrow().clone();
        for (index, variable) in variables.iter().enumerate() {
            match variable {
                Variable::Bound(name, value) if mentions(text, name) => fields.push((name.clone(), value.clone())),
                Variable::Declared(entry)
                    if let Some(name) = entry.name.as_str().filter(|name| mentions(text, name)) =>
                {
                    let in_reach = self.variables.replace(variables[..index].to_vec());
                    let value = self.entry(entry, name).map_err(|decline| decline.at(entry.node.key_span("name")));
                    self.variables.replace(in_reach);
                    fields.push((name.into(), value?));
                }
                _ => {}
            }
        }
        let errs = Cel::one_of(fields.iter().map(|(_, value)| value.errs()));
        Ok(Cases::either(&errs, Value::Error, self.search(text, &Value::Record(fields))?))
    }

    fn search(&self, text: &str, data: &Value<'a>) -> Translated<Cases<'a>> {
        match Query::parse(text.trim()) {
            Ok(query) => Ok(Cases::either(
                &self.errors_in(text),
                Value::Error,
                self.walk(&query, data)?.missing_as(Value::Error),
            )),
            Err(Fault::Error(_)) if !text.contains(MARK[0]) => Ok(Value::Error.into()),
            Err(_) => Err(Decline::new("it builds an expression out of variables")),
        }
    }

    /// The text with a mark for each `{{ }}`.
    pub(super) fn with_marks(&self, text: &str) -> Translated<String> {
        let pieces = pieces(text);
        if pieces.iter().all(|piece| matches!(piece, Piece::Text(_))) {
            return Ok(text.replace("\\{{", "{{"));
        }
        let marked = pieces.into_iter().map(|piece| match piece {
            Piece::Text(plain) => Ok(plain.to_owned()),
            Piece::Variable { expression: "@", .. } => Err(Decline::new("it uses `{{ @ }}`")),
            Piece::Variable { expression, .. } => {
                self.spend()?;
                let value = match self.lane.operation {
                    Operation::Delete => self.query(&expression.replace("request.object", "request.oldObject"))?,
                    _ => self.query(expression)?,
                };
                let mut marks = self.marks.borrow_mut();
                marks.push(value);
                Ok(format!("{}{}{}", MARK[0], marks.len() - 1, MARK[1]))
            }
        });
        self.with_marks(&marked.collect::<Translated<String>>()?)
    }

    /// The text before the first mark, that mark's value, and the text after it.
    fn first_mark<'t>(&self, text: &'t str) -> Option<(&'t str, Cases<'a>, &'t str)> {
        let (before, rest) = Some(text).filter(|it| it.contains(MARK[0]))?.split_once(MARK[0])?;
        let (number, after) = rest.split_once(MARK[1])?;
        Some((before, self.marks.borrow().get(number.parse::<usize>().ok()?)?.clone(), after))
    }

    /// Each mark's value with the text before it, and the text after the last.
    pub(super) fn split_at_marks<'t>(&self, mut text: &'t str) -> (Vec<(&'t str, Cases<'a>)>, &'t str) {
        let mut marks = Vec::new();
        while let Some((before, value, after)) = self.first_mark(text) {
            marks.push((before, value));
            text = after;
        }
        (marks, text)
    }

    pub(super) fn sole_mark(&self, text: &str) -> Option<Cases<'a>> {
        self.first_mark(text)
            .filter(|(before, _, after)| before.is_empty() && after.is_empty())
            .map(|(_, value, _)| value)
    }

    /// Where one of the variables that are marked in a text ends in an error.
    pub(super) fn errors_in(&self, text: &str) -> Cel {
        let (marks, _) = self.split_at_marks(text);
        marks.iter().rfold(false.into(), |later, (_, value)| value.errs().or(&later))
    }

    /// The string that a text with marks stands for.
    pub(super) fn marked(&self, text: &str) -> Translated<Cases<'a>> {
        let (marks, end) = self.split_at_marks(text);
        marks.iter().try_rfold(Scalar::text(end).into(), |rest, (before, value)| self.joined(before, value, &rest))
    }

    fn joined(&self, before: &str, value: &Cases<'a>, rest: &Cases<'a>) -> Translated<Cases<'a>> {
        value.then(|value| {
            let spelt = self.spelt(value)?;
            rest.then(|rest| {
                let rest = self.spelt(rest)?;
                let cel = concat([before.into(), spelt.cel.clone(), rest.cel]);
                let wild = Some(spelt.wild.max(rest.wild)).filter(|wild| *wild == Wild::Any).unwrap_or(Wild::None);
                Ok(if cel == spelt.cel { spelt.clone() } else { Scalar { wild, ..Scalar::text(cel) } }.into())
            })
        })
    }

    /// A value as it is put into a string.
    pub(super) fn spelt(&self, value: &Value<'a>) -> Translated<Scalar> {
        match (value.as_scalar(), value) {
            (Some(text), _) if text.is_string() => Ok(text),
            (Some(other), _) => Ok(Scalar::text(other.spelt())),
            (_, Value::Null | Value::Missing) => Ok(Scalar::text("null")),
            (_, Value::List(items)) => {
                let quoted = items.flat_map(&mut |item| {
                    let mark = if item.as_scalar().is_some_and(|it| it.is_string()) { "\"" } else { "" };
                    Ok(Sequence::of(Scalar::text(concat([mark.into(), self.spelt(item)?.cel, mark.into()])).into()))
                })?;
                Ok(Scalar::text(concat(["[".into(), quoted.cel()?.method("join", [",".into()]), "]".into()])))
            }
            _ => Err(Decline::new("it puts a map into a string")),
        }
    }

    /// A part of the policy with its variables filled in. One that stands alone keeps its type.
    pub(super) fn substituted(&self, node: &Node) -> Translated<Cases<'a>> {
        let Ok(node) = resolve_references(node) else { return Ok(Value::Error.into()) };
        self.written(&node, &|text| {
            let text = self.with_marks(text)?;
            self.sole_mark(&text).map_or_else(|| self.marked(&text), Ok)
        })
    }

    fn entry(&self, entry: &ContextEntry, name: &str) -> Translated<Cases<'a>> {
        self.spend()?;
        if self.variables.borrow().len() > 100 || name.contains('.') {
            return Err(Decline::new("its context is past the limit of 100 entries, or has a name with a dot"));
        }
        let (settings, data) = match entry.source {
            Source::Variable => {
                let settings = entry.node.get("variable");
                (settings, settings.entry("value").map(|value| self.substituted(&value.value)).transpose()?)
            }
            Source::ConfigMap => return self.config_map(entry.node.get("configMap"), name),
            Source::ApiCall => (entry.node.get("apiCall"), Some(self.api_call(entry.node.get("apiCall"), name)?)),
            Source::Other => return Err(Decline::new("it needs an image registry or the global context")),
        };
        let path = settings
            .get("jmesPath")
            .as_str()
            .filter(|path| !path.is_empty())
            .map(|path| self.with_marks(path))
            .transpose()?;
        let found = match (&path, &data) {
            (Some(path), Some(data)) => data.then(|data| self.search(path, data))?,
            (Some(path), None) => self.query(path)?,
            (None, data) => data.clone().unwrap_or(Value::Null.into()),
        };
        let default = self.substituted(settings.get("default"))?;
        let falls_back = found.errs().or(&if data.is_none() { found.when(|it| it.is_nothing()) } else { false.into() });
        let value = Cases::either(&falls_back, default, found);
        if entry.source == Source::ApiCall {
            Ok(value)
        } else {
            value.then(|it| Ok(if it.is_nothing() { Value::Error } else { it.clone() }.into()))
        }
    }

    fn one_string(&self, node: &Node) -> Translated<Cel> {
        self.substituted(node)?.select(|value| Ok(self.spelt(value)?.cel))
    }

    fn config_map(&self, reference: &Node, variable: &str) -> Translated<Cases<'a>> {
        let name = self.one_string(reference.get("name"))?;
        let namespace = if reference.get("namespace").is_absent() {
            "default".into()
        } else {
            self.one_string(reference.get("namespace"))?
        };
        let cel = match (self.dialect, name.as_str()) {
            (Dialect::ValidatingPolicy, _) => {
                look_up("v1", "configmaps", namespace, Some(name)).named(&camel_case(variable))
            }
            (Dialect::Vap, Some(name)) if namespace.is_literal() || self.is_own_namespace(&namespace) => {
                let place = namespace.as_str().map(|namespace| ("namespace", namespace.into()));
                let reference = Node::map(
                    [("name", name.into())]
                        .into_iter()
                        .chain(place)
                        .chain([("parameterNotFoundAction", "Deny".into())]),
                );
                let params =
                    Params { kind: Node::map([("apiVersion", "v1".into()), ("kind", "ConfigMap".into())]), reference };
                if self.params.replace(Some(params.clone())).is_some_and(|earlier| earlier != params) {
                    return Err(Decline::new("it reads two ConfigMaps, and a binding has one `paramRef`"));
                }
                Cel::global("params")
            }
            (Dialect::Vap, _) => {
                return Err(Decline::new("it computes which ConfigMap to read, and a `paramRef` is fixed"));
            }
        };
        let map = Value::at(cel, Schema::built_in("ConfigMap").unwrap_or(Schema::any()), Role::Settings, "");
        let part = |key: &str| Ok((key.into(), self.field(&map, &key.into())?.missing_as(Value::Null)));
        Ok(Value::Record(vec![part("data")?, part("metadata")?]).into())
    }

    fn is_own_namespace(&self, name: &Cel) -> bool {
        self.lane.namespaced == Some(true)
            && name.last_key() == Some("namespace")
            && name.size() <= 5
            && !name.contains(&super::request::pods()[0])
    }

    /// A plain GET of an object or a list.
    fn api_call(&self, call: &Node, variable: &str) -> Translated<Cases<'a>> {
        let url = self.with_marks(call.get("urlPath").as_str().unwrap_or_default())?;
        let lookup = Lookup::of(call, &url).ok_or_else(|| Decline::new("its API call is more than a plain look-up"))?;
        let Lookup { group, version, namespace, plural, name } = lookup;
        let string = |text: &str| self.marked(text)?.select(|value| Ok(self.spelt(value)?.cel));
        let name = name.map(string).transpose()?;
        let table = Table::kubernetes();
        let kind =
            table.kinds().iter().find(|kind| kind.group == group && kind.version == version && kind.plural == plural);
        let schema = kind.map_or(Schema::context("AnyObject"), |kind| table.schema(kind));
        let role = Role::Resource { has_namespace: kind.is_some_and(|kind| kind.namespaced) };
        let found = match (&name, self.dialect) {
            (Some(name), _) if plural == "namespaces" && self.is_own_namespace(name) => Cel::global("namespaceObject"),
            (_, Dialect::Vap) => return Err(Decline::new("it calls the API, which a ValidatingAdmissionPolicy can't")),
            _ => look_up(&lookup.api_version(), plural, string(namespace)?, name.clone()).named(&camel_case(variable)),
        };
        let value = match name {
            Some(_) => Value::at(found, schema, role, ""),
            None => {
                let items = found.field("items", Step::optional(Holds::List));
                Value::Record(vec![(
                    "items".into(),
                    Sequence::over(&items, |item| Value::at(item.clone(), schema, role, "")).into(),
                )])
            }
        };
        Ok(Cases::either(&self.errors_in(&url), Value::Error, value))
    }
}

fn look_up(api_version: &str, plural: &str, namespace: Cel, name: Option<Cel>) -> Cel {
    let method = Op::Method(if name.is_some() { "Get" } else { "List" });
    Cel::new(method, [Cel::global("resource"), api_version.into(), plural.into(), namespace].into_iter().chain(name))
}
