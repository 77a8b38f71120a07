//! The lock that a process holds while it works on a run. The system frees it however the process ends.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::files::{self, cannot_write};
use crate::diag::{Error, Result};

pub(super) const LOCK_FILE: &str = ".lock";

/// Onlookers take the lock for an instant, so one refusal does not yet mean that the run is alive.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Lock(File);

impl Drop for Lock {
    /// Closing would not do while a child that another thread is starting has a copy of the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Lock {
    pub fn acquire(run: &Path) -> Result<Self> {
        Self::at(&run.join(LOCK_FILE), run)
    }

    /// Takes the lock file at `path`, which guards `guarded`.
    pub fn at(path: &Path, guarded: &Path) -> Result<Self> {
        let file = files::append(path)?;
        for _ in 0..ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(cannot_write(path)(error)),
            }
        }
        let error = Error::input(format!("`{}` is in use: another process is running it", guarded.display()));
        Err(error.hint("stop that one first, or wait until it ends"))
    }

    /// Frees the lock, and removes `folder` if nothing else is in it.
    pub fn discard(self, folder: &Path) {
        drop(self);
        let _ = std::fs::remove_file(folder.join(LOCK_FILE)).and_then(|()| std::fs::remove_dir(folder));
    }

    pub fn is_held(run: &Path) -> bool {
        Self::is_held_at(&run.join(LOCK_FILE))
    }

    pub fn is_held_at(path: &Path) -> bool {
        let attempt = files::open(path).map(|file| file.try_lock_shared().map(|()| Self(file)));
        matches!(attempt, Ok(Err(TryLockError::WouldBlock)))
    }
}
