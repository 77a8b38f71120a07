//! A fork is a resume in a new folder, from any step: it gets its parent's past, and replays that up to the step.

use std::path::Path;

use super::{Need, Replay};
use crate::diag::{Error, Result, Source};
use crate::engine::Engine;
use crate::experiment::{Audience, Experiment, Override, is_experiment, is_toml, overrides, resume};
use crate::inspect::broken_parameters;
use crate::run::{EXPERIMENT_FILE, History, RUNS_FOLDER, Run, RunWriter, files};
use crate::train::{Control, Ending, Event, Halt};

/// Checks the fork and makes its folder. [`catch_up`] does the rest.
pub(in crate::experiment) fn create(
    parent: &Path,
    step: u64,
    out: Option<&Path>,
    changes: &[Override],
    audience: &Audience,
) -> Result<RunWriter> {
    let history = History::read(&Run::open(parent)?)?;
    history.check_step(step, 0)?;
    if let Some(diverged) = history.diverged_step().filter(|&diverged| diverged <= step) {
        let error = Error::input(format!("the run diverged in step {diverged}, so there is nothing to go on from"));
        return Err(error.hint(format!("fork it at step {} or before", diverged.saturating_sub(1))));
    }
    let (folder, text) = (history.run.experiment_folder(), history.text(history.marks_until(step)));
    let before = Source::new(parent.join(EXPERIMENT_FILE), text);
    let experiment = Experiment::parse(&overrides::apply(before.clone(), changes)?, &folder)?;
    experiment.check_trainable()?;
    let before = Experiment::parse(&before, &folder)?;
    let fixed = resume::changed_settings(&experiment, &before);
    resume::refuse(fixed.into_iter().map(|what| format!("a fork cannot change {what}")), resume::START_ANEW)?;
    let is_longer = experiment.training.epochs.is_none_or(|epochs| Some(epochs) > before.training.epochs);
    if step == history.last_step && history.run.record.ending == Some(Ending::Epochs) && !is_longer {
        let warning = Error::input(format!("the run ended with step {step}, so the fork has nothing left to train"));
        audience.warn(warning.hint("raise `training.epochs`, or fork at an earlier step").diagnostics);
    }
    if text != history.text(history.marks().len()) {
        let note =
            format!("The run's settings were changed after step {step}. The fork starts from those before that.");
        audience.tell(Event::Note(note));
    }
    if out.is_none() && !takes_runs(&folder, parent) {
        let error = Error::input(format!("the run's experiment is not in `{}`", folder.display()));
        return Err(error.hint("name the fork's folder with `--out`"));
    }
    RunWriter::fork(&history, step, out, &experiment.source.text, changes.iter().map(Override::to_string).collect())
}

/// Whether a fork may go among the runs of `folder`. The record of someone else's `run` can name any folder at all.
fn takes_runs(folder: &Path, run: &Path) -> bool {
    folder.join(EXPERIMENT_FILE).is_file()
        || dunce::canonicalize(run).is_ok_and(|run| run.starts_with(folder.join(RUNS_FOLDER)))
        || files::entries(folder).iter().any(|file| is_toml(file) && is_experiment(file))
}

/// Gives a fork that has no checkpoint of its own one at its first step. Does nothing to any other run.
pub(in crate::experiment) fn catch_up(fork: &mut RunWriter, engine: &Engine, audience: &Audience) -> Result<()> {
    let Some(index) = fork.run().record.marks.iter().rposition(|mark| mark.parent().is_some()) else { return Ok(()) };
    if fork.saved_marks()? > index {
        return Ok(());
    }
    let mut history = History::read(fork.run())?;
    history.truncate(index + 1);
    let step = history.marks()[index].step();
    let ((mut point, reports), agreement) = Replay::new(&history, engine, audience, Need::Everything)?
        .reach(step, |_, point, witness| Ok((point, std::mem::take(&mut witness.reports))))?;
    // This puts the values into the network, which a change of it has left without any.
    point.run(Halt { step, settles: false }, &Control::default(), &mut |_: &Event| {})?;
    if let Some(name) = broken_parameters(&point.trainer.network)?.first() {
        return Err(Error::input(format!("after step {step}, `{name}` is not finite")).hint("fork at an earlier step"));
    }
    if let Some(snapshot) = point.snapshot.as_mut().filter(|_| agreement.from_step < step) {
        snapshot.state.seconds = history.seconds_at(step);
    }
    fork.set_up(point.setup(), &point.trainer);
    fork.restart_fork(index + 1, (agreement.from_step, point.metrics_bytes), reports)?;
    point.run(Halt { step, settles: false }, &Control::default(), fork)
}
