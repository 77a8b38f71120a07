//! What a run tells its audience, and the trait that an audience implements.

use serde::{Deserialize, Serialize};

use super::{Load, Metrics, Number, SnapshotView, StepView};
use crate::diag::{Diagnostic, Result};
use crate::engine::Timing;

/// An audience of a run. It is called on the training thread, so it should return quickly; an error fails the run.
///
/// Any closure that takes an `&Event` is one.
pub trait ProgressWriter: Send {
    fn write(&mut self, event: &Event) -> Result<()>;

    /// Offers everything needed to go on from here. It comes with [`Event::Checkpoint`], and only with finite weights.
    fn save_checkpoint(&mut self, _snapshot: &SnapshotView) -> Result<()> {
        Ok(())
    }

    /// Offers the model file with the best value of `keep_best` so far.
    fn save_best(&mut self, _model: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Comes for each minibatch and after each update, so it should mostly do nothing.
    fn observe(&mut self, _view: &mut StepView) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&Event) + Send> ProgressWriter for F {
    fn write(&mut self, event: &Event) -> Result<()> {
        self(event);
        Ok(())
    }
}

/// Several writers, served in order.
impl ProgressWriter for Vec<&mut dyn ProgressWriter> {
    fn write(&mut self, event: &Event) -> Result<()> {
        self.iter_mut().try_for_each(|writer| writer.write(event))
    }

    fn save_checkpoint(&mut self, snapshot: &SnapshotView) -> Result<()> {
        self.iter_mut().try_for_each(|writer| writer.save_checkpoint(snapshot))
    }

    fn save_best(&mut self, model: &[u8]) -> Result<()> {
        self.iter_mut().try_for_each(|writer| writer.save_best(model))
    }

    fn observe(&mut self, view: &mut StepView) -> Result<()> {
        self.iter_mut().try_for_each(|writer| writer.observe(view))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Work before the first step, such as `Reading train.csv` or a download.
    Loading {
        task: String,
        done_bytes: u64,
        total_bytes: Option<u64>,
    },
    /// Steps that were taken before are being taken again, to fork or explain one.
    Replaying {
        done_steps: u64,
        steps: u64,
    },
    /// Something worth knowing, as a sentence.
    Note(String),
    Warning(Diagnostic),
    /// The data is ready and steps begin, after `step` earlier ones.
    Started {
        step: u64,
    },
    Report(Report),
    /// Comes about ten times a second while the run works, and after each step if those take longer.
    Progress(Progress),
    /// Comes before each progress of a run that has several workers, with one for each.
    Workers(Vec<Load>),
    Checkpoint {
        step: u64,
    },
    Paused,
    Continued,
    /// A command has set the learning rate for the steps after `step`.
    RateSet {
        step: u64,
        rate: f64,
    },
    /// The loss of this step, or a weight after it, is not finite. The run fails next.
    Diverged {
        step: u64,
    },
    /// Always the last event of a run that was started from an experiment. Its folder is complete by then.
    Ended(Result<Outcome>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Train,
    Validation,
    Test,
}

impl Phase {
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    /// Also the name of the phase's reader.
    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Validation => "validation",
            Self::Test => "test",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The steps since the last update.
    Update,
    /// A whole epoch or evaluation pass.
    Summary,
}

/// A point on the curves, and a line of `metrics.jsonl`. The counters count training from its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub phase: Phase,
    pub scope: Scope,
    /// From 1.
    pub epoch: u64,
    pub step: u64,
    pub samples: u64,
    pub seconds: f64,
    pub metrics: Metrics,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning_rate: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worst: Option<Worst>,
}

/// The minibatch with the highest loss among those of an update.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worst {
    pub step: u64,
    pub loss: Number,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// What the run is busy with.
    pub phase: Phase,
    pub epoch: u64,
    pub epochs: Option<u64>,
    pub step: u64,
    pub samples: u64,
    pub seconds: f64,
    /// From 0 to 1. `None` if only early stopping or the user will end the run.
    pub fraction: Option<f64>,
    pub samples_per_second: f64,
    pub seconds_left: Option<f64>,
}

impl Progress {
    /// For a run of which it is not known where it will end.
    pub fn at(phase: Phase, [epoch, step, samples]: [u64; 3], seconds: f64) -> Self {
        let samples_per_second = if seconds > 0.0 { samples as f64 / seconds } else { 0.0 };
        let (epochs, fraction, seconds_left) = (None, None, None);
        Self { phase, epoch, epochs, step, samples, seconds, fraction, samples_per_second, seconds_left }
    }
}

/// Why a run that did not fail has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Epochs,
    TimeLimit,
    NoImprovement,
    /// By a command, with work left to resume.
    Stopped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub ending: Ending,
    pub step: u64,
    /// The final value of each score, by names such as `test.error`.
    pub scores: Metrics,
    /// The expectations that do not hold.
    pub unmet: Vec<Diagnostic>,
    /// What each step of the plan cost in this process, if the engine was asked to profile.
    pub profile: Vec<Timing>,
}
