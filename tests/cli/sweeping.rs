//! `tallow sweep`.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::{EXPERIMENT, Fixture, Running};

const HALVING: &str = "trials = 6\nhalving = { factor = 2 }\nmetric = 'validation.loss'
space.learner.learning_rate = { min = 1e-5, max = 0.1, log = true }\nspace.network.width = { min = 2, max = 9 }";

fn with_sweep(table: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.write("experiment.toml", format!("{EXPERIMENT}\n[sweep]\n{table}\n"));
    fixture
}

/// The rows of the ranking, without their folders.
fn ranking(fixture: &Fixture, words: &str, settings: &[&str]) -> Vec<Value> {
    let mut rows =
        fixture.expect(0, &format!("{words} --json"), settings).json_lines()[0]["rows"].as_array().unwrap().clone();
    rows.iter_mut().for_each(|row| row["folders"] = Value::Null);
    rows
}

#[test]
fn a_grid_ranks_by_the_mean_over_seeds_and_writes_the_winner_back() {
    let fixture = with_sweep(
        "space = { 'learner.learning_rate' = [1e-9, 0.03, 1e38], seed = [1, 2] }\nmetric = 'validation.loss'",
    );
    let rows = ranking(&fixture, "sweep . --out grid --parallel 2", &["learner.kind=sgd"]);
    let rates = Vec::from_iter(rows.iter().map(|row| row["learner.learning_rate"].clone()));
    assert_eq!((json!(rates), &rows[2]["status"]), (json!([0.03, 1e-9, 1e38]), &json!("failed")));
    let best = |seed| {
        fixture.record(&format!("grid/trial-2_seed-{seed}"))["best"]["validation.loss"]["value"].as_f64().unwrap()
    };
    assert_eq!(rows[0]["best validation.loss"], (best(1) + best(2)) / 2.0);

    let before = String::from_utf8(fixture.read("experiment.toml")).unwrap();
    fixture.expect(0, "sweep grid --apply", &[]);
    assert_eq!(
        fixture.read("experiment.toml"),
        before.replace("learning_rate = 0.05", "learning_rate = 0.03").as_bytes()
    );
    fixture.expect(2, "sweep . --out grid", &[]).says(&["has changed"]);

    fixture.write("other.toml", format!("{EXPERIMENT}\n[sweep]\nspace.network.width = [9]"));
    fixture.expect(0, "sweep other.toml --out other", &["training.epochs=2"]);
    fixture
        .expect(0, "sweep other --apply", &[])
        .says(&["other.toml", "still differs from that trial in `training.epochs`"]);
}

#[test]
fn a_grid_needs_no_validation_but_is_then_not_ranked() {
    let fixture = Fixture::new();
    let text = EXPERIMENT.replace("validation.path = \"validation.ctf\"\n", "");
    fixture.write("experiment.toml", format!("{text}\n[sweep]\nspace = {{ 'network.width' = [2, 3] }}"));
    fixture.expect(0, "sweep .", &[]).says(&["no ranking"]);
    assert_eq!(fixture.parameters("runs/sweep/trial-2")["hidden.b"].len(), 3);
    fixture.expect(2, "sweep .", &["sweep.halving=true"]).says(&["holdout"]);
    fixture.expect(0, "sweep .", &["sweep.halving=true", "sweep.holdout=0.2"]).says(&["sweep-2", "The winner is"]);
}

#[test]
fn halving_stops_weak_trials_and_leaves_the_winner_as_train_would_make_it() {
    let fixture = with_sweep(HALVING);
    let rows = ranking(&fixture, "sweep . --out halved", &["training.epochs=9"]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["epochs"].as_u64().unwrap())), [9, 4, 2, 1, 1, 1]);
    let longer = ranking(&fixture, "sweep . --out longer", &["training.epochs=16"]);
    assert_eq!([&longer[1]["epochs"], &longer[5]["epochs"]], [8, 2]);
    let settings = ["learner.learning_rate", "network.width"].map(|key| format!("{key}={}", rows[0][key]));
    fixture.train("alone", &[&settings[0], &settings[1], "training.epochs=9"]);
    let winner = format!("halved/{}", rows[0]["trial"].as_str().unwrap());
    assert_eq!(
        (fixture.parameters(&winner), fixture.reports(&winner)),
        (fixture.parameters("alone"), fixture.reports("alone"))
    );
}

