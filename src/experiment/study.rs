//! A run's model with the data of one of its readers, ready to be asked about single samples.

use std::path::Path;

use super::{Audience, Target};
use crate::data::{Dataset, Preprocessing};
use crate::diag::{Error, Result};
use crate::engine::Engine;
use crate::inspect::{Pairing, Tradeoff, Verdicts};
use crate::network::Network;
use crate::train::{Control, Phase, Usage, reader_inputs};

pub struct Study {
    pub engine: Engine,
    pub network: Network,
    pub usage: Usage,
    pub preprocessing: Preprocessing,
    pub pairing: Option<Pairing>,
    /// The name of the reader that `dataset` is from, and those of all readers.
    pub reader: String,
    pub readers: Vec<String>,
    pub dataset: Dataset,
}

impl Study {
    /// `path` is a [`Target`]. Without a `reader`, it takes the first there is of validation, test and train.
    pub fn open(path: &Path, reader: Option<&str>, engine: &Engine, audience: &Audience) -> Result<Self> {
        let Target { network, usage, mut loader, readers, .. } = Target::open(path, engine, audience)?;
        let usual = [Phase::Validation, Phase::Test, Phase::Train].map(Phase::name);
        let reader = reader.or(usual.into_iter().find(|name| readers.has(name))).unwrap_or(usual[0]);
        if !readers.has(reader) {
            let error = Error::input(format!("`{}` has no reader `{reader}`", path.display()));
            return Err(error.suggest(reader, readers.0.keys()));
        }
        let dataset = audience.open(&mut loader, reader, &reader_inputs(&network.inputs_of(&usage.criteria)?))?;
        let preprocessing = loader.preprocessing().clone();
        Ok(Self {
            engine: engine.clone(),
            pairing: Pairing::find(&network, &usage.criteria, &preprocessing),
            reader: reader.into(),
            readers: readers.0.keys().cloned().collect(),
            network,
            usage,
            preprocessing,
            dataset,
        })
    }

    /// The ROC and precision–recall curves, if the model is a classifier. A stop makes it fail.
    pub fn tradeoffs(&self, control: &Control) -> Result<Option<Vec<Tradeoff>>> {
        Tradeoff::of_classes(&self.engine, (&self.network, &self.usage, &self.preprocessing), &self.dataset, control)
    }

    /// Runs the model on every sample. A stop makes it fail.
    pub fn judge(&self, control: &Control) -> Result<Verdicts> {
        let model = (&self.network, &self.usage, &self.preprocessing);
        Verdicts::reach(&self.engine, model, self.pairing.as_ref(), &self.dataset, control)
    }
}
