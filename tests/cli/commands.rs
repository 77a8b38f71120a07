//! What each command prints, leaves behind and exits with.

use std::fs;

use tallow::train::{Phase, Scope};

use crate::fixture::{EXPERIMENT, Fixture};

#[test]
fn a_run_folder_holds_the_experiment_as_it_ran_and_its_curves() {
    let fixture = Fixture::new();
    let output = fixture.train("run", &["training.epochs=2", "training.report_every=3", "training.test_every=1"]);
    assert!(output.stdout.contains("test.error"), "{}", output.stdout);
    let expected = EXPERIMENT.replace("epochs = 4", "epochs = 2").replace("every = 1\n", "every = 3\ntest_every = 1\n");
    assert_eq!(fixture.read("run/experiment.toml"), expected.as_bytes());

    let counters = |phase, scope| -> Vec<_> {
        fixture.curve("run", phase, scope).iter().map(|report| (report.epoch, report.step, report.samples)).collect()
    };
    assert_eq!(counters(Phase::Train, Scope::Update), [(1, 3, 24), (2, 6, 46), (2, 8, 60)]);
    for phase in Phase::ALL {
        assert_eq!(counters(phase, Scope::Summary), [(1, 4, 30), (2, 8, 60)]);
    }
    let (record, tests) = (fixture.record("run"), fixture.curve("run", Phase::Test, Scope::Summary));
    assert_eq!(record["status"], "finished");
    assert_eq!(record["last"]["test.loss"].as_f64(), tests[1].metrics.get("loss"));
}

#[test]
fn an_update_names_its_worst_minibatch() {
    let fixture = Fixture::new();
    fixture.train("each", &[]);
    fixture.train("all", &["training.report_every=100"]);
    let each = fixture.curve("each", Phase::Train, Scope::Update);
    let losses = each.iter().map(|report| (report.step, report.metrics.get("loss").unwrap()));
    let worst = fixture.curve("all", Phase::Train, Scope::Update)[0].worst.unwrap();
    assert_eq!(Some((worst.step, worst.loss.0)), losses.max_by(|a, b| a.1.total_cmp(&b.1)));
}

#[test]
fn a_run_never_overwrites_anything() {
    let fixture = Fixture::new();
    fixture.expect(0, "train .", &[]);
    fixture.expect(0, "train experiment.toml", &[]);
    assert_eq!(tallow::run::list(&fixture.path("")).len(), 2);

    fixture.train("run", &[]);
    let model = fixture.read("run/model.safetensors");
    fixture.expect(2, "train . --out run", &["seed=2"]).says(&["exists already", "tallow resume"]);
    fixture.expect(2, "train . --out .", &["seed=2"]);
    assert_eq!((fixture.read("run/model.safetensors"), fixture.read("experiment.toml")), (model, EXPERIMENT.into()));
}

#[test]
fn bad_data_leaves_no_run_behind() {
    let fixture = Fixture::new();
    fixture.write("test.ctf", "|x 1 two |label 1 0 0\n");
    fixture.expect(2, "train . --out run", &[]).says(&["test.ctf"]);
    assert!(!fixture.path("run").exists());
}

#[test]
fn expectations_decide_the_exit_status() {
    let fixture = Fixture::new();
    fixture.train("met", &["expect.\"test.error\"={ max = 0.9 }", "expect.train.loss.min=0"]);
    let limits = ["expect.\"test.error\".max=0.9", "expect.\"validation.loss\".min=50"];
    let output = fixture.expect(3, "train . --out unmet", &limits);
    output.says(&["`validation.loss` is", "at least 50"]);
    assert!(!output.stderr.contains("`test.error`"));
    assert_eq!(fixture.record("unmet")["status"], "finished");
}

#[test]
fn divergence_fails_the_run_and_saves_no_broken_weights() {
    let fixture = Fixture::new();
    let exploding = ["network.loss='squared_error(logits, label)'", "learner={ kind = 'sgd', learning_rate = 1e6 }"];
    let settings = [&exploding[..], &["training.checkpoint_every=1", "training.epochs=50"]].concat();
    fixture.expect(1, "train . --out run", &settings).says(&["diverged", "not finite"]);
    assert_eq!(fixture.record("run")["status"], "failed");
    assert!(fixture.parameters("run").values().flatten().all(|value| value.is_finite()));
}

#[test]
fn a_time_limit_ends_the_run_normally() {
    let fixture = Fixture::new();
    fixture.train("run", &["training.max_seconds=1e-9"]);
    let phases: Vec<_> = fixture.reports("run").iter().map(|report| (report.phase, report.step)).collect();
    assert_eq!(phases, [Phase::Train, Phase::Train, Phase::Validation, Phase::Test].map(|phase| (phase, 1)));
    assert_eq!(fixture.record("run")["ending"], "time_limit");
}

