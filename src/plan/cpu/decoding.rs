//! Kernels for sequences that grow a step at a time.

use super::Choice;
use crate::kernels::{self, Isa};
use crate::ops::{Keep, Recall};
use crate::plan::Step;
use crate::plan::frame::Frame;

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
