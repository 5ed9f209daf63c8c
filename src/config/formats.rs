//! The kinds of text that a setting may be. A field names one with `#[schemars(with = "…")]`.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serializer, de};

use crate::domain::Globs;

/// The key under which a schema names its format.
pub const FORMAT: &str = "x-format";

/// Declares each format's type, a hint for editors, what an error says it must be, and how its text is read.
macro_rules! formats {
    ($($name:ident $(($keyword:literal: $hint:literal))?, $expected:literal, $read:expr;)*) => {
        $(
            pub struct $name;

            impl $name {
                pub fn schema() -> Schema {
                    json_schema!({ "type": "string", (FORMAT): stringify!($name), $($keyword: $hint)? })
                }
            }

            impl JsonSchema for $name {
                fn schema_name() -> Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    Self::schema()
                }
            }
        )*

        /// What text of this format must be, and its one spelling if it is that.
        pub fn read(format: &str, text: &str) -> (&'static str, Option<String>) {
            match format {
                $(stringify!($name) => ($expected, $read(text)),)*
                _ => ("text in quotes", Some(text.to_owned())),
            }
        }
    };
}

formats! {
    NonEmpty, "text in quotes, and not empty", keep_if(|text| !text.is_empty());
    Glob, r#"a path pattern such as "docs/**""#, keep_if(|text| !text.is_empty() && Globs::new(&[text]).is_ok());
    WebUrl("format": "uri"), "a URL that begins with https:// or http://", keep_if(is_web_url);
    BaseUrl, "a URL that begins with https:// or http:// and has no query", keep_if(|text| text.contains("${") || is_base_url(text));
    Variable, "the name of an environment variable, not its value", keep_if(|text| text.is_empty() || is_variable(text));
    Header, "the name of an HTTP header", |text| http::HeaderName::try_from(text).ok().map(|name| name.to_string());
    Name, "up to 64 letters, digits, `-` and `_`", |text: &str| is_slug(text, "_-").then(|| text.to_lowercase());
    Slug, "up to 64 letters, digits, `-`, `_` and `.`", keep_if(|text| is_slug(text, "_-."));
    TimeSpan("pattern": "^([0-9.]+ *[A-Za-z]+ *)+$"), r#"a duration such as "90s" or "5m", from 10ms to 24h"#, time_span;
}

/// For a `Duration` field, which names this format with `#[serde(with = "TimeSpan")]`.
impl TimeSpan {
    pub fn serialize<To: Serializer>(span: &Duration, to: To) -> Result<To::Ok, To::Error> {
        to.collect_str(&humantime::format_duration(*span))
    }

    pub fn deserialize<'a, From: Deserializer<'a>>(from: From) -> Result<Duration, From::Error> {
        humantime::parse_duration(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

fn keep_if(is_right: fn(&str) -> bool) -> impl Fn(&str) -> Option<String> {
    move |text| is_right(text).then(|| text.to_owned())
}

fn time_span(text: &str) -> Option<String> {
    let span = humantime::parse_duration(&text.to_lowercase()).ok()?;
    let allowed = Duration::from_millis(10)..=Duration::from_hours(24);
    let shown = humantime::format_duration(span).to_string();
    allowed.contains(&span).then_some(shown)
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
