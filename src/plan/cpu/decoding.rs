//! Kernels for sequences that grow a step at a time.

use candle_core::Device;

use super::products::matrix;
use super::{Choice, Tuned};
use crate::diag::Result;
use crate::kernels::{self, Buffer, Isa, Packed};
use crate::minibatch::Values;
use crate::ops::{Keep, Product, Recall};
use crate::plan::frame::{Frame, Place};
use crate::plan::{Backend, Step};

/// A network with weights of this size hardly fits in a core's cache.
const FAR_ELEMENTS: usize = 1 << 17;

/// The tuned back end for plans whose stored values never change. A product of a few rows takes as long as reading its
/// weights does, so each packs them once, into the order in which they are read.
pub struct Steady(pub Tuned);

impl Backend for Steady {
    fn device(&self) -> &Device {
        self.0.device()
    }

    fn fuses(&self) -> bool {
        true
    }

    fn kernel(&self, step: &Step) -> Result<Choice> {
        product(self.0.0, step).map_or_else(|| self.0.kernel(step), |kernel| Ok(Some(kernel)))
    }

    fn upload(&mut self, buffer: &Buffer, values: &Values, width: usize, order: &[u32]) -> Result<()> {
        self.0.upload(buffer, values, width, order)
    }
}

fn product(isa: Isa, step: &Step) -> Choice {
    let &Product::Shared { transposed } = step.op_as()? else { return None };
    let Place::Held(_) = step.inputs[1].place else { return None };
    let mut packed = None;
    Some(Box::new(move |frame: &Frame| {
        let right = matrix(frame, &frame.step.inputs[1]).transposed_if(transposed);
        let packed = packed.get_or_insert_with(|| {
            let mut packed = Packed::default();
            packed.pack(isa, right, kernels::threads());
            packed.is_far = frame.step.inputs[1].width >= FAR_ELEMENTS;
            packed
        });
        let [left, out] = [&frame.step.inputs[0], &frame.step.results[0]].map(|operand| matrix(frame, operand));
        kernels::multiply_packed(isa, left, (right, packed), out, false);
        Ok(())
    }))
}

pub fn keep(_: Isa, step: &Step) -> Choice {
    let Keep(cache) = step.op_as::<Keep>()?.clone();
    Some(Box::new(move |frame: &Frame| {
        let operands = [0, 1, 2].map(|index| frame.input(index));
        kernels::keep(cache.heads, cache.lanes().iter_mut().map(|lane| &mut lane.history), operands);
        Ok(())
    }))
}

pub fn recall(isa: Isa, step: &Step) -> Choice {
    let Recall(cache) = step.op_as::<Recall>()?.clone();
    Some(Box::new(move |frame: &Frame| {
        let (lanes, [numbers, steps]) = (cache.lanes(), [0, 1].map(|index| frame.input(index)));
        let seen = (0..numbers.len()).map(|row| {
            let history = &lanes[numbers.get(row) as usize].history;
            (history, history.steps().min(steps.get(row) as usize))
        });
        kernels::recall(isa, cache.heads, &seen.collect::<Vec<_>>(), frame.input(2), frame.result(0));
        Ok(())
    }))
}
