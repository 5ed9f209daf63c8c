//! TOML and JSON as one tree in which every key and value knows its place in the file.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

use super::source::ConfigError;

const MAX_JSON_DEPTH: usize = 32;

#[derive(Debug, Clone)]
pub struct Node {
    pub span: Range<usize>,
    pub content: NodeContent,
}

#[derive(Debug, Clone)]
pub enum NodeContent {
    Scalar(Value),
    List(Vec<Node>),
    /// Keys and values, in the file's order.
    Table(Vec<(Node, Node)>),
}

impl Node {
    pub fn of_toml(text: &str) -> Result<Self, ConfigError> {
        let table = DeTable::parse(text).map_err(|error| ConfigError {
            span: error.span().unwrap_or_default(),
            message: format!("This is not valid TOML: {}.", error.message()),
        })?;
        Ok(from_toml(table.span(), DeValue::Table(table.into_inner())))
    }

    /// A key whose value is `null` counts as absent.
    pub fn of_json(text: &str) -> Result<Self, ConfigError> {
        let raw = serde_json::from_str(text).map_err(|error| json_fault(text, 0, &error))?;
        from_json(text, raw, 0)
    }

    pub fn fault(&self, message: impl Into<String>) -> ConfigError {
        ConfigError {
            span: self.span.clone(),
            message: message.into(),
        }
    }

    /// Empty unless it is a string.
    pub fn text(&self) -> &str {
        match &self.content {
            NodeContent::Scalar(Value::String(text)) => text,
            _ => "",
        }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        match &self.content {
            NodeContent::Table(entries) => entries,
            _ => &[],
        }
    }

    pub fn entries_mut(&mut self) -> &mut [(Self, Self)] {
        match &mut self.content {
            NodeContent::Table(entries) => entries,
            _ => &mut [],
        }
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        let entry = self.entries().iter().find(|(name, _)| name.text() == key);
        entry.map(|(_, value)| value)
    }

    /// The items of the list under a key.
    pub fn items(&self, key: &str) -> &[Self] {
        match self.child(key).map(|child| &child.content) {
            Some(NodeContent::List(items)) => items,
            _ => &[],
        }
    }

    pub fn value(&self) -> Value {
        match &self.content {
            NodeContent::Scalar(value) => value.clone(),
            NodeContent::List(items) => items.iter().map(Self::value).collect(),
            NodeContent::Table(entries) => entries
                .iter()
                .map(|(key, value)| (key.text(), value.value()))
                .collect(),
        }
    }
}

/// A number that JSON cannot hold (`nan`, `inf`, too many digits) becomes `null`, which no key takes.
fn from_toml(span: Range<usize>, value: DeValue<'_>) -> Node {
    let content = match value {
        DeValue::String(text) => NodeContent::Scalar(text.into()),
        DeValue::Boolean(flag) => NodeContent::Scalar(flag.into()),
        DeValue::Datetime(date) => NodeContent::Scalar(date.to_string().into()),
        DeValue::Float(number) => NodeContent::Scalar(number.as_str().parse::<f64>().ok().into()),
        DeValue::Integer(number) => {
            let number = i64::from_str_radix(number.as_str(), number.radix());
            NodeContent::Scalar(number.ok().into())
        }
        DeValue::Array(items) => NodeContent::List(
            items
                .into_iter()
                .map(|item| from_toml(item.span(), item.into_inner()))
                .collect(),
        ),
        DeValue::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| {
                let key = from_toml(key.span(), DeValue::String(key.into_inner()));
                (key, from_toml(value.span(), value.into_inner()))
            });
            let mut entries: Vec<_> = entries.collect();
            entries.sort_by_key(|(key, _)| key.span.start);
            NodeContent::Table(entries)
        }
    };
    Node { span, content }
}

/// A raw value borrows from the file's text, so its address gives its place.
fn from_json(file: &str, raw: &RawValue, depth: usize) -> Result<Node, ConfigError> {
    let text = raw.get();
    let start = text.as_ptr().addr() - file.as_ptr().addr();
    let span = start..start + text.len();
    if depth > MAX_JSON_DEPTH {
        let message = format!("This is nested more than {MAX_JSON_DEPTH} deep. Flatten it.");
        return Err(ConfigError { span, message });
    }
    let invalid = |error| json_fault(text, start, &error);
    let inner = |raw| from_json(file, raw, depth + 1);
    let content = if text.starts_with('{') {
        let Members(members) = serde_json::from_str(text).map_err(invalid)?;
        let given = members.into_iter().filter(|(_, raw)| raw.get() != "null");
        let entries = given.map(|(key, value)| Ok((inner(key)?, inner(value)?)));
        NodeContent::Table(entries.collect::<Result<_, ConfigError>>()?)
    } else if text.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
        NodeContent::List(items.into_iter().map(inner).collect::<Result<_, _>>()?)
    } else {
        NodeContent::Scalar(serde_json::from_str(text).map_err(invalid)?)
    };
    Ok(Node { span, content })
}

fn json_fault(text: &str, offset: usize, error: &serde_json::Error) -> ConfigError {
    let lines = text.split_inclusive('\n');
    let before = lines.take(error.line().saturating_sub(1));
    let at = offset + before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let described = error.to_string();
    let cause = described.split(" at line ").next().unwrap_or_default();
    ConfigError {
        span: at..at + 1,
        message: format!("This is not valid JSON: {cause}."),
    }
}

/// An object's members, with their keys raw too and repeats kept.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<From: Deserializer<'a>>(from: From) -> Result<Self, From::Error> {
        from.deserialize_map(Members(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'a>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
