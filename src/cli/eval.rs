//! `tallow eval`, and what `tallow predict` shares with it.

use std::ops::ControlFlow;
use std::path::PathBuf;

use indicatif::HumanCount;

use super::output::{print_json, print_table};
use super::terminal;
use crate::data::{Dataset, Format};
use crate::diag::{Error, Result};
use crate::engine::{Engine, Evaluator, Options};
use crate::experiment::{Audience, Target};
use crate::generate::Scoring;
use crate::run::files::shell_word;
use crate::train::{Number, evaluate_together, reader_inputs};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's folder, a model file, or an experiment's folder for its network as initialized
    target: PathBuf,
    /// The reader to take the data from
    #[arg(long, value_name = "NAME", default_value = "test")]
    reader: String,
    /// A file to read in place of the reader's own
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A target that is ready to compute.
pub(super) struct Opened {
    pub engine: Engine,
    pub target: Target,
    audience: Audience,
}

impl Args {
    pub fn open(&self, options: Options) -> Result<Opened> {
        let (engine, audience) = (Engine::new(options)?, terminal::audience());
        Ok(Opened { target: Target::open(&self.target, &engine, &audience)?, engine, audience })
    }

    /// The data for the inputs that `evaluator` needs.
    pub fn dataset(&self, Opened { target, audience, .. }: &mut Opened, evaluator: &Evaluator) -> Result<Dataset> {
        match &self.data {
            Some(file) if !file.exists() => return Err(Error::input(format!("there is no file `{}`", file.display()))),
            Some(file) => target.loader.replace_data(&self.reader, file),
            None if target.readers.has(&self.reader) => {}
            None => {
                let error = Error::input(format!("`{}` has no reader `{}`", self.target.display(), self.reader));
                let others: String = target.readers.0.keys().map(|name| format!(", or `--reader {name}`")).collect();
                return Err(error.hint(format!("name the data with `--data FILE`{others}")));
            }
        }
        let is_bare = target.readers.0.is_empty() && target.usage.step == 0;
        let table = self.data.as_ref().filter(|file| is_bare && Format::of(file).is_some_and(Format::is_table));
        audience.open(&mut target.loader, &self.reader, &reader_inputs(evaluator.inputs())).map_err(|mut error| {
            let advice = |table: &PathBuf| {
                let [model, table] = [&self.target, table].map(|path| shell_word(path));
                let hint = format!("name them in an experiment: tallow new FOLDER --model {model} --data {table}");
                Error::input("the model does not say which columns feed its inputs").hint(hint).diagnostics
            };
            error.diagnostics.extend(table.into_iter().flat_map(advice));
            error
        })
    }
}

pub(super) fn run(args: Args, options: Options) -> Result<()> {
    let mut opened = args.open(options)?;
    let usage = opened.target.usage.clone();
    if usage.criteria.is_empty() {
        let error = Error::input(format!("`{}` has no loss or metrics to evaluate", args.target.display()));
        return Err(error.hint("name them with `loss` and `metrics` in an experiment's `[training]` table; `tallow new FOLDER --model FILE` makes one for a model"));
    }
    let mut evaluator = Evaluator::new(&opened.engine, &opened.target.network, &usage.criteria, &[])?;
    let dataset = args.dataset(&mut opened, &evaluator)?;
    if args.data.is_none() {
        opened.target.check_held_out(&args.reader, &dataset)?;
    }
    let scoring = Scoring::new(&opened.engine, evaluator.network(), &usage.criteria, dataset.preprocessing())?;
    opened.audience.warn(scoring.warnings());
    let go_on = |_: &[u64], _: &_| Ok(ControlFlow::Continue(()));
    let evaluated =
        evaluate_together(&opened.engine, &mut evaluator, &usage.criteria, &dataset, usage.minibatch, go_on)?;
    opened.audience.warn(evaluated.iter().flat_map(|evaluated| evaluated.warnings(&args.reader)));
    drop(opened);
    let Some(evaluated) = evaluated else { return Ok(()) };
    if args.json {
        return print_json(&evaluated);
    }
    let mut rows = vec![["samples".into(), HumanCount(evaluated.samples).to_string()]];
    rows.extend(evaluated.metrics.iter().map(|(name, value)| [name.into(), Number(value).to_string()]));
    print_table(&rows, 2)
}
