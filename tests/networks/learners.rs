//! Learners against known values, accumulation, and half precision.

use tallow::dtype::DType;
use tallow::learn::{Clip, Rule, Settings};

use crate::support::*;

const ADAM: Rule = Rule::Adam { momentum: 0.9, variance_momentum: 0.99, unit_gain: true, epsilon: 1e-8 };

/// Where three steps at the rate 0.1 down `p²` lead from `[1, -2]`: in CNTK 2.7, and for AdamW by its formula.
#[test]
fn each_learner_takes_its_known_steps() {
    let (momentum, variance_momentum, unit_gain, epsilon) = (0.9, 0.99, true, 1e-8);
    let rmsprop = Rule::Rmsprop { gamma: 0.9, inc: 1.2, dec: 0.7, max: 10.0, min: 0.01, need_ave_multiplier: false };
    let cases: [(Settings, [f64; 2]); 11] = [
        (Rule::Sgd.into(), [0.512, -1.024]),
        (Rule::MomentumSgd { momentum, unit_gain }.into(), [0.889712, -1.779424]),
        (Rule::Nesterov { momentum, unit_gain: false }.into(), [-0.108352, 0.216704]),
        (Rule::Adagrad { need_ave_multiplier: true }.into(), [0.3856685, -1.3264615]),
        (rmsprop.into(), [0.9949115, -1.9949077]),
        (Rule::FsAdagrad { momentum, variance_momentum, unit_gain }.into(), [0.9441568, -1.9440276]),
        (ADAM.into(), [0.7014972, -1.7005803]),
        (Rule::Adamax { momentum, variance_momentum, unit_gain, epsilon }.into(), [0.7130321, -1.7050458]),
        (Rule::AdamW { momentum, variance_momentum, epsilon, weight_decay: 0.1 }.into(), [0.6750032, -1.6443169]),
        (Rule::Adadelta { rho: 0.95, epsilon: 0.01 }.into(), [0.8709515, -1.8668377]),
        (Settings { l1: 0.5, l2: 0.2, clip: Some(Clip::Element(1.5)), ..Rule::Sgd.into() }, [0.390232, -1.294304]),
    ];
    check_all(cases, |(settings, expected)| {
        [portable(), planned(1)].iter().try_for_each(|engine| {
            let network = network("x = input([1]); p = parameter(init=[1, -2]); loss = p * p + 0 * x", DType::F32);
            let mut stepper = stepper(engine, &network, *settings, false)?;
            (0..3).try_for_each(|_| step(&mut stepper, &[1], 0.1).map(drop))?;
            Ok(close(&stored_values(&network), expected, 1e-6)?)
        })
    });
}

const TAGGER: &str = "word = input([5], sparse=true, sequence=true); h = lstm(dropout(embedding(word, 8), 0.2), 8);
    y = dense(h, 5); loss = cross_entropy_with_softmax(y, word)";

#[test]
fn accumulated_minibatches_make_the_update_of_one_large_one() {
    let clipped = Settings { clip: Some(Clip::GlobalNorm(0.1)), l2: 0.01, ..ADAM.into() };
    let scaled = Settings { reference_minibatch: Some(4), ..Rule::Nesterov { momentum: 0.9, unit_gain: true }.into() };
    check_all([Rule::Sgd.into(), clipped, scaled], |&settings| {
        let (whole, parts) = (network(TAGGER, DType::F32), network(TAGGER, DType::F32));
        let mut at_once = stepper(&planned(1), &whole, settings, false)?;
        let mut in_parts = stepper(&planned(1), &parts, settings, true)?;
        for _ in 0..3 {
            step(&mut at_once, &[3, 1, 5, 9], 0.01)?;
            in_parts.accumulate(&minibatch(in_parts.inputs(), &[3]))?;
            in_parts.accumulate(&minibatch(in_parts.inputs(), &[1, 5]))?;
            step(&mut in_parts, &[9], 0.01)?;
        }
        Ok(close(&stored_values(&parts), &stored_values(&whole), 1e-5)?)
    });
}

#[test]
fn half_precision_trains_like_single_but_not_the_same() {
    let final_loss = |dtype: DType| {
        let mut stepper = stepper(&planned(1), &network(TAGGER, dtype), ADAM, false).unwrap();
        (0..40).fold(0.0, |_, _| step(&mut stepper, &[13, 21, 15], 0.05).unwrap().mean().unwrap())
    };
    let single = final_loss(DType::F32);
    for half in [DType::Bf16, DType::F16].map(final_loss) {
        assert!(half < 0.1 && half != single && (half / single - 1.0).abs() < 0.2, "{half} beside {single}");
    }
}

#[test]
fn an_overflow_in_f16_skips_steps_until_the_loss_scale_fits() {
    for engine in [portable(), planned(1)] {
        let network = network("x = input([2]); loss = 200 * dense(x, 1)", DType::F16);
        let (start, mut stepper) = (stored_values(&network), stepper(&engine, &network, ADAM, false).unwrap());
        let moved = [0; 3].map(|_| step(&mut stepper, &[1], 0.1).map(|_| stored_values(&network) != start).unwrap());
        // The largest f16 is 65,504: 200 times 1024 and 512 are beyond it.
        assert_eq!(moved, [false, false, true]);
        assert!(stored_values(&network).iter().all(|value| value.is_finite()));
    }
}
