//! What a primitive must provide. Its shape rule is the function that adds it to a graph.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use super::{Context, Rows, Type, Var};
use crate::diag::Result;
use crate::minibatch::Stream;

/// One for each input, and `None` where it is zero. A gradient may still have the axes that its input was broadcast over.
pub type Gradients<'g> = Vec<Option<Var<'g>>>;

pub trait Op: Any + Debug + Send + Sync {
    /// Computes the results with candle's own ops: the reference for every tuned kernel.
    fn run(&self, call: &Call) -> Result<Vec<Value>>;

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>>;

    /// Whether each row of the result needs only the same row of each input that has rows. Only such ops, and delays,
    /// can stand inside a recurrence.
    fn is_rowwise(&self) -> bool {
        true
    }

    /// How many steps back this looks in its input, or ahead if negative.
    fn delay(&self) -> Option<isize> {
        None
    }

    /// Whether the result may take the memory of the first input.
    fn works_in_place(&self) -> bool {
        false
    }

    /// The run-time size that is built into this op's static shapes: the longest sequence, or the batch size.
    fn assumes(&self) -> Option<(Rows, usize)> {
        None
    }

    /// Floating-point operations for one row.
    fn flops(&self, _inputs: &[Type], result: &Type) -> usize {
        result.width()
    }
}

/// A node whose gradient is wanted.
pub struct Site<'g> {
    pub inputs: Vec<Var<'g>>,
    pub result: Var<'g>,
    /// The gradient of the result.
    pub upstream: Var<'g>,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Its shape is the row count followed by the static shape.
    Dense(Tensor),
    Sparse(Arc<Stream>),
}

/// The operands of one portable run.
pub struct Call<'a> {
    pub inputs: Vec<Value>,
    /// The type of the first result.
    pub result: &'a Type,
    /// The rows of the result to compute: all, or inside a recurrence those of one time step.
    pub rows: Range<usize>,
    pub context: &'a Context,
    pub dtype: DType,
    pub device: &'a Device,
}

impl Call<'_> {
    pub fn dense(&self, input: usize) -> &Tensor {
        match &self.inputs[input] {
            Value::Dense(tensor) => tensor,
            Value::Sparse(_) => unreachable!("shape rules make such operands dense"),
        }
    }

    pub fn sparse(&self, input: usize) -> &Stream {
        match &self.inputs[input] {
            Value::Sparse(stream) => stream,
            Value::Dense(_) => unreachable!("shape rules demand a sparse operand here"),
        }
    }

    /// The elements of a dense input, on the host.
    pub fn host(&self, input: usize) -> Result<Vec<f64>> {
        if self.dense(input).elem_count() == 0 {
            return Ok(Vec::new());
        }
        Ok(self.dense(input).flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
    }

    /// The full shape of the first result, rows included.
    pub fn dims(&self) -> Vec<usize> {
        [&[self.rows.len()], &self.result.shape[..]].concat()
    }

    pub fn tensor(&self, values: Vec<f64>) -> Result<Tensor> {
        let length = values.len();
        Ok(Tensor::from_vec(values, length, &Device::Cpu)?.to_dtype(self.dtype)?.to_device(self.device)?)
    }

    pub fn indices(&self, indices: impl IntoIterator<Item = u32>) -> Result<Tensor> {
        Ok(Tensor::from_iter(indices, self.device)?)
    }

    pub fn zeros(&self, dims: &[usize]) -> Result<Tensor> {
        Ok(Tensor::zeros(dims, self.dtype, self.device)?)
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Dense(tensor)
    }
}
