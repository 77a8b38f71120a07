//! The round values at which the axes of charts and figures are marked.

use super::curves::Axis;
use crate::format;

/// How values become heights. A plot itself is always linear, over logarithms if need be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Linear,
    Log,
}

impl Scale {
    /// Not finite for a value that has no place on the scale.
    pub fn height(self, value: impl Into<f64>) -> f64 {
        match self {
            Self::Linear => value.into(),
            Self::Log => value.into().log10(),
        }
    }

    pub fn of(is_log: bool) -> Self {
        if is_log { Self::Log } else { Self::Linear }
    }

    pub fn value(self, height: f64) -> f64 {
        if self == Self::Log { 10f64.powf(height) } else { height }
    }

    pub fn label(self, height: f64) -> String {
        format::round(self.value(height))
    }

    /// The heights of round values, at least `least` apart.
    pub fn round_heights(self, bounds: (f64, f64), least: f64) -> Vec<f64> {
        if self == Self::Log { log_heights(bounds, least) } else { multiples(bounds, round_step(least)) }
    }
}

/// Round positions on an x axis, at least `least` apart.
pub fn positions(axis: Axis, (low, high): (f64, f64), least: f64) -> Vec<f64> {
    let step = match axis {
        Axis::Step | Axis::Samples => round_step(least.max(1.0)),
        Axis::Epoch => round_step(if high - low >= 2.0 { least.max(1.0) } else { least }),
        Axis::Time => round_step(least / time_unit(high).0) * time_unit(high).0,
    };
    multiples((low.max(0.0), high), step)
}

/// `end` is the greatest position in view.
pub fn label(axis: Axis, position: f64, end: f64) -> String {
    let (value, unit) = match axis {
        Axis::Time => (position / time_unit(end).0, time_unit(end).1),
        _ if end < 1e4 => (position, ""),
        _ => format::scaled(position),
    };
    format::round(value) + unit
}

/// The seconds in the unit that suits this many, and its symbol.
fn time_unit(seconds: f64) -> (f64, &'static str) {
    [(3600.0, " h"), (60.0, " min")].into_iter().find(|(unit, _)| seconds > 3.0 * unit).unwrap_or((1.0, " s"))
}

/// The first of 1, 2, 5, 10, … (times a power of ten) that is at least `least`.
pub fn round_step(least: f64) -> f64 {
    let decade = 10f64.powf(least.log10().floor());
    decade * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= least).unwrap_or(10.0)
}

pub fn multiples((low, high): (f64, f64), step: f64) -> Vec<f64> {
    // The limit matters only when zooming has used up the precision.
    ((low / step).ceil() as i64..=(high / step).floor() as i64).take(100).map(|index| index as f64 * step).collect()
}

/// Round values at least `least` decades apart, as logarithms.
fn log_heights((low, high): (f64, f64), least: f64) -> Vec<f64> {
    if high - low < 0.5 {
        let values = (10f64.powf(low), 10f64.powf(high));
        let step = round_step(values.1 * (1.0 - 10f64.powf(-least)));
        return multiples(values, step).into_iter().map(f64::log10).collect();
    }
    let factors: &[f64] = match least {
        ..0.14 => &[1.0, 2.0, 3.0, 5.0, 7.0],
        ..0.3 => &[1.0, 2.0, 5.0],
        ..0.47 => &[1.0, 3.0],
        _ => &[1.0],
    };
    let decades = multiples((low.floor(), high), least.ceil());
    let heights = decades.into_iter().flat_map(|decade| factors.iter().map(move |factor| decade + factor.log10()));
    heights.filter(|height| (low..=high).contains(height)).collect()
}
