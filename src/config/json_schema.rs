//! The JSON Schema with which editors complete and check a config file.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::Config;

/// In draft 7, which every editor's TOML support reads.
pub fn json_schema() -> Schema {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(drop_null));
    settings.into_generator().into_root_schema_for::<Config>()
}

/// TOML has no null: an optional key is left out.
fn drop_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(|it| it.is_null() || it.is_object()) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
}
