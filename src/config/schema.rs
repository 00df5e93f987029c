//! The JSON Schema of `lint.toml`, for editors. It offers the usual spelling of each value.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Config, Level, Version};

/// `names` are those of the rules and groups. Others are allowed too, since a team may add rules.
pub fn json_schema<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>().to_value();
    let levels: Value = names.map(|name| (name, json!({"$ref": "#/definitions/Level"}))).collect();
    for table in ["/properties/rules", "/definitions/Override/properties/rules"] {
        if let Some(Value::Object(table)) = schema.pointer_mut(table) {
            table.insert("properties".into(), levels.clone());
        }
    }
    schema
}

pub fn severity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": ["error", "warning", "advice"]})
}

impl JsonSchema for Level {
    fn schema_name() -> Cow<'static, str> {
        "Level".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["error", "warning", "advice", "off"]})
    }
}

impl JsonSchema for Version {
    fn schema_name() -> Cow<'static, str> {
        "Version".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^v?1\.\d+"})
    }
}
