//! Reads a file into a struct. Serde alone would refuse `"Advisory"`, repeat a misplaced key's value in its
//! message and name no cure, so the file is first checked against the struct's JSON Schema.

use std::collections::BTreeSet;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::formats::{self, FORMAT};
use super::node::{Node, NodeContent};
use super::source::{ConfigError, nearest, quoted, suggestion};
use crate::domain::Globs;

/// Also rewrites the node's values in their one spelling. `name` is what messages call the node.
pub fn read<Type: DeserializeOwned + JsonSchema>(
    node: &mut Node,
    name: &str,
) -> Result<Type, ConfigError> {
    check(&schema_of::<Type>(), node, name)?;
    serde_json::from_value(node.value()).map_err(|error| node.fault(format!("{error}.")))
}

pub fn schema_of<Type: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(simplify));
    let generator = settings.into_generator();
    generator.into_root_schema_for::<Type>().to_value()
}

/// TOML has no `null`, and a choice is one list of words whether or not its variants have doc comments.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    let optional = schema.shift_remove("anyOf").unwrap_or_default();
    let variants = schema.shift_remove("oneOf");
    if let Value::Array(variants) = variants.as_ref().unwrap_or(&optional[0]["oneOf"]) {
        let words = |variant: &Value| match &variant["enum"] {
            Value::Array(words) => words.clone(),
            _ => vec![variant["const"].clone()],
        };
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), variants.iter().flat_map(words).collect());
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(Value::is_string);
    }
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_array()) {
        *kind = kind[0].take();
    }
    schema.retain(|key, value| match key.as_str() {
        "default" => !value.is_null() && !value.is_object(),
        "format" => value == "uri",
        _ => true,
    });
}

/// The schema of what a table holds under this key.
pub fn child<'a>(table: &'a Value, key: &str) -> Option<&'a Value> {
    match table.get("properties") {
        Some(fields) => fields.get(key),
        None => table.get("additionalProperties"),
    }
}

/// A struct's fields, in the order of their declaration.
pub fn fields(table: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let fields = table["properties"].as_object().into_iter().flatten();
    fields.map(|(name, field)| (name.as_str(), field))
}

fn words(list: &Value) -> Vec<&str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}

pub fn check(schema: &Value, node: &mut Node, name: &str) -> Result<(), ConfigError> {
    let read = match (schema["type"].as_str(), &mut node.content) {
        (None, _) => return Ok(()),
        (Some("array"), NodeContent::List(items)) => {
            let name = format!("Each entry of {name}");
            let mut items = items.iter_mut();
            return items.try_for_each(|item| check(&schema["items"], item, &name));
        }
        (Some("object"), NodeContent::Table(_)) => return check_table(schema, node, name),
        (Some(kind), NodeContent::Scalar(value)) => scalar(schema, kind, value),
        (Some(kind), _) => scalar(schema, kind, &Value::Null),
    };
    let value = read.map_err(|expected| {
        // No message repeats the value, which may be a key or a URL with a password.
        let text = node.text().trim();
        let cure = match (nearest(text, &words(&schema["enum"])), Globs::new(&[text])) {
            (Some(near), _) => format!(" Did you mean `{near}`?"),
            (_, Err(cause)) if schema[FORMAT] == "Glob" => format!(" This one is broken: {cause}."),
            _ => String::new(),
        };
        node.fault(format!("{name} must be {expected}.{cure}"))
    })?;
    node.content = NodeContent::Scalar(value);
    Ok(())
}

/// The value in its one spelling, or else what it must be.
fn scalar(schema: &Value, kind: &str, value: &Value) -> Result<Value, String> {
    let least = schema["minimum"].as_f64().unwrap_or(0.0);
    let most = schema["maximum"].as_f64().unwrap_or(u32::MAX.into());
    let number = value.as_f64().filter(|it| (least..=most).contains(it));
    let whole = number.filter(|it| it.fract() == 0.0).map(|it| it as u64);
    let text = match value {
        Value::Number(number) if schema[FORMAT] == "Slug" => Some(number.to_string()),
        _ => value.as_str().map(|text| text.trim().to_owned()),
    };
    let choices = words(&schema["enum"]);
    match kind {
        "array" => Err("a list in square brackets".into()),
        "object" => Err("a table of keys and values".into()),
        "boolean" if value.is_boolean() => Ok(value.clone()),
        "boolean" => Err("true or false, without quotes".into()),
        "integer" => {
            (whole.map(Value::from)).ok_or_else(|| format!("a whole number from {least} to {most}"))
        }
        "number" => {
            (number.map(Value::from)).ok_or_else(|| format!("a number from {least} to {most}"))
        }
        _ if choices.is_empty() => {
            let format = schema[FORMAT].as_str().unwrap_or_default();
            let (expected, read) = formats::read(format, text.as_deref().unwrap_or_default());
            text.and(read)
                .map(Value::from)
                .ok_or_else(|| expected.into())
        }
        _ => {
            let bare = |word: &str| word.to_lowercase().replace([' ', '_', '-'], "");
            let written = text.as_deref().map(bare);
            let choice = choices.iter().find(|it| Some(bare(it)) == written);
            let expected = || format!("one of \"{}\"", choices.join("\", \""));
            choice.copied().map(Value::from).ok_or_else(expected)
        }
    }
}

fn check_table(schema: &Value, node: &mut Node, name: &str) -> Result<(), ConfigError> {
    let known: Vec<&str> = fields(schema).map(|(name, _)| name).collect();
    let mut absent = known.clone();
    absent.retain(|name| node.child(name).is_none());
    // Other tools keep keys in an open table too, so only a typo for a key of ours is an error there.
    let is_open = schema["additionalProperties"] != false;
    let mut seen = BTreeSet::new();
    for (key, value) in node.entries_mut() {
        if let Some(names) = schema.get("propertyNames") {
            check(names, key, &format!("A name in {name}"))?;
        }
        let (written, shown) = (key.text(), quoted(key.text()));
        // JSON allows a repeat, and names that differ in letter case have become one.
        if !seen.insert(written.to_owned()) {
            return Err(key.fault(format!("{shown} is given twice. Keep one.")));
        }
        if let Some(inner) = child(schema, written) {
            check(inner, value, &shown)?;
        } else if !is_open || nearest(written, &absent).is_some() {
            let home = fields(schema).find(|(_, table)| table["properties"].get(written).is_some());
            let cure = match home {
                Some((table, _)) if schema.get("$schema").is_some() => {
                    format!("Did you mean to put it under `[{table}]`?")
                }
                // Below the top level, that header would start another table.
                Some((table, _)) => format!("Did you mean `{table}.{written}`?"),
                None => suggestion(written, if is_open { &absent } else { &known }),
            };
            return Err(key.fault(format!("Unknown key {shown}. {cure}")));
        }
    }
    let required = words(&schema["required"]);
    let Some(key) = required.iter().find(|key| absent.contains(key)) else {
        return Ok(());
    };
    let meaning = schema["properties"][key]["description"].as_str();
    let meaning = meaning.unwrap_or_default();
    Err(node.fault(format!("`{key}` is missing. {meaning}")))
}
