//! Runs tasks on the current rayon pool, with the same task on the same thread each time.
//!
//! A step of training is hundreds of short parallel sections. With plain work stealing, idle threads fall asleep between
//! them, and data moves between cores, which on a chip of several dies costs more than the arithmetic. So helpers are
//! rayon jobs that each wait on a seat of their own, briefly, and a section hands each seat its fixed share.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::time::{Duration, Instant};

/// How long a helper waits for more work before it goes back to the pool.
const PATIENCE: Duration = Duration::from_micros(300);
/// In a shorter section, taking over another's tasks would cost more in moved data than it evens out.
const LONG_SECTION: Duration = Duration::from_micros(250);
/// After this many spins, a waiting thread offers its core to others at each turn.
const SPINS: u32 = 256;

const AWAY: u8 = 0;
const WAITING: u8 = 1;
const OFFERED: u8 = 2;
const WORKING: u8 = 3;

type Task<'a> = dyn Fn(usize) + Sync + 'a;

/// A cache line of its own, so that an offer reaches its helper in one transfer.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    has_panicked: AtomicBool,
    /// The tasks of this seat that nobody has begun.
    next: AtomicUsize,
    end: AtomicUsize,
    /// The task, and how many seats to take work from when this one has none left.
    offer: UnsafeCell<Option<(*const Task<'static>, usize)>>,
}

// SAFETY: the leader writes `offer` only while the state is neither offered nor working, and the helper reads it only
// after moving the state from the one to the other.
unsafe impl Sync for Seat {}
// SAFETY: the task behind the pointer is `Sync`.
unsafe impl Send for Seat {}

thread_local! {
    static SEATS: RefCell<Arc<[Seat]>> = RefCell::default();
    /// The seat whose task this thread is in.
    static SEAT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// How many threads [`each`] would use. Inside a task it is 1.
pub fn threads() -> usize {
    if SEAT.get().is_some() { 1 } else { rayon::current_num_threads() }
}

/// Inside a task, a number that no other thread of its section has, below both the count of tasks and that of threads.
pub fn seat() -> usize {
    SEAT.get().unwrap_or(0)
}

/// Runs `task` for each index. Thread `t` of `n` starts on the `t`th of `n` equal ranges.
pub fn each(count: usize, task: impl Fn(usize) + Sync) {
    match if count > 1 { threads().min(count) } else { 1 } {
        1 => (0..count).for_each(task),
        members => SEATS.with_borrow_mut(|seats| {
            if seats.len() < members {
                *seats = (0..threads()).map(|_| Seat::default()).collect();
            }
            lead(seats, members, count, &task);
        }),
    }
}

fn lead(seats: &Arc<[Seat]>, members: usize, count: usize, task: &Task) {
    // SAFETY: only the lifetime changes, and this function returns only when no helper can use the pointer any more.
    let pointer = unsafe { std::mem::transmute::<*const Task, *const Task<'static>>(task) };
    let donors = if count > members { members } else { 0 };
    for (index, seat) in seats[..members].iter().enumerate() {
        seat.next.store(count * index / members, Relaxed);
        seat.end.store(count * (index + 1) / members, Relaxed);
    }
    for (index, seat) in seats[..members].iter().enumerate().skip(1) {
        // SAFETY: see `Seat`.
        unsafe { *seat.offer.get() = Some((pointer, donors)) };
        if seat.state.swap(OFFERED, AcqRel) == AWAY {
            let seats = seats.clone();
            rayon::spawn(move || help(&seats, index));
        }
    }
    let mut result = work(seats, 0, donors, task);
    for (index, seat) in seats[..members].iter().enumerate().skip(1) {
        if seat.state.load(Relaxed) == OFFERED && seat.state.compare_exchange(OFFERED, WAITING, AcqRel, Acquire).is_ok()
        {
            result = result.and(work(seats, index, 0, task));
        }
        let mut spins = 0;
        while seat.state.load(Acquire) == WORKING {
            pause(&mut spins);
        }
    }
    let helper_panicked =
        seats[1..members].iter().any(|seat| seat.has_panicked.load(Relaxed) && seat.has_panicked.swap(false, Relaxed));
    result.unwrap_or_else(|panic| resume_unwind(panic));
    assert!(!helper_panicked, "a kernel panicked on another thread");
}

/// Does the tasks of seat `own`, and then those that the first `donors` seats have left.
fn work(seats: &[Seat], own: usize, donors: usize, task: &Task) -> std::thread::Result<()> {
    SEAT.set(Some(own));
    let started = (donors > 0).then(Instant::now);
    let result = catch_unwind(AssertUnwindSafe(|| {
        let others = (1..donors)
            .map(|turn| (own + turn) % donors)
            .take_while(|_| started.is_some_and(|started| started.elapsed() > LONG_SECTION));
        for seat in [own].into_iter().chain(others).map(|index| &seats[index]) {
            let end = seat.end.load(Relaxed);
            while let Some(index) =
                (seat.next.load(Relaxed) < end).then(|| seat.next.fetch_add(1, Relaxed)).filter(|&index| index < end)
            {
                task(index);
            }
        }
    }));
    SEAT.set(None);
    result
}

fn help(seats: &[Seat], own: usize) {
    let (seat, mut idle_since, mut spins) = (&seats[own], Instant::now(), 0);
    loop {
        let turn_to = |from: u8, to: u8| {
            seat.state.load(Relaxed) == from && seat.state.compare_exchange(from, to, AcqRel, Acquire).is_ok()
        };
        if turn_to(OFFERED, WORKING) {
            // SAFETY: see `Seat`. The leader keeps the task alive while the state is `WORKING`.
            let done = unsafe { (*seat.offer.get()).map(|(task, donors)| work(seats, own, donors, &*task)) };
            seat.has_panicked.store(matches!(done, Some(Err(_))), Relaxed);
            seat.state.store(WAITING, Release);
            (idle_since, spins) = (Instant::now(), 0);
        } else if spins > SPINS && idle_since.elapsed() > PATIENCE && turn_to(WAITING, AWAY) {
            return;
        }
        pause(&mut spins);
    }
}

fn pause(spins: &mut u32) {
    *spins = spins.saturating_add(1);
    if *spins > SPINS { std::thread::yield_now() } else { std::hint::spin_loop() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool() -> rayon::ThreadPool {
        rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap()
    }

    #[test]
    fn each_task_runs_once_and_nested_sections_run_too() {
        pool().install(|| {
            for count in (0..3000).map(|round| round % 11) {
                let runs: Vec<AtomicUsize> = (0..count).map(|_| AtomicUsize::new(0)).collect();
                each(count, |task| each(2, |_| _ = runs[task].fetch_add(1, Relaxed)));
                assert!(runs.iter().all(|runs| runs.load(Relaxed) == 2));
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_team_goes_on() {
        pool().install(|| {
            for culprit in 0..3 {
                assert!(catch_unwind(|| each(3, |task| assert_ne!(task, culprit))).is_err());
                each(3, drop);
            }
        });
    }
}
