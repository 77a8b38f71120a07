//! What only a GPU has: replayed graphs, errors that come late, candle's own kernels, and little memory.

use tallow::diag::Result;
use tallow::dtype::DType;
use tallow::engine::{Device, Engine, Options};
use tallow::learn::Rule;

use crate::cases;
use crate::support::*;

/// Enough for each of the bays that minibatches are staged in to get its graph.
const STEADY_STEPS: u64 = 12;

fn trained(engine: &Engine, case: &str, dtype: DType, minibatches: &[Vec<u64>]) -> Result<Vec<f64>> {
    let network = try_network(&cases::text_of(case), dtype)?;
    let mut stepper = stepper(engine, &network, Rule::MomentumSgd { momentum: 0.5, unit_gain: true }, false)?;
    minibatches.iter().try_for_each(|ids| stepper.step(&minibatch(stepper.inputs(), ids), &[0.002]))?;
    stepper.take_totals().map(|_| stored_values(&network))
}

#[test]
fn replayed_steps_give_the_bits_of_single_launches() {
    // A profile waits after each kernel, and so leaves nothing to replay.
    let single = Engine::new(Options { device: Device::Cuda(0), profile: true, ..Options::default() }).unwrap();
    // Other values each time, in sequences of the same lengths.
    let minibatches = Vec::from_iter((0..STEADY_STEPS).map(|step| IDS.iter().map(|id| id + 100 * step).collect()));
    check_all(cases::all(), |case| {
        let on = |engine: &Engine| trained(engine, case, DType::F32, &minibatches);
        ensure(on(&gpus()[0])? == on(&single)?, "the bits differ")
    });
}

#[test]
fn the_portable_engine_agrees_with_the_cpu_in_f64() {
    let gpu = Engine::new(Options { device: Device::Cuda(0), portable: true, ..Options::default() }).unwrap();
    // The sequence 0 is empty, and a GPU refuses to launch no threads.
    let steps = cases::SEQUENCES.iter().chain(cases::RECURRENCES).map(|&case| (case, vec![vec![0, 2], vec![0]]));
    check_all(cases::all().map(|case| (case, vec![IDS.into(); 2])).chain(steps), |(case, minibatches)| {
        let on = |engine: &Engine| trained(engine, case, DType::F64, minibatches);
        Ok(close(&on(&gpu)?, &on(&portable())?, 1e-9)?)
    });
}

#[test]
fn an_index_out_of_range_is_named_when_results_are_fetched() {
    let text = "x = input([1], sequence=true); y = gather(parameter([7]), sequence.reduce_sum(x * 0 + 1))";
    let network = network(text, DType::F32);
    let message = predict(&gpus()[0], &network, &[3, 9]).unwrap_err().to_string();
    assert!(message.contains("in `y`: the index 9 is out of range for an axis of length 7"), "{message}");
}

#[test]
fn a_full_gpu_suggests_a_minibatch() {
    let network = network("x = input([1]); y = conv(x * parameter([1, 256, 256]), 256, 3)", DType::F32);
    let message = predict(&gpus()[0], &network, &(0..1 << 14).collect::<Vec<_>>()).unwrap_err().to_string();
    assert!(message.contains("a minibatch of 16384 needs") && message.contains("try a minibatch of"), "{message}");
}
