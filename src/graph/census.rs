//! The whole minibatch, where several workers each have a part of it.

use super::{Context, Rows};

#[derive(Clone, Debug, Default)]
pub struct Census {
    first_draw: u64,
    sequences: usize,
    /// The sequences of the workers before this one.
    earlier_sequences: usize,
    /// For each axis, its rows and its longest sequence.
    axes: Vec<(usize, usize)>,
}

impl Census {
    /// From each worker's [`Context::own_counts`].
    pub fn new(counts: &[Vec<u64>], rank: usize) -> Self {
        let column = |at: usize| counts.iter().map(move |own| own[at] as usize);
        let axis = |at: usize| (column(at).sum(), column(at + 1).max().unwrap_or(0));
        Self {
            first_draw: counts.iter().find(|own| own[1] > 0).map_or(0, |own| own[0]),
            sequences: column(1).sum(),
            earlier_sequences: column(1).take(rank).sum(),
            axes: (2..counts[rank].len()).step_by(2).map(axis).collect(),
        }
    }

    pub(super) fn extent(&self, rows: Rows) -> usize {
        if let Rows::Steps(axis) = rows { self.axes[axis.0].1.max(1) } else { self.rows(rows) }
    }

    fn rows(&self, rows: Rows) -> usize {
        match rows {
            Rows::One => 1,
            Rows::Batch => self.sequences,
            Rows::Steps(axis) => self.axes[axis.0].0,
        }
    }
}

impl Context {
    /// The first draw and the number of sequences; then the rows and the longest sequence of each axis.
    pub fn own_counts(&self) -> Vec<u64> {
        let axes = self.layouts.iter().flat_map(|layout| [layout.row_count(), layout.longest()]);
        let counts = [self.sequences()].into_iter().chain(axes).map(|count| count as u64);
        [self.draws.first().copied().unwrap_or(0)].into_iter().chain(counts).collect()
    }

    /// The rows of all workers together, which is what a mean over the minibatch divides by.
    pub fn total_rows(&self, rows: Rows) -> usize {
        self.census.as_ref().map_or_else(|| self.row_count(rows), |census| census.rows(rows))
    }

    /// What a value that is drawn once for the minibatch derives from.
    pub fn first_draw(&self) -> u64 {
        self.census.as_ref().map_or_else(|| self.draws[0], |census| census.first_draw)
    }

    /// The place of one of this worker's sequences in the whole minibatch.
    pub fn place_of(&self, sequence: usize) -> usize {
        sequence + self.census.as_ref().map_or(0, |census| census.earlier_sequences)
    }
}
