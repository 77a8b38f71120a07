//! What is known of the selected experiment's data, and of a file from which a new experiment is to be made.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::data::explore::{Legend, Sample, Spread, Summary};
use crate::data::{Format, Progress, TRAINING_READER};
use crate::diag::{Diagnostic, Error, Result};
use crate::experiment::form::Sweep;

pub struct Preview {
    pub folder: PathBuf,
    /// The reader in view.
    pub reader: String,
    pub stage: Stage,
    /// The columns or fields of each reader's main file.
    pub columns: BTreeMap<String, Vec<String>>,
    /// Until the stage is `Ready`, some may date from earlier settings.
    pub readers: BTreeMap<String, Result<Reading>>,
}

pub enum Stage {
    Reading(Option<Progress>),
    Ready,
    /// Looking at data must not start a download unasked.
    NeedsDownload,
    Cancelled,
    Failed(Error),
}

pub struct Reading {
    pub sweep: Sweep,
    pub legends: Vec<Legend>,
    pub bad_rows: Vec<Diagnostic>,
    pub allowed_bad_rows: usize,
    pub warnings: Vec<Diagnostic>,
    pub page: Result<Page>,
    pub statistics: Option<Result<Statistics>>,
}

/// One minibatch.
pub struct Page {
    /// From 0.
    pub number: usize,
    /// It may have more sequences than `samples` shows.
    pub size: Sweep,
    pub samples: Vec<Sample>,
    pub is_last: bool,
}

pub struct Statistics {
    pub summary: Summary,
    /// For each stream.
    pub spreads: Vec<Vec<Spread>>,
    pub leak: Option<Diagnostic>,
}

/// A file on its way to becoming an experiment.
#[derive(Default)]
pub struct Import {
    /// Empty until one is chosen.
    pub file: PathBuf,
    /// `None` while the file is being looked at.
    pub contents: Option<Result<Contents>>,
    /// Present while the experiment is being made.
    pub making: Option<Option<Progress>>,
    pub failure: Option<Error>,
}

pub struct Contents {
    pub format: Format,
    /// Each with a word for what it holds.
    pub fields: Vec<(String, &'static str)>,
    /// The field that is predicted unless another is chosen.
    pub label: Option<String>,
    /// For a new folder.
    pub name: String,
    pub remarks: Vec<String>,
}

impl Preview {
    pub fn new(folder: PathBuf) -> Self {
        let (reader, stage) = (TRAINING_READER.into(), Stage::Reading(None));
        Self { folder, reader, stage, columns: BTreeMap::new(), readers: BTreeMap::new() }
    }

    /// The readers that have bad rows. Those of one file are dealt out among its splits.
    pub fn with_bad_rows(&self) -> impl Iterator<Item = &str> {
        let has_some = |reading: &Result<Reading>| reading.as_ref().is_ok_and(|reading| !reading.bad_rows.is_empty());
        self.readers.iter().filter(move |(_, reading)| has_some(reading)).map(|(name, _)| name.as_str())
    }

    pub fn is_counting(&self) -> bool {
        self.readers.values().flatten().any(|reading| reading.statistics.is_none())
    }

    pub fn training_sweep(&self) -> Option<Sweep> {
        Some(self.readers.get(TRAINING_READER)?.as_ref().ok()?.sweep)
    }
}

impl Reading {
    /// All that is worth a look but the bad rows.
    pub fn remarks(&self) -> impl Iterator<Item = &Diagnostic> {
        self.warnings.iter().chain(self.statistics.iter().flatten().flat_map(|statistics| &statistics.leak))
    }
}
