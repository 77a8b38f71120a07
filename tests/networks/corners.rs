//! Corners in which a wrong result would go unnoticed.

use tallow::dtype::DType;
use tallow::engine::{Engine, Evaluator};
use tallow::learn::Rule;

use crate::support::*;

fn engines() -> Vec<Engine> {
    [vec![portable()], planned(2).for_each_instruction_set(), gpus()].concat()
}

fn mean_loss(loss: &str) -> tallow::diag::Result<f64> {
    let sums = "sum = reduce_sum(ones_like(x) * 3, 'all'); mean = reduce_mean(ones_like(x) * 3, 'all')";
    let network = try_network(&format!("x = input([1]); {sums}; loss = {loss}"), DType::F32)?;
    let mut evaluator = Evaluator::new(&planned(1), &network, &names(&["loss"]), &[])?;
    let evaluation = evaluator.evaluate(&minibatch(evaluator.inputs(), IDS))?;
    Ok(evaluation.unwrap().totals[0].mean().unwrap())
}

#[test]
fn a_loss_without_a_batch_axis_is_a_sum_or_a_mean_as_its_reductions_say() {
    let masked_mean = "sum / reduce_sum(ones_like(x), 'all')";
    for (loss, expected) in
        [("sum", 3.0), ("mean * 2", 6.0), ("mean * sum", 9.0), ("sum * mean", 9.0), (masked_mean, 3.0)]
    {
        assert_eq!(mean_loss(loss).unwrap(), expected, "{loss}");
    }
    assert!(mean_loss("mean + sum * 0.1").unwrap_err().to_string().contains("adds a sum over the samples to a mean"));
}

#[test]
fn a_pixel_whose_target_is_all_zeros_counts_as_one_of_an_ignored_class() {
    let keys = "x = input([3, 2, 2]); t = input([3, 2, 2]); best = equal(t, reduce_max(t, 0))";
    let losses = |arguments: String| {
        let network = network(&format!("{keys}; y = cross_entropy(x, {arguments})"), DType::F64);
        predict(&portable(), &network, IDS).unwrap()
    };
    for more in ["", ", label_smoothing=0.1", ", weight=[1, 2, 3]"] {
        let zeroed = losses(format!("best * [[[1]], [[1]], [[0]]]{more}"));
        assert_eq!(zeroed, losses(format!("best, ignore_index=2{more}")), "{more}");
        assert_ne!(zeroed, losses(format!("best{more}")), "{more}");
    }
}

#[test]
fn no_maximum_hides_a_nan() {
    for (place, engine) in (0..4).flat_map(|place| engines().into_iter().map(move |engine| (place, engine))) {
        let spoiled = format!("x = input([4]); v = x + sqrt(-equal([0, 1, 2, 3], {place}))");
        for largest in ["reduce_max(v)", "reduce_max(reduce_max(v, 'batch')) + x", "max_pool(reshape(v, [1, 4]), 4)"] {
            let found = predict(&engine, &network(&format!("{spoiled}; y = {largest}"), DType::F32), IDS).unwrap();
            assert!(found.iter().all(|value| value.is_nan()), "{largest} on {} is {found:?}", engine.describe());
        }
    }
}

#[test]
fn assignments_all_see_the_old_values() {
    let text = "x = input([1]); a = parameter([1], 1); b = parameter([1], 2); \
                loss = x * stop_gradient(assign(a, b) + assign(b, a))";
    for engine in engines() {
        let network = network(text, DType::F32);
        step(&mut stepper(&engine, &network, Rule::Sgd, false).unwrap(), IDS, 0.1).unwrap();
        assert_eq!(stored_values(&network), [2.0, 1.0]);
    }
}

#[test]
fn batch_norm_survives_a_minibatch_without_rows() {
    let text = "x = input([3], sequence=true); none = sequence.gather(dense(x, 2), greater(reduce_sum(x), 9)); \
                loss = reduce_sum(sequence.reduce_sum(batch_norm(none)))";
    for engine in engines() {
        let network = network(text, DType::F32);
        let before = stored_values(&network);
        step(&mut stepper(&engine, &network, Rule::Sgd, false).unwrap(), IDS, 0.1).unwrap();
        assert_eq!(stored_values(&network), before, "{}", engine.describe());
    }
}
