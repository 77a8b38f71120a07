//! Metrics over a whole pass: those that are no mean over samples, such as ROC AUC and F1.
//!
//! Each keeps [`Evidence`], from which its value follows. Evidence of any parts of the data merges into that of the
//! whole, so no value depends on the size of minibatches or the number of workers. Checkpoints hold the evidence of an
//! unfinished epoch: the serialized names are a stored format.

mod counts;
mod ranking;
mod sums;

use serde::{Deserialize, Serialize};

pub use self::counts::{Average, Counts, Layout, Rate};
pub use self::ranking::{Area, Cut, Ranking};
pub use self::sums::{Moments, Ratio, Then};

/// In place of a target that does not count.
pub const SKIPPED: f64 = -1.0;
/// In place of a target that is none of the classes.
pub const STRAY: f64 = -2.0;
/// In place of a target that has several classes, where one is expected.
pub const MULTI_HOT: f64 = -3.0;
/// In place of the target of an output that is not a number.
pub const BROKEN_OUTPUT: f64 = -4.0;

/// What a metric has seen so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Counts(Counts),
    Ranking(Ranking),
    Ratio(Ratio),
    Moments(Moments),
}

/// Why a metric has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undefined {
    NothingCounted,
    OneSample,
    OneClass,
    NoPositive,
    NotANumber,
    StrayTarget,
    SeveralTargets,
}

impl Undefined {
    /// What the first of these marks stands for.
    fn marked_among(targets: &[f64]) -> Option<Self> {
        targets.iter().find_map(|&target| match target {
            STRAY => Some(Self::StrayTarget),
            MULTI_HOT => Some(Self::SeveralTargets),
            BROKEN_OUTPUT => Some(Self::NotANumber),
            _ => None,
        })
    }
}

impl std::fmt::Display for Undefined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NothingCounted => "no sample counts towards it",
            Self::OneSample => "it needs at least two samples",
            Self::OneClass => "the targets are all of one class",
            Self::NoPositive => "no target is positive",
            Self::NotANumber => "an output is not a number",
            Self::StrayTarget => "a target is none of the output's classes, nor the `ignore_index`",
            Self::SeveralTargets => {
                "a target has several classes; if each is a label of its own, write `multilabel=true`"
            }
        })
    }
}

impl Evidence {
    /// Takes in the elements of the metric's two operands. Each kind says what they are.
    pub fn observe(&mut self, first: &[f64], second: &[f64]) {
        match self {
            Self::Counts(counts) => counts.observe(first, second),
            Self::Ranking(ranking) => ranking.observe(first, second),
            Self::Ratio(ratio) => ratio.observe(first, second),
            Self::Moments(moments) => moments.observe(first, second),
        }
    }

    /// Takes in the same metric's evidence of other samples.
    pub fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Counts(own), Self::Counts(other)) => own.merge(other),
            (Self::Ranking(own), Self::Ranking(other)) => own.merge(other),
            (Self::Ratio(own), Self::Ratio(other)) => own.merge(other),
            (Self::Moments(own), Self::Moments(other)) => own.merge(other),
            (own, other) => own.clone_from(other),
        }
    }

    pub fn value(self) -> Result<f64, Undefined> {
        match self {
            Self::Counts(counts) => counts.value(),
            Self::Ranking(ranking) => ranking.value(),
            Self::Ratio(ratio) => ratio.value(),
            Self::Moments(moments) => moments.value(),
        }
    }

    pub fn higher_is_better(&self) -> bool {
        !matches!(self, Self::Ratio(_))
    }
}

/// The mean of `(value, weight)` pairs, unless they have no weight.
fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, weight) = pairs.fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
    (weight > 0.0).then(|| sum / weight)
}

#[cfg(test)]
mod tests;
