//! What `eval` and `predict` work on: a run, a model file, or an experiment as it is initialized.

use std::path::Path;

use super::{Audience, Checked, Experiment, read_source};
use crate::data::{Loader, Readers};
use crate::diag::{Error, Result};
use crate::engine::Engine;
use crate::network::Network;
use crate::run::{self, BEST_FILE, EXPERIMENT_FILE, MODEL_FILE, Run, files};
use crate::train::{Event, Model, Usage};

/// A network with its values, and the readers that can feed it.
pub struct Target {
    pub network: Network,
    pub usage: Usage,
    pub loader: Loader,
    /// Empty for a model file.
    pub readers: Readers,
}

impl Target {
    pub fn open(path: &Path, engine: &Engine, audience: &Audience) -> Result<Self> {
        if run::is_run(path) {
            Self::of_run(&Run::open(path)?, audience)
        } else if path.is_dir() || super::is_toml(path) {
            Self::of_experiment(Checked::load(path, &[])?, engine, audience)
        } else {
            Ok(Self::of_model(read_model(path)?, Readers::default(), super::DEFAULT_SEED, audience))
        }
    }

    fn of_run(run: &Run, audience: &Audience) -> Result<Self> {
        let source = read_source(&run.folder.join(EXPERIMENT_FILE), &[])?;
        let experiment = Experiment::parse(&source, &run.experiment_folder())?;
        let (best, last) = (run.folder.join(BEST_FILE), run.folder.join(MODEL_FILE));
        let mut model = match experiment.training.keep_best.as_ref().filter(|_| best.exists()) {
            Some(score) => read_model(&best).inspect(|Model { usage, .. }| {
                let note = format!("Using `{BEST_FILE}`, the model with the best `{score}`, from step {}.", usage.step);
                audience.tell(Event::Note(note));
            })?,
            None if last.exists() => read_model(&last)?,
            None => {
                let error = Error::input(format!("the run `{}` has not saved a model yet", run.folder.display()));
                return Err(error.hint("it saves one with each checkpoint"));
            }
        };
        model.usage.criteria = experiment.training.criteria;
        Ok(Self::of_model(model, experiment.readers, experiment.seed, audience))
    }

    fn of_model(
        Model { network, preprocessing, usage }: Model,
        readers: Readers,
        seed: u64,
        audience: &Audience,
    ) -> Self {
        let loader = Loader::new(readers.clone(), preprocessing, network.dtype(), seed, audience.watch());
        Self { network, usage, loader, readers }
    }

    fn of_experiment(mut checked: Checked, engine: &Engine, audience: &Audience) -> Result<Self> {
        let mut loader = checked.loader(audience.watch());
        let network = checked.initial_network(&mut loader, audience)?;
        checked.experiment.compute_statistics(engine, &network, &mut loader, audience)?;
        let Experiment { training, readers, .. } = checked.experiment;
        let usage = Usage { minibatch: *training.minibatch.at(1), criteria: training.criteria, step: 0 };
        Ok(Self { network, usage, loader, readers })
    }
}

fn read_model(path: &Path) -> Result<Model> {
    Model::from_bytes(&files::read(path)?).map_err(|error| error.in_file(path))
}