#[test]
fn eval_agrees_with_the_run_and_a_model_file_stands_alone() {
    let fixture = Fixture::new();
    fixture.train("run", &[]);
    let of_run = fixture.expect(0, "eval run --json", &[]).json_lines();
    assert_eq!(of_run[0]["samples"], 13);
    assert_eq!(of_run[0]["metrics"]["loss"], fixture.record("run")["last"]["test.loss"]);

    let elsewhere = Fixture::empty();
    elsewhere.write("model.safetensors", fixture.read("run/model.safetensors"));
    elsewhere.write("new.ctf", fixture.read("test.ctf"));
    assert_eq!(elsewhere.expect(0, "eval model.safetensors --data new.ctf --json", &[]).json_lines(), of_run);
    elsewhere.expect(2, "eval model.safetensors", &[]).says(&["--data FILE"]);
}

#[test]
fn predict_needs_only_the_inputs_of_its_nodes() {
    let fixture = Fixture::new();
    fixture.train("run", &[]);
    fixture.write("new.ctf", "|x 1 0\n|x 0.25 -3\n");
    let lines = fixture.expect(0, "predict run --data new.ctf --json", &[]).json_lines();
    assert_eq!((lines.len(), &lines[1]["id"], lines[1]["logits"].as_array().map(Vec::len)), (2, &1.into(), Some(3)));
    assert_eq!(
        fixture.expect(0, "predict . --data new.ctf --node x", &[]).stdout,
        "0  x = [1.000, 0]\n1  x = [0.2500, -3.000]\n"
    );
    fixture.expect(2, "predict run --node logit", &[]).says(&["`logits`"]);
}

#[test]
fn check_prints_shapes_and_parameters() {
    let fixture = Fixture::new();
    fs::remove_file(fixture.path("test.ctf")).unwrap();
    let output = fixture.expect(0, "check . --parameters", &["network.width=7"]);
    let rows: Vec<Vec<_>> = output.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    for start in [&["hidden", "[7]", "21"][..], &["total", "45"], &["logits.W", "[7,", "3]"]] {
        assert!(rows.iter().any(|row| row.starts_with(start)), "no {start:?} in:\n{}", output.stdout);
    }
    output.says(&["warning", "test.ctf"]);
}

#[test]
fn bad_usage_says_what_was_meant() {
    let fixture = Fixture::new();
    let cases = [
        ("trian", "tallow train"),
        ("run .", "tallow train"),
        ("train . --epochs 3", "--set KEY=VALUE"),
        ("train . --set epochs=3", "`training.epochs`"),
        ("predict . test.ctf", "--data test.ctf"),
        ("train . --seeds 0", "1 or more"),
        ("annotate .", "--tag"),
        ("eval . --data nothing.ctf", "no file `nothing.ctf`"),
        ("train . --set lr=1", "`learner.learning_rate`"),
        ("check . --set training.batch_size=3", "`minibatch`"),
        ("train . --set training.epochs=x --set seed=2", "with `--set training.epochs=x`: "),
        ("check . --set seed=2 --set epochs=3", "with `--set epochs=3`: "),
        ("train nowhere", "tallow new"),
        ("resume .", "not a run"),
        ("train . --set epochs", "KEY=VALUE"),
        ("train . --threads 0", "--threads"),
        ("new folder --template digit", "`digits`"),
        ("new .", "exists already"),
        ("eval train.ctf", "train.ctf"),
    ];
    for (words, message) in cases {
        fixture.expect(2, words, &[]).says(&[message]);
    }
}

#[test]
fn naming_an_experiment_for_its_run_points_to_the_newest() {
    let fixture = Fixture::new();
    assert_eq!(fixture.expect(0, "eval .", &[]).stderr, "");
    for run in ["runs/older", "runs/newer"] {
        fixture.train(run, &["training.epochs=1"]);
    }
    fixture.expect(0, "eval .", &[]).says(&["as initialized", "newer"]);
    fixture.expect(2, "resume .", &[]).says(&["newer"]);
    fixture.expect(1, "train . --out runs/diverged", &["learner.learning_rate=1e38"]);
    fixture.expect(0, "eval .", &[]).says(&["newer"]);
}

#[test]
fn a_folder_that_is_named_after_a_template_gets_that_one() {
    let fixture = Fixture::empty();
    for (words, file) in [
        ("new penguins", "penguins/penguins.csv"),
        ("new mine", "mine/train.csv"),
        ("new vowels --template weather", "vowels/seattle.csv"),
    ] {
        fixture.expect(0, words, &[]);
        assert!(fixture.path(file).exists(), "{words}");
    }
}

#[test]
fn predict_gives_the_best_class_by_number_where_classes_have_no_names() {
    let fixture = Fixture::empty();
    fixture.expect(0, "new digits", &[]);
    fixture.expect(0, "train digits --out run", &["training.epochs=1", "expect={}"]);
    let scores = fixture.expect(0, "predict run --json", &[]).json_lines().remove(0);
    let score = |class: &usize| scores["logits"][class].as_f64().unwrap();
    let best = (0..10).max_by(|a, b| score(a).total_cmp(&score(b))).unwrap();
    let text = fixture.expect(0, "predict run", &[]).stdout;
    assert!(text.lines().next().unwrap().ends_with(&format!("] ({best})")), "{text}");
}
