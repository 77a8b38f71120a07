//! What functions give, on values small enough to work out by hand; and that the registry is covered and documented.

use std::collections::HashSet;

use tallow::dtype::DType;
use tallow::engine::{Evaluator, Statistics};
use tallow::learn::Rule;
use tallow::network::{functions, reference_page};

use crate::support::*;
use crate::{cases, gradients};

const PRELUDE: &str = "x = input([1]); a = constant([[1, 2, 3], [4, 5, 6]]); steps = to_sequence([3, 1, 4, 1, 5]);
    grid = constant([[[1, 2, 3], [4, 5, 6], [7, 8, 9]]])";

/// An expression, with its shape and values for one sample.
const KNOWN: &[(&str, &[usize], &[f64])] = &[
    ("round([-1.5, 0.5, 2.4]) + element_not([-1, 0, 1])", &[3], &[0.0, 2.0, 2.0]),
    ("cast([1.004, 2049], 'float16', name='ignored')", &[2], &[1.00390625, 2048.0]),
    ("reduce_sum(a, 1)", &[2, 1], &[6.0, 15.0]),
    ("reduce_prod(a)", &[], &[720.0]),
    ("top_k(a, 2)[1]", &[2, 2], &[2.0, 1.0, 2.0, 1.0]),
    ("times([1, 2], [3, 4])", &[2, 2], &[3.0, 4.0, 6.0, 8.0]),
    ("times_transpose([1, 0, 2], a)", &[2], &[7.0, 16.0]),
    ("flatten(a, -1)", &[6, 1], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
    ("slice(a, 1, 0, 0, -2)", &[2, 2], &[3.0, 1.0, 6.0, 4.0]),
    ("splice([1, 2], 3, axis=-2)", &[2, 2], &[1.0, 2.0, 3.0, 3.0]),
    ("pad([1, 2, 3], [[2, 1]], 'reflect')", &[6], &[3.0, 2.0, 1.0, 2.0, 3.0, 2.0]),
    ("eye_like(a)", &[2, 3], &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0]),
    ("conv(grid, 1, 2, strides=2, pad=true, init=1)", &[1, 2, 2], &[12.0, 9.0, 15.0, 9.0]),
    ("avg_pool(grid, 3, 2, pad=true)", &[1, 2, 2], &[3.0, 4.0, 6.0, 7.0]),
    ("unpooling([[5, 7]], [[1, 9, 2]], 'max', [2])", &[1, 3], &[0.0, 7.0, 0.0]),
    ("space_to_depth(reshape([1, 2, 3, 4, 5, 6, 7, 8], [2, 2, 2]), 2)", &[8, 1, 1], &[1., 5., 2., 6., 3., 7., 4., 8.]),
    ("crop_manual(grid, [[[0, 0]]], 1, 2)", &[1, 1, 2], &[8.0, 9.0]),
    ("crop_automatic(grid, max_pool(grid, 3, 1))", &[1, 1, 1], &[5.0]),
    ("roipooling(grid, [[0, 0, 2, 1], [5, 5, 6, 6]], 'max', [1, 2], 1)", &[2, 1, 1, 2], &[5.0, 6.0, 0.0, 0.0]),
    ("local_response_normalization([[[1]], [[2]]], 1, 1, 3, 1)", &[2, 1, 1], &[1.0 / 6.0, 2.0 / 6.0]),
    ("mean_variance_normalization([[1, 3], [0, 8]], epsilon=1)", &[2, 2], &[-0.5, 0.5, -0.8, 0.8]),
    ("cosine_distance([3, 4], [1, 0])", &[], &[0.6]),
    ("fmeasure([1, 1, 0, 0], [1, 0, 1, 1])", &[], &[0.6]),
    ("classification_error([1, 3, 2], [0, 0, 1], topN=2)", &[1], &[0.0]),
    ("random_sample_inclusion_frequency([1, 3], 8, true)", &[2], &[2.0, 6.0]),
    ("random_sample_inclusion_frequency([1, 1, 1, 1], 3, false)", &[4], &[0.75; 4]),
    ("reduce_sum(random_sample([1, 0, 5, 2], 3, false), 0)", &[1, 4], &[1.0, 0.0, 1.0, 1.0]),
    // The label's score is 0 and its noise 1, and so are those of the one sample: 2 ln 2.
    ("nce_loss([[0], [0]], [0, 0], [1], [0, 1], [0, 1], 1)", &[], &[1.386294]),
    ("hierarchical_softmax_layer([1, 2], 4, 6, 2, init=0)[0]", &[1], &[1.0 / 6.0]),
    ("sequence.past_value(steps, to_sequence([7, 8, 9]), 2)", &[], &[8.0, 9.0, 3.0, 1.0, 4.0]),
    ("sequence.future_value(steps, to_sequence([7, 8, 9]), 2)", &[], &[4.0, 1.0, 5.0, 7.0, 8.0]),
    ("sequence.slice(steps, 1, 0) - sequence.slice(steps, 0, -1)", &[], &[-2.0, 3.0, -3.0, 4.0]),
    ("sequence.where(steps - 3)", &[], &[2.0, 4.0, 4.0]),
    // One label among two equally likely classes has 15 of the 32 paths through five frames.
    ("forward_backward(to_sequence([[2, 0]]), steps * [0, 0], 1)", &[], &[0.757686]),
    // Two labels have 15 of the 81 paths through four frames. In 3, the first lasts beyond the second's mark.
    ("forward_backward(to_sequence([[2, 0, 0], [0, 2, 0]]), to_sequence(constant(0, [4, 3])), 2, 0)", &[], &[1.909543]),
    // These are totals, which the five steps then divide.
    ("edit_distance_error(one_hot(steps, 6), one_hot(to_sequence([3, 3, 0, 4]), 6), 1, 1, 1, true, [0])", &[], &[7.5]),
    (
        "ndcg_at_1(steps, to_sequence_like([1, 4, 0, 1, 1], steps), to_sequence_like([1, 1, 2, 2, 2], steps))",
        &[],
        &[312.5],
    ),
];

