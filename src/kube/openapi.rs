//! Makes a schema table from CRDs, or from the API server's discovery and OpenAPI documents.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{ApiVersion, Kind, Operation, Subresource, Table};
use crate::yaml::Node;

#[derive(Default)]
pub struct TableWriter {
    kinds: Vec<Kind>,
    objects: Vec<String>,
    /// The index of each object, by its line or by the name that references give it.
    known: HashMap<String, usize>,
}

const WRITES: [Operation; 3] = [Operation::Create, Operation::Update, Operation::Delete];

impl TableWriter {
    /// Adds each served version of a CustomResourceDefinition.
    pub fn add_crd(&mut self, crd: &Node) {
        let spec = crd.get("spec");
        let word = |path| spec.at(path).as_str().filter(|word| is_word(word));
        let (Some(group), Some(name), Some(plural), Some(scope)) =
            (word("group"), word("names.kind"), word("names.plural"), word("scope"))
        else {
            return;
        };
        for version in spec.get("versions").items().iter().filter(|it| it.get("served").as_bool() != Some(false)) {
            let Some(version_name) = version.get("name").as_str().filter(|word| is_word(word)) else { continue };
            let subresources = [("status", name), ("scale", "Scale")]
                .into_iter()
                .filter(|(subresource, _)| !version.get("subresources").get(subresource).is_absent())
                .map(|(name, kind)| Subresource {
                    name: name.into(),
                    kind: kind.into(),
                    operations: vec![Operation::Update],
                });
            let schema = version.at("schema.openAPIV3Schema");
            let schema =
                if schema.get("properties").is_map() { self.object(schema, crd, true, None) } else { "*".into() };
            self.kinds.push(Kind {
                group: group.into(),
                version: version_name.into(),
                name: name.into(),
                plural: plural.into(),
                namespaced: scope == "Namespaced",
                operations: WRITES.to_vec(),
                subresources: subresources.collect(),
                schema: schema.into(),
            });
        }
    }

    /// Adds the kinds of one API group version, from its APIResourceList and its OpenAPI 3 document.
    pub fn add_group(&mut self, resources: &Node, openapi: &Node) {
        let ApiVersion { group, version } =
            ApiVersion::parse(resources.get("groupVersion").as_str().unwrap_or_default());
        let schemas = openapi.at("components.schemas");
        let text = |node: &Node, key| node.get(key).as_str().unwrap_or_default().to_owned();
        let all = resources.get("resources").items();
        for resource in all.iter().filter(|resource| !text(resource, "name").contains('/')) {
            let (name, plural) = (text(resource, "kind"), text(resource, "name"));
            let subresources = all.iter().filter_map(|subresource| {
                let name = text(subresource, "name").strip_prefix(&format!("{plural}/"))?.into();
                Some(Subresource { name, kind: text(subresource, "kind").into(), operations: operations(subresource) })
            });
            let is_this_kind = |it: &Node| text(it, "kind") == name && text(it, "group") == group;
            let definition = (schemas.entries().iter())
                .find(|entry| entry.value.get("x-kubernetes-group-version-kind").items().iter().any(is_this_kind));
            let schema = definition.map_or("*".into(), |entry| self.reference(&entry.key, schemas));
            self.kinds.push(Kind {
                group: group.into(),
                version: version.into(),
                name: name.as_str().into(),
                plural: plural.as_str().into(),
                namespaced: resource.get("namespaced").as_bool() == Some(true),
                operations: operations(resource),
                subresources: subresources.collect(),
                schema: schema.into(),
            });
        }
    }

    /// Adds one type that is no kind, such as the parameters of a constraint.
    pub fn add_type(&mut self, schema: &Node) {
        let schema = self.spell(schema, schema).into();
        let [group, version, name, plural] = Default::default();
        self.kinds.push(Kind {
            group,
            version,
            name,
            plural,
            namespaced: false,
            operations: Vec::new(),
            subresources: Vec::new(),
            schema,
        });
    }

    pub fn finish(mut self) -> Table {
        self.kinds.sort_by_key(|kind| {
            let stability = ["beta", "alpha"].iter().position(|stage| kind.version.contains(stage));
            (stability, kind.group.clone(), kind.name.clone(), std::cmp::Reverse(kind.version.clone()))
        });
        let lines = self.kinds.iter().map(Kind::to_line).chain([String::new()]).chain(self.objects);
        Table::new(Cow::Owned(lines.map(|line| line + "\n").collect()))
    }

    fn reference(&mut self, name: &str, schemas: &Node) -> String {
        match self.known.get(name) {
            Some(index) => format!("@{index}"),
            None if name.ends_with(".Quantity") => "q".into(),
            None if schemas.get(name).get("properties").is_map() => {
                self.object(schemas.get(name), schemas, false, Some(name))
            }
            None if schemas.get(name).get("$ref").is_present() => "*".into(),
            None => self.spell(schemas.get(name), schemas),
        }
    }

