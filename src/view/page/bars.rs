//! Horizontal bars, each of one or more coloured parts.

use serde::Serialize;

use super::Tone;
use super::scale::percent;

pub struct Bar {
    pub label: String,
    pub parts: Vec<(f64, Tone)>,
    /// The figure in words, shown beside the bar.
    pub note: String,
}

#[derive(Debug, Serialize)]
pub struct PlacedBar {
    label: String,
    parts: Vec<Part>,
    note: String,
}

#[derive(Debug, Serialize)]
struct Part {
    x: f64,
    width: f64,
    tone: Tone,
}

/// For `parts.bars`. The longest bar fills the width.
pub fn bars(bars: impl IntoIterator<Item = Bar>) -> Vec<PlacedBar> {
    let bars: Vec<Bar> = bars.into_iter().collect();
    let length = |bar: &Bar| bar.parts.iter().map(|(value, _)| value).sum();
    let longest = bars.iter().map(length).fold(0.0, f64::max);
    let place = |Bar { label, parts, note }| {
        let shown = parts.into_iter().filter(|(value, _)| *value > 0.0);
        let parts = shown.scan(0.0, |before, (value, tone)| {
            let (x, width) = (percent(*before, longest), percent(value, longest));
            *before += value;
            Some(Part { x, width, tone })
        });
        let parts = parts.collect();
        PlacedBar { label, parts, note }
    };
    bars.into_iter().map(place).collect()
}
