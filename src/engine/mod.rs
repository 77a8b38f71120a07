//! API sketch: being implemented.
#![allow(unused_variables, dead_code)]

use std::collections::BTreeMap;

use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use crate::diag::Result;
use crate::learn::Learner;
use crate::minibatch::{Minibatch, Stream};
use crate::network::{Network, Variable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    #[default]
    Cpu,
    Cuda(usize),
}

impl std::str::FromStr for Device {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        todo!()
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub device: Device,
    /// All cores unless given.
    pub threads: Option<usize>,
    /// Whether to use candle's own ops alone, with no tuned kernels.
    pub portable: bool,
}

/// A device with its thread pool. Cheap to clone.
#[derive(Clone)]
pub struct Engine;

impl Engine {
    /// Fails with a hint if the device is absent.
    pub fn new(options: Options) -> Result<Self> {
        todo!()
    }
    /// Such as `cpu (AVX-512, 2 threads)`.
    pub fn describe(&self) -> String {
        todo!()
    }
    /// Runs `work` inside the pool. Entering costs about 20 µs, so wrap a whole loop, not each step.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        todo!()
    }
}

/// A criterion summed over samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub sum: f64,
    pub count: u64,
}

impl Total {
    /// `None` if there were no samples.
    pub fn mean(self) -> Option<f64> {
        todo!()
    }
}

impl std::ops::AddAssign for Total {
    fn add_assign(&mut self, other: Self) {
        todo!()
    }
}

/// A node's value for one minibatch, always dense.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub shape: Vec<usize>,
    /// If false, there is one value for the whole minibatch.
    pub per_sample: bool,
    /// Whether `stream.lengths` divides the samples into sequences.
    pub sequence: bool,
    pub stream: Stream,
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub totals: Vec<Total>,
    pub outputs: Vec<Fetched>,
}

/// Runs a network in inference mode, over the parameters as they are at each call.
pub struct Evaluator;

impl Evaluator {
    pub fn new(engine: &Engine, network: &Network, criteria: &[String], outputs: &[String]) -> Result<Self> {
        todo!()
    }
    /// The streams that a minibatch must have, in order.
    pub fn inputs(&self) -> &[Variable] {
        todo!()
    }
    /// Begins a pass: resets epoch accumulators.
    pub fn start_pass(&mut self) -> Result<()> {
        todo!()
    }
    /// `None` for an empty minibatch.
    pub fn evaluate(&mut self, minibatch: &Minibatch) -> Result<Option<Evaluation>> {
        todo!()
    }
}

/// Computes the network's `mean` and `inv_std_dev` constants.
pub struct Statistics;

impl Statistics {
    /// The next pass over the training data that is needed, or `None` when all statistics have values (loaded ones count).
    /// Statistics of values that themselves use statistics need a further pass, so call this in a loop.
    pub fn pending(engine: &Engine, network: &Network) -> Result<Option<Self>> {
        todo!()
    }
    pub fn inputs(&self) -> &[Variable] {
        todo!()
    }
    pub fn add(&mut self, minibatch: &Minibatch) -> Result<()> {
        todo!()
    }
    pub fn finish(self) -> Result<()> {
        todo!()
    }
}

/// Takes training steps on a network's parameters, in place.
pub struct Stepper;

impl Stepper {
    /// `criteria` are the loss and then the metrics.
    pub fn new(engine: &Engine, network: &Network, criteria: &[String], learner: &Learner) -> Result<Self> {
        todo!()
    }
    pub fn inputs(&self) -> &[Variable] {
        todo!()
    }
    /// Resets epoch accumulators.
    pub fn start_epoch(&mut self) -> Result<()> {
        todo!()
    }
    /// Computes gradients and updates the parameters, with one rate for each of the learner's groups. Gradients from
    /// earlier calls of `accumulate` join in.
    pub fn step(&mut self, minibatch: &Minibatch, rates: &[f64]) -> Result<()> {
        todo!()
    }
    /// Computes gradients and keeps them for the next `step`. Needs `Learner::accumulates`.
    pub fn accumulate(&mut self, minibatch: &Minibatch) -> Result<()> {
        todo!()
    }
    /// The totals of the criteria for each minibatch since the last call, oldest first. On a GPU this waits for the
    /// device, so call it only to report, checkpoint or stop.
    pub fn take_totals(&mut self) -> Result<Vec<Vec<Total>>> {
        todo!()
    }
    /// Everything beside the network's stored variables that is needed to go on exactly, as CPU tensors.
    pub fn state(&self) -> Result<BTreeMap<String, Tensor>> {
        todo!()
    }
    pub fn restore(&mut self, state: &BTreeMap<String, Tensor>) -> Result<()> {
        todo!()
    }
}
