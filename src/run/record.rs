//! `run.json`: what a run is and how far it has come, in a file small enough to read for thousands of runs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{self, cannot_read};
use super::{EXPERIMENT_FILE, RECORD_FILE, Workers, is_run};
use crate::data::Fingerprint;
use crate::diag::Result;
use crate::train::{Ending, Progress, Scores};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Running,
    Finished,
    Stopped,
    Failed,
    /// Never stored: the file says `running`, but the process is gone.
    #[serde(skip)]
    Interrupted,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub format_version: u32,
    pub status: Status,
    pub ending: Option<Ending>,
    /// Why the run failed.
    pub error: Option<String>,
    /// The step in which it met a value that is not finite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diverged_step: Option<u64>,
    /// The expectations that do not hold.
    pub unmet: Vec<String>,
    pub experiment: Origin,
    /// The `KEY=VALUE` changes with which the run was started.
    pub overrides: Vec<String>,
    pub tallow_version: String,
    /// Keeps [`Self::predates_masks`] true once a later version has resumed or forked the run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_before_masks: bool,
    pub device: String,
    #[serde(skip_serializing_if = "Workers::is_one")]
    pub workers: Workers,
    pub started: Timestamp,
    pub updated: Timestamp,
    /// The files of each reader.
    pub data: BTreeMap<String, Vec<Fingerprint>>,
    /// The hash of each model file, once the run has finished or stopped.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<String, String>,
    /// At most a few seconds old.
    pub progress: Option<Progress>,
    #[serde(flatten)]
    pub scores: Scores,
    /// What happened to the run, in order.
    pub marks: Vec<Mark>,
    /// Keys that this version does not know, kept as they are.
    #[serde(flatten)]
    pub others: serde_json::Map<String, serde_json::Value>,
}

/// Something that took effect after `step` steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mark {
    Resumed {
        step: u64,
        time: Timestamp,
        overrides: Vec<String>,
        /// The text of the experiment up to here, if the overrides changed it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        earlier_experiment: Option<String>,
        /// The number of workers up to here, if it changed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        earlier_workers: Option<NonZeroUsize>,
        /// If this made a new run: the folder of the old one, as it was then.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        forked_from: Option<String>,
    },
    RateSet {
        step: u64,
        rate: f64,
    },
}

impl Mark {
    pub fn step(&self) -> u64 {
        match *self {
            Self::Resumed { step, .. } | Self::RateSet { step, .. } => step,
        }
    }

    /// The folder of the run that a fork was made from.
    pub fn parent(&self) -> Option<&Path> {
        match self {
            Self::Resumed { forked_from, .. } => forked_from.as_deref().map(Path::new),
            Self::RateSet { .. } => None,
        }
    }
}

impl AsRef<Self> for Record {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Record {
    /// For a fork: the run that it was made from, and the last step that they share.
    pub fn lineage(&self) -> Option<(&Path, u64)> {
        self.marks.iter().rev().find_map(|mark| Some((mark.parent()?, mark.step())))
    }

    pub(super) fn read(run: &Path) -> Result<Self> {
        let path = run.join(RECORD_FILE);
        let remedy =
            || format!("`tallow resume {}` makes it anew, if the run has a checkpoint", files::shell_word(run));
        let record = files::parse_json(&path, &files::read_up_to(&path, files::LARGEST_RECORD_BYTES)?, FORMAT_VERSION)?;
        record.map_err(|damage| cannot_read(&path)(damage).hint(remedy()))
    }

    /// Whether the file is damaged or gone, and not merely newer or out of reach.
    pub(super) fn is_lost(run: &Path) -> bool {
        let path = run.join(RECORD_FILE);
        let is_damaged =
            |bytes: Vec<u8>| matches!(files::parse_json::<Self>(&path, &bytes, FORMAT_VERSION), Ok(Err(_)));
        !path.exists() || files::read_up_to(&path, files::LARGEST_RECORD_BYTES).is_ok_and(is_damaged)
    }

    /// Whether its images are read as versions before 0.3 did.
    pub fn predates_masks(&self) -> bool {
        self.began_before_masks || ["0.1.", "0.2."].iter().any(|old| self.tallow_version.starts_with(old))
    }

    pub(super) fn write(&mut self, run: &Path) -> Result<()> {
        self.began_before_masks = self.predates_masks();
        self.format_version = FORMAT_VERSION;
        self.tallow_version = env!("CARGO_PKG_VERSION").into();
        self.updated = Timestamp::now();
        files::write_json(&run.join(RECORD_FILE), self)
    }
}

/// The folder of a run's experiment, kept in two ways so that either or both may move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    relative: String,
    absolute: String,
}

impl Origin {
    pub fn new(experiment: &Path, run: &Path) -> Result<Self> {
        let experiment = dunce::canonicalize(experiment).map_err(cannot_read(experiment))?;
        let run = dunce::canonicalize(run).map_err(cannot_read(run))?;
        let shared = experiment.components().zip(run.components()).take_while(|(a, b)| a == b).count();
        let up = run.components().skip(shared).map(|_| Component::ParentDir);
        let parts: Vec<_> =
            up.chain(experiment.components().skip(shared)).map(|part| part.as_os_str().to_string_lossy()).collect();
        Ok(Self { relative: parts.join("/"), absolute: experiment.to_string_lossy().into() })
    }

    /// Where all that is recorded fails, the experiment that the run now lies in stands in.
    pub fn resolve(&self, run: &Path) -> PathBuf {
        let (nearby, absolute) = (dunce::canonicalize(run.join(&self.relative)).ok(), Path::new(&self.absolute));
        (nearby.clone().filter(|folder| folder.join(EXPERIMENT_FILE).is_file()))
            .or_else(|| absolute.is_dir().then(|| absolute.into()))
            .or_else(|| enclosing_experiment(run))
            .or(nearby)
            .unwrap_or_else(|| absolute.into())
    }
}

/// The nearest folder above `run` that has an experiment's file.
pub(super) fn enclosing_experiment(run: &Path) -> Option<PathBuf> {
    let run = dunce::canonicalize(run).ok()?;
    run.ancestors().skip(1).find(|above| above.join(EXPERIMENT_FILE).is_file() && !is_run(above)).map(Into::into)
}
