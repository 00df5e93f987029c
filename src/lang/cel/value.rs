//! The values of CEL. Lists and maps of a document stay nodes, and are read in place.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::rc::Rc;

use super::Literal;
use super::library::{Amount, Cidr, Moment, Reference, Url};
use crate::lang::{Fault, Meter};
use crate::source::Text;
use crate::yaml::{self, Node};

pub type Evaluated<T = Value> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(Text),
    Bytes(Rc<[u8]>),
    List(List),
    Map(Map),
    Optional(Option<Rc<Value>>),
    Type(&'static str),
    Timestamp(Moment),
    /// In nanoseconds.
    Duration(i64),
    Quantity(Rc<Amount>),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(Cidr),
    Format(&'static str),
    Semver(Rc<semver::Version>),
    Image(Rc<Reference>),
    /// An `apiVersion` and a plural.
    Resource(Rc<[Text; 2]>),
}

#[derive(Clone, Debug)]
pub enum List {
    Node(Node),
    Built(Rc<[Value]>),
}

#[derive(Clone, Debug)]
pub enum Map {
    Node(Node),
    Built(Rc<[(Value, Value)]>),
}

pub fn no_overload() -> Fault {
    Fault::error("no such overload")
}

/// `Ok(true)` if some test gives that. Otherwise the weightiest fault, as `||` has it.
pub fn any(tests: impl IntoIterator<Item = Evaluated<bool>>) -> Evaluated<bool> {
    let mut result = Ok(false);
    for test in tests {
        match (test, &result) {
            (decisive @ (Ok(true) | Err(Fault::Limit)), _) => return decisive,
            (fault @ Err(_), Ok(_)) | (fault @ Err(Fault::Needs(_)), Err(Fault::Error(_))) => result = fault,
            _ => {}
        }
    }
    result
}

pub fn all(tests: impl IntoIterator<Item = Evaluated<bool>>) -> Evaluated<bool> {
    any(tests.into_iter().map(|test| test.map(|holds| !holds))).map(|fails| !fails)
}

impl Value {
    pub fn of(node: &Node) -> Evaluated {
        Ok(match &node.certain().value {
            yaml::Value::Unknown => return Err(Fault::templated()),
            yaml::Value::Absent | yaml::Value::Null => Value::Null,
            yaml::Value::Bool(value) => Value::Bool(*value),
            yaml::Value::Int(value) => Value::Int(*value),
            yaml::Value::Float(value) => Value::Double(*value),
            yaml::Value::Str(text) => Value::Str(text.clone()),
            yaml::Value::List(_) => Value::List(List::Node(node.clone())),
            yaml::Value::Map(_) => Value::Map(Map::Node(node.clone())),
        })
    }

    pub(super) fn text(text: impl Into<Text>) -> Value {
        Value::Str(text.into())
    }

    pub(super) fn list(items: impl IntoIterator<Item = Value>) -> Value {
        Value::List(List::Built(items.into_iter().collect()))
    }

    pub(super) fn map(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
        Value::Map(Map::Built(entries.into_iter().collect()))
    }

    pub(super) fn optional(value: Option<Value>) -> Value {
        Value::Optional(value.map(Rc::new))
    }

    pub fn as_bool(&self) -> Evaluated<bool> {
        if let Value::Bool(value) = self { Ok(*value) } else { Err(no_overload()) }
    }

    pub fn as_str(&self) -> Evaluated<&str> {
        if let Value::Str(text) = self { Ok(text) } else { Err(no_overload()) }
    }

    pub(super) fn as_optional(&self) -> Evaluated<Option<Value>> {
        if let Value::Optional(value) = self { Ok(value.as_deref().cloned()) } else { Err(no_overload()) }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Value::Null => "null_type",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::Uint(_) => "uint",
            Value::Double(_) => "double",
            Value::Str(_) => "string",
            Value::Bytes(_) => "bytes",
            Value::List(_) => "list",
            Value::Map(_) => "map",
            Value::Optional(_) => "optional_type",
            Value::Type(_) => "type",
            Value::Timestamp(_) => "google.protobuf.Timestamp",
            Value::Duration(_) => "google.protobuf.Duration",
            Value::Quantity(_) => "kubernetes.Quantity",
            Value::Url(_) => "kubernetes.URL",
            Value::Ip(_) => "net.IP",
            Value::Cidr(_) => "net.CIDR",
            Value::Format(_) => "kubernetes.NamedFormat",
            Value::Semver(_) => "kubernetes.Semver",
            Value::Image(_) => "kyverno.image",
            Value::Resource(_) => "schema.GroupVersionResource",
        }
    }

    /// The steps that it takes to copy or scan a string.
    pub(super) fn weight(&self) -> usize {
        match self {
            Value::Str(text) => text.len() / 10,
            Value::Bytes(bytes) => bytes.len() / 10,
            _ => 0,
        }
    }

    /// Pays for a value that was just built, and refuses one so deep that it could not be dropped.
    pub(super) fn charge(&self, meter: &Meter, depth: usize) -> Evaluated<()> {
        meter.spend(if depth > super::MAX_DEPTH { usize::MAX } else { 1 + self.weight() })?;
        let charge = |inner: &Value| inner.charge(meter, depth + 1);
        match self {
            Value::List(List::Built(items)) => items.iter().try_for_each(charge),
            Value::Map(Map::Built(entries)) => entries.iter().try_for_each(|(key, it)| charge(key).and(charge(it))),
            Value::Optional(Some(inner)) => charge(inner),
            _ => Ok(()),
        }
    }

    /// `None` for values that have no order between them.
    pub(super) fn compare(&self, other: &Value) -> Option<Ordering> {
        use Value::*;
        match (self, other) {
            (Int(left), Int(right)) | (Duration(left), Duration(right)) => Some(left.cmp(right)),
            (Uint(left), Uint(right)) => Some(left.cmp(right)),
            (Int(left), Uint(right)) => Some(i128::from(*left).cmp(&i128::from(*right))),
            (Double(left), Double(right)) => left.partial_cmp(right),
            (Int(left), Double(right)) => (*left as f64).partial_cmp(right),
            (Uint(left), Double(right)) => (*left as f64).partial_cmp(right),
            (Uint(_), Int(_)) | (Double(_), Int(_) | Uint(_)) => other.compare(self).map(Ordering::reverse),
            (Bool(left), Bool(right)) => Some(left.cmp(right)),
            (Str(left), Str(right)) => Some(left.cmp(right)),
            (Bytes(left), Bytes(right)) => Some(left.cmp(right)),
            (Timestamp(left), Timestamp(right)) => Some(left.instant.cmp(&right.instant)),
            _ => None,
        }
    }

    pub(super) fn equals(&self, other: &Value, meter: &Meter) -> Evaluated<bool> {
        use Value::*;
        meter.spend(1 + self.weight().min(other.weight()))?;
        Ok(match (self, other) {
            (Null, Null) | (Optional(None), Optional(None)) => true,
            (Optional(Some(left)), Optional(Some(right))) => left.equals(right, meter)?,
            (List(left), List(right)) => {
                let pairs = left.iter(meter).zip(right.iter(meter));
                left.len(meter)? == right.len(meter)? && all(pairs.map(|(left, right)| left?.equals(&right?, meter)))?
            }
            (Map(left), Map(right)) => {
                let is_in_right = |entry: Evaluated<(Value, Value)>| {
                    let (key, value) = entry?;
                    right.get(&key, meter)?.map_or(Ok(false), |other| value.equals(&other, meter))
                };
                left.len(meter)? == right.len(meter)? && all(left.iter(meter).map(is_in_right))?
            }
            (Type(left), Type(right)) | (Format(left), Format(right)) => left == right,
            (Quantity(left), Quantity(right)) => left.quantity == right.quantity,
            (Url(left), Url(right)) => left == right,
            (Ip(left), Ip(right)) => left == right,
            (Cidr(left), Cidr(right)) => left == right,
            (Semver(left), Semver(right)) => left.cmp_precedence(right).is_eq(),
            (Image(left), Image(right)) => left == right,
            (Resource(left), Resource(right)) => left == right,
            _ => self.compare(other) == Some(Ordering::Equal),
        })
    }
}

