//! The planned engine against the portable one: on each instruction set, with equal bits on more threads, and with the
//! `cuda` feature on a GPU.

use rand::Rng;
use rand::seq::IndexedRandom;
use tallow::dtype::DType;
use tallow::engine::{Engine, Evaluator, Options};
use tallow::learn::Rule;
use tallow::network::Network;
use tallow::seed::Seed;

use crate::cases;
use crate::support::*;

/// The prediction, the loss, and each parameter's gradient.
fn results(engine: &Engine, network: &Network, ids: &[u64]) -> tallow::diag::Result<Vec<Vec<f64>>> {
    let (loss, gradients) = loss_and_gradients(engine, network, ids)?;
    Ok([vec![predict(engine, network, ids)?, vec![loss]], gradients].concat())
}

fn check_planning(texts: impl IntoIterator<Item = String>, ids: &[u64]) {
    let (reference, single, threaded) =
        (portable(), [planned(1).for_each_instruction_set(), gpus()].concat(), planned(3));
    check_all(texts, |text| {
        let network = try_network(text, DType::F32)?;
        let expected = results(&reference, &network, ids)?;
        for (index, engine) in single.iter().enumerate() {
            let actual = results(engine, &network, ids)?;
            for (part, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
                close(actual, expected, 2e-4)
                    .map_err(|error| format!("{}, part {part}: {error}", engine.describe()))?;
            }
            if index == 0 {
                let threaded = &threaded.for_each_instruction_set()[0];
                ensure(results(threaded, &network, ids)? == actual, "three threads give other bits than one")?;
            }
        }
        Ok(())
    });
}

#[test]
fn each_function() {
    check_planning(cases::all().map(cases::text_of), IDS);
}

/// `A` and `B` stand for earlier nodes of one shape, which each of these keeps. All are smooth, since a rounding error
/// at a kink would rightly change a gradient.
const ANYWHERE: &[&str] = &[
    "A + B",
    "A * B",
    "tanh(A - B)",
    "sigmoid(A) * B",
    "gelu(A)",
    "A / (square(B) + 1)",
    "A - reduce_mean(B, -1)",
    "A * softmax(B, axis=0)",
    "A - reduce_mean(B, 'batch')",
    "A + parameter([WIDTH], init=uniform(1))",
    "times(A, parameter([WIDTH, WIDTH]))",
    "slice(splice(A, B), -1, 1, WIDTH + 1)",
    "layer_norm(A, 0.1)",
    "batch_norm(A, epsilon=0.1)",
    "dropout(A, 0.3)",
];
const ON_IMAGES: &[&str] = &[
    "conv(A, DEPTH, 3, pad=true)",
    "conv(A, DEPTH, [1, 2], pad=true, groups=DEPTH)",
    "conv_transpose(A, DEPTH, 3, pad=true)",
    "avg_pool(A, 3, 1, pad=true)",
    "A * global_avg_pool(B)",
];
const ON_SEQUENCES: &[&str] = &[
    "lstm(A, WIDTH)",
    "gru(A, WIDTH, backward=true)",
    "attention(A, 1, causal=true, memory=B)",
    "sequence.past_value(A) * B",
    "A - sequence.last(B)",
    "tanh(A + dense(sequence.future_value(SELF), WIDTH))",
];

fn random_graph(seed: u64) -> String {
    let mut random = Seed(seed).generator();
    let (width, depth) = (random.random_range(2..40), random.random_range(1..20));
    let (input, own) = match seed % 3 {
        0 => (format!("input([{depth}, 3, {width}])"), ON_IMAGES),
        1 => (format!("input([{width}], sequence=true)"), ON_SEQUENCES),
        _ => (format!("input([{depth}, {width}])"), ANYWHERE),
    };
    let mut text = format!("x = {input}; n0 = x * parameter([{width}], init=1); ");
    for node in 1..=8 {
        let form = [ANYWHERE, own].choose(&mut random).unwrap().choose(&mut random).unwrap();
        let form = form.replace("WIDTH", &width.to_string()).replace("DEPTH", &depth.to_string());
        let form =
            form.replace('A', &format!("n{}", node - 1)).replace('B', &format!("n{}", random.random_range(0..node)));
        text += &format!("n{node} = {}; ", form.replace("SELF", &format!("n{node}")));
    }
    text + "y = n8 + n4; loss = reduce_mean(sin(y))"
}

#[test]
fn random_graphs() {
    check_planning((0..rounds(300)).map(random_graph), IDS);
}

