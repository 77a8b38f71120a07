use std::fs;
use std::process::{Child, Command, Stdio};

use egui_kittest::kittest::Queryable;
use tallow::run::{self, Status};

use crate::user::{DATA, ENDLESS, User};

/// `tallow train` in another process, killed when this is dropped.
struct Headless(Child);

impl Drop for Headless {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_bundled_experiment_is_one_click_from_training() {
    let mut user = User::with_no_folder();
    user.clicks("Train digits");
    user.sees("run 1, finished");
    user.sees("Chart of error by step: run 1 (train, test)");
    assert_eq!(run::list(&user.home.path().join("digits")).len(), 1);
}

#[test]
fn runs_are_overlaid_and_labelled_by_what_differs() {
    let mut user = User::with_experiment();
    user.sees("tallow train ");
    user.clicks("Train");
    user.sees("run 1, finished");
    user.edits(("0.1", "0.5"));
    user.clicks("Train");
    user.sees("lr 0.5, finished");
    user.sees("Chart of loss by step: lr 0.1 (train, validation, test); lr 0.5 (train, validation, test)");

    for control in ["Curves", "Chart lr 0.1", "validation", "X axis", "Epoch", "Log y"] {
        user.clicks(control);
    }
    let chart = "Log chart of error by epoch: lr 0.5 (train, test)";
    user.waits(chart, |user| user.window.query_by_label(chart).is_some());
}

#[test]
fn a_run_pauses_stops_resumes_and_is_checkpointed_on_closing() {
    let mut user = User::with_experiment();
    user.edits(ENDLESS);
    user.clicks("Train");
    user.sees("samples/s");
    for (button, status) in [("Pause", "paused"), ("Continue", "running"), ("Stop", "stopped")] {
        user.clicks(button);
        user.sees(&format!("run 1, {status}"));
    }
    let steps = |user: &User| user.last_run().record.progress.unwrap().step;
    let first_steps = steps(&user);

    user.clicks("Resume");
    user.sees("samples/s");
    user.sees("tallow resume ");
    user.waits("more steps", |user| steps(user) > first_steps);
    user.closes_window();
    user.clicks("Stop and close");
    user.waits("the window to close", |user| user.is_closed);
    assert_eq!(user.last_run().record.status, Status::Stopped);
    let checkpoints = fs::read_dir(user.last_run().folder.join(run::CHECKPOINTS_FOLDER)).unwrap();
    let last_step = steps(&user).to_string();
    assert!(checkpoints.flatten().any(|file| file.file_name().to_string_lossy().contains(&last_step)));
}

#[test]
fn a_headless_run_appears_and_reads_interrupted_once_killed() {
    let mut user = User::with_experiment();
    user.changes_file(ENDLESS);
    let mut command = Command::new(env!("CARGO_BIN_EXE_tallow"));
    let headless = Headless(command.arg("train").arg(user.path("")).stderr(Stdio::null()).spawn().unwrap());
    user.sees("run 1, running");
    user.sees("Chart of loss by step: run 1 (train, validation)");
    drop(headless);
    user.sees("run 1, interrupted");
    user.clicks("Resume");
    user.sees("run 1, running");
}

#[test]
fn each_worker_of_a_headless_run_shows_its_speed_and_shares() {
    let mut user = User::with_experiment();
    user.changes_file(ENDLESS);
    let mut command = Command::new(env!("CARGO_BIN_EXE_tallow"));
    command.args(["train", "--workers", "2"]).arg(user.path(""));
    let _headless = Headless(command.stderr(Stdio::null()).spawn().unwrap());
    user.sees("run 1, running");
    user.clicks("Curves");
    for text in ["2 workers", "Worker 1: ", "samples/s, computing ", "%, exchanging ", "%, waiting "] {
        user.sees(text);
    }
}

#[test]
fn failures_say_why() {
    let mut user = User::with_experiment();
    fs::write(user.path("data.ctf"), DATA.replace("|x 1 0", "|x 1")).unwrap();
    user.clicks("Train");
    user.sees("data.ctf, line 2");

    fs::write(user.path("data.ctf"), DATA).unwrap();
    user.edits(("tanh(", "log("));
    user.clicks("Train");
    user.sees("run 1, failed");
    user.sees("NaN");
}
