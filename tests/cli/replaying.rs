//! Any step of any run can be brought back bit for bit: to explain it, to fork there, or to take readings.

use std::fs;

use serde_json::Value;
use tallow::engine::{Engine, Options};
use tallow::experiment::replay::retake_readings;
use tallow::experiment::{Audience, Request, Study, start};
use tallow::inspect::Reading;
use tallow::run::Run;
use tallow::train::{Command, Control, Event, Phase, Report, Scope};

use crate::fixture::{EXPERIMENT, Fixture, Output};
use crate::resuming::STATEFUL;

fn explain(fixture: &Fixture, run: &str, step: u64) -> (Value, Output) {
    let output = fixture.expect(0, &format!("explain {run} --step {step} --json"), &[]);
    (output.json_lines().remove(0), output)
}

#[track_caller]
fn check_exact(fixture: &Fixture, run: &str, step: u64) -> Value {
    let (explained, output) = explain(fixture, run, step);
    let replay = &explained["replay"];
    assert!(replay["difference"].is_null() && replay["compared"].as_u64() > Some(0), "{}", output.stderr);
    explained
}

#[track_caller]
fn check_same(fixture: &Fixture, run: &str, other: &str) {
    assert_eq!(fixture.reports(run), fixture.reports(other));
    assert_eq!(fixture.parameters(run), fixture.parameters(other));
    assert_eq!(fixture.record(run)["best"], fixture.record(other)["best"]);
}

fn remove_checkpoints(fixture: &Fixture, run: &str) {
    fs::remove_dir_all(fixture.path(&format!("{run}/checkpoints"))).unwrap();
}

fn last_step(fixture: &Fixture, run: &str) -> u64 {
    fixture.reports(run).last().unwrap().step
}

/// Puts other inputs on a line of the training data, counted from 1.
fn plant(fixture: &Fixture, line: usize, inputs: &str) {
    let text = String::from_utf8(fixture.read("train.ctf")).unwrap();
    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    lines[line - 1] = format!("|x {inputs} |label 1 0 0");
    fixture.write("train.ctf", lines.join("\n"));
}

/// Trains `run`, and sets the rate when a report for which `when` holds comes.
fn train_with_a_rate_change(fixture: &Fixture, settings: &[&str], when: fn(&Report) -> bool) {
    let control = Control::default();
    let commands = control.clone();
    let writer = move |event: &Event| {
        if matches!(event, Event::Report(report) if when(report)) {
            commands.send(Command::SetRate(0.02));
        }
    };
    let overrides = settings.iter().map(|setting| setting.parse().unwrap()).collect();
    let request = Request::Train { experiment: fixture.path(""), out: Some(fixture.path("run")), overrides };
    start(request, Options::default(), Audience::new(writer, control)).unwrap().join().unwrap();
}

#[test]
fn a_spike_is_traced_to_its_row_however_the_loss_is_written() {
    for loss in ["squared_error(dense(x, 3), label)", "reduce_mean(squared_error(dense(x, 3), label), axis='all')"] {
        let fixture = Fixture::new();
        plant(&fixture, 14, "90 -70");
        fixture.train("run", &[&format!("network.loss=\"{loss}\""), "training.report_every=3", "training.epochs=1"]);
        let updates = fixture.curve("run", Phase::Train, Scope::Update);
        let worst =
            updates.iter().filter_map(|update| update.worst).max_by(|a, b| a.loss.0.total_cmp(&b.loss.0)).unwrap();
        let explained = check_exact(&fixture, "run", worst.step);
        let (samples, first) = (explained["samples"].as_array().unwrap(), &explained["samples"][0]);
        assert_eq!((&first["id"], &first["line"], &explained["first_unusual"]), (&13.into(), &14.into(), &"x".into()));
        assert_eq!((explained["loss"].as_f64(), &explained["first_non_finite"]), (Some(worst.loss.0), &Value::Null));
        let mean = samples.iter().map(|sample| sample["loss"].as_f64().unwrap()).sum::<f64>() / samples.len() as f64;
        assert!((mean / worst.loss.0 - 1.0).abs() < 1e-5, "{explained}");
        let text = fixture.expect(0, &format!("explain run --step {}", worst.step), &[]).stdout;
        assert!(text.contains("The worst sample is train.ctf:14"), "{text}");
    }
}

