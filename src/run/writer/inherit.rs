//! Fills the folder of a fork with its parent's past, so that it stands alone.
//!
//! The marks come first. From then on the fork's first step can be reached by replaying its own history, whatever else a
//! crash leaves out.

use std::fs;
use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::RunWriter;
use super::rewind::{copy_until, cut};
use crate::diag::Result;
use crate::run::files::{self, cannot_read};
use crate::run::{CHECKPOINTS_FOLDER, History, METRICS_FILE, Mark, READINGS_FILE, Record, checkpoint};
use crate::train::{Event, ProgressWriter, Report};

impl RunWriter {
    /// As [`RunWriter::create`], for a fork of `parent` after `step` whose experiment is `text`.
    pub fn fork(
        parent: &History,
        step: u64,
        folder: Option<&Path>,
        text: &str,
        overrides: Vec<String>,
    ) -> Result<Self> {
        let (from, shared) = (&parent.run.folder, parent.marks_until(step));
        let mark = Mark::Resumed {
            step,
            time: Timestamp::now(),
            overrides: overrides.clone(),
            earlier_experiment: Some(parent.text(shared).to_owned()).filter(|earlier| earlier != text),
            earlier_workers: None,
            forked_from: Some(dunce::canonicalize(from).map_err(cannot_read(from))?.to_string_lossy().into()),
        };
        let (data, device) = (parent.run.record.data.clone(), parent.run.record.device.clone());
        let marks = [&parent.marks()[..shared], &[mark]].concat();
        let mut record = Record { overrides, marks, data, device, ..Record::default() };
        record.began_before_masks = parent.run.record.predates_masks();
        record.workers.count = parent.workers(shared);
        let mut fork =
            Self { is_new_fork: true, ..Self::create(&parent.run.experiment_folder(), folder, text, record)? };
        match fork.inherit(from, step) {
            Ok(()) => Ok(fork),
            Err(error) => {
                fork.discard();
                Err(error)
            }
        }
    }

    fn inherit(&mut self, from: &Path, step: u64) -> Result<()> {
        // Listed first, so that the curves of a live parent reach as far as its checkpoints say.
        let (checkpoints, folder) = (checkpoint::list(from), self.run.folder.clone());
        self.with_metrics(|file| copy_until(&from.join(METRICS_FILE), step, file))?;
        self.sync_metrics()?;
        let readings = from.join(READINGS_FILE);
        if readings.exists() {
            files::replace_with(&folder.join(READINGS_FILE), |file| copy_until(&readings, step, file).map(drop))?;
        }
        for (_, path) in checkpoints.iter().rev().filter(|(saved, _)| *saved <= step) {
            let own = folder.join(CHECKPOINTS_FOLDER).join(path.file_name().unwrap_or_default());
            let copy = |_| files::replace_with(&own, |file| io::copy(&mut files::open(path)?, file).map(drop));
            // Checkpoints are never changed in place, so two runs can share one. A live parent may just have removed it.
            fs::hard_link(path, &own).or_else(copy).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        }
        Ok(())
    }

    /// Puts the folder of a fork back to its first `marks`, and to the curves of a replay: those that were there at the
    /// step and length where it began, and then `reports`.
    pub fn restart_fork(
        &mut self,
        marks: usize,
        (from_step, metrics_bytes): (u64, u64),
        reports: Vec<Report>,
    ) -> Result<()> {
        self.run.record.marks.truncate(marks);
        checkpoint::remove_after(&self.run.folder, self.run.record.marks.last().map(Mark::step))?;
        cut(&self.run.folder.join(METRICS_FILE), Some(metrics_bytes), from_step)?;
        reports.into_iter().try_for_each(|report| self.write(&Event::Report(report)))
    }
}
