//! Checks an experiment as a whole, quickly enough to follow typing: it reads no data and touches no weights.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Draft, Experiment, Override, locate, read_source};
use crate::data::explore::{BadRows, Subject};
use crate::data::{Input, Loader, Watch};
use crate::diag::{Diagnostic, Error, Fault, Result, Source};
use crate::generate::check_decodable;
use crate::network::{Definition, Kind, Network, Summary};
use crate::run::{self, MODEL_FILE, files};
use crate::settings::Located;
use crate::train::{Learning, Model, Phase, Score};

/// The sizes that the data gives to inputs written as `input()`.
pub type InputSizes = BTreeMap<String, usize>;

/// What is known of an experiment, right or wrong.
#[derive(Default)]
pub struct Check {
    pub diagnostics: Vec<Diagnostic>,
    /// One for each key of `[network]`, if the network is right, whatever else is not.
    pub summaries: Vec<Summary>,
    /// Present if there are no diagnostics.
    pub checked: Option<Checked>,
}

/// An experiment in which no mistake has been found.
#[derive(Clone)]
pub struct Checked {
    pub experiment: Experiment,
    /// `None` while there are `unsized_inputs`; its expressions are then not checked yet.
    pub network: Option<Network>,
    /// The inputs for which [`Checked::read_input_sizes`] is needed.
    pub unsized_inputs: Vec<Input>,
    pub(super) base: Option<Base>,
    /// With that of the base.
    definition: Definition,
}

#[derive(Clone)]
pub(super) struct Base {
    pub path: Located<PathBuf>,
    pub model: Model,
    pub remarks: Vec<String>,
}

/// Checks the text of an experiment whose paths start from `folder`.
pub fn check(source: &Arc<Source>, folder: &Path, sizes: &InputSizes) -> Check {
    let Draft { experiment, mut mistakes, network_is_whole, .. } = match Draft::parse(source, folder) {
        Ok(draft) => draft,
        Err(error) => return Check { diagnostics: error.diagnostics, ..Check::default() },
    };
    let mut note = |error: Error| mistakes.extend(error.in_file(&source.path).diagnostics);
    let mut checked = network_is_whole.then(|| Checked::new(experiment)).and_then(|new| new.map_err(&mut note).ok());
    if let Some(checked) = &mut checked {
        checked.build(sizes).unwrap_or_else(note);
    }
    let network = checked.as_ref().and_then(|checked| checked.network.as_ref());
    let summaries = network.map(|network| network.summaries().to_vec()).unwrap_or_default();
    mistakes.sort_by_key(|mistake| mistake.place.as_ref().and_then(|place| place.line()).unwrap_or(usize::MAX));
    if mistakes.is_empty() && checked.is_none() {
        mistakes = Error::input("`[network]` is empty").in_file(&source.path).diagnostics;
    }
    Check { checked: checked.filter(|_| mistakes.is_empty()), diagnostics: mistakes, summaries }
}

impl Checked {
    /// Reads and checks the experiment at `path`, which is its folder or its file.
    pub fn load(path: &Path, overrides: &[Override]) -> Result<Self> {
        let (file, folder) = locate(path)?;
        Self::of(&read_source(&file, overrides)?, &folder)
    }

    /// As [`Checked::load`], with `text` for what the file in the folder `path` holds.
    pub(super) fn load_as_of(path: &Path, text: Option<&str>, overrides: &[Override]) -> Result<Self> {
        let Some(text) = text else { return Self::load(path, overrides) };
        Self::of(&super::overrides::apply(Source::new(path.join(run::EXPERIMENT_FILE), text), overrides)?, path)
    }

    pub(super) fn of(source: &Arc<Source>, folder: &Path) -> Result<Self> {
        let Check { diagnostics, checked, .. } = check(source, folder, &InputSizes::new());
        checked.ok_or(Error { fault: Fault::Input, diagnostics })
    }

    fn new(experiment: Experiment) -> Result<Self> {
        let base = experiment.base.as_ref().map(Base::load).transpose()?;
        let definition = match &base {
            Some(base) => experiment.definition.clone().on_top_of(base.model.network.definition())?,
            None => experiment.definition.clone(),
        };
        Ok(Self { experiment, network: None, unsized_inputs: Vec::new(), base, definition })
    }

    /// Reads, and may first download, the training data. Give the result to [`check`].
    pub fn read_input_sizes(&self, watch: Watch) -> Result<InputSizes> {
        self.input_sizes(&mut self.loader(watch))
    }

    pub fn loader(&self, watch: Watch) -> Loader {
        let Experiment { readers, dtype, seed, .. } = &self.experiment;
        let preprocessing = match &self.base {
            Some(base) if readers.0.is_empty() => base.model.preprocessing.clone(),
            Some(base) => base.model.preprocessing.for_new_readers(),
            None => Default::default(),
        };
        Loader::new(readers.clone(), preprocessing, *dtype, *seed, watch)
    }

    /// The network, with its starting values yet to be loaded. Reads the data only if an input takes its size from it.
    pub fn sized_network(&mut self, loader: &mut Loader) -> Result<Network> {
        if self.network.is_none() {
            self.build(&self.input_sizes(loader)?)?;
        }
        self.network.clone().ok_or_else(|| Error::input("the data gives no size to an input"))
    }

