//! How the learning rate changes during a run. A schedule gives a factor, which multiplies the rate of every group.

use std::f64::consts::PI;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::scores::improves;
use super::{Report, Score, Scores};

/// A value for each epoch, of which the last one holds on.
#[derive(Clone, Debug, PartialEq)]
pub struct PerEpoch<T>(Vec<T>);

impl<T> PerEpoch<T> {
    /// `None` if there are no values.
    pub fn new(values: Vec<T>) -> Option<Self> {
        (!values.is_empty()).then_some(Self(values))
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> PerEpoch<U> {
        PerEpoch(self.0.into_iter().map(convert).collect())
    }

    pub fn values(&self) -> &[T] {
        &self.0
    }

    /// Epochs count from 1.
    pub fn at(&self, epoch: u64) -> &T {
        &self.0[epoch.clamp(1, self.0.len() as u64) as usize - 1]
    }
}

impl<T> From<T> for PerEpoch<T> {
    fn from(value: T) -> Self {
        Self(vec![value])
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// The rate rises in a line over this many steps.
    pub warmup_steps: u64,
    pub decay: Decay,
    /// The factor below which the decay does not go.
    pub floor: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Decay {
    #[default]
    Constant,
    /// Half a cosine wave from the end of the warm-up to step `steps`, or else to the end of the last epoch.
    Cosine {
        steps: Option<NonZeroU64>,
    },
    /// As `Cosine`, in a line.
    Linear {
        steps: Option<NonZeroU64>,
    },
    Step {
        every: NonZeroU64,
        factor: f64,
    },
    /// Multiplies the rate by `factor` each time that patience runs out.
    Plateau {
        patience: Patience,
        factor: f64,
    },
}

/// Where a run stands before a step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub steps_taken: u64,
    /// The share of all epochs' samples that has been read.
    pub fraction: f64,
    /// That share at the end of the warm-up.
    pub warmup_fraction: f64,
    pub plateaus: u32,
}

impl Schedule {
    pub fn factor(&self, moment: Moment) -> f64 {
        if moment.steps_taken < self.warmup_steps {
            return (moment.steps_taken + 1) as f64 / self.warmup_steps as f64;
        }
        let down_to_floor = |height: f64| self.floor + (1.0 - self.floor) * height;
        match self.decay {
            Decay::Constant => 1.0,
            Decay::Cosine { steps } => down_to_floor(0.5 + 0.5 * libm::cos(PI * self.decayed(moment, steps))),
            Decay::Linear { steps } => down_to_floor(1.0 - self.decayed(moment, steps)),
            Decay::Step { every, factor } => libm::pow(factor, (moment.steps_taken / every) as f64).max(self.floor),
            Decay::Plateau { factor, .. } => libm::pow(factor, moment.plateaus.into()).max(self.floor),
        }
    }

    /// The share of the decay that lies behind.
    fn decayed(&self, moment: Moment, steps: Option<NonZeroU64>) -> f64 {
        let (start, now, end) = match steps {
            Some(steps) => (self.warmup_steps as f64, moment.steps_taken as f64, steps.get() as f64),
            None => (moment.warmup_fraction, moment.fraction, 1.0),
        };
        if now < end { ((now - start) / (end - start)).max(0.0) } else { 1.0 }
    }
}

/// A limit on how long a score may go without improving.
#[derive(Clone, Debug, PartialEq)]
pub struct Patience {
    pub score: Score,
    /// Patience runs out when this many values in a row are no improvement.
    pub values: NonZeroU64,
    /// A smaller gain is no improvement.
    pub min_delta: f64,
}

/// The state of a [`Patience`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Waiting {
    best: Option<f64>,
    stale_values: u64,
}

impl Waiting {
    pub fn observe(&mut self, patience: &Patience, report: &Report, scores: &Scores) {
        let Some(value) = patience.score.in_report(report) else { return };
        if improves(value, self.best, scores.maximizes(&patience.score.criterion), patience.min_delta) {
            *self = Self { best: Some(value), stale_values: 0 };
        } else {
            self.stale_values += 1;
        }
    }

    pub fn has_run_out(&self, patience: &Patience) -> bool {
        self.stale_values >= patience.values.get()
    }

    pub fn start_again(&mut self) {
        self.stale_values = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn factors_follow_their_formulas() {
        let (two, six) = (NonZeroU64::new(2).unwrap(), NonZeroU64::new(6));
        let cases = [
            (4, Decay::Constant, 0.0, [0.25, 0.5, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0]),
            (2, Decay::Cosine { steps: six }, 0.0, [0.5, 1.0, 1.0, 0.853553, 0.5, 0.146447, 0.0, 0.0]),
            (2, Decay::Linear { steps: six }, 0.2, [0.5, 1.0, 1.0, 0.8, 0.6, 0.4, 0.2, 0.2]),
            (4, Decay::Linear { steps: None }, 0.0, [0.25, 0.5, 0.75, 1.0, 1.0, 0.75, 0.5, 0.25]),
            (0, Decay::Step { every: two, factor: 0.5 }, 0.2, [1.0, 1.0, 0.5, 0.5, 0.25, 0.25, 0.2, 0.2]),
        ];
        for (warmup_steps, decay, floor, expected) in cases {
            let schedule = Schedule { warmup_steps, decay, floor };
            for (steps_taken, expected) in (0..).zip(expected) {
                let (fraction, warmup_fraction) = (steps_taken as f64 / 8.0, warmup_steps as f64 / 8.0);
                let factor = schedule.factor(Moment { steps_taken, fraction, warmup_fraction, plateaus: 0 });
                assert!((factor - expected).abs() < 1e-6, "{schedule:?} after {steps_taken} steps: {factor}");
            }
        }
    }
}
