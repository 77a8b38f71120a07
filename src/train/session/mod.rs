//! One process's share of a run, from its start or a snapshot to its end or a stop.
//!
//! The last checkpoint comes before the closing reports. A run that is given more epochs or time therefore goes on as
//! if it had never ended.

mod crew;
mod measure;
mod step;

use self::crew::Crew;
pub(super) use self::crew::Seat;
use super::pace::Pace;
use super::{
    Control, Ending, Event, Model, Outcome, PerEpoch, Phase, ProgressWriter, Snapshot, SnapshotView, State, Trainer,
    Usage, reader_inputs,
};
use crate::data::{MinibatchSource, Pass, Size};
use crate::diag::{Error, Result};
use crate::engine::{Evaluator, Stepper};
use crate::minibatch::Minibatch;
use crate::network::{TensorFile, Variable};

pub(super) struct Session<'a> {
    trainer: &'a Trainer,
    control: &'a Control,
    writer: &'a mut dyn ProgressWriter,
    state: State,
    best: Option<Vec<u8>>,
    stepper: Stepper,
    source: MinibatchSource,
    /// Made for the first validation or test.
    evaluator: Option<Evaluator>,
    minibatch: Minibatch,
    group_rates: Vec<PerEpoch<f64>>,
    /// The rate of each group in the current step.
    rates: Vec<f64>,
    /// The step of each minibatch whose totals the stepper still holds.
    unfetched_steps: Vec<u64>,
    checkpoint_due: bool,
    pace: Pace,
    crew: Option<Crew<'a>>,
}

impl<'a> Session<'a> {
    /// The network has its starting values by now.
    pub fn new(
        trainer: &'a Trainer,
        from: Option<Snapshot>,
        control: &'a Control,
        writer: &'a mut dyn ProgressWriter,
        seat: Option<Seat<'a>>,
    ) -> Result<Self> {
        let Trainer { engine, network, learning, training, data } = trainer;
        let (learner, group_rates) = learning.divide(network, training.accumulate.get() > 1)?;
        let mut stepper = Stepper::new(engine, network, &training.criteria, &learner)?;
        let mut source = data.train.source(&reader_inputs(stepper.inputs()), Pass::Training)?;

        let (mut state, mut best, mut saved) = (State::default(), None, None);
        if let Some(snapshot) = from {
            stepper.restore(&snapshot.learner)?;
            (state, best, saved) = (snapshot.state, snapshot.best, Some(snapshot.learner));
            state.position.iter().try_for_each(|position| source.restore(position))?;
        }
        state.scores.follow(training, network);
        state.adapt(trainer);
        let mut session = Self {
            crew: seat.map(|seat| Crew::new(seat, control, learner)),
            pace: Pace::new(&state, step::fraction_done(trainer, &state)),
            best: best.filter(|_| state.kept.is_some()),
            rates: vec![0.0; group_rates.len()],
            checkpoint_due: training.saves_start && state.step == 0,
            trainer,
            control,
            writer,
            state,
            stepper,
            source,
            evaluator: None,
            minibatch: Minibatch::default(),
            group_rates,
            unfetched_steps: Vec::new(),
        };
        session.join_crew(saved.as_deref()).map(|()| session)
    }

    pub fn run(mut self) -> Result<Outcome> {
        self.run_to_end().inspect_err(|error| self.rescue(error))
    }

    fn run_to_end(&mut self) -> Result<Outcome> {
        let engine = &self.trainer.engine;
        self.writer.write(&Event::Started { step: self.state.step })?;
        if let Some(best) = &self.best {
            self.writer.save_best(best)?;
        }
        let mut ending = loop {
            self.obey()?;
            if self.control.is_stopping() {
                break Ending::Stopped;
            }
            if let Some(ending) = engine.install(|| self.work())? {
                break ending;
            }
        };
        self.checkpoint()?;
        if ending != Ending::Stopped && !engine.install(|| self.close())? {
            ending = Ending::Stopped;
        }
        self.huddle()?;
        self.tell_progress(Phase::Train)?;
        Ok(Outcome {
            ending,
            step: self.state.step,
            scores: self.state.scores.last.clone(),
            unmet: Vec::new(),
            profile: self.stepper.profile(),
        })
    }

