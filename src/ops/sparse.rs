//! What can be done with sparse rows without making them dense. The sparse operand is always the last.

use std::sync::Arc;

use candle_core::Tensor;

use super::align_rows;
use crate::diag::{Result, bail};
use crate::graph::{Call, Gradients, Op, Rows, Site, Type, Value, Var};
use crate::minibatch::{Pattern, Stream, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sparse {
    /// `x · table`, of (table, x).
    LookUp,
    /// `table + xᵀ · rows`, of (table, rows, x). It touches only the table rows that `x` names.
    AddToTable,
    /// The dot product of each row, of (dense, x).
    Dot,
    /// `dense + scale · x` with a scale for each row, of (dense, scale, x).
    AddScaled,
    /// The index of each row's first largest value, or 0 if none is positive, of (x).
    Argmax,
}

/// The entries of a sparse operand, each with its row and column in a matrix of `columns`.
struct Entries {
    rows: Tensor,
    columns: Tensor,
    cells: Tensor,
    values: Tensor,
}

impl Entries {
    fn new(call: &Call, stream: &Stream, columns: usize, rows_per_sample: usize) -> Result<Self> {
        let row_cells =
            |row: usize| stream.sparse_row(row).map(move |(index, _)| row * rows_per_sample * columns + index);
        let cells: Vec<usize> = (0..stream.sparse_row_count()).flat_map(row_cells).collect();
        Ok(Self {
            rows: call.indices(cells.iter().map(|cell| (cell / columns) as u32))?,
            columns: call.indices(cells.iter().map(|cell| (cell % columns) as u32))?,
            cells: Tensor::from_iter(cells.iter().map(|&cell| cell as i64), call.device)?,
            values: call.tensor(stream.values.to_f64())?.unsqueeze(1)?,
        })
    }

    /// `base` with the rows `from` of `source`, times the values, added to its rows `to`.
    fn transfer(&self, source: &Tensor, from: &Tensor, base: &Tensor, to: &Tensor, width: usize) -> Result<Tensor> {
        let matrix = |tensor: &Tensor| tensor.reshape((tensor.elem_count() / width, width));
        if self.values.elem_count() == 0 {
            return Ok(base.clone());
        }
        Ok(matrix(base)?.force_contiguous()?.index_add(
            to,
            &matrix(source)?.index_select(from, 0)?.broadcast_mul(&self.values)?,
            0,
        )?)
    }
}

impl Op for Sparse {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let x = call.sparse(call.inputs.len() - 1);
        let rows = 0..x.sparse_row_count();
        let result = match self {
            Self::LookUp | Self::AddToTable => {
                let (_, length, width) = call.dense(0).dims3()?;
                let spread = if *self == Self::LookUp { call.dims() } else { call.dense(1).dims().to_vec() };
                let entries = Entries::new(call, x, length, spread[1..].iter().product::<usize>() / width)?;
                match self {
                    Self::LookUp => entries.transfer(
                        call.dense(0),
                        &entries.columns,
                        &call.zeros(&spread)?,
                        &entries.rows,
                        width,
                    )?,
                    _ => entries.transfer(call.dense(1), &entries.rows, call.dense(0), &entries.columns, width)?,
                }
            }
            Self::Dot | Self::AddScaled => {
                let entries = Entries::new(call, x, call.dense(0).dims()[1..].iter().product(), 1)?;
                match self {
                    Self::Dot => {
                        entries.transfer(call.dense(0), &entries.cells, &call.zeros(&call.dims())?, &entries.rows, 1)?
                    }
                    _ => entries.transfer(call.dense(1), &entries.rows, call.dense(0), &entries.cells, 1)?,
                }
            }
            Self::Argmax => call.tensor(rows.map(|row| x.sparse_argmax(row) as f64).collect())?,
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let (first, x, up) = (at.inputs[0], at.inputs[at.inputs.len() - 1], at.upstream);
        Ok(match self {
            Self::LookUp => vec![Some(first.filled(0.0).add_to_table(up, x))],
            Self::AddToTable => vec![Some(up), Some(x.look_up(up))],
            Self::Dot => vec![Some(first.filled(0.0).add_scaled(up, x)?)],
            Self::AddScaled => vec![Some(up), Some(up.dot(x)?)],
            Self::Argmax => vec![],
        })
    }

    fn works_in_place(&self) -> bool {
        matches!(self, Self::AddToTable | Self::AddScaled)
    }

    /// For rows of one entry, since a plan does not know how many they will hold.
    fn flops(&self, inputs: &[Type], result: &Type) -> usize {
        match self {
            Self::LookUp => 2 * result.width(),
            Self::AddToTable => 2 * inputs[1].width(),
            Self::Dot | Self::AddScaled | Self::Argmax => 2,
        }
    }
}

/// Sparse one-hot rows with this many classes, from their indices.
#[derive(Debug)]
pub struct OneHot(usize);

impl Op for OneHot {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let (classes, per_row) = (call.host(0)?, call.result.width() / self.0);
        let mut pattern = Pattern { starts: vec![0], indices: Vec::new() };
        for row in classes.chunks(per_row) {
            let valid = row.iter().enumerate().filter(|&(_, class)| (0.0..self.0 as f64).contains(class));
            pattern.indices.extend(valid.map(|(at, &class)| (at * self.0 + class as usize) as u32));
            pattern.starts.push(pattern.indices.len() as u32);
        }
        let values = Values::F32(vec![1.0; pattern.indices.len()]);
        Ok(vec![Value::Sparse(Arc::new(Stream { values, pattern: Some(pattern), lengths: Vec::new() }))])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        Ok(Vec::new())
    }
}

