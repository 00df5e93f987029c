//! Steps into objects and maps, by what their schemas say is there.

use super::{Cases, Sequence, Value};
use crate::convert::cel::{Cel, Holds, Op, Step};
use crate::convert::{Decline, Translated};
use crate::kube::{Schema, Type};
use crate::source::Text;

#[derive(Clone, Debug)]
pub struct Object<'a> {
    pub cel: Cel,
    pub schema: Schema<'a>,
    pub role: Role,
    /// Keys that count as null whatever they hold.
    pub blanked: Vec<Text>,
}

/// What is known of an object besides its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// The object of a request, with whether it is certain to have a namespace.
    Resource {
        has_namespace: bool,
    },
    Metadata {
        has_namespace: bool,
    },
    /// A ConfigMap, or a part of one.
    Settings,
}

impl<'a> Object<'a> {
    pub fn get(&self, key: &Cel) -> Translated<Cases<'a>> {
        let name = key.as_str().unwrap_or_default();
        if self.blanked.iter().any(|blanked| blanked == name) {
            return Ok(Value::Null.into());
        }
        let field = self.schema.field(name).filter(|_| matches!(self.schema.kind(), Type::Object));
        let Some(schema) = self.schema.child(name) else {
            return if key.is_literal() {
                Ok(Value::Missing.into())
            } else {
                Err(Decline::new("it computes the name of a field"))
            };
        };
        let is_certain = match (self.role, name) {
            (Role::Resource { .. }, "apiVersion" | "kind" | "metadata") | (Role::Metadata { .. }, "name") => true,
            (Role::Metadata { has_namespace }, "namespace") => has_namespace,
            _ => field.is_some_and(|field| self.schema.always_has(field)),
        };
        let role = match (self.role, name) {
            (Role::Resource { has_namespace }, "metadata") => Role::Metadata { has_namespace },
            (Role::Settings, _) => Role::Settings,
            _ => Role::Plain,
        };
        let (holds, is_untyped) = match schema.kind() {
            Type::String => (Holds::Text, false),
            Type::Quantity => (Holds::Text, true),
            Type::Integer | Type::Number => (Holds::Number, false),
            Type::Boolean => (Holds::Bool, false),
            Type::List(_) => (Holds::List, false),
            Type::Map(values) => (Holds::Map, matches!(values.kind(), Type::Quantity)),
            Type::Object => (Holds::Map, false),
            Type::Any | Type::IntOrString => (Holds::Anything, false),
        };
        let is_index = matches!(self.schema.kind(), Type::Map(_));
        // An entry is read from the map itself, not from the empty one that stands in for it.
        let of = match self.cel.view() {
            (Op::OrValue, [path, default]) if default.parts().is_empty() => path,
            _ => &self.cel,
        };
        let path = of.field(key, Step { is_optional: !is_certain, is_index, is_untyped, holds });
        let is_there = if is_certain { true.into() } else { path.present() };
        let mut value = Value::at(path.clone(), schema, role, name);
        if let Value::Scalar(scalar) = &mut value {
            scalar.is_filled |= is_certain
                && matches!(name, "name" | "namespace" | "image" | "kind" | "apiVersion")
                && self.role != Role::Plain
                || matches!(name, "name" | "image") && self.schema.is_container();
        }
        Ok(match field.is_some_and(|field| self.schema.may_hold_null(field)) {
            true => Cases::either(
                &is_there,
                Cases::either(&path.wrapped(Op::Dyn).equals(Cel::leaf(Op::Null)), Value::Null, value),
                Value::Missing,
            ),
            false => Cases::either(&is_there, value, Value::Missing),
        })
    }

    pub fn all_entries(&self, mut test: impl FnMut(&Cel, &Value<'a>) -> Translated<Cel>) -> Translated<Cel> {
        let mut key = None;
        let entries = self.entries(|variable, value| {
            key = Some(variable.clone());
            value
        });
        entries.all(&mut |value| key.as_ref().map_or(Ok(true.into()), |key| test(key, value)))
    }

    /// One item for each key and its value.
    pub fn entries(&self, item: impl FnOnce(&Cel, Value<'a>) -> Value<'a>) -> Sequence<'a> {
        let total = self.cel.or_value(Cel::leaf(Op::Map));
        let (range, schema) = match self.schema.kind() {
            Type::Map(values) => (total, values),
            _ => (total.wrapped(Op::Dyn), Schema::any()),
        };
        Sequence::over(&range.wrapped(Op::Keys), |key| {
            let path =
                self.cel.field(key, Step { is_index: true, is_untyped: schema == Schema::any(), ..Step::REQUIRED });
            item(key, Value::at(path, schema, if self.role == Role::Settings { self.role } else { Role::Plain }, ""))
        })
    }
}
