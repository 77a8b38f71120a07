//! Runs the steps of a stage on windows of rows, with each thread taking its own windows through all of them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use smallvec::SmallVec;

use super::backend::Piecewise;
use super::frame::{Frame, Operand, Place, Window, Workspace};
use super::{Runnable, Step};
use crate::diag::{Result, locked};
use crate::graph::Rows;
use crate::kernels::{each, expect, seat};
use crate::ops::{Convolution, Product};

pub fn can_run(steps: &mut [Runnable]) -> bool {
    steps.iter_mut().all(|runnable| runnable.kernel.as_mut().is_some_and(|kernel| kernel.piecewise().is_some()))
}

/// Each of `shares` has its own partial sums, and goes through its `windows` in order.
pub fn run<I: Iterator<Item = Window>>(
    steps: &mut [Runnable],
    workspace: &Workspace,
    profiles: bool,
    shares: usize,
    windows: impl Fn(usize) -> I + Sync,
) -> Result<()> {
    let mut pieces = SmallVec::<[Piece; 32]>::new();
    for Runnable { step, kernel, .. } in steps.iter_mut() {
        let kernel = kernel.as_mut().and_then(|kernel| kernel.piecewise()).expect("the caller has asked `can_run`");
        pieces.push(Piece { step, kernel, nanoseconds: AtomicU64::new(0) });
    }
    let seats = workspace.seats() as u64;
    for Piece { step, kernel, nanoseconds } in &mut pieces {
        let frame = Frame { step, workspace, window: None };
        timed(profiles, nanoseconds, seats, || kernel.begin(&frame, shares))
            .map_err(|error| step.task.origin.blame(error))?;
    }
    let failure = Mutex::new(Ok(()));
    each(shares, |share| {
        let outcome = windows(share).try_for_each(|window| {
            let window = Window { seat: seat() % workspace.seats(), ..window };
            pieces.iter().try_for_each(|piece| piece.run(workspace, &window, profiles))
        });
        expect([]);
        if outcome.is_err() {
            *locked(&failure) = outcome;
        }
    });
    for Piece { step, kernel, nanoseconds } in &mut pieces {
        timed(profiles, nanoseconds, seats, || kernel.end(&Frame { step, workspace, window: None }));
    }
    let times: SmallVec<[u64; 32]> = pieces.into_iter().map(|piece| piece.nanoseconds.into_inner()).collect();
    for (Runnable { step, timing, .. }, nanoseconds) in steps.iter_mut().zip(times).filter(|_| profiles) {
        timing.add(nanoseconds as f64 / 1e9 / seats as f64, &Frame { step, workspace, window: None });
    }
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}

struct Piece<'a> {
    step: &'a Step,
    kernel: &'a mut dyn Piecewise,
    /// Summed over the threads.
    nanoseconds: AtomicU64,
}

impl Piece<'_> {
    fn run(&self, workspace: &Workspace, window: &Window, profiles: bool) -> Result<()> {
        let (step, frame) = (self.step, |window| Frame { step: self.step, workspace, window: Some(window) });
        if step.is_for_later && window.next.is_empty() {
            return Ok(());
        }
        if !step.needed_next.is_empty() {
            let (now, next) = (frame(window.clone()), frame(Window { rows: window.next.clone(), ..window.clone() }));
            expect(step.needed_next.iter().map(|(operand, wraps)| if *wraps { &next } else { &now }.region(operand)));
        }
        timed(profiles, &self.nanoseconds, 1, || self.kernel.piece(&frame(window.clone())))
            .map_err(|error| step.task.origin.blame(error))
    }
}

fn timed<T>(profiles: bool, nanoseconds: &AtomicU64, threads: u64, work: impl FnOnce() -> T) -> T {
    let (started, result) = (profiles.then(Instant::now), work());
    if let Some(started) = started {
        nanoseconds.fetch_add(started.elapsed().as_nanos() as u64 * threads, Relaxed);
    }
    result
}

/// Tells each product and convolution of a stage over `rows` what the steps up to the next one are the first to touch.
/// It has the time to fetch that, and they have not.
pub fn plan_ahead(steps: &mut [Runnable], rows: Rows) {
    let mut seen: Vec<Place> = Vec::new();
    let mut is_new = |operand: &&Operand| {
        let is_far =
            operand.ty.rows == rows && !operand.is_transient && !operand.ty.sparse && !seen.contains(&operand.place);
        is_far.then(|| seen.push(operand.place)).is_some()
    };
    let operands = |step: &Step| step.inputs.iter().chain(&step.results).filter(&mut is_new).cloned().collect();
    let fresh: Vec<Vec<Operand>> = steps.iter().map(|runnable| &runnable.step).map(operands).collect();
    let is_long = |step: &Step| step.op_as::<Product>().is_some() || step.op_as::<Convolution>().is_some();
    let long: Vec<usize> = (0..steps.len()).filter(|&at| is_long(&steps[at].step)).collect();
    for (turn, &at) in long.iter().enumerate() {
        let until = long.get(turn + 1).copied().unwrap_or(long[0] + fresh.len());
        let later = (at + 1..=until).flat_map(|later| {
            let wraps = later >= fresh.len();
            fresh[later % fresh.len()].iter().map(move |operand| (operand.clone(), wraps))
        });
        steps[at].step.needed_next = later.collect();
    }
}
