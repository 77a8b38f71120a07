//! The work that waits for this window's job to end.

use std::path::PathBuf;

use crate::experiment::queue::Task;

#[derive(Default)]
pub struct Queue {
    /// The next one first.
    pub waiting: Vec<Task>,
    /// After a stop, and at launch, nothing starts until the user says so.
    pub is_held: bool,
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
        !self.is_held && !self.waiting.is_empty()
    }
}
