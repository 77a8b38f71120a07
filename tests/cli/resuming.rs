//! However a run is broken off, resuming it gives the bits and curves of an unbroken one.

use std::fs;
use std::sync::mpsc;

use tallow::engine::Options;
use tallow::experiment::{Audience, Request, start};
use tallow::run::{Mark, Run, Status};
use tallow::train::{Command, Control, Ending, Event, Number, Phase, Scope};

use crate::fixture::Fixture;

/// Every kind of state that a checkpoint must carry, with periods that do not line up.
pub const STATEFUL: [&str; 14] = [
    "network.area='roc_auc(logits, label)'",
    "training.metrics=['error', 'area']",
    "network.logits='dense(dropout(hidden, 0.2), 3)'",
    "learner.schedule={ kind = 'plateau', warmup = 5, patience = 4, factor = 0.9 }",
    "learner.groups.biases={ rank = 1, kind = 'nesterov', noise = 0.001 }",
    "training.minibatch=[4, 3]",
    "training.accumulate=2",
    "training.epoch_size=25",
    "training.report_every=3",
    "training.validate_every=4",
    "training.test_every=2",
    "training.checkpoint_every=7",
    "training.keep_best=validation.loss",
    "training.epochs=1000000",
];

pub fn with_epochs(epochs: &str) -> Vec<&str> {
    [&STATEFUL[..], &[epochs]].concat()
}

/// Resumes `run` for a few more epochs, and compares it with a run that was never broken off.
#[track_caller]
fn check_resume(fixture: &Fixture) -> crate::fixture::Output {
    let last_epoch = fixture.reports("run").last().map_or(0, |report| report.epoch);
    let epochs = format!("training.epochs={}", last_epoch + 3);
    let output = fixture.expect(0, "resume run", &[&epochs]);
    fixture.train("unbroken", &[&with_epochs(&epochs)[..], &["training.checkpoint_every=1000000"]].concat());
    assert_same_run(fixture, "run", "unbroken");
    output
}

#[track_caller]
pub fn assert_same_run(fixture: &Fixture, run: &str, unbroken: &str) {
    assert_eq!(fixture.reports(run), fixture.reports(unbroken), "the curves of {run}");
    for file in ["model.safetensors", "best.safetensors"] {
        let [own, other] = [run, unbroken].map(|run| fs::read(fixture.path(run).join(file)).ok());
        assert!(own == other, "{run}/{file} differs");
    }
    for key in ["status", "last", "best", "models"] {
        assert_eq!(fixture.record(run)[key], fixture.record(unbroken)[key], "`{key}` of {run}");
    }
}

fn status(fixture: &Fixture) -> Status {
    Run::open(&fixture.path("run")).unwrap().record.status
}

