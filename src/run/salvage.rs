//! Makes do without a run's `run.json`. A checkpoint has all of it that resuming needs, but for the experiment's folder.

use std::num::NonZeroUsize;
use std::path::Path;

use jiff::Timestamp;

use super::record::enclosing_experiment;
use super::{Origin, RECORD_FILE, RUNS_FOLDER, Record, Run, checkpoint};
use crate::diag::{Diagnostic, Error, Result};

impl Run {
    /// As [`Run::open`], but a record that is damaged or gone is made anew, with a warning. Nothing is written.
    pub fn open_or_salvage(folder: &Path) -> Result<(Self, Vec<Diagnostic>)> {
        let error = match Self::open(folder) {
            Err(error) if Record::is_lost(folder) => error,
            opened => return opened.map(|run| (run, Vec::new())),
        };
        let header = checkpoint::newest(folder, u64::MAX, |_| true)?.0.ok_or(error)?.header;
        let lost = Error::input(format!("`{}` is damaged or missing", folder.join(RECORD_FILE).display()));
        let Some(experiment) = enclosing_experiment(folder) else {
            let advice = format!("only it says where the data is: move the run into its experiment's `{RUNS_FOLDER}`");
            return Err(lost.hint(advice));
        };
        let experiment = Origin::new(&experiment, folder)?;
        let mut record = Record { experiment, marks: header.marks, started: Timestamp::now(), ..Record::default() };
        record.workers.count = header.setup.workers.unwrap_or(NonZeroUsize::MIN);
        let warning = lost.hint("it is made anew from the checkpoint, without the time and options of the run's start");
        Ok((Self { folder: folder.into(), record }, warning.diagnostics))
    }
}
