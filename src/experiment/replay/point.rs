//! A replayed run between two steps, and the ways on from there.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use toml_edit::DocumentMut;

use crate::diag::{Error, Result};
use crate::experiment::{Audience, Experiment, resume};
use crate::network::{Network, Variable};
use crate::run::{Checkpoint, Setup};
use crate::train::{
    Command, Control, Event, Halt, Model, ProgressWriter, Snapshot, SnapshotView, Trainer, Training, Usage,
};

pub(super) struct Point {
    pub experiment: Experiment,
    pub trainer: Trainer,
    /// `None` before the first halt of a replay from the beginning.
    pub snapshot: Option<Snapshot>,
    /// How many of the run's marks have taken effect.
    pub marks: usize,
    /// The length of the run's curves where the replay began.
    pub metrics_bytes: u64,
}

/// Keeps the latest checkpoint in memory.
struct Keeper(Option<Snapshot>);

impl ProgressWriter for Keeper {
    fn write(&mut self, _: &Event) -> Result<()> {
        Ok(())
    }

    fn save_checkpoint(&mut self, snapshot: &SnapshotView) -> Result<()> {
        self.0 = None;
        self.0 = Some(snapshot.to_snapshot()?);
        Ok(())
    }
}

impl Point {
    pub fn new(experiment: Experiment, trainer: Trainer, from: Option<Checkpoint>) -> Self {
        let (marks, metrics_bytes) = from.as_ref().map_or((0, 0), |from| (from.marks.len(), from.metrics_bytes));
        Self { experiment, trainer, snapshot: from.map(|from| from.snapshot), marks, metrics_bytes }
    }

    pub fn step(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.state.step)
    }

    pub fn has_work_due(&self) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| snapshot.state.has_work_due())
    }

    pub fn setup(&self) -> Setup {
        Setup::of(&self.experiment.source.text, &self.trainer.data)
    }

    pub fn run_to(&mut self, halt: Halt, writer: &mut dyn ProgressWriter) -> Result<()> {
        let is_there = self.snapshot.is_some() && self.step() >= halt.step && !(halt.settles && self.has_work_due());
        if is_there { Ok(()) } else { self.run(halt, &Control::default(), writer) }
    }

    pub fn set_rate(&mut self, rate: f64, writer: &mut dyn ProgressWriter) -> Result<()> {
        let control = Control::default();
        control.send(Command::SetRate(rate));
        self.run(Halt { step: self.step(), settles: false }, &control, writer)
    }

    /// `writer` is offered a checkpoint at the halt.
    pub fn run(&mut self, halt: Halt, control: &Control, writer: &mut dyn ProgressWriter) -> Result<()> {
        // The clock decided where the run stopped and saved, but never what it computed.
        let training = &mut self.trainer.training;
        let (checkpoint_steps, halt) = (Some(NonZeroU64::MAX), Some(halt));
        *training = Training {
            halt,
            checkpoint_steps,
            max_seconds: None,
            saves_start: false,
            records: true,
            ..training.clone()
        };
        let mut keeper = Keeper(None);
        let mut writers: Vec<&mut dyn ProgressWriter> = vec![&mut keeper, writer];
        self.trainer.run(self.snapshot.take(), control, &mut writers)?;
        self.snapshot = keeper.0;
        Ok(())
    }

    /// Goes on with other settings, as a resume or a fork did.
    pub fn take_up(&mut self, experiment: Experiment, is_fork: bool, audience: &Audience) -> Result<()> {
        let (Trainer { engine, data, .. }, changed) = (&self.trainer, self.network_for(&experiment)?);
        let has_same_data = changed.is_none() && readers_text(&experiment) == readers_text(&self.experiment);
        let network = changed.unwrap_or_else(|| self.trainer.network.clone());
        let trainer = if has_same_data {
            experiment.trainer(engine, network, data.clone())?
        } else {
            let model = Model { network, preprocessing: data.preprocessing.clone(), usage: Usage::default() };
            experiment.trainer_from(model, engine, audience)?
        };
        // The rate that a fork is given is meant as it stands.
        let has_new_rate = is_fork && trainer.learning.method.rate != self.trainer.learning.method.rate;
        if let Some(snapshot) = self.snapshot.as_mut().filter(|_| has_new_rate) {
            snapshot.state.forget_set_rate();
        }
        (self.experiment, self.trainer) = (experiment, trainer);
        Ok(())
    }

    /// The network of `experiment`, without values, if it is not this one. It must have the same parameters and inputs.
    pub fn network_for(&self, experiment: &Experiment) -> Result<Option<Network>> {
        let (old, before, now) = (&self.trainer.network, &self.experiment.definition, &experiment.definition);
        if resume::changed_keys(now, before).is_empty() {
            return Ok(None);
        }
        // What remains is from the base.
        let mut definition = old.definition().clone();
        definition.entries.retain(|entry| before.entries.iter().all(|own| own.name != entry.name));
        definition.blocks.retain(|block| before.blocks.iter().all(|own| own.name != block.name));
        let new = Network::new(now.clone().on_top_of(&definition)?, experiment.dtype, experiment.seed)?;
        let shapes = |network: &Network| -> Result<BTreeMap<String, Vec<usize>>> {
            let shape = |variable: Variable| (variable.name().to_owned(), variable.shape().to_vec());
            Ok(network
                .stored()
                .into_iter()
                .chain(network.inputs_of(&experiment.training.criteria)?)
                .map(shape)
                .collect())
        };
        let (had, has) = (shapes(old)?, shapes(&new)?);
        let Some(name) = had.keys().chain(has.keys()).find(|name| had.get(*name) != has.get(*name)) else {
            return Ok(Some(new));
        };
        let [had, has] =
            [&had, &has].map(|shapes| shapes.get(name).map_or("absent".into(), |shape| format!("{shape:?}")));
        let keys = crate::diag::quoted(&resume::changed_keys(now, before));
        let message = format!("a fork keeps the weights, but {keys} has changed `{name}` from {had} to {has}");
        Err(Error::input(message).hint(resume::START_ANEW))
    }
}

fn readers_text(experiment: &Experiment) -> Option<String> {
    let mut document: DocumentMut = experiment.source.text.parse().ok()?;
    Some(document.remove("readers")?.into_value().ok()?.to_string())
}