#[test]
fn a_killed_sweep_goes_on_to_the_same_ranking() {
    let (fixture, settings) = (with_sweep(HALVING), ["training.epochs=12", "sweep.halving.after=2"]);
    let is_cut_short = |_| {
        let _ = fs::remove_dir_all(fixture.path("runs"));
        let mut running =
            Running(fixture.command("sweep .", &settings).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        while fixture.reports("runs/sweep/trial-3").is_empty() && running.0.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(running);
        serde_json::from_slice::<Value>(&fixture.read("runs/sweep/sweep.json")).unwrap()["status"] == "running"
    };
    // On a busy machine the sweep may end before the kill comes.
    assert!((0..20).any(is_cut_short));
    let resumed = ranking(&fixture, "sweep .", &settings);
    assert!(!fixture.path("runs/sweep-2").exists());
    assert_eq!(resumed, ranking(&fixture, "sweep . --out unbroken --parallel 3", &settings));
    assert_eq!(resumed, ranking(&fixture, "resume runs/sweep", &[]));
}

#[test]
fn a_holdout_is_drawn_as_the_test_split_is_and_the_winner_keeps_the_file_s_line_ends() {
    let fixture = Fixture::new();
    let text = EXPERIMENT.replace("validation.path = \"validation.ctf\"\n", "");
    let text = text.replace("test.path = \"test.ctf\"", "test = { from = 'train', fraction = 0.2, in_order = true }");
    let text = format!("{text}[sweep]\nholdout = 0.2\nspace.network.width = [3]\n").replace('\n', "\r\n");
    fixture.write("experiment.toml", &text);
    fixture.expect(2, "sweep .", &["network.width=4"]).says(&["would have no effect"]);
    fixture.expect(0, "sweep . --apply", &[]);
    let validated = fixture.expect(0, "predict runs/sweep/trial-1 --reader validation --json", &[]).json_lines();
    assert_eq!(Vec::from_iter(validated.iter().map(|row| row["id"].as_u64().unwrap())), Vec::from_iter(18..24));
    assert_eq!(fixture.read("experiment.toml"), text.replace("width  = 5", "width  = 3").as_bytes());
}

#[test]
fn a_stopped_trial_that_outlives_the_last_is_run_to_its_end() {
    let fixture =
        with_sweep("halving = true\nspace.learner.learning_rate = [[0.05, 0.05, 0.05, 1e38], [1e-9], [1e-8]]");
    let rows = ranking(&fixture, "sweep .", &["learner.kind=sgd", "training.epochs=6", "sweep.metric=validation.loss"]);
    assert_eq!(json!([rows[0]["status"], rows[0]["epochs"], rows[2]["status"]]), json!(["finished", 6, "failed"]));
}

#[test]
fn trials_that_read_different_data_are_not_ranked() {
    let fixture = with_sweep("space.network.width = [2, 3]");
    fixture.expect(0, "sweep . --out out", &[]);
    let data = fixture.read("train.ctf");
    fixture.write("train.ctf", fixture.read("test.ctf"));
    fs::remove_dir_all(fixture.path("out/trial-2")).unwrap();
    fixture.expect(2, "sweep out", &[]).says(&["have read different train data"]);
    fixture.write("train.ctf", data);
    fs::remove_dir_all(fixture.path("out/trial-2")).unwrap();
    fixture.expect(0, "sweep out", &[]).says(&["The winner is"]);
}

#[test]
fn mistakes_are_named_before_any_trial() {
    for (table, message) in [
        ("space = { 'learner.learning_rat' = [0.1] }", "did you mean `learning_rate`"),
        ("space = { 'network.widht' = [1] }", "did you mean `width`"),
        ("space = { seed = [1, 1] }", "two runs would be named"),
        ("space = { seed = 1 }", "a list of values"),
        ("trials = 2\nspace.seed = { min = 1, max = 9 }", "only the luckiest"),
        ("space = { 'network.width' = { min = 1, max = 3 } }", "`trials = 20`"),
        ("trials = 2\nspace.learner.l2 = { min = 0, max = 1, log = true }", "above 0"),
        ("trials = 1e9\nspace.learner.l2 = { min = 0.0, max = 1 }", "the limit is"),
        ("space = { seed = [1] }\nmetric = 'test.error'", "must not look at the test"),
        ("spaec = { seed = [1] }", "did you mean `space`"),
        ("space = { 'readers.train.path' = ['missing.ctf'] }", "missing.ctf"),
    ] {
        let fixture = with_sweep(table);
        fixture.expect(2, "sweep . --out out", &[]).says(&[message]);
        assert!(!fixture.path("out").exists(), "{table}");
    }
    with_sweep("nonsense = 1").train("run", &[]);
}
