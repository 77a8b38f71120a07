//! Networks from short texts, seeded minibatches for them, and comparisons.

use std::path::Path;

use candle_core::Tensor;
use rand::Rng;
use tallow::diag::{Result, Source};
use tallow::dtype::DType;
use tallow::engine::{Device, Engine, Evaluator, Options, Stepper, Total};
use tallow::experiment::Experiment;
use tallow::learn::{Group, Learner, Rule, Settings};
use tallow::minibatch::{Minibatch, Pattern, Stream, Values};
use tallow::network::{Axes, Network, Variable};
use tallow::seed::Seed;

/// The sequences of most tests, by id.
pub const IDS: &[u64] = &[3, 1, 5, 4];

/// `text` is `key = expression; …`, and then perhaps `[blocks.NAME]; args = […]; key = expression; …`.
pub fn try_network(text: &str, dtype: DType) -> Result<Network> {
    let line = |line: &str| match line.trim().split_once(" = ") {
        Some((key, expression)) if key != "args" => format!("{key} = \"{expression}\"\n"),
        _ => format!("{}\n", line.trim()),
    };
    let toml = format!("[network]\n{}", text.split(';').map(line).collect::<String>());
    Network::new(Experiment::parse(&Source::new("experiment.toml", toml), Path::new("."))?.definition, dtype, 1)
}

pub fn network(text: &str, dtype: DType) -> Network {
    try_network(text, dtype).unwrap_or_else(|error| panic!("{text}\n{error}"))
}

pub fn planned(threads: usize) -> Engine {
    Engine::new(Options { threads: Some(threads), ..Options::default() }).unwrap()
}

/// A build with the `cuda` feature is tested on the first GPU, which must be there.
pub fn gpus() -> Vec<Engine> {
    let gpu = || Engine::new(Options { device: Device::Cuda(0), ..Options::default() }).unwrap();
    cfg!(feature = "cuda").then(gpu).into_iter().collect()
}

/// The engine of worker number `rank`: with the `cuda` feature on a GPU, and on its own if there are enough.
pub fn of_worker(rank: usize) -> Engine {
    let devices = Device::available();
    let device = if cfg!(feature = "cuda") { Device::Cuda(rank % (devices.len() - 1)) } else { Device::Cpu };
    Engine::new(Options { device, threads: Some(1), ..Options::default() }).unwrap()
}

