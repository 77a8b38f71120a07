//! Several workers as threads: against one worker, and resumed against unbroken.

use std::sync::mpsc::channel;

use tallow::engine::Options;
use tallow::experiment::{self, Audience, Request};
use tallow::train::{Command, Control, Ending, Event, Phase, Scope};

use crate::fixture::{EXPERIMENT, Fixture};

pub const NORMALIZED: &str = "network.hidden='dropout(tanh(batch_norm(dense(normalize(x), width, bias=false))), 0.2)'";
pub const QUANTIZED: &[&str] = &["distributed.method='quantized'"];
pub const BLOCKS: &[&str] = &["distributed.method='block_momentum'", "distributed.block_size=20"];

/// A tagger whose sequences are cut into lanes.
fn truncated() -> Fixture {
    let fixture = Fixture::new();
    let text = EXPERIMENT.replace("([2])", "([2], sequence=true)").replace("([3])", "([3], sequence=true)");
    let text = text.replace("tanh(dense(normalize(x), width))", "lstm(x, 3)");
    fixture.write("experiment.toml", text.replace("[readers]", "[readers]\ntrain.truncate = 2"));
    for file in ["train.ctf", "validation.ctf", "test.ctf"] {
        let rows = String::from_utf8(fixture.read(file)).unwrap();
        let row = |(at, row): (usize, &str)| format!("{} {row}\n", (at as f64 * 1.5).sqrt() as usize);
        fixture.write(file, rows.lines().enumerate().map(row).collect::<String>());
    }
    fixture
}

#[track_caller]
pub fn assert_alike(fixture: &Fixture, run: &str, other: &str) {
    let [reports, others] = [run, other].map(|run| fixture.reports(run));
    assert_eq!(reports.len(), others.len());
    for (a, b) in reports.iter().zip(&others) {
        assert_eq!((a.phase, a.scope, a.step, a.samples), (b.phase, b.scope, b.step, b.samples));
        assert!(a.metrics.iter().zip(b.metrics.iter()).all(|(a, b)| (a.1 - b.1).abs() < 1e-3), "{a:?}\n{b:?}");
    }
    let [values, others] = [run, other].map(|run| fixture.parameters(run).into_values().flatten());
    assert!(values.zip(others).all(|(a, b)| (a - b).abs() < 1e-3 * b.abs().max(1.0)));
}

#[track_caller]
pub fn assert_same(fixture: &Fixture, run: &str, other: &str) {
    assert_eq!(fixture.reports(run), fixture.reports(other));
    assert_eq!(fixture.parameters(run), fixture.parameters(other));
}

#[test]
fn any_number_of_workers_gives_the_results_of_one() {
    let plain: &[&[&str]] = &[
        &[NORMALIZED, "training.keep_best='validation.loss'"],
        &[NORMALIZED, "training.accumulate=2", "distributed.after_samples=20"],
        &["training.minibatch=2", "training.epochs=1", "dtype='f64'"],
    ];
    let cases = plain.iter().map(|&settings| (Fixture::new(), settings));
    for (fixture, settings) in cases.chain([(truncated(), &["distributed.after_samples=10"][..])]) {
        fixture.train("one", settings);
        for workers in [2, 5] {
            fixture.train(&format!("{workers} --workers {workers}"), settings);
            assert_alike(&fixture, &workers.to_string(), "one");
        }
    }
}

#[test]
fn evaluation_and_predictions_take_each_sample_once() {
    let fixture = truncated();
    fixture.train("run", &[]);
    let [one, three] = ["1", "3"].map(|workers| {
        let lines =
            |command: &str| fixture.expect(0, &format!("{command} run --json --workers {workers}"), &[]).json_lines();
        (lines("eval").remove(0), lines("predict"))
    });
    assert_eq!((&three.0["samples"], &three.0["metrics"]["error"]), (&13.into(), &one.0["metrics"]["error"]));
    assert_eq!(three.1, one.1);
}

#[test]
fn a_data_parallel_run_resumes_with_any_number_of_workers() {
    for fixture in [Fixture::new(), truncated()] {
        // Checkpoints within an epoch have sequences under way.
        let settings = ["training.checkpoint_every=3", "training.epochs=2"];
        fixture.train("whole", &settings);
        fixture.train("first --workers 3", &settings);
        fixture.expect(0, "fork first --at 3 --out second --workers 2", &[]);
        fixture.expect(0, "fork second --at 6 --out third --workers 1", &[]);
        assert_alike(&fixture, "third", "whole");
        fixture.expect(0, "resume third --workers 4", &["training.epochs=3"]);
        fixture.expect(0, "resume whole", &["training.epochs=3"]);
        assert_eq!(fixture.record("third")["workers"]["count"], 4);
        let [resumed, whole] = ["third", "whole"].map(|run| fixture.record(run)["last"]["test.loss"].as_f64().unwrap());
        assert!((resumed - whole).abs() < 1e-4);
    }
}