impl From<&Literal> for Value {
    fn from(literal: &Literal) -> Value {
        match literal {
            Literal::Null => Value::Null,
            Literal::Bool(value) => Value::Bool(*value),
            Literal::Int(value) => Value::Int(*value),
            Literal::Uint(value) => Value::Uint(*value),
            Literal::Double(value) => Value::Double(*value),
            Literal::String(text) => Value::Str(text.clone()),
            Literal::Bytes(bytes) => Value::Bytes(bytes[..].into()),
        }
    }
}

fn length_of(node: &Node, meter: &Meter) -> Evaluated<usize> {
    let length = node.items().len() + node.entries().len();
    meter.spend(length / 64)?;
    if node.is_complete() { Ok(length) } else { Err(Fault::templated()) }
}

/// What stands for the members that a template may add.
fn unwritten<T>(node: &Node) -> Option<Evaluated<T>> {
    node.open.then(|| Err(Fault::templated()))
}

fn read(node: &Node, meter: &Meter) -> Evaluated {
    meter.spend(1 + node.as_str().map_or(0, str::len) / 100)?;
    meter.visit(node);
    Value::of(node)
}

static NO_NODE: Node = Node::NULL;

impl List {
    pub(super) fn len(&self, meter: &Meter) -> Evaluated<usize> {
        match self {
            List::Node(node) => length_of(node, meter),
            List::Built(items) => Ok(items.len()),
        }
    }

