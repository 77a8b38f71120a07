//! How several workers learn together, as plain data. `docs/workers.md` has the formulas.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Distributed {
    pub scheme: Scheme,
    /// Until this many samples have been trained on, each worker does all the work.
    pub after_samples: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scheme {
    /// Gradients are summed, so the results are those of one worker.
    #[default]
    DataParallel,
    /// The same with one bit for each element, and what that loses added to the next gradient.
    Quantized,
    /// Each worker trains a model of its own, and they are joined after each block of samples.
    BlockMomentum(BlockMomentum),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockMomentum {
    /// Of all workers together.
    pub block_samples: u64,
    /// For a block of just that size; by default 1 - 1/workers.
    pub momentum: Option<f64>,
    pub rate: f64,
    pub nesterov: bool,
    /// Whether each block starts without the learner's own momentum.
    pub resets_momentum: bool,
}

impl BlockMomentum {
    pub fn new(block_samples: u64) -> Self {
        Self { block_samples, momentum: None, rate: 1.0, nesterov: true, resets_momentum: true }
    }
}
