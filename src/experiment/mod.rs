//! The experiment file, and the one way in which the command line and the window turn it into a run.
//!
//! Parsing reads no other file, and [`check`] no data. Both report all independent mistakes together.
//! `docs/experiments.md` describes the keys.

mod adopt;
mod advice;
mod check;
mod distributed;
mod expect;
mod export;
pub mod form;
mod generate;
mod init;
mod job;
mod leaks;
mod learner;
mod network;
mod overrides;
mod prepare;
pub mod queue;
mod ranks;
mod readers;
pub mod replay;
mod resume;
mod sampling;
mod schedule;
mod score;
mod study;
pub mod sweep;
mod target;
pub mod templates;
mod tones;
mod training;
pub mod trials;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use adopt::create_for_model;
pub use check::{Check, Checked, InputSizes, check};
pub use expect::Expectation;
pub use generate::Generation;
pub use init::Init;
pub use job::{Job, Request, start};
pub use overrides::Override;
pub use prepare::Audience;
pub use ranks::follow;
pub use study::Study;
pub use target::{Target, is_model_file};

use crate::data::{FileSpec, Format, ReaderSpec, Readers, TRAINING_READER};
use crate::diag::{Diagnostic, Error, Result, Source};
use crate::dtype::DType;
use crate::network::Definition;
use crate::run::{self, EXPERIMENT_FILE, files, foreign};
use crate::settings::{Asked, Document, FromValue, KeyPath, Located, OneOrMore, Table, Value};
use crate::train::{Learning, Training};

const DTYPES: [(&str, DType); 4] =
    [("f32", DType::F32), ("f64", DType::F64), ("bf16", DType::Bf16), ("f16", DType::F16)];
pub const DEFAULT_SEED: u64 = 1;

/// The settings of an experiment file.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub source: Arc<Source>,
    /// What the paths in the file start from. Those below have it joined already.
    pub folder: PathBuf,
    pub description: String,
    pub seed: u64,
    pub dtype: DType,
    pub base: Option<Located<PathBuf>>,
    pub definition: Definition,
    pub readers: Readers,
    /// `None` in an experiment that is only for evaluating or predicting.
    pub learning: Option<Learning>,
    pub training: Training,
    pub init: Option<Init>,
    pub generation: Option<Generation>,
    pub expectations: Vec<Expectation>,
    /// The other tools' formats in which a run also writes its curves.
    pub writers: Vec<foreign::Format>,
    /// The criteria of `training` with their places.
    criteria: Vec<Located<String>>,
    /// The outputs of `definition` with their places.
    outputs: Vec<Located<String>>,
}

/// An experiment in which each faulty setting has its default.
struct Draft {
    experiment: Experiment,
    mistakes: Vec<Diagnostic>,
    /// Whether `[network]`, `[blocks]` and `base` were read without a mistake.
    network_is_whole: bool,
    asked: indexmap::IndexMap<KeyPath, Asked>,
}

impl Experiment {
    /// Reads the settings, but does not look into the network's expressions.
    pub fn parse(source: &Arc<Source>, folder: &Path) -> Result<Self> {
        let draft = Draft::parse(source, folder)?;
        Error::unless_empty(draft.mistakes).map(|()| draft.experiment)
    }

    /// The data files that the readers name.
    pub fn files(&self) -> impl Iterator<Item = &FileSpec> {
        self.readers.0.values().flat_map(ReaderSpec::files)
    }

    /// Whether a file of the training reader has yet to be downloaded.
    pub fn lacks_training_data(&self) -> bool {
        let mut files = self.readers.0.get(TRAINING_READER).into_iter().flat_map(ReaderSpec::files);
        files.any(|file| file.needs_download(&self.folder))
    }
}

