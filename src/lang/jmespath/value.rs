//! Values as Kyverno's JMESPath sees them. Only a float is a number there, and a missing key is `Absent`.

use crate::lang::{Fault, Meter};
use crate::yaml::{Node, Value};

/// The data after a trip through JSON, which makes every number a float.
pub fn with_floats(node: &Node) -> Node {
    match node.value {
        Value::Int(value) => node.with_value(Value::Float(value as f64)),
        _ if node.any(&mut |part| part.as_int().is_some()) => node.map_children(with_floats),
        _ => node.clone(),
    }
}

pub fn is_truthy(node: &Node) -> bool {
    match &node.value {
        Value::Absent | Value::Null => false,
        Value::Bool(value) => *value,
        Value::Str(text) => !text.is_empty(),
        Value::List(_) | Value::Map(_) => node.children().next().is_some(),
        Value::Int(_) | Value::Float(_) | Value::Unknown => true,
    }
}

/// Fails if a template may add or remove members.
pub fn whole(node: &Node) -> Result<&Node, Fault> {
    let is_whole = node.is_complete() && !node.children().any(Node::is_unknown);
    if is_whole { Ok(node) } else { Err(Fault::templated()) }
}

/// Go's deep equality, in which an integer is never a float.
pub fn equal(left: &Node, right: &Node, meter: &Meter) -> Result<bool, Fault> {
    meter.spend(1)?;
    Ok(match (&whole(left)?.value, &whole(right)?.value) {
        (Value::Absent | Value::Null, Value::Absent | Value::Null) => true,
        (Value::Bool(left), Value::Bool(right)) => left == right,
        (Value::Int(left), Value::Int(right)) => left == right,
        (Value::Float(left), Value::Float(right)) => left == right,
        (Value::Str(left), Value::Str(right)) => left == right,
        (Value::List(left), Value::List(right)) if left.len() == right.len() => {
            all(left.iter().zip(right.iter()), |(left, right)| equal(left, right, meter))?
        }
        (Value::Map(entries), Value::Map(others)) if entries.len() == others.len() => {
            meter.spend(entries.len() * entries.len() / 16)?;
            all(entries.iter(), |entry| match right.entry(&entry.key) {
                Some(other) => equal(&entry.value, &other.value, meter),
                None => Ok(false),
            })?
        }
        _ => false,
    })
}

/// `Iterator::all` for a test that may fail.
pub fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Fault>,
) -> Result<bool, Fault> {
    items.into_iter().map(&mut test).find(|result| *result != Ok(true)).unwrap_or(Ok(true))
}

pub fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Fault>,
) -> Result<bool, Fault> {
    all(items, |item| test(item).map(|holds| !holds)).map(|none| !none)
}

/// Pays for a pass over all of a value, whose parts may be shared many times over.
pub fn weigh(node: &Node, meter: &Meter) -> Result<(), Fault> {
    const MAX_DEPTH: usize = 500;
    fn descend(node: &Node, meter: &Meter, depth: usize) -> Result<(), Fault> {
        meter.spend(1 + whole(node)?.as_str().map_or(0, str::len) / 10)?;
        let deeper = |child| if depth < MAX_DEPTH { descend(child, meter, depth + 1) } else { Err(Fault::Limit) };
        node.children().try_for_each(deeper)
    }
    descend(node, meter, 0)
}

/// A string as it is, and anything else as Go writes it in JSON.
pub fn to_text(node: &Node, meter: &Meter) -> Result<String, Fault> {
    fn with_integers(node: &Node) -> Node {
        match node.value {
            Value::Float(value) if value.fract() == 0.0 && value.abs() < 9e18 => (value as i64).into(),
            _ => node.map_children(with_integers),
        }
    }
    weigh(node, meter)?;
    Ok(match node.as_str() {
        Some(text) => text.to_owned(),
        None => {
            let json = with_integers(node).to_json().to_string();
            json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
        }
    })
}
