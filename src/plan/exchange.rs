//! What running a plan takes where several workers each have a part of the minibatch.

use smallvec::SmallVec;

use super::Step;
use super::backend::Kernel;
use super::frame::{Frame, Workspace};
use crate::diag::Result;
use crate::graph::{Census, Op, Rows};
use crate::kernels::exchange::lend;
use crate::kernels::{Isa, Region};
use crate::ops::{Dial, Exchange};
use crate::workers::Team;

impl Workspace {
    /// Learns the size of the whole minibatch, as far as it is laid out.
    pub(super) fn take_census(&mut self, team: Option<&Team>) -> Result<()> {
        let count = |team: &Team| team.gather(&self.context.own_counts()).map(|all| Census::new(&all, team.rank()));
        self.context.census = team.map(|team| team.timed(|| count(team))).transpose()?;
        Ok(())
    }

    /// Called before each step, which is how exchanges go on during the backward pass. A worker without samples leaves
    /// out the work on them, so no kernel meets an empty minibatch; it still exchanges and updates.
    pub(super) fn leaves_out(&self, step: &Step, team: &Team) -> bool {
        team.keep_moving();
        let has_rows = || step.inputs.iter().chain(&step.results).any(|operand| operand.ty.rows != Rows::One);
        let is_for_all = || step.op_as::<Exchange>().is_some() || step.op_as::<Dial>().is_some();
        self.context.sequences() == 0 && has_rows() && !is_for_all()
    }
}

/// The tuned CPU kernel, which differs from the portable one only in that it copies nothing.
pub(super) fn kernel(_: Isa, step: &Step) -> Option<Box<dyn Kernel>> {
    let op = step.op_as::<Exchange>()?.clone();
    let (sent, is_sparse) = (op.sent_operands(step.inputs.len()), step.inputs.iter().any(|input| input.ty.sparse));
    Some(Box::new(move |frame: &Frame| {
        if op.works_in_place() {
            frame.result(0).copy_from(frame.input(0));
        }
        let sent: SmallVec<[Region; 8]> = (0..sent).map(|index| frame.input(index)).collect();
        let x = is_sparse.then(|| frame.sparse().0);
        lend(&sent, frame.result(0), |sent, result| op.perform(frame.context(), sent, x, result))
    }))
}