#[test]
fn known_values() {
    let engines = [portable(), planned(1)];
    check_all(KNOWN, |(expression, shape, expected)| {
        let network = try_network(&format!("{PRELUDE}; y = {expression}"), DType::F32)?;
        let y = network.variable("y")?;
        ensure(y.shape() == *shape, format!("the shape is {:?}", y.shape()))?;
        engines.iter().try_for_each(|engine| Ok(close(&predict(engine, &network, &[1])?, expected, 1e-6)?))
    });
}

/// An expression with many elements, and their mean and standard deviation.
const DRAWN: &[(&str, f64, f64)] = &[
    ("parameter([200, 300], init=uniform(3))", 0.0, 1.7321),
    ("parameter([200, 300], init=normal(2))", 0.0, 2.0),
    ("parameter([200, 300], init=truncated_normal(1))", 0.0, 0.8796),
    ("parameter([200, 300], init=xavier(10))", 0.0, 0.5 * std::f64::consts::SQRT_2),
    ("parameter([200, 300], init=glorot_uniform(10))", 0.0, 0.6325),
    ("parameter([200, 300], init=glorot_normal(10))", 0.0, 0.6325),
    ("parameter([200, 300], init=he_uniform(10))", 0.0, 1.0),
    ("parameter([30, 20, 10, 10], init=he_normal(100, output_rank=-1, filter_rank=2))", 0.0, 3.1623),
    ("parameter([1, 1, 4, 4], init=bilinear(4, 4))", 0.25, 0.1875),
    ("random.uniform([60000], 1, 4)", 2.5, 0.866),
    ("random.normal([60000], 1, 2)", 1.0, 2.0),
    ("random.gumbel([60000])", 0.5772, 1.2825),
    ("random.bernoulli([60000], 0.2)", 0.2, 0.4),
    ("times(random_sample([4, 1], 60000, true), [[0], [1]])", 0.2, 0.4),
];

fn mean_and_deviation(values: &[f64]) -> [f64; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    [mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()]
}

#[test]
fn drawn_values_have_their_moments() {
    check_all(DRAWN, |&&(expression, mean, deviation)| {
        let values = predict(&planned(1), &try_network(&format!("y = {expression}"), DType::F32)?, &[1])?;
        Ok(close(&mean_and_deviation(&values), &[mean, deviation], 0.02)?)
    });
}

const NORMALIZED: &str = "x = input([1], sequence=true); far = x * 0.5 + 100;
    y = splice(normalize(far), (far - mean(far)) * inv_std_dev(far))";

