//! The thread that keeps the window's queue on disk, hands it to a headless process, and takes over those left behind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::{Outbox, Pace, Service};
use crate::diag::{Error, Result};
use crate::experiment::queue::{FOLDER, Queue, Task};
use crate::gui::action::{News, QueueAction};
use crate::gui::model::queue::Headless;
use crate::run::files::cannot_write;

/// How often a headless queue is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub enum Request {
    Store(Vec<Task>),
    HandOver { tasks: Vec<Task>, program: PathBuf },
    TakeBack(PathBuf),
    End,
}

pub type Keeper = Service<Request>;

impl Keeper {
    pub fn spawn(home: &Path, outbox: Outbox) -> Self {
        let worker = Worker { folder: home.join(FOLDER), outbox, own: None, tasks: Vec::new(), headless: Vec::new() };
        Self::start("queue", Request::End, move |requests, _| worker.serve(requests))
    }
}

struct Worker {
    folder: PathBuf,
    outbox: Outbox,
    /// There while `tasks` are.
    own: Option<Queue>,
    tasks: Vec<Task>,
    headless: Vec<Headless>,
}

impl Worker {
    fn serve(mut self, requests: &Receiver<Request>) {
        self.look_at(Queue::list(&self.folder));
        loop {
            let result =
                match requests.recv_timeout(if self.headless.is_empty() { Duration::MAX } else { POLL_INTERVAL }) {
                    Ok(Request::Store(tasks)) => self.store(tasks),
                    Ok(Request::HandOver { tasks, program }) => {
                        let result = self.hand_over(tasks.clone(), &program);
                        let returned = result.is_err().then_some(QueueAction::Found(tasks));
                        [QueueAction::HandedOver(result)]
                            .into_iter()
                            .chain(returned)
                            .for_each(|it| self.outbox.send(Pace::Now, it));
                        Ok(())
                    }
                    Ok(Request::TakeBack(file)) => Queue::ask_to_stop(&file),
                    Err(RecvTimeoutError::Timeout) => {
                        self.look_at(self.headless.iter().map(|queue| queue.file.clone()).collect());
                        Ok(())
                    }
                    Ok(Request::End) | Err(RecvTimeoutError::Disconnected) => return,
                };
            self.report(result);
        }
    }

    fn report(&self, result: Result<()>) {
        result.unwrap_or_else(|error| self.outbox.send(Pace::Now, News::Failed(error)));
    }

    fn store(&mut self, tasks: Vec<Task>) -> Result<()> {
        self.tasks = tasks;
        match self.own.take() {
            own if self.tasks.is_empty() => own.map_or(Ok(()), Queue::discard),
            Some(own) => self.own.insert(own).store(&self.tasks),
            None => self.own.insert(Queue::create(&self.folder)?).store(&self.tasks),
        }
    }

    /// Takes over those of the queues that nobody has, and follows those that go on headless.
    fn look_at(&mut self, files: Vec<PathBuf>) {
        let (taken, left): (Vec<_>, Vec<_>) =
            files.into_iter().filter(|file| file.exists()).partition(|file| Queue::is_taken(file));
        for file in left {
            let result = self.adopt(&file);
            self.report(result);
        }
        // One without a log belongs to another window.
        let followed = taken.into_iter().filter(|file| log_of(file).exists());
        let headless: Vec<_> = followed.filter_map(describe).collect();
        self.report(Queue::take_failures(&self.folder));
        let logs = crate::run::files::entries(&self.folder).into_iter().filter(|file| *file == log_of(file));
        logs.filter(|log| !Queue::list(&self.folder).iter().any(|queue| log_of(queue) == *log))
            .for_each(|log| drop(fs::remove_file(log)));
        if headless != self.headless {
            self.headless.clone_from(&headless);
            self.outbox.send(Pace::Now, QueueAction::Headless(headless));
        }
    }

    fn adopt(&mut self, file: &Path) -> Result<()> {
        let (queue, tasks) = Queue::open(file)?;
        self.store([self.tasks.clone(), tasks.clone()].concat())?;
        self.outbox.send(Pace::Now, QueueAction::Found(tasks));
        queue.discard()
    }

    fn hand_over(&mut self, tasks: Vec<Task>, program: &Path) -> Result<()> {
        self.store(tasks)?;
        let Some(file) = self.own.take().map(|queue| queue.path().to_owned()) else { return Ok(()) };
        let started = start_headless(program, &file);
        if started.is_err() {
            self.own = Queue::open(&file).ok().map(|(queue, _)| queue);
            fs::remove_file(log_of(&file)).ok();
        }
        started
    }
}

fn describe(file: PathBuf) -> Option<Headless> {
    let tasks = Queue::read(&file).ok()?;
    Some(Headless { experiment: tasks.first()?.experiment.clone(), tasks: tasks.len(), file })
}

fn log_of(queue: &Path) -> PathBuf {
    queue.with_extension("log")
}

fn start_headless(program: &Path, queue: &Path) -> Result<()> {
    let log = File::create(log_of(queue)).map_err(cannot_write(&log_of(queue)))?;
    let mut command = Command::new(program);
    command.arg("queue").arg(queue).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    detach(&mut command);
    command.spawn().map(drop).map_err(|error| Error::run(format!("cannot start `{}`: {error}", program.display())))
}

/// Lets the process outlive the terminal from which the window was started.
fn detach(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    {
        const DETACHED_PROCESS: u32 = 0x8;
        std::os::windows::process::CommandExt::creation_flags(command, DETACHED_PROCESS);
    }
}
