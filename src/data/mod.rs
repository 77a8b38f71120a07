//! From files to minibatches.
#![allow(unused_variables, dead_code)]

mod spec;
mod watch;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use spec::*;
pub use watch::{Progress, Watch};

use crate::diag::{Diagnostic, Place, Result};
use crate::dtype::DType;
use crate::minibatch::Minibatch;

/// What was learned from the training data, and how files are read. A model stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {}

impl Preprocessing {
    pub fn to_json(&self) -> String {
        todo!()
    }
    pub fn from_json(text: &str) -> Result<Self> {
        todo!()
    }
    /// The names of an input's classes or tokens, unless they are plain numbers.
    pub fn class_names(&self, input: &str) -> Option<&[String]> {
        todo!()
    }
}

/// Opens readers, fitting on the training reader whatever its preprocessing still lacks.
pub struct Loader;

impl Loader {
    pub fn new(readers: Readers, preprocessing: Preprocessing, dtype: DType, seed: u64, watch: Watch) -> Self {
        todo!()
    }
    /// Makes the reader `name` read the file at `path`. The reader need not exist.
    pub fn replace_data(&mut self, name: &str, path: &Path) {
        todo!()
    }
    /// The size of each input, as the training data has it.
    pub fn input_sizes(&mut self, inputs: &[Input]) -> Result<Vec<usize>> {
        todo!()
    }
    pub fn open(&mut self, name: &str, inputs: &[Input]) -> Result<Dataset> {
        todo!()
    }
    pub fn preprocessing(&self) -> &Preprocessing {
        todo!()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub path: PathBuf,
    pub bytes: u64,
    pub hash: String,
}

/// A reader's data, checked and counted. Cheap to clone.
#[derive(Clone)]
pub struct Dataset;

impl Dataset {
    /// The samples in a sweep.
    pub fn samples(&self) -> u64 {
        todo!()
    }
    pub fn sequences(&self) -> u64 {
        todo!()
    }
    pub fn warnings(&self) -> &[Diagnostic] {
        todo!()
    }
    pub fn fingerprints(&self) -> &[Fingerprint] {
        todo!()
    }
    pub fn locate(&self, id: u64) -> Option<Place> {
        todo!()
    }
    /// Minibatches with a stream for each of `inputs`, which are among those that the reader was opened for.
    pub fn source(&self, inputs: &[Input], pass: Pass) -> Result<MinibatchSource> {
        todo!()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Endless; shuffled, augmented and truncated as the reader says.
    Training,
    /// One sweep in file order.
    Evaluation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Samples(usize),
    Sequences(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub worker: usize,
    pub workers: usize,
}

/// What a minibatch holds, over all workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    pub samples: u64,
    pub sequences: u64,
    pub sweep_ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {}

pub struct MinibatchSource;

impl MinibatchSource {
    pub fn sharded(self, shard: Shard) -> Self {
        todo!()
    }
    /// Fills `minibatch`, starting no sequence once it has `remaining_samples`. `None` if there is nothing more.
    pub fn fill(&mut self, minibatch: &mut Minibatch, size: Size, remaining_samples: u64) -> Result<Option<Delivery>> {
        todo!()
    }
    pub fn position(&self) -> Position {
        todo!()
    }
    pub fn restore(&mut self, position: &Position) -> Result<()> {
        todo!()
    }
}
