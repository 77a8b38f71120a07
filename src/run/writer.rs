//! The progress writer that fills a run folder, and owns it while it does.

mod inherit;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::{Timestamp, ZonedDateTime};

use super::checkpoint::{self, Header};
use super::files::{self, cannot_write};
use super::lock::{LOCK_FILE, Lock};
use super::{
    BEST_FILE, CHECKPOINTS_FOLDER, Checkpoint, EXPERIMENT_FILE, METRICS_FILE, MODEL_FILE, Mark, Origin, READINGS_FILE,
    RECORD_FILE, RUNS_FOLDER, Record, Run, Setup, Status, Workers, write_atomically,
};
use crate::diag::{Diagnostic, Error, Result};
use crate::train::{Ending, Event, Outcome, ProgressWriter, Scores, SnapshotView, Trainer};

/// How often `run.json` follows the run's progress. Each time waits for the disk.
const RECORD_INTERVAL: Duration = Duration::from_secs(3);
const METRICS_BUFFER_BYTES: usize = 1 << 18;

pub struct RunWriter {
    run: Run,
    setup: Setup,
    metrics: BufWriter<File>,
    recorded: Instant,
    has_trained: bool,
    /// Whether it has just been forked, which its marks say already.
    is_new_fork: bool,
    checkpoint_budget_bytes: u64,
    _lock: Lock,
}

impl RunWriter {
    /// Makes a run in `folder`, which must be new or empty, or else under the experiment's `runs`, named by the time.
    pub fn create(experiment_folder: &Path, folder: Option<&Path>, text: &str, overrides: Vec<String>) -> Result<Self> {
        let folder = match folder {
            Some(folder) if files::is_taken(folder) && !is_abandoned(folder) => return Err(taken(folder)),
            Some(folder) => fs::create_dir_all(folder).map(|()| folder.into()).map_err(cannot_write(folder))?,
            None => new_folder_in(&experiment_folder.join(RUNS_FOLDER))?,
        };
        let lock = Lock::acquire(&folder)?;
        if super::is_run(&folder) {
            return Err(taken(&folder));
        }
        let experiment = Origin::new(experiment_folder, &folder)?;
        let mut record = Record { experiment, overrides, started: Timestamp::now(), ..Record::default() };
        write_atomically(&folder.join(EXPERIMENT_FILE), text.as_bytes())?;
        record.write(&folder)?;
        Self::new(Run { folder, record }, lock)
    }

    /// Takes over an existing run. Nothing in it changes before [`RunWriter::rewind`].
    pub fn reopen(folder: &Path) -> Result<Self> {
        Run::open(folder)?;
        let lock = Lock::acquire(folder)?;
        Self::new(Run { folder: folder.into(), record: Record::read(folder)? }, lock)
    }

