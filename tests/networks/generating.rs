//! Generating with caches, against running the whole prefix again and against the scores that training would see.

use tallow::data::Preprocessing;
use tallow::diag::Result;
use tallow::dtype::DType;
use tallow::engine::{Engine, Evaluator, class_stream};
use tallow::generate::{Fed, Passage, Scoring, Settings, Writing};
use tallow::minibatch::Minibatch;
use tallow::network::Network;

use crate::support::{check_all, ensure, gpus, minibatch, names, network, planned, portable};

const CLASSES: usize = 7;
const PRELUDE: &str = "x = input([7], sparse=true, sequence=true); e = embedding(x, 8, init=normal(1)); \
                       s = input([5], sparse=true, sequence='source'); m = lstm(embedding(s, 8, init=normal(1)), 8, backward=true)";

/// Each defines `h`, from which the scores follow.
const CAUSAL: &[&str] = &[
    "h = gru(lstm(e, 6), 5)",
    "h = optimized_rnnstack(e, parameter([13, 12], init=normal(0.5)), 3, 1) + reduce_sum(rnn(e, 2))",
    "h = tanh(dense(e, 4) + dense(sequence.past_value(h, 0.5), 4)) + dense(sequence.past_value(e, time_step=3), 4)",
    "a = attention(positions(e, 64, init=normal(1)), 2, causal=true); h = attention(layer_norm(a + e), 4, causal=true)",
    "a = e + attention(e, 2, causal=true, rotary=true); h = lstm(attention(a, 1, causal=true, rotary=100), 4)",
    "a = attention(e, 2, causal=true); h = times(a + attention(a, 4, memory=m, rotary=true), transpose(e.E, [1, 0]))",
    "h = attention(lstm(sequence.past_value(e), 8), 2, memory=m) + attention(sequence.past_value(e), 2, causal=true)",
    "p = embedding(sequence.past_value(x), 8); h = tanh(p + sequence.past_value(h * e + attention(e, 1, causal=true)))",
    "q = sequence.past_value(h, sequence.first(m)); h = tanh(dense(splice(e, attention(q, 2, memory=m)), 8))",
    "h = sequence.past_value(e, m, time_step=2) + sequence.first(e) + sequence.is_first(e)",
    "h = splice(sequence.last(lstm(e, 4)), sequence.reduce_sum(e) / 9, sequence.slice(e, -2, -1))",
    "h = splice(sequence.reduce_max(e - 3), sequence.reduce_max(gru(e, 3)))",
    "h = lstm(positions(embedding(sequence.slice(x, 0, -1), 8), 64), 5)",
    "w = input([3], sequence=true); h = splice(lstm(w, 4, backward=true), gru(sequence.past_value(e), 4))",
    "c = input([3]); h = gru(e + random.normal_like(e) + dense(c, 8), 4)",
];

fn with_scores(body: &str, dtype: DType) -> Network {
    network(&format!("{PRELUDE}; {body}; y = dense(h, {CLASSES}, init=normal(1))"), dtype)
}

/// After prompts and sources of several lengths.
fn generate(engine: &Engine, network: &Network, settings: &Settings, ids: &[u64]) -> Result<Vec<Passage>> {
    let writing = Writing::new(engine, network, &Preprocessing::default(), "y", settings)?;
    let inputs = network.inputs();
    writing.after_data(Fed { inputs: &inputs, minibatch: &minibatch(&inputs, ids) }, &mut drop)
}

fn same(cached: &[Passage], again: &[Passage]) -> Result<(), Box<dyn std::error::Error>> {
    let agree =
        |(a, b): (&Passage, &Passage)| a.tokens == b.tokens && (a.log_probability - b.log_probability).abs() < 2e-3;
    ensure(cached.len() == again.len() && cached.iter().zip(again).all(agree), format!("{cached:?}\n{again:?}"))
}