#[test]
fn a_run_that_diverges_names_the_first_node_and_its_samples() {
    let fixture = Fixture::new();
    plant(&fixture, 22, "-5 0");
    let network = "logs = \"log(x + 2)\"\nhidden = \"tanh(batch_norm(dense(logs, width)))\"\nunused =";
    fixture.write("experiment.toml", EXPERIMENT.replace("hidden =", network));
    let output = fixture.expect(1, "train . --out run", &["training.report_every=10"]);
    output.says(&["`logs` is the first node that is not finite, for 1 of the", "train.ctf:22", "tallow explain"]);
    assert!(fixture.record("run")["error"].as_str().unwrap().contains("train.ctf:22"));

    let step = fixture.record("run")["diverged_step"].as_u64().unwrap();
    let explained = check_exact(&fixture, "run", step);
    let found = (&explained["first_non_finite"], &explained["loss"], &explained["samples"][0]["id"]);
    assert_eq!(found, (&"logs".into(), &"NaN".into(), &21.into()));
    // The first release noted the step in the last update alone.
    let mut record = fixture.record("run");
    record.as_object_mut().unwrap().remove("diverged_step");
    fixture.write("run/run.json", record.to_string());
    fixture.expect(2, &format!("fork run --at {step} --out fork"), &[]).says(&["diverged"]);
}

#[test]
fn a_gradient_that_breaks_the_weights_is_named_too() {
    let fixture = Fixture::new();
    let network = "plain = \"dense(x, 2)\"\nroots = \"sqrt(relu(plain) * 0)\"\nhidden = \"plain + roots\"\nunused =";
    fixture.write("experiment.toml", EXPERIMENT.replace("hidden =", network));
    let output = fixture.expect(1, "train . --out run", &[]);
    output.says(&[
        "`plain` is the first node",
        "In step 1: All values are finite, but the gradient through `roots` is not",
    ]);
}

#[test]
fn an_unchanged_fork_is_the_run_itself() {
    let fixture = Fixture::new();
    fixture.train("run", &[&STATEFUL[..], &["training.epochs=4"]].concat());
    for step in [0, 4, 7, 9, last_step(&fixture, "run")] {
        fixture.expect(0, &format!("fork run --at {step} --out fork{step}"), &[]);
        check_same(&fixture, "run", &format!("fork{step}"));
        assert!(fixture.read("run/best.safetensors") == fixture.read(&format!("fork{step}/best.safetensors")));
    }
}

#[test]
fn a_fork_goes_on_as_a_resume_at_that_step_would() {
    let fixture = Fixture::new();
    let changes = ["learner.learning_rate=0.2", "training.minibatch=5", "training.epochs=3"];
    fixture.train("run", &[]);
    fixture.expect(0, "fork run --at 4 --out fork", &changes);
    fixture.train("short", &["training.epochs=1"]);
    fixture.expect(0, "resume short", &changes);
    assert_eq!(fixture.parameters("fork"), fixture.parameters("short"));
    assert_eq!(fixture.curve("fork", Phase::Train, Scope::Update), fixture.curve("short", Phase::Train, Scope::Update));
    let shared = |run: &str| String::from_utf8(fixture.read(&format!("{run}/metrics.jsonl"))).unwrap();
    assert!(shared("run").lines().take(6).eq(shared("fork").lines().take(6)));
    let record = Run::open(&fixture.path("fork")).unwrap().record;
    assert_eq!(
        (record.lineage(), record.marks.len()),
        (Some((&*dunce::canonicalize(fixture.path("run")).unwrap(), 4)), 1)
    );
}

#[test]
fn a_history_of_rate_changes_resumes_and_forks_of_forks_replays_without_any_checkpoint() {
    let fixture = Fixture::new();
    train_with_a_rate_change(&fixture, &[&STATEFUL[..], &["training.epochs=2"]].concat(), |report| report.step == 3);
    fixture.expect(0, "resume run", &["training.epochs=4", "training.minibatch=5", "learner.momentum=0.5"]);
    fixture.expect(0, "fork run --at 11 --out child", &["learner.learning_rate=0.01", "training.epochs=6"]);
    let update = fixture.curve("child", Phase::Train, Scope::Update).into_iter().find(|update| update.step == 12);
    assert_eq!(update.unwrap().learning_rate, Some(0.01));
    fixture.expect(0, "fork child --at 16 --out grandchild", &["network.logits='dense(dropout(hidden, 0.5), 3)'"]);
    assert_ne!(fixture.parameters("child"), fixture.parameters("grandchild"));
    fs::remove_dir_all(fixture.path("run")).unwrap();
    fs::remove_dir_all(fixture.path("child")).unwrap();

    let last = last_step(&fixture, "grandchild");
    let with_checkpoints = check_exact(&fixture, "grandchild", last);
    remove_checkpoints(&fixture, "grandchild");
    let without = check_exact(&fixture, "grandchild", last);
    assert_eq!((&without["samples"], &without["replay"]["from_step"]), (&with_checkpoints["samples"], &0.into()));

    // A fork that has lost its checkpoints does not start afresh with its own settings.
    let (before, reports) = (fixture.parameters("grandchild"), fixture.reports("grandchild"));
    fixture.expect(0, "resume grandchild", &["training.epochs=6"]);
    assert_eq!((fixture.parameters("grandchild"), fixture.reports("grandchild")), (before, reports));
}

