//! From a checked experiment to a network with its starting values, and to the data of a run.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Checked, Experiment, Init};
use crate::cntk;
use crate::data::{Dataset, Input, Loader, Progress, Watch};
use crate::diag::{Diagnostic, Error, Result, locked, quoted};
use crate::engine::Engine;
use crate::inspect::default_positive;
use crate::network::{Loaded, Network, Variable};
use crate::settings::Located;
use crate::train::{
    Control, Data, Event, Model, Phase, ProgressWriter, SnapshotView, Trainer, compute_statistics, reader_inputs,
};

/// The most names that a message lists.
const LISTED_NAMES: usize = 8;

/// The user's side of a job: a writer that several threads share, and the commands.
#[derive(Clone)]
pub struct Audience {
    writer: Arc<Mutex<dyn ProgressWriter>>,
    pub control: Control,
    is_offline: bool,
}

impl Audience {
    pub fn new(writer: impl ProgressWriter + 'static, control: Control) -> Self {
        Self { writer: Arc::new(Mutex::new(writer)), control, is_offline: false }
    }

    /// One that has asked for no download, so that data which is not at hand is an error.
    pub fn offline(self) -> Self {
        Self { is_offline: true, ..self }
    }

    /// The same user, who hears through another writer.
    pub(super) fn through(&self, writer: impl ProgressWriter + 'static) -> Self {
        Self { writer: Arc::new(Mutex::new(writer)), ..self.clone() }
    }

    /// For a message that is not worth failing over.
    pub fn tell(&self, event: Event) {
        let _ = self.writer().write(&event);
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Diagnostic>) {
        warnings.into_iter().for_each(|warning| self.tell(Event::Warning(warning)));
    }

    pub fn watch(&self) -> Watch {
        let audience = self.clone();
        let progress = move |Progress { task, done_bytes, total_bytes }| {
            audience.tell(Event::Loading { task, done_bytes, total_bytes });
        };
        Watch { cancel: self.control.stop_flag(), progress: Arc::new(progress), is_offline: self.is_offline }
    }

    /// Opens a reader and passes on its warnings.
    pub fn open(&self, loader: &mut Loader, reader: &str, inputs: &[Input]) -> Result<Dataset> {
        loader.open(reader, inputs).inspect(|dataset| self.warn(dataset.warnings()))
    }

    fn writer(&self) -> MutexGuard<'_, dyn ProgressWriter + 'static> {
        locked(&self.writer)
    }
}

impl ProgressWriter for Audience {
    fn write(&mut self, event: &Event) -> Result<()> {
        self.writer().write(event)
    }

    fn save_checkpoint(&mut self, snapshot: &SnapshotView) -> Result<()> {
        self.writer().save_checkpoint(snapshot)
    }

    fn save_best(&mut self, model: &[u8]) -> Result<()> {
        self.writer().save_best(model)
    }
}

impl Checked {
    /// The trainer of a new run, with its data open and its statistics computed.
    pub(super) fn trainer(&mut self, engine: &Engine, audience: &Audience) -> Result<Trainer> {
        let mut loader = self.loader(audience.watch());
        let network = self.initial_network(&mut loader, audience)?;
        let data = self.experiment.open_data(&network, &mut loader, audience)?;
        self.experiment.compute_statistics(engine, &network, &mut loader, audience)?;
        self.experiment.trainer(engine, network, data)
    }

    /// The network with the values of `base` and `training.init`.
    pub(super) fn initial_network(&mut self, loader: &mut Loader, audience: &Audience) -> Result<Network> {
        let network = self.sized_network(loader)?;
        self.load_values(&network, audience).map(|()| network)
    }

    /// The stored variables that `base` and `training.init` set, unless that takes reading data or a download.
    pub fn values_at_hand(&self) -> Result<Vec<Variable>> {
        let needs_download =
            |init: &Init| init.download.as_ref().is_some_and(|download| download.is_needed(&init.path.value));
        let Some(network) =
            self.network.as_ref().filter(|_| !self.experiment.init.as_ref().is_some_and(needs_download))
        else {
            return Ok(Vec::new());
        };
        self.load_values(network, &Audience::new(|_: &Event| {}, Control::default()))?;
        Ok(network.stored().into_iter().filter(|variable| variable.timestamp() > 0).collect())
    }

