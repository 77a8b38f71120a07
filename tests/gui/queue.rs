//! Steering a run, the queue, and what outlives the window.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use eframe::egui::{Key, Modifiers};
use tallow::experiment::{self, Audience, Request};
use tallow::run::{self, Mark, Run, Status};
use tallow::train::{self, Control, Event};

use crate::user::{ENDLESS, EXPERIMENT, User};

/// The user, watching a run that goes on until it is stopped.
fn watching() -> User {
    let mut user = User::with_text(&EXPERIMENT.replace(ENDLESS.0, ENDLESS.1));
    user.clicks("Training");
    user.clicks("Train");
    user.sees("samples/s");
    user
}

fn enqueue(user: &mut User, rate: &str) {
    user.fills("Run: Epochs", "1");
    user.fills("Learner: Learning rate", rate);
    user.clicks("Add to queue");
    user.sees(&format!("lr {rate}"));
}

fn runs(user: &User) -> Vec<Run> {
    run::list(&user.path("")).iter().map(|folder| Run::open(folder).unwrap()).collect()
}

/// Resumes `run` up to the end of the epoch after its last, and returns that epoch and the weights.
fn finish(run: &Path) -> (u64, Vec<u8>) {
    let epochs = Run::open(run).unwrap().record.progress.unwrap().epoch + 1;
    let request =
        Request::Resume { run: run.into(), overrides: vec![format!("training.epochs={epochs}").parse().unwrap()] };
    experiment::start(request, Default::default(), Audience::new(|_: &Event| {}, Control::default()))
        .unwrap()
        .join()
        .unwrap();
    (epochs, fs::read(run.join(run::MODEL_FILE)).unwrap())
}

/// The weights of a run that is never stopped, and whose rate is set after a step if there is a `change`.
fn unbroken(user: &User, epochs: u64, change: Option<(u64, f64)>) -> Vec<u8> {
    let control = Control::default();
    let steering = control.clone();
    let steer = move |event: &Event| match (event, change) {
        (Event::Report(report), Some((step, rate))) if report.step == step && report.learning_rate.is_some() => {
            steering.send(train::Command::SetRate(rate));
        }
        _ => {}
    };
    let overrides =
        [format!("training.epochs={epochs}"), "training.report_every=1".into()].map(|it| it.parse().unwrap());
    let out = tempfile::tempdir().unwrap();
    let request =
        Request::Train { experiment: user.path(""), out: Some(out.path().into()), overrides: overrides.into() };
    experiment::start(request, Default::default(), Audience::new(steer, control)).unwrap().join().unwrap();
    fs::read(out.path().join(run::MODEL_FILE)).unwrap()
}

/// The tensors, without the header, whose order may differ.
fn weights(model: &[u8]) -> Vec<Vec<u8>> {
    let tensors = safetensors::SafeTensors::deserialize(model).unwrap();
    ["hidden.W", "hidden.b", "logits.W", "logits.b"].map(|name| tensors.tensor(name).unwrap().data().into()).into()
}

#[test]
fn a_change_of_rate_is_recorded_and_the_run_resumes_exactly() {
    let mut user = watching();
    user.sees("Chart of loss");
    user.sees(" left");
    user.clicks("Pause");
    user.sees("run 1, paused");
    user.clicks("Change rate…");
    user.clicks("÷ 2");
    user.clicks("Set rate");
    user.waits("the mark", |user| !user.last_run().record.marks.is_empty());
    let [Mark::RateSet { step, rate: 0.05 }] = user.last_run().record.marks[..] else { panic!("no such mark") };
    user.clicks("Continue");
    user.waits("more steps", |user| user.last_run().record.progress.unwrap().step > step);
    user.clicks("Stop");
    user.sees("run 1, stopped");
    user.clicks("Curves");
    user.clicks("Fork…");
    user.sees("The rate was changed to 0.05 after step");

    let (epochs, resumed) = finish(&user.last_run().folder);
    assert_eq!(weights(&resumed), weights(&unbroken(&user, epochs, Some((step, 0.05)))));
    assert_ne!(weights(&resumed), weights(&unbroken(&user, epochs, None)));
}

#[test]
fn a_killed_run_resumes_with_one_click_to_the_weights_of_an_unbroken_one() {
    let mut user = User::with_text(&EXPERIMENT.replace(ENDLESS.0, &format!("{}\ncheckpoint_every = 70", ENDLESS.1)));
    let mut command = Command::new(env!("CARGO_BIN_EXE_tallow"));
    let mut killed = command.arg("train").arg(user.path("")).stderr(Stdio::null()).spawn().unwrap();
    user.waits("a checkpoint", |user| runs(user).first().is_some_and(|run| run.folder.join(run::MODEL_FILE).exists()));
    killed.kill().and_then(|()| killed.wait()).unwrap();
    user.sees("run 1, interrupted");
    user.clicks("Resume");
    user.sees("samples/s");
    user.clicks("Stop");
    user.sees("run 1, stopped");
    let (epochs, resumed) = finish(&user.last_run().folder);
    assert_eq!(weights(&resumed), weights(&unbroken(&user, epochs, None)));
}

