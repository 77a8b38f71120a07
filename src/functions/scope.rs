//! What functions may know and make beyond their arguments: the mode, stored values, and names for both.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::graph::{Graph, Node, Rows, Store, Stored};
use crate::seed::Seed;

/// What a network is turned into primitives for. Each mode gives a graph of its own, over the same parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    pub training: bool,
    /// The lengths of unpacked axes, as far as a run has shown them.
    pub extents: BTreeMap<Rows, usize>,
    /// Which of two stand-ins an unknown extent gets. What differs between the two depends on it.
    pub other_stand_in: bool,
    /// How many sequences can hand their state to the next minibatch. Zero unless back-propagation is truncated.
    pub lanes: usize,
    /// The inputs whose minibatch [repeats its words](crate::minibatch::Stream::repeats_words).
    pub repetitive_inputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Mean,
    InvStdDev,
}

/// A constant that a pass over the training data has to fill.
#[derive(Clone)]
pub struct Statistic {
    pub stored: Arc<Stored>,
    pub of: Node,
    pub moment: Moment,
}

/// Where one lowering of a network goes.
pub struct Target<'a, 'g> {
    pub graph: &'g Graph,
    pub mode: &'a Mode,
    pub seed: Seed,
    /// What a model file holds.
    pub model: &'a Store,
    /// The same as `model`, but while a recurrence is evaluated on trial: then it has what was made before.
    pub settled: &'a Store,
    /// What belongs to one trainer or evaluator.
    pub state: &'a Store,
    pub frozen: bool,
    pub input_sizes: &'a BTreeMap<String, usize>,
    pub statistics: RefCell<Vec<Statistic>>,
    pub used_extent: Cell<bool>,
}

/// The names under one key. They depend on no other key.
#[derive(Default)]
pub struct Scope {
    /// Unique, such as `stage1.2.a`.
    pub path: String,
    /// What parameters are named after: the same, unless an enclosing call has `share=`.
    pub owner: String,
    /// Whether an `assign` names the key, so that a constant under it must be stored.
    pub is_assigned: bool,
    /// Whether the key, or a call of the block that it stands in, is part of a recurrence.
    pub is_recurrent: bool,
    taken: RefCell<HashMap<String, usize>>,
    /// Set by a function that fails but can tell its result's shape, which helps in finding a recurrence's.
    pub likely_shape: Cell<Option<Vec<usize>>>,
}

impl Scope {
    pub fn new(path: String, owner: String, is_assigned: bool, is_recurrent: bool) -> Self {
        Self { path, owner, is_assigned, is_recurrent, ..Self::default() }
    }

    /// How many times `name` has been asked for under this key, this time included.
    pub fn turn(&self, name: &str) -> usize {
        *self.taken.borrow_mut().entry(name.into()).and_modify(|turn| *turn += 1).or_insert(1)
    }
}
