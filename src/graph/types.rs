//! What is known of a value before any data is seen.

use crate::diag::{Error, Result};

/// One of a graph's sequence axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Axis(pub usize);

/// The dynamic axes of a value, which decide how many rows it has at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rows {
    /// One for the whole minibatch.
    One,
    /// One for each sample, or for each sequence.
    Batch,
    /// One for each step of each sequence.
    Steps(Axis),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub rows: Rows,
    /// The static axes of one row, in row-major order.
    pub shape: Vec<usize>,
    pub sparse: bool,
}

impl Type {
    pub fn dense(rows: Rows, shape: impl Into<Vec<usize>>) -> Self {
        Self { rows, shape: shape.into(), sparse: false }
    }

    pub fn scalar() -> Self {
        Self::dense(Rows::One, [])
    }

    /// The number of elements in one row.
    pub fn width(&self) -> usize {
        elements(&self.shape)
    }
}

/// Saturates, so that an absurd shape is reported as too large and does not wrap around.
pub fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// `shape` with leading axes of length 1, up to `rank`.
pub fn padded_to_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}

/// The shape that two operands broadcast to, as in NumPy.
pub fn broadcast(left: &[usize], right: &[usize]) -> Result<Vec<usize>> {
    let rank = left.len().max(right.len());
    let pairs = padded_to_rank(left, rank).into_iter().zip(padded_to_rank(right, rank));
    let joined = pairs.map(|(a, b)| (a == b || a == 1 || b == 1).then_some(a.max(b)));
    joined.collect::<Option<_>>().ok_or_else(|| {
        Error::input(format!("the shapes {left:?} and {right:?} do not match"))
            .hint("counted from the last, each pair of axes must be equal, or one of them 1")
    })
}

/// The distance in elements between neighbours along each axis of a contiguous array.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| elements(&shape[axis + 1..])).collect()
}