    fn spell(&mut self, schema: &Node, schemas: &Node) -> String {
        let wrapped = schema.get("allOf").items().first().unwrap_or(schema);
        if let Some(name) = wrapped.get("$ref").as_str().and_then(|path| path.strip_prefix("#/components/schemas/")) {
            return self.reference(name, schemas);
        }
        if is_set(schema, "x-kubernetes-int-or-string") || schema.get("format").as_str() == Some("int-or-string") {
            return "x".into();
        }
        match schema.get("type").as_str().or(schema.get("properties").is_map().then_some("object")) {
            Some("string") => {
                let choices = schema.get("enum");
                let usable =
                    |choice: &Node| choice.as_str().filter(|it| !it.contains(['|', '\t', '\n'])).map(str::to_owned);
                match choices.items().iter().map(usable).collect::<Option<Vec<_>>>() {
                    Some(all) if !all.is_empty() && choices.is_complete() => format!("s={}", all.join("|")),
                    _ => "s".into(),
                }
            }
            Some("integer") => "i".into(),
            Some("number") => "n".into(),
            Some("boolean") => "b".into(),
            Some("array") => {
                let keyed = matches!(schema.get("x-kubernetes-list-type").as_str(), Some("map" | "set"));
                format!("{}{}", if keyed { '<' } else { '[' }, self.spell(schema.get("items"), schemas))
            }
            Some("object") if schema.get("properties").is_map() => {
                self.object(schema, schemas, is_set(schema, "x-kubernetes-embedded-resource"), None)
            }
            Some("object") => {
                let atomic = schema.get("x-kubernetes-map-type").as_str() == Some("atomic");
                format!("{}{}", if atomic { '(' } else { '{' }, self.spell(schema.get("additionalProperties"), schemas))
            }
            _ => "*".into(),
        }
    }

    /// A `resource` has `apiVersion`, `kind` and `metadata`, whatever its schema says.
    fn object(&mut self, schema: &Node, schemas: &Node, resource: bool, name: Option<&str>) -> String {
        // A named object gets its index first, because it may refer to itself.
        let reserved = name.map(|name| self.intern(name.to_owned()));
        let properties = schema.get("properties");
        let open = !properties.is_complete()
            || is_set(schema, "x-kubernetes-preserve-unknown-fields")
            || properties.entries().iter().any(|entry| !is_word(&entry.key));
        let mut cells: Vec<String> = open.then(|| "*".to_owned()).into_iter().collect();
        let implied = if resource { &[("apiVersion", "s"), ("kind", "s"), ("metadata", "m")][..] } else { &[] };
        cells.extend(implied.iter().map(|(name, spelling)| format!("{name}~ {spelling}")));
        for entry in properties.entries() {
            if is_word(&entry.key) && !implied.iter().any(|(name, _)| entry.key.value == name) {
                let required = schema.get("required").items().iter().any(|it| it.as_str() == Some(&entry.key));
                // Go's zero values are published as defaults, but are not sent.
                let default = entry.value.get("default");
                let defaulted = default.is_present() && default.as_str() != Some("") && default.as_int() != Some(0);
                let marks = [(required, "!"), (defaulted, "~")].map(|(set, mark)| if set { mark } else { "" }).concat();
                cells.push(format!("{}{marks} {}", *entry.key, self.spell(&entry.value, schemas)));
            }
        }
        let line = cells.join("\t");
        let index = reserved.unwrap_or_else(|| self.intern(line.clone()));
        self.objects[index] = line;
        format!("@{index}")
    }

    fn intern(&mut self, key: String) -> usize {
        *self.known.entry(key).or_insert_with(|| {
            self.objects.push(String::new());
            self.objects.len() - 1
        })
    }
}

fn is_set(schema: &Node, key: &str) -> bool {
    !schema.get(key).is_absent() && schema.get(key).as_bool() != Some(false)
}

/// Whether a name can stand in a table, where white space separates and two characters mark fields.
fn is_word(name: &str) -> bool {
    !name.is_empty() && !name.contains(char::is_whitespace) && !name.ends_with(['!', '~'])
}

/// The operations that admission sees for a resource of an APIResourceList.
fn operations(resource: &Node) -> Vec<Operation> {
    if resource.get("kind").as_str().is_some_and(|kind| kind.ends_with("Options")) {
        return vec![Operation::Connect];
    }
    let verbs = resource.get("verbs").items();
    let is_served =
        |operation: &Operation| verbs.iter().any(|verb| verb.as_str() == Some(&operation.name().to_lowercase()));
    WRITES.into_iter().filter(is_served).collect()
}
