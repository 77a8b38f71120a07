//! Exchanges between workers, as steps of a plan. They are added after autodiff, and so have no gradient.
//!
//! A bucket is sent as soon as its values are there, and only settling waits. Those two give a token, whose value means
//! nothing: it keeps the steps in order.

use std::fmt;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use super::no_gradient;
use crate::diag::Result;
use crate::graph::{Call, Context, Gradients, Op, Site, Type, Value};
use crate::kernels::exchange::Real;
use crate::minibatch::Stream;
use crate::workers::{Bucket, RowBucket, Team};

#[derive(Clone)]
pub enum Cargo {
    /// Of this worker's part of each value.
    Dense(Arc<Bucket>),
    /// Of (rows, x), as for [`super::Sparse::AddToTable`].
    Rows(Arc<RowBucket>),
}

#[derive(Clone)]
pub enum Leg {
    Send(Cargo),
    /// Waits for these, of tokens.
    Settle(Vec<Cargo>),
    /// One member of a bucket, of (token).
    Collect(Arc<Bucket>, usize),
    /// The table with all workers' rows added, of (table, token).
    AddRows(Arc<RowBucket>),
    /// The same value, of (value, token).
    Hold,
}

#[derive(Clone)]
pub struct Exchange {
    pub team: Team,
    pub leg: Leg,
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.leg {
            Leg::Send(_) => "Send to the workers",
            Leg::Settle(_) => "Wait for the workers",
            Leg::Collect(..) | Leg::AddRows(_) => "Sum over the workers",
            Leg::Hold => "Hold for the workers",
        })
    }
}

impl Exchange {
    /// How many of the first of `inputs` operands are sent.
    pub fn sent_operands(&self, inputs: usize) -> usize {
        match self.leg {
            Leg::Send(Cargo::Dense(_)) => inputs,
            Leg::Send(Cargo::Rows(_)) => 1,
            _ => 0,
        }
    }

    /// Takes the sent operands and the sparse one. An op that works in place finds its first operand in `result`.
    pub fn perform<T: Real>(
        &self,
        context: &Context,
        sent: &[&[T]],
        x: Option<&Stream>,
        result: &mut [T],
    ) -> Result<()> {
        let has_samples = context.sequences() > 0;
        self.team.timed(|| {
            match &self.leg {
                Leg::Send(Cargo::Dense(bucket)) => bucket.send(has_samples.then_some(sent)),
                Leg::Send(Cargo::Rows(bucket)) => bucket.send(x.filter(|_| has_samples).map(|x| (sent[0], x)))?,
                Leg::Settle(all) => all.iter().try_for_each(|cargo| match cargo {
                    Cargo::Dense(bucket) => bucket.wait(),
                    Cargo::Rows(bucket) => bucket.wait(),
                })?,
                Leg::Collect(bucket, member) => bucket.read(*member, result),
                Leg::AddRows(bucket) => bucket.add_to(result),
                Leg::Hold => {}
            }
            Ok(())
        })
    }

    fn run_on_host<T: Real>(&self, call: &Call) -> Result<Tensor> {
        let host = |input: usize| match call.dense(input) {
            empty if empty.elem_count() == 0 => Ok(Vec::new()),
            tensor => tensor.flatten_all()?.to_vec1::<T>(),
        };
        let sent: Vec<Vec<T>> = (0..self.sent_operands(call.inputs.len())).map(host).collect::<Result<_, _>>()?;
        let x = matches!(self.leg, Leg::Send(Cargo::Rows(_))).then(|| call.sparse(1));
        let mut result = if self.works_in_place() { host(0)? } else { vec![T::zero(); call.result.width()] };
        self.perform(call.context, &sent.iter().map(Vec::as_slice).collect::<Vec<_>>(), x, &mut result)?;
        Ok(Tensor::from_vec(result, call.result.width(), &Device::Cpu)?)
    }
}

impl Op for Exchange {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let result = match (&self.leg, call.dtype) {
            (Leg::Hold, _) => call.dense(0).clone(),
            (_, DType::F64) => self.run_on_host::<f64>(call)?,
            _ => self.run_on_host::<f32>(call)?,
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        no_gradient("an exchange between workers")
    }

    fn is_rowwise(&self) -> bool {
        false
    }

    fn works_in_place(&self) -> bool {
        matches!(self.leg, Leg::AddRows(_) | Leg::Hold)
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        0
    }
}
