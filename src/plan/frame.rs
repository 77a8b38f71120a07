//! Where values are during a run, and the view of them that one step gets.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use super::Step;
use crate::diag::{Error, Result};
use crate::graph::{Call, Context, Op, Rows, Type, Value};
use crate::kernels::{Buffer, Region};
use crate::minibatch::Stream;

/// Each seat's part of a transient value starts at a multiple of this many elements: two cache lines.
const SEAT_UNIT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Slot(usize),
    Held(usize),
    Sparse(usize),
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub place: Place,
    pub ty: Type,
    pub width: usize,
    /// Whether it is needed only within one window. Each window then reuses its thread's same, warm, rows.
    pub is_transient: bool,
    /// Whether it outlasts a run, and has an edition.
    pub is_steady: bool,
}

/// The memory of a run. Plans that take turns may share one, and each overwrites what the last left.
#[derive(Default)]
pub struct Workspace {
    pub context: Context,
    pub(super) slots: Vec<Option<Buffer>>,
    /// Each with its edition.
    pub(super) held: Vec<(Buffer, u64)>,
    pub(super) sparse: Vec<Arc<Stream>>,
    /// While a stage runs in windows: how many at once, and the most rows of one.
    pub(super) seating: Option<(usize, usize)>,
}

impl Workspace {
    /// How many numbers the slots have room for.
    pub fn numbers(&self) -> usize {
        self.slots.iter().flatten().map(Buffer::len).sum()
    }

    /// Frees the slots, which the next run grows again.
    pub fn release(&mut self) {
        self.slots.fill(None);
    }

    #[inline]
    pub(super) fn seats(&self) -> usize {
        self.seating.map_or(1, |(seats, _)| seats)
    }

    /// Whether a slot has to grow before it can take `operand`.
    pub(super) fn lacks_room(&self, operand: &Operand) -> bool {
        matches!(operand.place, Place::Slot(slot) if self.slots[slot].as_ref().is_none_or(|buffer| buffer.len() < self.length(operand)))
    }

    /// Grows with some to spare, since the next minibatch may have a few more steps.
    pub(super) fn grow(&mut self, operand: &Operand, dtype: DType, device: &Device) -> Result<()> {
        if let Place::Slot(slot) = operand.place {
            let spare = if matches!(operand.ty.rows, Rows::Steps(_)) { self.length(operand) / 8 } else { 0 };
            self.slots[slot] = None;
            let advise = |mut error: Error| {
                let (sequences, held) =
                    (self.context.sequences(), self.slots.iter().flatten().map(Buffer::len).sum::<usize>());
                let hint = format!(
                    "this minibatch of {sequences} already takes {} MiB: try {} or fewer, with `training.accumulate`",
                    (held * dtype.size_in_bytes()) >> 20,
                    sequences.div_ceil(2)
                );
                error.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.hint = Some(hint.clone()));
                error
            };
            self.slots[slot] =
                Some(Buffer::zeros(self.length(operand).saturating_add(spare), dtype, device).map_err(advise)?);
        }
        Ok(())
    }

    fn length(&self, operand: &Operand) -> usize {
        match self.seating.filter(|_| operand.is_transient) {
            Some((seats, rows)) => {
                rows.saturating_mul(operand.width).saturating_add(2 * SEAT_UNIT).saturating_mul(seats)
            }
            None => self.context.row_count(operand.ty.rows).saturating_mul(operand.width),
        }
    }

    #[inline]
    pub(super) fn buffer(&self, operand: &Operand) -> &Buffer {
        match operand.place {
            Place::Slot(slot) => self.slots[slot].as_ref().expect("a slot gets memory before its first step"),
            Place::Held(index) => &self.held[index].0,
            Place::Sparse(_) => unreachable!("sparse values have no buffer"),
        }
    }

    pub fn edition(&self, operand: &Operand) -> Option<u64> {
        match operand.place {
            Place::Held(index) if operand.is_steady => Some(self.held[index].1),
            _ => None,
        }
    }

    /// Gives the results of a steady step the edition that follows from its inputs, and returns that.
    pub(super) fn pass_on_edition(&mut self, step: &Step) -> Option<u64> {
        let inputs = step.results.first()?.is_steady.then_some(&step.inputs)?;
        let edition = inputs.iter().filter_map(|input| self.edition(input)).fold(0, u64::wrapping_add);
        for result in &step.results {
            if let Place::Held(index) = result.place {
                self.held[index].1 = edition;
            }
        }
        Some(edition)
    }

    pub(super) fn stream(&self, operand: &Operand) -> &Arc<Stream> {
        let Place::Sparse(index) = operand.place else { unreachable!("dense values have no stream") };
        &self.sparse[index]
    }

    /// A view of the given rows.
    pub(super) fn tensor(&self, operand: &Operand, rows: Range<usize>) -> Result<Tensor> {
        let elements =
            self.buffer(operand).tensor().narrow(0, rows.start * operand.width, rows.len() * operand.width)?;
        Ok(elements.reshape([&[rows.len()], &operand.ty.shape[..]].concat())?)
    }

    pub(super) fn whole(&self, operand: &Operand) -> Result<Tensor> {
        self.tensor(operand, 0..self.context.row_count(operand.ty.rows))
    }
}