    /// Works until the run is over or a command comes.
    fn work(&mut self) -> Result<Option<Ending>> {
        while !self.control.is_pending() {
            let due = self.state.due;
            if let Some(ending) = self.ending() {
                return Ok(Some(ending));
            } else if due.summary {
                self.report_epoch()?;
            } else if due.validation {
                self.validate()?;
            } else if due.test {
                self.test()?;
            } else if self.checkpoint_due {
                self.checkpoint()?;
            } else {
                self.step()?;
            }
        }
        Ok(None)
    }

    fn ending(&self) -> Option<Ending> {
        let (training, state) = (&self.trainer.training, &self.state);
        let ending = self.planned_ending();
        let Some(halt) = training.halt else { return ending };
        let waits = halt.settles && ending.is_none() && state.has_work_due();
        (state.step >= halt.step && !waits).then_some(Ending::Stopped)
    }

    fn planned_ending(&self) -> Option<Ending> {
        let (training, state) = (&self.trainer.training, &self.state);
        let epochs_done = state.epoch - u64::from(state.epoch_samples.is_some());
        if training.epochs.is_some_and(|epochs| epochs_done >= epochs.get()) {
            Some(Ending::Epochs)
        } else if training.max_seconds.is_some_and(|limit| self.is_past(limit)) {
            Some(Ending::TimeLimit)
        } else {
            let patience = training.early_stopping.as_ref()?;
            state.early_stopping.has_run_out(patience).then_some(Ending::NoImprovement)
        }
    }

    /// Carries out the commands so far. A pause waits here, outside the engine's pool.
    fn obey(&mut self) -> Result<()> {
        let (control, mut paused) = (self.control, false);
        loop {
            if paused {
                self.await_shared_command()?;
            }
            let wishes = self.pace.pause(|| control.take(paused));
            if let Some(rate) = wishes.rate {
                self.set_rate(rate)?;
            }
            if control.is_stopping() {
                return Ok(());
            }
            if wishes.paused != paused {
                paused = wishes.paused;
                self.tell_progress(Phase::Train)?;
                self.writer.write(if paused { &Event::Paused } else { &Event::Continued })?;
            }
            if !paused {
                return Ok(());
            }
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.fetch_totals()?;
        let model = self.model_file()?;
        self.state.position = Some(self.source.position());
        self.state.seconds = self.pace.seconds();
        let (state, best, learner) = (&self.state, self.best.as_deref(), &self.learner_file()?);
        self.writer.save_checkpoint(&SnapshotView { state, model: &model, best, learner })?;
        self.checkpoint_due = false;
        self.pace.note_checkpoint();
        self.writer.write(&Event::Checkpoint { step: self.state.step })
    }

    /// The model as it is now. Fails rather than return weights that are not finite.
    fn model_file(&mut self) -> Result<TensorFile> {
        let (Trainer { training, data, .. }, network) = (self.trainer, self.model().clone());
        let (criteria, generation) = (training.criteria.clone(), training.generation.clone());
        let usage = Usage { criteria, minibatch: self.size(), step: self.state.step, generation };
        let file = Model { network: network.clone(), preprocessing: data.preprocessing.clone(), usage }.to_file()?;
        let broken = if training.halt.is_some() { Vec::new() } else { file.non_finite()? };
        match network.parameters().iter().map(Variable::name).find(|name| broken.contains(name)) {
            Some(name) => {
                self.diverge(self.state.step, format!("`{name}` is not finite after step {}", self.state.step))
            }
            None => Ok(file),
        }
    }

    fn size(&self) -> Size {
        *self.trainer.training.minibatch.at(self.state.epoch)
    }

    fn tell_progress(&mut self, phase: Phase) -> Result<()> {
        self.tell_loads()?;
        let fraction = step::fraction_done(self.trainer, &self.state);
        let progress = self.pace.progress(phase, &self.state, &self.trainer.training, fraction);
        self.writer.write(&Event::Progress(progress))
    }

    fn diverge<T>(&mut self, step: u64, symptom: String) -> Result<T> {
        self.writer.write(&Event::Diverged { step })?;
        Err(Error::run(format!("training diverged: {symptom}"))
            .hint("try a lower `learner.learning_rate`, a `learner.clip`, or inputs scaled with `normalize`"))
    }
}
