//! What is known of a value: the alternatives that it may be.

use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::kube::{Field, Schema, Type};
use crate::source::Text;
use crate::yaml::{Node, Value};

/// Without alternatives, nothing is known.
#[derive(Clone, Default)]
pub struct Shape<'a>(Option<Rc<[Part<'a>]>>);

#[derive(Clone)]
enum Part<'a> {
    Typed(Schema<'a>),
    List(Shape<'a>),
    Record(Rc<[(Text, Shape<'a>)]>),
}

/// The types that comparisons tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    String,
    Number,
    Bool,
    List,
    Map,
}

pub enum Lookup<'a> {
    Found { shape: Shape<'a>, may_be_absent: bool },
    Missing,
}

/// Optional in the schemas, but filled in by defaulting or demanded by validation before any policy sees them.
#[rustfmt::skip]
const ALWAYS_THERE: [&str; 31] = [
    "apiVersion", "kind", "metadata", "spec", "template", "name", "namespace", "uid", "creationTimestamp", "image", "type",
    "replicas", "selector", "strategy", "imagePullPolicy", "restartPolicy", "dnsPolicy", "schedulerName", "protocol",
    "serviceAccountName", "terminationGracePeriodSeconds", "accessModes", "storage", "reclaimPolicy",
    "sessionAffinity", "backoffLimit", "parallelism", "revisionHistoryLimit", "concurrencyPolicy", "volumeMode",
    "generation",
];

impl<'a> Shape<'a> {
    pub fn of(schema: Schema<'a>) -> Shape<'a> {
        Shape((!matches!(schema.kind(), Type::Any)).then(|| Rc::from([Part::Typed(schema)])))
    }

    pub fn of_all(schemas: impl IntoIterator<Item = Schema<'a>>) -> Shape<'a> {
        Shape::from_parts(schemas.into_iter().map(Part::Typed))
    }

    fn from_parts(parts: impl IntoIterator<Item = Part<'a>>) -> Shape<'a> {
        const MAX_PARTS: usize = 32;
        let mut kept: SmallVec<[Part; 8]> = SmallVec::new();
        for part in parts {
            match &part {
                Part::Typed(schema) if matches!(schema.kind(), Type::Any) => return Shape::default(),
                Part::Typed(schema) if kept.iter().any(|it| matches!(it, Part::Typed(other) if other == schema)) => {}
                _ if kept.len() == MAX_PARTS => return Shape::default(),
                _ => kept.push(part),
            }
        }
        Shape((!kept.is_empty()).then(|| kept.into_iter().collect()))
    }

    pub fn of_class(class: Class) -> Shape<'a> {
        match class {
            Class::String => Shape::of(Schema::scalar("s")),
            Class::Number => Shape::of(Schema::scalar("i")),
            Class::Bool => Shape::of(Schema::scalar("b")),
            Class::List => Shape::default().list(),
            Class::Map => Shape::default(),
        }
    }

    /// A list of such values.
    pub fn list(self) -> Shape<'a> {
        Shape::from_parts([Part::List(self)])
    }

    /// A map with exactly these keys, of which later ones hide earlier ones.
    pub fn record(fields: impl IntoIterator<Item = (Text, Shape<'a>)>) -> Shape<'a> {
        Shape::from_parts([Part::Record(fields.into_iter().collect())])
    }

    /// Any one of some values.
    pub fn either(shapes: impl IntoIterator<Item = Shape<'a>>) -> Shape<'a> {
        let all: Option<SmallVec<[_; 8]>> = shapes.into_iter().map(|shape| shape.0).collect();
        Shape::from_parts(all.iter().flatten().flat_map(|parts| parts.iter().cloned()))
    }

    fn parts(&self) -> &[Part<'a>] {
        self.0.as_deref().unwrap_or_default()
    }

    fn schemas(&self) -> impl Iterator<Item = Schema<'a>> {
        self.parts().iter().filter_map(|part| if let Part::Typed(schema) = part { Some(*schema) } else { None })
    }

    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    fn is_all(&self, test: impl Fn(Schema) -> bool) -> bool {
        self.is_known() && self.parts().iter().all(|part| matches!(part, Part::Typed(schema) if test(*schema)))
    }

    /// Whether its keys come from the policy, and not from a schema.
    pub fn is_record(&self) -> bool {
        matches!(self.parts(), [Part::Record(_)])
    }

    pub fn is_container(&self) -> bool {
        self.schemas().any(Schema::is_container)
    }

    pub fn is_quantity(&self) -> bool {
        self.is_all(|schema| matches!(schema.kind(), Type::Quantity))
    }

    /// Whether any key is allowed, as in labels.
    pub fn is_free_map(&self) -> bool {
        self.is_all(|schema| matches!(schema.kind(), Type::Map(_)))
    }

    pub fn is_atomic(&self) -> bool {
        self.is_all(|schema| schema.is_atomic())
    }

    /// Whether some alternative is an object with this field.
    pub fn declares(&self, name: &str) -> bool {
        self.schemas().any(|schema| schema.field(name).is_some())
    }

    /// The values that a string may have. None means any.
    pub fn choices(&self) -> Vec<&'a str> {
        let is_closed = self.is_all(|schema| schema.choices().next().is_some());
        self.schemas().filter(|_| is_closed).flat_map(Schema::choices).collect()
    }

    /// A field is missing only if it is missing in every alternative.
    pub fn lookup(&self, name: &str) -> Lookup<'a> {
        if !self.is_known() {
            return Lookup::Found { shape: Shape::default(), may_be_absent: false };
        }
        let mut may_be_absent = true;
        let in_part = |part: &Part<'a>| {
            let (shape, is_optional) = match part {
                Part::Record(fields) => (fields.iter().rev().find(|(key, _)| key == name)?.1.clone(), false),
                Part::List(_) => return None,
                Part::Typed(schema) => match (schema.kind(), schema.field(name)) {
                    (Type::Map(values), _) => (Shape::of(values), name != "storage"),
                    (_, Some(field)) => (
                        Shape::of(field.schema),
                        !field.required
                            && !field.defaulted
                            && !schema.always_has(field)
                            && !ALWAYS_THERE.contains(&name),
                    ),
                    _ => (Shape::of(schema.child(name)?), false),
                },
            };
            may_be_absent &= is_optional;
            Some(shape)
        };
        let mut found: SmallVec<[Shape; 8]> = self.parts().iter().filter_map(in_part).collect();
        match found.len() {
            0 => Lookup::Missing,
            1 => Lookup::Found { shape: found.swap_remove(0), may_be_absent },
            _ => Lookup::Found { shape: Shape::either(found), may_be_absent },
        }
    }

    /// A field's value, or nothing known if it is missing.
    pub fn field(&self, name: &str) -> Shape<'a> {
        match self.lookup(name) {
            Lookup::Found { shape, .. } => shape,
            Lookup::Missing => Shape::default(),
        }
    }

    /// A list's items.
    pub fn item(&self) -> Shape<'a> {
        Shape::either(self.parts().iter().map(|part| match part {
            Part::List(item) => item.clone(),
            Part::Typed(schema) if let Type::List(item) = schema.kind() => Shape::of(item),
            _ => Shape::default(),
        }))
    }

    /// A list's items or a free map's values.
    pub fn member(&self) -> Shape<'a> {
        if self.is_free_map() { self.field("") } else { self.item() }
    }

    /// The class that all alternatives share.
    pub fn class(&self) -> Option<Class> {
        let mut classes = self.parts().iter().map(|part| match part {
            Part::List(_) => Some(Class::List),
            Part::Record(_) => Some(Class::Map),
            Part::Typed(schema) => match schema.kind() {
                Type::String => Some(Class::String),
                Type::Integer | Type::Number => Some(Class::Number),
                Type::Boolean => Some(Class::Bool),
                Type::List(_) => Some(Class::List),
                Type::Map(_) | Type::Object => Some(Class::Map),
                Type::Any | Type::Quantity | Type::IntOrString => None,
            },
        });
        let first = classes.next()??;
        classes.all(|class| class == Some(first)).then_some(first)
    }

    /// With its article: "a list".
    pub fn describe(&self) -> String {
        match (self.schemas().next(), self.class()) {
            (Some(schema), class) if class.is_some() || self.parts().len() == 1 => schema.kind().describe().to_owned(),
            (_, Some(class)) => class.to_string(),
            _ => "of a type that is not known".to_owned(),
        }
    }

    pub fn field_names(&self) -> Vec<Text> {
        let mut names = Vec::new();
        for part in self.parts() {
            match part {
                Part::Typed(schema) => names.extend(schema.fields().map(|field| Text::from(field.name))),
                Part::Record(fields) => names.extend(fields.iter().map(|(name, _)| name.clone())),
                Part::List(_) => {}
            }
        }
        names.sort();
        names.dedup();
        names
    }

    /// Where a field that is missing here does exist: further down, or in the like part of a container.
    pub fn path_to(&self, name: &str) -> Option<String> {
        const MAX_DEPTH: usize = 4;
        let container = Schema::built_in("Pod").map(Shape::of)?.field("spec").field("containers").item();
        if self.declares("fsGroup") && container.field("securityContext").declares(name) {
            return Some(format!("containers[].securityContext.{name}"));
        }
        let mut queue: VecDeque<(Schema, String, usize)> =
            self.schemas().map(|schema| (schema, String::new(), 0)).collect();
        while let Some((schema, path, depth)) = queue.pop_front() {
            if schema.field(name).is_some() {
                return Some(format!("{path}{name}"));
            }
            // Volumes and the like have hundreds of fields, among which any short name would turn up by chance.
            let leads_on = |field: &Field| {
                matches!(
                    field.name,
                    "spec" | "template" | "jobTemplate" | "metadata" | "containers" | "securityContext" | "change"
                )
            };
            for field in schema.fields().filter(|field| depth < MAX_DEPTH && leads_on(field)) {
                let (inner, brackets) =
                    if let Type::List(item) = field.schema.kind() { (item, "[]") } else { (field.schema, "") };
                queue.push_back((inner, format!("{path}{}{brackets}.", field.name), depth + 1));
            }
        }
        None
    }
}

impl Class {
    pub fn of(node: &Node) -> Option<Class> {
        match node.value {
            Value::Str(_) => Some(Class::String),
            Value::Int(_) | Value::Float(_) => Some(Class::Number),
            Value::Bool(_) => Some(Class::Bool),
            Value::List(_) => Some(Class::List),
            Value::Map(_) => Some(Class::Map),
            Value::Absent | Value::Unknown | Value::Null => None,
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Class::String => "a string",
            Class::Number => "a number",
            Class::Bool => "a boolean",
            Class::List => "a list",
            Class::Map => "a map",
        })
    }
}