/// The rows that a step works on: a time step of a recurrence, or a band.
#[derive(Clone)]
pub struct Window {
    pub rows: Range<usize>,
    /// Those that are likely to come next.
    pub next: Range<usize>,
    /// The share of all rows that it belongs to, and its number within that share.
    pub share: usize,
    pub turn: usize,
    /// Whose part of the transient values it uses.
    pub seat: usize,
}

impl Window {
    /// The windows of a share, after which the rows `then` come.
    pub fn each(
        rows: impl Iterator<Item = Range<usize>>,
        share: usize,
        then: Range<usize>,
    ) -> impl Iterator<Item = Self> {
        let mut rows = rows.peekable();
        (0..).map_while(move |turn| {
            Some(Self { rows: rows.next()?, next: rows.peek().unwrap_or(&then).clone(), share, turn, seat: 0 })
        })
    }
}

pub struct Frame<'a> {
    pub step: &'a Step,
    pub workspace: &'a Workspace,
    pub window: Option<Window>,
}

impl<'a> Frame<'a> {
    pub fn context(&self) -> &'a Context {
        &self.workspace.context
    }

    /// The rows of this kind that the step works on.
    #[inline]
    pub fn rows(&self, rows: Rows) -> Range<usize> {
        match &self.window {
            Some(window) if rows != Rows::One => window.rows.clone(),
            _ => 0..self.context().row_count(rows),
        }
    }

    /// Where those rows of an operand are kept.
    #[inline]
    fn kept_rows(&self, operand: &Operand) -> Range<usize> {
        match &self.window {
            Some(window) if operand.is_transient => 0..window.rows.len(),
            _ => self.rows(operand.ty.rows),
        }
    }

    /// The buffer of an operand, with the elements that the step works on.
    #[inline]
    pub fn elements(&self, operand: &Operand) -> (&'a Buffer, Range<usize>) {
        let (rows, buffer) = (self.kept_rows(operand), self.workspace.buffer(operand));
        // A slot holds values of several widths in turn, so seats divide the slot and not the value.
        let start = match &self.window {
            Some(window) if operand.is_transient && window.seat > 0 => {
                buffer.len() / self.workspace.seats() / SEAT_UNIT * SEAT_UNIT * window.seat
            }
            _ => rows.start * operand.width,
        };
        (buffer, start..start + rows.len() * operand.width)
    }

    #[inline]
    pub fn region(&self, operand: &Operand) -> Region<'a> {
        let (buffer, elements) = self.elements(operand);
        buffer.region().part(elements)
    }

    #[inline]
    pub fn input(&self, index: usize) -> Region<'a> {
        self.region(&self.step.inputs[index])
    }

    #[inline]
    pub fn result(&self, index: usize) -> Region<'a> {
        self.region(&self.step.results[index])
    }

    /// The same step with all rows in view, as a delay needs.
    pub fn unwindowed(&self) -> Self {
        Self { window: None, ..*self }
    }

    /// The last input, which is sparse, with the rows that the step works on.
    pub fn sparse(&self) -> (&'a Stream, Range<usize>) {
        let operand = &self.step.inputs[self.step.inputs.len() - 1];
        (self.workspace.stream(operand), self.rows(operand.ty.rows))
    }

    /// Runs the step on candle's own ops, and stores its dense results. A sparse one is returned.
    pub(super) fn run_portably(&self, op: &dyn Op, dtype: DType, device: &Device) -> Result<Option<Arc<Stream>>> {
        let source = if op.delay().is_some() { &self.unwindowed() } else { self };
        let value = |operand: &Operand| {
            let rows = source.kept_rows(operand);
            if !operand.ty.sparse {
                return self.workspace.tensor(operand, rows).map(Value::Dense);
            }
            let mut stream = Stream::default();
            stream.take_sparse_rows(self.workspace.stream(operand), rows.map(Some));
            Ok(Value::Sparse(Arc::new(stream)))
        };
        let inputs = self.step.inputs.iter().map(value).collect::<Result<_>>()?;
        let call = Call {
            inputs,
            result: &self.step.results[0].ty,
            rows: self.rows(self.step.task.rows),
            context: self.context(),
            dtype,
            device,
        };
        if call.rows.is_empty() && self.step.results.len() == 1 && !call.result.sparse {
            return Ok(None);
        }
        let values = op.run(&call)?;
        for (operand, &position) in self.step.results.iter().zip(&self.step.task.positions) {
            match &values[position] {
                Value::Sparse(stream) => return Ok(Some(stream.clone())),
                Value::Dense(tensor) => {
                    let (buffer, elements) = self.elements(operand);
                    assert_eq!(tensor.elem_count(), elements.len(), "{op:?} gave a result of the wrong size");
                    buffer.write(elements.start, tensor)?;
                }
            }
        }
        Ok(None)
    }
}
