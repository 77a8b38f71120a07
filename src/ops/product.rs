//! Dense matrix products, in the three forms that are closed under differentiation.

use candle_core::Tensor;

use super::{align_rows, no_gradient};
use crate::diag::{Result, bail};
use crate::dtype::DType;
use crate::graph::{Call, Gradients, Op, Rows, Site, Type, Value, Var};
use crate::kernels::{Func, Half};

#[derive(Clone, Copy, Debug)]
pub enum Product {
    /// `x […, k]` times one matrix `[k, n]` for all rows, or `[n, k]` if it is `transposed`.
    Shared { transposed: bool },
    /// `xᵀ y` for `x […, k]` and `y […, n]`, summed over all rows and leading axes: the gradient of a shared matrix.
    Outer,
    /// For each row, its own matrix times its own matrix.
    Batched { transpose_left: bool, transpose_right: bool },
}

/// All leading axes as one.
fn as_matrix(tensor: &Tensor) -> Result<Tensor> {
    let columns = tensor.dims()[tensor.rank() - 1];
    Ok(tensor.reshape((tensor.elem_count() / columns, columns))?)
}

impl Op for Product {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let (left, right) = (call.dense(0), call.dense(1));
        let flipped = |tensor: &Tensor, flip: bool| if flip { tensor.t() } else { Ok(tensor.clone()) };
        let result = match *self {
            _ if left.elem_count() == 0 => call.zeros(&call.dims())?,
            Self::Shared { transposed } => as_matrix(left)?.matmul(&flipped(&as_matrix(right)?, transposed)?)?,
            Self::Outer => as_matrix(left)?.t()?.matmul(&as_matrix(right)?)?,
            Self::Batched { transpose_left, transpose_right } => {
                flipped(left, transpose_left)?.contiguous()?.matmul(&flipped(right, transpose_right)?.contiguous()?)?
            }
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let (left, right, up) = (at.inputs[0], at.inputs[1], at.upstream);
        let both = match *self {
            Self::Shared { transposed } => {
                let of_matrix = if transposed { up.outer(left) } else { left.outer(up) };
                [up.shared(right, !transposed), of_matrix]
            }
            Self::Batched { transpose_left: flip_left, transpose_right: flip_right } => [
                if flip_left { right.batched(flip_right, up, true) } else { up.batched(false, right, !flip_right) },
                if flip_right { up.batched(true, left, flip_left) } else { left.batched(!flip_left, up, false) },
            ],
            Self::Outer => return no_gradient("the gradient of a product"),
        };
        Ok(both.map(Some).into())
    }

    fn flops(&self, inputs: &[Type], result: &Type) -> usize {
        let inner = match self {
            Self::Outer => return inputs[0].width().saturating_mul(2 * result.shape[1]),
            Self::Batched { transpose_left: true, .. } => inputs[0].shape[0],
            _ => inputs[0].shape[inputs[0].shape.len() - 1],
        };
        result.width().saturating_mul(2 * inner)
    }
}

/// The format that products round to.
pub fn half_of(dtype: DType) -> Option<Half> {
    match dtype {
        DType::Bf16 => Some(Half::Bf16),
        DType::F16 => Some(Half::F16),
        DType::F32 | DType::F64 => None,
    }
}

impl<'g> Var<'g> {
    /// Rounds to the graph's half-precision format, if it has one. Products do so to their operands and results.
    pub fn rounded(self) -> Self {
        half_of(self.graph.dtype).map_or(self, |half| self.unary(Func::Round(half)))
    }

    /// `[…, k]` times the matrix `[k, n]`, or `[n, k]` if it is `transposed`. Either may have dynamic axes.
    pub fn times(self, matrix: Self, transposed: bool) -> Result<Self> {
        let (mut shape, matrix) = (self.shape(), matrix.dense());
        let [inner, outer] = [transposed, !transposed].map(|second| matrix.shape()[usize::from(second)]);
        if shape.pop() != Some(inner) {
            bail!("the shapes {:?} and {:?} cannot be multiplied", self.shape(), matrix.shape());
        }
        shape.push(outer);
        if matrix.rows() != Rows::One {
            let (rows, operands) = align_rows(&[self.dense(), matrix])?;
            let left = operands[0].on_rows(rows)?.with_shape(&[self.width() / inner, inner]);
            return Ok(left.rounded().batched(false, operands[1].rounded(), transposed).rounded().with_shape(&shape));
        }
        if self.is_sparse() {
            return Ok(self.look_up(if transposed { matrix.transpose(&[1, 0]) } else { matrix }));
        }
        if let Some(product) = (!transposed).then(|| self.times_while_sparse(matrix)).flatten() {
            return product;
        }
        if let Some((table, words)) = self.repeated_embedding() {
            return Ok(words.look_up(table.times(matrix, transposed)?));
        }
        Ok(self.rounded().shared(matrix.rounded(), transposed).rounded())
    }

    fn shared(self, matrix: Self, transposed: bool) -> Self {
        let mut ty = self.ty();
        ty.shape[self.rank() - 1] = matrix.shape()[usize::from(!transposed)];
        self.graph.apply(Product::Shared { transposed }, &[self, matrix], ty)
    }

    pub fn outer(self, other: Self) -> Self {
        let shape = [self, other].map(|operand| operand.shape()[operand.rank() - 1]);
        self.graph.apply(Product::Outer, &[self, other], Type::dense(Rows::One, shape))
    }

    fn batched(self, transpose_left: bool, right: Self, transpose_right: bool) -> Self {
        let shape = [self.shape()[usize::from(transpose_left)], right.shape()[usize::from(!transpose_right)]];
        self.graph.apply(
            Product::Batched { transpose_left, transpose_right },
            &[self, right],
            Type::dense(self.rows(), shape),
        )
    }
}
