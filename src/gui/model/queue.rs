//! The work that waits for this window's job to end.

use std::path::PathBuf;

use crate::experiment::queue::Task;

#[derive(Default)]
pub struct Queue {
    /// The next one first.
    pub waiting: Vec<Task>,
    /// How many of the last ones do not start until the user says so, as after a stop and at launch.
    pub held: usize,
    /// The queues that an earlier window left to go on headless.
    pub headless: Vec<Headless>,
    /// The window is closing, and first gives its work to another process.
    pub is_handing_over: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Headless {
    pub file: PathBuf,
    /// Of the run in progress.
    pub experiment: PathBuf,
    /// With the one in progress.
    pub tasks: usize,
}

impl Queue {
    /// Whether something will start once the window is idle.
    pub fn is_moving(&self) -> bool {
        self.held < self.waiting.len()
    }

    /// Adds behind those that will start, and so before those on hold.
    pub fn add(&mut self, task: Task) {
        self.waiting.insert(self.waiting.len() - self.held, task);
    }

    pub fn remove(&mut self, index: usize) -> Option<Task> {
        let after = self.waiting.len().checked_sub(index + 1)?;
        self.held -= usize::from(after < self.held);
        Some(self.waiting.remove(index))
    }

    pub fn hold(&mut self, is_held: bool) {
        self.held = if is_held { self.waiting.len() } else { 0 };
    }
}
