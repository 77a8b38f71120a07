//! Pooling over windows, channels last.

use std::sync::Arc;

use candle_core::{DType, Tensor};

use super::conv::{fold, unfold};
use super::fold::largest_along;
use crate::diag::Result;
use crate::graph::{Call, Gradients, Op, Site, Type, Value, Var};
use crate::kernels::Window;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Each window's largest real cell. A further result is the winner: the first tap that has it.
    Max,
    /// Adds each value to the cell of its window's winner, of (values, winners).
    ToWinners,
    /// The adjoint of that, of (image, winners).
    FromWinners,
    Sum,
    /// The adjoint of `Sum`: adds each value to all cells of its window.
    ToAll,
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub window: Arc<Window>,
    pub pooling: Pooling,
}

impl Op for Pool {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let (window, x) = (&*self.window, call.dense(0));
        let (rows, channels) = (x.dim(0)?, x.dim(x.rank() - 1)?);
        let one_each = |tensor: &Tensor| tensor.reshape((rows, window.output_cells(), 1, channels));
        let lines = (rows, window.output_cells(), window.taps(), channels);
        let winning = || -> Result<Tensor> {
            let taps = call.tensor((0..window.taps()).map(|tap| tap as f64).collect())?.reshape((window.taps(), 1))?;
            Ok(one_each(call.dense(1))?.broadcast_eq(&taps)?.to_dtype(call.dtype)?)
        };
        let result = match self.pooling {
            Pooling::Max => {
                let floor = window.cells().map(|cell| if cell == u32::MAX { f64::NEG_INFINITY } else { 0.0 });
                let floor = call.tensor(floor.collect())?.reshape((window.output_cells(), window.taps(), 1))?;
                let lines = unfold(call, window, x)?.broadcast_add(&floor)?;
                let largest = largest_along(&lines, 2)?;
                // Devices break ties in their own ways, so the first winner is found by rank.
                let ranks = Tensor::arange(0, window.taps() as u32, call.device)?
                    .to_dtype(DType::F32)?
                    .reshape((window.taps(), 1))?;
                let losers = (lines.broadcast_lt(&largest)?.to_dtype(DType::F32)? * window.taps() as f64)?;
                return Ok(vec![largest.into(), losers.broadcast_add(&ranks)?.min(2)?.to_dtype(call.dtype)?.into()]);
            }
            Pooling::ToWinners => fold(call, window, &winning()?.broadcast_mul(&one_each(x)?)?)?,
            Pooling::FromWinners => (unfold(call, window, x)? * winning()?)?.sum(2)?,
            Pooling::Sum => unfold(call, window, x)?.sum(2)?,
            Pooling::ToAll => fold(call, window, &one_each(x)?.broadcast_as(lines)?)?,
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let (adjoint, winners) = match self.pooling {
            Pooling::Max => (Pooling::ToWinners, Some(at.result.winners())),
            Pooling::ToWinners => (Pooling::FromWinners, Some(at.inputs[1])),
            Pooling::FromWinners => (Pooling::ToWinners, Some(at.inputs[1])),
            Pooling::Sum => (Pooling::ToAll, None),
            Pooling::ToAll => (Pooling::Sum, None),
        };
        Ok(vec![Some(at.upstream.pool(&self.window, adjoint, winners))])
    }

    fn flops(&self, _: &[Type], result: &Type) -> usize {
        self.window.output_cells() * self.window.taps() * result.shape[result.shape.len() - 1]
    }
}

impl<'g> Var<'g> {
    pub fn pool(self, window: &Window, pooling: Pooling, winners: Option<Self>) -> Self {
        let cells =
            if matches!(pooling, Pooling::ToWinners | Pooling::ToAll) { window.input() } else { window.output() };
        let ty = Type::dense(self.rows(), [cells, vec![self.shape()[self.rank() - 1]]].concat());
        let operands: Vec<Var> = [Some(self.dense()), winners].into_iter().flatten().collect();
        self.graph.apply(Pool { window: Arc::new(window.clone()), pooling }, &operands, ty)
    }

    /// The further result of [`Pooling::Max`].
    pub fn winners(self) -> Self {
        self.extra(1, self.ty())
    }
}
