//! Starts or resumes a run on a thread of its own.

use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::sampling::Sampling;
use super::{Audience, Checked, Experiment, Override, leaks, ranks, read_source, replay, resume};
use crate::diag::{Error, Fault, Result};
use crate::engine::{Engine, Options, STACK_BYTES, check_means, crashed, guarded};
use crate::generate::Scoring;
use crate::inspect::Recorder;
use crate::run::{Checkpoint, EXPERIMENT_FILE, Record, Run, RunWriter, Setup, Workers, files, foreign};
use crate::train::{Command, Control, Ending, Event, Model, Outcome, ProgressWriter, Snapshot, Trainer};
use crate::workers;

/// Queues store these, so the serialized names are a stored format.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// A new run of the experiment in this folder or file. Without `out`, it goes under the experiment's `runs`.
    Train { experiment: PathBuf, out: Option<PathBuf>, overrides: Vec<Override> },
    /// Goes on from the run's last good checkpoint, or from its start if it has none.
    Resume { run: PathBuf, overrides: Vec<Override> },
    /// A new run that is the old one up to and including `step`, and goes on from there with the overrides.
    Fork { run: PathBuf, step: u64, out: Option<PathBuf>, overrides: Vec<Override> },
}

impl Request {
    /// A run goes on with as many workers as it had, and so with the same bits, unless they were or are to be MPI ranks.
    fn earlier_workers(&self) -> Option<usize> {
        let (Self::Resume { run, .. } | Self::Fork { run, .. }) = self else { return None };
        let workers = Run::open_or_salvage(run).ok()?.0.record.workers;
        (!workers.are_ranks && workers::ranks().is_none()).then_some(workers.count.get())
    }
}

/// A run in progress. Dropping this leaves it running.
pub struct Job {
    folder: PathBuf,
    control: Control,
    thread: JoinHandle<Result<Outcome>>,
}

impl Job {
    /// The run's folder. A new run that fails before its first step, as on bad data, takes it away again.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn send(&self, command: Command) {
        self.control.send(command);
    }

    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits for the end, and returns what [`Event::Ended`] has said.
    pub fn join(self) -> Result<Outcome> {
        self.thread.join().unwrap_or_else(|_| Err(crashed()))
    }
}

/// Checks the experiment and takes the run's folder, then loads data and trains in the background.
pub fn start(request: Request, options: Options, audience: Audience) -> Result<Job> {
    start_as_of(request, None, options, audience)
}

/// As [`start`], but a new run takes `text` for what the experiment's file holds.
pub(super) fn start_as_of(request: Request, text: Option<&str>, options: Options, audience: Audience) -> Result<Job> {
    let engine = Engine::new(Options { workers: options.workers.or_else(|| request.earlier_workers()), ..options })?;
    let (work, folder) = match request {
        Request::Train { experiment, out, overrides } => {
            let checked = Checked::load_as_of(&experiment, text, &overrides)?;
            let Experiment { source, folder, .. } = &checked.experiment;
            checked.experiment.check_trainable()?;
            let record = Record { overrides: written(&overrides), workers: Workers::of(&engine), ..Record::default() };
            let writer = RunWriter::create(folder, out.as_deref(), &source.text, record)?;
            (Work::Train(Box::new(checked)), writer)
        }
        Request::Resume { run, overrides } => {
            let (writer, warnings) = RunWriter::reopen(&run)?;
            audience.warn(warnings);
            (Work::Resume(overrides), writer)
        }
        Request::Fork { run, step, out, overrides } => {
            (Work::Fork, replay::create_fork(&run, step, out.as_deref(), &overrides, &audience)?)
        }
    };
    let (path, control) = (folder.run().folder.clone(), audience.control.clone());
    let worker = Worker { engine, folder, audience };
    let thread = std::thread::Builder::new().name("trainer".into()).stack_size(STACK_BYTES).spawn(|| worker.run(work));
    let thread = thread.map_err(|error| Error::run(format!("cannot start a thread: {error}")))?;
    Ok(Job { folder: path, control, thread })
}

enum Work {
    Train(Box<Checked>),
    Resume(Vec<Override>),
    Fork,
}

/// All that the first step needs.
struct Ready {
    experiment: Experiment,
    trainer: Trainer,
    from: Option<Snapshot>,
}

struct Worker {
    engine: Engine,
    folder: RunWriter,
    audience: Audience,
}

impl Worker {
    fn run(self, work: Work) -> Result<Outcome> {
        let audience = self.audience.clone();
        let result = self.carry_out(work);
        audience.tell(Event::Ended(result.clone()));
        result
    }

    fn carry_out(mut self, work: Work) -> Result<Outcome> {
        let is_new = !matches!(work, Work::Resume(_));
        let ready = match work {
            Work::Resume(overrides) if overrides.is_empty() && self.folder.is_complete() => {
                self.audience.tell(Event::Note("The run has finished, so there is nothing left to do.".into()));
                return Ok(self.recorded_outcome(self.folder.run().record.ending.unwrap_or(Ending::Epochs)));
            }
            Work::Resume(overrides) => guarded(|| self.prepare_resume(&overrides)),
            Work::Fork => guarded(|| self.prepare_resume(&[])),
            Work::Train(checked) => guarded(|| self.prepare_new(*checked)),
        };
        let result = match ready {
            Ok(ready) => guarded(|| self.train(ready)),
            Err(_) if self.audience.control.is_stopping() && is_new => Ok(self.recorded_outcome(Ending::Stopped)),
            Err(_) if self.audience.control.is_stopping() => return Ok(self.recorded_outcome(Ending::Stopped)),
            Err(error) if !is_new => return Err(error),
            Err(error) => Err(error),
        };
        if is_new && result.is_err() && !self.folder.has_trained() {
            self.folder.discard();
            return result;
        }
        let run = self.folder.run().folder.clone();
        let closed = self.folder.close(&result);
        result.and_then(|outcome| closed.map(|()| outcome)).map_err(|error| with_way_on(error, &run))
    }

