//! What a run must remember to go on exactly. Checkpoints store it, so the serialized names are a stored format.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::schedule::Waiting;
use super::tally::Tally;
use super::{Decay, Metrics, Scores, Trainer, Worst};
use crate::data::Position;
use crate::diag::Result;
use crate::network::TensorFile;

/// A run between two steps.
#[derive(Clone)]
pub struct Snapshot {
    pub state: State,
    /// A model file.
    pub model: Vec<u8>,
    /// The model file that `keep_best` has chosen so far.
    pub best: Option<Vec<u8>>,
    /// The learner's state, as safetensors.
    pub learner: Vec<u8>,
}

/// A [`Snapshot`] that copies nothing: it reads the values of the trainer, which waits meanwhile.
pub struct SnapshotView<'a> {
    pub state: &'a State,
    pub model: &'a TensorFile,
    pub best: Option<&'a [u8]>,
    pub learner: &'a TensorFile,
}

impl SnapshotView<'_> {
    /// A copy to keep.
    pub fn to_snapshot(&self) -> Result<Snapshot> {
        let (model, learner) = (self.model.to_bytes()?, self.learner.to_bytes()?);
        Ok(Snapshot { state: self.state.clone(), model, best: self.best.map(Vec::from), learner })
    }
}

/// The trainer's counters and partial sums.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub step: u64,
    pub samples: u64,
    pub seconds: f64,
    /// The epoch of the last step, from 1.
    pub epoch: u64,
    pub scores: Scores,
    /// The samples read in the current epoch, or `None` between epochs.
    pub(super) epoch_samples: Option<u64>,
    pub(super) position: Option<Position>,
    pub(super) tally: Tally,
    pub(super) due: Due,
    pub(super) rate: Rate,
    pub(super) early_stopping: Waiting,
    /// The score by which the best model was chosen, and its value.
    pub(super) kept: Option<(String, f64)>,
    pub(super) validated_step: u64,
    /// `None` in the checkpoints of earlier versions.
    premises: Option<Premises>,
}

/// The settings that parts of the state refer to, and that a resume or a fork may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Premises {
    epochs: Option<NonZeroU64>,
    /// The scores that each watches.
    early_stopping: Option<String>,
    plateau: Option<String>,
}

impl State {
    /// Makes it fit the settings that the run goes on with. Returns whether that gives up the best model so far.
    pub fn adapt(&mut self, Trainer { training, learning, .. }: &Trainer) -> bool {
        let now = Premises {
            epochs: training.epochs,
            early_stopping: training.early_stopping.as_ref().map(|patience| patience.score.to_string()),
            plateau: match &learning.schedule.decay {
                Decay::Plateau { patience, .. } => Some(patience.score.to_string()),
                _ => None,
            },
        };
        let before = self.premises.replace(now.clone()).unwrap_or_else(|| now.clone());
        if let Some((before, now)) = before.epochs.zip(now.epochs) {
            self.rate.warmup_fraction *= before.get() as f64 / now.get() as f64;
        }
        if before.early_stopping != now.early_stopping {
            self.early_stopping = Waiting::default();
        }
        if before.plateau != now.plateau {
            self.rate.plateau = Waiting::default();
        }
        let chosen_by = training.keep_best.as_ref().map(ToString::to_string);
        if self.kept.as_ref().map(|(score, _)| score) == chosen_by.as_ref() {
            return false;
        }
        // The model of an earlier best value is not at hand, so the choice begins here.
        self.scores.best.retain(|score, _| Some(score) != chosen_by.as_ref());
        self.scores.kept = None;
        self.kept.take().is_some()
    }

    /// Whether the last step's summary, validation or test is still to come.
    pub fn has_work_due(&self) -> bool {
        self.due != Due::default()
    }

    /// Takes out the means and the worst minibatch of the steps that no update has reported yet.
    pub fn take_unreported(&mut self, criteria: &[String]) -> Option<(Metrics, Option<Worst>)> {
        Some((self.tally.update.take(criteria)?.metrics, self.tally.worst.take()))
    }

    /// Undoes what commands have done to the learning rate.
    pub fn forget_set_rate(&mut self) {
        self.rate.scale = None;
    }
}

/// Work that the last step has made due. Each piece can be stopped and done again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Due {
    pub summary: bool,
    pub validation: bool,
    pub test: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Rate {
    /// The main group's rate in the last step.
    pub last: f64,
    /// The factor that a command has put on all rates.
    pub scale: Option<f64>,
    pub warmup_fraction: f64,
    pub plateaus: u32,
    pub plateau: Waiting,
}
