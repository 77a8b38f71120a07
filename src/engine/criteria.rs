//! Losses and metrics as sums over samples, with the counts to divide them by.

use std::collections::{HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::diag::Result;
use crate::graph::{Rows, Tally, Var};
use crate::ops::concat;

/// A criterion summed over samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub sum: f64,
    pub count: u64,
}

impl Total {
    /// `None` if there were no samples.
    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

impl std::ops::AddAssign for Total {
    fn add_assign(&mut self, other: Self) {
        self.sum += other.sum;
        self.count += other.count;
    }
}

/// A criterion's sum over the minibatch, and the rows that are its samples.
pub fn summed(criterion: Var) -> (Var, Rows) {
    let origin = criterion.graph.set_origin(criterion.entry().origin);
    let Tally { rows, is_mean } =
        if criterion.rows() == Rows::One { tally(criterion) } else { Tally { rows: criterion.rows(), is_mean: false } };
    let sum = if is_mean { criterion.total() * criterion.graph.row_count(rows) } else { criterion.total() };
    criterion.graph.set_origin(origin);
    (sum, rows)
}

/// The nearest reduction over samples says what a value without dynamic axes means. With none, as for a weight's norm,
/// the value stands for each sample.
fn tally(criterion: Var) -> Tally {
    let entries = criterion.graph.entries();
    let (mut open, mut seen) = (VecDeque::from([criterion.node]), HashSet::new());
    while let Some(node) = open.pop_front() {
        let entry = &entries[node.0];
        if let Some(tally) = entry.tally {
            return tally;
        }
        open.extend(entry.inputs.iter().filter(|input| entries[input.0].ty.rows == Rows::One && seen.insert(**input)));
    }
    Tally { rows: Rows::Batch, is_mean: true }
}

/// The sums as one vector, so that a device hands them over in one copy.
pub fn joined<'g>(sums: &[Var<'g>]) -> Result<Var<'g>> {
    concat(&sums.iter().map(|sum| sum.flat()).collect::<Vec<_>>(), 0)
}