fn checkpoints(fixture: &Fixture) -> Vec<std::path::PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(fixture.path("run/checkpoints")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn after_being_killed_twice() {
    let fixture = Fixture::new();
    let running = fixture.start("train . --out run", &STATEFUL, "run", 20);
    assert_eq!(status(&fixture), Status::Running);
    fixture.expect(2, "resume run", &[]).says(&["in use"]);
    drop(running);
    assert_eq!(status(&fixture), Status::Interrupted);

    let step = fixture.reports("run").last().unwrap().step;
    drop(fixture.start("resume run", &[], "run", step + 20));
    check_resume(&fixture);
}

#[cfg(unix)]
#[test]
fn after_a_signal() {
    for signal in ["INT", "TERM"] {
        let fixture = Fixture::new();
        let mut running = fixture.start("train . --out run", &STATEFUL, "run", 10);
        let kill = format!("kill -{signal} {}", running.0.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(running.0.wait().unwrap().code(), Some(130));
        assert_eq!(status(&fixture), Status::Stopped);
        let step = &fixture.record("run")["progress"]["step"];
        check_resume(&fixture).says(&[&format!("Going on after step {step}.")]);
    }
}

#[test]
fn after_its_end_with_more_epochs() {
    let fixture = Fixture::new();
    fixture.train("run", &with_epochs("training.epochs=3"));
    let files = || ["run/metrics.jsonl", "run/run.json"].map(|file| fixture.read(file));
    let before = files();
    fixture.expect(0, "resume run", &[]).says(&["nothing left to do"]);
    assert!(files() == before);
    check_resume(&fixture);
}

#[test]
fn from_an_earlier_checkpoint_or_the_start_if_later_ones_are_damaged() {
    for (damaged, message) in [(1, "Going on after step 14."), (3, "step-000000007.checkpoint` is damaged")] {
        let fixture = Fixture::new();
        fixture.train("run", &with_epochs("training.epochs=4"));
        for path in checkpoints(&fixture).iter().rev().take(damaged) {
            fs::write(path, &fs::read(path).unwrap()[..500]).unwrap();
        }
        check_resume(&fixture).says(&["damaged", message]);
    }
}

#[test]
fn after_the_experiment_has_moved() {
    let (fixture, outer) = (Fixture::new(), Fixture::empty());
    fixture.train("run", &with_epochs("training.epochs=2"));
    fs::rename(fixture.path(""), outer.path("moved")).unwrap();
    outer.expect(0, "resume moved/run", &["training.epochs=3"]);
    assert_eq!(outer.reports("moved/run").last().unwrap().epoch, 3);
}

#[test]
fn the_closing_lines_tell_the_kept_model_from_the_last() {
    let fixture = Fixture::new();
    let output = fixture.train("run", &["training.keep_best=validation.loss", "learner.learning_rate=[0.05, 50]"]);
    let [kept, last] = ["/kept/metrics/loss", "/last/validation.loss"]
        .map(|pointer| Number(fixture.record("run").pointer(pointer).unwrap().as_f64().unwrap()).to_string());
    assert!(output.stdout.contains(&kept) && !output.stdout.contains(&last), "{}", output.stdout);
    let places = [&last, "The final test uses", "test: loss", "those of the kept model"]
        .map(|part| output.stderr.rfind(part).unwrap());
    assert!(places.is_sorted(), "{}", output.stderr);
}

#[test]
fn a_changed_run_is_refused_by_name_and_left_as_it_was() {
    let fixture = Fixture::new();
    fixture.train("run", &[]);
    let files = || ["run/metrics.jsonl", "run/run.json", "run/experiment.toml"].map(|file| fixture.read(file));
    let before = files();
    for (setting, name) in
        [("network.width=6", "`network.width`"), ("seed=2", "`seed`"), ("learner.kind=sgd", "`learner.kind`")]
    {
        fixture.expect(2, "resume run", &[setting]).says(&[name, "has changed"]);
    }
    fixture.write("train.ctf", fixture.read("test.ctf"));
    fixture.expect(2, "resume run", &["training.epochs=9"]).says(&["train.ctf", "has changed"]);
    assert!(files() == before);

    fixture.write("run/run.json", r#"{"format_version": 99, "status": "dreaming"}"#);
    fixture.expect(2, "resume run", &[]).says(&["format version 99"]);
}

#[test]
fn a_rate_set_during_a_pause_is_recorded_and_survives() {
    let (fixture, (sender, events), control) = (Fixture::new(), mpsc::channel(), Control::default());
    let commands = control.clone();
    let writer = move |event: &Event| {
        match event {
            Event::Report(report) if report.step == 2 => commands.send(Command::Pause),
            Event::Report(report) if report.step == 6 => commands.send(Command::Stop),
            _ => {}
        }
        sender.send(event.clone()).unwrap();
    };
    let request =
        Request::Train { experiment: fixture.path(""), out: Some(fixture.path("run")), overrides: Vec::new() };
    let job = start(request, Options::default(), Audience::new(writer, control)).unwrap();
    assert!(events.iter().any(|event| event == Event::Paused));
    assert_eq!(fixture.reports("run").len(), 2);
    job.send(Command::SetRate(0.025));
    job.send(Command::Continue);
    let outcome = job.join().unwrap();
    assert_eq!((outcome.ending, outcome.step), (Ending::Stopped, 6));
    assert_eq!(events.try_iter().last(), Some(Event::Ended(Ok(outcome))));

    fixture.expect(0, "resume run", &[]);
    let updates = fixture.curve("run", Phase::Train, Scope::Update);
    let rates: Vec<_> = updates.iter().filter_map(|report| report.learning_rate).collect();
    assert_eq!(rates, [&[0.05; 2][..], &[0.025; 14]].concat());
    assert_eq!(Run::open(&fixture.path("run")).unwrap().record.marks[0], Mark::RateSet { step: 2, rate: 0.025 });
}

#[test]
fn with_other_settings_forgets_what_referred_to_the_old_ones() {
    let fixture = Fixture::new();
    fixture.train("longer", &["learner.schedule={ kind = 'linear', warmup = 7 }", "training.epochs=2"]);
    fixture.expect(0, "resume longer", &["training.epochs=6"]);
    fixture.train("long", &["learner.schedule={ kind = 'linear', warmup = 7 }", "training.epochs=6"]);
    let rates = |run| Vec::from_iter(fixture.reports(run).iter().filter_map(|report| report.learning_rate));
    assert!(rates("longer").iter().zip(rates("long")).skip(8).all(|(one, other)| (one - other).abs() < 1e-12));

    // The loss is always above the best error, but falls.
    let watching = [
        "training.early_stopping={ metric = 'validation.error', patience = 1 }",
        "training.keep_best=validation.error",
    ];
    fixture.train("run", &[watching[0], watching[1], "training.epochs=2", "learner.learning_rate=0.005"]);
    fixture.expect(2, "resume run", &["learner.freeze='hidden'"]).says(&["`learner.freeze`"]);
    let kept = fixture.read("run/best.safetensors");
    let changes =
        ["training.early_stopping.metric=validation.loss", "training.keep_best=validation.loss", "training.epochs=5"];
    fixture.expect(0, "resume run", &changes).says(&["`keep_best` has changed"]);
    let record = fixture.record("run");
    assert_eq!(serde_json::json!([record["ending"], record["kept"]["step"]]), serde_json::json!(["epochs", 20]));
    assert_eq!(fixture.read("run/earlier/best.safetensors"), kept);
}
