//! The metrics that follow from a few sums: RMSE, perplexity and other ratios, and R².

use serde::{Deserialize, Serialize};

use super::{Undefined, weighted_mean};

/// Numbers are stored by their bits, since JSON has none that are not finite.
mod bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(number.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}

/// What is done to a ratio.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Then {
    Nothing,
    Root,
    Exp,
}

/// One sum over another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    then: Then,
    #[serde(with = "bits")]
    numerator: f64,
    #[serde(with = "bits")]
    denominator: f64,
}

impl Ratio {
    pub fn new(then: Then) -> Self {
        Self { then, numerator: 0.0, denominator: 0.0 }
    }

    pub(super) fn observe(&mut self, numerators: &[f64], denominators: &[f64]) {
        self.numerator += numerators.iter().sum::<f64>();
        self.denominator += denominators.iter().sum::<f64>();
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.observe(&[other.numerator], &[other.denominator]);
    }

    pub(super) fn value(&self) -> Result<f64, Undefined> {
        let ratio = self.numerator / self.denominator;
        match self.then {
            _ if self.denominator == 0.0 => Err(Undefined::NothingCounted),
            _ if ratio.is_nan() => Err(Undefined::NotANumber),
            Then::Nothing => Ok(ratio),
            Then::Root => Ok(ratio.sqrt()),
            Then::Exp => Ok(ratio.exp()),
        }
    }
}

/// Of one element of the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Element {
    #[serde(with = "bits")]
    mean: f64,
    /// The sum of its squared distances from the mean.
    #[serde(with = "bits")]
    spread: f64,
    /// The sum of its squared distances from the output.
    #[serde(with = "bits")]
    error: f64,
}

impl Element {
    /// Chan's update, which loses no digits to a large mean.
    fn merge(&mut self, samples: u64, other: Self, other_samples: u64) {
        let (gap, share) = (other.mean - self.mean, other_samples as f64 / (samples + other_samples) as f64);
        self.mean += gap * share;
        self.spread += other.spread + gap * gap * share * samples as f64;
        self.error += other.error;
    }

    /// A target that never varies is explained wholly or not at all.
    fn explained(self) -> f64 {
        if self.spread == 0.0 && !self.error.is_nan() {
            f64::from(self.error == 0.0)
        } else {
            1.0 - self.error / self.spread
        }
    }
}

/// For R²: the mean over a target's elements of the share of its variance that the output explains.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    width: usize,
    samples: u64,
    /// Empty until something is observed.
    elements: Vec<Element>,
}

impl Moments {
    pub fn new(width: usize) -> Self {
        Self { width, samples: 0, elements: Vec::new() }
    }

    pub(super) fn observe(&mut self, outputs: &[f64], targets: &[f64]) {
        for (outputs, targets) in outputs.chunks(self.width).zip(targets.chunks(self.width)) {
            let element = |(output, &mean): (&f64, &f64)| Element { mean, spread: 0.0, error: (output - mean).powi(2) };
            self.add(outputs.iter().zip(targets).map(element), 1);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.add(other.elements.iter().copied(), other.samples);
    }

    fn add(&mut self, elements: impl Iterator<Item = Element>, samples: u64) {
        self.elements.resize(self.width, Element::default());
        if samples > 0 {
            self.elements.iter_mut().zip(elements).for_each(|(own, other)| own.merge(self.samples, other, samples));
            self.samples += samples;
        }
    }

    pub(super) fn value(&self) -> Result<f64, Undefined> {
        if self.samples < 2 {
            return Err(Undefined::OneSample);
        }
        let mean = weighted_mean(self.elements.iter().map(|element| (element.explained(), 1.0)));
        mean.filter(|mean| !mean.is_nan()).ok_or(Undefined::NotANumber)
    }
}
