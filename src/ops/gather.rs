//! Indexing by values: whole slices of a shared table, or single elements of each row.

use candle_core::Tensor;

use super::{Meaning, align_rows, no_gradient};
use crate::diag::{Error, Result, bail};
use crate::graph::{Call, Gradients, Op, Rows, Site, Type, Value, Var, elements};

/// Reads `table [outer, length, inner]` at `indices [count]`, giving `[outer, count, inner]`; or, as the adjoint,
/// sums such values back into a table. A table without dynamic axes serves all rows.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub scatters: bool,
    /// Whether the indices are `[outer, count]`, so that each outer index has its own.
    pub per_outer: bool,
}

impl Gather {
    pub fn out_of_range(index: f64, length: usize) -> Error {
        Error::input(format!("the index {index} is out of range for an axis of length {length}"))
    }

    /// For each slice of `inner` elements in the gathered values, lists the slice of the table that it comes from.
    /// Both are given by their rows, outer length and middle length.
    pub fn list_slices(
        self,
        indices: &[f64],
        [rows, outer, count]: [usize; 3],
        [table_rows, _, length]: [usize; 3],
        slices: &mut Vec<u32>,
    ) -> Result<()> {
        check_indices(indices, length)?;
        let lines = if self.per_outer { outer } else { 1 };
        slices.clear();
        for (row, of_row) in (0..rows).zip(indices.chunks(lines * count).cycle()) {
            for (line, of_line) in (0..outer).zip(of_row.chunks(count).cycle()) {
                let first = ((row % table_rows) * outer + line) * length;
                slices.extend(of_line.iter().map(|&index| (first + index as usize) as u32));
            }
        }
        Ok(())
    }

    fn slices(self, call: &Call, gathered: &[usize], table: &[usize]) -> Result<Tensor> {
        let ([gathered, table], mut slices) = ([gathered, table].map(|dims| [dims[0], dims[1], dims[2]]), Vec::new());
        self.list_slices(&call.host(1)?, gathered, table, &mut slices)?;
        call.indices(slices)
    }
}

impl Op for Gather {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let (source, dims) = (call.dense(0), call.dims());
        let slices = |tensor: &Tensor| tensor.reshape((tensor.elem_count() / dims[3], dims[3]));
        let result = match self.scatters {
            true if source.elem_count() == 0 => call.zeros(&dims)?,
            true => slices(&call.zeros(&dims)?)?.index_add(
                &self.slices(call, source.dims(), &dims)?,
                &slices(source)?,
                0,
            )?,
            false => slices(source)?.index_select(&self.slices(call, &dims, source.dims())?, 0)?,
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        if self.scatters {
            return no_gradient("the gradient of `gather`");
        }
        Ok(vec![Some(at.result.graph.apply(
            Self { scatters: true, ..*self },
            &[at.upstream, at.inputs[1]],
            at.inputs[0].ty(),
        ))])
    }
}

fn check_indices(indices: &[f64], length: usize) -> Result<()> {
    let stray = indices.iter().find(|index| !(0.0..length as f64).contains(index));
    stray.map_or(Ok(()), |&index| Err(Gather::out_of_range(index, length)))
}

/// Positions are values like any other, and f32 holds no larger whole numbers exactly.
pub(super) fn check_indexable(length: usize) -> Result<()> {
    const MOST_POSITIONS: usize = 1 << 24;
    if length > MOST_POSITIONS {
        bail!("this needs to number {length} positions, but the limit is {MOST_POSITIONS}");
    }
    Ok(())
}

impl<'g> Var<'g> {
    /// NumPy's `take`: `axis` is replaced by the axes of `indices`.
    pub fn gather(self, indices: Self, axis: usize) -> Result<Self> {
        if axis != 0 || self.rows() != Rows::One || indices.rows() == Rows::One || self.graph.is_for_gpu {
            return self.gather_densely(indices, axis);
        }
        // As a sparse product, an embedding keeps its tuned kernels and its sparse updates.
        let shape = self.shape();
        let (length, each) = (shape[0], &shape[1..]);
        let found = indices.checked_indices(length).one_hot(length).look_up(self.with_shape(&[length, elements(each)]));
        found.reshape(&[&indices.shape(), each].concat())
    }

    /// [`Var::gather`] with no sparse value on the way, since a recurrence cannot make one.
    pub fn gather_densely(self, indices: Self, axis: usize) -> Result<Self> {
        let shape = self.shape();
        let (before, after) = (&shape[..axis], &shape[axis + 1..]);
        let result_shape = [before, &indices.shape(), after].concat();
        self.with_shape(&[elements(before), shape[axis], elements(after)])
            .gathered(indices, indices.width(), false)?
            .reshape(&result_shape)
    }

    pub fn gather_at(self, indices: impl IntoIterator<Item = usize>, axis: usize) -> Result<Self> {
        check_indexable(self.shape()[axis])?;
        let indices: Vec<f64> = indices.into_iter().map(|index| index as f64).collect();
        self.gather(self.graph.table(indices.iter().copied(), &[indices.len()]), axis)
    }

    /// NumPy's `take_along_axis` for the last axis.
    pub fn pick(self, indices: Self) -> Result<Self> {
        let [length, count] = [self, indices].map(|operand| operand.shape()[operand.rank() - 1]);
        self.with_shape(&[self.width() / length, length, 1]).gathered(indices, count, true)?.reshape(&indices.shape())
    }

    fn gathered(self, indices: Self, count: usize, per_outer: bool) -> Result<Self> {
        let (rows, operands) = align_rows(&[self.dense(), indices.dense()])?;
        let mut shape = self.shape();
        shape[1] = count;
        Ok(self.graph.apply(Gather { scatters: false, per_outer }, &operands, Type::dense(rows, shape)))
    }

    fn checked_indices(self, length: usize) -> Self {
        self.graph
            .on_host("gather", &[self], self.ty(), true, move |call| {
                check_indices(&call.inputs[0], length).map(|()| call.inputs[0].clone())
            })
            .meaning(Meaning::Same, &[self])
    }
}
