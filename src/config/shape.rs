//! What a file may hold, as data. Checking a file against a shape also puts its values in their one spelling.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::node::{Node, NodeContent};
use super::source::{ConfigError, nearest, quoted, suggestion};
use crate::domain::Globs;

const SHORTEST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub enum Shape {
    Flag,
    /// Any string.
    Text,
    /// A string that is not blank.
    Words,
    /// A whole number, both bounds included.
    Count(u64, u64),
    Number(f64, f64),
    Duration,
    Choice(&'static [&'static str]),
    Glob,
    Url,
    /// A URL that may hold `${VARIABLE}`, and to which a route is appended.
    BaseUrl,
    /// The name of an environment variable, or empty for none.
    Variable,
    Header,
    /// A provider's or a reviewer's name, which becomes lower case.
    Name,
    /// An RFC's or a statement's name, which may be a number.
    Slug,
    /// Passed on unread.
    Anything,
    List(&'static Shape),
    Table(&'static [Key]),
    /// A table in which other tools keep keys too. Only a slip for a key of ours is an error.
    SharedTable(&'static [Key]),
    /// A table whose keys the user chooses.
    Map(&'static Shape, &'static Shape),
}

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub meaning: &'static str,
    pub required: bool,
    pub operator_only: bool,
}

pub const fn key(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key {
        name,
        shape,
        meaning,
        required: false,
        operator_only: false,
    }
}

impl Key {
    pub const fn required(mut self) -> Self {
        self.required = true;
        self
    }

    pub const fn operator_only(mut self) -> Self {
        self.operator_only = true;
        self
    }
}

impl Shape {
    /// `name` is what messages call the node.
    pub fn check(&self, node: &mut Node, name: &str) -> Result<(), ConfigError> {
        let span = node.span.clone();
        let wrong = |cure: String| ConfigError {
            span: span.clone(),
            message: format!("{name} must be {}.{cure}", self.expectation()),
        };
        match (self, &mut node.content) {
            (Self::Anything, _) => Ok(()),
            (Self::List(shape), NodeContent::List(items)) => {
                let name = format!("Each entry of {name}");
                items
                    .iter_mut()
                    .try_for_each(|item| shape.check(item, &name))
            }
            (Self::Map(keys, values), NodeContent::Table(entries)) => {
                for (key, value) in entries {
                    keys.check(key, &format!("A name in {name}"))?;
                    values.check(value, &quoted(key.text()))?;
                }
                no_repeats(node)
            }
            (Self::Table(keys), NodeContent::Table(_)) => check_table(keys, false, node),
            (Self::SharedTable(keys), NodeContent::Table(_)) => check_table(keys, true, node),
            (_, NodeContent::Scalar(value)) => {
                *value = self.scalar(value).map_err(wrong)?;
                Ok(())
            }
            _ => Err(wrong(String::new())),
        }
    }

    /// The error is a sentence to add to the expectation, or nothing. It never repeats a URL or a would-be key.
    fn scalar(&self, value: &Value) -> Result<Value, String> {
        let accepted: Option<Value> = match (self, value) {
            (Self::Flag, Value::Bool(_)) => Some(value.clone()),
            (Self::Count(least, most), Value::Number(number)) => number
                .as_f64()
                .filter(|count| count.fract() == 0.0)
                .filter(|count| (*least as f64..=*most as f64).contains(count))
                .map(|count| (count as u64).into()),
            (Self::Number(least, most), Value::Number(number)) => number
                .as_f64()
                .filter(|number| (least..=most).contains(&number))
                .map(Value::from),
            (Self::Slug, Value::Number(number)) => Some(number.to_string().into()),
            (_, Value::String(text)) => self.string(text.trim())?.map(Value::from),
            _ => None,
        };
        accepted.ok_or_else(String::new)
    }

    fn string(&self, text: &str) -> Result<Option<String>, String> {
        let kept = |is_right: bool| is_right.then(|| text.to_owned());
        Ok(match self {
            Self::Text => kept(true),
            Self::Words => kept(!text.is_empty()),
            Self::Duration => humantime::parse_duration(&text.to_lowercase())
                .ok()
                .filter(|duration| (SHORTEST..=LONGEST).contains(duration))
                .map(|duration| humantime::format_duration(duration).to_string()),
            Self::Choice(choices) => {
                let bare = |word: &str| word.to_lowercase().replace([' ', '_', '-'], "");
                let choice = choices.iter().find(|choice| bare(choice) == bare(text));
                if let (None, Some(near)) = (choice, nearest(text, choices)) {
                    return Err(format!(" Did you mean `{near}`?"));
                }
                choice.map(|choice| (*choice).to_owned())
            }
            Self::Glob => match Globs::new(&[text]) {
                Ok(_) => kept(!text.is_empty()),
                Err(cause) => return Err(format!(" This one is broken: {cause}.")),
            },
            Self::Url => kept(is_web_url(text)),
            Self::BaseUrl => kept(text.contains("${") || is_base_url(text)),
            Self::Variable => kept(text.is_empty() || is_variable(text)),
            Self::Header => http::HeaderName::try_from(text)
                .ok()
                .map(|header| header.to_string()),
            Self::Name => is_slug(text, "_-").then(|| text.to_lowercase()),
            Self::Slug => kept(is_slug(text, "_-.")),
            _ => None,
        })
    }

    pub fn expectation(&self) -> String {
        match self {
            Self::Flag => "true or false, without quotes".into(),
            Self::Text | Self::Anything => "text in quotes".into(),
            Self::Words => "text in quotes, and not empty".into(),
            Self::Count(least, most) => format!("a whole number from {least} to {most}"),
            Self::Number(least, most) => format!("a number from {least} to {most}"),
            Self::Duration => r#"a duration such as "90s" or "5m", from 10ms to 24h"#.into(),
            Self::Choice(choices) => format!("one of \"{}\"", choices.join("\", \"")),
            Self::Glob => r#"a path pattern such as "docs/**""#.into(),
            Self::Url => "a URL that begins with https:// or http://".into(),
            Self::BaseUrl => "a URL that begins with https:// or http:// and has no query".into(),
            Self::Variable => "the name of an environment variable, not its value".into(),
            Self::Header => "the name of an HTTP header".into(),
            Self::Name => "up to 64 letters, digits, `-` and `_`".into(),
            Self::Slug => "up to 64 letters, digits, `-`, `_` and `.`".into(),
            Self::List(_) => "a list in square brackets".into(),
            Self::Table(_) | Self::SharedTable(_) | Self::Map(..) => {
                "a table of keys and values".into()
            }
        }
    }

    /// Whether the key is for the operator alone, and the shape under it.
    pub fn under(&self, name: &str) -> Option<(bool, &Self)> {
        match self {
            Self::Table(keys) => {
                let key = keys.iter().find(|key| key.name == name)?;
                Some((key.operator_only, &key.shape))
            }
            Self::Map(_, values) => Some((false, values)),
            _ => None,
        }
    }

    /// The dotted names of the fixed keys at every depth.
    pub fn dotted_keys(&self) -> Vec<String> {
        let Self::Table(keys) = self else {
            return Vec::new();
        };
        let mut names = Vec::new();
        for key in *keys {
            names.push(key.name.to_owned());
            let inner = key.shape.dotted_keys().into_iter();
            names.extend(inner.map(|inner| format!("{}.{inner}", key.name)));
        }
        names
    }
}

fn check_table(keys: &[Key], shared: bool, node: &mut Node) -> Result<(), ConfigError> {
    no_repeats(node)?;
    let names: Vec<&str> = keys.iter().map(|key| key.name).collect();
    let mut absent = names.clone();
    absent.retain(|name| node.child(name).is_none());
    if let NodeContent::Table(entries) = &mut node.content {
        for (name, value) in entries {
            match keys.iter().find(|key| key.name == name.text()) {
                Some(key) => key.shape.check(value, &quoted(key.name))?,
                None if shared && nearest(name.text(), &absent).is_none() => {}
                None => {
                    let known = if shared { &absent } else { &names };
                    let cure = place_of(name.text(), keys)
                        .unwrap_or_else(|| suggestion(name.text(), known));
                    return Err(name.fault(format!("Unknown key {}. {cure}", quoted(name.text()))));
                }
            }
        }
    }
    let missing = keys
        .iter()
        .find(|key| key.required && absent.contains(&key.name));
    match missing {
        Some(key) => Err(node.fault(format!("`{}` is missing. {}", key.name, key.meaning))),
        None => Ok(()),
    }
}

/// The cure for a right key that lacks its table's header.
fn place_of(name: &str, keys: &[Key]) -> Option<String> {
    let holds =
        |key: &&Key| matches!(key.shape, Shape::Table(_)) && key.shape.under(name).is_some();
    let table = keys.iter().find(holds)?;
    Some(format!("Did you mean to put it under `[{}]`?", table.name))
}

/// JSON allows a repeat, and names that differ in letter case become one.
fn no_repeats(table: &Node) -> Result<(), ConfigError> {
    let mut seen = BTreeSet::new();
    let mut keys = table.entries().iter().map(|(key, _)| key);
    match keys.find(|key| !seen.insert(key.text())) {
        Some(key) => Err(key.fault(format!("{} is given twice. Keep one.", quoted(key.text())))),
        None => Ok(()),
    }
}

pub fn is_slug(text: &str, marks: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || marks.contains(letter);
    text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(is_allowed)
}

pub fn is_variable(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_allowed)
}

fn is_web_url(text: &str) -> bool {
    text.contains("://")
        && !text.contains(char::is_control)
        && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn is_base_url(text: &str) -> bool {
    is_web_url(text) && !text.contains(['?', '#'])
}
