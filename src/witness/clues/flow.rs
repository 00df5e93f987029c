//! What an expression may stand for, whatever its language, and the clues that using it leaves.

use super::{
    ANY_KEY, Clues, LOOKUPS, Lookup, NAMESPACE, Note, OBJECT, OLD_OBJECT, PLAIN, Path, Sort, USER, path, samples,
};
use crate::eval::Cluster;
use crate::kube::Kind;
use crate::source::Text;
use crate::yaml::{Node, Value};

/// Bounds each part of a flow, which variables could else double with each use.
const MAX_WIDTH: usize = 100;

/// A list is not told from its items.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub places: Vec<Place>,
    pub constants: Vec<Node>,
    /// The entries of a map that the expression builds.
    pub fields: Vec<(Text, std::rc::Rc<Flow>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub path: Path,
    pub view: View,
    /// How many lists the expression has put around it.
    wraps: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Whole,
    Keys,
    /// Something worked out from a string.
    Part,
    Size,
}

/// How a constant is compared.
#[derive(Clone, Copy, PartialEq)]
pub enum As {
    Value,
    Glob,
    Part,
    Regex,
}

impl Flow {
    pub fn at(dotted: &str) -> Flow {
        Flow::of_path(path(dotted))
    }

    pub fn of_path(path: Path) -> Flow {
        Flow { places: vec![Place { path, view: View::Whole, wraps: 0 }], ..Flow::default() }
    }

    pub fn constant(value: impl Into<Node>) -> Flow {
        Flow { constants: vec![value.into()], ..Flow::default() }
    }

    pub fn map(fields: impl IntoIterator<Item = (Text, Flow)>) -> Flow {
        Flow { fields: fields.into_iter().map(|(key, flow)| (key, flow.into())).collect(), ..Flow::default() }
    }

    pub fn any(flows: impl IntoIterator<Item = Flow>) -> Flow {
        flows.into_iter().fold(Flow::default(), Flow::or)
    }

    pub fn or(mut self, other: Flow) -> Flow {
        for place in other.places {
            if self.places.len() < MAX_WIDTH && !self.places.contains(&place) {
                self.places.push(place);
            }
        }
        self.constants.extend(other.constants.into_iter().take(MAX_WIDTH.saturating_sub(self.constants.len())));
        self.fields.extend(other.fields.into_iter().take(MAX_WIDTH.saturating_sub(self.fields.len())));
        self
    }

    pub fn wrapped(mut self) -> Flow {
        self.places.iter_mut().for_each(|place| place.wraps = place.wraps.saturating_add(1));
        self
    }

    pub fn viewed(mut self, view: View) -> Flow {
        self.places.iter_mut().for_each(|place| place.view = view);
        self
    }

    pub fn only_constants(&self) -> Flow {
        Flow { constants: self.constants.clone(), ..Flow::default() }
    }

    /// Its scalars, those of its lists, and the keys of its maps.
    pub fn scalars(&self) -> Vec<Node> {
        let items =
            self.constants.iter().flat_map(|it| if it.is_list() { it.items() } else { std::slice::from_ref(it) });
        let of_item = |item: &Node| match item.is_map() {
            true => item.entries().iter().map(|entry| entry.key.value.clone().into()).collect(),
            false => vec![item.clone()],
        };
        items.flat_map(of_item).chain(self.fields.iter().map(|(key, _)| key.clone().into())).take(MAX_WIDTH).collect()
    }

    pub fn text(&self) -> Option<&str> {
        self.constants.first().filter(|_| self.places.is_empty())?.as_str()
    }
}

/// The one path of what several paths lead to.
fn canonical(written: Path) -> Path {
    match written.iter().map(Text::as_str).collect::<Vec<_>>()[..] {
        ["request", OBJECT | OLD_OBJECT] => path(OBJECT),
        ["request", USER] => path(USER),
        ["request", "namespace"] | [NAMESPACE, "metadata", "name"] => path("object.metadata.namespace"),
        ["request", "name"] => path("object.metadata.name"),
        ["request", "kind", "kind"] => path("object.kind"),
        ["request", roles @ ("roles" | "clusterRoles")] => vec![USER.into(), roles.into()],
        _ => written,
    }
}