#[test]
fn caches_give_the_tokens_of_running_the_whole_prefix_again() {
    let long = Settings { length: Some(19), ..Settings::default() };
    let ways = [
        long.clone(),
        Settings { temperature: Some(1.5), top_k: Some(5), count: Some(2), stop: Some(names(&["3"])), ..long.clone() },
        Settings { beam: Some(3), count: Some(3), ..long.clone() },
        Settings { beam: Some(4), count: Some(2), length_penalty: Some(1.0), stop: Some(names(&["2"])), ..long },
    ];
    check_all(CAUSAL.iter().copied(), |body| {
        let (network, precise) = (with_scores(body, DType::F32), with_scores(body, DType::F64));
        let both = |engine: &Engine, network: &Network, way: &Settings| {
            let again = generate(engine, network, &Settings { cache: Some(false), ..way.clone() }, &[6, 1, 18])?;
            same(&generate(engine, network, way, &[6, 1, 18])?, &again)
        };
        ways.iter().try_for_each(|way| both(&planned(2), &network, way))?;
        gpus().iter().try_for_each(|gpu| both(gpu, &network, &ways[2]))?;
        both(&portable(), &precise, &Settings { length: Some(4), ..ways[2].clone() })
    });
}

#[test]
fn a_full_context_begins_again_from_its_last_half() {
    let way = Settings { length: Some(30), context: Some(6), beam: Some(2), ..Settings::default() };
    check_all([CAUSAL[3], CAUSAL[4], CAUSAL[7]], |body| {
        let network = with_scores(body, DType::F32);
        let [cached, again, unlimited] =
            [way.clone(), Settings { cache: Some(false), ..way.clone() }, Settings { context: None, ..way.clone() }]
                .map(|way| generate(&planned(1), &network, &way, &[2, 9]));
        let cached = cached?;
        ensure(cached[0].tokens.len() == 30 && same(&cached, &unlimited?).is_err(), "the context changes nothing")?;
        same(&cached, &again?)
    });
}

#[test]
fn a_sequence_does_not_depend_on_its_company() {
    let (network, engine) = (with_scores(CAUSAL[5], DType::F32), planned(1));
    let way = Settings { length: Some(8), count: Some(2), stop: Some(names(&["0"])), ..Settings::default() };
    let together = generate(&engine, &network, &way, &[4, 7, 2]).unwrap();
    same(&together[2..4], &generate(&engine, &network, &way, &[7]).unwrap()).unwrap();
    assert_ne!(together, generate(&engine, &network, &Settings { seed: Some(1), ..way }, &[4, 7, 2]).unwrap());
}

#[test]
fn probabilities_and_their_logarithms_serve_as_logits_do() {
    let way = Settings { length: Some(8), temperature: Some(0.8), ..Settings::default() };
    let passages = |y: &str| {
        let network = network(&format!("{PRELUDE}; z = dense(gru(e, 4), 7, init=normal(2)); y = {y}"), DType::F32);
        generate(&planned(1), &network, &way, &[3, 2])
    };
    check_all(["softmax(z)", "reshape(softmax(z), [1, 7])", "log_softmax(z)"], |y| {
        same(&passages(y)?, &passages("z")?)
    });
}

#[test]
fn a_wide_beam_finds_the_sequences_that_training_would_score_highest() {
    for (body, skipped) in [(CAUSAL[4], 1), (CAUSAL[7], 0)] {
        let (network, engine) = (with_scores(body, DType::F32), planned(1));
        let all: Vec<Vec<u32>> = (0..343).map(|number| vec![5, number / 49, number / 7 % 7, number % 7]).collect();
        let mut evaluator = Evaluator::new(&engine, &network, &[], &names(&["y"])).unwrap();
        let streams = vec![class_stream(&evaluator.inputs()[0], &all)];
        let minibatch = Minibatch { streams, ids: vec![0; 343], draws: vec![0; 343], continues: Vec::new() };
        let scores = evaluator.evaluate(&minibatch).unwrap().unwrap().outputs[0].stream.values.to_f64();
        let log_probability = |(tokens, scores): (&Vec<u32>, &[f64])| {
            let steps = scores.chunks(CLASSES).skip(1 - skipped).zip(&tokens[1..]);
            steps
                .map(|(own, &token)| own[token as usize] - own.iter().map(|it| it.exp()).sum::<f64>().ln())
                .sum::<f64>()
        };
        let mut ranked: Vec<_> = all.iter().zip(scores.chunks(4 * CLASSES)).map(log_probability).zip(&all).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

        let way =
            Settings { prompts: names(&["5"]), length: Some(3), beam: Some(49), count: Some(5), ..Settings::default() };
        let writing = Writing::new(&engine, &network, &Preprocessing::default(), "y", &way).unwrap();
        let found = writing.after_texts(&mut drop).unwrap();
        assert_eq!(found.len(), 5);
        for (found, (log_probability, tokens)) in found.iter().zip(ranked) {
            assert!(found.tokens == tokens[1..] && (found.log_probability - log_probability).abs() < 1e-4, "{found:?}");
        }
    }
}