    pub(super) fn get(&self, index: usize, meter: &Meter) -> Evaluated<Option<Value>> {
        match self {
            List::Node(node) => {
                length_of(node, meter).and(node.items().get(index).map(|it| read(it, meter)).transpose())
            }
            List::Built(items) => Ok(items.get(index).cloned()),
        }
    }

    pub(super) fn iter<'a>(&'a self, meter: &'a Meter) -> impl Iterator<Item = Evaluated> + 'a {
        let (node, built) = match self {
            List::Node(node) => (node, &[][..]),
            List::Built(items) => (&NO_NODE, &items[..]),
        };
        let built = built.iter().map(|item| meter.spend(1 + item.weight()).map(|()| item.clone()));
        node.items().iter().map(|item| read(item, meter)).chain(unwritten(node)).chain(built)
    }

    pub(super) fn items(&self, meter: &Meter) -> Evaluated<Vec<Value>> {
        self.iter(meter).collect()
    }

    pub(super) fn contains(&self, value: &Value, meter: &Meter) -> Evaluated<bool> {
        any(self.iter(meter).map(|item| value.equals(&item?, meter)))
    }
}

impl Map {
    pub(super) fn len(&self, meter: &Meter) -> Evaluated<usize> {
        match self {
            Map::Node(node) => length_of(node, meter),
            Map::Built(entries) => Ok(entries.len()),
        }
    }

    pub(super) fn get(&self, key: &Value, meter: &Meter) -> Evaluated<Option<Value>> {
        match (self, key) {
            (Map::Node(node), Value::Str(key)) => match meter.read(node, key)? {
                Node { value: yaml::Value::Absent, .. } => Ok(None),
                found => read(found, meter).map(Some),
            },
            (Map::Node(_), _) => Ok(None),
            (Map::Built(entries), _) => {
                meter.spend(1 + entries.len() / 4)?;
                let found = entries.iter().rfind(|(known, _)| known.compare(key) == Some(Ordering::Equal));
                Ok(found.map(|(_, value)| value.clone()))
            }
        }
    }

    pub(super) fn iter<'a>(&'a self, meter: &'a Meter) -> impl Iterator<Item = Evaluated<(Value, Value)>> + 'a {
        let (node, built) = match self {
            Map::Node(node) => (node, &[][..]),
            Map::Built(entries) => (&NO_NODE, &entries[..]),
        };
        let written = node.entries().iter().map(|it| Ok((Value::Str(it.key.value.clone()), read(&it.value, meter)?)));
        let built = built.iter().map(|entry| meter.spend(1 + entry.1.weight()).map(|()| entry.clone()));
        written.chain(unwritten(node)).chain(built)
    }
}
