//! What `eval`, `predict` and `export` work on: a run, a model file, or an experiment as it is initialized.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use indexmap::IndexSet;
use safetensors::SafeTensors;

use super::{Audience, Checked, Experiment, leaks, read_source};
use crate::cntk;
use crate::data::write::{Field, Meaning};
use crate::data::{Dataset, Fingerprint, Loader, MaskValues, Readers, TRAINING_READER, planes};
use crate::diag::{Error, Result, bail};
use crate::engine::Engine;
use crate::generate::{Generator, Settings};
use crate::network::{Axes, Kind, Network, Variable, is_safetensors};
use crate::run::{self, BEST_FILE, EXPERIMENT_FILE, MODEL_FILE, Run, Status, files};
use crate::train::{Event, Model, Usage, reader_inputs};

/// A network with its values, and the readers that can feed it.
pub struct Target {
    pub network: Network,
    pub usage: Usage,
    pub loader: Loader,
    /// Empty for a model file.
    pub readers: Readers,
    /// For a run, the files that each reader had.
    files: BTreeMap<String, Vec<Fingerprint>>,
    /// For a model file in a run, the readers of that run.
    neighbours: Readers,
}

impl Experiment {
    /// As the run has it, with the paths of the experiment that it belongs to.
    pub(super) fn of_run(run: &Run) -> Result<Self> {
        Self::parse(&read_source(&run.folder.join(EXPERIMENT_FILE), &[])?, &run.experiment_folder())
    }
}

impl Target {
    pub fn open(path: &Path, engine: &Engine, audience: &Audience) -> Result<Self> {
        if run::is_run(path) {
            Self::of_run(&Run::open(path)?, audience)
        } else if path.is_dir() || super::is_toml(path) {
            let checked = Checked::load(path, &[])?;
            if let Some(run) = run::newest(&checked.experiment.folder, |run| run.status == run::Status::Finished) {
                let note = "Using the network as initialized. For a trained one, name a run, such as";
                audience.tell(Event::Note(format!("{note} `{}`.", run.display())));
            }
            Self::of_experiment(checked, engine, audience)
        } else {
            Self::of_file(path, audience)
        }
    }

    /// A model file, Tallow's or CNTK's.
    pub fn of_file(path: &Path, audience: &Audience) -> Result<Self> {
        let (model, remarks) = Model::with_remarks(&files::read(path)?).map_err(|error| error.in_file(path))?;
        remarks.into_iter().for_each(|remark| audience.tell(Event::Note(remark)));
        let neighbours = leaks::run_around(path).map(|(_, experiment)| experiment.readers).unwrap_or_default();
        Ok(Self { neighbours, ..Self::of_model(model, Readers::default(), super::DEFAULT_SEED, audience) })
    }

    /// Fails unless the run's `reader`, which has given `dataset`, still holds out the rows that it did.
    pub fn check_held_out(&self, reader: &str, dataset: &Dataset) -> Result<()> {
        self.files.get(reader).map_or(Ok(()), |before| leaks::check_split(&self.readers, reader, dataset, before))
    }

    /// Fails if a result at `path` would replace or join the data.
    pub fn check_is_not_data(&self, path: &Path) -> Result<()> {
        self.loader.check_is_not_data(path).and_then(|()| self.neighbours.check_is_not_data(path))
    }

    /// `nodes` without repeats, or the model's outputs if there are none.
    pub fn nodes_or_outputs(&self, nodes: &[String]) -> Result<Vec<String>> {
        let nodes = if nodes.is_empty() { self.network.outputs(&self.usage.criteria) } else { nodes.into() };
        if nodes.is_empty() {
            return Err(Error::input("the network has no outputs of its own").hint("name a node with `--node NAME`"));
        }
        Ok(IndexSet::<String>::from_iter(nodes).into_iter().collect())
    }

    /// What `settings` leave open is as its `[generate]` says. A model that has not trained first gets its vocabularies from the training data.
    pub fn generator(&mut self, engine: &Engine, settings: Settings) -> Result<Generator> {
        let Self { network, usage, loader, readers, .. } = self;
        let mut inputs =
            if usage.criteria.is_empty() { network.inputs() } else { network.inputs_of(&usage.criteria)? };
        inputs.retain(|input| matches!(input.axes(), Axes::Sequence(_)));
        if usage.step == 0 && readers.has(TRAINING_READER) && !inputs.is_empty() {
            loader.open(TRAINING_READER, &reader_inputs(&inputs))?;
        }
        Generator::new(
            engine,
            network,
            &usage.criteria,
            loader.preprocessing(),
            &settings.over(&usage.generation.clone().unwrap_or_default()),
        )
    }

