//! How a caller follows a long load and stops it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::diag::{Error, Result};

/// How far the reading or fetching of one file has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Such as `Reading train.csv`.
    pub task: String,
    pub done_bytes: u64,
    pub total_bytes: Option<u64>,
}

#[derive(Clone)]
pub struct Watch {
    /// Once set, loading fails soon.
    pub cancel: Arc<AtomicBool>,
    /// Called from any thread, about once a megabyte.
    pub progress: Arc<dyn Fn(Progress) + Send + Sync>,
    /// Whether a file that would have to be downloaded is an error.
    pub is_offline: bool,
}

impl Default for Watch {
    fn default() -> Self {
        Self { cancel: Arc::default(), progress: Arc::new(drop), is_offline: false }
    }
}

impl Watch {
    pub(super) fn check(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::run("loading the data was stopped")) } else { Ok(()) }
    }

    pub(super) fn report(&self, task: &str, done_bytes: u64, total_bytes: Option<u64>) -> Result<()> {
        (self.progress)(Progress { task: task.into(), done_bytes, total_bytes });
        self.check()
    }
}