    fn load_values(&self, network: &Network, audience: &Audience) -> Result<()> {
        if let Some(base) = &self.base {
            base.remarks.iter().for_each(|remark| audience.tell(Event::Note(remark.clone())));
            report_loading(&base.path, network.take_values(&base.model.network), audience)?;
        }
        if let Some(init) = &self.experiment.init {
            let bytes = init.read(&audience.watch())?;
            let loaded = match cntk::is_model(&bytes) && init.renamings.is_empty() {
                true => cntk::import(&bytes).and_then(|imported| network.take_values(&imported.network)),
                false => network.load_renamed(&bytes, &init.renamings),
            };
            report_loading(&init.path, loaded, audience)?;
        }
        Ok(())
    }
}

fn report_loading(file: &Located<PathBuf>, loaded: Result<Loaded>, audience: &Audience) -> Result<()> {
    let name = format!("`{}`", file.value.display());
    let loaded = loaded.map_err(|error| error.within(&name).at(file.span.clone()))?;
    if loaded.loaded.is_empty() && !loaded.unused.is_empty() {
        let error = Error::input(format!("no tensor in {name} has the name of a parameter")).at(file.span.clone());
        return Err(error.hint(format!(
            "it has {}; the network has {}. `training.init.names` maps the one to the other",
            listed(&loaded.unused),
            listed(&loaded.missing)
        )));
    }
    audience.tell(Event::Note(describe_loading(&file.value, &loaded)));
    Ok(())
}

fn describe_loading(file: &Path, Loaded { loaded, missing, unused }: &Loaded) -> String {
    let parts = [("Not in it, and so initialized", missing), ("In it, but not in the network", unused)];
    let parts = parts.iter().filter(|(_, names)| !names.is_empty());
    let rest: String = parts.map(|(what, names)| format!(" {what}: {}.", listed(names))).collect();
    format!("Loaded from `{}`: {}.{rest}", file.display(), listed(loaded))
}

fn listed(names: &[String]) -> String {
    match names.len() {
        0 => "nothing".into(),
        1..=LISTED_NAMES => quoted(names),
        count => format!("{} and {} more", quoted(&names[..LISTED_NAMES]), count - LISTED_NAMES),
    }
}

impl Experiment {
    /// The trainer that goes on from a checkpoint's model. That has the whole network and its preprocessing, so `base`
    /// and `training.init` need not exist any more.
    pub(super) fn trainer_from(&self, model: Model, engine: &Engine, audience: &Audience) -> Result<Trainer> {
        let mut loader =
            Loader::new(self.readers.clone(), model.preprocessing, self.dtype, self.seed, audience.watch());
        let data = self.open_data(&model.network, &mut loader, audience)?;
        self.trainer(engine, model.network, data)
    }

    pub(super) fn trainer(&self, engine: &Engine, network: Network, data: Data) -> Result<Trainer> {
        let (learning, training) = (self.check_trainable()?.clone(), self.training.clone());
        Ok(Trainer { engine: engine.clone(), network, learning, training, data })
    }

    /// Opens the data of every phase, so that a fault in any of it shows before the first step.
    pub(super) fn open_data(&self, network: &Network, loader: &mut Loader, audience: &Audience) -> Result<Data> {
        audience.warn(self.unused_readers().chain(self.unreported_metrics(network)));
        let inputs = reader_inputs(&network.inputs_of(&self.training.criteria)?);
        let train = audience.open(loader, Phase::Train.name(), &inputs)?;
        audience.warn(self.counted_though_ignored(network, &train));
        audience.warn(self.poor_steps(network, &train));
        let mut open = |phase: Phase| {
            self.readers.has(phase.name()).then(|| audience.open(loader, phase.name(), &inputs)).transpose()
        };
        let (validation, test) = (open(Phase::Validation)?, open(Phase::Test)?);
        if inputs.iter().any(|input| input.sequence.is_some()) {
            audience.tell(Event::Note(self.describe_minibatch(&train)));
        }
        if let Some(note) = default_positive(network, &self.training.criteria, loader.preprocessing()) {
            audience.tell(Event::Note(note));
        }
        Ok(Data { train, validation, test, preprocessing: loader.preprocessing().clone() })
    }

    /// Statistics may need inputs that the criteria do not, so they open the training reader for themselves.
    pub(super) fn compute_statistics(
        &self,
        engine: &Engine,
        network: &Network,
        loader: &mut Loader,
        audience: &Audience,
    ) -> Result<()> {
        let open = |inputs: &[Input]| {
            loader.open(Phase::Train.name(), inputs).map_err(|error| error.in_file(&self.source.path))
        };
        compute_statistics(engine, network, *self.training.minibatch.at(1), &audience.control, open)
    }
}
