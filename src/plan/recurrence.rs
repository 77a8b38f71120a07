//! Runs a recurrence with the sequences dealt out to threads, each of which takes its own through all time steps.
//! Nothing is exchanged between steps, and each row's result is the same as on one thread.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use super::backend::{Backend, Kernel};
use super::frame::{Frame, Window, Workspace};
use super::{Recurrence, Runnable};
use crate::diag::Result;
use crate::graph::Layout;
use crate::kernels::{each, threads};

/// With fewer sequences than this for each thread, reading the weights costs more than multiplying by them.
const LEAST_SEQUENCES: usize = 4;

/// One thread's own kernels, since those keep packed weights; each with the seconds that it has taken.
#[derive(Default)]
pub struct Crew(Vec<(Box<dyn Kernel>, f64)>);

impl Recurrence {
    /// The windows of share number `share` of `shares`, in the order in which they are computed.
    pub fn windows(self, layout: &Layout, share: usize, shares: usize) -> impl Iterator<Item = Window> {
        let longest = layout.longest();
        let home = if longest > 0 { layout.rows_at(0, share, shares).start } else { 0 };
        let steps = (0..longest).map(move |turn| if self.backward { longest - 1 - turn } else { turn });
        let alive = steps.map(move |step| layout.rows_at(step, share, shares)).filter(|rows| !rows.is_empty());
        alive.enumerate().map(move |(turn, rows)| Window { rows, home, is_first: turn == 0 })
    }

    /// Returns false, having done nothing, if the threads are better spent inside each step.
    pub fn deal_out(
        self,
        steps: &mut [Runnable],
        crews: &mut Vec<Mutex<Crew>>,
        workspace: &Workspace,
        backend: &dyn Backend,
        profiles: bool,
    ) -> Result<bool> {
        let shares =
            1 << threads().min(workspace.context.sequences() / LEAST_SEQUENCES).clamp(1, Layout::SHARES).ilog2();
        if shares == 1
            || 2 * shares < threads()
            || !backend.device().is_cpu()
            || steps.iter().any(|step| step.kernel.is_none())
        {
            return Ok(false);
        }
        while crews.len() < shares {
            let kernels = steps.iter().filter_map(|runnable| backend.kernel(&runnable.step).transpose());
            crews.push(Mutex::new(Crew(kernels.map(|kernel| Ok((kernel?, 0.0))).collect::<Result<_>>()?)));
        }
        let (layout, failure) = (workspace.context.layout(self.axis), Mutex::new(Ok(true)));
        let plain: smallvec::SmallVec<[_; 16]> = steps.iter().map(|runnable| &runnable.step).collect();
        each(shares, |share| {
            let mut crew = crews[share].lock().unwrap_or_else(PoisonError::into_inner);
            for window in self.windows(layout, share, shares) {
                for (&step, (kernel, seconds)) in plain.iter().zip(&mut crew.0) {
                    let started = profiles.then(Instant::now);
                    if let Err(error) = kernel.run(&Frame { step, workspace, window: Some(window.clone()) }) {
                        *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(step.task.origin.blame(error));
                    }
                    *seconds += started.map_or(0.0, |started| started.elapsed().as_secs_f64());
                }
            }
        });
        drop(plain);
        let first = crews[0].get_mut().unwrap_or_else(PoisonError::into_inner);
        for (runnable, (_, seconds)) in steps.iter_mut().zip(&mut first.0).filter(|_| profiles) {
            runnable.timing.add(std::mem::take(seconds), &Frame { step: &runnable.step, workspace, window: None });
        }
        failure.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
