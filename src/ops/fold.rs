//! Reductions over static axes, over rows, or both. Reduced static axes stay, with length 1.

use candle_core::Tensor;

use super::{Link, Transpose};
use crate::diag::Result;
use crate::graph::{Call, Gradients, Op, Rows, Site, Type, Value, Var, padded_to_rank};
use crate::kernels::Fold;

/// Which axes go follows from the types of the operand and the result.
#[derive(Clone, Copy, Debug)]
pub struct Reduce(pub Fold);

/// NaN if any element is, which candle's own maximum leaves to their order.
pub(super) fn largest_along(tensor: &Tensor, axis: usize) -> candle_core::Result<Tensor> {
    tensor.max_keepdim(axis)? + tensor.ne(tensor)?.where_cond(tensor, &tensor.zeros_like()?)?.sum_keepdim(axis)?
}

impl Op for Reduce {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let mut tensor = call.dense(0).clone();
        if tensor.elem_count() == 0 {
            return Ok(vec![(call.zeros(&call.dims())? + self.0.identity())?.into()]);
        }
        for (axis, length) in call.dims().into_iter().enumerate().rev() {
            if tensor.dim(axis)? != length {
                tensor = match self.0 {
                    Fold::Sum => tensor.sum_keepdim(axis),
                    Fold::Max => largest_along(&tensor, axis),
                }?;
            }
        }
        Ok(vec![tensor.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let x = at.inputs[0];
        Ok(vec![Some(match self.0 {
            Fold::Sum => at.upstream.expand(&x.ty())?,
            // As in CNTK, each of several equal maxima gets the whole gradient.
            Fold::Max => at.upstream.only_where(x.equal(at.result)),
        })])
    }

    fn flops(&self, inputs: &[Type], _: &Type) -> usize {
        inputs[0].width()
    }
}

impl<'g> Var<'g> {
    /// Reduces the static `axes`, and the rows too if `over_rows`.
    pub fn fold(self, fold: Fold, axes: &[usize], over_rows: bool) -> Self {
        if let Some((op, inputs)) = self.made_by::<Transpose>().filter(|(op, _)| op.puts_channels_first()) {
            let axes: Vec<usize> = axes.iter().map(|&axis| op.0[axis]).collect();
            return inputs[0].fold(fold, &axes, over_rows).transpose(&op.0);
        }
        let source = self.dense();
        let mut ty = source.ty();
        axes.iter().for_each(|&axis| ty.shape[axis] = 1);
        if over_rows {
            ty.rows = Rows::One;
        }
        if ty == source.ty() { source } else { self.graph.apply(Reduce(fold), &[source], ty) }
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.fold(Fold::Sum, axes, false)
    }

    pub fn mean(self, axes: &[usize]) -> Self {
        self.sum(axes) / self.count(axes) as f64
    }

    pub fn largest(self, axes: &[usize]) -> Self {
        self.fold(Fold::Max, axes, false)
    }

    /// The number of elements along `axes`.
    pub fn count(self, axes: &[usize]) -> usize {
        let shape = self.shape();
        axes.iter().map(|&axis| shape[axis]).product()
    }

    pub fn all_axes(self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    /// The sum of all elements of all rows, as a scalar.
    pub fn total(self) -> Self {
        self.fold(Fold::Sum, &self.all_axes(), true).with_shape(&[])
    }

    /// Undoes a broadcast from `ty` by summing.
    pub fn sum_to(self, ty: &Type) -> Result<Self> {
        let (shape, target) = (self.shape(), padded_to_rank(&ty.shape, self.rank()));
        let axes: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] != target[axis]).collect();
        let summed = self.fold(Fold::Sum, &axes, ty.rows == Rows::One).reshape(&ty.shape)?;
        if summed.rows() == ty.rows { Ok(summed) } else { summed.spill(Link::Owner, ty.rows) }
    }
}
