//! Chooses the checkpoint that a run goes on from, and puts its folder back to how it was then.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::RunWriter;
use crate::diag::{Diagnostic, Error, Result};
use crate::run::checkpoint::{self, Found, Header};
use crate::run::files::{self, cannot_write};
use crate::run::samples::SAMPLES_FOLDER;
use crate::run::{
    BEST_FILE, CHECKPOINTS_FOLDER, Checkpoint, EXPERIMENT_FILE, METRICS_FILE, MODEL_FILE, Mark, Origin, READINGS_FILE,
    Run, Status,
};
use crate::train::{Phase, Progress, Scores, State};

/// How many checkpoints a run goes back at most to have whole curves. More would cost too much training.
const MOST_GIVEN_UP: usize = 2;

impl RunWriter {
    /// Whether the run has finished, and has been neither damaged nor edited since.
    pub fn is_complete(&self) -> bool {
        let text = files::read_up_to(&self.run.folder.join(EXPERIMENT_FILE), files::LARGEST_EXPERIMENT_BYTES);
        let is_current = |last: Found| text == Ok(last.header.setup.experiment.into()) && !self.run.has_damaged_model();
        self.run.record.status == Status::Finished
            && self.newest_checkpoint().is_ok_and(|(last, damaged)| damaged.is_empty() && last.is_none_or(is_current))
    }

    /// The number of marks that had taken effect at the newest checkpoint that is whole.
    pub fn saved_marks(&self) -> Result<usize> {
        Ok(self.newest_checkpoint()?.0.map_or(0, |found| found.header.marks.len()))
    }

    fn newest_checkpoint(&self) -> Result<(Option<Found>, Vec<Diagnostic>)> {
        checkpoint::newest(&self.run.folder, u64::MAX, |_| true)
    }

    /// The checkpoint to go on from, and a warning for whatever is wrong with the newer ones or with the curves.
    pub fn load_checkpoint(&self) -> Result<(Option<Checkpoint>, Vec<Diagnostic>)> {
        let (mut found, mut warnings) = self.newest_checkpoint()?;
        if let Some(newest) = found.as_mut().filter(|newest| !self.has_curves_for(&newest.header)) {
            let (path, step) = (self.run.folder.join(METRICS_FILE), newest.header.state.step);
            let warning = Error::input(format!("`{}` lacks reports up to step {step}", path.display()));
            let outcome = match self.earlier_with_curves(&newest.header)? {
                Some(earlier) => {
                    *newest = earlier;
                    "the run goes on from an earlier checkpoint, to make them again"
                }
                None => "the run goes on, with a gap in its curves",
            };
            warnings.extend(warning.hint(outcome).diagnostics);
        }
        Ok((found.map(Found::load).transpose()?, warnings))
    }

    /// Copies what a run has made to a new folder in it, since it may not make the same again. Says why, and where.
    pub fn set_results_aside(&self, reason: &str) -> Result<Vec<Diagnostic>> {
        let run = &self.run.folder;
        if self.is_new_fork || !run.join(MODEL_FILE).exists() {
            return Ok(Vec::new());
        }
        let names = [MODEL_FILE, BEST_FILE, METRICS_FILE, EXPERIMENT_FILE].map(Path::new);
        let read = |name| Ok((name, files::read(&run.join(name))?));
        let found = names.into_iter().filter(|name| run.join(name).exists()).map(read).collect::<Result<Vec<_>>>()?;
        let folder = files::unused(|suffix| run.join(format!("earlier{suffix}")));
        files::fill_folder(&folder, &Vec::from_iter(found.iter().map(|(name, bytes)| (*name, &bytes[..]))))?;
        files::sync_folder(&folder);
        Ok(Error::input(reason)
            .hint(format!("its model and curves so far are kept in `{}`", folder.display()))
            .diagnostics)
    }

    /// A copy of a live run may have taken the curves first, and then a checkpoint that was saved meanwhile.
    fn earlier_with_curves(&self, newest: &Header) -> Result<Option<Found>> {
        let earlier = Run::checkpoint_steps(&self.run.folder).into_iter().filter(|&step| step < newest.state.step);
        let Some(first) = earlier.rev().take(MOST_GIVEN_UP).min() else { return Ok(None) };
        let fits = |header: &Header| header.marks == newest.marks && self.has_curves_for(header);
        let (found, _) = checkpoint::newest(&self.run.folder, newest.state.step - 1, fits)?;
        Ok(found.filter(|found| found.header.state.step >= first))
    }

    fn has_curves_for(&self, header: &Header) -> bool {
        ends_a_line(&self.run.folder.join(METRICS_FILE), header.metrics_bytes)
    }

