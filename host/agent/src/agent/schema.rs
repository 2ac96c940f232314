//! Tool schemas as providers want them. One that is refused fails every request, whether or not its tool is called.
//! A tool checks its own arguments, so a schema that says less than it did is safe.

use serde_json::{Map, Value, json};

/// Keywords whose values are schemas: one, a list of them, or a map of them by name.
const HOLD_SCHEMAS: [&str; 6] = ["items", "additionalProperties", "anyOf", "oneOf", "allOf", "prefixItems"];
const HOLD_NAMED_SCHEMAS: [&str; 3] = ["properties", "$defs", "definitions"];

/// `schema` with what JSON Schema leaves optional and providers demand, if it lacks any of that. It means the same.
pub(super) fn completed(schema: &str) -> Option<String> {
    changed(schema, |root| {
        if !root.is_object() {
            *root = json!({});
        }
        root["type"] = "object".into();
        if !root["properties"].is_object() {
            root["properties"] = json!({});
        }
        give_arrays_items(root);
    })
}

/// `schema` with only the keywords that every provider takes, if it has others.
pub(super) fn plain(schema: &str) -> Option<String> {
    changed(schema, cut_down)
}

fn changed(schema: &str, change: impl FnOnce(&mut Value)) -> Option<String> {
    let before: Value = serde_json::from_str(schema).unwrap_or_default();
    let mut after = before.clone();
    change(&mut after);
    (after != before).then(|| after.to_string())
}

fn give_arrays_items(schema: &mut Value) {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter_mut().for_each(give_arrays_items),
        _ => return,
    };
    if types(keywords).any(|kind| kind == "array") {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match value {
            Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&&**keyword) => {
                named.values_mut().for_each(give_arrays_items)
            }
            _ if HOLD_SCHEMAS.contains(&&**keyword) => give_arrays_items(value),
            _ => {}
        }
    }
}

/// `type` is one name or a list of them.
fn types(keywords: &Map<String, Value>) -> impl Iterator<Item = &str> {
    let given = keywords.get("type").map(|given| given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice));
    given.into_iter().flatten().filter_map(Value::as_str)
}

fn cut_down(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return *schema = json!({}) };
    // Of several forms, the first that is not null is enough to call the tool with.
    let mut forms =
        ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|choice| keywords.get(choice)?.as_array()).flatten();
    let first_form = forms.find(|form| form["type"] != "null").and_then(Value::as_object).cloned();
    for (keyword, value) in first_form.unwrap_or_default() {
        keywords.entry(keyword).or_insert(value);
    }
    let first_type = types(keywords).find(|kind| *kind != "null").map(Value::from);
    keywords.extend(first_type.map(|kind| ("type".into(), kind)));

    let names: Vec<Value> = match keywords.get("properties") {
        Some(Value::Object(properties)) => properties.keys().map(|name| name.as_str().into()).collect(),
        _ => vec![],
    };
    keywords.retain(|keyword, value| match (keyword.as_str(), value) {
        ("type" | "description", value) => value.is_string(),
        ("minimum" | "maximum" | "minItems" | "maxItems", value) => value.is_number(),
        ("additionalProperties", value) => value.is_boolean(),
        ("enum", Value::Array(choices)) => !choices.is_empty() && choices.iter().all(Value::is_string),
        ("required", Value::Array(required)) => {
            required.retain(|name| names.contains(name));
            true
        }
        ("properties", Value::Object(properties)) => {
            properties.values_mut().for_each(cut_down);
            true
        }
        ("items", items) => {
            cut_down(items);
            true
        }
        _ => false,
    });
}
