//! The training loop: commands in, events out.
//!
//! The trainer knows nothing of its audience, of experiment files or of run folders. What it computes depends on
//! counters alone, never on the clock or on when it was checkpointed, so a resumed run equals an unbroken one.

mod control;
mod event;
mod huddle;
mod learning;
mod model;
mod observe;
mod pace;
mod passes;
mod schedule;
mod scores;
mod session;
mod state;
mod tally;
mod together;
mod training;

pub use control::{Command, Control};
pub use event::{Ending, Event, Outcome, Phase, Progress, ProgressWriter, Report, Scope, Worst};
pub use huddle::Load;
pub use learning::{Exception, Learning, Method, Selection};
pub use model::{Model, Usage};
pub use observe::{Halt, Stage, StepView};
pub use passes::{Evaluated, compute_statistics, evaluate, reader_inputs, sequence_axis};
pub use schedule::{Decay, Moment, Patience, PerEpoch, Schedule};
pub use scores::{Best, Kept, Metrics, Number, Score, Scores};
pub use state::{Snapshot, SnapshotView, State};
pub use together::{check_alike, evaluate_together};
pub use training::{DEFAULT_MINIBATCH, Training};

use crate::data::{Dataset, Preprocessing};
use crate::diag::Result;
use crate::engine::Engine;
use crate::network::Network;

/// The data of each phase, opened for the inputs of the criteria.
#[derive(Clone)]
pub struct Data {
    pub train: Dataset,
    pub validation: Option<Dataset>,
    pub test: Option<Dataset>,
    /// Goes into the saved models.
    pub preprocessing: Preprocessing,
}

impl Data {
    pub fn of(&self, phase: Phase) -> Option<&Dataset> {
        match phase {
            Phase::Train => Some(&self.train),
            Phase::Validation => self.validation.as_ref(),
            Phase::Test => self.test.as_ref(),
        }
    }
}

/// All that a run consists of. `examples/train.rs` builds one without an experiment file.
pub struct Trainer {
    pub engine: Engine,
    pub network: Network,
    pub learning: Learning,
    pub training: Training,
    pub data: Data,
}

impl Trainer {
    /// Trains the network in place, from the start or from a snapshot, and returns when the run ends or is stopped.
    pub fn run(
        &self,
        mut from: Option<Snapshot>,
        control: &Control,
        writer: &mut dyn ProgressWriter,
    ) -> Result<Outcome> {
        let Self { engine, network, training, data, .. } = self;
        if let Some(snapshot) = &mut from {
            // The bytes are freed before the learner's state takes memory.
            network.load_values(&std::mem::take(&mut snapshot.model))?;
        }
        compute_statistics(engine, network, *training.minibatch.at(1), control, |_| Ok(data.train.clone()))?;
        if engine.workers() > 1 {
            return self.run_together(from, control, writer);
        }
        session::Session::new(self, from, control, writer, None)?.run()
    }
}
