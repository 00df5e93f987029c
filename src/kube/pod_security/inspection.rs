//! Applies controls to a Pod.

use std::fmt;

use super::{Control, Demand, Place, Restriction};
use crate::source::words::{and_list, code, or_list};
use crate::source::{Span, Text};
use crate::yaml::{Node, Value};

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[derive(Clone, Copy, Debug)]
pub struct Container<'a> {
    /// One of [`CONTAINER_LISTS`].
    pub list: &'static str,
    pub node: &'a Node,
}

#[derive(Clone, Debug)]
pub struct Violation<'a> {
    pub control: &'static Control,
    pub restriction: &'static Restriction,
    pub container: Option<Container<'a>>,
    /// The annotation, or the source of a volume.
    pub key: Option<&'a str>,
    /// What is not allowed there. None if something is missing.
    pub values: Vec<Text>,
    /// Of the field, or of the nearest node above it that is written.
    pub span: Span,
}

#[derive(Debug)]
pub struct Inspection<'a> {
    pub violations: Vec<Violation<'a>>,
    /// Whether something unknown may be a further violation.
    pub is_unsure: bool,
    pub containers: Vec<Container<'a>>,
    pod: &'a Node,
}

impl<'a> Inspection<'a> {
    /// `pod` has the `metadata` and the `spec`.
    pub fn new(pod: &'a Node) -> Inspection<'a> {
        let listed = |list| items(pod.get("spec").get(list)).map(move |node| Container { list, node });
        let containers = CONTAINER_LISTS.into_iter().flat_map(listed).collect();
        Inspection { violations: Vec::new(), is_unsure: false, containers, pod }
    }

    pub fn apply(&mut self, control: &'static Control, version: u32) {
        let spec = self.pod.get("spec");
        let read = |since: Option<u32>, path| since.filter(|since| *since <= version).map(|_| spec.at(path));
        let (system, host_users) =
            (read(control.spares_windows, "os.name"), read(control.spares_user_namespaces, "hostUsers"));
        if system.and_then(Node::as_str) == Some("windows") || host_users.and_then(Node::as_bool) == Some(false) {
            return;
        }
        let before = self.violations.len();
        for restriction in control.restrictions.iter().filter(|it| it.versions.contains(&version)) {
            let blank =
                Violation { control, restriction, container: None, key: None, values: Vec::new(), span: self.pod.span };
            self.restrict(blank, version);
        }
        if system.into_iter().chain(host_users).any(Node::is_unknown) && self.violations.len() > before {
            self.violations.truncate(before);
            self.is_unsure = true;
        }
    }

    fn restrict(&mut self, blank: Violation<'a>, version: u32) {
        let (spec, Restriction { place, path, demand, .. }) = (self.pod.get("spec"), blank.restriction);
        let blank = blank.near(spec);
        let (before, is_inherited) =
            (self.violations.len(), matches!((place, demand), (Place::PodAndContainers, Demand::Set)));
        let is_on_pod = |it: &Violation| it.container.is_none() && it.control.id == blank.control.id;
        match place {
            Place::Annotations => return self.restrict_annotations(blank, version),
            _ if is_inherited && spec.at(path).is_present() && !self.violations.iter().any(is_on_pod) => return,
            Place::Pod | Place::PodAndContainers if !is_inherited => self.follow(spec, path, blank.clone(), version),
            _ => {}
        }
        for index in (0..self.containers.len()).filter(|_| *place != Place::Pod) {
            let container = self.containers[index];
            self.follow(container.node, path, Violation { container: Some(container), ..blank.clone() }, version);
        }
        if is_inherited && spec.at(path).is_unknown() && self.violations.len() > before {
            self.violations.truncate(before);
            self.is_unsure = true;
        }
    }

    fn restrict_annotations(&mut self, blank: Violation<'a>, version: u32) {
        let (annotations, pattern) = (self.pod.at("metadata.annotations"), blank.restriction.path);
        self.is_unsure |= annotations.open || annotations.is_unknown();
        for entry in annotations.entries() {
            let is_container = |name| self.containers.iter().any(|it| it.node.get("name").as_str() == Some(name));
            let is_restricted = match pattern.ends_with('/') {
                true => entry.key.strip_prefix(pattern).is_some_and(is_container),
                false => fits(pattern, &entry.key),
            };
            if is_restricted {
                self.follow(entry.value.certain(), "", Violation { key: Some(&entry.key), ..blank.clone() }, version);
            }
        }
    }

    fn follow(&mut self, node: &'a Node, path: &str, blank: Violation<'a>, version: u32) {
        let blank = blank.near(node);
        if path.is_empty() || !node.is_present() {
            return self.judge(node, blank, version);
        }
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        match key.strip_suffix("[*]") {
            Some(key) => items(node.get(key)).for_each(|item| self.follow(item, rest, blank.clone(), version)),
            None => self.follow(node.get(key), rest, blank, version),
        }
    }

    fn judge(&mut self, node: &'a Node, mut violation: Violation<'a>, version: u32) {
        let is_allowed = match (violation.restriction.demand, &node.value) {
            (Demand::Set, _) if !node.is_unknown() => node.is_present(),
            (_, Value::Unknown) => {
                self.is_unsure = true;
                return;
            }
            (Demand::Includes(word), _) => {
                let is_included = items(node).any(|item| item.as_str() == Some(word));
                if !is_included && items(node).any(Node::is_unknown) {
                    self.is_unsure = true;
                    return;
                }
                is_included
            }
            (_, Value::Absent | Value::Null) | (Demand::Unset, Value::Bool(false) | Value::Int(0)) => true,
            (Demand::Unset | Demand::Set, _) => node.as_str() == Some(""),
            (Demand::Is(wanted), _) => node.as_bool() == Some(wanted),
            (Demand::NotZero, _) => node.as_number() != Some(0.0),
            (Demand::SourceAmong(sources), _) => {
                let is_allowed = sources.iter().any(|source| node.get(source).is_present());
                let source = node.entries().iter().find(|it| it.key.value != "name" && it.value.certain().is_present());
                if !is_allowed && source.is_none() && sources.iter().any(|source| node.get(source).is_unknown()) {
                    self.is_unsure = true;
                    return;
                }
                if let Some(source) = source {
                    violation = Violation { key: Some(&source.key), ..violation.near(&source.value) };
                }
                return self.violations.extend((!is_allowed).then_some(violation));
            }
            (Demand::Among(choices), _) => {
                for item in items(node).chain((!node.is_list()).then_some(node)) {
                    self.is_unsure |= item.is_unknown();
                    let is_choice = |text| choices.at(version).any(|choice| fits(choice, text));
                    if !item.is_unknown() && !item.as_str().is_some_and(is_choice) {
                        violation = if violation.values.is_empty() { violation.near(item) } else { violation };
                        violation.values.extend(spelling(item));
                    }
                }
                return self.violations.extend((!violation.values.is_empty()).then_some(violation));
            }
        };
        if !is_allowed {
            // The value of a `hostPath` is its path.
            violation.values.extend([node, node.get("path")].into_iter().chain(node.items()).filter_map(spelling));
            self.violations.push(violation);
        }
    }
}

/// A list's items, with an unknown one for whatever a template may add.
fn items(list: &Node) -> impl Iterator<Item = &Node> {
    list.items().iter().map(Node::certain).chain(Some(list.get("")).filter(|more| more.is_unknown()))
}

fn fits(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |prefix| text.starts_with(prefix))
}