impl<'g> Var<'g> {
    pub fn dense(self) -> Self {
        if !self.is_sparse() {
            return self;
        }
        self.graph.defer(self.filled(0.0).add_scaled(self.graph.number(1.0), self), self)
    }

    pub fn one_hot(self, classes: usize) -> Self {
        let shape = [self.shape(), vec![classes]].concat();
        self.graph.apply(OneHot(classes), &[self.dense()], Type { rows: self.rows(), shape, sparse: true })
    }

    /// These sparse rows times `table`.
    pub(super) fn look_up(self, table: Self) -> Self {
        let mut shape = self.shape();
        shape[self.rank() - 1] = table.shape()[1];
        self.graph.apply(Sparse::LookUp, &[table, self], Type::dense(self.rows(), shape))
    }

    pub fn add_to_table(self, rows: Self, x: Self) -> Self {
        self.graph.apply(Sparse::AddToTable, &[self, rows, x], self.ty())
    }

    /// The sum over the static axes of this times the sparse `x`, which keeps them with length 1.
    pub fn dot(self, x: Self) -> Result<Self> {
        let (dense, x) = self.beside(x)?;
        Ok(self.graph.apply(Sparse::Dot, &[dense, x], Type::dense(dense.rows(), vec![1; self.rank()])))
    }

    pub fn add_scaled(self, scale: Self, x: Self) -> Result<Self> {
        let (dense, x) = self.beside(x)?;
        let scale = scale.expand(&Type::dense(dense.rows(), vec![1; self.rank()]))?;
        Ok(self.graph.apply(Sparse::AddScaled, &[dense, scale, x], dense.ty()))
    }

    pub fn sparse_argmax(self) -> Self {
        self.graph.apply(Sparse::Argmax, &[self], Type::dense(self.rows(), vec![1; self.rank()]))
    }

    fn beside(self, x: Self) -> Result<(Self, Self)> {
        let (rows, both) = align_rows(&[self.dense(), x])?;
        if self.width() != x.width() || (x.rows() == Rows::One && rows != Rows::One) {
            bail!("the shapes {:?} and {:?} do not match", self.shape(), x.shape());
        }
        Ok((both[0].on_rows(rows)?, both[1]))
    }
}
