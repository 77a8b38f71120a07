//! The progress writer that fills a run folder, and owns it while it does.
//!
//! A file reaches the disk before any that vouches for it: the curves before a checkpoint, a checkpoint before its model
//! and the removal of older ones, and everything before the record of the run's end.

mod inherit;
mod rewind;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::{Timestamp, ZonedDateTime};

use super::checkpoint::{self, Header};
use super::checksum::{self, Hashing};
use super::files::{self, Replacement, cannot_write};
use super::lock::{LOCK_FILE, Lock};
use super::samples::SAMPLES_FOLDER;
use super::{
    BEST_FILE, CHECKPOINTS_FOLDER, EXPERIMENT_FILE, METRICS_FILE, MODEL_FILE, Mark, Origin, READINGS_FILE, RECORD_FILE,
    RUNS_FOLDER, Record, Run, Setup, Status, Workers, write_atomically,
};
use crate::diag::{Diagnostic, Error, Result};
use crate::train::{Ending, Event, Outcome, ProgressWriter, SnapshotView, Trainer};

/// How often `run.json` follows the run's progress. Each time waits for the disk.
const RECORD_INTERVAL: Duration = Duration::from_secs(3);
const METRICS_BUFFER_BYTES: usize = 1 << 18;

pub struct RunWriter {
    run: Run,
    setup: Setup,
    metrics: BufWriter<File>,
    recorded: Instant,
    /// The hash of each model file that it has saved.
    models: BTreeMap<String, String>,
    has_trained: bool,
    has_progressed: bool,
    /// Whether it has just been forked, which its marks say already.
    is_new_fork: bool,
    checkpoint_budget_bytes: u64,
    _lock: Lock,
}

impl RunWriter {
    /// Makes a run in `folder`, which must be new or empty, or else under the experiment's `runs`, named by the time.
    ///
    /// `record` has what is known of it so far.
    pub fn create(experiment_folder: &Path, folder: Option<&Path>, text: &str, record: Record) -> Result<Self> {
        let folder = match folder {
            Some(folder) if files::is_taken(folder) && !is_abandoned(folder) => return Err(taken(folder)),
            Some(folder) => fs::create_dir_all(folder).map(|()| folder.into()).map_err(cannot_write(folder))?,
            None => new_folder_in(&experiment_folder.join(RUNS_FOLDER))?,
        };
        let lock = Lock::acquire(&folder)?;
        if super::is_run(&folder) {
            return Err(taken(&folder));
        }
        let begin = || {
            files::remove_partials(&folder)?;
            let experiment = Origin::new(experiment_folder, &folder)?;
            let mut record = Record { experiment, started: Timestamp::now(), ..record };
            write_atomically(&folder.join(EXPERIMENT_FILE), text.as_bytes())?;
            record.write(&folder)?;
            Self::new(Run { folder: folder.clone(), record }, lock)
        };
        begin().inspect_err(|_| remove_run(&folder))
    }

    /// Takes over an existing run, and warns if its record was lost. Nothing in it changes before [`RunWriter::rewind`].
    pub fn reopen(folder: &Path) -> Result<(Self, Vec<Diagnostic>)> {
        Run::open_or_salvage(folder)?;
        let lock = Lock::acquire(folder)?;
        let (run, warnings) = Run::open_or_salvage(folder)?;
        Ok((Self::new(run, lock)?, warnings))
    }