#[test]
fn the_run_to_fork_stays_the_same_while_the_queue_makes_newer_ones() {
    let mut user = User::with_text(&EXPERIMENT.replace(ENDLESS.0, "epochs = 300"));
    user.presses(Modifiers::COMMAND | Modifiers::SHIFT, Key::R);
    // The key does nothing while the newest run has no curve yet.
    user.sees("Chart of loss");
    (0..1000).find(|_| {
        user.presses(Modifiers::SHIFT, Key::F9);
        user.shows("Fork the run")
    });
    let chosen = |user: &User| (1..=5).find(|number| user.shows(&format!(" {number}”, with its weights"))).unwrap();
    let before = chosen(&user);
    user.sees("seed 5, finished");
    assert_eq!(chosen(&user), before);
}

#[test]
fn queued_runs_keep_their_settings_and_their_place_through_a_crash() {
    let mut user = watching();
    ["0.2", "0.3", "0.4"].into_iter().for_each(|rate| enqueue(&mut user, rate));
    user.clicks("Move 3 up");
    user.clicks("Remove 1 from the queue");
    user.clicks("Stop");
    user.sees("run 1, stopped");
    user.relaunch();
    user.sees("2 queued, on hold");
    user.clicks("Training");
    user.fills("Learner: Learning rate", "0.5");
    user.clicks("Add to queue");
    user.sees("lr 0.5, finished");
    user.clicks("2 queued, on hold");
    user.clicks("Start queue");
    user.waits("four runs", |user| runs(user).iter().filter(|run| run.record.status == Status::Finished).count() == 3);
    let rate =
        |run: &Run| fs::read_to_string(run.folder.join("experiment.toml")).unwrap().contains("learning_rate = 0.4");
    assert_eq!(runs(&user).iter().map(rate).collect::<Vec<_>>(), [false, false, true, false]);
}

#[test]
fn a_run_that_is_resumed_while_another_trains_waits_its_turn() {
    let mut user = watching();
    user.clicks("Stop");
    user.clicks("Train");
    user.sees("run 2, running");
    user.clicks("run 1, stopped");
    user.clicks("Resume");
    user.sees("Queued 1: toy resume run 1");
}

#[test]
fn closing_the_window_lets_the_run_and_the_queue_go_on_headless() {
    let mut user = watching();
    enqueue(&mut user, "0.2");
    user.presses(Modifiers::COMMAND, Key::Q);
    user.clicks("Keep training");
    user.waits("the window to close", |user| user.is_closed);
    user.waits("the run to go on", |user| !user.last_run().record.marks.is_empty());
    assert_eq!(user.last_run().record.status, Status::Running);

    user.relaunch();
    user.sees("run 1, running");
    user.clicks("2 headless");
    user.clicks("Take back");
    user.sees("2 queued, on hold");
    assert_eq!(user.last_run().record.status, Status::Stopped);
    user.sees("run 1, stopped");
    user.clicks("Remove 1 from the queue");
    user.sees("1 queued, on hold");
    user.clicks("Start queue");
    user.waits("the queued run", |user| user.last_run().record.status == Status::Finished);
}

#[test]
fn a_queue_goes_on_past_a_failure_and_the_next_window_tells_of_it() {
    let mut user = watching();
    user.fills("Run: Epochs", "1");
    user.clicks("Data");
    for file in ["gone.ctf", "data.ctf"] {
        user.fills("train: File", file);
        user.clicks("Add to queue");
    }
    user.sees("2 queued");
    user.clicks("Stop");
    user.sees("run 1, stopped");
    let queues = user.home.path().join(".queues");
    user.waits("the stored queue", |_| {
        let files = experiment::queue::Queue::list(&queues);
        files.iter().any(|file| experiment::queue::Queue::read(file).is_ok_and(|tasks| tasks.len() == 2))
    });
    let [file] = &experiment::queue::Queue::list(&queues)[..] else { panic!("there is one queue") };
    let work = || Command::new(env!("CARGO_BIN_EXE_tallow")).arg("queue").arg(file).output().unwrap();
    assert!(String::from_utf8_lossy(&work().stderr).contains("is in use"));

    user.relaunch_after(|| assert_eq!(work().status.code(), Some(1)));
    user.sees("gone.ctf");
    assert_eq!(
        runs(&user).iter().map(|run| run.record.status).collect::<Vec<_>>(),
        [Status::Stopped, Status::Finished]
    );
    user.waits("a tidy folder", |_| fs::read_dir(&queues).unwrap().next().is_none());
}
