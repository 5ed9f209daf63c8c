//! Reads a tool's arguments as models really write them. Every submission goes through here.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::decide::evidence::words;
use crate::domain::{Severity, is_among, pattern};

/// Each scale's top grades count as critical: the coordinator can lower a grade, but may overlook a low one.
const GRADES: [(Severity, &str); 3] = [
    (
        Severity::Critical,
        "critical crit blocker blocking fatal severe high highest major error urgent p0 p1",
    ),
    (
        Severity::Warning,
        "warning warn medium med moderate important normal p2",
    ),
    (
        Severity::Suggestion,
        "suggestion low lowest minor info informational information note notice nit nitpick trivial style hint optional p3 p4",
    ),
];
/// The words of text that only holds a place.
const FILLER: &str = "placeholder todo tbd fixme wip pending temp stub dummy example sample test testing string \
    title body description summary finding text here goes this is a the only just foo bar baz x xxx lorem ipsum dolor sit amet";

static NOTHING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^[\s(<\[`*]*(?:null|none|nil|undefined|n/?a|not applicable|nothing|empty|-+|no (?:suggestion|fix|change|rule|reply)s?(?: \w+)?)?[\s)>\]`*.]*$",
    )
});
static DIGITS: LazyLock<Regex> = LazyLock::new(|| pattern("[0-9]+"));

pub fn is_filler(text: &str) -> bool {
    let is_filler = |word: String| is_among(&word, FILLER) || word.parse::<u8>().is_ok();
    text.is_ascii() && words(text).all(is_filler)
}

/// A grade on any common scale. Of several, the worst.
fn severity(text: &str) -> Option<Severity> {
    if words(text).any(|word| is_among(&word, "non not no")) {
        return None;
    }
    let named = |(_, names): &&(Severity, &str)| words(text).any(|word| is_among(&word, names));
    GRADES.iter().find(named).map(|(severity, _)| *severity)
}

/// A list or an object that came as the text of its JSON, perhaps in a code fence or encoded twice.
pub fn decoded(value: &Value) -> Value {
    let Value::String(text) = value else {
        return value.clone();
    };
    let json = text.trim().trim_matches('`').trim_start_matches("json");
    // Code in a string often has its line breaks unescaped, and between values they mean nothing.
    let parsed = serde_json::from_str(json).or_else(|_| serde_json::from_str(&escape_breaks(json)));
    match parsed {
        Ok(inner @ Value::String(_)) => decoded(&inner),
        Ok(inner @ (Value::Array(_) | Value::Object(_))) => inner,
        _ => value.clone(),
    }
}

fn escape_breaks(json: &str) -> String {
    let (mut text, mut in_string, mut escaped) = (String::new(), false, false);
    for c in json.chars() {
        match c {
            '\n' if in_string => text += "\\n",
            '\t' if in_string => text += "\\t",
            _ => text.push(c),
        }
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    text
}

/// One object of a submission. Each method takes a field's names, separated by spaces and ours first, and
/// ignores letter case, `_` and `-` in them.
#[derive(Debug, Clone, Default)]
pub struct Fields(Map<String, Value>);

impl Fields {
    /// Anything but an object has no fields.
    pub fn of(value: &Value) -> Self {
        let Value::Object(fields) = decoded(value) else {
            return Self::default();
        };
        let plain = |(name, value): (String, Value)| (words(&name).collect(), value);
        Self(fields.into_iter().map(plain).collect())
    }

    /// With the fields of the object in that field, where it has none of their names itself.
    pub fn flattened(mut self, names: &str) -> Self {
        for (name, value) in self.get(names).map(Self::of).unwrap_or_default().0 {
            self.0.entry(name).or_insert(value);
        }
        self
    }

    pub fn get(&self, names: &str) -> Option<&Value> {
        let mut values = names
            .split(' ')
            .filter_map(|name| self.0.get(&name.replace('_', "")));
        values.find(|value| !value.is_null() && *value != "")
    }

    /// Exactly as it came, even if it is a word for nothing. A list of strings is taken as lines, and some
    /// clients turn a string that holds JSON into that JSON.
    pub fn code(&self, names: &str) -> Option<String> {
        let value = self.get(names)?;
        let lines = value
            .as_array()
            .and_then(|lines| lines.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
        Some(match (value, lines) {
            (Value::String(text), _) => text.clone(),
            (_, Some(lines)) => lines.join("\n"),
            _ => value.to_string(),
        })
    }

    /// `None` also for a word that means nothing, such as "null".
    pub fn text(&self, names: &str) -> Option<String> {
        let is_text = |name: &&str| {
            self.get(name)
                .is_some_and(|value| !value.is_boolean() && !value.is_object())
        };
        let mut texts = names
            .split(' ')
            .filter(is_text)
            .filter_map(|name| self.code(name));
        texts.find(|text| !NOTHING.is_match(text))
    }

    /// The first word, in lower case.
    pub fn word(&self, names: &str) -> Option<String> {
        words(&self.text(names)?).next()
    }

    /// The first number, so also of "L12", "12-14" and `[12, 14]`.
    pub fn number(&self, names: &str) -> Option<u32> {
        DIGITS.find(&self.code(names)?)?.as_str().parse().ok()
    }

    pub fn is_set(&self, names: &str) -> bool {
        self.code(names)
            .is_some_and(|text| is_among(&text.trim().to_lowercase(), "true yes 1"))
    }

    pub fn severity(&self) -> Option<Severity> {
        severity(&self.text("severity level priority grade")?)
    }

    /// A list, or a single object in place of one. `None` when the field is neither.
    pub fn list(&self, names: &str) -> Option<Vec<Value>> {
        match decoded(self.get(names)?) {
            Value::Array(items) => Some(items),
            object @ Value::Object(_) => Self::of(&object).list(names).or(Some(vec![object])),
            _ => None,
        }
    }
}
