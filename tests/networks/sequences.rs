//! Sequences do not disturb each other, and can be cut without changing their results.

use tallow::dtype::DType;
use tallow::engine::{Evaluator, Stepper};
use tallow::learn::Rule;
use tallow::minibatch::Minibatch;
use tallow::network::Variable;

use crate::cases::{self, RECURRENCES, SEQUENCES, STATIC, WINDOWS};
use crate::support::*;

#[test]
fn a_batch_gives_what_each_sequence_gives_alone() {
    let (engine, ids) = (planned(1), [3, 0, 1, 6, 4]);
    check_all([STATIC, WINDOWS, SEQUENCES, RECURRENCES].concat(), |case| {
        let network = try_network(&cases::text_of(case), DType::F32)?;
        let alone = ids.iter().map(|&id| predict(&engine, &network, &[id])).collect::<Result<Vec<_>, _>>()?;
        Ok(close(&predict(&engine, &network, &ids)?, &alone.concat(), 1e-5)?)
    });
}

const CARRYING: &[&str] = &[
    "lstm(gru(s, 3), 2)",
    "h = tanh(dense(s, 2) + dense(sequence.past_value(h, parameter([2])), 2)); h",
    "sequence.past_value(s, 0.5, 3) * smoothed(s)",
];

/// The sequences 7, 3 and 4 in windows of two steps. They change places, and one begins late.
fn windows(inputs: &[Variable]) -> Vec<Minibatch> {
    let window = |parts: &[(u64, u32, Option<u32>)]| Minibatch {
        continues: parts.iter().map(|part| part.2).collect(),
        ..pieces(inputs, &parts.iter().map(|&(id, start, _)| (id, start..start + 2)).collect::<Vec<_>>())
    };
    vec![
        window(&[(7, 0, None), (3, 0, None)]),
        window(&[(3, 2, Some(1)), (4, 0, None), (7, 2, Some(0))]),
        window(&[(7, 4, Some(2)), (4, 2, Some(1))]),
        window(&[(7, 6, Some(0))]),
    ]
}

#[test]
fn truncated_windows_give_the_whole_sequences_outputs() {
    check_all(CARRYING.iter().flat_map(|case| [(case, true), (case, false)]), |&(case, is_portable)| {
        let engine = if is_portable { portable() } else { planned(1) };
        let network = try_network(&cases::text_of(case), DType::F32)?;
        let mut evaluator = Evaluator::new(&engine, &network, &[], &names(&["y"]))?;
        let mut steps = Vec::new();
        for window in windows(evaluator.inputs()) {
            let y = evaluator.evaluate(&window)?.unwrap().outputs.remove(0);
            let owners = window.ids.iter().zip(&y.stream.lengths).flat_map(|(&id, &length)| vec![id; length as usize]);
            steps.extend(owners.zip(y.stream.values.to_f64().chunks(y.shape[0]).map(<[f64]>::to_vec)));
        }
        steps.sort_by_key(|step| step.0);
        let joined: Vec<f64> = steps.into_iter().flat_map(|step| step.1).collect();
        Ok(close(&joined, &predict(&engine, &network, &[3, 4, 7])?, 1e-5)?)
    });
}

#[test]
fn carried_state_survives_saving_and_restoring() {
    let (engine, rule) = (planned(1), Rule::MomentumSgd { momentum: 0.9, unit_gain: true });
    check_all(CARRYING, |case| {
        let trained = |resumes: bool| -> tallow::diag::Result<Vec<f64>> {
            let network = try_network(&cases::text_of(case), DType::F32)?;
            let mut current: Stepper = stepper(&engine, &network, rule, false)?;
            for window in windows(current.inputs()) {
                current.step(&window, &[0.5])?;
                if resumes {
                    let state = current.state()?.to_bytes()?;
                    current = stepper(&engine, &network, rule, false)?;
                    current.restore(&state)?;
                }
            }
            Ok(stored_values(&network))
        };
        ensure(trained(true)? == trained(false)?, "the resumed parameters differ")
    });
}

#[test]
fn attention_inside_a_recurrence_is_the_same_attention() {
    check_all([true, false], |causal| {
        let text = |query: &str| {
            let attention = format!("attention({query}, 2, {causal}, memory)");
            format!("x = input([4], sequence='other'); memory = input([4], sequence=true); y = {attention}")
        };
        let predicted = |query: &str| predict(&planned(1), &network(&text(query), DType::F32), &[3, 0, 5, 1]);
        Ok(close(&predicted("x + 0 * sequence.past_value(y)")?, &predicted("x")?, 1e-5)?)
    });
}

/// Were anything of the vocabulary's size made for each of the 4,950 steps, it would take 20 GB.
#[test]
fn a_vocabulary_of_a_million_is_never_made_dense() {
    let text =
        "word = input([1000000], sparse=true, sequence=true); e = embedding(sequence.past_value(word), 2, init=0.1);
        W = parameter([1000000, 2], init=0.1); b = parameter([1000000, 1], init=-14);
        loss = nce_loss(W, b, e, word, constant(1, [1000000]), 8)";
    let (network, ids): (_, Vec<u64>) = (network(text, DType::F32), (1..100).collect());
    let mut stepper = stepper(&planned(1), &network, Rule::Sgd, false).unwrap();
    let [first, second] = [0; 2].map(|_| step(&mut stepper, &ids, 1.0).unwrap().sum);
    assert!(second < first, "{second} is not below {first}");
}
