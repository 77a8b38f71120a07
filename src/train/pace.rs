//! A run's clock, and what follows from it: speed, time left, and when to speak or save.

use std::time::Instant;

use super::{Phase, Progress, State, Training};

const PROGRESS_SECONDS: f64 = 0.1;
const CHECKPOINT_SECONDS: f64 = 60.0;
/// How long a change of speed takes to show.
const SPEED_SMOOTHING_SECONDS: f64 = 2.0;

pub(super) struct Pace {
    /// The run's seconds at `since`.
    seconds: f64,
    since: Instant,
    /// The seconds and the fraction done when this process took over.
    start: (f64, f64),
    /// The seconds and samples at the last progress event.
    last: (f64, u64),
    /// Sums of recent seconds and samples, in which older ones fade.
    recent: (f64, f64),
    checkpoint_seconds: f64,
}

impl Pace {
    pub fn new(state: &State, fraction: f64) -> Self {
        let State { seconds, samples, .. } = *state;
        let (start, last) = ((seconds, fraction), (seconds, samples));
        Self { seconds, since: Instant::now(), start, last, recent: (0.0, 0.0), checkpoint_seconds: seconds }
    }

    pub fn seconds(&self) -> f64 {
        self.seconds + self.since.elapsed().as_secs_f64()
    }

    /// Runs `wait` with the clock stopped.
    pub fn pause<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        self.seconds = self.seconds();
        let result = wait();
        self.since = Instant::now();
        result
    }

    pub fn is_progress_due(&self, seconds: f64) -> bool {
        seconds - self.last.0 >= PROGRESS_SECONDS
    }

    pub fn is_checkpoint_due(&self, seconds: f64) -> bool {
        seconds - self.checkpoint_seconds >= CHECKPOINT_SECONDS
    }

    pub fn note_checkpoint(&mut self) {
        self.checkpoint_seconds = self.seconds();
    }

    /// `fraction` is the share of all epochs that is done.
    pub fn progress(&mut self, phase: Phase, state: &State, training: &Training, fraction: f64) -> Progress {
        let State { epoch, step, samples, .. } = *state;
        let seconds = self.seconds();
        let fade = (-(seconds - self.last.0) / SPEED_SMOOTHING_SECONDS).exp();
        self.recent.0 = self.recent.0 * fade + (seconds - self.last.0);
        self.recent.1 = self.recent.1 * fade + (samples - self.last.1) as f64;
        self.last = (seconds, samples);

        let gained = fraction - self.start.1;
        let left_by_epochs = (gained > 0.0).then(|| (seconds - self.start.0) * (1.0 - fraction) / gained);
        let left_by_time = training.max_seconds.map(|limit| (limit - seconds).max(0.0));
        let fractions = [training.epochs.map(|_| fraction), training.max_seconds.map(|limit| seconds / limit)];
        Progress {
            phase,
            epoch,
            epochs: training.epochs.map(u64::from),
            step,
            samples,
            seconds,
            fraction: fractions.into_iter().flatten().reduce(f64::max).map(|fraction| fraction.min(1.0)),
            samples_per_second: self.recent.1 / self.recent.0.max(f64::MIN_POSITIVE),
            seconds_left: left_by_epochs.into_iter().chain(left_by_time).reduce(f64::min),
        }
    }
}
