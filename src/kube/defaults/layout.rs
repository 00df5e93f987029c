//! The round trip through Go's types, driven by the schema table.

use std::sync::{LazyLock, OnceLock};

use super::derived::{DERIVED, Derive};
use super::settings::{PLAIN_FIELDS, SETTINGS};
use crate::kube::{Field, Quantity, Schema, Table, Type};
use crate::yaml::{Entry, Node, Value};

/// What is known of one struct.
struct Layout {
    slots: Vec<Slot>,
    /// The fields that are never missing, with the values that they then get.
    filled: Vec<Entry>,
    derive: Option<Derive>,
}

struct Slot {
    field: Field<'static>,
    /// Whether an empty or zero value is the same as none.
    omits_zero: bool,
}

/// By the place of the type in the table, and made when first used.
static LAYOUTS: LazyLock<Vec<OnceLock<Layout>>> =
    LazyLock::new(|| (0..Table::kubernetes().object_count()).map(|_| OnceLock::new()).collect());
static SETTINGS_BY_TYPE: LazyLock<Vec<(usize, &str)>> = LazyLock::new(|| by_type(SETTINGS));
static DERIVED_BY_TYPE: LazyLock<Vec<(usize, Derive)>> = LazyLock::new(|| by_type(DERIVED));

/// Resolves places such as `Pod.spec.containers`, which stand for the type of the value or of its items.
pub(super) fn by_type<T: Copy>(rows: &[(&str, T)]) -> Vec<(usize, T)> {
    let items = |schema: Schema<'static>| if let Type::List(item) = schema.kind() { item } else { schema };
    let index = |place: &str| {
        let mut keys = place.split('.');
        let kind = Schema::built_in(keys.next()?)?;
        keys.try_fold(kind, |schema, key| schema.child(key).map(items))?.object_index()
    };
    rows.iter().filter_map(|(place, row)| Some((index(place)?, *row))).collect()
}

/// A value of the wrong type is left as it is.
pub(super) fn round_trip(node: &Node, schema: Schema<'static>) -> Node {
    match (schema.kind(), &node.value) {
        (Type::Object, Value::Map(_) | Value::Null) => {
            Layout::of(schema).map_or_else(|| node.clone(), |layout| layout.apply(node))
        }
        (Type::Map(inner), Value::Map(_)) if matches!(inner.kind(), Type::Quantity) => {
            node.map_children(|amount| canonical(amount, true))
        }
        (Type::List(inner), Value::List(_)) | (Type::Map(inner), Value::Map(_)) => {
            node.map_children(|child| round_trip(child, inner))
        }
        (Type::Quantity, _) => canonical(node, false),
        (Type::String, Value::Null) => node.with_value(Value::Str("".into())),
        (Type::Integer | Type::IntOrString, Value::Float(number)) if number.fract() == 0.0 => {
            node.with_value(Value::Int(*number as i64))
        }
        _ => node.clone(),
    }
}

/// In a list of resources, amounts are rounded up to thousandths.
fn canonical(node: &Node, is_rounded: bool) -> Node {
    const MILLI: i128 = 1_000_000;
    let quantity = match &node.value {
        Value::Null => Some(Quantity::from_integer(0)),
        Value::Int(number) => Some(Quantity::from_integer(*number)),
        Value::Float(number) => Quantity::parse(&number.to_string()),
        Value::Str(text) => Quantity::parse(text.trim()),
        _ => None,
    };
    let Some(mut quantity) = quantity else { return node.clone() };
    if is_rounded && quantity.nanos() > 0 {
        quantity = quantity.with_nanos(quantity.nanos().saturating_add(MILLI - 1) / MILLI * MILLI);
    }
    node.with_value(Value::Str(compact_str::format_compact!("{quantity}")))
}

fn is_zero(node: &Node) -> bool {
    match &node.value {
        Value::Bool(value) => !value,
        Value::Int(value) => *value == 0,
        Value::Str(text) => text.is_empty(),
        Value::List(_) | Value::Map(_) => !node.open && node.children().next().is_none(),
        _ => false,
    }
}

impl Layout {
    fn of(schema: Schema<'static>) -> Option<&'static Layout> {
        let index = schema.object_index()?;
        Some(LAYOUTS.get(index)?.get_or_init(|| Layout::new(schema, index)))
    }

    fn new(schema: Schema<'static>, index: usize) -> Layout {
        let settings = SETTINGS_BY_TYPE.iter().filter(|row| row.0 == index).flat_map(|row| row.1.split_whitespace());
        let (mut slots, mut filled) = (Vec::new(), Vec::new());
        for field in schema.fields() {
            let kind = field.schema.kind();
            let setting = settings.clone().find_map(|it| it.strip_prefix(field.name)?.strip_prefix(':'));
            let (mark, default) = match setting.map(|it| it.split_once('=').ok_or(it)) {
                Some(Ok((mark, default))) => (mark, Some(default)),
                Some(Err(mark)) => (mark, None),
                None => ("", None),
            };
            let omits_zero = match (mark, kind) {
                ("keep", _) => false,
                ("omit", _) => true,
                _ if field.required => false,
                (_, Type::String | Type::List(_) | Type::Map(_)) => true,
                (_, Type::Boolean | Type::Integer) => PLAIN_FIELDS.contains(&field.name),
                _ => false,
            };
            let is_struct = field.defaulted && matches!(kind, Type::Object);
            let is_scalar = matches!(kind, Type::String | Type::Integer | Type::Boolean);
            let default = default.or((is_struct || field.required && is_scalar).then_some(""));
            filled.extend(default.map(|text| Entry::new(field.name, typed(text, field.schema))));
            slots.push(Slot { field, omits_zero });
        }
        Layout { slots, filled, derive: DERIVED_BY_TYPE.iter().find(|row| row.0 == index).map(|row| row.1) }
    }

    fn apply(&self, node: &Node) -> Node {
        let mut entries: Vec<Entry> = Vec::with_capacity(node.entries().len() + self.filled.len());
        for Entry { key, value } in node.entries() {
            let Some(slot) = self.slots.iter().find(|slot| slot.field.name == key.as_str()) else { continue };
            if !value.conditional {
                // Of duplicates the last counts, even if it then vanishes.
                entries.retain(|earlier| earlier.key.value != key.value);
                if value.is_absent() || slot.omits_zero && is_zero(value) {
                    continue;
                }
            }
            entries.push(Entry { key: key.clone(), value: round_trip(value, slot.field.schema) });
        }
        for default in self.filled.iter().filter(|_| !node.open) {
            if !entries.iter().any(|entry| entry.key.value == default.key.value) {
                entries.push(default.clone());
            }
        }
        let node = node.with_value(Value::Map(entries.into()));
        match self.derive {
            Some(derive) => derive(node),
            None => node,
        }
    }
}

/// A default as the table of settings writes it. No text means the zero value.
fn typed(text: &str, schema: Schema<'static>) -> Node {
    match schema.kind() {
        _ if text == "null" => Node::NULL,
        Type::Object => round_trip(&Node::NULL, schema),
        Type::Boolean => (text == "true").into(),
        Type::Integer => text.parse::<i64>().unwrap_or_default().into(),
        Type::List(_) => Node::list([text]),
        _ => text.into(),
    }
}
