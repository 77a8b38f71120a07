//! Mistakes in an experiment file: each is named, with its line and what to try.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tallow::diag::Source;
use tallow::experiment::{InputSizes, check};

use crate::fixture::{EXPERIMENT, Fixture};

#[test]
fn each_mistake_is_explained() {
    let cases: &[(&str, &[&str])] = &[
        ("training.epoch=3", &["unknown key `training.epoch`", "`epochs`"]),
        ("training.epochs=many", &["`training.epochs` must be a whole number"]),
        ("training.minibatch=[8, 0]", &["1 or more, not 0"]),
        ("training.minibatch={ sequence = 2 }", &["`sequences`"]),
        ("training.loss=los", &["no node `los`", "`loss`"]),
        ("training.keep_best=validation.eror", &["`validation.error`"]),
        ("training.keep_best=test.error", &["must not look at the test data"]),
        ("training.early_stopping={ metric = 'validation.loss' }", &["`patience`"]),
        ("training.maximize=['eror']", &["`error`"]),
        ("dtype=f8", &["`f16`"]),
        ("learner.kind=adan", &["`adam`"]),
        ("learner.lr=0.1", &["`learning_rate`"]),
        ("learner.weight_decay=0.1", &["would ignore `weight_decay`", "`adamw`", "`l2`"]),
        ("learner.momentum=1", &["below 1"]),
        ("learner.learning_rate=[0.1, -1]", &["0 or more, not -1"]),
        ("learner.clip_by=norm", &["set `clip`"]),
        ("learner.kind=rmsprop", &["needs the key `gamma`", "needs the key `min`"]),
        ("learner.schedule={ kind = 'step' }", &["`every`"]),
        ("learner.schedule={ kind = 'cosine', warmup = 9, steps = 5 }", &["9 steps of the warm-up"]),
        ("learner.freeze=hiden.W", &["matches no parameter", "`hidden.W`"]),
        ("learner.groups.deep={ rank = 4 }", &["no parameter is left"]),
        ("learner.groups.plain={ rank = 1, kind = 'sgd', momentum = 0.5 }", &["`sgd` would ignore `momentum`"]),
        ("expect.\"test.accuracy\"={ min = 0.9 }", &["no value `test.accuracy`"]),
        ("expect.\"test.error\"=0.1", &["{ max = "]),
        ("base=absent.safetensors", &["absent.safetensors"]),
    ];
    let fixture = Fixture::new();
    for (setting, parts) in cases {
        let output = fixture.expect(2, "check .", &[setting]);
        output.says(parts);
        output.says(&["experiment.toml:"]);
    }
}

#[test]
fn independent_mistakes_come_together_in_the_order_of_the_file() {
    let text = EXPERIMENT.replace("tanh", "tahn").replace("\"adam\"", "\"adan\"").replace("minibatch", "minibach");
    let found = check(
        &Source::new("experiment.toml", text.replace("[\"error\"]", "[\"eror\"]")),
        Path::new("."),
        &InputSizes::new(),
    );
    let lines: Vec<_> = found.diagnostics.iter().map(|one| one.place.as_ref().and_then(|place| place.line())).collect();
    assert_eq!(lines, [6, 17, 22, 23].map(Some), "{:?}", found.diagnostics);
}

#[test]
fn a_file_saved_on_windows_trains_the_same_or_names_the_cause() {
    let fixture = Fixture::new();
    fixture.train("plain", &["training.epochs=2"]);
    fixture.write("experiment.toml", format!("\u{feff}{}", EXPERIMENT.replace('\n', "\r\n")));
    fixture.train("windows", &["training.epochs=2"]);
    assert_eq!(fixture.reports("windows"), fixture.reports("plain"));

    let utf16: Vec<u8> = format!("\u{feff}{EXPERIMENT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fixture.write("experiment.toml", utf16);
    fixture.expect(2, "check .", &[]).says(&["UTF-8"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_edit_gives_either_an_experiment_or_mistakes(at in 0..EXPERIMENT.len(), cut in 0..12usize, typed in "[ -~é\n]{0,4}") {
        let mut text = EXPERIMENT.to_owned();
        text.replace_range(at..(at + cut).min(text.len()), &typed);
        let found = check(&Source::new("experiment.toml", text), Path::new("."), &InputSizes::new());
        prop_assert_eq!(found.checked.is_some(), found.diagnostics.is_empty());
        prop_assert!(found.diagnostics.iter().all(|one| one.render(tallow::diag::Severity::Error, false).contains("experiment.toml")));
    }
}

#[test]
fn a_path_is_taken_for_what_it_is() {
    let fixture = Fixture::new();
    fixture.write("E.TOML", EXPERIMENT);
    assert_eq!(fixture.expect(0, "predict E.TOML", &[]).stdout, fixture.expect(0, "predict .", &[]).stdout);
    fixture.train("run", &[]);
    fixture.expect(2, "train run", &[]).says(&["tallow resume run"]);
    fixture.expect(2, "train .", &["training.init=run"]).says(&["`model.safetensors`"]);
    fixture.expect(2, "train train.ctf", &[]).says(&["--data train.ctf"]);
}
