//! Work that waits its turn, in a file that outlives the process that queued it.
//!
//! Only the holder of a queue's lock changes the file. A task stays in it until it has ended, and once it has begun a
//! run it stands there as the resuming of that run, so a process that is killed loses no task and starts none twice.

mod task;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::task::{Task, Work, flags};
use super::Audience;
use crate::diag::{Error, Result};
use crate::run::Lock;
use crate::run::files::{self, cannot_read, cannot_write};
use crate::train::{Command, Ending, Outcome};

const FORMAT_VERSION: u32 = 1;
const EXTENSION: &str = "json";
/// How often a queue that is being worked through looks for a request to stop.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format_version: u32,
    tasks: T,
}

/// The file of a queue, locked for as long as this lives.
pub struct Queue {
    path: PathBuf,
    _lock: Lock,
}

impl Queue {
    /// A queue with a new name in `folder`.
    pub fn create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).map_err(cannot_write(folder))?;
        let name = jiff::ZonedDateTime::now().strftime("%Y-%m-%d_%H-%M-%S_%N").to_string();
        Self::lock(&folder.join(name).with_extension(EXTENSION))
    }

    /// Takes over the queue at `path`, unless another process has it.
    pub fn open(path: &Path) -> Result<(Self, Vec<Task>)> {
        Self::read(path)?;
        let queue = Self::lock(path)?;
        Ok((queue, Self::read(path)?))
    }

    fn lock(path: &Path) -> Result<Self> {
        let lock = Lock::at(&path.with_extension("lock"), path)?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// The tasks at `path`, whoever has them.
    pub fn read(path: &Path) -> Result<Vec<Task>> {
        let bytes = files::read(path)?;
        let header: Stored<serde::de::IgnoredAny> = serde_json::from_slice(&bytes).map_err(cannot_read(path))?;
        files::check_version(path, header.format_version, FORMAT_VERSION)?;
        serde_json::from_slice(&bytes).map(|stored: Stored<_>| stored.tasks).map_err(cannot_read(path))
    }

    /// The queues in `folder`, oldest first.
    pub fn list(folder: &Path) -> Vec<PathBuf> {
        let mut paths = files::entries(folder);
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths
    }

    /// Whether some process has the queue at `path`.
    pub fn is_taken(path: &Path) -> bool {
        Lock::is_held_at(&path.with_extension("lock"))
    }

    /// Asks the process that works through the queue at `path` to checkpoint its run and let go.
    pub fn ask_to_stop(path: &Path) -> Result<()> {
        files::write_atomically(&path.with_extension("stop"), b"")
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn store(&self, tasks: &[Task]) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Stored { format_version: FORMAT_VERSION, tasks });
        files::write_atomically(&self.path, &json.map_err(cannot_write(&self.path))?)
    }

    /// Removes the queue's files, but for a log.
    pub fn discard(self) -> Result<()> {
        files::remove(&self.path)?;
        ["stop", "lock"].into_iter().try_for_each(|extension| files::remove(&self.path.with_extension(extension)))
    }

    /// Carries out `tasks` in turn, and goes on past those that fail. Returns how many are left after a stop.
    pub fn work_through(
        self,
        mut tasks: Vec<Task>,
        audience: &Audience,
        mut ended: impl FnMut(&Task, Result<Outcome>),
    ) -> Result<usize> {
        let (request, control) = (self.path.with_extension("stop"), audience.control.clone());
        files::remove(&request)?;
        let (_alive, done) = channel::<()>();
        let watch = move || {
            while done.recv_timeout(STOP_CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if request.exists() {
                    control.send(Command::Stop);
                }
            }
        };
        std::thread::Builder::new()
            .spawn(watch)
            .map_err(|error| Error::run(format!("cannot start a thread: {error}")))?;
        while let Some(task) = tasks.first().cloned().filter(|_| !audience.control.is_stopping()) {
            let mut stored = Ok(());
            let result = task.carry_out(audience.clone(), |run| {
                tasks[0] = task.continuation(run);
                stored = self.store(&tasks);
            });
            if !result.as_ref().is_ok_and(|outcome| outcome.ending == Ending::Stopped) {
                tasks.remove(0);
            }
            ended(&task, result);
            stored.and_then(|()| self.store(&tasks))?;
        }
        if tasks.is_empty() { self.discard().map(|()| 0) } else { Ok(tasks.len()) }
    }
}
