//! A rule's context: the variables in reach, each loaded when a query first names it.

use super::Request;
use crate::eval::params;
use crate::lang::cel::Query;
use crate::lang::jmespath::{Dialect, Interpreter, mentions, with_floats};
use crate::lang::{Fault, Meter};
use crate::model::kyverno::{BUILT_IN_VARIABLES, ContextEntry, Lookup, Source};
use crate::source::Text;
use crate::yaml::{MAX_DEPTH, Node};

enum Slot<'v> {
    Loaded(Text, Node),
    Deferred(&'v ContextEntry),
}

pub struct Variables<'v> {
    pub request: &'v Request<'v>,
    pub meter: &'v Meter,
    /// The namespace of a Policy, outside which it may look nothing up.
    pub home: Option<&'v str>,
    slots: Vec<Slot<'v>>,
    /// While an entry is loaded, only those before it are in reach.
    hidden_from: Option<usize>,
    depth: usize,
}

/// Adds a value that a test gives. Dots in its name lead into maps unless they are in quotes, and maps are merged.
pub fn with_variable(root: &Node, name: &str, value: &Node) -> Node {
    let mut is_quoted = false;
    let keys = name.split(|character| {
        is_quoted ^= character == '"';
        character == '.' && !is_quoted
    });
    let keys: Vec<&str> = keys.map(|key| key.trim_matches('"')).take(MAX_DEPTH).collect();
    merged(root, &Node::NULL.with_at(&keys, value.clone()))
}

fn merged(old: &Node, new: &Node) -> Node {
    match old.is_map() && new.is_map() {
        true => {
            new.entries().iter().fold(old.clone(), |map, it| map.with(&it.key, merged(old.get(&it.key), &it.value)))
        }
        false => new.clone(),
    }
}

impl<'v> Variables<'v> {
    /// How many entries may wait on one another.
    const MAX_DEPTH: usize = 100;

