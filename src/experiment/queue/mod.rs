//! Work that waits its turn, in a file that outlives the process that queued it.
//!
//! Only the holder of a queue's lock changes the file. A task stays in it until it has ended, and once it has begun a
//! run it stands there as the resuming of that run, so a process that is killed loses no task and starts none twice.

mod reach;
mod task;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::reach::check_reach;
pub use self::task::{Task, Work, flags};
use super::Audience;
use crate::diag::{Error, Result};
use crate::run::Lock;
use crate::run::files::{self, cannot_write};
use crate::train::{Command, Ending, Outcome};

/// Where the window keeps its queues, within the folder of new experiments.
pub const FOLDER: &str = ".queues";
const FORMAT_VERSION: u32 = 1;
const EXTENSION: &str = "json";
const FAILURES: &str = "failed";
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
        files::read_json(path, FORMAT_VERSION).map(|stored: Stored<_>| stored.tasks)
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

    /// Fails with what went wrong in the queues of `folder` that nobody works through any more, and forgets it.
    pub fn take_failures(folder: &Path) -> Result<()> {
        let is_due = |path: &PathBuf| *path == path.with_extension(FAILURES) && !Self::is_taken(path);
        let mut failures = Vec::new();
        for path in files::entries(folder).into_iter().filter(is_due) {
            let noted = read_failures(&path)?;
            let failure =
                |(command, why)| Error::run(format!("a queued run failed: {why}")).hint(format!("it was `{command}`"));
            failures.extend(noted.into_iter().flat_map(|noted| failure(noted).diagnostics));
            files::remove(&path)?;
        }
        Error::unless_empty(failures)
    }

    /// A run that fails before its first step leaves no folder that could tell of it.
    fn note_failure(&self, task: &Task, error: &Error) -> Result<()> {
        let path = self.path.with_extension(FAILURES);
        let mut noted = if path.exists() { read_failures(&path)? } else { Vec::new() };
        noted.extend(error.diagnostics.first().map(|first| (task.command(), first.message.clone())));
        files::write_json(&path, &Stored { format_version: FORMAT_VERSION, tasks: noted })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn store(&self, tasks: &[Task]) -> Result<()> {
        files::write_json(&self.path, &Stored { format_version: FORMAT_VERSION, tasks })
    }

    /// Removes the queue's files, but for what tells how it went.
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
            let noted = result.as_ref().err().map_or(Ok(()), |error| self.note_failure(&task, error));
            ended(&task, result);
            stored.and(noted).and(self.store(&tasks))?;
        }
        if tasks.is_empty() { self.discard().map(|()| 0) } else { Ok(tasks.len()) }
    }
}

/// The command of each task that failed, and why it did. Tallow 0.2.0 wrote the bare list, without a version.
fn read_failures(path: &Path) -> Result<Vec<(String, String)>> {
    let bytes = files::read_up_to(path, files::LARGEST_RECORD_BYTES)?;
    let stored = files::parse_json(path, &bytes, FORMAT_VERSION)?.map(|stored: Stored<_>| stored.tasks);
    Ok(stored.or_else(|_| serde_json::from_slice(&bytes)).unwrap_or_default())
}
