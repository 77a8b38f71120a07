//! Executes a plan on one minibatch.

use std::time::Instant;

use candle_core::DType;

use super::frame::{Frame, Operand, Place, Window, Workspace};
use super::memory::Held;
use super::steady::Seen;
use super::{Backend, Plan, Repeat, Runnable, Stage, Work, pieces, recurrence};
use crate::diag::{Result, bail};
use crate::graph::{Axis, Rows};
use crate::kernels::threads;
use crate::minibatch::Minibatch;
use crate::workers::Team;

/// The most steps that a computed sequence axis may have in one minibatch.
const MOST_COMPUTED_STEPS: f64 = 1e8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The plan was made for another extent of these rows. Nothing has changed: run one that is made for this extent.
    Resize(Rows, usize),
}

/// What a step has cost so far.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Timing {
    /// The key of the source that it came from.
    pub key: String,
    pub work: String,
    pub seconds: f64,
    pub flops: f64,
}

impl Timing {
    pub(super) fn add(&mut self, seconds: f64, frame: &Frame) {
        self.seconds += seconds;
        self.flops += frame
            .step
            .task
            .flops
            .iter()
            .map(|&(rows, flops)| frame.rows(rows).len() as f64 * flops as f64)
            .sum::<f64>();
    }
}

impl Plan {
    /// The caller holds the lock on the stores that the plan reads.
    pub fn run(
        &mut self,
        minibatch: &Minibatch,
        workspace: &mut Workspace,
        backend: &mut dyn Backend,
    ) -> Result<Outcome> {
        let outcome = self.execute(minibatch, workspace, backend);
        #[cfg(feature = "cuda")]
        let outcome = outcome.map_err(|error| self.explain_lack_of_memory(error, workspace, backend.device()));
        // Even a failed run leaves nothing queued for the next.
        backend.flush().and(outcome)
    }

    fn execute(
        &mut self,
        minibatch: &Minibatch,
        workspace: &mut Workspace,
        backend: &mut dyn Backend,
    ) -> Result<Outcome> {
        self.lay_out(minibatch, workspace)?;
        workspace.take_census(self.team.as_ref())?;
        let is_fed = |rows: Rows| rows == Rows::Batch || self.feeds.iter().any(|(_, operand)| operand.ty.rows == rows);
        if let Some(resize) = mismatch(&self.assumptions, workspace, is_fed) {
            return Ok(resize);
        }
        workspace.slots.resize(self.slot_count.max(workspace.slots.len()), None);
        workspace.sparse.resize_with(workspace.slots.len(), Default::default);
        workspace.held.clear();
        for held in &self.held {
            workspace.held.push(match held {
                Held::Own(buffer) => (buffer.clone(), 0),
                Held::Stored { stored, .. } => (stored.buffer(backend.device())?, stored.timestamp()),
            });
        }
        self.feed(minibatch, workspace, backend)?;

        let mut runner = Runner {
            workspace,
            backend,
            team: self.team.as_ref(),
            dtype: self.dtype,
            profiles: self.profiles,
            by_time: self.by_time,
            assumptions: &self.assumptions,
            windows: &mut self.windows,
        };
        if let Some(resize) = runner.define(&self.defined_at_start)? {
            return Ok(resize);
        }
        for stage in &mut self.stages {
            if let Some(resize) = runner.run_stage(stage)? {
                return Ok(resize);
            }
        }
        for held in &self.held {
            if let Held::Stored { stored, is_assigned: true } = held {
                stored.record_update();
            }
        }
        Ok(Outcome::Done)
    }

    pub fn timings(&self) -> impl Iterator<Item = Timing> {
        let steps = self.stages.iter().flat_map(|stage| &stage.steps);
        steps.map(|Runnable { step, timing, .. }| Timing {
            key: step.task.origin.key.clone(),
            work: step.describe(),
            ..*timing
        })
    }
}

fn mismatch(assumptions: &[(Rows, usize)], workspace: &Workspace, is_known: impl Fn(Rows) -> bool) -> Option<Outcome> {
    let mut actual = assumptions
        .iter()
        .filter(|&&(rows, _)| is_known(rows))
        .map(|&(rows, assumed)| (rows, assumed, workspace.context.extent(rows)));
    actual.find(|(_, assumed, extent)| assumed != extent).map(|(rows, _, extent)| Outcome::Resize(rows, extent))
}

struct Runner<'a> {
    workspace: &'a mut Workspace,
    backend: &'a mut dyn Backend,
    team: Option<&'a Team>,
    dtype: DType,
    profiles: bool,
    by_time: bool,
    assumptions: &'a [(Rows, usize)],
    windows: &'a mut Vec<Window>,
}