    pub fn new(request: &'v Request<'v>, meter: &'v Meter) -> Variables<'v> {
        Variables { request, meter, home: None, slots: Vec::new(), hidden_from: None, depth: 0 }
    }

    pub fn declare(&mut self, entries: &'v [ContextEntry]) {
        self.slots.extend(entries.iter().map(Slot::Deferred));
    }

    pub fn bind(&mut self, name: impl Into<Text>, value: Node) {
        self.slots.push(Slot::Loaded(name.into(), value));
    }

    /// What is declared and bound after a mark is gone once that is forgotten.
    pub fn mark(&self) -> usize {
        self.slots.len()
    }

    pub fn forget(&mut self, mark: usize) {
        self.slots.truncate(mark);
    }

    pub fn query(&mut self, text: &str) -> Result<Node, Fault> {
        let mut root = Node::map::<Text>([]);
        let set = |root: &Node, name: &str, value| root.with_at(&name.split('.').collect::<Vec<_>>(), value);
        for name in BUILT_IN_VARIABLES.into_iter().filter(|name| mentions(text, name)) {
            root = self.request.variable(name)?.into_iter().fold(root, |root, value| root.with(name, value));
        }
        for (name, value) in &self.request.admission.variables {
            if mentions(text, name.split('.').next().unwrap_or(name)) {
                root = with_variable(&root, name, &with_floats(value));
            }
        }
        let in_reach = self.hidden_from.unwrap_or(self.slots.len());
        self.meter.spend(in_reach)?;
        for index in 0..in_reach {
            if let Slot::Deferred(entry) = self.slots[index]
                && let Some(name) = entry.name.as_str().filter(|name| mentions(text, name))
                && let Some(value) = self.load(entry, index)?
            {
                self.slots[index] = Slot::Loaded(name.into(), value);
            }
            if let Slot::Loaded(name, value) = &self.slots[index]
                && mentions(text, name)
            {
                root = set(&root, name, value.clone());
            }
        }
        self.search(text, &root)
    }

    /// The values of the declared entries that an assertion tree names.
    pub fn context(&mut self, entries: &[ContextEntry], tree: &Node) -> Result<Vec<(Text, Node)>, Fault> {
        let text = tree.to_json().to_string();
        let names =
            entries.iter().filter_map(|entry| entry.name.as_str()).filter(|it| text.contains(&format!("${it}")));
        names.map(|name| Ok((name.into(), self.query(name)?))).collect()
    }

    fn search(&self, text: &str, data: &Node) -> Result<Node, Fault> {
        let now = self.request.cluster.now;
        Interpreter { dialect: Dialect::Kyverno, meter: self.meter, now, bindings: &[] }.search(text, data)
    }

    /// `None` for what a test supplies, if anything does.
    fn load(&mut self, entry: &ContextEntry, index: usize) -> Result<Option<Node>, Fault> {
        let name = entry.name.as_str().unwrap_or_default();
        if self.depth >= Self::MAX_DEPTH {
            return Err(Fault::Limit);
        }
        let outer = self.hidden_from.replace(index);
        self.depth += 1;
        let loaded = match entry.source {
            Source::Variable => self.variable(name, entry.node.get("variable")).map(Some),
            _ if !self.request.cluster.serves_context => Ok(None),
            Source::ConfigMap => self.config_map(entry.node.get("configMap")).map(Some),
            Source::ApiCall => self.api_call(name, entry.node.get("apiCall")).map(Some),
            Source::Other => Err(Fault::needs(format!("a registry or the global context for `{name}`"))),
        };
        (self.hidden_from, self.depth) = (outer, self.depth - 1);
        Ok(loaded?.map(|value| with_floats(&value)))
    }

    fn variable(&mut self, name: &str, settings: &Node) -> Result<Node, Fault> {
        let path = self.substitute(settings.get("jmesPath"))?;
        let default = self.substitute(settings.get("default"))?;
        let written = settings.get("value");
        let value = with_floats(&self.substitute(written)?);
        let found = match path.as_str().filter(|path| !path.is_empty()) {
            Some(path) if written.is_absent() => self.query(path),
            Some(path) => self.search(path, &value),
            None => Ok(value),
        };
        let value = match found {
            Err(Fault::Error(_)) if !default.is_absent() => default,
            Ok(null) if null.is_absent() && written.is_absent() => default,
            found => found?,
        };
        if value.is_absent() { Err(Fault::error(format!("the variable `{name}` is null"))) } else { Ok(value) }
    }

    /// Only a plain look-up is answered, and only from the objects that were given.
    fn api_call(&mut self, name: &str, call: &Node) -> Result<Node, Fault> {
        let url = self.substitute(call.get("urlPath"))?;
        let lookup = Lookup::of(call, url.as_str().unwrap_or_default());
        let lookup = lookup.ok_or_else(|| Fault::needs(format!("the API call for `{name}`")))?;
        if self.home.is_some_and(|home| home != lookup.namespace) {
            return Err(Fault::error("a Policy may call the API only for its own namespace"));
        }
        let (api_version, namespace) = (&lookup.api_version(), Some(lookup.namespace));
        let query = Query { api_version, plural: lookup.plural, namespace, name: lookup.name };
        let mut found = params::answer(self.request.cluster, &query)?;
        self.meter.spend(found.len())?;
        let answer =
            found.pop_if(|_| lookup.name.is_some()).unwrap_or_else(|| Node::map([("items", Node::list(found))]));
        match self.substitute(call.get("jmesPath"))?.as_str().filter(|path| !path.is_empty()) {
            Some(path) => self.search(path, &with_floats(&answer)),
            None => Ok(answer),
        }
    }

    fn config_map(&mut self, reference: &Node) -> Result<Node, Fault> {
        let reference = self.substitute(reference)?;
        let name = reference.get("name").as_str().unwrap_or_default();
        let namespace = reference.get("namespace").as_str().filter(|it| !it.is_empty()).unwrap_or("default");
        let found = self.request.cluster.find("ConfigMap", namespace, name);
        let found = found.ok_or_else(|| Fault::needs(format!("the ConfigMap `{namespace}/{name}`")))?;
        let part = |key| (key, Some(found.get(key)).filter(|it| !it.is_absent()).cloned().unwrap_or(Node::NULL));
        Ok(Node::map(["data", "metadata"].map(part)))
    }
}
