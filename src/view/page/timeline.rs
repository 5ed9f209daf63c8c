//! Lanes of things that happened, over one axis of time.

use std::time::Duration;

use serde::Serialize;

use super::Tone;
use super::scale::{Scale, Tick};

/// In percent: the shortest mark can still be seen and pointed at.
const MIN_WIDTH: f64 = 0.3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MarkShape {
    /// A pale background of the lane's full height.
    Span,
    Block,
    /// A moment, below the blocks.
    Dot,
    /// A moment, across the lane.
    Line,
}

pub struct Mark {
    pub from: Duration,
    pub to: Duration,
    pub shape: MarkShape,
    pub tone: Tone,
    /// Shown under the pointer.
    pub title: String,
}

pub struct Lane {
    pub label: String,
    /// Later ones are drawn on top.
    pub marks: Vec<Mark>,
}

#[derive(Debug, Serialize)]
pub struct Timeline {
    lanes: Vec<(String, Vec<PlacedMark>)>,
    ticks: Vec<Tick>,
}

#[derive(Debug, Serialize)]
struct PlacedMark {
    x: f64,
    width: f64,
    shape: MarkShape,
    tone: Tone,
    title: String,
}

/// For `parts.timeline`.
pub fn timeline(lanes: Vec<Lane>) -> Timeline {
    let ends = lanes.iter().flat_map(|lane| &lane.marks);
    let end = ends.map(|mark| mark.to).max().unwrap_or_default();
    let (unit, name) = match end.as_secs() {
        0..180 => (1.0, "s"),
        _ => (60.0, "min"),
    };
    let scale = Scale::covering([end.as_secs_f64() / unit].into_iter());
    let along = |time: Duration| scale.place(time.as_secs_f64() / unit);
    let place = |mark: Mark| PlacedMark {
        x: along(mark.from),
        width: along(mark.to.saturating_sub(mark.from)).max(MIN_WIDTH),
        shape: mark.shape,
        tone: mark.tone,
        title: mark.title,
    };
    let lane = |lane: Lane| (lane.label, lane.marks.into_iter().map(place).collect());
    Timeline {
        lanes: lanes.into_iter().map(lane).collect(),
        ticks: scale.ticks(|value| format!("{value} {name}")),
    }
}