/// Each is an input and an expression, large enough to be split over threads and with ragged edges for the tiles.
const LARGE: &[(&str, &str)] = &[
    ("[301]", "dense(tanh(dense(x, 517)), 67)"),
    ("[9, 2003]", "softmax(layer_norm(x), axis=1) * reduce_max(x, 0) + reduce_sum(x, 'batch')"),
    ("[3, 21, 19]", "batch_norm(conv(conv(x, 35, 3, pad=true), 18, 3, strides=2, pad=true))"),
    ("[16, 14, 14]", "conv(conv(x, 32, 3, pad=true), 64, 1, strides=2)"),
    ("[12, 17, 15]", "conv(conv(x, 12, 3, groups=12), 20, [2, 3], dilation=2, groups=4, pad=true)"),
    ("[9, 13, 18]", "conv_transpose(conv(conv(x, 130, 3), 11, 3, pad=true), 8, 3)"),
    ("[19, 9, 7]", "conv(x, 19, [3, 2], strides=2, pad=true, groups=19)"),
    ("[17, 9, 8]", "conv_transpose(conv_transpose(x, 9, 4, strides=2), 5, 3, strides=[1, 2], pad=true)"),
    ("[20, 11, 9]", "a = conv(x, 18, 1); upsample(a) * upsample(tanh(a), 2, mode='linear')"),
    ("[13, 3, 21]", "x * reduce_max(x * parameter([3, 1], init=1), 1) + reduce_sum(x * parameter([13, 1, 21]), 0)"),
    ("[24, 9, 8]", "conv(conv(conv(x, 48, 3, groups=24), 24, 3, pad=true, groups=12), 20, 1, groups=4)"),
    (
        "[5, 11, 9]",
        "p = pad(conv(x, 18, 1), [[0, 1], [2, 1], [1, 3]], mode='reflect'); slice(p, [1, 0], [1, 0], [0, 0], [3, -2])",
    ),
    ("[5, 11, 9]", "conv(pad(slice(conv(x, 18, 1), 0, 2, 9), [[1, 0], [2, 1], [0, 3]], constant_value=0.5), 4, 3)"),
    ("[300], sparse=true", "dense(splice(x * 0.5, tanh(dense(x, 7)), x / (2 + reduce_sum(embedding(x, 1)))), 9)"),
    ("[300], sparse=true, sequence=true", "embedding(sequence.reduce_sum(x - 2 * sequence.past_value(x)), 9)"),
    ("[4]", "times(one_hot(abs(x) * 400 - 9, 300), parameter([300, 5], init=uniform(1)))"),
    ("[9, 12, 11]", "conv(conv(x, 17, 1), 3, [2, 5], pad=true) * conv(tanh(x), 1, 3, pad=1)"),
    ("[8, 6, 9]", "conv(conv(x, 10, 1), 2, 3, pad=[0, 4])"),
    (
        "[8, 12, 12]",
        "dense(crop_automatic(x * x, conv(conv(x, 8, 1), 2, 4)), 3) + dense(crop_automatic(x, conv(x, 2, 12)), 3)",
    ),
    ("[8, 6, 6]", "crop_automatic(conv_transpose(max_pool(x, 6), 8, 12, strides=6), x)"),
    ("[7, 3, 4]", "conv_transpose(tanh(conv(conv(x, 5, 1), 19, [3, 4])), 6, [2, 3])"),
    ("[40], sequence=true", "sequence.reduce_max(convolution(parameter([21, 40, 3]), x, sequential=true))"),
    ("[5, 400]", "conv(conv(x, 33, 5, strides=3, pad=true), 7, 2)"),
    ("[3, 7, 8, 9]", "avg_pool(conv(conv(x, 10, 3, pad=true), 6, 2), 2)"),
    ("[19, 23, 21]", "p = x * parameter([19, 1, 1], init=1); max_pool(p, 3, 2, pad=true) + avg_pool(p, 2, pad=true)"),
    ("[72], sequence=true", "attention(attention(x, 4, causal=true), 3, memory=x)"),
    ("[40], sequence=true", "splice(lstm(x, 70), gru(x, 33, backward=true), rnn(x, 50))"),
    ("[900], sparse=true, sequence=true", "cross_entropy_with_softmax(dense(embedding(x, 65), 900), x)"),
];

fn text_of((input, case): &(&str, &str)) -> String {
    let (keys, result) = case.rsplit_once(';').unwrap_or(("", case));
    format!("x = input({input}); {keys}; y = {result}; loss = reduce_sum(sin(y)) * 0.1")
}