impl Clues<'_> {
    pub(super) fn select(&mut self, flow: &Flow, key: &str) -> Flow {
        const MAX_STEPS: usize = 24;
        self.reads_old_object |= key == OLD_OBJECT;
        let mut selected = Flow::default();
        for place in flow.places.iter().filter(|place| place.path.len() < MAX_STEPS) {
            let mut place = place.clone();
            if place.view == View::Whole {
                place.path.push(key.into());
                place.path = canonical(place.path);
                self.note(&place.path, Note::Read);
            }
            selected.places.push(place);
        }
        let maps =
            flow.constants.iter().flat_map(|it| if it.is_list() { it.items() } else { std::slice::from_ref(it) });
        let entries = maps.flat_map(Node::entries).filter(|entry| key == ANY_KEY || entry.key.value == key);
        selected.constants = entries.map(|entry| entry.value.clone()).take(MAX_WIDTH).collect();
        let fields = flow.fields.iter().filter(|(name, _)| key == ANY_KEY || name == key);
        fields.fold(selected, |selected, (_, field)| selected.or(Flow::clone(field)))
    }

    /// Selects by a key that is worked out.
    pub(super) fn index(&mut self, flow: &Flow, key: &Flow) -> Flow {
        let keys = key.scalars();
        if keys.iter().any(|key| key.as_number().is_some()) {
            return self.items(flow, Note::List);
        }
        self.relate(&flow.clone().viewed(View::Keys), key, As::Value);
        let any = (!key.places.is_empty() || keys.is_empty()).then_some(ANY_KEY);
        Flow::any(keys.iter().filter_map(Node::as_str).chain(any).map(|key| self.select(flow, key)))
    }

    pub(super) fn items(&mut self, flow: &Flow, shape: Note) -> Flow {
        self.mark(flow, &shape);
        let mut items = flow.clone();
        items.places.iter_mut().for_each(|place| place.wraps = place.wraps.saturating_sub(1));
        items
    }

    /// Says something of the places that the flow is, as opposed to those that it is made from.
    pub(super) fn mark(&mut self, flow: &Flow, note: &Note) {
        for place in flow.places.iter().filter(|place| place.view == View::Whole && place.wraps == 0) {
            self.note(&place.path, note.clone());
        }
    }

    /// `value || default`, where the default shows the type.
    pub(super) fn defaulted(&mut self, value: Flow, default: Flow) -> Flow {
        for constant in &default.constants {
            match &constant.value {
                Value::List(_) => self.mark(&value, &Note::List),
                Value::Map(_) => self.mark(&value, &Note::Map),
                Value::Str(text) if text.is_empty() => {}
                _ => self.compare(&value, &Flow::constant(constant.clone()), As::Value),
            }
        }
        value.or(default)
    }

    /// Notes that two values are compared.
    pub(super) fn relate(&mut self, left: &Flow, right: &Flow, how: As) {
        self.compare(left, right, how);
        self.compare(right, left, how);
    }

    pub(super) fn compare(&mut self, subject: &Flow, with: &Flow, how: As) {
        let constants = if subject.places.is_empty() { Vec::new() } else { with.scalars() };
        let notes: Vec<Note> = constants.iter().flat_map(|constant| samples::notes(constant, how)).collect();
        for place in &subject.places {
            self.note(&place.path, Note::Read);
            for note in &notes {
                match (place.view, note) {
                    (View::Size, Note::Is(_, text)) => {
                        text.parse().into_iter().for_each(|count| self.note(&place.path, Note::Count(count)))
                    }
                    (View::Size, _) => {}
                    // What a function tells of a string says nothing of the string.
                    (View::Part, Note::Is(Sort::Bool, _)) => {}
                    (View::Part, Note::Is(_, text)) => self.note(&place.path, Note::Part(text.clone())),
                    _ => self.note(&place.path, note.clone()),
                }
            }
            for other in with.places.iter().filter(|it| it.path != place.path && it.view != View::Size).take(8) {
                self.note(&place.path, Note::Link(other.path.clone()));
            }
        }
    }

    /// The cluster's object, or else one that is to be generated. Without a name it is the plainly named one.
    pub(super) fn look_up(&mut self, cluster: &Cluster, kind: &Kind, metadata: &Node) -> Flow {
        let text = |key| metadata.get(key).as_str().filter(|text| !text.is_empty() && !text.contains("{{"));
        let found: Vec<&Node> = match text("name") {
            Some(name) => cluster.find(&kind.name, text("namespace").unwrap_or("default"), name).into_iter().collect(),
            None if kind.is_namespace() => return Flow::at(NAMESPACE),
            None => cluster.all(&kind.name).iter().collect(),
        };
        if !found.is_empty() && kind.name == "Secret" {
            return Flow::default();
        } else if !found.is_empty() {
            return Flow::any(found.into_iter().cloned().map(Flow::constant));
        }
        // What a list across all namespaces finds is in one of them.
        let anywhere = (metadata.get("namespace").as_str() == Some("")).then_some("default");
        let (name, namespace) =
            (text("name").unwrap_or(PLAIN), text("namespace").or(anywhere).filter(|_| kind.namespaced));
        let id: Text = format!("{}/{}/{name}", kind.name, namespace.unwrap_or_default()).into();
        if !self.lookups.iter().any(|lookup| lookup.id == id) {
            let labels = Some(metadata.get("labels")).filter(|it| it.is_map()).map(Node::without_spans);
            let fields = [("name", Some(name.into())), ("namespace", namespace.map(Node::from)), ("labels", labels)];
            let metadata = Node::map(fields.into_iter().filter_map(|(key, value)| Some((key, value?))));
            let stub = crate::witness::manifest::header(kind).with("metadata", metadata);
            self.lookups.push(Lookup { id: id.clone(), stub });
        }
        Flow::of_path(vec![LOOKUPS.into(), id])
    }
}
