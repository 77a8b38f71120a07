//! Fills the folder of a fork with its parent's past, so that it stands alone.
//!
//! The marks come first. From then on the fork's first step can be reached by replaying its own history, whatever else a
//! crash leaves out.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::{RunWriter, cut};
use crate::diag::Result;
use crate::run::files::{self, cannot_read, cannot_write};
use crate::run::{CHECKPOINTS_FOLDER, History, METRICS_FILE, Mark, READINGS_FILE, checkpoint};
use crate::train::{Event, ProgressWriter, Report};

impl RunWriter {
    /// Makes this new run, whose experiment is `text`, a fork of `parent` after `step`.
    pub fn inherit(&mut self, parent: &History, step: u64, text: &str) -> Result<()> {
        let (from, folder, shared) = (&parent.run.folder, self.run.folder.clone(), parent.marks_until(step));
        let record = &mut self.run.record;
        record.marks = parent.marks()[..shared].into();
        record.marks.push(Mark::Resumed {
            step,
            time: Timestamp::now(),
            overrides: record.overrides.clone(),
            earlier_experiment: Some(parent.text(shared).to_owned()).filter(|earlier| earlier != text),
            earlier_workers: None,
            forked_from: Some(dunce::canonicalize(from).map_err(cannot_read(from))?.to_string_lossy().into()),
        });
        (record.data, record.device) = (parent.run.record.data.clone(), parent.run.record.device.clone());
        record.workers.count = parent.workers(shared);
        self.is_new_fork = true;
        self.write_record()?;

        // Listed first, so that the curves of a live parent reach as far as its checkpoints say.
        let checkpoints = checkpoint::list(from);
        self.with_metrics(|file| copy_until(&from.join(METRICS_FILE), step, file).and_then(|()| file.flush()))?;
        if from.join(READINGS_FILE).exists() {
            files::replace_with(&folder.join(READINGS_FILE), |file| copy_until(&from.join(READINGS_FILE), step, file))?;
        }
        for (_, path) in checkpoints.iter().rev().filter(|(saved, _)| *saved <= step) {
            let own = folder.join(CHECKPOINTS_FOLDER).join(path.file_name().unwrap_or_default());
            let copy = |_| files::replace_with(&own, |file| io::copy(&mut File::open(path)?, file).map(drop));
            // Checkpoints are never changed in place, so two runs can share one. A live parent may just have removed it.
            fs::hard_link(path, &own).or_else(copy).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        }
        Ok(())
    }

    /// Puts the folder of a fork back to its first `marks`, and to the curves of a replay: those that were there at
    /// `metrics_bytes`, and then `reports`.
    pub fn restart_fork(&mut self, marks: usize, metrics_bytes: u64, reports: Vec<Report>) -> Result<()> {
        self.run.record.marks.truncate(marks);
        checkpoint::remove_after(&self.run.folder, self.run.record.marks.last().map(Mark::step))?;
        let path = self.run.folder.join(METRICS_FILE);
        cut(&path, metrics_bytes).map_err(cannot_write(&path))?;
        reports.into_iter().try_for_each(|report| self.write(&Event::Report(report)))
    }
}

/// Drops the readings after `step`.
pub(super) fn cut_readings(run: &Path, step: u64) -> Result<()> {
    let path = run.join(READINGS_FILE);
    if path.exists() { files::replace_with(&path, |file| copy_until(&path, step, file)) } else { Ok(()) }
}

/// Copies whole lines of JSON for as long as their `step` is at most this one.
fn copy_until(path: &Path, step: u64, output: &mut impl Write) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Line {
        step: u64,
    }
    let (mut input, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    loop {
        line.clear();
        input.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") || serde_json::from_slice::<Line>(&line).is_ok_and(|line| line.step > step) {
            return Ok(());
        }
        output.write_all(&line)?;
    }
}