#[test]
fn large_shapes() {
    check_planning(LARGE.iter().map(text_of), &(0..21).map(|id| id * 2 + 1).collect::<Vec<_>>());
}

#[test]
fn one_large_image() {
    let cases = [
        ("[2, 61, 47]", "conv(conv(conv(x, 5, 1), 9, 5, pad=true), 6, [7, 2], dilation=[2, 1])"),
        ("[3, 130, 90]", "conv_transpose(conv(conv(x, 5, 1), 6, 4, strides=2), 3, 5, strides=2)"),
        ("[3, 5000]", "conv(conv(x, 5, 1), 6, 9, dilation=30)"),
        ("[3, 150, 101]", "avg_pool(max_pool(conv(x * parameter([3, 1, 1], init=2), 19, 5), 3, 2), 2)"),
        ("[9, 7, 7]", "conv(tanh(conv(x, 330, 3, pad=true)), 340, 2)"),
    ];
    check_planning(cases.iter().map(text_of), &[4]);
}

/// With enough rows, these run in bands: several for each share, and of unequal size.
const BANDED_VECTORS: &[(&str, &str)] = &[
    ("[70]", "h = dropout(gelu(dense(layer_norm(x), 150)), 0.2); dense(h, 33) * reduce_max(dense(h, 33), 'batch')"),
    ("[66]", "a = tanh(dense(x, 66)); b = a * sigmoid(dense(a, 66)); batch_norm(a + dense(splice(b, x), 66))"),
    ("[8, 9]", "times(x * parameter([9], init=1), transpose(tanh(x), [1, 0])) + parameter([8, 8])"),
    ("[90], sparse=true", "cross_entropy_with_softmax(dense(tanh(embedding(x, 65)), 90), x)"),
];
const BANDED_SEQUENCES: &[(&str, &str)] = &[
    (
        "[40], sequence=true",
        "m = positions(x, 99); h = m + attention(m, 2); sequence.reduce_sum(h + dense(tanh(dense(h, 80)), 40))",
    ),
    ("[40], sequence=true", "dense(tanh(dense(gru(dense(x, 70), 20), 64)) - sequence.first(dense(x, 64)), 9)"),
];
const BANDED_IMAGES: &[(&str, &str)] = &[
    ("[9, 17, 16]", "a = tanh(batch_norm(conv(x, 18, 3, pad=true))); a + batch_norm(conv(a, 18, 3, pad=true))"),
    ("[2, 20, 20]", "conv(max_pool(relu(conv(x, 20, 5, pad=true)), 3, 2), 7, 1)"),
    (
        "[12, 16, 18]",
        "conv_transpose(avg_pool(conv(tanh(conv(x, 20, 1)), 20, 3, groups=20, pad=true), 2), 3, 2, strides=2)",
    ),
];

#[test]
fn bands() {
    for (cases, samples) in [(BANDED_VECTORS, 4300), (BANDED_SEQUENCES, 90), (BANDED_IMAGES, 110)] {
        check_planning(cases.iter().map(text_of), &(0..samples).collect::<Vec<_>>());
    }
}

#[test]
fn large_tables_and_matrices_are_updated_as_on_the_portable_engine() {
    let cases = [
        ("[900], sparse=true, sequence=true", "dense(tanh(embedding(x, 65)), 300)"),
        ("[900], sparse=true", "e = parameter([900, 40]); times_transpose(tanh(times(x, e)), e)"),
        ("[9000], sparse=true", "embedding(x, 33)"),
        // Only the longer minibatches have twice as many words as these vocabularies.
        ("[450], sparse=true, sequence=true", "e = embedding(x, 17); splice(lstm(e, 9), e)"),
        ("[450], sparse=true, sequence=true", "e = parameter([450, 20]); times_transpose(times(x, e), e)"),
        ("[5], sparse=true, sequence=true", "embedding(x, 9)"),
        ("[3, 7], sparse=true, sequence=true", "times(x, parameter([7, 9]))"),
        ("[6], sequence=true", "gather(parameter([5, 9]), floor(abs(x) * 5))"),
    ];
    check_all(cases.iter().map(text_of), |text| {
        let trained = |engine: &Engine| -> tallow::diag::Result<Vec<f64>> {
            let network = try_network(text, DType::F32)?;
            let mut stepper = stepper(engine, &network, Rule::MomentumSgd { momentum: 0.5, unit_gain: true }, false)?;
            for first in [0, 30, 7] {
                step(&mut stepper, &(first..first + 40).collect::<Vec<_>>(), 0.1)?;
            }
            Ok(stored_values(&network))
        };
        let single = trained(&planned(1))?;
        ensure(trained(&planned(3))? == single, "three threads give other bits than one")?;
        gpus().iter().try_for_each(|gpu| -> Outcome { Ok(close(&trained(gpu)?, &single, 1e-4)?) })?;
        Ok(close(&single, &trained(&portable())?, 1e-4)?)
    });
}

