//! Self-contained HTML pages, their charts, and tables for terminals. Pure.
//!
//! A page runs no script and makes no request. Every value is escaped and loses its control characters;
//! a caller whose text may hold secrets redacts it first.

mod bars;
mod scale;
mod scatter;
mod table;
mod timeline;

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::bars::{Bar, bars};
pub use self::scatter::{Axis, Point, scatter};
pub use self::table::Table;
pub use self::timeline::{Lane, Mark, MarkShape, timeline};
use crate::sanitize::terminal;

/// A colour that reads well on the light page and on the dark one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Accent,
    Good,
    Warn,
    Bad,
    Muted,
}

/// A whole page around `body`, a template that sees the fields of `data` and the macros of `parts.html`:
/// `{{ parts.bars(chart) }}`, `parts.timeline`, `parts.scatter`, `parts.table`, `parts.figure`, `parts.link` and `parts.legend`.
pub fn render(title: &str, body: &str, data: &impl Serialize) -> Result<String> {
    let source = format!(
        "{{% extends 'shell.html' %}}{{% block body %}}{{% import 'parts.html' as parts %}}{body}{{% endblock %}}"
    );
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    // The `.html` in a name turns escaping on.
    templates.add_template("shell.html", include_str!("shell.html"))?;
    templates.add_template("parts.html", include_str!("parts.html"))?;
    templates.add_template("style.css", include_str!("style.css"))?;
    let mut values = serde_json::to_value(data)?;
    values["page"] = json!({"title": title, "version": env!("CARGO_PKG_VERSION")});
    make_visible(&mut values);
    let page = templates
        .render_named_str("page.html", &source, Serde(&values))
        .context("cannot fill in the page")?;
    Ok(page + "\n")
}

fn make_visible(value: &mut Value) {
    match value {
        Value::String(text) => *text = terminal(text),
        Value::Array(items) => items.iter_mut().for_each(make_visible),
        Value::Object(fields) => fields.values_mut().for_each(make_visible),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const HOSTILE: &str = "\"><script>alert(1)</script>\u{202e}\x1b[31m{{ 7 * 7 }}";

    #[test]
    fn text_stays_text_in_every_part() {
        let text = || HOSTILE.to_owned();
        let axis = || Axis {
            title: text(),
            label: |value| format!("{value}"),
        };
        let mut table = Table::new([HOSTILE]);
        table.row([text()]);
        let mark = Mark {
            from: Duration::ZERO,
            to: Duration::from_secs(1),
            shape: MarkShape::Block,
            tone: Tone::Accent,
            title: text(),
        };
        let data = json!({
            "table": table,
            "bars": bars([Bar { label: text(), parts: vec![(2.0, Tone::Good)], note: text() }]),
            "timeline": timeline(vec![Lane { label: text(), marks: vec![mark] }]),
            "scatter": scatter(&[Point { label: text(), x: 1.0, y: 0.5, x_range: None, y_range: Some((0.4, 0.7)) }], &axis(), &axis()),
        });
        let body = "{{ parts.table(table) }}{{ parts.bars(bars) }}{{ parts.timeline(timeline) }}{{ parts.scatter(scatter) }}";
        let page = render(HOSTILE, body, &data).unwrap();
        assert!(page.contains("&lt;script&gt;") && page.contains("{{ 7 * 7 }}"));
        for forbidden in ["<script", "\u{202e}", "\x1b", "NaN", "url(", "http"] {
            let outside_the_policy = page.replace("http-equiv", "");
            assert!(!outside_the_policy.contains(forbidden), "{forbidden:?}");
        }
        assert!(page.contains("default-src 'none'"));
    }

    #[test]
    fn a_misspelt_name_is_an_error() {
        assert!(render("Title", "{{ mising }}", &json!({"missing": 1})).is_err());
    }
}