#[test]
fn statistics_standardize_the_training_data() {
    let (engine, network) = (planned(1), network(NORMALIZED, DType::F32));
    let mut statistics = Statistics::pending(&engine, &network).unwrap().unwrap();
    IDS.chunks(3).for_each(|ids| statistics.add(&minibatch(statistics.inputs(), ids)).unwrap());
    statistics.finish().unwrap();
    close(&mean_and_deviation(&predict(&engine, &network, IDS).unwrap()), &[0.0, 1.0], 1e-4).unwrap();
}

const ACCUMULATED: &str = "x = input([1]); y = epoch_accumulator(x * 0.001 + 0.7)";

/// A plain sum in f32 is off by about 1e-4 here.
#[test]
fn an_accumulator_stays_accurate_and_restarts_with_each_pass() {
    let mut evaluator = Evaluator::new(&planned(1), &network(ACCUMULATED, DType::F32), &[], &names(&["y"])).unwrap();
    for (id, rounds) in [(1, 30_000), (2, 1)] {
        let minibatch = minibatch(evaluator.inputs(), &[id]);
        evaluator.start_pass().unwrap();
        let mut next = || evaluator.evaluate(&minibatch).unwrap().unwrap().outputs[0].stream.values.get(0);
        let last = planned(1).install(|| (0..rounds).fold(0.0, |_, _| next()));
        close(&[last], &[minibatch.streams[0].values.get(0) * 0.001 + 0.7], 3e-7).unwrap();
    }
}

const COUNTED: &str = "x = input([1]); count = constant([0, 10]); y = count; loss = x + assign(count, count + 1) - y";

#[test]
fn an_assignment_takes_effect_after_each_training_step() {
    for engine in [portable(), planned(1)] {
        let network = network(COUNTED, DType::F32);
        let mut stepper = stepper(&engine, &network, Rule::Sgd, false).unwrap();
        let losses = [0; 3].map(|_| step(&mut stepper, &[1], 1.0).unwrap().sum);
        close(&losses, &[losses[0]; 3], 1e-5).unwrap();
        assert_eq!(predict(&engine, &network, &[1]).unwrap(), [3.0, 13.0]);
    }
}

const TAGGED: &str = "score = steps - 3.5; tag = greater(steps, 2) * less(steps, 5)";

/// Metrics over a whole pass, which is here the five steps of one sequence.
const OVER_A_PASS: &[(&str, f64)] = &[
    ("roc_auc(score, tag)", 4.0 / 6.0),
    ("average_precision(score, tag)", 7.0 / 12.0),
    ("precision(score, tag, threshold=0.3)", 2.0 / 3.0),
    ("recall(score, tag)", 0.5),
    ("f1(sigmoid(score), tag, threshold=0.3)", 0.8),
    ("mean_iou(score, tag)", 5.0 / 12.0),
    ("rmse(steps + 2, steps)", 2.0),
    ("r2(steps + 1, steps)", 1.0 - 5.0 / 12.8),
    ("perplexity(log(steps))", 2.267933),
    ("ratio_of_sums(steps, tag)", 7.0),
];

#[test]
fn a_metric_over_a_pass_counts_every_step_of_a_sequence() {
    check_all(OVER_A_PASS, |&&(expression, expected)| {
        let network = try_network(&format!("{PRELUDE}; {TAGGED}; y = {expression}"), DType::F32)?;
        Ok(close(&predict(&planned(1), &network, &[1])?, &[expected], 1e-5)?)
    });
}

#[test]
fn no_function_lacks_a_case() {
    let texts = cases::all().chain(gradients::CONVENTIONS.iter().map(|case| case.0));
    let others = DRAWN.iter().map(|case| case.0).chain([NORMALIZED, ACCUMULATED, COUNTED]);
    let others = others.chain(OVER_A_PASS.iter().map(|case| case.0));
    let used: HashSet<&str> = texts
        .chain(gradients::METRICS)
        .chain(others)
        .chain(crate::generating::DECODED)
        .flat_map(cases::words)
        .collect();
    let missing: Vec<&str> = functions().map(|function| function.name).filter(|name| !used.contains(name)).collect();
    assert!(missing.is_empty(), "add a case for {missing:?} to tests/networks/cases.rs");
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, reference_page()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap().lines().eq(reference_page().lines());
    assert!(is_current, "run `UPDATE_DOCS=1 cargo test --test networks reference`");
}
