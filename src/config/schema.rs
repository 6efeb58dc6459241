//! A JSON Schema of the config, from its types, bent to how the YAML reader takes them.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::FileSettings;

pub fn schema() -> Value {
    let mut schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<FileSettings>()
        .to_value();
    let definitions = schema["definitions"].clone();
    adjust(&mut schema, &definitions);
    schema["title"] = "culvert.yaml".into();
    schema
}

fn adjust(schema: &mut Value, definitions: &Value) {
    let Value::Object(object) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(|it| adjust(it, definitions));
    };
    merge_kind(object, definitions);
    let types = Vec::from_iter(object.get("type").map(Value::to_string));
    let is = |name| types.iter().any(|it| it.contains(name));
    if is("object") && !object.contains_key("additionalProperties") {
        object.insert("additionalProperties".into(), false.into());
        object.insert("patternProperties".into(), json!({"^(x-|<<$)": {}}));
        object.insert("type".into(), json!(["object", "null"]));
    } else if ["string", "integer", "number", "boolean"].into_iter().any(is)
        && !object.contains_key("enum")
    {
        // The setting's type decides what a scalar is, and any may be a ${VARIABLE}.
        let own = if is("boolean") { "boolean" } else { "number" };
        object.insert("type".into(), json!(["string", own]));
        object.remove("format");
    }
    for (key, inner) in object {
        match (key.as_str(), inner) {
            ("properties" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|it| adjust(it, definitions))
            }
            ("default", _) => {}
            (_, inner) => adjust(inner, definitions),
        }
    }
}

/// Puts the keys of a `$kind` field beside the other fields.
fn merge_kind(object: &mut Map<String, Value>, definitions: &Value) -> Option<()> {
    let kind = object.get_mut("properties")?.as_object_mut()?.remove("$kind")?;
    object.get_mut("required")?.as_array_mut()?.retain(|it| it != "$kind");
    let kind = &definitions[kind["$ref"].as_str()?.rsplit('/').next()?];
    let variants = kind["oneOf"].as_array().cloned();
    for part in variants.iter().flatten().chain([kind]) {
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            object["properties"][name] =
                match part.get("description").filter(|_| variants.is_some()) {
                    Some(description) => json!({"description": description, "allOf": [property]}),
                    None => property.clone(),
                };
        }
    }
    let choices = variants?.into_iter().map(|it| json!({"required": it["required"]}));
    object.insert("oneOf".into(), choices.collect()).map(drop)
}