    /// Puts the folder back to how it was at the checkpoint, or at the start, to go on with the experiment of `set_up`.
    pub fn rewind(&mut self, to: Option<&Checkpoint>, overrides: Vec<String>) -> Result<()> {
        let (folder, step) = (self.run.folder.clone(), to.map(|checkpoint| checkpoint.snapshot.state.step));
        // These go first, since they may be what fills the disk.
        [".", CHECKPOINTS_FOLDER, SAMPLES_FOLDER]
            .iter()
            .try_for_each(|part| files::remove_partials(&folder.join(part)))?;

        self.rewind_record(to, overrides);
        self.write_record()?;
        files::write_atomically(&folder.join(EXPERIMENT_FILE), self.setup.experiment.as_bytes())?;
        // Nothing is cut while the disk may still say that the run has ended.
        files::sync_folder(&folder);

        checkpoint::remove_after(&folder, step)?;
        // The trainer offers the checkpoint's own best model again.
        files::remove(&folder.join(BEST_FILE))?;
        if to.is_none() {
            // It has been set aside, and would be again after a kill.
            files::remove(&folder.join(MODEL_FILE))?;
        }
        let readings = folder.join(READINGS_FILE);
        readings.exists().then(|| cut(&readings, None, step.unwrap_or(0))).transpose()?;
        cut(&folder.join(METRICS_FILE), Some(to.map_or(0, |checkpoint| checkpoint.metrics_bytes)), step.unwrap_or(0))
    }

    fn rewind_record(&mut self, to: Option<&Checkpoint>, overrides: Vec<String>) {
        let origin = Origin::new(&self.run.experiment_folder(), &self.run.folder);
        let (record, state) = (&mut self.run.record, to.map(|checkpoint| &checkpoint.snapshot.state));
        record.experiment = origin.unwrap_or_else(|_| record.experiment.clone());
        (record.status, record.ending, record.error, record.unmet) = (Status::Running, None, None, Vec::new());
        let Scores { last, best, kept, .. } = state.map(|state| state.scores.clone()).unwrap_or_default();
        (record.scores.last, record.scores.best, record.scores.kept) = (last, best, kept);
        (record.progress, record.diverged_step) = (state.map(progress_at), None);
        record.models.clear();
        record.marks = to.map(|checkpoint| checkpoint.marks.clone()).unwrap_or_default();
        let earlier_workers = to.map(|to| to.setup.workers.unwrap_or(NonZeroUsize::MIN));
        let earlier_workers = earlier_workers.filter(|&earlier| earlier != record.workers.count);
        let mark = Mark::Resumed {
            step: state.map_or(0, |state| state.step),
            time: Timestamp::now(),
            overrides,
            earlier_experiment: to.map(|to| to.setup.experiment.clone()).filter(|text| *text != self.setup.experiment),
            earlier_workers,
            forked_from: None,
        };
        record.marks.extend((!self.is_new_fork || earlier_workers.is_some()).then_some(mark));
    }
}

fn progress_at(&State { epoch, step, samples, seconds, .. }: &State) -> Progress {
    Progress::at(Phase::Train, [epoch, step, samples], seconds)
}

/// Whether the first `length` bytes of the file are there, and are whole lines.
fn ends_a_line(path: &Path, length: u64) -> bool {
    let last_byte = || {
        let (mut file, mut byte) = (files::open(path)?, [0]);
        file.seek(SeekFrom::Start(length - 1))?;
        file.read_exact(&mut byte).map(|()| byte)
    };
    length == 0 || last_byte().is_ok_and(|byte| byte == *b"\n")
}

/// Shortens a file of lines to `length` if a line ends there, and else to its lines up to `step`.
pub(super) fn cut(path: &Path, length: Option<u64>, step: u64) -> Result<()> {
    let length = length.filter(|&length| ends_a_line(path, length));
    let length = length.map_or_else(|| copy_until(path, step, &mut io::sink()), Ok);
    length.and_then(|length| File::options().write(true).open(path)?.set_len(length)).map_err(cannot_write(path))
}

/// Copies whole lines of JSON for as long as their `step` is at most this one. Returns the number of bytes.
pub(super) fn copy_until(path: &Path, step: u64, output: &mut impl Write) -> io::Result<u64> {
    #[derive(Deserialize)]
    struct Line {
        step: u64,
    }
    let (mut input, mut line, mut copied) = (BufReader::new(files::open(path)?), Vec::new(), 0);
    loop {
        files::read_line(&mut input, &mut line)?;
        if !line.ends_with(b"\n") || serde_json::from_slice::<Line>(&line).is_ok_and(|line| line.step > step) {
            return Ok(copied);
        }
        output.write_all(&line)?;
        copied += line.len() as u64;
    }
}
