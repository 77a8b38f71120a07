//! Refuses to score a model on a split that may hold rows which it has trained on.
//!
//! A split follows from its keys, the seed and the rows, so a change of any draws another.

use std::path::Path;

use super::Experiment;
use crate::data::{Dataset, Fingerprint, Readers, TRAINING_READER};
use crate::diag::{Error, Result};
use crate::run::Run;

/// The run that the model file at `path` lies in, with its experiment.
pub(super) fn run_around(path: &Path) -> Option<(Run, Experiment)> {
    let run = Run::open(std::path::absolute(path).ok()?.parent()?).ok()?;
    Experiment::of_run(&run).ok().map(|experiment| (run, experiment))
}

fn is_same(dataset: &Dataset, files: &[Fingerprint]) -> bool {
    dataset.fingerprints().iter().map(|file| &file.hash).eq(files.iter().map(|file| &file.hash))
}

/// For a new run that starts from the weights of one on the same data.
pub(super) fn check_start(experiment: &Experiment, train: &Dataset) -> Result<()> {
    for model in experiment.base.iter().chain(experiment.init.iter().map(|init| &init.path)) {
        let Some((run, earlier)) = run_around(&model.value) else { continue };
        let Some(files) = run.record.data.get(TRAINING_READER) else { continue };
        if !train.fingerprints().iter().all(|file| files.iter().any(|old| old.is_like(file))) {
            continue;
        }
        let (how, way_out) = if earlier.seed != experiment.seed && experiment.readers.splits_at_random() {
            ("under another seed", format!("write `seed = {}`", earlier.seed))
        } else if !earlier
            .readers
            .splits_of(TRAINING_READER)
            .starts_with(&experiment.readers.splits_of(TRAINING_READER))
        {
            ("with other splits", "split the data as its run did".into())
        } else {
            continue;
        };
        let error = Error::input(format!(
            "this model has trained on the same data {how}, and so on rows that would now be held out"
        ));
        let hint = format!(
            "{way_out}, or give validation and test files of their own. If it has not seen the targets, copy the model's file out of its run"
        );
        return Err(error.hint(hint).at(model.span.clone()));
    }
    Ok(())
}

/// For the reader `name` of a run, which had the files `before`.
pub(super) fn check_split(readers: &Readers, name: &str, dataset: &Dataset, before: &[Fingerprint]) -> Result<()> {
    if readers.get(name)?.split.is_none() || is_same(dataset, before) {
        return Ok(());
    }
    let error = Error::input(format!(
        "the data has changed since the run, so the split `{name}` may now hold rows that it trained on"
    ));
    let error = error.hint("put the old data back, or name a file of rows that it has not seen with `--data FILE`");
    let changed = dataset.fingerprints().iter().find(|file| before.iter().all(|old| old.hash != file.hash));
    Err(changed.iter().fold(error, |error, file| error.in_file(&file.path)))
}