    /// A node is taken to score the classes of a label or mask of its own shape, unless it is computed from that label.
    pub fn field(&self, node: &str, needed: &[Variable]) -> Result<Field> {
        let (network, preprocessing) = (&self.network, self.loader.preprocessing());
        let variable = network.computed(node)?;
        if *variable.axes() == Axes::None {
            bail!("`{node}` has one value for a whole minibatch, so it has no rows to write");
        }
        let names = |label: &Variable| preprocessing.class_names(label.name()).unwrap_or_default().to_vec();
        let is_label = |input: &Variable| {
            preprocessing.has_classes(input.name()) && input.shape() == variable.shape() && input.shape() != [1]
        };
        let is_unused = |input: &Variable| needed.iter().all(|used| used.name() != input.name());
        let input = crate::data::Input {
            name: node.into(),
            sparse: false,
            ..reader_inputs(std::slice::from_ref(&variable)).remove(0)
        };
        let inputs = network.inputs_of(&self.usage.criteria)?;
        let scores_mask = |mask: &Variable| {
            let by_class = preprocessing
                .mask(mask.name())
                .zip(planes(mask.shape()))
                .map(|(it, (_, size))| (it.classes.len(), size));
            by_class.is_some() && [planes(mask.shape()), by_class].contains(&planes(variable.shape()))
        };
        let kind = if variable.is_probability() { MaskValues::Probabilities } else { MaskValues::Logits };
        let mut targets = inputs.iter().filter(|input| is_unused(input));
        let meaning = match variable.kind() {
            Kind::Input if is_label(&variable) => Some(Meaning::Label(names(&variable))),
            Kind::Input => {
                preprocessing.mask_meaning(node, MaskValues::Target).or(preprocessing.tones(&input).map(Meaning::Image))
            }
            _ => targets.find_map(|target| match is_label(target) {
                true => Some(Meaning::Scores(names(target))),
                false if scores_mask(target) => preprocessing.mask_meaning(target.name(), kind),
                false => None,
            }),
        };
        Ok(Field { input, meaning: meaning.unwrap_or(Meaning::Numbers) })
    }

    fn of_run(run: &Run, audience: &Audience) -> Result<Self> {
        let experiment = Experiment::of_run(run)?;
        let has = |name: &str| run.folder.join(name).exists();
        let mut model = match experiment.training.keep_best.as_ref().filter(|_| has(BEST_FILE)) {
            Some(score) => read_model(run, BEST_FILE, audience).inspect(|Model { usage, .. }| {
                let note = format!("Using `{BEST_FILE}`, the model with the best `{score}`, from step {}.", usage.step);
                audience.tell(Event::Note(note));
            })?,
            None if has(MODEL_FILE) => read_model(run, MODEL_FILE, audience)?,
            None => {
                let error = Error::input(format!("the run `{}` has not saved a model yet", run.folder.display()));
                return Err(error.hint("it saves one with each checkpoint"));
            }
        };
        (model.usage.criteria, model.usage.generation) = (experiment.training.criteria, experiment.training.generation);
        Ok(Self {
            files: run.record.data.clone(),
            ..Self::of_model(model, experiment.readers, experiment.seed, audience)
        })
    }

    fn of_model(
        Model { network, preprocessing, usage }: Model,
        readers: Readers,
        seed: u64,
        audience: &Audience,
    ) -> Self {
        let loader = Loader::new(readers.clone(), preprocessing, network.dtype(), seed, audience.watch());
        Self { network, usage, loader, readers, files: BTreeMap::new(), neighbours: Readers::default() }
    }

    fn of_experiment(mut checked: Checked, engine: &Engine, audience: &Audience) -> Result<Self> {
        let mut loader = checked.loader(audience.watch());
        let network = checked.initial_network(&mut loader, audience)?;
        checked.experiment.compute_statistics(engine, &network, &mut loader, audience)?;
        let Experiment { training, readers, .. } = checked.experiment;
        let minibatch = *training.minibatch.at(1);
        let usage = Usage { minibatch, criteria: training.criteria, step: 0, generation: training.generation };
        Ok(Self { network, usage, loader, readers, files: BTreeMap::new(), neighbours: Readers::default() })
    }
}

/// Whether `path` is a file that is named as models are, or that begins as they do. CNTK's often have no extension.
pub fn is_model_file(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = files::open(path).and_then(|file| file.take(16).read_to_end(&mut start)).is_ok();
    let extension = path.extension().unwrap_or_default();
    let is_named =
        ["model", "dnn", "cmf", "safetensors", "onnx"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    is_read && (is_named || cntk::is_model(&start) || is_safetensors(&start))
}

fn read_model(run: &Run, name: &str, audience: &Audience) -> Result<Model> {
    let path = run.folder.join(name);
    let bytes = files::read(&path)?;
    let can_restore = run.record.status != Status::Running && !Run::checkpoint_steps(&run.folder).is_empty();
    let with_remedy = |mut error: Error| {
        let remedy = format!("`tallow resume {}` saves it again from the checkpoint", files::shell_word(&run.folder));
        error.diagnostics.iter_mut().filter(|_| can_restore).for_each(|one| one.hint = Some(remedy.clone()));
        error
    };
    // A newer version's file is whole, and resuming is no remedy for it.
    let is_damaged = run.disowns(name, &bytes) || SafeTensors::deserialize(&bytes).is_err();
    let model = Model::from_bytes(&bytes).map_err(|error| if is_damaged { with_remedy(error) } else { error });
    let model = model.map_err(|error| error.in_file(&path))?;
    if is_damaged {
        let warning = Error::input(format!("`{}` has been damaged or changed since the run saved it", path.display()));
        audience.warn(with_remedy(warning).diagnostics);
    }
    Ok(model)
}