    fn new(run: Run, lock: Lock) -> Result<Self> {
        let (checkpoints, path) = (run.folder.join(CHECKPOINTS_FOLDER), run.folder.join(METRICS_FILE));
        fs::create_dir_all(&checkpoints).map_err(cannot_write(&checkpoints))?;
        let metrics = File::options().append(true).create(true).open(&path).map_err(cannot_write(&path))?;
        let metrics = BufWriter::with_capacity(METRICS_BUFFER_BYTES, metrics);
        Ok(Self {
            run,
            setup: Setup::default(),
            metrics,
            recorded: Instant::now(),
            has_trained: false,
            is_new_fork: false,
            checkpoint_budget_bytes: u64::MAX,
            _lock: lock,
        })
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Whether the run has finished, and its experiment has not been edited since.
    pub fn is_complete(&self) -> bool {
        let text = files::read(&self.run.folder.join(EXPERIMENT_FILE));
        let is_current = |(checkpoint, damaged): (Option<Checkpoint>, Vec<_>)| {
            damaged.is_empty() && checkpoint.is_none_or(|last| text == Ok(last.setup.experiment.into_bytes()))
        };
        self.run.record.status == Status::Finished && self.load_checkpoint().is_ok_and(is_current)
    }

    /// Whether the trainer has got as far as its first step.
    pub fn has_trained(&self) -> bool {
        self.has_trained
    }

    /// The newest checkpoint that is whole, and a warning for each newer one that is not.
    pub fn load_checkpoint(&self) -> Result<(Option<Checkpoint>, Vec<Diagnostic>)> {
        checkpoint::load_newest(&self.run.folder, u64::MAX, |_| true)
    }

    /// Notes what the run works with, for `run.json` and the checkpoints.
    pub fn set_up(&mut self, setup: Setup, trainer: &Trainer) {
        self.run.record.scores.follow(&trainer.training, &trainer.network);
        self.run.record.data.clone_from(&setup.data);
        self.run.record.device = trainer.engine.describe();
        self.checkpoint_budget_bytes = trainer.training.checkpoint_budget_bytes;
        self.run.record.workers = Workers::of(&trainer.engine);
        self.setup = Setup { workers: Some(self.run.record.workers.count), ..setup };
    }

    /// Puts the folder back to how it was at the checkpoint, or at the start, to go on with the experiment of `set_up`.
    pub fn rewind(&mut self, to: Option<&Checkpoint>, overrides: Vec<String>) -> Result<()> {
        let Run { folder, record } = &mut self.run;
        let state = to.map(|checkpoint| &checkpoint.snapshot.state);
        (record.status, record.ending, record.error, record.unmet) = (Status::Running, None, None, Vec::new());
        let Scores { last, best, kept, .. } = state.map(|state| state.scores.clone()).unwrap_or_default();
        record.scores.kept = kept;
        (record.scores.last, record.scores.best, record.progress, record.diverged_step) = (last, best, None, None);
        record.marks = to.map(|checkpoint| checkpoint.marks.clone()).unwrap_or_default();
        let earlier_experiment = to.map(|to| to.setup.experiment.clone()).filter(|text| *text != self.setup.experiment);
        let step = state.map(|state| state.step);
        let (time, forked_from) = (Timestamp::now(), None);
        let earlier_workers = to.map(|to| to.setup.workers.unwrap_or(NonZeroUsize::MIN));
        let earlier_workers = earlier_workers.filter(|&earlier| earlier != record.workers.count);
        let mark = Mark::Resumed {
            step: step.unwrap_or(0),
            time,
            overrides,
            earlier_experiment,
            earlier_workers,
            forked_from,
        };
        record.marks.extend((!self.is_new_fork || earlier_workers.is_some()).then_some(mark));
        record.write(folder)?;

        write_atomically(&folder.join(EXPERIMENT_FILE), self.setup.experiment.as_bytes())?;
        checkpoint::remove_after(folder, step)?;
        inherit::cut_readings(folder, step.unwrap_or(0))?;
        // The trainer offers the checkpoint's own best model again.
        files::remove(&folder.join(BEST_FILE))?;
        files::remove_partials(folder)?;
        files::remove_partials(&folder.join(CHECKPOINTS_FOLDER))?;
        let length = to.map_or(0, |checkpoint| checkpoint.metrics_bytes);
        let path = folder.join(METRICS_FILE);
        cut(&path, length).map_err(cannot_write(&path))
    }

    /// Records how the run ended, and frees it.
    pub fn close(mut self, result: &Result<Outcome>) -> Result<()> {
        let messages =
            |diagnostics: &[Diagnostic]| diagnostics.iter().map(|one| one.message.clone()).collect::<Vec<_>>();
        let flushed = self.with_metrics(Write::flush);
        let record = &mut self.run.record;
        match result.as_ref().and_then(|outcome| flushed.as_ref().map(|()| outcome)) {
            Ok(outcome) => {
                record.status = if outcome.ending == Ending::Stopped { Status::Stopped } else { Status::Finished };
                (record.ending, record.unmet) = (Some(outcome.ending), messages(&outcome.unmet));
            }
            Err(error) => {
                (record.status, record.error) = (Status::Failed, Some(messages(&error.diagnostics).join("\n")))
            }
        }
        self.write_record().and(flushed)
    }

    /// Removes a new run that never took a step, so that its folder is free for the next attempt.
    pub fn discard(self) {
        let folder = self.run.folder.clone();
        let _ = fs::remove_file(folder.join(RECORD_FILE));
        drop(self);
        for name in [EXPERIMENT_FILE, METRICS_FILE, READINGS_FILE, LOCK_FILE] {
            let _ = fs::remove_file(folder.join(name));
        }
        let _ = checkpoint::remove_after(&folder, None);
        let _ = fs::remove_dir(folder.join(CHECKPOINTS_FOLDER)).and_then(|()| fs::remove_dir(folder));
    }

    fn write_record(&mut self) -> Result<()> {
        self.recorded = Instant::now();
        self.run.record.write(&self.run.folder)
    }

    fn with_metrics<T>(&mut self, work: impl FnOnce(&mut BufWriter<File>) -> io::Result<T>) -> Result<T> {
        work(&mut self.metrics).map_err(|error| cannot_write(&self.run.folder.join(METRICS_FILE))(error))
    }
}

impl ProgressWriter for RunWriter {
    fn write(&mut self, event: &Event) -> Result<()> {
        let record = &mut self.run.record;
        match event {
            Event::Report(report) => {
                record.scores.record(report);
                self.with_metrics(|file| {
                    serde_json::to_writer(&mut *file, report)?;
                    file.write_all(b"\n")
                })
            }
            Event::Progress(progress) => {
                let is_first = record.progress.replace(*progress).is_none();
                self.with_metrics(Write::flush)?;
                let is_due = self.recorded.elapsed() >= RECORD_INTERVAL || is_first && progress.fraction != Some(1.0);
                if is_due { self.write_record() } else { Ok(()) }
            }
            Event::Workers(loads) => {
                record.workers.loads.clone_from(loads);
                Ok(())
            }
            &Event::RateSet { step, rate } => {
                record.marks.push(Mark::RateSet { step, rate });
                self.write_record()
            }
            &Event::Diverged { step } => {
                record.diverged_step = Some(step);
                self.with_metrics(Write::flush)
            }
            Event::Started { .. } => {
                self.has_trained = true;
                Ok(())
            }
            Event::Paused => self.write_record(),
            _ => Ok(()),
        }
    }

