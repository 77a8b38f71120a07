//! Metrics over a whole pass, in runs. `tests/metrics/check.py` holds their values against scikit-learn's.

use serde_json::json;
use tallow::train::{Phase, Scope};

use crate::fixture::{EXPERIMENT, Fixture};
use crate::workers::{BLOCKS, assert_alike, assert_same};

/// One of each kind of evidence.
pub const MEASURED: [&str; 5] = [
    "network.area='roc_auc(logits, label)'",
    "network.f1='f1(logits, label)'",
    "network.fit='r2(softmax(logits), label)'",
    "network.doubt='perplexity(loss)'",
    "training.metrics=['area', 'f1', 'fit', 'doubt']",
];

fn measured<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    [&MEASURED, settings].concat()
}

#[test]
fn they_know_which_way_is_better_and_a_saved_model_has_them() {
    let fixture = Fixture::new();
    let watched =
        ["training.keep_best=validation.area", "training.early_stopping={ metric = 'validation.area', patience = 2 }"];
    fixture.train("run", &measured(&[&watched[..], &["training.epochs=99"]].concat()));
    let (record, curve) = (fixture.record("run"), fixture.curve("run", Phase::Validation, Scope::Summary));
    let areas = Vec::from_iter(curve.iter().filter_map(|report| report.metrics.get("area")));
    let highest = areas.iter().copied().fold(0.0, f64::max);
    assert!(areas[0] < highest && areas[areas.len() - 3] == highest, "{areas:?}");
    assert_eq!(record["maximize"], json!(["area", "f1", "fit"]));

    let evaluated = fixture.expect(0, "eval run/best.safetensors --data validation.ctf --json", &[]).json_lines();
    assert_eq!(evaluated[0]["metrics"]["area"], highest);
    fixture
        .expect(3, "train . --out gated", &measured(&["expect.test.doubt={ max = 1 }"]))
        .says(&["`test.doubt` is 1."]);
}

#[test]
fn a_sweep_and_a_gate_prefer_the_higher_area() {
    let fixture = Fixture::new();
    let sweep = "[sweep]\nspace.learner.learning_rate = [1e-9, 0.05]";
    fixture.write("experiment.toml", format!("{}\n{sweep}", EXPERIMENT.replace("input([3])", "input()")));
    let ranking = fixture.expect(0, "sweep . --out grid --json", &MEASURED).json_lines();
    assert_eq!(ranking[0]["rows"][0]["learner.learning_rate"], 0.05);
    fixture.expect(3, "compare grid/trial-1 --baseline grid/trial-2 --metric test.area", &[]);
    fixture.expect(0, "compare grid/trial-2 --baseline grid/trial-1 --metric test.area", &[]);
}

#[test]
fn workers_and_a_resume_in_mid_epoch_change_no_curve() {
    let fixture = Fixture::new();
    let settings = measured(&["training.epochs=2", "training.report_every=3", "training.checkpoint_every=1"]);
    fixture.train("one", &settings);
    fixture.train("five --workers 5", &settings);
    assert_alike(&fixture, "five", "one");
    fixture.train("blocks --workers 2", &[&settings, BLOCKS].concat());
    for report in fixture.curve("blocks", Phase::Train, Scope::Summary) {
        assert!((report.metrics.get("doubt").unwrap().ln() - report.metrics.get("loss").unwrap()).abs() < 1e-5);
    }
    for (run, workers) in [("one", 1), ("five", 5), ("blocks", 2)] {
        fixture.expect(0, &format!("fork {run} --at 5 --out {run}-again --workers {workers}"), &[]);
        assert_same(&fixture, &format!("{run}-again"), run);
    }
}

#[test]
fn one_class_alone_gives_no_area_and_one_warning() {
    let fixture = Fixture::new();
    fixture.write("validation.ctf", "|x 1 0 |label 1 0 0\n|x 0 1 |label 1 0 0\n");
    let settings = measured(&["training.minibatch=1", "training.epochs=2", "expect.validation.area={ min = 0 }"]);
    let output = fixture.expect(3, "train . --out run", &settings);
    let warning = "`area` has no value on the validation data: the targets are all of one class";
    assert_eq!(output.stderr.matches(warning).count(), 1, "{}", output.stderr);
    assert!(
        fixture
            .curve("run", Phase::Train, Scope::Update)
            .iter()
            .all(|report| report.metrics.get("area").is_some_and(f64::is_nan))
    );
    let evaluated = fixture.expect(0, "eval run --reader validation --json", &[]);
    evaluated.says(&[warning]);
    assert_eq!(evaluated.json_lines()[0]["metrics"]["area"], "NaN");
}