    fn recorded_outcome(&self, ending: Ending) -> Outcome {
        let record = &self.folder.run().record;
        let step = record.progress.map_or(0, |progress| progress.step);
        Outcome { ending, step, scores: record.scores.last.clone(), unmet: Vec::new(), profile: Vec::new() }
    }

    /// Only a new run is refused for what would make it mislead, so that those which exist still resume.
    fn prepare_new(&mut self, checked: Checked) -> Result<Ready> {
        let base = checked.base.clone();
        let ready = self.prepare_start(checked)?;
        check_means(&ready.trainer.network, base.as_ref().map(|base| &base.model.network))?;
        leaks::check_start(&ready.experiment, &ready.trainer.data.train).map(|()| ready)
    }

    fn prepare_start(&mut self, mut checked: Checked) -> Result<Ready> {
        let trainer = checked.trainer(&self.engine, &self.audience)?;
        self.prepare(checked.experiment, trainer)
    }

    fn prepare_resume(&mut self, overrides: &[Override]) -> Result<Ready> {
        replay::catch_up(&mut self.folder, &self.engine, &self.audience)?;
        let run = self.folder.run();
        let (source, folder) = (read_source(&run.folder.join(EXPERIMENT_FILE), overrides)?, run.experiment_folder());
        let (mut checkpoint, warnings) = self.folder.load_checkpoint()?;
        self.audience.warn(warnings);
        ranks::brief(&self.engine, &source, &folder, checkpoint.as_ref().map(|checkpoint| &checkpoint.snapshot))?;
        let ready = match &mut checkpoint {
            Some(checkpoint) => {
                let ready = self.prepare_from(Experiment::parse(&source, &folder)?, checkpoint)?;
                if checkpoint.snapshot.state.adapt(&ready.trainer) {
                    self.audience
                        .warn(self.folder.set_results_aside("`keep_best` has changed, so its choice begins again")?);
                }
                ready
            }
            None => {
                let mut checked = Checked::of(&source, &folder)?;
                checked.experiment.readers.set_predates_masks(self.folder.run().record.predates_masks());
                let ready = self.prepare_start(checked)?;
                let reason = "the run has no checkpoint to go on from, so it begins again";
                self.audience.warn(self.folder.set_results_aside(reason)?);
                ready
            }
        };
        self.folder.rewind(checkpoint.as_ref(), written(overrides))?;
        Ok(Ready { from: checkpoint.map(|checkpoint| checkpoint.snapshot), ..ready })
    }

    fn prepare_from(&mut self, experiment: Experiment, checkpoint: &Checkpoint) -> Result<Ready> {
        resume::check_settings(&experiment, &checkpoint.setup)?;
        let model = Model::from_bytes(&checkpoint.snapshot.model)?;
        let trainer = experiment.trainer_from(model, &self.engine, &self.audience)?;
        let ready = self.prepare(experiment, trainer)?;
        resume::check_data(self.folder.setup(), &checkpoint.setup).map(|()| ready)
    }

    fn prepare(&mut self, experiment: Experiment, trainer: Trainer) -> Result<Ready> {
        ranks::check_ranks(&experiment, &trainer)?;
        self.folder.set_up(Setup::of(&experiment.source.text, &trainer.data), &trainer);
        Ok(Ready { experiment, trainer, from: None })
    }

    fn train(&mut self, Ready { experiment, trainer, from }: Ready) -> Result<Outcome> {
        let control = self.audience.control.clone();
        let mut foreign = foreign::Writers::new(&experiment.writers, self.folder.run(), &trainer);
        let mut recorder = Recorder::within_budget(&self.folder.run().folder);
        // A stop token that the data lacks is better found now than at the first validation.
        let Trainer { engine, network, training, data, .. } = &trainer;
        self.audience.warn(Scoring::new(engine, network, &training.criteria, &data.preprocessing)?.warnings());
        let sampling = |generation| Sampling::new(generation, &trainer, &self.folder.run().folder, &self.audience);
        let mut sampling = experiment.generation.as_ref().map(sampling).transpose()?;
        let mut writers: Vec<&mut dyn ProgressWriter> =
            vec![&mut self.folder, &mut foreign, &mut self.audience, &mut recorder, &mut sampling];
        let outcome = trainer.run(from, &control, &mut writers);
        if let (Some(mut sampling), Ok(outcome)) = (sampling, &outcome)
            && outcome.ending != Ending::Stopped
        {
            sampling.take(outcome.step);
        }
        drop(trainer);
        self.audience
            .warn(recorder.failure.into_iter().flat_map(|error| error.within("recording stopped").diagnostics));
        let mut outcome =
            outcome.map_err(|error| replay::diagnose(error, self.folder.run(), &self.engine, &self.audience))?;
        if outcome.ending != Ending::Stopped {
            outcome.unmet = experiment.expectations.iter().filter_map(|one| one.violation(&outcome.scores)).collect();
        }
        Ok(outcome)
    }
}

/// Says how to go on, if a write has failed.
fn with_way_on(error: Error, run: &Path) -> Error {
    if error.fault != Fault::Write {
        return error;
    }
    let saved = Run::checkpoint_steps(run).pop().map(|step| format!("the checkpoint of step {step} is safe. "));
    error.hint(format!(
        "{}To go on once it can write: tallow resume {}",
        saved.unwrap_or_default(),
        files::shell_word(run)
    ))
}

fn written(overrides: &[Override]) -> Vec<String> {
    overrides.iter().map(Override::to_string).collect()
}