impl Draft {
    fn parse(source: &Arc<Source>, folder: &Path) -> Result<Self> {
        let document = Document::parse(source)?;
        let mut root = document.root();
        let base = root.get("base").map(|path| within(folder, path));
        let outputs: Vec<Located<String>> = root.get("outputs").unwrap_or_default();
        let definition = Definition {
            outputs: outputs.iter().map(|output| output.value.clone()).collect(),
            ..network::parse(&mut root, base.is_some())
        };
        let network_is_whole = !document.has_mistakes() && (base.is_some() || !definition.entries.is_empty());

        let readers = root.table("readers").map(|table| readers::parse(table, folder)).unwrap_or_default();
        let training::Parsed { mut training, criteria, init } = training::parse(&mut root, &readers);
        training.distributed = root.table("distributed").map(distributed::parse).unwrap_or_default();
        let generation = root.table("generate").map(generate::parse);
        training.generation = generation.as_ref().map(|generation| generation.settings.clone());
        let scope = score::Scope { criteria: &training.criteria, readers: &readers };
        let experiment = Experiment {
            source: source.clone(),
            folder: folder.into(),
            description: root.get("description").unwrap_or_default(),
            seed: root.get_or("seed", DEFAULT_SEED),
            dtype: root.choice("dtype", &DTYPES).unwrap_or_default(),
            learning: root.table("learner").and_then(|table| learner::parse(table, scope, training.epochs.is_some())),
            expectations: root.table("expect").map(|table| expect::parse(table, scope)).unwrap_or_default(),
            writers: root.get("writers").map(|OneOrMore(formats)| formats).unwrap_or_default(),
            init: init.map(|init| init.within(folder)),
            base,
            generation,
            definition,
            readers,
            training,
            criteria,
            outputs,
        };
        pass_over_other_tables(&mut root);
        root.refuse_foreign(&[("batch_size", "training.minibatch")]);
        root.refuse_foreign(&LEARNER_KEYS_ELSEWHERE);
        root.finish();
        let asked = document.take_asked();
        let mistakes = document.finish().err().map(|error| error.diagnostics).unwrap_or_default();
        Ok(Self { experiment, mistakes, network_is_whole, asked })
    }
}

impl FromValue for foreign::Format {
    fn from_value(value: &Value) -> Result<Self> {
        value.choice(&Self::NAMES)
    }
}

/// What people look for outside `[learner]`.
const LEARNER_KEYS_ELSEWHERE: [(&str, &str); 3] =
    [("lr", "learner.learning_rate"), ("learning_rate", "learner.learning_rate"), ("optimizer", "learner.kind")];

fn pass_over_other_tables(root: &mut Table) {
    root.value("sweep");
    root.value("variants");
}

fn within(folder: &Path, path: Located<PathBuf>) -> Located<PathBuf> {
    Located { value: folder.join(path.value), ..path }
}

/// Whether `path` is named as an experiment's file is, in any letter case.
pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Whether `file` has a network, and no mistake outside its expressions.
fn is_experiment(file: &Path) -> bool {
    let draft = read_source(file, &[]).and_then(|source| Draft::parse(&source, Path::new("")));
    draft.is_ok_and(|draft| draft.network_is_whole && draft.mistakes.is_empty())
}

/// The file and the folder of the experiment at `path`, which may be either.
pub fn locate(path: &Path) -> Result<(PathBuf, PathBuf)> {
    let (name, word) = (path.display(), files::shell_word(path));
    if run::is_run(path) {
        let hint = format!("name its experiment's folder, or go on with the run: tallow resume {word}");
        return Err(Error::input(format!("`{name}` is a run, not an experiment")).hint(hint));
    }
    if path.is_file() && Format::of(path).is_some_and(|format| format != Format::Text) {
        let hint = format!("to make an experiment for it: tallow new FOLDER --data {word}");
        return Err(Error::input(format!("`{name}` is a data file, not an experiment")).hint(hint));
    }
    let file = if path.is_file() { path.into() } else { path.join(EXPERIMENT_FILE) };
    if !file.is_file() {
        let error = Error::input(format!("`{name}` is not an experiment: there is no `{}`", file.display()));
        return Err(error.hint("`tallow new FOLDER` makes one"));
    }
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).into();
    Ok((file, folder))
}

/// `source` with `overrides` applied, and all else in it as it was.
pub fn overridden(source: &Arc<Source>, overrides: &[Override]) -> Result<Arc<Source>> {
    overrides::apply(source.clone(), overrides)
}

/// The text of an experiment file, with `overrides` applied.
pub fn read_source(file: &Path, overrides: &[Override]) -> Result<Arc<Source>> {
    let text = String::from_utf8(files::read_up_to(file, files::LARGEST_EXPERIMENT_BYTES)?).map_err(|_| {
        Error::input("the file is not UTF-8 text").in_file(file).hint("save it again with the encoding UTF-8")
    })?;
    overrides::apply(Source::new(file, text), overrides)
}
