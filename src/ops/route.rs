//! Every way in which rows move along dynamic axes, as one linear op and its adjoint.
//!
//! A [`Link`] names, for each row on one side (the walker), at most one row on the other (the table). Taking copies table
//! rows to the walker; spilling sums walker rows into the table. Rows with no partner are zero, which makes masks exact.

use std::sync::Arc;

use crate::diag::{Error, Result, bail};
use crate::graph::{Call, Context, Gradients, Op, Rows, Site, Type, Value, Var};
use crate::minibatch::Stream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// To the step this many earlier in the same sequence.
    Shift(isize),
    /// From a step to its sequence.
    Owner,
    /// From a sequence to one of its steps, counted from the end if negative.
    Step(isize),
    /// To the same step on another axis, whose sequences must be as long.
    Same,
    /// To the step that a second operand names.
    Chosen,
    /// To the sample this many later in the minibatch, wrapping around.
    Rotate(usize),
    /// From a step to its cell in a per-sequence table with a first static axis of this length.
    Padded(usize),
    /// From a step to its cell in a table of this length that all sequences share.
    Position(usize),
    /// From a sample to its cell in a table of this length.
    Sample(usize),
    /// From a sequence's first step to the cell, in a table of this length, of the sequence that it continues.
    Continued(usize),
}

impl Link {
    /// The length of the table's first static axis, where that is what the link indexes.
    pub fn cells(self) -> Option<usize> {
        match self {
            Self::Padded(cells) | Self::Position(cells) | Self::Sample(cells) | Self::Continued(cells) => Some(cells),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub link: Link,
    pub walker: Rows,
    pub table: Rows,
    pub spills: bool,
    /// Whether the link's table length is the run-time extent of the walker, built into the graph.
    pub sized_at_run_time: bool,
}

impl Route {
    /// The table row of each of the walker's `rows`. `chosen` is the second operand, where the link has one.
    pub fn partners(
        &self,
        context: &Context,
        rows: std::ops::Range<usize>,
        chosen: &[f64],
        into: &mut Vec<u32>,
    ) -> Result<()> {
        self.check(context)?;
        let order = if matches!(self.link, Link::Rotate(_)) { context.in_order(self.walker) } else { Vec::new() };
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &row)| places[row] = place);
        let layout = |rows: Rows| if let Rows::Steps(axis) = rows { Some(context.layout(axis)) } else { None };
        let table = layout(self.table);
        into.clear();
        into.extend(rows.map(|row| {
            let (sequence, step) = context.cell(self.walker, row);
            let at = |step: isize| table?.row(sequence, step);
            let partner = match self.link {
                Link::Shift(steps) => at((step as isize).saturating_sub(steps)),
                Link::Owner | Link::Sample(_) => Some(sequence),
                Link::Step(step) if step < 0 => table.and_then(|table| at(table.length(sequence) as isize + step)),
                Link::Step(step) => at(step),
                Link::Same => at(step as isize),
                Link::Chosen => at(chosen[row] as isize),
                Link::Rotate(by) => Some(order[(places[row] + by) % order.len()]),
                Link::Padded(cells) => Some(sequence * cells + step),
                Link::Position(_) => Some(step),
                Link::Continued(_) => context
                    .continues
                    .get(sequence)
                    .and_then(|&earlier| earlier.filter(|_| step == 0))
                    .map(|cell| cell as usize),
            };
            partner.map_or(u32::MAX, |partner| partner as u32)
        }));
        Ok(())
    }

    fn check(&self, context: &Context) -> Result<()> {
        match (self.link, self.walker, self.table) {
            (Link::Same, Rows::Steps(own), Rows::Steps(other)) => {
                let mut lengths = context.layout(own).lengths().iter().zip(context.layout(other).lengths());
                if let Some((own, other)) = lengths.find(|(own, other)| own != other) {
                    bail!("sequences that must be equally long have {other} and {own} steps");
                }
            }
            (Link::Padded(cells) | Link::Position(cells) | Link::Sample(cells), ..)
                if context.extent(self.walker) > cells =>
            {
                let message = format!(
                    "the data has a length of {}, but there is room for only {cells}",
                    context.extent(self.walker)
                );
                return Err(Error::input(message).hint("raise the limit, or shorten the data"));
            }
            _ => {}
        }
        Ok(())
    }

    /// The number of elements that move together.
    pub fn width(&self, result: &Type) -> usize {
        result.width() / self.link.cells().filter(|_| self.spills).unwrap_or(1)
    }

