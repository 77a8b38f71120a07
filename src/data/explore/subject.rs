//! Readers under examination: what `tallow data` prints and the window shows.

use super::{Guess, Summary};
use crate::data::{Dataset, Input, Loader, Readers, TRAINING_READER, Watch};
use crate::diag::{Diagnostic, Result};
use crate::dtype::DType;

/// Past this many bad rows, the file is taken to be of another kind than was thought.
pub(super) const COUNTED_BAD_ROWS: usize = 100_000;

pub struct Subject {
    pub loader: Loader,
    pub inputs: Vec<Input>,
    /// The training reader first, each with the bad rows that it may have.
    pub readers: Vec<(String, usize)>,
}

/// What becomes of more bad rows than a reader allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BadRows {
    Refuse,
    /// They are skipped, so that all can be listed.
    Count,
}

impl Subject {
    pub fn of_file(mut guess: Guess, bad_rows: BadRows, dtype: DType, watch: Watch) -> Self {
        guess.reader.max_errors = bad_rows.limit(0);
        if bad_rows == BadRows::Count {
            guess.condense();
        }
        Self { loader: guess.loader(dtype, watch), inputs: guess.inputs, readers: vec![(TRAINING_READER.into(), 0)] }
    }

    /// All of `readers`, or `only` one, for [`Subject::readers`]. Their limits become as `bad_rows` says.
    pub fn choose(readers: &mut Readers, only: Option<&str>, bad_rows: BadRows) -> Result<Vec<(String, usize)>> {
        let mut names = readers.names();
        if only.is_some() || names.is_empty() {
            names = vec![only.unwrap_or(TRAINING_READER)];
        }
        let chosen = names.into_iter().map(|name| Ok((name.into(), readers.origin(name)?.max_errors))).collect();
        readers.0.values_mut().for_each(|reader| reader.max_errors = bad_rows.limit(reader.max_errors));
        chosen
    }
}

impl BadRows {
    pub(super) fn limit(self, own: usize) -> usize {
        if self == Self::Count { own.max(COUNTED_BAD_ROWS) } else { own }
    }
}

impl Summary {
    /// A warning if rows of `dataset`, of which this is the summary, also stand in the `training` data.
    pub fn leak(&self, reader: &str, dataset: &Dataset, training: &Self) -> Option<Diagnostic> {
        let (overlap, rows) = (self.overlap_with(training)?, dataset.sequences());
        let hint =
            "a result on rows that were trained on is too good; remove the repeats, or split with `keep_together`";
        Some(Diagnostic {
            message: format!(
                "{} of the {rows} rows of `{reader}` also stand in the training data; this is the first",
                overlap.count
            ),
            place: dataset.locate(overlap.first_id),
            hint: Some(hint.into()),
        })
    }
}
