//! Moves a minibatch into a workspace, and results out of it. Outside, rows always go sequence by sequence.

use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use super::frame::{Operand, Place, Workspace};
use super::{Backend, Plan};
use crate::diag::{Result, bail};
use crate::graph::{Rows, Type};
use crate::minibatch::{Minibatch, Stream, Values};

impl Plan {
    /// Sets the context from the minibatch, after checking that it fits the inputs.
    pub(super) fn lay_out(&self, minibatch: &Minibatch, workspace: &mut Workspace) -> Result<()> {
        let context = &mut workspace.context;
        if minibatch.streams.len() != self.feeds.len() || minibatch.draws.len() != minibatch.sequences() {
            bail!("the minibatch needs {} streams, and a draw for each id", self.feeds.len());
        }
        context.draws.clone_from(&minibatch.draws);
        context.continues.clone_from(&minibatch.continues);
        context.layouts.resize_with(self.axis_count.max(context.layouts.len()), Default::default);
        for (index, ((name, operand), stream)) in self.feeds.iter().zip(&minibatch.streams).enumerate() {
            if let Rows::Steps(axis) = operand.ty.rows {
                match self.feeds[..index].iter().find(|(_, other)| other.ty.rows == operand.ty.rows) {
                    None if stream.lengths.len() != minibatch.sequences() => {
                        bail!("the stream for `{name}` needs a length for each id")
                    }
                    None => context.layouts[axis.0].arrange(&stream.lengths, self.by_time),
                    Some((other, _)) if context.layout(axis).lengths() != stream.lengths => {
                        bail!("`{name}` and `{other}` share a sequence axis, but their sequences differ in length")
                    }
                    Some(_) => {}
                }
            }
            if !fits(stream, operand, context.row_count(operand.ty.rows), self.dtype) {
                bail!(
                    "the stream for `{name}` does not fit its input's shape {:?}, sparsity or precision",
                    operand.ty.shape
                );
            }
        }
        Ok(())
    }

    pub(super) fn feed(
        &mut self,
        minibatch: &Minibatch,
        workspace: &mut Workspace,
        backend: &mut dyn Backend,
    ) -> Result<()> {
        for ((_, operand), stream) in self.feeds.iter().zip(&minibatch.streams) {
            let rows = workspace.context.row_count(operand.ty.rows);
            self.order.clear();
            if let (Rows::Steps(axis), true) = (operand.ty.rows, self.by_time) {
                self.order.resize(rows, 0);
                (0..).zip(workspace.context.layout(axis).in_order()).for_each(|(source, row)| self.order[row] = source);
            }
            if let Place::Sparse(index) = operand.place {
                if self.order.is_empty() {
                    Arc::make_mut(&mut workspace.sparse[index]).copy_rows_from(stream);
                    continue;
                }
                let sources = self.order.iter().map(|&source| Some(source as usize));
                Arc::make_mut(&mut workspace.sparse[index]).take_sparse_rows(stream, sources);
                continue;
            }
            if workspace.lacks_room(operand) {
                backend.flush()?;
                workspace.grow(operand, self.dtype, backend.device())?;
            }
            backend.upload(workspace.buffer(operand), &stream.values, operand.width, &self.order)?;
        }
        Ok(())
    }

    /// The wanted value number `index` of the last run, which is dense.
    pub fn fetch(&self, index: usize, workspace: &Workspace) -> Result<(&Type, Stream)> {
        let operand = &self.wanted[index];
        let mut tensor = workspace.whole(operand)?.to_device(&Device::Cpu)?;
        let mut lengths = Vec::new();
        if let Rows::Steps(axis) = operand.ty.rows {
            let layout = workspace.context.layout(axis);
            lengths.extend(layout.lengths());
            if layout.is_by_time() && layout.row_count() > 0 {
                tensor = tensor
                    .index_select(&Tensor::from_iter(layout.in_order().map(|row| row as u32), &Device::Cpu)?, 0)?;
            }
        }
        let flat = tensor.flatten_all()?;
        let values = if self.dtype == DType::F64 { Values::F64(flat.to_vec1()?) } else { Values::F32(flat.to_vec1()?) };
        Ok((&operand.ty, Stream { values, pattern: None, lengths }))
    }

    /// Has the wanted value number `index`, which has no dynamic axes, appended to `numbers`: see [`Backend::post`].
    pub fn post(
        &self,
        index: usize,
        workspace: &Workspace,
        backend: &mut dyn Backend,
        numbers: &mut Vec<f64>,
    ) -> Result<()> {
        backend.post(workspace.buffer(&self.wanted[index]), self.wanted[index].width, numbers)
    }
}

fn fits(stream: &Stream, operand: &Operand, rows: usize, dtype: DType) -> bool {
    let has_size = match &stream.pattern {
        None => !operand.ty.sparse && stream.values.len() == rows * operand.width,
        Some(pattern) => {
            let is_whole = pattern.starts.len() == rows + 1
                && pattern.starts.is_sorted()
                && pattern.starts[rows] as usize == pattern.indices.len();
            let largest = pattern.indices.iter().fold(0, |largest, &index| index.max(largest));
            operand.ty.sparse
                && is_whole
                && stream.values.len() == pattern.indices.len()
                && (largest as usize) < operand.width
        }
    };
    has_size && matches!(stream.values, Values::F64(_)) == (dtype == DType::F64)
}