#[test]
fn plain_sgd_updates_only_the_used_rows_of_a_table_that_serves_several_times() {
    const TABLE: usize = 90_000 * 8;
    let case = "e = parameter([90000, 8], init=uniform(1)); h = times(x * 0.5, e); \
                h * times(sequence.past_value(x), e) + tanh(times(sequence.reduce_sum(x), e))";
    let text = text_of(&("[90000], sparse=true, sequence=true", case));
    let trained = |rule: Rule| {
        let engine = Engine::new(Options { threads: Some(1), profile: true, ..Options::default() }).unwrap();
        let network = network(&text, DType::F32);
        let mut stepper = stepper(&engine, &network, rule, false).unwrap();
        (0..3).for_each(|_| drop(step(&mut stepper, &[3, 5, 2], 0.5).unwrap()));
        (stored_values(&network), stepper.profile().iter().map(|timing| timing.flops).sum::<f64>())
    };
    let (by_rows, whole) = (trained(Rule::Sgd), trained(Rule::MomentumSgd { momentum: 0.0, unit_gain: true }));
    close(&by_rows.0, &whole.0, 1e-6).unwrap();
    assert!(by_rows.1 < TABLE as f64 && whole.1 > TABLE as f64, "{} and {}", by_rows.1, whole.1);
}

#[test]
fn a_layer_behind_an_embedding_multiplies_each_repeated_word_once() {
    let engine = Engine::new(Options { threads: Some(1), profile: true, ..Options::default() }).unwrap();
    let operations = |sequences: usize| {
        let text = text_of(&("[20], sparse=true, sequence=true", "dense(embedding(x, 64), 64)"));
        let mut stepper = stepper(&engine, &network(&text, DType::F32), Rule::Sgd, false).unwrap();
        step(&mut stepper, &vec![30; sequences], 0.1).unwrap();
        stepper.profile().iter().map(|timing| timing.flops).sum::<f64>()
    };
    assert!(operations(10) < 2.0 * operations(1));
}

#[test]
fn an_evaluator_that_keeps_its_weights_packed_notices_each_change() {
    let engine = planned(2);
    check_all(cases::all().map(cases::text_of).chain(LARGE.iter().map(text_of)), |text| {
        let network = try_network(text, DType::F32)?;
        let mut evaluator = Evaluator::new(&engine, &network, &[], &names(&["y"]))?;
        let mut check = |ids: &[u64]| -> Result<(), Box<dyn std::error::Error>> {
            evaluator.start_pass()?;
            let evaluation = evaluator.evaluate(&minibatch(evaluator.inputs(), ids))?.ok_or("it has no result")?;
            Ok(close(&evaluation.outputs[0].stream.values.to_f64(), &predict(&engine, &network, ids)?, 0.0)?)
        };
        check(&[3])?;
        check(IDS)?;
        step(&mut stepper(&engine, &network, Rule::Sgd, false)?, IDS, 0.01)?;
        check(IDS)?;
        if let Some(last) = network.parameters().last() {
            set_values(last, &Vec::from_iter(values(last).iter().map(|value| value * 0.5)));
        }
        check(IDS)
    });
}

#[test]
fn a_plan_serves_minibatches_of_changing_sizes() {
    let engines = [portable(), gpus().pop().unwrap_or(planned(2))];
    check_all(cases::SEQUENCES.iter().chain(cases::RECURRENCES), |case| {
        let trained = |engine: &Engine| -> tallow::diag::Result<Vec<f64>> {
            let network = try_network(&cases::text_of(case), DType::F32)?;
            let mut stepper = stepper(engine, &network, Rule::Sgd, false)?;
            for ids in [&[2][..], &[8, 0, 3, 7, 7], &[1, 4], &[0], &[3]] {
                step(&mut stepper, ids, 0.02)?;
            }
            Ok(stored_values(&network))
        };
        Ok(close(&trained(&engines[1])?, &trained(&engines[0])?, 1e-4)?)
    });
}
