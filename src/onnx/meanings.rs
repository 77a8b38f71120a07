//! The nodes that are written as what they mean, and not as their own op.

use super::builder::Wire;
use super::exporter::{Exporter, Held, no_form};
use super::message::{Element, float, int};
use crate::diag::Result;
use crate::graph::{Rows, Var};
use crate::ops::Meaning;

impl Exporter<'_> {
    pub fn meant(&self, meaning: &Meaning, y: Var, operands: &[Var]) -> Result<Held> {
        let (onnx, x) = (&self.onnx, operands.first().copied().unwrap_or(y));
        let others = || operands[1..].iter().map(|&operand| self.get(operand)).collect::<Result<Vec<_>>>();
        let real = |wire: Wire| onnx.cast(wire, Element::Float);
        let wire = match *meaning {
            Meaning::Same => self.get(x)?,
            Meaning::SampledClasses => return Err(no_form("`random_sample`")),
            Meaning::RowCount(Rows::Batch) => real(onnx.squeeze(self.batch_size.get(), 0..1)),
            Meaning::RowCount(rows) => real(onnx.squeeze(onnx.sum(self.steps(y, rows)?.0, &[0]), 0..1)),
            Meaning::SampleNumber => real(onnx.counting(self.batch_size.get())),
            Meaning::StepNumber if self.lead(y) < 2 => self.expanded(onnx.number(0.0), y)?,
            Meaning::StepNumber => self.expanded(real(self.step_numbers(y)?), y)?,
            Meaning::Within(steps) => {
                let earlier = onnx.op("Sub", &[self.step_numbers(y)?, onnx.integer(steps as i64)]);
                real(self.is_within(y, y.rows(), earlier)?)
            }
            Meaning::LargestOfSteps => self.largest_of_steps(x)?,
            Meaning::ChosenCount => onnx.squeeze(onnx.largest(self.chosen_so_far(x)?, &[1]), 1..2),
            Meaning::ChosenSteps => {
                let (so_far, places) = (self.chosen_so_far(x)?, real(self.step_numbers(y)?));
                let is_earlier = onnx.op("LessOrEqual", &[onnx.unsqueeze(so_far, 2..3), places]);
                onnx.squeeze(onnx.sum(real(is_earlier), &[1]), 1..2)
            }
            Meaning::TopIndices => {
                real(onnx.results("TopK", &[self.get(x)?, self.length(y, y.rank() - 1)?], Vec::new(), 2)[1])
            }
            Meaning::Softmax { axis, is_logarithm } => {
                let op = if is_logarithm { "LogSoftmax" } else { "Softmax" };
                onnx.op_with(op, &[self.get(x)?], [int("axis", self.lead(x) + axis)])
            }
            Meaning::LayerNorm { epsilon } => onnx.op_with(
                "LayerNormalization",
                &[vec![self.get(x)?], others()?].concat(),
                [float("epsilon", epsilon)],
            ),
            Meaning::BatchNorm { epsilon } => {
                let (others, epsilon) = (others()?, [float("epsilon", epsilon)]);
                return self.on_images(x, |x| onnx.op_with("BatchNormalization", &[vec![x], others].concat(), epsilon));
            }
            Meaning::Unpool(ref window) => return self.unpool(window, x, operands[1]),
            Meaning::RegionPool { scale } => self.pool_regions(scale, y, x, operands[1])?,
            Meaning::Recurrent { cell, layout, is_backward } => {
                self.recurrent(cell, layout, is_backward, y, operands)?
            }
        };
        Ok(Held { wire, order: y.all_axes() })
    }

    /// Zero for an empty sequence.
    fn largest_of_steps(&self, x: Var) -> Result<Wire> {
        let onnx = &self.onnx;
        let largest = onnx.squeeze(onnx.largest(self.masked(x, f64::NEG_INFINITY)?, &[1]), 1..2);
        let has_steps = onnx.unsqueeze(onnx.cast(self.steps(x, x.rows())?.0, Element::Bool), 1..1 + x.rank());
        Ok(onnx.op("Where", &[has_steps, largest, onnx.number(0.0)]))
    }
}
