//! The largest value over the steps of each sequence.

use super::no_gradient;
use crate::diag::Result;
use crate::graph::{Axis, Call, Gradients, Op, Rows, Site, Type, Value, Var};

/// A NaN stays, and a sequence without steps gets 0.
#[derive(Clone, Copy, Debug)]
pub struct Peak(pub Axis);

impl Op for Peak {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let (layout, values, width) = (call.context.layout(self.0), call.host(0)?, call.result.width());
        let peak = |cell: usize| {
            let steps = layout.rows_of(cell / width).map(|row| values[row * width + cell % width]);
            steps.reduce(|best, next| if next > best || next.is_nan() { next } else { best }).unwrap_or(0.0)
        };
        Ok(vec![call.tensor((0..call.context.sequences() * width).map(peak).collect())?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        no_gradient("the largest of the steps")
    }

    fn is_rowwise(&self) -> bool {
        false
    }
}

impl Var<'_> {
    pub fn largest_of_steps(self) -> Result<Self> {
        Ok(self.graph.apply(Peak(self.sequence_axis()?), &[self.dense()], Type::dense(Rows::Batch, self.shape())))
    }
}
