//! Ops swapped with those that they commute with, so that the costly one works on far fewer values.
//!
//! The nodes passed over keep their values, but no gradient flows through them. So a graph has to allow it.

use super::shape::placed;
use super::{Concat, Link, Map, Pooling, Product, Route, Sparse, add_all};
use crate::diag::Result;
use crate::dtype::DType;
use crate::graph::{Rows, Source, Var};
use crate::kernels::{Func, Window};

/// How many ops a reduction is moved over at most.
const MOST_OPS: usize = 4;
/// With a narrower embedding, a product costs no more than looking up its result.
const LEAST_EMBEDDING: usize = 16;
/// Narrower vectors cost little when they are dense.
const LEAST_SPARSE: usize = 256;

/// How a dense value was made of sparse ones, by a map that commutes with a product.
enum Linear<'g> {
    /// A value, and a number or one for each sample.
    Scaled(Var<'g>, Func, Var<'g>),
    Combined(Var<'g>, Func, Var<'g>),
    SummedOverSteps(Var<'g>),
    /// Along the last axis. Some of the pieces may be dense.
    Joined(Vec<Var<'g>>),
}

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

    /// Whether vectors of this length had best be kept sparse where they can.
    pub fn prefers_sparse(self, length: usize) -> bool {
        self.graph.may_rearrange && self.graph.dtype == DType::F32 && length >= LEAST_SPARSE
    }

    /// If these are sparse rows that were scaled, summed or joined: their product with `matrix`, taken before that.
    pub(super) fn times_while_sparse(self, matrix: Self) -> Option<Result<Self>> {
        let linear = self.prefers_sparse(matrix.shape()[0]).then(|| self.linear_in_sparse(MOST_OPS)).flatten()?;
        let times = |x: Self| x.times(matrix, false);
        Some(match linear {
            Linear::Scaled(x, _, scale) if scale.filling() == Some(1.0) => times(x),
            Linear::Scaled(x, func, scale) => times(x).map(|product| product.binary(func, scale)),
            Linear::Combined(a, func, b) => times(a).and_then(|a| Ok(a.binary(func, times(b)?))),
            Linear::SummedOverSteps(x) => times(x).and_then(|product| product.spill(Link::Owner, Rows::Batch)),
            Linear::Joined(pieces) => {
                let products =
                    placed(&pieces, self.rank() - 1).map(|(range, piece)| piece.times(matrix.narrow(0, range), false));
                products.collect::<Result<Vec<_>>>().map(|products| add_all(&products))
            }
        })
    }

    fn linear_in_sparse(self, ops: usize) -> Option<Linear<'g>> {
        let ops = ops.checked_sub(1)?;
        let was_sparse = |x: Self| x.is_sparse() || x.linear_in_sparse(ops).is_some();
        let is_like = |x: Self| (x.rows(), x.shape()) == (self.rows(), self.shape()) && was_sparse(x);
        if let Some((Sparse::AddScaled, inputs)) = self.made_by() {
            let is_plain = inputs[0].filling() == Some(0.0) && is_like(inputs[2]);
            return is_plain.then(|| Linear::Scaled(inputs[2], Func::Mul, inputs[1]));
        }
        if let Some((Route { link: Link::Owner, spills: true, .. }, inputs)) = self.made_by() {
            return was_sparse(inputs[0]).then(|| Linear::SummedOverSteps(inputs[0]));
        }
        if let Some((Concat(axis), pieces)) = self.made_by() {
            return (axis + 1 == self.rank() && pieces.iter().any(|&piece| was_sparse(piece)))
                .then_some(Linear::Joined(pieces));
        }
        let (Map(func), inputs) = self.made_by()?;
        match (func, &inputs[..]) {
            (Func::Mul | Func::Div, &[x, scale]) | (Func::Mul, &[scale, x]) if scale.width() == 1 && is_like(x) => {
                Some(Linear::Scaled(x, func, scale))
            }
            (Func::Add | Func::Sub, &[a, b]) if is_like(a) && is_like(b) => Some(Linear::Combined(a, func, b)),
            _ => None,
        }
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
