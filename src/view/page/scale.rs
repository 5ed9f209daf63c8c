//! Places values along an axis. Charts are laid out in percent, so that they stretch and their text does not.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Tick {
    at: f64,
    label: String,
}

/// How much of `whole` that is, to two decimals. Zero for what cannot be drawn.
pub fn percent(part: f64, whole: f64) -> f64 {
    let share = part / whole;
    if share.is_finite() {
        (share.clamp(0.0, 1.0) * 1e4).round() / 100.0
    } else {
        0.0
    }
}

/// From zero to a round number.
pub struct Scale {
    step: f64,
    steps: u32,
}

impl Scale {
    const MAX_STEPS: f64 = 5.0;

    pub fn covering(values: impl Iterator<Item = f64>) -> Self {
        let largest = values.filter(|value| value.is_finite()).fold(0.0, f64::max);
        let largest = if largest > 0.0 { largest } else { 1.0 };
        let least = largest / Self::MAX_STEPS;
        let unit = 10f64.powf(least.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * unit);
        let step = steps.into_iter().find(|step| *step >= least);
        let step = step.unwrap_or(10.0 * unit);
        Self {
            step,
            steps: (largest / step).ceil() as u32,
        }
    }

    pub fn place(&self, value: f64) -> f64 {
        percent(value, self.step * f64::from(self.steps))
    }

    pub fn ticks(&self, label: impl Fn(f64) -> String) -> Vec<Tick> {
        let values = (0..=self.steps).map(|count| f64::from(count) * self.step);
        let tick = |value: f64| Tick {
            at: self.place(value),
            // Three steps of 0.1 should read 0.3.
            label: label((value * 1e9).round() / 1e9),
        };
        values.map(tick).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_reach_the_largest_value() {
        let labels = |largest: f64| {
            let ticks = Scale::covering([largest].into_iter()).ticks(|value| value.to_string());
            let labels: Vec<String> = ticks.into_iter().map(|tick| tick.label).collect();
            labels.join(" ")
        };
        assert_eq!(labels(0.37), "0 0.1 0.2 0.3 0.4");
        assert_eq!(labels(130.0), "0 50 100 150");
        assert_eq!(labels(0.0), labels(1.0));
        assert_eq!(labels(f64::NAN), "0 0.2 0.4 0.6 0.8 1");
    }
}
