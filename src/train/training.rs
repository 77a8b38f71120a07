//! What a run minimizes, how long it goes on, and when it measures and saves. A step is one update of the parameters.

use std::num::NonZeroU64;

use super::{Halt, Patience, PerEpoch, Score};
use crate::data::Size;
use crate::generate::Settings;
use crate::learn::Distributed;
use crate::metrics::Evidence;
use crate::network::Network;

pub const DEFAULT_MINIBATCH: Size = Size::Samples(64);
const DEFAULT_CHECKPOINT_BUDGET_BYTES: u64 = 1_000_000_000;
const DEFAULT_REPORT_STEPS: NonZeroU64 = NonZeroU64::new(10).unwrap();

#[derive(Clone, Debug, PartialEq)]
pub struct Training {
    /// Names of nodes: the loss, and then the metrics.
    pub criteria: Vec<String>,
    /// The criteria for which higher is better, besides those that know so themselves.
    pub maximize: Vec<String>,
    pub minibatch: PerEpoch<Size>,
    /// The minibatches whose gradients make up one step.
    pub accumulate: NonZeroU64,
    /// `None` goes on until something else ends the run.
    pub epochs: Option<NonZeroU64>,
    /// By default, one sweep over the training data.
    pub epoch_samples: Option<NonZeroU64>,
    pub max_seconds: Option<f64>,
    pub early_stopping: Option<Patience>,
    pub keep_best: Option<Score>,
    pub report_steps: NonZeroU64,
    /// By default, validation follows each epoch.
    pub validation_steps: Option<NonZeroU64>,
    /// By default, the only test is at the end.
    pub test_epochs: Option<NonZeroU64>,
    /// By default, about once a minute.
    pub checkpoint_steps: Option<NonZeroU64>,
    /// The room for all of a run's checkpoints.
    pub checkpoint_budget_bytes: u64,
    /// Whether a new run begins with a checkpoint, because its starting values come from a file that may change.
    pub saves_start: bool,
    /// Whether to record the statistics of each parameter and node now and then.
    pub records: bool,
    pub halt: Option<Halt>,
    /// How to generate, which the model files are to hold.
    pub generation: Option<Settings>,
    /// It has no effect on one worker.
    pub distributed: Distributed,
}

impl Training {
    /// Those of `maximize`, and the metrics over a whole pass that are better when higher.
    pub fn maximized(&self, network: &Network) -> Vec<String> {
        let rises = |name: &str| {
            network.computed(name).is_ok_and(|node| node.pass_metric().is_some_and(Evidence::higher_is_better))
        };
        self.criteria.iter().filter(|name| self.maximize.contains(name) || rises(name)).cloned().collect()
    }

    /// One epoch, with every default.
    pub fn new(criteria: Vec<String>) -> Self {
        Self {
            criteria,
            maximize: Vec::new(),
            minibatch: DEFAULT_MINIBATCH.into(),
            accumulate: NonZeroU64::MIN,
            epochs: Some(NonZeroU64::MIN),
            epoch_samples: None,
            max_seconds: None,
            early_stopping: None,
            keep_best: None,
            report_steps: DEFAULT_REPORT_STEPS,
            validation_steps: None,
            test_epochs: None,
            checkpoint_steps: None,
            checkpoint_budget_bytes: DEFAULT_CHECKPOINT_BUDGET_BYTES,
            saves_start: false,
            records: true,
            halt: None,
            generation: None,
            distributed: Distributed::default(),
        }
    }
}
