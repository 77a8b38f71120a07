//! What lets a run be studied from outside the trainer: a look at each step, and a halt after a chosen one.

use super::Trainer;
use crate::engine::Stepper;
use crate::minibatch::Minibatch;

/// Where a step stands when it is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The network is about to see the minibatch, and further ones follow before the update.
    Accumulating,
    /// The network is about to see the step's last minibatch, and then to be updated.
    Updating,
    Updated,
}

/// A step under way. An onlooker may probe and time the stepper, which changes no bit of the run.
pub struct StepView<'a> {
    pub trainer: &'a Trainer,
    pub stepper: &'a mut Stepper,
    pub minibatch: &'a Minibatch,
    pub stage: Stage,
    pub step: u64,
    /// The run's clock at the end of the latest whole step.
    pub seconds: f64,
}

/// Makes a run stop after a step, as if by a command. It is for replay, so values that are not finite do not fail it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halt {
    pub step: u64,
    /// Whether the summary, validation and test that the step makes due come first, unless the run ends there.
    pub settles: bool,
}