    fn add<'g>(self, x: Var<'g>, chosen: Option<Var<'g>>) -> Result<Var<'g>> {
        let x = if self.spills || self.link.cells().is_some() { x.dense() } else { x };
        let mut ty = Type { rows: if self.spills { self.table } else { self.walker }, ..x.ty() };
        match self.link.cells() {
            Some(cells) if self.spills => ty.shape.insert(0, cells),
            Some(cells) if ty.shape.first() == Some(&cells) => drop(ty.shape.remove(0)),
            Some(cells) => bail!("the first axis of {:?} should have the length {cells}", ty.shape),
            None => {}
        }
        Ok(x.graph.apply(self, &[Some(x), chosen].into_iter().flatten().collect::<Vec<_>>(), ty))
    }
}

impl Op for Route {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let chosen = if self.link == Link::Chosen { call.host(1)? } else { Vec::new() };
        let rows = if self.spills { 0..call.context.row_count(self.walker) } else { call.rows.clone() };
        let mut partners = Vec::new();
        self.partners(call.context, rows, &chosen, &mut partners)?;
        if let Value::Sparse(stream) = &call.inputs[0] {
            let mut taken = Stream::default();
            taken.take_sparse_rows(stream, partners.iter().map(|&row| (row != u32::MAX).then_some(row as usize)));
            return Ok(vec![Value::Sparse(Arc::new(taken))]);
        }
        let width = self.width(call.result);
        let source = call.dense(0).reshape((call.dense(0).elem_count() / width, width))?;
        let zeros = call.zeros(&[call.rows.len() * call.result.width() / width, width])?;
        // candle skips the largest index, which is what marks a row with no partner.
        let result = match (source.elem_count(), self.spills) {
            (0, _) => zeros,
            (_, true) => zeros.index_add(&call.indices(partners)?, &source, 0)?,
            (_, false) => source.index_select(&call.indices(partners)?, 0)?,
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let adjoint = match self.link {
            // The adjoint of a delay is a delay, and so can stand in the backward recurrence.
            Link::Shift(steps) => Self { link: Link::Shift(-steps), ..*self },
            _ => Self { spills: !self.spills, ..*self },
        };
        Ok(vec![Some(adjoint.add(at.upstream, at.inputs.get(1).copied())?)])
    }

    fn is_rowwise(&self) -> bool {
        false
    }

    fn delay(&self) -> Option<isize> {
        if let Link::Shift(steps) = self.link { Some(steps) } else { None }
    }

    fn assumes(&self) -> Option<(Rows, usize)> {
        self.link.cells().filter(|_| self.sized_at_run_time).map(|cells| (self.walker, cells))
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        0
    }
}

impl<'g> Var<'g> {
    /// For each row on `walker`, the row of this table that `link` names.
    pub fn take(self, link: Link, walker: Rows) -> Result<Self> {
        Route { link, walker, table: self.rows(), spills: false, sized_at_run_time: false }.add(self, None)
    }

    /// Sums each row into the row of a table on `table` that `link` names.
    pub fn spill(self, link: Link, table: Rows) -> Result<Self> {
        Route { link, walker: self.rows(), table, spills: true, sized_at_run_time: false }.add(self, None)
    }

    /// Makes the innermost dynamic axis a first static one, padded with zeros. The graph holds only while `extent` is
    /// the longest sequence, or the batch size.
    pub fn unpack(self, extent: usize) -> Result<Self> {
        let (link, table) = if self.rows() == Rows::Batch {
            (Link::Sample(extent), Rows::One)
        } else {
            (Link::Padded(extent), Rows::Batch)
        };
        Route { link, walker: self.rows(), table, spills: true, sized_at_run_time: true }.add(self, None)
    }

    /// For each row of `steps`, that step of the same sequence here.
    pub fn take_steps(self, steps: Self) -> Result<Self> {
        Route { link: Link::Chosen, walker: steps.rows(), table: self.rows(), spills: false, sized_at_run_time: false }
            .add(self, Some(steps))
    }

    /// The adjoint of [`Var::take_steps`].
    pub fn spill_steps(self, steps: Self, table: Rows) -> Result<Self> {
        Route { link: Link::Chosen, walker: self.rows(), table, spills: true, sized_at_run_time: false }
            .add(self, Some(steps))
    }

    /// The value `steps` earlier in each sequence, and zero before its start.
    pub fn shift(self, steps: isize) -> Result<Self> {
        self.sequence_axis()?;
        if steps == 0 { Ok(self) } else { self.take(Link::Shift(steps), self.rows()) }
    }
}
