//! Random values as a function of (seed, the sample's place in the run, step, index), so that runs replay exactly.

use crate::diag::Result;
use crate::graph::{Call, Context, Gradients, Graph, Op, Rows, Site, Type, Value, Var};
use crate::kernels::{Func, Library, uniform};
use crate::seed::Seed;

/// Uniform values strictly between 0 and 1.
#[derive(Clone, Copy, Debug)]
pub struct Random(Seed);

impl Random {
    /// What the values of one row derive from. A value without dynamic axes is drawn once for each minibatch.
    pub fn key(&self, context: &Context, rows: Rows, row: usize) -> u64 {
        let (sequence, step) = context.cell(rows, row);
        let draw = if rows == Rows::One { context.first_draw() } else { context.draws[sequence] };
        self.key_at(draw, step)
    }

    /// The same, for this step of the sequence that has this draw.
    pub fn key_at(&self, draw: u64, step: usize) -> u64 {
        self.0.numbered(draw).numbered(step as u64).0
    }
}

impl Op for Random {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let ty = call.result;
        let keys = call.rows.clone().map(|row| self.key(call.context, ty.rows, row));
        let values = keys.flat_map(|key| (0..ty.width()).map(move |index| f64::from(uniform(key, index as u32))));
        Ok(vec![call.tensor(values.collect())?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        Ok(Vec::new())
    }
}

impl Graph {
    pub fn uniform(&self, seed: Seed, ty: &Type) -> Var<'_> {
        self.apply(Random(seed), &[], Type::dense(ty.rows, ty.shape.clone()))
    }

    /// Standard normal values, by the transform of Box and Muller.
    pub fn normal(&self, seed: Seed, ty: &Type) -> Var<'_> {
        let radius = (self.uniform(seed.numbered(0), ty).log() * -2.0).sqrt();
        radius * (self.uniform(seed.numbered(1), ty) * std::f64::consts::TAU).unary(Func::Library(&Library::COS))
    }
}