    fn save_checkpoint(&mut self, snapshot: &SnapshotView) -> Result<()> {
        // The curve must be on disk before a checkpoint says that it is.
        let metrics_bytes = self.with_metrics(|file| {
            file.flush()?;
            file.get_ref().sync_data()?;
            Ok(file.get_ref().metadata()?.len())
        })?;
        let Run { folder, record } = &self.run;
        let (setup, state, marks) = (self.setup.clone(), snapshot.state.clone(), record.marks.clone());
        let header = Header { setup, state, marks, metrics_bytes };
        std::thread::scope(|scope| {
            let model =
                scope.spawn(|| files::replace_with(&folder.join(MODEL_FILE), |file| snapshot.model.write_to(file)));
            checkpoint::save(folder, &header, snapshot, self.checkpoint_budget_bytes)?;
            model.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn save_best(&mut self, model: &[u8]) -> Result<()> {
        write_atomically(&self.run.folder.join(BEST_FILE), model)
    }
}

/// Whether a process was killed in the instant in which it made this folder into a run.
fn is_abandoned(folder: &Path) -> bool {
    let is_ours =
        |path: &PathBuf| path.ends_with(LOCK_FILE) || path.ends_with(EXPERIMENT_FILE) || files::is_partial(path);
    folder.join(LOCK_FILE).exists() && files::entries(folder).iter().all(is_ours)
}

fn taken(folder: &Path) -> Error {
    let name = folder.display();
    let error = Error::input(format!("`{name}` exists already, and a run never overwrites anything"));
    let resume = if super::is_run(folder) { ", or go on with this run with `tallow resume`" } else { "" };
    error.hint(format!("choose a new folder with `--out`{resume}"))
}

fn new_folder_in(runs: &Path) -> Result<PathBuf> {
    fs::create_dir_all(runs).map_err(cannot_write(runs))?;
    let time = ZonedDateTime::now().strftime("%Y-%m-%d_%H-%M-%S").to_string();
    let mut folder = runs.join(&time);
    for number in 2u64.. {
        match fs::create_dir(&folder) {
            Ok(()) => break,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder = runs.join(format!("{time}_{number}"))
            }
            Err(error) => return Err(cannot_write(&folder)(error)),
        }
    }
    Ok(folder)
}

/// Shortens a file of lines to `length`. If it is shorter already, only a half-written last line goes.
fn cut(path: &Path, length: u64) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    if file.metadata()?.len() >= length {
        return file.set_len(length);
    }
    let whole_lines = fs::read(path)?.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    file.set_len(whole_lines as u64)
}
