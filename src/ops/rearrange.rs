//! Ops swapped with those that they commute with, so that the costly one works on far fewer values.
//!
//! The nodes passed over keep their values, but no gradient flows through them. So a graph has to allow it.

use super::{Link, Map, Pooling, Product, Sparse};
use crate::diag::Result;
use crate::graph::{Rows, Source, Var};
use crate::kernels::{Func, Window};

/// How many ops a reduction is moved over at most.
const MOST_OPS: usize = 4;
/// With a narrower embedding, a product costs no more than looking up its result.
const LEAST_EMBEDDING: usize = 16;

impl<'g> Var<'g> {
    /// Max pooling, channels last. A bias or a ReLU keeps the order within a channel, and so can come afterwards.
    pub fn max_pool(self, window: &Window) -> Self {
        self.max_pool_within(window, if self.graph.may_rearrange { MOST_OPS } else { 0 })
    }

    fn max_pool_within(self, window: &Window, ops: usize) -> Self {
        let is_for_channels =
            |other: Self| other.rows() == Rows::One && other.shape().iter().rev().skip(1).all(|&length| length == 1);
        match self.made_by::<Map>().filter(|_| ops > 0) {
            Some((Map(func @ (Func::Add | Func::Max)), inputs))
                if inputs[0].ty() == self.ty() && is_for_channels(inputs[1]) =>
            {
                inputs[0].max_pool_within(window, ops - 1).binary(func, inputs[1])
            }
            _ => self.pool(window, Pooling::Max, None),
        }
    }

    /// The table and the words, if this is the embedding of words that repeat. A product is then better taken of the table.
    pub(super) fn repeated_embedding(self) -> Option<(Self, Self)> {
        let (Sparse::LookUp, inputs) = self.made_by()? else { return None };
        let repeats =
            matches!(&inputs[1].entry().source, Source::Input(name) if self.graph.repetitive_inputs.contains(name));
        (repeats && self.width() >= LEAST_EMBEDDING).then_some((inputs[0], inputs[1]))
    }

    /// The sum over each sequence. If a dense layer comes last, it is applied to the sum and not to every step.
    pub fn sum_of_steps(self) -> Result<Self> {
        let moved = self.graph.may_rearrange.then(|| self.sum_before_product(MOST_OPS)).flatten();
        moved.unwrap_or_else(|| self.spill(Link::Owner, Rows::Batch))
    }

    fn sum_before_product(self, ops: usize) -> Option<Result<Self>> {
        if let Some((Product::Shared { transposed }, inputs)) = self.made_by() {
            return Some(inputs[0].spill(Link::Owner, Rows::Batch).and_then(|sum| sum.times(inputs[1], transposed)));
        }
        let (_, terms) = self.made_by::<Map>().filter(|(op, _)| op.0 == Func::Add && ops > 0)?;
        // The earlier term is likely to be read by the later one, and then has to be computed anyway.
        let last =
            terms.iter().enumerate().filter(|(_, term)| term.ty() == self.ty()).max_by_key(|(_, term)| term.node)?;
        let (moved, other) = (last.1.sum_before_product(ops - 1)?, terms[1 - last.0]);
        let steps = if other.rows() == Rows::One { self.graph.row_dial(self.rows(), |_, _| 1.0) } else { other };
        let sum =
            steps.spill(Link::Owner, Rows::Batch).map(|sum| if other.rows() == Rows::One { sum * other } else { sum });
        Some(moved.and_then(|moved| Ok(moved + sum?)))
    }
}
