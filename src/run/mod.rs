//! The run folder, which is the only store of a run.
//!
//! Each file is replaced atomically or appended to, so a crash at any moment leaves a folder that reads and resumes.
//! Only the holder of the lock writes. `docs/runs.md` describes the files.

mod checkpoint;
mod checksum;
pub mod files;
pub mod foreign;
mod history;
mod lock;
mod notes;
mod pattern;
mod record;
mod salvage;
pub mod samples;
mod tail;
mod thinning;
mod workers;
mod writer;

use std::path::{Path, PathBuf};

pub use checkpoint::{Checkpoint, Setup};
pub use files::write_atomically;
pub use history::History;
pub use notes::Notes;
pub use record::{Mark, Origin, Record, Status};
pub use tail::{News, Tail};
pub use workers::Workers;
pub use writer::RunWriter;

pub(crate) use self::lock::Lock;
use crate::diag::{Error, Result};

pub const EXPERIMENT_FILE: &str = "experiment.toml";
pub const RECORD_FILE: &str = "run.json";
pub const METRICS_FILE: &str = "metrics.jsonl";
pub const READINGS_FILE: &str = "readings.jsonl";
pub const MODEL_FILE: &str = "model.safetensors";
pub const BEST_FILE: &str = "best.safetensors";
pub const CHECKPOINTS_FOLDER: &str = "checkpoints";
/// Where an experiment's runs go, beside its file.
pub const RUNS_FOLDER: &str = "runs";

/// A run as an onlooker sees it, whichever process it belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub folder: PathBuf,
    /// Its status is [`Status::Interrupted`] if the process is gone.
    pub record: Record,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        if !is_run(folder) {
            let error = Error::input(format!("`{}` is not a run: it has no `{RECORD_FILE}`", folder.display()));
            let general = || format!("an experiment's runs are the folders in its `{RUNS_FOLDER}` folder");
            let newest =
                newest(folder, |_| true).map(|run| format!("this experiment's newest run is `{}`", run.display()));
            return Err(error.hint(newest.unwrap_or_else(general)));
        }
        let mut record = Record::read(folder)?;
        if record.status == Status::Running && !Lock::is_held(folder) {
            // The run may have ended properly since the first reading.
            record = Record::read(folder)?;
            if record.status == Status::Running {
                record.status = Status::Interrupted;
            }
        }
        Ok(Self { folder: folder.into(), record })
    }

    /// The folder that the paths in the run's experiment start from.
    pub fn experiment_folder(&self) -> PathBuf {
        self.record.experiment.resolve(&self.folder)
    }
}

impl AsRef<Record> for Run {
    fn as_ref(&self) -> &Record {
        &self.record
    }
}

pub fn is_run(folder: &Path) -> bool {
    folder.join(RECORD_FILE).is_file()
}

/// The run folders of an experiment, by name, which for those that Tallow named is oldest first.
pub fn list(experiment_folder: &Path) -> Vec<PathBuf> {
    let mut runs = files::entries(&experiment_folder.join(RUNS_FOLDER));
    runs.retain(|folder| is_run(folder));
    runs
}

/// The run of an experiment that started last, among those that are fit if any is.
pub fn newest(experiment_folder: &Path, is_fit: fn(&Record) -> bool) -> Option<PathBuf> {
    let rank = |run: &PathBuf| Record::read(run).ok().map(|record| (is_fit(&record), record.started));
    list(experiment_folder).into_iter().max_by_key(rank)
}