#[test]
fn every_method_goes_on_and_replays_to_the_same_bits() {
    for (fixture, method) in
        [&[][..], QUANTIZED, BLOCKS].into_iter().flat_map(|method| [(Fixture::new(), method), (truncated(), method)])
    {
        let settings = [method, &["distributed.after_samples=10", "training.epochs=3"]].concat();
        fixture.train("whole --workers 3", &settings);
        fixture.train("saving --workers 3", &[&settings[..], &["training.checkpoint_every=5"]].concat());
        assert_same(&fixture, "saving", "whole");
        // It goes on from the checkpoint of step 5, in the middle of a block.
        let fork = fixture.expect(0, "fork saving --at 6 --out fork", &[]);
        assert!(!fork.stderr.contains("warning"), "{}", fork.stderr);
        assert_same(&fixture, "fork", "whole");
        let explained = fixture.expect(0, "explain whole --step 9 --json", &[]);
        assert!(!explained.stderr.contains("warning"), "{}", explained.stderr);
        let updates = fixture.curve("whole", Phase::Train, Scope::Update);
        let (first, last) = (&updates[0], &updates[updates.len() - 1]);
        assert!(last.metrics.get("loss") < first.metrics.get("loss"), "{method:?} learns");
    }
}

#[test]
fn a_replay_follows_the_changes_of_the_number_of_workers() {
    let fixture = Fixture::new();
    fixture.train("run --workers 3", &[QUANTIZED[0], "training.epochs=1"]);
    fixture.expect(0, "resume run --workers 2", &["training.epochs=2"]).says(&["The checkpoint is of 3 workers"]);
    for step in [2, 7] {
        let explained = fixture.expect(0, &format!("explain run --step {step} --json"), &[]);
        let (line, update) =
            (explained.json_lines().remove(0), fixture.curve("run", Phase::Train, Scope::Update).remove(step - 1));
        assert!(!explained.stderr.contains("warning"), "{}", explained.stderr);
        assert!((line["loss"].as_f64().unwrap() - update.metrics.get("loss").unwrap()).abs() < 1e-5);
        assert_eq!(line["samples"].as_array().unwrap().len(), 8);
    }
}

#[test]
fn block_momentum_follows_its_formulas() {
    // Each sample's gradient is 1, so in a block of two steps each of the two workers moves by -2: Δ = 4, and m = 1/2.
    let fixture = Fixture::new();
    let network = ["network.w='parameter([], init=0)'", "network.loss='w + reduce_sum(x * 0)'"];
    let training = ["learner={kind='sgd', learning_rate=1}", "training.epochs=1", "training.epoch_size=40"];
    let settings = [&network[..], &training, BLOCKS, &["distributed.block_size=16"]].concat();
    // The velocities are 2 and 3; the last block is half as long, with Δ = 2 and m = √½.
    let (m, last) = (0.5f32.sqrt(), 3.0 * 0.5f32.sqrt() + 2.0 * (1.0 - 0.5f32.sqrt()));
    for (nesterov, expected) in [(false, -5.0 - last), (true, -7.5 - (1.0 + m) * last)] {
        let choice = format!("distributed.nesterov={nesterov}");
        fixture.train(&format!("{nesterov} --workers 2"), &[&settings[..], &[&choice]].concat());
        assert!((fixture.parameters(&nesterov.to_string())["w"][0] - expected).abs() < 1e-5);
    }
}

#[test]
fn traffic_is_small_for_one_bit_for_rows_and_before_after_samples() {
    let fixture = Fixture::new();
    let wide = ["network.hidden='tanh(dense(tanh(dense(x, 40)), 400))'", "training.epochs=2"];
    let sent = |run: &str, settings: &[&str]| {
        fixture.train(&format!("{run} --workers 2"), settings);
        fixture.record(run)["workers"]["loads"][0]["sent_bytes"].as_f64().unwrap()
    };
    let whole = sent("whole", &wide);
    assert!(whole > 8.0 * 16_000.0 * 4.0);
    assert!(sent("bits", &[&wide, QUANTIZED].concat()) < whole / 8.0);
    assert!(sent("later", &[&wide[..], &["distributed.after_samples=60"]].concat()) < whole / 20.0);
    let table = "network.hidden='gather(parameter([5000, 4]), argmax(x))'";
    assert!(sent("rows", &[table, wide[1]]) < whole / 20.0);
}

