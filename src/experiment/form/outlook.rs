//! The course of the learning rate, as far as it can be told before a run.

use crate::data::Size;
use crate::experiment::Experiment;
use crate::train::{Decay, Learning, Moment};

/// How far a run without a last epoch is looked ahead.
const OPEN_EPOCHS: u64 = 20;
/// Later epochs are taken to have the minibatch of this one.
const COUNTED_EPOCHS: u64 = 200;
/// Where nothing tells when a plateau comes, this many are spread over the run.
const SUPPOSED_PLATEAUS: f64 = 2.0;

/// The size of one sweep over the training data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sweep {
    pub samples: u64,
    pub sequences: u64,
}

pub struct Outlook<'a> {
    learning: &'a Learning,
    pub epochs: f64,
    /// The steps by the end of each of the first epochs, after a 0.
    ends: Vec<f64>,
}

impl<'a> Outlook<'a> {
    /// `None` without a learner. The steps are exact unless sequences differ in length.
    pub fn of(experiment: &'a Experiment, sweep: Sweep) -> Option<Self> {
        let training = &experiment.training;
        let samples = training.epoch_samples.map_or(sweep.samples, u64::from) as f64;
        let steps_in = |epoch| {
            let size = match *training.minibatch.at(epoch) {
                Size::Samples(samples) => samples as f64,
                Size::Sequences(sequences) => sequences as f64 * sweep.samples as f64 / sweep.sequences.max(1) as f64,
            };
            ((samples / size).ceil() / training.accumulate.get() as f64).ceil().max(1.0)
        };
        let ends = (1..=COUNTED_EPOCHS).scan(0.0, |sum, epoch| {
            *sum += steps_in(epoch);
            Some(*sum)
        });
        let epochs = training.epochs.map_or(OPEN_EPOCHS, u64::from) as f64;
        Some(Self { learning: experiment.learning.as_ref()?, epochs, ends: [0.0].into_iter().chain(ends).collect() })
    }

    /// The steps taken after so many epochs.
    pub fn steps(&self, epochs: f64) -> f64 {
        let whole = (epochs as usize).min(self.ends.len() - 2);
        self.ends[whole] + (epochs - whole as f64) * (self.ends[whole + 1] - self.ends[whole])
    }

    pub fn warmup_epochs(&self) -> f64 {
        self.epochs_after(self.learning.schedule.warmup_steps as f64)
    }

    fn epochs_after(&self, steps: f64) -> f64 {
        let whole = (self.ends.partition_point(|&end| end <= steps) - 1).min(self.ends.len() - 2);
        whole as f64 + (steps - self.ends[whole]) / (self.ends[whole + 1] - self.ends[whole])
    }

    /// Whether the course depends on how the run fares, so that [`Outlook::rate`] is only an example.
    pub fn is_supposed(&self) -> bool {
        matches!(self.learning.schedule.decay, Decay::Plateau { .. })
    }

    /// The rate of the step that follows so many epochs.
    pub fn rate(&self, epochs: f64) -> f64 {
        let steps = self.steps(epochs).round();
        let fraction = self.epochs_after(steps) / self.epochs;
        let moment = Moment {
            steps_taken: steps as u64,
            fraction,
            warmup_fraction: self.warmup_epochs() / self.epochs,
            plateaus: (fraction * (SUPPOSED_PLATEAUS + 1.0)).min(SUPPOSED_PLATEAUS) as u32,
        };
        let epoch = (epochs + 1.0).min(self.epochs) as u64;
        self.learning.method.rate.at(epoch) * self.learning.schedule.factor(moment)
    }
}
