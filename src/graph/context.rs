//! What is known only at run time: how sequences are packed into rows, and where training stands.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Axis, Census, Rows};

/// Which row holds each step of each sequence on one axis.
///
/// Rows go sequence by sequence, unless a plan has a recurrence. Then they go time step by time step, so that the
/// sequences still alive at a step are one range of rows; and within a step share by share, where the sequences are
/// dealt to the shares by length, so that threads can take even parts of that range.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    lengths: Vec<u32>,
    /// Where in `rows` each sequence starts.
    starts: Vec<u32>,
    /// The row of each step of each sequence.
    rows: Vec<u32>,
    /// The sequence and step of each row.
    cells: Vec<(u32, u32)>,
    /// The first row of each share of each time step; then the row count. Empty if rows go by sequence.
    share_starts: Vec<u32>,
    longest_first: Vec<u32>,
}

impl Layout {
    pub const SHARES: usize = 16;

    pub fn arrange(&mut self, lengths: &[u32], by_time: bool) {
        self.lengths.clear();
        self.lengths.extend(lengths);
        self.starts.clear();
        self.starts.extend(lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))));
        self.cells.clear();
        self.share_starts.clear();
        if by_time {
            self.arrange_by_time();
        } else {
            self.cells.extend(
                (0..).zip(lengths).flat_map(|(sequence, &length)| (0..length).map(move |step| (sequence, step))),
            );
        }
        self.rows.resize(self.cells.len(), 0);
        for (row, &(sequence, step)) in (0..).zip(&self.cells) {
            self.rows[(self.starts[sequence as usize] + step) as usize] = row;
        }
    }

    fn arrange_by_time(&mut self) {
        self.longest_first.clear();
        self.longest_first.extend(0..self.lengths.len() as u32);
        self.longest_first.sort_unstable_by_key(|&sequence| (Reverse(self.lengths[sequence as usize]), sequence));
        for step in 0..self.longest() as u32 {
            // With the bits of its number reversed, each half, quarter and eighth of the shares gets an even deal. In Gray
            // code, none of them always gets the longer sequence of a pair.
            let reversed = (0..Self::SHARES).map(|share| share.reverse_bits() >> (usize::BITS - Self::SHARES.ilog2()));
            for turn in reversed.map(|number| number ^ (number >> 1)) {
                self.share_starts.push(self.cells.len() as u32);
                let dealt = self.longest_first.iter().skip(turn).step_by(Self::SHARES);
                self.cells.extend(
                    dealt
                        .take_while(|&&sequence| self.lengths[sequence as usize] > step)
                        .map(|&sequence| (sequence, step)),
                );
            }
        }
        self.share_starts.push(self.cells.len() as u32);
    }

    pub fn is_by_time(&self) -> bool {
        !self.share_starts.is_empty()
    }

    pub fn lengths(&self) -> &[u32] {
        &self.lengths
    }

    pub fn length(&self, sequence: usize) -> usize {
        self.lengths[sequence] as usize
    }

    pub fn longest(&self) -> usize {
        self.lengths.iter().max().map_or(0, |&length| length as usize)
    }

    pub fn row_count(&self) -> usize {
        self.cells.len()
    }

    /// The row of a step, if the sequence has that step.
    pub fn row(&self, sequence: usize, step: isize) -> Option<usize> {
        let step = usize::try_from(step).ok().filter(|&step| step < self.length(sequence))?;
        Some(self.rows[self.starts[sequence] as usize + step] as usize)
    }

    /// The sequence and step of a row.
    pub fn cell(&self, row: usize) -> (usize, usize) {
        (self.cells[row].0 as usize, self.cells[row].1 as usize)
    }

    pub fn rows_of(&self, sequence: usize) -> impl Iterator<Item = usize> + Clone {
        self.rows[self.starts[sequence] as usize..][..self.length(sequence)].iter().map(|&row| row as usize)
    }

    /// All rows, sequence by sequence.
    pub fn in_order(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|&row| row as usize)
    }

    /// Where rows go by time: part number `part` of one time step's rows, of `parts` that divide [`Layout::SHARES`].
    pub fn rows_at(&self, step: usize, part: usize, parts: usize) -> Range<usize> {
        let start = |part: usize| self.share_starts[step * Self::SHARES + part * Self::SHARES / parts] as usize;
        start(part)..start(part + 1)
    }
}

/// Where training stands.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// The number of the update under way, from 1.
    pub update: u64,
    /// One for each group of parameters.
    pub rates: Vec<f64>,
    /// The samples of earlier minibatches whose gradients join this update.
    pub earlier_samples: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Context {
    pub layouts: Vec<Layout>,
    /// One for each sequence: see [`crate::minibatch::Minibatch`].
    pub draws: Vec<u64>,
    pub continues: Vec<Option<u32>>,
    pub clock: Clock,
    /// `None` where this is the whole minibatch.
    pub census: Option<Census>,
}

impl Context {
    pub fn layout(&self, axis: Axis) -> &Layout {
        &self.layouts[axis.0]
    }

    pub fn sequences(&self) -> usize {
        self.draws.len()
    }

    pub fn row_count(&self, rows: Rows) -> usize {
        match rows {
            Rows::One => 1,
            Rows::Batch => self.sequences(),
            Rows::Steps(axis) => self.layout(axis).row_count(),
        }
    }

    /// The length that the dynamic axis would have as a static one.
    pub fn extent(&self, rows: Rows) -> usize {
        match (rows, &self.census) {
            (_, Some(census)) => census.extent(rows),
            (Rows::Steps(axis), None) => self.layout(axis).longest().max(1),
            _ => self.row_count(rows),
        }
    }

    /// The sequence and step of a row.
    pub fn cell(&self, rows: Rows, row: usize) -> (usize, usize) {
        match rows {
            Rows::Steps(axis) => self.layout(axis).cell(row),
            _ => (row, 0),
        }
    }

    /// All rows, in the order of the file.
    pub fn in_order(&self, rows: Rows) -> Vec<usize> {
        match rows {
            Rows::Steps(axis) => self.layout(axis).in_order().collect(),
            _ => (0..self.row_count(rows)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_cells_are_inverse_in_both_arrangements() {
        for by_time in [false, true] {
            let mut layout = Layout::default();
            layout.arrange(&[2, 0, 3, 1], by_time);
            for row in 0..6 {
                let (sequence, step) = layout.cell(row);
                assert_eq!(layout.row(sequence, step as isize), Some(row));
            }
            assert_eq!((layout.row(0, 2), layout.row(2, -1), layout.row(1, 0)), (None, None, None));
        }
    }

    #[test]
    fn a_time_step_is_a_range_of_rows() {
        let mut layout = Layout::default();
        layout.arrange(&[2, 3, 1], true);
        assert_eq!([0, 1, 2].map(|step| layout.rows_at(step, 0, 1)), [0..3, 3..5, 5..6]);
        assert_eq!([0, 1, 2].map(|step| layout.rows_at(step, 1, 2)), [1..3, 4..5, 6..6]);
    }

    #[test]
    fn both_halves_get_equally_many_steps() {
        let mut layout = Layout::default();
        layout.arrange(&(1..=32).collect::<Vec<_>>(), true);
        assert_eq!((0..32).map(|step| layout.rows_at(step, 0, 2).len()).sum::<usize>(), layout.row_count() / 2);
    }
}