#[test]
fn bad_data_on_one_worker_ends_the_run_with_a_checkpoint() {
    let fixture = Fixture::new();
    let rows = String::from_utf8(fixture.read("train.ctf")).unwrap();
    let spoil = |(at, row): (usize, &str)| if at == 22 { "|x 9 9 |label 1 0 0\n".into() } else { format!("{row}\n") };
    fixture.write("train.ctf", rows.lines().enumerate().map(spoil).collect::<String>());
    let settings = ["readers.train.randomize=false", "network.hidden='gather(parameter([4, 3]), reduce_max(abs(x)))'"];
    let failed = fixture.expect(2, "train . --out run --workers 3", &settings);
    failed.says(&["worker 2", "the index 9 is out of range", "Saved a checkpoint after step 2"]);
    assert_eq!(fixture.record("run")["status"], "failed");
    fixture.expect(2, "resume run", &[]).says(&["Going on after step 2"]);
}

#[test]
fn all_workers_obey_commands_at_the_same_step() {
    let fixture = Fixture::new();
    let (sender, events) = channel();
    let overrides = vec!["training.epochs=1000000".parse().unwrap()];
    let request = Request::Train { experiment: fixture.path(""), out: Some(fixture.path("run")), overrides };
    let audience = Audience::new(move |event: &Event| drop(sender.send(event.clone())), Control::default());
    let job = experiment::start(request, Options { workers: Some(3), ..Options::default() }, audience).unwrap();
    let obey = |command: Command, is_done: fn(&Event) -> bool| {
        job.send(command);
        assert!(events.iter().any(|event| is_done(&event)));
    };
    obey(Command::Continue, |event| matches!(event, Event::Workers(loads) if loads[2].samples_per_second > 0.0));
    obey(Command::Pause, |event| *event == Event::Paused);
    obey(Command::SetRate(0.01), |event| matches!(event, Event::RateSet { .. }));
    obey(
        Command::Continue,
        |event| matches!(event, Event::Report(report) if report.learning_rate.is_some_and(|rate| rate < 0.02)),
    );
    job.send(Command::Stop);
    let outcome = job.join().unwrap();
    assert_eq!(outcome.ending, Ending::Stopped);
    let explained = fixture.expect(0, &format!("explain run --step {} --json", outcome.step), &[]);
    assert!(!explained.stderr.contains("warning"), "{}", explained.stderr);
}

#[test]
fn mistakes_are_refused() {
    let fixture = Fixture::new();
    let ranking = "network.loss='lambda_rank(reduce_sum(logits), reduce_sum(label), reduce_sum(label))'";
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("2", &["distributed.method='quantised'"], &["did you mean `quantized`"]),
        ("2", &[QUANTIZED[0], "distributed.bits=2"], &["distributed.bits"]),
        ("2", &[BLOCKS[0]], &["block_size"]),
        ("1", &[BLOCKS[1]], &["no meaning for the method `data_parallel`", "block_momentum"]),
        ("2", &[ranking, "distributed.after_samples=1000"], &["in `loss`", "several workers"]),
        ("1000", &[], &["from 1 to 256"]),
    ];
    for (workers, settings, messages) in cases {
        fixture.expect(2, &format!("train . --out run --workers {workers}"), settings).says(messages);
        assert!(!fixture.path("run").exists());
    }
    let diverging = ["network.loss='reduce_sum(log(logits))'"];
    fixture.expect(1, "train . --out run --workers 2", &diverging).says(&["training diverged"]);
}

#[test]
fn one_of_several_processes_never_trains_alone() {
    let fixture = Fixture::new();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tallow"));
    let output =
        command.current_dir(fixture.path("")).args(["train", ".", "--out", "run"]).env("SLURM_STEP_NUM_TASKS", "4");
    let output = output.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("one of 4 processes") && !fixture.path("run").exists());
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn validations_wait_for_the_end_of_a_block() {
    let fixture = Fixture::new();
    let settings = ["distributed={ method = 'block_momentum', block_size = 16 }", "training.validate_every=1"];
    fixture.expect(0, "train . --out run --workers 2", &settings);
    let validations = fixture.curve("run", Phase::Validation, Scope::Summary);
    let losses = Vec::from_iter(validations.iter().map(|report| report.metrics.get("loss")));
    assert!(losses.len() >= 4 && losses.windows(2).all(|pair| pair[0] != pair[1]), "{losses:?}");
}

#[test]
fn a_grouped_convolution_sends_no_more_than_its_weights() {
    let fixture = Fixture::new();
    let grouped = "network.hidden='conv(reshape(dense(x, 64), [16, 2, 2]), 16, 2, groups=8)'";
    let sent = |run: &str, engine: &str| {
        fixture.expect(0, &format!("train . --out {run} --workers 2 --engine {engine}"), &[grouped]);
        fixture.record(run)["workers"]["loads"][0]["sent_bytes"].as_f64().unwrap()
    };
    assert!(sent("tuned", "tuned") < 1.1 * sent("portable", "portable"));
}
