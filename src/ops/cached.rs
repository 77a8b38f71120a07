//! Attention for sequences that grow a step at a time: [`Keep`] adds keys and values to a cache, and [`Recall`] attends
//! to them. Unlike other ops they have state. A *lane* is one sequence's part of it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use candle_core::Tensor;

use super::attention::softmax;
use super::no_gradient;
use crate::diag::{Result, locked};
use crate::graph::{Call, Gradients, Op, Site, Type, Value, Var};
use crate::kernels::History;

/// A back end uses one form or the other.
#[derive(Clone, Default)]
pub struct Lane {
    pub history: History,
    /// The keys and the values, as `[2, steps, width]`.
    tensor: Option<Tensor>,
}

/// Clones share the lanes.
#[derive(Clone)]
pub struct Cache {
    pub heads: usize,
    lanes: Arc<Mutex<Vec<Lane>>>,
}

impl Cache {
    pub fn new(heads: usize, lanes: usize) -> Self {
        Self { heads, lanes: Arc::new(Mutex::new(vec![Lane::default(); lanes])) }
    }

    pub fn lanes(&self) -> MutexGuard<'_, Vec<Lane>> {
        locked(&self.lanes)
    }

    /// Appends each row to the lane that `lanes` names for it. The result only says that this is done.
    pub fn keep<'g>(&self, lanes: Var<'g>, keys: Var<'g>, values: Var<'g>) -> Var<'g> {
        lanes.graph.apply(Keep(self.clone()), &[lanes, keys, values], Type::scalar())
    }

    /// Each query sees the first `steps` of its lane at most, once `kept` is done.
    pub fn recall<'g>(&self, lanes: Var<'g>, steps: Var<'g>, queries: Var<'g>, kept: Var<'g>) -> Var<'g> {
        lanes.graph.apply(Recall(self.clone()), &[lanes, steps, queries, kept], queries.ty())
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} heads", self.heads)
    }
}

#[derive(Clone, Debug)]
pub struct Keep(pub Cache);

#[derive(Clone, Debug)]
pub struct Recall(pub Cache);

impl Op for Keep {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let mut rows = BTreeMap::<usize, Vec<u32>>::new();
        (0..).zip(call.host(0)?).for_each(|(row, lane)| rows.entry(lane as usize).or_default().push(row));
        let mut lanes = self.0.lanes();
        for (lane, rows) in rows {
            let rows = call.indices(rows)?;
            let new =
                Tensor::stack(&[call.dense(1).index_select(&rows, 0)?, call.dense(2).index_select(&rows, 0)?], 0)?;
            let both: Vec<Tensor> = lanes[lane].tensor.take().into_iter().chain([new]).collect();
            lanes[lane].tensor = Some(Tensor::cat(&both, 1)?);
        }
        Ok(vec![call.zeros(&[1])?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        no_gradient("a cache")
    }

    fn is_rowwise(&self) -> bool {
        false
    }
}

impl Op for Recall {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let (lanes, heads, width) = (self.0.lanes(), self.0.heads, call.result.width());
        let attend = |(row, (lane, steps)): (usize, (f64, f64))| {
            let Some(kept) = &lanes[lane as usize].tensor else { return call.zeros(&[width]) };
            let seen = kept.narrow(1, 0, kept.dim(1)?.min(steps as usize))?;
            let seen = seen.reshape((2, (), heads, width / heads))?.transpose(1, 2)?.contiguous()?;
            let query = call.dense(2).get(row)?.reshape((heads, 1, ()))?;
            let scores = (query.matmul(&seen.get(0)?.t()?)? * (heads as f64 / width as f64).sqrt())?;
            Ok(softmax(&scores)?.matmul(&seen.get(1)?)?.flatten_all()?)
        };
        let rows = call.host(0)?.into_iter().zip(call.host(1)?).enumerate().map(attend);
        Ok(vec![Tensor::stack(&rows.collect::<Result<Vec<_>>>()?, 0)?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        no_gradient("a cache")
    }

    fn is_rowwise(&self) -> bool {
        false
    }
}