#[test]
fn a_run_that_begins_again_keeps_what_it_had_made() {
    let fixture = Fixture::new();
    fixture.train("run", &[]);
    let read = |folder: &str| {
        ["model.safetensors", "metrics.jsonl"].map(|name| fs::read(fixture.path(folder).join(name)).unwrap())
    };
    let before = read("run");
    remove_checkpoints(&fixture, "run");
    fixture.expect(0, "resume run", &["seed=77"]).says(&["begins again", "earlier"]);
    assert!(read("run/earlier") == before && read("run")[0] != before[0]);
}

#[test]
fn a_rate_set_just_before_or_after_a_plateau_replays() {
    let plateau = ["learner.schedule={ kind = 'plateau', patience = 1, min_delta = 9, factor = 0.5 }"];
    let moments: [fn(&Report) -> bool; 2] = [
        |report| (report.step, report.scope) == (8, Scope::Update),
        |report| (report.step, report.phase) == (8, Phase::Validation),
    ];
    for when in moments {
        let fixture = Fixture::new();
        train_with_a_rate_change(&fixture, &plateau, when);
        remove_checkpoints(&fixture, "run");
        check_exact(&fixture, "run", 15);
    }
}

#[test]
fn a_replay_that_differs_says_so() {
    let fixture = Fixture::new();
    fixture.train("run", &[]);
    fixture.write("run/experiment.toml", EXPERIMENT.replace("0.05", "0.06"));
    check_exact(&fixture, "run", 5);
    remove_checkpoints(&fixture, "run");
    let (explained, output) = explain(&fixture, "run", 5);
    assert_eq!(explained["replay"]["difference"]["step"], 2);
    output.says(&["the replay differs from the run"]);
    plant(&fixture, 1, "0 0");
    fixture.expect(2, "explain run --step 5", &[]).says(&["train.ctf", "has changed"]);
}

#[test]
fn what_cannot_be_forked_is_refused_and_leaves_no_folder() {
    let fixture = Fixture::new();
    fixture.train("run", &["training.checkpoint_every=2"]);
    for (step, setting, message) in [
        (17, "training.epochs=9", "from 0 to 16"),
        (5, "network.width=6", "from [2, 5] to [2, 6]"),
        (5, "learner.kind=sgd", "`learner.kind`"),
        (5, "training.epoch=9", "did you mean `epochs`"),
    ] {
        fixture.expect(2, &format!("fork run --at {step} --out fork"), &[setting]).says(&[message]);
        assert!(!fixture.path("fork").exists(), "{setting}");
    }
    fixture.expect(2, "explain run --step 0", &[]).says(&["from 1 to 16"]);
}

#[test]
fn a_run_replays_after_its_starting_values_and_most_checkpoints_are_gone() {
    let fixture = Fixture::new();
    fixture.train("first", &["training.epochs=1"]);
    let settings =
        ["training.init=first/model.safetensors", "training.checkpoint_every=1", "training.checkpoint_megabytes=0.001"];
    fixture.train("run", &settings);
    fs::remove_dir_all(fixture.path("first")).unwrap();
    assert_eq!(fs::read_dir(fixture.path("run/checkpoints")).unwrap().count(), 4);
    check_exact(&fixture, "run", 6);
}

fn readings(fixture: &Fixture, count: u64) -> Vec<Reading> {
    let (engine, audience) =
        (Engine::new(Options::default()).unwrap(), Audience::new(|_: &Event| {}, Control::default()));
    let mut readings = Vec::new();
    let sink = |reading| {
        readings.push(reading);
        Ok(())
    };
    let agreement =
        retake_readings(&Run::open(&fixture.path("run")).unwrap(), count, &engine, &audience, sink).unwrap();
    assert!(agreement.compared > 0 && agreement.difference.is_none(), "a reading has changed the run: {agreement:?}");
    readings
}