#[test]
fn what_would_give_a_wrong_number_gives_none() {
    let fixture = Fixture::new();
    for (call, reason) in [
        ("f1(logits, 1 - label)", "`multilabel=true`"),
        ("roc_auc(logits, 1 - label)", "`multilabel=true`"),
        ("f1(reduce_sum(logits), argmax(label))", "none of the output's classes"),
        ("mean_iou(logits + log([1, -1, 1]), label)", "not a number"),
        ("recall(log(reduce_sum(x)), slice(label, 0, 0, 1))", "not a number"),
        ("roc_auc(logits + log([1, -1, 1]), label)", "not a number"),
    ] {
        fixture.write("experiment.toml", EXPERIMENT.replace("classification_error(logits, label)", call));
        let output = fixture.expect(0, "eval . --json", &[]);
        output.says(&[reason]);
        assert_eq!(output.json_lines()[0]["metrics"]["error"], "NaN", "{call}");
    }
}

#[test]
fn training_names_the_positive_class_and_a_forgotten_metric() {
    let fixture = Fixture::empty();
    fixture.write("data.csv", "x,label\n1,stayed\n2,churned\n3,stayed\n");
    let text = EXPERIMENT.replace("([2])", "([1])").replace("([3])", "([2])").replace("hidden, 3", "hidden, 2");
    fixture.write("experiment.toml", text.replace("classification_error(", "f1(logits, label)\"\narea = \"roc_auc("));
    let output = fixture.train("run", &["readers={ train.path = 'data.csv' }"]);
    output.says(&["The positive class of `error` is `stayed`", "the metric `area` is not reported"]);
}

#[test]
fn misuse_is_named() {
    let fixture = Fixture::new();
    for (setting, message) in [
        ("network.error='1 - f1(logits, label)'", "nothing can be computed from it"),
        ("network.loss='rmse(logits, label)'", "cannot be the loss"),
        ("network.error='AUROC(logits, label)'", "here it is `roc_auc`"),
        ("network.loss='cross_entropy_with_softmax(logits, label, weight=2)'", "`cross_entropy` has it"),
        ("network.loss='reduce_sum(logits, dim=1)'", "`axis` here, which does not count the batch"),
        ("network.loss='reduce_sum(dropout(logits, p=0.1))'", "`rate` here"),
        ("training.keep_best='auc'", "one of `training.metrics`"),
        ("network.error='f1(logits, x)'", "the target has [2]"),
        ("network.error='f1(logits, label, threshold=0.3)'", "`positive=1`"),
        ("network.error='roc_auc(logits, label, positive=3)'", "from 0 to 2"),
        ("network.error='perplexity(logits)'", "`perplexity(scores, target)`"),
    ] {
        fixture.expect(2, "train . --out run", &[setting]).says(&[message]);
    }
}

#[test]
fn a_layer_may_have_the_name_of_a_metric() {
    let fixture = Fixture::new();
    fixture.write("experiment.toml", EXPERIMENT.replace("hidden", "f1"));
    assert!(fixture.expect(0, "predict . --json", &[]).json_lines()[0].get("logits").is_some());
}

/// The value of `expression` over the fixture's test data, evaluated in minibatches of `size`.
fn value_of(fixture: &Fixture, expression: &str, size: usize) -> f64 {
    let text = EXPERIMENT.replace("[readers]", &format!("asked = \"{expression}\"\n[readers]"));
    let text = text.replace("[\"error\"]", "[\"asked\"]").replace("minibatch = 8", &format!("minibatch = {size}"));
    fixture.write("experiment.toml", text);
    fixture.expect(0, "eval . --json", &[]).json_lines()[0]["metrics"]["asked"].as_f64().unwrap()
}

#[test]
fn other_ways_to_write_a_metric_give_its_value() {
    let fixture = Fixture::new();
    let (score, target) = ("slice(x, 0, 0, 1)", "slice(label, 0, 0, 1)");
    let (weighted, negative) =
        ("cross_entropy(logits, label, weight=[1, 5, 2], ignore_index=0)", "cross_entropy(logits - 9, 0 * label)");
    for (written, size, plain) in [
        (&*format!("precision(greater({score}, 0), {target})"), 8, &*format!("precision({score}, {target})")),
        (&format!("precision(round(sigmoid({score})), {target})"), 8, &format!("precision({score}, {target})")),
        (&format!("roc_auc(splice(0 * {score}, 9000 * {score}), {target})"), 8, &format!("roc_auc({score}, {target})")),
        (weighted, 1, weighted),
        (negative, 8, "0 * loss"),
    ] {
        let (found, wanted) = (value_of(&fixture, written, size), value_of(&fixture, plain, 99));
        assert!((found - wanted).abs() < 1e-6, "{written} is {found}, not {wanted}");
    }
}

#[test]
fn a_mean_that_would_stand_still_is_refused() {
    let fixture = Fixture::new();
    fixture.expect(2, "train .", &["network.loss='mean(square(logits - label))'"]).says(&["`reduce_mean`"]);
    fixture.train("run", &["network.logits='dense(hidden - mean(stop_gradient(hidden)) + normalize(hidden), 3)'"]);
}
