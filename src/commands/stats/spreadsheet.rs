//! The figures as CSV: every value of the JSON, one a row, ready for a pivot table.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::domain::pattern;
use serde_json::Value;

use super::figures::Stats;

/// A sign that starts a formula, where a cell can start. Spreadsheets in some countries split at semicolons.
static FORMULA: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^|;)([\s"]*[=+\-@＝＋－＠])"#));

pub fn csv(stats: &Stats) -> Result<String> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(["section", "name", "metric", "value"])?;
    let all = serde_json::to_value(stats)?;
    for (key, value) in all.as_object().into_iter().flatten() {
        let (section, items) = match value {
            Value::Array(items) => (key.as_str(), items.as_slice()),
            Value::Object(_) => (key.as_str(), std::slice::from_ref(value)),
            _ => ("total", std::slice::from_ref(value)),
        };
        for item in items {
            let name = item["name"].as_str().unwrap_or_default();
            let metric = if item.is_object() { "" } else { key };
            for (metric, value) in leaves(metric, item) {
                let cells = [section, name, &metric, &value];
                sheet.write_record(
                    cells.map(|cell| FORMULA.replace_all(cell, "$1'$2").into_owned()),
                )?;
            }
        }
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

/// What is unknown is an empty cell.
fn leaves(path: &str, value: &Value) -> Vec<(String, String)> {
    let leaf = |text: String| vec![(path.to_owned(), text)];
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(key, _)| *key != "name");
            let below = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
            fields
                .flat_map(|(key, value)| leaves(&below(key), value))
                .collect()
        }
        Value::Null => leaf(String::new()),
        Value::String(text) => leaf(text.clone()),
        other => leaf(other.to_string()),
    }
}
