//! What `run.json` says of a run's workers.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::train::Load;

/// Those since the run was last started or resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workers {
    pub count: NonZeroUsize,
    /// Whether they are MPI ranks, and not threads.
    pub are_ranks: bool,
    /// By rank, and at most a few seconds old. Empty for one worker.
    pub loads: Vec<Load>,
}

impl Default for Workers {
    fn default() -> Self {
        Self { count: NonZeroUsize::MIN, are_ranks: false, loads: Vec::new() }
    }
}

impl Workers {
    pub fn of(engine: &Engine) -> Self {
        let count = NonZeroUsize::new(engine.workers()).expect("an engine has a worker");
        Self { count, are_ranks: engine.ranks().is_some(), loads: Vec::new() }
    }

    pub fn is_one(&self) -> bool {
        self.count == NonZeroUsize::MIN
    }
}