#[test]
fn readings_change_no_bit_and_find_dead_units() {
    let fixture = Fixture::new();
    let hidden = "network.hidden='relu(batch_norm(dense(x, 4)) - [0, 0, 0, 99])'";
    fixture.train("run", &[hidden, "network.logits='dense(dropout(hidden, 0.2), 3)'", "training.minibatch=15"]);
    let readings = readings(&fixture, 4);
    assert_eq!(readings.iter().map(|reading| reading.step).collect::<Vec<_>>(), [1, 4, 6, 8]);
    let hidden = readings[1].nodes.iter().find(|node| node.name == "hidden").unwrap();
    assert!(hidden.dead == Some(0.25) && hidden.gradient.unwrap().0 > 0.0, "{hidden:?}");
    assert!(readings[1].seconds_of("hidden") > Some(0.0));
}

#[test]
fn a_glance_at_a_large_step_changes_no_bit_and_is_near_the_whole_gradient() {
    let fixture = Fixture::new();
    let sgd = "learner={ kind = 'sgd', learning_rate = 0.1 }";
    fixture.train("run", &["network.width=90000", sgd, "training.minibatch=10", "training.epochs=1"]);
    for reading in readings(&fixture, 3) {
        let weights = reading.parameters.iter().find(|parameter| parameter.name == "logits.W").unwrap();
        let moved = weights.update.unwrap().0 * f64::from(weights.values.root_mean_square());
        assert!((moved / (0.1 * weights.gradient.unwrap().0) - 1.0).abs() < 0.1, "{weights:?}");
    }
}

#[test]
fn readings_of_a_part_of_truncated_sequences_change_no_bit() {
    let fixture = Fixture::new();
    let step = |at: usize| format!("{} |x {}:1 |label {}:1\n", at / 7, at % 2, at % 3);
    let steps: String = (0..56).map(step).collect();
    ["train", "validation", "test"].iter().for_each(|reader| fixture.write(&format!("{reader}.ctf"), &steps));
    let inputs = EXPERIMENT.replace("])\"", "], sparse=true, sequence=true)\"");
    fixture.write(
        "experiment.toml",
        inputs.replace("tanh(dense(normalize(x), width))", "dense(lstm(embedding(x, 2), 2), 70000)"),
    );
    fixture.train("run", &["readers.train.truncate=2", "training.minibatch={ sequences = 8 }", "training.epochs=1"]);
    assert_eq!(readings(&fixture, 2).iter().map(|reading| reading.sequences).collect::<Vec<_>>()[0], 2);
}

#[test]
fn the_gradient_and_update_of_plain_sgd_agree_for_dense_and_sparse_inputs() {
    for input in ["input([2])", "input([2], sparse=true)"] {
        let fixture = Fixture::new();
        if input.contains("sparse") {
            let rows = (0..30).map(|row| format!("|x 0:{} 1:1 |label {} 0 {}\n", row % 4 + 1, row % 2, 1 - row % 2));
            let rows: String = rows.collect();
            ["train", "validation", "test"].iter().for_each(|reader| fixture.write(&format!("{reader}.ctf"), &rows));
        }
        let settings = ["network.hidden='embedding(x, 4)'", "learner={ kind = 'sgd', learning_rate = 0.1 }"];
        fixture.train("run", &[&settings[..], &[&format!("network.x='{input}'")]].concat());
        for table in readings(&fixture, 3).iter().map(|reading| &reading.parameters[0]) {
            let moved = table.update.unwrap().0 * f64::from(table.values.root_mean_square());
            assert!((moved / (0.1 * table.gradient.unwrap().0) - 1.0).abs() < 3e-3, "{input}: {table:?}");
        }
    }
}

#[test]
fn verdicts_add_up_to_the_scores() {
    let fixture = Fixture::new();
    fixture.train("run", &["training.epochs=1"]);
    let (engine, audience) =
        (Engine::new(Options::default()).unwrap(), Audience::new(|_: &Event| {}, Control::default()));
    let verdicts =
        Study::open(&fixture.path("run"), None, &engine, &audience).unwrap().judge(&audience.control).unwrap();
    let wrong: usize =
        verdicts.confusion().iter().filter(|((target, output), _)| target != output).map(|cell| cell.1).sum();
    let loss: f64 = verdicts.samples.iter().map(|sample| sample.loss).sum();
    for (score, sum) in [("validation.error", wrong as f64), ("validation.loss", loss)] {
        assert!((fixture.record("run")["last"][score].as_f64().unwrap() - sum / 11.0).abs() < 1e-6, "{score}");
    }
}
