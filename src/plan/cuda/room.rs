//! What to tell the user when the GPU's memory runs out.

use candle_core::Device;

use crate::diag::Error;
use crate::graph::{Rows, elements};
use crate::kernels::cuda::{Gpu, is_lack_of_memory};
use crate::plan::frame::Place;
use crate::plan::memory::Held;
use crate::plan::{Plan, Workspace};

/// The part of the memory that a suggested minibatch may fill. The rest is for the libraries, and for longer sequences.
const SAFE_SHARE: f64 = 0.8;

/// In bytes.
#[derive(Clone, Copy, Debug)]
struct Budget {
    /// Parameters, their gradients and the learner's state.
    fixed: usize,
    /// What grows with the minibatch.
    for_rows: usize,
    /// All that this plan could have, with what it has already.
    available: usize,
    total: usize,
}

impl Plan {
    /// Restates an error that comes from a full GPU, and leaves any other as it is.
    pub(in crate::plan) fn explain_lack_of_memory(
        &self,
        error: Error,
        workspace: &Workspace,
        device: &Device,
    ) -> Error {
        let memory = if is_lack_of_memory(&error) { Gpu::free_and_total_bytes(device) } else { None };
        let Some((free, total)) = memory else { return error };
        let stored = self.held.iter().map(|held| match held {
            Held::Own(buffer) => buffer.len(),
            Held::Stored { stored, .. } => elements(stored.shape()),
        });
        let ([for_one, for_rows], size) = (self.slot_numbers(workspace), self.dtype.size_in_bytes());
        let taken = workspace.numbers() + workspace.held.iter().map(|(buffer, _)| buffer.len()).sum::<usize>();
        let budget = Budget {
            fixed: size * (stored.sum::<usize>() + for_one),
            for_rows: size.saturating_mul(for_rows),
            available: free + size * taken,
            total,
        };
        budget.refusal(workspace.context.sequences())
    }

    /// The numbers that the slots need for the present minibatch: those without rows, and those with.
    fn slot_numbers(&self, workspace: &Workspace) -> [usize; 2] {
        let (context, mut slots) = (&workspace.context, vec![[0; 2]; self.slot_count]);
        let results = self.stages.iter().flat_map(|stage| &stage.steps).flat_map(|runnable| &runnable.step.results);
        for operand in results.chain(self.feeds.iter().map(|(_, operand)| operand)) {
            let Place::Slot(slot) = operand.place else { continue };
            let rows = if operand.is_transient { context.sequences() } else { context.row_count(operand.ty.rows) };
            let most = &mut slots[slot][usize::from(operand.ty.rows != Rows::One)];
            *most = rows.saturating_mul(operand.width).max(*most);
        }
        [0, 1].map(|kind| slots.iter().map(|slot| slot[kind]).fold(0, usize::saturating_add))
    }
}

impl Budget {
    fn refusal(self, samples: usize) -> Error {
        let [fixed, for_rows, available, total] =
            [self.fixed, self.for_rows, self.available, self.total].map(|bytes| bytes.div_ceil(1 << 20));
        let message = format!(
            "the GPU is out of memory: the network needs {fixed} MiB, and a minibatch of {samples} needs {for_rows} MiB \
             more, but only {available} of its {total} MiB are to be had"
        );
        Error::run(message).hint(match self.fitting(samples) {
            Some(fitting) => format!(
                "try a minibatch of {fitting} in place of {samples}; `training.accumulate = {}` keeps the size of an update",
                samples.div_ceil(fitting)
            ),
            None => "no smaller minibatch would fit: try a smaller network, or see with `nvidia-smi` what else uses the GPU"
                .into(),
        })
    }

    /// A power of two, and at most half of `samples`: what did not fit may be memory that is not counted here.
    fn fitting(self, samples: usize) -> Option<usize> {
        let share = SAFE_SHARE * self.available.saturating_sub(self.fixed) as f64 / self.for_rows.max(1) as f64;
        Some(1 << ((samples as f64 * share.min(0.5)) as usize).checked_ilog2()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suggested_minibatch_fits() {
        let cases = [(10, 1000, 512, Some(32)), (10, 50, 512, Some(256)), (100, 50, 512, None), (10, 200, 1, None)];
        for (fixed, for_rows, samples, expected) in cases {
            assert_eq!(Budget { fixed, for_rows, available: 100, total: 128 }.fitting(samples), expected);
        }
    }
}
