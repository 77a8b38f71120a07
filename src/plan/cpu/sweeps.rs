//! Fused elementwise work.

use super::partials::Partials;
use super::{Choice, piecewise};
use crate::diag::Result;
use crate::graph::Rows;
use crate::kernels::{Isa, Program};
use crate::plan::backend::Piecewise;
use crate::plan::frame::Frame;
use crate::plan::{Step, Work};

struct Sweeper {
    isa: Isa,
    programs: Vec<Program>,
    /// For each result that is folded over the rows.
    partials: Vec<Option<Partials>>,
}

pub fn choose(isa: Isa, step: &Step) -> Choice {
    let Work::Sweeps(sweeps) = &step.task.work else { return None };
    let mut partials: Vec<Option<Partials>> = step.results.iter().map(|_| None).collect();
    for write in &sweeps[0].writes {
        let result = &step.results[write.to.buffer];
        partials[write.to.buffer] =
            write.fold.filter(|_| result.ty.rows == Rows::One).map(|fold| Partials::new(fold, result.width));
    }
    let programs = sweeps.iter().map(|sweep| Program::new(isa, sweep, &step.shared)).collect();
    piecewise(Sweeper { isa, programs, partials })
}

impl Piecewise for Sweeper {
    fn begin(&mut self, _: &Frame, shares: usize) -> Result<()> {
        self.partials.iter_mut().flatten().try_for_each(|partials| partials.make_room(shares))
    }

    fn piece(&self, frame: &Frame) -> Result<()> {
        let partial = |index: usize| self.partials[index].as_ref().zip(frame.window.as_ref());
        let adds_up = |index: usize| partial(index).is_some_and(|(_, window)| window.turn > 0);
        for program in &self.programs {
            program.run_piece(
                frame.rows(frame.step.task.rows).len(),
                |index| frame.input(index),
                |index| partial(index).map_or_else(|| frame.result(index), |(partials, window)| partials.of(window)),
                frame.window.is_some().then_some(&adds_up),
            );
        }
        Ok(())
    }

    fn end(&mut self, frame: &Frame) {
        for (index, partials) in self.partials.iter().enumerate() {
            partials.iter().for_each(|partials| frame.result(index).copy_from(partials.total(self.isa)));
        }
    }
}
