//! Passes over data that change no parameter: evaluation, and the statistics of inputs.

use std::ops::ControlFlow;

use super::tally::Sums;
use super::{Control, Metrics};
use crate::data::{Dataset, Input, Pass, Shard, Size};
use crate::diag::{Diagnostic, Error, Result};
use crate::engine::{Engine, Evaluation, Evaluator, Statistics};
use crate::generate::{Fed, Scoring};
use crate::metrics::Undefined;
use crate::minibatch::Minibatch;
use crate::network::{Axes, Network, Variable};

/// The name of the variable's sequence axis, if it has one.
pub fn sequence_axis(variable: &Variable) -> Option<String> {
    match variable.axes() {
        Axes::Sequence(axis) => Some(axis.to_string()),
        Axes::None | Axes::Batch => None,
    }
}

/// A network's inputs, as a reader is asked for them.
pub fn reader_inputs(inputs: &[Variable]) -> Vec<Input> {
    let describe = |input: &Variable| Input {
        name: input.name().into(),
        shape: Some(input.shape().to_vec()),
        sparse: input.is_sparse(),
        sequence: sequence_axis(input),
    };
    inputs.iter().map(describe).collect()
}

/// The criteria over some samples.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Evaluated {
    pub samples: u64,
    pub metrics: Metrics,
    /// Why a metric has no value.
    #[serde(skip)]
    pub undefined: Vec<(String, Undefined)>,
}

impl Evaluated {
    /// One for each metric that has no value on the data of `reader`.
    pub fn warnings(&self, reader: &str) -> Vec<Diagnostic> {
        let warning = |(name, reason): &(String, Undefined)| {
            let error = Error::input(format!("`{name}` has no value on the {reader} data: {reason}"));
            error.hint("it is reported as NaN, which is never the best and meets no expectation").diagnostics
        };
        self.undefined.iter().flat_map(warning).collect()
    }
}

/// Runs one sweep in file order, showing each minibatch to `visit`. `None` if `visit` broke it off.
///
/// `criteria` are those that the evaluator was made for.
pub fn evaluate(
    evaluator: &mut Evaluator,
    criteria: &[String],
    dataset: &Dataset,
    size: Size,
    mut visit: impl FnMut(&Minibatch, &Evaluation) -> Result<ControlFlow<()>>,
) -> Result<Option<Evaluated>> {
    let mut source = dataset.source(&reader_inputs(evaluator.inputs()), Pass::Evaluation)?;
    if let Some(team) = evaluator.team() {
        source.set_shard(Shard { worker: team.rank(), workers: team.size() });
    }
    let (mut minibatch, mut sums, mut samples) = (Minibatch::default(), Sums::default(), 0);
    let mut scoring = Scoring::new(evaluator.engine(), evaluator.network(), criteria, dataset.preprocessing())?;
    evaluator.start_pass()?;
    while let Some(delivery) = source.fill(&mut minibatch, size, u64::MAX)? {
        let Some(mut evaluation) = evaluator.evaluate(&minibatch)? else { continue };
        scoring.add(
            Fed { inputs: evaluator.inputs(), minibatch: &minibatch },
            evaluator.team(),
            &mut evaluation.totals,
        )?;
        sums.add(&evaluation.totals);
        samples += delivery.samples;
        if visit(&minibatch, &evaluation)?.is_break() {
            return Ok(None);
        }
    }
    Ok(Some(Evaluated { samples, ..sums.take(criteria).unwrap_or_default() }))
}

/// Gives values to the network's `mean` and `inv_std_dev` constants that lack them, from the training data that `open`
/// returns. A stop makes it fail.
pub fn compute_statistics(
    engine: &Engine,
    network: &Network,
    size: Size,
    control: &Control,
    mut open: impl FnMut(&[Input]) -> Result<Dataset>,
) -> Result<()> {
    while let Some(mut statistics) = Statistics::pending(engine, network)? {
        let inputs = reader_inputs(statistics.inputs());
        let mut source = open(&inputs)?.source(&inputs, Pass::Evaluation)?;
        engine.install(|| {
            let mut minibatch = Minibatch::default();
            while source.fill(&mut minibatch, size, u64::MAX)?.is_some() {
                if control.is_stopping() {
                    return Err(Error::run("computing the statistics was stopped"));
                }
                statistics.add(&minibatch)?;
            }
            statistics.finish()
        })?;
    }
    Ok(())
}