fn spelling(node: &Node) -> Option<Text> {
    match &node.value {
        Value::Str(text) => Some(text.clone()),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => Some(node.to_json().to_string().into()),
        _ => None,
    }
}

impl Violation<'_> {
    fn near(self, node: &Node) -> Self {
        if node.span == Span::EMPTY { self } else { Violation { span: node.span, ..self } }
    }

    /// The restricted field, from the Pod, such as `spec.containers[*].ports[*].hostPort`.
    pub fn field(&self) -> String {
        let path = self.restriction.path;
        match (self.container, self.key) {
            (Some(container), _) => format!("spec.{}[*].{path}", container.list),
            (_, Some(key)) if self.restriction.place == Place::Annotations => format!("metadata.annotations[{key}]"),
            (_, Some(source)) => format!("spec.{path}.{source}"),
            _ => format!("spec.{path}"),
        }
    }
}

impl fmt::Display for Violation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Restriction { place, path, demand, .. } = self.restriction;
        let subject = match self.container.map(|it| it.node.get("name").as_str()) {
            Some(Some(name)) => format!("container `{name}`"),
            Some(None) => "a container".to_owned(),
            None => "the Pod".to_owned(),
        };
        let values = and_list(self.values.iter().map(code));
        match (demand, self.key) {
            (Demand::Set, _) => {
                let wanted = self.control.restrictions.iter().find_map(|other| match other.demand {
                    Demand::Is(value) => Some(format!(" to `{value}`")),
                    Demand::Among(choices) => Some(format!(" to {}", or_list(choices.at(0).map(code)))),
                    _ => None,
                });
                let or_pod = if *place == Place::PodAndContainers { " or the Pod" } else { "" };
                write!(formatter, "{subject}{or_pod} must set `{path}`{}", wanted.unwrap_or_default())
            }
            (Demand::Includes(word), _) => write!(formatter, "{subject} must have `{word}` in `{path}`"),
            (Demand::SourceAmong(_), Some(source)) => write!(formatter, "a volume must not be of the type `{source}`"),
            (Demand::SourceAmong(_), None) => formatter.write_str("a volume must have a type"),
            (_, Some(key)) => write!(formatter, "the annotation `{key}` must not be {values}"),
            _ if self.values.is_empty() => write!(formatter, "{subject} must not set `{path}`"),
            _ => write!(formatter, "{subject} must not have {values} in `{path}`"),
        }
    }
}