#[test]
fn a_network_that_cannot_generate_is_refused_by_its_node() {
    let cases = [
        ("bad = lstm(e, 4, backward=true); h = tanh(bad)", "`bad` looks ahead"),
        ("bad = sequence.future_value(e); h = e + bad", "`bad` looks ahead"),
        ("bad = attention(e, 2); h = lstm(bad, 3)", "lacks `causal=true`"),
        ("bad = sequence.last(e); h = e + tanh(bad)", "`bad` looks ahead"),
        ("bad = sequence.is_last(e); h = e * bad", "`bad` looks ahead"),
        ("bad = reduce_mean(e, axis='all'); h = e - bad", "`bad` looks ahead"),
        ("bad = sequence.reduce_max(e); h = e + bad", "`bad` looks ahead"),
        (
            "bad = sequence.gather(e, greater(reduce_sum(e), 0)); h = sequence.last(bad)",
            "`bad` works on whole sequences",
        ),
        ("bad = sequence.softmax(dense(e, 1)); h = sequence.reduce_sum(e * bad)", "`bad` works on whole sequences"),
        ("h = m", "nothing can be fed back"),
        ("z = input([7], sequence=true); h = e + dense(z, 8)", "any of `x`"),
    ];
    check_all(cases, |&(body, expected)| {
        let refusal = generate(&planned(1), &with_scores(body, DType::F32), &Settings::default(), &[2]);
        let message = refusal.err().ok_or("it generates")?.to_string();
        ensure(message.contains(expected), message)
    });
    let uncached = Settings { cache: Some(false), length: Some(3), ..Settings::default() };
    let generates = |at: usize| generate(&planned(1), &with_scores(cases[at].0, DType::F32), &uncached, &[2]).is_ok();
    assert!(generates(7) && generates(8) && !generates(0) && !generates(6));
}

pub const DECODED: [&str; 3] = [
    "word_error_rate(y, t, input='x')",
    "token_error_rate(y, t, input='x', beam=2)",
    "sequence_error_rate(y, t, input='x', given=1)",
];

#[test]
fn decoded_sequences_are_right_exactly_where_the_network_copies_their_target() {
    check_all(DECODED.iter().flat_map(|metric| [(metric, 9), (metric, -9)]), |&(metric, gain)| {
        let body = format!(
            "t = input([7], sequence=true); y = {gain} * t + dense(sequence.past_value(e), 7, init=0); rate = {metric}"
        );
        let network = network(&format!("{PRELUDE}; {body}"), DType::F32);
        let (criteria, inputs) = (names(&["rate"]), network.inputs_of(&names(&["rate"]))?);
        let minibatch = minibatch(&inputs, &[3, 5]);
        let mut totals =
            Evaluator::new(&planned(1), &network, &criteria, &[])?.evaluate(&minibatch)?.ok_or("none")?.totals;
        let mut scoring = Scoring::new(&planned(1), &network, &criteria, &Preprocessing::default())?;
        scoring.add(Fed { inputs: &inputs, minibatch: &minibatch }, None, &mut totals)?;
        let rate = totals.remove(0).evidence.and_then(|evidence| evidence.value().ok());
        ensure(rate.is_some_and(|rate| if gain > 0 { rate == 0.0 } else { rate > 0.5 }), format!("{rate:?}"))
    });
}