    /// Whether higher is better. A metric may know so itself, which takes the network.
    pub(super) fn maximizes(mut self, score: &Score) -> Result<bool> {
        let network = self.sized_network(&mut self.loader(Watch::default()))?;
        Ok(self.experiment.training.maximized(&network).contains(&score.criterion))
    }

    /// Its readers, or `only` one, with the inputs that training feeds.
    pub fn subject(mut self, only: Option<&str>, bad_rows: BadRows, watch: Watch) -> Result<Subject> {
        let readers = Subject::choose(&mut self.experiment.readers, only, bad_rows)?;
        let mut loader = self.loader(watch);
        let network = self.sized_network(&mut loader)?;
        let variables = network.definition().entries.iter().filter_map(|entry| network.variable(&entry.name).ok());
        let inputs = match &self.experiment.training.criteria[..] {
            [] => variables.filter(|variable| variable.kind() == Kind::Input).collect(),
            criteria => network.inputs_of(criteria)?,
        };
        Ok(Subject { loader, inputs: crate::train::reader_inputs(&inputs), readers })
    }

    fn input_sizes(&self, loader: &mut Loader) -> Result<InputSizes> {
        let names = self.unsized_inputs.iter().map(|input| input.name.clone());
        Ok(names.zip(loader.input_sizes(&self.unsized_inputs)?).collect())
    }

    /// Makes the network if `sizes` allow it, and checks the other tables against it.
    fn build(&mut self, sizes: &InputSizes) -> Result<()> {
        let mut definition = self.definition.clone();
        self.unsized_inputs.clear();
        for input in self.definition.unsized_inputs() {
            match sizes.get(&input.name).or(self.definition.input_sizes.get(&input.name)) {
                Some(&size) => drop(definition.input_sizes.insert(input.name, size)),
                None => self.unsized_inputs.push(Input {
                    name: input.name,
                    shape: None,
                    sparse: input.sparse,
                    sequence: input.sequence,
                }),
            }
        }
        let mut results = vec![self.experiment.check_criteria(&definition)];
        if self.unsized_inputs.is_empty() {
            match Network::new(definition, self.experiment.dtype, self.experiment.seed) {
                Ok(network) => results.extend(self.experiment.check_against(self.network.insert(network))),
                Err(error) => results.push(Err(error)),
            }
        }
        Error::unless_empty(results.into_iter().filter_map(Result::err).flat_map(|error| error.diagnostics).collect())
    }
}

impl Base {
    fn load(path: &Located<PathBuf>) -> Result<Self> {
        let placed = |error: Error| error.within(format!("`{}`", path.value.display())).at(path.span.clone());
        let (model, remarks) = Model::with_remarks(&read_weights(path)?).map_err(placed)?;
        Ok(Self { path: path.clone(), model, remarks })
    }
}

/// The file of `base` or `training.init`.
pub(super) fn read_weights(path: &Located<PathBuf>) -> Result<Vec<u8>> {
    files::read(&path.value).map_err(|error| {
        let error = error.at(path.span.clone());
        if run::is_run(&path.value) {
            error.hint(format!("this is a run; name the `{MODEL_FILE}` in it"))
        } else {
            error
        }
    })
}

impl Experiment {
    pub(super) fn check_criteria(&self, definition: &Definition) -> Result<()> {
        let names = || definition.entries.iter().map(|entry| &entry.name);
        let unknown = self.criteria.iter().chain(&self.outputs).filter(|node| names().all(|name| *name != node.value));
        let errors = unknown.map(|Located { value, span }| {
            Error::input(format!("the network has no node `{value}`")).suggest(value, names()).at(span.clone())
        });
        Error::unless_empty(errors.flat_map(|error| error.diagnostics).collect())
    }

    fn check_against(&self, network: &Network) -> [Result<()>; 5] {
        let is_input = |name: &&str| network.variable(name).is_ok_and(|variable| variable.kind() == Kind::Input);
        let names = network.definition().entries.iter().map(|entry| entry.name.as_str());
        let groups = self.learning.iter().try_for_each(|learning| learning.divide(network, false).map(drop));
        let loss =
            self.criteria.first().filter(|_| self.learning.is_some()).map_or(Ok(()), |Located { value, span }| {
                network
                    .computed(value)
                    .map_or(Ok(()), |loss| loss.check_minimizable().map_err(|error| error.at(span.clone())))
            });
        let generation = self
            .generation
            .iter()
            .try_for_each(|generation| generation.check_against(network, &self.training.criteria));
        let decoding =
            check_decodable(network, &self.training.criteria).and_then(|()| self.check_decoded_scores(network));
        [self.readers.check_streams(&names.filter(is_input).collect::<Vec<_>>()), groups, loss, generation, decoding]
    }

    /// Fails if the experiment is only fit for evaluating or predicting.
    pub fn check_trainable(&self) -> Result<&Learning> {
        let lacks = |table: &str, keys: &str| {
            let error = Error::input(format!("training needs a `[{table}]` table")).in_file(&self.source.path);
            error.hint(format!("add one with {keys}"))
        };
        if !self.readers.has(Phase::Train.name()) {
            return Err(lacks("readers.train", "a `path`"));
        }
        let keys = "a `kind` and a `learning_rate`, and a `[training]` table with a `loss`";
        self.learning.as_ref().ok_or_else(|| lacks("learner", keys))
    }
}
