//! Labelled points with error bars, on two axes that start at zero.

use serde::Serialize;

use super::scale::{Scale, Tick};

pub struct Axis {
    pub title: String,
    /// Formats a value.
    pub label: fn(f64) -> String,
}

pub struct Point {
    pub label: String,
    pub x: f64,
    pub y: f64,
    /// The ends of the error bars.
    pub x_range: Option<(f64, f64)>,
    pub y_range: Option<(f64, f64)>,
}

#[derive(Debug, Serialize)]
pub struct Scatter {
    x_title: String,
    y_title: String,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    points: Vec<PlacedPoint>,
}

#[derive(Debug, Serialize)]
struct PlacedPoint {
    label: String,
    values: String,
    x: f64,
    y: f64,
    x_range: Option<(f64, f64)>,
    y_range: Option<(f64, f64)>,
}

/// For `parts.scatter`. Points are numbered and named in a key, since names would overlap on the chart.
pub fn scatter(points: &[Point], x: &Axis, y: &Axis) -> Scatter {
    let reach =
        |value: f64, range: Option<(f64, f64)>| range.map_or(value, |ends| ends.1.max(value));
    let across = Scale::covering(points.iter().map(|each| reach(each.x, each.x_range)));
    let up = Scale::covering(points.iter().map(|each| reach(each.y, each.y_range)));
    let ends = |scale: &Scale, (low, high)| (scale.place(low), scale.place(high));
    let place = |point: &Point| PlacedPoint {
        label: point.label.clone(),
        values: format!("{}, {}", (x.label)(point.x), (y.label)(point.y)),
        x: across.place(point.x),
        y: up.place(point.y),
        x_range: point.x_range.map(|range| ends(&across, range)),
        y_range: point.y_range.map(|range| ends(&up, range)),
    };
    Scatter {
        x_title: x.title.clone(),
        y_title: y.title.clone(),
        x_ticks: across.ticks(x.label),
        y_ticks: up.ticks(y.label),
        points: points.iter().map(place).collect(),
    }
}
