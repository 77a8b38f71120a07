//! Commands for a running trainer, from any thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::diag::locked;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Pause,
    Continue,
    /// Saves a checkpoint and ends the run. It also cancels loading.
    Stop,
    /// Makes this the learning rate from the next step on. Schedules and groups keep their proportions to it.
    SetRate(f64),
}

/// What the commands so far amount to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wishes {
    pub paused: bool,
    pub rate: Option<f64>,
}

#[derive(Default)]
struct Shared {
    wishes: Mutex<Wishes>,
    changed: Condvar,
    /// Lets each step look for commands without taking the lock.
    pending: AtomicBool,
    stop: Arc<AtomicBool>,
}

/// The sender of commands. Clones steer the same run.
#[derive(Clone, Default)]
pub struct Control(Arc<Shared>);

impl Control {
    /// Returns at once; the trainer obeys between two steps.
    pub fn send(&self, command: Command) {
        let mut wishes = self.wishes();
        match command {
            Command::Pause => wishes.paused = true,
            Command::Continue => wishes.paused = false,
            Command::Stop => self.0.stop.store(true, Ordering::Relaxed),
            Command::SetRate(rate) => wishes.rate = Some(rate),
        }
        self.0.pending.store(true, Ordering::Relaxed);
        self.0.changed.notify_all();
    }

    pub fn is_paused(&self) -> bool {
        self.wishes().paused
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stop.load(Ordering::Relaxed)
    }

    /// The flag that [`Command::Stop`] sets. Setting it directly, as a signal handler can, stops a run that is not paused.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.0.stop.clone()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.0.pending.load(Ordering::Relaxed) || self.is_stopping()
    }

    /// With `wait`, sleeps until there is a new command.
    pub(super) fn take(&self, wait: bool) -> Wishes {
        let wishes = self.0.changed.wait_while(self.wishes(), |_| wait && !self.is_pending());
        let mut wishes = wishes.unwrap_or_else(PoisonError::into_inner);
        self.0.pending.store(false, Ordering::Relaxed);
        Wishes { rate: wishes.rate.take(), ..*wishes }
    }

    fn wishes(&self) -> MutexGuard<'_, Wishes> {
        locked(&self.0.wishes)
    }
}