    fn new(run: Run, lock: Lock) -> Result<Self> {
        let checkpoints = run.folder.join(CHECKPOINTS_FOLDER);
        for name in [CHECKPOINTS_FOLDER, READINGS_FILE, SAMPLES_FOLDER] {
            files::refuse_link(&run.folder.join(name))?;
        }
        fs::create_dir_all(&checkpoints).map_err(cannot_write(&checkpoints))?;
        let metrics = files::append(&run.folder.join(METRICS_FILE))?;
        let metrics = BufWriter::with_capacity(METRICS_BUFFER_BYTES, metrics);
        Ok(Self {
            run,
            setup: Setup::default(),
            metrics,
            recorded: Instant::now(),
            models: BTreeMap::new(),
            has_trained: false,
            has_progressed: false,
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

    /// Whether the trainer has got as far as its first step.
    pub fn has_trained(&self) -> bool {
        self.has_trained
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

    /// Records how the run ended, and frees it.
    pub fn close(mut self, result: &Result<Outcome>) -> Result<()> {
        let messages =
            |diagnostics: &[Diagnostic]| diagnostics.iter().map(|one| one.message.clone()).collect::<Vec<_>>();
        // The record must not say that the run has ended before all else is on the disk.
        let flushed = self.sync_metrics().map(drop);
        files::sync_folder(&self.run.folder);
        let record = &mut self.run.record;
        match result.as_ref().and_then(|outcome| flushed.as_ref().map(|()| outcome)) {
            Ok(outcome) => {
                record.status = if outcome.ending == Ending::Stopped { Status::Stopped } else { Status::Finished };
                (record.ending, record.unmet) = (Some(outcome.ending), messages(&outcome.unmet));
                record.models = std::mem::take(&mut self.models);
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
        remove_run(&folder);
    }

    /// Waits until the curves are on the disk, and returns their length.
    fn sync_metrics(&mut self) -> Result<u64> {
        self.with_metrics(|file| {
            file.flush()?;
            file.get_ref().sync_data()?;
            Ok(file.get_ref().metadata()?.len())
        })
    }

    fn put_in_place(&mut self, name: &str, (model, hash): (Replacement, u64)) -> Result<()> {
        model.put_in_place().map_err(cannot_write(&self.run.folder.join(name)))?;
        self.models.insert(name.into(), checksum::spelled(hash));
        Ok(())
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
                record.progress = Some(*progress);
                let is_first = !std::mem::replace(&mut self.has_progressed, true);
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
        let metrics_bytes = self.sync_metrics()?;
        let Run { folder, record } = &self.run;
        let (setup, state, marks) = (self.setup.clone(), snapshot.state.clone(), record.marks.clone());
        let header = Header { setup, state, marks, metrics_bytes };
        let model = std::thread::scope(|scope| {
            let model = scope.spawn(|| {
                let model = write_model(&folder.join(MODEL_FILE), |file| snapshot.model.write_to(file));
                // These hold the names that lead to the checkpoint.
                [folder, &folder.join("..")].into_iter().for_each(|folder| files::sync_folder(folder));
                model
            });
            checkpoint::save(folder, &header, snapshot, self.checkpoint_budget_bytes)?;
            model.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        self.put_in_place(MODEL_FILE, model)
    }

    fn save_best(&mut self, model: &[u8]) -> Result<()> {
        let model = write_model(&self.run.folder.join(BEST_FILE), |file| file.write_all(model))?;
        self.put_in_place(BEST_FILE, model)
    }
}

/// Returns the file with its hash.
fn write_model(
    path: &Path,
    write: impl FnOnce(&mut Hashing<&mut dyn Write>) -> io::Result<()>,
) -> Result<(Replacement, u64)> {
    let mut hash = 0;
    let file = Replacement::write(path, |file| {
        let mut output = Hashing::new(file as &mut dyn Write);
        write(&mut output).map(|()| hash = output.digest())
    });
    Ok((file.map_err(cannot_write(path))?, hash))
}

/// Removes what a run has before its first step, and its folder if that is all.
fn remove_run(folder: &Path) {
    for name in [RECORD_FILE, EXPERIMENT_FILE, METRICS_FILE, READINGS_FILE, LOCK_FILE] {
        let _ = fs::remove_file(folder.join(name));
    }
    let _ = checkpoint::remove_after(folder, None);
    let _ = fs::remove_dir(folder.join(CHECKPOINTS_FOLDER));
    let _ = fs::remove_dir(folder);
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
