//! Gradients against finite differences, in f64.

use rand::Rng;
use tallow::dtype::DType;
use tallow::engine::Evaluator;
use tallow::learn::Rule;
use tallow::seed::Seed;

use crate::cases;
use crate::support::*;

const NUDGE: f64 = 1e-6;

#[test]
fn each_gradient_is_the_slope_of_the_loss() {
    let engine = portable();
    check_all(cases::all(), |case| {
        let network = try_network(&cases::text_of(case), DType::F64)?;
        let (_, gradients) = loss_and_gradients(&engine, &network, IDS)?;
        ensure(gradients.concat().iter().any(|slope| slope.abs() > 1e-4), "there is no gradient to check")?;
        let mut stepper = stepper(&engine, &network, Rule::Sgd, false)?;
        for (parameter, gradient) in network.parameters().iter().zip(gradients) {
            let (start, mut random) = (values(parameter), Seed(0).named(parameter.name()).generator());
            let direction: Vec<f64> = start.iter().map(|_| random.random_range(-1.0..1.0)).collect();
            let mut loss_at = |distance: f64| {
                set_values(parameter, &start.iter().zip(&direction).map(|(x, d)| x + d * distance).collect::<Vec<_>>());
                step(&mut stepper, IDS, 0.0).map(|total| total.mean().unwrap())
            };
            let measured = (loss_at(NUDGE)? - loss_at(-NUDGE)?) / (2.0 * NUDGE);
            set_values(parameter, &start);
            let slope = gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
            close(&[slope], &[measured], 1e-6).map_err(|error| format!("`{}`: {error}", parameter.name()))?;
        }
        Ok(())
    });
}

/// Where the gradient is a convention, and no slope: a loss of the parameter `p = [-2, 0, 0.5, 0.5]`, or of `s`, which
/// has the same as steps; and its gradient.
pub const CONVENTIONS: &[(&str, [f64; 4])] = &[
    ("p * stop_gradient(p)", [-2.0, 0.0, 0.5, 0.5]),
    ("straight_through_impl(p)", [0.0, 1.0, 1.0, 1.0]),
    ("relu(p) + 2 * abs(p)", [-2.0, 0.0, 3.0, 3.0]),
    ("reduce_max(p)", [0.0, 0.0, 1.0, 1.0]),
    ("sequence.reduce_max(s)", [0.0, 0.0, 1.0, 1.0]),
    ("reduce_prod(p)", [0.0, -0.5, 0.0, 0.0]),
    ("clip(0.1, p, 9) + clip(p, 0, 0.5)", [0.0, 1.0, 1.0, 1.0]),
    ("cosine_distance(p * 0, p) + mean_variance_normalization(p * 0)", [0.0; 4]),
    // Only the pair of gains 1 and 0 counts: a swap changes NDCG by 1 - ln 2 / ln 3, over 1 + e⁻², over 4 samples.
    (
        "lambda_rank(s, to_sequence_like([1, 0, 3, 3], s), to_sequence_like([7, 7, 8, 8], s))",
        [-0.081269, 0.081269, 0.0, 0.0],
    ),
];

#[test]
fn conventional_gradients_are_cntks() {
    check_all(CONVENTIONS, |(loss, expected)| {
        let text = format!("x = input([1]); p = parameter(init=[-2, 0, 0.5, 0.5]); s = to_sequence(p); loss = {loss}");
        let (_, gradients) = loss_and_gradients(&portable(), &try_network(&text, DType::F64)?, &[1])?;
        Ok(close(&gradients[0], expected, 1e-6)?)
    });
}

#[test]
fn inputs_have_gradients_too() {
    let network = network("x = input([2], sequence=true); y = 2 * x; loss = square(x)", DType::F32);
    let mut evaluator = Evaluator::of_gradients(&planned(1), &network, "loss", &names(&["x"])).unwrap();
    let evaluation = evaluator.evaluate(&minibatch(evaluator.inputs(), IDS)).unwrap().unwrap();
    assert_eq!(evaluation.outputs[0].stream.values.to_f64(), predict(&planned(1), &network, IDS).unwrap());
}

/// The functions that have no gradient.
pub const METRICS: [&str; 3] = ["edit_distance_error(y, x)", "ndcg_at_1(y, x, x)", "epoch_accumulator(y)"];

#[test]
fn training_through_a_metric_is_an_error() {
    check_all(METRICS, |loss| {
        let network = network(&format!("x = input([1], sequence=true); y = dense(x, 1); loss = {loss}"), DType::F32);
        let error = stepper(&portable(), &network, Rule::Sgd, false).err().ok_or("it trains")?;
        ensure(error.to_string().contains("has no gradient"), error.to_string())
    });
}
