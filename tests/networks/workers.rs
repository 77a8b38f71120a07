//! Several workers, each with a part of the minibatch, against one with all of it.

use tallow::diag::Result;
use tallow::dtype::DType;
use tallow::engine::{Engine, Evaluator, Total};
use tallow::learn::{Clip, Rule, Settings};
use tallow::network::Network;
use tallow::workers::Team;

use crate::cases;
use crate::support::*;

/// The second worker has nothing.
const PARTS: [&[u64]; 3] = [&[3], &[], &[1, 5, 4]];

/// What a worker keeps apart from samples, or draws once for a minibatch; and sparse gradients both as rows and whole.
const FURTHER: &[&str] = &[
    "v * epoch_accumulator(u_data) * u + dropout(v, 0.5) * random.normal([4])",
    "v * eye_like(v)",
    "v * edit_distance_error(word, s)",
    "reduce_mean(sequence.unpack(s, 1)[0]) * v",
    "embedding(word, 2) + reduce_sum(embedding(label, 1))",
    "wide = input([200], sparse=true, sequence=true); embedding(wide, 3) * s",
    "w = parameter([4, 4]); times(times(v, w), w) + times(label, w) + reduce_sum(w * w)",
    "dense(dense(v, 400) / 20, 400) / 20",
];

const PAIRING: &[&str] =
    &["unpack_batch", "to_batch", "cosine_distance_with_negative_samples", "lambda_rank", "ndcg_at_1"];

fn pairs_samples(case: &str) -> bool {
    cases::words(case).any(|word| PAIRING.contains(&word))
}

/// What each worker returns for its part.
fn on_each<T: Send>(work: impl Fn(&Team, &[u64]) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = |team: &Team| {
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(team, PARTS[team.rank()])));
        result.unwrap_or(Err(tallow::diag::Error::run("a panic"))).inspect_err(|error| team.abandon(error))
    };
    let teams = Team::of_threads(PARTS.len());
    std::thread::scope(|scope| {
        let threads: Vec<_> = teams.iter().map(|team| scope.spawn(|| work(team))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The totals of two steps, and then all stored values.
fn trained(
    engine: &Engine,
    network: &Network,
    settings: Settings,
    team: Option<&Team>,
    ids: &[u64],
) -> Result<Vec<f64>> {
    let network = network.copied()?;
    let mut stepper = stepper(engine, &network, settings, false)?;
    team.map(|team| stepper.join(team)).transpose()?;
    let totals = [step(&mut stepper, ids, 0.1)?, step(&mut stepper, ids, 0.1)?];
    let totals =
        totals.into_iter().flat_map(|Total { sum, count, .. }| [sum / count.max(1) as f64, count as f64 / 16.0]);
    Ok(totals.chain(stored_values(&network)).collect())
}

fn check_training(
    case: &str,
    dtype: DType,
    engine: fn(usize) -> Engine,
    settings: Settings,
    tolerance: f64,
) -> Outcome {
    let network = try_network(&cases::text_of(case), dtype)?;
    let expected = trained(&engine(0), &network, settings, None, &PARTS.concat())?;
    let results = on_each(|team, ids| trained(&engine(team.rank()), &network, settings, Some(team), ids))?;
    ensure(results.iter().all(|result| *result == results[0]), "the workers differ from each other")?;
    Ok(close(&results[0], &expected, tolerance)?)
}

#[test]
fn every_function_trains_as_on_one_worker() {
    let all = cases::all().chain(FURTHER.iter().copied()).filter(|case| !pairs_samples(case));
    check_all(all, |case| check_training(case, DType::F32, of_worker, Rule::Sgd.into(), 2e-4));
}

#[test]
fn the_portable_engine_agrees_to_the_rounding_of_f64() {
    let rule = Rule::MomentumSgd { momentum: 0.9, unit_gain: true };
    let settings =
        Settings { clip: Some(Clip::GlobalNorm(0.5)), noise: 0.01, reference_minibatch: Some(3), ..rule.into() };
    let all = cases::ACROSS_SAMPLES.iter().chain(FURTHER).filter(|case| !pairs_samples(case));
    check_all(all, |case| check_training(case, DType::F64, |_| portable(), settings, 1e-11));
}

#[test]
fn evaluation_counts_each_sample_once_and_fetches_all_outputs() {
    check_all(cases::ACROSS_SAMPLES.iter().chain(FURTHER).filter(|case| !pairs_samples(case)), |case| {
        let network = try_network(&cases::text_of(case), DType::F32)?;
        let evaluated = |team: Option<&Team>, ids: &[u64]| {
            let (engine, network) = (of_worker(team.map_or(0, Team::rank)), network.copied()?);
            let mut evaluator = Evaluator::new(&engine, &network, &names(&["loss"]), &names(&["y"]))?;
            team.map(|team| evaluator.join(team)).transpose()?;
            Ok(evaluator.evaluate(&minibatch(evaluator.inputs(), ids))?.unwrap())
        };
        let expected = evaluated(None, &PARTS.concat())?;
        for actual in on_each(|team, ids| evaluated(Some(team), ids))? {
            let [own, whole] = [&actual, &expected].map(|results| (&results.totals[0], &results.outputs[0].stream));
            ensure((own.0.count, &own.1.lengths) == (whole.0.count, &whole.1.lengths), "the samples differ")?;
            close(&[own.0.sum], &[whole.0.sum], 1e-4)?;
            close(&own.1.values.to_f64(), &whole.1.values.to_f64(), 1e-5)?;
        }
        Ok(())
    });
}

#[test]
fn functions_that_pair_samples_refuse_several_workers() {
    let ranked = "lambda_rank(reduce_sum(v), reduce_sum(abs(v_data)), reduce_sum(v_data) * 0)";
    check_all(cases::all().filter(|case| pairs_samples(case)).chain([ranked]), |case| {
        let network = try_network(&cases::text_of(case), DType::F32)?;
        let refusal = stepper(&planned(1), &network, Rule::Sgd, false)?.join(&Team::of_threads(2)[0]);
        ensure(refusal.is_err_and(|error| error.to_string().contains("several workers")), "it is not refused")
    });
}

#[test]
fn a_step_in_which_a_worker_fails_changes_nothing() {
    // The second worker's sample 9 is out of range, which shows only after the batch norm has its new statistics.
    let text = "x = input([2], sequence=true); normed = batch_norm(x); place = sequence.reduce_sum(normed * 0 + 1);
        loss = reduce_sum(sequence.last(normed) * gather(parameter([7]), place))";
    let network = network(text, DType::F32);
    let results = on_each(|team, ids| {
        let copy = network.copied()?;
        let mut stepper = stepper(&of_worker(team.rank()), &copy, Rule::Sgd, false)?;
        stepper.join(team)?;
        let failure = step(&mut stepper, if ids.is_empty() { &[9] } else { ids }, 0.1).unwrap_err();
        team.abandon(&failure);
        Ok((failure.to_string(), stored_values(&copy)))
    });
    for (rank, (message, values)) in results.unwrap().into_iter().enumerate() {
        assert!(message.contains("the index 9 is out of range") && message.contains("worker 1") == (rank != 1));
        assert_eq!(values, stored_values(&network));
    }
}
