//! What moves along dynamic axes, on padded sequences.

use super::builder::Wire;
use super::exporter::{Exporter, no_form};
use super::message::{Element, int, text};
use crate::diag::Result;
use crate::graph::{Rows, Var};
use crate::ops::{Attention, Link, Route};

/// Finite, so that a query with no keys gets no NaN.
const HIDDEN_SCORE: f64 = -1e30;

impl Exporter<'_> {
    pub fn route(&self, route: &Route, y: Var, operands: &[Var]) -> Result<Wire> {
        let (onnx, x) = (&self.onnx, operands[0]);
        let moved = |places: Wire, by: isize| onnx.op("Add", &[places, onnx.integer(by as i64)]);
        let chosen = || self.get(operands[1]).map(|steps| onnx.cast(steps, Element::Int64));
        let samples = || onnx.counting(self.batch_size.get());
        Ok(match (route.link, route.spills) {
            (Link::Shift(steps), false) => self.take_steps(x, moved(self.step_numbers(y)?, -steps))?,
            (Link::Same, false) => self.take_steps(x, self.step_numbers(y)?)?,
            (Link::Chosen, false) => self.take_steps(x, chosen()?)?,
            (Link::Chosen, true) => self.spill_steps(y, x, chosen()?)?,
            (Link::Step(step), false) => {
                let from =
                    if step < 0 { onnx.unsqueeze(self.steps(x, x.rows())?.0, 1..2) } else { onnx.integers(&[0]) };
                onnx.squeeze(self.take_steps(x, moved(from, step))?, 1..2)
            }
            (Link::Owner, false) => self.expanded(onnx.unsqueeze(self.get(x)?, 1..2), y)?,
            (Link::Owner, true) => onnx.squeeze(onnx.sum(self.masked(x, 0.0)?, &[1]), 1..2),
            (Link::Padded(_), true) => self.take_steps(x, onnx.counting(self.length(y, 0)?))?,
            (Link::Padded(_), false) => onnx.op_with("Gather", &[self.get(x)?, self.cells(y)?], [int("axis", 1)]),
            (Link::Position(_), false) => self.expanded(onnx.op("Gather", &[self.get(x)?, self.cells(y)?]), y)?,
            (Link::Sample(_), false) => onnx.op("Gather", &[self.get(x)?, samples()]),
            (Link::Sample(_), true) if route.sized_at_run_time => self.get(x)?,
            (Link::Rotate(by), false) if x.rows() == Rows::Batch => {
                let others = onnx.op("Mod", &[moved(samples(), by as isize), self.batch_size.get()]);
                onnx.op("Gather", &[self.get(x)?, others])
            }
            _ => return Err(no_form("moving steps from one sequence to another")),
        })
    }

    /// The cell of a table for each step of `y`. A sequence that is too long for the table makes the runtime fail, but
    /// padding alone does not.
    fn cells(&self, y: Var) -> Result<Wire> {
        Ok(self.clamped(self.step_numbers(y)?, self.longest(self.steps(y, y.rows())?.0)))
    }

    /// The steps of `x` at `places`, which is [count] or [batch, count]. Zeros where a sequence has no such step.
    fn take_steps(&self, x: Var, places: Wire) -> Result<Wire> {
        let (onnx, exists) = (&self.onnx, self.is_within(x, x.rows(), places)?);
        let places = onnx.unsqueeze(onnx.op("Where", &[exists, places, onnx.integer(0)]), 2..3);
        let found = onnx.op_with("GatherND", &[self.get(x)?, places], [int("batch_dims", 1)]);
        Ok(onnx.op("Where", &[onnx.unsqueeze(exists, 2..2 + x.rank()), found, onnx.number(0.0)]))
    }

    fn spill_steps(&self, y: Var, x: Var, places: Wire) -> Result<Wire> {
        let onnx = &self.onnx;
        let places = onnx.unsqueeze(self.clamped(places, self.steps(y, y.rows())?.1), 2..2 + x.rank());
        let operands = [self.expanded(onnx.number(0.0), y)?, self.expanded(places, x)?, self.masked(x, 0.0)?];
        Ok(onnx.op_with("ScatterElements", &operands, [int("axis", 1), text("reduction", "add")]))
    }

    /// For each step, how many steps the `condition` has chosen up to it.
    pub fn chosen_so_far(&self, condition: Var) -> Result<Wire> {
        let onnx = &self.onnx;
        let each = onnx.op("Relu", &[onnx.squeeze(self.masked(condition, 0.0)?, 2..2 + condition.rank())]);
        let totals = onnx.op("Sub", &[onnx.op("CumSum", &[each, onnx.integer(1)]), onnx.number(1e-5)]);
        Ok(onnx.op("Relu", &[onnx.op("Ceil", &[totals])]))
    }

    pub fn attention(&self, attention: &Attention, operands: &[Var]) -> Result<Wire> {
        let (onnx, [queries, keys, values]) = (&self.onnx, [0, 1, 2].map(|index| operands[index]));
        let depth = queries.width() / attention.heads;
        let by_head = |wire: Wire, order: &[usize]| {
            onnx.transpose(onnx.op("Reshape", &[wire, onnx.counts([0, 0, attention.heads, depth])]), order)
        };
        let pair = [by_head(self.get(queries)?, &[0, 2, 1, 3]), by_head(self.get(keys)?, &[0, 2, 3, 1])];
        let scores = onnx.op("Mul", &[onnx.op("MatMul", &pair), onnx.number((depth as f64).sqrt().recip())]);
        let mut is_seen = onnx.unsqueeze(self.mask(keys)?, 1..3);
        if attention.causal {
            let now = onnx.unsqueeze(self.step_numbers(queries)?, 1..2);
            is_seen = onnx.op("And", &[is_seen, onnx.op("LessOrEqual", &[self.step_numbers(keys)?, now])]);
        }
        let weights = onnx.op("Softmax", &[onnx.op("Where", &[is_seen, scores, onnx.number(HIDDEN_SCORE)])]);
        let found = onnx.op("MatMul", &[weights, by_head(self.masked(values, 0.0)?, &[0, 2, 1, 3])]);
        self.reshaped(onnx.transpose(found, &[0, 2, 1, 3]), queries)
    }
}