pub fn portable() -> Engine {
    Engine::new(Options { threads: Some(1), portable: true, ..Options::default() }).unwrap()
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

/// On the default axis a sequence has as many steps as the last two digits of its id say; on others, 1 to 4.
pub fn length(axis: &str, id: u64) -> u32 {
    (if axis == "true" { id % 100 } else { id * 3 % 4 + 1 }) as u32
}

/// Values between -1 and 1, and one-hot rows where the input is sparse. A step's depend on nothing but its place.
fn stream(input: &Variable, pieces: &[(u64, std::ops::Range<u32>)]) -> Stream {
    let width: usize = input.shape().iter().product();
    let (mut values, mut lengths, mut pattern) = (Vec::new(), Vec::new(), Pattern { starts: vec![0], indices: vec![] });
    for (id, wanted) in pieces {
        let mut steps = 0..1;
        if let Axes::Sequence(axis) = input.axes() {
            steps = wanted.start..wanted.end.min(length(axis, *id));
            lengths.push(steps.len() as u32);
        }
        for step in steps {
            let mut random = Seed(*id).named(input.name()).numbered(step.into()).generator();
            if input.is_sparse() {
                values.push(1.0);
                pattern.indices.push(random.random_range(0..width as u32));
                pattern.starts.push(values.len() as u32);
            } else {
                values.extend((0..width).map(|_| random.random_range(-1.0..1.0f32)));
            }
        }
    }
    let values = match input.dtype() {
        DType::F64 => Values::F64(values.into_iter().map(f64::from).collect()),
        _ => Values::F32(values),
    };
    Stream { values, pattern: input.is_sparse().then_some(pattern), lengths }
}

/// A range of the steps of each of some sequences.
pub fn pieces(inputs: &[Variable], pieces: &[(u64, std::ops::Range<u32>)]) -> Minibatch {
    let ids: Vec<u64> = pieces.iter().map(|piece| piece.0).collect();
    let streams = inputs.iter().map(|input| stream(input, pieces)).collect();
    Minibatch { streams, draws: ids.clone(), ids, continues: Vec::new() }
}

pub fn minibatch(inputs: &[Variable], ids: &[u64]) -> Minibatch {
    pieces(inputs, &ids.iter().map(|&id| (id, 0..u32::MAX)).collect::<Vec<_>>())
}

/// The values of the node `y`.
pub fn predict(engine: &Engine, network: &Network, ids: &[u64]) -> Result<Vec<f64>> {
    let mut evaluator = Evaluator::new(engine, network, &[], &names(&["y"]))?;
    let evaluation = evaluator.evaluate(&minibatch(evaluator.inputs(), ids))?.unwrap();
    Ok(evaluation.outputs[0].stream.values.to_f64())
}

/// A stepper that trains all parameters on the node `loss`.
pub fn stepper(
    engine: &Engine,
    network: &Network,
    settings: impl Into<Settings>,
    accumulates: bool,
) -> Result<Stepper> {
    let parameters = network.parameters().iter().map(|parameter| parameter.name().into()).collect();
    let learner = Learner { groups: vec![Group { parameters, settings: settings.into() }], accumulates };
    Stepper::new(engine, network, &names(&["loss"]), &learner)
}

pub fn step(stepper: &mut Stepper, ids: &[u64], rate: f64) -> Result<Total> {
    stepper.step(&minibatch(stepper.inputs(), ids), &[rate])?;
    Ok(stepper.take_totals()?.pop().unwrap().remove(0))
}

/// The mean loss in training mode, and its gradient for each parameter. The network stays as it is.
pub fn loss_and_gradients(engine: &Engine, network: &Network, ids: &[u64]) -> Result<(f64, Vec<Vec<f64>>)> {
    let copy = network.copied()?;
    let total = step(&mut stepper(engine, &copy, Rule::Sgd, false)?, ids, 1.0)?;
    let moved = |(old, new): (&Variable, Variable)| values(old).iter().zip(values(&new)).map(|(a, b)| a - b).collect();
    Ok((total.mean().unwrap_or(0.0), network.parameters().iter().zip(copy.parameters()).map(moved).collect()))
}

pub fn values(variable: &Variable) -> Vec<f64> {
    variable.value().unwrap().flatten_all().unwrap().to_dtype(candle_core::DType::F64).unwrap().to_vec1().unwrap()
}

pub fn set_values(variable: &Variable, values: &[f64]) {
    let value = Tensor::from_slice(values, variable.shape(), &candle_core::Device::Cpu).unwrap();
    variable.set_value(&value.to_dtype(variable.dtype().storage()).unwrap()).unwrap();
}

pub fn stored_values(network: &Network) -> Vec<f64> {
    network.stored().iter().flat_map(values).collect()
}

/// `tolerance` is relative to the largest expected value, or to 1 if that is smaller.
pub fn close(actual: &[f64], expected: &[f64], tolerance: f64) -> Result<(), String> {
    let limit = tolerance * expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    if actual.len() != expected.len() {
        return Err(format!("{} values, but {} are expected", actual.len(), expected.len()));
    }
    let is_close = |at: &usize| (actual[*at] - expected[*at]).abs() <= limit;
    let wrong = (0..actual.len()).find(|at| !is_close(at));
    wrong.map_or(Ok(()), |at| Err(format!("value {at} is {}, but {} is expected", actual[at], expected[at])))
}

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Runs every case, and reports all that fail.
pub fn check_all<T: std::fmt::Debug>(cases: impl IntoIterator<Item = T>, check: impl Fn(&T) -> Outcome) {
    let failure = |case: T| {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&case)));
        outcome.unwrap_or(Err("a panic".into())).err().map(|error| format!("{case:?}\n  {error}"))
    };
    let failures: Vec<String> = cases.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
}

pub fn ensure(holds: bool, otherwise: impl Into<String>) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise.into().into()) }
}

/// How many seeded cases to run: `usual`, times the variable `TALLOW_ROUNDS` for a longer search.
pub fn rounds(usual: u64) -> u64 {
    usual * std::env::var("TALLOW_ROUNDS").map_or(1, |factor| factor.parse().unwrap())
}