impl Runner<'_> {
    fn run_stage(&mut self, Stage { repeat, steps }: &mut Stage<Runnable>) -> Result<Option<Outcome>> {
        let (context, is_piecewise) = (&self.workspace.context, repeat.rows().is_some() && pieces::can_run(steps));
        match *repeat {
            Repeat::Bands(bands)
                if is_piecewise && let Some(division) = bands.divide(context.row_count(bands.rows)) =>
            {
                self.make_room(steps, Some((threads().min(division.shares), division.most_rows())))?;
                pieces::run(steps, self.workspace, self.profiles, division.shares, |share| {
                    let then = division.bands((share + 1) % division.shares).next().unwrap_or(0..0);
                    Window::each(division.bands(share), share, then)
                })?;
            }
            Repeat::TimeSteps(recurrence) if is_piecewise => {
                let (sequences, shares) = (context.sequences(), recurrence::shares(context.sequences()));
                self.make_room(steps, Some((shares, sequences.div_ceil(shares))))?;
                let layout = self.workspace.context.layout(recurrence.axis);
                pieces::run(steps, self.workspace, self.profiles, shares, |share| {
                    recurrence.windows(layout, share, shares)
                })?;
            }
            Repeat::TimeSteps(recurrence) => {
                let mut windows = std::mem::take(self.windows);
                windows.extend(recurrence.windows(context.layout(recurrence.axis), 0, 1));
                self.make_room(steps, Some((1, context.sequences())))?;
                for window in windows.drain(..) {
                    steps.iter_mut().try_for_each(|runnable| self.run(runnable, Some(window.clone())))?;
                }
                *self.windows = windows;
            }
            Repeat::Once | Repeat::Bands(_) => {
                self.make_room(steps, None)?;
                for runnable in steps {
                    self.run(runnable, None)?;
                    if let Some(resize) = self.define(&runnable.defines)? {
                        return Ok(Some(resize));
                    }
                }
            }
        }
        Ok(None)
    }

    fn make_room(&mut self, steps: &[Runnable], seating: Option<(usize, usize)>) -> Result<()> {
        self.workspace.seating = seating;
        for Runnable { step, .. } in steps {
            for result in &step.results {
                if self.workspace.lacks_room(result) {
                    self.backend.flush()?;
                    let grown = self.workspace.grow(result, self.dtype, self.backend.device());
                    grown.map_err(|error| step.task.origin.blame(error))?;
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, runnable: &mut Runnable, window: Option<Window>) -> Result<()> {
        let Runnable { step, kernel, timing, seen, .. } = runnable;
        if self.team.is_some_and(|team| self.workspace.leaves_out(step, team))
            || !seen.is_due(self.workspace.pass_on_edition(step))
        {
            return Ok(());
        }
        let started = self.profiles.then(Instant::now);
        let frame = Frame { step, workspace: self.workspace, window };
        let sparse = match (kernel, &step.task.work) {
            (Some(kernel), _) => match (&frame.window, kernel.piecewise()) {
                (Some(window), Some(kernel)) => {
                    let begun = if window.turn == 0 { kernel.begin(&frame.unwindowed(), 1) } else { Ok(()) };
                    begun.and_then(|()| kernel.piece(&frame))
                }
                _ => kernel.run(&frame),
            }
            .map(|()| None),
            (None, Work::Op(op)) => {
                self.backend.flush().and_then(|()| frame.run_portably(op.as_ref(), self.dtype, self.backend.device()))
            }
            (None, _) => unreachable!("a back end that fuses has a kernel for every sweep"),
        };
        let sparse = sparse.inspect_err(|_| *seen = Seen::default()).map_err(|error| step.task.origin.blame(error))?;
        if let Some(started) = started {
            self.backend.flush()?;
            self.backend.device().synchronize()?;
            timing.add(started.elapsed().as_secs_f64(), &frame);
        }
        if let (Some(stream), Place::Sparse(index)) = (sparse, step.results[0].place) {
            self.workspace.sparse[index] = stream;
        }
        Ok(())
    }

    /// Lays out axes whose lengths have just been computed.
    fn define(&mut self, axes: &[(Axis, Operand)]) -> Result<Option<Outcome>> {
        if axes.is_empty() {
            return Ok(None);
        }
        self.backend.flush()?;
        for (axis, operand) in axes {
            // A worker may have no samples, and a GPU refuses to convert none.
            let lengths = self.workspace.whole(operand)?.to_device(&candle_core::Device::Cpu)?;
            let lengths = lengths.flatten_all()?.to_dtype(DType::F64)?.to_vec1::<f64>()?;
            if lengths.iter().any(|length| length.is_nan() || *length < 0.0)
                || lengths.iter().sum::<f64>() > MOST_COMPUTED_STEPS
            {
                bail!(
                    "computed sequence lengths must be at least 0, and at most {MOST_COMPUTED_STEPS} in all; these are {:?}",
                    &lengths[..lengths.len().min(8)]
                );
            }
            let lengths: Vec<u32> = lengths.into_iter().map(|length| length as u32).collect();
            self.workspace.context.layouts[axis.0].arrange(&lengths, self.by_time);
        }
        self.workspace.take_census(self.team)?;
        Ok(mismatch(self.assumptions, self.workspace, |rows| axes.iter().any(|&(axis, _)| rows == Rows::Steps(axis))))
    }
}
